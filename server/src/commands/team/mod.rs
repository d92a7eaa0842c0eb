//! Commands for people and their keys.

mod access;
mod keys;
mod login;
mod proposals;
mod server_side;
mod users;

use policyseal_shared::exit::Exit;
use serde::Serialize;

use crate::admin::Session;
use crate::admin::profile::Choice;
use crate::admin::signatory::Pending;
use crate::output::GOOD;

#[derive(clap::Subcommand)]
pub enum Command {
    Approve(proposals::Approve),
    Proposals(proposals::Proposals),
    /// The organisation's keys, and where its server is
    #[command(subcommand)]
    Keys(keys::Command),
    /// The people and CI jobs that may use the server
    #[command(subcommand)]
    Users(users::Command),
    Login(login::Login),
    /// Credentials that a restore or a removal has suspended
    #[command(subcommand)]
    Access(access::Command),
}

/// What became of something that was signed.
#[derive(Serialize)]
struct Signed {
    landed: bool,
    /// These two are what is in force now.
    root: u64,
    release: Option<u64>,
    #[serde(flatten)]
    pending: Option<Pending>,
}

impl Command {
    pub fn run(self, profile: &Choice) -> anyhow::Result<Exit> {
        match self {
            Self::Approve(command) => command.run(profile),
            Self::Proposals(command) => command.run(profile),
            Self::Keys(command) => command.run(profile),
            Self::Users(command) => command.run(profile),
            Self::Access(command) => command.run(profile),
            Self::Login(command) => command.run(profile),
        }?;
        Ok(Exit::Success)
    }
}

impl Signed {
    fn new(session: &Session, pending: Option<Pending>) -> Self {
        Self {
            landed: pending.is_none(),
            root: session.roots.version(),
            release: session.live.as_ref().map(|live| live.release().number),
            pending,
        }
    }

    fn text(&self) -> String {
        let release = self.release.map(|it| format!("release {it}, under "));
        let (release, root) = (release.unwrap_or_default(), self.root);
        let landed = || format!("{GOOD}In force:{GOOD:#} {release}root {root}.");
        self.pending.as_ref().map_or_else(landed, Pending::text)
    }
}

/// A command line that can be pasted into a shell, whatever a name in it holds.
fn command_line<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "+/=@._-".contains(c);
    let quoted = words
        .into_iter()
        .map(|word| match word.chars().all(is_plain) {
            true => word.into(),
            false => shlex::try_quote(word).unwrap_or_default(),
        });
    let line = format!("policyseal {}", Vec::from_iter(quoted).join(" "));
    policyseal_shared::text::printable(&line).into_owned()
}
