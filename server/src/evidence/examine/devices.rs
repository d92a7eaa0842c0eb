//! The devices, one at a time: their signatures, and whether the server's account of each agrees with
//! its reports and with the log.

use std::collections::{BTreeMap, HashSet};
use std::io::{Read, Seek};

use anyhow::Result;
use jiff::Timestamp;
use policyseal_shared::tuf::{Document, Envelope};
use policyseal_shared::verdict::Verdict;
use policyseal_shared::wire::{Report, Status};
use policyseal_shared::{DeviceId, Digest, Rejection};
use rayon::prelude::*;

use super::device_tables::Tables;
use super::episodes::{Condition, Episode, EpisodeTracker, Observation};
use super::fleet::{Fleet, Incident, Machine};
use super::releases::Landed;
use super::roll::{Enrolled, Membership, Roll};
use super::{Examiner, Medium, cells};
use crate::api::{FindingCodes, Standing};
use crate::evidence::chain::Chain;
use crate::evidence::findings::{Fault, Findings};
use crate::evidence::records::{DEVICES, Moment, Seal, State};
use crate::evidence::since::{Trace, Window};
use crate::spreadsheet::cell;
use crate::store::devices::label;

struct Walk<'a, 't> {
    seal: &'a Seal,
    findings: &'a Findings,
    window: Option<Window>,
    /// Each manifest, with the number of a release that has it.
    released: HashSet<(u64, Digest)>,
    tables: Tables<'t>,
    /// Those that the log has, and the walk has not yet met.
    roll: Roll,
    current: Option<Timeline>,
    fleet: Fleet,
    histories: BTreeMap<DeviceId, Digest>,
}

/// The device that the walk is at.
struct Timeline {
    id: DeviceId,
    enrolled: Box<Enrolled>,
    /// Since when, and how it stands.
    state: Option<(Timestamp, State)>,
    /// As the server stored it. `state` differs where 0.1.0 called a moved device compliant.
    stored_state: Option<State>,
    /// What the server's clock showed when `state` began, if that is not its date.
    recorded_at: Option<Timestamp>,
    latest_date: Timestamp,
    episodes: EpisodeTracker,
    /// A new release or group does not make an old verdict new.
    verdict_since: Timestamp,
    status: Option<Status>,
    /// A device sends an event again if it missed the reply.
    events: HashSet<Digest>,
    trace: Trace,
}

/// A line, and the report in it if its device is known.
type Parsed = Option<(Moment, Option<Result<Report, Rejection>>)>;

impl<R: Read + Seek, M: Medium> Examiner<'_, R, M> {
    pub(super) fn devices(
        &self,
        roll: Roll,
        releases: &[Landed],
        began: Option<Timestamp>,
    ) -> Result<(Fleet, BTreeMap<DeviceId, Digest>)> {
        let released = releases.iter().flat_map(|Landed { release, .. }| {
            let manifests = release.bundles.values().flat_map(BTreeMap::values);
            manifests.map(|manifest| (release.number, *manifest))
        });
        let (mut fleet, histories) = self.write_device_tables(|tables| {
            self.walk(Walk {
                seal: self.seal(),
                findings: self.findings,
                window: self.window,
                released: released.collect(),
                tables,
                roll,
                current: None,
                fleet: Fleet::during(self.seal(), began),
                histories: BTreeMap::new(),
            })
        })?;
        fleet.episodes.sort_lists();
        self.table_of(&Fleet::DAYS, fleet.day_rows())?;
        Ok((fleet, histories))
    }

    fn walk(&self, mut walk: Walk) -> Result<(Fleet, BTreeMap<DeviceId, Digest>)> {
        let mut chain = Chain::new(DEVICES, self.findings);
        let (organisation, checks) = (self.seal().organisation, self.checks_report_signatures);
        let sealed = self.lines(DEVICES, "Checking devices", |lines| {
            let (roll, current) = (&walk.roll, walk.current.as_ref());
            let read = |line: &Vec<u8>| -> Parsed {
                let moment: Moment = serde_json::from_slice(line).ok()?;
                let current = current.filter(|it| it.id == moment.device);
                let enrolled = current.map(|it| &it.enrolled).or(roll.get(&moment.device));
                let open = |(report, enrolled): (&Document, &Enrolled)| match checks {
                    true => Report::verify(report.as_ref(), &enrolled.key, organisation),
                    false => Envelope::parse("report", report)?.content(),
                };
                let report = moment
                    .report
                    .as_ref()
                    .zip(enrolled.map(|it| &**it))
                    .map(open);
                Some((moment, report))
            };
            let parsed: Vec<_> = lines.par_iter().map(read).collect();
            for (line, parsed) in lines.iter().zip(parsed) {
                chain.add(
                    line,
                    parsed.as_ref().map(|(it, _)| (it.sequence, it.previous)),
                );
                if let Some((moment, report)) = parsed {
                    walk.step(moment, report)?;
                }
            }
            Ok(())
        })?;
        chain.finish(sealed);
        walk.leave()?;
        for (id, enrolled) in walk.roll.iter().filter(|it| it.1.membership.is_some()) {
            let message = format!(
                "the log enrols {id} ({}), which is not here",
                enrolled.hostname
            );
            self.findings.add(Fault::Removed, DEVICES, message);
        }
        Ok((walk.fleet, walk.histories))
    }
}

impl Walk<'_, '_> {
    fn step(&mut self, moment: Moment, report: Option<Result<Report, Rejection>>) -> Result<()> {
        let (id, entry) = (moment.device, moment.sequence);
        if self.current.as_ref().is_none_or(|it| it.id != id) {
            self.leave()?;
            self.current = self.roll.remove(&id).map(|it| Timeline::of(id, it));
        }
        let Some(mut timeline) = self.current.take() else {
            let message = format!("entry {entry} is of {id}, which the log does not have here");
            self.findings.add(Fault::Inconsistent, DEVICES, message);
            return Ok(());
        };
        self.fleet.late += u64::from(moment.at > self.seal.end());
        if let Some(window) = self.window {
            timeline.trace.add(window, &moment);
        }
        let report = report.transpose().unwrap_or_else(|_| {
            let message = format!("entry {entry} holds a report that {id} did not sign");
            self.findings.add(Fault::Unsigned, DEVICES, message);
            None
        });
        let is_unread = moment.report.is_some() && report.is_none();
        let (status, events) = report.map(|it| (it.status, it.events)).unzip();
        self.apply_moment(&mut timeline, &moment, status)?;
        // Of what came before the period, only the last state and the last report are here.
        if moment.at >= self.seal.start() {
            if !is_unread {
                self.check_support(&timeline);
            }
            self.fleet.reports += u64::from(events.is_some());
            for event in events.into_iter().flatten() {
                if timeline.events.insert(Digest::of(&event.id)) {
                    let incident = Incident::of(moment.at, timeline.hostname(), &event, self.seal);
                    (self.tables.events)(cells![
                        id,
                        incident.hostname,
                        moment.at,
                        event.detected,
                        cell(event.repaired),
                        event.code,
                        event.path,
                        event.detail,
                        cell(event.last_intact),
                        incident.outcome,
                    ])?;
                    self.fleet.add_incident(incident);
                }
            }
        }
        self.current = Some(timeline);
        Ok(())
    }

    /// Applies the state of `moment`, and the `status` of its report.
    fn apply_moment(
        &mut self,
        timeline: &mut Timeline,
        moment: &Moment,
        status: Option<Status>,
    ) -> Result<()> {
        self.fleet.has_unordered_dates |= moment.at < timeline.latest_date;
        timeline.latest_date = timeline.latest_date.max(moment.at);
        // Between two states, reports keep their own dates, which a clock jump can leave unordered.
        let at = match (&moment.state, &timeline.state) {
            (None, Some((since, _))) if !self.seal.is_format_1() => moment.at.max(*since),
            _ => moment.at,
        };
        if let Some(state) = &moment.state {
            timeline.stored_state = Some(state.clone());
        }
        if let Some(mut state) = timeline.stored_state.clone() {
            if let Some(status) = status.as_ref().or(timeline.status.as_ref())
                && state.verdict == Standing::Compliant
                && !self.seal.is_format_1()
            {
                state.verdict =
                    Standing::of_report(Verdict::Compliant, status.group.as_ref(), &state.group);
            }
            let is_new_verdict =
                timeline.state.as_ref().map(|it| it.1.verdict) != Some(state.verdict);
            let has_other_files = (status.as_ref().zip(timeline.status.as_ref()))
                .is_some_and(|(new, old)| new.manifest != old.manifest);
            if moment.state.is_some() || is_new_verdict || has_other_files {
                self.end_period(timeline, Some(at))?;
                if is_new_verdict {
                    timeline.verdict_since = at;
                    self.fleet.gaps += u64::from(state.verdict == Standing::Silent);
                }
                (timeline.state, timeline.recorded_at) = (Some((at, state)), moment.recorded_at);
            }
        }
        timeline.status = status.or(timeline.status.take());
        let Some((_, state)) = &timeline.state else {
            return Ok(());
        };
        let observation = Observation {
            device: timeline.id,
            hostname: timeline.hostname(),
            serial: timeline.serial(),
            state,
            status: timeline.status.as_ref(),
            at: Some(timeline.latest_date).filter(|it| *it >= self.seal.start()),
        };
        let episodes = timeline.episodes.add_observation(&observation);
        episodes.into_iter().try_for_each(|it| self.add_episode(it))
    }

    fn add_episode(&mut self, episode: Episode) -> Result<()> {
        match &episode.condition {
            Condition::Verdict(verdict) => {
                (self.tables.noncompliance)(episode.to_noncompliance_row(*verdict))?
            }
            Condition::Warning(code) => (self.tables.warnings)(episode.to_warning_row(code))?,
        }
        self.fleet.episodes.add_episode(episode);
        Ok(())
    }

    fn end_period(&mut self, timeline: &Timeline, until: Option<Timestamp>) -> Result<()> {
        let Some((from, state)) = &timeline.state else {
            return Ok(());
        };
        self.fleet.add_period(*from, until, state.verdict);
        let status = timeline.status.as_ref();
        let held = state.release.zip(status.and_then(|it| it.manifest));
        let held = held.filter(|it| self.released.contains(it));
        self.fleet.releases.extend(held.map(|(number, _)| number));
        let last_seen = (state.verdict == Standing::Silent).then_some(state.last_seen);
        (self.tables.history)(cells![
            timeline.id,
            timeline.hostname(),
            timeline.serial(),
            from,
            cell(until),
            state.group,
            cell(state.release),
            state.verdict,
            cell(status.and_then(|it| it.manifest)),
            cell(last_seen),
            cell(status.map(FindingCodes::of_causes)),
            cell(status.map(FindingCodes::of_warnings)),
            cell(timeline.recorded_at),
        ])
    }

    /// The server may call a device silent or ended. Anything else must be what it reported.
    fn check_support(&self, timeline: &Timeline) {
        let status = timeline.status.as_ref();
        let verdict = status.map_or(Standing::Unmanaged, |it| it.verdict.into());
        // As the server's column holds it.
        let stored = |release: Option<u64>| release.unwrap_or(0).min(i64::MAX.unsigned_abs());
        let is_supported = |state: &State| {
            let is_servers = state.verdict == Standing::Silent || state.verdict.has_ended();
            let is_pending = state.verdict == Standing::Pending && verdict == Standing::Compliant;
            (is_servers || is_pending || state.verdict == verdict)
                && stored(state.release) == stored(status.and_then(|it| it.release))
        };
        if !timeline.stored_state.as_ref().is_some_and(is_supported) {
            let message = format!("{} is given a state that it did not report", timeline.id);
            self.findings.add(Fault::Inconsistent, DEVICES, message);
        }
    }

    fn leave(&mut self) -> Result<()> {
        let Some(mut timeline) = self.current.take() else {
            return Ok(());
        };
        for episode in std::mem::take(&mut timeline.episodes).into_open_episodes() {
            self.add_episode(episode)?;
        }
        self.check_support(&timeline);
        self.end_period(&timeline, None)?;
        let (id, enrolled) = (timeline.id, &timeline.enrolled);
        self.histories
            .extend(timeline.trace.digest().map(|it| (id, it)));
        let Some((_, state)) = timeline.state.clone() else {
            return Ok(());
        };
        let ended = Some(state.verdict).filter(|it| it.has_ended());
        let group = state.group.clone();
        if !enrolled.allows_membership(&Membership { group, ended }, self.seal) {
            let message = format!(
                "the log does not leave {id} {} in {}",
                state.verdict, state.group
            );
            self.findings.add(Fault::Inconsistent, DEVICES, message);
        }
        let status = timeline.status.as_ref();
        let manifest = status.and_then(|it| it.manifest);
        let machine = Machine {
            id,
            hostname: timeline.hostname(),
            serial: timeline.serial(),
            os: enrolled.os,
            enrolled: enrolled.at,
            since: Some(timeline.verdict_since).filter(|it| *it >= self.seal.start()),
            manifest,
            is_released: (state.release.zip(manifest)).map(|it| self.released.contains(&it)),
            warnings: (status.filter(|_| ended.is_none()))
                .map_or_default(FindingCodes::of_warnings),
            state,
        };
        (self.tables.devices)(machine.cells())?;
        self.fleet.add_machine(machine);
        Ok(())
    }
}

impl Timeline {
    fn of(id: DeviceId, enrolled: Box<Enrolled>) -> Self {
        Self {
            id,
            verdict_since: enrolled.at,
            enrolled,
            state: None,
            stored_state: None,
            recorded_at: None,
            latest_date: Timestamp::MIN,
            episodes: EpisodeTracker::default(),
            status: None,
            events: HashSet::new(),
            trace: Trace::default(),
        }
    }

    fn hostname(&self) -> String {
        let reported = self.status.as_ref().map(|it| &it.facts.hostname);
        label(reported.unwrap_or(&self.enrolled.hostname))
    }

    fn serial(&self) -> String {
        let status = self.status.as_ref();
        cell(status.and_then(|it| it.facts.serial.as_deref()).map(label))
    }
}
