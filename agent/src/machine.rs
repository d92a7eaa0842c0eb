//! Where things are: on this machine, or below `--root`.

use std::ffi::OsString;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use policyseal_shared::clients::Client;
use policyseal_shared::{Digest, Os, refuse};

use crate::disk::Dir;
use crate::inspect;
use crate::os::{self, Access, Admin, Kind};

/// In the configuration folder: a token that waits for the service.
pub const TOKEN_FILE: &str = "token";

#[derive(Clone, Debug)]
pub struct Machine {
    root: Option<PathBuf>,
    os: Os,
    admin: Admin,
}

impl Machine {
    pub fn this() -> Self {
        Self {
            root: None,
            os: Os::HOST,
            admin: Admin::SYSTEM,
        }
    }

    /// A tree laid out as on `os`. The owner of `root` stands for the administrator.
    pub fn below(root: &Path, os: Os) -> Result<Self> {
        let context = || format!("cannot use {} as --root", root.display());
        let root = std::path::absolute(root).with_context(context)?;
        if root.is_file() {
            bail!("{}: it is a file, and not a folder", context());
        }
        let admin = Admin::owner_of(&root).with_context(context)?;
        Ok(Self {
            root: Some(root),
            os,
            admin,
        })
    }

    /// The folder given as `--root`.
    pub fn root(&self) -> Option<&Path> {
        self.root.as_deref()
    }

    pub fn os(&self) -> Os {
        self.os
    }

    pub fn admin(&self) -> Admin {
        self.admin
    }

    /// Where to find an absolute path that is written as the machine's system writes it.
    pub fn locate(&self, path: &str) -> PathBuf {
        let Some(root) = &self.root else {
            return path.into();
        };
        let (path, separators) = match self.os {
            Os::Windows => (
                path.split_once(':').map_or(path, |(_drive, rest)| rest),
                &['/', '\\'][..],
            ),
            Os::Linux | Os::Macos => (path, &['/'][..]),
        };
        let mut below = PathBuf::new();
        for name in path.split(separators) {
            match name {
                "" | "." => {}
                ".." => drop(below.pop()),
                name => below.push(name),
            }
        }
        root.join(below)
    }

    pub fn managed_dir(&self, client: &dyn Client) -> PathBuf {
        self.locate(client.managed_dir(self.os))
    }

    /// What the agent remembers.
    pub fn state_dir(&self) -> PathBuf {
        self.locate(match self.os {
            Os::Linux => "/var/lib/policyseal-agent",
            Os::Macos => "/Library/Application Support/policyseal/state",
            // Any user can create a folder in ProgramData first.
            Os::Windows => r"C:\Program Files\policyseal\state",
        })
    }

    /// What an administrator gives the agent: a token, a proxy.
    pub fn config_dir(&self) -> PathBuf {
        self.locate(match self.os {
            Os::Linux => "/etc/policyseal",
            Os::Macos => "/Library/Application Support/policyseal",
            Os::Windows => r"C:\Program Files\policyseal",
        })
    }

    /// Differs between a machine and its clones. It is hashed, as the system's own is confidential.
    pub fn id(&self) -> Option<Digest> {
        let id = os::machine_id(|path| {
            String::from_utf8(self.read(&self.locate(path), 4096).ok()??).ok()
        })?;
        Some(Digest::of(format!("policyseal machine {id}")))
    }

    pub fn require_privilege(&self) -> Result<()> {
        match &self.root {
            _ if self.admin.is_caller() => Ok(()),
            Some(root) => bail!(
                "{} belongs to another user; run this as that user or as root",
                root.display()
            ),
            None if cfg!(windows) => {
                bail!("this needs an administrator; run it from an elevated prompt")
            }
            None => bail!("this needs root; run it with sudo, or try it out with --root DIR"),
        }
    }

    /// The parent of `client`'s managed directory, if any user could have created it first. The agent
    /// then takes ownership of it, as of the managed directory.
    pub fn get_untrusted_parent(&self, client: &dyn Client) -> Option<PathBuf> {
        let program_data = self.locate_program_data()?;
        let parent = self.managed_dir(client).parent()?.to_owned();
        (parent.parent() == Some(&program_data)).then_some(parent)
    }

    /// The default ACL of this directory lets every user create entries in it.
    fn locate_program_data(&self) -> Option<PathBuf> {
        (self.os == Os::Windows).then(|| self.locate(r"C:\ProgramData"))
    }

    /// Opens a located folder. The system's own links, such as macOS's `/etc`, are followed, but
    /// none below `--root`, where one could lead out, or below `ProgramData`, where users create them.
    pub fn open(&self, folder: &Path) -> io::Result<Option<Dir>> {
        let program_data = self.locate_program_data();
        let base = self.root().or(program_data.as_deref());
        match base.and_then(|base| Some((base, folder.strip_prefix(base).ok()?))) {
            Some((base, below)) => {
                Dir::open(base, self.admin)?.map_or(Ok(None), |base| base.descend(below))
            }
            None => Dir::open(folder, self.admin),
        }
    }

    /// Like [`Self::open`], but makes the folders that are missing.
    pub fn create(&self, folder: &Path) -> io::Result<Dir> {
        if let Some(dir) = self.open(folder)? {
            return Ok(dir);
        }
        let (parent, name) = split(folder)?;
        self.create(parent)?.folder_or_new(name, Access::Public)
    }

    /// Reads a located regular file.
    pub fn read(&self, file: &Path, limit: u64) -> io::Result<Option<Vec<u8>>> {
        let (parent, name) = split(file)?;
        self.open(parent)?
            .map_or(Ok(None), |dir| dir.read(name, limit))
    }

    /// The text of a file in which the administrator, and nobody else, tells the agent something.
    pub fn setting(&self, path: &Path) -> Result<Option<String>> {
        let (parent, name) = split(path)?;
        let Some(dir) = self.open(parent)? else {
            return Ok(None);
        };
        if dir.kind(&name)?.is_some_and(|kind| kind != Kind::File) {
            refuse!(
                "{} is not a regular file, and the agent follows no link; put a copy there",
                path.display()
            );
        }
        let Some(file) = dir.file(name)? else {
            return Ok(None);
        };
        if !self.admin.owns(&file)? || inspect::users_can_change(self, path)? {
            refuse!(
                "{} is not used, as an ordinary user can change it; let only the administrator own it and write to it",
                path.display()
            );
        }
        read_line(file)
            .with_context(|| format!("cannot read {}", path.display()))
            .map(Some)
    }
}

/// Reads a short text, in UTF-8 or as PowerShell saves it.
pub fn read_line(source: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    source.take(4096).read_to_end(&mut bytes)?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into())
}

/// The folder that holds `path`, and its name there.
pub fn split(path: &Path) -> io::Result<(&Path, OsString)> {
    let parts = path.parent().zip(path.file_name().map(OsString::from));
    parts.ok_or_else(|| io::Error::other(format!("{} is not in any folder", path.display())))
}
