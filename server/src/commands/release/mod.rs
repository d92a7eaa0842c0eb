//! Commands that sign releases, and read them back.

mod export;
pub mod impact;
pub mod outdated_agents;
mod publish;
mod releases;
mod staging;

use policyseal_shared::exit::Exit;

use crate::admin::profile::Choice;

#[derive(clap::Subcommand)]
pub enum Command {
    Publish(Box<publish::Publish>),
    Releases(releases::Releases),
    Rollback(publish::Rollback),
    /// Write the signed policy to files, for use with no server
    #[command(subcommand)]
    Export(export::Command),
}

impl Command {
    pub fn run(self, profile: &Choice) -> anyhow::Result<Exit> {
        match self {
            Self::Publish(command) => command.run(profile),
            Self::Releases(command) => command.run(profile),
            Self::Rollback(command) => command.run(profile),
            Self::Export(command) => command.run(profile),
        }
    }
}
