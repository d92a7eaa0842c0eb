//! One device: how it stands, and all that has happened to it.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use axum::extract::{Path, State};
use jiff::Timestamp;
use maud::{Html, html};
use policyseal_shared::clients;
use policyseal_shared::verdict::{Finding, Verdict};
use policyseal_shared::wire::Event;
use serde::Deserialize;

use super::aborted::AbortedReleases;
use super::frame::Shown;
use super::parts::{self, ago, card, devices_with};
use super::visitor::{Asked, Visitor};
use super::{DEVICES, Shared, audit, charts, devices};
use crate::api::{
    AuditEntry, AuditQuery, DetailQuery, DeviceDetail, DeviceRecord, ENTRIES_AT_ONCE, Period,
    Standing,
};
use crate::html::{self, count, text};
use crate::service::fleet;
use crate::store::{self, devices::search};
use crate::time::{self, DAY};

const MOMENTS_SHOWN: usize = 100;
const STRIP_DAYS: i32 = 90;

#[derive(Deserialize)]
pub struct Depth {
    #[serde(default)]
    all: bool,
}

pub async fn page(
    State(server): Shared,
    visitor: Visitor,
    Path(name): Path<String>,
    Asked(Depth { all }): Asked<Depth>,
) -> Shown {
    let limit = if all { ENTRIES_AT_ONCE } else { MOMENTS_SHOWN };
    let aborted = AbortedReleases::load(&mut *server.store.read().await?).await?;
    let mut matches = search::named(&mut *server.store.read().await?, name.trim()).await?;
    matches.retain(|it| !it.verdict.has_ended());
    if matches.len() > 1 {
        return Ok(visitor.page(DEVICES, &name, render_choice(&name, &matches, &aborted)));
    }
    let detail = fleet::devices::detail(&server, &DetailQuery { name, limit }).await?;
    let record = &detail.record;
    let about_it = AuditQuery {
        subject: Some(record.id.to_string()),
        limit: Some(limit),
        ..AuditQuery::default()
    };
    let log = store::audit::page(&mut *server.store.read().await?, &about_it).await?;

    let status = detail.status.as_ref();
    let refused = status.and_then(|it| Some(&it.failure.as_ref()?.message));
    let content = html! {
        header.title {
            a.crumb href=(DEVICES) { "Devices" }
            h1 { bdi { (text(&record.hostname)) } }
            (html::verdict(record.verdict))
            @if !record.warnings.is_empty() { span.badge.warn { (count(record.warnings.iter().count() as u64, "warning")) } }
            p.muted { (parts::meaning(record.verdict)) }
        }
        div.stack {
            @if let Some(failure) = record.failure.as_ref().or(refused) {
                div.notice.bad { strong { "It has trouble with a release" } p { (html::render_message(failure)) } }
            }
            @if record.dropped_reports > 0 { (render_quota_notice(record)) }
            section.card { (facts(&detail, &aborted)) }
            @if let Some(status) = status.filter(|it| !it.findings.is_empty()) {
                (card("Findings", html! { span.muted { "From its last report" } }, findings(&status.findings)))
            }
            @if !detail.linked.is_empty() {
                (card("Same serial number", html! {}, devices::table(&detail.linked, &aborted)))
            }
            (timeline(&detail, &log.entries, limit, &aborted))
        }
    };
    Ok(visitor.page(DEVICES, &record.hostname, content))
}

/// For a `name` that fits several enrolled devices.
fn render_choice(name: &str, matches: &[DeviceRecord], aborted: &AbortedReleases) -> Html {
    html! {
        header.title {
            a.crumb href=(DEVICES) { "Devices" }
            h1 { bdi { (text(name)) } }
            p.muted { "Several devices have this name. Choose one." }
            a.button href=(devices_with("search", name)) { "List every match" }
        }
        section.card { (devices::table(matches, aborted)) }
    }
}

fn render_quota_notice(record: &DeviceRecord) -> Html {
    let verb = if record.warnings.is_over_quota() {
        "is"
    } else {
        "was"
    };
    html! {
        div.notice.warn {
            strong { "This device " (verb) " over its storage quota" }
            p {
                "The server has dropped " (count(record.dropped_reports, "report")) " with "
                (count(record.dropped_events, "event")) ", so the timeline is incomplete."
            }
        }
    }
}

fn facts(detail: &DeviceDetail, aborted: &AbortedReleases) -> Html {
    let (record, facts) = (&detail.record, detail.status.as_ref().map(|it| &it.facts));
    let list = |words: &BTreeSet<String>| Vec::from_iter(words.iter().cloned()).join(", ");
    let group = html! { a href=(devices_with("group", &record.group)) { (record.group) } };
    let version = facts.and_then(|it| it.os_version.as_deref());
    let system = html! { (parts::system(&record.os)) " " span.muted { (text(version.unwrap_or_default())) } };
    let token = html! { code { (record.token) } @if record.short_lived { ", short-lived" } };
    let clients = facts.filter(|it| !it.clients.is_empty()).map(|facts| {
        html! {
            @for (name, versions) in &facts.clients {
                @let client = clients::named(name);
                div {
                    (text(client.map_or(name.as_str(), |it| it.title()))) " " (text(&list(versions)))
                    @if let Some(client) = client { (html::advisory(client)) }
                }
            }
        }
    });
    let lacks = facts.filter(|it| !it.lacks.is_empty());
    let pending = detail.assigned.filter(|&it| Some(it) != record.release);
    let serial = record.serial.as_deref();
    parts::facts([
        ("Group", Some(group)),
        ("Holds", record.release.map(|it| aborted.render_link(it))),
        ("Assigned", pending.map(|it| aborted.render_link(it))),
        ("Last seen", Some(ago(record.last_seen))),
        ("System", Some(system)),
        (
            "Serial number",
            serial.map(|it| html! { code { (text(it)) } }),
        ),
        ("Agent", facts.map(|it| text(&it.agent_version))),
        ("Clients", clients),
        ("Lacks", lacks.map(|it| text(&list(&it.lacks)))),
        ("Enrolled", Some(html::time(record.enrolled))),
        ("Token", Some(token)),
        (
            "Id",
            Some(html! { code.clipped title=(record.id) { (record.id) } }),
        ),
    ])
}

fn findings(findings: &[Finding]) -> Html {
    let rows = html! {
        @for finding in findings {
            tr {
                td { @match Standing::from(finding.verdict) {
                    Standing::Compliant => span.badge.warn { "warning" },
                    verdict => (html::verdict(verdict)),
                } }
                td.unbroken { code { (text(&finding.code)) } }
                td { code { (text(&finding.path)) } }
                td.description { (html::render_message(&finding.message)) }
            }
        }
    };
    html::table(&["Effect", "Code", "Path", "Message"], rows)
}

/// Its changes, its events and what people did to it, as one list with the newest first.
fn timeline(
    detail: &DeviceDetail,
    log: &[AuditEntry],
    limit: usize,
    aborted: &AbortedReleases,
) -> Html {
    let mut moments = Vec::from_iter(detail.history.iter().map(|it| period(it, aborted)));
    moments.extend(detail.events.iter().map(event));
    moments.extend(log.iter().map(|it| (it.at, audit::moment(it))));
    moments.sort_by_key(|(at, _)| Reverse(*at));

    let now = time::now();
    let oldest = detail.history.last().map_or(now, |it| it.from);
    let from = oldest.clamp(time::after(now, DAY * -STRIP_DAYS), now);
    let body = html! {
        @if from < now {
            div.strip {
                (charts::strip(&detail.history, from, now))
                p.muted { (html::time(from)) span { "now" } }
            }
        }
        ol.timeline { @for (_, moment) in moments.iter().take(limit) { (moment) } }
        @if moments.len() >= limit {
            p.pager {
                @match limit {
                    MOMENTS_SHOWN => a.button href="?all=true" { "Show earlier ones" },
                    _ => span.muted { (html::render_message("Earlier ones are in `policyseal audit export`.")) },
                }
            }
        }
    };
    card("Timeline", html! {}, body)
}

fn period(period: &Period, aborted: &AbortedReleases) -> (Timestamp, Html) {
    let (warnings, causes): (Vec<_>, Vec<_>) =
        (period.findings.iter()).partition(|it| it.verdict == Verdict::Compliant);
    let render_finding = |finding: &Finding| {
        html! { p.muted { code { (text(&finding.path)) } " " (html::render_message(&finding.message)) } }
    };
    let said = html! {
        (html::verdict(period.verdict))
        @if period.verdict == Standing::Silent {
            " Nothing is known after " (html::time(period.last_seen))
        } @else {
            @if let Some(number) = period.release { " " (aborted.render_link(number)) }
            span.muted { " in " (period.group) }
            (parts::render_finding_codes(&period.causes, &period.warnings))
            @for finding in &causes { (render_finding(finding)) }
            @if !warnings.is_empty() {
                details {
                    summary.muted { (count(warnings.len() as u64, "warning")) }
                    @for finding in &warnings { (render_finding(finding)) }
                }
            }
        }
    };
    let tone = period.verdict.to_string();
    (period.from, parts::moment(period.from, &tone, said))
}

fn event(event: &Event) -> (Timestamp, Html) {
    let said = html! {
        strong { (text(&event.code)) } " " code { (text(&event.path)) }
        " " (parts::repair(event))
        p.muted { (html::render_message(&event.detail)) }
    };
    (
        event.detected,
        parts::moment(event.detected, "drifted", said),
    )
}
