//! The state folder. docs/agent.md describes each file in it.

mod baseline;
mod cache;
mod events;
mod identity;
mod ledger;
mod originals;
mod quarantine;
mod record;

use std::fs::File;
use std::io;
use std::path::PathBuf;

use anyhow::{Result, bail};
use policyseal_shared::trust::Verified;

pub use baseline::Baseline;
pub use cache::{Cache, Download};
pub use events::{Events, Note, event};
pub use identity::Identity;
pub use ledger::{FILE as LEDGER, Ledger};
pub use originals::Originals;
pub use quarantine::Quarantine;
pub use record::{Stored, load};

use crate::disk::Dir;
use crate::machine::{self, Machine};
use crate::os::{Access, Kind};

pub const RECEIPT: &str = "receipt.json";
pub const PRIVATE: &str = "private";
const LOCK: &str = "lock";
const RESERVE: &str = "reserve";
const RESERVE_BYTES: usize = 256 * 1024;

/// The state folder, locked against every other run of the agent.
pub struct State {
    dir: Dir,
    private: Dir,
    _lock: File,
}

impl State {
    /// Makes the folder if need be, and waits for the lock.
    pub fn lock(machine: &Machine) -> Result<Self> {
        loop {
            if let Some(state) = Self::of(Self::create(machine)?)? {
                return Ok(state);
            }
        }
    }

    /// Waits for the lock, unless the machine is not managed, or is uninstalled meanwhile.
    pub fn lock_if_any(machine: &Machine) -> Result<Option<Self>> {
        while Self::exists(machine)? {
            if let Some(state) = Self::of(Self::create(machine)?)? {
                return Ok(Some(state));
            }
        }
        Ok(None)
    }

    fn of(dir: Dir) -> io::Result<Option<Self>> {
        let Some(lock) = dir.lock(LOCK)? else {
            return Ok(None);
        };
        let private = dir.make_folder(PRIVATE, Access::Private)?;
        Ok(Some(Self {
            dir,
            private,
            _lock: lock,
        }))
    }

    pub fn create(machine: &Machine) -> Result<Dir> {
        let path = machine.state_dir();
        let (above, name) = machine::split(&path)?;
        let above = machine.create(above)?;
        if above.kind(&name)? == Some(Kind::Link) {
            bail!(
                "{} is a link, and the agent follows none; make it a folder",
                path.display()
            );
        }
        Ok(above.make_folder(name, Access::Public)?)
    }

    /// The folder, to read from without the lock.
    pub fn peek(machine: &Machine) -> io::Result<Option<Dir>> {
        let path = machine.state_dir();
        let (above, name) = machine::split(&path)?;
        machine
            .open(above)?
            .map_or(Ok(None), |above| above.folder(name))
    }

    /// Waits for an install that is under way. Only the administrator can, as whoever can take the
    /// lock can keep the agent from repairing.
    pub fn wait_for_quiet(dir: &Dir) -> Option<File> {
        dir.file(LOCK)
            .ok()?
            .filter(|lock| lock.lock_shared().is_ok())
    }

    /// Whether the machine is enrolled or has a policy, as far as the caller may know.
    pub fn exists(machine: &Machine) -> io::Result<bool> {
        let Some(dir) = Self::peek(machine)? else {
            return Ok(false);
        };
        let private = dir.folder(PRIVATE)?;
        let is_enrolled = private.map_or(Ok(false), |private| Identity::exists(&private))?;
        Ok(is_enrolled || dir.kind(RECEIPT)?.is_some() || dir.kind(LEDGER)?.is_some())
    }

    pub fn dir(&self) -> &Dir {
        &self.dir
    }

    pub fn private(&self) -> &Dir {
        &self.private
    }

    pub fn events(&self) -> Events<'_> {
        Events(&self.private)
    }

    /// The one rename that makes `bundle` this device's policy.
    pub fn commit(&self, bundle: &Verified) -> io::Result<()> {
        self.dir
            .write(RECEIPT, &bundle.receipt().to_bytes(), Access::Public)?;
        self.dir.sync()
    }

    /// Sets some space aside, for a repair on a full disk.
    pub fn keep_reserve(&self) -> io::Result<()> {
        if self.private.kind(RESERVE)?.is_some() {
            return Ok(());
        }
        // Zeros would take no space where the disk is compressed.
        let mut filler = vec![0; RESERVE_BYTES];
        fastrand::fill(&mut filler);
        self.private.jot(RESERVE, &filler)
    }

    /// Returns whether there was any.
    pub fn release_reserve(&self) -> bool {
        let is_kept = self.private.kind(RESERVE).is_ok_and(|kind| kind.is_some());
        is_kept && self.private.remove(RESERVE).is_ok()
    }

    /// Ends the repairs and the enrolment.
    pub fn renounce(&self) -> io::Result<()> {
        self.dir.remove(RECEIPT)?;
        Identity::forget(&self.private)
    }

    /// Removes what interrupted runs left behind, and keeps the receipt readable for `verify`.
    pub fn sweep(&self, bundle: Option<&Verified>) -> io::Result<()> {
        self.dir.sweep()?;
        if let Some(bundle) = bundle {
            Cache::keep_only(self, bundle)?;
            for name in [RECEIPT, LEDGER, &Cache::name(bundle)] {
                self.dir.protect_file(name, Access::Public)?;
            }
        }
        self.private.sweep()
    }

    /// Removes the folder, but for a quarantine that holds something. Returns where that is.
    pub fn erase(self, machine: &Machine) -> io::Result<Option<PathBuf>> {
        self.private.remove_if_empty(quarantine::FOLDER)?;
        for name in self
            .private
            .names()?
            .iter()
            .filter(|&name| name != quarantine::FOLDER)
        {
            self.private.remove(name)?;
        }
        // The ledger goes late, as it is what tells the next run that there is more to remove.
        let mut names = self.dir.names()?;
        names.sort_by_key(|name| (name == LOCK, name == LEDGER));
        for name in names.iter().filter(|&name| name != PRIVATE) {
            self.dir.remove(name)?;
        }
        let kept = self.private.folder(quarantine::FOLDER)?;
        // On Windows, what is still open can outlast its removal, and keep its folder from going.
        drop((self.private, self._lock));
        self.dir.remove_if_empty(PRIVATE)?;
        drop(self.dir);
        let path = machine.state_dir();
        let (above, name) = machine::split(&path)?;
        if let Some(above) = machine.open(above)? {
            above.remove_if_empty(name)?;
        }
        Ok(kept.map(|dir| dir.path().to_owned()))
    }
}
