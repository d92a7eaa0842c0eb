//! What is kept of each drift: a copy of the intruder, and an event.
//!
//! A disk too full for the evidence must not keep the policy from being repaired, so nothing here fails.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::io;
use std::path::Path;

use jiff::Timestamp;
use policyseal_shared::wire::Event;

use super::plan::{Displaced, Drift, Plan, Reason};
use super::run::holder;
use crate::machine::Machine;
use crate::state::{self, Baseline, Note, Quarantine, State};

/// Drifts that are on record and still there, by their whole paths. Recording one again at every
/// try would flood the server, and push everything else out of the quarantine.
#[derive(Default)]
pub struct Unrepaired(HashMap<String, (Sighting, Event)>);

/// Equal for as long as nobody touches what has drifted.
#[derive(Clone, Copy, PartialEq)]
struct Sighting {
    drift: Drift,
    id: Option<(u64, u64)>,
    length: Option<u64>,
    changed: Option<Timestamp>,
}

/// The drifts of one plan, while it is carried out.
pub struct Evidence<'a> {
    new: Vec<(&'a Path, Sighting)>,
    /// One for each of `new`.
    events: Vec<Event>,
    note: io::Result<Note>,
    known: Vec<(&'a Path, String)>,
}

impl<'a> Evidence<'a> {
    /// Comes first, so that killing the agent after the repair does not erase the memory of it.
    pub fn take(
        machine: &Machine,
        plan: &'a Plan,
        state: &State,
        quarantine: &mut Quarantine,
        unrepaired: &Unrepaired,
        baseline: Baseline,
    ) -> Self {
        let baseline = LazyCell::new(|| baseline.or_saved(state));
        let (mut new, mut events, mut known) = (Vec::new(), Vec::new(), Vec::new());
        for step in &plan.steps {
            let Reason::Drift(drift) = step.reason else {
                continue;
            };
            let holder = holder(machine, plan, &step.path).ok().flatten();
            let found = holder
                .as_ref()
                .and_then(|(dir, name)| dir.metadata(name).ok()?);
            let sighting = Sighting {
                drift,
                id: found.map(|found| found.id),
                length: found.map(|found| found.length),
                changed: found.and_then(|found| found.changed),
            };
            let (code, problem) = drift.describe();
            let mut event = state::event(code, &plan.locate(machine, &step.path), problem);
            event.last_intact = match unrepaired.0.get(&event.path) {
                Some((seen, _)) if *seen == sighting => {
                    known.push((step.path.as_path(), event.path));
                    continue;
                }
                // The path has changed again, and has not been intact in between.
                Some((_, earlier)) => earlier.last_intact,
                None => {
                    // A deleted file has no change time, but its directory does.
                    let get_directory_ctime = || holder.as_ref()?.0.metadata(".").ok()??.changed;
                    let ctime = sighting.changed.or_else(get_directory_ctime);
                    baseline.get_last_intact(ctime, event.detected)
                }
            };
            if let Some((dir, name)) = holder.filter(|_| step.displaces == Displaced::Intruder) {
                event.detail = format!("{problem}; {}", quarantine.take_intruder(&dir, &name));
            }
            new.push((step.path.as_path(), sighting));
            events.push(event);
        }
        // Removing an intruder needs no space, so no later failure would call on the reserve.
        let note = match state.events().note(&events) {
            Err(error) if error.kind() == io::ErrorKind::StorageFull && state.release_reserve() => {
                state.events().note(&events)
            }
            note => note,
        };
        Self {
            note,
            new,
            events,
            known,
        }
    }

    /// Adds the time of each repair, which `finished` has by the path of its step.
    pub fn conclude(
        mut self,
        finished: &HashMap<&Path, Timestamp>,
        state: &State,
        unrepaired: &mut Unrepaired,
    ) {
        for ((path, sighting), event) in self.new.into_iter().zip(&mut self.events) {
            event.repaired = finished.get(path).copied();
            match event.repaired {
                None => unrepaired
                    .0
                    .insert(event.path.clone(), (sighting, event.clone())),
                Some(_) => unrepaired.0.remove(&event.path),
            };
        }
        let _ = self.note.and_then(|note| note.complete(&self.events));

        // The server may have stored the first event already, so a late repair is one of its own.
        let repaired_late = self.known.iter().filter_map(|(path, whole_path)| {
            let repaired = Some(*finished.get(path)?);
            let (_, first) = unrepaired.0.remove(whole_path)?;
            Some(Event {
                detected: first.detected,
                repaired,
                last_intact: first.last_intact,
                ..state::event(&first.code, first.path.as_ref(), &first.detail)
            })
        });
        let _ = state.events().add(&Vec::from_iter(repaired_late));
    }
}
