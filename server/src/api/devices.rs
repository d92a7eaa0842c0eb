mod findings;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use jiff::Timestamp;
use jiff::civil::Date;
use policyseal_shared::verdict::{Finding, Verdict};
use policyseal_shared::wire::{Event, Facts, Status};
use policyseal_shared::{DeviceId, Group, Os, clients};
use serde::{Deserialize, Serialize};

pub use self::findings::{FindingCodes, OVER_QUOTA, UPDATE_FAILED, WarningCount};

/// GET a [`DevicePage`], with a [`DeviceQuery`].
pub const DEVICES: &str = "/v1/devices";
/// GET a [`DeviceDetail`], with a [`DetailQuery`].
pub const DEVICE_DETAIL: &str = "/v1/devices/detail";
/// POST a [`DeviceOrder`], for the [`DeviceRecord`]s after it.
pub const DEVICE_ACTIONS: &str = "/v1/devices/actions";
/// GET every [`Count`], with a [`CensusQuery`].
pub const CENSUS: &str = "/v1/devices/census";
/// GET every [`WarningCount`], with a [`CensusQuery`]. It is `null` for a day that has been pruned.
pub const WARNINGS: &str = "/v1/devices/warnings";
/// GET a [`Day`] for each day of a [`TrendQuery`].
pub const TREND: &str = "/v1/devices/trend";
/// GET a [`Kind`] for each set of devices that a policy would treat alike.
pub const TRAITS: &str = "/v1/devices/traits";

/// The most devices in a page, or in one order.
pub const DEVICES_AT_ONCE: usize = 5_000;

/// The verdict that a device last reported, or what the server knows better.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
pub enum Standing {
    Compliant,
    // It last reported `compliant`, but for the bundle of a group that it is not in.
    Pending,
    Stale,
    Shadowed,
    Drifted,
    Untrusted,
    Unmanaged,
    Silent,
    Revoked,
    AgedOut,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DeviceQuery {
    /// With the group, release and verdict that each had then.
    pub at: Option<Timestamp>,
    pub group: Option<Group>,
    pub os: Option<Os>,
    pub verdict: Option<Standing>,
    pub release: Option<u64>,
    /// Only those with a warning of this code.
    pub warning: Option<String>,
    /// Only those with any warning.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub warnings: bool,
    /// Only those that last reported exactly this version of the agent.
    pub agent_version: Option<String>,
    /// In any letter case: part of a host name, serial number or group, the start of an id, or a
    /// whole system, verdict, finding code or "release N".
    pub search: Option<String>,
    pub seen_before: Option<Timestamp>,
    /// Only those that report trouble with a release.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub failing: bool,
    /// Only those with the serial number of an earlier device that is still enrolled.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub review: bool,
    /// Revoked and aged-out devices too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub all: bool,
    /// The `next` of the page before.
    pub after: Option<String>,
    pub limit: Option<usize>,
}

/// In the order of host names.
#[derive(Serialize, Deserialize)]
pub struct DevicePage {
    pub devices: Vec<DeviceRecord>,
    pub next: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct DeviceRecord {
    pub id: DeviceId,
    pub hostname: String,
    pub group: Group,
    pub os: Os,
    pub release: Option<u64>,
    pub verdict: Standing,
    pub last_seen: Timestamp,
    pub enrolled: Timestamp,
    /// The id of the token that it enrolled with.
    pub token: String,
    pub short_lived: bool,
    pub serial: Option<String>,
    /// An earlier device with the same serial number. That is this device's word, and grants nothing.
    pub replaces: Option<DeviceId>,
    /// Its trouble with the last release that it was offered.
    pub failure: Option<String>,
    pub warnings: FindingCodes,
    /// The codes of the findings that made its last report worse than `compliant`.
    pub causes: FindingCodes,
    /// `None` until its first report.
    pub agent_version: Option<String>,
    /// The reports that exceeded its storage quota and were not stored, and the events in them.
    pub dropped_reports: u64,
    pub dropped_events: u64,
}

#[derive(Serialize, Deserialize)]
pub struct DetailQuery {
    /// An id or its start, a host name or a serial number.
    pub name: String,
    /// How many changes, and how many events, to show.
    pub limit: usize,
}

#[derive(Serialize, Deserialize)]
pub struct DeviceDetail {
    #[serde(flatten)]
    pub record: DeviceRecord,
    /// The release that it should hold.
    pub assigned: Option<u64>,
    /// From its last report.
    pub status: Option<Status>,
    /// The record that it `replaces`, and those that replace it.
    pub linked: Vec<DeviceRecord>,
    /// Newest first, as are the events.
    pub history: Vec<Period>,
    pub events: Vec<Event>,
}

/// How a device stood from one change until its next.
#[derive(Serialize, Deserialize)]
pub struct Period {
    pub from: Timestamp,
    pub group: Group,
    pub release: Option<u64>,
    pub verdict: Standing,
    /// As of `from`. For a silent period, this is where the gap in the evidence begins.
    pub last_seen: Timestamp,
    pub warnings: FindingCodes,
    pub causes: FindingCodes,
    /// The worst few findings of the report that began the period, if a report did.
    pub findings: Vec<Finding>,
}

/// Carried out on all of the devices, or on none.
#[derive(Serialize, Deserialize)]
pub struct DeviceOrder {
    /// Each as in a [`DetailQuery`].
    pub names: Vec<String>,
    pub action: DeviceAction,
    pub reason: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DeviceAction {
    Move(Group),
    Revoke,
    /// It only shares a serial number with the device that it seemed to replace.
    Unlink,
}

#[derive(Default, Serialize, Deserialize)]
pub struct CensusQuery {
    /// At the end of this day in UTC, and otherwise now.
    pub day: Option<Date>,
}

impl CensusQuery {
    pub fn get_end_of_day(&self) -> Option<Timestamp> {
        jiff::tz::Offset::UTC
            .to_timestamp(self.day?.at(23, 59, 59, 0))
            .ok()
    }
}

/// Revoked and aged-out devices are in no count.
#[derive(Serialize, Deserialize)]
pub struct Count {
    pub group: Group,
    pub os: Os,
    pub verdict: Standing,
    pub devices: u64,
}

#[derive(Serialize, Deserialize)]
pub struct TrendQuery {
    /// How many days, up to and including today.
    pub days: u16,
    pub group: Option<Group>,
    pub os: Option<Os>,
}

#[derive(Serialize, Deserialize)]
pub struct Day {
    pub day: Date,
    pub verdicts: BTreeMap<Standing, u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Kind {
    pub group: Group,
    pub os: Os,
    pub traits: Traits,
    pub devices: usize,
}

/// The facts about a machine that decide whether its client starts under a policy.
#[derive(Default, Serialize, Deserialize)]
pub struct Traits {
    pub clients: BTreeMap<String, BTreeSet<String>>,
    pub lacks: BTreeSet<String>,
    /// `None` for a device that has never reported.
    pub agent_version: Option<String>,
}

impl DeviceRecord {
    /// Its place in a list, as one word that is safe to paste into a shell.
    pub fn cursor(&self) -> String {
        format!("{}.{}", self.id, BASE64.encode(&self.hostname))
    }
}

/// The id and the host name in a [`DeviceRecord::cursor`].
pub fn read_cursor(cursor: &str) -> Option<(DeviceId, String)> {
    let (id, hostname) = cursor.split_once('.')?;
    let hostname = String::from_utf8(BASE64.decode(hostname).ok()?).ok()?;
    Some((id.parse().ok()?, hostname))
}

impl Traits {
    /// Cut down, so that no device can swell the reply that every publisher must read.
    pub fn of(facts: &Facts) -> Self {
        let few = |words: &BTreeSet<String>| {
            words
                .iter()
                .filter(|word| word.len() <= 32)
                .take(16)
                .cloned()
                .collect()
        };
        let known = facts
            .clients
            .iter()
            .filter(|(name, _)| clients::named(name).is_some());
        Self {
            clients: known
                .map(|(name, versions)| (name.clone(), few(versions)))
                .collect(),
            lacks: few(&facts.lacks),
            agent_version: Some(facts.agent_version.chars().take(32).collect()),
        }
    }
}

impl Standing {
    /// Those of enrolled devices, which are the ones that are counted.
    pub const ENROLLED: [Self; 8] = [
        Self::Compliant,
        Self::Pending,
        Self::Stale,
        Self::Shadowed,
        Self::Drifted,
        Self::Untrusted,
        Self::Unmanaged,
        Self::Silent,
    ];

    /// The standing of a device in `group` that last reported `verdict` about the bundle of
    /// `reported_group`. Only `compliant` is withheld, so that a move cannot hide a problem.
    pub fn of_report(verdict: Verdict, reported_group: Option<&Group>, group: &Group) -> Self {
        match verdict {
            Verdict::Compliant if reported_group != Some(group) => Self::Pending,
            verdict => verdict.into(),
        }
    }

    pub fn has_ended(self) -> bool {
        matches!(self, Self::Revoked | Self::AgedOut)
    }
}

impl From<Verdict> for Standing {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Unmanaged => Self::Unmanaged,
            Verdict::Untrusted => Self::Untrusted,
            Verdict::Drifted => Self::Drifted,
            Verdict::Shadowed => Self::Shadowed,
            Verdict::Stale => Self::Stale,
            Verdict::Compliant => Self::Compliant,
        }
    }
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
