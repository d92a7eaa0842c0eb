//! What changes in meaning between two releases.
//!
//! Each distinct pair of manifests, and of files, is compared once, however many groups share it.

mod change;
mod codex_rules;
mod document;
mod files;
mod text;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::Hash;

use policyseal_shared::{Digest, Group, Os};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub use self::change::{Change, Kind};
use self::files::Delta;
use crate::bundles::Bundles;

/// A summary shows the changed lines of this many files.
const FILES_SHOWN: usize = 12;

/// It holds no secret, so it can be stored and shown anywhere.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diff {
    pub changed: bool,
    pub loosens: bool,
    /// How many devices it reaches, if that is known.
    pub devices: Option<usize>,
    /// Those that loosen come first.
    pub sections: Vec<Section>,
}

/// Groups whose policies change in the same way.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Section {
    pub groups: Vec<Group>,
    /// A group that is added is compared with the new default group.
    pub kind: Kind,
    pub loosens: bool,
    pub devices: Option<usize>,
    /// Those that loosen come first.
    pub changes: Vec<Change>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// Every change, with the first changed lines of the first few text files.
    Summary,
    /// Every change, with every changed line.
    Full,
}

/// Which files differ between two releases. It takes only their manifests to tell.
pub struct Differences {
    /// With the pair of manifests that each has on each system.
    groups: Vec<(Group, Kind, [usize; 3])>,
    deltas_of_pair: Vec<Vec<usize>>,
    deltas: Vec<Delta>,
}

impl Diff {
    pub fn between(old: &Bundles, new: &Bundles) -> Self {
        Differences::between(old, new).explain(Detail::Summary, [old, new])
    }

    pub fn in_full(old: &Bundles, new: &Bundles) -> Self {
        Differences::between(old, new).explain(Detail::Full, [old, new])
    }

    /// The part that concerns `groups`. It counts no devices, since the counts are of whole groups.
    pub fn restrict_to_groups(mut self, groups: &BTreeSet<Group>) -> Self {
        self.sections.retain_mut(|section| {
            section.groups.retain(|group| groups.contains(group));
            section.devices = None;
            !section.groups.is_empty()
        });
        Self::from_sections(self.sections)
    }

    pub fn has_loosening_section(&self) -> bool {
        self.sections.iter().any(|section| section.loosens)
    }

    fn from_sections(sections: Vec<Section>) -> Self {
        Self {
            changed: !sections.is_empty(),
            loosens: sections.iter().any(|section| section.loosens),
            devices: None,
            sections,
        }
    }

    /// Adds up the devices that are reached, given how many each group has.
    pub fn with_devices(mut self, devices: &BTreeMap<Group, usize>) -> Self {
        for section in &mut self.sections {
            let counts = section.groups.iter().filter_map(|group| devices.get(group));
            section.devices = Some(counts.sum());
        }
        self.devices = Some(self.sections.iter().filter_map(|s| s.devices).sum());
        self
    }
}

impl Differences {
    pub fn between(old: &Bundles, new: &Bundles) -> Self {
        let mut pairs = Distinct::default();
        let groups: BTreeSet<_> = old.table.keys().chain(new.table.keys()).collect();
        let groups = Vec::from_iter(groups.into_iter().map(|group| {
            let (kind, manifests) = manifests_to_compare(old, new, group);
            (group.clone(), kind, manifests.map(|pair| pairs.id(pair)))
        }));
        let compare = |pair: &[Option<Digest>; 2]| {
            Delta::between(pair.map(|digest| blob_in([old, new], &digest?)))
        };
        let mut deltas = Distinct::default();
        Self {
            groups,
            deltas_of_pair: deltas.ids(pairs.items.par_iter().map(compare).collect()),
            deltas: deltas.items,
        }
    }

    /// The files that only the later release is seen to have.
    pub fn new_files(&self) -> BTreeSet<Digest> {
        // An added group's other side is the new default group, and says nothing of the old release.
        let kept = self
            .groups
            .iter()
            .filter(|(_, kind, _)| *kind == Kind::Changed);
        let pairs = kept.flat_map(|(.., pairs)| BTreeSet::from(*pairs));
        let deltas = pairs
            .filter_map(|pair| self.deltas_of_pair.get(pair))
            .flatten();
        let deltas = deltas.filter_map(|&delta| self.deltas.get(delta));
        let before = BTreeSet::from_iter(deltas.filter_map(|it| it.contents()[0]));
        let after = BTreeSet::from_iter(self.deltas.iter().filter_map(|it| it.contents()[1]));
        &after - &before
    }

    /// The files whose contents [`Self::explain`] needs.
    pub fn files_to_read(&self, detail: Detail) -> BTreeSet<Digest> {
        let shown = self.shown(detail);
        let read = self.deltas.iter().filter(|it| it.is_read(shown(it)));
        read.flat_map(Delta::contents).flatten().collect()
    }

    /// How many of a file's changed lines to show.
    fn shown(&self, detail: Detail) -> impl Fn(&Delta) -> Option<Detail> {
        let ranked: BTreeSet<_> = self.deltas.iter().filter_map(Delta::rank).collect();
        let last = ranked.into_iter().take(FILES_SHOWN).next_back();
        move |delta| (detail == Detail::Full || delta.rank() <= last).then_some(detail)
    }

    /// Each file to read may be in either of `sides`.
    pub fn explain(&self, detail: Detail, sides: [&Bundles; 2]) -> Diff {
        let (shown, blob) = (self.shown(detail), |digest: &_| blob_in(sides, digest));
        let explain = |delta: &Delta| delta.changes(&blob, shown(delta));
        let explained: Vec<_> = self.deltas.par_iter().map(explain).collect();
        let mut changes = Distinct::default();
        let changes_of_delta = changes.ids(explained);

        let mut alike = Distinct::default();
        let mut members = BTreeMap::<_, Vec<_>>::new();
        for &(ref group, kind, pair_on) in &self.groups {
            let mut systems = BTreeMap::<usize, Vec<Os>>::new();
            for (os, pair) in Os::ALL.into_iter().zip(pair_on) {
                let deltas = self.deltas_of_pair.get(pair).into_iter().flatten();
                for &change in deltas
                    .filter_map(|&delta| changes_of_delta.get(delta))
                    .flatten()
                {
                    systems.entry(change).or_default().push(os);
                }
            }
            if kind != Kind::Changed || !systems.is_empty() {
                members
                    .entry(alike.id((kind, systems)))
                    .or_default()
                    .push(group.clone());
            }
        }
        let section =
            |((kind, systems), groups)| Section::new(groups, kind, systems, &changes.items);
        let mut sections: Vec<_> = alike
            .items
            .into_iter()
            .zip(members.into_values())
            .map(section)
            .collect();
        sections.sort_by_key(|it| (!it.loosens, !it.groups.contains(&Group::default())));
        Diff::from_sections(sections)
    }
}

impl Section {
    fn new(
        groups: Vec<Group>,
        kind: Kind,
        systems: BTreeMap<usize, Vec<Os>>,
        all: &[Change],
    ) -> Self {
        let changes = systems.into_iter().filter_map(|(id, mut systems)| {
            systems.dedup();
            if systems.len() == Os::ALL.len() {
                systems.clear();
            }
            Some(Change {
                systems,
                ..all.get(id)?.clone()
            })
        });
        let mut changes: Vec<_> = changes.collect();
        fn order(change: &Change) -> impl Ord {
            (
                !change.loosens,
                change.key.is_none(),
                &change.file,
                &change.key,
            )
        }
        changes.sort_by(|a, b| order(a).cmp(&order(b)));
        Self {
            groups,
            kind,
            loosens: changes.iter().any(|change| change.loosens),
            devices: None,
            changes,
        }
    }
}

fn blob_in<'a>(sides: [&'a Bundles; 2], digest: &Digest) -> Option<&'a [u8]> {
    let found = sides.iter().find_map(|side| side.blobs.get(digest));
    found.map(|bytes| &bytes[..])
}

/// The earlier and the later manifest on each system.
fn manifests_to_compare(
    old: &Bundles,
    new: &Bundles,
    group: &Group,
) -> (Kind, [[Option<Digest>; 2]; 3]) {
    let default = Group::default();
    let (kind, before, after) = match (old.table.get(group), new.table.get(group)) {
        (_, None) => (Kind::Removed, None, None),
        (None, after) if *group == default => (Kind::Added, None, after),
        (None, after) => (Kind::Added, new.table.get(&default), after),
        (before, after) => (Kind::Changed, before, after),
    };
    (
        kind,
        Os::ALL.map(|os| [before, after].map(|row| row?.get(&os).copied())),
    )
}

/// Numbers values in the order in which they first appear.
struct Distinct<T> {
    items: Vec<T>,
    ids: HashMap<T, usize>,
}

impl<T> Default for Distinct<T> {
    fn default() -> Self {
        let (items, ids) = Default::default();
        Self { items, ids }
    }
}

impl<T: Clone + Eq + Hash> Distinct<T> {
    fn id(&mut self, item: T) -> usize {
        *self.ids.entry(item).or_insert_with_key(|item| {
            self.items.push(item.clone());
            self.items.len() - 1
        })
    }

    fn ids(&mut self, lists: Vec<Vec<T>>) -> Vec<Vec<usize>> {
        let ids = |list: Vec<T>| list.into_iter().map(|item| self.id(item)).collect();
        lists.into_iter().map(ids).collect()
    }
}
