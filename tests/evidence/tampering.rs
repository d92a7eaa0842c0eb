//! A zip that was changed after the server sealed it.

use std::collections::BTreeMap;
use std::fs;

use fastrand::Rng;
use policyseal_tests::{Folder, Organisation, POLICY};
use serde_json::Value;

use crate::support::*;
use crate::team::Colleague;

/// With every kind of record: two roots, a renewed release, reports and events.
fn evidence() -> Evidence {
    let organisation = FEW.organisation();
    organisation.does("keys rotate release").succeeds();
    let evidence = Evidence::of(&organisation, &[]);
    assert!(!evidence.table("events").is_empty());
    evidence
}

/// The code and the message of the first finding about `file`, once `edit` has been made.
#[track_caller]
fn finding(evidence: &Evidence, file: &str, edit: impl FnOnce(&mut Evidence)) -> String {
    let mut changed = evidence.clone();
    edit(&mut changed);
    let outcome = changed.verify(&["--format", "json"]);
    assert_eq!(outcome.status, Some(1), "{file}: {outcome:?}");
    let result = outcome.json();
    assert_eq!(result["verified"], false);
    let mut findings = result["findings"].as_array().unwrap().iter();
    let found = findings.find(|it| it["file"] == file);
    let found = found.unwrap_or_else(|| panic!("{file} is not named in {result}"));
    let [code, message] = ["code", "message"].map(|it| found[it].as_str().unwrap());
    format!("{code}: {message}")
}

fn edit_lines(evidence: &mut Evidence, file: &str, edit: impl FnOnce(&mut Vec<&str>)) {
    let mut lines = Vec::from_iter(evidence.text(file).split_inclusive('\n'));
    edit(&mut lines);
    let text = lines.concat();
    evidence.files.insert(file.into(), text.into());
}

#[test]
fn any_file_that_is_altered_or_removed_is_named() {
    let (evidence, mut random) = (evidence(), Rng::with_seed(1));
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    for name in evidence.files.keys() {
        let is_alike = !name.ends_with(".csv") && !name.ends_with(".jsonl");
        let folder = name.rsplit_once('/').filter(|_| is_alike);
        let kind = folder.map_or(&**name, |(folder, _)| folder);
        kinds.entry(kind).or_default().push(name);
    }
    assert_eq!(kinds.len(), 23, "{:?}", kinds.keys());

    for names in kinds.values() {
        for _ in 0..3 {
            let name = *random.choice(names).unwrap();
            finding(&evidence, name, |it| {
                let bytes = it.files.get_mut(name).unwrap();
                *random.choice(bytes).unwrap() ^= 1;
            });
        }
        let name = *random.choice(names).unwrap();
        finding(&evidence, name, |it| {
            it.files.get_mut(name).unwrap().push(b'x')
        });
        let removed = finding(&evidence, name, |it| drop(it.files.remove(name)));
        assert_eq!(removed, "removed: it is missing", "{name}");
    }
}

#[test]
fn every_field_of_every_kind_of_line_is_covered() {
    let (evidence, mut random) = (evidence(), Rng::with_seed(2));
    for file in [LOG, DEVICES] {
        let parse = |line| serde_json::from_str::<Value>(line).unwrap();
        let lines = Vec::from_iter(evidence.text(file).lines());
        let mut places = BTreeMap::<_, Vec<_>>::new();
        for (index, line) in lines.iter().map(|it| parse(it)).enumerate() {
            for pointer in leaves(&line, String::new()) {
                places.entry(pointer).or_default().push(index);
            }
        }
        assert!(places.len() > 20);
        for (pointer, indexes) in places {
            let index = random.choice(indexes).unwrap();
            let mut line = parse(lines[index]);
            let value = line.pointer_mut(&pointer).unwrap();
            *value = match &*value {
                Value::String(text) => text.chars().rev().chain(['0']).collect::<String>().into(),
                Value::Number(number) => (number.as_u64().unwrap() + 1).into(),
                other => (other != true).into(),
            };
            finding(&evidence, file, |it| {
                let text = it.text(file).replacen(lines[index], &line.to_string(), 1);
                it.files.insert(file.into(), text.into());
            });
        }
    }
}

/// A JSON pointer to each value that holds no other.
fn leaves(value: &Value, pointer: String) -> Vec<String> {
    let below = |(name, value): (&str, _)| leaves(value, format!("{pointer}/{name}"));
    match value {
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(a, b)| below((a.as_str(), b)))
            .collect(),
        Value::Array(items) => items
            .iter()
            .take(1)
            .flat_map(|it| below(("0", it)))
            .collect(),
        _ => vec![pointer],
    }
}

#[test]
fn a_line_that_is_removed_moved_or_repeated_is_named_by_its_number() {
    let (evidence, mut random) = (evidence(), Rng::with_seed(3));
    for file in [LOG, DEVICES] {
        let count = evidence.text(file).lines().count();
        for index in [0, random.usize(1..count - 2), count - 2] {
            let number = index + 1;
            let said = |edit: &dyn Fn(&mut Vec<&str>)| {
                let mut changed = evidence.clone();
                edit_lines(&mut changed, file, edit);
                changed.verify(&[]).exits(1)
            };
            said(&|lines| _ = lines.remove(index))
                .says(&format!("removed: {file}: entry {number} is missing"));
            said(&|lines| lines.swap(index, index + 1))
                .says(&format!("reordered: {file}: entry {number} comes after"));
            said(&|lines| lines.insert(index, lines[index]))
                .says(&format!("added: {file}: entry {number} is there twice"));
            said(&|lines| lines.truncate(number))
                .says(&format!("removed: {file}: entry {} is missing", number + 1));
        }
    }
}

#[test]
fn a_flattering_table_or_an_extra_file_is_named() {
    let evidence = evidence();
    let table = "tables/history.csv";
    let mut lines = evidence.text(table).lines();
    let index = lines.position(|it| it.contains(",silent,")).unwrap();
    let hidden = finding(&evidence, table, |it| {
        edit_lines(it, table, |lines| _ = lines.remove(index));
    });
    let expected = format!("altered: line {} is not what the records give", index + 1);
    assert_eq!(hidden, expected);

    for name in ["summary.html", "records/files/0", "diffs/9.txt"] {
        let added = finding(&evidence, name, |it| {
            drop(it.files.insert(name.into(), vec![]))
        });
        assert_eq!(added, "added: no record accounts for it");
    }
}

#[test]
fn another_organisations_evidence_is_refused() {
    let mut evidence = Evidence::of(&Organisation::with(POLICY), &[]);
    evidence.fingerprint = Organisation::created().fingerprint();
    evidence.verify(&[]).exits(1).says("not the one given");
}

#[test]
fn a_file_that_is_damaged_or_is_no_evidence_gets_a_plain_refusal() {
    let evidence = Evidence::of(&Organisation::with(POLICY), &[]);
    let whole = fs::read(evidence.packed().join("evidence.zip")).unwrap();
    for bytes in [&b""[..], b"Not a zip", &whole[..whole.len() / 2]] {
        let folder = Folder::with(&[("evidence.zip", bytes)]);
        let outcome = verify(&folder.arg_for("evidence.zip"), &evidence.fingerprint, &[]);
        outcome.exits(1).says("evidence.zip").says("damaged");
    }

    let with = |name: &str, bytes: Vec<u8>| {
        let mut changed = evidence.clone();
        changed.files.insert(name.into(), bytes);
        changed.verify(&[]).exits(1)
    };
    with("../report.html", vec![]).says("odd path");
    with(LOG, vec![b'\n'; 4 << 20]).says("past its limit");
    let mut other = evidence.clone();
    other.files = [("notes.txt".into(), vec![])].into();
    other.verify(&[]).exits(1).says("audit export");
}
