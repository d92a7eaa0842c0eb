//! `policyseal access`.

mod log_file;

use std::path::PathBuf;

use anyhow::Result;
use policyseal_shared::refuse;
use policyseal_shared::text::{count, printable_lines};
use serde::Serialize;

use self::log_file::LostHistory;
use super::server_side::ServerSide;
use crate::admin::profile::Choice;
use crate::admin::{Remote, Session};
use crate::api::operations::{WEBHOOKS, WebhookRecord};
use crate::api::{
    self, AccessStatus, Confirmation, Confirmed, TokenRecord, TokenState, UserRecord,
};
use crate::output::{self, GOOD, Output};
use crate::service::access::confirm_access;
use crate::time;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the users, invitations, tokens, webhooks and devices that are suspended
    List {
        #[command(flatten)]
        output: Output,
    },
    /// After a restore, repeat the removals, demotions and revocations that the backup lacks
    Replay {
        /// The lost server's log, the JSON of `audit log`, or the zip from `audit export`
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
        #[command(flatten)]
        output: Output,
    },
    /// Let suspended credentials work again
    Confirm {
        #[command(flatten)]
        confirmation: Confirmation,
        #[command(flatten)]
        server_side: ServerSide,
        #[command(flatten)]
        output: Output,
    },
}

#[derive(Serialize)]
struct Listing {
    suspended: Vec<Suspended>,
    suspended_device_count: u64,
}

#[derive(Serialize)]
struct Suspended {
    kind: &'static str,
    name: String,
    /// A role, a token's group, or a webhook's origin.
    scope: String,
    created_by: Option<String>,
}

#[derive(Serialize)]
struct Replayed {
    effects: Vec<String>,
    /// The last lost audit entry that the files have.
    last_sequence: Option<u64>,
    /// The first and the last number of each run of lost entries that they lack.
    gaps: Vec<(u64, u64)>,
}

impl Command {
    pub fn run(self, choice: &Choice) -> Result<()> {
        match self {
            Self::List { output } => {
                let listing = Listing::fetch_suspended(&Session::open_restored(choice)?.remote)?;
                Ok(output.show(&listing, Listing::format_text)?)
            }
            Self::Replay { files, output } => {
                let replayed = replay_files(&Session::open_restored(choice)?, &files)?;
                Ok(output.show(&replayed, Replayed::format_text)?)
            }
            Self::Confirm {
                confirmation,
                server_side,
                output,
            } => {
                let confirmed = server_side.run_change(async |change| {
                    confirm_access(change, api::THE_SERVER, &confirmation).await
                });
                let confirmed = match confirmed? {
                    Some(confirmed) => confirmed,
                    None => {
                        (Session::open_restored(choice)?.remote).post(api::ACCESS, &confirmation)?
                    }
                };
                Ok(output.show(&confirmed, format_confirmed)?)
            }
        }
    }
}

fn replay_files(session: &Session, files: &[PathBuf]) -> Result<Replayed> {
    let status: AccessStatus = session.remote.get(api::ACCESS)?;
    let Some(restore_sequence) = status.restore_sequence else {
        refuse!("this server was never restored from a backup, so it has lost nothing");
    };
    let mut history = LostHistory::new(restore_sequence)?;
    for file in files {
        history.read_file(file, &session.roots.fingerprint().to_string())?;
    }
    // A change to the caller's own access ends the replay, so it goes last.
    history.changes.sort_by_key(|it| it.subject == session.user);
    let mut effects = Vec::new();
    for chunk in history.changes.chunks(api::MAX_LOST_CHANGES) {
        effects.extend(
            session
                .remote
                .post::<Vec<String>>(api::ACCESS_REPLAY, &chunk)?,
        );
    }
    let gaps = history.list_gaps();
    if let Some((first, last)) = gaps.first() {
        output::warn(&format!(
            "the files lack the audit entries {first} to {last} ({} in all); replay each replica's log and each rotated log too",
            count(gaps.len(), "gap"),
        ));
    }
    Ok(Replayed {
        effects,
        last_sequence: history.get_last_sequence(),
        gaps,
    })
}

impl Replayed {
    fn format_text(&self) -> String {
        let Some(last) = self.last_sequence else {
            return "The files have no entry from after the backup, so nothing was replayed."
                .into();
        };
        let effects = String::from_iter(self.effects.iter().map(|it| format!("{it}\n")));
        format!(
            "{}{GOOD}Replayed{GOOD:#} up to audit entry {last}: {}. Review the rest with `policyseal access list`.",
            printable_lines(&effects),
            count(self.effects.len(), "change"),
        )
    }
}

impl Listing {
    fn fetch_suspended(remote: &Remote) -> Result<Self> {
        let mut suspended = Vec::new();
        let mut add_row = |kind, name: &str, scope: String, created_by: Option<&String>| {
            suspended.push(Suspended {
                kind,
                name: name.into(),
                scope,
                created_by: created_by.cloned(),
            });
        };
        for user in remote.get::<Vec<UserRecord>>(api::USERS)? {
            let kinds = [
                ("user", user.suspended),
                ("invitation", user.invitation_suspended),
            ];
            for (kind, _) in kinds.into_iter().filter(|&(_, is_suspended)| is_suspended) {
                add_row(
                    kind,
                    &user.name,
                    user.role.to_string(),
                    user.invited_by.as_ref(),
                );
            }
        }
        for token in remote.get::<Vec<TokenRecord>>(api::TOKENS)? {
            if token.state(time::now()) == TokenState::Suspended {
                add_row(
                    "token",
                    &token.id,
                    token.group.to_string(),
                    Some(&token.created_by),
                );
            }
        }
        for webhook in remote.get::<Vec<WebhookRecord>>(WEBHOOKS)? {
            if webhook.suspended {
                add_row(
                    "webhook",
                    &webhook.id,
                    webhook.origin,
                    Some(&webhook.created_by),
                );
            }
        }
        let status: AccessStatus = remote.get(api::ACCESS)?;
        Ok(Self {
            suspended,
            suspended_device_count: status.suspended_device_count,
        })
    }

    fn format_text(&self) -> String {
        if self.suspended.is_empty() && self.suspended_device_count == 0 {
            return "Nothing is suspended.".into();
        }
        let to_row = |it: &Suspended| {
            let created_by = it.created_by.clone().unwrap_or_else(|| "-".into());
            [
                it.kind.into(),
                it.name.clone(),
                it.scope.clone(),
                created_by,
            ]
        };
        let table = output::table(
            ["KIND", "NAME", "SCOPE", "BY"],
            self.suspended.iter().map(to_row),
        );
        let table = if self.suspended.is_empty() {
            String::new()
        } else {
            table + "\n\n"
        };
        format!(
            "{table}Suspended devices: {}\nRemove or revoke what must not return, then run `policyseal access confirm`.",
            self.suspended_device_count,
        )
    }
}

fn format_confirmed(confirmed: &Confirmed) -> String {
    let counts = [
        (confirmed.users.len(), "user"),
        (confirmed.invitations.len(), "invitation"),
        (confirmed.tokens.len(), "token"),
        (confirmed.webhooks.len(), "webhook"),
        (confirmed.device_count, "device"),
    ];
    let counts = counts.into_iter().filter(|&(number, _)| number > 0);
    match Vec::from_iter(counts.map(|(number, noun)| count(number, noun))).join(", ") {
        text if text.is_empty() => {
            "Nothing was confirmed. `policyseal access list` shows what is suspended.".into()
        }
        text => format!("{GOOD}Confirmed{GOOD:#} {text}."),
    }
}
