//! A release: TUF targets metadata, signed by publishers and then vouched for by the server.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Exception, RootChain, Take};
use crate::json::{self, Format};
use crate::manifest::{BundleTable, Manifest};
use crate::text::count;
use crate::tuf::{
    Document, Envelope, Expiry, Header, MetaFile, Role, SNAPSHOT_FILE, SecretKey, Snapshot,
    TARGETS_FILE, TargetFile, Targets, Timestamp,
};
use crate::{Digest, Group, Os, Rejection, limits};

/// What publishers sign, under the key `policyseal` of the targets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Release {
    pub format: Format<1>,
    pub organisation: Digest,
    /// The newest root at signing. Without it, a server could hold that root back, and use it later
    /// to lower a device's floor.
    pub root: u64,
    pub number: u64,
    pub predecessor: Option<Predecessor>,
    /// Once it has been signed again: the targets document that its author and approvers signed.
    pub first_signed: Option<Digest>,
    pub created: jiff::Timestamp,
    pub author: String,
    pub message: String,
    pub commit: Option<String>,
    /// The release whose content this one brings back.
    pub rollback_to: Option<u64>,
    pub exceptions: Vec<Exception>,
    /// `None` if the policy has no tests, or the release predates this field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tests: Option<TestResults>,
    pub audit_head: AuditHead,
    pub bundles: BundleTable,
    pub fallback: Option<Fallback>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Predecessor {
    pub number: u64,
    /// Of its whole targets document, as the snapshot listed it.
    pub sha256: Digest,
}

/// The bundles that an operator may send devices back to, with no key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fallback {
    pub number: u64,
    pub bundles: BundleTable,
    /// That release's exceptions for devices, which apply for as long as a device holds its bundle.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exceptions: Vec<Exception>,
}

/// The policy's own tests, as `publish` ran them for the author. It signs nothing if one fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TestResults {
    pub passed: usize,
    /// How many of those the real client decided.
    pub decided_by_client: usize,
}

/// The newest entry of the audit log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AuditHead {
    pub sequence: u64,
    pub hash: Digest,
}

/// The three documents that put a release in force.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Published {
    pub timestamp: Document,
    pub snapshot: Document,
    pub targets: Document,
}

/// A release that both its publishers and the server have signed.
#[derive(Clone, Debug)]
pub struct VerifiedRelease {
    roots: RootChain,
    published: Published,
    timestamp: Timestamp,
    snapshot: Snapshot,
    header: Header,
    targets: BTreeMap<String, TargetFile>,
    release: Release,
}

/// The TUF name of a manifest.
pub fn target_name(manifest: Digest) -> String {
    format!("manifests/{manifest}.json")
}

impl Release {
    /// The manifest that `group` gets on `os`, and the number of the release that it comes from.
    pub fn bundle(&self, group: &Group, os: Os, take: Take) -> Result<(u64, Digest), Rejection> {
        let find = |number, table: &BundleTable| Some((number, *table.get(group)?.get(&os)?));
        let fallback = self.fallback.as_ref().filter(|_| take == Take::Fallback);
        let found = fallback.and_then(|fallback| find(fallback.number, &fallback.bundles));
        let found = found.or_else(|| find(self.number, &self.bundles));
        found.ok_or_else(|| Rejection::NoBundle {
            release: self.number,
            group: group.clone(),
            os,
        })
    }

    /// Every manifest that a device may be given.
    pub fn manifests(&self) -> BTreeSet<Digest> {
        let fallback = self.fallback.iter().map(|fallback| &fallback.bundles);
        let systems = fallback.chain([&self.bundles]).flat_map(BTreeMap::values);
        systems.flat_map(BTreeMap::values).copied().collect()
    }

    /// The targets document, ready to sign. `length_of` gives the length of a manifest.
    pub fn to_targets(
        &self,
        header: Header,
        length_of: impl Fn(Digest) -> Option<u64>,
    ) -> Result<Envelope, Rejection> {
        let target = |manifest| {
            let length = length_of(manifest).ok_or(Rejection::File(manifest))?;
            let hashes = manifest.into();
            Ok((target_name(manifest), TargetFile { length, hashes }))
        };
        let targets: Result<_, Rejection> = self.manifests().into_iter().map(target).collect();
        let targets = Targets {
            header,
            targets: targets?,
            policyseal: serde_json::to_value(self).map_err(Rejection::malformed("release"))?,
        };
        Envelope::new(Role::Targets.name(), &targets)
    }

    /// What a targets document says, whoever has signed it.
    pub fn of_targets(targets: &Targets) -> Result<Self, Rejection> {
        let release: Self = json::versioned("release", &targets.policyseal)?;
        // The default group does not count.
        if release.bundles.len() > limits::GROUPS + 1 {
            return Err(Rejection::malformed("release")(
                "it is past the limit of 1,000 groups",
            ));
        }
        Ok(release)
    }

    /// Like [`Self::of_targets`], from the document's bytes.
    pub fn parse_targets(document: &[u8]) -> Result<Self, Rejection> {
        Self::of_targets(&Envelope::parse(Role::Targets.name(), document)?.content()?)
    }

    /// One sentence on `tests`, for approvers and auditors.
    pub fn describe_tests(&self) -> String {
        let Some(tests) = self.tests else {
            return "No policy tests were run".into();
        };
        let passed = format!("{} passed", count(tests.passed, "policy test"));
        match tests.decided_by_client {
            0 => passed,
            client_count => format!("{passed}, {client_count} on the real client"),
        }
    }

    /// Whether the two give every device the same choice of bundles.
    fn offers_the_same_as(&self, other: &Self) -> bool {
        let [own_fallback, other_fallback] = [self, other].map(|release| {
            let fallback = release.fallback.as_ref();
            fallback.map(|fallback| (fallback.number, &fallback.bundles))
        });
        self.bundles == other.bundles && own_fallback == other_fallback
    }
}

impl From<&Release> for Fallback {
    fn from(release: &Release) -> Self {
        let exceptions = release.exceptions.iter().filter(|it| it.is_for_devices());
        Self {
            number: release.number,
            bundles: release.bundles.clone(),
            exceptions: exceptions.cloned().collect(),
        }
    }
}

impl Predecessor {
    pub fn of(release: &VerifiedRelease) -> Self {
        Self {
            number: release.release.number,
            sha256: release.published.targets.digest(),
        }
    }
}

impl Published {
    /// The server's own signatures on a release. The snapshot and the timestamp share `header`.
    pub fn sign(targets: Document, header: Header, online: &SecretKey) -> Result<Self, Rejection> {
        let listing = |file: &str, version, bytes: &Document| {
            BTreeMap::from([(file.to_owned(), MetaFile::of(version, bytes))])
        };
        let signed: Header = Envelope::parse(Role::Targets.name(), &targets)?.content()?;
        let snapshot = Snapshot {
            meta: listing(TARGETS_FILE, signed.version, &targets),
            header: header.clone(),
        };
        let snapshot = Envelope::new(Role::Snapshot.name(), &snapshot)?;
        let snapshot = snapshot.signed_with(online).to_document();
        let timestamp = Timestamp {
            meta: listing(SNAPSHOT_FILE, header.version, &snapshot),
            header,
        };
        let timestamp = Envelope::new(Role::Timestamp.name(), &timestamp)?;
        Ok(Self {
            timestamp: timestamp.signed_with(online).to_document(),
            snapshot,
            targets,
        })
    }
}

impl VerifiedRelease {
    /// Runs the TUF workflow, and refuses to go back behind `last`.
    pub fn verify(
        roots: RootChain,
        published: Published,
        last: Option<&Self>,
        expiry: Expiry,
    ) -> Result<Self, Rejection> {
        let mut verifier = roots.verifier.clone();
        if let Some(last) = last {
            Rejection::unless_organisation(last.roots.fingerprint(), roots.fingerprint())?;
            Rejection::unless_onward("root", last.roots.version(), roots.version())?;
        }
        if let Some(last) = last.filter(|last| last.shares_online_key_with(&roots)) {
            verifier.remember(Some(last.timestamp.clone()), Some(last.snapshot.clone()));
        }
        let timestamp = verifier.timestamp(published.timestamp.as_ref(), expiry)?;
        let snapshot = verifier.snapshot(&timestamp, published.snapshot.as_ref(), expiry)?;
        let targets = verifier.targets(&snapshot, published.targets.as_ref(), expiry)?;

        let release = Release::of_targets(&targets)?;
        Rejection::unless_organisation(roots.fingerprint(), release.organisation)?;
        if release.root > roots.version() {
            return Err(Rejection::RootWithheld("release", release.root));
        }
        // TUF forgets versions with the online key. The floor stays until a root lowers it.
        let held = last.filter(|last| roots.keeps_floor_of(last.roots.version()));
        let held = held.map(|last| &last.release);
        let floor = held.map_or(0, |held| held.number);
        let floor = floor.max(roots.reach().lowest_release);
        let offered = release.number;
        if offered < floor {
            return Err(Rejection::BelowFloor { floor, offered });
        }
        if held.is_some_and(|held| held.number == offered && !held.offers_the_same_as(&release)) {
            return Err(Rejection::Forked(offered));
        }

        let Targets {
            header, targets, ..
        } = targets.into_inner();
        Ok(Self {
            roots,
            published,
            timestamp: timestamp.into_inner(),
            snapshot: snapshot.into_inner(),
            header,
            targets,
            release,
        })
    }

    /// Whether versions that the online key signed here still bind under `roots`.
    pub(super) fn shares_online_key_with(&self, roots: &RootChain) -> bool {
        roots.online_key_since <= self.roots.version()
    }

    /// Reads one of the release's manifests.
    pub fn manifest(&self, bytes: &[u8]) -> Result<Manifest, Rejection> {
        let target = self.targets.get(&target_name(Digest::of(bytes)));
        if !target.is_some_and(|target| target.matches(bytes)) {
            return Err(Rejection::Mixed("manifest"));
        }
        Ok(Manifest::parse_skipping_unknown_clients(bytes)?)
    }

    pub fn manifest_length(&self, manifest: Digest) -> Option<u64> {
        Some(self.targets.get(&target_name(manifest))?.length)
    }

    pub fn roots(&self) -> &RootChain {
        &self.roots
    }

    pub fn published(&self) -> &Published {
        &self.published
    }

    pub fn release(&self) -> &Release {
        &self.release
    }

    /// The targets' version and expiry. Signing a release again raises them and keeps its number.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// The version and expiry of the server's signatures.
    pub fn online_header(&self) -> &Header {
        &self.timestamp.header
    }

    /// When each signature lapses.
    pub fn expiries(&self) -> [(&'static str, jiff::Timestamp); 4] {
        [
            ("root", self.roots.root().header.expires),
            ("release", self.header.expires),
            ("snapshot", self.snapshot.header.expires),
            ("timestamp", self.timestamp.header.expires),
        ]
    }
}
