//! Parallel Works' `pw code`, after its documentation. It has no system scope.

use super::Client;
use super::advice::{Advice, Base};
use crate::Os;

pub const SETTINGS: &str = "code.json";

/// All that are documented, but for `workspaceSettingsTrust`, which holds the user's approvals.
const KEYS: &[&str] = &[
    "allocation",
    "allowedTools",
    "autoScroll",
    "compactAt",
    "disableSubagents",
    "hooks",
    "includeCoAuthoredBy",
    "maxTurnTokens",
    "mcpServers",
    "model",
    "mouseClicks",
    "permissionMode",
    "reduceMotion",
    "sessionRetentionDays",
    "subagentConcurrency",
    "subagentDepth",
    "subagentModel",
];

pub struct PwCode;

impl Client for PwCode {
    fn name(&self) -> &'static str {
        "pw-code"
    }

    fn title(&self) -> &'static str {
        "pw code"
    }

    fn first_agent_version(&self) -> [u64; 3] {
        [0, 1, 0]
    }

    fn managed_dir(&self, os: Os) -> &'static str {
        match os {
            Os::Linux => "/etc/policyseal/pw-code",
            Os::Macos => "/Library/Application Support/policyseal/pw-code",
            Os::Windows => r"C:\Program Files\policyseal\pw-code",
        }
    }

    fn advice(&self) -> Option<&'static Advice> {
        Some(&Advice {
            base: Base::Config,
            folder: "pw",
            settings: SETTINGS,
            keys: KEYS,
            is_whole: |keys| matches!(keys, ["mcpServers", _]),
            instructions: &[],
        })
    }
}
