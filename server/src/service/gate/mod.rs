//! What every request passes through before its body is read: a deadline, the filter of unknown
//! credentials, and the limit on requests in flight.

mod credentials;
mod in_flight;
mod strangers;

use std::future::poll_fn;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use axum::Router;
use axum::body::HttpBody;
use axum::http::header::{AUTHORIZATION, COOKIE};
use axum::http::{Method, Request, StatusCode};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use policyseal_shared::wire::{self, LONGEST_WAIT_SECONDS, Secret};
use policyseal_shared::{Digest, limits};
use tokio::time::timeout;

pub use self::credentials::{CredentialKind, Credentials};
use self::in_flight::{InFlight, Limit, Permit};
use self::strangers::{Origin, Strangers};
use super::problem::{Problem, Reply};
use super::{Server, console, routes};
use crate::api;

/// In bytes a second. `publish` itself gives up at twice this.
const SLOWEST_UPLOAD: u64 = 32 * 1024;

/// Boxed, or each future around it would keep room for it while a device waits.
type BoxedRequest = Box<Request<Incoming>>;

pub struct Gate {
    pub server: Arc<Server>,
    routes: TowerToHyperService<Router>,
    timeout: Duration,
    strangers: Strangers,
    in_flight: Arc<InFlight>,
}

/// What a request counts against.
#[derive(Clone, Copy, Hash)]
enum Account {
    Credential(CredentialKind, Digest),
    /// A user's releases, each of which is held in memory.
    Uploads(Digest),
}

impl Gate {
    pub fn new(server: Arc<Server>, timeout: Duration) -> Self {
        Self {
            routes: TowerToHyperService::new(routes::all(server.clone())),
            server,
            timeout,
            strangers: Strangers::new(),
            in_flight: Arc::default(),
        }
    }

    pub async fn answer(self: &Arc<Self>, peer: IpAddr, request: BoxedRequest) -> Response {
        // A copy, since the request's own would keep its whole buffer while a device waits.
        let logged = tracing::enabled!(tracing::Level::DEBUG)
            .then(|| format!("{} {}", request.method(), request.uri().path()));
        let allowed = self.timeout.saturating_add(extra_time(&request));
        let reply = timeout(allowed, self.pass(peer, request)).await;
        let reply = reply.unwrap_or(Err(Problem::TimedOut));
        let response = reply.unwrap_or_else(IntoResponse::into_response);
        self.server.traffic.count(response.status());
        if let Some(request) = logged {
            tracing::debug!(%peer, request, status = response.status().as_u16(), "answered");
        }
        response
    }

    async fn pass(self: &Arc<Self>, peer: IpAddr, request: BoxedRequest) -> Reply<Response> {
        let (request, permit) = match self.find_bearer_account(&request) {
            Some(account) => (request, self.acquire_permit(account)?),
            // Boxed, so that a waiting device does not hold the memory for it.
            None => match Box::pin(self.identify_caller(peer, request)).await? {
                (request, Some(account)) => (request, self.acquire_permit(account)?),
                (request, None) => return Box::pin(self.route_anonymous(peer, request)).await,
            },
        };
        if request.uri().path() != wire::REPORT {
            return self.route_with_permit(request, permit).await;
        }
        // A queued report outlasts its connection, so closing that must not release the permit.
        let gate = self.clone();
        let task = tokio::spawn(async move {
            timeout(gate.timeout, gate.route_with_permit(request, permit)).await
        });
        task.await?.unwrap_or(Err(Problem::TimedOut))
    }

    fn acquire_permit(&self, account: Account) -> Reply<Permit> {
        let permit = self.in_flight.acquire_permit(account, account.get_limit());
        permit.ok_or(Problem::TooManyInFlight)
    }

    /// `None` unless the request has a known credential of the kind that its route takes.
    fn find_bearer_account(&self, request: &Request<Incoming>) -> Option<Account> {
        let path = request.uri().path();
        let (kind, credential) = (get_credential_kind(path)?, get_bearer(request)?);
        let account = match path == api::RELEASES && request.method() == Method::POST {
            true => Account::Uploads(credential),
            false => Account::Credential(kind, credential),
        };
        let is_known = self.server.has_credential(kind, &credential);
        is_known.then_some(account)
    }

    /// For a console request, or a credential that may have been issued a moment ago.
    async fn identify_caller(
        &self,
        peer: IpAddr,
        mut request: BoxedRequest,
    ) -> Reply<(BoxedRequest, Option<Account>)> {
        let path = request.uri().path();
        let origin = Origin::of(peer, path);
        if get_credential_kind(path).is_some() {
            if get_bearer(&request).is_some_and(|it| !self.strangers.has_refused(origin, &it)) {
                self.server.synchronise_credentials().await?;
            }
            let account = self.find_bearer_account(&request);
            return Ok((request, account));
        } else if path == api::SIGN_IN && request.method() == Method::POST {
            // Its link is in the body. A limit by address would let anyone lock out a proxy's users.
            return Ok((request, None));
        }
        let Some(session) = console::get_session_digest(request.headers()) else {
            return Ok((request, None));
        };
        let find_owner = || self.server.credentials.find_session_owner(&session);
        if find_owner().is_none() {
            self.server.synchronise_credentials().await?;
        }
        let account = find_owner().map(|it| Account::Credential(CredentialKind::User, it));
        if account.is_none() {
            // The console then asks for a sign-in, with no query.
            request.headers_mut().remove(COOKIE);
        }
        Ok((request, account))
    }

    /// A route that needs a credential refuses an unknown one from memory.
    async fn route_anonymous(&self, peer: IpAddr, request: BoxedRequest) -> Reply<Response> {
        let (origin, credential) = (Origin::of(peer, request.uri().path()), get_bearer(&request));
        let Ok(response) = self.routes.call(*request).await;
        if let Some(credential) = credential
            && response.status() == StatusCode::UNAUTHORIZED
        {
            if self.strangers.is_past_limit(origin) {
                return Err(Problem::TooManyFailures);
            }
            self.strangers.note(origin, credential);
        }
        Ok(response)
    }

    async fn route_with_permit(
        &self,
        request: BoxedRequest,
        mut permit: Permit,
    ) -> Reply<Response> {
        let call_route = |request: BoxedRequest| self.routes.call(*request);
        let mut routing = pin!(call_route(request));
        let response = poll_fn(|context| match routing.as_mut().poll(context) {
            Poll::Ready(Ok(response)) => Poll::Ready(Ok(response)),
            Poll::Pending => {
                let eviction = permit.poll_eviction(context);
                eviction.map(|()| Err(Problem::TooManyInFlight))
            }
        });
        let response = response.await?;
        Ok(permit.attach_to(response))
    }
}

impl Account {
    fn get_limit(self) -> Limit {
        use CredentialKind::{Device, Invitation, Token, User};
        let request_count = match self {
            Self::Uploads(_) => 4,
            Self::Credential(Device | Invitation, _) => 8,
            Self::Credential(User, _) => 32,
            // A whole fleet shares one. Its enrolments wait in a queue of their own.
            Self::Credential(Token, _) => 1_024,
        };
        Limit {
            request_count,
            evicts_oldest: matches!(self, Self::Credential(Device, _)),
        }
    }
}

/// `None` for the console's routes, which take a cookie.
fn get_credential_kind(path: &str) -> Option<CredentialKind> {
    match path {
        wire::UPDATE | wire::REPORT => Some(CredentialKind::Device),
        wire::ENROL => Some(CredentialKind::Token),
        api::LOGIN => Some(CredentialKind::Invitation),
        _ if path.starts_with("/console") => None,
        _ => Some(CredentialKind::User),
    }
}

fn get_bearer(request: &Request<Incoming>) -> Option<Digest> {
    let header = request.headers().get(AUTHORIZATION)?;
    Some(Secret::from_bearer(header.as_bytes())?.digest())
}

fn extra_time(request: &Request<Incoming>) -> Duration {
    let length = request.body().size_hint().lower();
    Duration::from_secs(match request.uri().path() {
        wire::UPDATE => LONGEST_WAIT_SECONDS,
        // These read the body only after the credential.
        api::RELEASES if request.method() == Method::POST => {
            length.min(limits::RELEASE_BYTES) / SLOWEST_UPLOAD
        }
        api::PROPOSALS if request.method() == Method::POST => {
            length.min(limits::METADATA_BYTES) / SLOWEST_UPLOAD
        }
        _ => 0,
    })
}
