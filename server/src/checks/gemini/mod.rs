//! Checks of Gemini CLI's files. It passes over most faults in them, and runs unrestricted.

mod rules;

use std::sync::LazyLock;

use policyseal_shared::Os;
use policyseal_shared::clients::gemini::{
    DEFAULTS, INSTRUCTIONS, POLICIES, SETTINGS, is_rule_file,
};

use super::schema::Schema;
use super::{Policy, policy};
use crate::compile::managed_dir::PLACEHOLDER;
use crate::compile::{Finding, Json};

/// In milliseconds. Hardly a program starts in less, so such a number was meant as seconds.
const SHORTEST_TIMEOUT: f64 = 200.0;

static SCHEMA: LazyLock<Schema> = LazyLock::new(|| Schema::parse(include_str!("schema.toml")));

pub fn check(policy: &Policy, findings: &mut Vec<Finding>) {
    if policy.name == INSTRUCTIONS {
        findings.extend(check_instructions(policy));
    }
    findings.extend(check_extra_rules(policy));
    findings.extend(check_windows(policy));
    let Some(document) = policy.unchecked() else {
        return;
    };
    if is_rule_file(policy.name) {
        return rules::check(document, findings);
    }
    let effect = "Gemini CLI starts all the same, and the setting does not do what it says.";
    SCHEMA.check(document, "settings", effect, findings);
    policy.check_commands("mcpServers", findings);
    check_servers(policy, findings);
    check_hook_switch(policy, findings);
    for (event, group) in policy.hook_groups() {
        let matcher = group.get("matcher").filter(|_| event.ends_with("Tool"));
        findings.extend(matcher.and_then(rules::check_matcher));
        let hooks = group.get("hooks").map_or(&[][..], Json::items);
        findings.extend(hooks.iter().filter_map(|hook| check_timeout(event, hook)));
    }
    let excluded = policy.items("tools.exclude");
    findings.extend(excluded.iter().filter_map(rules::check_exclusion));
    for key in [
        "tools.exclude",
        "tools.core",
        "tools.allowed",
        "tools.confirmationRequired",
    ] {
        findings.extend(policy.items(key).iter().filter_map(rules::check_tool));
    }
}

fn check_instructions(policy: &Policy) -> Option<Finding> {
    let all = [SETTINGS, DEFAULTS].map(|name| policy.beside(name));
    let mut included = all
        .iter()
        .flat_map(|it| it.items("context.includeDirectories"));
    let is_included =
        included.any(|it| it.as_str().map(|it| it.trim_end_matches('/')) == Some(PLACEHOLDER));
    let loads = all
        .iter()
        .find_map(|it| it.get("context.loadMemoryFromIncludeDirectories"));
    if is_included && loads.and_then(Json::as_bool) == Some(true) || policy.is_lone_file() {
        return None;
    }
    let span = policy.file(INSTRUCTIONS)?.source.whole();
    let message = format!("Nothing tells Gemini CLI to read {INSTRUCTIONS}.");
    let finding =
        Finding::error("unread-instructions", &span, message).effect("The model never sees it.");
    Some(finding.at(INSTRUCTIONS).fix(format!(
        r#"Add to {SETTINGS}: "context": {{"includeDirectories": ["{PLACEHOLDER}"], "loadMemoryFromIncludeDirectories": true}}"#
    )))
}

fn check_extra_rules(policy: &Policy) -> Option<Finding> {
    let mut listed = policy.items("adminPolicyPaths").iter();
    let paths = listed.find(|path| !path.as_str().is_some_and(|it| loads_anyway(policy, it)))?;
    policy::files(policy.bundle, policy.client)
        .into_iter()
        .find(|name| is_rule_file(name))?;
    let message = format!("`adminPolicyPaths` is ignored once {POLICIES}/ holds a file.");
    let finding = Finding::error("conflicting-settings", &paths.origin, message)
        .effect("The rules at these paths do not load.");
    Some(
        finding
            .fix(format!("Move them into {POLICIES}/."))
            .at("adminPolicyPaths"),
    )
}

/// Whether `path` is the system's rule directory, or a rule file in it.
fn loads_anyway(policy: &Policy, path: &str) -> bool {
    let normalize = |path: &str| path.replace('\\', "/").to_ascii_lowercase();
    let path = normalize(path);
    let mut roots = Os::ALL
        .map(|os| policy.client.managed_dir(os))
        .into_iter()
        .chain([PLACEHOLDER]);
    let relative = roots.find_map(|root| path.strip_prefix(&normalize(root))?.strip_prefix('/'));
    relative.is_some_and(|it| it.trim_end_matches('/') == POLICIES || is_rule_file(it))
}

/// A warning, since the organisation may have no Windows machine, or may have changed the ACL.
fn check_windows(policy: &Policy) -> Option<Finding> {
    let name = policy.name;
    if ![SETTINGS, DEFAULTS].contains(&name)
        || policy.is_lone_file()
        || !policy.bundle.systems.contains(&Os::Windows)
    {
        return None;
    }
    let message = format!(
        r"{name} is sent to Windows, where Gemini CLI skips it while users can write to C:\ProgramData, as they can by default."
    );
    let finding = Finding::warning("wrong-system", &policy.file(name)?.source.whole(), message)
        .effect(format!("None of it holds there, and the device is shadowed. The rules in {POLICIES}/ still load."))
        .fix(format!("Put what must hold in {POLICIES}/, and move the file to a layer that [os.linux] and [os.macos] name in policyseal.toml."));
    Some(finding.at(name))
}

fn check_servers(policy: &Policy, findings: &mut Vec<Finding>) {
    let allowed = policy.get("mcp.allowed").filter(|it| it.is_array());
    if let Some(empty) = allowed.filter(|it| it.items().is_empty()) {
        let finding = Finding::error("invalid-value", &empty.origin, "`mcp.allowed` is empty.")
            .effect("Gemini CLI takes that as no limit, and starts every server.")
            .fix("To allow none, list one name that no server has, such as \"none\".");
        findings.push(finding.at("mcp.allowed"));
    }
    for (name, server) in policy
        .members("mcpServers")
        .filter(|(_, it)| it.is_object())
    {
        let (at, span) = (format!("mcpServers.{name}"), server.origin.key());
        let lists = |key| policy.items(key).iter().any(|it| it.as_str() == Some(name));
        let is_omitted = !policy.items("mcp.allowed").is_empty() && !lists("mcp.allowed");
        let finding = if ["command", "url", "httpUrl", "tcp"]
            .iter()
            .all(|key| server.get(key).is_none())
        {
            Finding::error(
                "invalid-server",
                &span,
                format!("`{at}` has nothing to connect to."),
            )
            .fix("Give it `command`, `url` or `httpUrl`.")
        } else if is_omitted || lists("mcp.excluded") {
            // A group's layer may narrow what the base defines.
            if policy.in_base(&at).is_some() {
                continue;
            }
            Finding::error(
                "blocked-server",
                &span,
                format!("The policy blocks its own server `{name}`."),
            )
            .fix("List it in `mcp.allowed`, and not in `mcp.excluded`.")
        } else {
            continue;
        };
        findings.push(finding.effect("The server does not start.").at(at));
    }
}

fn check_timeout(event: &str, hook: &Json) -> Option<Finding> {
    let node = hook.get("timeout")?;
    let timeout = node
        .to_json()
        .as_f64()
        .filter(|it| *it < SHORTEST_TIMEOUT)?;
    let message = format!("Gemini CLI takes this timeout as {timeout} milliseconds.");
    let finding = Finding::error("invalid-value", &node.origin, message)
        .effect("The hook is cut short, and the client goes ahead without it.")
        .fix("Write milliseconds, such as 30000 for 30 seconds.");
    Some(finding.at(format!("hooks.{event}")))
}

fn check_hook_switch(policy: &Policy, findings: &mut Vec<Finding>) {
    let switch = policy.get("hooksConfig.enabled");
    if let Some(off) = switch.filter(|it| it.as_bool() == Some(false))
        && policy.hook_groups().next().is_some()
    {
        let finding = Finding::error(
            "hook-never-runs",
            &off.origin,
            "`hooksConfig.enabled` is false.",
        )
        .effect("The policy's own hooks do not run either.");
        findings.push(
            finding
                .fix("Set it to true, or remove the hooks.")
                .at("hooksConfig.enabled"),
        );
    } else if let Some((_, first)) = policy.hook_groups().next()
        && switch.is_none()
        && policy.name == SETTINGS
    {
        let message = "The policy has hooks, and leaves `hooksConfig.enabled` to users.";
        let finding = Finding::warning("incomplete-lock", &first.origin, message)
            .effect("A user or a project can switch all hooks off.");
        findings.push(
            finding
                .fix("Set `hooksConfig.enabled` to true.")
                .at("hooksConfig.enabled"),
        );
    }
}
