//! Enrolment tokens. Only the hash of a secret is kept.

use anyhow::Result;
use policyseal_shared::Digest;
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::query::Query;
use sqlx::{Any, AssertSqlSafe};

use super::sql::{Columns, int, storable};
use super::{Change, Db};
use crate::api::TokenRecord;

pub async fn add(db: Db<'_>, token: &TokenRecord, credential: Digest) -> Result<()> {
    sqlx::query(
        "INSERT INTO tokens
         (id, credential, group_name, note, created_at, created_by, expires_at, max_uses, uses,
         quiet_seconds, short_lived)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, 0, $9, $10)",
    )
    .bind(&token.id)
    .bind(credential.to_string())
    .bind(token.group.as_str())
    .bind(storable(&token.note))
    .bind(token.created.as_second())
    .bind(&token.created_by)
    .bind(token.expires.map(|time| time.as_second()))
    .bind(token.max_uses.map(int))
    .bind(int(token.quiet_seconds))
    .bind(i64::from(token.short_lived))
    .execute(db)
    .await?;
    Ok(())
}

pub async fn list(db: Db<'_>) -> Result<Vec<TokenRecord>> {
    let query = select_tokens("ORDER BY created_at, id");
    query.fetch_all(db).await?.iter().map(record).collect()
}

pub async fn with_id(db: Db<'_>, id: &str) -> Result<Option<TokenRecord>> {
    let query = select_tokens("WHERE id = $1").bind(storable(id));
    query
        .fetch_optional(db)
        .await?
        .as_ref()
        .map(record)
        .transpose()
}

pub async fn with_credential(db: Db<'_>, credential: Digest) -> Result<Option<TokenRecord>> {
    let query = select_tokens("WHERE credential = $1");
    let row = query
        .bind(credential.to_string())
        .fetch_optional(db)
        .await?;
    row.as_ref().map(record).transpose()
}

pub async fn count_use(db: Db<'_>, id: &str) -> Result<()> {
    let query = sqlx::query("UPDATE tokens SET uses = uses + 1 WHERE id = $1");
    query.bind(id).execute(db).await?;
    Ok(())
}

pub async fn revoke(change: &mut Change, id: &str) -> Result<()> {
    let query = sqlx::query("UPDATE tokens SET revoked_at = $1 WHERE id = $2");
    query
        .bind(change.now.as_second())
        .bind(id)
        .execute(change.db())
        .await?;
    Ok(())
}

fn select_tokens(clause: &'static str) -> Query<'static, Any, AnyArguments> {
    sqlx::query(AssertSqlSafe(format!(
        "SELECT *, (SELECT COUNT(*) FROM suspensions WHERE kind = 'token' AND subject = tokens.id)
         AS suspended FROM tokens {clause}"
    )))
}

fn record(row: &AnyRow) -> Result<TokenRecord> {
    Ok(TokenRecord {
        id: row.text("id")?,
        group: row.parsed("group_name")?,
        note: row.text("note")?,
        created: row.time("created_at")?,
        created_by: row.text("created_by")?,
        expires: row.nullable("expires_at", Columns::time)?,
        max_uses: row.nullable("max_uses", Columns::number)?,
        quiet_seconds: row.number("quiet_seconds")?,
        short_lived: row.number("short_lived")? != 0,
        uses: row.number("uses")?,
        revoked: row.nullable("revoked_at", Columns::time)?,
        suspended: row.number("suspended")? != 0,
    })
}
