//! Reads audit entries from what a lost server left: its log as text or JSON, the output of
//! `audit log --format json`, or an evidence export.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read, Seek};
use std::path::Path;

use anyhow::{Context, Result};
use policyseal_shared::exit::InputError;
use policyseal_shared::{limits, refuse};
use regex::{Captures, Regex};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::LostChange;
use crate::evidence::records::LOG;

/// A line of the text log. No quote may come before the level, so a field cannot imitate one.
const ENTRY_PATTERN: &str = r#"^[^"]*?\bINFO (?<action>[a-z]+\.[a-z-]+) actor="(?<actor>(?:[^"\\]|\\.)*)" subject="(?<subject>(?:[^"\\]|\\.)*)" sequence=(?<sequence>[0-9]+)(?: role="(?<role>[a-z]+)")?"#;
const START_PATTERN: &str = r#"^[^"]*?\bINFO listening on \S+ organisation=([0-9a-f]{64})"#;
const ESCAPE_PATTERN: &str = r"\\u\{([0-9a-f]{1,6})\}|\\(.)";

/// The entries of one or more files, from a given sequence number on.
pub struct LostHistory {
    first_sequence: u64,
    /// Those that ended some access.
    pub changes: Vec<LostChange>,
    sequences: BTreeSet<u64>,
    used_token_ids: BTreeSet<String>,
    /// These two are of the file that is being read.
    organisations: BTreeSet<String>,
    is_recognised: bool,
    patterns: [Regex; 3],
}

impl LostHistory {
    pub fn new(first_sequence: u64) -> Result<Self> {
        Ok(Self {
            first_sequence,
            changes: Vec::new(),
            sequences: BTreeSet::new(),
            used_token_ids: BTreeSet::new(),
            organisations: BTreeSet::new(),
            is_recognised: false,
            patterns: [
                Regex::new(ENTRY_PATTERN)?,
                Regex::new(START_PATTERN)?,
                Regex::new(ESCAPE_PATTERN)?,
            ],
        })
    }

    /// Refuses a file that has no entry, or that is not from the organisation `fingerprint`.
    pub fn read_file(&mut self, path: &Path, fingerprint: &str) -> Result<()> {
        let name = path.display();
        (self.organisations, self.is_recognised) = Default::default();
        let file = InputError::open(path).with_context(|| format!("cannot read {name}"))?;
        if let Err(error) = self.read_source(BufReader::new(file)) {
            refuse!("cannot read {name}: {error:#}");
        } else if !self.is_recognised {
            refuse!(
                "{name} holds no audit entry; give the server's uncompressed log, the output of `policyseal audit log --format json`, or the zip from `policyseal audit export`"
            );
        } else if self.organisations.iter().any(|it| it != fingerprint) {
            refuse!("{name} has entries of another organisation; give only this server's log");
        }
        Ok(())
    }

    pub fn get_last_sequence(&self) -> Option<u64> {
        self.sequences.last().copied()
    }

    /// The first and the last number of each run of entries that no file has.
    pub fn list_gaps(&self) -> Vec<(u64, u64)> {
        let (mut gaps, mut expected) = (Vec::new(), self.first_sequence);
        for &sequence in &self.sequences {
            if sequence > expected {
                gaps.push((expected, sequence - 1));
            }
            expected = sequence.saturating_add(1);
        }
        gaps
    }

    fn read_source(&mut self, mut source: impl BufRead + Seek) -> Result<()> {
        match source.fill_buf()? {
            [b'P', b'K', 3, 4, ..] => {
                let mut archive = zip::ZipArchive::new(source)?;
                let log = archive
                    .by_name(LOG)
                    .context("it is not an evidence export")?;
                self.read_lines(BufReader::new(log))
            }
            // PowerShell's `>` writes UTF-16.
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
                let mut bytes = Vec::new();
                source.read_to_end(&mut bytes)?;
                self.read_lines(encoding_rs::UTF_8.decode(&bytes).0.as_bytes())
            }
            _ => self.read_lines(source),
        }
    }

    fn read_lines(&mut self, mut source: impl BufRead) -> Result<()> {
        let mut line = Vec::new();
        while (&mut source)
            .take(limits::BUNDLE_BYTES)
            .read_until(b'\n', &mut line)?
            > 0
        {
            let text = String::from_utf8_lossy(&line);
            self.parse_line(&anstream::adapter::strip_str(&text).to_string());
            line.clear();
        }
        Ok(())
    }

    fn parse_line(&mut self, line: &str) {
        let [entry_pattern, start_pattern, escape_pattern] = &self.patterns;
        let record = if let Some(fields) = entry_pattern.captures(line) {
            let get_field = |name| fields.name(name).map(|it| it.as_str());
            let unescape = |it| escape_pattern.replace_all(it, decode_escape);
            json!({
                "action": get_field("action"),
                "actor": get_field("actor"),
                "subject": get_field("subject").map(unescape),
                "sequence": get_field("sequence").and_then(|it| it.parse::<u64>().ok()),
                "role": get_field("role"),
            })
        } else if let Some(fields) = start_pattern.captures(line) {
            json!({ "organisation": fields.get(1).map(|it| it.as_str()) })
        } else {
            // A journal puts its own prefix before the object.
            let object = line.find('{').and_then(|start| line.get(start..));
            serde_json::from_str(object.unwrap_or_default()).unwrap_or_default()
        };
        match record.get("entries").and_then(Value::as_array) {
            Some(entries) => entries.iter().for_each(|entry| self.add_record(entry)),
            None => self.add_record(&record),
        }
    }

    fn add_record(&mut self, record: &Value) {
        let get_text = |pointer| record.pointer(pointer).and_then(Value::as_str);
        let (action, subject) = (
            get_text("/action").or(get_text("/message")),
            get_text("/subject"),
        );
        let is_about_organisation = action.is_some_and(|it| it.starts_with("organisation."));
        let organisation = get_text("/organisation").or(subject.filter(|_| is_about_organisation));
        self.organisations.extend(organisation.map(String::from));
        let sequence = record.get("sequence").and_then(Value::as_u64);
        let sequence = sequence.filter(|_| action.is_some() && subject.is_some());
        self.is_recognised |= organisation.is_some() || sequence.is_some();
        if let Some(sequence) = sequence.filter(|&it| it >= self.first_sequence) {
            self.sequences.insert(sequence);
            let mut subject = subject;
            if action == Some("device.enrol") {
                let token_id = get_text("/actor").and_then(|it| it.strip_prefix("token "));
                subject = token_id.filter(|&id| self.used_token_ids.insert(id.into()));
            }
            let role = get_text("/detail/role").or(get_text("/role"));
            let change = json!({ "action": action, "subject": subject, "role": role });
            self.changes.extend(LostChange::deserialize(change));
        }
    }
}

/// The text log quotes a field as Rust's `Debug` does.
fn decode_escape(escape: &Captures) -> String {
    let code_point = escape
        .get(1)
        .and_then(|it| u32::from_str_radix(it.as_str(), 16).ok());
    let character = code_point.and_then(char::from_u32).map(String::from);
    character.unwrap_or_else(|| escape.get(2).map_or("", |it| it.as_str()).into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{LostAction, Role};

    #[test]
    fn entries_are_found_behind_prefixes_and_colours_and_gaps_are_listed() {
        let log = [
            r#"2027-01-01T00:00:00Z  INFO user.remove actor="a" subject="before" sequence=4"#,
            r#"Jan 1 host policyseal[7]: 2027  INFO user.remove actor="a" subject="\"e\u{301}\\" sequence=5"#,
            "\x1b[32m INFO\x1b[0m user.invite \x1b[3mactor\x1b[0m=\"a\" subject=\"b\" sequence=6 role=\"auditor\"\r",
            r#" WARN other name=" INFO user.remove actor="a" subject="injected" sequence=7""#,
            r#"host[7]: {"level":"INFO","message":"token.revoke","subject":"c","sequence":9}"#,
            r#"{"entries":[{"action":"release.publish","subject":"2","sequence":10}]}"#,
        ];
        let mut history = LostHistory::new(5).unwrap();
        history.read_lines(log.join("\n").as_bytes()).unwrap();
        let found = history
            .changes
            .iter()
            .map(|it| (it.action, &*it.subject, it.role));
        let expected = [
            (LostAction::RemoveUser, "\"e\u{301}\\", None),
            (LostAction::InviteUser, "b", Some(Role::Auditor)),
            (LostAction::RevokeToken, "c", None),
        ];
        assert_eq!(Vec::from_iter(found), expected);
        assert_eq!(history.list_gaps(), [(7, 8)]);
    }
}
