//! policyseal.toml: which layers each group and system gets, and the exceptions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use policyseal_shared::{BundlePath, Digest, Group, Os, limits, trust};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::managed_dir::PLACEHOLDER;
use super::removal::Removal;
use super::{Finding, PasteError, Source, Span, clients};
use crate::checks::spelling::nearest;

pub const NAME: &str = "policyseal.toml";

#[derive(Default)]
pub struct Config {
    pub organisation: Option<Digest>,
    pub leave_alone: BTreeSet<BundlePath>,
    /// Without the default group, unless the file names it.
    pub groups: BTreeMap<Group, Vec<Word>>,
    pub systems: BTreeMap<Os, Vec<Word>>,
    pub layers: Vec<LayerOptions>,
    pub exceptions: Vec<(Exception, Span)>,
}

/// One `[layers.NAME]` table.
pub struct LayerOptions {
    pub name: Word,
    pub replaced_keys: Vec<Word>,
    pub removals: Vec<Removal>,
}

/// A text of the file, and where it stands.
pub struct Word {
    pub text: String,
    pub span: Span,
}

/// Lifts the finding with this code at this place.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Exception {
    pub code: String,
    pub at: String,
    pub reason: String,
}

impl Exception {
    /// Whether it accepts a finding of devices, which `check` cannot match it against.
    pub fn is_for_devices(&self) -> bool {
        trust::Exception::DEVICE_CODES.contains(&self.code.as_str())
    }

    /// The message and the fix, if the exception cannot be signed as it is written.
    fn find_error(&self) -> Option<(String, &'static str)> {
        let Self { code, at, reason } = self;
        let names_setting = matches!(
            &**code,
            "drop-in-override" | "stronger-source" | "skipped-server"
        );
        let problem = if reason.trim().is_empty() {
            let fix = "Say in `reason` why it is safe: the release records it.";
            return Some((format!("The exception for `{at}` gives no reason."), fix));
        } else if names_setting && !at.contains('#') {
            "must have the form PATH#SETTING"
        } else if self.is_for_devices() && (at.trim().is_empty() || at.contains(PLACEHOLDER)) {
            "must be a path as the device reports it"
        } else {
            return None;
        };
        let message = format!("In an exception for `{code}`, `at` {problem}, and it is `{at}`.");
        Some((
            message,
            "Copy the entry that `policyseal-agent verify` prints on the device.",
        ))
    }
}

type Text = Spanned<String>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Written {
    organisation: Option<Text>,
    leave_alone: Vec<Text>,
    groups: BTreeMap<Text, Stack>,
    os: BTreeMap<Text, Stack>,
    layers: BTreeMap<Text, Options>,
    exceptions: Vec<Spanned<Exception>>,
}

#[derive(Default, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table with `layers = [...]`"
)]
struct Stack {
    layers: Vec<Text>,
}

#[derive(Default, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table with `replace = [...]` or `remove = {...}`"
)]
struct Options {
    replace: Vec<Text>,
    /// Read from the syntax tree, which has the position of every nested value.
    remove: Option<IgnoredAny>,
}

impl Config {
    /// Gives `None` along with a fatal finding.
    pub fn parse(source: &Arc<Source>, findings: &mut Vec<Finding>) -> Option<Self> {
        let written: Written = match toml::from_str(&source.text) {
            Ok(written) => written,
            Err(error) => {
                findings.push(describe_parse_error(source, &error));
                return None;
            }
        };
        let word = |text: Text| Word {
            span: source.span(text.span()),
            text: text.into_inner(),
        };
        let words = |texts: Vec<Text>| texts.into_iter().map(word).collect::<Vec<_>>();

        let named = written
            .groups
            .keys()
            .filter(|name| name.get_ref() != Group::default().as_str());
        let count = named.count();
        if count > limits::GROUPS {
            let message = format!("There are {count} groups, more than the limit of 1,000.");
            let finding = Finding::fatal("limit", &source.whole(), message);
            findings.push(finding.fix("Let devices that get the same policy share a group."));
            return None;
        }

        let mut config = Self::default();
        let mut refuse = |word: &Word, problem: String| {
            findings.push(Finding::fatal("config", &word.span, problem));
        };
        if let Some(word) = written.organisation.map(word) {
            config.organisation = word.text.trim().parse().ok();
            if config.organisation.is_none() {
                let problem = "`organisation` must be the 64 digits that `policyseal keys fingerprint` prints.";
                refuse(&word, problem.into());
            }
        }
        for word in words(written.leave_alone) {
            match left_alone(&word.text.replace('\\', "/")) {
                Ok(path) => drop(config.leave_alone.insert(path)),
                Err(problem) => refuse(
                    &word,
                    format!(
                        "`leave-alone` takes exact paths from the managed directory, and `{}` {problem}.",
                        word.text
                    ),
                ),
            }
        }
        for (name, stack) in written.groups {
            let name = word(name);
            match name.text.parse::<Group>() {
                Ok(group) if group == Group::default() && !stack.layers.is_empty() => {
                    refuse(
                        &name,
                        "The group `default` is the base alone, and takes no layers.".into(),
                    );
                }
                Ok(group) => drop(config.groups.insert(group, words(stack.layers))),
                Err(error) => refuse(&name, format!("{error}.")),
            }
        }
        for (name, stack) in written.os {
            let name = word(name);
            match name.text.parse() {
                Ok(os) => config
                    .systems
                    .entry(os)
                    .or_default()
                    .extend(words(stack.layers)),
                Err(error) => refuse(&name, format!("`{}` is no system: {error}.", name.text)),
            }
        }
        let has_removals = written.layers.values().any(|it| it.remove.is_some());
        let tree = has_removals.then(|| super::toml::parse(source, findings));
        for (name, options) in written.layers {
            let keys = ["layers", name.get_ref(), "remove"];
            let table = tree.iter().flatten().find_map(|tree| tree.at(&keys));
            config.layers.push(LayerOptions {
                removals: table.map_or_default(|table| Removal::parse_table(table, findings)),
                name: word(name),
                replaced_keys: words(options.replace),
            });
        }
        for exception in written.exceptions {
            let span = source.span(exception.span());
            let exception = exception.into_inner();
            match exception.find_error() {
                Some((message, fix)) => {
                    findings.push(Finding::fatal("config", &span, message).fix(fix));
                }
                None => config.exceptions.push((exception, span)),
            }
        }
        Some(config)
    }
}

fn describe_parse_error(source: &Arc<Source>, error: &toml::de::Error) -> Finding {
    let span = source.span(error.span().unwrap_or_default());
    let problem = error.message().trim();
    // Serde quotes the offending field first, then the fields that it expected.
    let mut quoted_names = problem.split('`').skip(1).step_by(2);
    let (span, problem, fix) = match (quoted_names.next(), PasteError::find(&span)) {
        (Some(key), _) if problem.starts_with("unknown field") => {
            (span, problem.into(), suggest_key(key, quoted_names))
        }
        (Some(key), _) if problem.starts_with("missing field") => {
            (span, problem.into(), format!("Add `{key}` to this table."))
        }
        (_, Some(paste)) => (paste.span, paste.problem, paste.fix.into()),
        _ if problem.contains("duplicate") => {
            (span, problem.into(), "Merge the two into one.".into())
        }
        _ => {
            let fix = r#"Put text in quotes and a list in brackets, as in `[groups.NAME]` with `layers = ["LAYER"]` below it."#;
            (span, problem.into(), fix.into())
        }
    };
    let message = format!("{} cannot be read: {problem}.", source.name);
    Finding::fatal("config", &span, message).fix(fix)
}

/// The fix for a `key` in a table that takes only `expected_keys`.
fn suggest_key<'a>(key: &str, expected_keys: impl Iterator<Item = &'a str>) -> String {
    match (key, nearest(key, expected_keys)) {
        (_, Some(similar)) => format!("Did you mean `{similar}`?"),
        ("replace" | "remove", _) => format!("Move `{key}` to the table [layers.NAME]."),
        ("layers", _) => "Move `layers` to the table [groups.NAME] or [os.SYSTEM].".into(),
        ("organisation" | "leave-alone" | "exceptions", _) => {
            format!(
                "Move `{key}` above the first table header: a key belongs to the header before it."
            )
        }
        _ => format!(
            "Delete `{key}`, or make it a comment with `#`. Claude Code's settings go in managed-settings.json."
        ),
    }
}

/// Paths are written as in a layer: other clients' begin with `clients/NAME/`.
fn left_alone(path: &str) -> Result<BundlePath, &'static str> {
    let path = match path.strip_prefix("clients/") {
        Some(path) => path.parse(),
        None => BundlePath::new(clients::PRIMARY.client(), path.trim_start_matches("./")),
    };
    path.map_err(|error| error.problem)
}
