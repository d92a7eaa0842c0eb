//! Locks that hold only with another setting, and settings that undo one another.

use std::collections::HashSet;

use policyseal_shared::clients::claude_code::catalogue;

use super::Policy;
use crate::checks::values;
use crate::compile::{Finding, Json};

const BYPASS_LOCK: &str = "permissions.disableBypassPermissionsMode";

pub fn check(policy: &Policy, findings: &mut Vec<Finding>) {
    let checks = [
        model_list,
        model_lock,
        default_model,
        check_denied_models,
        rules_lock,
        mcp_lock,
        default_mode,
        plugins,
        helper,
        check_parent_settings,
    ];
    findings.extend(checks.iter().filter_map(|check| check(policy)));
}

fn incomplete(policy: &Policy, path: &str, lacking: &str) -> Option<Finding> {
    let span = policy.get(path)?.origin.key();
    let message = format!("`{path}` is set without {lacking}.");
    Some(Finding::warning("incomplete-lock", &span, message).at(path))
}

fn conflict(policy: &Policy, path: &str, problem: &str) -> Option<Finding> {
    let span = policy.get(path)?.origin.key();
    Some(
        Finding::warning(
            "conflicting-settings",
            &span,
            format!("`{path}` {problem}."),
        )
        .at(path),
    )
}

fn model_list(policy: &Policy) -> Option<Finding> {
    if policy.on("enforceAvailableModels").is_some() {
        return None;
    }
    let finding = incomplete(policy, "availableModels", "`enforceAvailableModels`")?.effect(
        "The default model stays usable, and is what a user gets who asks for an unlisted one.",
    );
    Some(finding.fix("Set `enforceAvailableModels` to true."))
}

fn model_lock(policy: &Policy) -> Option<Finding> {
    policy
        .on("enforceAvailableModels")
        .filter(|_| policy.items("availableModels").is_empty())?;
    let finding = incomplete(
        policy,
        "enforceAvailableModels",
        "any model in `availableModels`",
    )?;
    Some(
        finding
            .effect("It has no effect.")
            .fix("List the models in `availableModels`."),
    )
}

fn default_model(policy: &Policy) -> Option<Finding> {
    let model = policy.text("model")?.to_lowercase();
    let listed = policy
        .items("availableModels")
        .iter()
        .filter_map(Json::as_str);
    let listed: Vec<_> = listed.map(str::to_lowercase).collect();
    // An alias stands for a family, and a full name holds its family's.
    let bare = model.trim_end_matches("[1m]");
    let is_listed = listed
        .iter()
        .any(|entry| model.contains(entry) || entry.contains(bare));
    if is_listed || listed.is_empty() || matches!(bare, "default" | "best") {
        return None;
    }
    let finding = conflict(
        policy,
        "model",
        &format!("is \"{model}\", which is not in `availableModels`"),
    )?;
    Some(
        finding
            .effect("The client uses another model.")
            .fix("Choose one from the list, or add it."),
    )
}

/// The client falls back from a denied default model, which is an Opus model, to an allowed one.
fn check_denied_models(policy: &Policy) -> Option<Finding> {
    let list_models = |path| policy.items(path).iter().filter_map(Json::as_str);
    let denied: HashSet<_> = list_models("deniedModels").collect();
    let fallbacks: Vec<_> = match policy.get("availableModels") {
        Some(_) => list_models("availableModels").collect(),
        None => vec!["sonnet", "haiku"],
    };
    // An alias denies its whole family, and a full name holds its family's alias.
    let is_denied =
        |model: &str| denied.contains(model) || model.split('-').any(|word| denied.contains(word));
    if !is_denied("opus") || !fallbacks.into_iter().all(is_denied) {
        return None;
    }
    let span = policy.get("deniedModels")?.origin.key();
    let message = "`deniedModels` blocks the default model, and every model that could replace it.";
    let finding = Finding::error("lock-out", &span, message)
        .effect("The client refuses to start.")
        .fix("List a model that is not denied in `availableModels`.");
    Some(finding.at("deniedModels"))
}

fn rules_lock(policy: &Policy) -> Option<Finding> {
    const LOCK: &str = "allowManagedPermissionRulesOnly";
    policy.on(LOCK)?;
    let stops_hooks = policy
        .on("allowManagedHooksOnly")
        .or(policy.on("disableAllHooks"))
        .is_some()
        || policy.on("strictPluginOnlyCustomization").is_some()
        || policy
            .items("strictPluginOnlyCustomization")
            .iter()
            .any(|kind| kind.as_str() == Some("hooks"));
    let (lacking, way_round) = match (policy.get(BYPASS_LOCK).is_some(), stops_hooks) {
        (true, true) => return None,
        (true, false) => ("`allowManagedHooksOnly`".into(), "A user's own hook"),
        (false, true) => (format!("`{BYPASS_LOCK}`"), "Bypass mode"),
        (false, false) => (
            format!("`{BYPASS_LOCK}` and `allowManagedHooksOnly`"),
            "Bypass mode or a user's own hook",
        ),
    };
    let finding = incomplete(policy, LOCK, &lacking)?.effect(format!(
        "{way_round} still approves whatever is not denied."
    ));
    Some(finding.fix(format!("Set {lacking} too.")))
}

fn mcp_lock(policy: &Policy) -> Option<Finding> {
    let has_list = policy
        .get("allowedMcpServers")
        .or(policy.bundle.mcp_servers())
        .is_some();
    policy
        .on("allowManagedMcpServersOnly")
        .filter(|_| !has_list)?;
    let finding = incomplete(policy, "allowManagedMcpServersOnly", "`allowedMcpServers`")?;
    Some(
        finding
            .effect("With no list, every server is allowed.")
            .fix("Add `allowedMcpServers`; [] allows none."),
    )
}

fn default_mode(policy: &Policy) -> Option<Finding> {
    let mode = policy.text("permissions.defaultMode")?;
    let locks: &[&str] = match mode {
        "bypassPermissions" => &[BYPASS_LOCK],
        "auto" => &["disableAutoMode", "permissions.disableAutoMode"],
        _ => &[],
    };
    let lock = locks.iter().find(|lock| policy.get(lock).is_some())?;
    let finding = conflict(
        policy,
        "permissions.defaultMode",
        &format!("is \"{mode}\", which `{lock}` turns off"),
    )?;
    Some(
        finding
            .effect("Sessions start in the default mode.")
            .fix("Remove one of the two."),
    )
}

fn plugins(policy: &Policy) -> Option<Finding> {
    let allowed = policy
        .get("strictKnownMarketplaces")
        .or(policy.get("allowedMarketplaces"))?;
    let (plugin, _) = policy
        .get("enabledPlugins")?
        .members()
        .find(|(_, on)| on.as_bool() == Some(true))?;
    let problem = format!("turns on {plugin}, but `strictKnownMarketplaces` is empty");
    let finding =
        conflict(policy, "enabledPlugins", &problem).filter(|_| allowed.items().is_empty())?;
    Some(
        finding
            .effect("Every marketplace is blocked, the official one too.")
            .fix("List the plugin's marketplace."),
    )
}

fn helper(policy: &Policy) -> Option<Finding> {
    policy.get("policyHelper")?;
    let is_replaced =
        |key: &str| !matches!(key, "policyHelper" | "$schema") && !values::is_comment(key);
    let (other, _) = policy
        .bundle
        .settings()?
        .members()
        .find(|(key, _)| is_replaced(key))?;
    let finding = conflict(policy, "policyHelper", &format!("is set beside other settings, such as `{other}`"))?
        .effect("Settings that the helper prints replace all of these, denies included, and are not signed.");
    Some(finding.fix("Remove the helper, and use groups and layers for what differs."))
}

/// Only a key for Claude Desktop or its gateway shows that an application passes a policy.
fn check_parent_settings(policy: &Policy) -> Option<Finding> {
    if policy.get("parentSettingsBehavior").is_some() {
        return None;
    }
    let keys = catalogue::record(catalogue::SETTINGS).iter();
    let desktop_keys = keys.filter_map(|(name, key)| key.desktop.then_some(name.as_str()));
    let mut candidates = ["forceLoginGatewayUrl"].into_iter().chain(desktop_keys);
    let path = candidates.find(|path| policy.get(path).is_some())?;
    let finding = incomplete(policy, path, "`parentSettingsBehavior`")?.effect(
        "Once a managed settings file exists, the client ignores the policy that Claude Desktop \
         passes to it, such as a gateway's egress allowlist.",
    );
    Some(finding.fix(
        "Set `parentSettingsBehavior` to \"merge\" to apply both, or to \"first-wins\" to apply only this policy.",
    ))
}
