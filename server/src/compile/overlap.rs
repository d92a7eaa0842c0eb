//! Finds the values of a layer that combine with those of earlier layers in an unintended way.

use std::collections::HashSet;

use policyseal_shared::BundlePath;
use policyseal_shared::text::first_few;

use super::clients::{self, Dialect, Edit, List};
use super::layer::Replacement;
use super::{File, Finding, Json, Layer, Severity, Span, toml};

/// The most entries that a message names.
const NAMED_ENTRY_LIMIT: usize = 3;
/// The most entries that a suggested `remove` spells out.
const SUGGESTED_ENTRY_LIMIT: usize = 20;

pub struct Overlap<'a> {
    dialect: &'a dyn Dialect,
    layer: &'a Layer,
    path: &'a BundlePath,
    findings: &'a mut Vec<Finding>,
    keys: Vec<&'a str>,
}

impl<'a> Overlap<'a> {
    pub fn new(layer: &'a Layer, path: &'a BundlePath, findings: &'a mut Vec<Finding>) -> Self {
        Self {
            dialect: clients::of(path),
            layer,
            path,
            findings,
            keys: Vec::new(),
        }
    }

    /// Checks `later` before it is merged into `earlier`.
    pub fn check_merge(&mut self, earlier: &Json, later: &'a Json) {
        if self.dialect.list(&self.keys) == List::Replaced {
            return;
        }
        let finding = match later.is_array() {
            true => self.compare_lists(earlier, later),
            false => self.compare_variables(earlier, later),
        };
        self.findings.extend(finding);
        for (key, later) in later.members() {
            if let Some(earlier) = earlier.get(key) {
                self.keys.push(key);
                self.check_merge(earlier, later);
                self.keys.pop();
            }
        }
    }

    /// Checks `dropped`, the value of earlier layers that `replacement` discards.
    pub fn check_replacement(&mut self, replacement: &'a Replacement, dropped: &'a Json) {
        self.keys = replacement.keys.iter().map(String::as_str).collect();
        self.check_dropped_value(dropped, &replacement.span);
    }

    fn check_dropped_value(&mut self, dropped: &'a Json, span: &Span) {
        let finding = self.find_lost_restrictions(dropped.items(), span);
        self.findings.extend(finding);
        for (key, member) in dropped.members() {
            self.keys.push(key);
            self.check_dropped_value(member, span);
            self.keys.pop();
        }
    }

    fn find_lost_restrictions(&self, dropped: &[Json], span: &Span) -> Option<Finding> {
        let files = self.layer.files.get(self.path)?.iter();
        let lists = files.filter_map(|file| File::document_tree(file)?.at(&self.keys));
        let kept: HashSet<_> = lists.flat_map(Json::items).collect();
        // A layer for one system replaces each hook with its own equivalent.
        if self.keys.first() == Some(&"hooks") && kept.len() >= dropped.len() {
            return None;
        }
        let lost = dropped.iter().filter(|item| !kept.contains(item));
        let lost: Vec<_> = lost.filter(|item| self.is_restriction(item)).collect();
        let origin = &lost.first()?.origin;
        let (key, name) = (self.keys.join("."), &self.layer.name);
        let entries = first_few(
            lost.iter().map(|item| toml::format_inline(item)),
            NAMED_ENTRY_LIMIT,
        );
        let message = format!("`replace` drops {entries} from `{key}` ({origin}).");
        let finding = Finding::warning("replace-drops-restriction", span, message)
            .effect(format!(
                "Devices with the layer `{name}` get no entry of this list from earlier layers, even one that is added later."
            ))
            .fix(format!("In place of `replace`, {}", self.suggest_removal(&lost)));
        Some(finding.at(format!("{name}:{key}")))
    }

    /// Whether deleting `item` from the current list loosens the policy, as `diff` judges it.
    fn is_restriction(&self, item: &Json) -> bool {
        let removal = Edit {
            file: self.path.relative(),
            documents: [None, None],
            keys: &self.keys,
            before: Some(&item.to_json()),
            after: None,
            is_item: true,
        };
        self.dialect.list(&self.keys) == List::Other && self.dialect.judge(&removal).loosens
    }

    fn compare_lists(&self, earlier: &Json, later: &Json) -> Option<Finding> {
        let written: HashSet<_> = later.items().iter().collect();
        let (repeated, omitted): (Vec<_>, Vec<_>) =
            (earlier.items().iter()).partition(|item| written.contains(item));
        let origin = &omitted.first()?.origin;
        let repeated_count = HashSet::<&Json>::from_iter(repeated).len();
        let adds_nothing = repeated_count == written.len();
        let is_layer = !self.layer.name.is_empty();
        let kind = self.dialect.list(&self.keys);
        let severity = match kind {
            List::Exhaustive if adds_nothing => Severity::Error,
            List::Exhaustive if repeated_count > 0 => Severity::Warning,
            List::Permits if is_layer && adds_nothing => Severity::Error,
            List::Other if is_layer && adds_nothing => Severity::Warning,
            _ => return None,
        };
        let key = self.keys.join(".");
        let message = match adds_nothing {
            true => format!(
                "This `{key}` changes nothing: lists add up, and it holds only what is there already."
            ),
            false => format!("This `{key}` reads as a replacement, but lists add up."),
        };
        let fix = match kind {
            _ if !is_layer => format!("To narrow the list, edit it in {}.", origin.file()),
            // `replace` would also discard the restrictions that earlier layers get in the future.
            List::Other => format!("Delete this list, and {}", self.suggest_removal(&omitted)),
            _ => format!("To take this list whole, {}", self.suggest_replacement()),
        };
        let effect = format!("What it leaves out stays in force, such as the entry at {origin}.");
        let finding = Finding::new(severity, "list-adds-up", &later.origin.key(), message);
        Some(finding.effect(effect).fix(fix).at(key))
    }

    /// A variable that holds a list is one string, so the later value overrides all of its items.
    fn compare_variables(&self, earlier: &Json, later: &Json) -> Option<Finding> {
        let ["env", variable] = self.keys[..] else {
            return None;
        };
        let kept = HashSet::<&str>::from_iter(list_item_names(variable, later.as_str()?));
        let mut lost = list_item_names(variable, earlier.as_str()?);
        lost.retain(|name| !kept.contains(name));
        // An empty value is the documented way to unset a variable.
        if lost.is_empty() || kept.is_empty() {
            return None;
        }
        let (key, names) = (
            self.keys.join("."),
            first_few(lost.iter(), NAMED_ENTRY_LIMIT),
        );
        let message = format!(
            "This `{key}` replaces the value at {}, and omits {names}.",
            earlier.origin
        );
        let fix = match self.layer.name.is_empty() {
            true => "Repeat them in this value, or set the variable in only one file.".into(),
            false => format!(
                "Repeat them in this value. To drop them, {}",
                self.suggest_replacement()
            ),
        };
        let finding = Finding::warning("overridden-list", &later.origin.key(), message)
            .effect("A variable is one string, so its items do not add up.");
        Some(finding.fix(fix).at(key))
    }

    fn suggest_replacement(&self) -> String {
        let (key, name) = (self.keys.join("."), &self.layer.name);
        format!("put `replace = [\"{key}\"]` under [layers.{name}] in policyseal.toml.")
    }

    fn suggest_removal(&self, entries: &[&Json]) -> String {
        let (key, name) = (self.keys.join("."), &self.layer.name);
        let shown = entries.iter().take(SUGGESTED_ENTRY_LIMIT);
        let shown = shown.map(|entry| toml::format_inline(entry));
        let ellipsis = (entries.len() > SUGGESTED_ENTRY_LIMIT).then(|| "…".to_owned());
        let entries = Vec::from_iter(shown.chain(ellipsis)).join(", ");
        format!(
            "name the entries to drop: `remove = {{ \"{key}\" = [{entries}] }}` under [layers.{name}] in policyseal.toml."
        )
    }
}

/// The names of the items in `value`, without their values, which may be credentials. Empty if
/// `variable` does not hold a list.
fn list_item_names<'a>(variable: &str, value: &'a str) -> Vec<&'a str> {
    let (item_separators, value_separators): (&[char], &[char]) = match variable {
        "OTEL_RESOURCE_ATTRIBUTES" => (&[','], &['=']),
        _ if variable.starts_with("OTEL_") && variable.ends_with("_HEADERS") => (&[','], &['=']),
        "ANTHROPIC_CUSTOM_HEADERS" => (&['\n'], &[':']),
        "ANTHROPIC_BETAS" | "NO_PROXY" | "no_proxy" => (&[',', ' '], &[]),
        _ => return Vec::new(),
    };
    let items = value.split(item_separators);
    let names = items.filter_map(|item| item.split(value_separators).next());
    names
        .map(str::trim)
        .filter(|name| !name.is_empty())
        .collect()
}
