//! The keys, tools and hook events that the client knows, from `catalogue.toml`.
//!
//! The file is parsed on first use, so a program that never asks pays nothing for it.

mod key;
mod loosens;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

pub use key::{Combine, Key, Matches, Merge, Shape, Sources, Text};
pub use loosens::{Loosens, loosens};

/// The known keys of one kind of object.
pub type Record = BTreeMap<String, Key>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Catalogue {
    pub records: BTreeMap<String, Record>,
    pub tools: Tools,
    pub models: Models,
    pub env: Variables,
}

/// Each map leads from a name to the current tool that does its work.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tools {
    pub current: Vec<String>,
    pub renamed: BTreeMap<String, String>,
    pub removed: BTreeMap<String, String>,
    pub mistakes: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Models {
    pub aliases: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Variables {
    pub known: Vec<String>,
    pub ignored: Vec<String>,
    pub locks: Vec<String>,
    pub pins: Vec<String>,
    pub effects: BTreeMap<String, String>,
}

#[expect(clippy::expect_used, reason = "the file is ours, and a test parses it")]
pub static CATALOGUE: LazyLock<Catalogue> = LazyLock::new(|| {
    toml::from_str(include_str!("catalogue.toml")).expect("the catalogue is valid")
});

/// The record for the top of managed-settings.json.
pub const SETTINGS: &str = "settings";

/// A name that the catalogue lacks has no keys.
pub fn record(name: &str) -> &'static Record {
    static EMPTY: Record = Record::new();
    CATALOGUE.records.get(name).unwrap_or(&EMPTY)
}

/// The key that governs the setting at `path`: for `["env", "TZ"]`, that is `env`.
pub fn key(path: &[impl AsRef<str>]) -> Option<&'static Key> {
    let (first, rest) = path.split_first()?;
    let mut key = record(SETTINGS).get(first.as_ref())?;
    let mut shape = &key.shape;
    for name in rest {
        match (shape.record(), shape) {
            (Some(inner), _) => {
                key = record(inner).get(name.as_ref())?;
                shape = &key.shape;
            }
            // A map with a direction of its own governs all of its entries.
            (None, Shape::Map(entry)) if key.loosens.is_none() => shape = entry,
            _ => break,
        }
    }
    Some(key)
}

/// Every setting that has one fixed place, by its dotted path.
pub fn settings() -> &'static [(String, &'static Key)] {
    static ALL: LazyLock<Vec<(String, &Key)>> = LazyLock::new(|| {
        let mut all = Vec::new();
        let mut pending = vec![(String::new(), SETTINGS)];
        while let Some((prefix, name)) = pending.pop() {
            for (name, key) in record(name) {
                let path = format!("{prefix}{name}");
                pending.extend(key.shape.record().map(|inner| (format!("{path}."), inner)));
                all.push((path, key));
            }
        }
        all
    });
    &ALL
}

/// Whether the setting at `path` holds even when a stronger managed source replaces the file.
pub fn is_cross_source(path: &[impl AsRef<str>]) -> bool {
    get_sources(path) == Sources::Every
}

/// Which managed sources can supply the setting at `path`. A nested key inherits from its parent.
pub fn get_sources(path: &[impl AsRef<str>]) -> Sources {
    let prefixes = (1..=path.len()).filter_map(|length| path.get(..length));
    let mut sources = prefixes.filter_map(|prefix| Some(key(prefix)?.sources));
    sources
        .find(|sources| *sources != Sources::Selected)
        .unwrap_or_default()
}

impl Tools {
    /// The current name of a tool that the client understands.
    pub fn canonical(&self, name: &str) -> Option<&str> {
        let current = self.current.iter().find(|tool| *tool == name);
        current.or(self.renamed.get(name)).map(String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_record_that_a_key_names_exists() {
        fn named(shape: &Shape) -> Vec<&str> {
            match shape {
                Shape::Record(name) => vec![name],
                Shape::List(inner) | Shape::Map(inner) => named(inner),
                Shape::Either(first, second) => [named(first), named(second)].concat(),
                _ => Vec::new(),
            }
        }
        for (name, record) in &CATALOGUE.records {
            for key in record.values() {
                let variants = key.values.iter().filter(|_| key.selects);
                let variants = variants.map(|value| format!("{name}/{value}"));
                for wanted in variants.chain(named(&key.shape).into_iter().map(String::from)) {
                    assert!(CATALOGUE.records.contains_key(&wanted), "{wanted}");
                }
            }
        }
    }

    #[test]
    fn a_path_leads_to_the_key_that_governs_it() {
        assert_eq!(key(&["fallbackModel"]).unwrap().merge, Merge::Whole);
        assert!(key(&["permissions", "Deny"]).is_none());
        assert!(is_cross_source(&["env", "TZ"]));
        assert!(is_cross_source(&["sandbox", "ripgrep", "command"]));
        assert!(!is_cross_source(&["sandbox", "enabled"]));
        assert_eq!(get_sources(&["policyHelper", "path"]), Sources::Highest);
        assert_eq!(get_sources(&["forceLoginOrgUUID"]), Sources::Login);
    }

    /// `merge` names these keys itself, so that a sync does not parse the catalogue.
    #[test]
    fn merge_replaces_exactly_the_keys_that_the_catalogue_marks() {
        use crate::clients::claude_code::merge::is_replaced_whole;
        for (path, key) in settings() {
            let mut path: Vec<_> = path.split('.').collect();
            assert_eq!(is_replaced_whole(&path), key.merge == Merge::Whole);
            path.push("entry");
            assert_eq!(is_replaced_whole(&path), key.merge == Merge::EntriesWhole);
        }
    }
}
