use axum::Json;
use axum::extract::{Path, State};
use axum::routing::{delete, get};
use policyseal_shared::wire::Secret;
use serde_json::json;

use super::{Routes, Shared};
use crate::api::{self, CreatedToken, NewToken, TokenRecord};
use crate::service::auth::{Caller, MayOperate, MayRead};
use crate::service::problem::{Problem, Reply};
use crate::store::tokens;
use crate::time;

/// A laptop that is shut for a weekend is not yet silent.
const QUIET_SECONDS: u64 = 3 * 24 * 60 * 60;
const MAX_NOTE_BYTES: usize = 1024;

pub fn routes() -> Routes {
    Routes::new()
        .route(api::TOKENS, get(list).post(create))
        .route(&format!("{}/{{id}}", api::TOKENS), delete(revoke))
}

async fn list(State(server): Shared, _: Caller<MayRead>) -> Reply<Json<Vec<TokenRecord>>> {
    Ok(Json(tokens::list(&mut *server.store.read().await?).await?))
}

async fn create(
    State(server): Shared,
    caller: Caller<MayOperate>,
    Json(new): Json<NewToken>,
) -> Reply<Json<CreatedToken>> {
    if new.note.len() > MAX_NOTE_BYTES {
        return Err(Problem::invalid(
            "the note is past the limit of 1 KiB; shorten it",
        ));
    }
    let mut change = caller.begin_change(&server).await?;
    server
        .in_force(&mut change)
        .await?
        .check_group(&new.group)?;
    let secret = Secret::generate()?;
    let record = TokenRecord {
        id: format!("{:.12}", secret.digest()),
        group: new.group,
        note: new.note,
        created: change.now,
        created_by: caller.name.clone(),
        expires: new
            .lifetime_seconds
            .map(|seconds| time::after(change.now, time::seconds(seconds))),
        max_uses: new.max_uses.map(u64::from),
        uses: 0,
        revoked: None,
        suspended: false,
        quiet_seconds: new.quiet_seconds.unwrap_or(QUIET_SECONDS),
        short_lived: new.short_lived,
    };
    tokens::add(change.db(), &record, secret.digest()).await?;
    change
        .audit(&caller.name, "token.create", &record.id, json!(record))
        .await?;
    server.commit(change).await?;
    Ok(Json(CreatedToken { secret, record }))
}

async fn revoke(
    State(server): Shared,
    caller: Caller<MayOperate>,
    Path(id): Path<String>,
) -> Reply<Json<TokenRecord>> {
    let mut change = caller.begin_revocation(&server).await?;
    let unknown =
        || Problem::not_found("no token has that id; `policyseal token list` shows the ids");
    let mut token = tokens::with_id(change.db(), &id)
        .await?
        .ok_or_else(unknown)?;
    if token.revoked.is_none() {
        token.revoked = Some(change.now);
        tokens::revoke(&mut change, &id).await?;
        change
            .audit(&caller.name, "token.revoke", &id, json!({}))
            .await?;
        server.commit(change).await?;
    }
    Ok(Json(token))
}
