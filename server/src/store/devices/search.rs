//! Finding devices: by a filter, by a name, and by a serial number.

use anyhow::Result;
use clap::ValueEnum;
use policyseal_shared::{BundlePath, DeviceId, Os};

use super::record;
use super::statement::{Statement, Value, containing, escape_like, number, text, time};
use crate::api::Standing::{Drifted, Shadowed, Stale, Untrusted};
use crate::api::{DEVICES_AT_ONCE, DevicePage, DeviceQuery, DeviceRecord, Standing, read_cursor};
use crate::store::Db;

/// Fewer digits of an id could as well be a host name.
const SHORTEST_ID: usize = 8;
/// Two folded names and a host name must fit in one PostgreSQL index entry, of 2,704 bytes.
const MAX_FOLDED_BYTES: usize = 480;

/// Each device with its last change before a time. SQLite keeps the order of a `CROSS JOIN`, and so
/// reads the history of only as many devices as fill the page.
pub(super) const AS_THEY_STOOD: &str = "(
    SELECT d.id, d.hostname, d.serial, d.os, d.enrolled_at, d.token, d.short_lived, d.replaces,
    d.folded_hostname, d.folded_serial, d.agent_version, d.dropped_reports, d.dropped_events,
    CAST(NULL AS TEXT) AS failure, h.group_name, h.standing, h.release_number, h.warnings, h.causes,
    CASE WHEN d.seen_at <= ? THEN d.seen_at ELSE h.seen_at END AS seen_at
    FROM devices AS d CROSS JOIN device_history AS h WHERE h.device = d.id AND h.generation = (
        SELECT generation FROM device_history WHERE device = d.id AND at <= ?
        ORDER BY generation DESC LIMIT 1)
    ) AS past";

/// With a verdict that is rare, it would take the whole fleet to fill a page. The list of verdicts is
/// that of the index.
const HAD_BEEN_AMISS: &str = "AND id IN (SELECT device FROM device_history
    WHERE standing IN ('untrusted', 'drifted', 'shadowed', 'stale') AND standing = ? AND at <= ?)";

pub(super) const HAD_WARNINGS: &str =
    "AND id IN (SELECT device FROM device_history WHERE warnings <> '' AND at <= ?)";

/// A page starts where the last ended, so the thousandth costs no more than the first.
pub async fn page(db: Db<'_>, query: &DeviceQuery) -> Result<DevicePage> {
    let mut sql = Statement::default();
    sql.push("SELECT * FROM", []);
    match query.at {
        Some(at) => sql.push(AS_THEY_STOOD, [time(at), time(at)]),
        None => sql.push("devices", []),
    }
    sql.push("WHERE", []);
    match query.verdict {
        Some(verdict) => sql.push("standing = ?", [text(verdict)]),
        None if query.all => sql.push("1 = 1", []),
        None => sql.push("standing NOT IN ('revoked', 'aged-out')", []),
    }
    let filters = [
        ("AND group_name = ?", query.group.as_ref().map(text)),
        ("AND os = ?", query.os.map(text)),
        ("AND release_number = ?", query.release.map(number)),
        ("AND seen_at < ?", query.seen_before.map(time)),
        (
            "AND agent_version = ?",
            query.agent_version.as_ref().map(text),
        ),
        (
            "AND ' ' || warnings || ' ' LIKE ? ESCAPE '!'",
            query.warning.as_deref().map(build_code_pattern),
        ),
    ];
    for (condition, value) in filters.into_iter().filter(|(_, value)| value.is_some()) {
        sql.push(condition, value);
    }
    if let (Some(at), Some(verdict @ (Untrusted | Drifted | Shadowed | Stale))) =
        (query.at, query.verdict)
    {
        sql.push(HAD_BEEN_AMISS, [text(verdict), time(at)]);
    }
    if query.warnings || query.warning.is_some() {
        sql.push("AND warnings <> ''", []);
        if let Some(at) = query.at {
            sql.push(HAD_WARNINGS, [time(at)]);
        }
    }
    if query.failing {
        sql.push(
            "AND id IN (SELECT id FROM devices WHERE failed_release IS NOT NULL)",
            [],
        );
    }
    if query.review {
        sql.push(
            "AND id IN (SELECT id FROM devices AS later WHERE replaces IS NOT NULL AND
             (SELECT standing FROM devices AS earlier WHERE earlier.id = later.replaces)
             NOT IN ('revoked', 'aged-out'))",
            [],
        );
    }
    if let Some(search) = &query.search {
        push_search(&mut sql, search, query.at.is_some());
    }
    if let Some((id, hostname)) = query.after.as_deref().and_then(read_cursor) {
        sql.push(
            "AND LOWER(hostname) >= LOWER(?) AND (LOWER(hostname) > LOWER(?) OR id > ?)",
            [text(&hostname), text(&hostname), text(id)],
        );
    }
    let limit = query
        .limit
        .unwrap_or(DEVICES_AT_ONCE)
        .clamp(1, DEVICES_AT_ONCE);
    sql.push(
        "ORDER BY LOWER(hostname), id LIMIT ?",
        [number(limit as u64 + 1)],
    );

    let mut devices = records(db, sql).await?;
    let has_more = devices.len() > limit;
    devices.truncate(limit);
    let last = devices.last().filter(|_| has_more);
    let next = last.map(DeviceRecord::cursor);
    Ok(DevicePage { devices, next })
}

/// A few of the devices that `name` could mean: those still enrolled first, then the newest.
pub async fn named(db: Db<'_>, name: &str) -> Result<Vec<DeviceRecord>> {
    let mut sql = Statement::default();
    match name.parse::<DeviceId>() {
        // A device chooses its host name, and must not be able to hide behind another's id.
        Ok(id) => sql.push("SELECT * FROM devices WHERE id = ?", [text(id)]),
        Err(_) => {
            sql.push(
                "SELECT * FROM devices WHERE folded_hostname = ? OR folded_serial = ?",
                [text(fold_case(name)), text(fold_case(name))],
            );
            or_id_starts_with(&mut sql, name);
        }
    }
    sql.push(
        "ORDER BY standing IN ('revoked', 'aged-out'), enrolled_at DESC LIMIT 6",
        [],
    );
    records(db, sql).await
}

/// The last device before this one with its serial number. WSL shares a serial number with the
/// Windows around it, so the system must be the same too.
pub async fn predecessor(
    db: Db<'_>,
    device: &DeviceRecord,
    serial: &str,
) -> Result<Option<DeviceRecord>> {
    let mut sql = Statement::default();
    sql.push(
        "SELECT * FROM devices WHERE LOWER(serial) = LOWER(?) AND os = ? AND short_lived = 0
         AND enrolled_at <= ? AND id <> ? AND COALESCE(replaces, '') <> ?
         ORDER BY enrolled_at DESC, generation DESC LIMIT 1",
        [
            text(serial),
            text(device.os),
            time(device.enrolled),
            text(device.id),
            text(device.id),
        ],
    );
    Ok(records(db, sql).await?.pop())
}

/// The device that this one replaces, and those that replace it.
pub async fn linked(db: Db<'_>, device: &DeviceRecord) -> Result<Vec<DeviceRecord>> {
    let mut sql = Statement::default();
    sql.push(
        "SELECT * FROM devices WHERE replaces = ?",
        [text(device.id)],
    );
    if let Some(earlier) = device.replaces {
        sql.push("OR id = ?", [text(earlier)]);
    }
    sql.push("ORDER BY enrolled_at LIMIT 20", []);
    records(db, sql).await
}

/// The form in which names are compared: letter case and Unicode normalization make no difference.
pub(super) fn fold_case(name: &str) -> String {
    let mut folded = BundlePath::fold(name);
    folded.truncate(folded.floor_char_boundary(MAX_FOLDED_BYTES));
    folded
}

/// Matches `search` against each column of the device table. Words from a fixed set must match
/// whole, since a part such as "an" would otherwise list every compliant device.
fn push_search(sql: &mut Statement, search: &str, is_past: bool) {
    let search = fold_case(search.trim());
    let pattern = containing(&search);
    sql.push(
        "AND (folded_hostname LIKE ? ESCAPE '!' OR folded_serial LIKE ? ESCAPE '!'
         OR LOWER(group_name) LIKE ? ESCAPE '!'",
        [pattern.clone(), pattern.clone(), pattern],
    );
    or_id_starts_with(sql, &search);
    if let Ok(os) = search.parse::<Os>() {
        sql.push("OR os = ?", [text(os)]);
    }
    if let Ok(verdict) = Standing::from_str(&search, true) {
        sql.push("OR standing = ?", [text(verdict)]);
    }
    let release = search.strip_prefix("release").map(str::trim);
    if let Some(release) = release.and_then(|digits| digits.parse::<u64>().ok()) {
        sql.push("OR release_number = ?", [number(release)]);
    }
    let by_code = match is_past {
        true => "OR ' ' || warnings || ' ' LIKE ? ESCAPE '!' OR ' ' || causes || ' ' LIKE ? ESCAPE '!')",
        // Through the partial indexes, so that the row of a device with no findings is not read.
        false => {
            "OR id IN (
             SELECT id FROM devices WHERE warnings <> '' AND ' ' || warnings || ' ' LIKE ? ESCAPE '!'
             UNION ALL
             SELECT id FROM devices WHERE causes <> '' AND ' ' || causes || ' ' LIKE ? ESCAPE '!'))"
        }
    };
    let pattern = build_code_pattern(&search);
    sql.push(by_code, [pattern.clone(), pattern]);
}

/// A `LIKE` pattern for one whole `code` in a list that has a space at each end.
fn build_code_pattern(code: &str) -> Value {
    text(format!("% {} %", escape_like(&fold_case(code.trim()))))
}

fn or_id_starts_with(sql: &mut Statement, start: &str) {
    if start.len() >= SHORTEST_ID && start.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        let start = start.to_ascii_lowercase();
        let bounds = [format!("{start:0<32}"), format!("{start:f<32}")];
        sql.push("OR id BETWEEN ? AND ?", bounds.map(text));
    }
}

async fn records(db: Db<'_>, sql: Statement) -> Result<Vec<DeviceRecord>> {
    sql.fetch(db).await?.iter().map(record).collect()
}
