//! Settings that undo a signed restriction because of their value, while every signed value holds.

use std::collections::BTreeSet;

use super::super::MCP_SERVERS;
use super::super::merge::Node;
use super::super::rules::{List, Rule};
use super::super::switches::Switch;
use super::compare::{Difference, Effect};

/// A user writes one of the sources, and must not be able to keep the agent busy. An entry past
/// these limits counts as a bypass unexamined.
const MAX_EXAMINED_ENTRIES: usize = 64;
const MAX_EXAMINED_RULES: usize = 1_000;
const MAX_PATH_DEPTH: usize = 64;

/// Each lets servers load beside a `managed-mcp.json`, which otherwise lists them all.
const MCP_EXCLUSIVITY_KEYS: [&str; 2] =
    ["allowAllClaudeAiMcps", "allowClaudeInChromeWithManagedMcp"];

/// `has_path_prefix` tells whether the release ships a file whose path starts with its argument.
pub fn find_bypasses<O: Clone>(
    signed: &Node<O>,
    effective: &Node<O>,
    has_path_prefix: &dyn Fn(&str) -> bool,
) -> Vec<Difference<O>> {
    let mut bypasses = Vec::new();
    let mut add = |setting: String, node: &Node<O>| {
        bypasses.push(Difference {
            setting,
            effect: Effect::Overrides,
            cause: Some(node.origin.clone()),
        });
    };

    let variables = list_unsigned_members(signed, effective, "env");
    let activated = variables.filter_map(|(variable, value)| {
        let switch = Switch::find(variable).filter(|switch| switch.is_activated_by(value))?;
        Some((variable, value, switch))
    });
    for (index, (variable, value, switch)) in activated.enumerate() {
        let find_target = || switch.find_shipped_target(Some(signed), has_path_prefix);
        if index >= MAX_EXAMINED_ENTRIES || find_target().is_some() {
            add(format!("env.{variable}"), value);
        }
    }
    for entry in find_reopened_paths(signed, effective) {
        add("sandbox.filesystem.allowRead".into(), entry);
    }
    for entry in find_outranking_ask_rules(signed, effective) {
        add("permissions.ask".into(), entry);
    }

    let is_exclusive = has_path_prefix(MCP_SERVERS);
    for key in MCP_EXCLUSIVITY_KEYS.into_iter().filter(|_| is_exclusive) {
        let value = effective
            .get(key)
            .filter(|&value| signed.get(key) != Some(value));
        if let Some(value) = value.filter(|value| value.as_bool() == Some(true)) {
            add(key.into(), value);
        }
    }
    for (name, server) in list_unsigned_members(signed, effective, "managedMcpServers") {
        if is_exclusive || is_blocked_by_allowlist(signed, name, server) {
            add(format!("managedMcpServers.{name}"), server);
        }
    }
    bypasses
}

/// The unsigned ask rules that turn a signed denial of a command into a prompt.
fn find_outranking_ask_rules<'a, O>(signed: &Node<O>, effective: &'a Node<O>) -> Vec<&'a Node<O>> {
    fn get_rules<'n, O>(settings: &'n Node<O>, list: &str) -> &'n [Node<O>] {
        settings.at(&["permissions", list]).map_or(&[], Node::items)
    }
    let denials = get_rules(signed, "deny").iter().filter_map(Node::as_str);
    let denials = Vec::from_iter(denials.flat_map(|text| Rule::parse(text, List::Deny)));
    let signed_texts = get_rules(signed, "ask").iter().filter_map(Node::as_str);
    let signed_texts = BTreeSet::from_iter(signed_texts);
    let unsigned = get_rules(effective, "ask").iter().filter_map(|entry| {
        let text = entry.as_str().filter(|text| !signed_texts.contains(text))?;
        Some((entry, Rule::parse(text, List::Ask).ok()?))
    });
    let outranking = unsigned.enumerate().filter(|(index, (_, rule))| {
        *index >= MAX_EXAMINED_RULES || denials.iter().any(|denial| rule.outranks_denial(denial))
    });
    outranking.map(|(_, (entry, _))| entry).collect()
}

/// Whether the signed, locked `allowedMcpServers` omits the server. The client starts a server from a
/// managed source all the same.
pub fn is_blocked_by_allowlist<O>(signed: &Node<O>, name: &str, server: &Node<O>) -> bool {
    let is_locked = signed
        .get("allowManagedMcpServersOnly")
        .and_then(Node::as_bool)
        == Some(true);
    let Some(allowlist) = signed.get("allowedMcpServers").filter(|_| is_locked) else {
        return false;
    };
    let arguments = server.get("args").map_or(&[][..], Node::items);
    let command = Vec::from_iter(server.get("command").into_iter().chain(arguments));
    let url = server.get("url").and_then(Node::as_str);
    !allowlist.items().iter().any(|entry| {
        let url_pattern = entry.get("serverUrl").and_then(Node::as_str);
        entry.get("serverName").and_then(Node::as_str) == Some(name)
            || entry
                .get("serverCommand")
                .is_some_and(|it| it.items().iter().eq(command.iter().copied()))
            || url_pattern
                .zip(url)
                .is_some_and(|(pattern, url)| may_match(pattern, url))
    })
}

/// The members of the object at `key` that are absent from `signed`, or differ there.
fn list_unsigned_members<'a, O>(
    signed: &'a Node<O>,
    effective: &'a Node<O>,
    key: &'a str,
) -> impl Iterator<Item = (&'a str, &'a Node<O>)> {
    let members = effective.get(key).into_iter().flat_map(Node::members);
    members.filter(move |&(name, value)| signed.at(&[key, name]) != Some(value))
}

/// The unsigned `allowRead` entries that are at or inside a path which the signed settings hide from
/// the sandbox. A broader entry leaves the path hidden, and none reopens `sandbox.credentials.files`.
fn find_reopened_paths<'a, O>(signed: &Node<O>, effective: &'a Node<O>) -> Vec<&'a Node<O>> {
    const ALLOW_READ: [&str; 3] = ["sandbox", "filesystem", "allowRead"];
    let signed_entries = get_items(signed, &ALLOW_READ);
    let added = get_items(effective, &ALLOW_READ).iter();
    let added = Vec::from_iter(added.filter(|entry| !signed_entries.contains(entry)));
    if added.is_empty() {
        return added;
    }

    let denied = get_items(signed, &["sandbox", "filesystem", "denyRead"]).iter();
    let mut denied = Vec::from_iter(denied.filter_map(Node::as_str).map(split_sandbox_path));
    if signed.at(&["sandbox", "enabled"]).and_then(Node::as_bool) == Some(true) {
        let rules = get_items(signed, &["permissions", "deny"]).iter();
        let rules = rules.filter_map(|rule| Rule::parse(rule.as_str()?, List::Deny).ok());
        let rules = rules.filter(|rule| rule.tool == "Read" && !rule.is_exemption());
        denied.extend(rules.filter_map(|rule| rule.specifier).map(split_rule_path));
    }
    let allowed = signed_entries.iter().filter_map(Node::as_str);
    let allowed = Vec::from_iter(allowed.map(split_sandbox_path));

    let is_reopening = |&(index, entry): &(usize, &Node<O>)| {
        let path = split_sandbox_path(entry.as_str().unwrap_or_default());
        denied.iter().any(|hidden| {
            let is_open_already =
                |open: &Vec<&str>| may_contain(hidden, open) && path.starts_with(open);
            index >= MAX_EXAMINED_ENTRIES
                || path.len() > MAX_PATH_DEPTH
                || may_contain(hidden, &path) && !allowed.iter().any(is_open_already)
        })
    };
    let entries = added.into_iter().enumerate().filter(is_reopening);
    entries.map(|(_, entry)| entry).collect()
}

fn get_items<'a, O>(settings: &'a Node<O>, path: &[&str]) -> &'a [Node<O>] {
    settings.at(path).map_or(&[], Node::items)
}

/// The components of a sandbox path from the root. Every home is `/home/*`, and the project is a
/// directory in one.
fn split_sandbox_path(path: &str) -> Vec<&str> {
    let (mut components, rest) = match path.strip_prefix('~') {
        Some(rest) => (vec!["home", "*"], rest),
        None if path.starts_with('/') => (Vec::new(), path),
        None => (vec!["home", "*", "<project>"], path),
    };
    for name in rest.split('/') {
        match name {
            "" | "." => {}
            ".." => drop(components.pop()),
            "Users" if components.is_empty() => components.push("home"),
            "root" if components.is_empty() => components.extend(["home", "root"]),
            name => components.push(name),
        }
    }
    while let [.., "**"] = components[..] {
        components.pop();
    }
    components
}

/// In a permission rule, only `//` starts an absolute path, and a bare name matches at any depth.
fn split_rule_path(specifier: &str) -> Vec<&str> {
    if specifier.starts_with("//") {
        return split_sandbox_path(specifier);
    }
    let mut components = split_sandbox_path(specifier.trim_start_matches('/'));
    if let ["home", "*", "<project>", _] = components[..] {
        components.insert(3, "**");
    }
    components
}

/// Whether a path that `inner` matches can be at or inside one that `outer` matches.
fn may_contain(outer: &[&str], inner: &[&str]) -> bool {
    // `is_reachable[n]`: the components of `outer` seen so far can match the first `n` of `inner`.
    let mut is_reachable = Vec::from_iter((0..=inner.len()).map(|length| length == 0));
    for pattern in outer {
        let mut previous = false;
        let names = [None].into_iter().chain(inner.iter().map(Some));
        for (reachable, name) in is_reachable.iter_mut().zip(names) {
            let before = *reachable;
            if *pattern == "**" {
                *reachable |= previous;
                previous = *reachable;
            } else {
                if previous && name == Some(&"**") {
                    return true;
                }
                *reachable = previous && name.is_some_and(|name| may_match(pattern, name));
                previous = before;
            }
        }
    }
    is_reachable.contains(&true)
}

/// Whether two patterns can match one text, judged by the literal text at each end.
fn may_match(first: &str, second: &str) -> bool {
    const WILDCARDS: [char; 4] = ['*', '?', '[', ']'];
    let is_compatible = |pattern: &str, other: &str| {
        let [prefix, other_prefix] =
            [pattern, other].map(|it| it.split(WILDCARDS).next().unwrap_or(it));
        let [suffix, other_suffix] =
            [pattern, other].map(|it| it.rsplit(WILDCARDS).next().unwrap_or(it));
        let is_literal = !other.contains(WILDCARDS);
        pattern.contains(WILDCARDS)
            && (other_prefix.starts_with(prefix) || !is_literal && prefix.starts_with(other_prefix))
            && (other_suffix.ends_with(suffix) || !is_literal && suffix.ends_with(other_suffix))
    };
    first == second || is_compatible(first, second) || is_compatible(second, first)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_path_at_or_inside_a_denied_one_reopens_it() {
        for (denied, allowed, expected) in [
            ("~/.ssh", "~/.ssh/", true),
            ("~/.ssh/**", "~/.ssh", true),
            ("~/.ssh", "/Users/dev/.ssh/id_rsa", true),
            ("~/.ssh", "~/x/../.ssh", true),
            ("~/.ssh", "~/.s*", true),
            ("~/.ssh", "~/**/id_rsa", true),
            ("~/", ".", true),
            ("/", "~/code", true),
            ("~/**/*.pem", "~/a/b/key.pem", true),
            ("~/**/*.pem", "~/a/b", false),
            ("~/.ssh", "~/", false),
            ("~/.ssh", "~/.ssh2", false),
            ("~/.ssh", "./data", false),
            ("/etc/secrets", "/etc", false),
        ] {
            let actual = may_contain(&split_sandbox_path(denied), &split_sandbox_path(allowed));
            assert_eq!(actual, expected, "{denied} and {allowed}");
        }
    }
}
