//! Metrics and webhooks. No route makes a backup: it holds the server's keys.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use policyseal_shared::wire::Secret;
use serde_json::json;

use super::{Routes, Shared, at_most};
use crate::api::operations::{CreatedWebhook, METRICS, NewWebhook, WEBHOOKS, WebhookRecord};
use crate::service::auth::{Caller, MayAdminister, MayRead, Monitor};
use crate::service::metrics;
use crate::service::problem::{Problem, Reply};
use crate::service::webhooks::delivery;
use crate::store::Db;
use crate::store::webhooks::{self, Webhook};

const MOST_WEBHOOKS: usize = 20;
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub fn routes() -> Routes {
    Routes::new()
        .route(METRICS, get(scrape))
        .route(WEBHOOKS, get(list).post(add).layer(at_most(16 * 1024)))
        .route(&format!("{WEBHOOKS}/{{id}}"), post(test).delete(remove))
}

async fn scrape(State(server): Shared, _: Monitor) -> Reply<impl IntoResponse> {
    let text = metrics::render(&server).await?;
    Ok(([(CONTENT_TYPE, OPEN_METRICS)], text))
}

async fn list(State(server): Shared, _: Caller<MayRead>) -> Reply<Json<Vec<WebhookRecord>>> {
    let all = webhooks::list(&mut *server.store.read().await?).await?;
    Ok(Json(all.into_iter().map(|it| it.record).collect()))
}

async fn add(
    State(server): Shared,
    caller: Caller<MayAdminister>,
    Json(NewWebhook { url, events }): Json<NewWebhook>,
) -> Reply<Json<CreatedWebhook>> {
    let mut change = caller.begin_change(&server).await?;
    if webhooks::list(change.db()).await?.len() >= MOST_WEBHOOKS {
        let message = "that is past the limit of 20 webhooks; remove one first";
        return Err(Problem::conflict("too-many", message));
    }
    let webhook = Webhook {
        record: WebhookRecord {
            id: format!("{:.12}", Secret::generate()?.digest()),
            origin: url.origin(),
            events,
            created: change.now,
            created_by: caller.name.clone(),
            waiting: 0,
            last_delivered: None,
            failure: None,
            suspended: false,
        },
        endpoint: url,
        secret: BASE64.encode(Secret::generate()?.digest().0),
    };
    webhooks::add(change.db(), &webhook).await?;
    let Webhook { record, secret, .. } = webhook;
    let detail = json!({ "origin": record.origin, "events": record.events });
    change
        .audit(&caller.name, "webhook.add", &record.id, detail)
        .await?;
    server.commit(change).await?;
    let secret = format!("whsec_{secret}");
    Ok(Json(CreatedWebhook { secret, record }))
}

async fn remove(
    State(server): Shared,
    caller: Caller<MayAdminister>,
    Path(id): Path<String>,
) -> Reply<Json<WebhookRecord>> {
    let mut change = caller.begin_revocation(&server).await?;
    let record = find(change.db(), &id).await?.record;
    webhooks::remove(change.db(), &id).await?;
    let detail = json!({ "origin": record.origin });
    change
        .audit(&caller.name, "webhook.remove", &id, detail)
        .await?;
    server.commit(change).await?;
    Ok(Json(record))
}

async fn test(
    State(server): Shared,
    _: Caller<MayAdminister>,
    Path(id): Path<String>,
) -> Reply<Json<WebhookRecord>> {
    let webhook = find(&mut *server.store.read().await?, &id).await?;
    let record = webhook.record.clone();
    if let Err(error) = delivery::test(webhook, &server.fleet.current()).await {
        let message = format!("{} did not take the message: {error:#}", record.origin);
        return Err(Problem::conflict("not-delivered", message));
    }
    Ok(Json(record))
}

async fn find(db: Db<'_>, id: &str) -> Reply<Webhook> {
    let unknown = "no webhook has that id; `policyseal webhooks list` shows the ids";
    let all = webhooks::list(db).await?;
    let found = all.into_iter().find(|it| it.record.id == id);
    found.ok_or_else(|| Problem::not_found(unknown))
}
