//! Deletes the devices' old states, reports and events.
//!
//! The audit log and the releases are never pruned: publishers' signatures chain through all of
//! them. The log also records where the retained history starts, so pruning cannot be hidden.

use anyhow::Result;
use jiff::Timestamp;
use policyseal_shared::tuf::Envelope;
use policyseal_shared::wire::Report;
use serde_json::json;
use sqlx::Row;
use sqlx::any::AnyRow;

use super::sql::{Columns, int};
use super::{Change, Db};
use crate::api::{AuditEntry, THE_SERVER};
use crate::evidence::records::{PRUNE_ACTION, parse_history_start};

/// The most rows that one transaction deletes, so that other changes never wait long for it.
const ROWS_PER_CHANGE: u64 = 200;

/// For each device of a page, the first generation of each table and the first one to keep. That is
/// the last row stored before any record dated `$1` or later, so a wrong date never deletes a newer
/// record, and the state and report in effect at `$1` remain.
const EXPIRED_RANGES: &str = "SELECT id,
    (SELECT MIN(generation) FROM device_history WHERE device = page.id) AS first_state,
    (SELECT MAX(generation) FROM device_history WHERE device = page.id
        AND generation < state_limit AND generation < report_limit) AS kept_state,
    (SELECT MIN(generation) FROM reports WHERE device = page.id) AS first_report,
    (SELECT MAX(generation) FROM reports WHERE device = page.id
        AND generation < state_limit AND generation < report_limit) AS kept_report
    FROM (SELECT id,
        COALESCE((SELECT generation FROM device_history WHERE device = devices.id AND at >= $1
            ORDER BY generation LIMIT 1), $3) AS state_limit,
        COALESCE((SELECT generation FROM reports WHERE device = devices.id AND received_at >= $1
            ORDER BY generation LIMIT 1), $3) AS report_limit
        FROM devices WHERE id > $2 ORDER BY id LIMIT 500) AS page ORDER BY id";
const DELETE_STATES: &str = "DELETE FROM device_history WHERE device = $1 AND generation IN (
    SELECT generation FROM device_history WHERE device = $1 AND generation < $2
    ORDER BY generation LIMIT $3)";
const DELETE_REPORTS: &str = "DELETE FROM reports WHERE device = $1 AND generation IN (
    SELECT generation FROM reports WHERE device = $1 AND generation < $2
    ORDER BY generation LIMIT $3)";

/// The rows of one device in one table that come before `kept_generation`.
pub struct ExpiredRange {
    delete_sql: &'static str,
    device: String,
    kept_generation: u64,
}

pub struct ExpiredPage {
    pub ranges: Vec<ExpiredRange>,
    /// The `after_device` of the next page. `None` past the last device.
    pub last_device: Option<String>,
}

/// The time before which the devices' history may have been deleted. `None` if it is complete.
pub async fn get_history_start(db: Db<'_>) -> Result<Option<Timestamp>> {
    let entry = get_last_entry(db, PRUNE_ACTION, u64::MAX).await?;
    Ok(entry.as_ref().and_then(parse_history_start))
}

/// Logs that history starts at `start`, unless it already starts there or later. This must be
/// committed before anything is deleted.
pub async fn record_history_start(mut change: Change, start: Timestamp) -> Result<()> {
    if get_history_start(change.db()).await? >= Some(start) {
        return Ok(());
    }
    let detail = json!({ "before": start });
    (change.audit(THE_SERVER, PRUNE_ACTION, "devices", detail)).await?;
    change.commit().await
}

/// When the last export began that does not know of the current start of history.
pub async fn get_last_unaware_export(db: Db<'_>) -> Result<Option<Timestamp>> {
    let Some(prune_entry) = get_last_entry(db, PRUNE_ACTION, u64::MAX).await? else {
        return Ok(None);
    };
    let export_entry = get_last_entry(db, "evidence.export", prune_entry.sequence).await?;
    Ok(export_entry.map(|entry| entry.at))
}

async fn get_last_entry(db: Db<'_>, action: &str, before: u64) -> Result<Option<AuditEntry>> {
    let query = sqlx::query(
        "SELECT entry FROM audit_log WHERE action = $1 AND sequence < $2
         ORDER BY sequence DESC LIMIT 1",
    );
    let query = query.bind(action).bind(int(before));
    let row = query.fetch_optional(db).await?;
    row.map(|row| row.json("entry")).transpose()
}

/// The latest time, by the devices' own clocks, in the last reports of recently changed devices.
pub async fn get_latest_device_time(db: Db<'_>) -> Result<Option<Timestamp>> {
    let query = sqlx::query(
        "SELECT document FROM reports WHERE (device, generation) IN (
            SELECT id, (SELECT MAX(generation) FROM reports WHERE device = recent.id)
            FROM (SELECT id FROM devices ORDER BY generation DESC LIMIT 16) AS recent)",
    );
    let read_time = |row: &AnyRow| {
        let envelope = Envelope::parse("report", row.text("document").ok()?.as_bytes()).ok()?;
        Some(envelope.content::<Report>().ok()?.at)
    };
    let rows = query.fetch_all(db).await?;
    Ok(rows.iter().filter_map(read_time).max())
}

pub async fn find_expired(db: Db<'_>, start: Timestamp, after_device: &str) -> Result<ExpiredPage> {
    let query = sqlx::query(EXPIRED_RANGES).bind(start.as_second());
    let query = query.bind(after_device).bind(i64::MAX);
    let (rows, mut ranges) = (query.fetch_all(db).await?, Vec::new());
    for row in &rows {
        for (delete_sql, first_column, kept_column) in [
            (DELETE_STATES, "first_state", "kept_state"),
            (DELETE_REPORTS, "first_report", "kept_report"),
        ] {
            if let Some(kept_generation) = row.nullable(kept_column, Columns::number)?
                && row.number(first_column)? < kept_generation
            {
                ranges.push(ExpiredRange {
                    delete_sql,
                    device: row.text("id")?,
                    kept_generation,
                });
            }
        }
    }
    let last_device = rows.last().map(|row| row.try_get("id")).transpose()?;
    Ok(ExpiredPage {
        ranges,
        last_device,
    })
}

/// Deletes one batch of rows, and removes from `ranges` those that are then empty.
pub async fn delete_ranges(mut change: Change, ranges: &mut Vec<ExpiredRange>) -> Result<()> {
    let mut row_budget = ROWS_PER_CHANGE;
    while row_budget > 0
        && let Some(range) = ranges.last()
    {
        let query = sqlx::query(range.delete_sql).bind(&range.device);
        let query = query.bind(int(range.kept_generation)).bind(int(row_budget));
        let row_count = query.execute(change.db()).await?.rows_affected();
        if row_count < row_budget {
            ranges.pop();
        }
        // Another replica may have emptied the range, and that statement counts too.
        row_budget = row_budget.saturating_sub(row_count.max(1));
    }
    change.commit().await
}

pub async fn has_expired_events(db: Db<'_>, start: Timestamp) -> Result<bool> {
    let query = sqlx::query("SELECT id FROM events WHERE received_at < $1 LIMIT 1");
    let row = query.bind(start.as_second()).fetch_optional(db).await?;
    Ok(row.is_some())
}

/// Deletes one batch of the events that were received before `start`.
pub async fn delete_events(mut change: Change, start: Timestamp) -> Result<()> {
    let query = sqlx::query(
        "DELETE FROM events WHERE (device, id) IN (
         SELECT device, id FROM events WHERE received_at < $1 LIMIT $2)",
    );
    let query = query.bind(start.as_second()).bind(int(ROWS_PER_CHANGE));
    query.execute(change.db()).await?;
    change.commit().await
}
