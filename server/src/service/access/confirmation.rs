//! Ends suspensions, for an admin or for a command on the server itself.

use anyhow::Result;
use policyseal_shared::refuse;
use serde_json::json;

use crate::api::{Confirmation, Confirmed};
use crate::store::access::suspensions::{
    Kind, remove_ended_devices, remove_restore_suspensions, remove_suspension,
};
use crate::store::devices::search;
use crate::store::{Change, Db, tokens, users, webhooks};

/// Safe to repeat. Refuses a name or an id that the server does not know.
pub async fn confirm_access(
    change: &mut Change,
    actor: &str,
    request: &Confirmation,
) -> Result<Confirmed> {
    let db = change.db();
    check_subjects_exist(db, request).await?;
    let mut device_ids = Vec::new();
    for name in &request.devices {
        let mut found = search::named(db, name.trim()).await?;
        found.retain(|device| !device.verdict.has_ended());
        match found.as_slice() {
            [device] => device_ids.push(device.id.to_string()),
            [] => refuse!("no enrolled device is named {name:?}; see `policyseal devices`"),
            _ => refuse!("{name:?} names several devices; give the id"),
        }
    }
    remove_ended_devices(db).await?;

    let (all, all_devices) = (request.all, request.all || request.all_devices);
    let devices = confirm_kind(db, Kind::Device, &device_ids, false).await?;
    let unnamed_devices = confirm_kind(db, Kind::Device, &[], all_devices).await?;
    let confirmed = Confirmed {
        users: confirm_kind(db, Kind::User, &request.users, all).await?,
        invitations: confirm_kind(db, Kind::Invitation, &request.users, all).await?,
        tokens: confirm_kind(db, Kind::Token, &request.tokens, all).await?,
        webhooks: confirm_kind(db, Kind::Webhook, &request.webhooks, all).await?,
        device_count: devices.len() + unnamed_devices.len(),
        devices,
    };
    if confirmed != Confirmed::default() {
        let subject = if all { "all" } else { "selected" };
        let detail = json!(confirmed);
        change
            .audit(actor, "access.confirm", subject, detail)
            .await?;
    }
    Ok(confirmed)
}

/// Returns the subjects that were suspended.
async fn confirm_kind(db: Db<'_>, kind: Kind, names: &[String], all: bool) -> Result<Vec<String>> {
    let mut confirmed = Vec::new();
    for name in names {
        if remove_suspension(db, kind, name).await? {
            confirmed.push(name.clone());
        }
    }
    if all {
        confirmed.extend(remove_restore_suspensions(db, kind).await?);
    }
    confirmed.sort();
    Ok(confirmed)
}

async fn check_subjects_exist(db: Db<'_>, request: &Confirmation) -> Result<()> {
    for name in &request.users {
        if users::find_by_name(db, name).await?.is_none() {
            refuse!("no user is named {name:?}; `policyseal users list` shows the names");
        }
    }
    for id in &request.tokens {
        if tokens::with_id(db, id).await?.is_none() {
            refuse!("no token has the id {id:?}; `policyseal token list` shows the ids");
        }
    }
    let known = webhooks::list(db).await?;
    for id in &request.webhooks {
        if !known.iter().any(|webhook| webhook.record.id == *id) {
            refuse!("no webhook has the id {id:?}; `policyseal webhooks list` shows the ids");
        }
    }
    Ok(())
}
