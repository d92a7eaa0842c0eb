//! Values that are assigned to a credential's name in JSON, TOML, YAML, a header or a command.

use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};

use super::value::{Kind, is_conventional_password, is_literal, looks_random, strip_scheme};
use super::{Candidate, get_group};
use crate::checks::pattern;

/// A keyword, the rest of the name, and the value in one of the forms of [`VALUE_GROUPS`].
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?<name>
            (?i: token | secret | passw(?:or)?d | passphrase | credentials? | authorization
               | (?:api|access|account|private|secret|license|subscription|auth|app)[_-]?key | honeycomb-team
               | [?&]key | [_-](?:key|pat|pass|pwd|auth) ) (?<suffix>[_-][\w-]*)? )
        (?: (?: "\s*[:=,]\s* | \ +=\ + | :\ + ) "(?<double>(?:[^"\\\n\ ,]|\\.)(?:[^"\\\n]|\\.)* | ,[^"\\\s]+)
          | ["']?\ *[:=]\ * '(?<single>[^'"\s,][^'"\n]*)'
          | (?:\\?["'])?\ *(?::-|[:=])\ *(?:\\?["'])?(?<bare>[^\s"'\\,;&)`]+) )
        | --[\w-]*(?i:token|secret|password|key)\ +
          (?: '(?<single_argument>[^'"\s,][^'"\n]*)' | (?:\\?["'])?(?<argument>[^\s"'\\,;&)`]+) )"#,
    )
});

/// Each capture group for a value, and how its value is quoted.
const VALUE_GROUPS: [(&str, Quoting); 5] = [
    ("double", Quoting::Double),
    ("single", Quoting::Single),
    ("bare", Quoting::None),
    ("single_argument", Quoting::Single),
    ("argument", Quoting::None),
];

#[derive(Clone, Copy, PartialEq)]
enum Quoting {
    None,
    /// JSON and TOML take it literally, but a shell expands it.
    Double,
    Single,
}

pub(super) fn find_candidates(text: &str) -> impl Iterator<Item = Candidate> {
    let assignments = ASSIGNMENT.captures_iter(text.as_bytes());
    assignments.filter_map(move |captures| classify_assignment(text, &captures))
}

fn classify_assignment(text: &str, captures: &Captures) -> Option<Candidate> {
    let ((range, value), quoting) = VALUE_GROUPS
        .iter()
        .find_map(|&(group, quoting)| Some((get_group(captures, group)?, quoting)))?;
    let (start, value) = (captures.get_match().start(), strip_scheme(value));
    let value = get_random_default(value).unwrap_or(value);
    let name = text.get(start..range.start)?.to_lowercase();
    let is_random = value.split(' ').next().is_some_and(looks_random);

    // `API_KEY_PROD` names a credential, but `API_KEY_HELPER_TTL_MS` and `API_KEY_ID` do not.
    let names_credential = get_group(captures, "suffix").is_none_or(|(_, suffix)| {
        let suffix = suffix.to_lowercase();
        suffix.ends_with("password") || is_random && !suffix.ends_with("id")
    });
    // In `arn:aws:secretsmanager:…:secret:NAME`, the last component is only a name.
    let is_arn = text.get(..range.start)?.ends_with(":secret:");
    let prefix = text.as_bytes().get(start.saturating_sub(11)..start)?;
    let is_request_id = prefix.eq_ignore_ascii_case(b"idempotency");
    if !names_credential || is_request_id || is_arn || !is_random && is_pattern_token(text, start) {
        return None;
    }

    let is_password = ["pass", "pwd", "secret"]
        .iter()
        .any(|word| name.contains(word));
    let kind = match is_password && quoting != Quoting::None {
        true => Kind::QuotedPassword,
        false => Kind::Other,
    };
    let is_example = value.starts_with("my") && is_conventional_password(value);
    let is_certain =
        is_random && !is_example && (quoting == Quoting::Single || is_literal(value, Kind::Other));
    is_literal(value, kind).then_some(Candidate { range, is_certain })
}

/// The `DEFAULT` of `${NAME:-DEFAULT}`, which ships although the value is a reference.
fn get_random_default(value: &str) -> Option<&str> {
    let (_, default) = value
        .strip_prefix("${")?
        .strip_suffix('}')?
        .split_once(":-")?;
    looks_random(default).then_some(default)
}

/// Whether the name at `start` is the `token` of a rule's `pattern`: one word of a command.
fn is_pattern_token(text: &str, start: usize) -> bool {
    static PREFIX: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r#"\bpattern"?\s*[:=]\s*\[\s*(?:\{[^{}]*\}\s*,\s*)*\{\s*"?token$"#)
    });
    let end = start + "token".len();
    let before = text.as_bytes().get(end.saturating_sub(400)..end);
    before.is_some_and(|before| PREFIX.is_match(before))
}
