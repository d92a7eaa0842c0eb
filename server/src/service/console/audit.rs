//! The audit log.

use axum::extract::State;
use axum::response::Response;
use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use maud::{Html, html};
use serde::{Deserialize, Serialize};

use super::frame::Shown;
use super::parts::{self, address, device_link, release_link, select};
use super::visitor::{Asked, Visitor};
use super::{AUDIT, AUDIT_CSV, PAGE, Shared, download};
use crate::api::{AuditEntry, AuditQuery};
use crate::html::{self, render_message, text};
use crate::store::audit;

const NOUNS: [&str; 13] = [
    "release",
    "rollout",
    "proposal",
    "device",
    "token",
    "user",
    "access",
    "key",
    "root",
    "organisation",
    "evidence",
    "history",
    "webhook",
];

/// An [`AuditQuery`] in whole days.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Filter {
    search: Option<String>,
    actor: Option<String>,
    action: Option<String>,
    subject: Option<String>,
    from: Option<Date>,
    to: Option<Date>,
    before: Option<u64>,
}

pub async fn page(
    State(server): Shared,
    visitor: Visitor,
    Asked(mut filter): Asked<Filter>,
) -> Shown {
    let query = filter.query(Some(PAGE));
    let found = audit::page(&mut *server.store.read().await?, &query).await?;
    let first = filter.before.take().map(|_| address(AUDIT, &filter));
    let before = |sequence| Filter {
        before: Some(sequence),
        ..filter.clone()
    };
    let next = found.next.map(|it| address(AUDIT, &before(it)));
    let content = html! {
        header.title {
            h1 { "Audit log" }
            p.muted { (render_message("For evidence that can be checked offline, run `policyseal audit export`.")) }
            a.button href=(address(AUDIT_CSV, &filter)) download { "Download CSV" }
        }
        section.card {
            (filter.form())
            @if found.entries.is_empty() {
                (parts::empty("No entry matches", "Try fewer filters. Days are in UTC.", &[]))
            } @else {
                (table(&found.entries))
            }
            (parts::pager(first, next))
        }
    };
    Ok(visitor.page(AUDIT, "Audit log", content))
}

pub async fn csv(State(server): Shared, _: Visitor, Asked(filter): Asked<Filter>) -> Response {
    download::csv("audit-log", filter.query(None), move |query| {
        let server = server.clone();
        async move {
            let page = audit::page(&mut *server.store.read().await?, &query).await?;
            let next = page.next.map(|sequence| AuditQuery {
                before: Some(sequence),
                ..query
            });
            Ok((page.entries, next))
        }
    })
}

/// An entry, in the timeline of what it is about.
pub fn moment(entry: &AuditEntry) -> Html {
    let facts = entry.describe_facts();
    let content = html! {
        strong { (entry.action) } span.muted { " by " } (text(&entry.actor))
        @if !facts.is_empty() { span.muted { " · " (render_message(&facts)) } }
        @if let Some(remark) = entry.get_remark() { p.muted { (render_message(remark)) } }
    };
    parts::moment(entry.at, "info", content)
}

fn table(entries: &[AuditEntry]) -> Html {
    let with = |field, value| address(AUDIT, &[(field, value)]);
    let rows = html! {
        @for entry in entries {
            tr {
                td.muted { (entry.sequence) }
                td.muted { (html::time(entry.at)) }
                td.actor { a.quiet href=(with("actor", &entry.actor)) { (text(&entry.actor)) } }
                td { a.tag.quiet href=(with("action", &entry.action)) { (entry.action) } }
                td { span.clipped title=(text(&entry.describe_subject())) { (subject(entry)) } }
                td.detail { (render_detail(entry)) }
            }
        }
    };
    let header = ["No.", "Time", "Who", "Action", "Subject", "Detail"];
    html! { div.log { (html::table(&header, rows)) } }
}

fn render_detail(entry: &AuditEntry) -> Html {
    let (description, fields) = (entry.describe(), Vec::from_iter(entry.list_fields()));
    html! {
        @if !fields.is_empty() {
            details {
                summary.muted[entry.get_remark().is_none()] {
                    @if description.is_empty() { "Details" } @else { (render_message(&description)) }
                }
                dl {
                    @for (name, value) in &fields {
                        dt.sentence { (text(name)) } dd { (render_message(value)) }
                    }
                }
            }
        }
    }
}

fn subject(entry: &AuditEntry) -> Html {
    let description = entry.describe_subject();
    match (entry.noun(), entry.subject.parse(), entry.subject.parse()) {
        ("device", Ok(id), _) => device_link(id, &description),
        ("release" | "rollout", _, Ok(number)) => release_link(number),
        _ => text(&description),
    }
}

impl Filter {
    fn query(&self, limit: Option<usize>) -> AuditQuery {
        let at = |day: Date, time| TimeZone::UTC.to_timestamp(day.to_datetime(time)).ok();
        AuditQuery {
            from: self.from.and_then(|day| at(day, Time::MIN)),
            to: self.to.and_then(|day| at(day, Time::MAX)),
            actor: None,
            actor_part: self.actor.clone(),
            action: self.action.clone(),
            subject: self.subject.clone(),
            search: self.search.clone(),
            before: self.before,
            limit,
        }
    }

    fn form(&self) -> Html {
        html! {
            form.row.filters data-filters autocomplete="off" role="search" action=(AUDIT) {
                input type="search" name="search" value=[self.search.as_deref()] aria-label="Search"
                    aria-keyshortcuts="/" placeholder="Any text";
                input name="actor" value=[self.actor.as_deref()] aria-label="Who" placeholder="Who" size="14";
                (select("action", Some("All actions"), self.action.as_deref(), NOUNS, ToString::to_string))
                label.check { "From" input type="date" name="from" value=[self.from]; }
                label.check { "to" input type="date" name="to" value=[self.to]; }
                @if let Some(subject) = &self.subject {
                    (parts::render_extra_filter("subject", subject, &format!("Subject {subject}")))
                }
                button { "Search" }
                @if *self != Self::default() { a href=(AUDIT) { "Clear" } }
            }
        }
    }
}
