use axum::Json;
use axum::extract::{Query, State};
use axum::routing::{get, post};

use super::{Routes, Shared};
use crate::api::{
    self, CensusQuery, Count, Day, DetailQuery, DeviceDetail, DeviceOrder, DevicePage, DeviceQuery,
    DeviceRecord, Kind, TrendQuery, WarningCount,
};
use crate::service::auth::{Caller, MayOperate, MayRead};
use crate::service::fleet::devices;
use crate::service::problem::Reply;
use crate::service::retention::{is_retained, require_history};
use crate::store::devices::{census, search, warnings};
use crate::time;

pub fn routes() -> Routes {
    Routes::new()
        .route(api::DEVICES, get(list))
        .route(api::DEVICE_DETAIL, get(detail))
        .route(api::DEVICE_ACTIONS, post(order))
        .route(api::CENSUS, get(counts))
        .route(api::WARNINGS, get(count_warnings))
        .route(api::TREND, get(trend))
        .route(api::TRAITS, get(kinds))
}

async fn list(
    State(server): Shared,
    _: Caller<MayRead>,
    Query(mut query): Query<DeviceQuery>,
) -> Reply<Json<DevicePage>> {
    let db = &mut *server.store.read().await?;
    require_history(db, query.at).await?;
    // Like an export, today includes the records that a fast clock dated in the future.
    if query.at > Some(time::now()) {
        query.at = Some(jiff::Timestamp::MAX);
    }
    Ok(Json(search::page(db, &query).await?))
}

async fn detail(
    State(server): Shared,
    _: Caller<MayRead>,
    Query(query): Query<DetailQuery>,
) -> Reply<Json<DeviceDetail>> {
    Ok(Json(devices::detail(&server, &query).await?))
}

async fn order(
    State(server): Shared,
    caller: Caller<MayOperate>,
    Json(order): Json<DeviceOrder>,
) -> Reply<Json<Vec<DeviceRecord>>> {
    Ok(Json(devices::order(&server, &caller, order).await?))
}

async fn counts(
    State(server): Shared,
    _: Caller<MayRead>,
    Query(query): Query<CensusQuery>,
) -> Reply<Json<Vec<Count>>> {
    let db = &mut *server.store.read().await?;
    Ok(Json(match query.get_end_of_day() {
        Some(end) if is_retained(db, end).await? => census::count_from_history(db, end).await?,
        _ => census::counts(db, query.day).await?,
    }))
}

async fn count_warnings(
    State(server): Shared,
    _: Caller<MayRead>,
    Query(query): Query<CensusQuery>,
) -> Reply<Json<Option<Vec<WarningCount>>>> {
    let db = &mut *server.store.read().await?;
    Ok(Json(match query.get_end_of_day() {
        Some(end) if !is_retained(db, end).await? => None,
        _ => Some(warnings::count(db, query.day).await?),
    }))
}

async fn trend(
    State(server): Shared,
    _: Caller<MayRead>,
    Query(query): Query<TrendQuery>,
) -> Reply<Json<Vec<Day>>> {
    let db = &mut *server.store.read().await?;
    Ok(Json(census::trend(db, &query, time::now()).await?))
}

async fn kinds(State(server): Shared, _: Caller<MayRead>) -> Reply<Json<Vec<Kind>>> {
    Ok(Json(census::kinds(&mut *server.store.read().await?).await?))
}
