//! What the server hands over, and where it lies in the zip.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use policyseal_shared::trust::{AuditHead, Predecessor};
use policyseal_shared::tuf::Document;
use policyseal_shared::{DeviceId, Digest, Group};
use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};

use crate::api::{AuditEntry, Standing};

pub const SEAL: &str = "seal.json";
pub const LOG: &str = "records/log.jsonl";
pub const DEVICES: &str = "records/devices.jsonl";
pub const REPORT: &str = "report.html";

/// The action of the log entry that says where the devices' history starts.
pub const PRUNE_ACTION: &str = "history.prune";
/// How far one replica's clock may be behind another's.
pub const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(1);

/// What the first line of a chain follows.
pub const ORIGIN: AuditHead = AuditHead {
    sequence: 0,
    hash: Digest([0; 32]),
};

pub fn root_file(version: usize) -> String {
    format!("records/roots/{version}.json")
}

/// The start of the retained history, if `entry` sets one.
pub fn parse_history_start(entry: &AuditEntry) -> Option<Timestamp> {
    let before = entry.detail.get("before");
    Timestamp::deserialize(before.filter(|_| entry.action == PRUNE_ACTION)?).ok()
}

/// Selects the tables and the report that are derived from the records.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "u64", into = "u64")]
pub enum FormatVersion {
    /// Written by policyseal 0.1.0. It is verified, and never written.
    V1 = 1,
    V2 = 2,
}

impl TryFrom<u64> for FormatVersion {
    type Error = String;

    fn try_from(number: u64) -> Result<Self, String> {
        match number {
            1 => Ok(Self::V1),
            2 => Ok(Self::V2),
            _ => Err(format!(
                "its format is {number}, and this version knows only formats 1 and 2; upgrade policyseal"
            )),
        }
    }
}

impl From<FormatVersion> for u64 {
    fn from(version: FormatVersion) -> Self {
        version as Self
    }
}

/// The records that are named by their own hash.
#[derive(Clone, Copy)]
pub enum Shelf {
    Releases,
    Manifests,
    Files,
}

impl Shelf {
    pub fn file(self, digest: Digest) -> String {
        match self {
            Self::Releases => format!("records/releases/{digest}.json"),
            Self::Manifests => format!("records/manifests/{digest}.json"),
            Self::Files => format!("records/files/{digest}"),
        }
    }
}

/// The server's statement, under its online key, that these records are all that it has.
#[derive(Clone, Serialize, Deserialize)]
pub struct Seal {
    pub format: FormatVersion,
    pub organisation: Digest,
    pub taken: Timestamp,
    pub by: String,
    /// The version of the program that asked, which words the report and the diffs.
    pub tool: String,
    pub from: Option<Timestamp>,
    /// Inclusive, as is `from`, and never after `taken`.
    pub to: Timestamp,
    /// The server's count of its changes. Times alone cannot order two within a second.
    pub change: u64,
    /// Format 1 only. Up to this entry, the log's changes of devices came before the period's end,
    /// though a clock that ran ahead dated some after it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub late_entry: Option<u64>,
    /// Whether the dates of the period's records contradict the order in which they were stored.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_clock_jump: bool,
    /// The newest release.
    pub release: Option<Predecessor>,
    /// The roots, the log and the devices.
    pub files: BTreeMap<String, Sealed>,
}

/// A file of lines.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Sealed {
    pub length: u64,
    pub sha256: Digest,
    pub lines: u64,
    /// The hash of the last line, without its end.
    pub head: Digest,
}

/// A line of [`DEVICES`]: one change of one device. They are in the order of ids, then of changes.
#[derive(Serialize, Deserialize)]
pub struct Moment {
    pub sequence: u64,
    /// The hash of the line before.
    pub previous: Digest,
    pub device: DeviceId,
    pub change: u64,
    /// By the server's clock.
    pub at: Timestamp,
    /// What the clock showed, if a jump made that contradict the device's other records.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recorded_at: Option<Timestamp>,
    /// From now on, if that has changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<State>,
    /// Under the device's own key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub report: Option<Document>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct State {
    pub group: Group,
    pub release: Option<u64>,
    pub verdict: Standing,
    pub last_seen: Timestamp,
}

/// Takes the measure of a file, a line at a time.
pub struct Tally {
    whole: Context,
    length: u64,
    pub head: AuditHead,
}

impl Seal {
    /// The `_type` of its envelope.
    pub const TYPE: &str = "evidence";

    pub fn is_format_1(&self) -> bool {
        self.format == FormatVersion::V1
    }

    pub fn start(&self) -> Timestamp {
        self.from.unwrap_or(Timestamp::MIN)
    }

    /// A period that ends at the export has every record, even one dated by a clock that ran ahead.
    pub fn end(&self) -> Timestamp {
        match self.to == self.taken {
            true => Timestamp::MAX,
            false => self.to,
        }
    }

    pub fn covers(&self, time: Timestamp) -> bool {
        (self.start()..=self.end()).contains(&time)
    }

    /// Whether something that lasted from `start` until `end` reaches into the period.
    pub fn overlaps(&self, start: Timestamp, end: Option<Timestamp>) -> bool {
        start <= self.end() && end.is_none_or(|end| end >= self.start())
    }
}

impl Default for Tally {
    fn default() -> Self {
        Self {
            whole: Context::new(&SHA256),
            length: 0,
            head: ORIGIN,
        }
    }
}

impl Tally {
    /// `line` is without its end.
    pub fn add(&mut self, line: &[u8]) {
        self.whole.update(line);
        self.whole.update(b"\n");
        self.length += line.len() as u64 + 1;
        self.head = AuditHead {
            sequence: self.head.sequence + 1,
            hash: Digest::of(line),
        };
    }

    pub fn finish(self) -> Sealed {
        let mut sha256 = ORIGIN.hash;
        sha256.0.copy_from_slice(self.whole.finish().as_ref());
        Sealed {
            length: self.length,
            sha256,
            lines: self.head.sequence,
            head: self.head.hash,
        }
    }
}
