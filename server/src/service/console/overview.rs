//! The first page: how the fleet stands, how it got there, and what to do about it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use axum::extract::State;
use maud::{Html, html};
use policyseal_shared::wire::Event;
use policyseal_shared::{DeviceId, Group, Os};
use serde::Deserialize;

use super::aborted::AbortedReleases;
use super::charts::{self, Tally};
use super::frame::Shown;
use super::parts::{self, card, devices_with, select};
use super::visitor::{Asked, Visitor};
use super::{DEVICES, HOME, RELEASES, Shared, attention, rollout};
use crate::api::{Day, Standing, StatusQuery, TrendQuery};
use crate::html::{self, count, number, text};
use crate::service::rollout::status;
use crate::store::devices::{census, history};
use crate::time;

const PERIODS: [u16; 4] = [7, 30, 90, 365];
const GROUPS_SHOWN: usize = 8;
const RELEASES_SHOWN: usize = 2;
const EVENTS_SHOWN: usize = 6;

/// Narrows the chart of the past.
#[derive(Deserialize)]
pub struct Scope {
    days: Option<u16>,
    group: Option<Group>,
    os: Option<Os>,
}

pub async fn page(State(server): Shared, visitor: Visitor, Asked(scope): Asked<Scope>) -> Shown {
    let status = match visitor.current.publication {
        Some(_) => Some(status(&server, StatusQuery::default()).await?),
        None => None,
    };
    let db = &mut *server.store.read().await?;
    let (mut all, mut groups, mut systems) = Default::default();
    for count in census::counts(db, None).await? {
        let (verdict, devices) = (count.verdict, count.devices);
        Tally::add(&mut all, verdict, devices);
        Tally::add(entry(&mut groups, count.group), verdict, devices);
        Tally::add(entry(&mut systems, count.os), verdict, devices);
    }
    let query = TrendQuery {
        days: scope.days.unwrap_or(30).clamp(2, 731),
        group: scope.group,
        os: scope.os,
    };
    let days = census::trend(db, &query, time::now()).await?;
    let releases = census::count_by_release(db).await?;
    let events = history::latest_events(db, EVENTS_SHOWN).await?;
    let aborted = AbortedReleases::load(db).await?;
    let mut aborted_holders = releases.clone();
    aborted_holders.retain(|&number, &mut devices| devices > 0 && aborted.contains(number));
    let attention = attention::card(
        db,
        &visitor.current,
        status.as_ref(),
        &all,
        &aborted_holders,
    )
    .await?;

    let has_devices = all.total() > 0;
    let content = html! {
        header.title {
            h1 { "Overview" }
            p.muted id="as-of" data-live { "As of " (html::time(time::now())) }
        }
        div.grid {
            @if has_devices {
                div.narrow id="now" data-live { (now(&all)) }
                div.wide { (past(&query, &days, groups.keys())) }
            } @else {
                div.whole id="now" data-live { section.card {
                    @if status.is_some() { (parts::no_devices()) } @else { (parts::no_releases()) }
                } }
            }
            @if let Some(status) = &status {
                div.half id="rollout" data-live { (rollout::card(&visitor, status)) }
            }
            @if status.is_some() || has_devices {
                div.half id="attention" data-live { (attention) }
            }
            @if has_devices {
                div.half id="groups" data-live { (by_group(groups)) }
                div.half.stack id="systems" data-live { (by_system(&systems)) (by_release(&releases, &aborted)) }
            }
            @if !events.is_empty() { div.whole id="events" data-live { (latest(events)) } }
        }
    };
    Ok(visitor.page(HOME, "Overview", content))
}

fn entry<K: Ord>(tallies: &mut BTreeMap<K, Tally>, key: K) -> &mut Tally {
    tallies.entry(key).or_default()
}

fn now(all: &Tally) -> Html {
    let body = html! {
        div.now {
            (charts::ring(all))
            ul.legend {
                @for (&verdict, &devices) in &all.0 {
                    li { a.(verdict) href=(devices_with("verdict", verdict)) title=(parts::meaning(verdict)) {
                        span.dot {} span.sentence { (verdict) } " " strong { (number(devices)) }
                    } }
                }
            }
        }
    };
    let total = html! { a href=(DEVICES) { (count(all.total(), "device")) } };
    card("Compliance now", total, body)
}

fn past<'a>(query: &'a TrendQuery, days: &[Day], groups: impl Iterator<Item = &'a Group>) -> Html {
    let controls = html! {
        form.row data-filters autocomplete="off" action=(HOME) {
            (select("group", Some("All groups"), query.group.as_ref(), groups, ToString::to_string))
            (select("os", Some("All systems"), query.os, Os::ALL, parts::system))
            (select("days", None, Some(query.days), PERIODS, |days| format!("{days} days")))
            button.apply { "Show" }
        }
    };
    let chart = html! { div.plot { (charts::trend(days)) } };
    card("Over time", controls, chart)
}

fn by_group(groups: BTreeMap<Group, Tally>) -> Html {
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, tally)| tally.permille());
    let (first, rest) = groups.split_at(groups.len().min(GROUPS_SHOWN));
    let rows = |groups: &[(Group, Tally)]| {
        html! { ul.shares {
            @for (group, tally) in groups {
                (share(group.as_str(), &devices_with("group", group), tally))
            }
        } }
    };
    let body = html! {
        (rows(first))
        @if !rest.is_empty() {
            details { summary { (count(rest.len() as u64, "more group")) } (rows(rest)) }
        }
    };
    let order = html! { span.muted { "Least compliant first" } };
    card("By group", order, body)
}

fn by_system(systems: &BTreeMap<Os, Tally>) -> Html {
    let body = html! { ul.shares {
        @for (os, tally) in systems { (share(&parts::system(os), &devices_with("os", os), tally)) }
    } };
    card("By system", html! {}, body)
}

fn by_release(releases: &BTreeMap<u64, u64>, aborted: &AbortedReleases) -> Html {
    let total = releases.values().sum();
    let row = |name: Html, devices| {
        html! { li { (name) (charts::progress(devices, 0, total)) span {} strong { (number(devices)) } } }
    };
    let newest = Vec::from_iter(releases.range(1..).rev().take(RELEASES_SHOWN));
    let others = total - newest.iter().map(|(_, devices)| **devices).sum::<u64>();
    let body = html! { ul.shares {
        @for (release, &devices) in newest {
            (row(html! { a href=(devices_with("release", release)) { "Release " (aborted.format_number(*release)) } }, devices))
        }
        @if others > 0 { (row(html! { a href=(RELEASES) { "Older, or none" } }, others)) }
    } };
    card("By release", html! {}, body)
}

/// Tampering that was repaired changes no verdict, so nothing else here would show it.
fn latest(mut events: Vec<(DeviceId, String, Event)>) -> Html {
    events.sort_by_key(|(_, _, event)| Reverse(event.detected));
    let rows = html! {
        @for (id, hostname, event) in &events {
            tr {
                td.unbroken { strong.clipped { (parts::device_link(*id, hostname)) } }
                td.unbroken title=(text(&event.detail)) { span.clipped { (text(&event.code)) } }
                td.detail { code { (text(&event.path)) } }
                td { (parts::repair(event)) }
                td.muted { (parts::ago(event.detected)) }
            }
        }
    };
    let table = html::table(&["Device", "Event", "Path", "Outcome", "When"], rows);
    card("Latest tampering and other events", html! {}, table)
}

fn share(name: &str, address: &str, tally: &Tally) -> Html {
    html! {
        li {
            a href=(address) { (name) }
            (charts::bar(tally))
            span.muted { (number(tally.of(Standing::Compliant))) " of " (number(tally.total())) }
            strong { (tally.compliance()) }
        }
    }
}
