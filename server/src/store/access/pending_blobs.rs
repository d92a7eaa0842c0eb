//! The files that only open proposals need. They are deleted with the last of those proposals.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use bytes::Bytes;
use policyseal_shared::Digest;
use sqlx::Executor;

use crate::store::sql::{Columns, ROWS_AT_ONCE, int, with_rows};
use crate::store::{Db, blobs};

/// Records those of `files` that are not stored yet. Returns the bytes that `user` then has pending.
pub async fn add_files(db: Db<'_>, user: &str, files: &BTreeMap<Digest, Bytes>) -> Result<u64> {
    let stored = blobs::sizes(db, &Vec::from_iter(files.keys().copied())).await?;
    let added = Vec::from_iter(files.iter().filter(|(it, _)| !stored.contains_key(it)));
    for chunk in added.chunks(ROWS_AT_ONCE / 3) {
        let sql = with_rows("INSERT INTO pending_blobs VALUES {}", chunk.len(), 3);
        let mut query = sqlx::query(sql);
        for (digest, contents) in chunk {
            let size = int(contents.len() as u64);
            query = query.bind(digest.to_string()).bind(size).bind(user);
        }
        query.execute(&mut *db).await?;
    }
    let total = sqlx::query(
        "SELECT CAST(COALESCE(SUM(size), 0) AS BIGINT) AS size FROM pending_blobs
         WHERE created_by = $1",
    );
    total.bind(user).fetch_one(db).await?.number("size")
}

pub async fn has_files(db: Db<'_>) -> Result<bool> {
    let query = sqlx::query("SELECT size FROM pending_blobs LIMIT 1");
    Ok(query.fetch_optional(db).await?.is_some())
}

/// Deletes every pending blob but those in `released`, which become permanent.
pub async fn delete_files_except(db: Db<'_>, released: &BTreeSet<Digest>) -> Result<()> {
    for chunk in Vec::from_iter(released).chunks(ROWS_AT_ONCE) {
        let sql = with_rows(
            "DELETE FROM pending_blobs WHERE sha256 IN {}",
            1,
            chunk.len(),
        );
        let digests = chunk.iter().map(|digest| digest.to_string());
        let query = digests.fold(sqlx::query(sql), |query, digest| query.bind(digest));
        query.execute(&mut *db).await?;
    }
    db.execute("DELETE FROM blobs WHERE sha256 IN (SELECT sha256 FROM pending_blobs)")
        .await?;
    db.execute("DELETE FROM pending_blobs").await?;
    Ok(())
}
