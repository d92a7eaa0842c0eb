//! What a change to Claude Code's settings or MCP servers means.

use std::collections::BTreeSet;

use policyseal_shared::clients::claude_code::MCP_SERVERS;
use policyseal_shared::clients::claude_code::catalogue::{self, CATALOGUE};
use policyseal_shared::clients::claude_code::rules::{Index, List, Rule, exempts_more, wildcard};
use policyseal_shared::clients::claude_code::switches::Switch;
use serde_json::{Value, json};

use crate::compile::clients::{Edit, Judgement};

pub fn judge(edit: &Edit<'_>) -> Judgement {
    Judgement {
        loosens: loosens(edit),
        effect: effect(edit),
    }
}

fn loosens(edit: &Edit<'_>) -> bool {
    let Edit {
        keys,
        before,
        after,
        ..
    } = *edit;
    let [earlier, _] = edit.documents;
    match keys {
        // While the file exists, its servers are the only ones.
        [] => edit.file == MCP_SERVERS && after.is_none(),
        _ if edit.file == MCP_SERVERS => earlier.is_some() && after.is_some(),
        // A hook for this event can approve a call in place of the user.
        ["hooks", "PermissionRequest"] => true,
        ["hooks", ..] => before.is_some(),
        ["env", name] => loosens_variable(name, before, after),
        ["autoMode", ..] if replaces_built_in_rules(edit) => true,
        // A rule of one sense loosens by going, and one of the other by coming.
        ["permissions", list @ ("deny" | "ask" | "allow")] if edit.is_item => {
            let rule = before.or(after).and_then(rule_in);
            let permits = (*list == "allow") != rule.is_some_and(|it| it.is_exemption());
            permits == after.is_some()
        }
        ["permissions", list] if order_matters(keys, [before, after]) => {
            let [before, after] = [before, after].map(texts_in);
            let is_only_reordered = BTreeSet::from_iter(&before) == BTreeSet::from_iter(&after);
            let [strict, loose] = if *list == "allow" {
                [after, before]
            } else {
                [before, after]
            };
            !is_only_reordered || exempts_more(strict, loose)
        }
        _ if edit.is_item => {
            let [before, after] = [before, after].map(|item| Value::from_iter(item.cloned()));
            catalogue::loosens(keys, Some(&before), Some(&after))
        }
        _ => catalogue::loosens(keys, before, after),
    }
}

fn loosens_variable(name: &str, before: Option<&Value>, after: Option<&Value>) -> bool {
    // `pins` judges these, whose restrictive value is the empty one.
    if Switch::find(name).is_some() {
        return false;
    }
    let name = name.to_ascii_uppercase();
    let is_listed = |patterns: &[String]| patterns.iter().any(|it| wildcard::matches(it, &name));
    let is_enabled = |value: &Value| {
        let text = value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_ascii_lowercase);
        !matches!(&*text, "" | "0" | "false" | "no" | "off")
    };
    match is_listed(&CATALOGUE.env.locks) {
        true => before.is_some_and(is_enabled) && !after.is_some_and(is_enabled),
        false => before.is_some() && is_listed(&CATALOGUE.env.pins),
    }
}

/// A new auto mode deny list replaces the client's own rules, unless it holds `"$defaults"`.
fn replaces_built_in_rules(edit: &Edit<'_>) -> bool {
    let ["autoMode", name @ ("hard_deny" | "soft_deny")] = edit.keys else {
        return false;
    };
    let [earlier, later] = edit.documents.map(|it| it?.get("autoMode")?.get(name));
    earlier.is_none() && later.is_some() && !texts_in(later).contains(&"$defaults")
}

fn rule_in(item: &Value) -> Option<Rule<'_>> {
    Rule::parse(item.as_str()?, List::Deny).ok()
}

fn texts_in(list: Option<&Value>) -> Vec<&str> {
    let items = list.and_then(Value::as_array).into_iter().flatten();
    items.filter_map(Value::as_str).collect()
}

/// Whether an exemption has moved past a rule, either way.
pub fn order_matters(keys: &[&str], lists: [Option<&Value>; 2]) -> bool {
    let moves = |[a, b]: [Option<&Value>; 2]| exempts_more(texts_in(a), texts_in(b));
    let [before, after] = lists;
    matches!(keys, ["permissions", "deny" | "ask" | "allow"])
        && (moves([before, after]) || moves([after, before]))
}

/// For each rule taken out of the list under `keys`, whether one that is as strict covers it.
pub fn are_covered(keys: &[&str], removed: &[&Value], settings: Option<&Value>) -> Vec<bool> {
    let lists: &[List] = match keys {
        _ if removed.is_empty() => &[],
        ["permissions", "deny"] => &[List::Deny],
        ["permissions", "ask"] => &[List::Deny, List::Ask],
        _ => &[],
    };
    let rules_of = |&list: &List| {
        let rules = settings.and_then(|it| it.get("permissions")?.get(list.key())?.as_array());
        let parse = move |rule| Some((Rule::parse(Value::as_str(rule)?, list).ok()?, ()));
        rules.into_iter().flatten().filter_map(parse)
    };
    let remaining = Vec::from_iter(lists.iter().flat_map(rules_of));
    let index = Index::new(&remaining, removed.len());
    let cover = |rule: &Value| index.covering(&rule_in(rule)?);
    removed.iter().map(|rule| cover(rule).is_some()).collect()
}

fn effect(edit: &Edit<'_>) -> Option<&'static str> {
    let get_setting = |name| edit.documents[1]?.get(name);
    let is_emptied = edit.keys.first().and_then(get_setting) == Some(&json!([]));
    let is_set = edit
        .after
        .is_some_and(|value| !value.is_null() && value != false && value != "");
    Some(match edit.keys {
        [] if edit.file == MCP_SERVERS => match (edit.before, edit.after) {
            (_, None) => "Users' and projects' own MCP servers load again.",
            (None, _) => "Users' and projects' own MCP servers stop loading.",
            _ => return None,
        },
        _ if edit.file == MCP_SERVERS => return None,
        [] if edit.before.is_none() && get_setting(&"parentSettingsBehavior").is_none() => {
            "The client now ignores any policy that Claude Desktop or an SDK host passes to it, \
             unless `parentSettingsBehavior` is \"merge\"."
        }
        ["permissions", "deny" | "ask" | "allow"]
            if edit
                .after
                .and_then(rule_in)
                .is_some_and(|it| it.is_exemption()) =>
        {
            "It takes these paths out of the rules before it."
        }
        ["strictKnownMarketplaces" | "allowedMarketplaces"] if is_emptied => {
            "No marketplace can be added, not even the official one."
        }
        ["autoMode", ..] if replaces_built_in_rules(edit) => {
            "Without \"$defaults\", this list replaces the client's built-in rules."
        }
        ["env", name] if is_set && edit.after.is_some_and(|value| value != "0") => {
            let mut effects = CATALOGUE.env.effects.iter();
            effects
                .find(|(pattern, _)| wildcard::matches(pattern, name))?
                .1
                .as_str()
        }
        // One more entry of an allowlist does not have the effect of the list as a whole.
        keys if is_set && !(edit.is_item && loosens(edit)) => {
            catalogue::key(keys)?.effect.as_deref()?
        }
        _ => return None,
    })
}
