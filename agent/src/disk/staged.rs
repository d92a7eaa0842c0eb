//! Files that are written under a hidden name, and get their real one when they are whole.

use std::ffi::OsStr;
use std::fs::File;
use std::io;

use policyseal_shared::BundlePath;

use super::{Dir, failed};
use crate::os::{Access, Kind};

/// A hidden name in a folder. What it names is removed on drop, unless it has been placed.
pub struct Staged {
    dir: Dir,
    pub(super) name: String,
    placed: bool,
}

pub fn is_staging_name(name: &OsStr) -> bool {
    name.as_encoded_bytes()
        .starts_with(BundlePath::STAGING_PREFIX.as_bytes())
}

impl Dir {
    pub fn stage(&self) -> io::Result<(Staged, File)> {
        let staged = Staged::reserve(self);
        // The error omits the random name, so that a repeated failure gives the same status.
        let file = self.handle.create_file(staged.name.as_ref());
        Ok((
            staged,
            file.map_err(failed("create a file in", &self.path))?,
        ))
    }

    /// Removes what interrupted runs had staged. A file that its writer has locked is still in use.
    pub fn sweep(&self) -> io::Result<()> {
        for name in self.names()?.iter().filter(|name| is_staging_name(name)) {
            let file = self.file(name).ok().flatten();
            if file.is_none_or(|file| file.try_lock().is_ok()) {
                self.remove(name)?;
            }
        }
        Ok(())
    }
}

impl Staged {
    /// The name ends in neither `.json` nor `.md`, so no client loads it.
    pub(super) fn reserve(dir: &Dir) -> Self {
        let name = format!("{}{:016x}", BundlePath::STAGING_PREFIX, fastrand::u64(..));
        Self {
            dir: dir.clone(),
            name,
            placed: false,
        }
    }

    /// Gives the file its owner and permissions, and makes it durable.
    pub fn finish(&self, file: &File, access: Access) -> io::Result<()> {
        self.dir.admin.protect(file, access)?;
        file.sync_all()
    }

    /// Renames it over whatever is at `name`.
    pub fn place(mut self, to: &Dir, name: impl AsRef<OsStr>) -> io::Result<()> {
        let name = name.as_ref();
        let rename = || self.dir.handle.rename(self.name.as_ref(), &to.handle, name);
        let mut result = rename();
        if result.is_err() && to.kind(name)? == Some(Kind::Folder) {
            to.remove(name)?;
            result = rename();
        }
        self.placed = result.is_ok();
        to.at("replace", name, |_| result)
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        if !self.placed {
            // The next run's sweep tries again.
            let _ = self.dir.remove(&self.name);
        }
    }
}
