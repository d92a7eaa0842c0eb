//! Releases: who made and approved each, and what it changed.

use std::collections::BTreeMap;

use anyhow::Result;
use axum::extract::{Path, State};
use maud::{Html, html};
use policyseal_shared::trust::Release;
use serde::Deserialize;

use super::aborted::AbortedReleases;
use super::frame::Shown;
use super::parts::{self, address, ago, card, devices_with, release_link, select};
use super::visitor::{Asked, Visitor};
use super::{RELEASES, Shared, audit, rollout};
use crate::api::{AuditQuery, Phase, ReleaseEntry};
use crate::baseline;
use crate::diff::Detail;
use crate::html::{self, count, number, text};
use crate::service::comparison::{compare_tables, compare_with_baseline};
use crate::service::fleet::Current;
use crate::service::problem::{Problem, Reply};
use crate::signing::Charter;
use crate::store::devices::census;
use crate::store::{self, Db, blobs, releases};

/// Fewer than other lists show, since each one's signatures are checked.
const PAGE: usize = 25;

pub struct Signed {
    pub release: Release,
    /// Those besides its author whose signatures it bears.
    approvers: Vec<String>,
    is_aborted: bool,
}

#[derive(Deserialize)]
pub struct Older {
    before: Option<u64>,
}

#[derive(Deserialize)]
pub struct Comparison {
    against: Option<u64>,
    #[serde(default)]
    full: bool,
}

pub async fn list(State(server): Shared, visitor: Visitor, Asked(older): Asked<Older>) -> Shown {
    let db = &mut *server.store.read().await?;
    let mut index = releases::list(db).await?;
    index.retain(|entry| older.before.is_none_or(|it| entry.number < it));
    let (mut shown, aborted) = (Vec::new(), AbortedReleases::load(db).await?);
    for entry in index.iter().take(PAGE) {
        shown.push(Signed::load(db, &visitor.current, entry, &aborted).await?);
    }
    let holders = census::count_by_release(db).await?;

    let rows = html! {
        @for signed in &shown {
            @let release = &signed.release;
            tr {
                td.unbroken { strong { (release_link(release.number)) } }
                td {
                    (html::render_message(release.message.lines().next().unwrap_or_default()))
                    (signed.render_badges(&visitor.current))
                }
                td data-label="By" { (text(&release.author)) }
                td data-label="Approved by" { (signed.approvers()) }
                td data-label="Devices" { (held_by(&holders, release.number)) }
                td.muted { (ago(release.created)) }
            }
        }
    };
    let header = [
        "Release",
        "Message",
        "Author",
        "Approved by",
        "Devices now",
        "Created",
    ];
    let last = shown.last().filter(|_| index.len() > PAGE);
    let next = last.map(|it| address(RELEASES, &[("before", it.release.number)]));
    let content = html! {
        header.title { h1 { "Releases" } }
        section.card {
            @if visitor.current.release().is_none() { (parts::no_releases()) } @else { (html::table(&header, rows)) }
            (parts::pager(older.before.map(|_| RELEASES.into()), next))
        }
    };
    Ok(visitor.page(RELEASES, "Releases", content))
}

pub async fn page(
    State(server): Shared,
    visitor: Visitor,
    Path(name): Path<String>,
    Asked(comparison): Asked<Comparison>,
) -> Shown {
    let mut db = server.store.read().await?;
    let index = releases::list(&mut db).await?;
    let signed = Signed::find(&mut db, &visitor.current, &index, &name).await?;
    let release = &signed.release;
    let detail = if comparison.full {
        Detail::Full
    } else {
        Detail::Summary
    };
    let changes = match comparison.against {
        Some(number) => {
            let targets = entry(&index, &number.to_string())?.sha256;
            let earlier = Release::parse_targets(&blobs::get_one(&mut db, targets).await?)?;
            baseline::Comparison {
                diff: compare_tables(&mut db, &earlier.bundles, &release.bundles, detail).await?,
                compared_with: Some(number),
                ..Default::default()
            }
        }
        None => compare_with_baseline(&mut db, release, detail).await?,
    };
    let about_it = AuditQuery {
        subject: Some(release.number.to_string()),
        ..AuditQuery::default()
    };
    let mut log = store::audit::page(&mut db, &about_it).await?.entries;
    log.retain(|entry| matches!(entry.noun(), "release" | "rollout"));
    // The Exceptions card lists these.
    log.retain(|entry| entry.action != "release.exception");
    let aborted = AbortedReleases::load(&mut db).await?;
    let holders = census::count_by_release(&mut db).await?;
    drop(db);

    let others = index.iter().map(|it| it.number);
    let others = others.filter(|&it| it != release.number);
    let controls = html! {
        form.row data-filters autocomplete="off" {
            label.check { input type="checkbox" name="full" value="true" checked[comparison.full]; "Every line" }
            @if index.len() > 1 {
                (select("against", Some("Against what devices held"), comparison.against, others, |&it| {
                    format!("Against release {}", aborted.format_number(it))
                }))
            }
            button.apply { "Show" }
        }
    };
    let changes = html! {
        div.padded {
            @if changes.diff.loosens {
                div.notice.warn { strong { "This loosens the policy" } p { "Users, or the model, may do something that they could not before." } }
            }
            (html::render_comparison(&changes))
        }
    };
    let content = html! {
        (signed.heading(&visitor.current, false))
        div.stack {
            section.card { p.message { (html::render_message(&release.message)) } (signed.facts(&holders)) }
            (card("Changes", controls, changes))
            @if !release.exceptions.is_empty() { (card("Exceptions", html! {}, exceptions(release))) }
            (card("Timeline", html! {}, html! { ol.timeline { @for it in &log { (audit::moment(it)) } } }))
        }
    };
    Ok(visitor.page(RELEASES, &format!("Release {}", release.number), content))
}

impl Signed {
    pub async fn find(
        db: Db<'_>,
        current: &Current,
        index: &[ReleaseEntry],
        name: &str,
    ) -> Reply<Self> {
        let aborted = AbortedReleases::load(db).await?;
        Ok(Self::load(db, current, entry(index, name)?, &aborted).await?)
    }

    async fn load(
        db: Db<'_>,
        current: &Current,
        entry: &ReleaseEntry,
        aborted: &AbortedReleases,
    ) -> Result<Self> {
        let mut targets = blobs::get_one(db, entry.sha256).await?;
        let release = Release::parse_targets(&targets)?;
        if let Some(first) = release.first_signed {
            targets = blobs::get_one(db, first).await?;
        }
        let mut approvers = Charter::signers(&current.roots, &targets)?;
        approvers.retain(|name| *name != release.author);
        Ok(Self {
            release,
            approvers,
            is_aborted: aborted.contains(entry.number),
        })
    }

    pub fn heading(&self, current: &Current, shows_files: bool) -> Html {
        let number = self.release.number;
        html! {
            header.title {
                a.crumb href=(RELEASES) { "Releases" }
                h1 { "Release " (number) }
                span { (self.render_badges(current)) }
                nav.tabs aria-label="Views" {
                    a href={ (RELEASES) "/" (number) } aria-current=[(!shows_files).then_some("page")] { "Changes" }
                    a href={ (RELEASES) "/" (number) "/files" } aria-current=[shows_files.then_some("page")] { "Files" }
                }
            }
        }
    }

    fn render_badges(&self, current: &Current) -> Html {
        let release = &self.release;
        let live = current.rollout().filter(|it| it.release == release.number);
        let phase = self
            .is_aborted
            .then_some(Phase::Aborted)
            .or(live.map(|it| it.state));
        let fallback = current
            .release()
            .and_then(|it| it.release().fallback.as_ref());
        html! {
            @if let Some(phase) = phase { " " (rollout::phase(phase)) }
            @if fallback.is_some_and(|it| it.number == release.number) { " " span.badge.plain { "fallback" } }
            @if let Some(number) = release.rollback_to { " " span.badge.warn { "rollback to " (number) } }
            @if !release.exceptions.is_empty() {
                " " span.badge.warn { (count(release.exceptions.len() as u64, "exception")) }
            }
        }
    }

    fn approvers(&self) -> Html {
        match self.approvers.is_empty() {
            true => html! { span.muted { "nobody else" } },
            false => text(&self.approvers.join(", ")),
        }
    }

    fn facts(&self, holders: &BTreeMap<u64, u64>) -> Html {
        let release = &self.release;
        let (commit, fallback) = (release.commit.as_deref(), release.fallback.as_ref());
        parts::facts([
            ("Author", Some(text(&release.author))),
            ("Approved by", Some(self.approvers())),
            ("Tests", Some(text(&release.describe_tests()))),
            ("Created", Some(html::time(release.created))),
            ("Commit", commit.map(|it| html! { code { (text(it)) } })),
            ("Content of", release.rollback_to.map(release_link)),
            ("Fallback", fallback.map(|it| release_link(it.number))),
            ("Devices now", Some(held_by(holders, release.number))),
        ])
    }
}

fn entry<'a>(index: &'a [ReleaseEntry], name: &str) -> Reply<&'a ReleaseEntry> {
    let found = index.iter().find(|it| name.parse() == Ok(it.number));
    found.ok_or_else(|| Problem::not_found(format!("there is no release {name}")))
}

fn held_by(holders: &BTreeMap<u64, u64>, release: u64) -> Html {
    match holders.get(&release) {
        Some(&devices) => html! { a href=(devices_with("release", release)) { (number(devices)) } },
        None => html! { span.muted { "0" } },
    }
}

fn exceptions(release: &Release) -> Html {
    let rows = html! {
        @for it in &release.exceptions {
            tr { td { code { (text(&it.code)) } } td { code { (text(&it.at)) } } td { (html::render_message(&it.reason)) } }
        }
    };
    html::table(&["Finding", "At", "Reason"], rows)
}
