//! Removes or demotes a user, together with each way in that they prepared.
//!
//! A console link or session needs nothing here: it has its user's credential and current role.

use anyhow::Result;
use serde_json::{Value, json};

use crate::api::{LeftBehind, Role, TokenState, UserRecord, clip_reason};
use crate::service::problem::{Problem, Reply};
use crate::signing::Keyholders;
use crate::store::access::suspensions::{Kind, suspend_for_review};
use crate::store::{Change, Db, proposals, tokens, users, webhooks};

pub async fn remove_user(
    change: &mut Change,
    actor: &str,
    user: &UserRecord,
    reason: Option<&str>,
) -> Result<LeftBehind> {
    users::remove(change.db(), &user.name).await?;
    let left = end_grants(change, actor, &user.name, None).await?;
    let detail = build_detail(user.role, &left, reason);
    change
        .audit(actor, "user.remove", &user.name, detail)
        .await?;
    Ok(left)
}

pub async fn demote_user(
    change: &mut Change,
    actor: &str,
    name: &str,
    role: Role,
    reason: Option<&str>,
) -> Result<LeftBehind> {
    users::set_role(change.db(), name, role).await?;
    let left = end_grants(change, actor, name, Some(role)).await?;
    let detail = build_detail(role, &left, reason);
    change.audit(actor, "user.demote", name, detail).await?;
    Ok(left)
}

/// Whoever makes an invitation has seen its secret. Returns the names of those who were invited.
/// An invitation to `inviter` gives only their own current role, and stays.
pub async fn cancel_invitations_by(db: Db<'_>, inviter: &str) -> Result<Vec<String>> {
    let mut cancelled = Vec::new();
    for user in list_invitees(db, inviter).await? {
        if user.invitation_expires.is_some() {
            users::cancel_invitation(db, &user.name).await?;
            cancelled.push(user.name);
        }
    }
    Ok(cancelled)
}

pub async fn check_an_admin_is_left(db: Db<'_>) -> Reply<()> {
    let is_active_admin = |it: &UserRecord| it.role == Role::Admin && it.logged_in && !it.suspended;
    if users::list(db).await?.iter().any(is_active_admin) {
        return Ok(());
    }
    let message = "that would leave no admin; first invite another, and let them log in";
    Err(Problem::conflict("last-admin", message))
}

/// Refuses if no root could be signed without the key of `name`. The keys of users who were removed
/// earlier do not count. A holder who never was a user, such as a spare key in a safe, does.
pub async fn check_root_quorum_is_left(db: Db<'_>, root: &Keyholders, name: &str) -> Reply<()> {
    let Some(holder) = root.named(name) else {
        return Ok(());
    };
    let mut remaining_count = 0;
    for other in root.keys.keys().filter(|other| *other != holder) {
        remaining_count += u64::from(!users::has_been_removed(db, other).await?);
    }
    if remaining_count >= root.threshold.get() {
        return Ok(());
    }
    let quoted = shlex::try_quote(holder).unwrap_or_default();
    let message = format!(
        "no change of keys can be signed without the root key of {holder}, so hand over first, in this order:\n\
         \x20 1. The successor runs: policyseal keys new root\n\
         \x20 2. With the key of {holder}: policyseal keys add root SUCCESSOR PUBLIC_KEY\n\
         \x20 3. The successor runs: policyseal keys remove root {quoted}\n\
         \x20 4. Remove the user again\n\
         If the access must end now, or you have that key, add --force"
    );
    Err(Problem::conflict("root-key-needed", message))
}

/// Ends what `name` set up with rights that `new_role` does not have. Others may depend on their
/// tokens and webhooks, so those are suspended, which an admin can undo.
async fn end_grants(
    change: &mut Change,
    actor: &str,
    name: &str,
    new_role: Option<Role>,
) -> Result<LeftBehind> {
    let mut left = LeftBehind {
        cancelled_invitations: cancel_invitations_by(change.db(), name).await?,
        ..LeftBehind::default()
    };
    let invitees = list_invitees(change.db(), name).await?.into_iter();
    left.invited_users = invitees
        .filter(|it| it.logged_in)
        .map(|it| it.name)
        .collect();

    let why = match new_role {
        Some(_) => "its proposer was demoted",
        None => "its proposer was removed",
    };
    for proposal in proposals::list(change.db()).await? {
        if proposal.created_by == name {
            proposals::withdraw(change, actor, &proposal.id, why).await?;
            left.withdrawn_proposals.push(proposal.id);
        }
    }
    let now = change.now;
    if new_role.is_none_or(|role| role.is_below(Role::Operator)) {
        for mut token in tokens::list(change.db()).await? {
            let is_live = matches!(token.state(now), TokenState::Valid | TokenState::Suspended);
            if token.created_by == name && is_live {
                suspend_for_review(change.db(), Kind::Token, &token.id).await?;
                token.suspended = true;
                left.tokens.push(token);
            }
        }
    }
    for mut webhook in webhooks::list(change.db()).await? {
        if webhook.record.created_by == name {
            suspend_for_review(change.db(), Kind::Webhook, &webhook.record.id).await?;
            webhook.record.suspended = true;
            left.webhooks.push(webhook.record);
        }
    }
    Ok(left)
}

async fn list_invitees(db: Db<'_>, inviter: &str) -> Result<Vec<UserRecord>> {
    let mut invitees = users::list(db).await?;
    invitees.retain(|it| it.invited_by.as_deref() == Some(inviter) && it.name != inviter);
    Ok(invitees)
}

fn build_detail(role: Role, left: &LeftBehind, reason: Option<&str>) -> Value {
    json!({
        "role": role,
        "reason": reason.map(clip_reason),
        "cancelled_invitations": left.cancelled_invitations,
        "suspended_tokens": Vec::from_iter(left.tokens.iter().map(|it| &it.id)),
        "suspended_webhooks": Vec::from_iter(left.webhooks.iter().map(|it| &it.id)),
    })
}
