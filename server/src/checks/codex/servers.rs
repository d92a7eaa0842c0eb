//! MCP servers in Codex's configuration, and their identities in its requirements.

use super::{EXITS, Policy, check_regex, require_text};
use crate::compile::{Finding, Json};

/// The keys of an MCP server that go only with `command`, and those that go only with `url`.
const COMMAND_KEYS: &[&str] = &["args", "cwd", "env", "env_vars"];
const URL_KEYS: &[&str] = &["bearer_token_env_var", "env_http_headers", "http_headers"];

pub fn check_identities(policy: &Policy, findings: &mut Vec<Finding>) {
    for (name, server) in policy.members("mcp_servers") {
        findings.extend(check_wildcards(name, server));
        let Some(identity) = server.get("identity").filter(|it| it.is_object()) else {
            continue;
        };
        let at = format!("mcp_servers.{name}.identity");
        findings.extend(check_transport(&at, identity, false));
        let args = identity
            .at(&["command", "args"])
            .map_or(&[][..], Json::items);
        for matcher in args.iter().chain(identity.get("url")) {
            findings.extend(check_regex(&at, matcher.get("expression")));
            findings.extend(match matcher.get("match").and_then(Json::as_str) {
                Some("regex") => require_text(&at, matcher, "expression"),
                Some(_) => require_text(&at, matcher, "value"),
                None => None,
            });
        }
    }
}

/// Codex compares a server's name, and an identity that is a plain string, for equality.
fn check_wildcards(name: &str, server: &Json) -> Option<Finding> {
    let at = format!("mcp_servers.{name}");
    let finding = if name.contains(['*', '?', '^', '$', '|', '[', '(']) {
        let message =
            format!("`{at}` is a pattern, and Codex looks up a server by its exact name.");
        Finding::error("invalid-server", &server.origin.key(), message)
            .fix("Write one [mcp_servers.NAME] table for each server.")
    } else {
        let mut identities = server.get("identity")?.members();
        let (key, node) =
            identities.find(|(_, it)| it.as_str().is_some_and(|it| it.contains('*')))?;
        let message =
            format!("`{at}.identity.{key}` has a `*`, and Codex compares the text exactly.");
        Finding::error("invalid-server", &node.origin, message)
            .fix("Write it in full. A `url` can also be { match = \"prefix\", value = \"…\" }.")
    };
    Some(
        finding
            .effect(
                "No server matches the entry, and Codex disables every server that matches none.",
            )
            .at(at),
    )
}

pub fn check_transports(policy: &Policy, findings: &mut Vec<Finding>) {
    for (name, server) in policy
        .members("mcp_servers")
        .filter(|(_, it)| it.is_object())
    {
        let at = format!("mcp_servers.{name}");
        findings.extend(check_transport(&at, server, true).or_else(|| check_keys(&at, server)));
    }
}

fn check_keys(at: &str, server: &Json) -> Option<Finding> {
    let (own, foreign) = match server.get("url") {
        Some(_) => ("url", COMMAND_KEYS),
        None => ("command", URL_KEYS),
    };
    let (key, node) = server.members().find(|(key, _)| foreign.contains(key))?;
    let message = format!("`{at}` has `{own}`, and so cannot have `{key}`.");
    let finding = Finding::error("invalid-server", &node.origin, message).effect(EXITS);
    Some(finding.fix(format!("Remove `{key}`.")).at(at))
}

fn check_transport(at: &str, server: &Json, refuses_both: bool) -> Option<Finding> {
    let problem = match (server.get("command"), server.get("url")) {
        (None, None) => "has neither `command` nor `url`",
        (Some(_), Some(_)) if refuses_both => "has both `command` and `url`",
        _ => return None,
    };
    let finding = Finding::error(
        "invalid-server",
        &server.origin,
        format!("`{at}` {problem}."),
    );
    Some(finding.effect(EXITS).fix("Give it one of the two.").at(at))
}
