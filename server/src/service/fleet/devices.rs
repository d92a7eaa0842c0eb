//! What operators do with devices.

use std::collections::BTreeSet;

use anyhow::Context;
use policyseal_shared::Group;
use serde_json::json;

use crate::api::{
    DEVICES_AT_ONCE, DetailQuery, DeviceAction, DeviceDetail, DeviceOrder, DeviceRecord, Standing,
    clip_reason,
};
use crate::service::Server;
use crate::service::auth::{Caller, MayOperate};
use crate::service::problem::{Problem, Reply};
use crate::store::devices::{self, history, search};
use crate::store::users::User;
use crate::store::{Db, State};

pub async fn detail(server: &Server, query: &DetailQuery) -> Reply<DeviceDetail> {
    let db = &mut *server.store.read().await?;
    let record = find(db, &query.name).await?;
    let state = State::read(db).await?;
    let current = server.fleet.as_of(db, &state).await?;
    let publication = current
        .publication
        .as_ref()
        .filter(|_| !record.verdict.has_ended());
    let assigned = publication.and_then(|it| {
        let take = it.take(&record.group, Some(record.id));
        Some(
            it.release
                .release()
                .bundle(&record.group, record.os, take)
                .ok()?
                .0,
        )
    });
    let limit = query.limit.min(DEVICES_AT_ONCE);
    Ok(DeviceDetail {
        assigned,
        status: history::last_status(db, record.id).await?,
        linked: search::linked(db, &record).await?,
        history: history::periods(db, record.id, limit).await?,
        events: history::events(db, record.id, limit).await?,
        record,
    })
}

/// A device that is as ordered already is left alone, so an order is safe to repeat.
pub async fn order(
    server: &Server,
    operator: &User,
    order: DeviceOrder,
) -> Reply<Vec<DeviceRecord>> {
    if order.names.len() > DEVICES_AT_ONCE {
        return Err(Problem::invalid(
            "an order is past the limit of 5,000 devices; split it",
        ));
    }
    // Outside the change, which would hold up every report meanwhile.
    let mut ids = BTreeSet::new();
    for name in &order.names {
        ids.insert(find(&mut *server.store.read().await?, name).await?.id);
    }
    let ids = Vec::from_iter(ids);

    let caller = Caller::<MayOperate>::allow(operator.clone())?;
    let mut change = match order.action {
        DeviceAction::Revoke => caller.begin_revocation(server).await?,
        _ => caller.begin_change(server).await?,
    };
    if let DeviceAction::Move(group) = &order.action {
        server.in_force(&mut change).await?.check_group(group)?;
    }
    let reason = order.reason.as_deref().map(clip_reason);
    let version = change.next_online_version();
    let mut found = devices::load(change.db(), &ids).await?;
    let (mut records, mut changed) = (Vec::new(), Vec::new());
    for id in ids {
        let mut row = found.remove(&id).context("a device's record has gone")?;
        let before = row.record.clone();
        let entry = match &order.action {
            DeviceAction::Move(group) if before.group != *group => {
                check_movable(&before, group)?;
                row.move_to(&change, group.clone(), version);
                let detail = json!({ "from": before.group, "to": group, "version": version });
                Some(("device.move", detail))
            }
            DeviceAction::Revoke if !before.verdict.has_ended() => {
                row.end(&change, Standing::Revoked);
                Some(("device.revoke", json!({ "group": before.group })))
            }
            DeviceAction::Unlink if before.replaces.is_some() => {
                row.record.replaces = None;
                Some(("device.unlink", json!({ "replaces": before.replaces })))
            }
            _ => None,
        };
        records.push(row.record.clone());
        if let Some((action, mut detail)) = entry {
            if let Some(detail) = detail.as_object_mut() {
                detail.insert("hostname".into(), json!(before.hostname));
                detail.insert("reason".into(), json!(reason));
            }
            change.audit(&operator.name, action, id, detail).await?;
            changed.push(row);
        }
    }
    if !changed.is_empty() {
        devices::save(&mut change, &changed).await?;
        server.commit(change).await?;
    }
    Ok(records)
}

fn check_movable(device: &DeviceRecord, group: &Group) -> Reply<()> {
    if !device.verdict.has_ended() {
        return Ok(());
    }
    let message = format!(
        "{} is {}; enrol it again with a token from `policyseal token create --group {group}`",
        device.id, device.verdict
    );
    Err(Problem::conflict("device-ended", message))
}

/// The one enrolled device with this name or, failing that, the newest that had it.
async fn find(db: Db<'_>, name: &str) -> Reply<DeviceRecord> {
    let found = search::named(db, name.trim()).await?;
    let enrolled = found.iter().filter(|it| !it.verdict.has_ended());
    let ids = Vec::from_iter(enrolled.map(|it| format!("{} ({})", it.id, it.group)));
    if ids.len() > 1 {
        let ids = ids.join(", ");
        let message = format!("{name:?} names several devices, such as {ids}; give the id");
        return Err(Problem::conflict("ambiguous", message));
    }
    found.into_iter().next().ok_or_else(|| {
        Problem::not_found(format!(
            "no device has the id, host name or serial number {name:?}; look with `policyseal devices --search`"
        ))
    })
}
