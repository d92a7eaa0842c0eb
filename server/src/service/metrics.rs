//! What Prometheus reads. The fleet's figures come from the database, so every replica gives the same.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Result;
use axum::http::StatusCode;
use jiff::Timestamp;
use prometheus_client::encoding::text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;

use super::problem::Reply;
use super::{Server, rollout};
use crate::api::{Phase, Standing, StatusQuery, WarningCount};
use crate::store::devices::{census, warnings};
use crate::store::webhooks;
use crate::time::DAY;

/// Well within the ten seconds that Prometheus waits.
const DATABASE_TIMEOUT: Duration = Duration::from_secs(4);

/// Devices choose warning codes, and must not be able to create series without limit.
const MAX_WARNING_SERIES: usize = 100;

/// This process's own counts.
pub struct Traffic {
    pub connections: AtomicI64,
    /// By status code.
    replies: [AtomicU64; 600],
}

type Labels = Vec<(&'static str, String)>;

struct Page(Registry);

impl Traffic {
    pub fn new() -> Self {
        Self {
            connections: AtomicI64::new(0),
            replies: [const { AtomicU64::new(0) }; 600],
        }
    }

    pub fn count(&self, status: StatusCode) {
        if let Some(count) = self.replies.get(usize::from(status.as_u16())) {
            count.fetch_add(1, Ordering::Relaxed);
        }
    }
}

pub async fn render(server: &Server) -> Result<String> {
    let mut page = Page(Registry::with_prefix("policyseal"));
    page.process(&server.traffic);
    page.expiries(server);
    let fleet = tokio::time::timeout(DATABASE_TIMEOUT, page.fleet(server)).await;
    let is_up = u64::from(matches!(fleet, Ok(Ok(()))));
    page.one("database_up", "Whether the database answered", is_up);
    let mut output = String::new();
    text::encode(&mut output, &page.0)?;
    Ok(output)
}

impl Page {
    fn process(&mut self, traffic: &Traffic) {
        let build = Info::new(vec![("version", env!("CARGO_PKG_VERSION"))]);
        self.0.register("build", "This server's version", build);
        let open = traffic.connections.load(Ordering::Relaxed).unsigned_abs();
        self.one("connections", "Connections to this replica", open);
        let replies = Family::<Labels, Counter>::default();
        for (code, count) in traffic.replies.iter().enumerate() {
            let count = count.load(Ordering::Relaxed);
            if count > 0 || [200, 304, 401, 429, 503].contains(&code) {
                let labels = vec![("code", code.to_string())];
                replies.get_or_create(&labels).inc_by(count);
            }
        }
        let help = "Requests that this replica has answered";
        self.0.register("requests", help, replies);
    }

    fn expiries(&mut self, server: &Server) {
        let current = server.fleet.current();
        let mut expiries = vec![("root", current.roots.root().header.expires)];
        if let Some(release) = current.release() {
            expiries.push(("release", release.header().expires));
            expiries.push(("online", release.online_header().expires));
        }
        let days = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        for (name, expires) in expiries {
            let left = expires.duration_since(Timestamp::now());
            let labels = vec![("signature", name.into())];
            days.get_or_create(&labels).set(left.div_duration_f64(DAY));
        }
        let help = "Days until a signature expires";
        self.0.register("expiry_days", help, days);
    }

    async fn fleet(&mut self, server: &Server) -> Reply<()> {
        let cells = census::cells(&mut *server.store.read().await?).await?;
        let zeros = Standing::ENROLLED.into_iter().map(|it| (it, 0));
        let counts = cells.iter().map(|(cell, count)| (cell.standing, *count));
        let by_verdict = zeros.chain(counts);
        self.sums(
            "devices",
            "Enrolled devices",
            by_verdict.map(|(it, count)| (vec![("verdict", it.to_string())], count)),
        );
        let by_group = cells.iter().map(|(cell, count)| {
            let labels = vec![
                ("group", cell.group.to_string()),
                ("os", cell.os.to_string()),
                ("verdict", cell.standing.to_string()),
            ];
            (labels, *count)
        });
        self.sums("group_devices", "Enrolled devices, by group", by_group);
        self.add_warnings(&warnings::count(&mut *server.store.read().await?, None).await?);

        let all = webhooks::list(&mut *server.store.read().await?).await?;
        let waiting = all.into_iter().map(|it| it.record);
        self.sums(
            "webhook_waiting",
            "Messages that a webhook has yet to take",
            waiting.map(|it| (vec![("webhook", it.id)], it.waiting)),
        );
        if server.fleet.current().release().is_some() {
            self.rollout(server).await?;
        }
        Ok(())
    }

    fn add_warnings(&mut self, counts: &[WarningCount]) {
        let total = counts.iter().map(|count| count.devices).sum();
        self.one(
            "devices_with_warnings",
            "Enrolled devices with any warning",
            total,
        );
        let mut by_code = Vec::from_iter(WarningCount::sum_by_code(counts));
        by_code.sort_by_key(|&(_, devices)| Reverse(devices));
        let series = by_code.into_iter().take(MAX_WARNING_SERIES);
        self.sums(
            "warning_devices",
            "Enrolled devices, by warning code",
            series.map(|(code, devices)| (vec![("code", code)], devices)),
        );
    }

    async fn rollout(&mut self, server: &Server) -> Reply<()> {
        use Phase::{Aborted, Complete, Halted, Paused, Rolling};
        let status = rollout::status(server, StatusQuery::default()).await?;
        let (rollout, progress) = (&status.rollout, &status.progress);
        let states = [Rolling, Paused, Halted, Complete, Aborted].map(|state| {
            let is_in_it = u64::from(state == rollout.state);
            (vec![("state", state.to_string())], is_in_it)
        });
        self.sums("rollout_state", "1 for the rollout's state", states);
        self.one("release", "The newest release", rollout.release);
        let (percent, failed) = (status.percent.into(), progress.failures.count);
        self.one("rollout_percent", "The stage's share of devices", percent);
        let (devices, updated) = (progress.devices, progress.updated);
        self.one("rollout_devices", "Devices that it changes", devices);
        self.one("rollout_updated", "Devices that hold it", updated);
        self.one("rollout_failed", "Devices that it failed on", failed);
        Ok(())
    }

    fn one(&mut self, name: &str, help: &str, value: u64) {
        self.0.register(name, help, ConstGauge::new(value as f64));
    }

    /// Adds up the values that have the same labels.
    fn sums(&mut self, name: &str, help: &str, values: impl IntoIterator<Item = (Labels, u64)>) {
        let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        for (labels, value) in values {
            family.get_or_create(&labels).inc_by(value as f64);
        }
        self.0.register(name, help, family);
    }
}
