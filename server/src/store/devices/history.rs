//! What has happened to each device: its changes, its signed reports and their events.

use std::collections::BTreeMap;

use anyhow::Result;
use policyseal_shared::tuf::{Document, Envelope};
use policyseal_shared::verdict::Finding;
use policyseal_shared::wire::{Event, Report, Status};
use policyseal_shared::{DeviceId, json};
use sqlx::any::AnyRow;

use super::statement::{insert, number, text, time};
use super::{Row, label, read_codes};
use crate::api::{Period, Standing};
use crate::store::sql::{Columns, ROWS_AT_ONCE, int, storable, with_rows};
use crate::store::{Change, Db};

const FINDINGS_PER_PERIOD: usize = 5;

pub(super) async fn add_periods(change: &mut Change, moved: &[&Row]) -> Result<()> {
    let period = |Row { record, .. }: &Row| {
        [
            text(record.id),
            number(change.state.generation),
            time(change.now),
            text(&record.group),
            text(record.verdict),
            number(record.release),
            time(record.last_seen),
            text(record.warnings.to_column()),
            text(record.causes.to_column()),
        ]
    };
    let rows = moved.iter().copied().map(period).collect();
    insert(change.db(), "INSERT INTO device_history VALUES {}", rows).await
}

/// Stores verified reports. A change holds at most one for each device.
pub async fn add_reports(change: &mut Change, new: &[(&Report, &Document)]) -> Result<()> {
    let (mut reports, mut events) = (Vec::new(), Vec::new());
    for (report, document) in new {
        let (device, now) = (|| text(report.device), || time(change.now));
        let generation = number(change.state.generation);
        reports.push([device(), generation, now(), text(document.as_str())]);
        for event in &report.events {
            let id = text(label(&event.id));
            events.push([device(), id, now(), text(json::to_string(event))]);
        }
    }
    insert(change.db(), "INSERT INTO reports VALUES {}", reports).await?;
    let once = "INSERT INTO events VALUES {} ON CONFLICT DO NOTHING";
    insert(change.db(), once, events).await
}

/// The events of `report` that are not stored yet, each once.
pub async fn find_new_events<'a>(db: Db<'_>, report: &'a Report) -> Result<Vec<&'a Event>> {
    let by_id = report
        .events
        .iter()
        .map(|it| (storable(&label(&it.id)), it));
    let mut new_events = BTreeMap::from_iter(by_id);
    let ids = Vec::from_iter(new_events.keys().cloned());
    for chunk in ids.chunks(ROWS_AT_ONCE) {
        let template = format!(
            "SELECT id FROM events WHERE id IN {{}} AND device = ${}",
            chunk.len() + 1
        );
        let query = sqlx::query(with_rows(&template, 1, chunk.len()));
        let query = chunk.iter().fold(query, |query, id| query.bind(id));
        for row in query
            .bind(report.device.to_string())
            .fetch_all(&mut *db)
            .await?
        {
            new_events.remove(&row.text("id")?);
        }
    }
    Ok(new_events.into_values().collect())
}

/// Newest first.
pub async fn periods(db: Db<'_>, device: DeviceId, limit: usize) -> Result<Vec<Period>> {
    let sql = "SELECT * FROM device_history WHERE device = $1 ORDER BY generation DESC LIMIT $2";
    let mut periods = Vec::new();
    for row in newest(db, sql, device, limit).await? {
        let mut period = Period {
            from: row.time("at")?,
            group: row.parsed("group_name")?,
            release: row.nullable("release_number", Columns::number)?,
            verdict: row.parsed("standing")?,
            last_seen: row.time("seen_at")?,
            warnings: read_codes(&row, "warnings")?,
            causes: read_codes(&row, "causes")?,
            findings: Vec::new(),
        };
        if period.verdict != Standing::Compliant || !period.warnings.is_empty() {
            period.findings = load_findings(db, device, row.number("generation")?).await?;
        }
        periods.push(period);
    }
    Ok(periods)
}

/// The worst findings of the report that was stored in `generation`, if there is one.
async fn load_findings(db: Db<'_>, device: DeviceId, generation: u64) -> Result<Vec<Finding>> {
    let query = sqlx::query("SELECT document FROM reports WHERE device = $1 AND generation = $2");
    let query = query.bind(device.to_string()).bind(int(generation));
    let Some(row) = query.fetch_optional(db).await? else {
        return Ok(Vec::new());
    };
    let mut findings = read_status(&row)?.findings;
    findings.sort_by_key(|finding| finding.verdict);
    findings.truncate(FINDINGS_PER_PERIOD);
    Ok(findings)
}

/// Newest first.
pub async fn events(db: Db<'_>, device: DeviceId, limit: usize) -> Result<Vec<Event>> {
    let sql = "SELECT event FROM events WHERE device = $1 ORDER BY received_at DESC LIMIT $2";
    let rows = newest(db, sql, device, limit).await?;
    let mut events: Vec<Event> = rows
        .iter()
        .map(|row| row.json("event"))
        .collect::<Result<_>>()?;
    events.sort_by_key(|event| std::cmp::Reverse(event.detected));
    Ok(events)
}

/// The last to arrive from any device, each with that device's id and host name.
pub async fn latest_events(db: Db<'_>, limit: usize) -> Result<Vec<(DeviceId, String, Event)>> {
    let query = sqlx::query(
        "SELECT device, event, (SELECT hostname FROM devices WHERE devices.id = device) AS hostname
         FROM events ORDER BY received_at DESC LIMIT $1",
    );
    let rows = query.bind(int(limit as u64)).fetch_all(db).await?;
    let event = |row: &AnyRow| {
        Ok((
            row.parsed("device")?,
            row.text("hostname")?,
            row.json("event")?,
        ))
    };
    rows.iter().map(event).collect()
}

pub async fn last_status(db: Db<'_>, device: DeviceId) -> Result<Option<Status>> {
    let sql = "SELECT document FROM reports WHERE device = $1 ORDER BY generation DESC LIMIT $2";
    let Some(row) = newest(db, sql, device, 1).await?.pop() else {
        return Ok(None);
    };
    read_status(&row).map(Some)
}

fn read_status(row: &AnyRow) -> Result<Status> {
    let report: Report = Envelope::parse("report", row.text("document")?.as_bytes())?.content()?;
    Ok(report.status)
}

async fn newest(
    db: Db<'_>,
    sql: &'static str,
    device: DeviceId,
    limit: usize,
) -> Result<Vec<AnyRow>> {
    let query = sqlx::query(sql).bind(device.to_string());
    Ok(query.bind(int(limit as u64)).fetch_all(db).await?)
}
