//! What a managed directory holds.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use policyseal_shared::manifest::File;
use policyseal_shared::{BundlePath, Digest};

use super::claim::{Claims, parent};
use super::plan::Drift;
use crate::disk::{self, Dir};
use crate::inspect;
use crate::machine::{self, Machine};
use crate::os::{Access, Flaw, Kind, Metadata};

/// Everything in the places that a claim concerns or the client reads.
#[derive(Default)]
pub struct Inventory {
    /// By path, as a manifest would write it.
    pub entries: BTreeMap<String, Entry>,
    /// An interrupted run has left staged files.
    pub has_leftovers: bool,
    /// Set if an ordinary user controls the managed directory's parent. `entries` is then empty.
    pub parent_drift: Option<Drift>,
}

#[derive(Clone, Debug)]
pub struct Entry {
    /// The path below the managed directory as the disk spells it, which need not be text.
    pub path: PathBuf,
    pub found: Found,
    pub flaw: Option<Flaw>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    /// A file is hashed only if it has the length of a signed one.
    File(Option<Digest>),
    /// A folder whose entries are in the inventory.
    Listed,
    /// A folder that counts as one thing, or is of no concern.
    Folder,
    /// A folder that the caller may not look into.
    Closed,
    /// A link, FIFO, socket or device.
    Other,
}

/// The files that the last inventory found as signed, so that the next need not hash them again.
#[derive(Default)]
pub struct Memo(HashMap<Stamp, File>);

/// A file's identity and the time of its last change.
type Stamp = ((u64, u64), Timestamp);

/// A file that changed less long ago could change again within one tick of the system's clock.
const TICK: SignedDuration = SignedDuration::from_millis(50);

impl Inventory {
    pub fn take(machine: &Machine, claims: &Claims, memo: &mut Memo) -> io::Result<Self> {
        if !claims.wanted.files.is_empty()
            && let Some(parent) = machine.get_untrusted_parent(claims.client)
            && let Some(drift) = find_parent_drift(machine, &parent)?
        {
            return Ok(Self {
                parent_drift: Some(drift),
                ..Self::default()
            });
        }
        let mut expected = HashMap::<_, Vec<_>>::new();
        for path in claims.wanted.files.keys().chain(&claims.wanted.folders) {
            if let Some(parent) = parent(path) {
                expected
                    .entry(parent)
                    .or_default()
                    .extend(path.rsplit('/').next());
            }
        }
        let mut survey = Survey {
            claims,
            expected,
            known: std::mem::take(memo),
            memo,
            started: Timestamp::now(),
            inventory: Self::default(),
        };
        let managed = machine.managed_dir(claims.client);
        let (above, name) = machine::split(&managed)?;
        if let Some(above) = machine.open(above)?
            && let Some(metadata) = above.metadata(&name)?
        {
            survey.visit(&above, &name, metadata, String::new(), PathBuf::new())?;
        }
        Ok(survey.inventory)
    }
}

/// Other programs may share `parent`, so an ACL that only lets users add entries is no drift.
fn find_parent_drift(machine: &Machine, parent: &Path) -> io::Result<Option<Drift>> {
    let (above, name) = machine::split(parent)?;
    let Some(above) = machine.open(above)? else {
        return Ok(None);
    };
    Ok(match above.kind(&name)? {
        None => None,
        Some(Kind::Folder) => match inspect::users_can_change(machine, parent) {
            Ok(false) => None,
            Err(error) if error.kind() != ErrorKind::PermissionDenied => return Err(error),
            Ok(true) | Err(_) => {
                let dir = above.folder(&name).ok().flatten();
                let flaw = dir.and_then(|dir| dir.flaw(Access::Public).ok()?);
                Some(Drift::Flawed(flaw.unwrap_or(Flaw::Permissions)))
            }
        },
        Some(Kind::File | Kind::Link | Kind::Special) => Some(Drift::Replaced),
    })
}

struct Survey<'a> {
    claims: &'a Claims<'a>,
    /// The names that each wanted folder should hold.
    expected: HashMap<&'a str, Vec<&'a str>>,
    known: Memo,
    memo: &'a mut Memo,
    started: Timestamp,
    inventory: Inventory,
}

impl Survey<'_> {
    fn visit(
        &mut self,
        dir: &Dir,
        name: &OsStr,
        metadata: Metadata,
        key: String,
        path: PathBuf,
    ) -> io::Result<()> {
        let (examined, if_refused) = match metadata.kind {
            Kind::File => (self.file(dir, name, metadata, &key), Found::File(None)),
            Kind::Folder => (self.folder(dir, name, &key, &path), Found::Closed),
            Kind::Link | Kind::Special => (Ok(Some((Found::Other, None))), Found::Other),
        };
        let examined = match examined {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                Some((if_refused, Some(Flaw::Permissions)))
            }
            result => result?,
        };
        // What has gone since it was listed is not there.
        if let Some((found, flaw)) = examined {
            self.inventory
                .entries
                .insert(key, Entry { path, found, flaw });
        }
        Ok(())
    }

    fn file(
        &mut self,
        dir: &Dir,
        name: &OsStr,
        metadata: Metadata,
        key: &str,
    ) -> io::Result<Option<(Found, Option<Flaw>)>> {
        let Metadata {
            length,
            id,
            changed,
            ..
        } = metadata;
        let stamp = changed
            .filter(|&time| self.started.duration_since(time) > TICK)
            .map(|time| (id, time));
        let alike: Vec<_> = self
            .claims
            .versions(key)
            .filter(|file| file.length == length)
            .collect();
        if alike.is_empty() {
            return Ok(Some((Found::File(None), None)));
        }
        if let Some((stamp, known)) = stamp.and_then(|stamp| self.known.0.remove_entry(&stamp))
            && alike.iter().find(|signed| signed.sha256 == known.sha256) == Some(&known)
        {
            self.memo.0.insert(stamp, known);
            return Ok(Some((Found::File(Some(known.sha256)), None)));
        }
        let Some(file) = dir.file(name)? else {
            return Ok(None);
        };
        let sha256 = dir.at("read", name, |_| {
            Digest::of_reader((&file).take(length + 1))
        })?;
        let Some(&signed) = alike.iter().find(|signed| signed.sha256 == sha256) else {
            return Ok(Some((Found::File(Some(sha256)), None)));
        };
        let flaw = dir.flaw_of(&file, signed.mode.into())?;
        if flaw.is_none() {
            self.memo.0.extend(stamp.map(|stamp| (stamp, signed)));
        }
        Ok(Some((Found::File(Some(sha256)), flaw)))
    }

    fn folder(
        &mut self,
        above: &Dir,
        name: &OsStr,
        key: &str,
        path: &Path,
    ) -> io::Result<Option<(Found, Option<Flaw>)>> {
        if !self.is_of_concern(key) {
            return Ok(Some((Found::Folder, None)));
        }
        let Some(dir) = above.folder(name)? else {
            return Ok(None);
        };
        let visit = |survey: &mut Self, name: &OsStr, metadata| {
            let separator = if key.is_empty() { "" } else { "/" };
            let key = format!("{key}{separator}{}", name.display());
            survey.visit(&dir, name, metadata, key, path.join(name))
        };

        // Signed names are looked up as the client does it, since a system that ignores letter
        // case may list another spelling.
        let mut seen = HashMap::new();
        for name in self.expected.remove(key).unwrap_or_default() {
            if let Some(metadata) = dir.metadata(name)? {
                seen.insert(BundlePath::fold(name), (name, metadata.id));
                visit(self, name.as_ref(), metadata)?;
            }
        }
        for name in dir.names()? {
            let twin = seen.get(&BundlePath::fold(&name.to_string_lossy()));
            if key.is_empty() && disk::is_staging_name(&name) {
                self.inventory.has_leftovers = true;
            } else if twin.is_none_or(|(signed, _)| **signed != *name)
                && let Some(metadata) = dir.metadata(&name)?
                && twin.is_none_or(|(_, id)| *id != metadata.id)
            {
                visit(self, &name, metadata)?;
            }
        }
        Ok(Some((Found::Listed, dir.flaw(Access::Public)?)))
    }

    fn is_of_concern(&self, key: &str) -> bool {
        let Claims { client, wanted, .. } = self.claims;
        if self.claims.all().any(|claim| claim.folders.contains(key)) {
            true
        } else if wanted.owns(key) {
            wanted.shelters(key)
        } else {
            client.searches(key) && key.split('/').count() < disk::DEPTH
        }
    }
}
