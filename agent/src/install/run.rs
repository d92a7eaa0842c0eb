//! The steps of one plan, taken in one managed directory.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use policyseal_shared::manifest::File;

use super::evidence::{Evidence, Unrepaired};
use super::plan::{Action, PARENT, Plan, Reason, Step};
use super::threads::in_shares;
use crate::disk::{Dir, Staged};
use crate::machine::{self, Machine};
use crate::os::Access;
use crate::state::{Baseline, Cache, Quarantine, State};

pub struct Run<'a> {
    machine: &'a Machine,
    plan: &'a Plan,
    cache: Option<&'a Cache>,
    /// The steps of a repair do not depend on each other, so one that fails stops no other.
    is_repair: bool,
    failure: Option<io::Error>,
    /// For each folder whose changes are not durable yet, the path of something in it.
    unflushed: HashMap<Option<&'a Path>, &'a Path>,
    finished: HashMap<&'a Path, Timestamp>,
}

impl<'a> Run<'a> {
    /// After a `failure`, an install takes no step but to repair drift.
    pub fn new(
        machine: &'a Machine,
        plan: &'a Plan,
        cache: Option<&'a Cache>,
        is_repair: bool,
        failure: Option<io::Error>,
    ) -> Self {
        let (unflushed, finished) = Default::default();
        Self {
            machine,
            plan,
            cache,
            is_repair,
            failure,
            unflushed,
            finished,
        }
    }

    /// Takes the steps, queues an event for each drift, and returns the first failure.
    pub fn remembering_drift(
        mut self,
        state: &State,
        quarantine: &mut Quarantine,
        unrepaired: &mut Unrepaired,
        baseline: Baseline,
    ) -> Option<io::Error> {
        let plan = self.plan;
        let evidence = Evidence::take(self.machine, plan, state, quarantine, unrepaired, baseline);
        if self.may_go_on() {
            self.take_steps(&Vec::from_iter(&plan.steps));
        }
        // An install that is stuck must not leave the policy at the mercy of tampering.
        if !self.may_go_on() {
            self.is_repair = true;
            let is_left = |step: &&Step| {
                matches!(step.reason, Reason::Drift(_)) && !self.finished.contains_key(&*step.path)
            };
            let left: Vec<_> = plan.steps.iter().filter(is_left).collect();
            self.take_steps(&left);
        }
        evidence.conclude(&self.finished, state, unrepaired);
        self.failure
    }

    fn take_steps(&mut self, mut steps: &[&'a Step]) {
        let plan = self.plan;
        // Files are staged in the managed directory itself, so its own step comes before all.
        if let [first, rest @ ..] = steps
            && first.action == Action::Folder
            && (first.path.parent().is_none() || first.path == *PARENT)
        {
            self.take(first);
            steps = rest;
        }
        let mut staged = self.stage_all(steps).into_iter();

        let phase = |step: &Step| {
            (
                step.file().is_some(),
                plan.client.stage(&step.path.to_string_lossy()),
            )
        };
        for steps in steps.chunk_by(|a, b| phase(a) == phase(b)) {
            if steps.iter().any(|step| step.file().is_some()) {
                self.place_all(
                    steps
                        .iter()
                        .zip(&mut staged)
                        .filter_map(|(step, staged)| Some((*step, staged?)))
                        .collect(),
                );
            } else {
                steps.iter().for_each(|step| self.take(step));
            }
            // After a power cut, no phase may have reached the disk before an earlier one.
            if !self.is_repair {
                self.flush();
            }
        }
        self.flush();
    }

    /// One item for each file to write, or none at all if none may be written.
    fn stage_all(&mut self, steps: &[&Step]) -> Vec<Option<Staged>> {
        let top = self
            .machine
            .open(&self.machine.managed_dir(self.plan.client));
        let top = top.map_err(|error| self.fail(error)).ok().flatten();
        let Some(top) = top.filter(|_| self.may_go_on()) else {
            if steps.iter().any(|step| step.file().is_some()) {
                self.fail(gone(&self.machine.managed_dir(self.plan.client)));
            }
            return Vec::new();
        };
        if self.plan.has_leftovers {
            // No client loads them, so one that cannot be removed does no harm.
            let _ = top.sweep();
        }
        let writes = steps
            .iter()
            .filter_map(|step| Some((step.path.as_path(), step.file()?)));
        let results = in_shares(writes.collect(), |share| stage(&top, self.cache, &share));
        results
            .into_iter()
            .map(|result| result.map_err(|error| self.fail(error)).ok())
            .collect()
    }

    fn place_all(&mut self, files: Vec<(&'a Step, Staged)>) {
        if !self.may_go_on() {
            return;
        }
        let place = |(step, staged): (&'a Step, Staged)| {
            let holder = self.holder(step);
            (
                step,
                holder.and_then(|(dir, name)| staged.place(&dir, name)),
            )
        };
        for (step, result) in in_shares(files, |share| share.into_iter().map(place).collect()) {
            self.conclude(step, result);
        }
    }

    /// Takes a step that writes no file.
    fn take(&mut self, step: &'a Step) {
        if !self.may_go_on() {
            return;
        }
        let result = match step.action {
            Action::Folder => self.make_folder(step),
            action => holder(self.machine, self.plan, &step.path).and_then(|holder| match holder {
                Some((dir, name)) if action == Action::Remove => dir.remove(name),
                Some((dir, name)) => dir.remove_if_empty(name),
                None => Ok(()),
            }),
        };
        self.conclude(step, result);
    }

    fn make_folder(&self, step: &Step) -> io::Result<()> {
        if step.path.parent().is_none() {
            self.machine
                .create(machine::split(&self.machine.managed_dir(self.plan.client))?.0)?;
        }
        let (dir, name) = self.holder(step)?;
        dir.make_folder(name, Access::Public).map(drop)
    }

    fn holder(&self, step: &Step) -> io::Result<(Dir, OsString)> {
        let holder = holder(self.machine, self.plan, &step.path)?;
        holder.ok_or_else(|| gone(&self.plan.locate(self.machine, &step.path)))
    }

    fn conclude(&mut self, step: &'a Step, result: io::Result<()>) {
        if let Err(error) = result {
            return self.fail(error);
        }
        self.finished.insert(&step.path, Timestamp::now());
        self.unflushed.insert(step.path.parent(), &step.path);
    }

    fn flush(&mut self) {
        let paths = std::mem::take(&mut self.unflushed).into_values().collect();
        let flush =
            |path| holder(self.machine, self.plan, path)?.map_or(Ok(()), |(dir, _)| dir.sync());
        for result in in_shares(paths, |share| share.into_iter().map(flush).collect()) {
            result.unwrap_or_else(|error| self.fail(error));
        }
    }

    fn may_go_on(&self) -> bool {
        self.is_repair || self.failure.is_none()
    }

    fn fail(&mut self, error: io::Error) {
        self.failure.get_or_insert(error);
    }
}

/// The folder that holds one of a plan's paths, and the name there.
pub fn holder(
    machine: &Machine,
    plan: &Plan,
    mut path: &Path,
) -> io::Result<Option<(Dir, OsString)>> {
    let mut managed = machine.managed_dir(plan.client);
    if path == PARENT {
        managed.pop();
        path = Path::new("");
    }
    let (above, top) = machine::split(&managed)?;
    let below: PathBuf = [top.as_os_str()].into_iter().chain(path).collect();
    let (folders, name) = machine::split(&below)?;
    let Some(above) = machine.open(above)? else {
        return Ok(None);
    };
    Ok(above.descend(folders)?.map(|dir| (dir, name)))
}

/// All are written before any is flushed, so that they share the flush of their folder.
fn stage(top: &Dir, cache: Option<&Cache>, files: &[(&Path, File)]) -> Vec<io::Result<Staged>> {
    let mut buffer = Vec::new();
    let mut write = |file: &File| -> io::Result<_> {
        let lost = "the cache's copy is damaged; the next sync or apply fetches it again";
        let contents = cache.and_then(|cache| cache.read_into(file.sha256, &mut buffer));
        let contents = contents.ok_or_else(|| io::Error::other(lost))?;
        let (staged, mut new) = top.stage()?;
        new.write_all(contents)?;
        Ok((staged, new))
    };
    let written: Vec<_> = files.iter().map(|(_, file)| write(file)).collect();
    let finish = |(&(path, file), written): (&(&Path, File), io::Result<(Staged, _)>)| {
        top.at("install", path, |_| {
            let (staged, new) = written?;
            staged.finish(&new, file.mode.into())?;
            Ok(staged)
        })
    };
    files.iter().zip(written).map(finish).collect()
}

fn gone(path: &Path) -> io::Error {
    io::Error::other(format!(
        "a folder on the way to {} has just been removed; try again",
        path.display()
    ))
}
