//! Changes that wait for more signatures. One that lands or is dropped leaves only its audit entries.

use std::collections::BTreeSet;

use anyhow::Result;
use policyseal_shared::json;
use serde_json::json;
use sqlx::any::AnyRow;

use super::access::pending_blobs;
use super::sql::{Columns, storable};
use super::{Change, Db};
use crate::api::OpenProposal;

/// Adds a proposal, or stores its new signatures.
pub async fn put(db: Db<'_>, proposal: &OpenProposal) -> Result<()> {
    sqlx::query(
        "INSERT INTO proposals VALUES ($1, $2, $3, $4)
         ON CONFLICT (id) DO UPDATE SET upload = excluded.upload",
    )
    .bind(&proposal.id)
    .bind(proposal.created.as_second())
    .bind(&proposal.created_by)
    .bind(json::to_string(&proposal.upload))
    .execute(db)
    .await?;
    Ok(())
}

/// Oldest first.
pub async fn list(db: Db<'_>) -> Result<Vec<OpenProposal>> {
    let query = sqlx::query("SELECT * FROM proposals ORDER BY created_at, id");
    query.fetch_all(db).await?.iter().map(record).collect()
}

pub async fn with_id(db: Db<'_>, id: &str) -> Result<Option<OpenProposal>> {
    let query = sqlx::query("SELECT * FROM proposals WHERE id = $1").bind(storable(id));
    let row = query.fetch_optional(db).await?;
    row.as_ref().map(record).transpose()
}

pub async fn remove(db: Db<'_>, id: &str) -> Result<()> {
    let query = sqlx::query("DELETE FROM proposals WHERE id = $1");
    query.bind(id).execute(db).await?;
    Ok(())
}

pub async fn withdraw(change: &mut Change, actor: &str, id: &str, why: &str) -> Result<()> {
    remove(change.db(), id).await?;
    // An open proposal may name a file that this one brought.
    let open = sqlx::query("SELECT id FROM proposals LIMIT 1").fetch_optional(change.db());
    if open.await?.is_none() {
        pending_blobs::delete_files_except(change.db(), &BTreeSet::new()).await?;
    }
    change
        .audit(actor, "proposal.withdraw", id, json!({ "why": why }))
        .await
}

fn record(row: &AnyRow) -> Result<OpenProposal> {
    Ok(OpenProposal {
        id: row.text("id")?,
        created: row.time("created_at")?,
        created_by: row.text("created_by")?,
        upload: row.json("upload")?,
    })
}
