//! MCP servers, and the lists that admit or block them.

use std::collections::HashMap;

use policyseal_shared::clients::claude_code::rules::wildcard;

use super::Policy;
use crate::checks::values;
use crate::compile::{Finding, Json, Severity};

const ALLOWED: &str = "allowedMcpServers";
const DENIED: &str = "deniedMcpServers";
const PROVIDED: &str = "managedMcpServers";
const SELECTORS: [&str; 3] = ["serverName", "serverCommand", "serverUrl"];

pub fn check_filters(settings: &Json, findings: &mut Vec<Finding>) {
    let provided = settings.get(PROVIDED).into_iter().flat_map(Json::members);
    findings.extend(provided.filter_map(|(name, server)| check_provided(name, server)));
    for list in [ALLOWED, DENIED] {
        for entry in settings
            .get(list)
            .map_or(&[][..], Json::items)
            .iter()
            .filter(|e| e.is_object())
        {
            let name = entry.get("serverName").and_then(Json::as_str);
            let (problem, fix) = if SELECTORS.iter().filter_map(|key| entry.get(key)).count() != 1 {
                (
                    "must have one of `serverName`, `serverCommand` and `serverUrl`",
                    "Give each an entry of its own.",
                )
            } else if name.is_some_and(|name| {
                name.is_empty() || name.contains('*') || list == ALLOWED && !is_plain_name(name)
            }) {
                (
                    "has a `serverName` that no server can have",
                    "Write one name in full, in letters, digits, `-` and `_`.",
                )
            } else {
                continue;
            };
            let finding = Finding::error(
                "invalid-value",
                &entry.origin,
                format!("An entry of `{list}` {problem}."),
            );
            findings.push(
                finding
                    .effect("The entry matches no server.")
                    .fix(fix)
                    .at(list),
            );
        }
    }
}

fn is_plain_name(name: &str) -> bool {
    name.chars()
        .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

/// `managedMcpServers` takes less than managed-mcp.json: only literal HTTPS servers.
fn check_provided(name: &str, server: &Json) -> Option<Finding> {
    const MOVE: &str = "Remove it, or define the server in managed-mcp.json.";
    if !server.is_object() || values::is_comment(name) {
        return None;
    }
    let get_text = |key| server.get(key).and_then(Json::as_str).unwrap_or_default();
    let mut program_keys = ["command", "args", "env", "headersHelper"].into_iter();
    let (problem, fix) = if let Some(key) = program_keys.find(|key| server.get(key).is_some()) {
        (
            format!("has `{key}`, which only managed-mcp.json takes"),
            MOVE,
        )
    } else if !is_plain_name(name) {
        (
            "has an invalid name".into(),
            "Use letters, digits, `-` and `_`.",
        )
    } else if !matches!(get_text("type"), "http" | "streamable-http" | "sse") {
        (
            "has no `type` of \"http\" or \"sse\"".into(),
            "Add \"type\": \"http\".",
        )
    } else if server.to_json().to_string().contains("${") {
        ("refers to a variable".into(), MOVE)
    } else if !get_text("url").to_ascii_lowercase().starts_with("https://") {
        (
            "has no `url` that starts with https://".into(),
            "Write an HTTPS URL.",
        )
    } else {
        return None;
    };
    let at = format!("{PROVIDED}.{name}");
    let finding = Finding::error(
        "invalid-server",
        &server.origin.key(),
        format!("`{at}` {problem}."),
    );
    Some(
        finding
            .effect("The client skips the server.")
            .fix(fix)
            .at(at),
    )
}

pub fn check_servers(policy: &Policy, findings: &mut Vec<Finding>) {
    let Some(servers) = policy
        .bundle
        .mcp_servers()
        .and_then(|file| file.get("mcpServers"))
    else {
        return;
    };
    let inherited = policy
        .base
        .and_then(|base| base.mcp_servers()?.get("mcpServers"));
    let (allowed, denied) = (
        policy.get(ALLOWED).map(Filter::new),
        policy.get(DENIED).map(Filter::new),
    );
    for (name, server) in servers
        .members()
        .filter(|(name, s)| s.is_object() && !values::is_comment(name))
    {
        // Its lists are the only way for a group to do without a server of the base.
        if inherited.and_then(|servers| servers.get(name)) == Some(server) {
            continue;
        }
        let finding = check_transport(name, server)
            .or_else(|| check_denied(name, server, denied.as_ref()?))
            .or_else(|| check_allowed(name, server, allowed.as_ref()?));
        findings.extend(finding.map(|finding| finding.at(format!("mcpServers.{name}"))));
    }
}

/// A pattern with no path matches any path, and letter case counts only in the path.
pub fn url_matches(pattern: &str, url: &str) -> bool {
    fn parts(url: &str) -> (String, Option<&str>) {
        let (scheme, rest) = url.split_once("://").unwrap_or(("*", url));
        let (host, path) = rest
            .split_once('/')
            .map_or((rest, None), |(host, path)| (host, Some(path)));
        (
            format!("{scheme}://{}", host.trim_end_matches('.')).to_lowercase(),
            path,
        )
    }
    let ((site, wanted), (actual, path)) = (parts(pattern), parts(url));
    wildcard::matches(&site, &actual)
        && wanted.is_none_or(|wanted| wildcard::matches(wanted, path.unwrap_or_default()))
}

/// An allow or deny list, by what its entries select.
#[derive(Default)]
struct Filter<'a> {
    names: HashMap<&'a str, &'a Json>,
    commands: HashMap<Vec<&'a str>, &'a Json>,
    urls: Vec<(&'a str, &'a Json)>,
}

impl<'a> Filter<'a> {
    fn new(list: &'a Json) -> Self {
        let mut filter = Self::default();
        for entry in list.items() {
            let [name, command, url] = SELECTORS.map(|key| entry.get(key));
            filter
                .names
                .extend(name.and_then(Json::as_str).map(|name| (name, entry)));
            filter
                .urls
                .extend(url.and_then(Json::as_str).map(|url| (url, entry)));
            let command =
                command.map(|words| words.items().iter().filter_map(Json::as_str).collect());
            filter
                .commands
                .extend(command.map(|command| (command, entry)));
        }
        filter
    }

    /// The entry for the server's URL or command.
    fn by_address(&self, server: &Json) -> Option<&'a Json> {
        match server.get("url").and_then(Json::as_str) {
            Some(url) => self
                .urls
                .iter()
                .find(|(pattern, _)| url_matches(pattern, url))
                .map(|(_, entry)| *entry),
            None => {
                let commands: &HashMap<Vec<&str>, &'a Json> = &self.commands;
                commands.get(&command_line(server)).copied()
            }
        }
    }
}

fn command_line(server: &Json) -> Vec<&str> {
    let args = server.get("args").map_or(&[][..], Json::items);
    server
        .get("command")
        .into_iter()
        .chain(args)
        .filter_map(Json::as_str)
        .collect()
}

fn check_transport(name: &str, server: &Json) -> Option<Finding> {
    let has = |key| server.get(key).is_some();
    let (problem, fix) = match server.get("type").and_then(Json::as_str) {
        _ if name == "workspace" => ("has a name that the client keeps for itself", "Rename it."),
        None if has("url") && !has("command") => {
            ("has a `url` but no `type`", "Add \"type\": \"http\".")
        }
        None | Some("stdio") if !has("command") => {
            ("has no `command`", "Add one, or a `type` and a `url`.")
        }
        Some("http" | "streamable-http" | "sse" | "ws") if !has("url") => {
            ("has no `url`", "Add one.")
        }
        _ => return None,
    };
    let finding = Finding::error(
        "invalid-server",
        &server.origin.key(),
        format!("The MCP server {name} {problem}."),
    );
    Some(finding.effect("The client skips the server.").fix(fix))
}

fn check_denied(name: &str, server: &Json, denied: &Filter) -> Option<Finding> {
    let entry = denied
        .names
        .get(name)
        .copied()
        .or_else(|| denied.by_address(server))?;
    let message = format!(
        "The MCP server {name} is blocked by `{DENIED}` ({}).",
        entry.origin
    );
    let finding = Finding::error("blocked-server", &server.origin.key(), message);
    Some(
        finding
            .effect("The client does not load it.")
            .fix("Remove the server, or the entry."),
    )
}

fn check_allowed(name: &str, server: &Json, allowed: &Filter) -> Option<Finding> {
    let (selector, needs_address) = match server.get("url") {
        Some(_) => ("serverUrl", !allowed.urls.is_empty()),
        None => ("serverCommand", !allowed.commands.is_empty()),
    };
    let has_variable = |text: &str| text.contains("${");
    let url = server.get("url").and_then(Json::as_str);
    let is_unknowable = url
        .into_iter()
        .chain(command_line(server))
        .any(has_variable);
    let is_allowed = match needs_address {
        true => is_unknowable || allowed.by_address(server).is_some(),
        false => allowed.names.contains_key(name),
    };
    if is_allowed {
        return None;
    }
    let (severity, effect) = match is_unknowable {
        true => (Severity::Error, "The client does not load it."),
        false => (
            Severity::Warning,
            "Current clients load it, but older ones, such as 2.1.240, do not.",
        ),
    };
    let fix = match needs_address {
        true => format!("Add a `{selector}` entry: once the list has one, a name is not enough."),
        false => format!("Add {{ \"serverName\": \"{name}\" }} to the list."),
    };
    let message = format!("The MCP server {name} is not in `{ALLOWED}`.");
    Some(
        Finding::new(severity, "blocked-server", &server.origin.key(), message)
            .effect(effect)
            .fix(fix),
    )
}
