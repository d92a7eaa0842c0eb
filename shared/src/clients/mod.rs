//! The coding agents that a release can carry policy for.

pub mod advice;
pub mod claude_code;
pub mod codex;
pub mod freecode;
pub mod gemini;
pub mod host;
pub mod pw_code;

use std::collections::BTreeSet;

use advice::Advice;
use host::{Findings, Host, Signed};

use crate::Os;

pub const ALL: &[&dyn Client] = &[
    &claude_code::ClaudeCode,
    &codex::Codex,
    &gemini::Gemini,
    &freecode::FreeCode,
    &pw_code::PwCode,
];

/// What policyseal must know of a coding agent to install its policy.
///
/// Paths are below the managed directory, with `/` between their components.
pub trait Client: Sync {
    /// The first component of its files' paths in a bundle.
    fn name(&self) -> &'static str;

    /// What its maker calls it.
    fn title(&self) -> &'static str;

    /// The first agent version that installs its policy, as `[major, minor, patch]`.
    fn first_agent_version(&self) -> [u64; 3];

    /// Where its policy is installed, as that system writes the path.
    fn managed_dir(&self, os: Os) -> &'static str;

    /// If it has no system scope, the files that `user-sync` merges into each user's own.
    fn advice(&self) -> Option<&'static Advice> {
        None
    }

    /// Whether users can undo its policy, which therefore has no bearing on a verdict.
    fn is_advisory(&self) -> bool {
        self.advice().is_some()
    }

    /// Folders that it watches only if they exist when it starts, so they exist from the first install.
    fn standing_folders(&self) -> &'static [&'static str] {
        &[]
    }

    /// Names the unit that `path` is part of. A release that ships any of a unit owns all of it.
    fn unit<'a>(&self, path: &'a str) -> &'a str {
        path
    }

    /// Whether it reads a file at `path` unasked.
    fn loads(&self, _path: &str) -> bool {
        false
    }

    /// Whether it looks for files to load in or below the folder at `path`.
    fn searches(&self, _path: &str) -> bool {
        false
    }

    fn stage(&self, path: &str) -> Stage {
        match self.loads(path) {
            true => Stage::Settings,
            false => Stage::Content,
        }
    }

    /// The file to rename into place again, so that a running client notices that `path` has gone.
    fn reload_trigger(&self, _path: &str) -> Option<&'static str> {
        None
    }

    /// Looks for what keeps its policy from being in force, though every signed file is intact.
    fn find_obstacles(&self, _signed: &Signed, _findings: &mut Findings) {}

    /// The versions of it that a machine has.
    fn versions(&self, _host: &dyn Host) -> BTreeSet<String> {
        BTreeSet::new()
    }

    /// What a policy for it could need, and a machine does not have.
    fn lacks(&self, _host: &dyn Host) -> BTreeSet<String> {
        BTreeSet::new()
    }
}

/// Files are installed in this order and removed in the reverse, so none names one that is missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Scripts and text.
    Content,
    /// Files that may refer to content.
    Settings,
}

pub fn named(name: &str) -> Option<&'static dyn Client> {
    ALL.iter().copied().find(|client| client.name() == name)
}
