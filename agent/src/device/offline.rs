//! Installing an exported bundle, with no server.

use std::io::Read;

use anyhow::{Result, bail};
use jiff::Timestamp;
use policyseal_shared::trust::Verified;
use policyseal_shared::wire::{ParcelError, ParcelReader};
use policyseal_shared::{Digest, Rejection, refuse};

use super::Device;
use super::sync::{Offer, Outcome, incomplete};
use crate::install::Done;

impl Device {
    pub fn apply(&self, source: impl Read, trust: Digest, done: &mut Done) -> Result<()> {
        const AGAIN: &str = "copy it again, or make one with `policyseal export bundle`";
        let applied = self.apply_parcel(source, trust, done);
        // The usual advice is about a server.
        match applied.as_ref().err().and_then(|it| it.downcast_ref()) {
            Some(ParcelError::Truncated) => refuse!("it ends too early; {AGAIN}"),
            Some(ParcelError::Rejected(Rejection::File(digest))) => {
                refuse!(
                    "the file with SHA-256 {digest} was altered, or is not part of this release; {AGAIN}"
                )
            }
            _ => applied,
        }
    }

    fn apply_parcel(&self, source: impl Read, trust: Digest, done: &mut Done) -> Result<()> {
        let (receipt, files) = match ParcelReader::open(source) {
            Err(ParcelError::Rejected(why)) => refuse!(
                "it is not a bundle from `policyseal export bundle`, is damaged, or needs a newer agent ({why})"
            ),
            opened => opened?,
        };
        let mut repaired = Ok(());
        if let Some(mut session) = self.session()? {
            session.held.require_organisation(trust)?;
            repaired = session.repair_thoroughly(done);
        }
        let held = self.bundle();
        let bundle = Verified::exported(
            receipt,
            trust,
            held.as_deref(),
            self.machine.os(),
            Timestamp::now(),
        );
        let bundle = match (bundle, &held) {
            (Err(Rejection::Rollback { .. } | Rejection::BelowFloor { .. }), Some(held)) => {
                refuse!(
                    "it is older than what this machine holds (release {}); make a new one with `policyseal export bundle`",
                    held.number()
                )
            }
            (bundle, _) => bundle?,
        };
        let is_held = held
            .as_ref()
            .is_some_and(|held| held.manifest_digest() == bundle.manifest_digest());
        let is_cached = is_held && repaired.is_ok() && !self.lacks_files();
        let offer = Offer {
            bundle,
            held,
            is_cached,
            has_other_systems: true,
        };
        match self.accept(offer, files, done, |session| {
            session.held.require_organisation(trust)
        })? {
            Outcome::Adopted => Ok(()),
            Outcome::Overtaken => {
                bail!("another run of the agent has changed the policy meanwhile; try again")
            }
            Outcome::Incomplete(path) => Err(incomplete(&path)),
        }
    }
}
