//! An audit entry as people read it. The tables show this text, and searches match it.

use serde_json::{Map, Value};

use super::AuditEntry;
use crate::api::Plan;
use crate::time;

/// The fields in which an actor explains an action.
const REMARK_FIELDS: [&str; 3] = ["reason", "message", "why"];

/// Fields that only a verifier needs, or that the subject already shows.
const INTERNAL_FIELDS: [&str; 8] = [
    "audit_head",
    "cutoff",
    "hostname",
    "key",
    "organisation",
    "targets",
    "tls_authority",
    "version",
];

/// A sentence for each action, in which `{FIELD}` is a field of the entry's detail. The first
/// whose fields all have values is used. An action with none lists its fields.
const TEMPLATES: &[(&str, &str)] = &[
    (
        "access.replay",
        "Lost changes that took effect: {effect_count}",
    ),
    ("device.age-out", "Last seen {last_seen}"),
    ("device.enrol", "Into the group {group}, on {os}"),
    (
        "device.exceed-quota",
        "Its further reports are counted, and not stored",
    ),
    ("device.link", "Shares the serial number {serial}"),
    ("device.move", "From {from} to {to}"),
    (
        "device.regain-quota",
        "Dropped in total: reports {dropped_reports}, events {dropped_events}",
    ),
    ("device.revoke", "Was in the group {group}"),
    ("evidence.export", "From {from} to {to}"),
    ("evidence.export", "Up to {to}"),
    ("history.prune", "Device history before {before}"),
    ("organisation.create", "With {admin} as its first admin"),
    ("organisation.restore", "From the backup of {created}"),
    ("proposal.approve", "For release {release}"),
    ("proposal.approve", "For root {root}"),
    ("proposal.create", "For release {release}"),
    ("proposal.create", "For root {root}"),
    ("release.exception", "For {code} at {at}"),
    (
        "release.publish",
        "Rollback to release {rollback_to}, signed by {signed_by}",
    ),
    ("release.publish", "Signed by {signed_by}"),
    ("release.publish", ""),
    ("release.renew", "Signed again by {signed_by}"),
    ("rollout.abort", ""),
    ("rollout.halt", "At {percent}%, with failures on {failures}"),
    ("rollout.halt", "At {percent}%"),
    ("rollout.note", "Already {state}"),
    ("rollout.pause", "At {percent}%"),
    (
        "rollout.promote",
        "To {percent}%, accepting {accepted_failures}",
    ),
    ("rollout.promote", "To {percent}%"),
    (
        "rollout.resume",
        "At {percent}%, accepting {accepted_failures}",
    ),
    ("rollout.resume", "At {percent}%"),
    ("rollout.start", "In stages: {plan}"),
    ("root.change", "{changes}"),
    ("root.change", "renewed its expiry"),
    ("token.create", "For the group {group}: {note}"),
    ("token.create", "For the group {group}"),
    ("user.demote", "To {role}"),
    ("user.invite", "As {role}, valid until {expires}"),
    ("user.login", "As {role}"),
    ("user.sign-in", "As {role}, until {expires}"),
];

impl AuditEntry {
    /// "Release 3", a device's host name, or the subject as it is stored.
    pub fn describe_subject(&self) -> String {
        let is_number = self.subject.parse::<u64>().is_ok();
        match (self.noun(), self.get_text("hostname")) {
            ("device", Some(hostname)) => hostname.into(),
            ("release" | "rollout", _) if is_number => format!("Release {}", self.subject),
            ("root", _) if is_number => format!("Root {}", self.subject),
            _ => self.subject.clone(),
        }
    }

    /// [`Self::get_remark`] and [`Self::describe_facts`] on one line. It holds text from outside.
    pub fn describe(&self) -> String {
        let facts = self.describe_facts();
        match self.get_remark() {
            Some(remark) if facts.is_empty() => remark.into(),
            Some(remark) => format!("{remark} · {facts}"),
            None => facts,
        }
    }

    /// The reason or the message that the actor gave.
    pub fn get_remark(&self) -> Option<&str> {
        REMARK_FIELDS.iter().find_map(|name| self.get_text(name))
    }

    /// What the action did, without the actor's remark. It can be empty.
    pub fn describe_facts(&self) -> String {
        let mut templates = TEMPLATES
            .iter()
            .filter(|(action, _)| *action == self.action);
        let sentence = templates.find_map(|(_, template)| self.fill_template(template));
        sentence.unwrap_or_else(|| {
            let fields = self.detail.as_object().into_iter().flatten();
            join_fields(fields.filter(|(name, _)| !REMARK_FIELDS.contains(&name.as_str())))
        })
    }

    /// The name and the value of each field of the detail that has a value.
    pub fn list_fields(&self) -> impl Iterator<Item = (String, String)> {
        let fields = self.detail.as_object().into_iter().flatten();
        // A cutoff is the bound of a stage's device ids, which the percentage already expresses.
        let fields = fields.filter(|(name, _)| *name != "cutoff");
        fields
            .filter_map(|(name, value)| Some((name.replace('_', " "), format_field(name, value)?)))
    }

    fn get_text(&self, name: &str) -> Option<&str> {
        let text = self.detail.get(name)?.as_str();
        text.filter(|text| !text.is_empty())
    }

    fn fill_template(&self, template: &str) -> Option<String> {
        let (mut sentence, mut rest) = (String::new(), template);
        while let Some((before, after)) = rest.split_once('{') {
            let name;
            (name, rest) = after.split_once('}')?;
            sentence.extend([before, &format_field(name, self.detail.get(name)?)?]);
        }
        Some(sentence + rest)
    }
}

fn join_fields<'a>(fields: impl Iterator<Item = (&'a String, &'a Value)>) -> String {
    let fields = fields.filter(|(name, _)| !INTERNAL_FIELDS.contains(&name.as_str()));
    let pairs = fields.filter_map(|(name, value)| {
        let text = format_field(name, value)?;
        Some(format!("{}: {text}", name.replace('_', " ")))
    });
    Vec::from_iter(pairs).join("; ")
}

/// `None` for a value that is null or empty.
fn format_field(name: &str, value: &Value) -> Option<String> {
    let text = match value {
        Value::Null => return None,
        Value::Bool(value) => if *value { "yes" } else { "no" }.into(),
        Value::Number(number) if name == "accepted_failures" => {
            let failure_count = number.as_u64().filter(|&it| it > 0)?;
            policyseal_shared::text::count(failure_count.try_into().ok()?, "failure")
        }
        Value::Number(number) => number.to_string(),
        Value::String(text) => format_time(text).unwrap_or_else(|| text.clone()),
        Value::Array(lines) if name == "changes" => format_root_changes(lines),
        Value::Array(items) => {
            Vec::from_iter(items.iter().filter_map(|it| format_field("", it))).join(", ")
        }
        Value::Object(fields) => format_known_object(name, fields)
            .unwrap_or_else(|| format!("({})", join_fields(fields.iter()))),
    };
    (!text.is_empty()).then_some(text)
}

/// `lines` are facts that a root lost or gained, such as `- release threshold 2`.
fn format_root_changes(lines: &[Value]) -> String {
    let lines = Vec::from_iter(lines.iter().filter_map(Value::as_str));
    let describe_line = |line: &&str| {
        let words = Vec::from_iter(line.split(' '));
        match words.as_slice() {
            ["-", _, "threshold", _] => None,
            ["+", role, "threshold", new] => {
                let prefix = format!("- {role} threshold ");
                let old = lines.iter().find_map(|it| it.strip_prefix(&prefix))?;
                let is_lower = new.parse::<u64>().ok() < old.parse().ok();
                let verb = if is_lower { "lowered" } else { "raised" };
                Some(format!("{verb} the {role} threshold from {old} to {new}"))
            }
            ["+", fact @ ..] => Some(format!("added {}", fact.join(" "))),
            ["-", fact @ ..] => Some(format!("removed {}", fact.join(" "))),
            _ => Some((*line).into()),
        }
    };
    Vec::from_iter(lines.iter().filter_map(describe_line)).join("; ")
}

fn format_time(text: &str) -> Option<String> {
    // The suffix test keeps a search from running the parser on every string.
    let timestamp = text.ends_with('Z').then(|| text.parse().ok())??;
    Some(time::show(timestamp))
}

fn format_known_object(name: &str, fields: &Map<String, Value>) -> Option<String> {
    match name {
        "plan" => {
            let plan = serde_json::from_value::<Plan>(fields.clone().into());
            Some(plan.ok()?.to_string())
        }
        "failures" => {
            let examples = fields.get("examples")?.as_array()?;
            let examples = examples.iter().filter_map(|it| {
                let [hostname, message] = ["hostname", "message"].map(|name| it.get(name));
                Some(format!("{}: {}", hostname?.as_str()?, message?.as_str()?))
            });
            let devices = crate::html::count(fields.get("count")?.as_u64()?, "device");
            Some(format!(
                "{devices} ({})",
                Vec::from_iter(examples).join("; ")
            ))
        }
        _ => None,
    }
}
