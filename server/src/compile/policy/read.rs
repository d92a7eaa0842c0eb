//! From a folder to a [`Policy`].

use std::collections::{BTreeMap, HashMap, HashSet};
use std::mem;
use std::path::{self, Component, Path};

use policyseal_shared::clients::claude_code::{INSTRUCTIONS, SETTINGS};
use policyseal_shared::{BundlePath, Group};
use rayon::prelude::*;

use super::Policy;
use crate::checks::spelling::nearest;
use crate::compile::config::{self, Config, Word};
use crate::compile::file::read_text;
use crate::compile::folder::Folder;
use crate::compile::inventory::{Inventory, Item};
use crate::compile::{File, Finding, Layer, Span};

impl Policy {
    /// Fails only if the disk does. What is wrong with the folder becomes findings.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let folder = Folder::open(path)?;
        let mut findings = Vec::new();
        let entries = folder.list(&mut findings)?;
        let mut inventory = Inventory::take(entries, &mut findings);
        if inventory.layers.values().all(Vec::is_empty) {
            let message = format!("{} holds no policy.", path.display());
            let finding = Finding::fatal("empty-policy", &Span::of_file(SETTINGS), message);
            findings.push(finding.fix(format!("Add {SETTINGS}, {INSTRUCTIONS} or both.")));
        }
        let ignored_paths = mem::take(&mut inventory.ignored_paths);
        let mut policy = Self::from_inventory(path, &folder, inventory, findings)?;
        if policy.findings.iter().all(|finding| !finding.is_fatal) {
            let unshipped = policy.check_managed_paths(&ignored_paths);
            policy.findings.extend(unshipped);
        }
        Ok(policy)
    }

    pub(super) fn from_inventory(
        path: &Path,
        folder: &Folder,
        inventory: Inventory,
        findings: Vec<Finding>,
    ) -> anyhow::Result<Self> {
        let parts = path.components().filter(|part| *part != Component::CurDir);
        let prefix = parts.collect::<path::PathBuf>().join("");
        let mut policy = Self {
            prefix: prefix.to_string_lossy().replace(path::MAIN_SEPARATOR, "/"),
            config: Config::default(),
            base: Layer::default(),
            layers: Vec::new(),
            groups: BTreeMap::from([(Group::default(), Vec::new())]),
            systems: BTreeMap::new(),
            findings,
        };
        let findings = &mut policy.findings;
        let config = match &inventory.config {
            Some(entry) => read_text(folder, entry, findings)?
                .and_then(|source| Config::parse(&source, findings)),
            None => Some(Config::default()),
        };
        findings.extend(inventory.excess());
        if findings.iter().any(|finding| finding.code == "limit") {
            return Ok(policy);
        }

        let read = |item: &Item| {
            let mut findings = Vec::new();
            Ok((File::read(folder, item, &mut findings)?, findings))
        };
        let layers = inventory.layers.par_iter().map(|(name, items)| {
            let files = items
                .par_iter()
                .map(read)
                .collect::<anyhow::Result<Vec<_>>>()?;
            let (files, findings): (Vec<_>, Vec<_>) = files.into_iter().unzip();
            Ok((
                Layer::new(name.clone(), files.into_iter().flatten()),
                findings,
            ))
        });
        for (layer, found) in layers.collect::<anyhow::Result<Vec<_>>>()? {
            findings.extend(found.into_iter().flatten());
            match layer.name.is_empty() {
                true => policy.base = layer,
                false => policy.layers.push(layer),
            }
        }
        policy.note_misplaced(folder, inventory.misplaced);
        if let Some(config) = config {
            policy.arrange(config);
        }
        Ok(policy)
    }

    /// A file that is imported or linked to is shipped after all.
    fn note_misplaced(&mut self, folder: &Folder, misplaced: Vec<(String, Finding)>) {
        if misplaced.is_empty() {
            return;
        }
        let layers = self.layers.iter().chain([&self.base]);
        let files = layers.flat_map(|layer| layer.files.values().flatten());
        let sources = files.flat_map(|file| file.imports.iter().chain([&file.source]));
        let used: HashSet<_> = sources
            .map(|source| folder.identity(&source.name))
            .collect();
        let mut culprits = HashSet::new();
        for (name, finding) in misplaced {
            if !used.contains(&folder.identity(&name)) && culprits.insert(finding.at.clone()) {
                self.findings.push(finding);
            }
        }
    }

    /// A layer that only removes entries needs no directory.
    fn add_layers_without_files(&mut self, config: &Config) {
        let stacks = config.groups.values().chain(config.systems.values());
        let mut missing: HashSet<_> = (stacks.flatten())
            .map(|name| BundlePath::fold(&name.text))
            .collect();
        for layer in &self.layers {
            missing.remove(&BundlePath::fold(&layer.name));
        }
        for options in &config.layers {
            let name = &options.name.text;
            let has_removals = !name.is_empty() && !options.removals.is_empty();
            if has_removals && missing.remove(&BundlePath::fold(name)) {
                self.layers.push(Layer::new(name.clone(), []));
            }
        }
    }

    /// Resolves the names of layers in policyseal.toml.
    fn arrange(&mut self, config: Config) {
        self.add_layers_without_files(&config);
        let names: Vec<_> = self.layers.iter().map(|layer| layer.name.clone()).collect();
        let exact = names.iter().cloned().zip(0..);
        let folded = names.iter().map(|name| BundlePath::fold(name)).zip(0..);
        let indices: HashMap<_, usize> = folded.chain(exact).collect();
        let find = |word: &Word, findings: &mut Vec<Finding>| {
            let index = indices
                .get(&word.text)
                .or_else(|| indices.get(&BundlePath::fold(&word.text)));
            if index.is_none() {
                let message = format!(
                    "There is no layer `{0}`: layers/{0}/ is missing or empty.",
                    word.text
                );
                let fix = match nearest(&word.text, names.iter().map(String::as_str)) {
                    Some(meant) => format!("Did you mean `{meant}`?"),
                    None => "Put the layer's files there, or take its name out.".into(),
                };
                findings.push(Finding::fatal("unknown-layer", &word.span, message).fix(fix));
            }
            index.copied()
        };

        let is_readable = !self.findings.iter().any(|finding| finding.is_fatal);
        let findings = &mut self.findings;
        let mut stack = |words: &[Word]| {
            words
                .iter()
                .filter_map(|word| find(word, findings))
                .collect()
        };
        self.groups.extend(
            config
                .groups
                .iter()
                .map(|(group, words)| (group.clone(), stack(words))),
        );
        self.systems
            .extend(config.systems.iter().map(|(&os, words)| (os, stack(words))));
        for options in &config.layers {
            let layer = find(&options.name, findings).and_then(|index| self.layers.get_mut(index));
            if let Some(layer) = layer.filter(|_| is_readable) {
                for key in &options.replaced_keys {
                    layer.replace(key, findings);
                }
                layer.removals.extend_from_slice(&options.removals);
            }
        }

        let used: HashSet<_> = self
            .groups
            .values()
            .chain(self.systems.values())
            .flatten()
            .collect();
        for (_, layer) in self
            .layers
            .iter()
            .enumerate()
            .filter(|(index, _)| !used.contains(index))
        {
            let (name, Some(file)) = (&layer.name, layer.files.values().flatten().next()) else {
                continue;
            };
            let message = format!("No group or system uses the layer `{name}`.");
            let finding = Finding::warning("unused-layer", &file.source.whole(), message)
                .effect("It reaches no device.")
                .fix(format!(
                    "Put `layers = [\"{name}\"]` under [groups.NAME] in {}.",
                    config::NAME
                ));
            findings.push(finding.at(name));
        }
        self.config = config;
    }
}
