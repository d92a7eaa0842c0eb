//! Webhooks, and the messages that wait for them.

use anyhow::Result;
use jiff::Timestamp;
use policyseal_shared::{DeviceId, json};
use sqlx::any::AnyRow;

use super::sql::{Columns, int, storable};
use super::{Change, Db};
use crate::api::operations::{Endpoint, Topic, WebhookRecord};

pub struct Webhook {
    pub record: WebhookRecord,
    pub endpoint: Endpoint,
    /// In base64.
    pub secret: String,
}

pub struct Message {
    pub id: String,
    pub topic: Topic,
    pub body: String,
    pub created: Timestamp,
    /// So far.
    pub tries: u64,
}

pub async fn add(db: Db<'_>, webhook: &Webhook) -> Result<()> {
    let record = &webhook.record;
    sqlx::query("INSERT INTO webhooks VALUES ($1, $2, $3, $4, $5, $6, NULL, NULL)")
        .bind(&record.id)
        .bind(webhook.endpoint.url().as_str())
        .bind(&webhook.secret)
        .bind(json::to_string(&record.events))
        .bind(record.created.as_second())
        .bind(&record.created_by)
        .execute(db)
        .await?;
    Ok(())
}

pub async fn remove(db: Db<'_>, id: &str) -> Result<()> {
    for sql in [
        "DELETE FROM webhook_messages WHERE webhook = $1",
        "DELETE FROM webhooks WHERE id = $1",
        "DELETE FROM suspensions WHERE kind = 'webhook' AND subject = $1",
    ] {
        sqlx::query(sql).bind(id).execute(&mut *db).await?;
    }
    Ok(())
}

pub async fn list(db: Db<'_>) -> Result<Vec<Webhook>> {
    let query = sqlx::query(
        "SELECT *, (SELECT COUNT(*) FROM webhook_messages
                    WHERE webhook = webhooks.id AND due_at IS NOT NULL) AS waiting,
         (SELECT COUNT(*) FROM suspensions WHERE kind = 'webhook' AND subject = webhooks.id) AS suspended
         FROM webhooks ORDER BY created_at, id",
    );
    let webhook = |row: &AnyRow| {
        let endpoint: Endpoint = row.parsed("url")?;
        Ok(Webhook {
            record: WebhookRecord {
                id: row.text("id")?,
                origin: endpoint.origin(),
                events: row.json("topics")?,
                created: row.time("created_at")?,
                created_by: row.text("created_by")?,
                waiting: row.number("waiting")?,
                last_delivered: row.nullable("delivered_at", Columns::time)?,
                failure: row.nullable("failure", Columns::text)?,
                suspended: row.number("suspended")? != 0,
            },
            endpoint,
            secret: row.text("secret")?,
        })
    };
    query.fetch_all(db).await?.iter().map(webhook).collect()
}

/// Does nothing if the webhook has a message with this id.
pub async fn queue(db: Db<'_>, webhook: &str, message: &Message) -> Result<()> {
    sqlx::query(
        "INSERT INTO webhook_messages VALUES ($1, $2, $3, $4, $5, 0, $5) ON CONFLICT DO NOTHING",
    )
    .bind(webhook)
    .bind(&message.id)
    .bind(message.topic.to_string())
    .bind(&message.body)
    .bind(message.created.as_second())
    .execute(db)
    .await?;
    Ok(())
}

pub async fn has(db: Db<'_>, webhook: &str, message: &str) -> Result<bool> {
    let query = sqlx::query("SELECT id FROM webhook_messages WHERE webhook = $1 AND id = $2");
    let found = query.bind(webhook).bind(message).fetch_optional(db);
    Ok(found.await?.is_some())
}

/// A halt does not wait behind a fleet's drifts. Nothing is due for a suspended webhook.
pub async fn due(db: Db<'_>, webhook: &str, now: Timestamp, most: u64) -> Result<Vec<Message>> {
    let query = sqlx::query(
        "SELECT * FROM webhook_messages WHERE webhook = $1 AND due_at <= $2
         AND NOT EXISTS (SELECT 1 FROM suspensions WHERE kind = 'webhook' AND subject = $1)
         ORDER BY topic = 'drift', due_at LIMIT $3",
    );
    let query = query.bind(webhook).bind(now.as_second()).bind(int(most));
    let message = |row: &AnyRow| {
        Ok(Message {
            id: row.text("id")?,
            topic: row.parsed("topic")?,
            body: row.text("body")?,
            created: row.time("created_at")?,
            tries: row.number("tries")?,
        })
    };
    query.fetch_all(db).await?.iter().map(message).collect()
}

/// Stores the message's tries, and when the next is `due`. With none, it is over.
pub async fn schedule(
    db: Db<'_>,
    webhook: &str,
    message: &Message,
    due: Option<Timestamp>,
) -> Result<()> {
    let query = if due.is_none() && message.topic != Topic::Expiry {
        let delete = sqlx::query("DELETE FROM webhook_messages WHERE webhook = $1 AND id = $2");
        delete.bind(webhook).bind(&message.id)
    } else {
        sqlx::query(
            "UPDATE webhook_messages SET tries = $3, due_at = $4 WHERE webhook = $1 AND id = $2",
        )
        .bind(webhook)
        .bind(&message.id)
        .bind(int(message.tries))
        .bind(due.map(Timestamp::as_second))
    };
    query.execute(db).await?;
    Ok(())
}

pub async fn note_try(change: &mut Change, webhook: &str, failure: Option<&str>) -> Result<()> {
    sqlx::query(
        "UPDATE webhooks SET failure = $1, delivered_at = COALESCE($2, delivered_at) WHERE id = $3",
    )
    .bind(failure)
    .bind(failure.is_none().then_some(change.now.as_second()))
    .bind(webhook)
    .execute(change.db())
    .await?;
    Ok(())
}

/// Whether an earlier report brought this event. A device repeats it until it hears that it is stored.
pub async fn is_reported(db: Db<'_>, device: DeviceId, event: &str) -> Result<bool> {
    let query = sqlx::query("SELECT id FROM events WHERE device = $1 AND id = $2");
    let query = query.bind(device.to_string()).bind(storable(event));
    Ok(query.fetch_optional(db).await?.is_some())
}
