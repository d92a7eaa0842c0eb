//! Checks of Codex's files. It exits on nearly any fault in them, which stops every developer.

mod rules;
mod servers;
pub mod starlark;

use std::sync::LazyLock;

use policyseal_shared::Os;
use policyseal_shared::clients::codex::{DEFAULTS, LEGACY_LIMITS, MANAGED_CONFIG, REQUIREMENTS};
use regex::Regex;

use super::schema::Schema;
use super::{Policy, commands};
use crate::compile::managed_dir::PLACEHOLDER;
use crate::compile::{Finding, Json, Severity};

static SCHEMA: LazyLock<Schema> = LazyLock::new(|| Schema::parse(include_str!("schema.toml")));

const EXITS: &str = "Codex exits at start-up, on every device that gets this.";
const BUILT_IN_PROVIDERS: [&str; 4] = ["amazon-bedrock", "lmstudio", "ollama", "openai"];
const BUILT_IN_PROFILES: [&str; 3] = [":read-only", ":workspace", ":danger-full-access"];
/// Pairs of requirements that are two ways to say one thing.
const RIVALS: [(&str, &str); 5] = [
    ("features", "feature_requirements"),
    (
        "experimental_network.domains",
        "experimental_network.allowed_domains",
    ),
    (
        "experimental_network.domains",
        "experimental_network.denied_domains",
    ),
    ("network_proxy.domains", "network_proxy.allowed_domains"),
    ("network_proxy.domains", "network_proxy.denied_domains"),
];
const DOCUMENTS: [&str; 3] = [REQUIREMENTS, DEFAULTS, MANAGED_CONFIG];

pub(super) fn check(policy: &Policy, findings: &mut Vec<Finding>) {
    if policy.name.ends_with(".rules") && policy.client.loads(policy.name) {
        let source = policy.file(policy.name).map(|file| &file.source);
        return source
            .into_iter()
            .for_each(|source| starlark::check(source, findings));
    }
    // These depend on the other documents too.
    check_providers(policy, findings);
    for key in ["model_catalog_json", "model_instructions_file"] {
        findings.extend(check_named_file(policy, key));
    }
    if policy.name == REQUIREMENTS {
        check_profiles(policy, findings);
        check_legacy_limits(policy, findings);
    } else {
        findings.extend(check_default_profile(policy));
    }
    let Some(document) = policy.unchecked() else {
        return;
    };
    if policy.name == REQUIREMENTS {
        let is_closed = |at: &str| {
            at.starts_with("otel.")
                || at.starts_with("gateway.")
                || at.contains(".identity.command.")
        };
        check_shape(document, "requirements", is_closed, findings);
        check_choices(policy, findings);
        check_rivals(policy, findings);
        check_allowed_providers(policy, findings);
        servers::check_identities(policy, findings);
        rules::check_required(policy, findings);
    } else {
        SCHEMA.check(document, "config", EXITS, findings);
        servers::check_transports(policy, findings);
        findings.extend(check_windows(policy, document));
    }
    check_hooks(policy, findings);
    policy.check_commands("mcp_servers", findings);
}

/// Codex refuses, and does not pass over, an unknown key for which `is_closed` holds.
fn check_shape(
    document: &Json,
    shape: &str,
    is_closed: fn(&str) -> bool,
    findings: &mut Vec<Finding>,
) {
    let mut found = Vec::new();
    SCHEMA.check(document, shape, EXITS, &mut found);
    for finding in found.iter_mut().filter(|it| is_closed(&it.at)) {
        (finding.severity, finding.effect) = (Severity::Error, EXITS.into());
    }
    findings.append(&mut found);
}

fn lock_out(at: &str, node: &Json, problem: &str, fix: &str) -> Finding {
    let finding = Finding::error("lock-out", &node.origin, format!("`{at}` {problem}."));
    finding.effect(EXITS).fix(fix).at(at)
}

fn check_choices(policy: &Policy, findings: &mut Vec<Finding>) {
    let lists = [
        "allowed_approval_policies",
        "allowed_approvals_reviewers",
        "allowed_login_methods",
        "allowed_model_providers",
        "windows.allowed_sandbox_implementations",
    ];
    for key in lists {
        if let Some(list) = policy
            .get(key)
            .filter(|it| it.is_array() && it.items().is_empty())
        {
            findings.push(lock_out(
                key,
                list,
                "is empty",
                "List at least one, or remove the key.",
            ));
        }
    }
    let key = "allowed_sandbox_modes";
    let remote = policy
        .items("remote_sandbox_config")
        .iter()
        .filter_map(|it| it.get(key));
    for modes in policy
        .get(key)
        .into_iter()
        .chain(remote)
        .filter(|it| it.is_array())
    {
        if !has(modes, "read-only") {
            findings.push(lock_out(
                key,
                modes,
                "lacks \"read-only\"",
                "Add \"read-only\" to it.",
            ));
        }
    }
}

fn check_rivals(policy: &Policy, findings: &mut Vec<Finding>) {
    for (first, second) in RIVALS {
        if let (Some(_), Some(node)) = (policy.get(first), policy.get(second)) {
            let problem = format!("cannot stand beside `{first}`");
            let fix = format!("Move its entries into `{first}`.");
            findings.push(lock_out(second, node, &problem, &fix));
        }
    }
}

/// A file that Codex reads at start-up. Only one in its own folder is ours to know of.
fn check_named_file(policy: &Policy, key: &str) -> Option<Finding> {
    let node = policy.get(key).filter(|_| !policy.is_lone_file())?;
    let path = node.as_str()?.replace('\\', "/");
    let folders = Os::ALL.map(|os| policy.client.managed_dir(os).replace('\\', "/"));
    let mut folders = folders.iter().map(String::as_str).chain([PLACEHOLDER]);
    let relative = match folders.find_map(|folder| path.strip_prefix(folder)?.strip_prefix('/')) {
        Some(relative) => relative,
        None if path.starts_with(['/', '~']) || commands::has_drive(&path) => return None,
        None => path.trim_start_matches("./"),
    };
    let problem = format!("names {relative}, which the policy does not ship");
    let fix = format!("Put the file in bin/, and write {PLACEHOLDER}/bin/NAME.");
    let is_missing = policy.file(relative).is_none();
    is_missing.then(|| lock_out(key, node, &problem, &fix))
}

fn check_default_profile(policy: &Policy) -> Option<Finding> {
    let key = "default_permissions";
    let node = policy.get(key)?;
    check_profile(policy, key, node.as_str()?, node)
}

fn check_profile(policy: &Policy, at: &str, name: &str, node: &Json) -> Option<Finding> {
    let is_known = BUILT_IN_PROFILES.contains(&name) || is_defined(policy, "permissions", name);
    let problem = format!("names `{name}`, which the policy does not define");
    (!is_known).then(|| lock_out(at, node, &problem, "Define it under [permissions]."))
}

fn check_profiles(policy: &Policy, findings: &mut Vec<Finding>) {
    const ALLOWED: &str = "allowed_permission_profiles";
    const DEFAULT: &str = "default_permissions";
    let is_allowed = |name| {
        policy
            .members(ALLOWED)
            .any(|(it, on)| it == name && on.as_bool() == Some(true))
    };
    for (name, node) in policy.members(ALLOWED) {
        findings.extend(check_profile(policy, ALLOWED, name, node));
    }
    match (policy.get(DEFAULT), policy.get(ALLOWED)) {
        (Some(default), _) if default.as_str().is_some_and(|name| !is_allowed(name)) => {
            let fix = format!("Set it to true in [{ALLOWED}].");
            findings.push(lock_out(
                DEFAULT,
                default,
                "is not an allowed profile",
                &fix,
            ));
        }
        (None, Some(table))
            if table.is_object() && !(is_allowed(":read-only") && is_allowed(":workspace")) =>
        {
            let fix = format!("Set `{DEFAULT}`, or allow both :read-only and :workspace.");
            findings.push(lock_out(ALLOWED, table, "leaves no default", &fix));
        }
        _ => {}
    }
}

fn check_providers(policy: &Policy, findings: &mut Vec<Finding>) {
    if let Some(node) = policy.get("model_provider")
        && let Some(name) = node.as_str()
        && !BUILT_IN_PROVIDERS.contains(&name)
        && !is_defined(policy, "model_providers", name)
    {
        let problem = format!("names `{name}`, which the policy does not define");
        let fix = format!("Define it under [model_providers.{name}].");
        findings.push(lock_out("model_provider", node, &problem, &fix));
    }
    for (name, provider) in policy.members("model_providers") {
        let at = format!("model_providers.{name}");
        // Of those that are built in, this alone can be adjusted.
        if name == "amazon-bedrock" {
        } else if BUILT_IN_PROVIDERS.contains(&name) {
            findings.push(lock_out(
                &at,
                provider,
                "redefines a built-in provider",
                "Give it another name.",
            ));
        } else if provider
            .get("name")
            .is_none_or(|it| it.as_str() == Some(""))
        {
            findings.push(lock_out(&at, provider, "has no `name`", "Add `name`."));
        }
    }
}

/// Codex checks the provider that it selects: `model_provider`, or else the first that is allowed.
fn check_allowed_providers(policy: &Policy, findings: &mut Vec<Finding>) {
    const KEY: &str = "allowed_model_providers";
    let allowed = policy.items(KEY);
    let pinned = policy.get("model_provider").filter(|_| !allowed.is_empty());
    if let Some(node) = pinned.filter(|node| !allowed.contains(node)) {
        let problem = format!("is not in `{KEY}`");
        findings.push(lock_out(
            "model_provider",
            node,
            &problem,
            "Add it to that list.",
        ));
    }
    // `gateway` defines a provider of its own.
    let is_defined = |name: &str| {
        name == "openai"
            || policy.get("gateway").is_some()
            || policy.members("model_providers").any(|(it, _)| it == name)
    };
    for node in allowed {
        if let Some(name) = node.as_str().filter(|name| !is_defined(name)) {
            let problem = format!("names `{name}`, which {REQUIREMENTS} does not define");
            let fix = format!("Define it under [model_providers.{name}] in this file.");
            findings.push(lock_out(KEY, node, &problem, &fix));
        }
    }
}

/// Whether any of the documents has `table.name`, or may have it.
fn is_defined(policy: &Policy, table: &str, name: &str) -> bool {
    let has = |file| {
        policy
            .beside(file)
            .get(table)
            .is_some_and(|it| it.get(name).is_some())
    };
    policy.is_lone_file() || DOCUMENTS.into_iter().any(has)
}

fn check_legacy_limits(policy: &Policy, findings: &mut Vec<Finding>) {
    for (key, limit) in LEGACY_LIMITS {
        if let Some(node) = policy.beside(MANAGED_CONFIG).get(key)
            && let Some((value, allowed)) = node.as_str().zip(policy.get(limit))
            && !has(allowed, value)
        {
            let message = format!(
                "`{key}` is \"{value}\", which `{limit}` in {REQUIREMENTS} does not allow."
            );
            let finding = Finding::error("conflicting-settings", &node.origin, message).effect(
                format!("Codex ranks {MANAGED_CONFIG} higher, so the requirement is void."),
            );
            findings.push(
                finding
                    .fix("Make the two agree, or remove this one.")
                    .at(key),
            );
        }
    }
}

fn check_windows(policy: &Policy, document: &Json) -> Option<Finding> {
    let reaches_windows = policy.bundle.systems.contains(&Os::Windows) && !policy.is_lone_file();
    // A warning, since the organisation may have no Windows machine.
    (policy.name == MANAGED_CONFIG && reaches_windows).then(|| {
        let message = format!("{MANAGED_CONFIG} is sent to Windows, where Codex has no such file for the system.");
        Finding::warning("wrong-system", &document.origin, message)
            .effect("None of it holds there.")
            .fix(format!("Put what must hold in {REQUIREMENTS}, or move the file to a layer that [os.linux] and [os.macos] name in policyseal.toml."))
            .at(MANAGED_CONFIG)
    })
}

fn check_hooks(policy: &Policy, findings: &mut Vec<Finding>) {
    for (event, group) in policy.hook_groups() {
        let at = format!("hooks.{event}");
        let matcher = group.get("matcher").filter(|it| it.as_str() != Some("*"));
        findings.extend(check_regex(&at, matcher));
        for hook in group.get("hooks").map_or(&[][..], Json::items) {
            if hook.get("type").and_then(Json::as_str) == Some("command") {
                findings.extend(require_text(&at, hook, "command"));
            }
        }
    }
}

fn require_text(at: &str, table: &Json, key: &str) -> Option<Finding> {
    let is_missing = table.get(key).is_none_or(|it| it.as_str() == Some(""));
    is_missing.then(|| {
        let message = format!("An entry of `{at}` has no `{key}`.");
        let finding = Finding::error("missing-key", &table.origin, message);
        finding.effect(EXITS).fix(format!("Add `{key}`.")).at(at)
    })
}

fn check_regex(at: &str, node: Option<&Json>) -> Option<Finding> {
    let node = node?;
    Regex::new(node.as_str()?).err()?;
    let message = format!("`{at}` has a broken regular expression.");
    let finding = Finding::error("invalid-matcher", &node.origin, message).effect(EXITS);
    Some(
        finding
            .fix("Look for an unclosed bracket, or a `*` with nothing before it.")
            .at(at),
    )
}

fn has(list: &Json, word: &str) -> bool {
    list.items().iter().any(|item| item.as_str() == Some(word))
}
