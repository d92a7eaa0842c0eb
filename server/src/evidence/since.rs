//! Whether a later export tells the same history as an earlier one.

use std::collections::BTreeMap;
use std::io::{Read, Seek};

use anyhow::Result;
use jiff::Timestamp;
use policyseal_shared::{DeviceId, Digest, json};

use super::archive::{Archive, next_line};
use super::examine::sealed::Trusted;
use super::findings::{Fault, Findings};
use super::records::{CLOCK_SKEW, DEVICES, LOG, Moment, Seal, root_file};
use crate::api::AuditEntry;
use crate::time;

/// The stretch that two exports both cover. If one ends as the other starts, that is an instant.
#[derive(Clone, Copy)]
pub struct Window {
    start: Timestamp,
    end: Timestamp,
    last_change: u64,
    settled: Timestamp,
}

/// Hashes of a device's last state and last report before a window, and of its changes within it.
#[derive(Default)]
pub struct Trace {
    hashes: [Option<Digest>; 3],
    had_ended: bool,
}

impl Window {
    pub fn between(earlier: &Seal, later: &Seal) -> Option<Self> {
        let (start, end) = (earlier.start().max(later.start()), earlier.to.min(later.to));
        let window = Self {
            start,
            end,
            last_change: earlier.change,
            settled: settled(earlier),
        };
        (start <= time::after(end, time::seconds(1)).min(earlier.taken)).then_some(window)
    }
}

impl Trace {
    pub fn add(&mut self, window: Window, moment: &Moment) {
        fn hash(moment: &Moment, part: &impl serde::Serialize) -> Option<Digest> {
            Some(Digest::of(json::to_string(&(
                moment.change,
                moment.at,
                part,
            ))))
        }
        let [state, report, changes] = &mut self.hashes;
        if moment.at < window.start {
            if let Some(new) = &moment.state {
                (*state, self.had_ended) = (hash(moment, new), new.verdict.has_ended());
            }
            if let Some(new) = &moment.report {
                *report = hash(moment, new);
            }
        } else if moment.at <= window.end
            && (moment.change <= window.last_change || moment.at < window.settled)
        {
            *changes = hash(moment, &(*changes, &moment.state, &moment.report));
        }
    }

    /// None for a device that an export of just the window would leave out.
    pub fn digest(&self) -> Option<Digest> {
        let is_there = !self.had_ended && self.hashes.iter().any(Option::is_some);
        is_there.then(|| Digest::of(json::to_string(&self.hashes)))
    }
}

/// Nothing that happened after an export can be dated before this.
fn settled(seal: &Seal) -> Timestamp {
    seal.taken.checked_sub(CLOCK_SKEW).unwrap_or(Timestamp::MIN)
}

pub fn compare_roots(earlier: &Trusted, later: &Trusted, findings: &Findings) {
    for name in (1..=earlier.roots.len()).map(root_file) {
        if earlier.seal.files.get(&name) != later.seal.files.get(&name) {
            let message = "the earlier export has this root, and this export has another or none";
            findings.add(Fault::Rewritten, &name, message);
        }
    }
}

/// Both logs have been read once, within their limits.
pub fn compare_logs(
    (earlier, seal): (&Archive<impl Read + Seek>, &Seal),
    later: &Archive<impl Read + Seek>,
    findings: &Findings,
) -> Result<()> {
    let is_backdated = |line: &[u8]| {
        serde_json::from_slice::<AuditEntry>(line).is_ok_and(|it| it.at < settled(seal))
    };
    earlier.read(LOG, u64::MAX, |earlier| {
        later.read(LOG, u64::MAX, |later| {
            for number in 1_u64.. {
                let what = match (next_line(earlier)?, next_line(later)?) {
                    (None, None) => break,
                    (None, Some(new)) if is_backdated(&new) => {
                        "is dated before the earlier export, which lacks it"
                    }
                    (None, Some(_)) => continue,
                    (Some(old), Some(new)) if old == new => continue,
                    (Some(_), Some(_)) => "is not as the earlier export has it",
                    (Some(_), None) => "is in the earlier export, and this log ends before it",
                };
                findings.add(Fault::Rewritten, LOG, format!("entry {number} {what}"));
                break;
            }
            Ok(())
        })
    })?;
    Ok(())
}

pub fn compare_devices(
    earlier: &BTreeMap<DeviceId, Digest>,
    later: &BTreeMap<DeviceId, Digest>,
    findings: &Findings,
) {
    let only_later = later.keys().filter(|id| !earlier.contains_key(id));
    for id in earlier.keys().chain(only_later) {
        if earlier.get(id) != later.get(id) {
            let message = format!("the history of {id} is not as the earlier export has it");
            findings.add(Fault::Rewritten, DEVICES, message);
        }
    }
}
