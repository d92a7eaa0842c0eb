//! Everything that shows why a device holds the bundle that it does.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Assignment, Exception, Published, Release, RootChain, Take, VerifiedRelease};
use crate::json::{self, Format};
use crate::manifest::Manifest;
use crate::tuf::{Document, Envelope, Expiry};
use crate::wire::{Held, Update};
use crate::{DeviceId, Digest, Group, Os, Rejection};

/// The signed documents behind one bundle, as a device stores them. Not yet believed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Receipt {
    pub format: Format<1>,
    pub roots: Vec<Document>,
    pub published: Published,
    pub assignment: Document,
    /// One on a device; one for each system in an exported bundle.
    pub manifests: Vec<Document>,
}

/// A bundle that may be installed. Only the three functions that check a receipt can make one.
#[derive(Clone, Debug)]
pub struct Verified {
    release: VerifiedRelease,
    assignment: (Document, Assignment),
    manifest: (Document, Manifest),
    manifest_digest: Digest,
    number: u64,
}

impl Receipt {
    pub fn parse(bytes: &[u8]) -> Result<Self, Rejection> {
        serde_json::from_slice(bytes).map_err(Rejection::malformed("receipt"))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        json::to_string(self).into_bytes()
    }
}

impl Update {
    /// The release that the offered bundle claims to come from. Nothing is verified, so the number
    /// serves only to name the release in a failure report. `held` supplies omitted targets.
    pub fn get_offered_release(&self, held: Option<&Verified>, os: Os) -> Option<u64> {
        let envelope = Envelope::parse("assignment", &self.assignment).ok()?;
        let assignment: Assignment = envelope.content().ok()?;
        if assignment.take == Take::Release {
            return Some(assignment.release);
        }
        let held_targets = held.map(|held| &held.release.published().targets);
        let targets = self.targets.as_ref().or(held_targets)?;
        let release = Release::parse_targets(targets.as_ref()).ok()?;
        let bundle = release.bundle(&assignment.group, os, assignment.take);
        bundle.ok().map(|(number, _)| number)
    }
}

impl Verified {
    /// Checks the receipt that a device stored earlier. Expiry is left to [`Self::expired`].
    pub fn stored(receipt: Receipt, os: Os, trust: Option<Digest>) -> Result<Self, Rejection> {
        let roots = RootChain::verify(&receipt.roots, trust)?;
        let release = VerifiedRelease::verify(roots, receipt.published, None, Expiry::Ignored)?;
        Self::pick(release, receipt.assignment, receipt.manifests, None, os)
    }

    /// Checks a server's reply to `device`. What the reply leaves out is taken from `held`.
    pub fn update(
        update: Update,
        roots: &RootChain,
        held: Option<&Self>,
        (device, os): (DeviceId, Os),
        now: Timestamp,
    ) -> Result<Self, Rejection> {
        let last = held.map(|held| &held.release);
        let roots = Self::continuing(held, roots.clone())?.extended(&update.roots)?;
        let targets = update
            .targets
            .or(last.map(|last| last.published().targets.clone()));
        let published = Published {
            timestamp: update.timestamp,
            snapshot: update.snapshot,
            targets: targets.ok_or(Rejection::malformed("reply")("it holds no release"))?,
        };
        let release = VerifiedRelease::verify(roots, published, last, Expiry::At(now))?;
        let manifest = update.manifest.or(held.map(|held| held.manifest.0.clone()));
        let verified = Self::pick(release, update.assignment, manifest, held, os)?;
        verified.check_device(Some(device))?;
        Expiry::At(now).check("assignment", verified.assignment().expires)?;
        Ok(verified)
    }

    /// Checks an exported bundle. The server's short-lived signatures need not be fresh, so that it
    /// keeps working in an image build.
    pub fn exported(
        receipt: Receipt,
        trust: Digest,
        held: Option<&Self>,
        os: Os,
        now: Timestamp,
    ) -> Result<Self, Rejection> {
        let last = held.map(|held| &held.release);
        let roots = Self::continuing(held, RootChain::verify(&receipt.roots, Some(trust))?)?;
        let release = VerifiedRelease::verify(roots, receipt.published, last, Expiry::Ignored)?;
        let verified = Self::pick(release, receipt.assignment, receipt.manifests, held, os)?;
        verified.check_device(None)?;
        verified.expired(now).map_or(Ok(verified), Err)
    }

    /// The chain of `held`, with what `offered` adds to it. A retired root key can still sign a
    /// rival chain from the same first root, so the roots that a device knows are never replaced.
    pub fn continuing(held: Option<&Self>, offered: RootChain) -> Result<RootChain, Rejection> {
        match held {
            Some(held) => held.roots().extended(offered.documents()),
            None => Ok(offered),
        }
    }

    fn pick(
        release: VerifiedRelease,
        document: Document,
        manifests: impl IntoIterator<Item = Document>,
        held: Option<&Self>,
        os: Os,
    ) -> Result<Self, Rejection> {
        let assignment = Assignment::verify(&document, &release)?;
        // Each device's assignments have versions of their own, and a machine can become another device.
        let held = held.filter(|held| held.assignment().device == assignment.device);
        if let Some(held) = held.filter(|held| held.release.shares_online_key_with(release.roots()))
        {
            Rejection::unless_onward("assignment", held.assignment().version, assignment.version)?;
        }
        let (number, digest) = release
            .release()
            .bundle(&assignment.group, os, assignment.take)?;
        let manifest = manifests.into_iter().find(|bytes| bytes.digest() == digest);
        let manifest = manifest.ok_or(Rejection::Mixed("manifest"))?;
        let parsed = release.manifest(manifest.as_ref())?;
        Ok(Self {
            release,
            assignment: (document, assignment),
            manifest: (manifest, parsed),
            manifest_digest: digest,
            number,
        })
    }

    fn check_device(&self, device: Option<DeviceId>) -> Result<(), Rejection> {
        if self.assignment().device != device {
            return Err(Rejection::OtherDevice("assignment"));
        }
        Ok(())
    }

    /// The signature that lapses first, and when.
    pub fn expiry(&self) -> (&'static str, Timestamp) {
        let [root, release, snapshot, timestamp] = self.release.expiries();
        let online = [
            timestamp,
            snapshot,
            ("assignment", self.assignment().expires),
        ];
        let online = online
            .into_iter()
            .filter(|_| self.assignment().device.is_some());
        let sooner = |a: (_, Timestamp), b: (_, Timestamp)| if b.1 < a.1 { b } else { a };
        online.fold(sooner(root, release), sooner)
    }

    pub fn expired(&self, now: Timestamp) -> Option<Rejection> {
        let (name, expires) = self.expiry();
        Expiry::At(now).check(name, expires).err()
    }

    pub fn receipt(&self) -> Receipt {
        Receipt {
            format: Format,
            roots: self.roots().documents().to_vec(),
            published: self.release.published().clone(),
            assignment: self.assignment.0.clone(),
            manifests: vec![self.manifest.0.clone()],
        }
    }

    /// What to tell the server, so that it sends only what is new.
    pub fn held(&self) -> Held {
        let assignment = self.assignment();
        Held {
            root: self.roots().version(),
            // An exported bundle's assignment must give way to the device's own.
            assignment: assignment.device.map(|_| assignment.version),
            targets: Some(self.release.published().targets.digest()),
            manifest: Some(self.manifest_digest),
        }
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest.1
    }

    pub fn manifest_digest(&self) -> Digest {
        self.manifest_digest
    }

    /// The release that this bundle comes from: the newest, or its fallback.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// The exceptions of the release that this bundle comes from.
    pub fn exceptions(&self) -> &[Exception] {
        let release = self.release.release();
        match &release.fallback {
            Some(fallback) if self.number != release.number => &fallback.exceptions,
            _ => &release.exceptions,
        }
    }

    /// The newest release accepted, whichever of its bundles is held.
    pub fn floor(&self) -> u64 {
        self.release.release().number
    }

    pub fn group(&self) -> &Group {
        &self.assignment().group
    }

    pub fn assignment(&self) -> &Assignment {
        &self.assignment.1
    }

    pub fn roots(&self) -> &RootChain {
        self.release.roots()
    }
}
