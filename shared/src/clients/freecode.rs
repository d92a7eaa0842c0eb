//! FreeCode, as of 0.25.16. It has no system scope.

use super::Client;
use super::advice::{Advice, Base};
use crate::Os;

pub const SETTINGS: &str = "settings.json";
pub const INSTRUCTIONS: &str = "CLAUDE.md";

pub struct FreeCode;

impl Client for FreeCode {
    fn name(&self) -> &'static str {
        "freecode"
    }

    fn title(&self) -> &'static str {
        "FreeCode"
    }

    fn first_agent_version(&self) -> [u64; 3] {
        [0, 1, 0]
    }

    fn managed_dir(&self, os: Os) -> &'static str {
        match os {
            Os::Linux => "/etc/policyseal/freecode",
            Os::Macos => "/Library/Application Support/policyseal/freecode",
            Os::Windows => r"C:\Program Files\policyseal\freecode",
        }
    }

    fn advice(&self) -> Option<&'static Advice> {
        Some(&Advice {
            base: Base::Home,
            folder: ".freecode",
            settings: SETTINGS,
            keys: &["hooks", "memory", "permissions"],
            is_whole: |_| false,
            instructions: &[INSTRUCTIONS, "AGENTS.md"],
        })
    }
}
