//! OpenAI's Codex: where it reads policy, and what can override that.

mod in_force;

use super::Client;
use super::host::{Findings, Signed};
use crate::Os;

/// Limits that no user's setting passes.
pub const REQUIREMENTS: &str = "requirements.toml";
/// Defaults, which users' settings override.
pub const DEFAULTS: &str = "config.toml";
/// Settings that override users'. Its sandbox mode and approval policy outrank the requirements.
pub const MANAGED_CONFIG: &str = "managed_config.toml";
/// The folder of rules in Starlark.
pub const RULES: &str = "rules";

/// Each key of the managed config that the client turns into a requirement, and that requirement.
pub const LEGACY_LIMITS: [(&str, &str); 2] = [
    ("approval_policy", "allowed_approval_policies"),
    ("sandbox_mode", "allowed_sandbox_modes"),
];

pub struct Codex;

/// Whether the list of requirements under `keys` joins a weaker source's, and does not replace it.
pub fn adds_up(keys: &[&str]) -> bool {
    matches!(
        keys,
        ["rules", "prefix_rules"]
            | ["hooks", _]
            | ["permissions", "filesystem", "deny_read"]
            | ["auto_review", "required_on_models"]
    )
}

pub fn is_rule_file(path: &str) -> bool {
    matches!(path.split_once('/'), Some((RULES, name)) if name.ends_with(".rules") && !name.contains('/'))
}

impl Client for Codex {
    fn name(&self) -> &'static str {
        "codex"
    }

    fn title(&self) -> &'static str {
        "Codex"
    }

    fn first_agent_version(&self) -> [u64; 3] {
        [0, 1, 0]
    }

    fn managed_dir(&self, os: Os) -> &'static str {
        match os {
            Os::Linux | Os::Macos => "/etc/codex",
            Os::Windows => r"C:\ProgramData\OpenAI\Codex",
        }
    }

    fn unit<'a>(&self, path: &'a str) -> &'a str {
        if is_rule_file(path) { RULES } else { path }
    }

    fn loads(&self, path: &str) -> bool {
        matches!(path, REQUIREMENTS | DEFAULTS | MANAGED_CONFIG) || is_rule_file(path)
    }

    fn searches(&self, path: &str) -> bool {
        path == RULES
    }

    fn find_obstacles(&self, signed: &Signed, findings: &mut Findings) {
        in_force::find_obstacles(signed, findings);
    }
}
