//! Claude Code: where it reads policy, and what it makes of it.

pub mod catalogue;
mod in_force;
pub mod merge;
pub mod rules;
pub mod switches;

use std::collections::BTreeSet;

pub use in_force::apply_stronger_source;

use super::host::{Findings, Host, Signed};
use super::{Client, Stage};
use crate::Os;

pub const SETTINGS: &str = "managed-settings.json";
pub const DROP_INS: &str = "managed-settings.d";
pub const INSTRUCTIONS: &str = "CLAUDE.md";
pub const MCP_SERVERS: &str = "managed-mcp.json";

const SKILLS: &str = ".claude/skills/";

pub struct ClaudeCode;

/// Whether the client merges the file at `path` into the settings.
pub fn is_drop_in(path: &str) -> bool {
    path.split_once('/').is_some_and(|(folder, name)| {
        folder == DROP_INS && merge::is_drop_in(name) && !name.contains('/')
    })
}

/// Whether a hook for `event` can stop an action. An unknown event is assumed to, as that is the
/// safe answer.
pub fn is_blocking_event(event: &str) -> bool {
    const NON_BLOCKING_EVENTS: [&str; 17] = [
        "CwdChanged",
        "DirectoryAdded",
        "FileChanged",
        "InstructionsLoaded",
        "Interrupt",
        "MessageDisplay",
        "Notification",
        "PermissionDenied",
        "PostCompact",
        "PostModelSwitch",
        "PostToolUse",
        "PostToolUseFailure",
        "SessionEnd",
        "SessionStart",
        "Setup",
        "StopFailure",
        "SubagentStart",
    ];
    !NON_BLOCKING_EVENTS.contains(&event)
}

impl Client for ClaudeCode {
    fn name(&self) -> &'static str {
        "claude-code"
    }

    fn title(&self) -> &'static str {
        "Claude Code"
    }

    fn first_agent_version(&self) -> [u64; 3] {
        [0, 1, 0]
    }

    fn managed_dir(&self, os: Os) -> &'static str {
        match os {
            Os::Linux => "/etc/claude-code",
            Os::Macos => "/Library/Application Support/ClaudeCode",
            // The client uses this literal path, wherever %ProgramFiles% points.
            Os::Windows => r"C:\Program Files\ClaudeCode",
        }
    }

    fn standing_folders(&self) -> &'static [&'static str] {
        &[DROP_INS]
    }

    fn unit<'a>(&self, path: &'a str) -> &'a str {
        if path == DROP_INS || is_drop_in(path) {
            return SETTINGS;
        }
        let skill = path.strip_prefix(SKILLS).and_then(|rest| rest.find('/'));
        let folder = skill.and_then(|length| path.get(..SKILLS.len() + length));
        folder.unwrap_or(path)
    }

    fn loads(&self, path: &str) -> bool {
        match path.split('/').collect::<Vec<_>>()[..] {
            [SETTINGS | INSTRUCTIONS | MCP_SERVERS] | [".claude", "skills", _, "SKILL.md"] => true,
            [".claude", "rules" | "commands" | "agents", .., name]
            | [".claude", "output-styles", name] => name.ends_with(".md"),
            _ => is_drop_in(path),
        }
    }

    fn searches(&self, path: &str) -> bool {
        matches!(
            path.split('/').collect::<Vec<_>>()[..],
            [DROP_INS | ".claude"]
                | [".claude", "rules" | "commands" | "agents", ..]
                | [".claude", "skills" | "output-styles"]
                | [".claude", "skills", _]
        )
    }

    fn stage(&self, path: &str) -> Stage {
        match path == MCP_SERVERS || self.unit(path) == SETTINGS {
            true => Stage::Settings,
            false => Stage::Content,
        }
    }

    fn reload_trigger(&self, path: &str) -> Option<&'static str> {
        (path != SETTINGS && self.unit(path) == SETTINGS).then_some(SETTINGS)
    }

    fn find_obstacles(&self, signed: &Signed, findings: &mut Findings) {
        in_force::find_obstacles(signed, findings);
    }

    fn versions(&self, host: &dyn Host) -> BTreeSet<String> {
        in_force::versions(host)
    }

    fn lacks(&self, host: &dyn Host) -> BTreeSet<String> {
        in_force::lacks(host)
    }
}
