//! Devices. Every write goes through [`save`], which keeps the history and the counts in step.

mod attribution;
mod backfill;
pub mod census;
pub mod cut;
pub mod history;
mod row;
pub mod search;
pub(super) mod statement;
pub mod timelines;
pub mod warnings;

use std::collections::HashMap;

use anyhow::Result;
use jiff::Timestamp;
use policyseal_shared::tuf::PublicKey;
use policyseal_shared::{DeviceId, Digest, Group, Os};
use sqlx::any::AnyRow;

pub use self::attribution::{Attribution, Refusal};
pub use self::backfill::backfill_devices;
pub use self::census::count_by_group;
pub use self::row::{Row, save};
use super::Db;
use super::sql::{Columns, ROWS_AT_ONCE, int, with_rows};
use crate::api::{DeviceRecord, FindingCodes, Standing};

/// What it takes to answer a device with no query.
pub struct Device {
    pub id: DeviceId,
    pub credential: Digest,
    pub key: PublicKey,
    pub group: Group,
    pub os: Os,
    pub revoked: bool,
    pub aged_out: bool,
    pub silent: bool,
    pub assigned_version: u64,
    pub assigned_under: u64,
    pub seen: Timestamp,
    pub quiet_seconds: u64,
    pub status_digest: Option<Digest>,
    pub reported_at: Option<Timestamp>,
    /// Whether its last report named an update that it refused or could not install.
    pub has_refusal: bool,
    pub failed_release: Option<u64>,
}

pub async fn load(db: Db<'_>, ids: &[DeviceId]) -> Result<HashMap<DeviceId, Row>> {
    let mut found = HashMap::with_capacity(ids.len());
    for chunk in ids.chunks(ROWS_AT_ONCE) {
        let sql = with_rows("SELECT * FROM devices WHERE id IN {}", 1, chunk.len());
        let query = chunk
            .iter()
            .fold(sqlx::query(sql), |query, id| query.bind(id.to_string()));
        for row in query.fetch_all(&mut *db).await? {
            let row = Row::of(&row)?;
            found.insert(row.record.id, row);
        }
    }
    Ok(found)
}

/// Some of the devices whose quiet time has run out. A short-lived one is left out if the server has
/// not itself been listening for as long as that.
pub async fn overdue(db: Db<'_>, now: Timestamp, listening_seconds: u64) -> Result<Vec<Row>> {
    let query = sqlx::query(
        "SELECT * FROM devices WHERE due_at < $1 AND (short_lived = 0 OR quiet_seconds <= $2)
         ORDER BY due_at LIMIT 1000",
    );
    let query = query.bind(now.as_second()).bind(int(listening_seconds));
    query.fetch_all(db).await?.iter().map(Row::of).collect()
}

/// A device that has this id or this credential.
pub async fn claiming(db: Db<'_>, id: DeviceId, credential: Digest) -> Result<Option<Device>> {
    let query = sqlx::query("SELECT * FROM devices WHERE id = $1 OR credential = $2");
    let query = query.bind(id.to_string()).bind(credential.to_string());
    query
        .fetch_optional(db)
        .await?
        .as_ref()
        .map(device)
        .transpose()
}

/// From generation 0, it leaves out the aged-out devices, of which there is no end.
pub async fn changed_since(db: Db<'_>, generation: u64) -> Result<Vec<Device>> {
    let query = sqlx::query(
        "SELECT id, credential, public_key, group_name, os, standing, assigned_version,
         assigned_under, seen_at, quiet_seconds, status_digest, reported_at, attribution,
         failed_release FROM devices
         WHERE generation > $1 AND ($1 > 0 OR standing <> 'aged-out')",
    );
    query
        .bind(int(generation))
        .fetch_all(db)
        .await?
        .iter()
        .map(device)
        .collect()
}

/// A device's own word, cut to a length that fits a table and an index.
pub fn label(text: &str) -> String {
    text.trim().chars().take(255).collect()
}

fn device(row: &AnyRow) -> Result<Device> {
    let standing: Standing = row.parsed("standing")?;
    let attribution: Option<Attribution> = row.nullable("attribution", Columns::json)?;
    Ok(Device {
        id: row.parsed("id")?,
        credential: row.parsed("credential")?,
        key: row.json("public_key")?,
        group: row.parsed("group_name")?,
        os: row.parsed("os")?,
        revoked: standing == Standing::Revoked,
        aged_out: standing == Standing::AgedOut,
        silent: standing == Standing::Silent,
        assigned_version: row.number("assigned_version")?,
        assigned_under: row.number("assigned_under")?,
        seen: row.time("seen_at")?,
        quiet_seconds: row.number("quiet_seconds")?,
        status_digest: row.nullable("status_digest", Columns::parsed)?,
        reported_at: row.nullable("reported_at", Columns::time)?,
        has_refusal: attribution.is_some_and(|it| it.refusal.is_some()),
        failed_release: row.nullable("failed_release", Columns::number)?,
    })
}

fn record(row: &AnyRow) -> Result<DeviceRecord> {
    Ok(DeviceRecord {
        id: row.parsed("id")?,
        hostname: row.text("hostname")?,
        group: row.parsed("group_name")?,
        os: row.parsed("os")?,
        release: row.nullable("release_number", Columns::number)?,
        verdict: row.parsed("standing")?,
        last_seen: row.time("seen_at")?,
        enrolled: row.time("enrolled_at")?,
        token: row.text("token")?,
        short_lived: row.number("short_lived")? != 0,
        serial: row.nullable("serial", Columns::text)?,
        replaces: row.nullable("replaces", Columns::parsed)?,
        failure: row.nullable("failure", Columns::text)?,
        warnings: read_codes(row, "warnings")?,
        causes: read_codes(row, "causes")?,
        agent_version: row.nullable("agent_version", Columns::text)?,
        dropped_reports: row.number("dropped_reports")?,
        dropped_events: row.number("dropped_events")?,
    })
}

fn read_codes(row: &AnyRow, column: &str) -> Result<FindingCodes> {
    Ok(FindingCodes::from_column(&row.text(column)?))
}
