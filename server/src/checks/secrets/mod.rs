//! Recognises credentials in text, so that they are neither signed nor shown.
//!
//! Each detector yields candidates. All of them are masked; only the certain ones fail `check`.

mod cookies;
mod logins;
mod named;
#[cfg(test)]
mod tests;
mod tokens;
mod value;

use std::ops::Range;

use serde_json::Value;

use self::value::{is_sample, is_truncated, looks_random, strip_scheme};

/// AWS's example key pair, and `user:password` in base64. Manuals quote them.
const DOCUMENTED_EXAMPLES: [&str; 3] = [
    "AKIAIOSFODNN7EXAMPLE",
    "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY",
    "dXNlcjpwYXNzd29yZA==",
];

/// A range of text that may be a secret.
struct Candidate {
    range: Range<usize>,
    /// It is a secret even if the surrounding text is prose.
    is_certain: bool,
}

/// Where `text` may hold a secret. It errs towards hiding, and the ranges do not overlap.
pub fn find(text: &str) -> Vec<Range<usize>> {
    merge_ranges(find_candidates(text).map(|it| it.range).collect())
}

/// Where `text` holds a secret beyond fair doubt, even if it is prose.
pub fn find_certain(text: &str) -> Vec<Range<usize>> {
    let certain = find_candidates(text).filter(|it| it.is_certain);
    let mut ranges = merge_ranges(certain.map(|it| it.range).collect());
    ranges.retain(|range| {
        let value = text.get(range.clone()).unwrap_or_default();
        !is_sample(value)
            && !DOCUMENTED_EXAMPLES.contains(&value)
            && !is_truncated(value, text.get(range.end..).unwrap_or_default())
    });
    ranges
}

/// Whether a variable or a header of this name and value is a credential. Whatever this accepts,
/// [`find`] masks in a JSON or TOML document.
pub fn is_credential(name: &str, value: &str) -> bool {
    let (name, value) = (name.to_uppercase(), strip_scheme(value));
    let has_any = |words: &[&str]| words.iter().any(|word| name.contains(word));
    // Many values whose name ends in `KEY` or `AUTH` are not secret.
    let ambiguous_suffixes = ["KEY", "AUTH", "CREDENTIAL", "CREDENTIALS"];
    let is_ambiguous = ambiguous_suffixes.iter().any(|it| name.ends_with(it))
        && !has_any(&["API", "SECRET", "PRIVATE", "ACCESS", "LICENSE"]);
    let member = format!("{name}\":{}", Value::from(value));
    let is_named =
        (!is_ambiguous || looks_random(value)) && named::find_candidates(&member).next().is_some();
    let is_cookie =
        name.trim_end_matches('S').ends_with("COOKIE") && cookies::has_credential(value);
    (is_named || is_cookie || DOCUMENTED_EXAMPLES.contains(&value))
        && !has_any(&["PUBLIC"])
        && !is_sample(value)
        && !is_truncated(value, "")
}

/// Sorts `ranges`, and merges those that overlap or touch.
pub fn merge_ranges(mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|later, earlier| {
        let overlaps = later.start <= earlier.end;
        if overlaps {
            earlier.end = earlier.end.max(later.end);
        }
        overlaps
    });
    ranges
}

fn find_candidates(text: &str) -> impl Iterator<Item = Candidate> {
    tokens::find_candidates(text)
        .chain(logins::find_candidates(text))
        .chain(cookies::find_candidates(text))
        .chain(named::find_candidates(text))
}

/// The range and the text of the capture group `name`, if it matched.
fn get_group<'a>(
    captures: &regex::bytes::Captures<'a>,
    name: &str,
) -> Option<(Range<usize>, &'a str)> {
    let group = captures.name(name)?;
    Some((group.range(), str::from_utf8(group.as_bytes()).ok()?))
}
