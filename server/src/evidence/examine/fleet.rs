//! What is kept of the devices once each has passed: counts, and a few examples for the report.

use std::collections::{BTreeMap, BTreeSet};

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use policyseal_shared::text::count;
use policyseal_shared::wire::{DriftDuration, Event};
use policyseal_shared::{DeviceId, Digest, Group, Os};

use super::cells;
use super::episodes::EpisodeSummary;
use super::table::Layout;
use crate::api::{FindingCodes, Standing};
use crate::evidence::records::{Seal, State};
use crate::spreadsheet::cell;
use crate::store::devices::label;

/// Of devices and of events, in the report.
const EXAMPLES: usize = 50;
const MOST_YEARS: i16 = 30;

pub type Counts = BTreeMap<Standing, u64>;

pub struct Fleet {
    /// At the end of the period.
    pub groups: BTreeMap<Group, Counts>,
    pub episodes: EpisodeSummary,
    /// For format 1, the first of those that are enrolled and not compliant: worst first, then longest so.
    pub lagging: Vec<Machine>,
    /// How many hold files that are in no release of that number.
    pub unreleased: u64,
    /// Those that a device held during the period, however old.
    pub releases: BTreeSet<u64>,
    pub reports: u64,
    /// In format 1, records that are dated after the period, though a record within it came later.
    pub late: u64,
    /// Whether a device has a record that is dated before its predecessor.
    pub has_unordered_dates: bool,
    /// How many times a device was silent.
    pub gaps: u64,
    pub events: u64,
    pub repaired: u64,
    /// Drifts that the agent could not repair when it detected them.
    pub unrepaired: u64,
    pub slowest_repair_seconds: i64,
    /// The newest, with those that were not repaired taking precedence.
    pub incidents: BTreeSet<Incident>,
    days: (Date, Date),
    shifts: BTreeMap<(Date, Standing), i64>,
}

/// A device at the end of the period.
pub struct Machine {
    pub id: DeviceId,
    pub hostname: String,
    pub serial: String,
    pub os: Os,
    pub enrolled: Timestamp,
    /// None if its verdict is older than the period, since the records do not say by how much.
    pub since: Option<Timestamp>,
    pub state: State,
    pub manifest: Option<Digest>,
    pub is_released: Option<bool>,
    pub warnings: FindingCodes,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Incident {
    /// Always false in format 1.
    pub is_unrepaired: bool,
    /// By the server's clock, so that no device can push the others out of the list for good.
    received: Timestamp,
    pub detected: Timestamp,
    pub hostname: String,
    pub code: String,
    pub path: String,
    pub repaired: Option<Timestamp>,
    /// For a drift: whether it was repaired, and how long it may have lasted.
    pub outcome: String,
}

impl Fleet {
    /// What a reader must know if the server's clock was once wrong.
    pub fn clock_caution(&self, seal: &Seal) -> Option<String> {
        if !seal.is_format_1() {
            let caution = "The server's clock once ran ahead or fell back, so some of the devices' records have wrong dates. \
                Each state counts from the earliest date of itself and the device's later states; see recorded_at in tables/history.csv.";
            return seal.has_clock_jump.then(|| caution.into());
        }
        let late = count(
            usize::try_from(self.late).ok().filter(|&it| it > 0)?,
            "record",
        );
        Some(format!(
            "The server's clock once ran ahead or fell back: the devices' history includes {late} dated after the period. \
             If it fell back, the state at the end shows changes that were made later; see tables/history.csv."
        ))
    }

    /// In the order of the tables' columns. Format 1 has the first seven.
    pub const VERDICTS: [Standing; 8] = {
        use Standing::{
            Compliant, Drifted, Pending, Shadowed, Silent, Stale, Unmanaged, Untrusted,
        };
        [
            Compliant, Stale, Shadowed, Drifted, Untrusted, Unmanaged, Silent, Pending,
        ]
    };
    #[rustfmt::skip]
    pub(super) const DAYS: Layout<9> = Layout::new("days", [
        "day", "compliant", "stale", "shadowed", "drifted", "untrusted", "unmanaged", "silent", "pending",
    ]).with_format_1_columns(8);

    pub(super) fn during(seal: &Seal, began: Option<Timestamp>) -> Self {
        let last = date(seal.to);
        let first = date(began.max(seal.from).unwrap_or(seal.to));
        Self {
            groups: BTreeMap::new(),
            episodes: EpisodeSummary::default(),
            lagging: Vec::new(),
            unreleased: 0,
            releases: BTreeSet::new(),
            reports: 0,
            late: 0,
            has_unordered_dates: false,
            unrepaired: 0,
            gaps: 0,
            events: 0,
            repaired: 0,
            slowest_repair_seconds: 0,
            incidents: BTreeSet::new(),
            days: (first.max(last.saturating_sub(MOST_YEARS.years())), last),
            shifts: BTreeMap::new(),
        }
    }

    pub(super) fn add_period(
        &mut self,
        from: Timestamp,
        until: Option<Timestamp>,
        verdict: Standing,
    ) {
        for (at, by) in [(from, 1)].into_iter().chain(until.map(|at| (at, -1))) {
            *self
                .shifts
                .entry((date(at).max(self.days.0).min(self.days.1), verdict))
                .or_default() += by;
        }
    }

    pub(super) fn add_machine(&mut self, machine: Machine) {
        let State { group, verdict, .. } = &machine.state;
        let counts = self.groups.entry(group.clone()).or_default();
        *counts.entry(*verdict).or_default() += 1;
        self.unreleased += u64::from(machine.is_released == Some(false));
        if *verdict != Standing::Compliant && !verdict.has_ended() {
            let place = self
                .lagging
                .partition_point(|it| it.rank() <= machine.rank());
            self.lagging.insert(place, machine);
            self.lagging.truncate(EXAMPLES);
        }
    }

    pub(super) fn add_incident(&mut self, incident: Incident) {
        self.events += 1;
        self.unrepaired += u64::from(incident.is_unrepaired);
        if let Some(repaired) = incident.repaired {
            let seconds = repaired.duration_since(incident.detected).as_secs();
            self.repaired += 1;
            self.slowest_repair_seconds = self.slowest_repair_seconds.max(seconds);
        }
        self.incidents.insert(incident);
        if self.incidents.len() > EXAMPLES {
            self.incidents.pop_first();
        }
    }

    /// The devices with each of [`Self::VERDICTS`] at the end of each day.
    pub fn days(&self) -> impl Iterator<Item = (Date, [u64; 8])> {
        let (first, last) = self.days;
        let days = first.series(1.day()).take_while(move |day| *day <= last);
        days.scan([0_u64; 8], |counts, day| {
            for (count, verdict) in counts.iter_mut().zip(Self::VERDICTS) {
                let shift = self.shifts.get(&(day, verdict));
                *count = count.saturating_add_signed(shift.copied().unwrap_or(0));
            }
            Some((day, *counts))
        })
    }

    pub(super) fn day_rows(&self) -> impl Iterator<Item = [String; 9]> {
        (self.days()).map(|(day, [a, b, c, d, e, f, g, h])| cells![day, a, b, c, d, e, f, g, h])
    }

    /// Over all groups, at the end of the period.
    pub fn count(&self, is_counted: impl Fn(Standing) -> bool) -> u64 {
        let counts = self.groups.values().flatten();
        counts
            .filter(|(it, _)| is_counted(**it))
            .map(|(_, count)| count)
            .sum()
    }
}

impl Machine {
    #[rustfmt::skip]
    pub(super) const TABLE: Layout<13> = Layout::new("devices", [
        "device", "hostname", "serial", "os", "group", "release", "verdict", "since", "last_seen",
        "enrolled", "manifest", "manifest_released", "warnings",
    ]).with_format_1_columns(12);

    /// Only for a silent device does the history say when it was last seen.
    pub fn last_seen(&self) -> Option<Timestamp> {
        (self.state.verdict == Standing::Silent).then_some(self.state.last_seen)
    }

    pub(super) fn cells(&self) -> [String; 13] {
        cells![
            self.id,
            self.hostname,
            self.serial,
            self.os,
            self.state.group,
            cell(self.state.release),
            self.state.verdict,
            cell(self.since),
            cell(self.last_seen()),
            self.enrolled,
            cell(self.manifest),
            cell(self.is_released),
            self.warnings,
        ]
    }

    fn rank(&self) -> impl Ord {
        let verdict = self.state.verdict;
        (
            verdict == Standing::Silent,
            std::cmp::Reverse(verdict),
            self.last_seen().or(self.since),
        )
    }
}

impl Incident {
    pub(super) fn of(received: Timestamp, hostname: String, event: &Event, seal: &Seal) -> Self {
        let duration = event.get_drift_duration().filter(|_| !seal.is_format_1());
        Self {
            is_unrepaired: duration == Some(DriftDuration::Unrepaired),
            outcome: cell(duration),
            received,
            detected: event.detected,
            hostname,
            code: label(&event.code),
            path: label(&event.path),
            repaired: event.repaired,
        }
    }
}

fn date(time: Timestamp) -> Date {
    TimeZone::UTC.to_datetime(time).date()
}
