use std::collections::BTreeMap;

use jiff::Timestamp;
use policyseal_shared::trust::{AuditHead, Predecessor, Published};
use policyseal_shared::tuf::Document;
use policyseal_shared::{Digest, Group};
use serde::{Deserialize, Serialize};

use super::{Plan, Role, Rollout};
use crate::time::{self, DAY};

/// GET an [`Overview`].
pub const OVERVIEW: &str = "/v1/overview";
/// GET every [`ReleaseEntry`], newest first. POST a parcel of an [`Upload`] and the new files,
/// for what was [`Submitted`].
pub const RELEASES: &str = "/v1/releases";
/// POST a list of hashes, for a parcel of the files, manifests and releases that have them.
pub const BLOBS: &str = "/v1/blobs";
/// POST a [`Group`], for the [`Export`] of its bundles.
pub const EXPORTS: &str = "/v1/exports";
/// GET with the query of [`Links`], for the exact text of the first of those audit entries.
pub const AUDIT_LINKS: &str = "/v1/audit-links";

/// The server's state. Only what is signed in it is believed, and only once verified.
#[derive(Serialize, Deserialize)]
pub struct Overview {
    pub user: String,
    pub role: Role,
    pub roots: Vec<Document>,
    pub published: Option<Published>,
    pub audit_head: AuditHead,
    /// Devices that are not revoked, by group.
    pub devices: BTreeMap<Group, usize>,
    /// None before the first release.
    pub rollout: Option<Rollout>,
    /// Newest first.
    pub aborted_releases: Vec<ReleaseEntry>,
    /// The newest release that any device says it has accepted.
    pub highest_reported: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct ReleaseEntry {
    pub number: u64,
    /// Of its targets document.
    pub sha256: Digest,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Links {
    pub after: u64,
    pub until: u64,
}

/// A root, a release or both, with the signatures so far. They land together or not at all.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Upload {
    pub root: Option<Document>,
    pub targets: Option<Document>,
    pub rollout: Plan,
    pub recovery: Option<Recovery>,
    /// For the audit entry of a new root. It is not signed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// What a profile knows and a restored server does not.
#[derive(Clone, Serialize, Deserialize)]
pub struct Recovery {
    pub roots: Vec<Document>,
    pub last_seen: Option<LastSeen>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct LastSeen {
    pub release: Predecessor,
    pub audit_head: AuditHead,
    pub online_version: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Submitted {
    /// With the release now in force, if there is one.
    Landed(Option<Published>),
    /// It waits for more signatures.
    Proposed,
}

#[derive(Serialize, Deserialize)]
pub struct Export {
    pub published: Published,
    pub assignment: Document,
}

impl LastSeen {
    /// An honest server's versions keep close to the clock. Past that, only a new online key helps.
    pub fn is_in_reach(&self, now: Timestamp) -> bool {
        self.online_version <= time::after(now, DAY).as_second().unsigned_abs()
    }
}
