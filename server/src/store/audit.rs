//! The hash-chained log of every change. An entry is written in the change's own transaction.

mod search;

use anyhow::Result;
use policyseal_shared::json::{self, Format};
use policyseal_shared::{Digest, trust::AuditHead};
use serde_json::Value;
use sqlx::any::AnyRow;

pub use self::search::page;
use super::devices::statement::{Statement, number};
use super::sql::{Columns, int};
use super::{Change, Db};
pub use crate::api::AuditEntry as Entry;
use crate::api::{ENTRIES_AT_ONCE, Links};

impl Change {
    pub async fn audit(
        &mut self,
        actor: &str,
        action: &str,
        subject: impl ToString,
        detail: Value,
    ) -> Result<()> {
        let entry = Entry {
            format: Format,
            sequence: self.state.audit_head.sequence + 1,
            previous: self.state.audit_head.hash,
            at: self.now,
            actor: actor.into(),
            action: action.into(),
            subject: subject.to_string(),
            detail,
        };
        let text = json::to_string(&entry);
        self.state.audit_head = AuditHead {
            sequence: entry.sequence,
            hash: Digest::of(&text),
        };
        sqlx::query("INSERT INTO audit_log VALUES ($1, $2, $3, $4, $5, $6, $7)")
            .bind(int(entry.sequence))
            .bind(entry.at.as_second())
            .bind(actor)
            .bind(entry.noun())
            .bind(action)
            .bind(&entry.subject)
            .bind(text)
            .execute(self.db())
            .await?;
        self.audited.push(entry);
        Ok(())
    }
}

/// The number and the exact text of the first of some entries, oldest first.
pub async fn texts(db: Db<'_>, links: Links) -> Result<Vec<(u64, String)>> {
    let mut sql = Statement::default();
    sql.push(
        "SELECT sequence, entry FROM audit_log WHERE sequence > ? AND sequence <= ?
         ORDER BY sequence LIMIT ?",
        [links.after, links.until, ENTRIES_AT_ONCE as u64].map(number),
    );
    let entry = |row: &AnyRow| Ok((row.number("sequence")?, row.text("entry")?));
    sql.fetch(db).await?.iter().map(entry).collect()
}
