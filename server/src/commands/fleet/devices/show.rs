use std::fmt::Write as _;

use anyhow::Result;
use jiff::Timestamp;
use policyseal_shared::text::printable;
use policyseal_shared::verdict::{Finding, Verdict};
use policyseal_shared::wire::Event;
use serde::Serialize;

use super::list;
use crate::admin::Remote;
use crate::api::{
    self, AuditEntry, AuditPage, AuditQuery, DetailQuery, DeviceDetail, Period, Standing,
    THE_SERVER,
};
use crate::commands::fleet::with_query;
use crate::html::count;
use crate::output::{self, Output, STRONG};
use crate::time;

/// Show one device: what it last reported, and its timeline
#[derive(clap::Args)]
pub struct Show {
    /// An id or its first 8 digits, a host name, or a serial number
    #[arg(value_name = "DEVICE")]
    name: String,
    /// Show at most this many lines of the timeline
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: usize,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Shown {
    #[serde(flatten)]
    detail: DeviceDetail,
    /// What was done to it, newest first.
    log: Vec<AuditEntry>,
}

impl Show {
    pub fn run(self, remote: &Remote) -> Result<()> {
        let query = DetailQuery {
            name: self.name,
            limit: self.limit,
        };
        let detail: DeviceDetail = remote.get(&with_query(api::DEVICE_DETAIL, &query)?)?;
        let query = AuditQuery {
            subject: Some(detail.record.id.to_string()),
            limit: Some(self.limit),
            ..AuditQuery::default()
        };
        let AuditPage { entries: log, .. } = remote.get(&with_query(api::AUDIT, &query)?)?;
        let text = |shown: &Shown| describe(shown, self.limit);
        Ok(self.output.show(&Shown { detail, log }, text)?)
    }
}

fn describe(Shown { detail, log }: &Shown, limit: usize) -> String {
    let mut text = summary(detail);
    let mut section = |title: &str, rows: usize, table: String| {
        if rows > 0 {
            let _ = write!(text, "\n\n{STRONG}{title}{STRONG:#}\n{table}");
        }
    };
    let findings = detail.status.as_ref().map_or(&[][..], |it| &it.findings);
    let finding = |it: &Finding| [it.code.clone(), it.path.clone(), it.message.clone()];
    let table = output::table(["CODE", "PATH", "MESSAGE"], findings.iter().map(finding));
    section("Findings", findings.len(), table);
    section(
        "Same serial number",
        detail.linked.len(),
        list::table(&detail.linked),
    );

    let mut timeline = timeline(detail, log);
    // Further back, one of its three sources may have been cut short.
    timeline.truncate(limit);
    let rows = timeline.len();
    let row = |(at, source, what): Line| [time::show(at), source, what];
    let table = output::table(["WHEN", "WHO", "WHAT"], timeline.into_iter().map(row));
    section("Timeline", rows, table);
    text
}

/// When, on whose word, and what.
type Line = (Timestamp, String, String);

/// Newest first.
fn timeline(detail: &DeviceDetail, log: &[AuditEntry]) -> Vec<Line> {
    let event = |it: &Event| {
        let duration = it.get_drift_duration();
        let repaired = duration.map(|it| format!(", {it}")).unwrap_or_default();
        let what = format!("{} {}{repaired}: {}", it.code, it.path, it.detail);
        let what = what.trim_end_matches([':', ' ']).into();
        (it.detected, "the device".into(), what)
    };
    let period = |it: &Period| {
        let (source, verdict) = match it.verdict {
            Standing::Silent => {
                let verdict = format!("silent, last seen {}", time::show(it.last_seen));
                (THE_SERVER, verdict)
            }
            verdict if verdict.has_ended() || verdict == Standing::Pending => {
                (THE_SERVER, verdict.to_string())
            }
            verdict => ("the device", verdict.to_string()),
        };
        let release = it.release.map(|number| format!(", with release {number}"));
        let mut what = format!("{verdict}, in {}{}", it.group, release.unwrap_or_default());
        if !it.warnings.is_empty() {
            let _ = write!(what, "; warnings: {}", it.warnings);
        }
        if let Some(cause) = it
            .findings
            .first()
            .filter(|it| it.verdict != Verdict::Unmanaged)
        {
            let finding = format!("{} {}", cause.code, cause.path);
            let _ = write!(what, "; {}: {}", finding.trim_end(), cause.message);
        }
        (it.from, source.into(), what)
    };
    let entry = |it: &AuditEntry| {
        let mut it = it.clone();
        // The summary above has these.
        if let Some(fields) = it.detail.as_object_mut() {
            fields.retain(|name, _| !["key", "hostname", "os", "version"].contains(&&**name));
        }
        (
            it.at,
            it.actor.clone(),
            format!("{} ({})", it.action, it.describe()),
        )
    };
    let mut lines = Vec::from_iter(detail.events.iter().map(event));
    lines.extend(detail.history.iter().map(period));
    lines.extend(log.iter().map(entry));
    lines.sort_by_key(|line| std::cmp::Reverse(line.0));
    lines
}

fn summary(
    DeviceDetail {
        record,
        assigned,
        status,
        ..
    }: &DeviceDetail,
) -> String {
    let facts = status.as_ref().map(|status| &status.facts);
    let client = |(name, versions): (&String, &std::collections::BTreeSet<String>)| {
        format!(
            "{name} {}",
            Vec::from_iter(versions.iter().cloned()).join(", ")
        )
    };
    let clients = facts.map(|it| Vec::from_iter(it.clients.iter().map(client)).join("; "));
    let refused = status
        .as_ref()
        .and_then(|it| Some(it.failure.as_ref()?.message.clone()));
    let pending = assigned.filter(|&assigned| Some(assigned) != record.release);
    let lifespan = if record.short_lived {
        ", short-lived"
    } else {
        ""
    };
    let reported_group = status.as_ref().and_then(|it| it.group.as_ref());
    let verdict = match (record.verdict, reported_group) {
        (Standing::Pending, Some(group)) if *group != record.group => {
            format!("pending: its last report is about the policy of the group {group}")
        }
        (verdict, _) => verdict.to_string(),
    };
    let dropped = (record.dropped_reports > 0).then(|| {
        format!(
            "{} with {}, which exceeded its storage quota",
            count(record.dropped_reports, "report"),
            count(record.dropped_events, "event"),
        )
    });
    let fields = [
        ("Id", Some(record.id.to_string())),
        ("Verdict", Some(verdict)),
        ("Warnings", Some(record.warnings.to_string())),
        ("Dropped", dropped),
        ("Group", Some(record.group.to_string())),
        ("Release", record.release.map(|it| it.to_string())),
        ("Assigned", pending.map(|it| format!("release {it}"))),
        ("Failure", record.failure.clone().or(refused)),
        ("Last seen", Some(time::show(record.last_seen))),
        (
            "Enrolled",
            Some(format!(
                "{}, with the token {}{lifespan}",
                time::show(record.enrolled),
                record.token
            )),
        ),
        (
            "System",
            facts
                .and_then(|it| it.os_version.clone())
                .or(Some(record.os.to_string())),
        ),
        ("Serial", record.serial.clone()),
        ("Agent", facts.map(|it| it.agent_version.clone())),
        ("Clients", clients),
        (
            "Lacks",
            facts.map(|it| Vec::from_iter(it.lacks.iter().cloned()).join(", ")),
        ),
    ];
    let mut text = format!("{STRONG}{}{STRONG:#}", printable(&record.hostname));
    for (name, value) in fields {
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            let _ = write!(text, "\n  {name:10} {}", printable(&value));
        }
    }
    text
}
