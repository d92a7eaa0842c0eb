//! The command line.

mod change;
mod verify;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use policyseal_shared::Os;
use policyseal_shared::exit::Exit;

use crate::machine::Machine;
use crate::{os, output, service};

/// Verifies an organisation's signed Claude Code policy, and keeps it installed.
#[derive(Parser)]
#[command(name = "policyseal-agent", bin_name = "policyseal-agent", version)]
#[command(
    after_help = "Exit status: 0 success; 1 refused, or not compliant; 2 wrong usage; 3 could not finish."
)]
struct Cli {
    /// Put every path under DIR, for an image or a test. Needs no privilege
    #[arg(long, value_name = "DIR", global = true, display_order = 900)]
    root: Option<PathBuf>,
    /// With --root, lay out another system's tree: linux, macos or windows
    #[arg(long, global = true, display_order = 901)]
    os: Option<Os>,
    #[command(subcommand)]
    command: Command,
}

// Defining every subcommand's options would be a tenth of a `sync` that finds no change.
#[derive(clap::Subcommand)]
#[command(defer = true)]
enum Command {
    #[command(flatten)]
    Change(change::Command),
    /// Say whether the policy is intact and in force. Needs neither root nor a network
    Verify(verify::Verify),
    /// Say what Claude Code does with a tool call here, across managed, local, project and user settings
    Explain(crate::explain::Explain),
    /// Merge the advisory policy for FreeCode and pw code into your own files. Run it as the user
    UserSync(crate::user_sync::UserSync),
    /// Run as the service: install each release at once, and repair tampering as it happens
    Run {
        /// Enrol with a token that appears here, then remove it [default: `token` in
        /// /etc/policyseal, /Library/Application Support/policyseal or C:\Program Files\policyseal]
        #[arg(long, value_name = "FILE")]
        token_file: Option<PathBuf>,
    },
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    // clap cannot require one global flag of another across a subcommand.
    if cli.os.is_some() && cli.root.is_none() {
        let message = "--os needs --root DIR, to lay that system's tree out in\n";
        clap::Error::raw(clap::error::ErrorKind::MissingRequiredArgument, message).exit();
    }
    os::prepare_process();
    conclude(cli.run()).into()
}

/// The command line's definition, for manual pages and shell completions.
pub fn command() -> clap::Command {
    Cli::command()
}

fn conclude(result: Result<Exit>) -> Exit {
    result.unwrap_or_else(|error| {
        output::error(&format!("{error:#}"));
        Exit::of(error.as_ref())
    })
}

impl Cli {
    fn run(self) -> Result<Exit> {
        let machine = match &self.root {
            Some(root) => Machine::below(root, self.os.unwrap_or(Os::HOST))?,
            None => Machine::this(),
        };
        match self.command {
            Command::Change(command) => command.run(machine),
            Command::Verify(command) => command.run(machine),
            Command::Explain(command) => command.run(machine),
            Command::UserSync(command) => command.run(machine),
            Command::Run { token_file } => Ok(os::as_service(|| {
                conclude(service::run(machine, token_file).map(|never| match never {}))
            })),
        }
    }
}
