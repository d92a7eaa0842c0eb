//! What a device says about itself, under its own key.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::json::{self, Format};
use crate::tuf::{Document, Envelope, PublicKey, SecretKey};
use crate::verdict::{Finding, Verdict};
use crate::{DeviceId, Digest, Group, Os, Rejection};

const NAME: &str = "report";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub format: Format<1>,
    pub organisation: Digest,
    pub device: DeviceId,
    /// By the device's clock.
    pub at: Timestamp,
    pub status: Status,
    pub events: Vec<Event>,
}

/// The state of a device. It holds no time, so it stays equal until something changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    pub verdict: Verdict,
    /// The release whose bundle the device holds.
    pub release: Option<u64>,
    /// The newest release that it has accepted.
    pub floor: Option<u64>,
    pub group: Option<Group>,
    pub manifest: Option<Digest>,
    pub findings: Vec<Finding>,
    pub failure: Option<Failure>,
    pub facts: Facts,
}

/// An update that the device was offered, and refused or could not install.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub message: String,
    /// The release that the offered bundle comes from, numbered like [`Status::release`]. `None` if
    /// the offer is unreadable, or the agent is 0.1.0, whose status must keep its digest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release: Option<u64>,
    /// The file or directory that could not be written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Facts {
    pub hostname: String,
    pub serial: Option<String>,
    pub os: Os,
    pub os_version: Option<String>,
    pub agent_version: String,
    /// The versions found of each client, by its name in bundles.
    pub clients: BTreeMap<String, BTreeSet<String>>,
    /// What a policy may need and this machine lacks, such as `sandbox`.
    pub lacks: BTreeSet<String>,
}

/// Something that happened on a device, such as a drift and its repair.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    /// Random. The server stores each id once, so a report can be sent again.
    pub id: String,
    pub code: String,
    pub path: String,
    pub detail: String,
    pub detected: Timestamp,
    pub repaired: Option<Timestamp>,
    /// For a drift: the last time that `path` is known to have been intact. The change happened
    /// between this time and `detected`. `None` if that is unknown, as with a 0.1.0 agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_intact: Option<Timestamp>,
}

/// How long a drift lasted. Detection can come days after the change, so the time from detection
/// to repair is not the answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DriftDuration {
    /// It was repaired, and lasted no longer than this.
    AtMost(SignedDuration),
    /// It was repaired, and its start is unknown.
    Unknown,
    /// The repair failed. A later repair is a separate event with the same `path` and `detected`.
    Unrepaired,
}

impl Event {
    /// The codes of events that record a change to a managed file or directory.
    pub const DRIFT_CODES: [&str; 6] = [
        "missing",
        "modified",
        "replaced",
        "wrong-owner",
        "wrong-mode",
        "intruder",
    ];

    /// `None` if the event is neither a drift nor a repair.
    pub fn get_drift_duration(&self) -> Option<DriftDuration> {
        let Some(repaired) = self.repaired else {
            let is_drift = Self::DRIFT_CODES.contains(&self.code.as_str());
            return is_drift.then_some(DriftDuration::Unrepaired);
        };
        // Times that are out of order come from a clock that was set back.
        let start = self.last_intact.filter(|&start| start <= repaired);
        Some(start.map_or(DriftDuration::Unknown, |start| {
            DriftDuration::AtMost(repaired.duration_since(start))
        }))
    }
}

impl fmt::Display for DriftDuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let duration = match self {
            Self::AtMost(duration) => duration,
            Self::Unknown => return f.write_str("repaired, changed for an unknown time"),
            Self::Unrepaired => return f.write_str("not repaired"),
        };
        // Rounded up, because it is an upper bound.
        let milliseconds = duration.as_nanos().unsigned_abs().div_ceil(1_000_000);
        let units = [
            (86_400_000, "days"),
            (3_600_000, "hours"),
            (60_000, "minutes"),
            (1000, "seconds"),
        ];
        let unit = units.into_iter().find(|(size, _)| milliseconds >= 2 * size);
        let (size, name) = unit.unwrap_or((1, "ms"));
        let count = milliseconds.div_ceil(size).max(1);
        write!(f, "repaired, changed for at most {count} {name}")
    }
}

impl Report {
    pub fn sign(&self, key: &SecretKey) -> Result<Document, Rejection> {
        Ok(Envelope::new(NAME, self)?.signed_with(key).to_document())
    }

    /// Reads a report that the device with `key` signed about itself.
    pub fn verify(bytes: &[u8], key: &PublicKey, organisation: Digest) -> Result<Self, Rejection> {
        let envelope = Envelope::parse(NAME, bytes)?;
        if !envelope.is_signed_by(&key.id(), key) {
            let (name, valid, needed) = (NAME, 0, 1);
            return Err(Rejection::Unsigned {
                name,
                valid,
                needed,
            });
        }
        let report: Self = envelope.record()?;
        Rejection::unless_organisation(organisation, report.organisation)?;
        if DeviceId::of(key) != Some(report.device) {
            return Err(Rejection::OtherDevice(NAME));
        }
        Ok(report)
    }
}

impl Status {
    pub fn digest(&self) -> Digest {
        Digest::of(json::to_string(self))
    }
}
