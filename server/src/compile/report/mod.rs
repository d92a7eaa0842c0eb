//! Findings as they are shown: without repeats, with exceptions applied, and with secrets masked.

mod excerpt;
mod formats;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use policyseal_shared::{Group, Os};
use serde::Serialize;

pub use self::excerpt::redact;
use self::excerpt::{Excerpt, Masks};
use super::source::Position;
use super::{Exception, Finding, Severity, Span};

/// Those who get a bundle.
pub type Audience = BTreeSet<(Group, Os)>;

#[derive(Serialize)]
pub struct Report {
    /// Errors first, then by file and line.
    pub findings: Vec<Entry>,
    /// Those that lifted a finding, and those for findings of devices. The release signs them.
    pub exceptions: Vec<Exception>,
    #[serde(skip)]
    prefix: String,
}

/// A finding that is safe to show.
#[derive(Serialize)]
pub struct Entry {
    pub severity: Severity,
    pub code: &'static str,
    /// From the policy folder.
    pub file: String,
    pub line: usize,
    pub column: usize,
    pub message: String,
    pub effect: String,
    pub fix: String,
    pub at: String,
    /// Empty unless the fault lies in the bundles of only these groups.
    pub groups: Vec<Group>,
    /// Empty unless the fault lies in the bundles of only these systems.
    pub systems: Vec<Os>,
    /// What to paste into policyseal.toml to lift it, if anything can.
    pub exception: Option<String>,
    #[serde(skip)]
    excerpt: Option<Excerpt>,
}

impl Report {
    /// A finding with no audience concerns everyone. Without `exceptions`, none is offered.
    pub(super) fn new(
        findings: Vec<(Finding, Option<Audience>)>,
        exceptions: Option<&[(Exception, Span)]>,
        prefix: &str,
    ) -> Self {
        let mut masks = Masks::new(findings.iter().map(|(finding, _)| finding));
        let is_complete = !findings.iter().any(|(finding, _)| finding.is_fatal);
        let listed = exceptions.unwrap_or_default();
        let key = |exception: &Exception| (exception.code.clone(), exception.at.clone());
        let mut is_used: HashMap<_, _> = listed
            .iter()
            .map(|(exception, _)| (key(exception), false))
            .collect();

        let mut entries = Vec::new();
        for (finding, audience) in without_repeats(findings) {
            let entry = Entry::new(&finding, audience, exceptions.is_some(), &mut masks);
            match is_used.get_mut(&(entry.code.into(), entry.at.clone())) {
                Some(is_used) if !finding.is_fatal => *is_used = true,
                _ => entries.push(entry),
            }
        }
        let mut applied = Vec::new();
        for (exception, span) in listed {
            if exception.is_for_devices() || is_used.get(&key(exception)) == Some(&true) {
                applied.push(Exception {
                    reason: redact(&exception.reason),
                    ..exception.clone()
                });
            } else if is_complete && !exception.code.starts_with("client-") {
                // Only `check --client` can use an exception for a `client-` code.
                let Exception { code, at, .. } = exception;
                let message = format!("The exception for {code} at `{at}` lifts no finding.");
                let finding = Finding::warning("unused-exception", span, message)
                    .effect("It would hide the fault if that came back.")
                    .fix(
                        "Remove it, or copy `code` and `at` from the finding that it is meant for.",
                    );
                entries.push(Entry::new(&finding.at(at), None, false, &mut masks));
            }
        }
        entries.sort_by(|a, b| {
            let place = |entry: &Entry| (entry.line, entry.column);
            (a.severity, &a.file, place(a)).cmp(&(b.severity, &b.file, place(b)))
        });
        Self {
            findings: entries,
            exceptions: applied,
            prefix: prefix.into(),
        }
    }

    pub fn has_errors(&self) -> bool {
        self.count(Severity::Error) > 0
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.findings
            .iter()
            .filter(|entry| entry.severity == severity)
            .count()
    }
}

impl Entry {
    fn new(
        finding: &Finding,
        audience: Option<Audience>,
        is_offered: bool,
        masks: &mut Masks,
    ) -> Self {
        let (groups, systems): (BTreeSet<_>, BTreeSet<_>) = audience.into_iter().flatten().unzip();
        let span = &finding.span;
        let Position { line, column } = span.source.position(span.range.start);
        let [message, effect, fix, at] =
            [&finding.message, &finding.effect, &finding.fix, &finding.at]
                .map(|text| masks.clean(span, text));
        let exception = (is_offered && !finding.is_fatal).then(|| {
            let (code, at) = (finding.code, toml::Value::from(at.as_str()));
            format!(
                "[[exceptions]]\ncode = \"{code}\"\nat = {at}\nreason = \"Say why this is safe.\"\n"
            )
        });
        Self {
            severity: finding.severity,
            code: finding.code,
            file: span.file().into(),
            line,
            column,
            message,
            effect,
            fix,
            at,
            // What is wrong in the default group's bundle is inherited by the others.
            groups: match groups.contains(&Group::default()) {
                true => Vec::new(),
                false => groups.into_iter().collect(),
            },
            systems: match systems.len() == Os::ALL.len() {
                true => Vec::new(),
                false => systems.into_iter().collect(),
            },
            exception,
            excerpt: masks.excerpt(span),
        }
    }
}

/// One finding for each fault, with everyone whom it concerns.
fn without_repeats(
    findings: Vec<(Finding, Option<Audience>)>,
) -> impl Iterator<Item = (Finding, Option<Audience>)> {
    let mut distinct = BTreeMap::<_, (Finding, Option<Audience>)>::new();
    for (finding, audience) in findings {
        let span = &finding.span;
        let key = (
            span.file().to_owned(),
            span.range.start,
            finding.code,
            finding.severity,
            finding.at.clone(),
        );
        let (_, known) = distinct
            .entry(key)
            .or_insert((finding, Some(Audience::new())));
        match (known.as_mut(), audience) {
            (Some(known), Some(audience)) => known.extend(audience),
            _ => *known = None,
        }
    }
    distinct.into_values()
}
