//! What a device and the server say to each other. docs/formats.md has the whole protocol.

mod parcel;
mod report;
mod server_url;
pub mod tls;
mod token;

use serde::{Deserialize, Serialize};

pub use parcel::{ParcelError, ParcelReader, parcel_blob_head, parcel_head};
pub use report::{DriftDuration, Event, Facts, Failure, Report, Status};
pub use server_url::ServerUrl;
pub use token::{BadToken, Purpose, Secret, Token};

use crate::tuf::{Document, PublicKey};
use crate::{DeviceId, Digest, Group, Os};

/// GET, with no credential: the root chain, as a JSON array.
pub const ROOTS: &str = "/v1/roots";
/// POST an [`Enrol`], with a token's secret. The reply is [`Enrolled`].
pub const ENROL: &str = "/v1/enroll";
/// GET with the query of a [`Held`], with the device's secret. The reply is 304, or a parcel of
/// an [`Update`] and the files that the held manifest lacks.
pub const UPDATE: &str = "/v1/update";
/// POST a signed [`Report`], with the device's secret. 204 means that it is stored.
pub const REPORT: &str = "/v1/report";

/// On a reply from [`UPDATE`]: the digest of the last [`Status`] that the server stored, so that a
/// device reports only when it has news, and again to a server that has lost it.
pub const STATUS_HEADER: &str = "policyseal-status";

/// The longest that the server holds a poll. Proxies commonly give up at 60 seconds.
pub const LONGEST_WAIT_SECONDS: u64 = 50;

/// Safe to repeat: the same key and credential use the token once.
#[derive(Debug, Serialize, Deserialize)]
pub struct Enrol {
    pub key: PublicKey,
    /// The [`Secret::digest`] of the secret that the device will present.
    pub credential: Digest,
    pub os: Os,
    pub hostname: String,
    /// Check the token and name the group, but record nothing.
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Enrolled {
    pub device: DeviceId,
    pub group: Group,
}

/// What a device already has.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Held {
    pub root: u64,
    /// The version of the last assignment seen. While it is current, there is no news.
    pub assignment: Option<u64>,
    pub targets: Option<Digest>,
    /// A manifest whose files are all in the cache.
    pub manifest: Option<Digest>,
}

/// The documents that a device lacks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Update {
    pub roots: Vec<Document>,
    pub timestamp: Document,
    pub snapshot: Document,
    pub targets: Option<Document>,
    pub assignment: Document,
    pub manifest: Option<Document>,
}

/// The body of a reply with a status of 400 or more.
#[derive(Debug, Serialize, Deserialize)]
pub struct Problem {
    pub code: String,
    pub message: String,
}

impl Held {
    /// The query for [`UPDATE`]. The server waits up to `wait` seconds for news.
    pub fn query(&self, wait: u64) -> String {
        let known = [
            self.assignment
                .map(|version| format!("&assignment={version}")),
            self.targets.map(|digest| format!("&targets={digest}")),
            self.manifest.map(|digest| format!("&manifest={digest}")),
        ];
        let known: String = known.into_iter().flatten().collect();
        format!("wait={wait}&root={}{known}", self.root)
    }
}
