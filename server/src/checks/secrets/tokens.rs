//! Tokens that are recognised by their issuer's format, or by the HTTP scheme before them.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::value::{Kind, is_literal, looks_random};
use super::{Candidate, get_group};
use crate::checks::pattern;

static ISSUED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b(?: sk-[\w-]{20,} | sk-ant-[\w-]{8,} | [sr]k_live_\w{16,} | gh[pousr]_\w{20,}
              | github_pat_\w{20,} | glpat-[\w-]{16,} | xox[abprs]-[\w-]{10,} | npm_[[:alnum:]]{30,}
              | hf_[[:alnum:]]{30,} | A[KS]IA[0-9A-Z]{16}\b | AIza[\w-]{30,}
              | eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,} )
        | hooks\.slack\.com/services/T\w+/\w+/\w+
        | -----BEGIN[\ A-Z]*PRIVATE\ KEY-----(?:\s|\\n)+[\w+/=]{16}[\w+/=\s\\]*",
    )
});

static AFTER_SCHEME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\b(?i:bearer|basic|splunk|api-token|apikey|token)(?:\ +|%20)(?<token>[\w.~+/=-]{8,})")
});

pub(super) fn find_candidates(text: &str) -> impl Iterator<Item = Candidate> {
    let issued = ISSUED.find_iter(text.as_bytes()).filter(|token| {
        // `sk-` also starts ordinary hyphenated names.
        let token = token.as_bytes();
        !token.starts_with(b"sk-") || token.iter().any(u8::is_ascii_digit)
    });
    let issued = issued.map(|token| Candidate {
        range: token.range(),
        is_certain: true,
    });
    let after_scheme = AFTER_SCHEME.captures_iter(text.as_bytes());
    issued.chain(after_scheme.filter_map(|captures| {
        let (range, token) = get_group(&captures, "token")?;
        let is_bearer = captures.get_match().as_bytes().starts_with(b"Bearer");
        let is_certain = looks_random(token);
        let is_possible = is_certain || is_bearer && is_literal(token, Kind::Other);
        is_possible.then_some(Candidate { range, is_certain })
    }))
}
