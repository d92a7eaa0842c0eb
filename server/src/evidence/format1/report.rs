//! The parts of `report.html` that are particular to format 1.

use maud::{Html, html};

use super::diff::render_html;
use crate::api::{AuditEntry, Standing};
use crate::evidence::examine::fleet::Fleet;
use crate::evidence::report::{Facts, Template, access, changes, fleet, reliance, rest};
use crate::html::{count, number, table, text, time, verdict};
use crate::spreadsheet::cell;

pub const TEMPLATE: Template = Template {
    styles: &[include_str!("style.css")],
    sections: &[
        ("Changes to the policy", changes::releases),
        ("Exceptions", changes::exceptions),
        ("Devices", render_devices),
        ("Drift and repair", render_events),
        ("Keys, users and tokens", access),
        ("What this rests on", reliance::words),
        ("Controls", reliance::controls),
        ("Contents", reliance::contents),
    ],
    render_appendix,
};

fn render_devices(facts @ Facts { fleet, .. }: &Facts) -> Html {
    let lagging = html! {
        @for it in &fleet.lagging { tr {
            td { (text(&it.hostname)) }
            td { (text(&it.serial)) }
            td { (it.state.group) }
            td { (cell(it.state.release)) }
            td { (verdict(it.state.verdict)) }
            td { @match it.last_seen().or(it.since) { Some(since) => (time(since)), None => "before the period" } }
        } }
    };
    let not_compliant = fleet.count(|it| it != Standing::Compliant && !it.has_ended());
    html! {
        (fleet::render_counts(facts, &Fleet::VERDICTS[..7]))
        @if not_compliant > 0 {
            h3 { "Not compliant at the end of the period" }
            (table(&["Host name", "Serial", "Group", "Release", "Verdict", "Since"], lagging))
            (rest(fleet.lagging.len(), not_compliant, "devices"))
        }
    }
}

fn render_events(Facts { fleet, .. }: &Facts) -> Html {
    let rows = html! {
        @for it in fleet.incidents.iter().rev() { tr {
            td { (time(it.detected)) }
            td { (text(&it.hostname)) }
            td { (text(&it.code)) }
            td { code { (text(&it.path)) } }
            td { @match it.repaired {
                Some(repaired) => (format_duration(repaired.duration_since(it.detected).as_secs())),
                None => span.muted { "–" },
            } }
        } }
    };
    html! {
        p {
            "The agent undoes a change to a managed file, and reports that it did. In "
            (count(fleet.reports, "signed report")) ", devices told of " (count(fleet.events, "event"))
            @if fleet.repaired > 0 {
                ". They repaired " (number(fleet.repaired)) ", each within "
                (format_duration(fleet.slowest_repair_seconds)) " of noticing it"
            }
            "."
        }
        @if fleet.events > 0 {
            (table(&["Detected", "Host name", "Event", "Path", "Repaired within"], rows))
            (rest(fleet.incidents.len(), fleet.events, "events"))
        }
    }
}

/// `seconds` is rounded down, so this is the next whole unit.
fn format_duration(seconds: i64) -> String {
    match seconds.max(0).unsigned_abs() {
        seconds @ ..120 => format!("{} s", seconds + 1),
        seconds @ ..7_200 => format!("{} min", seconds / 60 + 1),
        seconds => format!("{} h", number(seconds / 3_600 + 1)),
    }
}

fn render_appendix(facts: &Facts) -> Html {
    html! {
        @for landed in facts.published() {
            @let release = &landed.release;
            @let number = release.number.to_string();
            "\n" article {
                h3 { "Release " (number) " " (changes::marks(facts, landed)) }
                p.message { (text(&release.message)) }
                p.muted {
                    (time(landed.published)) ", log entry " (landed.entry) ". By " (text(&release.author))
                    @if landed.signers.len() > 1 { ", approved by " (changes::approvers(landed)) } "."
                    @if let Some(commit) = &release.commit { " Commit " code { (text(commit)) } "." }
                    @for step in facts.log.rollout_steps.iter().filter(|it| it.subject == number) {
                        br; (render_rollout_step(step))
                    }
                }
                @if let Some(it) = &landed.diff {
                    (render_html(&it.comparison.diff))
                    @if !it.is_whole { p.muted { "Shortened. See " code { "diffs/" (number) ".txt" } "." } }
                }
            }
        }
    }
}

fn render_rollout_step(entry: &AuditEntry) -> Html {
    let field = |name| entry.detail.get(name).filter(|it| !it.is_null());
    let verb = entry.action.rsplit('.').next().unwrap_or_default();
    html! {
        (time(entry.at)) ": rollout " (text(verb))
        @if let Some(percent) = field("percent") { " at " (text(&percent.to_string())) "%" }
        ", by " (text(&entry.actor))
        @if let Some(reason) = field("reason").and_then(|it| it.as_str()) { " (" (text(reason)) ")" }
        "."
    }
}
