//! Writes the next release, and signs it on this machine.

use std::collections::BTreeSet;

use anyhow::Result;
use policyseal_shared::exit::Refusal;
use policyseal_shared::json::Format;
use policyseal_shared::trust::{Exception, Fallback, Predecessor, Release, TestResults};
use policyseal_shared::tuf::Header;
use policyseal_shared::{Digest, limits, refuse};

use super::signatory::{Delivery, Pending, Signatory};
use super::{Session, ceremony, review};
use crate::api::{self, OpenProposal, Phase, Plan, Role};
use crate::bundles::Bundles;
use crate::output;
use crate::signing::{KeyRole, NextRelease, Proposal, Step};
use crate::time::{self, RELEASE_LIFETIME};

/// What the author decides about a release. The rest follows from the one before it.
pub struct Draft<'a> {
    pub bundles: &'a Bundles,
    pub message: String,
    pub commit: Option<String>,
    pub exceptions: Vec<Exception>,
    pub tests: Option<TestResults>,
    pub rollback_to: Option<u64>,
    pub lists_fallback: bool,
    pub rollout: Plan,
}

/// Someone whose release key the newest root lists.
pub struct Publisher {
    signatory: Signatory,
    /// The key's holder, which a server cannot choose.
    author: String,
}

impl Draft<'_> {
    pub fn fallback(&self, session: &Session) -> Option<Fallback> {
        let (live, rollout) = session.live.as_ref().zip(session.rollout.as_ref())?;
        // A restored server's release is older than the devices', so it is nothing to fall back to.
        (self.lists_fallback && !session.is_recovering())
            .then(|| rollout.next_fallback(live.release()))
    }

    /// The number of the release in force, if publishing this would change nothing.
    pub fn find_identical_release(&self, session: &Session) -> Option<u64> {
        let (live, rollout) = session.live.as_ref().zip(session.rollout.as_ref())?;
        let live = live.release();
        let is_identical = live.bundles == self.bundles.table
            && list_device_exceptions(&live.exceptions) == list_device_exceptions(&self.exceptions)
            // No device is to hold an aborted release, so its content is new again.
            && rollout.state != Phase::Aborted
            // Whoever asks for no fallback must not be left with one.
            && (self.lists_fallback || live.fallback.is_none())
            && !session.is_recovering();
        is_identical.then_some(live.number)
    }

    /// The open proposal that would do the same to every device, and its release's number.
    pub fn proposed(&self, session: &Session) -> Result<Option<(u64, Pending)>> {
        if session.charter.release.threshold.get() == 1 || session.is_recovering() {
            return Ok(None);
        }
        let fallback = self.fallback(session);
        let same = |open: &OpenProposal| {
            let (proposal, step) = session.verify_proposal(open).ok()?;
            let release = &proposal.release.as_ref()?.release;
            let is_plain = step == Step::Follow && proposal.root.is_none();
            let theirs = (&release.bundles, &release.fallback, &release.exceptions);
            (is_plain && theirs == (&self.bundles.table, &fallback, &self.exceptions))
                .then(|| (release.number, Pending::of(&proposal)))
        };
        let open: Vec<OpenProposal> = session.remote.get(api::PROPOSALS)?;
        let mut alike = open.iter().filter(|it| it.upload.rollout == self.rollout);
        Ok(alike.find_map(same))
    }
}

impl Publisher {
    pub fn of(session: &Session) -> Result<Self> {
        session.require(Role::Publisher)?;
        let signatory = Signatory::of(session, &session.root_key())?;
        let author = signatory.holder(KeyRole::Release, &session.charter)?;
        if session.is_recovering() {
            session.require(Role::Admin)?;
        }
        if session.lacks_server_keys() {
            signatory.holder(KeyRole::Root, &session.charter)?;
        }
        Ok(Self { signatory, author })
    }

    /// Returns the new release's number, and the proposal if others must sign it too. The server
    /// already has every file and manifest but those in `unsent`.
    pub fn publish(
        mut self,
        session: &mut Session,
        draft: Draft,
        unsent: &BTreeSet<Digest>,
    ) -> Result<(u64, Option<Pending>)> {
        let files = draft.bundles.blobs.iter();
        let files = files.filter(|(digest, _)| unsent.contains(digest));
        let files = Vec::from_iter(files.map(|(&digest, contents)| (digest, &contents[..])));
        if files.iter().map(|(_, it)| it.len() as u64).sum::<u64>() > limits::RELEASE_BYTES {
            refuse!(
                "the release's new files are past the limit of 2 GiB; publish fewer or smaller ones"
            );
        }
        session.check_audit_log(session.audit_head)?;

        let (number, version) = session.next_numbers();
        let mut charter = None;
        if session.lacks_server_keys() {
            let next = charter.insert(session.next_charter(true, true)?);
            next.lowest_release = number;
        }
        let live = session.live.as_ref();
        let fallback = draft.fallback(session);
        let now = time::now();
        let release = Release {
            format: Format,
            organisation: session.roots.fingerprint(),
            root: charter.as_ref().unwrap_or(&session.charter).version,
            number,
            predecessor: live.map(Predecessor::of),
            first_signed: None,
            created: now,
            author: self.author,
            message: draft.message,
            commit: draft.commit,
            rollback_to: draft.rollback_to,
            exceptions: draft.exceptions,
            tests: draft.tests,
            audit_head: session.audit_head,
            bundles: draft.bundles.table.clone(),
            fallback,
        };
        let length_of = |manifest: Digest| match draft.bundles.blobs.get(&manifest) {
            Some(bytes) => Some(bytes.len() as u64),
            None => live?.manifest_length(manifest),
        };
        let header = Header::new(version, time::after(now, RELEASE_LIFETIME));
        let proposal = NextRelease::new(release, header, length_of)
            .and_then(|next| Proposal::new(session.roots.clone(), charter, Some(next)))
            .map_err(Refusal::from)?;
        review::root_text(&proposal)
            .into_iter()
            .for_each(output::note);

        let rollout = draft.rollout;
        let pending = self
            .signatory
            .submit(session, proposal, Delivery::New { rollout, files })?;
        Ok((number, pending))
    }
}

/// Signs the release in force for another year, unless an open proposal already does. Returns that
/// proposal if it needs more signatures.
pub fn renew_once(session: &mut Session, yes: bool) -> Result<Option<Pending>> {
    let open: Vec<OpenProposal> = session.remote.get(api::PROPOSALS)?;
    let mut proposals = open.iter().flat_map(|it| session.verify_proposal(it));
    match proposals.find(|(proposal, step)| *step == Step::Keep && proposal.root.is_none()) {
        Some((renewal, _)) => Ok(Some(Pending::of(&renewal))),
        None => ceremony::renew_release(session, yes),
    }
}

fn list_device_exceptions(exceptions: &[Exception]) -> Vec<&Exception> {
    Vec::from_iter(exceptions.iter().filter(|it| it.is_for_devices()))
}
