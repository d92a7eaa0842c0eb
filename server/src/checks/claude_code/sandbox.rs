//! Sandbox settings that load, and restrict less than they appear to.

use std::collections::HashSet;

use policyseal_shared::Os;
use policyseal_shared::clients::claude_code::rules::{List, Rule, wildcard};
use policyseal_shared::text::first_few;

use super::Policy;
use crate::compile::{Finding, Json};

const ENABLED: &str = "sandbox.enabled";
const DENY_READ: &str = "sandbox.filesystem.denyRead";
const DENY_WRITE: &str = "sandbox.filesystem.denyWrite";
const ASK: &str = "sandbox.filesystem.ask";
const READ_LISTS: [&str; 3] = [DENY_READ, "sandbox.filesystem.allowRead", ASK];
const WRITE_LISTS: [&str; 2] = [DENY_WRITE, "sandbox.filesystem.allowWrite"];
const DOMAIN_LISTS: [&str; 2] = [
    "sandbox.network.deniedDomains",
    "sandbox.network.allowedDomains",
];
const WILDCARDS: [char; 2] = ['*', '?'];

/// Above this product of paths and patterns, the comparison with permission rules is skipped.
const MAX_COMPARISONS: usize = 1_000_000;

pub fn check(policy: &Policy, findings: &mut Vec<Finding>) {
    let Some(sandbox) = policy.get("sandbox") else {
        return;
    };
    check_domains(policy, findings);
    check_excluded_commands(policy, findings);
    check_braces(policy, findings);
    if policy.on(ENABLED).is_none() {
        return findings.extend(check_disabled(policy, sandbox));
    }
    if let Some(disabled) = policy.on("sandbox.filesystem.disabled") {
        return findings.extend(check_filesystem_disabled(policy, disabled));
    }
    findings.extend(check_file_tools(policy, DENY_READ, "Read"));
    findings.extend(check_file_tools(policy, DENY_WRITE, "Edit"));
    let platforms = policy.get("sandbox.enabledPlatforms");
    let is_linux = |name: &Json| matches!(name.as_str(), Some("linux" | "wsl"));
    if policy.bundle.systems.contains(&Os::Linux)
        && platforms.is_none_or(|list| list.items().iter().any(is_linux))
    {
        check_linux_wildcards(policy, findings);
    }
}

/// The strings of a list. An entry of `ask` can also be an object with a `path`.
fn list_entries<'a>(
    policy: &Policy<'a>,
    list: &str,
) -> impl Iterator<Item = (&'a str, &'a Json)> + use<'a> {
    let nodes = policy
        .items(list)
        .iter()
        .map(|item| item.get("path").unwrap_or(item));
    nodes.filter_map(|node| Some((node.as_str()?, node)))
}

fn list_rules<'a>(
    policy: &Policy<'a>,
    list: List,
) -> impl Iterator<Item = (Rule<'a>, &'a Json)> + use<'a> {
    let nodes = policy.items(&format!("permissions.{}", list.key())).iter();
    nodes.filter_map(move |node| Some((Rule::parse(node.as_str()?, list).ok()?, node)))
}

fn check_domains(policy: &Policy, findings: &mut Vec<Finding>) {
    for list in DOMAIN_LISTS {
        for (domain, node) in list_entries(policy, list) {
            let host = domain.strip_prefix("*.").unwrap_or(domain);
            let is_any_host = domain == "*" || domain.starts_with("*:");
            if !is_any_host && (host.contains(WILDCARDS) || host.starts_with('.')) {
                let message = format!("`{domain}` in `{list}` matches no host.");
                let finding = Finding::warning("ineffective-rule", &node.origin, message)
                    .effect("The only wildcard in a sandbox domain is a leading `*.`.")
                    .fix("Write each host, or a pattern such as `*.example.com`.");
                findings.push(finding.at(domain));
            }
        }
    }
}

fn check_excluded_commands(policy: &Policy, findings: &mut Vec<Finding>) {
    const LIST: &str = "sandbox.excludedCommands";
    let patterns: HashSet<_> = list_entries(policy, LIST).map(|(text, _)| text).collect();
    for (command, node) in list_entries(policy, LIST) {
        let has_wildcard_form = [" *", ":*", "*"]
            .iter()
            .any(|suffix| patterns.contains(&*format!("{command}{suffix}")));
        let inner = command
            .strip_prefix("Bash(")
            .and_then(|rest| rest.strip_suffix(')'));
        let (problem, replacement) = match inner {
            Some(inner) => (
                "is a permission rule, and the list takes only the command",
                inner.into(),
            ),
            // A longer command line is probably meant exactly.
            None if command.contains('*')
                || has_wildcard_form
                || command.split_whitespace().count() > 2 =>
            {
                continue;
            }
            None => (
                "matches only that command with no further arguments",
                format!("{command} *"),
            ),
        };
        let message = format!("`{command}` in `{LIST}` {problem}.");
        let finding = Finding::warning("ineffective-rule", &node.origin, message)
            .effect("Other calls of the program stay in the sandbox.")
            .fix(format!("Write `{replacement}`."));
        findings.push(finding.at(command));
    }
}

fn check_braces(policy: &Policy, findings: &mut Vec<Finding>) {
    for list in READ_LISTS.into_iter().chain(WRITE_LISTS) {
        for (path, node) in
            list_entries(policy, list).filter(|(path, _)| wildcard::matches("*{*,*}*", path))
        {
            let message =
                format!("`{path}` in `{list}` has braces, which the sandbox does not expand.");
            let finding = Finding::warning("ineffective-rule", &node.origin, message)
                .effect("The entry covers only a file with braces in its name.")
                .fix("Write one entry for each alternative.");
            findings.push(finding.at(path));
        }
    }
}

fn check_disabled(policy: &Policy, sandbox: &Json) -> Option<Finding> {
    let lists = [
        DENY_READ,
        DENY_WRITE,
        ASK,
        "sandbox.credentials.files",
        "sandbox.credentials.envVars",
    ];
    let lists = lists
        .into_iter()
        .chain(DOMAIN_LISTS)
        .filter(|list| !policy.items(list).is_empty());
    let locks = [
        ("sandbox.allowUnsandboxedCommands", false),
        ("sandbox.failIfUnavailable", true),
        ("sandbox.filesystem.allowManagedReadPathsOnly", true),
        ("sandbox.network.allowManagedDomainsOnly", true),
        ("sandbox.network.strictAllowlist", true),
    ];
    let locks = locks
        .into_iter()
        .filter_map(|(path, strict)| (policy.get(path)?.as_bool() == Some(strict)).then_some(path));
    // A layer that sets `enabled` to false means to lift the restrictions that it inherits.
    let enabled = sandbox.get("enabled").filter(|it| it.as_bool().is_some());
    let (path, node) = lists.chain(locks).find_map(|path| {
        let node = policy.get(path)?;
        enabled
            .is_none_or(|it| it.origin.file() == node.origin.file())
            .then_some((path, node))
    })?;
    let message = format!("`{path}` is set, and `{ENABLED}` is not true.");
    let finding = Finding::warning("incomplete-lock", &node.origin.key(), message)
        .effect("No sandbox setting applies while the sandbox is off, and it is off by default.")
        .fix(format!("Set `{ENABLED}` to true."));
    Some(finding.at(path))
}

fn check_filesystem_disabled(policy: &Policy, disabled: &Json) -> Option<Finding> {
    let list = [DENY_READ, DENY_WRITE, ASK]
        .into_iter()
        .find(|list| !policy.items(list).is_empty())?;
    let message = format!("`sandbox.filesystem.disabled` turns off `{list}`.");
    let finding = Finding::warning("conflicting-settings", &disabled.origin.key(), message)
        .effect("Sandboxed commands can read and write every file that the user can.")
        .fix("Remove one of the two.");
    Some(finding.at("sandbox.filesystem.disabled"))
}

/// Finds the paths of `list` that no deny or ask rule keeps from the file tool `tool`.
fn check_file_tools(policy: &Policy, list: &str, tool: &str) -> Option<Finding> {
    let rules = [List::Deny, List::Ask]
        .into_iter()
        .flat_map(|list| list_rules(policy, list));
    // A Read rule binds the tools that write too.
    let rules = rules
        .filter(|(rule, _)| rule.tool == tool || rule.tool == "Read" && rule.specifier.is_some());
    let patterns: Vec<_> = rules
        .map(|(rule, _)| rule.specifier.unwrap_or("**"))
        .collect();
    if patterns.len().saturating_mul(policy.items(list).len()) > MAX_COMPARISONS {
        return None;
    }
    let lock = match tool {
        "Read" => "permissions.blockReadsOutsideWorkingDirectories",
        _ => "permissions.blockWritesOutsideWorkingDirectories",
    };
    let is_covered = |path: &str| {
        path.starts_with(['/', '~']) && policy.on(lock).is_some()
            || patterns.iter().any(|pattern| may_cover(pattern, path))
    };
    let uncovered: Vec<_> = list_entries(policy, list)
        .filter(|(path, _)| !is_covered(path))
        .collect();
    let (first, node) = uncovered.first()?;
    let paths = first_few(uncovered.iter().map(|(path, _)| path), 3);
    let anchor = if first.starts_with('/') && !first.starts_with("//") {
        "/"
    } else {
        ""
    };
    let message = format!("`{list}` binds only shell commands, and no {tool} rule covers {paths}.");
    let finding = Finding::warning("incomplete-lock", &node.origin, message)
        .effect(format!(
            "The {tool} tool runs outside the sandbox, so it can still reach these files."
        ))
        .fix(format!(
            "Add a rule such as `{tool}({anchor}{first})` to `permissions.deny`."
        ));
    Some(finding.at(list))
}

/// Compares a rule's pattern with a sandbox path leniently, since they anchor paths differently.
fn may_cover(pattern: &str, path: &str) -> bool {
    let [pattern, path] = [pattern, path].map(|text| {
        let text = text.trim_start_matches("./").trim_start_matches('/');
        text.trim_end_matches("/**")
            .trim_end_matches("/*")
            .trim_end_matches('/')
    });
    let (is_anchored, pattern) = (pattern.starts_with('~'), pattern.trim_start_matches("**/"));
    let pattern = format!("{}/{pattern}/*", if is_anchored { "" } else { "*" });
    wildcard::matches(&pattern, &format!("/{path}/"))
}

fn check_linux_wildcards(policy: &Policy, findings: &mut Vec<Finding>) {
    let deny_rules = || {
        list_rules(policy, List::Deny)
            .filter_map(|(rule, node)| Some((rule, rule.specifier?, node)))
    };
    let read_patterns = deny_rules()
        .filter(|(rule, ..)| rule.tool == "Read")
        .map(|(_, pattern, _)| pattern);
    let hidden = read_patterns.chain(list_entries(policy, DENY_READ).map(|(path, _)| path));
    let hidden: HashSet<_> = hidden.map(|path| path.trim_start_matches("./")).collect();
    // The form that the sandbox applies below the working directory, unless the policy has it.
    let find_missing_form = |path: &str| {
        let relative = format!(
            "**/{}",
            path.trim_start_matches('/').trim_start_matches("**/")
        );
        (!hidden.contains(&*relative)).then_some(relative)
    };
    let mut report = |node: &Json, subject: &str, problem: &str, fix: String| {
        let text = node.as_str().unwrap_or_default();
        let message = format!("`{text}` in `{subject}` {problem}.");
        let finding = Finding::warning("wrong-system", &node.origin, message)
            .effect("On Linux and WSL, it does not apply to what a sandboxed command, such as `grep -r` or a script, goes on to open.");
        findings.push(finding.fix(fix).at(text));
    };
    const IN_FIRST_NAME: &str =
        "has a wildcard in its first directory, which the Linux sandbox drops";
    const IN_WRITE_PATH: &str =
        "has a wildcard, and for writes the Linux sandbox takes only a final `/**`";
    const NAME_PATHS: &str = "Name each file, or the directory that holds them, too.";

    for list in READ_LISTS {
        for (path, node) in list_entries(policy, list).filter(|(path, _)| has_root_wildcard(path)) {
            if let Some(relative) = find_missing_form(path) {
                report(
                    node,
                    list,
                    IN_FIRST_NAME,
                    format!(
                        "Add `{relative}` for the working directory, and `~/{relative}` for the home directory."
                    ),
                );
            }
        }
    }
    for list in WRITE_LISTS {
        for (_, node) in list_entries(policy, list).filter(|(path, _)| has_inner_wildcard(path)) {
            report(node, list, IN_WRITE_PATH, NAME_PATHS.into());
        }
    }
    for (rule, pattern, node) in deny_rules().filter(|(rule, ..)| !rule.is_exemption()) {
        let problem = match rule.tool {
            "Read" if pattern.starts_with("//") && has_root_wildcard(pattern) => IN_FIRST_NAME,
            "Read" if !pattern.contains('/') && pattern != "**" => {
                "reaches no subdirectory in the Linux sandbox"
            }
            "Edit" if has_inner_wildcard(pattern) => {
                report(node, "permissions.deny", IN_WRITE_PATH, NAME_PATHS.into());
                continue;
            }
            _ => continue,
        };
        if let Some(relative) = find_missing_form(pattern) {
            report(
                node,
                "permissions.deny",
                problem,
                format!("Add `Read({relative})`, which covers the working directory."),
            );
        }
    }
}

fn has_root_wildcard(path: &str) -> bool {
    let first = path
        .trim_end_matches("/**")
        .trim_start_matches('/')
        .split('/')
        .next();
    path.starts_with('/') && first.is_some_and(|name| name.contains(WILDCARDS))
}

fn has_inner_wildcard(path: &str) -> bool {
    path.trim_end_matches("/**").contains(WILDCARDS)
}
