//! The list of devices.

use std::collections::BTreeMap;

use axum::extract::State;
use axum::response::Response;
use clap::ValueEnum;
use maud::{Html, html};
use policyseal_shared::{Group, Os};

use super::aborted::AbortedReleases;
use super::frame::Shown;
use super::parts::{self, address, ago, device_link, select};
use super::visitor::{Asked, Visitor};
use super::{DEVICES, DEVICES_CSV, PAGE, Shared, download};
use crate::api::{DeviceQuery, DeviceRecord, Standing, WarningCount};
use crate::html::{self, count, number, text};
use crate::store::devices::{census, search, warnings};
use crate::time;

/// The values that the fleet has now, for the filters to offer.
struct FilterOptions {
    groups: Vec<Group>,
    releases: Vec<u64>,
    /// The number of devices with each code.
    warnings: BTreeMap<String, u64>,
}

pub async fn page(
    State(server): Shared,
    visitor: Visitor,
    Asked(mut query): Asked<DeviceQuery>,
) -> Shown {
    let db = &mut *server.store.read().await?;
    query.limit = Some(PAGE);
    let found = search::page(db, &query).await?;
    let options = FilterOptions {
        groups: census::count_by_group(db).await?.into_keys().collect(),
        releases: census::count_by_release(db).await?.into_keys().collect(),
        warnings: WarningCount::sum_by_code(&warnings::count(db, None).await?),
    };
    let aborted = AbortedReleases::load(db).await?;

    query.limit = None;
    let first = query.after.take().map(|_| address(DEVICES, &query));
    let after = |cursor| DeviceQuery {
        after: Some(cursor),
        ..query.clone()
    };
    let next = found.next.map(|it| address(DEVICES, &after(it)));
    let is_whole = first.is_none() && next.is_none();
    let total = match is_whole {
        true => Some(found.devices.len() as u64),
        false => census::count(db, &query).await?,
    };
    let content = html! {
        header.title {
            h1 { "Devices" }
            @if let Some(total) = total { p.muted { (count(total, "device")) } }
            a.button href=(address(DEVICES_CSV, &query)) download { "Download CSV" }
        }
        section.card {
            (filters(&query, &options, &aborted))
            @if !found.devices.is_empty() {
                (table(&found.devices, &aborted))
            } @else if options.groups.is_empty() && query == DeviceQuery::default() {
                (parts::no_devices())
            } @else {
                (parts::empty("No device matches",
                    "Search by part of a host name, serial number or group, by the first 8 digits of an id, or by a whole verdict, finding, system or release.", &[]))
            }
            (parts::pager(first, next))
        }
    };
    Ok(visitor.page(DEVICES, "Devices", content))
}

pub async fn csv(State(server): Shared, _: Visitor, Asked(query): Asked<DeviceQuery>) -> Response {
    download::csv("devices", query, move |query| {
        let server = server.clone();
        async move {
            let page = search::page(&mut *server.store.read().await?, &query).await?;
            let next = page.next.map(|cursor| DeviceQuery {
                after: Some(cursor),
                ..query
            });
            Ok((page.devices, next))
        }
    })
}

pub fn table(devices: &[DeviceRecord], aborted: &AbortedReleases) -> Html {
    let header = [
        "Host name",
        "Verdict and findings",
        "Group",
        "System",
        "Holds",
        "Serial number",
        "Last seen",
    ];
    let rows = html! {
        @for device in devices {
            tr {
                td.hostname { strong { (device_link(device.id, &device.hostname)) } }
                td.badges {
                    (html::verdict(device.verdict))
                    @if device.failure.is_some() { " " span.badge.bad { "failing" } }
                    (parts::render_finding_codes(&device.causes, &device.warnings))
                }
                td.unbroken { (device.group) }
                td { (parts::system(&device.os)) }
                td.unbroken { @if let Some(number) = device.release { (aborted.render_link(number)) } }
                td.muted { code { (text(device.serial.as_deref().unwrap_or_default())) } }
                td.muted { (ago(device.last_seen)) }
            }
        }
    };
    html::table(&header, rows)
}

fn filters(query: &DeviceQuery, options: &FilterOptions, aborted: &AbortedReleases) -> Html {
    let (groups, warnings) = (&options.groups, &options.warnings);
    let releases = options
        .releases
        .iter()
        .copied()
        .rev()
        .filter(|&number| number > 0);
    let verdicts = Standing::value_variants().iter().copied();
    let switches = [
        ("failing", query.failing, "Failing"),
        ("warnings", query.warnings, "With warnings"),
        ("review", query.review, "Shared serial"),
        ("all", query.all, "With revoked"),
    ];
    html! {
        form.row.filters data-filters autocomplete="off" role="search" action=(DEVICES) {
            input type="search" name="search" value=[query.search.as_deref()] aria-label="Search"
                aria-keyshortcuts="/" placeholder="Name, serial number or id";
            (select("verdict", Some("All verdicts"), query.verdict, verdicts, ToString::to_string))
            (select("group", Some("All groups"), query.group.as_ref(), groups, ToString::to_string))
            (select("os", Some("All systems"), query.os, Os::ALL, parts::system))
            (select("release", Some("All releases"), query.release, releases, |&it| format!("Release {}", aborted.format_number(it))))
            @if !warnings.is_empty() || query.warning.is_some() {
                (select("warning", Some("Filter by warning"), query.warning.as_ref(), warnings.keys(), |&code| {
                    format!("{code} ({})", number(warnings.get(code).copied().unwrap_or(0)))
                }))
            }
            div.row.switches {
                @for (name, is_on, label) in switches {
                    label.check { input type="checkbox" name=(name) value="true" checked[is_on]; (label) }
                }
            }
            @for (name, label, at) in [("at", "As of", query.at), ("seen_before", "Last seen before", query.seen_before)] {
                @if let Some(at) = at { (parts::render_extra_filter(name, at, &format!("{label} {}", time::show(at)))) }
            }
            @if let Some(version) = &query.agent_version {
                (parts::render_extra_filter("agent_version", version, &format!("Agent {version}")))
            }
            button.apply { "Search" }
            @if *query != DeviceQuery::default() { a href=(DEVICES) { "Clear" } }
        }
    }
}
