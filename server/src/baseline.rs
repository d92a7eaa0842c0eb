//! What devices held before a release, and what the release changes for them.
//!
//! The release before it is not always the answer: it may have been aborted, or replaced while it
//! was staged. `diff`, `publish`, `approve`, the console and the evidence all compare through here.

use std::collections::BTreeSet;

use anyhow::Result;
use policyseal_shared::Group;
use policyseal_shared::manifest::BundleTable;
use policyseal_shared::text::printable;
use policyseal_shared::trust::{Exception, Release};
use serde::{Deserialize, Serialize};

use crate::api::Phase;
use crate::diff::Diff;
use crate::output::{DOUBTFUL, STRONG};

/// How many of the most recently aborted releases a new release's content is compared with.
pub const ABORTED_RELEASE_LIMIT: usize = 32;

/// The bundles that devices were assigned. The default is that of the first release: none.
#[derive(Default)]
pub struct Baseline {
    /// What every device was assigned, apart from those in `staged`.
    bundles: BundleTable,
    exceptions: Vec<Exception>,
    release_number: Option<u64>,
    staged: Option<StagedRelease>,
    aborted_number: Option<u64>,
}

/// A release that had reached only some devices.
struct StagedRelease {
    number: u64,
    bundles: BundleTable,
    /// The groups in which its devices differ from the baseline's `bundles`.
    changed_groups: BTreeSet<Group>,
}

/// What a release changes for the devices. It holds no secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Comparison {
    /// From the release `compared_with`. Its `changed` and `loosens` also cover the fields below.
    #[serde(flatten)]
    pub diff: Diff,
    pub compared_with: Option<u64>,
    /// The previous release, if it was aborted.
    pub after_aborted: Option<u64>,
    /// The previous release, if it had reached only some devices, and what changes for those.
    pub staged: Option<StagedComparison>,
    /// An aborted release that has the same content.
    pub repeats_aborted: Option<u64>,
    /// The device findings that it accepts and the baseline did not, and the reverse.
    pub newly_accepted: Vec<Exception>,
    pub no_longer_accepted: Vec<Exception>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StagedComparison {
    pub release: u64,
    #[serde(flatten)]
    pub diff: Diff,
}

impl Baseline {
    /// `previous` is the release that was in force, and `phase` the last state of its rollout.
    pub fn new(previous: &Release, phase: Phase) -> Self {
        let fallback = previous.fallback.as_ref();
        let Some(fallback) = fallback.filter(|_| phase != Phase::Complete) else {
            return Self {
                bundles: previous.bundles.clone(),
                exceptions: previous.exceptions.clone(),
                release_number: Some(previous.number),
                ..Self::default()
            };
        };
        let is_aborted = phase == Phase::Aborted;
        let (mut bundles, mut changed_groups) = (BundleTable::new(), BTreeSet::new());
        for (group, manifests) in &previous.bundles {
            // A group that the fallback lacks is new to the other devices. Its own keep `previous`.
            let held_manifests = fallback.bundles.get(group);
            if held_manifests.is_none_or(|held| held != manifests && !is_aborted) {
                changed_groups.insert(group.clone());
            }
            bundles.extend(held_manifests.map(|held| (group.clone(), held.clone())));
        }
        Self {
            bundles,
            exceptions: fallback.exceptions.clone(),
            release_number: Some(fallback.number),
            staged: (!is_aborted || !changed_groups.is_empty()).then(|| StagedRelease {
                number: previous.number,
                bundles: previous.bundles.clone(),
                changed_groups,
            }),
            aborted_number: is_aborted.then_some(previous.number),
        }
    }

    /// The tables that [`Self::compare`] passes to `diff_from`, in that order.
    pub fn list_tables(&self) -> impl Iterator<Item = &BundleTable> {
        let staged_table = self.staged.iter().map(|staged| &staged.bundles);
        [&self.bundles].into_iter().chain(staged_table)
    }

    /// `aborted_releases` are those aborted before `new_table` was published, newest first.
    /// `diff_from` compares an earlier table with `new_table`.
    pub fn compare<'a>(
        &self,
        new_table: &BundleTable,
        new_exceptions: &[Exception],
        aborted_releases: impl IntoIterator<Item = &'a Release>,
        mut diff_from: impl FnMut(&BundleTable) -> Result<Diff>,
    ) -> Result<Comparison> {
        let mut aborted_releases = aborted_releases.into_iter().take(ABORTED_RELEASE_LIMIT);
        let repeated = aborted_releases.find(|release| release.bundles == *new_table);
        let mut comparison = Comparison {
            diff: diff_from(&self.bundles)?,
            compared_with: self.release_number,
            after_aborted: self.aborted_number,
            staged: None,
            repeats_aborted: repeated.map(|release| release.number),
            newly_accepted: subtract_device_exceptions(new_exceptions, &self.exceptions),
            no_longer_accepted: subtract_device_exceptions(&self.exceptions, new_exceptions),
        };
        comparison.diff.loosens |= !comparison.newly_accepted.is_empty();
        comparison.diff.changed |= comparison.describe_exceptions().count() > 0;
        if let Some(staged) = &self.staged {
            let diff = diff_from(&staged.bundles)?.restrict_to_groups(&staged.changed_groups);
            comparison.diff.changed |= diff.changed;
            comparison.diff.loosens |= diff.loosens;
            let release = staged.number;
            comparison.staged = Some(StagedComparison { release, diff });
        }
        Ok(comparison)
    }
}

/// The exceptions for devices in `minuend` whose case `subtrahend` does not name.
fn subtract_device_exceptions(minuend: &[Exception], subtrahend: &[Exception]) -> Vec<Exception> {
    let cases = BTreeSet::from_iter(subtrahend.iter().map(|it| (&it.code, &it.at)));
    let is_kept = |it: &&Exception| it.is_for_devices() && !cases.contains(&(&it.code, &it.at));
    minuend.iter().filter(is_kept).cloned().collect()
}

impl Comparison {
    /// A sentence for each change in what makes a device `shadowed`. They hold the author's text.
    fn describe_exceptions(&self) -> impl Iterator<Item = String> {
        let accepted = self.newly_accepted.iter().map(|it| {
            let Exception { code, at, reason } = it;
            format!("A device with {code} at {at} is no longer shadowed: {reason}")
        });
        let refused = (self.no_longer_accepted.iter())
            .map(|it| format!("A device with {} at {} is shadowed again.", it.code, it.at));
        accepted.chain(refused)
    }

    /// Like [`Self::describe_exceptions`], after the sentence that names republished content.
    pub fn list_warnings(&self) -> impl Iterator<Item = String> {
        let repetition = self.describe_repetition().into_iter();
        repetition.chain(self.describe_exceptions())
    }

    /// The sentence that names republished content, if there is any.
    pub fn describe_repetition(&self) -> Option<String> {
        let number = self.repeats_aborted?;
        Some(format!(
            "This is the content of release {number}, which was aborted."
        ))
    }

    /// The sentence that says why `diff` is not from the previous release, if it is not.
    pub fn describe_baseline(&self) -> Option<String> {
        let baseline = self.compared_with?;
        match (self.after_aborted, &self.staged) {
            (Some(number), _) => Some(format!(
                "Release {number} was aborted, so this compares with release {baseline}, to which devices returned."
            )),
            (None, Some(StagedComparison { release, .. })) => Some(format!(
                "Release {release} reached only some devices, so this compares with release {baseline}, which the others were assigned."
            )),
            (None, None) => None,
        }
    }

    /// Each diff with its heading. One that loosens comes first, and one with no change last.
    pub fn list_diffs(&self) -> Vec<(Option<String>, &Diff)> {
        let Some((staged, baseline)) = self.staged.as_ref().zip(self.compared_with) else {
            return vec![(None, &self.diff)];
        };
        let diffs = [(baseline, &self.diff), (staged.release, &staged.diff)];
        let mut diffs = Vec::from_iter(
            diffs.map(|(number, diff)| (Some(format!("On devices with release {number}")), diff)),
        );
        diffs.sort_by_key(|(_, diff)| (!diff.has_loosening_section(), diff.sections.is_empty()));
        diffs
    }

    pub fn format_text(&self) -> String {
        let warnings = self.list_warnings();
        let warnings = warnings.map(|it| format!("{DOUBTFUL}{}{DOUBTFUL:#}", printable(&it)));
        let notes = Vec::from_iter(warnings.chain(self.describe_baseline()));
        let notes = (!notes.is_empty()).then(|| notes.join("\n"));
        let diffs = self.list_diffs().into_iter();
        let diffs = diffs.map(|(heading, diff)| match heading {
            Some(heading) => format!("{STRONG}{heading}{STRONG:#}\n{}", diff.text()),
            None if diff.changed && diff.sections.is_empty() => "No file changes.".into(),
            None => diff.text(),
        });
        Vec::from_iter(notes.into_iter().chain(diffs)).join("\n\n")
    }
}
