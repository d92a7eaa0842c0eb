//! What a device does: enrol, take updates, keep its policy in place, judge itself and report.

mod enrol;
mod holdings;
mod leave;
mod link;
mod offline;
mod report;
mod session;
mod sync;
mod verify;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use jiff::Timestamp;
use policyseal_shared::trust::Verified;
use policyseal_shared::verdict::Finding;
use policyseal_shared::wire::Failure;
use policyseal_shared::{Digest, Group};

pub use link::Link;
pub use session::Session;
pub use verify::Judgement;

use crate::install::{Memo, Unrepaired};
use crate::machine::Machine;
use crate::server::Clock;
use crate::state::Baseline;

pub struct Device {
    pub machine: Machine,
    /// Whether to say what would change, and write nothing.
    is_dry_run: bool,
    memory: Mutex<Memory>,
}

/// What one process has learned. All of it can be learned again.
#[derive(Default)]
struct Memory {
    bundle: Option<Arc<Verified>>,
    memos: Vec<Memo>,
    unrepaired: Unrepaired,
    /// About the managed directories. `None` unless the last attempt left `bundle` in place.
    findings: Option<Vec<Finding>>,
    /// The cache is damaged, and only the server has what it lacks.
    lacks_files: bool,
    /// Why the last offer was not committed.
    refusal: Option<Failure>,
    /// Why the install of `bundle` is unfinished.
    install_failure: Option<Failure>,
    baseline: Baseline,
    clock: Option<Clock>,
    is_fighting: bool,
    is_in_touch: bool,
    /// The digest of the status that the server has.
    reported: Option<Digest>,
}

impl Device {
    pub fn new(machine: Machine, is_dry_run: bool) -> Self {
        Self {
            machine,
            is_dry_run,
            memory: Mutex::default(),
        }
    }

    /// Waits for other runs, and mends the state folder. `None` if the machine has none.
    pub fn session(&self) -> Result<Option<Session<'_>>> {
        Session::open_if_any(self).inspect_err(|_| self.memory().findings = None)
    }

    /// The release and group of the policy that was last seen to be held.
    pub fn holds(&self) -> Option<(u64, Group)> {
        self.bundle()
            .map(|bundle| (bundle.number(), bundle.group().clone()))
    }

    /// Records when the watch reported the change that the next repair is about to look for.
    pub fn set_first_notification(&self, time: Option<Timestamp>) {
        self.memory().baseline.first_notification = time;
    }

    pub fn lacks_files(&self) -> bool {
        self.memory().lacks_files
    }

    /// The version of the held assignment. It rises with every update.
    pub fn assignment(&self) -> Option<u64> {
        self.bundle().map(|bundle| bundle.assignment().version)
    }

    /// Whether the server answered the last poll.
    pub fn is_in_touch(&self) -> bool {
        self.memory().is_in_touch
    }

    /// How wrong the clock was at the last poll.
    pub fn clock(&self) -> Option<Clock> {
        self.memory().clock
    }

    fn bundle(&self) -> Option<Arc<Verified>> {
        self.memory().bundle.clone()
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
