//! The console's cookies. The `__Host-` prefix makes a browser refuse them from any other host, and
//! without TLS.

use axum::http::HeaderMap;
use axum::http::header::{COOKIE, HeaderName, SET_COOKIE};
use jiff::SignedDuration;
use policyseal_shared::Digest;

pub const SESSION_COOKIE: &str = "__Host-policyseal";
pub const RETURN_COOKIE: &str = "__Host-policyseal-return";

pub fn get_cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let lines = headers.get_all(COOKIE).iter();
    let lines = lines.filter_map(|line| str::from_utf8(line.as_bytes()).ok());
    let mut cookies = lines.flat_map(|line| line.split(';'));
    cookies.find_map(|it| it.trim().strip_prefix(name)?.strip_prefix('='))
}

/// The hash under which a request's session is stored, if it has a session cookie.
pub fn get_session_digest(headers: &HeaderMap) -> Option<Digest> {
    get_cookie(headers, SESSION_COOKIE).map(Digest::of)
}

/// `Lax` lets a link in a ticket open a device's page. No GET changes anything on the server.
pub fn build_cookie(name: &str, value: &str, lifetime: SignedDuration) -> (HeaderName, String) {
    let seconds = lifetime.as_secs();
    let attributes = format!("Max-Age={seconds}; Path=/; Secure; HttpOnly; SameSite=Lax");
    (SET_COOKIE, format!("{name}={value}; {attributes}"))
}

pub fn build_expired_cookie(name: &str) -> (HeaderName, String) {
    build_cookie(name, "", SignedDuration::ZERO)
}
