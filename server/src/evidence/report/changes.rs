use std::collections::BTreeSet;

use maud::{Html, html};
use policyseal_shared::Group;

use super::Facts;
use super::actions::render_action;
use crate::api::Phase;
use crate::baseline::Comparison;
use crate::evidence::examine::releases::Landed;
use crate::html::{render_comparison, table, text, time};

/// Of one release. Its file under `diffs/` has them all.
const SECTIONS_SHOWN: usize = 8;
const CHANGES_SHOWN: usize = 20;
const LINES_SHOWN: usize = 16;

/// A comparison that is short enough to print, and whether that is all of it.
#[derive(Clone)]
pub struct Abridged {
    pub comparison: Comparison,
    pub is_whole: bool,
    /// The groups of the sections that were left out, each with whether its policy loosens.
    omitted_groups: BTreeSet<(Group, bool)>,
}

/// What loosens the policy comes first, and so is the last to go.
pub fn abridged(mut comparison: Comparison) -> Abridged {
    let (mut is_whole, mut omitted_groups) = (true, BTreeSet::new());
    let staged_diff = comparison.staged.as_mut().map(|staged| &mut staged.diff);
    for diff in [&mut comparison.diff].into_iter().chain(staged_diff) {
        diff.sections.sort_by_key(|section| !section.loosens);
        for section in diff
            .sections
            .drain(SECTIONS_SHOWN.min(diff.sections.len())..)
        {
            is_whole = false;
            omitted_groups.extend(section.groups.into_iter().map(|it| (it, section.loosens)));
        }
        for section in &mut diff.sections {
            is_whole &= section.changes.len() <= CHANGES_SHOWN;
            section.changes.truncate(CHANGES_SHOWN);
            for change in &mut section.changes {
                is_whole &= change.lines.len() <= LINES_SHOWN;
                change.lines.truncate(LINES_SHOWN);
            }
        }
    }
    Abridged {
        comparison,
        is_whole,
        omitted_groups,
    }
}

pub fn releases(facts: &Facts) -> Html {
    let in_scope = Vec::from_iter(facts.releases.iter().filter(|it| it.is_in_scope));
    let advised = BTreeSet::from_iter(in_scope.iter().flat_map(|it| &it.advised));
    let rows = html! {
        @for it in &in_scope { tr {
            td { (it.release.number) }
            td { (time(it.published)) }
            td { (text(&it.release.author)) }
            td { (approvers(it)) }
            td {
                (text(it.release.message.lines().next().unwrap_or_default())) " " (marks(facts, it))
                @if !facts.trusted.seal.covers(it.published) { span.badge.plain { "before the period" } }
            }
        } }
    };
    html! {
        @if in_scope.is_empty() { p.muted { "Nothing had been published by the end of the period." } }
        @else {
            p {
                "Every release that was the newest, or was on a device, during the period. "
                "Authors and approvers are the holders of the keys that signed it."
            }
            (table(&["Release", "Published", "Author", "Approved by", "Reason"], rows))
            @if !advised.is_empty() {
                aside.warn {
                    "The policy for " (Vec::from_iter(advised.into_iter().copied()).join(" and ")) " is advisory. "
                    "It is signed and delivered, but users can undo it, and no verdict here says that it is in force."
                }
            }
            @if facts.published().next().is_some() { p { "The appendix shows what each release of the period changed." } }
        }
    }
}

pub fn appendix(facts: &Facts) -> Html {
    html! {
        @for landed in facts.published() {
            @let release = &landed.release;
            @let number = release.number.to_string();
            "\n" article {
                h3 { "Release " (number) " " (marks(facts, landed)) }
                p.message { (text(&release.message)) }
                p.muted {
                    (time(landed.published)) ", log entry " (landed.entry) ". By " (text(&release.author))
                    @if landed.signers.len() > 1 { ", approved by " (approvers(landed)) } "."
                    @if let Some(commit) = &release.commit { " Commit " code { (text(commit)) } "." }
                    " " (release.describe_tests()) "."
                    @for step in facts.log.rollout_steps.iter().filter(|it| it.subject == number) {
                        br; (time(step.at)) ", " (text(&step.actor)) ": " (render_action(step))
                        @if let Some(reason) = step.get_remark() { " (" (text(reason)) ")" } "."
                    }
                }
                @if let Some(it) = &landed.diff {
                    (render_comparison(&it.comparison))
                    @if !it.omitted_groups.is_empty() { p {
                        "It also changes:"
                        @for (group, loosens) in &it.omitted_groups {
                            " " strong.tag { (group) } @if *loosens { " " span.badge.warn { "loosens" } }
                        }
                    } }
                    @if !it.is_whole { p.muted { "Shortened. See " code { "diffs/" (number) ".txt" } "." } }
                }
            }
        }
    }
}

pub fn exceptions(facts: &Facts) -> Html {
    // Each release repeats those that still hold, so one row stands for an unbroken run of them. It
    // may have begun before the period.
    let mut runs = Vec::<(&Landed, &Landed, _, bool)>::new();
    let mut before = None;
    let last = facts.releases.iter().rposition(|it| it.is_in_scope);
    for landed in facts.releases.iter().take(last.map_or(0, |it| it + 1)) {
        for exception in &landed.release.exceptions {
            let mut open = runs.iter_mut().filter(|run| Some(run.1.entry) >= before);
            match open.find(|run| run.2 == exception) {
                Some(run) => (run.1, run.3) = (landed, run.3 || landed.is_in_scope),
                None => runs.push((landed, landed, exception, landed.is_in_scope)),
            }
        }
        before = Some(landed.entry);
    }
    runs.retain(|(.., is_in_scope)| *is_in_scope);
    let rows = html! {
        @for (first, last, it, _) in &runs { tr {
            td { code { (text(&it.code)) } }
            td { code { (text(&it.at)) } }
            td { (text(&it.reason)) }
            td { (text(&first.release.author)) }
            td { (first.release.number) }
            td { (last.release.number) }
        } }
    };
    html! {
        p { "An exception lets a release be signed despite a finding of the checks." }
        @if runs.is_empty() { p.muted { "No release of the period has one." } }
        @else { (table(&["Finding", "At", "Reason", "Author", "First release", "Last"], rows)) }
    }
}

pub fn approvers(landed: &Landed) -> Html {
    html! {
        @if landed.signers.len() > 1 { (text(&landed.approvers())) }
        @else { span.muted { "nobody else" } }
    }
}

pub fn marks(facts: &Facts, landed: &Landed) -> Html {
    let comparison = landed.diff.as_ref().map(|it| &it.comparison);
    html! {
        @if let Some(number) = landed.release.rollback_to { span.badge.info { "rollback to " (number) } " " }
        @if comparison.is_some_and(|it| it.diff.loosens) { span.badge.warn { "loosens" } " " }
        @if !facts.trusted.seal.is_format_1() {
            @if let Some(number) = comparison.and_then(|it| it.repeats_aborted) {
                span.badge.warn { "repeats aborted release " (number) } " "
            }
            @if let Some(aborted_at) = landed.aborted_at {
                span.badge.bad { "aborted" @if aborted_at > facts.trusted.seal.end() { " after the period" } } " "
            } @else if landed.phase != Phase::Complete {
                span.badge.plain { "not fully rolled out" } " "
            }
        }
        @if landed.is_disowned { span.badge.bad { "disowned" } }
    }
}
