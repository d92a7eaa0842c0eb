//! What operators did in the period, from the log.

use maud::{Html, html};

use super::{Facts, rest};
use crate::api::AuditEntry;
use crate::html::{render_message, table, text, time};

pub fn render_actions(Facts { log, .. }: &Facts) -> Html {
    let rows = html! {
        @for entry in &log.changes { tr {
            td { (time(entry.at)) br; span.muted { "log entry " (entry.sequence) } }
            td { strong { (text(&entry.actor)) } }
            td { (render_action(entry)) }
            td { @match entry.get_remark() {
                Some(reason) => (text(reason)),
                None => span.muted { "none recorded" },
            } }
        } }
    };
    html! {
        p { "Each step of a rollout, each change of keys, thresholds, users and tokens, each restore, and each device that was moved or revoked." }
        @if log.changes.is_empty() { p.muted { "None in the period." } }
        @else { div.records { (table(&["When", "Actor", "Action", "Reason"], rows)) } }
        (rest(log.changes.len(), log.change_count, "log"))
    }
}

pub fn render_action(entry: &AuditEntry) -> Html {
    let facts = entry.describe_facts();
    html! {
        code { (text(&entry.action)) } " " (text(&entry.describe_subject()))
        @if !facts.is_empty() { ": " (render_message(&facts)) }
    }
}
