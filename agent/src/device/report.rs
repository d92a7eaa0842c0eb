//! Telling the server, under the device's own key, how things stand and what has happened.

use anyhow::Result;
use jiff::Timestamp;
use policyseal_shared::json::{self, Format};
use policyseal_shared::limits;
use policyseal_shared::verdict::{Finding, Verdict};
use policyseal_shared::wire::{Event, Report, Status};

use super::verify::{beyond_files, finding};
use super::{Device, Judgement, Link};
use crate::mdm::{self, Renew};
use crate::state::{self, State};
use crate::{facts, output};

/// Events get half of a report, and this leaves room for the rest.
const FINDINGS_BYTES: usize = limits::REPORT_BYTES as usize / 4;
const FIGHT: &str = "another program keeps changing the policy, so repairs in this fight are paced; stop it, or list its files in leave-alone";

impl Device {
    /// Sends the status, unless the server has it, and every queued event.
    pub fn report(&self, link: &Link) -> Result<()> {
        if self.is_dry_run {
            return Ok(());
        }
        while let Some(state) = State::lock_if_any(&self.machine)? {
            let (events, batches) = state.events().oldest()?;
            drop(state);
            // Taken anew each time, as a fight on a slow link can keep the queue from emptying.
            let status = self.status();
            self.leave(&status, Renew::IfChanged);
            let digest = Some(status.digest());
            if batches.is_empty() && self.memory().reported == digest {
                break;
            }
            link.report(status, events)?;
            self.memory().reported = digest;
            if batches.is_empty() {
                break;
            }
            self.write(|state| state.events().remove(&batches))?;
        }
        Ok(())
    }

    /// Records that another program has begun, or has ceased, to undo each repair.
    pub fn note_fight(&self, is_on: bool) {
        self.memory().is_fighting = is_on;
        if is_on {
            output::warn(FIGHT);
            // The status says the same, so a disk too full for the event loses little.
            let _ = self.write(|state| {
                state
                    .events()
                    .add(&[state::event("fight", "".as_ref(), FIGHT)])
            });
        }
    }

    /// Brings the status file up to date, with no server.
    pub fn leave_status(&self, renew: Renew) {
        if !self.is_dry_run && State::exists(&self.machine).unwrap_or(false) {
            self.leave(&self.status(), renew);
        }
    }

    fn leave(&self, status: &Status, renew: Renew) {
        let bundle = self.bundle();
        if let Err(error) = mdm::leave_status(&self.machine, status, bundle.as_deref(), renew) {
            output::warn(&format!("the status file is out of date: {error:#}"));
        }
    }

    /// What a successful repair has just seen, or else a fresh look. Never a guess.
    fn judgement(&self) -> Judgement {
        let memory = self.memory();
        let (bundle, findings) = (memory.bundle.clone(), memory.findings.clone());
        drop(memory);
        if let (Some(held), Some(mut findings)) = (&bundle, findings) {
            findings.extend(beyond_files(&self.machine, held));
            return Judgement { bundle, findings };
        }
        self.verify(None).unwrap_or_else(|error| {
            let message = format!("the policy cannot be checked: {error:#}");
            let findings = vec![finding(
                Verdict::Drifted,
                "unchecked",
                "".as_ref(),
                &message,
            )];
            Judgement { bundle, findings }
        })
    }

    pub(super) fn status(&self) -> Status {
        let Judgement {
            bundle,
            mut findings,
        } = self.judgement();
        let memory = self.memory();
        let mut warn = |code, message: &str| {
            findings.push(finding(Verdict::Compliant, code, "".as_ref(), message))
        };
        if let Some(clock) = memory.clock {
            warn("wrong-clock", &clock.to_string());
        }
        if memory.is_fighting {
            warn("fight", FIGHT);
        }
        let failure = memory.refusal.clone().or(memory.install_failure.clone());
        drop(memory);

        let bundle = bundle.as_deref();
        Status {
            verdict: Verdict::of(&findings),
            release: bundle.map(|bundle| bundle.number()),
            floor: bundle.map(|bundle| bundle.floor()),
            group: bundle.map(|bundle| bundle.group().clone()),
            manifest: bundle.map(|bundle| bundle.manifest_digest()),
            findings: worst(findings),
            failure,
            facts: facts::gather(&self.machine),
        }
    }
}

impl Link {
    pub(super) fn report(&self, status: Status, events: Vec<Event>) -> Result<()> {
        let report = Report {
            format: Format,
            organisation: self.roots().fingerprint(),
            device: self.identity.device(),
            at: Timestamp::now(),
            status,
            events,
        };
        let signed = report.sign(&self.identity.key()?)?;
        self.server.report(self.identity.secret(), &signed)
    }
}

/// As many as a report has room for.
fn worst(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.sort_by_key(|finding| finding.verdict);
    let mut bytes = 0;
    let is_past_the_limit = |finding: &Finding| {
        bytes += json::to_string(finding).len();
        bytes > FINDINGS_BYTES
    };
    if let Some(kept) = findings.iter().position(is_past_the_limit) {
        let message = format!(
            "{} more; `policyseal-agent verify` lists them all",
            findings.len() - kept
        );
        findings.truncate(kept);
        findings.push(finding(
            Verdict::Compliant,
            "more-findings",
            "".as_ref(),
            &message,
        ));
    }
    findings
}
