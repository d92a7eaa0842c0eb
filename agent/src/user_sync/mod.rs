//! `policyseal-agent user-sync`: merges the policy of advisory clients into one user's own files.
//!
//! It has no privilege, and takes only what the receipt proves to be signed. A user for whose
//! clients no release has had files gets nothing written.

mod file;
mod instructions;
mod merge;
mod settings;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use policyseal_shared::clients::advice::{Advice, Base};
use policyseal_shared::clients::{self, Client};
use policyseal_shared::exit::Exit;
use policyseal_shared::trust::Verified;
use policyseal_shared::verdict::Verdict;
use policyseal_shared::{BundlePath, refuse};
use serde::Serialize;

use self::file::Folder;
use crate::device::{Device, Judgement};
use crate::machine::Machine;
use crate::os::Admin;
use crate::output::{self, Output};
use crate::state::{Cache, State};

#[derive(clap::Args)]
pub struct UserSync {
    /// The user's home; with --root, a path below it [default: yours]
    #[arg(long, value_name = "PATH")]
    home: Option<PathBuf>,
    /// Say which files would change, and change none
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Synced {
    changed: bool,
    release: Option<u64>,
    files: Vec<String>,
    errors: Vec<String>,
}

impl UserSync {
    pub fn run(self, machine: Machine) -> Result<Exit> {
        if machine.root().is_none() && Admin::SYSTEM.is_caller() {
            refuse!(
                "user-sync writes a user's files, so it does not run as root or elevated; run it as that user, or give --root DIR"
            );
        }
        let home = self.home.clone().or_else(std::env::home_dir);
        let home = locate(
            &machine,
            &home.context("cannot tell your home; give --home")?,
        );
        // Login and a release can start two at once. Where a folder cannot be locked, they race
        // to write the same text.
        let _lock = std::fs::File::open(&home).and_then(|home| home.lock().map(|()| home));

        let Judgement { bundle, findings } = Device::new(machine.clone(), true).verify(None)?;
        if let Some(untrusted) = findings.iter().find(|f| f.verdict == Verdict::Untrusted) {
            let (path, why) = (&untrusted.path, &untrusted.message);
            refuse!("your files are left as they are, as {path} cannot be used: {why}");
        }
        let bundle = bundle.as_deref();

        let (mut files, mut errors) = (Vec::new(), Vec::new());
        for &client in clients::ALL {
            let Some(advice) = client.advice() else {
                continue;
            };
            let mut folder =
                Folder::new(self.folder(&machine, &home, advice), &machine, self.dry_run);
            let signed = |name| bundle.map_or(Ok(None), |b| signed(&machine, b, client, name));
            // One file that cannot be used holds up no other.
            let text = signed(advice.settings);
            errors.extend(
                text.and_then(|text| settings::sync(&mut folder, advice, text))
                    .err(),
            );
            if let names @ [first, ..] = advice.instructions {
                let text = signed(first);
                errors.extend(
                    text.and_then(|text| instructions::sync(&mut folder, names, text))
                        .err(),
                );
            }
            files.extend(folder.finish());
        }

        let synced = Synced {
            changed: !files.is_empty(),
            release: bundle.map(Verified::number),
            files: files
                .iter()
                .map(|path| path.display().to_string())
                .collect(),
            errors: errors.iter().map(|error| format!("{error:#}")).collect(),
        };
        synced.errors.iter().for_each(|error| output::error(error));
        self.output.show(&synced, || synced.text(self.dry_run))?;
        Ok(errors
            .first()
            .map_or(Exit::Success, |error| Exit::of(error.as_ref())))
    }

    fn folder(&self, machine: &Machine, home: &Path, advice: &Advice) -> PathBuf {
        // The variable describes the caller's own home only.
        let variable = std::env::var_os("XDG_CONFIG_HOME").filter(|_| self.home.is_none());
        let config = variable
            .map(PathBuf::from)
            .filter(|path| path.is_absolute());
        let base = match (advice.base, config) {
            (Base::Home, _) => home.into(),
            (Base::Config, Some(config)) => locate(machine, &config),
            (Base::Config, None) => home.join(".config"),
        };
        base.join(advice.folder)
    }
}

impl Synced {
    fn text(&self, is_dry_run: bool) -> String {
        let verb = if is_dry_run {
            "Would update"
        } else {
            "Updated"
        };
        let lines = self.files.iter().map(|file| format!("{verb} {file}"));
        match self.changed {
            true => lines.collect::<Vec<_>>().join("\n"),
            false => "No file has changed.".into(),
        }
    }
}

/// A path that already leads into `--root` stays as it is.
fn locate(machine: &Machine, path: &Path) -> PathBuf {
    match machine
        .root()
        .map(|root| path.strip_prefix(root).unwrap_or(path))
    {
        Some(below) => machine.locate(&below.to_string_lossy()),
        None => path.into(),
    }
}

/// From the cache, which is complete before the receipt changes, as the installed files are not.
fn signed(
    machine: &Machine,
    bundle: &Verified,
    client: &dyn Client,
    name: &str,
) -> Result<Option<String>> {
    let path = BundlePath::new(client, name)?;
    let Some(file) = bundle.manifest().files().get(&path) else {
        return Ok(None);
    };
    let bytes = Cache::open(State::peek(machine)?.as_ref(), bundle).read(file.sha256);
    let bytes = bytes.with_context(|| {
        format!(
            "the agent's copy of {path} is damaged; `policyseal-agent sync`, as root, restores it"
        )
    })?;
    Ok(Some(String::from_utf8(bytes)?))
}
