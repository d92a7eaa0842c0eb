mod description;

use jiff::Timestamp;
use policyseal_shared::Digest;
use policyseal_shared::json::Format;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// GET an [`AuditPage`], with an [`AuditQuery`].
pub const AUDIT: &str = "/v1/audit";
/// POST an [`EvidenceRequest`], for a stream of [`EvidenceLine`]s.
pub const EVIDENCE: &str = "/v1/evidence";

/// The most entries in a page.
pub const ENTRIES_AT_ONCE: usize = 2_000;

/// One change. Its hash is the SHA-256 of its JSON text, as stored.
#[derive(Clone, Serialize, Deserialize)]
pub struct AuditEntry {
    pub format: Format<1>,
    pub sequence: u64,
    pub previous: Digest,
    pub at: Timestamp,
    pub actor: String,
    /// A noun and a verb, such as `release.publish`.
    pub action: String,
    pub subject: String,
    pub detail: Value,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AuditQuery {
    pub from: Option<Timestamp>,
    /// Inclusive, as is `from`.
    pub to: Option<Timestamp>,
    /// A whole name, in any letter case.
    pub actor: Option<String>,
    /// Part of a name, in any letter case.
    pub actor_part: Option<String>,
    /// A whole action, or its noun alone.
    pub action: Option<String>,
    pub subject: Option<String>,
    /// Text in the entry's row or in a value of its detail, in any letter case.
    pub search: Option<String>,
    /// The `next` of the page before.
    pub before: Option<u64>,
    pub limit: Option<usize>,
}

/// Newest first.
#[derive(Serialize, Deserialize)]
pub struct AuditPage {
    pub entries: Vec<AuditEntry>,
    pub next: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct EvidenceRequest {
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
    /// The caller's version.
    pub tool: String,
}

/// The first byte of a line, which says what the JSON after it is. Records come in this order.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum EvidenceLine {
    Root = b'R',
    Entry = b'E',
    Moment = b'M',
    /// A reply that ends without it is incomplete.
    Seal = b'S',
    /// At any point: how many entries and devices have been sent, and of how many.
    Progress = b'P',
}

impl EvidenceLine {
    pub fn read(line: &[u8]) -> Option<(Self, &[u8])> {
        let (first, text) = line.split_first()?;
        let kinds = [
            Self::Root,
            Self::Entry,
            Self::Moment,
            Self::Seal,
            Self::Progress,
        ];
        Some((kinds.into_iter().find(|it| *it as u8 == *first)?, text))
    }
}

impl AuditEntry {
    pub fn noun(&self) -> &str {
        self.action.split('.').next().unwrap_or_default()
    }

    /// Every field of the detail on one line, for CSV. It holds text from outside.
    pub fn summary(&self) -> String {
        phrase(&self.detail)
    }
}

fn phrase(value: &Value) -> String {
    let parts: Vec<_> = match value {
        Value::Null => return String::new(),
        Value::String(text) => return text.clone(),
        Value::Array(items) => return Vec::from_iter(items.iter().map(phrase)).join(", "),
        Value::Object(fields) => fields.iter().filter_map(field).collect(),
        other => return other.to_string(),
    };
    parts.join("; ")
}

fn field((name, value): (&String, &Value)) -> Option<String> {
    let (name, text) = (name.replace('_', " "), phrase(value));
    match value {
        _ if text.is_empty() => None,
        Value::Object(_) => Some(format!("{name}: ({text})")),
        _ => Some(format!("{name}: {text}")),
    }
}
