//! The steps of rollouts, and what the devices in them report.

use std::collections::HashSet;

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use policyseal_shared::{DeviceId, Group, Os, json};
use serde::{Deserialize, Serialize};
use sqlx::any::AnyRow;

use super::sql::{Columns, int};
use super::{Change, Db};
use crate::api::{Count, FailedDevice, Failures, Phase, Rollout, Standing};

/// Devices that a rollout treats alike, and that hold the same release.
pub struct Alike {
    pub group: Group,
    pub os: Os,
    pub is_within_cutoff: bool,
    pub release: Option<u64>,
    /// On the rollout's release.
    pub has_failed: bool,
    pub devices: u64,
}

/// The clock of a stage's bake time. Each step starts with a new one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bake {
    /// What it had counted when it last stopped.
    pub counted: SignedDuration,
    pub running_since: Option<Timestamp>,
    /// When enough devices had confirmed, after the end of the bake time, that they are compliant.
    pub quorum_since: Option<Timestamp>,
}

/// No assignment depends on baking, so that alone changes with no new version.
#[derive(Serialize, Deserialize)]
struct StoredStep {
    #[serde(flatten)]
    rollout: Rollout,
    #[serde(default)]
    bake: Bake,
}

/// Records a step, which comes into force with the publication `version`.
pub async fn add_step(change: &mut Change, version: u64, rollout: &Rollout) -> Result<()> {
    let (version, release) = (int(version), int(rollout.release));
    let step = sqlx::query("INSERT INTO rollout_steps VALUES ($1, $2, $3)");
    let step = step
        .bind(version)
        .bind(release)
        .bind(json::to_string(rollout));
    step.execute(change.db()).await?;
    if rollout.is_frozen() {
        let holders = sqlx::query(
            "INSERT INTO rollout_holders SELECT $1, id FROM devices WHERE release_number = $2",
        );
        holders
            .bind(version)
            .bind(release)
            .execute(change.db())
            .await?;
    }
    Ok(())
}

/// The step in force under the publication `version` and, if it froze the rollout, who held it then.
pub async fn as_of(db: Db<'_>, version: u64) -> Result<(Rollout, HashSet<DeviceId>)> {
    let (version, step) = step_under(db, version).await?;
    let holders = sqlx::query("SELECT device FROM rollout_holders WHERE version = $1");
    let holders = holders.bind(int(version)).fetch_all(db).await?;
    let holders = holders.iter().map(|row| row.parsed("device"));
    Ok((step.rollout, holders.collect::<Result<_>>()?))
}

/// Of the step in force under the publication `version`.
pub async fn bake(db: Db<'_>, version: u64) -> Result<Bake> {
    Ok(step_under(db, version).await?.1.bake)
}

pub async fn set_bake(change: &mut Change, version: u64, bake: Bake) -> Result<()> {
    let (version, step) = step_under(change.db(), version).await?;
    rewrite(change, version, &StoredStep { bake, ..step }).await
}

/// Leaves the remaining stages of the rollout in force to an operator.
pub async fn stop_baking(change: &mut Change) -> Result<()> {
    let Some(version) = change.state.publication_version else {
        return Ok(());
    };
    let (version, mut step) = step_under(change.db(), version).await?;
    let has_ended = matches!(step.rollout.state, Phase::Complete | Phase::Aborted);
    if has_ended || step.rollout.plan.bake_seconds.take().is_none() {
        return Ok(());
    }
    rewrite(change, version, &step).await
}

async fn rewrite(change: &mut Change, version: u64, step: &StoredStep) -> Result<()> {
    sqlx::query("UPDATE rollout_steps SET rollout = $1 WHERE version = $2")
        .bind(json::to_string(step))
        .bind(int(version))
        .execute(change.db())
        .await?;
    Ok(())
}

/// With the step's own version, which a renewal leaves behind the publication's.
async fn step_under(db: Db<'_>, version: u64) -> Result<(u64, StoredStep)> {
    let step = sqlx::query(
        "SELECT * FROM rollout_steps WHERE version <= $1 ORDER BY version DESC LIMIT 1",
    );
    let step = step.bind(int(version)).fetch_optional(db).await?;
    let step = step.context("the database has lost its rollout; restore it from a backup")?;
    Ok((step.number("version")?, step.json("rollout")?))
}

/// The devices that a stage can learn from.
pub async fn candidates(db: Db<'_>) -> Result<Vec<(DeviceId, Group, Os)>> {
    let query = sqlx::query(
        "SELECT id, group_name, os FROM devices
         WHERE standing NOT IN ('silent', 'revoked', 'aged-out')",
    );
    let candidate = |row: &AnyRow| {
        Ok((
            row.parsed("id")?,
            row.parsed("group_name")?,
            row.parsed("os")?,
        ))
    };
    query.fetch_all(db).await?.iter().map(candidate).collect()
}

/// The devices above `above_id` that are compliant on `release`, and whose last report arrived after `start` and no
/// later than `now`. A later time is from a clock that ran ahead, and proves nothing.
pub async fn count_confirmations(
    db: Db<'_>,
    release: u64,
    above_id: Option<DeviceId>,
    start: Timestamp,
    now: Timestamp,
) -> Result<Vec<Count>> {
    // `|| ''` makes SQLite use the index of releases, which reads only the stage's devices.
    let query = sqlx::query(
        "SELECT group_name, os, COUNT(*) AS devices FROM devices
         WHERE release_number = $1 AND standing || '' = 'compliant' AND failed_release IS NULL
         AND reported_at > $2 AND reported_at <= $3 AND id || '' > $4
         GROUP BY group_name, os",
    );
    let query = query.bind(int(release)).bind(start.as_second());
    let read_count = |row: &AnyRow| {
        Ok(Count {
            group: row.parsed("group_name")?,
            os: row.parsed("os")?,
            verdict: Standing::Compliant,
            devices: row.number("devices")?,
        })
    };
    let above_id = above_id.map_or_default(|id| id.to_string());
    let rows = query
        .bind(now.as_second())
        .bind(above_id)
        .fetch_all(db)
        .await?;
    rows.iter().map(read_count).collect()
}

pub async fn failures(db: Db<'_>, release: u64) -> Result<Failures> {
    let query = sqlx::query(
        "SELECT id, hostname, failure, COUNT(*) OVER () AS total FROM devices
         WHERE failed_release = $1 ORDER BY seen_at, id LIMIT 10",
    );
    let rows = query.bind(int(release)).fetch_all(db).await?;
    let example = |row: &AnyRow| {
        Ok(FailedDevice {
            id: row.parsed("id")?,
            hostname: row.text("hostname")?,
            message: row.text("failure")?,
        })
    };
    Ok(Failures {
        count: rows.first().map_or(Ok(0), |row| row.number("total"))?,
        examples: rows.iter().map(example).collect::<Result<_>>()?,
    })
}

/// The devices that have checked in since `since`.
pub async fn in_touch(db: Db<'_>, rollout: &Rollout, since: Timestamp) -> Result<Vec<Alike>> {
    let query = sqlx::query(
        "SELECT group_name, os, CAST(CASE WHEN id <= $1 THEN 1 ELSE 0 END AS BIGINT) AS is_within,
         release_number, failed_release, COUNT(*) AS devices FROM devices
         WHERE seen_at >= $2 AND standing NOT IN ('silent', 'revoked', 'aged-out')
         GROUP BY 1, 2, 3, 4, 5",
    )
    .bind(rollout.cutoff.map(|id| id.to_string()).unwrap_or_default())
    .bind(since.as_second());
    let alike = |row: &AnyRow| {
        Ok(Alike {
            group: row.parsed("group_name")?,
            os: row.parsed("os")?,
            is_within_cutoff: row.number("is_within")? != 0,
            release: row.nullable("release_number", Columns::number)?,
            has_failed: row.nullable("failed_release", Columns::number)? == Some(rollout.release),
            devices: row.number("devices")?,
        })
    };
    query.fetch_all(db).await?.iter().map(alike).collect()
}
