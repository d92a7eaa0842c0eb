//! A plan in words.

use std::path::{Path, PathBuf};

use policyseal_shared::text::printable;
use policyseal_shared::verdict::{Finding, Verdict};

use super::plan::{Action, Displaced, Drift, PARENT, Plan, Reason, Step};
use crate::machine::Machine;
use crate::os::Flaw;

/// What a plan shows about the device. With `is_done`, only what is left once it is carried out.
pub fn findings(machine: &Machine, plans: &[Plan], is_done: bool) -> Vec<Finding> {
    let mut findings = Vec::new();
    for plan in plans {
        let mut add = |verdict, path, code: &str, message| {
            let path = plan.locate(machine, path).display().to_string();
            let finding = Finding {
                code: code.into(),
                path,
                message,
                verdict,
            };
            findings.push(finding.about(plan.client));
        };
        for step in plan.steps.iter().filter(|_| !is_done) {
            let (code, problem) = match step.reason {
                Reason::Drift(drift) => drift.describe(),
                Reason::Release => (
                    "unfinished-install",
                    "the install stopped before it got here",
                ),
                Reason::Reload => continue,
            };
            let message = format!("{problem}; `policyseal-agent sync` repairs it, with no network");
            add(Verdict::Drifted, &step.path, code, message);
        }
        for unsigned in &plan.unsigned {
            let (code, message) = match unsigned.is_left_alone {
                true => (
                    "left-alone",
                    "the client loads this unsigned file, which the policy's leave-alone allows; take it off that list to have it quarantined",
                ),
                false => (
                    "unsigned",
                    "the client loads this file, which is not part of the release; add it to the policy, or remove it",
                ),
            };
            add(Verdict::Compliant, &unsigned.path, code, message.into());
        }
    }
    findings
}

/// A line for each step.
pub fn changes(machine: &Machine, plans: &[Plan]) -> Vec<String> {
    let line = |plan: &Plan, step: &Step| {
        let verb = match (step.action, step.reason) {
            (Action::RemoveIfEmpty, _) | (_, Reason::Reload) => return None,
            (Action::Remove, _) => "remove",
            (_, Reason::Drift(_)) => "repair",
            (Action::Folder, _) => "folder",
            (Action::Write(_), _) => "write",
        };
        let fate = match step.displaces {
            Displaced::Nothing => "",
            Displaced::Original => " (what was there is backed up)",
            Displaced::Intruder => " (what was there is quarantined)",
        };
        let path = plan.locate(machine, &step.path);
        Some(format!(
            "{verb:7} {}{fate}",
            printable(&path.to_string_lossy())
        ))
    };
    let lines = plans
        .iter()
        .flat_map(|plan| plan.steps.iter().map(move |step| line(plan, step)));
    lines.flatten().collect()
}

impl Plan {
    pub(super) fn locate(&self, machine: &Machine, path: &Path) -> PathBuf {
        let mut located = machine.managed_dir(self.client);
        if path == PARENT {
            located.pop();
        } else {
            located.extend(path);
        }
        located
    }
}

impl Drift {
    /// Its code in findings and events, and what it means.
    pub(super) fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::Missing => ("missing", "it has been removed"),
            Self::Modified => ("modified", "its contents are not the signed ones"),
            Self::Replaced => (
                "replaced",
                "something of another kind, such as a link, is in its place",
            ),
            Self::Flawed(Flaw::Owner) => ("wrong-owner", "its owner has been changed"),
            Self::Flawed(Flaw::Permissions) => ("wrong-mode", "its permissions have been changed"),
            Self::Unsigned => (
                "intruder",
                "it is unsigned, and in a place that the release owns",
            ),
        }
    }
}
