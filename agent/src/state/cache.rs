//! The signed copy of every file of a bundle, for repairs with no network.
//!
//! It is one file, so that making it durable takes one flush: a line that names the format, then
//! the bundle's distinct files in the order of their hashes. Nothing read from it is believed
//! until it has been hashed.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::Mutex;
use std::thread;

use policyseal_shared::trust::Verified;
use policyseal_shared::{BundlePath, Digest};

use super::State;
use crate::disk::{Dir, Staged};
use crate::machine::Machine;
use crate::os::{self, Access};

const HEAD: &[u8] = b"policyseal cache 1\n";
const PREFIX: &str = "cache-";
const WORTH_A_THREAD: u64 = 512 * 1024;

/// The offset and length of each file.
type Layout = BTreeMap<Digest, (u64, u64)>;

pub struct Cache {
    file: Option<Mutex<File>>,
    layout: Layout,
}

/// A cache that is being filled. That needs no lock, so a slow network delays no repair.
pub struct Download {
    dir: Dir,
    staged: Staged,
    file: File,
    name: String,
    missing: Layout,
}

impl Cache {
    /// A cache that cannot be opened holds nothing.
    pub fn open(state: Option<&Dir>, bundle: &Verified) -> Self {
        let file = state.and_then(|dir| dir.file(Self::name(bundle)).ok()?);
        Self {
            file: file.map(Mutex::new),
            layout: layout(bundle),
        }
    }

    pub fn name(bundle: &Verified) -> String {
        format!("{PREFIX}{}", bundle.manifest_digest())
    }

    pub fn read(&self, digest: Digest) -> Option<Vec<u8>> {
        let mut contents = Vec::new();
        self.read_into(digest, &mut contents)?;
        Some(contents)
    }

    /// For many files in turn, as musl would map and unmap a buffer for each.
    pub fn read_into<'a>(&self, digest: Digest, buffer: &'a mut Vec<u8>) -> Option<&'a [u8]> {
        let &(offset, length) = self.layout.get(&digest)?;
        buffer.resize(length as usize, 0);
        let mut file = self.file.as_ref()?.lock().ok()?;
        file.seek(SeekFrom::Start(offset)).ok()?;
        file.read_exact(buffer).ok()?;
        drop(file);
        (Digest::of(&buffer) == digest).then_some(buffer)
    }

    pub fn is_whole(&self) -> bool {
        let mut buffer = Vec::new();
        let is_there = |&digest| self.read_into(digest, &mut buffer).is_some();
        self.layout.keys().all(is_there)
    }

    /// Does `work`, and finds out meanwhile whether the cache is whole.
    pub fn check_during<T>(&self, work: impl FnOnce() -> T) -> (T, bool) {
        let bytes: u64 = self.layout.values().map(|(_, length)| length).sum();
        thread::scope(|scope| {
            let start = || thread::Builder::new().spawn_scoped(scope, || self.is_whole());
            let check = (bytes > WORTH_A_THREAD).then(start).and_then(Result::ok);
            let result = work();
            let is_whole = check.and_then(|check| check.join().ok());
            (result, is_whole.unwrap_or_else(|| self.is_whole()))
        })
    }

    /// Whether any bundle has been cached here.
    pub fn exists(state: &Dir) -> io::Result<bool> {
        Ok(state
            .names()?
            .iter()
            .any(|name| name.to_string_lossy().starts_with(PREFIX)))
    }

    /// Removes the caches of other bundles.
    pub fn keep_only(state: &State, bundle: &Verified) -> io::Result<()> {
        let kept = Self::name(bundle);
        let names = state.dir.names()?.into_iter();
        let mut others =
            names.filter(|name| name.to_string_lossy().starts_with(PREFIX) && *name != *kept);
        others.try_for_each(|name| state.dir.remove(name))
    }
}

impl Download {
    pub fn begin(state: &Dir, bundle: &Verified) -> io::Result<Self> {
        let (staged, mut file) = state.stage()?;
        let name = Cache::name(bundle);
        state.at("write", &name, |_| {
            // This keeps other runs from sweeping it away.
            os::mark_in_use(&file)?;
            file.write_all(HEAD)
        })?;
        Ok(Self {
            dir: state.clone(),
            staged,
            file,
            name,
            missing: layout(bundle),
        })
    }

    /// Stores a file, if the bundle lacks it. `digest` must be the hash of `contents`.
    pub fn add(&mut self, digest: Digest, contents: &[u8]) -> io::Result<()> {
        let fits = |&&(_, length): &&(u64, u64)| length == contents.len() as u64;
        let Some(&(offset, _)) = self.missing.get(&digest).filter(fits) else {
            return Ok(());
        };
        self.missing.remove(&digest);
        self.dir.at("write", &self.name, |_| {
            self.file.seek(SeekFrom::Start(offset))?;
            self.file.write_all(contents)
        })
    }

    /// Takes what is still missing from the cache of `held`, or else from its installed files.
    pub fn fill_from(&mut self, machine: &Machine, held: &Verified) -> io::Result<()> {
        let cache = Cache::open(Some(&self.dir), held);
        for (path, file) in held.manifest().list_all_files() {
            if !self.missing.contains_key(&file.sha256) {
                continue;
            }
            let installed = || {
                let path: BundlePath = path.parse().ok()?;
                let located = machine.managed_dir(path.client()).join(path.relative());
                let contents = machine.read(&located, file.length).ok()??;
                (Digest::of(&contents) == file.sha256).then_some(contents)
            };
            if let Some(contents) = cache.read(file.sha256).or_else(installed) {
                self.add(file.sha256, &contents)?;
            }
        }
        Ok(())
    }

    /// One of the bundle's files that is still missing.
    pub fn lacks<'a>(&self, bundle: &'a Verified) -> Option<&'a str> {
        let mut files = bundle.manifest().list_all_files();
        files.find_map(|(path, file)| self.missing.contains_key(&file.sha256).then_some(path))
    }

    pub fn flush(&self) -> io::Result<()> {
        self.dir.at("write", &self.name, |_| {
            self.staged.finish(&self.file, Access::Public)
        })
    }

    /// Makes it the bundle's cache, after [`Self::flush`].
    pub fn place(self, state: &State) -> io::Result<()> {
        self.staged.place(&state.dir, &self.name)?;
        state.dir.sync()
    }
}

fn layout(bundle: &Verified) -> Layout {
    let files = bundle.manifest().list_all_files();
    let mut layout: Layout = files
        .map(|(_, file)| (file.sha256, (0, file.length)))
        .collect();
    let mut end = HEAD.len() as u64;
    for (offset, length) in layout.values_mut() {
        *offset = end;
        end += *length;
    }
    layout
}
