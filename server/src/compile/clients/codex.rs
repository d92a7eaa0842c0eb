//! Codex's files in a policy folder.

use policyseal_shared::clients::codex::{Codex, DEFAULTS, MANAGED_CONFIG, REQUIREMENTS, adds_up};

use super::outline::{Outline, Sense};
use super::{Edit, List, Role};

pub const FILES: Outline = Outline {
    client: &Codex,
    files: &[
        (REQUIREMENTS, Role::Document),
        (DEFAULTS, Role::Document),
        (MANAGED_CONFIG, Role::Document),
        ("rules/*.rules", Role::Other),
    ],
    mistakes: &[
        (
            "agents.md",
            "Codex reads no such file for the system. Put the text in `additional_developer_instructions` in requirements.toml.",
        ),
        (
            "requirements.d/",
            "Codex has no drop-ins. Put it in requirements.toml, here or in a layer.",
        ),
    ],
    list,
    sense,
};

/// The keys of managed_config.toml that restrict users, whose own configuration it outranks.
const RESTRICTING_CONFIG: &[&str] = &[
    "allow_login_shell",
    "approval_policy",
    "approvals_reviewer",
    "default_permissions",
    "features",
    "forced_chatgpt_workspace_id",
    "forced_login_method",
    "model_provider",
    "otel",
    "permissions",
    "sandbox_mode",
    "sandbox_workspace_write",
    "shell_environment_policy",
    "web_search",
];

fn list(keys: &[&str]) -> List {
    match keys {
        ["mcp_servers" | "allowed_permission_profiles"] => List::Exhaustive,
        // Half of one identity and half of another would match nothing.
        ["mcp_servers", _, "identity"] => List::Replaced,
        [.., "denied_domains"] => List::Other,
        _ if adds_up(keys) => List::Other,
        _ => List::Overridden,
    }
}

fn sense(edit: &Edit<'_>) -> Sense {
    match edit.keys {
        [key, ..] if edit.file == MANAGED_CONFIG && RESTRICTING_CONFIG.contains(key) => Sense::Pin,
        ["hooks", ..] => Sense::Pin,
        _ if edit.file != REQUIREMENTS => Sense::Neutral,
        ["mcp_servers" | "allowed_permission_profiles"] => Sense::Pin,
        ["mcp_servers", ..] => Sense::Permits,
        ["allowed_permission_profiles", _] if edit.after == Some(&true.into()) => Sense::Permits,
        ["allow_managed_hooks_only"]
        | [
            ..,
            "managed_allowed_domains_only" | "restrict_to_allowed_sources",
        ] => Sense::Lock(true),
        [.., key] if key.starts_with("allowed_") => Sense::Allowlist,
        [.., key] if key.starts_with("allow_") => Sense::Lock(false),
        ["features", _] | ["apps", _, "enabled"] => Sense::Lock(false),
        ["rules", "prefix_rules"] | [.., "deny_read" | "denied_domains"] => Sense::Forbids,
        []
        | ["additional_developer_instructions" | "workspace_announcements"]
        | ["allowed_permission_profiles", _] => Sense::Neutral,
        // Whatever else is required binds users.
        _ => Sense::Pin,
    }
}
