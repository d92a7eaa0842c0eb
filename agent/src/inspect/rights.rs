//! What an ordinary user may do with one file or folder. It is worked out and not tried, so that
//! root and a user reach the same verdict.

use std::fs::{File, Metadata};
use std::io;
use std::path::Path;

use crate::machine::Machine;
use crate::os::Kind;

#[derive(Clone, Copy)]
pub struct Rights {
    pub kind: Kind,
    /// Of a folder: whether they may pass through it.
    pub is_readable: bool,
    /// Of a folder: whether they may replace what it holds.
    pub is_writable: bool,
    pub is_executable: bool,
    /// Whether anyone but the administrator has any write permission, even one that replaces nothing.
    pub is_shared: bool,
    /// Whether no ordinary user at all may read it, or pass through it.
    pub is_admin_only: bool,
}

pub fn users_can_change(machine: &Machine, path: &Path) -> io::Result<bool> {
    Ok(of(machine, path)?.is_writable)
}

#[cfg(unix)]
pub fn of(machine: &Machine, path: &Path) -> io::Result<Rights> {
    use std::os::unix::fs::MetadataExt;

    const STICKY: u32 = 0o1000;
    /// The members of macOS's `admin` group are administrators.
    const MACOS_ADMINS: u32 = 80;

    let metadata = path.symlink_metadata()?;
    let (kind, mode) = (kind(&metadata), metadata.mode());
    let is_admins_group = |group| {
        group == 0
            || group == MACOS_ADMINS && machine.os() == policyseal_shared::Os::Macos
            || machine
                .root()
                .is_some_and(|root| root.metadata().is_ok_and(|root| root.gid() == group))
    };
    let is_owned_by_user = ![0, machine.admin().uid].contains(&metadata.uid());
    let users_may_write =
        mode & 0o002 != 0 || mode & 0o020 != 0 && !is_admins_group(metadata.gid());
    let mode_counts = kind != Kind::Link && (kind != Kind::Folder || mode & STICKY == 0);
    Ok(Rights {
        kind,
        is_readable: match kind {
            Kind::Folder => mode & 0o001 != 0,
            Kind::Link => true,
            Kind::File | Kind::Special => mode & 0o004 != 0,
        },
        is_writable: is_owned_by_user || users_may_write && mode_counts,
        is_executable: mode & 0o001 != 0,
        is_shared: is_owned_by_user || kind != Kind::Link && mode & 0o022 != 0,
        is_admin_only: !is_owned_by_user
            && match kind {
                Kind::Folder => mode & 0o011 == 0,
                Kind::Link => false,
                Kind::File | Kind::Special => mode & 0o044 == 0,
            },
    })
}

#[cfg(unix)]
pub fn is_executable(file: &File) -> bool {
    use std::os::unix::fs::MetadataExt;
    file.metadata()
        .is_ok_and(|metadata| metadata.mode() & 0o001 != 0)
}

#[cfg(windows)]
pub fn of(machine: &Machine, path: &Path) -> io::Result<Rights> {
    let kind = kind(&path.symlink_metadata()?);
    let users_may = machine.admin().users_rights(path)?;
    Ok(Rights {
        kind,
        // Windows lets everyone pass through any folder.
        is_readable: users_may.read || kind == Kind::Folder,
        is_writable: users_may.change,
        is_executable: true,
        is_shared: users_may.is_shared,
        is_admin_only: users_may.is_admin_only && kind != Kind::Folder,
    })
}

#[cfg(windows)]
pub fn is_executable(_: &File) -> bool {
    true
}

fn kind(metadata: &Metadata) -> Kind {
    match metadata.file_type() {
        kind if kind.is_symlink() => Kind::Link,
        kind if kind.is_dir() => Kind::Folder,
        kind if kind.is_file() => Kind::File,
        _ => Kind::Special,
    }
}
