//! Strings that must have a certain form.

use policyseal_shared::clients::claude_code::catalogue::{CATALOGUE, Text};
use url::Url;

use super::{alternatives, versions};
use crate::checks::commands;
use crate::checks::{placeholders, spelling};

/// What to write, if `text` is not of its kind.
pub fn wanted_instead(kind: Text, text: &str) -> Option<String> {
    let (is_right, wanted) = match kind {
        Text::Plain | Text::Rule | Text::Location => return None,
        // It has a finding of its own.
        _ if placeholders::find(text).is_some() => return None,
        Text::Model => return misspelt_alias(text).map(|alias| alternatives(&[alias])),
        Text::Command => (!text.trim().is_empty(), "a command"),
        Text::Plugin => (
            text.split_once('@')
                .is_some_and(|(name, marketplace)| !name.is_empty() && !marketplace.is_empty()),
            "\"PLUGIN@MARKETPLACE\"",
        ),
        // Only JavaScript has look-around and back-references, so those are not judged.
        Text::Regex => (
            text.contains("(?")
                || text.contains('\\') && !text.starts_with('*')
                || regex::Regex::new(text).is_ok(),
            "a regular expression, in which `.*` stands for any text",
        ),
        Text::Version => (
            versions::parse(text).is_some(),
            "a whole version, such as \"2.1.240\"",
        ),
        Text::Uuid => (
            is_uuid(text),
            "the organisation's UUID, from its settings page",
        ),
        Text::Url => (
            is_url(text),
            "a whole URL, such as \"https://example.com/path\"",
        ),
        Text::AbsolutePath => (
            is_absolute(text),
            "an absolute path with no `.` or `..` in it",
        ),
        Text::Domain => (
            !text.is_empty() && !text.contains(['/', ' ', ',']),
            "one host name, such as \"example.com\" or \"*.example.com\"",
        ),
    };
    (!is_right).then(|| wanted.into())
}

fn misspelt_alias(model: &str) -> Option<&'static str> {
    let aliases = CATALOGUE.models.aliases.iter().map(String::as_str);
    let is_word = model.chars().all(|c| c.is_ascii_alphabetic());
    spelling::nearest(model, aliases).filter(|alias| is_word && !alias.eq_ignore_ascii_case(model))
}

/// One that is all zeros comes from a template.
fn is_uuid(text: &str) -> bool {
    let digits = || text.chars().filter(|&c| c != '-');
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && digits().all(|c| c.is_ascii_hexdigit())
        && digits().any(|c| c != '0')
}

fn is_url(text: &str) -> bool {
    text.contains("${") || Url::parse(text).is_ok_and(|url| url.has_host())
}

fn is_absolute(path: &str) -> bool {
    let is_rooted =
        path.starts_with(['/', '\\']) || path.starts_with("{{") || commands::has_drive(path);
    is_rooted
        && !path
            .split(['/', '\\'])
            .any(|name| matches!(name, "." | ".."))
}
