//! The commands that change a device.

use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use policyseal_shared::Digest;
use policyseal_shared::exit::{Exit, InputError};
use policyseal_shared::wire::{Purpose, Token};
use serde::Serialize;

use crate::device::Device;
use crate::install::Done;
use crate::machine::{self, Machine};
use crate::mdm::Renew;
use crate::output::{self, Output};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Join an organisation and install its policy. Safe to repeat
    #[command(alias = "enrol")]
    Enroll {
        /// A file that holds a token from `policyseal token create`; - is standard input
        #[arg(long, value_name = "FILE")]
        token_file: PathBuf,
        /// Only leave the token for the service, which enrols once it has a network
        #[arg(long)]
        later: bool,
        /// Enrol a machine that `policyseal devices revoke` has shut out, as a new device
        #[arg(long, conflicts_with = "later")]
        even_if_revoked: bool,
        #[command(flatten)]
        options: Options,
    },
    /// Repair the policy, take any newer release, and report
    Sync(Options),
    /// Install a bundle from `policyseal export bundle`, with no server
    Apply {
        /// The bundle; - is standard input
        file: PathBuf,
        /// The organisation's fingerprint, from `policyseal keys fingerprint`
        #[arg(long, value_name = "FINGERPRINT")]
        trust: Digest,
        #[command(flatten)]
        options: Options,
    },
    /// Remove the policy and the enrolment, and put back what was there before
    Uninstall(Options),
}

#[derive(Clone, Copy, clap::Args)]
pub struct Options {
    /// Say what would change, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Changed {
    changed: bool,
    release: Option<u64>,
}

impl Command {
    pub fn run(self, machine: Machine) -> Result<Exit> {
        let (Self::Enroll { options, .. }
        | Self::Sync(options)
        | Self::Apply { options, .. }
        | Self::Uninstall(options)) = self;
        let (device, mut done) = (Device::new(machine, options.dry_run), Done::default());
        let outcome = self.carry_out(&device, &mut done);
        // A report leaves the status too. A sync has repaired even if it then failed.
        if !device.is_in_touch() && (outcome.is_ok() || matches!(self, Self::Sync(_))) {
            device.leave_status(Renew::IfChanged);
        }
        let membership = outcome.inspect_err(|_| {
            // A repair stands even when the update after it fails.
            done.changes
                .iter()
                .filter(|_| !options.dry_run)
                .for_each(|line| output::note(line));
        })?;

        let is_uninstall = matches!(self, Self::Uninstall(_));
        let holds = device.holds().filter(|_| !is_uninstall);
        let changed = membership.is_some() || !done.changes.is_empty();
        let result = Changed {
            changed,
            release: holds.as_ref().map(|(release, _)| *release),
        };
        options.output.show(&result, || {
            let standing = match (&holds, changed) {
                (None, false) if is_uninstall => Some("There is nothing to uninstall.".into()),
                _ if matches!(self, Self::Enroll { later: true, .. }) => None,
                (None, _) if is_uninstall || changed && options.dry_run => None,
                (None, _) => Some("No policy has been published yet.".into()),
                (Some((release, group)), false) => {
                    Some(format!("Up to date with release {release}, group {group}."))
                }
                (Some((release, group)), true) => Some(format!(
                    "Release {release}, group {group}, {} in place.",
                    options.tense("is", "would be")
                )),
            };
            let caveat = options
                .dry_run
                .then(|| "This was a dry run: nothing was written.".into());
            let summary = [membership, standing, caveat].into_iter().flatten();
            done.changes
                .into_iter()
                .chain(summary)
                .collect::<Vec<_>>()
                .join("\n")
        })?;
        Ok(Exit::Success)
    }

    /// Says so if the machine has joined or left an organisation.
    fn carry_out(&self, device: &Device, done: &mut Done) -> Result<Option<String>> {
        match self {
            Self::Enroll {
                token_file,
                later: true,
                options,
                ..
            } => {
                device.leave_token(&read_token(token_file)?)?;
                Ok(Some(format!(
                    "{} the token for the service.",
                    options.tense("Left", "Would leave")
                )))
            }
            Self::Enroll {
                token_file,
                even_if_revoked,
                options,
                ..
            } => {
                let token = read_token(token_file)?;
                let enrolment = match even_if_revoked {
                    true => device.enrol_even_if_revoked(&token)?,
                    false => device.enrol(&token)?,
                };
                device
                    .first_sync(&enrolment, done)
                    .context("this machine is enrolled, but its sync failed")?;
                let verb = options.tense("Enrolled", "Would enrol");
                Ok(enrolment
                    .joined
                    .map(|group| format!("{verb} in the group {group}.")))
            }
            Self::Sync(_) => device.sync(done).map(|()| None),
            Self::Apply { file, trust, .. } => {
                let applied = open(file)
                    .map_err(Into::into)
                    .and_then(|source| device.apply(source, *trust, done));
                applied
                    .map(|()| None)
                    .with_context(|| format!("cannot apply {}", file.display()))
            }
            Self::Uninstall(options) => {
                let withdrawn = device.withdraw_token()?.then(|| {
                    let verb = options.tense("Removed", "Would remove");
                    format!("{verb} the token that was left for the service.")
                });
                let was_managed = device.uninstall(done)?;
                let verb = options.tense("Uninstalled", "Would uninstall");
                Ok(was_managed
                    .then(|| format!("{verb}, with what was there before put back."))
                    .or(withdrawn))
            }
        }
    }
}

impl Options {
    fn tense(self, real: &'static str, dry: &'static str) -> &'static str {
        if self.dry_run { dry } else { real }
    }
}

fn read_token(path: &Path) -> Result<Token> {
    let text = open(path).and_then(|file| machine::read_line(file).map_err(InputError));
    let text = text.with_context(|| {
        // A token given in place of its file must not end up in a log.
        match Token::decode(&path.to_string_lossy(), Purpose::Device) {
            Ok(_) => "--token-file takes a file, or - for standard input, and not the token itself"
                .into(),
            Err(_) => format!("cannot read the token from {}", path.display()),
        }
    })?;
    Ok(Token::decode(&text, Purpose::Device)?)
}

fn open(path: &Path) -> Result<Box<dyn Read>, InputError> {
    if path == "-" {
        return Ok(Box::new(io::stdin().lock()));
    }
    Ok(Box::new(BufReader::new(InputError::open(path)?)))
}
