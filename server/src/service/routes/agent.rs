//! What an enrolled device asks and tells.

use std::time::Duration;

use anyhow::anyhow;
use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::routing::{get, post};
use jiff::Timestamp;
use policyseal_shared::tuf::Document;
use policyseal_shared::wire::{self, Held, LONGEST_WAIT_SECONDS, Report, STATUS_HEADER};
use policyseal_shared::{Digest, limits};
use serde::Deserialize;
use tokio::time::{Instant, sleep_until};

use super::{Routes, Shared, body_of, parcel};
use crate::service::auth::CallingDevice;
use crate::service::problem::{Problem, Reply};
use crate::store::devices::Device;

pub fn routes() -> Routes {
    Routes::new()
        .route(wire::UPDATE, get(update))
        .route(wire::REPORT, post(report))
}

/// What [`Held::query`] writes.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Poll {
    wait: u64,
    root: u64,
    assignment: Option<u64>,
    targets: Option<Digest>,
    manifest: Option<Digest>,
}

/// The long poll. The server picks the group and the files, so a device cannot ask for another's.
async fn update(
    State(server): Shared,
    CallingDevice(device): CallingDevice,
    Query(poll): Query<Poll>,
) -> Reply<Response> {
    let held = Held {
        root: poll.root,
        assignment: poll.assignment,
        targets: poll.targets,
        manifest: poll.manifest,
    };
    if device.checks_in(Timestamp::now()) {
        server.intake.seen(device.id);
    }
    let mut news = server.fleet.news();
    // It may come from a replica that is a moment ahead, and would take this one's reply for a replay.
    if (news.borrow().publication.as_ref()).is_some_and(|it| it.is_behind(&device, &held)) {
        Box::pin(server.fleet.refresh(&server.store)).await?;
    }
    let deadline = Instant::now() + Duration::from_secs(poll.wait.min(LONGEST_WAIT_SECONDS));
    let mut is_last_look = poll.wait == 0;
    loop {
        let current = news.borrow_and_update().clone();
        let CallingDevice(device) = CallingDevice::of(server.fleet.member(&device.credential))?;
        if current.lags_behind(&device) {
            Box::pin(server.fleet.refresh(&server.store)).await?;
            if server.fleet.current().lags_behind(&device) {
                return Err(
                    anyhow!("the database has gone back in time; restart the server").into(),
                );
            }
            continue;
        }
        let publication = current.publication.as_ref();
        let bake_end =
            publication.and_then(|it| server.fleet.get_unconfirmed_bake_end(it, &device));
        if let Some(publication) = publication.filter(|it| it.has_news_for(&device, &held)) {
            // A 0.1.0 agent that refuses this update for the same reason as the last has the same status.
            let is_refusal_uncounted =
                device.has_refusal && device.failed_release != Some(publication.rollout.release);
            let status = build_status_header(&device, bake_end.is_some() || is_refusal_uncounted);
            let update = publication.update(&device, &held, &current.online, &server.store);
            // Boxed, so that a waiting device does not hold the memory for it.
            let (release, update) = Box::pin(update).await?;
            device.set_last_sent_release(release);
            return Ok((status, parcel(update)).into_response());
        }
        let is_report_due = bake_end.is_some_and(|end| device.announce_bake_end(end));
        if is_last_look || is_report_due {
            let status = build_status_header(&device, bake_end.is_some());
            return Ok((StatusCode::NOT_MODIFIED, status).into_response());
        }
        let mut stopping = server.stopping.subscribe();
        tokio::select! {
            _ = news.changed() => {}
            () = sleep_until(deadline) => is_last_look = true,
            _ = stopping.wait_for(|stopping| *stopping) => return Err(Problem::Stopping),
        }
    }
}

/// An agent reports unless this header has the digest of its status, so omitting it requests a report.
fn build_status_header(
    device: &Device,
    is_report_requested: bool,
) -> AppendHeaders<Option<(&'static str, String)>> {
    let digest = device.status_digest.filter(|_| !is_report_requested);
    AppendHeaders(digest.map(|digest| (STATUS_HEADER, digest.to_string())))
}

async fn report(
    State(server): Shared,
    CallingDevice(device): CallingDevice,
    body: Body,
) -> Reply<StatusCode> {
    let body = body_of(body, limits::REPORT_BYTES, "256 KiB for a report").await?;
    let organisation = server.fleet.current().roots.fingerprint();
    let report = Report::verify(&body, &device.key, organisation).map_err(Problem::rejected)?;
    let document = Document::parse(&body).map_err(Problem::rejected)?;
    server
        .intake
        .report(report, document, device.get_last_sent_release())
        .await?;
    Ok(StatusCode::NO_CONTENT)
}
