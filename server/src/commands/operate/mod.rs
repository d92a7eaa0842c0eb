//! Commands for running the server.

mod backup;
mod init;
mod serve;
mod storage;
mod webhooks;

use policyseal_shared::exit::Exit;

use crate::admin::profile::Choice;

#[derive(clap::Subcommand)]
pub enum Command {
    Init(init::Init),
    Serve(serve::Serve),
    Backup(backup::Backup),
    Restore(backup::Restore),
    /// Signed messages to other systems, for a halt, a drift or a coming expiry
    #[command(subcommand)]
    Webhooks(webhooks::Command),
}

impl Command {
    pub fn run(self, profile: &Choice) -> anyhow::Result<Exit> {
        match self {
            Self::Init(command) => command.run(profile),
            Self::Serve(command) => command.run(),
            Self::Backup(command) => command.run(),
            Self::Restore(command) => command.run(profile),
            Self::Webhooks(command) => command.run(profile),
        }
    }
}
