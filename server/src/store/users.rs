//! The people, and CI jobs, that may call the server. Only the hash of a secret is kept.

use anyhow::Result;
use jiff::SignedDuration;
use policyseal_shared::Digest;
use policyseal_shared::wire::Secret;
use serde_json::json;
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::query::Query;
use sqlx::{Any, AssertSqlSafe};

use super::access::suspensions::{Kind, remove_suspension};
use super::sql::{Columns, int, storable};
use super::{Change, Db};
pub use crate::api::User;
use crate::api::{Invitation, Invite, Role, UserRecord, clip_reason};
use crate::time;

pub async fn add(change: &mut Change, user: &User, credential: Digest) -> Result<()> {
    sqlx::query("INSERT INTO users (name, role, credential, created_at) VALUES ($1, $2, $3, $4)")
        .bind(&user.name)
        .bind(user.role.to_string())
        .bind(credential.to_string())
        .bind(change.now.as_second())
        .execute(change.db())
        .await?;
    Ok(())
}

/// Whether a user had `name`, in any letter case as a root's holders do, and none has it now.
pub async fn has_been_removed(db: Db<'_>, name: &str) -> Result<bool> {
    let query = sqlx::query(
        "SELECT sequence FROM audit_log WHERE action = 'user.remove' AND LOWER(subject) = LOWER($1)
         AND NOT EXISTS (SELECT 1 FROM users WHERE LOWER(name) = LOWER($1)) LIMIT 1",
    );
    Ok(query.bind(name).fetch_optional(db).await?.is_some())
}

/// Adds the user if need be, and replaces any earlier invitation.
pub async fn invite(change: &mut Change, actor: &str, invite: &Invite) -> Result<Invitation> {
    let User { name, role } = &invite.user;
    let lifetime = SignedDuration::from_secs(int(invite.lifetime_seconds));
    let (secret, expires) = (Secret::generate()?, time::after(change.now, lifetime));
    sqlx::query(
        "INSERT INTO users (name, role, invitation, invitation_expires_at, invited_by, created_at)
         VALUES ($1, $2, $3, $4, $5, $6)
         ON CONFLICT (name) DO UPDATE SET role = excluded.role, invitation = excluded.invitation,
         invitation_expires_at = excluded.invitation_expires_at,
         invited_by = CASE WHEN excluded.invited_by = users.name THEN users.invited_by
                      ELSE excluded.invited_by END",
    )
    .bind(name)
    .bind(role.to_string())
    .bind(secret.digest().to_string())
    .bind(expires.as_second())
    .bind(actor)
    .bind(change.now.as_second())
    .execute(change.db())
    .await?;
    remove_suspension(change.db(), Kind::Invitation, name).await?;
    let reason = invite.reason.as_deref().map(clip_reason);
    let detail = json!({ "role": role, "expires": expires, "reason": reason });
    change.audit(actor, "user.invite", name, detail).await?;
    Ok(Invitation {
        secret,
        expires,
        demotion: None,
    })
}

pub async fn list(db: Db<'_>) -> Result<Vec<UserRecord>> {
    let rows = select_users("ORDER BY name").fetch_all(db).await?;
    rows.iter().map(record).collect()
}

pub async fn with_credential(db: Db<'_>, credential: Digest) -> Result<Option<User>> {
    let query = sqlx::query("SELECT name, role FROM users WHERE credential = $1");
    let row = query
        .bind(credential.to_string())
        .fetch_optional(db)
        .await?;
    let user = |row: AnyRow| {
        Ok(User {
            name: row.text("name")?,
            role: row.parsed("role")?,
        })
    };
    row.map(user).transpose()
}

pub async fn find_by_name(db: Db<'_>, name: &str) -> Result<Option<UserRecord>> {
    let query = select_users("WHERE name = $1").bind(storable(name));
    query
        .fetch_optional(db)
        .await?
        .as_ref()
        .map(record)
        .transpose()
}

/// Whoever `invitation` was for, used or not.
pub async fn with_invitation(db: Db<'_>, invitation: Digest) -> Result<Option<UserRecord>> {
    let query = select_users("WHERE invitation = $1");
    let row = query
        .bind(invitation.to_string())
        .fetch_optional(db)
        .await?;
    row.as_ref().map(record).transpose()
}

/// Uses up the invitation.
pub async fn log_in(db: Db<'_>, name: &str, credential: Digest) -> Result<()> {
    sqlx::query("UPDATE users SET credential = $1, invitation_expires_at = NULL WHERE name = $2")
        .bind(credential.to_string())
        .bind(name)
        .execute(&mut *db)
        .await?;
    remove_suspension(db, Kind::User, name).await.map(drop)
}

pub async fn set_role(db: Db<'_>, name: &str, role: Role) -> Result<()> {
    let query = sqlx::query("UPDATE users SET role = $1 WHERE name = $2");
    query.bind(role.to_string()).bind(name).execute(db).await?;
    Ok(())
}

pub async fn clear_credential(db: Db<'_>, name: &str) -> Result<()> {
    let query = sqlx::query("UPDATE users SET credential = NULL WHERE name = $1");
    query.bind(name).execute(&mut *db).await?;
    remove_suspension(db, Kind::User, name).await.map(drop)
}

pub async fn cancel_invitation(db: Db<'_>, name: &str) -> Result<()> {
    sqlx::query("UPDATE users SET invitation = NULL, invitation_expires_at = NULL WHERE name = $1")
        .bind(name)
        .execute(&mut *db)
        .await?;
    remove_suspension(db, Kind::Invitation, name)
        .await
        .map(drop)
}

pub async fn remove(db: Db<'_>, name: &str) -> Result<()> {
    let query = sqlx::query("DELETE FROM users WHERE name = $1");
    query.bind(name).execute(&mut *db).await?;
    remove_suspension(db, Kind::User, name).await?;
    remove_suspension(db, Kind::Invitation, name)
        .await
        .map(drop)
}

fn select_users(clause: &'static str) -> Query<'static, Any, AnyArguments> {
    sqlx::query(AssertSqlSafe(format!(
        "SELECT *,
         (SELECT COUNT(*) FROM suspensions WHERE kind = 'user' AND subject = name) AS suspended,
         (SELECT COUNT(*) FROM suspensions WHERE kind = 'invitation' AND subject = name)
         AS invitation_suspended FROM users {clause}"
    )))
}

fn record(row: &AnyRow) -> Result<UserRecord> {
    Ok(UserRecord {
        name: row.text("name")?,
        role: row.parsed("role")?,
        created: row.time("created_at")?,
        invited_by: row.nullable("invited_by", Columns::text)?,
        logged_in: !row.is_null("credential")?,
        invitation_expires: row.nullable("invitation_expires_at", Columns::time)?,
        suspended: row.number("suspended")? != 0,
        invitation_suspended: row.number("invitation_suspended")? != 0,
    })
}
