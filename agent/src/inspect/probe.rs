//! Looks at a machine on root's behalf, where users may have laid traps.
//!
//! A path is walked one name at a time. Links are followed, within `--root`, for as long as only
//! the administrator could have made them. From the first thing that a user can change, the walk
//! goes on through open folders and follows none.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};

use policyseal_shared::Os;
use policyseal_shared::clients::host::{Entry, Found, Host, RegistryValue, is_absolute};

use super::homes::Homes;
use super::rights::{self, Rights};
use super::{homes, registry};
use crate::disk::Dir;
use crate::machine::Machine;
use crate::os::Kind;

const MOST_LINKS: usize = 40;
/// A user can fill a folder without end.
const MOST_NAMES: usize = 4096;

/// One look at a machine. It remembers what it has seen, so it is not kept for a second.
pub struct Probe<'a> {
    machine: &'a Machine,
    seen: RefCell<HashMap<String, Result<Rights, ErrorKind>>>,
    /// The folder that was opened last, as questions about one home come together.
    opened: RefCell<Option<(String, Dir)>>,
    homes: OnceCell<Homes>,
}

/// How far a path leads without trusting a user.
struct Route {
    /// Has no link in it, and only its last name can be a user's.
    reached: String,
    /// The names that are left, in a user's folder.
    rest: Vec<String>,
    /// Of `reached`.
    entry: Entry,
}

impl<'a> Probe<'a> {
    pub fn new(machine: &'a Machine) -> Self {
        Self {
            machine,
            seen: RefCell::default(),
            opened: RefCell::default(),
            homes: OnceCell::new(),
        }
    }

    fn walk(&self, path: &str) -> Route {
        let (mut reached, mut pending) = (String::new(), Vec::new());
        let mut entry = Entry {
            found: Found::Folder,
            ..Entry::default()
        };
        let is_root_checked = self.machine.root().is_none() && self.os() != Os::Windows;
        if is_root_checked && self.rights("/").is_ok_and(|rights| rights.is_shared) {
            entry.shared_at = Some("/".into());
        }
        let mut links = 0;
        self.turn_to(path, &mut reached, &mut pending);
        while entry.writable_at.is_none()
            && let Some(name) = pending.pop()
        {
            if name == ".." {
                reached.truncate(reached.rfind('/').unwrap_or(reached.len()));
                continue;
            }
            let next = format!("{reached}/{name}");
            let rights = match self.rights(&next) {
                Ok(rights) => rights,
                Err(kind) => {
                    if kind == ErrorKind::PermissionDenied {
                        // On Windows, a user cannot read the DACL of a file that is closed to them.
                        entry.is_admin_only |= entry.closed_at.is_none();
                        entry.closed_at.get_or_insert(next);
                    }
                    entry.found = if is_absence(kind) {
                        Found::Nothing
                    } else {
                        Found::Unknown
                    };
                    break;
                }
            };
            if rights.kind == Kind::Link && !rights.is_writable {
                links += 1;
                match fs::read_link(self.machine.locate(&next)) {
                    Ok(target) if links <= MOST_LINKS => {
                        self.turn_to(&target.to_string_lossy(), &mut reached, &mut pending)
                    }
                    _ => {
                        entry.found = Found::Nothing;
                        break;
                    }
                }
                continue;
            }
            if !rights.is_readable {
                entry.closed_at.get_or_insert_with(|| next.clone());
            }
            if rights.is_writable || reached == homes::folder(self.os()) {
                entry.writable_at = Some(next.clone());
            }
            if rights.is_shared || entry.writable_at.is_some() {
                entry.shared_at.get_or_insert_with(|| next.clone());
            }
            entry.is_admin_only |= rights.is_admin_only;
            entry.found = found(rights.kind, rights.is_executable);
            reached = next;
        }
        if !pending.is_empty() && matches!(entry.found, Found::File { .. }) {
            entry.found = Found::Nothing;
        }
        pending.reverse();
        if !pending.is_empty()
            && let Some(homes) = self.homes.get()
            && homes.is_remote(&format!("{reached}/{}", pending.join("/")))
            && entry.found == Found::Folder
        {
            entry.found = Found::Unknown;
        }
        Route {
            reached,
            rest: pending,
            entry,
        }
    }

    /// Makes `path` the next to be walked, from the top if it is absolute.
    fn turn_to(&self, path: &str, reached: &mut String, pending: &mut Vec<String>) {
        let path = match self.os() {
            Os::Windows => path.trim_start_matches(r"\\?\").replace('\\', "/"),
            Os::Linux | Os::Macos => path.into(),
        };
        let mut names = path.split('/');
        if path.starts_with('/') || is_absolute(self.os(), &path) {
            *reached = names.next().unwrap_or_default().into();
        }
        pending.extend(
            names
                .rev()
                .filter(|name| !matches!(*name, "" | "."))
                .map(String::from),
        );
    }

    fn rights(&self, path: &str) -> Result<Rights, ErrorKind> {
        if let Some(&rights) = self.seen.borrow().get(path) {
            return rights;
        }
        let rights =
            rights::of(self.machine, &self.machine.locate(path)).map_err(|error| error.kind());
        self.seen.borrow_mut().insert(path.into(), rights);
        rights
    }

    /// Opens the folder that `names` lead to from `reached`.
    fn folder(&self, reached: &str, names: &[String]) -> io::Result<Option<Dir>> {
        let mut opened = self.opened.borrow_mut();
        if opened.as_ref().is_none_or(|(path, _)| path != reached) {
            let (above, name) = reached.rsplit_once('/').unwrap_or((reached, "."));
            let dir = self
                .trusted(above)?
                .map_or(Ok(None), |above| above.folder(name))?;
            *opened = dir.map(|dir| (reached.into(), dir));
        }
        let mut dir = opened.as_ref().map(|(_, dir)| dir.clone());
        for name in names {
            dir = match dir {
                // It could lead out of `--root`.
                Some(_) if name == ".." => return Err(ErrorKind::InvalidInput.into()),
                Some(dir) => match dir.kind(name)? {
                    Some(Kind::Folder) => dir.folder(name)?,
                    Some(Kind::Link) => return Err(ErrorKind::InvalidInput.into()),
                    _ => None,
                },
                None => break,
            };
        }
        Ok(dir)
    }

    fn trusted(&self, folder: &str) -> io::Result<Option<Dir>> {
        Dir::open(
            &self.machine.locate(&format!("{folder}/")),
            self.machine.admin(),
        )
    }

    /// What the rest of a route leads to, opened if it is a regular file.
    fn finish(
        &self,
        Route {
            reached,
            rest,
            entry,
        }: &Route,
    ) -> io::Result<Option<(Kind, Option<File>)>> {
        let (dir, name) = match (entry.found, rest.split_last(), reached.rsplit_once('/')) {
            (Found::Folder, Some((name, folders)), _) => {
                (self.folder(reached, folders)?, name.as_str())
            }
            (Found::File { .. }, None, Some((above, name))) if entry.writable_at.is_some() => {
                (self.trusted(above)?, name)
            }
            (Found::File { .. }, None, _) => {
                return Ok(Some((
                    Kind::File,
                    Some(File::open(self.machine.locate(reached))?),
                )));
            }
            _ => return Ok(None),
        };
        let Some(dir) = dir else {
            return Ok(None);
        };
        Ok(match dir.kind(name)? {
            Some(Kind::File) => Some((Kind::File, dir.file(name)?)),
            kind => kind.map(|kind| (kind, None)),
        })
    }
}

impl Host for Probe<'_> {
    fn os(&self) -> Os {
        self.machine.os()
    }

    fn examine(&self, path: &str) -> Entry {
        let mut route = self.walk(path);
        if route.entry.found == Found::Folder && !route.rest.is_empty() {
            route.entry.found = match self.finish(&route) {
                Ok(Some((kind, file))) => {
                    found(kind, file.as_ref().is_some_and(rights::is_executable))
                }
                Ok(None) => Found::Nothing,
                Err(_) => Found::Unknown,
            };
        }
        route.entry
    }

    fn read(&self, path: &str, limit: u64) -> Option<Vec<u8>> {
        let file = self.finish(&self.walk(path)).ok()??.1?;
        let mut bytes = Vec::with_capacity(limit.min(8192) as usize);
        file.take(limit).read_to_end(&mut bytes).ok()?;
        Some(bytes)
    }

    fn list(&self, path: &str) -> Vec<String> {
        let Route {
            reached,
            rest,
            entry,
        } = self.walk(path);
        if entry.found != Found::Folder {
            return Vec::new();
        }
        let dir = self.folder(&reached, &rest).ok().flatten();
        let names = dir
            .and_then(|dir| dir.names_up_to(MOST_NAMES).ok())
            .unwrap_or_default();
        let mut names: Vec<String> = names
            .iter()
            .map(|name| name.to_string_lossy().into())
            .collect();
        names.sort_unstable();
        names
    }

    fn homes(&self) -> &[String] {
        &self.homes.get_or_init(|| homes::find(self)).paths
    }

    fn registry(&self, key: &str, name: &str) -> io::Result<Option<RegistryValue>> {
        #[cfg(windows)]
        if self.machine.root().is_none() {
            return crate::os::registry_value(key, name);
        }
        registry::in_tree(self, key, name)
    }

    fn show(&self, path: &str) -> String {
        match (is_absolute(self.os(), path), self.machine.root(), self.os()) {
            (true, Some(_), _) => self.machine.locate(path).display().to_string(),
            (true, None, Os::Windows) => path.replace('/', "\\"),
            _ => path.into(),
        }
    }
}

fn found(kind: Kind, is_executable: bool) -> Found {
    match kind {
        Kind::File => Found::File { is_executable },
        Kind::Folder => Found::Folder,
        Kind::Link | Kind::Special => Found::Unknown,
    }
}

fn is_absence(kind: ErrorKind) -> bool {
    matches!(
        kind,
        ErrorKind::NotFound
            | ErrorKind::NotADirectory
            | ErrorKind::InvalidFilename
            | ErrorKind::InvalidInput
    )
}
