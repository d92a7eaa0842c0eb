//! The web console. Its pages are rendered here, from the same code that answers the API, and every
//! one works without its script.

mod aborted;
mod attention;
mod audit;
mod charts;
mod cookies;
mod device;
mod devices;
mod download;
mod files;
mod frame;
mod overview;
mod parts;
mod releases;
mod return_address;
mod rollout;
mod session;
mod visitor;

use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::HeaderValue;
use axum::http::header::{self, HeaderName};
use axum::middleware::map_response;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};

pub use self::cookies::get_session_digest;
use self::frame::{Shown, Trouble};
use super::Server;
use super::problem::Problem;
use crate::api::{CONSOLE_LINKS, SIGN_IN};

type Shared = State<Arc<Server>>;

const HOME: &str = "/console";
const DEVICES: &str = "/console/devices";
const DEVICES_CSV: &str = "/console/devices.csv";
const RELEASES: &str = "/console/releases";
const AUDIT: &str = "/console/audit";
const AUDIT_CSV: &str = "/console/audit.csv";
const ROLLOUT: &str = "/console/rollout";
const SIGN_OUT: &str = "/console/sign-out";

/// Rows in a page.
const PAGE: usize = 50;
const FORM_BYTES: usize = 16 * 1024;

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const HEADERS: [(HeaderName, &str); 5] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::CACHE_CONTROL, "no-store"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (
        HeaderName::from_static("cross-origin-opener-policy"),
        "same-origin",
    ),
];

pub fn routes() -> Router<Arc<Server>> {
    Router::new()
        .route("/", get(async || Redirect::to(HOME)))
        .route(HOME, get(overview::page))
        .route("/console/", get(async || Redirect::to(HOME)))
        .route("/console/{*rest}", get(async || lost()))
        .route(DEVICES, get(devices::page))
        .route(DEVICES_CSV, get(devices::csv))
        .route("/console/devices/{name}", get(device::page))
        .route(RELEASES, get(releases::list))
        .route("/console/releases/{number}", get(releases::page))
        .route("/console/releases/{number}/files", get(files::page))
        .route(AUDIT, get(audit::page))
        .route(AUDIT_CSV, get(audit::csv))
        .route(ROLLOUT, post(rollout::order))
        .route(CONSOLE_LINKS, post(session::link))
        .route(
            SIGN_IN,
            get(async || session::render_sign_in(None)).post(session::sign_in),
        )
        .route(SIGN_OUT, post(session::sign_out))
        .route("/console/assets/{name}", get(asset))
        .route_layer(DefaultBodyLimit::max(FORM_BYTES))
        .route_layer(map_response(protect))
}

fn lost() -> Trouble {
    Problem::not_found("the console has no such page").into()
}

async fn protect(mut response: Response) -> Response {
    for (name, value) in HEADERS {
        let value = HeaderValue::from_static(value);
        response.headers_mut().insert(name, value);
    }
    response
}

async fn asset(Path(name): Path<String>) -> Shown<Response> {
    let (kind, contents) = match name.as_str() {
        "shared.css" => ("text/css", crate::html::STYLE),
        "console.css" => ("text/css", include_str!("assets/console.css")),
        "console.js" => ("text/javascript", include_str!("assets/console.js")),
        "seal.svg" => ("image/svg+xml", include_str!("assets/seal.svg")),
        _ => return Err(lost()),
    };
    Ok(([(header::CONTENT_TYPE, kind)], contents).into_response())
}
