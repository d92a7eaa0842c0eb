//! Gives each file of the folder its layer and its place in a bundle, from its name alone.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use policyseal_shared::{BundlePath, limits};

use super::clients::{self, Dialect, Place, Role};
use super::folder::Entry;
use super::{Finding, Span, config};
use crate::checks::spelling::nearest;

#[derive(Default)]
pub struct Inventory {
    pub config: Option<Entry>,
    /// By the name of the layer's folder. The base has the empty name.
    pub layers: BTreeMap<String, Vec<Item>>,
    /// Each with the file that it is about. A file that turns out to be imported is no fault.
    pub misplaced: Vec<(String, Finding)>,
    /// The files that are not shipped, each by its path within its layer.
    pub ignored_paths: BTreeSet<String>,
}

/// A file to ship.
pub struct Item {
    pub entry: Entry,
    pub path: BundlePath,
    pub role: Role,
}

impl Inventory {
    pub fn take(entries: Vec<Entry>, findings: &mut Vec<Finding>) -> Self {
        let mut inventory = Self::default();
        inventory.layers.entry(String::new()).or_default();
        for entry in entries {
            if entry.name.eq_ignore_ascii_case(config::NAME) && inventory.config.is_none() {
                inventory.config = Some(entry);
            } else if let Err(finding) = inventory.add(entry) {
                findings.push(*finding);
            }
        }
        for items in inventory.layers.values_mut() {
            // The main settings file comes before its drop-ins, however it is spelt.
            items.sort_by_key(|item| item.entry.name.matches('/').count());
            check_repeats(items, findings);
            for dialect in clients::ALL {
                let files = items
                    .iter()
                    .map(|item| (&item.path, item.entry.name.as_str()));
                let own = files.filter(|(path, _)| path.client().name() == dialect.client().name());
                dialect.check_layout(&own.collect::<Vec<_>>(), findings);
            }
        }
        inventory
    }

    /// Whether the folder is past a limit, as far as that shows before any file is read.
    pub fn excess(&self) -> Option<Finding> {
        let length = |items: &[Item]| {
            let lengths = items.iter().map(|item| item.entry.length);
            lengths.fold(0, u64::saturating_add)
        };
        let mut total = 0_u64;
        for items in self.layers.values() {
            total = total.saturating_add(length(items));
            let others = items.iter().filter(|item| item.role != Role::Document);
            let problem = if others.count() > limits::BUNDLE_FILES {
                "more files than the limit of 10,000 for one bundle"
            } else if length(items) > limits::BUNDLE_BYTES {
                "more than the limit of 256 MiB for one bundle"
            } else if total > limits::RELEASE_BYTES {
                "more than the limit of 2 GiB for one release"
            } else {
                continue;
            };
            let largest = items.iter().max_by_key(|item| item.entry.length)?;
            let message = format!("The policy holds {problem}.");
            let finding = Finding::fatal("limit", &Span::of_file(&largest.entry.name), message);
            return Some(finding.fix("Ship large programs and data with your package manager."));
        }
        None
    }

    fn add(&mut self, entry: Entry) -> Result<(), Box<Finding>> {
        let (layer, within) = below("layers", &entry.name).unwrap_or(("", &entry.name));
        let (dialect, relative, place) = place(within, !layer.is_empty());
        let items = self.layers.entry(layer.to_owned()).or_default();
        match place {
            Place::Ignored => drop(self.ignored_paths.insert(within.to_owned())),
            Place::Plugin { root, is_content } => {
                let prefix = entry.name.strip_suffix(relative).unwrap_or_default();
                let finding = describe_plugin(&entry.name, format!("{prefix}{root}"), is_content);
                self.ignored_paths.insert(within.to_owned());
                self.misplaced.push((entry.name, finding));
            }
            Place::Shipped(path, role) => {
                let path = BundlePath::new(dialect.client(), &path).map_err(|error| {
                    let message = format!("{} {}.", entry.name, error.problem);
                    Finding::fatal("bad-path", &Span::of_file(&entry.name), message)
                        .fix("Rename it: a bundle must install on Linux, macOS and Windows.")
                })?;
                items.push(Item { entry, path, role });
            }
            Place::Misplaced { culprit, fix } => {
                let prefix = entry.name.strip_suffix(relative).unwrap_or_default();
                let culprit = format!("{prefix}{culprit}");
                let message =
                    format!("{culprit} looks like policy, but is not where policy is read.");
                let finding =
                    Finding::error("misplaced-file", &Span::of_file(&entry.name), message)
                        .effect("It is not shipped, and the client would not load it from there.");
                self.misplaced
                    .push((entry.name, finding.fix(fix).at(culprit)));
            }
        }
        Ok(())
    }
}

/// The finding for the file `name` of the plugin or marketplace in the directory `root`.
fn describe_plugin(name: &str, root: String, is_content: bool) -> Finding {
    let span = Span::of_file(name);
    let finding = if is_content {
        let message = format!("{name} is the manifest of a plugin, and is not shipped.");
        Finding::warning("unshipped-file", &span, message)
            .effect("The Markdown files beside it ship and load, but not as a plugin.")
            .fix("Delete the .claude-plugin directory, unless this copy also serves as a plugin.")
    } else {
        let message = format!("{root} contains a plugin or a marketplace, which is not shipped.");
        Finding::error("unshipped-file", &span, message)
            .effect("None of its files reach a device.")
            .fix("Move its skills, agents and commands to .claude/, or publish the marketplace in a Git repository and name that in `extraKnownMarketplaces`.")
    };
    finding.at(root)
}

/// The place of a file in a layer, along with the path that the place was found from.
fn place(within: &str, is_layer: bool) -> (&'static dyn Dialect, &str, Place) {
    let misplaced = |culprit: &str, fix: String| {
        let culprit = culprit.to_owned();
        (clients::PRIMARY, within, Place::Misplaced { culprit, fix })
    };
    let lower = within.to_ascii_lowercase();
    let is_config = |stem| nearest(stem, ["policyseal"]).is_some();
    if let Some((client, relative)) = below("clients", within) {
        let culprit = within
            .strip_suffix(relative)
            .unwrap_or(within)
            .trim_end_matches('/');
        let others = clients::ALL
            .iter()
            .skip(1)
            .map(|dialect| dialect.client().name());
        return match clients::named(client) {
            Some(dialect) if dialect.client().name() != clients::PRIMARY.client().name() => {
                (dialect, relative, dialect.place(relative))
            }
            Some(_) => misplaced(
                culprit,
                "Move what it holds to the top of the layer.".into(),
            ),
            None => misplaced(
                culprit,
                match nearest(client, others.clone()) {
                    Some(meant) => format!("Rename it to clients/{meant}."),
                    None => format!(
                        "This version of policyseal knows no client called {client}, only {}.",
                        Vec::from_iter(others).join(", ")
                    ),
                },
            ),
        };
    }
    match lower.split('/').collect::<Vec<_>>()[..] {
        ["layers", name] if name.ends_with(".json") || name.ends_with(".toml") => misplaced(
            within,
            "A layer is a folder: layers/NAME/managed-settings.json.".into(),
        ),
        ["layers", _, _, ..] if is_layer => misplaced(
            within,
            "Layers do not nest: list several in a group's `layers`.".into(),
        ),
        [name]
            if name
                .trim_start_matches('.')
                .split_once('.')
                .is_some_and(|(stem, extension)| {
                    is_config(stem)
                        && matches!(extension, "toml" | "toml.txt" | "json" | "yaml" | "yml")
                }) =>
        {
            let fix = format!(
                "Only one {}, at the top of the folder, is read.",
                config::NAME
            );
            misplaced(within, fix)
        }
        [name] if let Some(other) = clients::reading(name) => {
            let client = other.client().name();
            misplaced(within, format!("Move it to clients/{client}/."))
        }
        [top, _, ..] if is_stray_client_file(within) => misplaced(
            within.get(..top.len()).unwrap_or(within),
            format!("Move it to clients/{top}/."),
        ),
        _ => (clients::PRIMARY, within, clients::PRIMARY.place(within)),
    }
}

/// Whether `path` is like `codex/requirements.toml`, with no `clients/` before it.
fn is_stray_client_file(path: &str) -> bool {
    path.split_once('/').is_some_and(|(top, rest)| {
        let other =
            clients::named(top).filter(|it| it.client().name() != clients::PRIMARY.client().name());
        other.is_some_and(|other| matches!(other.place(rest), Place::Shipped(..)))
    })
}

/// Splits `folder/NAME/rest` into `NAME` and `rest`.
fn below<'a>(folder: &str, path: &'a str) -> Option<(&'a str, &'a str)> {
    let (top, rest) = path.split_once('/')?;
    top.eq_ignore_ascii_case(folder)
        .then(|| rest.split_once('/'))?
}

/// A checkout on macOS or Windows would hold only one of `claude.md` and `CLAUDE.md`.
fn check_repeats(items: &[Item], findings: &mut Vec<Finding>) {
    let mut seen = HashMap::new();
    for name in items.iter().map(|item| &item.entry.name) {
        if let Some(other) = seen.insert(BundlePath::fold(name), name) {
            let message = format!("{other} and {name} collide: they differ only in letter case.");
            let finding = Finding::fatal("bad-path", &Span::of_file(name), message);
            findings.push(finding.fix("Keep one of them."));
        }
    }
}
