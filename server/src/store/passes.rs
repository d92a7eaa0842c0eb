//! One-time links to the console, and sessions in it. Each stands in for one user's credential, so
//! it has that user's role of the moment, and ends when they are removed or log in afresh.

use anyhow::Result;
use jiff::Timestamp;
use policyseal_shared::Digest;

use super::sql::Columns;
use super::{Change, Db};
use crate::time;

/// How many links, and how many sessions, one credential can have.
const PASS_LIMIT: i64 = 20;

#[derive(Clone, Copy)]
pub enum Kind {
    Link,
    Session,
}

/// Also deletes the passes that have expired, and the oldest of `credential` past the limit.
pub async fn add(
    change: &mut Change,
    kind: Kind,
    secret: Digest,
    credential: Digest,
    expires: Timestamp,
) -> Result<()> {
    let expired = sqlx::query("DELETE FROM console_passes WHERE expires_at <= $1");
    let expired = expired.bind(change.now.as_second());
    expired.execute(change.db()).await?;
    sqlx::query(
        "DELETE FROM console_passes WHERE credential = $1 AND kind = $2 AND secret NOT IN (
         SELECT secret FROM console_passes WHERE credential = $1 AND kind = $2
         ORDER BY expires_at DESC LIMIT $3)",
    )
    .bind(credential.to_string())
    .bind(kind.name())
    .bind(PASS_LIMIT - 1)
    .execute(change.db())
    .await?;
    sqlx::query("INSERT INTO console_passes VALUES ($1, $2, $3, $4)")
        .bind(secret.to_string())
        .bind(credential.to_string())
        .bind(kind.name())
        .bind(expires.as_second())
        .execute(change.db())
        .await?;
    Ok(())
}

/// The credential that a live pass stands in for.
pub async fn credential(db: Db<'_>, kind: Kind, secret: Digest) -> Result<Option<Digest>> {
    let row = sqlx::query(
        "SELECT credential FROM console_passes WHERE secret = $1 AND kind = $2 AND expires_at > $3",
    )
    .bind(secret.to_string())
    .bind(kind.name())
    .bind(time::now().as_second())
    .fetch_optional(db)
    .await?;
    row.map(|row| row.parsed("credential")).transpose()
}

/// Whether it was there to remove.
pub async fn remove(change: &mut Change, secret: Digest) -> Result<bool> {
    let query = sqlx::query("DELETE FROM console_passes WHERE secret = $1");
    let removed = query.bind(secret.to_string()).execute(change.db()).await?;
    Ok(removed.rows_affected() > 0)
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Link => "link",
            Self::Session => "session",
        }
    }
}
