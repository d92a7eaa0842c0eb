//! The job that prunes the devices' history. Each step is idempotent, so every replica runs it.

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, Timestamp};
use tokio::time::sleep;

use super::problem::{Problem, Reply};
use super::{Server, promptly};
use crate::store::{Db, Store, retention};
use crate::time;

const CHECK_INTERVAL: Duration = Duration::from_mins(10);
/// Between transactions, so that other replicas' changes get the write lock.
const BATCH_DELAY: Duration = Duration::from_millis(20);
/// An export reads without a transaction, so rows that it may need are kept for this long.
pub const EXPORT_GRACE_PERIOD: SignedDuration = SignedDuration::from_hours(1);
/// Also catches `25m`, which is minutes.
const MIN_RETENTION: SignedDuration = SignedDuration::from_hours(7 * 24);

/// How long the devices' history is kept. `None` is for ever.
#[derive(Clone, Copy)]
pub struct Retention(Option<Span>);

impl FromStr for Retention {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.eq_ignore_ascii_case("forever") {
            return Ok(Self(None));
        }
        let (retention, now) = (Self(text.parse().ok()), time::now());
        match retention.get_cutoff(now) {
            Some(cutoff) if now.duration_since(cutoff) >= MIN_RETENTION => Ok(retention),
            _ => Err("expected at least 7 days, such as 90d, 25mo or 7y, or else forever"),
        }
    }
}

impl Retention {
    /// The start of the oldest UTC day to keep at the time `now`.
    fn get_cutoff(self, now: Timestamp) -> Option<Timestamp> {
        let oldest = now
            .to_zoned_datetime(TimeZone::UTC)
            .checked_sub(self.0?)
            .ok()?;
        Some(oldest.start_of_day().ok()?.timestamp())
    }
}

pub(super) async fn run(server: Arc<Server>, retention: Retention) {
    let (mut completed_cutoff, mut was_failing) = (None, false);
    loop {
        let round = async {
            if retention.get_cutoff(time::now()) <= completed_cutoff {
                return Ok(());
            }
            let now = promptly(get_confirmed_time(&server)).await?;
            let cutoff = now.and_then(|now| retention.get_cutoff(now));
            if let Some(cutoff) = cutoff.filter(|_| cutoff > completed_cutoff)
                && prune_history(&server.store, cutoff).await?
            {
                completed_cutoff = Some(cutoff);
            }
            anyhow::Ok(())
        };
        let result = round.await;
        if let (Err(error), false) = (&result, was_failing) {
            tracing::warn!("cannot prune the devices' history: {error:#}");
        }
        was_failing = result.is_err();
        sleep(CHECK_INTERVAL).await;
    }
}

/// The server's time, but no later than a publisher or a device has signed. A server clock that
/// jumps years ahead must not delete the history.
async fn get_confirmed_time(server: &Server) -> Result<Option<Timestamp>> {
    let publisher_time = (server.fleet.current().release()).map(|it| it.release().created);
    let device_time = retention::get_latest_device_time(&mut *server.store.read().await?).await?;
    let signed_time = publisher_time.max(device_time);
    Ok(signed_time.map(|signed_time| signed_time.min(time::now())))
}

/// Returns false if it must be run again, because an export may still be reading the rows.
async fn prune_history(store: &Store, cutoff: Timestamp) -> Result<bool> {
    let (mut after_device, mut is_started) = (Some(String::new()), false);
    while let Some(after) = after_device {
        let find =
            async { retention::find_expired(&mut *store.read().await?, cutoff, &after).await };
        let mut page = promptly(find).await?;
        while !page.ranges.is_empty() {
            is_started = is_started || promptly(start_pruning(store, cutoff)).await?;
            if !is_started {
                return Ok(false);
            }
            let ranges = &mut page.ranges;
            promptly(async { retention::delete_ranges(store.change().await?, ranges).await })
                .await?;
            sleep(BATCH_DELAY).await;
        }
        after_device = page.last_device;
    }
    let has_events =
        async || retention::has_expired_events(&mut *store.read().await?, cutoff).await;
    while promptly(has_events()).await? {
        is_started = is_started || promptly(start_pruning(store, cutoff)).await?;
        if !is_started {
            return Ok(false);
        }
        promptly(async { retention::delete_events(store.change().await?, cutoff).await }).await?;
        sleep(BATCH_DELAY).await;
    }
    if is_started {
        tracing::info!("pruned the devices' history before {}", time::show(cutoff));
    }
    Ok(true)
}

/// Logs the new start of history. Returns whether the rows before it may be deleted yet.
async fn start_pruning(store: &Store, cutoff: Timestamp) -> Result<bool> {
    retention::record_history_start(store.change().await?, cutoff).await?;
    let export_time = retention::get_last_unaware_export(&mut *store.read().await?).await?;
    let is_recent = |it| time::now().duration_since(it).abs() <= EXPORT_GRACE_PERIOD;
    let must_wait = export_time.is_some_and(is_recent);
    if must_wait {
        tracing::info!("pruning waits for a recent export, for up to an hour");
    }
    Ok(!must_wait)
}

/// Refuses a question about the time `at`, if its history has been pruned.
pub(super) async fn require_history(db: Db<'_>, at: Option<Timestamp>) -> Reply<()> {
    let Some(at) = at else { return Ok(()) };
    match retention::get_history_start(db).await? {
        Some(start) if at < start => Err(Problem::conflict(
            "history-pruned",
            format!(
                "the devices' history starts at {}, because the server's --retention has pruned the rest; \
                 for {}, use an export or a backup from that time",
                time::show(start),
                time::show(at),
            ),
        )),
        _ => Ok(()),
    }
}

/// Whether the devices' history at `at` has not been pruned.
pub(super) async fn is_retained(db: Db<'_>, at: Timestamp) -> Result<bool> {
    let start = retention::get_history_start(db).await?;
    Ok(start.is_none_or(|start| start <= at))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cutoff_is_the_start_of_a_calendar_day() {
        let now = "2029-03-31T17:00:00Z".parse().unwrap();
        for (text, expected) in [
            ("25mo", Some("2027-02-28T00:00:00Z")),
            ("7d", Some("2029-03-24T00:00:00Z")),
            ("2 years", Some("2027-03-31T00:00:00Z")),
            ("forever", None),
        ] {
            let cutoff = text.parse::<Retention>().unwrap().get_cutoff(now);
            assert_eq!(cutoff.map(|it| it.to_string()).as_deref(), expected);
        }
        for text in ["25m", "25", "0d", "-25mo", "1y ago", "", "19998y"] {
            assert!(text.parse::<Retention>().is_err(), "{text}");
        }
    }
}
