//! A layer's `remove`: single entries to delete from the lists and objects of earlier layers.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use policyseal_shared::clients::claude_code::merge::Value;
use policyseal_shared::json;

use super::layer::split_key;
use super::{File, Finding, Json, Layer, toml};
use crate::checks::spelling::nearest;

/// Identifies an entry of `remove` by its byte offset in policyseal.toml.
pub type EntryOffset = usize;

#[derive(Clone)]
pub struct Removal {
    /// The dotted key of a list or an object.
    key: String,
    /// Items of the list, or names of the object's members.
    entries: Vec<Json>,
}

impl Removal {
    /// Reads the value of `remove`. TOML parses an unquoted dotted key as nested tables.
    pub fn parse_table(table: &Json, findings: &mut Vec<Finding>) -> Vec<Self> {
        let mut removals = Vec::new();
        let mut pending = vec![(Vec::new(), table)];
        while let Some((keys, node)) = pending.pop() {
            if node.is_object() {
                let members = node.members();
                pending.extend(members.map(|(key, member)| ([&keys[..], &[key]].concat(), member)));
            } else if node.is_array() && !keys.is_empty() {
                let (key, entries) = (keys.join("."), node.items().to_vec());
                removals.push(Self { key, entries });
            } else {
                let message =
                    "`remove` takes a table that maps each dotted key to a list of entries.";
                let fix = r#"Write it as in `remove = { "permissions.allow" = ["WebFetch"] }`."#;
                findings.push(Finding::fatal("config", &node.origin, message).fix(fix));
            }
        }
        removals
    }

    /// Deletes the entries from `document`, and returns those that it contained.
    pub fn delete_entries(&self, document: &mut Json) -> Vec<EntryOffset> {
        let matched = self.find_entries_in(document);
        if matched.is_empty() {
            return Vec::new();
        }
        let keys = split_key(document, &self.key).unwrap_or_default();
        match get_mut(document, &keys).map(|target| &mut target.value) {
            Some(Value::Array(items)) => {
                let matched: HashSet<_> = matched.iter().copied().collect();
                Arc::make_mut(items).retain(|item| !matched.contains(item));
            }
            Some(Value::Object(members)) => {
                for name in matched.iter().filter_map(|entry| entry.as_str()) {
                    Arc::make_mut(members).remove(name);
                }
            }
            _ => {}
        }
        matched.into_iter().map(get_offset).collect()
    }

    /// Reports each entry that has no effect: `matched` does not contain it, or `layer` adds it again.
    pub fn check_entries(
        &self,
        layer: &Layer,
        all_layers: &[&Layer],
        matched: &BTreeSet<EntryOffset>,
        findings: &mut Vec<Finding>,
    ) {
        let (key, name) = (&self.key, &layer.name);
        let own_lists = self.list_targets(layer).filter(|target| target.is_array());
        let added_again: HashSet<_> = own_lists.flat_map(Json::items).collect();
        for entry in &self.entries {
            let (problem, fix) = if added_again.contains(entry) {
                let fix = format!("Delete it from the files in layers/{name}/.");
                (format!("the layer `{name}` adds it again"), fix)
            } else if matched.contains(&get_offset(entry)) {
                continue;
            } else {
                let fix = match self.find_similar_entry(entry, all_layers) {
                    Some(similar) => format!("Did you mean {}?", json::to_string(&similar)),
                    None => "Write the whole dotted key, and the entry exactly as an earlier layer has it.".into(),
                };
                (format!("no layer before `{name}` has it there"), fix)
            };
            let shown = toml::format_inline(entry);
            let message = format!("`remove` names {shown} in `{key}`, but {problem}.");
            let finding = Finding::error("unused-remove", &entry.origin, message)
                .effect("The entry that it was meant to remove stays in force.");
            findings.push(
                finding
                    .fix(fix)
                    .at(format!("{key}:{}", entry.as_str().unwrap_or(&shown))),
            );
        }
    }

    fn find_entries_in(&self, document: &Json) -> Vec<&Json> {
        let Some(target) = self.find_target(document) else {
            return Vec::new();
        };
        let items: HashSet<_> = target.items().iter().collect();
        let is_present = |entry: &&Json| {
            items.contains(entry) || entry.as_str().and_then(|name| target.get(name)).is_some()
        };
        self.entries.iter().filter(is_present).collect()
    }

    fn find_target<'a>(&self, document: &'a Json) -> Option<&'a Json> {
        let keys = split_key(document, &self.key)?;
        keys.iter().try_fold(document, |node, key| node.get(key))
    }

    fn list_targets<'a>(&self, layer: &'a Layer) -> impl Iterator<Item = &'a Json> {
        let files = layer.files.values().flatten();
        let documents = files.filter_map(File::document_tree);
        documents.filter_map(|document| self.find_target(document))
    }

    fn find_similar_entry<'a>(&self, entry: &Json, layers: &[&'a Layer]) -> Option<&'a str> {
        let written = entry.as_str()?;
        let targets = layers.iter().flat_map(|layer| self.list_targets(layer));
        let candidates = targets.flat_map(|target| {
            let items = target.items().iter().filter_map(Json::as_str);
            items.chain(target.members().map(|(name, _)| name))
        });
        nearest(written, candidates.filter(|&other| other != written))
    }
}

fn get_offset(entry: &Json) -> EntryOffset {
    entry.origin.range.start
}

fn get_mut<'a>(document: &'a mut Json, keys: &[String]) -> Option<&'a mut Json> {
    keys.iter()
        .try_fold(document, |node, key| match &mut node.value {
            Value::Object(members) => Arc::make_mut(members).get_mut(key.as_str()),
            _ => None,
        })
}
