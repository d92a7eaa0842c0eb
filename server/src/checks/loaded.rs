//! Compares a bundle's settings with what the real client loaded from them.

use std::collections::HashSet;

use policyseal_shared::clients::claude_code::merge::{ALIASES, Value as Tree};
use serde_json::{Map, Value, json};

use super::values;
use crate::compile::{Finding, Json, Span};
use crate::sandbox::claude_code::loaded::Loaded;

/// The number of characters of a value or a client's message that a finding quotes.
const MAX_QUOTED_CHARS: usize = 400;

/// Finds every setting that the client dropped or changed.
pub fn compare_settings(settings: &Json, loaded: &Loaded) -> Vec<Finding> {
    let mut comparison = Comparison {
        notices: &loaded.notices,
        path: Vec::new(),
        findings: Vec::new(),
    };
    comparison.compare_values(settings, Some(&loaded.settings));
    comparison.findings
}

/// Finds the servers of managed-mcp.json that the client does not list.
pub fn compare_servers(document: &Json, loaded: &Loaded) -> Vec<Finding> {
    let servers = document
        .get("mcpServers")
        .into_iter()
        .flat_map(Json::members);
    let missing = servers
        .filter(|(name, _)| !values::is_comment(name) && !loaded.server_names.contains(*name));
    // A warning, because a layer can block a server of the base on purpose.
    let report = |(name, server): (&str, &Json)| {
        let message = format!("The client did not load the MCP server {name}.");
        Finding::warning("client-dropped", &server.origin.key(), message)
            .effect("Its definition is invalid, or `allowedMcpServers` or `deniedMcpServers` blocks it.")
            .fix("Correct the server, or the lists.")
            .at(format!("mcpServers.{name}"))
    };
    missing.map(report).collect()
}

/// The finding points at the longest top-level key that the client's `message` names.
pub fn report_refusal(settings: Option<&Json>, message: &str) -> Finding {
    let members = settings.into_iter().flat_map(Json::members);
    let named = members
        .filter(|(name, _)| name.len() > 8 && message.contains(name))
        .max_by_key(|(name, _)| name.len());
    let node = named.map(|(_, node)| node).or(settings);
    let span = node.map_or_else(
        || Span::of_file("managed-settings.json"),
        |node| node.origin.key(),
    );
    let words: Vec<_> = message.split_whitespace().collect();
    Finding::error(
        "client-refused",
        &span,
        format!(
            "The client refused to start: {}",
            truncate_quote(&words.join(" "))
        ),
    )
    .effect("This version of the client does not start on any device that gets the bundle.")
    .fix("Correct what it names, or pass --client a version that the policy admits.")
}

struct Comparison<'a> {
    notices: &'a [(String, String)],
    /// Object keys only: an item of a list has the path of the list.
    path: Vec<&'a str>,
    findings: Vec<Finding>,
}

impl<'a> Comparison<'a> {
    fn compare_values(&mut self, node: &'a Json, loaded: Option<&Value>) {
        let expected = normalize_value(&mut self.path, node);
        if is_equivalent(&expected, loaded) {
            return;
        }
        match (&node.value, loaded) {
            (Tree::Object(_), Some(Value::Object(_))) => self.compare_members(node, loaded),
            // The only member is the more precise location.
            (Tree::Object(members), None) if members.len() == 1 => self.compare_members(node, None),
            (Tree::Array(_), Some(Value::Array(items))) => self.compare_items(node, items),
            (_, None) => self.report_dropped(
                &node.origin.key(),
                &format!("`{}`", self.path.join(".")),
                None,
            ),
            (_, Some(loaded)) => {
                let at = self.path.join(".");
                let [expected, loaded] =
                    [&expected, loaded].map(|it| truncate_quote(&it.to_string()));
                let message = format!("The client loaded `{at}` as {loaded}, not {expected}.");
                self.add_finding(Finding::error("client-changed", &node.origin, message).at(at));
            }
        }
    }

    fn compare_members(&mut self, node: &'a Json, loaded: Option<&Value>) {
        for (name, member) in node.members() {
            if let Some(loaded_name) = find_loaded_name(&self.path, name) {
                self.path.push(name);
                self.compare_values(member, loaded.and_then(|object| object.get(loaded_name)));
                self.path.pop();
            }
        }
    }

    fn compare_items(&mut self, node: &'a Json, loaded: &[Value]) {
        let expected: Vec<_> = node
            .items()
            .iter()
            .map(|item| normalize_value(&mut self.path, item))
            .collect();
        let (expected_set, loaded_set): (HashSet<_>, HashSet<_>) =
            (expected.iter().collect(), loaded.iter().collect());
        let missing: Vec<_> = node
            .items()
            .iter()
            .zip(&expected)
            .filter(|(_, it)| !loaded_set.contains(it))
            .collect();
        let unexpected: Vec<_> = loaded
            .iter()
            .filter(|it| !expected_set.contains(it))
            .collect();
        // With equal counts, the client changed these items and dropped none.
        if missing.len() == unexpected.len() {
            for ((item, _), loaded) in missing.into_iter().zip(unexpected) {
                self.compare_values(item, Some(loaded));
            }
            return;
        }
        for (item, expected) in missing {
            let subject = format!(
                "the entry {} of `{}`",
                truncate_quote(&expected.to_string()),
                self.path.join(".")
            );
            self.report_dropped(&item.origin, &subject, item.as_str());
        }
    }

    fn report_dropped(&mut self, span: &Span, subject: &str, entry: Option<&str>) {
        let at = entry.map_or_else(|| self.path.join("."), String::from);
        let message = format!("The client did not load {subject}.");
        self.add_finding(Finding::error("client-dropped", span, message).at(at));
    }

    fn add_finding(&mut self, finding: Finding) {
        let path = format!("{}.", self.path.join("."));
        let related = self.notices.iter().filter(|(named, _)| {
            let named = format!("{named}.");
            named.starts_with(&path) || path.starts_with(&named)
        });
        // Of several notices about one list, the one that quotes the entry is the cause.
        let notice = related.min_by_key(|(_, text)| !text.contains(&finding.at));
        let effect = match notice {
            Some((_, text)) => format!("The client says: {}", truncate_quote(text)),
            None => "The policy is not in force as it is written.".into(),
        };
        let fix = "Correct it after the settings reference of this client version, or remove it.";
        self.findings.push(finding.effect(effect).fix(fix));
    }
}

fn is_equivalent(expected: &Value, loaded: Option<&Value>) -> bool {
    match (expected, loaded) {
        (Value::Null, None) => true,
        (Value::Object(members), None) => members.is_empty(),
        (Value::Number(left), Some(Value::Number(right))) => left.as_f64() == right.as_f64(),
        _ => Some(expected) == loaded,
    }
}

/// The name under which the client reports a key, or `None` if it never reports it.
fn find_loaded_name<'a>(parent: &[&str], name: &'a str) -> Option<&'a str> {
    match (parent, name) {
        (["env"], _) => Some(name),
        _ if values::is_comment(name) => None,
        ([], "$schema" | "managedSourcesBehavior") => None,
        ([], _) => Some(
            ALIASES
                .iter()
                .find(|(alias, _)| *alias == name)
                .map_or(name, |(_, key)| key),
        ),
        _ => Some(name),
    }
}

/// Rewrites a value as the client does, wherever that keeps its meaning.
fn normalize_value<'a>(path: &mut Vec<&'a str>, node: &'a Json) -> Value {
    match (&path[..], &node.value) {
        (["env", _], Tree::Bool(_) | Tree::Number(_)) => node.to_json().to_string().into(),
        (["attribution"], Tree::Bool(false)) => {
            json!({"commit": "", "pr": "", "sessionUrl": false})
        }
        (["attribution"], Tree::Bool(true)) => json!({}),
        (["sandbox", "filesystem", "ask"], Tree::String(text)) => json!({"path": &**text}),
        (["permissions", "defaultMode"], Tree::String(text)) if &**text == "manual" => {
            "default".into()
        }
        (["managedMcpServers", _, "type"], Tree::String(text)) if &**text == "streamable-http" => {
            "http".into()
        }
        (["allowedChannelPlugins"], Tree::String(text))
            if let Some((plugin, marketplace)) = text.split_once('@') =>
        {
            json!({"plugin": plugin, "marketplace": marketplace})
        }
        (_, Tree::Array(items)) => items
            .iter()
            .map(|item| normalize_value(path, item))
            .collect(),
        (_, Tree::Object(_)) => {
            let mut members = Map::new();
            for (name, member) in node.members() {
                if let Some(loaded_name) = find_loaded_name(path, name) {
                    path.push(name);
                    members.insert(loaded_name.into(), normalize_value(path, member));
                    path.pop();
                }
            }
            members.into()
        }
        _ => node.to_json(),
    }
}

/// Secrets are masked first, because a truncated one would not be recognised.
fn truncate_quote(text: &str) -> String {
    let text = crate::compile::report::redact(text);
    match text.char_indices().nth(MAX_QUOTED_CHARS) {
        Some((index, _)) => format!("{}…", text.get(..index).unwrap_or_default()),
        None => text,
    }
}
