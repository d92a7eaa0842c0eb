//! Counts of the devices that have warnings. Partial indexes keep the other devices from being read.

use anyhow::Result;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use sqlx::any::AnyRow;

use super::read_codes;
use super::search::{AS_THEY_STOOD, HAD_WARNINGS};
use super::statement::{Statement, time};
use crate::api::WarningCount;
use crate::store::Db;
use crate::store::sql::Columns;

/// At the end of `day` in UTC, or now. A device that has ended has no warnings.
pub async fn count(db: Db<'_>, day: Option<Date>) -> Result<Vec<WarningCount>> {
    let mut sql = Statement::default();
    sql.push(
        "SELECT group_name, os, warnings, COUNT(*) AS devices FROM",
        [],
    );
    match day {
        Some(day) => {
            let end = TimeZone::UTC.to_timestamp(day.at(23, 59, 59, 0)).ok();
            sql.push(AS_THEY_STOOD, [time(end), time(end)]);
            sql.push("WHERE warnings <> ''", []);
            sql.push(HAD_WARNINGS, [time(end)]);
        }
        None => sql.push("devices WHERE warnings <> ''", []),
    }
    sql.push("GROUP BY group_name, os, warnings", []);
    let read_count = |row: &AnyRow| {
        Ok(WarningCount {
            group: row.parsed("group_name")?,
            os: row.parsed("os")?,
            codes: read_codes(row, "warnings")?,
            devices: row.number("devices")?,
        })
    };
    sql.fetch(db).await?.iter().map(read_count).collect()
}
