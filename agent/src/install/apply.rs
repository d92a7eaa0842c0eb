//! Carries out a plan.
//!
//! The order is what makes a crash harmless: back up, note the intent in the ledger, stage every
//! file durably, rename content, then settings, remove, and only then close the ledger.

use std::io;

use policyseal_shared::clients;
use policyseal_shared::trust::Verified;
use policyseal_shared::verdict::Finding;

use super::inventory::Found;
use super::plan::{Plan, Reason};
use super::run::{Run, holder};
use super::{Memo, Unrepaired, changes, findings};
use crate::disk;
use crate::machine::Machine;
use crate::state::{Baseline, Cache, Ledger, Originals, Quarantine, State};

pub struct Installer<'a> {
    pub machine: &'a Machine,
    pub state: &'a State,
    pub ledger: &'a mut Ledger,
    pub memos: &'a mut Vec<Memo>,
    pub unrepaired: &'a mut Unrepaired,
    pub baseline: Baseline,
}

/// What a run did, even one that failed.
#[derive(Default)]
pub struct Done {
    pub changes: Vec<String>,
    pub had_drift: bool,
    /// What is left to say about the managed directories, if the run succeeded.
    pub findings: Vec<Finding>,
}

impl Installer<'_> {
    pub fn install(&mut self, bundle: &Verified, done: &mut Done) -> io::Result<()> {
        match self.converge(Some(bundle), done) {
            Err(error)
                if error.kind() == io::ErrorKind::StorageFull
                    && done.had_drift
                    && self.state.release_reserve() =>
            {
                self.converge(Some(bundle), done)
            }
            // With no room for it now, the next run tries again.
            result => result.inspect(|()| drop(self.state.keep_reserve())),
        }
    }

    /// Removes what releases installed, and puts back what was there before.
    pub fn uninstall(&mut self, done: &mut Done) -> io::Result<()> {
        self.converge(None, done)?;
        self.state.renounce()?;
        let mut quarantine = Quarantine::new(self.state);
        for &client in clients::ALL {
            let restored =
                Originals::of(self.state, client).restore(self.machine, &mut quarantine)?;
            done.changes.extend(
                restored
                    .iter()
                    .map(|path| format!("restore {}", path.display())),
            );
        }
        Ok(())
    }

    fn converge(&mut self, wanted: Option<&Verified>, done: &mut Done) -> io::Result<()> {
        for _ in 0..disk::DEPTH {
            let plans = super::plan(self.machine, wanted, self.ledger, self.memos)?;
            self.carry_out(wanted, &plans, done)?;
            done.changes.extend(changes(self.machine, &plans));
            done.findings = findings(self.machine, &plans, true);
            if !plans.iter().any(|plan| plan.is_partial) {
                *self.unrepaired = Unrepaired::default();
                return self.ledger.close(self.state, wanted);
            }
        }
        Err(io::Error::other(
            "a folder in the managed directory stays unreadable",
        ))
    }

    fn carry_out(
        &mut self,
        wanted: Option<&Verified>,
        plans: &[Plan],
        done: &mut Done,
    ) -> io::Result<()> {
        let is_repair = wanted.is_some_and(|bundle| self.ledger.is_closed_on(bundle));
        let mut quarantine = Quarantine::new(self.state);
        let prepared = plans
            .iter()
            .try_for_each(|plan| self.back_up(plan, &mut quarantine));
        let prepared = prepared
            .and_then(|()| wanted.map_or(Ok(()), |bundle| self.ledger.open(self.state, bundle)));

        let plans = plans
            .iter()
            .filter(|plan| plan.has_leftovers || !plan.steps.is_empty());
        let mut failure = prepared.err();
        for plan in plans {
            let cache = wanted.map(|bundle| Cache::open(Some(self.state.dir()), bundle));
            let run = Run::new(self.machine, plan, cache.as_ref(), is_repair, failure);
            done.had_drift |= plan
                .steps
                .iter()
                .any(|step| matches!(step.reason, Reason::Drift(_)));
            failure =
                run.remembering_drift(self.state, &mut quarantine, self.unrepaired, self.baseline);
        }
        // Neither of these is worth failing an install for.
        let dropped = quarantine.trim().unwrap_or_default();
        let _ = self.state.events().add(&dropped);
        failure.map_or(Ok(()), Err)
    }

    fn back_up(&self, plan: &Plan, quarantine: &mut Quarantine) -> io::Result<()> {
        let originals = Originals::of(self.state, plan.client);
        for entry in &plan.originals {
            let Some((dir, name)) = holder(self.machine, plan, &entry.path)? else {
                continue;
            };
            let is_folder_only = entry.found == Found::Listed;
            // A place has one original. What took its place later is only quarantined.
            if !originals.keep(&dir, &name, &entry.path, is_folder_only)? && !is_folder_only {
                quarantine.take(&dir, &name)?;
            }
        }
        Ok(())
    }
}
