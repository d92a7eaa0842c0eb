//! The one module that writes privileged files.
//!
//! Everything goes through an open folder and one name, so no link is ever followed, and
//! swapping a folder on the way for one changes nothing.

mod copy;
mod staged;

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use copy::Budget;
pub use staged::{Staged, is_staging_name};

use crate::os::{Access, Admin, Flaw, Handle, Kind, Metadata};

/// No walk goes deeper, so that it runs out of neither stack nor open files.
pub const DEPTH: usize = 300;

/// An open folder. Its errors name the path.
#[derive(Clone, Debug)]
pub struct Dir {
    handle: Arc<Handle>,
    path: PathBuf,
    admin: Admin,
}

impl Dir {
    /// Opens a folder whose path is trusted.
    pub fn open(path: &Path, admin: Admin) -> io::Result<Option<Self>> {
        let handle = present(Handle::open(path)).map_err(failed("open", path))?;
        Ok(handle.map(|handle| Self {
            handle: handle.into(),
            path: path.into(),
            admin,
        }))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn names(&self) -> io::Result<Vec<OsString>> {
        self.names_up_to(usize::MAX)
    }

    /// For a folder that a user can fill without end.
    pub fn names_up_to(&self, limit: usize) -> io::Result<Vec<OsString>> {
        self.handle.names(limit).map_err(failed("list", &self.path))
    }

    pub fn metadata(&self, name: impl AsRef<OsStr>) -> io::Result<Option<Metadata>> {
        self.at("examine", name, |name| present(self.handle.metadata(name)))
    }

    pub fn kind(&self, name: impl AsRef<OsStr>) -> io::Result<Option<Kind>> {
        Ok(self.metadata(name)?.map(|metadata| metadata.kind))
    }

    /// The folder at `name`, or `None` if there is nothing or something else.
    pub fn folder(&self, name: impl AsRef<OsStr>) -> io::Result<Option<Self>> {
        self.at("open", name, |name| {
            let handle = present(self.handle.open_folder(name))?;
            Ok(handle.map(|handle| Self {
                handle: handle.into(),
                path: self.path.join(name),
                admin: self.admin,
            }))
        })
    }

    pub fn descend(&self, relative: &Path) -> io::Result<Option<Self>> {
        let mut dir = self.clone();
        for name in relative {
            match dir.folder(name)? {
                Some(next) => dir = next,
                None => return Ok(None),
            }
        }
        Ok(Some(dir))
    }

    /// Opens a regular file for reading.
    pub fn file(&self, name: impl AsRef<OsStr>) -> io::Result<Option<File>> {
        self.at("open", name, |name| present(self.handle.open_file(name)))
    }

    pub fn read(&self, name: impl AsRef<OsStr>, limit: u64) -> io::Result<Option<Vec<u8>>> {
        let Some(file) = self.file(&name)? else {
            return Ok(None);
        };
        self.at("read", name, |_| {
            let length = file.metadata()?.len();
            if length > limit {
                return Err(io::Error::other(format!("it is larger than {limit} bytes")));
            }
            let mut bytes = Vec::with_capacity(length as usize + 1);
            (&file).take(limit).read_to_end(&mut bytes)?;
            Ok(Some(bytes))
        })
    }

    pub fn flaw(&self, access: Access) -> io::Result<Option<Flaw>> {
        self.flaw_of(self.handle.as_file(), access)
    }

    pub fn flaw_of(&self, file: &File, access: Access) -> io::Result<Option<Flaw>> {
        self.admin
            .flaw(file, access)
            .map_err(failed("examine a file in", &self.path))
    }

    /// Makes `name` a folder with this access, in place of whatever else it is.
    pub fn make_folder(&self, name: impl AsRef<OsStr>, access: Access) -> io::Result<Self> {
        let name = name.as_ref();
        let dir = match self.folder(name) {
            Ok(Some(dir)) => dir,
            Ok(None) => {
                // This fails on a folder that another run has just made, which will do.
                let _ = self.handle.remove_file(name);
                return self.folder_or_new(name, access);
            }
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                self.at("unlock", name, |name| self.handle.unlock_folder(name))?;
                self.folder(name)?.ok_or(error)?
            }
            Err(error) => return Err(error),
        };
        if dir.flaw(access)?.is_some() {
            dir.protect(access)?;
        }
        Ok(dir)
    }

    /// The folder at `name` as it is, or a new one if there is nothing.
    pub fn folder_or_new(&self, name: impl AsRef<OsStr>, access: Access) -> io::Result<Self> {
        if let Some(dir) = self.folder(&name)? {
            return Ok(dir);
        }
        let is_new = self.at("create", &name, |name| {
            match self.handle.create_folder(name, access) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
                result => result.map(|()| true),
            }
        })?;
        let Some(dir) = self.folder(&name)? else {
            let problem = "it is a link or a file, and the agent follows no link; make it a folder";
            return self.at("use", name, |_| {
                Err(io::Error::new(ErrorKind::NotADirectory, problem))
            });
        };
        if is_new {
            dir.protect(access)?;
            self.sync()?;
        }
        Ok(dir)
    }

    /// Gives `name` these contents in one step. [`Self::sync`] makes that step durable.
    pub fn write(&self, name: &str, contents: &[u8], access: Access) -> io::Result<()> {
        let (staged, mut file) = self.stage()?;
        self.at("write", name, |_| {
            file.write_all(contents)?;
            staged.finish(&file, access)
        })?;
        staged.place(self, name)
    }

    /// Like [`Self::write`] for a private file, but does not wait for the disk.
    pub fn jot(&self, name: &str, contents: &[u8]) -> io::Result<()> {
        let (staged, mut file) = self.stage()?;
        self.at("write", name, |_| {
            file.write_all(contents)?;
            self.admin.protect(&file, Access::Private)
        })?;
        staged.place(self, name)
    }

    /// Opens or creates a private, empty file, and waits until no other holder has it.
    /// `None` if the last holder has removed it.
    pub fn lock(&self, name: &str) -> io::Result<Option<File>> {
        loop {
            let file = match self.kind(name)? {
                Some(Kind::File) => self.file(name)?,
                Some(_) => self.remove(name).map(|()| None)?,
                None => self.at("create", name, |name| match self.handle.create_file(name) {
                    Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(None),
                    result => result.map(Some),
                })?,
            };
            let Some(file) = file else { continue };
            // Whoever can open the file can hold the lock for ever.
            self.protect_file(name, Access::Private)?;
            self.at("lock", name, |_| file.lock())?;
            return Ok(self.kind(name)?.map(|_| file));
        }
    }

    /// Gives the file at `name` this access, if there is one.
    pub fn protect_file(&self, name: &str, access: Access) -> io::Result<()> {
        match self.file(name) {
            Ok(Some(file)) if self.flaw_of(&file, access)?.is_some() => {
                self.at("set the owner and permissions of", name, |_| {
                    self.admin.protect(&file, access)
                })
            }
            _ => Ok(()),
        }
    }

    /// Removes whatever is at `name`, with all that it holds.
    pub fn remove(&self, name: impl AsRef<OsStr>) -> io::Result<()> {
        self.remove_within(name.as_ref(), DEPTH)
    }

    fn remove_within(&self, name: &OsStr, depth: usize) -> io::Result<()> {
        if self.kind(name)? != Some(Kind::Folder) {
            return self.at("remove", name, |name| {
                present(self.handle.remove_file(name)).map(drop)
            });
        }
        let depth = self.at("remove", name, |_| deeper(depth))?;
        // Nobody else can add to it from here on.
        let dir = self.make_folder(name, Access::Private)?;
        for child in dir.names()? {
            dir.remove_within(&child, depth)?;
        }
        self.at("remove", name, |name| {
            present(self.handle.remove_empty_folder(name)).map(drop)
        })
    }

    pub fn remove_if_empty(&self, name: impl AsRef<OsStr>) -> io::Result<()> {
        self.at("remove", name, |name| {
            match present(self.handle.remove_empty_folder(name)) {
                // A busy folder is a mount point.
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::DirectoryNotEmpty | ErrorKind::ResourceBusy
                    ) =>
                {
                    Ok(())
                }
                result => result.map(drop),
            }
        })
    }

    /// Makes the renames and removals in this folder durable.
    pub fn sync(&self) -> io::Result<()> {
        self.handle.sync().map_err(failed("flush", &self.path))
    }

    fn protect(&self, access: Access) -> io::Result<()> {
        let result = self.admin.protect(self.handle.as_file(), access);
        result.map_err(failed("set the owner and permissions of", &self.path))
    }

    /// Does something with `name`, and names its path if that fails.
    pub fn at<T>(
        &self,
        verb: &str,
        name: impl AsRef<OsStr>,
        action: impl FnOnce(&OsStr) -> io::Result<T>,
    ) -> io::Result<T> {
        let name = name.as_ref();
        action(name).map_err(|error| failed(verb, &self.path.join(name))(error))
    }
}

fn present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        result => result.map(Some),
    }
}

fn deeper(depth: usize) -> io::Result<usize> {
    let too_deep = || {
        io::Error::other(format!(
            "its folders nest more than {DEPTH} deep; remove them by hand"
        ))
    };
    depth.checked_sub(1).ok_or_else(too_deep)
}

fn failed<'a>(verb: &'a str, path: &'a Path) -> impl FnOnce(io::Error) -> io::Error + 'a {
    move |error| {
        let advice = match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "; free some space and try again",
            ErrorKind::ReadOnlyFilesystem => "; mount it writable",
            _ => "",
        };
        let message = format!("cannot {verb} {}: {error}{advice}", path.display());
        let path = path.into();
        io::Error::new(error.kind(), PathError { message, path })
    }
}

/// The payload of every I/O error that this module returns.
#[derive(Debug)]
struct PathError {
    message: String,
    path: PathBuf,
}

impl fmt::Display for PathError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for PathError {}

/// The path of the file system operation that caused `error`, if one did.
pub fn get_failed_path(error: &anyhow::Error) -> Option<&Path> {
    error.chain().find_map(|cause| {
        let payload = cause.downcast_ref::<io::Error>()?.get_ref()?;
        Some(payload.downcast_ref::<PathError>()?.path.as_path())
    })
}
