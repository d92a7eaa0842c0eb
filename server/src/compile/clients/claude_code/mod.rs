//! Claude Code's files in a policy folder.

mod changes;
mod layout;
mod pins;

use policyseal_shared::BundlePath;
use policyseal_shared::clients::Client;
use policyseal_shared::clients::claude_code::catalogue::{self, Loosens};
use policyseal_shared::clients::claude_code::{ClaudeCode, merge};
use serde_json::Value;

use super::{Dialect, Edit, Judgement, List, Place};
use crate::compile::managed_dir::Reader;
use crate::compile::{Finding, Json};

pub struct Files;

impl Dialect for Files {
    fn client(&self) -> &'static dyn Client {
        &ClaudeCode
    }

    fn place(&self, relative: &str) -> Place {
        layout::place(relative)
    }

    fn check_layout(&self, files: &[(&BundlePath, &str)], findings: &mut Vec<Finding>) {
        layout::check(files, findings);
    }

    fn judge(&self, edit: &Edit<'_>) -> Judgement {
        pins::judge_pin(edit).unwrap_or_else(|| changes::judge(edit))
    }

    fn are_covered(&self, keys: &[&str], removed: &[&Value], later: Option<&Value>) -> Vec<bool> {
        changes::are_covered(keys, removed, later)
    }

    fn order_matters(&self, keys: &[&str], lists: [Option<&Value>; 2]) -> bool {
        changes::order_matters(keys, lists)
    }

    fn merge(&self, earlier: &mut Json, later: &Json) {
        // The client has one MCP file and so no rule for this. Arguments must not add up.
        for (name, _) in later.get("mcpServers").into_iter().flat_map(Json::members) {
            earlier.remove(&["mcpServers", name]);
        }
        merge::merge(earlier, later);
    }

    fn list(&self, keys: &[&str]) -> List {
        if merge::is_replaced_whole(keys) || matches!(keys, ["mcpServers", _, ..]) {
            return List::Replaced;
        }
        match catalogue::key(keys).and_then(|key| key.loosens) {
            Some(Loosens::Allowlist) => List::Exhaustive,
            Some(Loosens::More) => List::Permits,
            _ => List::Other,
        }
    }

    fn reader(&self, keys: &[&str], owner: &Json, text: &str) -> Reader {
        let shell = owner.get("shell").and_then(Json::as_str);
        match keys {
            ["hooks", .., "command"] if owner.get("args").is_some() => Reader::Plain,
            ["hooks", .., "command"] if shell == Some("powershell") => Reader::PowerShell,
            ["hooks", .., "command"]
            | [
                "fileSuggestion" | "statusLine" | "subagentStatusLine",
                "command",
            ]
            | ["managedMcpServers" | "mcpServers", _, "headersHelper"]
            | [
                "apiKeyHelper"
                | "awsAuthRefresh"
                | "awsCredentialExport"
                | "customHeadersHelper"
                | "gcpAuthRefresh"
                | "otelHeadersHelper"
                | "processWrapper"
                | "proxyAuthHelper",
            ] => Reader::Shell,
            ["permissions", "allow" | "ask" | "deny"] | ["hooks", .., "if"]
                if !text.starts_with("Bash(") && !text.starts_with("PowerShell(") =>
            {
                Reader::PathRule
            }
            _ => Reader::Plain,
        }
    }
}
