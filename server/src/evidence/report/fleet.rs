use maud::{Html, html};

use super::{Facts, rest};
use crate::api::Standing;
use crate::evidence::examine::episodes::{Condition, Episode, EpisodeList};
use crate::evidence::examine::fleet::Fleet;
use crate::html::{count, number, render_message, table, text, time, verdict};
use crate::spreadsheet::cell;

pub fn devices(facts: &Facts) -> Html {
    let episodes = &facts.fleet.episodes;
    let warning_counts = html! {
        @for (code, [during, at_end]) in &episodes.warned_devices { tr {
            td { code { (text(code)) } } td { (number(during.count)) } td { (number(at_end.count)) }
        } }
    };
    html! {
        (render_counts(facts, &Standing::ENROLLED))
        (render_episodes("Not compliant at the end of the period", &episodes.ongoing, "noncompliance"))
        (render_episodes("Not compliant earlier in the period", &episodes.ended, "noncompliance"))
        @if episodes.routine_count > 0 {
            p.muted {
                "Not listed: " (count(episodes.routine_count, "wait")) " of up to an hour for the first report after an enrolment or a move. See "
                code { "tables/noncompliance.csv" } "."
            }
        }
        @if !episodes.warned_devices.is_empty() {
            h3 { "Warnings" }
            p { "A warning does not change a device's verdict." }
            div.counts { (table(&["Warning", "Devices in the period", "At the end"], warning_counts)) }
            (render_episodes("Devices with a warning", &episodes.warnings, "warnings"))
        }
    }
}

fn render_episodes(heading: &str, list: &EpisodeList, table_name: &str) -> Html {
    let rows = html! { @for episode in &list.episodes { (render_episode(episode)) } };
    html! {
        @if list.total_count > 0 {
            h3 { (heading) }
            div.records { (table(&["Device", "Group", "State", "Dates", "Cause"], rows)) }
            (rest(list.episodes.len(), list.total_count, table_name))
        }
    }
}

fn render_episode(episode: &Episode) -> Html {
    html! { tr {
        td { strong { (text(&episode.hostname)) } br; span.muted { (text(&episode.serial)) } }
        td { (episode.group) }
        td { @match &episode.condition {
            Condition::Verdict(standing) => (verdict(*standing)),
            Condition::Warning(_) => span.badge.warn { "warning" },
        } }
        td.dates {
            "from " @match episode.from { Some(from) => (time(from)), None => "before the period" }
            @if let Some(until) = episode.until { br; "to " (time(until)) }
            @if let (Some(next), &Condition::Verdict(current)) = (episode.next_verdict, &episode.condition) {
                br; span.muted { "then " @if next == current { "moved" } @else { (next) } }
            }
        }
        td { @for cause in &episode.causes { p {
            @if !cause.code.is_empty() { strong { (text(&cause.code)) } " " }
            @if !cause.path.is_empty() { code { (text(&cause.path)) } ": " }
            (render_message(&cause.message))
        } } }
    } }
}

/// The devices with each of `verdicts`, by day and by group.
pub fn render_counts(Facts { fleet, .. }: &Facts, verdicts: &[Standing]) -> Html {
    if fleet.groups.is_empty() {
        return html! { p.muted { "No device was enrolled during the period." } };
    }
    let groups = html! {
        @for (group, counts) in &fleet.groups { tr {
            td { (group) }
            @for it in verdicts {
                @match counts.get(it) { Some(&count) => td { (number(count)) }, None => td.muted { "0" } }
            }
        } }
        tr.total {
            td { "All" }
            @for &verdict in verdicts { td { (number(fleet.count(|it| it == verdict))) } }
        }
    };
    let capitalize = |verdict: &Standing| {
        let name = verdict.to_string();
        let (initial, rest) = name.split_at(1);
        initial.to_uppercase() + rest
    };
    let names = Vec::from_iter(verdicts.iter().map(capitalize));
    let header = Vec::from_iter(
        ["Group"]
            .into_iter()
            .chain(names.iter().map(String::as_str)),
    );
    html! {
        h3 { "At the end of each day" }
        (chart(fleet))
        h3 { "At the end of the period" }
        div.counts { (table(&header, groups)) }
        p.muted {
            @if verdicts.contains(&Standing::Pending) { "Pending: it has not yet reported the policy of the group that it was moved to. " }
            "Stale: the policy is intact, but its signatures have expired. Shadowed: intact, but something overrides it. "
            "Drifted: a file differs. Untrusted: its receipt does not verify. Unmanaged: it has reported no policy. "
            "Silent: it has stopped checking in, so nothing is known. "
            "Not counted: " (count(fleet.count(Standing::has_ended), "device")) " revoked or aged out during the period."
        }
        @if fleet.unreleased > 0 {
            aside.warn {
                (count(fleet.unreleased, "device")) " reported files that are not those of the release that it named. See "
                code { "manifest_released" } " in " code { "tables/devices.csv" } "."
            }
        }
    }
}

pub fn events(Facts { fleet, .. }: &Facts) -> Html {
    let rows = html! {
        @for it in fleet.incidents.iter().rev() { tr {
            td { strong { (text(&it.hostname)) } }
            td { (time(it.detected)) }
            td { (text(&it.code)) " " code { (text(&it.path)) } }
            td { @if it.is_unrepaired { span.badge.bad { (it.outcome) } } @else { (it.outcome) } }
        } }
    };
    html! {
        p {
            "The agent undoes a change to a managed file, and reports that it did. In "
            (count(fleet.reports, "signed report")) ", devices told of " (count(fleet.events, "event")) "."
            @if fleet.repaired > 0 {
                " They made " (count(fleet.repaired, "repair")) ". A file may have been changed at any time after the agent last found it intact."
            }
        }
        @if fleet.unrepaired > 0 {
            aside.warn { (count(fleet.unrepaired, "change")) " could not be repaired on detection. A later repair is an event of its own." }
        }
        @if fleet.events > 0 {
            div.records { (table(&["Device", "Detected", "Event", "Outcome"], rows)) }
            (rest(fleet.incidents.len(), fleet.events, "events"))
        }
    }
}

/// A column for each day, in units of days and devices. Labels are outside it, so that it can stretch.
fn chart(fleet: &Fleet) -> Html {
    let days = Vec::from_iter(fleet.days());
    let totals = days.iter().map(|(_, counts)| counts.iter().sum::<u64>());
    let most = totals.max().unwrap_or(0).max(1);
    let outline = |bands: usize| {
        let step = |(_, counts): &(_, [u64; 8])| {
            format!("V{}h1", most - counts.iter().take(bands).sum::<u64>())
        };
        format!(
            "M0 {most}{}V{most}z",
            String::from_iter(days.iter().map(step))
        )
    };
    let occurs = |(band, _): &(usize, _)| days.iter().any(|(_, it)| it.get(*band) > Some(&0));
    let bands = Vec::from_iter(Fleet::VERDICTS.into_iter().enumerate().filter(occurs));
    html! {
        figure {
            p.muted { (count(most, "device")) }
            svg viewBox={ "0 0 " (days.len()) " " (most) } preserveAspectRatio="none" role="img"
                aria-label="Devices by verdict at the end of each day, as in tables/days.csv" {
                @for (band, verdict) in bands.iter().rev() { path.(verdict) d=(outline(band + 1)) {} }
            }
            figcaption {
                span.muted { (cell(days.first().map(|it| it.0))) }
                span { @for (_, it) in &bands { (verdict(*it)) " " } }
                span.muted { (cell(days.last().map(|it| it.0))) }
            }
        }
    }
}
