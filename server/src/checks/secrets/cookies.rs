//! The values in a `Cookie` or `Set-Cookie` header, or after `curl --cookie`.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::value::{Kind, is_literal, is_sample, looks_random};
use super::{Candidate, get_group};
use crate::checks::pattern;

static HEADER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?: (?i:cookies?) (?: (?:\\?["'])?\ *[:=]\s* | ",\s* ) | \s(?<option>-b|--cookie)\ + ) (?:\\?["'])?
        (?<cookies> (?: [^\s;"'\\`] | ;\ * | =\\?"[^\s;,"\\]+\\?" )+ (?: \\?"[^\s;,"\\]{6,} )? )"#,
    )
});

/// Parts of the names of cookies that identify a session.
const SESSION_WORDS: [&str; 7] = ["sess", "sid", "auth", "token", "jwt", "login", "key"];
/// The attributes in a `Set-Cookie` header, which are not cookies.
const ATTRIBUTES: [&str; 5] = ["domain", "expires", "max-age", "path", "samesite"];

struct Cookie<'a> {
    /// Lower case. Empty for a value with no name.
    name: String,
    value: &'a str,
    /// Of `value`, in the header.
    offset: usize,
}

pub(super) fn find_candidates(text: &str) -> impl Iterator<Item = Candidate> {
    HEADER.captures_iter(text.as_bytes()).flat_map(|captures| {
        let (range, header) = get_group(&captures, "cookies").unwrap_or_default();
        // `git checkout -b NAME` has the same option, and `curl -b FILE` reads a file.
        let requires_name = captures.name("option").is_some();
        let cookies =
            parse_cookies(header).filter(move |it| !(requires_name && it.name.is_empty()));
        cookies.map(move |cookie| {
            let start = range.start + cookie.offset;
            let is_long_session_id = cookie.is_session() && cookie.value.len() >= 16;
            Candidate {
                range: start..start + cookie.value.len(),
                is_certain: looks_random(cookie.value) || is_long_session_id && cookie.has_digit(),
            }
        })
    })
}

/// Whether a header that the client will send has more than preferences such as `theme=dark`.
pub(super) fn has_credential(header: &str) -> bool {
    let is_secret = |it: &Cookie| it.is_session() || it.has_digit() && it.value.len() >= 8;
    parse_cookies(header).any(|it| is_secret(&it) && !is_sample(it.value))
}

/// The cookies whose values are literal, and long enough to be secret.
fn parse_cookies(header: &str) -> impl Iterator<Item = Cookie<'_>> {
    let cookies = header.split(';').scan(0, |start, pair| {
        let end = *start + pair.len();
        *start = end + 1;
        // A trailing `=` is base64 padding.
        let named = pair.split_once('=');
        let named = named.filter(|(_, value)| !value.trim_matches('=').is_empty());
        let (name, value) = named.unwrap_or(("", pair));
        let value = value.trim_start_matches([' ', '\\', '"']);
        Some(Cookie {
            name: name.trim().to_lowercase(),
            offset: end - value.len(),
            value: value.trim_end_matches([' ', '\\', '"', ',']),
        })
    });
    cookies.filter(|it| {
        is_literal(it.value, Kind::Other)
            && !ATTRIBUTES.contains(&it.name.as_str())
            && (!it.name.is_empty() || it.has_digit())
    })
}

impl Cookie<'_> {
    fn is_session(&self) -> bool {
        SESSION_WORDS.iter().any(|word| self.name.contains(word))
    }

    fn has_digit(&self) -> bool {
        self.value.contains(|c: char| c.is_ascii_digit())
    }
}
