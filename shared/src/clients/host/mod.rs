//! What a client's module may ask about a machine, to tell whether its policy is in force.
//!
//! Paths are absolute and written as the machine's system writes them, though `/` always separates.

mod command;
mod findings;
mod preferences;
mod programs;
pub mod shell;
mod sources;

pub use command::Targets;
pub use findings::{Findings, summarise_settings};
pub use preferences::read_plist;
pub use programs::{Role, has_programs, is_installed};
pub use sources::{items, list_command_words, read_document, read_toml};

use super::Client;
use crate::manifest::Manifest;
use crate::{BundlePath, Digest, Os};

/// A machine, seen without running anything on it.
pub trait Host {
    fn os(&self) -> Os;

    /// What an ordinary user would find at `path`, whoever is asking.
    fn examine(&self, path: &str) -> Entry;

    /// The first `limit` bytes of a regular file.
    fn read(&self, path: &str, limit: u64) -> Option<Vec<u8>>;

    /// The names in a folder, sorted.
    fn list(&self, path: &str) -> Vec<String>;

    /// Users' home folders. Users can put anything there, so it must never decide a verdict.
    fn homes(&self) -> &[String];

    /// A value of a key below `HKEY_LOCAL_MACHINE`.
    fn registry(&self, key: &str, name: &str) -> std::io::Result<Option<RegistryValue>>;

    /// A path as a finding names it.
    fn show(&self, path: &str) -> String;
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    pub found: Found,
    /// The first file or folder on the way that an ordinary user cannot read or enter.
    pub closed_at: Option<String>,
    /// The first one that an ordinary user can change.
    pub writable_at: Option<String>,
    /// The first one on which anyone but the administrator has any write permission. Unlike
    /// `writable_at`, this counts a sticky directory and the administrators' own group.
    pub shared_at: Option<String>,
    /// Whether something on the way denies every ordinary user, and not only some.
    pub is_admin_only: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Found {
    #[default]
    Nothing,
    File {
        is_executable: bool,
    },
    Folder,
    /// A FIFO or a device, or whatever is behind a user's link or a closed folder.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RegistryValue {
    /// A string, with any variables left as they are.
    Text(String),
    /// A value of another type.
    Other,
    /// There is no such value, but a key of its name.
    Subkey,
}

/// What a release holds for one client.
pub struct Signed<'a> {
    pub client: &'a dyn Client,
    pub manifest: &'a Manifest,
    /// The contents of the signed file with this hash, wherever they are kept.
    pub contents: &'a dyn Fn(&BundlePath, Digest) -> Option<Vec<u8>>,
}

impl Signed<'_> {
    pub fn ships(&self, relative: &str) -> bool {
        self.manifest.files().contains_key(&*self.key(relative))
    }

    /// Whether the path of any of its files starts with `relative_prefix`.
    pub fn has_path_prefix(&self, relative_prefix: &str) -> bool {
        let prefix = self.key(relative_prefix);
        let mut paths = self.manifest.files().keys();
        paths.any(|path| path.as_str().starts_with(&prefix))
    }

    pub fn read(&self, relative: &str) -> Option<Vec<u8>> {
        let (path, file) = self.manifest.files().get_key_value(&*self.key(relative))?;
        (self.contents)(path, file.sha256)
    }

    /// Whether `leave-alone` names the file, or a folder that holds it.
    pub fn leaves_alone(&self, relative: &str) -> bool {
        let path = BundlePath::fold(&self.key(relative));
        self.manifest.leave_alone().iter().any(|spared| {
            let rest = path.strip_prefix(&BundlePath::fold(spared.as_str()));
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        })
    }

    fn key(&self, relative: &str) -> String {
        format!("{}/{relative}", self.client.name())
    }
}

/// A small text file, such as those that describe the system.
pub fn read_text(host: &dyn Host, path: &str) -> Option<String> {
    let bytes = host.read(path, 256 * 1024)?;
    Some(String::from_utf8_lossy(&bytes).trim().into())
}

pub fn registry_text(host: &dyn Host, key: &str, name: &str) -> Option<String> {
    match host.registry(key, name) {
        Ok(Some(RegistryValue::Text(text))) => Some(text),
        _ => None,
    }
}

pub fn is_absolute(os: Os, path: &str) -> bool {
    match os {
        Os::Linux | Os::Macos => path.starts_with('/'),
        Os::Windows => matches!(path.as_bytes(), [_, b':', b'/' | b'\\', ..]),
    }
}

pub fn how_to_open(os: Os) -> &'static str {
    match os {
        Os::Linux | Os::Macos => "open it to them with `chmod a+rX`",
        Os::Windows => "grant Users the right to read it",
    }
}
