//! Confirms suspended credentials, and replays what a restore lost.

use axum::Json;
use axum::extract::State;
use axum::routing::{get, post};
use policyseal_shared::exit::Refusal;

use super::{Routes, Shared};
use crate::api::{self, AccessStatus, Confirmation, Confirmed, LostChange, MAX_LOST_CHANGES};
use crate::service::access::{confirm_access, replay};
use crate::service::auth::{Caller, MayAdminister, MayRead};
use crate::service::problem::{Problem, Reply};
use crate::store::access::suspensions;

pub fn routes() -> Routes {
    Routes::new()
        .route(api::ACCESS, get(get_status).post(post_confirmation))
        .route(api::ACCESS_REPLAY, post(post_replay))
}

async fn get_status(State(server): Shared, _: Caller<MayRead>) -> Reply<Json<AccessStatus>> {
    let db = &mut *server.store.read().await?;
    Ok(Json(AccessStatus {
        suspended_device_count: suspensions::count_suspended_devices(db).await?,
        restore_sequence: replay::find_restore_sequence(&server, db).await?,
    }))
}

async fn post_confirmation(
    State(server): Shared,
    caller: Caller<MayAdminister>,
    Json(confirmation): Json<Confirmation>,
) -> Reply<Json<Confirmed>> {
    let mut change = caller.begin_change(&server).await?;
    let confirmed = match confirm_access(&mut change, &caller.name, &confirmation).await {
        Err(error) if error.is::<Refusal>() => return Err(Problem::rejected(error)),
        result => result?,
    };
    server.commit(change).await?;
    server.credentials.load_changes(&server.store).await?;
    Ok(Json(confirmed))
}

async fn post_replay(
    State(server): Shared,
    caller: Caller<MayAdminister>,
    Json(changes): Json<Vec<LostChange>>,
) -> Reply<Json<Vec<String>>> {
    if changes.len() > MAX_LOST_CHANGES {
        let message = format!("a replay is past the limit of {MAX_LOST_CHANGES} changes; split it");
        return Err(Problem::invalid(message));
    }
    Ok(Json(
        replay::replay_changes(&server, &caller, &changes).await?,
    ))
}
