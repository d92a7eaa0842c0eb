//! The settings, and entries of lists, in which two documents differ.

use std::collections::{BTreeSet, HashSet};

use policyseal_shared::BundlePath;
use policyseal_shared::clients::host;
use serde_json::Value;

use super::{Change, Kind};
use crate::compile::clients::{self, Dialect, Edit, List};
use crate::compile::managed_dir;
use crate::compile::report::redact;

/// `whole` is the change to the file itself.
pub fn changes(path: &BundlePath, mut whole: Change, contents: [Option<&[u8]>; 2]) -> Vec<Change> {
    let documents = contents.map(|bytes| host::read_document(path, bytes?));
    let documents = documents.each_ref().map(Option::as_ref);
    let mut comparison = Comparison {
        path,
        dialect: clients::of(path),
        documents,
        keys: Vec::new(),
        changes: Vec::new(),
    };
    let judgement = comparison.dialect.judge(&comparison.edit(documents, false));
    (whole.loosens, whole.effect) = (judgement.loosens, judgement.effect.map(str::to_owned));
    comparison.compare(documents);

    let mut changes = comparison.changes;
    if whole.kind == Kind::Changed && changes.is_empty() {
        whole.effect = Some("Its meaning is the same: only order or empty values differ.".into());
    }
    if whole.kind != Kind::Changed || changes.is_empty() {
        changes.push(whole);
    }
    changes
}

struct Comparison<'a> {
    path: &'a BundlePath,
    dialect: &'a dyn Dialect,
    documents: [Option<&'a Value>; 2],
    keys: Vec<&'a str>,
    changes: Vec<Change>,
}

impl<'a> Comparison<'a> {
    fn compare(&mut self, sides: [Option<&'a Value>; 2]) {
        let all = |is: fn(&Value) -> bool| sides.into_iter().flatten().all(is);
        let is_whole = match self.dialect.list(&self.keys) {
            List::Replaced => true,
            List::Overridden => !all(Value::is_object),
            // An absent list of this kind permits everything, and an empty one nothing.
            List::Exhaustive => sides.contains(&None),
            List::Permits | List::Other => self.dialect.order_matters(&self.keys, sides),
        };
        if sides[0] == sides[1] {
        } else if !is_whole && all(Value::is_object) {
            let objects = sides.into_iter().filter_map(|side| side?.as_object());
            for key in objects
                .flat_map(|object| object.keys())
                .collect::<BTreeSet<_>>()
            {
                self.keys.push(key);
                self.compare(sides.map(|side| side?.get(key)));
                self.keys.pop();
            }
        } else if !is_whole && all(Value::is_array) {
            let [before, after] = sides.map(|side| {
                side.and_then(Value::as_array)
                    .map_or(&[][..], Vec::as_slice)
            });
            let removed = Vec::from_iter(missing_from(after, before));
            let covered = self
                .dialect
                .are_covered(&self.keys, &removed, self.documents[1]);
            for (item, is_covered) in removed.into_iter().zip(covered) {
                self.record([Some(item), None], true, is_covered);
            }
            for item in missing_from(before, after) {
                self.record([None, Some(item)], true, false);
            }
        } else {
            self.record(sides, false, false);
        }
    }

    fn record(&mut self, sides: [Option<&'a Value>; 2], is_item: bool, is_covered: bool) {
        let judgement = self.dialect.judge(&self.edit(sides, is_item));
        let [before, after] = sides.map(|side| side.map(|value| self.shown(value)));
        self.changes.push(Change {
            loosens: judgement.loosens && !is_covered,
            key: Some(self.keys.join(".")),
            before,
            after,
            effect: judgement.effect.map(str::to_owned),
            ..Change::new(self.path, &sides)
        });
    }

    fn edit(&self, [before, after]: [Option<&'a Value>; 2], is_item: bool) -> Edit<'_> {
        Edit {
            file: self.path.relative(),
            documents: self.documents,
            keys: &self.keys,
            before,
            after,
            is_item,
        }
    }

    /// Without secrets, and the same on every system.
    fn shown(&self, value: &Value) -> Value {
        // Often it is only the name that gives a secret away.
        let name = Value::from(self.keys.last().copied().unwrap_or_default());
        let pair = format!(
            "{name}:{}",
            map_texts(value, &|text| managed_dir::contract(self.path, text))
        );
        let redacted = redact(&pair);
        let shown = redacted
            .strip_prefix(&format!("{name}:"))
            .unwrap_or(&redacted);
        serde_json::from_str(shown).unwrap_or_else(|_| shown.into())
    }
}

fn missing_from<'a>(list: &'a [Value], items: &'a [Value]) -> impl Iterator<Item = &'a Value> {
    let mut seen: HashSet<_> = list.iter().collect();
    items.iter().filter(move |item| seen.insert(item))
}

fn map_texts(value: &Value, map: &dyn Fn(&str) -> String) -> Value {
    match value {
        Value::String(text) => map(text).into(),
        Value::Array(items) => items.iter().map(|item| map_texts(item, map)).collect(),
        Value::Object(members) => members
            .iter()
            .map(|(k, v)| (k.clone(), map_texts(v, map)))
            .collect(),
        _ => value.clone(),
    }
}
