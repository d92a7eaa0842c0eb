//! What someone should look at, worst first.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use maud::{Html, html};
use policyseal_shared::text::first_few;

use super::charts::Tally;
use super::parts::{self, devices_with};
use crate::api::{
    DeviceQuery, OVER_QUOTA, Phase, RolloutStatus, Standing, TokenState, WarningCount,
};
use crate::expiry::EXPIRY_EFFECT;
use crate::html::{count, number, render_message};
use crate::service::fleet::Current;
use crate::service::webhooks::list_current_expiry_warnings;
use crate::store::access::suspensions::count_suspended_devices;
use crate::store::devices::{search, warnings};
use crate::store::{Db, proposals, tokens, users};
use crate::time;

const WARNING_CODES_SHOWN: usize = 4;

const WORST_FIRST: [Standing; 7] = [
    Standing::Untrusted,
    Standing::Drifted,
    Standing::Shadowed,
    Standing::Unmanaged,
    Standing::Stale,
    Standing::Pending,
    Standing::Silent,
];

struct Item {
    /// A class that gives it a colour.
    tone: String,
    title: String,
    hint: String,
    address: Option<String>,
}

/// `aborted_holders` has the number of devices that still hold each aborted release.
pub async fn card(
    db: Db<'_>,
    current: &Current,
    status: Option<&RolloutStatus>,
    fleet: &Tally,
    aborted_holders: &BTreeMap<u64, u64>,
) -> Result<Html> {
    let aborted_items = aborted_holders
        .iter()
        .rev()
        .map(|(release, &devices)| Item {
            tone: "bad".into(),
            title: format!(
                "Aborted release {release} is still on {}",
                count(devices, "device")
            ),
            hint: "A device keeps it until its next check-in.".into(),
            address: Some(devices_with("release", release)),
        });
    let mut items = Vec::from_iter(aborted_items);
    items.extend(load_suspension_item(db).await?);
    items.extend(expiries(current));
    if let Some(status) = status.filter(|it| it.progress.failures.count > 0) {
        let failed = count(status.progress.failures.count, "device");
        items.push(Item {
            tone: "bad".into(),
            title: format!("Release {} has failed on {failed}", status.rollout.release),
            hint: "Each could not install it, or is no longer compliant with it.".into(),
            address: Some(devices_with("failing", true)),
        });
    } else if let Some(status) = status.filter(|it| it.rollout.state == Phase::Halted) {
        items.push(Item {
            tone: "bad".into(),
            title: format!(
                "The rollout of release {} has halted",
                status.rollout.release
            ),
            hint: "It stays halted until an operator resumes or aborts it.".into(),
            address: None,
        });
    }
    for verdict in WORST_FIRST.into_iter().filter(|&it| fleet.of(it) > 0) {
        items.push(Item {
            tone: verdict.to_string(),
            title: count(fleet.of(verdict), &format!("{verdict} device")),
            hint: parts::meaning(verdict).into(),
            address: Some(devices_with("verdict", verdict)),
        });
    }
    items.extend(list_warning_items(&warnings::count(db, None).await?));
    let twins = DeviceQuery {
        review: true,
        limit: Some(1),
        ..DeviceQuery::default()
    };
    if !search::page(db, &twins).await?.devices.is_empty() {
        items.push(Item {
            tone: "warn".into(),
            title: "Devices share a serial number".into(),
            hint: "If a machine has enrolled again, end its old record with `policyseal devices revoke`.".into(),
            address: Some(devices_with("review", true)),
        });
    }
    if let open @ 1.. = proposals::list(db).await?.len() as u64 {
        items.push(Item {
            tone: "info".into(),
            title: count(open, "change") + " waiting for approval",
            hint: "See what is proposed with `policyseal proposals`.".into(),
            address: None,
        });
    }

    let body = html! {
        @if items.is_empty() {
            (parts::empty("Nothing needs attention", "No device is in trouble, and no signature is near its expiry.", &[]))
        } @else {
            ul.attention { @for it in &items { (item(it)) } }
        }
    };
    let total = html! { span.tag { (number(items.len() as u64)) } };
    Ok(parts::card("Needs attention", total, body))
}

/// A suspended device cannot report, so its verdict alone would not show this.
async fn load_suspension_item(db: Db<'_>) -> Result<Option<Item>> {
    let (users, tokens) = (users::list(db).await?, tokens::list(db).await?);
    let now = time::now();
    let suspended_users = users.iter().filter(|it| it.suspended);
    let suspended_tokens = tokens
        .iter()
        .filter(|it| it.state(now) == TokenState::Suspended);
    let counts = [
        (count_suspended_devices(db).await?, "device"),
        (suspended_users.count() as u64, "user"),
        (suspended_tokens.count() as u64, "token"),
    ];
    let counts = counts.into_iter().filter(|&(total, _)| total > 0);
    let phrases = Vec::from_iter(counts.map(|(total, noun)| count(total, noun)));
    Ok((!phrases.is_empty()).then(|| Item {
        tone: "bad".into(),
        title: format!("Suspended credentials: {}", phrases.join(", ")),
        hint: "They are refused until an admin confirms them. Review them with `policyseal access list`.".into(),
        address: None,
    }))
}

fn expiries(current: &Current) -> impl Iterator<Item = Item> {
    let warnings = list_current_expiry_warnings(current, time::now());
    warnings.into_iter().map(|warning| {
        let (tone, tense) = match warning.has_expired() {
            true => ("bad", "expired"),
            false => ("warn", "expires"),
        };
        let role = warning.role;
        Item {
            tone: tone.into(),
            title: format!("The {role} {tense} at {}", time::show(warning.expires)),
            hint: format!("From then, {EXPIRY_EFFECT}. Run `policyseal keys renew {role}`."),
            address: None,
        }
    })
}

/// One item for the devices over their quota, and one for those with any warning.
fn list_warning_items(counts: &[WarningCount]) -> impl Iterator<Item = Item> + use<> {
    let mut totals = Vec::from_iter(WarningCount::sum_by_code(counts));
    totals.sort_by_key(|&(_, devices)| Reverse(devices));
    let over_quota = totals.iter().find(|(code, _)| code == OVER_QUOTA);
    let over_quota = over_quota.map(|&(_, devices)| Item {
        tone: "warn".into(),
        title: count(devices, "device") + " over the storage quota",
        hint: "The server counts their further reports, and does not store them.".into(),
        address: Some(devices_with("warning", OVER_QUOTA)),
    });
    let codes = totals
        .iter()
        .map(|(code, devices)| format!("`{code}` on {}", number(*devices)));
    let with_warnings = (!counts.is_empty()).then(|| Item {
        tone: "warn".into(),
        title: count(counts.iter().map(|it| it.devices).sum(), "device") + " with warnings",
        hint: first_few(codes, WARNING_CODES_SHOWN) + ".",
        address: Some(devices_with("warnings", true)),
    });
    over_quota.into_iter().chain(with_warnings)
}

fn item(item: &Item) -> Html {
    html! {
        li.(item.tone) {
            span.dot {}
            div {
                @match &item.address {
                    Some(address) => a href=(address) { (item.title) },
                    None => strong { (item.title) },
                }
                p.muted { (render_message(&item.hint)) }
            }
        }
    }
}
