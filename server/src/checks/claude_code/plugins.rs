//! Plugin identifiers, which have the form `PLUGIN@MARKETPLACE`.

use std::collections::BTreeSet;

use super::Policy;
use crate::checks::spelling::nearest;
use crate::checks::values;
use crate::compile::{Finding, Json};

/// The vendor's marketplaces, and the names that the client gives to plugins from no marketplace.
const RESERVED_MARKETPLACES: [&str; 23] = [
    "agent-skills",
    "anthropic-agent-skills",
    "anthropic-marketplace",
    "anthropic-plugin-directory",
    "anthropic-plugins",
    "builtin",
    "claude-code-marketplace",
    "claude-code-plugins",
    "claude-community",
    "claude-for-financial-services",
    "claude-for-legal",
    "claude-plugin-directory",
    "claude-plugins-community",
    "claude-plugins-official",
    "claude-tag-plugins",
    "financial-services-plugins",
    "first-party-plugins",
    "healthcare",
    "inline",
    "knowledge-work-plugins",
    "life-sciences",
    "skills-dir",
    "synced",
];
/// The marketplaces that claude.ai hosts need no declaration.
const HOSTED_PREFIX: &str = "claudeai-";
/// A marketplace name is compared with at most this many others, so that the check stays linear.
const CANDIDATE_LIMIT: usize = 200;

pub fn check_marketplaces(policy: &Policy, findings: &mut Vec<Finding>) {
    let declared =
        ["extraKnownMarketplaces", "additionalMarketplaces"].map(|key| policy.members(key));
    let declared = declared.into_iter().flatten().map(|(name, _)| name);
    let known: BTreeSet<_> = declared.chain(RESERVED_MARKETPLACES).collect();

    // An empty allowlist blocks every marketplace, and has a finding of its own.
    let allowlist = policy.get("strictKnownMarketplaces");
    if allowlist.is_some_and(|list| list.items().is_empty()) {
        return;
    }
    let plugins = policy.members("enabledPlugins");
    for (id, state) in plugins.filter(|(id, _)| !values::is_comment(id)) {
        let is_enabled = state.as_bool() != Some(false);
        let finding = check_identifier("enabledPlugins", id, state, is_enabled, &known);
        findings.extend(finding);
    }
    for key in ["appendPlugins", "prependPlugins"] {
        for item in policy.items(key) {
            let id = item.as_str();
            findings.extend(id.and_then(|id| check_identifier(key, id, item, true, &known)));
        }
    }
}

/// A policy may disable a plugin from a marketplace that it does not declare.
fn check_identifier(
    key: &str,
    id: &str,
    node: &Json,
    is_enabled: bool,
    known: &BTreeSet<&str>,
) -> Option<Finding> {
    let span = node.origin.key();
    let finding = match id.rsplit_once('@') {
        Some((_, name)) if known.contains(name) || name.starts_with(HOSTED_PREFIX) => return None,
        Some((plugin, name)) => {
            let message = format!(
                "`{key}` names the marketplace `{name}`, which the policy does not declare."
            );
            match nearest(name, known.iter().copied().take(CANDIDATE_LIMIT)) {
                Some(similar) => Finding::error("unknown-marketplace", &span, message)
                    .effect("The entry matches no plugin, and the client says nothing.")
                    .fix(format!("Did you mean `{plugin}@{similar}`?")),
                None if is_enabled => Finding::warning("unknown-marketplace", &span, message)
                    .effect("The plugin loads only for users who have added that marketplace.")
                    .fix("Correct the name, or add the marketplace to `extraKnownMarketplaces`."),
                None => return None,
            }
        }
        None => {
            let message = format!("`{key}` has `{id}`, which names no marketplace.");
            Finding::warning("unknown-marketplace", &span, message)
                .effect(
                    "The client identifies a plugin by both names, so the entry may match none.",
                )
                .fix(format!("Write `{id}@MARKETPLACE`."))
        }
    };
    Some(finding.at(format!("{key}.{id}")))
}
