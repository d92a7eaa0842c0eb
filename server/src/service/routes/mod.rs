//! The HTTP interface. Only the root chain and the health check need no credential.

mod access;
mod agent;
mod audit;
mod devices;
mod enrolment;
mod operations;
mod releases;
mod rollouts;
mod team;
mod tokens;

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use bytes::Bytes;
use policyseal_shared::tuf::Document;
use policyseal_shared::wire;

use super::Server;
use super::problem::Problem;

type Routes = Router<Arc<Server>>;
type Shared = State<Arc<Server>>;

const PARCEL: &str = "application/octet-stream";

pub fn all(server: Arc<Server>) -> Router {
    let unknown = "this server has no such route; it may need an upgrade, or if its URL has a path, a proxy that strips it";
    let routes = table().fallback(async move || Problem::not_found(unknown));
    routes.with_state(server)
}

/// Names every route, so that a test can hold each against every role.
pub fn route_table() -> impl std::fmt::Debug {
    table()
}

fn table() -> Routes {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route(wire::ROOTS, get(roots))
        .merge(access::routes())
        .merge(agent::routes())
        .merge(audit::routes())
        .merge(super::console::routes())
        .merge(devices::routes())
        .merge(enrolment::routes())
        .merge(operations::routes())
        .merge(releases::routes())
        .merge(rollouts::routes())
        .merge(team::routes())
        .merge(tokens::routes())
}

fn at_most(bytes: u64) -> DefaultBodyLimit {
    DefaultBodyLimit::max(bytes.try_into().unwrap_or(usize::MAX))
}

async fn roots(State(server): Shared) -> Json<Vec<Document>> {
    Json(server.fleet.current().roots.documents().to_vec())
}

/// A parcel whose pieces are in memory. They are sent as they are, with no copy for each device.
fn parcel(pieces: Vec<Bytes>) -> Response {
    let length: usize = pieces.iter().map(Bytes::len).sum();
    let pieces = futures_util::stream::iter(pieces.into_iter().map(Ok::<_, Infallible>));
    (
        [(CONTENT_TYPE, PARCEL)],
        [(CONTENT_LENGTH, length)],
        Body::from_stream(pieces),
    )
        .into_response()
}

/// Reads a body of at most `limit` bytes, which `stated` names for the refusal.
async fn body_of(body: Body, limit: u64, stated: &str) -> Result<Bytes, Problem> {
    let too_large = || {
        let message = format!("the request was cut short, or is past the limit of {stated}");
        Problem::new(
            axum::http::StatusCode::PAYLOAD_TOO_LARGE,
            "too-large",
            message,
        )
    };
    if axum::body::HttpBody::size_hint(&body).lower() > limit {
        return Err(too_large());
    }
    let read = axum::body::to_bytes(body, limit.try_into().unwrap_or(usize::MAX)).await;
    read.map_err(|_| too_large())
}
