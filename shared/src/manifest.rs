//! The list of files that one group gets on one system.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::clients::{self, Client};
use crate::{BundlePath, Digest, Group, Os, limits};

const FORMAT: u32 = 1;

/// The hash of the manifest that each group gets on each system.
pub type BundleTable = BTreeMap<Group, BTreeMap<Os, Digest>>;

/// A set of files that can be installed together on any of the three systems.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Manifest {
    format: u32,
    files: BTreeMap<BundlePath, File>,
    leave_alone: BTreeSet<BundlePath>,
    /// The files of clients that are not installed, by their paths in the bundle.
    #[serde(skip)]
    skipped: BTreeMap<String, File>,
}

/// A field that this version ignored could be one that restricts something.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Fields<P: Ord> {
    format: u32,
    files: BTreeMap<P, File>,
    leave_alone: BTreeSet<P>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    pub mode: Mode,
    pub length: u64,
    pub sha256: Digest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Mode {
    #[serde(rename = "0644")]
    Regular,
    #[serde(rename = "0755")]
    Executable,
}

#[derive(Debug, thiserror::Error)]
pub enum ManifestError {
    #[error("{0}")]
    Malformed(String),
    #[error("its format is {0}, and this version knows only format {FORMAT}; upgrade policyseal")]
    UnknownFormat(u32),
    #[error("{0:?} and {1:?} collide: macOS and Windows take them for one name")]
    Collision(String, String),
    #[error("{0:?} is both a file and a folder")]
    FileAndFolder(String),
    #[error("{0} is both shipped and listed in leave-alone")]
    ShippedAndLeftAlone(BundlePath),
    #[error("it has {0} files, past the limit of 10,000 for one bundle")]
    TooManyFiles(usize),
    #[error("its files add up to more than the limit of 256 MiB for one bundle")]
    TooLarge,
}

impl Manifest {
    pub fn new(
        files: BTreeMap<BundlePath, File>,
        leave_alone: BTreeSet<BundlePath>,
    ) -> Result<Self, ManifestError> {
        check_limits(files.values())?;
        if let Some(path) = leave_alone.iter().find(|&path| files.contains_key(path)) {
            return Err(ManifestError::ShippedAndLeftAlone(path.clone()));
        }
        check_collisions(files.keys())?;
        Ok(Self {
            format: FORMAT,
            files,
            leave_alone,
            skipped: BTreeMap::new(),
        })
    }

    /// Refuses a manifest with files for a client that this version does not know.
    pub fn parse(bytes: &[u8]) -> Result<Self, ManifestError> {
        let fields = Fields::parse(bytes)?;
        Self::new(fields.files, fields.leave_alone)
    }

    /// Skips the clients that this version does not know, so that a device keeps updating the rest.
    pub fn parse_skipping_unknown_clients(bytes: &[u8]) -> Result<Self, ManifestError> {
        if let Ok(manifest) = Self::parse(bytes) {
            return Ok(manifest);
        }
        let fields = Fields::<String>::parse(bytes)?;
        check_limits(fields.files.values())?;
        let parse_path = |path: &str| {
            BundlePath::parse_if_client_is_known(path)
                .map_err(|error| ManifestError::Malformed(error.to_string()))
        };
        let (mut files, mut skipped) = (BTreeMap::new(), BTreeMap::new());
        for (text, file) in fields.files {
            match parse_path(&text)? {
                Some(path) => files.insert(path, file),
                None => skipped.insert(text, file),
            };
        }
        let leave_alone = fields.leave_alone.iter();
        let leave_alone = leave_alone.filter_map(|path| parse_path(path).transpose());
        let manifest = Self::new(files, leave_alone.collect::<Result<_, _>>()?)?;
        Ok(Self {
            skipped,
            ..manifest
        })
    }

    /// The manifest as an agent that does not know the clients in `names` reads it.
    pub fn skip_clients(mut self, names: &BTreeSet<String>) -> Self {
        if !names.is_empty() {
            let is_skipped = |path: &BundlePath, _: &mut File| names.contains(path.client().name());
            let files = self.files.extract_if(.., is_skipped);
            self.skipped
                .extend(files.map(|(path, file)| (path.to_string(), file)));
        }
        self
    }

    /// The names of the clients whose files are not in [`Self::files`].
    pub fn list_skipped_clients(&self) -> BTreeSet<String> {
        let names = self.skipped.keys().filter_map(|path| path.split_once('/'));
        names.map(|(name, _)| name.to_owned()).collect()
    }

    /// Every file by its path, those of skipped clients included. A device caches them all, so that
    /// an upgraded agent installs the skipped ones with no server.
    pub fn list_all_files(&self) -> impl Iterator<Item = (&str, &File)> {
        let known = self.files.iter().map(|(path, file)| (path.as_str(), file));
        known.chain(self.skipped.iter().map(|(path, file)| (&**path, file)))
    }

    /// The bytes that a release signs. Equal manifests give equal bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        crate::json::to_string(self).into_bytes()
    }

    pub fn files(&self) -> &BTreeMap<BundlePath, File> {
        &self.files
    }

    /// Those for which it has files.
    pub fn clients(&self) -> impl Iterator<Item = &'static dyn Client> {
        let has = |client: &&dyn Client| {
            self.files()
                .keys()
                .any(|path| path.client().name() == client.name())
        };
        clients::ALL
            .iter()
            .copied()
            .filter(move |client| has(client))
    }

    /// Other tools' files, which the agent does not quarantine.
    pub fn leave_alone(&self) -> &BTreeSet<BundlePath> {
        &self.leave_alone
    }
}

impl<P: Ord + DeserializeOwned> Fields<P> {
    fn parse(bytes: &[u8]) -> Result<Self, ManifestError> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }

        match serde_json::from_slice::<Self>(bytes) {
            Ok(fields) if fields.format == FORMAT => Ok(fields),
            Ok(fields) => Err(ManifestError::UnknownFormat(fields.format)),
            Err(error) => Err(match serde_json::from_slice(bytes) {
                Ok(Versioned { format }) if format != FORMAT => {
                    ManifestError::UnknownFormat(format)
                }
                _ => ManifestError::Malformed(error.to_string()),
            }),
        }
    }
}

impl File {
    pub fn of(contents: &[u8], mode: Mode) -> Self {
        Self {
            mode,
            length: contents.len() as u64,
            sha256: Digest::of(contents),
        }
    }
}

impl Mode {
    pub fn bits(self) -> u32 {
        match self {
            Self::Regular => 0o644,
            Self::Executable => 0o755,
        }
    }
}

fn check_limits<'a>(files: impl ExactSizeIterator<Item = &'a File>) -> Result<(), ManifestError> {
    if files.len() > limits::BUNDLE_FILES {
        return Err(ManifestError::TooManyFiles(files.len()));
    }
    let lengths = files.map(|file| file.length);
    if lengths.fold(0, u64::saturating_add) > limits::BUNDLE_BYTES {
        return Err(ManifestError::TooLarge);
    }
    Ok(())
}

/// Each name, of a file or of a folder on the way to one, has one spelling and one kind.
fn check_collisions<'a>(paths: impl Iterator<Item = &'a BundlePath>) -> Result<(), ManifestError> {
    let mut seen = HashMap::<String, (&str, bool)>::new();
    for path in paths {
        let (mut name, mut is_file) = (path.as_str(), true);
        loop {
            match seen.entry(BundlePath::fold(name)) {
                Entry::Vacant(slot) => slot.insert((name, is_file)),
                Entry::Occupied(other) => match *other.get() {
                    (other, _) if other != name => {
                        return Err(ManifestError::Collision(other.into(), name.into()));
                    }
                    (_, was_file) if was_file || is_file => {
                        return Err(ManifestError::FileAndFolder(name.into()));
                    }
                    _ => break,
                },
            };
            let Some((parent, _)) = name.rsplit_once('/') else {
                break;
            };
            (name, is_file) = (parent, false);
        }
    }
    Ok(())
}
