//! The specifier of a Bash rule.

use std::borrow::Cow;

use super::{Rule, wildcard};

/// Stands for `\*`, a star that is no wildcard. No command holds it.
const STAR: &str = "\0";

pub enum CommandPattern<'a> {
    Exact(Cow<'a, str>),
    /// `git push:*`: these words, then any others. A `*` among them is only a star.
    Prefix(Cow<'a, str>),
    Wildcard(Cow<'a, str>),
}

impl Rule<'_> {
    /// Whether this ask rule makes the client prompt for a command that `denial` matches.
    pub fn outranks_denial(&self, denial: &Self) -> bool {
        let specifiers = self.specifier.zip(denial.specifier);
        let Some((asked, denied)) = specifiers.filter(|_| [self.tool, denial.tool] == ["Bash"; 2])
        else {
            return false;
        };
        let denied = CommandPattern::new(denied);
        match CommandPattern::new(asked) {
            CommandPattern::Exact(text) | CommandPattern::Prefix(text) => {
                denied.matches(&text) && !denied.equals(&text)
            }
            CommandPattern::Wildcard(_) => false,
        }
    }
}

impl<'a> CommandPattern<'a> {
    pub fn new(specifier: &'a str) -> Self {
        let is_wildcard = |(at, _)| !specifier.split_at(at).0.ends_with('\\');
        match specifier.strip_suffix(":*") {
            Some(prefix) => Self::Prefix(squeeze(unescape(prefix, r"\*"))),
            None if specifier.match_indices('*').any(is_wildcard) => {
                Self::Wildcard(squeeze(unescape(specifier.trim(), STAR)))
            }
            None => Self::Exact(unescape(specifier, r"\*")),
        }
    }

    pub fn matches(&self, command: &str) -> bool {
        match self {
            Self::Exact(exact) => command == exact,
            Self::Prefix(prefix) => squeeze(command.into())
                .strip_prefix(&**prefix)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(' ')),
            Self::Wildcard(pattern) => {
                let command = squeeze(match pattern.contains(STAR) {
                    true => command.replace('*', STAR).into(),
                    false => command.into(),
                });
                wildcard::matches(pattern, &command) || self.stem() == Some(&*command)
            }
        }
    }

    /// Whether `command` is this pattern's whole text, or all of its prefix.
    pub fn equals(&self, command: &str) -> bool {
        matches!(self, Self::Exact(text) | Self::Prefix(text) if text == command)
    }

    /// Whether this matches every command that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (_, Self::Exact(command)) => self.matches(command),
            (Self::Exact(_), _) => false,
            (Self::Wildcard(pattern), _) if pattern.contains(STAR) => false,
            // A star in the text is matched only by a star in the pattern.
            (_, Self::Prefix(stem)) => self.matches(stem) && self.matches(&format!("{stem} *")),
            (_, Self::Wildcard(pattern)) => {
                self.matches(pattern) && other.stem().is_none_or(|stem| self.matches(stem))
            }
        }
    }

    /// `ls *` also matches a bare `ls`, though `* --help *` needs its last argument.
    fn stem(&self) -> Option<&str> {
        match self {
            Self::Wildcard(pattern) => pattern.strip_suffix(" *").filter(|s| !s.contains('*')),
            _ => None,
        }
    }
}

/// The client writes a backslash before each parenthesis and backslash of a rule that it saves.
fn unescape<'a>(text: &'a str, star: &str) -> Cow<'a, str> {
    if !text.contains('\\') {
        return text.into();
    }
    let text = text.replace(r"\(", "(").replace(r"\)", ")");
    text.replace(r"\\", r"\").replace(r"\*", star).into()
}

/// A run of spaces and tabs counts as one space, even within quotes.
fn squeeze(text: Cow<'_, str>) -> Cow<'_, str> {
    if !text.contains('\t') && !text.contains("  ") {
        return text;
    }
    let mut chars: Vec<_> = text.replace('\t', " ").chars().collect();
    chars.dedup_by(|a, b| (*a, *b) == (' ', ' '));
    chars.into_iter().collect()
}
