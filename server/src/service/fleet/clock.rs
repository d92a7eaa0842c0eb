//! What happens to a fleet as time passes: stages bake, and devices fall silent or age out.

use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::SignedDuration;
use serde_json::json;

use crate::api::{Standing, THE_SERVER};
use crate::service::{Server, promptly, rollout};
use crate::store::devices;
use crate::time;

const INTERVAL: Duration = Duration::from_millis(500);
const LONGEST_GAP: SignedDuration = SignedDuration::from_secs(5);
/// By then, every running agent has found the server again and been written down.
const SETTLING_SECONDS: u64 = 30 * 60;

/// Every replica runs this. Each step looks again inside its change, so only one of them takes it.
pub async fn run(server: Arc<Server>) {
    let (mut listening_since, mut was_failing) = (Instant::now(), false);
    let (mut awake_since, mut last_round) = (Instant::now(), time::now());
    loop {
        // A server that was frozen or suspended has heard nothing either.
        let now = time::now();
        if now.duration_since(mem::replace(&mut last_round, now)) > LONGEST_GAP {
            awake_since = Instant::now();
        }
        let round = async {
            let uptime = time::seconds(seconds(listening_since.max(awake_since)));
            rollout::advance_if_baked(&server, uptime).await?;
            mark_overdue(&server, seconds(listening_since)).await
        };
        let result = promptly(round).await;
        if let Err(error) = &result {
            // An outage of ours must not age out devices that were trying all along.
            listening_since = Instant::now();
            if !was_failing {
                tracing::warn!("cannot check on rollouts and silent devices: {error:#}");
            }
        }
        was_failing = result.is_err();
        tokio::time::sleep(INTERVAL).await;
    }
}

/// Once the fleet has settled, the server might as well have listened for ever.
fn seconds(since: Instant) -> u64 {
    match since.elapsed().as_secs() {
        SETTLING_SECONDS.. => u64::MAX,
        seconds => seconds,
    }
}

async fn mark_overdue(server: &Server, listening: u64) -> Result<()> {
    loop {
        let due =
            devices::overdue(&mut *server.store.read().await?, time::now(), listening).await?;
        if due.is_empty() {
            return Ok(());
        }
        let mut change = server.store.change().await?;
        let now = change.now;
        let mut rows = devices::overdue(change.db(), now, listening).await?;
        for row in &mut rows {
            if row.record.short_lived {
                row.end(&change, Standing::AgedOut);
                let device = &row.record;
                let detail = json!({ "hostname": device.hostname, "last_seen": device.last_seen });
                change
                    .audit(THE_SERVER, "device.age-out", device.id, detail)
                    .await?;
            } else {
                row.record.verdict = Standing::Silent;
            }
        }
        devices::save(&mut change, &rows).await?;
        server.commit(change).await?;
    }
}
