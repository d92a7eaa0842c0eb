//! Which releases' files may be in the managed directories.
//!
//! The receipt says what should be there. This says what the agent has put there, so that it can
//! tell its own old files from an intruder's, and from what was there before enrolment.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use anyhow::Result;
use policyseal_shared::Digest;

use policyseal_shared::manifest::{File, Manifest, ManifestError};
use policyseal_shared::trust::{Receipt, Verified};
use policyseal_shared::tuf::Document;
use serde::{Deserialize, Serialize};

use super::{State, Stored, record};
use crate::disk::Dir;
use crate::os::Access;

pub const FILE: &str = "installed.json";

#[derive(Default)]
pub struct Ledger {
    record: Record,
    installed: Option<(Digest, Manifest)>,
    pending: Vec<Manifest>,
}

#[derive(Default, Serialize, Deserialize)]
struct Record {
    /// The receipt of the last finished install. It also stands in for a damaged receipt.
    installed: Option<Receipt>,
    /// The manifests of the installs begun since.
    pending: Vec<Document>,
    /// Signed files, by bundle path, that installs may have written before another release replaced
    /// them unfinished.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    abandoned: BTreeMap<String, Vec<File>>,
    /// The clients in `installed` that the installing agent did not know. After an upgrade their
    /// files are a first install, and no drift.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    skipped_clients: BTreeSet<String>,
}

impl Ledger {
    /// The manifest of `held` is nearly always the installed one, and is not parsed again.
    pub fn load(dir: &Dir, held: Option<&Verified>) -> Result<Stored<Self>> {
        Ok(record::load_checked(dir, FILE)?.and_then(|record| Self::of_record(record, held)))
    }

    fn of_record(record: Record, held: Option<&Verified>) -> Result<Self, ManifestError> {
        let parse =
            |document: &Document| Manifest::parse_skipping_unknown_clients(document.as_ref());
        let with_digest = |document: &Document| {
            let digest = document.digest();
            let manifest = match held.filter(|held| held.manifest_digest() == digest) {
                Some(held) => Ok(held.manifest().clone()),
                None => parse(document),
            };
            manifest.map(|manifest| (digest, manifest.skip_clients(&record.skipped_clients)))
        };
        let installed = record
            .installed
            .iter()
            .flat_map(|receipt| &receipt.manifests)
            .next();
        Ok(Self {
            installed: installed.map(with_digest).transpose()?,
            pending: record.pending.iter().map(parse).collect::<Result<_, _>>()?,
            record,
        })
    }

    /// The ledger after a finished install of `bundle`.
    pub fn closed_on(bundle: Option<&Verified>) -> Self {
        Self {
            record: Record {
                installed: bundle.map(Verified::receipt),
                skipped_clients: bundle
                    .map(|bundle| bundle.manifest().list_skipped_clients())
                    .unwrap_or_default(),
                ..Record::default()
            },
            installed: bundle.map(|bundle| (bundle.manifest_digest(), bundle.manifest().clone())),
            pending: Vec::new(),
        }
    }

    pub fn installed(&self) -> Option<&Manifest> {
        self.installed.as_ref().map(|(_, manifest)| manifest)
    }

    pub fn pending(&self) -> impl Iterator<Item = &Manifest> {
        self.pending.iter()
    }

    pub fn receipt(&self) -> Option<&Receipt> {
        self.record.installed.as_ref()
    }

    pub fn is_closed_on(&self, bundle: &Verified) -> bool {
        let digest = self.installed.as_ref().map(|(digest, _)| *digest);
        self.pending.is_empty()
            && self.record.abandoned.is_empty()
            && digest == Some(bundle.manifest_digest())
            && self.record.skipped_clients == bundle.manifest().list_skipped_clients()
    }

    pub fn get_abandoned_files(&self) -> &BTreeMap<String, Vec<File>> {
        &self.record.abandoned
    }

    /// Records the files of `held` if its install is unfinished, so that they are not taken for
    /// tampering once `held` is replaced. Returns whether the ledger has changed.
    ///
    /// [`Self::open`] could record every manifest, but that would cost each update two more flushes.
    pub fn record_abandoned_install(&mut self, held: Option<&Verified>) -> bool {
        let Some(held) = held.filter(|held| !self.is_closed_on(held)) else {
            return false;
        };
        let mut is_changed = false;
        for (path, file) in held.manifest().files() {
            let mut manifests = self.installed().into_iter().chain(&self.pending);
            if manifests.any(|manifest| manifest.files().get(path) == Some(file)) {
                continue;
            }
            let versions = self.record.abandoned.entry(path.to_string()).or_default();
            if !versions.contains(file) {
                versions.push(*file);
                is_changed = true;
            }
        }
        is_changed
    }

    /// Notes that `bundle` is about to be installed, if it claims other places than are known.
    pub fn open(&mut self, state: &State, bundle: &Verified) -> io::Result<()> {
        let new = bundle.manifest();
        let is_alike = |known: &Manifest| {
            known.files().keys().eq(new.files().keys()) && known.leave_alone() == new.leave_alone()
        };
        if self
            .installed()
            .into_iter()
            .chain(&self.pending)
            .any(is_alike)
        {
            return Ok(());
        }
        self.record.pending.extend(bundle.receipt().manifests);
        self.pending.push(new.clone());
        self.save(state)?;
        state.dir.sync()
    }

    /// Notes that `bundle`, and nothing else, is installed. If a power cut undoes this, the next
    /// run finds nothing to do but note it again.
    pub fn close(&mut self, state: &State, bundle: Option<&Verified>) -> io::Result<()> {
        let is_noted = |(bundle, noted): (&Verified, &Receipt)| {
            let Receipt {
                roots, published, ..
            } = bundle.receipt();
            self.is_closed_on(bundle)
                && roots.len() == noted.roots.len()
                && published.targets.as_str() == noted.published.targets.as_str()
        };
        if bundle.zip(self.receipt()).is_some_and(is_noted) {
            return Ok(());
        }
        *self = Self::closed_on(bundle);
        self.save(state)
    }

    pub fn save(&self, state: &State) -> io::Result<()> {
        state
            .dir
            .write(FILE, &record::with_checksum(&self.record), Access::Public)
    }
}
