//! A seeded, eventful history of a few devices, with a model that knows the true answers.

use std::collections::BTreeSet;

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use policyseal::api::{Standing, TokenRecord};
use policyseal::service::data::DataFolder;
use policyseal::store::devices::{self, Row, history};
use policyseal::store::{Change, tokens};
use policyseal_shared::json::Format;
use policyseal_shared::verdict::{Finding, Verdict};
use policyseal_shared::wire::{Enrol, Event, Report, Status};
use policyseal_shared::{Digest, Group};
use policyseal_tests::{History, Organisation};
use serde_json::json;

const STEP_COUNT: i32 = 160;
const DEVICE_COUNT: usize = 12;
pub const WARNING_CODE: &str = "remote-settings";

pub struct Scenario {
    /// It is not serving yet.
    pub organisation: Organisation,
    pub start: Timestamp,
    pub end: Timestamp,
    pub devices: Vec<DeviceModel>,
    /// Each event has its own path.
    pub event_paths: BTreeSet<String>,
}

pub struct DeviceModel {
    pub hostname: String,
    /// The state after each step that concerned the device.
    pub states: Vec<(Timestamp, ModelState)>,
}

#[derive(Clone, Default)]
pub struct ModelState {
    pub group: Group,
    /// The verdict of the last report, and the group that it was about.
    reported: Option<(Verdict, Group)>,
    pub has_warning: bool,
    is_silent: bool,
    is_revoked: bool,
}

#[derive(Clone, Copy)]
enum Step {
    Enrol,
    Report(Verdict),
    Move,
    GoSilent,
    Revoke,
}

impl ModelState {
    pub fn get_verdict(&self) -> &'static str {
        match &self.reported {
            _ if self.is_revoked => "revoked",
            _ if self.is_silent => "silent",
            None => "unmanaged",
            Some((Verdict::Compliant, group)) if *group != self.group => "pending",
            Some((verdict, _)) => verdict.name(),
        }
    }
}

impl Scenario {
    /// The steps span the `day_count` days before yesterday. With `has_clock_jumps`, the server's
    /// clock is sometimes days ahead or behind.
    pub fn generate(seed: u64, day_count: i64, has_clock_jumps: bool) -> Self {
        let base = History {
            seed,
            devices: 0,
            groups: 2,
            releases: 2,
            ..History::SMALL
        };
        let organisation = Organisation::created();
        base.write(organisation.folder.path(), organisation.database_url());
        let now = Timestamp::from_second(Timestamp::now().as_second()).unwrap();
        let end = now - SignedDuration::from_hours(24);
        let create_model = |index| DeviceModel {
            hostname: base.facts(index).hostname,
            states: Vec::new(),
        };
        let mut scenario = Self {
            organisation,
            start: end - SignedDuration::from_hours(24 * day_count),
            end,
            devices: (0..DEVICE_COUNT).map(create_model).collect(),
            event_paths: BTreeSet::new(),
        };
        let runtime = tokio::runtime::Runtime::new().unwrap();
        runtime.block_on(scenario.write_steps(&base, has_clock_jumps));
        scenario
    }

    /// Publishes a release that keeps the scenario's groups.
    pub fn publish_release(&self, instructions: &str) {
        let groups = ("policyseal.toml", "[groups.engineering]\n");
        (self.organisation).publish(&[groups, ("CLAUDE.md", instructions)]);
    }

    /// The time at `percent` of the history.
    pub fn get_time(&self, percent: i32) -> Timestamp {
        let seconds = (self.end.duration_since(self.start) * percent / 100).as_secs();
        self.start + SignedDuration::from_secs(seconds)
    }

    async fn write_steps(&mut self, base: &History, has_clock_jumps: bool) {
        let organisation = self.organisation.fingerprint().parse().unwrap();
        let data = DataFolder(self.organisation.folder.join("data"));
        let store = data.open(self.organisation.database_url()).await.unwrap();
        let mut tokens = tokens::list(&mut store.read().await.unwrap())
            .await
            .unwrap();
        tokens.retain(|token| token.group == Group::default());
        // Otherwise the server would mark every device silent as it starts.
        tokens[0].quiet_seconds = 1_000_000_000;
        let (mut random, mut clock_offset) = (Rng::with_seed(base.seed), SignedDuration::ZERO);
        let step_seconds = self.end.duration_since(self.start).as_secs() / i64::from(STEP_COUNT);
        for step_index in 0..STEP_COUNT {
            if has_clock_jumps && random.u8(..8) == 0 {
                let hours = if clock_offset.is_zero() {
                    random.i64(-240..240)
                } else {
                    0
                };
                clock_offset = SignedDuration::from_hours(hours);
            }
            let index = random.usize(..DEVICE_COUNT);
            let previous = self.devices[index].states.last().map(|it| it.1.clone());
            let step = match (&previous, random.u8(..40)) {
                (None, _) => Step::Enrol,
                (Some(state), _) if state.is_revoked => continue,
                (_, 0) => Step::Revoke,
                (_, 1..7) => Step::Move,
                (Some(state), 7..11) if !state.is_silent => Step::GoSilent,
                (_, 11..17) => Step::Report(Verdict::Shadowed),
                (_, 17..20) => Step::Report(Verdict::Drifted),
                _ => Step::Report(Verdict::Compliant),
            };
            let mut state = previous.unwrap_or_default();
            let mut change = store.change().await.unwrap();
            let elapsed = SignedDuration::from_secs(step_seconds) * step_index;
            change.now = (self.start + elapsed + clock_offset).min(self.end);
            let mut row = match step {
                Step::Enrol => enrol_device(&mut change, base, index, &tokens[0]).await,
                _ => {
                    let id = base.identity(index).id;
                    let rows = devices::load(change.db(), &[id]).await;
                    rows.unwrap().remove(&id).unwrap()
                }
            };
            let (id, hostname) = (row.record.id, &self.devices[index].hostname);
            match step {
                Step::Enrol => {}
                Step::Report(verdict) => {
                    (state.reported, state.is_silent) =
                        (Some((verdict, state.group.clone())), false);
                    state.has_warning ^= random.u8(..4) == 0;
                    let report = create_report(&change, organisation, base, index, &state);
                    self.event_paths.insert(report.events[0].path.clone());
                    row.take_status(&change, &report.status);
                    let document = report.sign(&base.identity(index).key).unwrap();
                    let reports = [(&report, &document)];
                    history::add_reports(&mut change, &reports).await.unwrap();
                }
                Step::Move => {
                    let to = base.group(usize::from(state.group == Group::default()));
                    let detail = json!({ "from": state.group, "to": to, "hostname": hostname });
                    change
                        .audit("admin", "device.move", id, detail)
                        .await
                        .unwrap();
                    let version = change.next_online_version();
                    row.move_to(&change, to.clone(), version);
                    state.group = to;
                }
                Step::GoSilent => (row.record.verdict, state.is_silent) = (Standing::Silent, true),
                Step::Revoke => {
                    let detail = json!({ "group": state.group, "hostname": hostname });
                    change
                        .audit("admin", "device.revoke", id, detail)
                        .await
                        .unwrap();
                    row.end(&change, Standing::Revoked);
                    (state.is_revoked, state.has_warning) = (true, false);
                }
            }
            self.devices[index].states.push((change.now, state));
            devices::save(&mut change, &[row]).await.unwrap();
            change.commit().await.unwrap();
        }
        store.close().await;
    }
}

async fn enrol_device(
    change: &mut Change,
    base: &History,
    index: usize,
    token: &TokenRecord,
) -> Row {
    let (identity, facts) = (base.identity(index), base.facts(index));
    let enrol = Enrol {
        key: identity.key.public().clone(),
        credential: identity.secret.digest(),
        os: facts.os,
        hostname: facts.hostname,
        dry_run: false,
    };
    let detail = json!({
        "group": token.group, "os": enrol.os, "hostname": enrol.hostname, "key": enrol.key,
    });
    change
        .audit("token", "device.enrol", identity.id, detail)
        .await
        .unwrap();
    Row::enrol(change, identity.id, &enrol, token)
}

fn create_report(
    change: &Change,
    organisation: Digest,
    base: &History,
    index: usize,
    state: &ModelState,
) -> Report {
    let (verdict, group) = state.reported.clone().unwrap();
    let create_finding = |code: &str, verdict| Finding {
        code: code.into(),
        path: "/etc/claude-code/managed-settings.d/90-vendor.json".into(),
        message: "it overrides `permissions.defaultMode`; remove that key".into(),
        verdict,
    };
    let cause = (verdict != Verdict::Compliant)
        .then(|| create_finding(&format!("{verdict}-cause"), verdict));
    let warning = (state.has_warning).then(|| create_finding(WARNING_CODE, Verdict::Compliant));
    let event = Event {
        id: change.state.generation.to_string(),
        code: "modified".into(),
        path: format!("/etc/claude-code/file-{}.md", change.state.generation),
        detail: "its contents are not the signed ones".into(),
        detected: change.now,
        repaired: (verdict != Verdict::Drifted).then_some(change.now),
        last_intact: Some(change.now - SignedDuration::from_hours(5 * 24)),
    };
    Report {
        format: Format,
        organisation,
        device: base.identity(index).id,
        at: change.now,
        status: Status {
            verdict,
            release: Some(1),
            floor: Some(1),
            group: Some(group),
            manifest: None,
            findings: cause.into_iter().chain(warning).collect(),
            failure: None,
            facts: base.facts(index),
        },
        events: vec![event],
    }
}
