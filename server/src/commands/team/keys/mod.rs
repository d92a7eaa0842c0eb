//! `policyseal keys`.

mod change;
mod encrypt;
mod list;
mod new;

use anyhow::Result;
use serde_json::json;

pub use self::new::NewKey;
use crate::admin::Session;
use crate::admin::profile::Choice;
use crate::output::Output;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the organisation's fingerprint, alone. It never changes, and needs no server
    Fingerprint {
        #[command(flatten)]
        output: Output,
    },
    /// List the keys, their holders and thresholds, and when each signature expires
    List {
        #[command(flatten)]
        output: Output,
    },
    New(new::New),
    Encrypt(encrypt::Encrypt),
    #[command(flatten)]
    Change(change::Change),
}

impl Command {
    pub fn run(self, choice: &Choice) -> Result<()> {
        match self {
            Self::Fingerprint { output } => {
                let fingerprint = choice.load()?.access.fingerprint;
                Ok(output.show(&json!({ "fingerprint": fingerprint }), |_| {
                    fingerprint.to_string()
                })?)
            }
            Self::List { output } => {
                let listing = list::Listing::of(&Session::open(choice)?)?;
                Ok(output.show(&listing, list::Listing::text)?)
            }
            Self::New(command) => command.run(choice),
            Self::Encrypt(command) => command.run(choice),
            Self::Change(command) => command.run(choice),
        }
    }
}
