//! People, their keys and their approvals.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::routing::{delete, get, post};
use policyseal_shared::limits;
use policyseal_shared::tuf::SecretKey;
use serde_json::json;

use super::{Routes, Shared, at_most};
use crate::api::{
    self, Invitation, Invite, Leaver, LeftBehind, Login, NO_SUCH_PROPOSAL, OpenProposal,
    ServerKeys, Submitted, Upload, User, UserRecord,
};
use crate::service::access::removal::{self, check_an_admin_is_left};
use crate::service::approval::{self, Submission};
use crate::service::auth::{Caller, Credential, MayAdminister, MayPublish, MayRead};
use crate::service::authority::Authority;
use crate::service::gate::CredentialKind;
use crate::service::problem::{Problem, Reply};
use crate::service::publishing;
use crate::signing::Charter;
use crate::store::{keys, proposals, users};

pub fn routes() -> Routes {
    Routes::new()
        .route(api::USERS, get(list_users).post(invite).delete(remove_user))
        .route(api::LOGIN, post(log_in).layer(at_most(16 * 1024)))
        .route(
            api::PROPOSALS,
            get(list_proposals)
                .post(approve)
                .layer(at_most(limits::METADATA_BYTES)),
        )
        .route(&format!("{}/{{id}}", api::PROPOSALS), delete(withdraw))
        .route(api::SERVER_KEYS, post(prepare_keys))
        .route(api::RENEWALS, post(renew))
}

async fn list_users(State(server): Shared, _: Caller<MayRead>) -> Reply<Json<Vec<UserRecord>>> {
    Ok(Json(users::list(&mut *server.store.read().await?).await?))
}

async fn invite(
    State(server): Shared,
    caller: Caller<MayAdminister>,
    Json(invite): Json<Invite>,
) -> Reply<Json<Invitation>> {
    let name = api::person_name(&invite.user.name).map_err(Problem::invalid)?;
    let mut change = caller.begin_change(&server).await?;
    let everyone = users::list(change.db()).await?;
    let namesake = everyone
        .iter()
        .find(|user| user.name.eq_ignore_ascii_case(&name));
    if let Some(user) = namesake.filter(|it| it.name != name || (it.logged_in && !invite.again)) {
        let message = format!(
            "{} is a user already; for a new credential or role, invite that name with --again",
            user.name,
        );
        return Err(Problem::conflict("user-exists", message));
    }
    let mut invitation = users::invite(&mut change, &caller.name, &invite).await?;
    let role = invite.user.role;
    if namesake.is_some_and(|user| role.is_below(user.role)) {
        invitation.demotion = Some(
            removal::demote_user(
                &mut change,
                &caller.name,
                &name,
                role,
                invite.reason.as_deref(),
            )
            .await?,
        );
    }
    check_an_admin_is_left(change.db()).await?;
    server.commit(change).await?;
    Ok(Json(invitation))
}

async fn log_in(
    State(server): Shared,
    Credential(invitation): Credential,
    Json(login): Json<Login>,
) -> Reply<Json<User>> {
    let unknown = || {
        Problem::unauthorised(
            "this invitation is used, cancelled or expired; ask an admin for a new one",
        )
    };
    // A stranger costs no query, and must not get as far as the lock that every change waits for.
    if !server.has_credential(CredentialKind::Invitation, &invitation) {
        return Err(unknown());
    }
    let mut change = server.store.change().await?;
    let invited = users::with_invitation(change.db(), invitation).await?;
    let invited = invited.ok_or_else(unknown)?;
    if let Some(user) = users::with_credential(change.db(), login.credential).await? {
        let is_repeat = user.name == invited.name && invited.invitation_expires.is_none();
        return is_repeat.then_some(Json(user)).ok_or_else(unknown);
    }
    if invited
        .invitation_expires
        .is_none_or(|expires| expires <= change.now)
    {
        return Err(unknown());
    }
    if invited.invitation_suspended {
        let message = "this invitation is suspended, since the server was restored from a backup; ask an admin for a new one";
        return Err(Problem::forbidden("suspended", message));
    }
    if let Some(replaced) = login.replaces
        && let Some(other) = users::with_credential(change.db(), replaced).await?
        && other.name != invited.name
    {
        let message = format!(
            "this invitation is for {}, and the profile is {}'s; name a new one with --profile",
            invited.name, other.name,
        );
        return Err(Problem::conflict("profile-in-use", message));
    }

    let UserRecord { name, role, .. } = invited;
    users::log_in(change.db(), &name, login.credential).await?;
    // The credential that this replaces may have been stolen, and used to invite the thief.
    let cancelled = removal::cancel_invitations_by(change.db(), &name).await?;
    let detail = json!({ "role": role, "cancelled_invitations": cancelled });
    change.audit(&name, "user.login", &name, detail).await?;
    server.commit(change).await?;
    Ok(Json(User { name, role }))
}

async fn remove_user(
    State(server): Shared,
    caller: Caller<MayAdminister>,
    Query(Leaver {
        name,
        force,
        reason,
    }): Query<Leaver>,
) -> Reply<Json<LeftBehind>> {
    let mut change = caller.begin_revocation(&server).await?;
    let unknown =
        || Problem::not_found("no user has that name; `policyseal users list` shows them");
    let user = users::find_by_name(change.db(), &name)
        .await?
        .ok_or_else(unknown)?;
    let left = removal::remove_user(&mut change, &caller.name, &user, reason.as_deref()).await?;
    check_an_admin_is_left(change.db()).await?;
    if !force {
        let charter = Charter::of(server.in_force(&mut change).await?.roots.root())?;
        removal::check_root_quorum_is_left(change.db(), &charter.root, &name).await?;
    }
    server.commit(change).await?;
    Ok(Json(left))
}

async fn list_proposals(
    State(server): Shared,
    _: Caller<MayRead>,
) -> Reply<Json<Vec<OpenProposal>>> {
    Ok(Json(
        proposals::list(&mut *server.store.read().await?).await?,
    ))
}

async fn approve(
    State(server): Shared,
    caller: Caller<MayPublish>,
    Json(upload): Json<Upload>,
) -> Reply<Json<Submitted>> {
    let submitted = approval::submit(&server, &caller, upload, Submission::Approval);
    Ok(Json(submitted.await?))
}

async fn withdraw(
    State(server): Shared,
    caller: Caller<MayPublish>,
    Path(id): Path<String>,
) -> Reply<Json<()>> {
    let mut change = caller.begin_revocation(&server).await?;
    let proposal = proposals::with_id(change.db(), &id).await?;
    let proposal = proposal.ok_or_else(|| Problem::not_found(NO_SUCH_PROPOSAL))?;
    // Otherwise a publisher could hold off the removal of their own key.
    if proposal.created_by != caller.name {
        Caller::<MayAdminister>::allow(caller.clone())?;
    }
    proposals::withdraw(&mut change, &caller.name, &id, "on request").await?;
    server.commit(change).await?;
    Ok(Json(()))
}

/// Their private halves never leave the database.
async fn prepare_keys(
    State(server): Shared,
    caller: Caller<MayAdminister>,
) -> Reply<Json<ServerKeys>> {
    let (online, authority) = (SecretKey::generate()?, Authority::generate()?);
    let mut change = caller.begin_change(&server).await?;
    keys::add_online(change.db(), &online).await?;
    keys::add_tls_authority(change.db(), &authority).await?;
    let detail = json!({ "tls_authority": Authority::id(&authority.certificate) });
    change
        .audit(&caller.name, "key.prepare", online.public().id(), detail)
        .await?;
    server.commit(change).await?;
    Ok(Json(ServerKeys {
        online: online.public().clone(),
        tls_authority: authority.certificate,
    }))
}

async fn renew(State(server): Shared, caller: Caller<MayPublish>) -> Reply<Json<()>> {
    let mut change = caller.begin_change(&server).await?;
    let current = server.in_force(&mut change).await?;
    if current.release().is_none() {
        return Err(Problem::not_found("nothing is published yet"));
    }
    let version = publishing::sign_afresh(&mut change, &current).await?;
    let (key, detail) = (current.online.public().id(), json!({ "version": version }));
    change.audit(&caller.name, "key.renew", key, detail).await?;
    server.commit(change).await?;
    Ok(Json(()))
}
