//! What the server does by itself. Each job has its own loop, so that none waits for another's failure.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::certificates::Certificates;
use super::webhooks::delivery::Senders;
use super::webhooks::list_current_expiry_warnings;
use super::{Server, fleet, promptly, publishing};
use crate::time::{self, DAY};

/// How soon one replica notices another's change.
const INTERVAL: Duration = Duration::from_millis(250);
const SCRUB_AGAIN: Duration = Duration::from_secs(60);

/// Logs a failure when it begins and when it ends, and not at each try.
struct Job {
    name: &'static str,
    is_failing: bool,
}

/// The jobs end when the set is dropped.
pub fn start(server: &Arc<Server>, certificates: Option<Certificates>) -> JoinSet<()> {
    let mut jobs = JoinSet::new();
    jobs.spawn(follow(server.clone()));
    jobs.spawn(fleet::clock::run(server.clone()));
    jobs.spawn(notify(server.clone()));
    jobs.spawn(log_expiry_warnings(server.clone()));
    jobs.spawn(tend_journal(server.clone()));
    if let Some(certificates) = certificates {
        jobs.spawn(certify(server.clone(), certificates));
    }
    jobs
}

/// Follows other replicas' changes, and renews what the server signs before it lapses.
async fn follow(server: Arc<Server>) {
    let mut job = Job::new("follow the database");
    loop {
        let round = promptly(async {
            server.fleet.refresh(&server.store).await?;
            server.credentials.load_changes(&server.store).await?;
            publishing::renew_if_due(&server).await
        });
        job.note(round.await);
        sleep(INTERVAL).await;
    }
}

async fn certify(server: Arc<Server>, mut certificates: Certificates) {
    let mut job = Job::new("renew the certificate");
    loop {
        sleep(INTERVAL).await;
        job.note(certificates.renew_if_due(&server.fleet.current()));
    }
}

async fn notify(server: Arc<Server>) {
    let (mut job, mut senders) = (Job::new("send webhooks"), Senders::default());
    loop {
        job.note(promptly(senders.round(&server)).await);
        sleep(2 * INTERVAL).await;
    }
}

/// Logs each warning when it begins or reaches a lower threshold, and again on each day that it lasts.
async fn log_expiry_warnings(server: Arc<Server>) {
    let mut last_logged = None;
    loop {
        let now = time::now();
        let warnings = list_current_expiry_warnings(&server.fleet.current(), now);
        let state = Some((now.as_second() / DAY.as_secs(), warnings.clone()));
        for warning in warnings.iter().filter(|_| state != last_logged) {
            let (signature, message) = (warning.role, warning.format_message());
            match warning.has_expired() {
                true => tracing::error!(%signature, "{message}"),
                false => tracing::warn!(%signature, "{message}"),
            }
        }
        last_logged = state;
        sleep(4 * INTERVAL).await;
    }
}

/// Only a new root retires a key. A crash may have come between one and its scrubbing.
/// Tidying shares the loop, since SQLite refuses to do the two at once.
async fn tend_journal(server: Arc<Server>) {
    let mut tidying = Job::new("copy the journal into the database");
    let (mut job, mut scrubbed) = (Job::new("erase retired keys"), 1);
    loop {
        let root = server.fleet.current().roots.version();
        if root != scrubbed {
            job.note(server.store.scrub().await);
            match job.is_failing {
                true => sleep(SCRUB_AGAIN).await,
                false => scrubbed = root,
            }
        }
        sleep(INTERVAL).await;
        tidying.note(server.store.tidy().await);
    }
}

impl Job {
    fn new(name: &'static str) -> Self {
        let is_failing = false;
        Self { name, is_failing }
    }

    fn note(&mut self, result: Result<()>) {
        match (&result, self.is_failing) {
            (Err(error), false) => tracing::error!("cannot {}: {error:#}", self.name),
            (Ok(()), true) => tracing::info!("can {} again", self.name),
            _ => {}
        }
        self.is_failing = result.is_err();
    }
}
