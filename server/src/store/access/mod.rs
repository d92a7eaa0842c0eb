//! Which credentials exist, which are suspended, and how much each has stored.

pub mod credentials;
pub mod pending_blobs;
pub mod suspensions;

use anyhow::Result;

use super::sql::{Columns, storable};
use super::{Change, Db};
use crate::time::DAY;

/// Counts `change` against `subject`, and returns the count for the current day in UTC.
pub async fn count_daily_change(change: &mut Change, subject: &str) -> Result<u64> {
    let query = sqlx::query(
        "INSERT INTO daily_usage VALUES ($1, $2, 1) ON CONFLICT (subject) DO UPDATE SET
         change_count = CASE WHEN daily_usage.day = excluded.day
                        THEN daily_usage.change_count + 1 ELSE 1 END,
         day = excluded.day RETURNING change_count",
    );
    let day = change.now.as_second() / DAY.as_secs();
    let row = query.bind(subject).bind(day).fetch_one(change.db()).await?;
    row.number("change_count")
}

/// The sequence number of the last audit entry with `action` and `subject`, or 0.
pub async fn find_last_sequence(db: Db<'_>, action: &str, subject: &str) -> Result<u64> {
    let query = sqlx::query(
        "SELECT COALESCE(MAX(sequence), 0) AS sequence FROM audit_log
         WHERE subject = $1 AND action = $2",
    );
    let query = query.bind(storable(subject)).bind(action);
    query.fetch_one(db).await?.number("sequence")
}
