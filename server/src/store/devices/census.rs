//! Counts of devices, now and on any past day, that are read without reading the devices.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use policyseal_shared::{Group, Os};
use sqlx::Row as _;
use sqlx::any::AnyRow;

use super::Row;
use super::search::AS_THEY_STOOD;
use super::statement::{Statement, Value, insert, number, text, time};
use crate::api::{Count, Day, DeviceQuery, DeviceRecord, Kind, Standing, TrendQuery};
use crate::store::sql::Columns;
use crate::store::{Change, Db};

const ALL_GROUPS: &str = "";

/// The devices that are counted together.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cell {
    pub group: Group,
    pub os: Os,
    pub standing: Standing,
    /// 0 for none.
    pub release: u64,
}

impl Cell {
    pub(super) fn of(record: &DeviceRecord) -> Self {
        Self {
            group: record.group.clone(),
            os: record.os,
            standing: record.verdict,
            // As the column holds it, so that a device leaves the cell that it entered.
            release: record.release.unwrap_or(0).min(i64::MAX.unsigned_abs()),
        }
    }
}

pub(super) async fn shift(change: &mut Change, moved: &[&Row]) -> Result<()> {
    let mut now = BTreeMap::<Cell, i64>::new();
    for row in moved {
        let left = row.stored_cell().map(|cell| (cell.clone(), -1));
        for (cell, by) in left.into_iter().chain([(Cell::of(&row.record), 1)]) {
            if !cell.standing.has_ended() {
                *now.entry(cell).or_default() += by;
            }
        }
    }
    let (mut by_group, mut by_release, mut today) = Default::default();
    for (cell, &by) in &now {
        let (group, os, standing) = (cell.group.as_str(), cell.os, cell.standing);
        add(&mut by_group, (group, os, standing), by);
        add(&mut by_release, cell.release, by);
        add(&mut today, (group, os, standing), by);
        add(&mut today, (ALL_GROUPS, os, standing), by);
    }

    let (day, by) = (day_value(date_of(change.now)), |by| Value::Number(Some(by)));
    let rows = today.into_iter().map(|((group, os, standing), devices)| {
        [
            text(group),
            text(os),
            text(standing),
            day.clone(),
            by(devices),
        ]
    });
    let rows = rows.collect();
    let sql = "INSERT INTO census_changes VALUES {} ON CONFLICT (group_name, os, standing, day)
        DO UPDATE SET devices = census_changes.devices + excluded.devices";
    insert(change.db(), sql, rows).await?;

    let rows = now.iter().map(|(cell, &devices)| {
        let (group, os, standing) = (text(&cell.group), text(cell.os), text(cell.standing));
        [group, os, standing, number(cell.release), by(devices)]
    });
    let rows = rows.collect();
    let sql = "INSERT INTO census VALUES {} ON CONFLICT (group_name, os, standing, release_number)
        DO UPDATE SET devices = census.devices + excluded.devices";
    insert(change.db(), sql, rows).await?;

    let rows = by_group
        .into_iter()
        .map(|((group, os, standing), devices)| {
            [text(group), text(os), text(standing), by(devices)]
        });
    let rows = rows.collect();
    let sql = "INSERT INTO census_by_group VALUES {} ON CONFLICT (group_name, os, standing)
        DO UPDATE SET devices = census_by_group.devices + excluded.devices";
    insert(change.db(), sql, rows).await?;

    let rows = by_release
        .into_iter()
        .map(|(release, devices)| [number(release), by(devices)]);
    let rows = rows.collect();
    let sql = "INSERT INTO census_by_release VALUES {} ON CONFLICT (release_number)
        DO UPDATE SET devices = census_by_release.devices + excluded.devices";
    insert(change.db(), sql, rows).await?;

    if now.values().any(|&by| by < 0) {
        let empty = sqlx::query("DELETE FROM census WHERE devices = 0");
        empty.execute(change.db()).await?;
    }
    Ok(())
}

/// A total that comes to nothing is left out, and so costs no write.
fn add<K: Ord + Copy>(totals: &mut BTreeMap<K, i64>, key: K, by: i64) {
    match totals.remove(&key).unwrap_or(0) + by {
        0 => None,
        total => totals.insert(key, total),
    };
}

/// Every count, now.
pub async fn cells(db: Db<'_>) -> Result<Vec<(Cell, u64)>> {
    let cell = |row: &AnyRow| {
        let cell = Cell {
            group: row.parsed("group_name")?,
            os: row.parsed("os")?,
            standing: row.parsed("standing")?,
            release: row.number("release_number")?,
        };
        Ok((cell, row.number("devices")?))
    };
    let rows = sqlx::query("SELECT * FROM census").fetch_all(db).await?;
    rows.iter().map(cell).collect()
}

pub async fn count_by_group(db: Db<'_>) -> Result<BTreeMap<Group, usize>> {
    let query = sqlx::query(
        "SELECT group_name, CAST(SUM(devices) AS BIGINT) AS devices FROM census_by_group
         WHERE devices > 0 GROUP BY group_name",
    );
    let count = |row: &AnyRow| {
        Ok((
            row.parsed("group_name")?,
            row.number("devices")?.try_into()?,
        ))
    };
    query.fetch_all(db).await?.iter().map(count).collect()
}

/// Release 0 is none.
pub async fn count_by_release(db: Db<'_>) -> Result<BTreeMap<u64, u64>> {
    let query = sqlx::query("SELECT * FROM census_by_release WHERE devices > 0");
    let count = |row: &AnyRow| Ok((row.number("release_number")?, row.number("devices")?));
    query.fetch_all(db).await?.iter().map(count).collect()
}

/// How many devices pass `query`, unless it takes reading them to tell.
pub async fn count(db: Db<'_>, query: &DeviceQuery) -> Result<Option<u64>> {
    let known = DeviceQuery {
        group: query.group.clone(),
        os: query.os,
        verdict: query.verdict.filter(|it| !it.has_ended()),
        release: query.release.filter(|&it| it > 0),
        ..DeviceQuery::default()
    };
    if *query != known {
        return Ok(None);
    }
    let mut sql = Statement::default();
    sql.push(
        "SELECT CAST(COALESCE(SUM(devices), 0) AS BIGINT) AS devices FROM",
        [],
    );
    match query.release {
        Some(release) => sql.push("census WHERE release_number = ?", [number(release)]),
        None => sql.push("census_by_group WHERE 1 = 1", []),
    }
    narrow(&mut sql, query.group.as_ref(), query.os);
    if let Some(verdict) = query.verdict {
        sql.push("AND standing = ?", [text(verdict)]);
    }
    let rows = sql.fetch(db).await?;
    rows.first().map(|row| row.number("devices")).transpose()
}

/// At the end of `day`, or now.
pub async fn counts(db: Db<'_>, day: Option<Date>) -> Result<Vec<Count>> {
    let mut sql = Statement::default();
    match day {
        Some(day) => sql.push(
            "SELECT group_name, os, standing, CAST(SUM(devices) AS BIGINT) AS devices
             FROM census_changes WHERE group_name <> '' AND day <= ?
             GROUP BY group_name, os, standing HAVING SUM(devices) > 0",
            [day_value(day)],
        ),
        None => sql.push("SELECT * FROM census_by_group WHERE devices > 0", []),
    }
    sql.push("ORDER BY group_name, os, standing", []);
    sql.fetch(db).await?.iter().map(count_in).collect()
}

/// Like [`counts`], but from each device's history, so it agrees with the list of devices at `at`
/// even if the server's clock has gone back. It reads every device.
pub async fn count_from_history(db: Db<'_>, at: Timestamp) -> Result<Vec<Count>> {
    let mut sql = Statement::default();
    sql.push(
        "SELECT group_name, os, standing, COUNT(*) AS devices FROM",
        [],
    );
    sql.push(AS_THEY_STOOD, [time(at), time(at)]);
    sql.push(
        "WHERE standing NOT IN ('revoked', 'aged-out')
         GROUP BY group_name, os, standing ORDER BY group_name, os, standing",
        [],
    );
    sql.fetch(db).await?.iter().map(count_in).collect()
}

/// Of the devices that hold `release` now.
pub async fn holding(db: Db<'_>, release: u64) -> Result<Vec<Count>> {
    let mut sql = Statement::default();
    sql.push(
        "SELECT * FROM census WHERE release_number = ?",
        [number(release)],
    );
    sql.fetch(db).await?.iter().map(count_in).collect()
}

/// The counts at the end of each day, oldest first. They are worked out backwards from the present,
/// so no earlier day is read. It is one statement, so that no change can come between its halves.
pub async fn trend(db: Db<'_>, query: &TrendQuery, now: Timestamp) -> Result<Vec<Day>> {
    let ago = |days: u16| date_of(now).saturating_sub(i32::from(days).days());
    let mut sql = Statement::default();
    sql.push(
        "SELECT day, standing, CAST(-SUM(devices) AS BIGINT) AS devices FROM census_changes
         WHERE group_name = ? AND day > ?",
        [
            text(query.group.as_ref().map_or(ALL_GROUPS, Group::as_str)),
            day_value(ago(query.days)),
        ],
    );
    narrow(&mut sql, None, query.os);
    sql.push(
        "GROUP BY day, standing UNION ALL
         SELECT CAST(? AS BIGINT), standing, CAST(SUM(devices) AS BIGINT) FROM census_by_group WHERE 1 = 1",
        [day_value(Date::MAX)],
    );
    narrow(&mut sql, query.group.as_ref(), query.os);
    sql.push("GROUP BY standing", []);
    let mut shifts = Vec::<(i64, Standing, i64)>::new();
    for row in sql.fetch(db).await? {
        shifts.push((
            row.try_get("day")?,
            row.parsed("standing")?,
            row.try_get("devices")?,
        ));
    }
    shifts.sort_unstable();

    let mut running = BTreeMap::new();
    let day = |day: Date| {
        while let Some((_, standing, by)) = shifts.pop_if(|shift| shift.0 > day_number(day)) {
            add(&mut running, standing, by);
        }
        let present = running.iter().filter(|(_, devices)| **devices > 0);
        let verdicts = present.map(|(&standing, devices)| (standing, devices.unsigned_abs()));
        Day {
            day,
            verdicts: verdicts.collect(),
        }
    };
    let mut days = Vec::from_iter((0..query.days).map(ago).map(day));
    days.reverse();
    Ok(days)
}

/// This one does read every device, and is asked for only about a policy that could stop some.
pub async fn kinds(db: Db<'_>) -> Result<Vec<Kind>> {
    let query = sqlx::query(
        "SELECT group_name, os, traits, COUNT(*) AS devices FROM devices
         WHERE standing NOT IN ('revoked', 'aged-out') GROUP BY traits, group_name, os",
    );
    let kind = |row: &AnyRow| {
        Ok(Kind {
            group: row.parsed("group_name")?,
            os: row.parsed("os")?,
            traits: row.json("traits")?,
            devices: row.number("devices")?.try_into()?,
        })
    };
    query.fetch_all(db).await?.iter().map(kind).collect()
}

fn narrow(sql: &mut Statement, group: Option<&Group>, os: Option<Os>) {
    if let Some(group) = group {
        sql.push("AND group_name = ?", [text(group)]);
    }
    if let Some(os) = os {
        sql.push("AND os = ?", [text(os)]);
    }
}

fn count_in(row: &AnyRow) -> Result<Count> {
    Ok(Count {
        group: row.parsed("group_name")?,
        os: row.parsed("os")?,
        verdict: row.parsed("standing")?,
        devices: row.number("devices")?,
    })
}

fn day_value(day: Date) -> Value {
    Value::Number(Some(day_number(day)))
}

fn date_of(time: Timestamp) -> Date {
    TimeZone::UTC.to_datetime(time).date()
}

fn day_number(day: Date) -> i64 {
    day.duration_since(date_of(Timestamp::UNIX_EPOCH))
        .as_hours()
        / 24
}
