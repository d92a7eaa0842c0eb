//! What a value's own text shows: a literal, a reference, a path, a sample, or random data.

use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::checks::{pattern, placeholders};

const MIN_SECRET_LENGTH: usize = 6;
/// A token of this length is usable even if an ellipsis follows it.
const COMPLETE_TOKEN_LENGTH: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// Chosen by a person, so it can start with any character. It is taken for a variable or a
    /// path only if it has the conventional form of one.
    QuotedPassword,
    Other,
}

/// Not a reference to a secret kept elsewhere, nor an option, a pattern or a switch.
pub fn is_literal(value: &str, kind: Kind) -> bool {
    static NOT_LITERAL: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^(?: --[a-z][a-z-]*(?:=.*)? | -+ | \*\D* | \*.*\*.* | arn:.* | projects/.*/.* | (?i:bearer|disabled?|enabled|required) )$
            | ://",
        )
    });
    value.len() >= MIN_SECRET_LENGTH
        && !NOT_LITERAL.is_match(value.as_bytes())
        && !is_reference(value, kind)
        && !is_path(value, kind)
}

/// A variable, a command substitution or a template expression.
pub fn is_reference(value: &str, kind: Kind) -> bool {
    static CONVENTIONAL: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"\$\{ | ^\{\{ | ^%.*%$ | ^\$\( | ^\$[a-zA-Z]+:[a-zA-Z_]\w*$
            | ^\$(?: \d | [A-Z]+\d? | [A-Z\d]*_[A-Z\d_]* | [a-z]+_[a-z_]+ | pass(?:word)? | secret )(?:\}?$|[/\ ])",
        )
    });
    /// Any identifier whose digits belong to a technical term, or number it.
    static IDENTIFIER: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^\$(?i: [a-z_] | 64 | oauth2 | auth0 | sha\d+ | s3 | k8s | ec2 | utf8 | v\d | x509 )+\d?(?:\}?$|[/\ .\[]|->)",
        )
    });
    CONVENTIONAL.is_match(value.as_bytes())
        || kind == Kind::Other && IDENTIFIER.is_match(value.as_bytes())
}

fn is_path(value: &str, kind: Kind) -> bool {
    /// A standard directory, a drive, or a file name's extension.
    static UNAMBIGUOUS: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^/(?:etc|run|var|usr|opt|home|root|tmp|mnt|srv|dev|proc|nix|private|Users|Library|Volumes)/
            | :\\ | ^(?:\.{1,2}|\\)\\ | ^~/ | ^\.env\b | ^[/.].*\w\.[a-z]{2,5}$",
        )
    });
    static WITH_DIRECTORY: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^(?: \.{1,2} | [/.](?:[a-z][a-z\d._-]*|\.[a-z-]+|[A-Z][a-z]+) )/[\w./\ -]*$")
    });
    static SINGLE_COMPONENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[/.][a-z._-]+$"));
    let bytes = value.as_bytes();
    UNAMBIGUOUS.is_match(bytes)
        || WITH_DIRECTORY.is_match(bytes) && !value.split('/').any(looks_random)
        || kind == Kind::Other && SINGLE_COMPONENT.is_match(bytes)
}

/// Letters and digits alternate more often than in any word or name.
pub fn looks_random(value: &str) -> bool {
    let is_transition = |[a, b]: &[u8; 2]| {
        a.is_ascii_alphanumeric()
            && b.is_ascii_alphanumeric()
            && (a.is_ascii_digit() != b.is_ascii_digit()
                || a.is_ascii_lowercase() && b.is_ascii_uppercase())
    };
    let pairs = value.as_bytes().array_windows();
    let transition_count = pairs.filter(|pair| is_transition(pair)).count();
    let has_digit = value.contains(|c: char| c.is_ascii_digit()) || value.ends_with('=');
    value.len() >= 12 && has_digit && transition_count >= 3 && !value.contains('(')
}

/// What people write where a value is needed but no secret is, or in an example.
pub fn is_sample(value: &str) -> bool {
    static SAMPLE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?i: dummy | ^(?:example|unused|token|pwd?|not[_-]needed|not[_-]used|pass(?:word)?)$ )
            | ^(?:[A-Z]+_)+(?:TOKEN|KEY|PASSWORD|SECRET)$ | ^\{[A-Za-z_]+\}$",
        )
    });
    placeholders::find(value).is_some() || SAMPLE.is_match(value.as_bytes())
}

/// The defaults of development databases, such as `postgres`, `dev_password` and `test123`.
pub fn is_conventional_password(value: &str) -> bool {
    static WORDS: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^(?i: (?: postgres | pg | mysql | mongo | redis | rabbitmq | minio | root | admin | guest | user | app | db
                      | test(?:ing)? | dev(?:elopment)? | local | demo | example | my | secret | pass(?:word)? | pwd? )[_-]? )*
              (?:1|123|1234|123456)?$",
        )
    });
    WORDS.is_match(value.as_bytes())
}

/// Whether `value` is too little of a token to use, as documentation prints one. `following` is
/// the text after it.
pub fn is_truncated(value: &str, following: &str) -> bool {
    const ELLIPSES: [&str; 6] = ["...", "…", "[...]", "[…]", "***", "<snip>"];
    let value = strip_scheme(value);
    // These are `{"alg"`, `{"typ"` and `{"kid"`. A JWT without its signature grants nothing.
    let jwt_prefixes = ["eyJhbGci", "eyJ0eXAi", "eyJraWQi"];
    if jwt_prefixes.iter().any(|it| value.starts_with(it)) {
        let mut signature = value.split('.').skip(2);
        return !signature.any(|it| it.len() >= COMPLETE_TOKEN_LENGTH || looks_random(it));
    }
    let inner = ELLIPSES.iter().filter_map(|it| value.split_once(it));
    let inner = inner.filter(|(start, _)| !start.is_empty());
    let visible_length = inner.map(|(start, end)| start.len().max(end.len())).min();
    let is_followed = ELLIPSES.iter().any(|it| following.starts_with(it));
    let visible_length = visible_length.or(is_followed.then_some(value.len()));
    visible_length.is_some_and(|length| length < COMPLETE_TOKEN_LENGTH)
}

/// `value` without a leading HTTP authentication scheme.
pub fn strip_scheme(value: &str) -> &str {
    let schemes = ["Bearer ", "Basic ", "Token "];
    let stripped = schemes.iter().find_map(|it| value.strip_prefix(it));
    stripped.unwrap_or(value)
}
