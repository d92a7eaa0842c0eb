//! One turn at the state folder and the managed directories, during which no other run has them.
//! No session waits for the network.

use std::sync::{Arc, MutexGuard};

use anyhow::{Result, bail};
use jiff::Timestamp;
use policyseal_shared::trust::Verified;
use policyseal_shared::wire::Event;

use super::holdings::{Damage, Holdings, Part};
use super::sync::describe_failure;
use super::{Device, Memory};
use crate::install::{self, Done, Installer};
use crate::machine::Machine;
use crate::output;
use crate::state::{self, Cache, Download, Ledger, State};

pub struct Session<'a> {
    machine: &'a Machine,
    memory: MutexGuard<'a, Memory>,
    /// `None` in a dry run, which therefore cannot write.
    pub(super) state: Option<State>,
    pub(super) held: Holdings,
}

impl<'a> Session<'a> {
    /// Makes the state folder if there is none.
    pub(super) fn open(device: &'a Device) -> Result<Self> {
        let (machine, memory) = (&device.machine, device.memory());
        machine.require_privilege()?;
        let state = (!device.is_dry_run).then(|| State::lock(machine));
        Self::begin(machine, memory, state.transpose()?)
    }

    pub(super) fn open_if_any(device: &'a Device) -> Result<Option<Self>> {
        let (machine, mut memory) = (&device.machine, device.memory());
        machine.require_privilege()?;
        let state = match device.is_dry_run {
            true => State::exists(machine)?.then_some(None),
            false => State::lock_if_any(machine)?.map(Some),
        };
        let Some(state) = state else {
            *memory = Memory::default();
            return Ok(None);
        };
        Self::begin(machine, memory, state).map(Some)
    }

    fn begin(
        machine: &'a Machine,
        mut memory: MutexGuard<'a, Memory>,
        state: Option<State>,
    ) -> Result<Self> {
        let dir = match &state {
            Some(state) => Some(state.dir().clone()),
            None => State::peek(machine)?,
        };
        let held = Holdings::read(machine, dir.as_ref(), memory.bundle.as_ref())?;
        if held.bundle.as_ref().map(Arc::as_ptr) != memory.bundle.as_ref().map(Arc::as_ptr) {
            (memory.bundle, memory.findings) = (held.bundle.clone(), None);
        }
        let mut session = Self {
            machine,
            memory,
            state,
            held,
        };
        for damage in std::mem::take(&mut session.held.damage) {
            // What stands in for the damaged file serves even if it cannot be written back.
            if session.mend(&damage).unwrap_or(false) {
                session.record(&damage);
            } else {
                session.held.damage.push(damage);
            }
        }
        Ok(session)
    }

    /// Brings the managed directories in line with the held bundle.
    pub fn repair(&mut self, done: &mut Done) -> Result<()> {
        match self.install(done) {
            // Rebuilding a cache with a known gap would gain nothing, at every try.
            Err(_) if !self.memory.lacks_files && self.mend_cache()? => self.install(done),
            result => result,
        }
    }

    /// Also checks what [`Self::repair`] takes for granted: files that look untouched, and the cache.
    pub fn repair_thoroughly(&mut self, done: &mut Done) -> Result<()> {
        self.memory.memos.clear();
        let swept = self
            .state
            .iter()
            .try_for_each(|state| state.sweep(self.held.bundle.as_deref()));
        let cache = self.state.as_ref().zip(self.held.bundle.as_ref());
        let cache = cache.map(|(state, bundle)| Cache::open(Some(state.dir()), bundle));
        let (repaired, is_whole) = match cache {
            Some(cache) => cache.check_during(|| self.repair(done)),
            None => (self.repair(done), false),
        };
        repaired?;
        if is_whole {
            self.memory.lacks_files = false;
        } else {
            self.mend_cache()?;
        }
        Ok(swept?)
    }

    /// Makes `bundle` the held one, and installs it. `download` has its files, unless the cache does.
    pub(super) fn adopt(
        &mut self,
        bundle: Verified,
        download: Option<Download>,
        done: &mut Done,
    ) -> Result<()> {
        let ledger = self
            .held
            .ledger
            .get_or_insert_with(|| Ledger::closed_on(Some(&bundle)));
        let has_abandoned_files = ledger.record_abandoned_install(self.held.bundle.as_deref());
        if let Some(state) = &self.state {
            // From here on, a missing ledger is a damaged one.
            if self.held.bundle.is_none() || has_abandoned_files {
                ledger.save(state)?;
            }
            // The receipt, which is about to be replaced, is the only other record of those files.
            if has_abandoned_files {
                state.dir().sync()?;
            }
            if let Some(download) = download {
                download.place(state)?;
                self.memory.lacks_files = false;
            }
            state.commit(&bundle)?;
        } else {
            // A dry run has repaired nothing, so the new plan has it all.
            done.changes.clear();
        }
        let bundle = Arc::new(bundle);
        (self.held.bundle, self.memory.bundle) = (Some(bundle.clone()), Some(bundle.clone()));
        let unmended = std::mem::take(&mut self.held.damage);
        unmended
            .iter()
            .filter(|damage| damage.part != Part::Identity)
            .for_each(|damage| self.record(damage));
        self.install(done)?;
        Ok(self
            .state
            .as_ref()
            .map_or(Ok(()), |state| Cache::keep_only(state, &bundle))?)
    }

    /// Takes the policy out, puts back what was there before, and forgets the enrolment. Returns the
    /// queued events, one page for each report.
    pub fn uninstall(mut self, done: &mut Done) -> Result<Vec<Vec<Event>>> {
        let Some(mut ledger) = self.held.ledger.take() else {
            bail!(
                "the state folder is too damaged to say which files are the policy's; run `policyseal-agent sync` or `apply` first"
            );
        };
        ledger.record_abandoned_install(self.held.bundle.as_deref());
        let Some(state) = self.state.take() else {
            done.changes = install::changes(
                self.machine,
                &install::plan(self.machine, None, &ledger, &mut Vec::new())?,
            );
            return Ok(Vec::new());
        };
        self.memory
            .create_installer(self.machine, &state, &mut ledger)
            .uninstall(done)?;
        let pages = state.events().read_all().unwrap_or_default();
        if let Some(kept) = state.erase(self.machine)? {
            output::note(&format!(
                "Quarantined files are kept in {}.",
                kept.display()
            ));
        }
        Ok(pages)
    }

    /// Saves when the policy was last intact, for a later process that finds a drift.
    pub fn save_baseline(&self) {
        // Without the file, the start of that drift is earlier or unknown, which is still true.
        if let Some(state) = &self.state {
            let _ = self.memory.baseline.save(state);
        }
    }

    fn install(&mut self, done: &mut Done) -> Result<()> {
        let (Some(bundle), Some(ledger)) = (&self.held.bundle, &mut self.held.ledger) else {
            return Ok(());
        };
        let (machine, memory) = (self.machine, &mut *self.memory);
        let Some(state) = &self.state else {
            done.changes = install::changes(
                machine,
                &install::plan(machine, Some(bundle), ledger, &mut memory.memos)?,
            );
            return Ok(());
        };
        let (start_time, change_count) = (Timestamp::now(), done.changes.len());
        let mut installer = memory.create_installer(machine, state, ledger);
        let result = installer.install(bundle, done).map_err(anyhow::Error::from);
        memory.baseline.first_notification = None;
        memory.findings = result.is_ok().then(|| std::mem::take(&mut done.findings));
        memory.install_failure = None;
        match result {
            Ok(()) => memory.baseline.last_check = Some(start_time),
            // A repair that fails is a drift, and no failure of the release.
            Err(error) if ledger.is_closed_on(bundle) => return Err(error),
            Err(error) => {
                let release = bundle.number();
                let error = error.context(format!("release {release} is not wholly installed yet"));
                memory.install_failure = Some(describe_failure(&error, Some(release)));
                return Err(error);
            }
        }
        // A run that changes nothing writes nothing.
        if done.changes.len() > change_count {
            self.save_baseline();
        }
        Ok(())
    }

    /// Writes a damaged file again. Returns false if nothing can stand in for it.
    fn mend(&self, damage: &Damage) -> Result<bool> {
        let (
            Some(state),
            Holdings {
                identity,
                bundle,
                ledger,
                ..
            },
        ) = (&self.state, &self.held)
        else {
            return Ok(false);
        };
        let mended = match damage.part {
            Part::Identity => identity
                .as_ref()
                .map(|identity| identity.save(state.private())),
            Part::Receipt => bundle.as_ref().map(|bundle| state.commit(bundle)),
            Part::Ledger => ledger.as_ref().map(|ledger| ledger.save(state)),
            Part::Cache => None,
        };
        Ok(mended.transpose()?.is_some())
    }

    /// Rebuilds a damaged cache from the installed files. Returns whether it did.
    fn mend_cache(&mut self) -> Result<bool> {
        let (Some(state), Some(bundle)) = (&self.state, &self.held.bundle) else {
            return Ok(false);
        };
        if Cache::open(Some(state.dir()), bundle).is_whole() {
            self.memory.lacks_files = false;
            return Ok(false);
        }
        let mut download = Download::begin(state.dir(), bundle)?;
        download.fill_from(self.machine, bundle)?;
        let was_known = std::mem::replace(
            &mut self.memory.lacks_files,
            download.lacks(bundle).is_some(),
        );
        // Even with a gap, it serves to repair the other files.
        download.flush()?;
        download.place(state)?;
        if !was_known {
            self.record(&Damage {
                part: Part::Cache,
                why: "it does not hold the signed files".into(),
            });
        }
        Ok(true)
    }

    fn record(&self, Damage { part, why }: &Damage) {
        let path = self
            .machine
            .state_dir()
            .join(part.file(self.held.bundle.as_deref()));
        output::warn(&format!(
            "{} was damaged ({why}), and is being restored",
            path.display()
        ));
        let mut event = state::event("state-damaged", &path, why);
        event.repaired = (*part != Part::Cache || !self.memory.lacks_files).then(Timestamp::now);
        if let Some(state) = &self.state {
            // The warning stands, even on a disk too full for the event.
            let _ = state.events().add(&[event]);
        }
    }
}

impl Memory {
    fn create_installer<'a>(
        &'a mut self,
        machine: &'a Machine,
        state: &'a State,
        ledger: &'a mut Ledger,
    ) -> Installer<'a> {
        Installer {
            machine,
            state,
            ledger,
            memos: &mut self.memos,
            unrepaired: &mut self.unrepaired,
            baseline: self.baseline,
        }
    }
}
