//! Sends an auditor the records, and seals them. No row that it reads ever changes, so it needs no
//! transaction: it leaves out those that were written after it began, and pruning waits for it.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Json;
use axum::body::Body;
use axum::extract::State;
use policyseal_shared::json;
use policyseal_shared::trust::Predecessor;
use policyseal_shared::tuf::Envelope;
use serde_json::json;
use tokio::sync::mpsc;

use crate::api::{EvidenceLine, EvidenceRequest, Links};
use crate::evidence::records::{
    CLOCK_SKEW, DEVICES, FormatVersion, LOG, Moment, Seal, Tally, root_file,
};
use crate::service::Server;
use crate::service::auth::{Caller, MayRead};
use crate::service::fleet::Current;
use crate::service::problem::{Problem, Reply};
use crate::service::retention::{EXPORT_GRACE_PERIOD, require_history};
use crate::service::routes::Shared;
use crate::store::devices::timelines::{self, Timelines};
use crate::store::{audit, retention};
use crate::time;

const PIECE_BYTES: usize = 1 << 18;
/// A reply that is all skipped devices must still show signs of life.
const STEPS_TO_A_PIECE: u64 = 10_000;

pub async fn send(
    State(server): Shared,
    caller: Caller<MayRead>,
    Json(request): Json<EvidenceRequest>,
) -> Reply<Body> {
    let tool = semver::Version::parse(&request.tool).ok();
    let tool = tool.filter(|_| request.tool.len() <= 64);
    let tool = tool.ok_or_else(|| Problem::invalid("the tool is not a version"))?;
    if (tool.major, tool.minor) < (0, 2) {
        return Err(Problem::invalid(format!(
            "policyseal {tool} cannot read this server's evidence format; upgrade it to 0.2.0 or later"
        )));
    }

    let mut change = caller.begin_change(&server).await?;
    let current = server.in_force(&mut change).await?;
    let (from, to) = (
        request.from,
        request.to.unwrap_or(change.now).min(change.now),
    );
    if from.is_some_and(|from| from > to) {
        let message = "the period starts after it ends, or in the future; check --from and --to";
        return Err(Problem::invalid(message));
    }
    require_history(change.db(), request.to).await?;
    let from = from.max(retention::get_history_start(change.db()).await?);
    let organisation = current.roots.fingerprint();
    let detail = json!({ "from": from, "to": to });
    (change.audit(&caller.name, "evidence.export", organisation, detail)).await?;
    let seal = Seal {
        format: FormatVersion::V2,
        organisation,
        taken: change.now,
        by: caller.name.clone(),
        tool: tool.to_string(),
        from,
        to,
        change: change.state.generation,
        late_entry: None,
        has_clock_jump: false,
        release: current.release().map(Predecessor::of),
        files: BTreeMap::new(),
    };
    let entries = change.state.audit_head.sequence;
    server.commit(change).await?;

    let (pieces, mut body) = mpsc::channel(2);
    let sender = Sender {
        server,
        pieces,
        piece: Vec::new(),
        steps: 0,
        done: 0,
        total: entries,
    };
    tokio::spawn(async move {
        // The caller can tell, since the reply then has no seal.
        if let Err(error) = sender.send_all(&current, seal, entries).await {
            tracing::warn!("an export of evidence did not finish: {error:#}");
        }
    });
    let body = futures_util::stream::poll_fn(move |context| body.poll_recv(context));
    Ok(Body::from_stream(body))
}

struct Sender {
    server: Arc<Server>,
    pieces: mpsc::Sender<Result<Vec<u8>, Infallible>>,
    piece: Vec<u8>,
    steps: u64,
    done: u64,
    total: u64,
}

impl Sender {
    async fn send_all(mut self, current: &Current, mut seal: Seal, entries: u64) -> Result<()> {
        self.total += timelines::count(&mut *self.server.store.read().await?).await?;
        for (version, root) in (1..).zip(current.roots.documents()) {
            let mut tally = Tally::default();
            self.record(EvidenceLine::Root, root.as_str(), &mut tally);
            seal.files.insert(root_file(version), tally.finish());
        }
        let log = self.send_log(entries).await?;
        let (devices, has_clock_jump) = self.send_devices(&seal).await?;
        seal.has_clock_jump = has_clock_jump;
        if time::now().duration_since(seal.taken) >= EXPORT_GRACE_PERIOD {
            let start = retention::get_history_start(&mut *self.server.store.read().await?).await?;
            anyhow::ensure!(start <= seal.from, "its period was pruned meanwhile");
        }
        seal.files.insert(LOG.into(), log.finish());
        seal.files.insert(DEVICES.into(), devices.finish());

        let seal = Envelope::new(Seal::TYPE, &seal)?.signed_with(&current.online);
        self.line(EvidenceLine::Seal, seal.to_document().as_str());
        self.flush().await
    }

    async fn send_log(&mut self, until: u64) -> Result<Tally> {
        let (mut tally, mut after) = (Tally::default(), 0);
        loop {
            let links = Links { after, until };
            let page = audit::texts(&mut *self.server.store.read().await?, links).await?;
            if page.is_empty() {
                return Ok(tally);
            }
            for (sequence, entry) in page {
                self.record(EvidenceLine::Entry, &entry, &mut tally);
                (after, self.done) = (sequence, self.done + 1);
                self.pace().await?;
            }
        }
    }

    /// Also returns whether the records show a jump of the server's clock.
    async fn send_devices(&mut self, seal: &Seal) -> Result<(Tally, bool)> {
        let mut timelines = Timelines::new(self.server.store.clone(), seal.change);
        let (mut tally, mut clock) = (Tally::default(), ClockCheck::default());
        while let Some(device) = timelines.next_device().await? {
            // Of what came before the period, only the last state and the last report count.
            let mut opening = Vec::<Moment>::new();
            let mut next = timelines.next(device).await?;
            while let Some(moment) = next.take_if(|it| it.at < seal.start()) {
                clock.add_record(&moment, seal);
                for earlier in &mut opening {
                    earlier.state.take_if(|_| moment.state.is_some());
                    earlier.report.take_if(|_| moment.report.is_some());
                }
                opening.retain(|it| it.state.is_some() || it.report.is_some());
                opening.push(moment);
                next = timelines.next(device).await?;
                self.pace().await?;
            }
            let mut states = opening.iter().filter_map(|it| it.state.as_ref());
            let had_ended = states.any(|it| it.verdict.has_ended());
            for moment in opening.into_iter().filter(|_| !had_ended) {
                self.moment(moment, &mut tally);
            }
            while let Some(moment) = next {
                if !had_ended {
                    clock.add_record(&moment, seal);
                    if moment.at <= seal.end() {
                        self.moment(moment, &mut tally);
                    }
                }
                next = timelines.next(device).await?;
                self.pace().await?;
            }
            self.done += 1;
        }
        Ok((tally, clock.has_jumped()))
    }

    fn moment(&mut self, mut moment: Moment, tally: &mut Tally) {
        (moment.sequence, moment.previous) = (tally.head.sequence + 1, tally.head.hash);
        self.record(EvidenceLine::Moment, &json::to_string(&moment), tally);
    }

    fn record(&mut self, kind: EvidenceLine, json: &str, tally: &mut Tally) {
        // In JSON a line break can only be white space, which no signature covers.
        match json.contains('\n') {
            true => self.record(kind, &json.replace('\n', " "), tally),
            false => {
                tally.add(json.as_bytes());
                self.line(kind, json);
            }
        }
    }

    fn line(&mut self, kind: EvidenceLine, json: &str) {
        self.piece.push(kind as u8);
        self.piece.extend_from_slice(json.as_bytes());
        self.piece.push(b'\n');
    }

    /// Waits for a slow caller, so that no more than a few pieces are ever in memory.
    async fn pace(&mut self) -> Result<()> {
        self.steps += 1;
        if self.piece.len() < PIECE_BYTES && self.steps < STEPS_TO_A_PIECE {
            return Ok(());
        }
        self.steps = 0;
        let progress = json::to_string(&(self.done, self.total));
        self.line(EvidenceLine::Progress, &progress);
        self.flush().await
    }

    async fn flush(&mut self) -> Result<()> {
        anyhow::ensure!(!*self.server.stopping.borrow(), "the server is stopping");
        let sent = self.pieces.send(Ok(std::mem::take(&mut self.piece))).await;
        sent.ok().context("the caller has gone")
    }
}

/// Detects dates that contradict the order in which the period's records were stored.
#[derive(Default)]
struct ClockCheck {
    has_redated_record: bool,
    last_change_within: Option<u64>,
    first_change_after: Option<u64>,
}

impl ClockCheck {
    fn add_record(&mut self, moment: &Moment, seal: &Seal) {
        if moment.at <= seal.end() {
            if let Some(recorded_at) = moment.recorded_at {
                let is_far = recorded_at.duration_since(moment.at).abs() > CLOCK_SKEW;
                let concerns_period = recorded_at.max(moment.at) >= seal.start();
                self.has_redated_record |= recorded_at > seal.end() || (is_far && concerns_period);
            }
            self.last_change_within = self.last_change_within.max(Some(moment.change));
        } else if moment.at.duration_since(seal.to) > CLOCK_SKEW {
            let first_change = self.first_change_after.get_or_insert(moment.change);
            *first_change = moment.change.min(*first_change);
        }
    }

    fn has_jumped(&self) -> bool {
        let changes = self.first_change_after.zip(self.last_change_within);
        self.has_redated_record || changes.is_some_and(|(after, within)| after < within)
    }
}
