//! Tells other systems of a halt, a drift or a coming expiry.
//!
//! A message is queued in the change that causes it, so a crash loses none, and replicas queue it once.

pub mod delivery;

use anyhow::Result;
use jiff::Timestamp;
use policyseal_shared::text::count;
use policyseal_shared::verdict::Verdict;
use policyseal_shared::wire::Report;
use policyseal_shared::{Digest, json};
use serde_json::{Value, json};

use super::fleet::Current;
use crate::api::operations::{Topic, WebhookRecord};
use crate::api::{DeviceRecord, Rollout};
use crate::expiry::{ExpiryWarning, list_expiry_warnings};
use crate::store::webhooks::{self, Message};
use crate::store::{Change, Db};

/// A receiver that is down must not fill the disk. Past this, only drifts are left out.
const MOST_WAITING: u64 = 10_000;
/// Of one report's findings, and of its events.
const MOST_LISTED: usize = 20;

/// The webhooks that want one topic, during one change.
struct Audience(Vec<WebhookRecord>);

/// A device's report, and the verdict that it had reported before.
pub struct Reported<'a> {
    pub device: DeviceRecord,
    pub report: &'a Report,
    pub before: Verdict,
}

impl Audience {
    async fn of(db: Db<'_>, topic: Topic) -> Result<Self> {
        let records = webhooks::list(db).await?.into_iter().map(|it| it.record);
        let wants = |record: &WebhookRecord| record.events.contains(&topic);
        Ok(Self(records.filter(wants).collect()))
    }

    async fn tell(&mut self, db: Db<'_>, message: &Message) -> Result<()> {
        for webhook in &mut self.0 {
            if message.topic != Topic::Drift || webhook.waiting < MOST_WAITING {
                webhooks::queue(db, &webhook.id, message).await?;
                webhook.waiting += 1;
                if webhook.waiting == MOST_WAITING {
                    let webhook = webhook.id.as_str();
                    tracing::warn!(webhook, "a webhook is too far behind for more drifts");
                }
            }
        }
        Ok(())
    }
}

impl<'a> Reported<'a> {
    /// `None` for a report that cannot tell of a drift, as most cannot.
    pub fn if_doubtful(device: &DeviceRecord, report: &'a Report, before: Verdict) -> Option<Self> {
        let is_doubtful = !report.events.is_empty() || has_worsened(before, report.status.verdict);
        is_doubtful.then(|| Self {
            device: device.clone(),
            report,
            before,
        })
    }
}

pub async fn halted(change: &mut Change, current: &Current, rollout: &Rollout) -> Result<()> {
    let failures = rollout.halted_by.clone().unwrap_or_default();
    let (release, percent) = (rollout.release, rollout.plan.percent(rollout.stage));
    let text = format!(
        "The rollout of release {release} has halted at {percent}%: it failed on {}. See `policyseal rollout status`.",
        count(failures.count.try_into()?, "device"),
    );
    let data = json!({ "release": release, "percent": percent, "failures": failures });
    let body = body(current, change.now, "rollout.halted", &text, data);
    let message = message(Topic::Halt, change.state.generation, body, change.now);
    let mut audience = Audience::of(change.db(), Topic::Halt).await?;
    audience.tell(change.db(), &message).await
}

/// Call it before the reports' events are stored.
pub async fn drifted(change: &mut Change, current: &Current, all: &[Reported<'_>]) -> Result<()> {
    if all.is_empty() {
        return Ok(());
    }
    let mut audience = Audience::of(change.db(), Topic::Drift).await?;
    if audience.0.is_empty() {
        return Ok(());
    }
    for reported in all {
        let (device, status) = (&reported.device, &reported.report.status);
        let mut events = Vec::new();
        for event in &reported.report.events {
            if events.len() < MOST_LISTED
                && !webhooks::is_reported(change.db(), device.id, &event.id).await?
            {
                events.push(event);
            }
        }
        if events.is_empty() && !has_worsened(reported.before, status.verdict) {
            continue;
        }
        // Chat tools read markup in `text`, and a host name is the device's own word.
        let is_plain = |c: char| c.is_alphanumeric() || " .-_".contains(c);
        let outcome = match status.verdict {
            Verdict::Compliant => "had drifted, and is compliant again".into(),
            verdict => format!("has changed, and its verdict is {verdict}"),
        };
        let text = format!(
            "The policy on `{}` {outcome}. See `policyseal devices show {}`.",
            device.hostname.replace(|c| !is_plain(c), "?"),
            device.id,
        );
        let data = json!({
            "device": device.id,
            "hostname": device.hostname,
            "group": device.group,
            "release": status.release,
            "verdict": status.verdict,
            "findings": Vec::from_iter(status.findings.iter().take(MOST_LISTED)),
            "events": events,
        });
        let body = body(current, change.now, "device.drifted", &text, data);
        let occasion = (change.state.generation, device.id);
        let message = message(Topic::Drift, occasion, body, change.now);
        audience.tell(change.db(), &message).await?;
    }
    Ok(())
}

/// The warnings that apply at `now`.
pub fn list_current_expiry_warnings(current: &Current, now: Timestamp) -> Vec<ExpiryWarning> {
    let release_expires = current.release().map(|it| it.header().expires);
    list_expiry_warnings(current.roots.root().header.expires, release_expires, now)
}

/// One message for each warning. Each keeps its id until the warning's next threshold is reached.
fn expiring(current: &Current, now: Timestamp) -> Vec<Message> {
    let to_message = |warning: &ExpiryWarning| {
        let (role, expires, days) = (warning.role, warning.expires, warning.within_days);
        let data = json!({ "signature": role, "expires": expires, "within_days": days });
        let body = body(
            current,
            now,
            "signature.expiring",
            &warning.format_message(),
            data,
        );
        message(Topic::Expiry, (role, expires, days), body, now)
    };
    let warnings = list_current_expiry_warnings(current, now);
    warnings.iter().map(to_message).collect()
}

fn has_worsened(before: Verdict, now: Verdict) -> bool {
    now != before && (Verdict::Untrusted..=Verdict::Shadowed).contains(&now)
}

fn body(current: &Current, now: Timestamp, kind: &str, text: &str, data: Value) -> String {
    json::to_string(&json!({
        "format": 1,
        "type": kind,
        "timestamp": now,
        "organisation": current.roots.fingerprint(),
        "text": text,
        "data": data,
    }))
}

fn message(topic: Topic, occasion: impl serde::Serialize, body: String, now: Timestamp) -> Message {
    // Generations come round again after a restore, and a receiver drops an id that it has seen.
    let moment = (topic != Topic::Expiry).then_some(now);
    Message {
        id: id(&(topic, occasion, moment)),
        topic,
        body,
        created: now,
        tries: 0,
    }
}

fn id(of: &impl serde::Serialize) -> String {
    format!("msg_{:.32}", Digest::of(json::to_string(of)))
}
