//! The settings that name a program to run.

use policyseal_shared::clients::claude_code::catalogue::{self, Shape, Text};

use super::{Policy, hooks};
use crate::checks::commands;
use crate::compile::{Finding, Json};

pub fn check(policy: &Policy, findings: &mut Vec<Finding>) {
    let handlers = policy.get("hooks").into_iter().flat_map(hooks::handlers);
    findings.extend(handlers.filter_map(|(event, hook)| commands::check_hook(policy, event, hook)));
    let mut check = |at: String, node: Option<&Json>, args: Option<&[Json]>| {
        findings.extend(commands::check(policy, at, node, args));
    };
    for (path, key) in catalogue::settings() {
        match key.shape {
            Shape::Text(Text::Command) => check(path.clone(), policy.get(path), None),
            Shape::Text(Text::AbsolutePath) => check(path.clone(), policy.get(path), Some(&[])),
            _ => {}
        }
    }
    let servers = policy
        .bundle
        .mcp_servers()
        .and_then(|file| file.get("mcpServers"));
    for (name, server) in servers.into_iter().flat_map(Json::members) {
        let args = server.get("args").map_or(&[][..], Json::items);
        check(
            format!("mcpServers.{name}"),
            server.get("command"),
            Some(args),
        );
        check(
            format!("mcpServers.{name}.headersHelper"),
            server.get("headersHelper"),
            None,
        );
    }
}
