//! Who is at the browser, and what they ask for.

use std::sync::Arc;

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use bytes::Bytes;
use maud::{Html, html};
use policyseal_shared::Digest;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::form_urlencoded;

use super::cookies::{SESSION_COOKIE, get_cookie};
use super::frame::{Shown, Trouble};
use super::get_session_digest;
use super::return_address::ReturnAddress;
use crate::api::User;
use crate::service::Server;
use crate::service::auth::{Caller, MayRead, Permission};
use crate::service::fleet::Current;
use crate::service::problem::{Problem, Reply};
use crate::store::passes::{self, Kind};
use crate::store::{State, users};

/// A user with a session, whose role allows reading.
pub struct Visitor {
    pub user: User,
    pub session: Digest,
    /// What is in force, even if another replica changed it a moment ago.
    pub current: Arc<Current>,
    /// Only a page that this browser loaded while signed in can know it.
    form_token: Digest,
}

/// A form that the visitor sent from one of the console's own pages.
pub struct Posted<T>(pub Visitor, pub T);

/// A page's query.
pub struct Asked<T>(pub T);

impl Visitor {
    /// The API's own check of roles.
    pub fn as_caller<P: Permission>(&self) -> Reply<Caller<P>> {
        Caller::allow(self.user.clone())
    }

    /// Whether the form in `body` has this visitor's [`Self::token_field`].
    pub fn has_sent_form(&self, body: &[u8]) -> bool {
        #[derive(Deserialize)]
        struct Proof {
            token: Digest,
        }
        // Hashed again, so that the time that the comparison takes tells nothing.
        fields(body).is_ok_and(|it: Proof| Digest::of(it.token.0) == Digest::of(self.form_token.0))
    }

    /// Every form that is posted holds this.
    pub fn token_field(&self) -> Html {
        html! { input type="hidden" name="token" value=(self.form_token); }
    }
}

impl FromRequestParts<Arc<Server>> for Visitor {
    type Rejection = Trouble;

    async fn from_request_parts(request: &mut Parts, server: &Arc<Server>) -> Shown<Self> {
        let signed_out = || Trouble::SignedOut(ReturnAddress::from_request(request));
        let cookie = get_cookie(&request.headers, SESSION_COOKIE).ok_or_else(signed_out)?;
        let session = get_session_digest(&request.headers).ok_or_else(signed_out)?;
        let db = &mut *server.store.read().await?;
        let credential = passes::credential(db, Kind::Session, session).await?;
        let user = users::with_credential(db, credential.ok_or_else(signed_out)?).await?;
        let caller = Caller::<MayRead>::allow(user.ok_or_else(signed_out)?)?;
        let state = State::read(db).await?;
        Ok(Self {
            user: User::clone(&caller),
            session,
            current: server.fleet.as_of(db, &state).await?,
            form_token: get_form_token(cookie),
        })
    }
}

impl<T: DeserializeOwned> FromRequest<Arc<Server>> for Posted<T> {
    type Rejection = Trouble;

    async fn from_request(request: Request, server: &Arc<Server>) -> Shown<Self> {
        let (mut head, body) = request.into_parts();
        refuse_other_sites(&head.headers)?;
        let visitor = Visitor::from_request_parts(&mut head, server).await?;
        let body = Bytes::from_request(Request::from_parts(head, body), server).await;
        let body = body.map_err(|refusal| {
            let message = "the form was cut short, or is past the limit of 16 KiB";
            Problem::new(refusal.status(), "too-large", message)
        })?;
        if !visitor.has_sent_form(&body) {
            let message = "that form is not from this session; reload the page and try again";
            return Err(Problem::forbidden("forged", message).into());
        }
        Ok(Self(visitor, fields(&body)?))
    }
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Asked<T> {
    type Rejection = Trouble;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Shown<Self> {
        let query = request.uri.query().unwrap_or_default();
        Ok(Self(fields(query.as_bytes())?))
    }
}

/// Reads a form or a query. A field that was left blank is absent.
pub fn fields<T: DeserializeOwned>(encoded: &[u8]) -> Reply<T> {
    let mut filled = form_urlencoded::Serializer::new(String::new());
    for (name, value) in form_urlencoded::parse(encoded) {
        if !value.trim().is_empty() {
            filled.append_pair(&name, value.trim());
        }
    }
    serde_urlencoded::from_str(&filled.finish()).map_err(|error| {
        let message = format!("the address or the form is wrong: {error}");
        Problem::new(StatusCode::BAD_REQUEST, "invalid", message)
    })
}

/// A browser says where a request comes from, and no page can make it lie.
pub fn refuse_other_sites(headers: &HeaderMap) -> Reply<()> {
    match headers.get("sec-fetch-site") {
        Some(site) if site != "same-origin" => Err(Problem::forbidden(
            "forged",
            "another site sent that form, so nothing was done",
        )),
        _ => Ok(()),
    }
}

/// A session's cookie is `SECRET`, or `SECRET.TOKEN` if it replaced a session in the same browser.
/// It then keeps that session's form token, so that the pages in other tabs still work.
pub fn get_form_token(cookie: &str) -> Digest {
    let inherited = cookie.split_once('.').and_then(|(_, it)| it.parse().ok());
    inherited.unwrap_or_else(|| Digest::of(format!("form {cookie}")))
}
