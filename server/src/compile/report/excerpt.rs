//! The line that a finding underlines, and the masking of secrets in all that is shown.

use std::collections::HashMap;
use std::ops::Range;

use policyseal_shared::text::printable;

use crate::checks::secrets;
use crate::compile::{Finding, Span};

const MASK: &str = "********";
/// Bytes shown on each side, and of the underlined text. A minified file is one long line.
const CONTEXT: usize = 60;
const UNDERLINED: usize = 100;

/// One line, and never its neighbours.
pub struct Excerpt {
    pub before: String,
    pub underlined: String,
    pub after: String,
}

/// Where the secrets are in each file that has a finding.
pub struct Masks {
    flagged: HashMap<String, Vec<Range<usize>>>,
    /// Sorted, and without overlaps.
    found: HashMap<String, Vec<Range<usize>>>,
}

/// Masks whatever looks like a secret.
pub fn redact(text: &str) -> String {
    masked(text, 0..text.len(), &secrets::find(text))
}

impl Masks {
    pub fn new<'a>(findings: impl Iterator<Item = &'a Finding>) -> Self {
        let mut flagged = HashMap::<_, Vec<_>>::new();
        for span in findings
            .filter(|finding| finding.is_secret)
            .map(|finding| &finding.span)
        {
            let quote = usize::from(span.text().len() > 1 && span.text().starts_with('"'));
            let range = span.range.start + quote..span.range.end - quote;
            flagged
                .entry(span.file().to_owned())
                .or_default()
                .push(range);
        }
        let found = HashMap::new();
        Self { flagged, found }
    }

    /// Masks the secrets that a finding's text may have quoted from around `span`.
    pub fn clean(&mut self, span: &Span, text: &str) -> String {
        let near = span.range.start.saturating_sub(CONTEXT)..span.range.end + CONTEXT;
        let mut ranges = secrets::find(text);
        for secret in within(self.of(span), &near) {
            // A shorter one would be found in ordinary words.
            let secret = span
                .source
                .text
                .get(secret.clone())
                .filter(|secret| secret.len() >= 6);
            let quoted = secret
                .into_iter()
                .flat_map(|secret| text.match_indices(secret));
            ranges.extend(quoted.map(|(at, secret)| at..at + secret.len()));
        }
        masked(text, 0..text.len(), &secrets::merge_ranges(ranges))
    }

    pub fn excerpt(&mut self, span: &Span) -> Option<Excerpt> {
        if span.range.is_empty() && span.range.start == 0 || span.source.text.trim().is_empty() {
            return None;
        }
        let (text, secrets) = (&span.source.text, self.of(span));
        let line = span
            .source
            .line_around(span.range.start, UNDERLINED + 2 * CONTEXT);
        let start = text.floor_char_boundary(span.range.start.min(line.end));
        let end = text.floor_char_boundary(
            span.range
                .end
                .min(start + UNDERLINED)
                .clamp(start, line.end),
        );
        let first = text.floor_char_boundary(start.saturating_sub(CONTEXT).max(line.start));
        let last = text.floor_char_boundary((end + CONTEXT).min(line.end));
        let show = |range| printable(&masked(text, range, secrets).replace('\t', " ")).into_owned();
        let dots = |is_cut| if is_cut { "…" } else { "" };
        Some(Excerpt {
            before: format!(
                "{}{}",
                dots(first > line.start),
                show(first..start).trim_start()
            ),
            underlined: show(start..end),
            after: format!("{}{}", show(end..last), dots(last < line.end)),
        })
    }

    /// The whole file is searched, since a value's name may stand on another line.
    fn of(&mut self, span: &Span) -> &[Range<usize>] {
        if span.source.text.is_empty() {
            return &[];
        }
        self.found.entry(span.file().to_owned()).or_insert_with(|| {
            let mut ranges = secrets::find(&span.source.text);
            ranges.extend(self.flagged.remove(span.file()).unwrap_or_default());
            secrets::merge_ranges(ranges)
        })
    }
}

fn within<'a>(
    secrets: &'a [Range<usize>],
    range: &Range<usize>,
) -> impl Iterator<Item = &'a Range<usize>> {
    let passed = secrets.partition_point(|secret| secret.end <= range.start);
    secrets
        .iter()
        .skip(passed)
        .take_while(|secret| secret.start < range.end)
}

fn masked(text: &str, range: Range<usize>, secrets: &[Range<usize>]) -> String {
    let (mut shown, mut done) = (String::new(), range.start);
    for secret in within(secrets, &range).filter(|_| !range.is_empty()) {
        shown.extend([text.get(done..secret.start).unwrap_or_default(), MASK]);
        done = secret.end;
    }
    shown + text.get(done..range.end).unwrap_or_default()
}
