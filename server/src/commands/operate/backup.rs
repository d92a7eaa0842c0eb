use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result};
use policyseal_shared::exit::{Exit, InputError};
use policyseal_shared::refuse;
use policyseal_shared::text::{count, printable_lines};
use tokio::runtime::Runtime;

use super::storage::Storage;
use crate::admin::profile::Choice;
use crate::api::{Confirmation, Role, THE_SERVER};
use crate::output::{self, GOOD, Output};
use crate::service::access::confirm_access;
use crate::store::backup::{self, Summary};
use crate::store::{Store, users};
use crate::{files, time};

/// Copy the server's whole database to one file, while it runs
///
/// Run this on the server, as its user. The file holds the server's own keys, so keep it as
/// private as the data folder. It holds no key that can sign a policy.
#[derive(clap::Args)]
pub struct Backup {
    #[command(flatten)]
    storage: Storage,
    /// The file to write. An earlier backup there is replaced once the new one is whole
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    output: Output,
}

/// Fill a new data folder, or an empty PostgreSQL database, from a backup of either
///
/// Every user, invitation, token, webhook and device is suspended until an admin confirms it, since
/// the backup may hold access that was ended later.
#[derive(clap::Args)]
pub struct Restore {
    /// What `policyseal backup` wrote
    #[arg(value_name = "FILE")]
    backup: PathBuf,
    /// The admin who is not suspended, and confirms the rest [default: the one whose profile is here]
    #[arg(long, value_name = "NAME")]
    admin: Option<String>,
    /// Suspend nothing: the old server changed nothing after this backup, as in a move
    #[arg(long, conflicts_with = "admin")]
    keep_access: bool,
    #[command(flatten)]
    storage: Storage,
    #[command(flatten)]
    output: Output,
}

impl Backup {
    pub fn run(self) -> Result<Exit> {
        let (runtime, out) = (Runtime::new()?, self.out.display());
        // A slip here could overwrite the very database.
        if self.out.exists() && !File::open(&self.out).is_ok_and(backup::is_replaceable) {
            refuse!("{out} exists and is not a backup; name another file with --out");
        }
        let folder = self.storage.folder();
        let store = runtime.block_on(folder.open_as_it_is(self.storage.database()))?;
        let mut summary = None;
        files::replace(&self.out, 0o600, |file| {
            summary = Some(runtime.block_on(backup::write(&store, file.as_file()))?);
            Ok(())
        })?;
        runtime.block_on(store.close());
        let summary = summary.context("nothing was written")?;
        let text = |it: &Summary| format!("{GOOD}Backed up{GOOD:#} {} to {out}.", contents(it));
        self.output.show(&summary, text)?;
        Ok(Exit::Success)
    }
}

impl Restore {
    pub fn run(self, choice: &Choice) -> Result<Exit> {
        let name = self.backup.display();
        let file = InputError::open(&self.backup).with_context(|| format!("cannot read {name}"))?;
        let backup = match backup::Backup::open(file) {
            Ok(backup) => backup,
            Err(error) => refuse!(
                "cannot restore {name}: {error:#}. It must be a whole file, as `policyseal backup` wrote it"
            ),
        };
        let (summary, next_step) = Runtime::new()?.block_on(async {
            let folder = self.storage.folder();
            let store = folder.open_for_restore(self.storage.database()).await?;
            let restored = async {
                let summary = backup.restore(&store, self.keep_access).await?;
                anyhow::Ok((summary, self.confirm_admin(&store, choice).await?))
            };
            let restored = restored.await;
            store.close().await;
            restored
        })?;
        let taken = time::show(summary.created);
        let text =
            |it: &Summary| format!("{GOOD}Restored{GOOD:#} {}, as of {taken}.", contents(it));
        self.output.show(&summary, text)?;
        output::note(printable_lines(&next_step));
        Ok(Exit::Success)
    }

    /// Only whoever runs the server can say which admin is still one. Returns the next steps.
    async fn confirm_admin(&self, store: &Store, choice: &Choice) -> Result<String> {
        if self.keep_access {
            return Ok("Start the server. No credential is suspended.".into());
        }
        let mut change = store.change().await?;
        let mut name = self.admin.clone();
        if let (None, Ok(Some(profile))) = (&name, choice.existing()) {
            let credential = profile.access.credential.digest();
            name = (users::with_credential(change.db(), credential).await?).map(|it| it.name);
        }
        let mut admins = users::list(change.db()).await?;
        admins.retain(|user| user.role == Role::Admin && user.logged_in);
        let admins = Vec::from_iter(admins.into_iter().map(|user| user.name));
        let first_step = match name.filter(|name| admins.contains(name)) {
            Some(name) => {
                let text = format!(
                    "Every credential is suspended, except that of {name}. Start the server. As {name}, run:"
                );
                let confirmation = Confirmation {
                    users: vec![name],
                    ..Confirmation::default()
                };
                confirm_access(&mut change, THE_SERVER, &confirmation).await?;
                change.commit().await?;
                text
            }
            None => {
                if let Some(name) = &self.admin {
                    output::warn(&format!("the backup has no admin named {name:?}"));
                }
                format!(
                    "Every credential is suspended. The backup's admins are {}. Confirm one who is still an admin, here:\n  \
                     policyseal access confirm --user NAME --data DATA\n\
                     Start the server. As that admin, run:",
                    admins.join(", "),
                )
            }
        };
        Ok(format!(
            "{first_step}\n  \
             policyseal publish DIR -m MESSAGE --recover    # if the old server ran after this backup\n  \
             policyseal access replay FILE                  # its log, or a newer evidence export\n  \
             policyseal access confirm --all"
        ))
    }
}

fn contents(summary: &Summary) -> String {
    let release = summary.release.map(|it| format!("release {it}"));
    format!(
        "the organisation {:.12} (root {}, {}, {})",
        summary.organisation,
        summary.root,
        release.as_deref().unwrap_or("no release"),
        count(summary.devices, "device"),
    )
}
