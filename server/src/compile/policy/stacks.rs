//! Merges, checks and packs each distinct stack of layers once, however many groups get it.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::{Mutex, PoisonError};

use bytes::Bytes;
use indicatif::{ProgressBar, ProgressStyle};
use policyseal_shared::{Digest, Group, Os, limits};
use rayon::prelude::*;

use super::Policy;
use crate::bundles::Bundles;
use crate::checks;
use crate::compile::pack::{Packed, Packer};
use crate::compile::removal::EntryOffset;
use crate::compile::report::Audience;
use crate::compile::{Bundle, Finding, Span, config};

/// Gives the findings, each with whom it concerns, and the bundles of the groups that are wanted.
pub fn run(
    policy: &Policy,
    is_checked: bool,
    is_wanted: &(dyn Fn(&Group) -> bool + Sync),
) -> (Vec<(Finding, Option<Audience>)>, Bundles) {
    let mut audiences = BTreeMap::<_, Audience>::new();
    for (group, os) in policy
        .groups()
        .flat_map(|group| Os::ALL.map(|os| (group, os)))
    {
        audiences
            .entry(policy.stack(group, os))
            .or_default()
            .insert((group.clone(), os));
    }
    let mut findings = Vec::new();
    let base = policy.merged_base(&mut findings);
    let default_on = |os| {
        (
            os,
            policy.merged(&base, &policy.stack(&Group::default(), os), &mut Vec::new()),
        )
    };
    let job = Job {
        policy,
        packer: Packer::new(&base, &policy.config.leave_alone),
        defaults: Os::ALL.map(default_on).into(),
        base: &base,
        is_checked,
        is_wanted,
        made: Mutex::default(),
    };

    let progress = progress(audiences.len());
    let stacks = audiences
        .par_iter()
        .map(|(layers, audience)| job.stack(layers, audience));
    let stacks: Option<Vec<_>> = stacks.inspect(|_| progress.inc(1)).collect();
    progress.finish_and_clear();
    let Some(stacks) = stacks else {
        let message = "The groups' files add up to more than the limit of 2 GiB for one release.";
        let finding = Finding::fatal("limit", &Span::of_file(config::NAME), message)
            .fix("Let groups share layers, or make the files that layers add to smaller.");
        return (vec![(finding, None)], Bundles::default());
    };

    let bundles = gather(&job.packer.base, &stacks);
    let used_layers = audiences.keys().flatten().copied().collect();
    check_removals(policy, &used_layers, &stacks, &mut findings);
    let mut findings: Vec<_> = findings
        .into_iter()
        .map(|finding| (finding, None))
        .collect();
    for stack in stacks {
        let own = stack.findings.into_iter();
        findings.extend(own.map(|finding| (finding, Some(stack.audience.clone()))));
    }
    (findings, bundles)
}

/// What every stack starts from.
struct Job<'a> {
    policy: &'a Policy,
    base: &'a Bundle<'a>,
    packer: Packer<'a>,
    /// The default group's bundles. The checks need not repeat what they find there.
    defaults: BTreeMap<Os, Bundle<'a>>,
    is_checked: bool,
    is_wanted: &'a (dyn Fn(&Group) -> bool + Sync),
    /// The distinct files that layers have made so far, and their bytes. Merging multiplies them.
    made: Mutex<(HashSet<Digest>, u64)>,
}

/// The outcome for one distinct stack of layers.
struct Stack<'a> {
    audience: &'a Audience,
    findings: Vec<Finding>,
    removed_entries: Vec<EntryOffset>,
    own: Packed,
    manifests: Vec<(Os, Digest, Bytes)>,
}

impl Job<'_> {
    /// `None` once the release has grown past its limit.
    fn stack<'a>(&self, layers: &[usize], audience: &'a Audience) -> Option<Stack<'a>> {
        let (groups, systems): (BTreeSet<_>, BTreeSet<_>) =
            audience.iter().map(|(group, os)| (group, *os)).unzip();
        let mut findings = Vec::new();
        let mut bundle = self.policy.merged(self.base, layers, &mut findings);
        bundle.systems = systems.into_iter().collect();
        let packed = self.packer.pack(&bundle).and_then(|own| {
            let manifests = match groups.iter().any(|group| (self.is_wanted)(group)) {
                true => self.packer.seal(&bundle, &own)?,
                false => Vec::new(),
            };
            Ok((own, manifests))
        });
        if self.is_checked && packed.is_ok() {
            let default = bundle.systems.first().and_then(|os| self.defaults.get(os));
            let default = default.filter(|_| !groups.contains(&Group::default()));
            checks::bundle(&bundle, default, &mut findings);
        }
        let (own, manifests) = packed
            .map_err(|fault| findings.push(*fault))
            .unwrap_or_default();
        self.has_room_for(&own, &bundle.systems).then(|| Stack {
            audience,
            findings,
            removed_entries: (bundle.removed_entries.iter())
                .map(|&(_, offset)| offset)
                .collect(),
            own: if manifests.is_empty() {
                Packed::default()
            } else {
                own
            },
            manifests,
        })
    }

    fn has_room_for(&self, own: &Packed, systems: &[Os]) -> bool {
        let (digests, bytes) = &mut *self.made.lock().unwrap_or_else(PoisonError::into_inner);
        for (_, blob) in systems.iter().flat_map(|&os| own.files(os)) {
            if digests.insert(blob.entry.sha256) {
                *bytes += blob.entry.length;
            }
        }
        *bytes <= limits::RELEASE_BYTES
    }
}

/// A layer can be in several stacks, and an entry of its `remove` must match in at least one.
fn check_removals(
    policy: &Policy,
    used_layers: &BTreeSet<usize>,
    stacks: &[Stack<'_>],
    findings: &mut Vec<Finding>,
) {
    let matched = stacks.iter().flat_map(|stack| &stack.removed_entries);
    let matched = matched.copied().collect();
    let all_layers: Vec<_> = policy.layers.iter().chain([&policy.base]).collect();
    for layer in used_layers
        .iter()
        .filter_map(|&index| policy.layers.get(index))
    {
        for removal in &layer.removals {
            removal.check_entries(layer, &all_layers, &matched, findings);
        }
    }
}

/// Collects the manifests, and just the files that they name.
fn gather(base: &Packed, stacks: &[Stack<'_>]) -> Bundles {
    let mut bundles = Bundles::default();
    for os in Os::ALL {
        let mut unnamed: Vec<_> = base.files(os).collect();
        for stack in stacks {
            let Some((_, digest, bytes)) = stack.manifests.iter().find(|(on, ..)| *on == os) else {
                continue;
            };
            bundles.blobs.insert(*digest, bytes.clone());
            let inherited = unnamed.extract_if(.., |(path, _)| !stack.own.has(path));
            for (_, blob) in inherited.chain(stack.own.files(os)) {
                bundles.blobs.insert(blob.entry.sha256, blob.bytes.clone());
            }
            for (group, _) in stack.audience.iter().filter(|(_, on)| *on == os) {
                bundles
                    .table
                    .entry(group.clone())
                    .or_default()
                    .insert(os, *digest);
            }
        }
    }
    bundles
}

/// A bar on a terminal, for enough work that the wait can be noticed.
fn progress(stacks: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("Compiling {bar:40} {pos}/{len} policies");
    match (stacks, style) {
        (100.., Ok(style)) => ProgressBar::new(stacks as u64).with_style(style),
        _ => ProgressBar::hidden(),
    }
}
