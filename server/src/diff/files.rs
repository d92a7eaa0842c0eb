//! Which files differ between two manifests, and how.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use policyseal_shared::clients::Client;
use policyseal_shared::clients::codex::{self, Codex};
use policyseal_shared::manifest::{File, Mode};
use policyseal_shared::{BundlePath, Digest};
use serde::Deserialize;
use serde_json::value::RawValue;
use similar::TextDiff;

use super::{Change, Detail, Kind, codex_rules, document};
use crate::compile::clients::{self, Place, Role};
use crate::compile::managed_dir;
use crate::compile::report::redact;

const LARGEST_TEXT: usize = 1 << 20;
const SUMMARY_LINES: usize = 30;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Delta {
    path: BundlePath,
    sides: Sides,
}

/// Before and after.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Sides {
    Shipped([Option<File>; 2]),
    LeftAlone([Option<()>; 2]),
}

/// A manifest that has been validated before. Only the entries that differ are worth parsing.
#[derive(Default, Deserialize)]
struct Listing<'a> {
    #[serde(borrow)]
    files: BTreeMap<Name<'a>, &'a RawValue>,
    leave_alone: BTreeSet<BundlePath>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl Delta {
    pub fn between(manifests: [Option<&[u8]>; 2]) -> Vec<Self> {
        if manifests[0] == manifests[1] {
            return Vec::new();
        }
        let listings = manifests.map(|bytes| serde_json::from_slice::<Listing<'_>>(bytes?).ok());
        let [before, mut after] = listings.map(Option::unwrap_or_default);
        let shipped = |name: Name<'_>, entries: [Option<&RawValue>; 2]| {
            let [before, after] = entries.map(|entry| entry.map(RawValue::get));
            let path = (before != after).then(|| name.0.parse().ok())??;
            let files = [before, after].map(|entry| serde_json::from_str(entry?).ok());
            Some(Self {
                path,
                sides: Sides::Shipped(files),
            })
        };
        let mut deltas = Vec::new();
        for (name, entry) in before.files {
            let later = after.files.remove(&name);
            deltas.extend(shipped(name, [Some(entry), later]));
        }
        let added = after.files.into_iter();
        deltas.extend(added.filter_map(|(name, entry)| shipped(name, [None, Some(entry)])));
        for path in before.leave_alone.symmetric_difference(&after.leave_alone) {
            let sides =
                [&before.leave_alone, &after.leave_alone].map(|list| list.get(path).map(drop));
            deltas.push(Self {
                path: path.clone(),
                sides: Sides::LeftAlone(sides),
            });
        }
        deltas
    }

    /// The hashes of the file, before and after.
    pub fn contents(&self) -> [Option<Digest>; 2] {
        match self.sides {
            Sides::Shipped(files) => files.map(|file| Some(file?.sha256)),
            Sides::LeftAlone(_) => [None, None],
        }
    }

    /// Whether [`Self::changes`] looks inside the file.
    pub fn is_read(&self, lines: Option<Detail>) -> bool {
        self.role() == Role::Document
            || self.is_codex_rules()
            || lines.is_some() && self.rank().is_some()
    }

    /// Orders the files whose lines could be shown: programs and instructions matter most.
    pub fn rank(&self) -> Option<(bool, &BundlePath)> {
        let role = self.role();
        let has_lines =
            role != Role::Document && matches!(self.sides, Sides::Shipped([_, Some(_)]));
        has_lines.then_some((
            !matches!(role, Role::Program | Role::Instructions),
            &self.path,
        ))
    }

    pub fn changes<'a>(
        &self,
        blob: &impl Fn(&Digest) -> Option<&'a [u8]>,
        lines: Option<Detail>,
    ) -> Vec<Change> {
        let files = match &self.sides {
            Sides::Shipped(files) => files,
            Sides::LeftAlone(sides) => {
                let mut change = Change::new(&self.path, sides);
                change.key = Some("leave-alone".into());
                change.loosens = change.kind == Kind::Added;
                change.effect = Some(match change.loosens {
                    true => "Devices keep this file, unsigned, whatever it holds.".into(),
                    false => "Devices no longer make an exception for this file.".into(),
                });
                return vec![change];
            }
        };
        let contents = files.map(|file| blob(&file?.sha256));
        let mut change = Change::new(&self.path, files);
        match self.role() {
            Role::Document => return document::changes(&self.path, change, contents),
            // Nobody can tell what a guard stops once its code has changed.
            Role::Program if change.kind == Kind::Changed => {
                change.loosens = true;
                change.effect = Some("Whatever this program enforces may change with it.".into());
            }
            _ if self.is_codex_rules() => {
                let [before, after] = contents.map(text_in);
                let loosens = before
                    .zip(after)
                    .and_then(|(a, b)| codex_rules::loosen(a, b));
                change.loosens = loosens.unwrap_or(true);
                if loosens.is_none() {
                    change.effect = Some("It is more than plain rules, so it may loosen.".into());
                }
            }
            _ => {}
        }
        if let [Some(before), Some(after)] = files
            && before.mode != after.mode
        {
            let is = if after.mode == Mode::Executable {
                "now"
            } else {
                "no longer"
            };
            change.effect = Some(format!("It is {is} executable."));
        }
        if let Some(detail) = lines.filter(|_| change.kind != Kind::Removed) {
            change.lines = self.lines(contents, detail).unwrap_or_default();
        }
        vec![change]
    }

    fn role(&self) -> Role {
        match clients::of(&self.path).place(self.path.relative()) {
            Place::Shipped(_, role) => role,
            _ => Role::Other,
        }
    }

    fn is_codex_rules(&self) -> bool {
        self.path.client().name() == Codex.name() && codex::is_rule_file(self.path.relative())
    }

    /// Secrets are masked before the texts are compared, since one can span several lines.
    fn lines(&self, contents: [Option<&[u8]>; 2], detail: Detail) -> Option<Vec<String>> {
        let [before, after] =
            contents.map(|bytes| Some(redact(&managed_dir::contract(&self.path, text_in(bytes)?))));
        let (before, after) = (before?, after?);
        // Past the timeout the result is still right, if longer than it need be.
        let diff = TextDiff::configure()
            .timeout(Duration::from_secs(1))
            .diff_lines(&before, &after);
        let patch = diff
            .unified_diff()
            .context_radius(1)
            .missing_newline_hint(false)
            .to_string();
        let mut lines: Vec<_> = patch.lines().map(str::to_owned).collect();
        if detail == Detail::Summary && lines.len() > SUMMARY_LINES + 1 {
            let more = lines.split_off(SUMMARY_LINES).len();
            lines.push(format!("… and {more} more lines"));
        }
        Some(lines)
    }
}

/// A file that is not there is empty.
fn text_in(bytes: Option<&[u8]>) -> Option<&str> {
    let text = str::from_utf8(bytes.unwrap_or_default()).ok();
    text.filter(|text| text.len() <= LARGEST_TEXT && !text.contains('\0'))
}
