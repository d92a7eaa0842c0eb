//! The small pieces that pages are made of.

use std::fmt::Display;

use jiff::{SignedDuration, Timestamp};
use maud::{Html, html};
use policyseal_shared::wire::{DriftDuration, Event};
use policyseal_shared::{DeviceId, Os};
use serde::Serialize;

use super::{DEVICES, RELEASES};
use crate::api::{FindingCodes, Standing};
use crate::html::{count, render_message, text};
use crate::time;

/// A repaired drift that may have lasted longer than this is shown as a warning.
const BRIEF_DRIFT: SignedDuration = SignedDuration::from_mins(10);

/// `path`, with those fields of `query` that say something.
pub fn address(path: &str, query: &impl Serialize) -> String {
    match serde_urlencoded::to_string(query).unwrap_or_default() {
        query if query.is_empty() => path.into(),
        query => format!("{path}?{query}"),
    }
}

/// The list of the devices that have one thing in common.
pub fn devices_with(field: &str, value: impl Display) -> String {
    address(DEVICES, &[(field, value.to_string())])
}

pub fn device_link(id: DeviceId, hostname: &str) -> Html {
    html! {
        a href={ (DEVICES) "/" (id) } {
            @if hostname.is_empty() { (id) } @else { bdi { (text(hostname)) } }
        }
    }
}

pub fn release_link(number: u64) -> Html {
    html! { a href={ (RELEASES) "/" (number) } { "Release " (number) } }
}

/// A filter that has no control of its own. The form shows it, and a cleared checkbox removes it.
pub fn render_extra_filter(name: &str, value: impl Display, label: &str) -> Html {
    html! {
        label.check { input type="checkbox" name=(name) value=(value.to_string()) checked; (text(label)) }
    }
}

pub fn card(title: &str, beside: Html, body: Html) -> Html {
    html! { section.card { header { h2 { (title) } (beside) } (body) } }
}

/// Stands where a list would, and says what to type next.
pub fn empty(title: &str, hint: &str, commands: &[&str]) -> Html {
    html! {
        div.empty {
            h2 { (title) }
            p.muted { (render_message(hint)) }
            @for it in commands { (command(it)) }
        }
    }
}

pub fn no_releases() -> Html {
    let commands = [
        "policyseal new policy",
        "policyseal publish policy -m 'First policy'",
    ];
    let hint = "Start a policy folder, then sign and publish it.";
    empty("Nothing is published yet", hint, &commands)
}

pub fn no_devices() -> Html {
    let commands = [
        "policyseal token create > token",
        "sudo policyseal-agent enroll --token-file token",
    ];
    let hint = "Create a token, then enrol a machine with it, by hand or from your MDM.";
    empty("No devices yet", hint, &commands)
}

pub fn command(command: &str) -> Html {
    html! { pre.command { code { (command) } } }
}

/// Names and values. Those with no value are left out.
pub fn facts<const N: usize>(facts: [(&str, Option<Html>); N]) -> Html {
    html! {
        dl.facts {
            @for (name, value) in facts {
                @if let Some(value) = value { div { dt { (name) } dd { (value) } } }
            }
        }
    }
}

/// `any` is the choice of none. A `chosen` value that is not among `values` is added.
pub fn select<T: Display + PartialEq>(
    name: &str,
    any: Option<&str>,
    chosen: Option<T>,
    values: impl IntoIterator<Item = T>,
    label: impl Fn(&T) -> String,
) -> Html {
    let values = Vec::from_iter(values);
    let stray = chosen.as_ref().filter(|it| !values.contains(it));
    let spoken = match name {
        "os" => "system",
        "days" => "period",
        "against" => "compare with",
        name => name,
    };
    html! {
        select name=(name) aria-label=(spoken) {
            @if let Some(any) = any { option value="" { (any) } }
            @for value in values.iter().chain(stray) {
                option value=(value.to_string()) selected[chosen.as_ref() == Some(value)] {
                    (text(&label(value)))
                }
            }
        }
    }
}

/// `first` and `next` are the addresses of those pages, if this is not the one and not the last.
pub fn pager(first: Option<String>, next: Option<String>) -> Html {
    html! {
        @if first.is_some() || next.is_some() {
            nav.pager aria-label="Pages" {
                @if let Some(first) = first { a.button href=(first) { "First page" } }
                @if let Some(next) = next { a.button rel="next" href=(next) { "Next page" } }
            }
        }
    }
}

/// "3 hours ago", with the time itself on hover.
pub fn ago(at: Timestamp) -> Html {
    let phrase = match time::now()
        .duration_since(at)
        .as_mins()
        .max(0)
        .unsigned_abs()
    {
        0 => "just now".into(),
        minutes @ ..60 => count(minutes, "minute") + " ago",
        minutes @ ..2880 => count(minutes / 60, "hour") + " ago",
        minutes => count(minutes / 1440, "day") + " ago",
    };
    html! { time datetime=(at) title=(time::show(at)) { (phrase) } }
}

pub fn system(os: &Os) -> String {
    match os {
        Os::Linux => "Linux",
        Os::Macos => "macOS",
        Os::Windows => "Windows",
    }
    .into()
}

pub fn meaning(verdict: Standing) -> &'static str {
    match verdict {
        Standing::Compliant => "The signed policy is installed and in force.",
        Standing::Pending => "It has not yet reported the policy of the group that it is now in.",
        Standing::Stale => "The policy is intact, but its signatures have expired.",
        Standing::Shadowed => {
            "The policy is installed, but something keeps it from being in force."
        }
        Standing::Drifted => "Files differ from the signed ones, and have not been repaired.",
        Standing::Untrusted => "The record of what was installed does not verify.",
        Standing::Unmanaged => "Enrolled, but no policy has been installed.",
        Standing::Silent => "No longer reporting: switched off, or the agent has stopped.",
        Standing::Revoked => "It keeps its last policy, and gets no updates.",
        Standing::AgedOut => "It was short-lived, and has stopped reporting.",
    }
}

/// The findings that keep a device from being compliant, then its warnings.
pub fn render_finding_codes(causes: &FindingCodes, warnings: &FindingCodes) -> Html {
    html! {
        @for code in causes.iter() { " " span.tag.unbroken { (code) } }
        @for code in warnings.iter() {
            " " a.badge.warn href=(devices_with("warning", code)) title="A warning" { (code) }
        }
    }
}

/// Whether a drift was repaired, and how long it may have lasted.
pub fn repair(event: &Event) -> Html {
    html! {
        @if let Some(duration) = event.get_drift_duration() {
            @let tone = match duration {
                DriftDuration::AtMost(it) if it < BRIEF_DRIFT => "good",
                DriftDuration::AtMost(_) | DriftDuration::Unknown => "warn",
                DriftDuration::Unrepaired => "bad",
            };
            span.badge.(tone) { (duration) }
        }
    }
}

/// One line of a timeline. `tone` is a class that gives it a colour.
pub fn moment(at: Timestamp, tone: &str, said: Html) -> Html {
    html! { li.(tone) { (crate::html::time(at)) span.dot {} div { (said) } } }
}
