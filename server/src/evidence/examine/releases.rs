//! The releases that the log names: their signatures, their order and their outcomes.

use std::collections::BTreeSet;
use std::io::{Read, Seek};

use anyhow::Result;
use jiff::Timestamp;
use policyseal_shared::trust::Release;
use policyseal_shared::tuf::{Envelope, Role};
use policyseal_shared::{Digest, Rejection};
use serde::Deserialize;
use serde_json::json;

use super::sealed::cause;
use super::{Examiner, Medium};
use crate::api::{AuditEntry, Phase};
use crate::evidence::findings::Fault;
use crate::evidence::records::{LOG, SEAL, Shelf};
use crate::evidence::report::Abridged;

const FETCHED_AT_ONCE: usize = 64;

/// A release that landed, as its author and approvers signed it.
pub struct Landed {
    pub release: Release,
    pub sha256: Digest,
    /// The entry of the log that records it, and its time.
    pub entry: u64,
    pub published: Timestamp,
    pub signers: Vec<String>,
    pub threshold: u64,
    pub is_disowned: bool,
    /// The last state of its rollout, even if it reached that state after the period.
    pub phase: Phase,
    pub aborted_at: Option<Timestamp>,
    /// Whether it was the newest, or was on a device, at any time in the period.
    pub is_in_scope: bool,
    /// The titles of the clients for which it has files that users can undo. Only for one in scope.
    pub advised: BTreeSet<&'static str>,
    /// Only for a release of the period.
    pub diff: Option<Abridged>,
    /// Its newest document, which the next release names.
    pub(super) newest: Digest,
}

impl Landed {
    pub fn approvers(&self) -> String {
        let others = self.signers.iter().filter(|it| **it != self.release.author);
        Vec::from_iter(others.cloned()).join(", ")
    }
}

impl<R: Read + Seek, M: Medium> Examiner<'_, R, M> {
    /// Oldest first.
    pub(super) fn releases(&self) -> Result<Vec<Landed>> {
        let (mut mentions, mut rollout_steps) = (Vec::new(), Vec::new());
        self.lines(LOG, "Reading the log", |lines| {
            mentions.extend(lines.iter().filter_map(|line| mention(line)));
            rollout_steps.extend(lines.iter().filter_map(|line| parse_rollout_step(line)));
            Ok(())
        })?;

        let (mut releases, mut last) = (Vec::<Landed>::new(), None);
        let (mut last_root, mut seen) = (None, BTreeSet::new());
        for chunk in mentions.chunks(FETCHED_AT_ONCE) {
            let wanted = chunk.iter().map(|(_, digest)| (*digest, None));
            let fetched = self.medium.fetch(Shelf::Releases, wanted.collect())?;
            for (entry, digest) in chunk.iter().filter(|(_, digest)| seen.insert(*digest)) {
                match fetched.get(digest).map(|bytes| self.landed(entry, bytes)) {
                    Some(Ok(landed)) => {
                        last_root = Some(landed.release.root);
                        self.append(&mut releases, landed, last);
                    }
                    Some(Err(why)) => {
                        let file = Shelf::Releases.file(*digest);
                        self.findings.add(Fault::Unsigned, &file, cause(&why));
                    }
                    None => {}
                }
                last = Some(*digest);
            }
        }
        if last != self.seal().release.map(|it| it.sha256) {
            let message = "its newest release is not the last that the log names";
            self.findings.add(Fault::Inconsistent, SEAL, message);
        }
        // Through the hash of each predecessor, today's keys then vouch for every release.
        if last_root.is_some_and(|root| root != self.trusted.roots.len() as u64) {
            let message = "its newest release is not signed under its newest root";
            self.findings.add(Fault::Inconsistent, SEAL, message);
        }
        for step in rollout_steps {
            let earlier_count = releases.partition_point(|it| it.entry < step.sequence);
            let in_force = earlier_count
                .checked_sub(1)
                .and_then(|it| releases.get_mut(it));
            if let Some(landed) = in_force.filter(|it| it.release.number == step.release_number) {
                landed.phase = step.phase;
                landed.aborted_at = landed
                    .aborted_at
                    .or((step.phase == Phase::Aborted).then_some(step.at));
            }
        }
        let mut replaced = None;
        for landed in releases.iter_mut().rev() {
            landed.is_in_scope = self.seal().overlaps(landed.published, replaced);
            replaced = Some(landed.published);
        }
        Ok(releases)
    }

    fn landed(&self, entry: &AuditEntry, bytes: &[u8]) -> Result<Landed, Rejection> {
        let envelope = Envelope::parse(Role::Targets.name(), bytes)?;
        let release = Release::of_targets(&envelope.content()?)?;
        let root = self.trusted.root(release.root);
        let (root, charter) = root.ok_or(Rejection::RootWithheld("release", release.root))?;
        root.check_threshold(Role::Targets, &envelope)?;
        Rejection::unless_organisation(self.seal().organisation, release.organisation)?;

        let signers = charter.release.signers(&envelope);
        // Otherwise its only signer would be shown as having approved another's work.
        if release.first_signed.is_none() && !signers.contains(&release.author) {
            let (file, author) = (Shelf::Releases.file(Digest::of(bytes)), &release.author);
            let message = format!("it names {author} as its author, who did not sign it");
            self.findings.add(Fault::Unsigned, &file, message);
        }
        let signed = [
            ("author", json!(release.author)),
            ("message", json!(release.message)),
            ("signed_by", json!(signers)),
        ];
        let differs = |(field, value): &(_, _)| entry.detail.get(field) != Some(value);
        if entry.subject != release.number.to_string() || signed.iter().any(differs) {
            let (entry, release) = (entry.sequence, release.number);
            let message = format!("entry {entry} does not describe release {release} as signed");
            self.findings.add(Fault::Inconsistent, LOG, message);
        }
        let sha256 = Digest::of(bytes);
        Ok(Landed {
            release,
            sha256,
            entry: entry.sequence,
            published: entry.at,
            signers,
            threshold: charter.release.threshold.get(),
            is_disowned: false,
            phase: Phase::Complete,
            aborted_at: None,
            is_in_scope: false,
            advised: BTreeSet::new(),
            diff: None,
            newest: sha256,
        })
    }

    /// `last` is the document that the log named before this one.
    fn append(&self, releases: &mut Vec<Landed>, landed: Landed, last: Option<Digest>) {
        let release = &landed.release;
        let unfounded = |relation: &str| {
            let (entry, number) = (landed.entry, release.number);
            let message = format!(
                "release {number}, in entry {entry}, {relation} one that is not the last before it"
            );
            self.findings.add(Fault::Rewritten, LOG, message);
        };
        if let Some(first) = release.first_signed {
            let is_the_same = |it: &&mut Landed| {
                (it.sha256, it.release.number, &it.release.bundles)
                    == (first, release.number, &release.bundles)
            };
            return match releases.last_mut().filter(is_the_same) {
                Some(renewed) => renewed.newest = landed.sha256,
                None => unfounded("renews"),
            };
        }
        let predecessor = release.predecessor.map(|it| it.sha256);
        if predecessor != last {
            // Only the holders of root keys can take the history back.
            let may_disown = (self.trusted.root(release.root)).is_some_and(|it| it.1.lowers_floor);
            let kept = releases
                .iter()
                .position(|it| Some(it.newest) == predecessor);
            match kept.filter(|_| may_disown) {
                Some(kept) => {
                    (releases.iter_mut().skip(kept + 1)).for_each(|it| it.is_disowned = true)
                }
                None => unfounded("follows"),
            }
        }
        releases.push(landed);
    }
}

/// An entry that puts a targets document in force, and the hash of that.
fn mention(line: &[u8]) -> Option<(AuditEntry, Digest)> {
    let text = str::from_utf8(line)
        .ok()
        .filter(|it| it.contains("\"release."))?;
    let entry: AuditEntry = serde_json::from_str(text).ok()?;
    let digest = Digest::deserialize(entry.detail.get("targets")?).ok()?;
    matches!(&*entry.action, "release.publish" | "release.renew").then_some((entry, digest))
}

/// An entry that gives the state of a release's rollout.
struct RolloutStep {
    sequence: u64,
    at: Timestamp,
    release_number: u64,
    phase: Phase,
}

fn parse_rollout_step(line: &[u8]) -> Option<RolloutStep> {
    let text = str::from_utf8(line)
        .ok()
        .filter(|it| it.contains("\"rollout."))?;
    let entry = serde_json::from_str::<AuditEntry>(text).ok();
    let entry = entry.filter(|entry| entry.noun() == "rollout")?;
    Some(RolloutStep {
        sequence: entry.sequence,
        at: entry.at,
        release_number: entry.subject.parse().ok()?,
        phase: Phase::deserialize(entry.detail.get("state")?).ok()?,
    })
}
