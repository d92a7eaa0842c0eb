//! What one manifest asks of one client's managed directory.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::iter::successors;

use policyseal_shared::BundlePath;
use policyseal_shared::clients::Client;
use policyseal_shared::manifest::{File, Manifest};

/// Paths are below the managed directory, which is itself the empty path.
pub struct Claim<'a> {
    client: &'static dyn Client,
    pub files: BTreeMap<&'a str, File>,
    /// The folders that must exist, each before those that it holds.
    pub folders: BTreeSet<&'a str>,
    units: HashSet<&'a str>,
    /// Folded, as a system may spell a name otherwise than the manifest does.
    left_alone: HashSet<String>,
}

/// The claims that bear on one run.
pub struct Claims<'a> {
    pub client: &'static dyn Client,
    /// What should be there.
    pub wanted: Claim<'a>,
    /// What the last finished install left there.
    pub installed: Claim<'a>,
    /// What interrupted installs may have left there since.
    pub pending: Vec<Claim<'a>>,
    /// Further versions that such installs may have written, by bundle path.
    pub abandoned: &'a BTreeMap<String, Vec<File>>,
}

impl<'a> Claim<'a> {
    pub fn new(client: &'static dyn Client, manifest: Option<&'a Manifest>) -> Self {
        let is_mine = |path: &BundlePath| path.client().name() == client.name();
        let shipped = manifest.iter().flat_map(|manifest| manifest.files());
        let shipped = shipped.filter(|(path, _)| is_mine(path));
        let files: BTreeMap<_, _> = shipped
            .map(|(path, file)| (path.relative(), *file))
            .collect();

        let mut folders: BTreeSet<_> = files.keys().flat_map(|path| ancestors(path)).collect();
        if !files.is_empty() {
            folders.extend(client.standing_folders());
        }
        let left_alone = manifest.iter().flat_map(|manifest| manifest.leave_alone());
        let left_alone = left_alone.filter(|path| is_mine(path));
        Self {
            client,
            units: files.keys().map(|path| client.unit(path)).collect(),
            left_alone: left_alone
                .map(|path| BundlePath::fold(path.relative()))
                .collect(),
            files,
            folders,
        }
    }

    /// Whether only what is signed may be at `path`.
    pub fn owns(&self, path: &str) -> bool {
        self.files.contains_key(path)
            || self.units.contains(self.client.unit(path)) && !self.leaves_alone(path)
            || ancestors(path).any(|above| self.files.contains_key(above))
    }

    /// Whether the agent decides what is at `path`. A standing folder is only made if missing,
    /// unless the release owns it.
    pub fn governs(&self, path: &str) -> bool {
        self.owns(path)
            || self.folders.contains(path) && !self.client.standing_folders().contains(&path)
    }

    pub fn leaves_alone(&self, path: &str) -> bool {
        if self.left_alone.is_empty() {
            return false;
        }
        let path = BundlePath::fold(path);
        self.left_alone.contains(&path)
            || ancestors(&path).any(|above| self.left_alone.contains(above))
    }

    /// Whether something below the folder at `path` is left alone.
    pub fn shelters(&self, path: &str) -> bool {
        let path = BundlePath::fold(path);
        self.left_alone
            .iter()
            .any(|other| ancestors(other).any(|above| above == path))
    }
}

impl<'a> Claims<'a> {
    /// The claims whose files may be on the disk.
    pub fn earlier(&self) -> impl Iterator<Item = &Claim<'a>> {
        [&self.installed].into_iter().chain(&self.pending)
    }

    pub fn all(&self) -> impl Iterator<Item = &Claim<'a>> {
        [&self.wanted].into_iter().chain(self.earlier())
    }

    /// Every signed file that has been, or is to be, at `path`.
    pub fn versions(&self, path: &str) -> impl Iterator<Item = File> {
        let expected = self.wanted.files.get(path).copied();
        expected.into_iter().chain(self.list_earlier_versions(path))
    }

    /// Every signed file that the agent may have written at `path`.
    pub fn list_earlier_versions(&self, path: &str) -> impl Iterator<Item = File> {
        let claimed = self
            .earlier()
            .filter_map(move |claim| claim.files.get(path));
        // The map is nearly always empty, and the key costs an allocation for each file.
        let abandoned = (!self.abandoned.is_empty()).then(|| {
            self.abandoned
                .get(&format!("{}/{path}", self.client.name()))
        });
        claimed
            .chain(abandoned.flatten().into_iter().flatten())
            .copied()
    }
}

pub fn parent(path: &str) -> Option<&str> {
    (!path.is_empty()).then(|| path.rsplit_once('/').map_or("", |(parent, _)| parent))
}

/// The folders above `path`, nearest first.
pub fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    successors(parent(path), |path| parent(path))
}
