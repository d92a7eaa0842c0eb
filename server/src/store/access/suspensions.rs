//! Credentials and webhooks that do not work until an admin confirms them.

use anyhow::Result;
use sqlx::Executor;

use crate::store::Db;
use crate::store::sql::{Columns, storable};

#[derive(Clone, Copy)]
pub enum Kind {
    User,
    Invitation,
    Token,
    Device,
    Webhook,
}

/// Suspends all that a backup brought back. An earlier suspension keeps its reason.
pub async fn suspend_restored(db: Db<'_>) -> Result<()> {
    let statement = "INSERT INTO suspensions SELECT kind, subject, 'restore' FROM (
        SELECT 'user' AS kind, name AS subject FROM users WHERE credential IS NOT NULL
        UNION ALL SELECT 'invitation', name FROM users WHERE invitation_expires_at IS NOT NULL
        UNION ALL SELECT 'token', id FROM tokens WHERE revoked_at IS NULL
        UNION ALL SELECT 'device', id FROM devices WHERE standing NOT IN ('revoked', 'aged-out')
        UNION ALL SELECT 'webhook', id FROM webhooks
        ) AS restored WHERE 1 = 1 ON CONFLICT DO NOTHING";
    db.execute(statement).await?;
    Ok(())
}

/// Suspends `subject` until an admin confirms it by name.
pub async fn suspend_for_review(db: Db<'_>, kind: Kind, subject: &str) -> Result<()> {
    let query = sqlx::query(
        "INSERT INTO suspensions VALUES ($1, $2, 'review')
         ON CONFLICT (kind, subject) DO UPDATE SET reason = 'review'",
    );
    query.bind(kind.as_str()).bind(subject).execute(db).await?;
    Ok(())
}

pub async fn is_suspended(db: Db<'_>, kind: Kind, subject: &str) -> Result<bool> {
    let query = sqlx::query("SELECT reason FROM suspensions WHERE kind = $1 AND subject = $2");
    let query = query.bind(kind.as_str()).bind(subject);
    Ok(query.fetch_optional(db).await?.is_some())
}

/// Returns whether `subject` was suspended.
pub async fn remove_suspension(db: Db<'_>, kind: Kind, subject: &str) -> Result<bool> {
    let query = sqlx::query("DELETE FROM suspensions WHERE kind = $1 AND subject = $2");
    let query = query.bind(kind.as_str()).bind(storable(subject));
    Ok(query.execute(db).await?.rows_affected() > 0)
}

/// Ends each suspension of `kind` that only a restore caused, and returns their subjects.
pub async fn remove_restore_suspensions(db: Db<'_>, kind: Kind) -> Result<Vec<String>> {
    let query = sqlx::query(
        "DELETE FROM suspensions WHERE kind = $1 AND reason = 'restore' RETURNING subject",
    );
    let rows = query.bind(kind.as_str()).fetch_all(db).await?;
    rows.iter().map(|row| row.text("subject")).collect()
}

/// Deletes the suspensions of devices that have since been revoked or have aged out.
pub async fn remove_ended_devices(db: Db<'_>) -> Result<()> {
    let statement = "DELETE FROM suspensions WHERE kind = 'device' AND subject IN (
        SELECT id FROM devices WHERE standing IN ('revoked', 'aged-out'))";
    db.execute(statement).await?;
    Ok(())
}

pub async fn count_suspended_devices(db: Db<'_>) -> Result<u64> {
    let query = sqlx::query(
        "SELECT COUNT(*) AS device_count FROM suspensions JOIN devices ON id = subject
         WHERE kind = 'device' AND standing NOT IN ('revoked', 'aged-out')",
    );
    query.fetch_one(db).await?.number("device_count")
}

impl Kind {
    fn as_str(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Invitation => "invitation",
            Self::Token => "token",
            Self::Device => "device",
            Self::Webhook => "webhook",
        }
    }
}
