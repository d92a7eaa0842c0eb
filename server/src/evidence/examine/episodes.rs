//! The intervals in which a device was not compliant, or had a warning.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use policyseal_shared::verdict::{Finding, Verdict};
use policyseal_shared::wire::Status;
use policyseal_shared::{DeviceId, Group};

use super::cells;
use super::table::Layout;
use crate::api::{Standing, UPDATE_FAILED};
use crate::evidence::records::State;
use crate::spreadsheet::cell;
use crate::store::devices::label;
use crate::time;

#[rustfmt::skip]
pub(super) const NONCOMPLIANCE: Layout<9> = Layout::new("noncompliance", [
    "device", "hostname", "serial", "group", "verdict", "from", "until", "next_verdict", "cause",
]).with_format_1_columns(0);
#[rustfmt::skip]
pub(super) const WARNINGS: Layout<8> = Layout::new("warnings", [
    "device", "hostname", "serial", "group", "code", "from", "until", "cause",
]).with_format_1_columns(0);

const NOT_REPORTED: &str = "It had enrolled, and not yet reported";
/// A device chooses its findings, so an episode keeps no more than this many.
const MAX_CAUSES: usize = 8;
/// A first report, or the report after a move, that arrives within this time is routine.
const ROUTINE_DELAY: SignedDuration = SignedDuration::from_hours(1);

/// An interval in which one condition held for a device in one group.
pub struct Episode {
    pub device: DeviceId,
    pub hostname: String,
    pub serial: String,
    pub group: Group,
    pub condition: Condition,
    /// `None` if it began before the period, since the records do not say how long before.
    pub from: Option<Timestamp>,
    /// `None` if it still held at the end of the period.
    pub until: Option<Timestamp>,
    /// The device's verdict from `until` on.
    pub next_verdict: Option<Standing>,
    pub causes: Vec<Cause>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Condition {
    Verdict(Standing),
    /// With the finding's code.
    Warning(String),
}

/// A finding. The server's own explanations have only a message.
#[derive(Default, PartialEq)]
pub struct Cause {
    pub code: String,
    pub path: String,
    pub message: String,
}

/// A device after one of its records.
pub(super) struct Observation<'a> {
    pub device: DeviceId,
    pub hostname: String,
    pub serial: String,
    pub state: &'a State,
    pub status: Option<&'a Status>,
    /// `None` before the period.
    pub at: Option<Timestamp>,
}

/// The open episodes of one device.
#[derive(Default)]
pub(super) struct EpisodeTracker(BTreeMap<Condition, Episode>);

impl EpisodeTracker {
    /// Returns the episodes that end with `observation`.
    pub fn add_observation(&mut self, observation: &Observation) -> Vec<Episode> {
        let Observation { state, at, .. } = *observation;
        if at.is_none() {
            self.0.clear();
        }
        let conditions = list_conditions(state, observation.status);
        let has_ended = |condition: &Condition, episode: &mut Episode| {
            !conditions.contains_key(condition) || episode.group != state.group
        };
        let close = |(_, episode)| Episode {
            until: at,
            next_verdict: Some(state.verdict),
            ..episode
        };
        let closed = Vec::from_iter(self.0.extract_if(.., has_ended).map(close));
        for (condition, causes) in conditions {
            let episode = self.0.entry(condition.clone()).or_insert_with(|| Episode {
                device: observation.device,
                hostname: String::new(),
                serial: String::new(),
                group: state.group.clone(),
                condition,
                from: at,
                until: None,
                next_verdict: None,
                causes: Vec::new(),
            });
            episode.hostname.clone_from(&observation.hostname);
            episode.serial.clone_from(&observation.serial);
            for cause in causes {
                if episode.causes.len() < MAX_CAUSES && !episode.causes.contains(&cause) {
                    episode.causes.push(cause);
                }
            }
        }
        closed
    }

    /// Returns the episodes that still hold at the end of the period.
    pub fn into_open_episodes(self) -> impl Iterator<Item = Episode> {
        self.0.into_values()
    }
}

fn list_conditions(state: &State, status: Option<&Status>) -> BTreeMap<Condition, Vec<Cause>> {
    let mut conditions = BTreeMap::<_, Vec<_>>::new();
    if state.verdict.has_ended() {
        return conditions;
    }
    let findings = status.map_or(&[][..], |status| &status.findings);
    for finding in findings
        .iter()
        .filter(|it| it.verdict == Verdict::Compliant)
    {
        let causes = conditions.entry(Condition::Warning(label(&finding.code)));
        causes.or_default().push(Cause::from_finding(finding));
    }
    if let Some(failure) = status.and_then(|status| status.failure.as_ref()) {
        let causes = conditions.entry(Condition::Warning(UPDATE_FAILED.into()));
        causes
            .or_default()
            .push(Cause::from_message(&failure.message));
    }
    if state.verdict != Standing::Compliant {
        conditions.insert(
            Condition::Verdict(state.verdict),
            list_causes(state, status),
        );
    }
    conditions
}

fn list_causes(state: &State, status: Option<&Status>) -> Vec<Cause> {
    let message = match (state.verdict, status) {
        (Standing::Silent, _) => format!("No check-in after {}", time::show(state.last_seen)),
        (Standing::Pending, _) => format!("It had not reported the policy of {}", state.group),
        (_, None) => NOT_REPORTED.into(),
        (_, Some(status)) => {
            let mut findings = Vec::from_iter(&status.findings);
            findings.retain(|finding| finding.verdict != Verdict::Compliant);
            findings.sort_by_key(|finding| finding.verdict);
            let failure = status
                .failure
                .iter()
                .map(|it| Cause::from_message(&it.message));
            let causes = findings.into_iter().map(Cause::from_finding);
            return causes.chain(failure).collect();
        }
    };
    vec![Cause::from_message(&message)]
}

impl Cause {
    fn from_finding(finding: &Finding) -> Self {
        Self {
            code: label(&finding.code),
            path: label(&finding.path),
            ..Self::from_message(&finding.message)
        }
    }

    fn from_message(message: &str) -> Self {
        Self {
            message: message.chars().take(500).collect(),
            ..Self::default()
        }
    }

    fn format_text(&self) -> String {
        let mut parts = vec![&*self.code, &self.path, &self.message];
        parts.retain(|part| !part.is_empty());
        parts.join(": ")
    }
}

impl Episode {
    /// Whether it is the wait for a report after an enrolment or a move.
    fn is_waiting(&self) -> bool {
        match self.condition {
            Condition::Verdict(Standing::Pending) => true,
            Condition::Verdict(Standing::Unmanaged) => {
                matches!(&self.causes[..], [cause] if cause.message == NOT_REPORTED)
            }
            _ => false,
        }
    }

    fn is_routine(&self) -> bool {
        let interval = self.from.zip(self.until);
        self.is_waiting()
            && interval.is_some_and(|(from, until)| until.duration_since(from) <= ROUTINE_DELAY)
    }

    /// Reported problems come before waits and silence, the worst first, and then the oldest.
    pub(super) fn get_rank(&self) -> impl Ord + use<> {
        let is_silent = self.condition == Condition::Verdict(Standing::Silent);
        (
            is_silent,
            self.is_waiting(),
            Reverse(self.condition.clone()),
            self.from,
        )
    }

    pub(super) fn to_noncompliance_row(&self, verdict: Standing) -> [String; 9] {
        cells![
            self.device,
            self.hostname,
            self.serial,
            self.group,
            verdict,
            cell(self.from),
            cell(self.until),
            cell(self.next_verdict),
            self.format_causes(),
        ]
    }

    pub(super) fn to_warning_row(&self, code: &str) -> [String; 8] {
        cells![
            self.device,
            self.hostname,
            self.serial,
            self.group,
            code,
            cell(self.from),
            cell(self.until),
            self.format_causes(),
        ]
    }

    fn format_causes(&self) -> String {
        Vec::from_iter(self.causes.iter().map(Cause::format_text)).join(" | ")
    }
}

/// The episodes that the report lists. The tables have them all.
#[derive(Default)]
pub struct EpisodeList {
    /// In the order of [`Episode::get_rank`], once [`Self::sort_and_truncate`] has run.
    pub episodes: Vec<Episode>,
    pub total_count: u64,
}

impl EpisodeList {
    const MAX_LENGTH: usize = 2_000;

    pub(super) fn add_episode(&mut self, episode: Episode) {
        self.total_count += 1;
        self.episodes.push(episode);
        if self.episodes.len() >= 2 * Self::MAX_LENGTH {
            self.sort_and_truncate();
        }
    }

    pub(super) fn sort_and_truncate(&mut self) {
        self.episodes.sort_by_cached_key(Episode::get_rank);
        self.episodes.truncate(Self::MAX_LENGTH);
    }
}

/// What the report says of all the episodes of the period.
#[derive(Default)]
pub struct EpisodeSummary {
    /// Verdicts that still held at the end of the period.
    pub ongoing: EpisodeList,
    /// Verdicts that ended within the period, apart from routine ones.
    pub ended: EpisodeList,
    pub routine_count: u64,
    /// The devices in `ongoing` or `ended`.
    pub affected_devices: DeviceCounter,
    pub warnings: EpisodeList,
    /// For each code: the devices that had it during the period, and those that had it at the end.
    pub warned_devices: BTreeMap<String, [DeviceCounter; 2]>,
}

/// Counts distinct devices, given that the episodes of each device are consecutive.
#[derive(Default)]
pub struct DeviceCounter {
    pub count: u64,
    last_device: Option<DeviceId>,
}

impl DeviceCounter {
    fn add_device(&mut self, device: DeviceId) {
        self.count += u64::from(self.last_device.replace(device) != Some(device));
    }
}

impl EpisodeSummary {
    /// Devices choose their codes. Any further ones are counted as `other`.
    const MAX_CODES: usize = 100;

    pub(super) fn add_episode(&mut self, episode: Episode) {
        let is_ongoing = episode.until.is_none();
        if let Condition::Warning(code) = &episode.condition {
            let has_room = self.warned_devices.len() < Self::MAX_CODES;
            let is_counted = has_room || self.warned_devices.contains_key(code);
            let code = if is_counted { code } else { "other" };
            let [during, at_end] = self.warned_devices.entry(code.into()).or_default();
            during.add_device(episode.device);
            if is_ongoing {
                at_end.add_device(episode.device);
            }
            self.warnings.add_episode(episode);
        } else if episode.is_routine() {
            self.routine_count += 1;
        } else {
            self.affected_devices.add_device(episode.device);
            match is_ongoing {
                true => self.ongoing.add_episode(episode),
                false => self.ended.add_episode(episode),
            }
        }
    }

    pub(super) fn sort_lists(&mut self) {
        for list in [&mut self.ongoing, &mut self.ended, &mut self.warnings] {
            list.sort_and_truncate();
        }
    }
}
