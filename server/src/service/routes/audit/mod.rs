mod evidence;

use axum::Json;
use axum::extract::{Query, State};
use axum::routing::{get, post};

use super::{Routes, Shared};
use crate::api::{self, AuditPage, AuditQuery};
use crate::service::auth::{Caller, MayRead};
use crate::service::problem::Reply;
use crate::store::audit;

pub fn routes() -> Routes {
    Routes::new()
        .route(api::AUDIT, get(log))
        .route(api::EVIDENCE, post(evidence::send))
}

async fn log(
    State(server): Shared,
    _: Caller<MayRead>,
    Query(query): Query<AuditQuery>,
) -> Reply<Json<AuditPage>> {
    let db = &mut *server.store.read().await?;
    Ok(Json(audit::page(db, &query).await?))
}
