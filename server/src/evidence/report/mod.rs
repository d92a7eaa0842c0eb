//! The report: one page with no script, which loads nothing and prints well.
//!
//! Format 1 shares some of these functions, and their output for it must not change.

mod actions;
pub mod changes;
pub mod fleet;
pub mod reliance;

use std::collections::BTreeMap;

use maud::{DOCTYPE, Html, html};

pub use self::changes::{Abridged, abridged};
use super::examine::fleet::Fleet;
use super::examine::log::{Grant, Log};
use super::examine::releases::Landed;
use super::examine::sealed::Trusted;
use super::{Finding, format1};
use crate::api::Standing;
use crate::html::{STYLE, count, number, table, text, time};

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";
/// Of each register. Its table has them all.
const GRANTS_SHOWN: usize = 100;

pub struct Facts<'a> {
    pub trusted: &'a Trusted,
    pub releases: &'a [Landed],
    pub log: &'a Log,
    pub fleet: &'a Fleet,
    pub rows: &'a BTreeMap<String, u64>,
    pub findings: &'a [Finding],
}

type Section = (&'static str, fn(&Facts) -> Html);

/// What differs between the formats' pages.
pub struct Template {
    pub styles: &'static [&'static str],
    /// The table of controls refers to these by number.
    pub sections: &'static [Section],
    pub render_appendix: fn(&Facts) -> Html,
}

const TEMPLATE: Template = Template {
    styles: &[STYLE, include_str!("report.css")],
    sections: &[
        ("Changes to the policy", changes::releases),
        ("Exceptions", changes::exceptions),
        ("Devices", fleet::devices),
        ("Drift and repair", fleet::events),
        ("Keys, users and tokens", access),
        ("Administrative actions", actions::render_actions),
        ("What this rests on", reliance::words),
        ("Controls", reliance::controls),
        ("Contents", reliance::contents),
    ],
    render_appendix: changes::appendix,
};

pub fn page(facts: &Facts) -> Html {
    let template = match facts.trusted.seal.is_format_1() {
        true => format1::report::TEMPLATE,
        false => TEMPLATE,
    };
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Policy evidence to " (facts.trusted.seal.to.strftime("%Y-%m-%d")) }
                style { @for style in template.styles { (Html::from_already_escaped_const(style)) } }
            }
            body { main {
                "\n" (parameters(facts)) (cautions(facts)) (figures(facts))
                nav { ol {
                    @for (number, (title, _)) in (1..).zip(template.sections) {
                        li { a href={ "#section-" (number) } { (title) } }
                    }
                } }
                @for (number, (title, section)) in (1..).zip(template.sections) {
                    "\n" section id={ "section-" (number) } {
                        h2 { (number) ". " (title) }
                        (section(facts))
                    }
                }
                @if facts.published().next().is_some() {
                    section id="appendix" { h2 { "Appendix: each change" } ((template.render_appendix)(facts)) }
                }
            } }
        }
        "\n"
    }
}

fn parameters(Facts { trusted, .. }: &Facts) -> Html {
    let seal = &trusted.seal;
    let newest = trusted.roots.last().map(|(_, charter)| charter);
    html! {
        p.muted.brand { "policyseal" }
        h1 { "Evidence of coding-agent policy" }
        dl {
            dt { "Period" }
            dd {
                @match seal.from { Some(from) => (time(from)), None => "The beginning" }
                " to " (time(seal.to)) ", inclusive"
            }
            dt { "Scope" } dd { "Every group and every device, with no other filter" }
            dt { "Taken" }
            dd { (time(seal.taken)) " by " (text(&seal.by)) ", with policyseal " (text(&seal.tool)) }
            @if let Some(url) = newest.and_then(|it| it.urls.first()) {
                dt { "Server" } dd { (text(url.as_str())) ", under root " (trusted.roots.len()) }
            }
            dt { "Fingerprint" } dd { code { (seal.organisation) } }
        }
    }
}

fn cautions(
    Facts {
        findings,
        log,
        fleet,
        trusted,
        ..
    }: &Facts,
) -> Html {
    html! {
        @if !findings.is_empty() {
            aside.bad {
                strong { "The server's records do not hold together, so nothing below is reliable." }
                ul { @for it in *findings {
                    li { (it.code) ": " code { (it.file) } ": " (text(&it.message)) }
                } }
            }
        }
        @if let Some(caution) = fleet.clock_caution(&trusted.seal) { aside.warn { (caution) } }
        @if let Some(start) = log.history_start {
            aside.info {
                "The devices' history starts at " (time(start)) ". The server has pruned their earlier states and reports, "
                "apart from the last of each, so no period can start before then. The log is complete."
            }
        }
        @for entry in &log.recoveries {
            aside.warn {
                "On " (time(entry.at)) " (log entry " (entry.sequence) "), "
                (text(&entry.actor))
                @if entry.noun() == "release" {
                    " disowned every release after " (text(&entry.subject)) ", as is done when a key is stolen."
                } @else if entry.action == "organisation.restore" {
                    " was restored from a backup. Whatever happened between the backup and then is missing here."
                } @else {
                    " recovered the server. If it was restored from a backup, what happened after the backup is missing here."
                }
            }
        }
    }
}

fn figures(facts: &Facts) -> Html {
    let Facts { fleet, .. } = facts;
    let enrolled = fleet.count(|it| !it.has_ended());
    let compliant = fleet.count(|it| it == Standing::Compliant);
    let published = Vec::from_iter(facts.published());
    let approved = published.iter().filter(|it| it.signers.len() > 1).count();
    // Rounded down, so that 100% means all.
    let share = (compliant * 1000).checked_div(enrolled);
    let mut figures = vec![
        (
            share.map_or("–".into(), |it| format!("{}.{}%", it / 10, it % 10)),
            "compliant at the end",
            format!("{} of {}", number(compliant), count(enrolled, "device")),
        ),
        (
            number(fleet.count(|it| it == Standing::Silent)),
            "silent at the end",
            format!("{} in the period", count(fleet.gaps, "gap")),
        ),
        (
            number(published.len() as u64),
            "releases published",
            format!("{approved} with a second signer"),
        ),
        (
            number(fleet.events),
            "events on devices",
            format!("{} repaired", number(fleet.repaired)),
        ),
    ];
    if !facts.trusted.seal.is_format_1() {
        let warning_counts = fleet.episodes.warned_devices.values();
        let kinds = count(warning_counts.len() as u64, "kind");
        figures.extend([
            (
                number(fleet.episodes.affected_devices.count),
                "not compliant at some time",
                format!(
                    "{} still at the end",
                    number(fleet.episodes.ongoing.total_count)
                ),
            ),
            (
                number(fleet.episodes.warnings.total_count),
                "warnings on devices",
                format!("of {kinds}"),
            ),
        ]);
    }
    html! {
        div.figures { @for (figure, name, note) in figures {
            div { strong { (figure) } (name) br; span.muted { (note) } }
        } }
    }
}

pub fn access(Facts { log, .. }: &Facts) -> Html {
    html! {
        p {
            "Only release keys can sign a policy, and only root keys can change the keys. "
            "A user's role allows requests to the server, and counts here from the invitation, used or not. "
            "A token lets devices enrol."
        }
        h3 { "Keys" }
        (register(["Holder", "Role", "Key"], &log.keys, "keys"))
        h3 { "Users" }
        (register(["User", "Role", "Granted by"], &log.users.grants, "users"))
        h3 { "Enrolment tokens" }
        (register(["Token", "Group", "Created by"], &log.tokens.grants, "tokens"))
    }
}

fn register([first, second, third]: [&str; 3], grants: &[Grant], file: &str) -> Html {
    let rows = html! {
        @for it in grants.iter().take(GRANTS_SHOWN) { tr {
            td { (text(&it.name)) }
            td { (text(&it.scope)) }
            td { @if file == "keys" { code { (format!("{:.16}", it.source)) } } @else { (text(&it.source)) } }
            td { (time(it.from)) }
            td { @if let Some(until) = it.until { (time(until)) } }
        } }
    };
    html! {
        @if grants.is_empty() { p.muted { "None in the period." } }
        @else { (table(&[first, second, third, "From", "Until"], rows)) }
        (rest(GRANTS_SHOWN, grants.len() as u64, file))
    }
}

/// Says so if a table of the report is not whole.
pub fn rest(shown: usize, all: u64, file: &str) -> Html {
    html! {
        @if (shown as u64) < all {
            p.muted { "These are " (shown) " of " (number(all)) ". See " code { "tables/" (file) ".csv" } "." }
        }
    }
}

impl Facts<'_> {
    pub fn published(&self) -> impl Iterator<Item = &Landed> {
        let releases = self.releases.iter();
        releases.filter(|it| self.trusted.seal.covers(it.published))
    }
}
