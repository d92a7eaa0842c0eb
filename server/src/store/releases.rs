//! Releases, and the server's signatures on them.

use anyhow::Result;
use policyseal_shared::Digest;
use policyseal_shared::trust::{Published, VerifiedRelease};
use policyseal_shared::tuf::Document;
use sqlx::any::AnyRow;

use super::sql::{Columns, int};
use super::{Change, Db, blobs};
use crate::api::{Phase, ReleaseEntry, Rollout};

/// Newest first.
pub async fn list(db: Db<'_>) -> Result<Vec<ReleaseEntry>> {
    let query = sqlx::query("SELECT number, targets FROM releases ORDER BY number DESC");
    query.fetch_all(db).await?.iter().map(read_entry).collect()
}

/// Newest first. An abort is always a rollout's last step.
pub async fn list_aborted(db: Db<'_>) -> Result<Vec<ReleaseEntry>> {
    let query = sqlx::query(
        r#"SELECT number, targets FROM releases WHERE number IN
           (SELECT release_number FROM rollout_steps WHERE rollout LIKE '%"state":"aborted"%')
           ORDER BY number DESC"#,
    );
    query.fetch_all(db).await?.iter().map(read_entry).collect()
}

/// The targets document that release `number` replaced, and the last state of that one's rollout.
/// After a recovery from theft, this is a disowned release, and not the signed predecessor.
pub async fn get_replaced(db: Db<'_>, number: u64) -> Result<Option<(Digest, Phase)>> {
    let query = sqlx::query(
        "SELECT rollout, targets FROM rollout_steps JOIN publications USING (version)
         WHERE rollout_steps.release_number <> $1
         AND version < (SELECT MAX(version) FROM rollout_steps WHERE release_number = $1)
         ORDER BY version DESC LIMIT 1",
    );
    let row = query.bind(int(number)).fetch_optional(db).await?;
    row.map(|row| {
        Ok((
            row.parsed("targets")?,
            row.json::<Rollout>("rollout")?.state,
        ))
    })
    .transpose()
}

fn read_entry(row: &AnyRow) -> Result<ReleaseEntry> {
    Ok(ReleaseEntry {
        number: row.number("number")?,
        sha256: row.parsed("targets")?,
    })
}

pub async fn published(db: Db<'_>, version: u64) -> Result<Published> {
    let query = sqlx::query("SELECT * FROM publications WHERE version = $1");
    let row = query.bind(int(version)).fetch_one(&mut *db).await?;
    Ok(Published {
        timestamp: row.json("timestamp_document")?,
        snapshot: row.json("snapshot_document")?,
        targets: Document::parse(&blobs::get_one(db, row.parsed("targets")?).await?)?,
    })
}

/// Makes `release` the one that devices get. Its targets document must be among the blobs.
pub async fn put_in_force(change: &mut Change, release: &VerifiedRelease) -> Result<()> {
    let (published, version) = (release.published(), release.online_header().version);
    let (number, targets) = (
        int(release.release().number),
        published.targets.digest().to_string(),
    );
    sqlx::query(
        "INSERT INTO releases VALUES ($1, $2, $3)
         ON CONFLICT (number) DO UPDATE SET targets = excluded.targets",
    )
    .bind(number)
    .bind(&targets)
    .bind(change.now.as_second())
    .execute(change.db())
    .await?;
    sqlx::query("INSERT INTO publications VALUES ($1, $2, $3, $4, $5, $6)")
        .bind(int(version))
        .bind(int(release.roots().version()))
        .bind(number)
        .bind(&targets)
        .bind(published.snapshot.as_str())
        .bind(published.timestamp.as_str())
        .execute(change.db())
        .await?;
    change.state.publication_version = Some(version);
    Ok(())
}

/// Forgets the releases after `number`, and returns their numbers. Their documents stay, as evidence.
pub async fn disown_after(db: Db<'_>, number: u64) -> Result<Vec<u64>> {
    let query = sqlx::query("DELETE FROM releases WHERE number > $1 RETURNING number");
    let rows = query.bind(int(number)).fetch_all(db).await?;
    rows.iter().map(|row| row.number("number")).collect()
}

/// The newest release that any device says it has accepted, and so will take nothing older than.
pub async fn highest_reported(db: Db<'_>) -> Result<Option<u64>> {
    let query = sqlx::query(
        "SELECT MAX(newest_release) AS highest FROM devices WHERE standing <> 'revoked'",
    );
    query
        .fetch_one(db)
        .await?
        .nullable("highest", Columns::number)
}
