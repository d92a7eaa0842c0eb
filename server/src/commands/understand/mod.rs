//! Commands that say what a policy will decide.

mod explain;
mod test;

use std::ffi::OsString;

use policyseal_shared::clients::Client as _;
use policyseal_shared::clients::claude_code::rules::{Origin, Scope, Settings, Skill};
use policyseal_shared::clients::claude_code::{ClaudeCode, MCP_SERVERS, SETTINGS};
use policyseal_shared::exit::Exit;
use policyseal_shared::{Group, Os};

pub use self::test::require_passing_tests;
use crate::compile::{Json, Policy, Span};
use crate::sandbox::{HOME, PROJECT, relay};

#[derive(clap::Subcommand)]
pub enum Command {
    Explain(explain::Explain),
    Test(test::Test),
    #[command(name = relay::COMMAND, hide = true)]
    Relay {
        command: Vec<OsString>,
    },
}

impl Command {
    pub fn run(self) -> anyhow::Result<Exit> {
        match self {
            Self::Explain(command) => command.run(),
            Self::Test(command) => command.run(),
            Self::Relay { command } => relay::run(&command),
        }
    }
}

/// The working directory and the home of a user who stands for any on `os`.
fn typical_folders(os: Os) -> [&'static str; 2] {
    match os {
        Os::Linux | Os::Macos => [PROJECT, HOME],
        Os::Windows => [r"C:\project", r"C:\Users\dev"],
    }
}

/// The files that decide calls on one group's devices.
struct Documents {
    settings: Option<Json>,
    servers: Option<Json>,
    skills: Vec<Skill>,
}

impl Documents {
    fn of(policy: &Policy, group: &Group, os: Os) -> anyhow::Result<Self> {
        Ok(Self {
            settings: policy.document(SETTINGS, group, os)?,
            servers: policy.document(MCP_SERVERS, group, os)?,
            skills: policy
                .list_files(group, os)
                .filter(|file| file.path.client().name() == ClaudeCode.name())
                .filter_map(|file| Skill::parse(file.path.relative(), file.text()))
                .collect(),
        })
    }

    fn settings(&self) -> Settings<'_> {
        let managed = self.settings.as_ref().map(|node| (Scope::Managed, node));
        Settings::new(managed.as_slice())
            .with_managed_servers(self.servers.as_ref())
            .with_skills(&self.skills)
    }
}

impl Origin for Span {
    fn file(&self) -> &str {
        self.file()
    }

    fn line(&self) -> Option<usize> {
        Some(self.line())
    }
}
