//! The files, the diffs and the tables of the releases that were in force in the period.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Seek};

use anyhow::Result;
use bytes::Bytes;
use policyseal_shared::Digest;
use policyseal_shared::manifest::{BundleTable, Manifest};

use super::releases::Landed;
use super::table::{Layout, Table};
use super::{Examiner, Medium, Wanted, cells};
use crate::api::Phase;
use crate::baseline::{Baseline, Comparison};
use crate::bundles::Bundles;
use crate::diff::Diff;
use crate::evidence::findings::Fault;
use crate::evidence::records::Shelf;
use crate::evidence::{format1, report};
use crate::spreadsheet::cell;

#[rustfmt::skip]
const RELEASES: Layout<17> = Layout::new("releases", [
    "release", "published", "author", "approvers", "signatures_needed", "message", "commit", "rollback_to",
    "disowned", "log_entry", "sha256",
    "rollout", "aborted_at", "compared_with", "loosens", "repeats_aborted", "tests_passed",
]).with_format_1_columns(11);
const FILES: Layout<6> = Layout::new(
    "files",
    ["manifest", "path", "mode", "length", "sha256", "force"],
);
const EXCEPTIONS: Layout<5> =
    Layout::new("exceptions", ["release", "author", "code", "at", "reason"]);
const BUNDLES: Layout<4> = Layout::new("bundles", ["release", "group", "os", "manifest"]);

impl<R: Read + Seek, M: Medium> Examiner<'_, R, M> {
    pub(super) fn contents(&self, releases: &mut [Landed]) -> Result<()> {
        self.table(&FILES, |table| self.files(releases, table))?;

        let in_scope = || releases.iter().filter(|it| it.is_in_scope);
        let row = |it: &Landed| {
            let (release, comparison) = (&it.release, it.diff.as_ref().map(|it| &it.comparison));
            cells![
                release.number,
                it.published,
                release.author,
                it.approvers(),
                it.threshold,
                release.message,
                cell(release.commit.as_ref()),
                cell(release.rollback_to),
                it.is_disowned,
                it.entry,
                it.sha256,
                it.phase,
                cell(it.aborted_at),
                cell(comparison.and_then(|it| it.compared_with)),
                cell(comparison.map(|it| it.diff.loosens)),
                cell(comparison.and_then(|it| it.repeats_aborted)),
                cell(release.tests.map(|it| it.passed)),
            ]
        };
        self.table_of(&RELEASES, in_scope().map(row))?;

        let exceptions = in_scope().flat_map(|Landed { release, .. }| {
            let exceptions = release.exceptions.iter();
            exceptions.map(|it| cells![release.number, release.author, it.code, it.at, it.reason])
        });
        self.table_of(&EXCEPTIONS, exceptions)?;

        let mut tables = BTreeMap::new();
        for Landed { release, .. } in in_scope() {
            tables.extend(release.fallback.iter().map(|it| (it.number, &it.bundles)));
            tables.insert(release.number, &release.bundles);
        }
        let bundles = tables.into_iter().flat_map(|(number, table)| {
            table.iter().flat_map(move |(group, systems)| {
                (systems.iter()).map(move |(os, manifest)| cells![number, group, os, manifest])
            })
        });
        self.table_of(&BUNDLES, bundles)
    }

    /// Only the files of one release, and of those that it is compared with, are in memory at once.
    fn files(&self, releases: &mut [Landed], table: &mut Table<'_, 6>) -> Result<()> {
        let (mut held, mut listed, mut names) =
            (Bundles::default(), BTreeSet::new(), BTreeSet::new());
        let total = releases.len();
        for index in 0..total {
            let Some((landed, older)) = releases
                .get_mut(..=index)
                .and_then(<[_]>::split_last_mut)
                .filter(|(it, _)| it.is_in_scope)
            else {
                continue;
            };
            (self.progress)("Reading releases", index as u64, total as u64);
            let release = &landed.release;
            let is_new = self.seal().covers(landed.published);
            let baseline = is_new.then(|| self.find_baseline(landed, older));
            let earlier_tables = baseline.iter().flat_map(Baseline::list_tables);
            let before = earlier_tables
                .flat_map(BTreeMap::values)
                .flat_map(BTreeMap::values)
                .copied();
            let manifests = release.manifests().into_iter().chain(before);
            let manifests = manifests.map(|digest| (digest, None)).collect();
            let mut blobs = self.obtain(Shelf::Manifests, manifests, &held)?;
            let own = BTreeSet::from_iter(release.bundles.values().flat_map(BTreeMap::values));
            let mut wanted = Wanted::new();
            for (digest, bytes) in &blobs {
                let manifest = Manifest::parse(bytes).inspect_err(|why| {
                    let file = Shelf::Manifests.file(*digest);
                    self.findings.add(Fault::Unchecked, &file, why);
                });
                let is_unlisted = listed.insert(*digest);
                for (path, file) in manifest.iter().flat_map(Manifest::files) {
                    wanted.insert(file.sha256, Some(file.length));
                    let client = path.client();
                    if client.is_advisory() && own.contains(digest) {
                        landed.advised.insert(client.title());
                    }
                    if is_unlisted {
                        let mode = format!("{:o}", file.mode.bits());
                        let force = if client.is_advisory() {
                            "advisory"
                        } else {
                            "enforced"
                        };
                        table.push(cells![digest, path, mode, file.length, file.sha256, force])?;
                    }
                }
            }
            blobs.extend(self.obtain(Shelf::Files, wanted, &held)?);
            held = Bundles {
                table: release.bundles.clone(),
                blobs,
            };
            if let Some(baseline) = baseline {
                // A restored server may have used a number twice.
                let name = match names.insert(release.number) {
                    true => format!("diffs/{}.txt", release.number),
                    false => format!("diffs/{}-{}.txt", release.number, landed.sha256),
                };
                let aborted = older.iter().rev().filter(|it| it.aborted_at.is_some());
                let diff_from = |table: &BundleTable| {
                    let (table, blobs) = (table.clone(), BTreeMap::new());
                    Ok(Diff::in_full(&Bundles { table, blobs }, &held))
                };
                let comparison = baseline.compare(
                    &held.table,
                    &release.exceptions,
                    aborted.map(|it| &it.release),
                    diff_from,
                )?;
                landed.diff = Some(report::abridged(self.write_diff(&name, comparison)?));
            }
        }
        Ok(())
    }

    /// What devices held before `landed`. Format 1 took its predecessor, even if that was aborted.
    fn find_baseline(&self, landed: &Landed, older: &[Landed]) -> Baseline {
        if self.seal().is_format_1() {
            let digest = landed.release.predecessor.map(|it| it.sha256);
            let predecessor = older.iter().rfind(|it| Some(it.newest) == digest);
            return predecessor.map_or_default(|it| Baseline::new(&it.release, Phase::Complete));
        }
        older
            .last()
            .map_or_default(|it| Baseline::new(&it.release, it.phase))
    }

    /// Returns `comparison` as the file `name` shows it.
    fn write_diff(&self, name: &str, mut comparison: Comparison) -> Result<Comparison> {
        let mut text = anstream::adapter::strip_str(&comparison.format_text()).to_string();
        if self.seal().is_format_1() {
            // The annotations cannot make the stored file longer than this.
            let max_length = 16 * text.len() as u64 + 4_096;
            let stored = self.archive.bytes(name, max_length)?.unwrap_or_default();
            let (diff, has_unmarked_loosening) = format1::diff::apply_annotations(
                comparison.diff,
                &String::from_utf8_lossy(&stored),
            );
            if has_unmarked_loosening {
                self.warnings.borrow_mut().push(format!(
                    "{name} has a change that loosens the policy and is not marked; export the period again with this version"
                ));
            }
            text = format1::diff::format_text(&diff);
            comparison.diff = diff;
        }
        (self.medium).derive(name, |out| Ok(writeln!(out, "{text}")?))?;
        Ok(comparison)
    }

    fn obtain(
        &self,
        shelf: Shelf,
        wanted: Wanted,
        held: &Bundles,
    ) -> Result<BTreeMap<Digest, Bytes>> {
        let is_held = |(digest, _): &(Digest, _)| held.blobs.contains_key(digest);
        let (had, lacking): (Wanted, Wanted) = wanted.into_iter().partition(is_held);
        let mut found = self.medium.fetch(shelf, lacking)?;
        let copy = |digest: Digest| Some((digest, held.blobs.get(&digest)?.clone()));
        found.extend(had.into_keys().filter_map(copy));
        Ok(found)
    }
}
