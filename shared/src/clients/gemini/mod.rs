//! Google's Gemini CLI: where it reads policy, and what can override that.

mod in_force;
mod loading;

use super::Client;
use super::host::{Findings, Signed};
use crate::Os;

/// Settings that override users' and projects'.
pub const SETTINGS: &str = "settings.json";
/// Settings that users' and projects' override.
pub const DEFAULTS: &str = "system-defaults.json";
/// The folder of rules that outrank any user's.
pub const POLICIES: &str = "policies";
/// Read only if the settings include the managed directory.
pub const INSTRUCTIONS: &str = "GEMINI.md";

pub struct Gemini;

pub fn is_rule_file(path: &str) -> bool {
    matches!(path.split_once('/'), Some((POLICIES, name)) if name.ends_with(".toml") && !name.contains('/'))
}

impl Client for Gemini {
    fn name(&self) -> &'static str {
        "gemini"
    }

    fn title(&self) -> &'static str {
        "Gemini CLI"
    }

    fn first_agent_version(&self) -> [u64; 3] {
        [0, 1, 0]
    }

    fn managed_dir(&self, os: Os) -> &'static str {
        match os {
            Os::Linux => "/etc/gemini-cli",
            Os::Macos => "/Library/Application Support/GeminiCli",
            Os::Windows => r"C:\ProgramData\gemini-cli",
        }
    }

    /// The highest priority in any rule file wins, so to own one is to own them all.
    fn unit<'a>(&self, path: &'a str) -> &'a str {
        if is_rule_file(path) { POLICIES } else { path }
    }

    fn loads(&self, path: &str) -> bool {
        matches!(path, SETTINGS | DEFAULTS) || is_rule_file(path)
    }

    fn searches(&self, path: &str) -> bool {
        path == POLICIES
    }

    fn find_obstacles(&self, signed: &Signed, findings: &mut Findings) {
        in_force::find_obstacles(signed, findings);
    }
}
