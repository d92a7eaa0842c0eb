//! What outranks Gemini CLI's system files, or makes it pass them over.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Gemini, POLICIES, SETTINGS, is_rule_file, loading};
use crate::clients::Client;
use crate::clients::host::{self, Findings, Signed, items};

pub fn find_obstacles(signed: &Signed, findings: &mut Findings) {
    let settings = signed.document(SETTINGS);
    if settings.pointer("/hooksConfig/enabled") != Some(&Value::Bool(false)) {
        findings.check_hooks(settings.get("hooks"), is_blocking_event);
    }
    loading::check_system_files(signed, findings);
    check_unsigned_rules(signed, &settings, findings);
}

fn is_blocking_event(event: &str) -> bool {
    !matches!(
        event,
        "Notification" | "PreCompress" | "SessionEnd" | "SessionStart"
    )
}

/// A rule file that stays beside the release has the administrator's rank, like the signed ones.
fn check_unsigned_rules(signed: &Signed, settings: &Value, findings: &mut Findings) {
    let directory = Gemini.managed_dir(findings.host.os());
    let names = findings.host.list(&format!("{directory}/{POLICIES}"));
    let files = names.iter().map(|name| format!("{POLICIES}/{name}"));
    let (ours, mut others): (Vec<_>, Vec<_>) = files
        .filter(|file| is_rule_file(file))
        .partition(|file| signed.ships(file));
    // The installer answers for the rest.
    others.retain(|file| ours.is_empty() || signed.leaves_alone(file));
    let Some(first) = others.first() else {
        return;
    };
    if ours.is_empty() && !items(settings.get("adminPolicyPaths")).is_empty() {
        let message = "while this unsigned file is here, Gemini CLI ignores the signed adminPolicyPaths; remove it, or move all the rules into the policy's own policies/";
        return findings.shadowed("stronger-source", &format!("{directory}/{first}"), message);
    }

    let ours: Vec<_> = ours.iter().map(|file| signed.document(file)).collect();
    // For each tool and strictness, the lowest priority. What settings exclude ranks below any rule.
    let mut guards = BTreeMap::new();
    for (tool, strictness, priority) in ours.iter().flat_map(decisions) {
        let lowest = guards.entry((tool, strictness)).or_insert(priority);
        *lowest = priority.min(*lowest);
    }
    for tool in items(settings.pointer("/tools/exclude")) {
        guards.extend(tool.as_str().map(|tool| ((stem(tool).to_owned(), 2), 0)));
    }

    for file in others {
        let path = format!("{directory}/{file}");
        let bytes = findings.read_source(&path);
        // The client passes over a file that it cannot parse.
        let Some(theirs) = bytes.and_then(|bytes| host::read_toml(&bytes).ok()) else {
            continue;
        };
        let outranked = decisions(&theirs).flat_map(|(tool, strictness, priority)| {
            guards.iter().filter(move |&((guarded, needed), &lowest)| {
                let overlaps = tool.starts_with(guarded.as_str()) || guarded.starts_with(&tool);
                overlaps && strictness < *needed && priority >= lowest
            })
        });
        let tools =
            outranked.map(|((tool, _), _)| if tool.is_empty() { "all tools" } else { tool });
        let tools = BTreeSet::from_iter(tools.map(String::from));
        if !tools.is_empty() {
            findings.shadow_unless_all_accepted("drop-in-override", &path, &tools, |names| {
                format!("a rule in this unsigned file outranks a stricter signed one for {names}; have its owner lower its priority, or move it into the policy")
            });
        } else if decisions(&theirs).any(|(_, strictness, _)| strictness == 0) {
            let message = "this unsigned file allows calls that the signed policy does not; move its rules into the policy";
            findings.warn("loosened", &path, message);
        }
    }
}

/// For each of each rule's [`scopes`]: that scope, how strict the rule is, and its priority.
fn decisions(file: &Value) -> impl Iterator<Item = (String, u8, u64)> {
    items(file.get("rule")).iter().flat_map(|rule| {
        let strictness = match rule.get("decision").and_then(Value::as_str) {
            Some("allow") => 0,
            Some("ask_user") => 1,
            _ => 2,
        };
        let priority = rule.get("priority").and_then(Value::as_u64).unwrap_or(0);
        let scopes = scopes(rule).into_iter();
        scopes.map(move |scope| (scope, strictness, priority))
    })
}

/// How the calls that a rule covers start, written as the tool's name and then any command.
fn scopes(rule: &Value) -> Vec<String> {
    let each = |key: &str, scope: fn(&str) -> String| {
        let texts = items(Some(rule.get(key)?)).iter().filter_map(Value::as_str);
        Some(Vec::from_iter(texts.map(scope)))
    };
    each("mcpName", |server| format!("mcp_{}", stem(server)))
        .or_else(|| each("commandPrefix", |it| format!("run_shell_command {it}")))
        .or_else(|| each("toolName", |tool| stem(tool).to_owned()))
        .unwrap_or_default()
}

/// A tool's name, up to any wildcard or argument.
fn stem(tool: &str) -> &str {
    tool.split(['*', '(']).next().unwrap_or(tool)
}
