//! Hooks that have the right shape, and still never run.

use policyseal_shared::clients::claude_code::catalogue::{self, CATALOGUE, Key, Matches};
use regex::Regex;

use super::{Policy, alternatives, mcp, rules};
use crate::checks::commands::is_async;
use crate::compile::{Finding, Json};

const NEVER_RUNS: &str = "The hook never runs.";

/// Every handler in a `hooks` object, with its event.
pub fn handlers(hooks: &Json) -> impl Iterator<Item = (&str, &Json)> {
    hooks.members().flat_map(|(event, groups)| {
        let lists = groups.items().iter().filter_map(|group| group.get("hooks"));
        lists.flat_map(Json::items).map(move |hook| (event, hook))
    })
}

pub fn check(hooks: &Json, findings: &mut Vec<Finding>) {
    let events = catalogue::record("hooks");
    let mut report = |event: &str, finding: Option<Finding>| {
        findings.extend(finding.map(|finding| finding.at(format!("hooks.{event}"))));
    };
    for (name, event) in events {
        for group in hooks.get(name).map_or(&[][..], Json::items) {
            report(
                name,
                group
                    .get("matcher")
                    .and_then(|m| check_matcher(name, event, m)),
            );
        }
    }
    for (name, hook) in handlers(hooks) {
        report(
            name,
            events
                .get(name)
                .and_then(|event| check_support(name, event, hook)),
        );
        report(name, check_failure_mode(name, hook));
        report(name, check_timeout(hook));
        report(name, check_headers(hook));
    }
}

pub fn check_locks(policy: &Policy, findings: &mut Vec<Finding>) {
    let mut hooks = policy
        .get("hooks")
        .into_iter()
        .flat_map(handlers)
        .peekable();
    if let Some(switch) = policy.on("disableAllHooks")
        && let Some((_, hook)) = hooks.peek()
    {
        let message = format!(
            "`disableAllHooks` turns off the policy's own hooks too ({}).",
            hook.origin
        );
        let finding = Finding::error("hook-never-runs", &switch.origin.key(), message)
            .effect("No hook runs.");
        let fix = "Use `allowManagedHooksOnly` to turn off all hooks but these.";
        findings.push(finding.fix(fix).at("disableAllHooks"));
    }
    let Some(allowed) = policy.get("allowedHttpHookUrls") else {
        return;
    };
    for (event, url) in hooks.filter_map(|(event, hook)| Some((event, hook.get("url")?))) {
        let mut patterns = allowed.items().iter().filter_map(Json::as_str);
        if url
            .as_str()
            .is_some_and(|url| !patterns.any(|pattern| mcp::url_matches(pattern, url)))
        {
            let message = format!("The URL of this {event} hook is not in `allowedHttpHookUrls`.");
            let finding =
                Finding::error("hook-never-runs", &url.origin, message).effect(NEVER_RUNS);
            findings.push(
                finding
                    .fix("Add it to the list.")
                    .at(format!("hooks.{event}")),
            );
        }
    }
}

fn check_matcher(name: &str, event: &Key, matcher: &Json) -> Option<Finding> {
    let text = matcher
        .as_str()
        .filter(|text| !matches!(*text, "" | "*" | ".*"))?;
    let is_list = text
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "_- ,|".contains(c));
    let mut words = text
        .split(['|', ','])
        .map(str::trim)
        .filter(|word| !word.is_empty());
    let fix = match event.matches {
        None => {
            let message = format!("{name} takes no matcher, so \"{text}\" is ignored.");
            let finding = Finding::warning("ignored-matcher", &matcher.origin, message);
            return Some(
                finding
                    .effect("The hook runs every time.")
                    .fix("Remove the matcher."),
            );
        }
        Some(Matches::File) => None,
        Some(Matches::Tool) if is_list => words.find_map(check_tool),
        Some(Matches::Tool) if words.any(is_rule) => {
            Some("A matcher sees only the tool's name: put the rule in the hook's `if`.".into())
        }
        Some(_) if !is_list => is_broken_regex(text)
            .then(|| "Write a valid regular expression: `.*` matches anything.".into()),
        Some(_) => {
            let is_unknown = |word| !event.values.iter().any(|known| known == word);
            (!event.values.is_empty() && words.any(is_unknown))
                .then(|| format!("Write {}.", alternatives(&event.values)))
        }
    }?;
    let message = format!("The {name} matcher \"{text}\" does not match what it names.");
    let finding = Finding::error("invalid-matcher", &matcher.origin, message);
    Some(
        finding
            .effect("The hook does not run for it, and the client says nothing.")
            .fix(fix),
    )
}

/// The fix for a name that no tool has. One that is like none may be a new tool's.
fn check_tool(name: &str) -> Option<String> {
    let tools = &CATALOGUE.tools;
    match name.strip_prefix("mcp__") {
        Some(rest) => (!rest.contains("__"))
            .then(|| format!("Write {name}__.* for all of that server's tools.")),
        None if tools.canonical(name).is_some() || tools.removed.contains_key(name) => None,
        None if name.contains(' ') => {
            Some("Put `|` between names, and a rule in the hook's `if`.".into())
        }
        None => rules::meant_tool(name).map(|tool| format!("Write {tool}.")),
    }
}

/// `Bash(git *)`, but not the regular expression `Task(Create)`.
fn is_rule(text: &str) -> bool {
    let parts = text.strip_suffix(')').and_then(|text| text.split_once('('));
    parts.is_some_and(|(tool, inner)| {
        let is_suffix = CATALOGUE
            .tools
            .canonical(&format!("{tool}{inner}"))
            .is_some();
        CATALOGUE.tools.canonical(tool).is_some() && !is_suffix && !matches!(inner, ".*" | "")
    })
}

/// Only faults that JavaScript's dialect shares with ours count.
fn is_broken_regex(text: &str) -> bool {
    const SHARED_FAULTS: [&str; 3] = ["unclosed group", "unopened group", "missing expression"];
    let is_shared = |error: regex::Error| {
        SHARED_FAULTS
            .iter()
            .any(|fault| error.to_string().contains(fault))
    };
    text.contains("**")
        || Regex::new(text).is_err_and(is_shared)
        || text.contains('[') && !text.contains(']')
}

fn check_support(name: &str, event: &Key, hook: &Json) -> Option<Finding> {
    let kind = hook.get("type")?;
    let kinds = &catalogue::record("hook").get("type")?.values;
    let is_in = |list: &[String]| list.iter().any(|known| kind.as_str() == Some(known));
    let (span, message, fix) = match hook.get("if") {
        Some(condition) if event.matches != Some(Matches::Tool) => {
            let message = format!("`if` is tried only on a tool call, and {name} has none.");
            (condition.origin.key(), message, "Remove `if`.".into())
        }
        _ if is_in(kinds) && !event.handlers.is_empty() && !is_in(&event.handlers) => {
            let message = format!(
                "{name} does not run hooks of the type \"{}\".",
                kind.as_str()?
            );
            (
                kind.origin.clone(),
                message,
                format!("Use {}.", alternatives(&event.handlers)),
            )
        }
        _ => return None,
    };
    Some(
        Finding::error("hook-never-runs", &span, message)
            .effect(NEVER_RUNS)
            .fix(fix),
    )
}

fn check_failure_mode(event: &str, hook: &Json) -> Option<Finding> {
    let mode = hook.get("onFailure");
    let mode = mode.filter(|mode| mode.as_str() == Some("block"))?;
    let (subject, fix) = match event {
        _ if is_async(hook) => (
            "an asynchronous hook".to_owned(),
            "Remove `async` and `asyncRewake`, so that the client waits for the hook.",
        ),
        "Stop" | "SubagentStop" | "TaskCompleted" | "TeammateIdle" => {
            (format!("a {event} hook"), "Remove `onFailure`.")
        }
        _ => return None,
    };
    let message = format!("`onFailure` has no effect on {subject}.");
    let finding = Finding::warning("ignored-value", &mode.origin, message);
    Some(
        finding
            .effect("The action goes ahead when the hook fails.")
            .fix(fix),
    )
}

fn check_timeout(hook: &Json) -> Option<Finding> {
    let timeout = hook.get("timeout")?;
    let seconds = timeout
        .to_json()
        .as_u64()
        .filter(|n| *n >= 2000 && n.is_multiple_of(1000))?;
    let message =
        format!("A hook's `timeout` is in seconds, and {seconds} looks like milliseconds.");
    let finding = Finding::warning("timeout-unit", &timeout.origin, message).effect(format!(
        "A hook that hangs holds the session for {} minutes.",
        seconds / 60
    ));
    Some(finding.fix(format!("Write {}.", seconds / 1000)))
}

fn check_headers(hook: &Json) -> Option<Finding> {
    let allowed = hook.get("allowedEnvVars").map_or(&[][..], Json::items);
    hook.get("headers")?.members().find_map(|(header, value)| {
        let mut variables = value.as_str()?.split('$').skip(1).filter_map(|rest| {
            let mut names = rest
                .trim_start_matches('{')
                .split(|c: char| !c.is_alphanumeric() && c != '_');
            names.next().filter(|name| !name.is_empty())
        });
        let unlisted =
            variables.find(|name| !allowed.iter().any(|item| item.as_str() == Some(name)))?;
        let message =
            format!("The header {header} uses ${unlisted}, which is not in `allowedEnvVars`.");
        let finding = Finding::warning("unexpanded-variable", &value.origin, message)
            .effect("The client puts nothing in its place.");
        Some(finding.fix(format!(
            "Add \"{unlisted}\" to the hook's `allowedEnvVars`."
        )))
    })
}
