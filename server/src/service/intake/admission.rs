//! Decides whether a report is stored, and applies it to its device's row.

use anyhow::Result;
use jiff::tz::TimeZone;
use policyseal_shared::tuf::Document;
use policyseal_shared::wire::{Report, Status};
use serde_json::json;

use super::quota::{self, Priority};
use crate::api::THE_SERVER;
use crate::store::Change;
use crate::store::devices::{Row, history};

/// Returns whether `document` is to be stored: it has news, and it fits in the device's quota.
pub async fn admit_report(
    change: &mut Change,
    row: &mut Row,
    report: &Report,
    document: &Document,
) -> Result<bool> {
    let status = &report.status;
    let new_events = history::find_new_events(change.db(), report).await?;
    if row.record.warnings.is_over_quota() && is_first_report_today(change, row) {
        audit_quota(change, row, "device.over-quota").await?;
    }
    row.quota_used = quota::get_usage(row.quota_used, row.reported_at, change.now);
    if new_events.is_empty() && row.status_digest == Some(status.digest()) {
        row.take_status(change, status);
        return Ok(false);
    }
    let (cost, priority) = (
        quota::estimate_cost(document, &new_events),
        get_priority(row, status),
    );
    if quota::is_admitted(row.quota_used, cost, priority) {
        row.quota_used += cost;
        row.take_status(change, status);
        return Ok(true);
    }

    // The row keeps the last stored status, so that a signed report supports every recorded state.
    // If that status is outdated, it must not count as compliant until another is stored.
    if priority == Priority::StateChange {
        (row.reported_group, row.status_digest) = (None, None);
    }
    row.note_report(change);
    row.record.dropped_reports += 1;
    row.record.dropped_events += new_events.len() as u64;
    if !row.record.warnings.is_over_quota() && !row.record.verdict.has_ended() {
        row.record.warnings.set_over_quota(true);
        audit_quota(change, row, "device.exceed-quota").await?;
    }
    Ok(false)
}

/// Removes the `over-quota` warning from a device whose quota has refilled.
pub async fn clear_quota_warning(change: &mut Change, row: &mut Row) -> Result<()> {
    let used_bytes = quota::get_usage(row.quota_used, row.reported_at, change.now);
    if row.record.warnings.is_over_quota() && quota::has_recovered(used_bytes) {
        row.record.warnings.set_over_quota(false);
        audit_quota(change, row, "device.regain-quota").await?;
    }
    Ok(())
}

fn get_priority(row: &Row, status: &Status) -> Priority {
    let stored_state = (row.reported, row.record.release, &row.reported_group);
    if status.verdict < row.reported {
        Priority::WorseVerdict
    } else if (status.verdict, status.release, &status.group) != stored_state {
        Priority::StateChange
    } else {
        Priority::Routine
    }
}

fn is_first_report_today(change: &Change, row: &Row) -> bool {
    let get_date = |time| TimeZone::UTC.to_datetime(time).date();
    row.reported_at.map(get_date) < Some(get_date(change.now))
}

async fn audit_quota(change: &mut Change, row: &Row, action: &str) -> Result<()> {
    let device = &row.record;
    let detail = json!({
        "hostname": device.hostname,
        "dropped_reports": device.dropped_reports,
        "dropped_events": device.dropped_events,
    });
    change.audit(THE_SERVER, action, device.id, detail).await
}
