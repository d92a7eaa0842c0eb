//! One person's key for one role, and those before and after it. No key is ever overwritten.
//!
//! `release.key` is the one in use. Any other lies beside it as `release.key.ID`: a new one until
//! a root lists it, and the old one from then on. All are read, so a crash at any point loses none.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use policyseal_shared::refuse;
use policyseal_shared::tuf::PublicKey;

use super::profile::{CREDENTIALS_VARIABLE, read_if_there};
use super::signer::{Ciphertext, PassphraseSource, Signer};
use crate::files;
use crate::signing::{Keyholders, short_id};

pub struct Keyring {
    /// None for a key that comes from a variable.
    path: Option<PathBuf>,
    /// The one at `path` is first, if there is one.
    keys: Vec<(PathBuf, Signer)>,
    /// Encrypted keys with no public key beside them, as OpenSSL writes them.
    unidentified: Vec<(PathBuf, Ciphertext)>,
}

impl Keyring {
    pub fn open(path: PathBuf) -> Result<Self> {
        let (mut keys, mut unidentified) = (Vec::new(), Vec::new());
        for file in [path.clone()].into_iter().chain(others(&path)?) {
            let Some(text) = read_if_there(&file)? else {
                continue;
            };
            let context = format!("cannot read {}", file.display());
            match Ciphertext::parse(&text).context(context.clone())? {
                Some((ciphertext, Some(public_key))) => {
                    keys.push((file, Signer::from_ciphertext(ciphertext, public_key)));
                }
                Some((ciphertext, None)) => unidentified.push((file, ciphertext)),
                None => keys.push((file, Signer::parse(&text).context(context)?)),
            }
        }
        Ok(Self {
            path: Some(path),
            keys,
            unidentified,
        })
    }

    pub fn carried(signer: Option<Signer>) -> Self {
        Self {
            path: None,
            keys: Vec::from_iter(signer.map(|it| (CREDENTIALS_VARIABLE.into(), it))),
            unidentified: Vec::new(),
        }
    }

    /// Decrypts the keys whose public key only their passphrase can reveal.
    pub fn identify_keys(&mut self, source: &PassphraseSource) -> Result<()> {
        for (file, ciphertext) in self.unidentified.drain(..) {
            let key = source.decrypt_key(&ciphertext, &file)?;
            self.keys.push((file, Signer::Local(key.into())));
        }
        Ok(())
    }

    /// Decrypts each key that `is_needed` selects.
    pub fn unlock_keys(
        &self,
        source: &PassphraseSource,
        is_needed: impl Fn(&PublicKey) -> bool,
    ) -> Result<()> {
        let mut needed = self.keys.iter().filter(|(_, it)| is_needed(it.public()));
        needed.try_for_each(|(file, signer)| signer.unlock(file, source))
    }

    /// Decrypts the key in use, and each other key whose public key is unknown. A retired key that
    /// is encrypted stays locked, since its passphrase may be an earlier one.
    pub fn unlock_current(&mut self, source: &PassphraseSource) -> Result<()> {
        self.identify_keys(source)?;
        let is_in_use = |key: &PublicKey| self.file_of(key) == self.path.as_deref();
        self.unlock_keys(source, is_in_use)
    }

    /// Rewrites each key that is not locked under `passphrase`, and returns their files.
    pub fn encrypt_all(self, passphrase: &str) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        for (file, signer) in self.keys {
            if signer.get_secret_key().is_some() {
                // Replacing a symbolic link would leave the unencrypted key at its target.
                let target = fs::canonicalize(&file)?;
                write(&target, signer.encrypt(passphrase)?.to_text()?)?;
                files.push(file);
            }
        }
        Ok(files)
    }

    /// Where its keys are, for a message.
    pub fn place(&self) -> String {
        let path = self.path.as_deref();
        path.unwrap_or(CREDENTIALS_VARIABLE.as_ref())
            .display()
            .to_string()
    }

    pub fn signers(&self) -> impl Iterator<Item = &Signer> {
        self.keys.iter().map(|(_, signer)| signer)
    }

    /// The first key here that `holders` list, and whose it is.
    pub fn listed<'a>(&self, holders: &'a Keyholders) -> Option<(&'a str, &Signer)> {
        self.signers()
            .find_map(|signer| Some((holders.holder_of(signer.public())?, signer)))
    }

    pub fn file_of(&self, key: &PublicKey) -> Option<&Path> {
        let found = self.keys.iter().find(|(_, signer)| signer.public() == key);
        found.map(|(file, _)| file.as_path())
    }

    /// Once this returns, the key will outlast a power cut.
    pub fn add(&mut self, signer: Signer) -> Result<()> {
        let Some(path) = &self.path else {
            refuse!("a new key needs a profile to be kept in, and {CREDENTIALS_VARIABLE} is none");
        };
        if let Some(file) = self.file_of(signer.public()) {
            refuse!("that key is in {} already", file.display());
        }
        let file = match path.exists() {
            true => beside(path, signer.public()),
            false => path.clone(),
        };
        write(&file, signer.to_text()?)?;
        self.keys.insert(
            if file == *path { 0 } else { self.keys.len() },
            (file, signer),
        );
        Ok(())
    }

    /// Makes the key that `holders` list the one in use.
    pub fn settle(&mut self, holders: &Keyholders) -> Result<()> {
        let in_use = self
            .keys
            .iter()
            .find(|(file, _)| Some(file) == self.path.as_ref());
        let identified = in_use.map(|(_, signer)| signer.public().clone());
        // Another keyring on the same files may have done so already.
        if let Some(path) = self.path.clone() {
            *self = Self::open(path)?;
        }
        let is_listed = |(_, signer): &&(_, Signer)| holders.holder_of(signer.public()).is_some();
        let (Some(path), Some((file, _))) = (&self.path, self.keys.iter().find(is_listed)) else {
            return Ok(());
        };
        if file == path {
            return Ok(());
        }
        if let Some(text) = read_if_there(path)? {
            let in_use = self.keys.first().filter(|(first, _)| first == path);
            let Some(old) = in_use.map(|(_, it)| it.public()).or(identified.as_ref()) else {
                return Ok(());
            };
            write(&beside(path, old), text)?;
        }
        fs::rename(file, path).with_context(|| format!("cannot write {}", path.display()))?;
        *self = Self::open(path.clone())?;
        Ok(())
    }
}

/// Writes a key file, and makes its name durable too.
pub fn write(path: &Path, text: impl AsRef<[u8]>) -> Result<()> {
    files::write_private(path, text)?;
    #[cfg(unix)]
    fs::File::open(folder_of(path))
        .and_then(|folder| folder.sync_all())
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(())
}

fn beside(path: &Path, key: &PublicKey) -> PathBuf {
    path.with_added_extension(short_id(key))
}

fn others(path: &Path) -> Result<Vec<PathBuf>> {
    let folder = folder_of(path);
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.with_context(|| format!("cannot read {}", folder.display()))?,
    };
    let is_id = |it: &[u8]| it.len() == 16 && it.iter().all(u8::is_ascii_hexdigit);
    let is_ours = |file: &PathBuf| {
        file.file_stem() == path.file_name()
            && file
                .extension()
                .is_some_and(|it| is_id(it.as_encoded_bytes()))
    };
    let files = entries
        .flatten()
        .map(|entry| path.with_file_name(entry.file_name()));
    Ok(files.filter(is_ours).collect())
}

fn folder_of(path: &Path) -> &Path {
    let folder = path.parent().filter(|parent| *parent != Path::new(""));
    folder.unwrap_or(".".as_ref())
}
