//! Collects the findings about one client, and applies the release's exceptions to them.

use std::collections::BTreeSet;

use super::{Host, how_to_open};
use crate::Os;
use crate::trust::Exception;
use crate::verdict::{Finding, Verdict};

pub struct Findings<'a> {
    pub host: &'a dyn Host,
    exceptions: &'a [Exception],
    /// The directory of the `writable-parent` finding. Paths below it get no finding of their own.
    writable_parent: Option<String>,
    found: Vec<Finding>,
}

impl<'a> Findings<'a> {
    pub fn new(host: &'a dyn Host, exceptions: &'a [Exception]) -> Self {
        Self {
            host,
            exceptions,
            writable_parent: None,
            found: Vec::new(),
        }
    }

    /// The policy is not in force.
    pub fn shadowed(&mut self, code: &str, path: &str, message: impl Into<String>) {
        self.add(Verdict::Shadowed, code, path, message);
    }

    pub fn warn(&mut self, code: &str, path: &str, message: impl Into<String>) {
        self.add(Verdict::Compliant, code, path, message);
    }

    pub fn add(&mut self, verdict: Verdict, code: &str, path: &str, message: impl Into<String>) {
        self.found.push(Finding {
            code: code.into(),
            path: self.host.show(path),
            message: message.into(),
            verdict,
        });
    }

    /// Adds a `shadowed` finding, or a warning if the release has an exception for `code` at `path`.
    pub fn shadow_unless_accepted(&mut self, code: &str, path: &str, message: &str) {
        match self.find_reason(code, path, None) {
            Some(reason) => {
                let message = format!("{message}; the signed policy accepts this: {reason}");
                self.warn(code, path, message);
            }
            None => {
                let advice = self.describe_exception(code, path, None);
                self.shadowed(code, path, format!("{message}; {advice}"));
            }
        }
    }

    /// Adds one finding for the `settings` that the source at `path` overrides. It is a warning only
    /// if the release has an exception for each of them. `describe` takes their names as text.
    pub fn shadow_unless_all_accepted(
        &mut self,
        code: &str,
        path: &str,
        settings: &BTreeSet<String>,
        describe: impl Fn(&str) -> String,
    ) {
        let (mut accepted, mut unaccepted) = (BTreeSet::new(), BTreeSet::new());
        let mut reasons = BTreeSet::new();
        for setting in settings {
            match self.find_reason(code, path, Some(setting)) {
                Some(reason) => {
                    reasons.insert(reason);
                    accepted.insert(setting.clone());
                }
                None => drop(unaccepted.insert(setting.clone())),
            }
        }
        let reasons = Vec::from_iter(reasons).join("; ");
        let accepted_names = summarise_settings(&accepted);
        let Some(first) = unaccepted.first() else {
            let message = describe(&accepted_names);
            let message = format!("{message}; the signed policy accepts this: {reasons}");
            return self.warn(code, path, message);
        };
        let advice = self.describe_exception(code, path, Some(first));
        let mut message = format!("{}; {advice}", describe(&summarise_settings(&unaccepted)));
        if unaccepted.len() > 1 {
            message += ", and likewise for each other setting";
        }
        if !accepted.is_empty() {
            message += &format!("; the signed policy accepts {accepted_names}: {reasons}");
        }
        self.shadowed(code, path, message);
    }

    /// Checks that users can reach a client's managed directory, and cannot replace it. The
    /// directory itself is the installer's to check.
    pub fn check_parents(&mut self, managed_dir: &str) {
        let parent = managed_dir.rsplit_once(['/', '\\']);
        let entry = self.host.examine(parent.map_or(managed_dir, |it| it.0));
        if let Some(path) = entry.closed_at {
            let message = format!(
                "ordinary users cannot enter this folder, so their client cannot load the policy below it; {}",
                how_to_open(self.host.os())
            );
            self.shadowed("unreadable-parent", &path, message);
        }
        if let Some(path) = entry.writable_at {
            let message = "an ordinary user can change this directory, and so replace the policy below it; let only the administrator own it and write to it";
            self.shadow_unless_accepted("writable-parent", &path, message);
            self.writable_parent = Some(path);
        }
    }

    /// Whether [`Self::check_parents`] has reported that users can write to `path`.
    pub fn is_writable_parent(&self, path: &str) -> bool {
        self.writable_parent.as_deref() == Some(path)
    }

    pub fn finish(self) -> Vec<Finding> {
        self.found
    }

    /// The reason of the exception for `code` at `path`, or at `path#setting`.
    fn find_reason(&self, code: &str, path: &str, setting: Option<&str>) -> Option<&'a str> {
        let os = self.host.os();
        let is_match = |exception: &&Exception| {
            let accepted_path = match setting {
                Some(setting) => exception.at.strip_suffix(&format!("#{setting}")),
                None => Some(&*exception.at),
            };
            accepted_path.is_some_and(|it| normalise_path(os, it) == normalise_path(os, path))
        };
        let mut exceptions = self.exceptions.iter().filter(|it| it.code == code);
        exceptions.find(is_match).map(|it| &*it.reason)
    }

    fn describe_exception(&self, code: &str, path: &str, setting: Option<&str>) -> String {
        let mut at = match self.host.os() {
            Os::Windows => path.replace('/', "\\"),
            Os::Linux | Os::Macos => path.into(),
        };
        at.extend(setting.map(|setting| format!("#{setting}")));
        // A TOML literal string needs no escapes for backslashes, and cannot hold an apostrophe.
        let at = match at.contains('\'') {
            true => crate::json::to_string(&at),
            false => format!("'{at}'"),
        };
        format!("to accept it, publish an exception with code = '{code}' and at = {at}")
    }
}

/// A message stays short however many settings there are, and however long their names.
pub fn summarise_settings(settings: &BTreeSet<String>) -> String {
    let shorten = |name: &String| name.chars().take(80).collect::<String>();
    crate::text::first_few(settings.iter().map(shorten), 12)
}

/// Equal for two spellings of one path.
fn normalise_path(os: Os, path: &str) -> String {
    let path = match os {
        Os::Windows => path.replace('\\', "/").to_lowercase(),
        Os::Linux | Os::Macos => path.into(),
    };
    path.trim_end_matches('/').into()
}
