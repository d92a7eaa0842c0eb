//! Who is calling. A handler says what it needs by the type of its argument.

use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use policyseal_shared::Digest;
use policyseal_shared::wire::Secret;

use super::Server;
use super::fleet::Member;
use super::gate::CredentialKind;
use super::problem::{Problem, Reply};
use crate::api::Role;
use crate::store::access::count_daily_change;
use crate::store::access::suspensions::{Kind, is_suspended};
use crate::store::users::{self, User};
use crate::store::{Change, Db};
use crate::time;

/// Bounds the rows and audit entries that one user can add.
const MAX_DAILY_CHANGES: u64 = 10_000;
const UNKNOWN_USER: &str =
    "the server knows no user with this credential; ask an admin to invite you";
const SUSPENDED_USER: &str = "this credential is suspended, since the server was restored from a backup. An admin confirms it with `policyseal access confirm --user NAME`; if no admin can, run that on the server with `--data DATA`";
const SUSPENDED_DEVICE: &str = "this device is suspended, since the server was restored from a backup; it keeps its policy, and gets updates again once an admin runs `policyseal access confirm`";

/// The hash of the secret that a request carries, whoever's it is.
pub struct Credential(pub Digest);

/// A user whose role allows `P`.
pub struct Caller<P> {
    user: User,
    /// `None` for a console session.
    credential: Option<Digest>,
    permission: PhantomData<P>,
}

/// An enrolled device that is not revoked.
pub struct CallingDevice(pub Arc<Member>);

/// Whoever has the metrics token, which works while the database is away, or any user.
pub struct Monitor;

pub trait Permission {
    const ROLES: &[Role];
}

pub struct MayRead;
pub struct MayOperate;
pub struct MayPublish;
pub struct MayAdminister;

impl Permission for MayRead {
    const ROLES: &[Role] = &[Role::Admin, Role::Publisher, Role::Operator, Role::Auditor];
}

impl Permission for MayOperate {
    const ROLES: &[Role] = &[Role::Admin, Role::Publisher, Role::Operator];
}

impl Permission for MayPublish {
    const ROLES: &[Role] = &[Role::Admin, Role::Publisher];
}

impl Permission for MayAdminister {
    const ROLES: &[Role] = &[Role::Admin];
}

impl FromRequestParts<Arc<Server>> for Credential {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, _: &Arc<Server>) -> Reply<Self> {
        let header = request.headers.get(AUTHORIZATION);
        let secret = header.and_then(|header| Secret::from_bearer(header.as_bytes()));
        let secret = secret.ok_or_else(|| Problem::unauthorised("this needs a credential"))?;
        Ok(Self(secret.digest()))
    }
}

impl<P: Permission> FromRequestParts<Arc<Server>> for Caller<P> {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, server: &Arc<Server>) -> Reply<Self> {
        let Credential(credential) = Credential::from_request_parts(request, server).await?;
        if !server.has_credential(CredentialKind::User, &credential) {
            return Err(Problem::unauthorised(UNKNOWN_USER));
        }
        Self::authenticate(&mut *server.store.read().await?, credential).await
    }
}

impl FromRequestParts<Arc<Server>> for Monitor {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, server: &Arc<Server>) -> Reply<Self> {
        let Credential(credential) = Credential::from_request_parts(request, server).await?;
        if server.monitor != Some(credential) {
            Caller::<MayRead>::from_request_parts(request, server).await?;
        }
        Ok(Self)
    }
}

impl<P: Permission> Caller<P> {
    pub fn allow(user: User) -> Reply<Self> {
        if !P::ROLES.contains(&user.role) {
            let roles: Vec<_> = P::ROLES.iter().map(Role::to_string).collect();
            let (role, roles) = (user.role, roles.join(" or "));
            let message = format!("your role is {role}, and this needs {roles}");
            return Err(Problem::forbidden("role", message));
        }
        Ok(Self {
            user,
            credential: None,
            permission: PhantomData,
        })
    }

    /// Begins a change as [`Self::begin_revocation`] does, and counts it against the daily quota.
    pub async fn begin_change(&self, server: &Server) -> Reply<Change> {
        let mut change = self.begin_revocation(server).await?;
        let subject = format!("user {}", self.name);
        if count_daily_change(&mut change, &subject).await? > MAX_DAILY_CHANGES {
            let message = "this user has reached the limit of 10,000 changes in a day; it resets at 00:00 UTC";
            return Err(Problem::new(
                StatusCode::TOO_MANY_REQUESTS,
                "quota",
                message,
            ));
        }
        Ok(change)
    }

    /// Begins a change that no quota may block. The caller is checked again within it, since a request
    /// can send its headers before a removal or a demotion, and its body after.
    pub async fn begin_revocation(&self, server: &Server) -> Reply<Change> {
        let mut change = server.store.change().await?;
        let role = match self.credential {
            Some(credential) => Some(Self::authenticate(change.db(), credential).await?.role),
            None => (users::find_by_name(change.db(), &self.name).await?).map(|it| it.role),
        };
        if role != Some(self.role) {
            let message = "your role changed during this request; try again";
            return Err(Problem::forbidden("role", message));
        }
        Ok(change)
    }

    async fn authenticate(db: Db<'_>, credential: Digest) -> Reply<Self> {
        let user = users::with_credential(db, credential).await?;
        let user = user.ok_or_else(|| Problem::unauthorised(UNKNOWN_USER))?;
        if is_suspended(db, Kind::User, &user.name).await? {
            return Err(Problem::forbidden("suspended", SUSPENDED_USER));
        }
        Ok(Self {
            credential: Some(credential),
            ..Self::allow(user)?
        })
    }
}

impl<P> Deref for Caller<P> {
    type Target = User;

    fn deref(&self) -> &User {
        &self.user
    }
}

impl FromRequestParts<Arc<Server>> for CallingDevice {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, server: &Arc<Server>) -> Reply<Self> {
        let Credential(credential) = Credential::from_request_parts(request, server).await?;
        let Self(member) = Self::of(server.fleet.member(&credential))?;
        let Some(is_short_lived) = server.credentials.find_suspended_device(&credential) else {
            return Ok(Self(member));
        };
        // Otherwise it would age out while it waits for a confirmation.
        if is_short_lived && member.checks_in(time::now()) {
            server.intake.seen(member.id);
        }
        Err(Problem::Suspended(SUSPENDED_DEVICE))
    }
}

impl CallingDevice {
    pub fn of(member: Option<Arc<Member>>) -> Reply<Self> {
        match member {
            Some(member) if !member.revoked => Ok(Self(member)),
            // Not the status of an unknown device, which an agent that has a token enrols again.
            Some(_) => Err(Problem::forbidden(
                "device-revoked",
                "this device was revoked, so it keeps its policy and gets no updates; to bring it back, run `policyseal-agent enroll --token-file FILE --even-if-revoked`",
            )),
            None => Err(Problem::unauthorised(
                "the server does not know this device; it keeps its policy, and needs a new token for updates",
            )),
        }
    }
}
