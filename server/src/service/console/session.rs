//! Signing in and out. A credential buys a link, and the link buys one session.

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use bytes::Bytes;
use jiff::SignedDuration;
use maud::html;
use policyseal_shared::Digest;
use policyseal_shared::wire::Secret;
use serde::Deserialize;
use serde_json::json;

use super::cookies::{
    RETURN_COOKIE, SESSION_COOKIE, build_cookie, build_expired_cookie, get_cookie,
};
use super::frame::{self, Page, Shown, Trouble};
use super::return_address::ReturnAddress;
use super::visitor::{Visitor, fields, get_form_token, refuse_other_sites};
use super::{HOME, SIGN_OUT, Shared, parts};
use crate::api::{ConsoleLink, SIGN_IN};
use crate::html::text;
use crate::service::auth::{Caller, Credential, MayRead};
use crate::service::problem::{Problem, Reply};
use crate::store::passes::{self, Kind};
use crate::store::users;
use crate::time;

const LINK_LIFETIME: SignedDuration = SignedDuration::from_mins(5);
const SESSION_LIFETIME: SignedDuration = SignedDuration::from_hours(8);

pub async fn link(
    State(server): Shared,
    caller: Caller<MayRead>,
    Credential(credential): Credential,
) -> Reply<Json<ConsoleLink>> {
    let mut change = caller.begin_change(&server).await?;
    let secret = Secret::generate()?.digest();
    let (stored, expires) = (
        Digest::of(secret.to_string()),
        time::after(change.now, LINK_LIFETIME),
    );
    passes::add(&mut change, Kind::Link, stored, credential, expires).await?;
    change.commit().await?;
    Ok(Json(ConsoleLink { secret, expires }))
}

/// The response to a request that has no session.
pub fn require_sign_in(address: Option<&ReturnAddress>) -> Response {
    let cookie = AppendHeaders(address.map(ReturnAddress::to_cookie));
    (StatusCode::FORBIDDEN, cookie, render_sign_in(address)).into_response()
}

/// A link keeps its secret after the `#`, out of every proxy's log. The script posts it from here.
pub fn render_sign_in(address: Option<&ReturnAddress>) -> Page {
    let body = html! {
        h1 { "Sign in" }
        p.muted { "The console has no passwords. This command opens it, signed in as you:" }
        (parts::command("policyseal console"))
        form id="sign-in" method="post" action=(SIGN_IN) {
            @if let Some(address) = address { input type="hidden" name="next" value=(address.as_str()); }
            label for="link" { "Or paste the link that it printed" }
            div.row {
                input id="link" name="link" type="password" autocomplete="off" required;
                button.primary { "Sign in" }
            }
        }
        @if address.is_some() { p.muted { "After you sign in, the console returns to this page." } }
    };
    frame::bare("Sign in", body)
}

pub async fn sign_in(State(server): Shared, headers: HeaderMap, body: Bytes) -> Shown<Response> {
    #[derive(Deserialize)]
    struct Form {
        link: String,
        next: Option<String>,
    }
    let dead = || {
        let message = "that link has been used, or is more than 5 minutes old; \
            run `policyseal console` for a new one";
        Problem::new(StatusCode::UNAUTHORIZED, "unauthorised", message)
    };
    refuse_other_sites(&headers)?;
    let Form { link, next } = fields(&body).map_err(|_| dead())?;
    let link = Digest::of(link.rsplit('#').next().unwrap_or_default());
    // Before the change, so that a stranger cannot hold up the ones that devices wait for.
    // Lookups queue for one database connection, however many arrive.
    static LOOKUP_LOCK: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let lookup_guard = LOOKUP_LOCK.lock().await;
    let credential = passes::credential(&mut *server.store.read().await?, Kind::Link, link).await?;
    drop(lookup_guard);
    let credential = credential.ok_or_else(dead)?;

    let mut change = server.store.change().await?;
    let user = users::with_credential(change.db(), credential).await?;
    let is_unused = passes::remove(&mut change, link).await?;
    let user = user.filter(|_| is_unused).ok_or_else(dead)?;
    let mut cookie = Secret::generate()?.digest().to_string();
    // A browser holds one cookie, so it could never sign out of the session that this replaces.
    if let Some(previous) = get_cookie(&headers, SESSION_COOKIE)
        && passes::remove(&mut change, Digest::of(previous)).await?
    {
        cookie = format!("{cookie}.{}", get_form_token(previous));
    }
    let (session, expires) = (
        Digest::of(&cookie),
        time::after(change.now, SESSION_LIFETIME),
    );
    passes::add(&mut change, Kind::Session, session, credential, expires).await?;
    let detail = json!({ "role": user.role, "expires": expires });
    let audited = change.audit(&user.name, "user.sign-in", &user.name, detail);
    audited.await?;
    change.commit().await?;

    let remembered = ReturnAddress::from_cookie(&headers);
    let removal = remembered
        .as_ref()
        .map(|_| build_expired_cookie(RETURN_COOKIE));
    let cookies = [build_cookie(SESSION_COOKIE, &cookie, SESSION_LIFETIME)];
    let address = next.and_then(|it| ReturnAddress::parse(&it)).or(remembered);
    let redirect = Redirect::to(address.as_ref().map_or(HOME, ReturnAddress::as_str));
    Ok((AppendHeaders(cookies.into_iter().chain(removal)), redirect).into_response())
}

/// It also succeeds if the session has already ended.
pub async fn sign_out(
    State(server): Shared,
    headers: HeaderMap,
    visitor: Shown<Visitor>,
    body: Bytes,
) -> Shown<Response> {
    refuse_other_sites(&headers)?;
    match visitor {
        Ok(visitor) if visitor.has_sent_form(&body) => {
            let mut change = server.store.change().await?;
            passes::remove(&mut change, visitor.session).await?;
            change.commit().await?;
        }
        Ok(visitor) => {
            return Ok((StatusCode::FORBIDDEN, confirm_sign_out(&visitor)).into_response());
        }
        Err(Trouble::SignedOut(_)) => {}
        Err(problem) => return Err(problem),
    }
    Ok((
        [build_expired_cookie(SESSION_COOKIE)],
        Redirect::to(SIGN_IN),
    )
        .into_response())
}

/// For a form from a session that had ended before the current one began.
fn confirm_sign_out(visitor: &Visitor) -> Page {
    let body = html! {
        h1 { "Sign out?" }
        p.muted {
            "That page was from an earlier session. This browser is now signed in as "
            strong { (text(&visitor.user.name)) } "."
        }
        form method="post" action=(SIGN_OUT) { (visitor.token_field()) button.primary { "Sign out" } }
    };
    frame::bare("Sign out", body)
}
