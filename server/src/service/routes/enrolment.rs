//! A token lets a new device in, and decides its group.

use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRequestParts, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::routing::post;
use jiff::Timestamp;
use policyseal_shared::wire::{self, Enrol, Enrolled};
use policyseal_shared::{DeviceId, Digest, json};
use serde_json::json;
use tokio::sync::Semaphore;

use super::{Routes, Shared, at_most};
use crate::api::{TokenRecord, TokenState};
use crate::service::Server;
use crate::service::auth::Credential;
use crate::service::gate::CredentialKind;
use crate::service::problem::{Problem, Reply};
use crate::store::access::count_daily_change;
use crate::store::{Db, devices, tokens};
use crate::time;

pub fn routes() -> Routes {
    Routes::new().route(wire::ENROL, post(enrol).layer(at_most(16 * 1024)))
}

const ASK: &str = "ask an administrator for a new one (`policyseal token create`)";

/// Twice the largest fleet, on one day.
const MAX_DAILY_ENROLMENTS: u64 = 200_000;
const MAX_KEY_BYTES: usize = 1024;

/// Enrolments wait here, so that a report or a release waits behind two of them at most.
static ENROLMENT_QUEUE: Semaphore = Semaphore::const_new(2);

/// The credential of a token that exists. A stranger must not get as far as the queue of changes.
struct KnownToken(Digest);

impl FromRequestParts<Arc<Server>> for KnownToken {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, server: &Arc<Server>) -> Reply<Self> {
        let Credential(credential) = Credential::from_request_parts(request, server).await?;
        match server.has_credential(CredentialKind::Token, &credential) {
            true => Ok(Self(credential)),
            false => Err(refuse_unknown_token()),
        }
    }
}

async fn enrol(
    State(server): Shared,
    KnownToken(credential): KnownToken,
    Json(enrol): Json<Enrol>,
) -> Reply<Json<Enrolled>> {
    let device = DeviceId::of(&enrol.key).ok_or_else(|| Problem::invalid("the key cannot sign"))?;

    if json::to_string(&enrol.key).len() > MAX_KEY_BYTES {
        return Err(Problem::invalid("the key is past the limit of 1 KiB"));
    }
    let _permit = ENROLMENT_QUEUE.acquire().await?;
    let mut change = server.store.change().await?;
    if let Some(known) = devices::claiming(change.db(), device, enrol.credential).await? {
        if (known.id, known.credential) != (device, enrol.credential)
            || known.revoked
            || known.aged_out
        {
            let message = "this identity is revoked or taken; enrol with a new key";
            return Err(Problem::conflict("identity-taken", message));
        }
        // The reply to its first try was lost. That try has used the token already.
        let group = known.group;
        return Ok(Json(Enrolled { device, group }));
    }

    let token = token_with(change.db(), credential).await?;
    check_usable(&token, change.now)?;
    let current = server.in_force(&mut change).await?;
    let group = token.group.clone();
    if current
        .release()
        .is_some_and(|it| !it.release().bundles.contains_key(&group))
    {
        let message = format!("the token is for the group {group}, which no longer exists; {ASK}");
        return Err(Problem::forbidden("token-group-gone", message));
    }
    if !enrol.dry_run {
        let actor = format!("token {}", token.id);
        if count_daily_change(&mut change, &actor).await? > MAX_DAILY_ENROLMENTS {
            let message = "the token has reached the limit of 200,000 enrolments in a day; it resets at 00:00 UTC";
            return Err(Problem::new(
                StatusCode::TOO_MANY_REQUESTS,
                "quota",
                message,
            ));
        }
        tokens::count_use(change.db(), &token.id).await?;
        let row = devices::Row::enrol(&change, device, &enrol, &token);
        devices::save(&mut change, &[row]).await?;
        let detail = json!({ "group": group, "os": enrol.os, "hostname": devices::label(&enrol.hostname), "key": enrol.key });
        change.audit(&actor, "device.enrol", device, detail).await?;
        server.commit(change).await?;
    }
    Ok(Json(Enrolled { device, group }))
}

async fn token_with(db: Db<'_>, credential: Digest) -> Reply<TokenRecord> {
    let token = tokens::with_credential(db, credential).await?;
    token.ok_or_else(refuse_unknown_token)
}

fn refuse_unknown_token() -> Problem {
    Problem::unauthorised(&format!("the server does not know this token; {ASK}"))
}

fn check_usable(token: &TokenRecord, now: Timestamp) -> Reply<()> {
    let (code, why) = match token.state(now) {
        TokenState::Valid => return Ok(()),
        TokenState::Suspended => {
            return Err(Problem::Suspended(
                "the token is suspended, after a restore or because its creator lost access; an admin must run `policyseal access confirm`",
            ));
        }
        TokenState::Revoked => ("token-revoked", "was revoked".into()),
        TokenState::UsedUp => (
            "token-used-up",
            "is used up: it has reached its limit of devices".into(),
        ),
        TokenState::Expired => (
            "token-expired",
            format!("expired at {}", time::show(token.expires.unwrap_or(now))),
        ),
    };
    Err(Problem::forbidden(
        code,
        format!("the token {} {why}; {ASK}", token.id),
    ))
}
