//! The part of a migration that SQL cannot do on both databases: parsing reports and folding case.

use anyhow::Result;

use super::{Row, history, save};
use crate::store::{Db, Store};

/// Completes the device rows that an earlier version wrote. It can be interrupted, and replicas can
/// run it together.
pub async fn backfill_devices(store: &Store) -> Result<()> {
    while !load_incomplete(&mut *store.read().await?).await?.is_empty() {
        let mut change = store.change().await?;
        let mut rows = load_incomplete(change.db()).await?;
        for row in &mut rows {
            let status = history::last_status(change.db(), row.record.id).await?;
            row.backfill(&change, status.as_ref());
        }
        save(&mut change, &rows).await?;
        change.commit().await?;
    }
    Ok(())
}

async fn load_incomplete(db: Db<'_>) -> Result<Vec<Row>> {
    let query = sqlx::query("SELECT * FROM devices WHERE folded_hostname IS NULL LIMIT 1000");
    query.fetch_all(db).await?.iter().map(Row::of).collect()
}
