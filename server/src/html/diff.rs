//! A release's changes in meaning.

use maud::{Html, html};
use policyseal_shared::{BundlePath, Group};

use super::{advisory, count, render_message, text};
use crate::baseline::Comparison;
use crate::diff::{Change, Diff, Kind, Section};

pub fn render_comparison(comparison: &Comparison) -> Html {
    html! {
        @for sentence in comparison.list_warnings() { div.notice.warn { strong { (text(&sentence)) } } }
        @if let Some(sentence) = comparison.describe_baseline() { p.muted { (sentence) } }
        @for (heading, changes) in comparison.list_diffs() {
            @if let Some(heading) = heading { p { strong { (heading) } } }
            @if comparison.diff.changed && changes.sections.is_empty() {
                p.muted { "No file changes." }
            } @else {
                (diff(changes))
            }
        }
    }
}

pub fn diff(diff: &Diff) -> Html {
    html! {
        @if diff.sections.is_empty() { p.muted { "No device's policy changes." } }
        @for it in &diff.sections { (section(it)) }
    }
}

fn section(section: &Section) -> Html {
    let note = match section.kind {
        Kind::Added if section.groups.contains(&Group::default()) => "new",
        Kind::Added if section.changes.is_empty() => "new, and the same as default",
        Kind::Added => "new, and different from default in",
        Kind::Removed => "removed",
        Kind::Changed => "",
    };
    html! {
        section.diff {
            header {
                span.muted { @if section.groups.len() == 1 { "Group" } @else { "Groups" } }
                @for group in &section.groups { " " strong.tag { (group) } }
                " " span.muted { (note) }
                @if let Some(devices) = section.devices {
                    " " span.muted { (count(devices as u64, "device")) }
                }
            }
            ul { @for it in &section.changes { (change(it)) } }
        }
    }
}

fn change(change: &Change) -> Html {
    let (sign, kind) = match change.kind {
        Kind::Added => ("+", "added"),
        Kind::Removed => ("−", "removed"),
        Kind::Changed => ("~", "changed"),
    };
    html! {
        li.(kind) {
            span.sign role="img" aria-label=(kind) { (sign) }
            div {
                code { (text(&change.summary())) }
                @if let Ok(path) = change.file.parse::<BundlePath>() { (advisory(path.client())) }
                @if change.loosens { " " span.badge.warn { "loosens" } }
                @if let Some(effect) = &change.effect { p.muted { (render_message(effect)) } }
                @if !change.lines.is_empty() {
                    pre { @for it in &change.lines { (line(it)) } }
                }
            }
        }
    }
}

fn line(line: &str) -> Html {
    html! {
        @match line.chars().next() {
            Some('+') => ins { (text(line)) "\n" },
            Some('-') => del { (text(line)) "\n" },
            Some(' ') => span { (text(line)) "\n" },
            _ => span.muted { (text(line)) "\n" },
        }
    }
}
