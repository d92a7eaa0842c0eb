//! The difference between an inventory and a release, as steps. Nothing here touches the disk.

use std::cmp::Reverse;
use std::path::PathBuf;

use policyseal_shared::clients::{Client, Stage};
use policyseal_shared::manifest::File;

use super::claim::{Claims, ancestors};
use super::inventory::{Entry, Found, Inventory};
use crate::os::Flaw;

/// The path of the step that takes ownership of the managed directory's parent.
pub const PARENT: &str = "..";

/// What to do in one client's managed directory. Paths are below it.
pub struct Plan {
    pub client: &'static dyn Client,
    /// What was there before any release claimed its place, parents first.
    pub originals: Vec<Entry>,
    /// In the order in which to take them.
    pub steps: Vec<Step>,
    pub unsigned: Vec<Unsigned>,
    /// A folder could not be looked into, so plan again after these steps.
    pub is_partial: bool,
    pub has_leftovers: bool,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub path: PathBuf,
    pub action: Action,
    pub reason: Reason,
    pub displaces: Displaced,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Make the folder, or set its owner and permissions.
    Folder,
    Write(File),
    Remove,
    RemoveIfEmpty,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// The release differs from the last one installed.
    Release,
    /// A running client would miss an earlier step without this one.
    Reload,
    Drift(Drift),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Drift {
    Missing,
    Modified,
    /// Something of another kind is in its place.
    Replaced,
    Flawed(Flaw),
    Unsigned,
}

/// What a step takes away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Displaced {
    /// Nothing, or a signed file.
    Nothing,
    /// It is backed up, and comes back on uninstall.
    Original,
    /// It is quarantined.
    Intruder,
}

/// A file that the client loads, and that stays.
pub struct Unsigned {
    pub path: PathBuf,
    pub is_left_alone: bool,
}

impl Plan {
    pub fn new(claims: &Claims, inventory: &Inventory) -> Self {
        let mut plan = Self {
            client: claims.client,
            originals: Vec::new(),
            steps: Vec::new(),
            unsigned: Vec::new(),
            is_partial: false,
            has_leftovers: inventory.has_leftovers,
        };
        if let Some(drift) = inventory.parent_drift {
            let displaces = match drift {
                Drift::Replaced => Displaced::Intruder,
                _ => Displaced::Nothing,
            };
            plan.push(PARENT, Action::Folder, Reason::Drift(drift), displaces);
            plan.is_partial = true;
            return plan;
        }
        let find = |path: &str| inventory.entries.get(path);
        let is_hidden = |path: &str| {
            ancestors(path)
                .filter_map(find)
                .any(|above| above.found == Found::Closed)
        };
        let Claims { client, wanted, .. } = claims;

        for &path in wanted.folders.iter().filter(|path| !is_hidden(path)) {
            plan.folder(claims, path, find(path));
        }
        let mut files: Vec<_> = wanted
            .files
            .iter()
            .filter(|(path, _)| !is_hidden(path))
            .collect();
        files.sort_by_key(|(path, _)| client.stage(path));
        for (path, file) in files {
            plan.file(claims, path, *file, find(path));
        }

        let is_wanted =
            |path: &str| wanted.files.contains_key(path) || wanted.folders.contains(path);
        // Backwards, so that a folder comes after what it holds.
        let mut others: Vec<_> = inventory
            .entries
            .iter()
            .rev()
            .filter(|(path, _)| !is_wanted(path))
            .collect();
        others.sort_by_key(|(path, entry)| match entry.found {
            Found::Listed => Reverse(Stage::Content),
            _ => Reverse(client.stage(path)),
        });
        for (path, entry) in others {
            plan.other(claims, path, entry);
        }
        plan.unsigned.sort_by(|a, b| a.path.cmp(&b.path));
        plan.reload(claims);
        plan
    }

    fn folder(&mut self, claims: &Claims, path: &str, entry: Option<&Entry>) {
        let drift = |drift| Reason::drift_if(claims.installed.folders.contains(path), drift);
        let Some(entry) = entry else {
            // An unfinished install may have removed it.
            let is_expected = claims.earlier().all(|claim| claim.folders.contains(path));
            let reason = Reason::drift_if(is_expected, Drift::Missing);
            return self.push(path, Action::Folder, reason, Displaced::Nothing);
        };
        let is_folder = matches!(entry.found, Found::Listed | Found::Closed);
        if is_folder && !claims.earlier().any(|claim| claim.folders.contains(path)) {
            self.originals.push(Entry {
                found: Found::Listed,
                ..entry.clone()
            });
        }
        match (is_folder, entry.flaw) {
            _ if !claims.wanted.governs(path) && !is_folder => {}
            (true, None) => {}
            (true, Some(flaw)) => {
                self.is_partial |= entry.found == Found::Closed;
                self.push(
                    path,
                    Action::Folder,
                    drift(Drift::Flawed(flaw)),
                    Displaced::Nothing,
                );
            }
            (false, _) => self.displace(claims, path, entry, Action::Folder, Drift::Replaced),
        }
    }

    fn file(&mut self, claims: &Claims, path: &str, file: File, entry: Option<&Entry>) {
        let (action, installed) = (Action::Write(file), claims.installed.files.get(path));
        let Some(entry) = entry else {
            // An unfinished install may have removed it.
            let is_expected = claims.earlier().all(|claim| claim.files.contains_key(path));
            let reason = Reason::drift_if(is_expected, Drift::Missing);
            return self.push(path, action, reason, Displaced::Nothing);
        };
        let is_as_installed =
            |old: &File| entry.found == Found::File(Some(old.sha256)) && old.mode == file.mode;
        // An unfinished install may have written the same contents with another mode.
        let has_other_signed_mode = || {
            let mut versions = claims.list_earlier_versions(path);
            versions
                .any(|old| entry.found == Found::File(Some(old.sha256)) && old.mode != file.mode)
        };
        if let Some(flaw) = entry.flaw
            && installed.is_some_and(is_as_installed)
            && (flaw == Flaw::Owner || !has_other_signed_mode())
        {
            // It is a drift even if the release is about to replace the file.
            let reason = Reason::Drift(Drift::Flawed(flaw));
            return self.push(path, action, reason, Displaced::Nothing);
        }
        match entry.found {
            Found::File(Some(sha256)) if sha256 == file.sha256 => {
                if !claims.earlier().any(|claim| claim.governs(path)) {
                    self.originals.push(entry.clone());
                }
                // A client that could not read the file does not try again after a mere chmod.
                if entry.flaw.is_some() {
                    self.push(path, action, Reason::Release, Displaced::Nothing);
                }
            }
            // What it holds is dealt with entry by entry.
            Found::Listed => self.push(path, action, Reason::Release, Displaced::Nothing),
            Found::File(_) => {
                let drift = entry.flaw.map_or(Drift::Modified, Drift::Flawed);
                self.displace(claims, path, entry, action, drift);
            }
            _ => self.displace(claims, path, entry, action, Drift::Replaced),
        }
    }

    fn other(&mut self, claims: &Claims, path: &str, entry: &Entry) {
        let Claims { client, wanted, .. } = claims;
        let is_withdrawn = claims.earlier().any(|claim| claim.files.contains_key(path));
        if entry.found == Found::Listed {
            if claims.earlier().any(|claim| claim.folders.contains(path)) {
                self.push(
                    &entry.path,
                    Action::RemoveIfEmpty,
                    Reason::Release,
                    Displaced::Nothing,
                );
            }
        } else if wanted.owns(path) || is_withdrawn && !wanted.leaves_alone(path) {
            self.displace(claims, path, entry, Action::Remove, Drift::Unsigned);
        } else if client.loads(path) && !wanted.files.is_empty() {
            let is_left_alone = wanted.leaves_alone(path);
            self.unsigned.push(Unsigned {
                path: entry.path.clone(),
                is_left_alone,
            });
        }
    }

    fn displace(
        &mut self,
        claims: &Claims,
        path: &str,
        entry: &Entry,
        action: Action,
        drift: Drift,
    ) {
        let mut earlier = claims.list_earlier_versions(path);
        let (reason, displaced) =
            if earlier.any(|file| entry.found == Found::File(Some(file.sha256))) {
                (Reason::Release, Displaced::Nothing)
            } else if claims.installed.governs(path) {
                (Reason::Drift(drift), Displaced::Intruder)
            } else {
                self.originals.push(entry.clone());
                (Reason::Release, Displaced::Original)
            };
        self.push(&entry.path, action, reason, displaced);
    }

    fn reload(&mut self, claims: &Claims) {
        let mut triggers = Vec::new();
        for step in &self.steps {
            let Some(trigger) = self.client.reload_trigger(&step.path.to_string_lossy()) else {
                continue;
            };
            // Folders are made before files are written, but removals come after.
            let is_covered = step.action == Action::Folder
                && self.steps.iter().any(|later| later.path == *trigger);
            if !is_covered && !triggers.contains(&trigger) {
                triggers.push(trigger);
            }
        }
        for trigger in triggers {
            if let Some(&file) = claims.wanted.files.get(trigger) {
                self.push(
                    trigger,
                    Action::Write(file),
                    Reason::Reload,
                    Displaced::Nothing,
                );
            }
        }
    }

    fn push(
        &mut self,
        path: impl Into<PathBuf>,
        action: Action,
        reason: Reason,
        displaces: Displaced,
    ) {
        self.steps.push(Step {
            path: path.into(),
            action,
            reason,
            displaces,
        });
    }
}

impl Step {
    /// The file that it writes.
    pub fn file(&self) -> Option<File> {
        match self.action {
            Action::Write(file) => Some(file),
            Action::Folder | Action::Remove | Action::RemoveIfEmpty => None,
        }
    }
}

impl Reason {
    fn drift_if(was_installed: bool, drift: Drift) -> Self {
        if was_installed {
            Self::Drift(drift)
        } else {
            Self::Release
        }
    }
}
