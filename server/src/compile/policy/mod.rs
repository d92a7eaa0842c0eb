//! A policy folder, read: its layers, and the stack of them that each group gets on each system.

mod lone;
mod read;
mod stacks;
mod unshipped;

use std::collections::{BTreeMap, BTreeSet};

use policyseal_shared::clients::claude_code::{ClaudeCode, SETTINGS};
use policyseal_shared::trust::Exception;
use policyseal_shared::{BundlePath, Digest, Group, Os, refuse};
use rayon::prelude::*;

use super::config::Config;
use super::report::{Audience, Report};
use super::{Bundle, File, Finding, Json, Layer, managed_dir};
use crate::bundles::Bundles;
use crate::checks;
use crate::checks::spelling::nearest;

pub struct Policy {
    /// What comes before a source's name to give its path from the working directory.
    prefix: String,
    config: Config,
    base: Layer,
    layers: Vec<Layer>,
    /// Indices into `layers`.
    groups: BTreeMap<Group, Vec<usize>>,
    systems: BTreeMap<Os, Vec<usize>>,
    /// Those that reading brought up.
    findings: Vec<Finding>,
}

pub struct Compiled {
    pub report: Report,
    /// The fingerprint of the only organisation that may publish this folder.
    pub organisation: Option<Digest>,
    /// `None` if the report holds an error.
    pub bundles: Option<Bundles>,
}

impl Compiled {
    /// The policy's exceptions, as a release signs them.
    pub fn list_exceptions(&self) -> Vec<Exception> {
        let to_signed = |it: &super::Exception| Exception {
            code: it.code.clone(),
            at: it.at.clone(),
            reason: it.reason.clone(),
        };
        self.report.exceptions.iter().map(to_signed).collect()
    }

    /// Refuses a folder that names another organisation.
    pub fn require_organisation(&self, fingerprint: Digest) -> anyhow::Result<()> {
        match self.organisation {
            Some(meant) if meant != fingerprint => refuse!(
                "policyseal.toml is for the organisation {meant}, and this profile is for {fingerprint}; pick the right one with --profile"
            ),
            _ => Ok(()),
        }
    }
}

impl Policy {
    pub fn groups(&self) -> impl Iterator<Item = &Group> {
        self.groups.keys()
    }

    /// Refuses a folder from which no bundle can be made, and lets any other fault pass.
    pub fn require_readable(&self) -> anyhow::Result<()> {
        let fatal: Vec<_> = self.findings.iter().filter(|f| f.is_fatal).collect();
        match fatal.is_empty() {
            true => Ok(()),
            false => self.refuse(fatal.into_iter().cloned()),
        }
    }

    pub fn require_group(&self, group: &Group) -> anyhow::Result<()> {
        if self.groups.contains_key(group) {
            return Ok(());
        }
        match nearest(group.as_str(), self.groups().map(Group::as_str)) {
            Some(meant) => refuse!("the policy has no group {group}; did you mean {meant}?"),
            None => refuse!("the policy has no group {group}; policyseal.toml names its groups"),
        }
    }

    /// Claude Code's settings as a device would hold them, each value with its source.
    pub fn settings(&self, group: &Group, os: Os) -> anyhow::Result<Option<Json>> {
        self.document(SETTINGS, group, os)
    }

    /// Likewise any of Claude Code's JSON files.
    pub fn document(&self, name: &str, group: &Group, os: Os) -> anyhow::Result<Option<Json>> {
        self.require_readable()?;
        self.require_group(group)?;
        let path = BundlePath::new(&ClaudeCode, name)?;
        let document = self.merge_layers(group, os).compile_document(&path);
        Ok(document.map(|document| managed_dir::expand_document(&path, &document, os)))
    }

    /// The variables that the compiler adds to `env` for `group` on `os`.
    pub fn list_pinned_variables(&self, group: &Group, os: Os) -> Vec<&'static str> {
        self.merge_layers(group, os).list_pinned_variables()
    }

    /// The files that `group` gets on `os`, each by its last source.
    pub fn list_files(&self, group: &Group, os: Os) -> impl Iterator<Item = &File> {
        let bundle = self.merged(
            &self.merged_base(&mut Vec::new()),
            &self.stack(group, os),
            &mut Vec::new(),
        );
        let files = bundle.layers.iter().flat_map(|&layer| &layer.files);
        let last_sources: BTreeMap<_, _> = files
            .map(|(path, sources)| (path, sources.last()))
            .collect();
        last_sources.into_values().flatten()
    }

    /// Makes every bundle without checking its content, to be tried or compared but not published.
    pub fn build(&self) -> anyhow::Result<Bundles> {
        self.require_readable()?;
        let (findings, bundles) = stacks::run(self, false, &|_| true);
        let findings = findings.into_iter().map(|(finding, _)| finding);
        let fatal: Vec<_> = findings.filter(|finding| finding.is_fatal).collect();
        match fatal.is_empty() {
            true => Ok(bundles),
            false => self.refuse(fatal),
        }
    }

    pub fn check(&self) -> Report {
        self.compile(|_| false).report
    }

    /// Checks the policy, and reports the real client's `findings` with its own.
    pub fn check_with(&self, findings: Vec<(Finding, Option<Audience>)>) -> Report {
        self.compile_with(findings, |_| false).report
    }

    /// Checks the whole policy, and makes the bundles of the groups that are wanted.
    pub fn compile(&self, is_wanted: impl Fn(&Group) -> bool + Sync) -> Compiled {
        self.compile_with(Vec::new(), is_wanted)
    }

    fn compile_with(
        &self,
        mut findings: Vec<(Finding, Option<Audience>)>,
        is_wanted: impl Fn(&Group) -> bool + Sync,
    ) -> Compiled {
        let alone = self.findings.iter().cloned().chain(self.check_files());
        findings.extend(alone.map(|finding| (finding, None)));
        let mut bundles = None;
        // With a file missing, findings about the whole would mislead.
        if !findings.iter().any(|(finding, _)| finding.is_fatal) {
            let (more, made) = stacks::run(self, true, &is_wanted);
            findings.extend(more);
            bundles = Some(made);
        }
        let report = self.report(findings);
        Compiled {
            bundles: bundles.filter(|_| !report.has_errors()),
            organisation: self.config.organisation,
            report,
        }
    }

    fn check_files(&self) -> Vec<Finding> {
        let layers = self.layers.iter().chain([&self.base]);
        let files: Vec<&File> = layers
            .flat_map(|layer| layer.files.values().flatten())
            .collect();
        let imports = files.iter().flat_map(|file| {
            file.imports
                .iter()
                .map(move |source| (&source.name, file.part(source)))
        });
        let imports: BTreeMap<_, _> = imports.collect();
        let all: Vec<_> = files.into_iter().chain(imports.values()).collect();
        let check = |file: &File| {
            let mut findings = Vec::new();
            checks::file(file, &mut findings);
            findings
        };
        all.into_par_iter().flat_map_iter(check).collect()
    }

    /// The layers over the base: the group's, then the system's.
    fn stack(&self, group: &Group, os: Os) -> Vec<usize> {
        let own = self.groups.get(group).into_iter();
        let mut seen = BTreeSet::new();
        let indices = own.chain(self.systems.get(&os)).flatten().copied();
        indices.filter(|&index| seen.insert(index)).collect()
    }

    fn merge_layers(&self, group: &Group, os: Os) -> Bundle<'_> {
        let base = self.merged_base(&mut Vec::new());
        self.merged(&base, &self.stack(group, os), &mut Vec::new())
    }

    fn merged_base(&self, findings: &mut Vec<Finding>) -> Bundle<'_> {
        let mut bundle = Bundle::default();
        bundle.push(&self.base, findings);
        bundle
    }

    fn merged<'a>(
        &'a self,
        base: &Bundle<'a>,
        stack: &[usize],
        findings: &mut Vec<Finding>,
    ) -> Bundle<'a> {
        let mut bundle = base.clone();
        for layer in stack.iter().filter_map(|&index| self.layers.get(index)) {
            bundle.push(layer, findings);
        }
        bundle
    }

    fn report(&self, findings: Vec<(Finding, Option<Audience>)>) -> Report {
        let exceptions = (!self.base.is_lone_file).then_some(&self.config.exceptions[..]);
        Report::new(findings, exceptions, &self.prefix)
    }

    fn refuse<T>(&self, fatal: impl IntoIterator<Item = Finding>) -> anyhow::Result<T> {
        let report = self.report(fatal.into_iter().map(|finding| (finding, None)).collect());
        refuse!("the policy cannot be compiled:\n{}", report.brief())
    }
}
