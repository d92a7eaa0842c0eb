//! The wording of evidence format 1, which policyseal 0.1.0 wrote.
//!
//! `audit verify` derives those files again and compares them byte for byte, so the output of this
//! module, `style.css` included, must never change. The `formats` suite checks that, and also covers
//! the parts of `report` that both formats share.

pub mod diff;
pub mod report;

use serde_json::Value;

/// The `detail` column of `tables/log.csv`.
pub fn format_detail(detail: &Value) -> String {
    let format_field = |(name, value): (&String, &Value)| {
        let (name, text) = (name.replace('_', " "), format_detail(value));
        match value {
            _ if text.is_empty() => None,
            Value::Object(_) => Some(format!("{name}: ({text})")),
            _ => Some(format!("{name}: {text}")),
        }
    };
    match detail {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => Vec::from_iter(items.iter().map(format_detail)).join(", "),
        Value::Object(fields) => Vec::from_iter(fields.iter().filter_map(format_field)).join("; "),
        other => other.to_string(),
    }
}
