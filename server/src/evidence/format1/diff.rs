//! A release's diff in format 1.
//!
//! Which settings, files and lines changed is derived again. Whether a change loosens, and its
//! effect, came from the settings catalogue of 0.1.0, so those annotations are read from the file.

use std::collections::{HashMap, HashSet};

use maud::{Html, html};
use policyseal_shared::text::{count, first_few, printable};
use policyseal_shared::{BundlePath, Group};

use crate::diff::{Change, Diff, Kind, Section};
use crate::html::{advisory, text};

const LOOSENS_MARK: &str = "  [loosens]";
const LINE_INDENT: &str = "      ";
/// Every effect that 0.1.0 could print. No other text is accepted as one.
const EFFECTS: &[&str] = &[
    "A newer client refuses to start.",
    "An older client refuses to start.",
    "Devices keep this file, unsigned, whatever it holds.",
    "Devices no longer make an exception for this file.",
    "It is advisory: users can undo it.",
    "It is more than plain rules, so it may loosen.",
    "It is no longer executable.",
    "It is now executable.",
    "It takes these paths out of the rules before it.",
    "Its meaning is the same: only order or empty values differ.",
    "No MCP server loads, not even a plugin's.",
    "No marketplace can be added, not even the official one.",
    "The client refuses to start where it cannot make a sandbox.",
    "The policy's own hooks stop running too.",
    "Users' and projects' own MCP servers load again.",
    "Users' and projects' own MCP servers stop loading.",
    "Users' own hooks and status lines stop running.",
    "Users' own rules stop counting, their deny rules too.",
    "What the helper prints replaces all these settings.",
    "Whatever this program enforces may change with it.",
    "Whoever signs in otherwise is locked out.",
];

#[derive(Clone, Copy, Default)]
struct Annotation {
    line_index: usize,
    loosens: bool,
    effect: Option<&'static str>,
}

/// Gives `diff` the annotations and the order of `stored_text`, and keeps all of its own changes.
/// Also returns whether this version finds a loosening that `stored_text` does not mark.
pub fn apply_annotations(diff: Diff, stored_text: &str) -> (Diff, bool) {
    let annotations = parse_annotations(stored_text);
    let (mut sections, mut has_unmarked_loosening) = (merge_sections(diff.sections), false);
    for (section, loosening_lines) in &mut sections {
        let header = format_header(section);
        let find = |change: &Change| {
            let line = format_change(change);
            let annotation = annotations.get(&(&*header, &*line));
            annotation.copied().unwrap_or_default()
        };
        for change in &mut section.changes {
            let annotation = find(change);
            has_unmarked_loosening |=
                !annotation.loosens && loosening_lines.contains(&format_change(change));
            (change.loosens, change.effect) =
                (annotation.loosens, annotation.effect.map(Into::into));
        }
        (section.changes).sort_by_cached_key(|change| find(change).line_index);
        section.loosens = section.changes.iter().any(|change| change.loosens);
    }
    let mut sections = Vec::from_iter(sections.into_iter().map(|(section, _)| section));
    sections.sort_by_key(|it| {
        (
            !it.groups.contains(&Group::default()),
            it.groups.first().cloned(),
        )
    });
    let diff = Diff {
        changed: !sections.is_empty(),
        loosens: sections.iter().any(|section| section.loosens),
        devices: None,
        sections,
    };
    (diff, has_unmarked_loosening)
}

/// By the section's header line and the change's line.
fn parse_annotations(stored_text: &str) -> HashMap<(&str, &str), Annotation> {
    let (mut annotations, mut header) = (HashMap::new(), "");
    let mut lines = stored_text.lines().enumerate().peekable();
    while let Some((line_index, line)) = lines.next() {
        if !line.starts_with(' ') {
            header = line;
        } else if !line.starts_with(LINE_INDENT) {
            let next_line = lines.peek().and_then(|it| it.1.strip_prefix(LINE_INDENT));
            let change_line = line.strip_suffix(LOOSENS_MARK);
            let annotation = Annotation {
                line_index,
                loosens: change_line.is_some(),
                effect: EFFECTS.iter().copied().find(|it| Some(*it) == next_line),
            };
            annotations.insert((header, change_line.unwrap_or(line)), annotation);
        }
    }
    annotations
}

/// Removes this version's annotations, and joins the sections that differed only in them. Each
/// comes with the lines of the changes that were marked as loosening.
fn merge_sections(sections: Vec<Section>) -> Vec<(Section, HashSet<String>)> {
    let mut merged = HashMap::<_, (Section, HashSet<String>)>::new();
    for mut section in sections {
        let loosening = section.changes.iter().filter(|change| change.loosens);
        let loosening_lines = Vec::from_iter(loosening.map(format_change));
        for change in &mut section.changes {
            (change.loosens, change.effect) = (false, None);
        }
        section.changes.sort_by_cached_key(format_change);
        let groups = std::mem::take(&mut section.groups);
        let entry = merged.entry((section.kind, section.changes.clone()));
        let (section, lines) = entry.or_insert((section, HashSet::new()));
        section.groups.extend(groups);
        section.groups.sort();
        lines.extend(loosening_lines);
    }
    merged.into_values().collect()
}

/// The contents of `diffs/N.txt`.
pub fn format_text(diff: &Diff) -> String {
    if !diff.changed {
        return "No changes.".into();
    }
    let mut lines = Vec::new();
    for section in &diff.sections {
        lines.push(format_header(section));
        for change in &section.changes {
            lines.push(format_change(change) + if change.loosens { LOOSENS_MARK } else { "" });
            let details = change.effect.iter().chain(&change.lines);
            let indent =
                |it: &String| format!("{LINE_INDENT}{}", printable(&it.replace('\t', "    ")));
            lines.extend(details.map(indent));
        }
        lines.push(String::new());
    }
    let groups = count(
        diff.sections.iter().map(|it| it.groups.len()).sum(),
        "group",
    );
    let warning = if diff.loosens {
        " It loosens the policy."
    } else {
        ""
    };
    lines.push(format!("This changes {groups}.{warning}"));
    lines.join("\n")
}

fn format_header(section: &Section) -> String {
    let ((noun, note), groups) = (
        describe_section(section),
        first_few(section.groups.iter(), 8),
    );
    let separator = if note.is_empty() { "" } else { ": " };
    format!("{noun} {groups}{separator}{note}")
}

/// The words before and after a section's groups.
fn describe_section(section: &Section) -> (&'static str, &'static str) {
    let note = match section.kind {
        Kind::Added if section.groups.contains(&Group::default()) => "new",
        Kind::Added if section.changes.is_empty() => "new, and the same as default",
        Kind::Added => "new, and different from default in",
        Kind::Removed => "removed",
        Kind::Changed => "",
    };
    (
        if section.groups.len() == 1 {
            "Group"
        } else {
            "Groups"
        },
        note,
    )
}

fn format_change(change: &Change) -> String {
    let sign = match change.kind {
        Kind::Added => '+',
        Kind::Removed => '-',
        Kind::Changed => '~',
    };
    format!("  {sign} {}", printable(&change.summary()))
}

pub fn render_html(diff: &Diff) -> Html {
    html! {
        @if !diff.changed { p.muted { "No device's policy changes." } }
        @for section in &diff.sections {
            @let (noun, note) = describe_section(section);
            section.diff {
                header {
                    span.muted { (noun) }
                    @for group in &section.groups { " " strong.tag { (group) } }
                    " " span.muted { (note) }
                }
                ul { @for change in &section.changes { (render_change(change)) } }
            }
        }
    }
}

fn render_change(change: &Change) -> Html {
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
                @if let Some(effect) = &change.effect { p.muted { (text(effect)) } }
                @if !change.lines.is_empty() {
                    pre { @for line in &change.lines { @match line.chars().next() {
                        Some('+') => ins { (text(line)) "\n" },
                        Some('-') => del { (text(line)) "\n" },
                        Some(' ') => span { (text(line)) "\n" },
                        _ => span.muted { (text(line)) "\n" },
                    } } }
                }
            }
        }
    }
}
