//! Writes what devices say, many to a transaction: one commit each could not keep up with a fleet.

mod admission;
mod quota;

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Context, Result};
use policyseal_shared::DeviceId;
use policyseal_shared::tuf::Document;
use policyseal_shared::wire::Report;
use serde_json::json;
use tokio::sync::{mpsc, oneshot};

use super::fleet::Current;
use super::webhooks::{self, Reported};
use super::{Server, promptly, rollout};
use crate::api::THE_SERVER;
use crate::store::Change;
use crate::store::devices::{self, Row, history, search};

const QUEUE: usize = 16_384;
const BATCH: usize = 1_024;

pub struct Intake(mpsc::Sender<Item>);

pub enum Item {
    Seen(DeviceId),
    Report(Box<Received>),
}

pub struct Received {
    report: Report,
    document: Document,
    /// The release of the last bundle that this replica had sent to the device.
    last_sent: Option<u64>,
    stored: oneshot::Sender<()>,
}

impl Intake {
    pub fn new() -> (Self, mpsc::Receiver<Item>) {
        let (sender, receiver) = mpsc::channel(QUEUE);
        (Self(sender), receiver)
    }

    /// A check-in never waits for the database. If this one is dropped, a later one counts.
    pub fn seen(&self, device: DeviceId) {
        let _ = self.0.try_send(Item::Seen(device));
    }

    /// Returns once the report is durable, so that the device can forget its events.
    pub async fn report(
        &self,
        report: Report,
        document: Document,
        last_sent: Option<u64>,
    ) -> Result<()> {
        let (stored, confirmation) = oneshot::channel();
        let item = Item::Report(Box::new(Received {
            report,
            document,
            last_sent,
            stored,
        }));
        self.0
            .try_send(item)
            .ok()
            .context("too many reports are waiting")?;
        confirmation.await.context("a report was not stored")
    }
}

impl Item {
    fn device(&self) -> DeviceId {
        match self {
            Self::Seen(device) => *device,
            Self::Report(received) => received.report.device,
        }
    }
}

pub async fn write(server: Arc<Server>, mut queue: mpsc::Receiver<Item>) {
    let mut waiting = Vec::new();
    while !waiting.is_empty() || queue.recv_many(&mut waiting, BATCH).await > 0 {
        // A device's second report goes into the next change, which keeps the two in order.
        let mut reporting = HashSet::new();
        let fits = |item: &mut Item| match item {
            Item::Seen(_) => true,
            Item::Report(received) => reporting.insert(received.report.device),
        };
        let batch: Vec<_> = waiting.extract_if(.., fits).collect();
        if let Err(error) = promptly(store(&server, &batch)).await {
            tracing::error!("cannot store reports: {error:#}");
            continue;
        }
        for item in batch {
            if let Item::Report(received) = item {
                let _ = received.stored.send(());
            }
        }
    }
}

async fn store(server: &Server, batch: &[Item]) -> Result<()> {
    let mut change = server.store.change().await?;
    let current = server.in_force(&mut change).await?;
    let ids = Vec::from_iter(batch.iter().map(Item::device));
    let mut rows = devices::load(change.db(), &ids).await?;
    let (mut reports, mut doubtful, mut has_failure) = (Vec::new(), Vec::new(), false);
    for item in batch {
        let Some(row) = rows.get_mut(&item.device()) else {
            continue;
        };
        admission::clear_quota_warning(&mut change, row).await?;
        let Item::Report(new) = item else {
            row.check_in(change.now);
            continue;
        };
        let before = row.reported;
        if take_in(&mut change, &current, row, new).await? {
            doubtful.extend(Reported::if_doubtful(&row.record, &new.report, before));
            reports.push((&new.report, &new.document));
        }
        has_failure |= row.failed_release.is_some();
    }
    devices::save(&mut change, &Vec::from_iter(rows.into_values())).await?;
    webhooks::drifted(&mut change, &current, &doubtful).await?;
    history::add_reports(&mut change, &reports).await?;
    if has_failure {
        rollout::halt_if_failing(&mut change, &current).await?;
    }
    server.commit(change).await
}

/// Returns whether the report is to be stored. One that is not still counts towards a rollout.
async fn take_in(
    change: &mut Change,
    current: &Current,
    row: &mut Row,
    received: &Received,
) -> Result<bool> {
    let report = &received.report;
    if let Some(publication) = &current.publication {
        rollout::assess_report(row, &report.status, publication, received.last_sent);
    }
    let had_serial = row.record.serial.is_some();
    let is_stored = admission::admit_report(change, row, report, &received.document).await?;

    // A wiped machine enrols as a new device. Its token alone decides its group.
    let device = &mut row.record;
    if let Some(serial) = device
        .serial
        .as_ref()
        .filter(|_| !had_serial && !device.short_lived)
        && let Some(earlier) = search::predecessor(change.db(), device, serial).await?
    {
        let detail = json!({ "replaces": earlier.id, "serial": serial });
        change
            .audit(THE_SERVER, "device.link", device.id, detail)
            .await?;
        device.replaces = Some(earlier.id);
    }
    Ok(is_stored)
}
