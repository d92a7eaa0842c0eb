//! Repeats the removals, demotions and revocations that a restored server has lost.
//!
//! Each only takes access away, so their order does not matter, a second replay changes nothing, and
//! the file that they came from needs no signature.

use anyhow::Result;
use policyseal_shared::DeviceId;
use serde_json::json;

use super::removal::{cancel_invitations_by, demote_user, remove_user};
use crate::api::{DeviceAction, DeviceOrder, LostAction, LostChange, User};
use crate::service::auth::{Caller, MayAdminister};
use crate::service::problem::{Problem, Reply};
use crate::service::{Server, fleet};
use crate::store::access::find_last_sequence;
use crate::store::access::suspensions::{Kind, suspend_for_review};
use crate::store::{Change, Db, devices, proposals, tokens, users, webhooks};

const REASON: &str = "replayed after a restore";

pub async fn find_restore_sequence(server: &Server, db: Db<'_>) -> Result<Option<u64>> {
    let organisation = server.fleet.current().roots.fingerprint().to_string();
    let sequence = find_last_sequence(db, "organisation.restore", &organisation).await?;
    Ok(Some(sequence).filter(|&sequence| sequence > 0))
}

/// Returns a sentence for each effect.
pub async fn replay_changes(
    server: &Server,
    caller: &Caller<MayAdminister>,
    lost_changes: &[LostChange],
) -> Reply<Vec<String>> {
    let restore_sequence = find_restore_sequence(server, &mut *server.store.read().await?).await?;
    let never_restored = || Problem::conflict("not-restored", "this server was never restored");
    let restore_sequence = restore_sequence.ok_or_else(never_restored)?;
    let mut effects = revoke_devices(server, caller, lost_changes).await?;

    let mut replay = Replay {
        change: caller.begin_revocation(server).await?,
        actor: &caller.name,
        restore_sequence,
        effects: &mut effects,
    };
    for lost in lost_changes {
        replay.apply_change(lost).await?;
    }
    let mut change = replay.change;
    if !effects.is_empty() {
        let detail = json!({ "effect_count": effects.len() });
        let audited = change.audit(&caller.name, "access.replay", restore_sequence, detail);
        audited.await?;
        server.commit(change).await?;
    }
    Ok(effects)
}

async fn revoke_devices(server: &Server, user: &User, lost: &[LostChange]) -> Reply<Vec<String>> {
    let revocations = lost
        .iter()
        .filter(|it| it.action == LostAction::RevokeDevice);
    let ids: Vec<DeviceId> = revocations.flat_map(|it| it.subject.parse()).collect();
    let mut rows = devices::load(&mut *server.store.read().await?, &ids).await?;
    // Such a machine is new to this server, which cannot tell it from any other with a token.
    let unknown_ids = ids.iter().filter(|id| !rows.contains_key(id));
    let mut effects = Vec::from_iter(unknown_ids.map(|id| {
        format!("The revoked device {id} is not in the backup, so a token can enrol it again; leave it out when you repeat `enroll`.")
    }));
    rows.retain(|_, row| !row.record.verdict.has_ended());
    let order = DeviceOrder {
        names: rows.keys().map(DeviceId::to_string).collect(),
        action: DeviceAction::Revoke,
        reason: Some(REASON.into()),
    };
    let revoked = fleet::devices::order(server, user, order)
        .await?
        .into_iter();
    effects.extend(revoked.map(|it| format!("Revoked the device {} ({}).", it.id, it.hostname)));
    Ok(effects)
}

struct Replay<'a> {
    change: Change,
    actor: &'a str,
    restore_sequence: u64,
    effects: &'a mut Vec<String>,
}

impl Replay<'_> {
    async fn apply_change(&mut self, lost: &LostChange) -> Result<()> {
        let (change, actor, id) = (&mut self.change, self.actor, lost.subject.as_str());
        let detail = json!({ "reason": REASON });
        match lost.action {
            LostAction::RevokeDevice => {}
            LostAction::RevokeToken => {
                let token = tokens::with_id(change.db(), id).await?;
                if token.is_some_and(|token| token.revoked.is_none()) {
                    tokens::revoke(change, id).await?;
                    change.audit(actor, "token.revoke", id, detail).await?;
                    self.effects.push(format!("Revoked the token {id}."));
                }
            }
            LostAction::UseToken => {
                let token = tokens::with_id(change.db(), id).await?;
                if token.is_some_and(|token| token.revoked.is_none() && token.max_uses.is_some()) {
                    suspend_for_review(change.db(), Kind::Token, id).await?;
                    self.effects.push(format!(
                        "Suspended the token {id} until confirmed by name: it has a limit on uses, and was used after the backup."
                    ));
                }
            }
            LostAction::RemoveWebhook => {
                let known = webhooks::list(change.db()).await?;
                if known.iter().any(|webhook| webhook.record.id == id) {
                    webhooks::remove(change.db(), id).await?;
                    change.audit(actor, "webhook.remove", id, detail).await?;
                    self.effects.push(format!("Removed the webhook {id}."));
                }
            }
            LostAction::WithdrawProposal => {
                if proposals::with_id(change.db(), id).await?.is_some() {
                    proposals::withdraw(change, actor, id, REASON).await?;
                    self.effects.push(format!("Withdrew the proposal {id}."));
                }
            }
            LostAction::RemoveUser
            | LostAction::InviteUser
            | LostAction::DemoteUser
            | LostAction::ReplaceCredential => self.apply_user_change(lost).await?,
        }
        Ok(())
    }

    /// An invitation or a login since the restore is newer than `lost`, and stays.
    async fn apply_user_change(&mut self, lost: &LostChange) -> Result<()> {
        let (change, actor, name) = (&mut self.change, self.actor, lost.subject.as_str());
        let Some(user) = users::find_by_name(change.db(), name).await? else {
            return Ok(());
        };
        let restored = self.restore_sequence;
        let is_reinvited = find_last_sequence(change.db(), "user.invite", name).await? > restored;
        let has_new_credential =
            is_reinvited && find_last_sequence(change.db(), "user.login", name).await? > restored;

        match (lost.action, lost.role) {
            (LostAction::RemoveUser, _) if !is_reinvited => {
                remove_user(change, actor, &user, Some(REASON)).await?;
                self.effects.push(format!("Removed the user {name}."));
                return Ok(());
            }
            (LostAction::RemoveUser | LostAction::ReplaceCredential, _) => {
                if user.logged_in && !has_new_credential {
                    users::clear_credential(change.db(), name).await?;
                    let cancelled = cancel_invitations_by(change.db(), name).await?;
                    let detail = json!({ "reason": REASON, "cancelled_invitations": cancelled });
                    change.audit(actor, "user.invalidate", name, detail).await?;
                    self.effects.push(format!(
                        "Ended the old credential of {name}, who needs a new invitation."
                    ));
                }
            }
            _ if is_reinvited => {}
            (_, Some(role)) if role.is_below(user.role) => {
                demote_user(change, actor, name, role, Some(REASON)).await?;
                self.effects.push(format!("Demoted {name} to {role}."));
            }
            (_, None) if name != actor && user.logged_in => {
                cancel_invitations_by(change.db(), name).await?;
                suspend_for_review(change.db(), Kind::User, name).await?;
                self.effects.push(format!(
                    "Suspended {name} until confirmed by name: the log does not say which role they were given."
                ));
            }
            _ => {}
        }
        let ends_invitation = lost.action != LostAction::DemoteUser && !is_reinvited;
        if ends_invitation && user.invitation_expires.is_some() {
            users::cancel_invitation(change.db(), name).await?;
            self.effects
                .push(format!("Cancelled the invitation of {name}."));
        }
        Ok(())
    }
}
