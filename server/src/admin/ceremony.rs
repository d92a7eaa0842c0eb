//! A change of keys: the next root, and the release that lands with it.

use std::collections::BTreeSet;

use anyhow::Result;
use policyseal_shared::Digest;
use policyseal_shared::exit::Refusal;
use policyseal_shared::trust::{Predecessor, Release};
use policyseal_shared::tuf::Header;

use super::signatory::{Delivery, Pending, RootKey, Signatory};
use super::signer::Signer;
use super::{Session, review};
use crate::api::{Plan, Role};
use crate::bundles::Bundles;
use crate::output;
use crate::signing::{Charter, KeyRole, NextRelease, Proposal, Step};
use crate::time::{self, RELEASE_LIFETIME};

pub struct Ceremony {
    pub session: Session,
    pub signatory: Signatory,
    /// The root to be. Its edits are the change.
    pub next: Charter,
    /// The last honest release, if those after it are a thief's.
    disown_after: Option<u64>,
    new_keys: Vec<(KeyRole, Signer)>,
}

/// The server's keys that a ceremony replaces.
#[derive(Clone, Copy, Default)]
pub struct Replace {
    pub online: bool,
    pub tls: bool,
}

impl Ceremony {
    pub fn begin(
        session: Session,
        root_key: &RootKey,
        replace: Replace,
        disown_after: Option<u64>,
    ) -> Result<Self> {
        session.require(Role::Admin)?;
        let mut signatory = Signatory::of(&session, root_key)?;
        signatory.identify_root_keys()?;
        signatory.holder(KeyRole::Root, &session.charter)?;
        // Devices forget the versions that a thief ran ahead only with the online key.
        let next = session.next_charter(replace.online || disown_after.is_some(), replace.tls)?;
        let new_keys = Vec::new();
        Ok(Self {
            session,
            signatory,
            next,
            disown_after,
            new_keys,
        })
    }

    /// Lists `signer` as `holder`'s key. It is stored on this machine before anything is signed.
    pub fn hand_to(&mut self, role: KeyRole, holder: String, signer: Signer) {
        self.next
            .holders_mut(role)
            .keys
            .insert(holder, signer.public().clone());
        self.new_keys.push((role, signer));
    }

    /// Shows the change, asks, signs it and sends it. Returns `None` if it has landed.
    pub fn conclude(&mut self, yes: bool) -> Result<Option<Pending>> {
        let mut next = self.next.clone();
        let (release, step) = match (self.disown_after, &self.session.live) {
            (Some(kept), _) => (Some(self.release_after(kept)?), Step::Disown),
            (None, live) => {
                let again = live
                    .as_ref()
                    .map(|live| NextRelease::again(live, next.version));
                (again.transpose().map_err(Refusal::from)?, Step::Keep)
            }
        };
        next.lowers_floor = step == Step::Disown;
        next.lowest_release = release
            .as_ref()
            .map_or(next.lowest_release, |it| it.release.number);
        let proposal = Proposal::new(self.session.roots.clone(), Some(next), release);
        let proposal = proposal.map_err(Refusal::from)?;

        review::root_text(&proposal)
            .into_iter()
            .for_each(output::note);
        if let Some(next) = &proposal.release {
            output::note(review::release_text(&proposal, next, step));
            if step == Step::Disown {
                let (session, table) = (&self.session, &next.release.bundles);
                let new = session.bundles(table, &Bundles::default())?;
                output::note(
                    session
                        .compare_with_baseline(&new, &next.release.exceptions)?
                        .format_text(),
                );
            }
        }
        let root = &self.next.root;
        if root.keys.len() > 1 && root.keys.len() as u64 == root.threshold.get() {
            output::warn(
                "every root key must sign, so losing one would end all changes of keys; add a spare",
            );
        }
        review::confirm(yes, "Sign this?")?;

        for (role, signer) in self.new_keys.drain(..) {
            self.signatory.keyring_mut(role).add(signer)?;
        }
        self.signatory
            .submit(&mut self.session, proposal, with_no_files())
    }

    /// The content of release `kept` as its successor, under a number that no release has had.
    fn release_after(&self, kept: u64) -> Result<NextRelease> {
        let session = &self.session;
        let old = session.past(kept)?;
        session.check_groups(&old.release.bundles, &Plan::default())?;
        let later = session
            .history()?
            .map(|past| past.map(|it| it.release.number));
        let later = later.take_while(|number| !matches!(number, Ok(number) if *number <= kept));
        let mut taken = later.collect::<Result<BTreeSet<_>>>()?;
        taken.insert(session.highest_seen().0);
        let number = (kept.saturating_add(1)..u64::MAX).find(|it| !taken.contains(it));

        let is_new = |(role, _): &&(KeyRole, Signer)| *role == KeyRole::Release;
        let new_key = self.new_keys.iter().find(is_new);
        let author = match new_key.and_then(|(_, it)| self.next.release.holder_of(it.public())) {
            Some(holder) => holder.into(),
            None => self.signatory.holder(KeyRole::Release, &self.next)?,
        };
        // The thief chose the head in the release in force, so a break there must not stand in the way.
        if let Err(error) = session.check_audit_log(session.audit_head) {
            output::warn(&format!("{error:#}"));
        }
        let Bundles { blobs, .. } = session.bundles(&old.release.bundles, &Bundles::default())?;
        let now = time::now();
        let release = Release {
            root: self.next.version,
            number: number.unwrap_or(u64::MAX),
            predecessor: Some(Predecessor {
                number: kept,
                sha256: Digest::of(&old.targets),
            }),
            first_signed: None,
            created: now,
            author,
            message: format!("Disown every release after {kept}"),
            rollback_to: Some(kept),
            audit_head: session.audit_head,
            fallback: None,
            ..old.release
        };
        let header = Header::new(
            now.as_second().unsigned_abs(),
            time::after(now, RELEASE_LIFETIME),
        );
        let length_of = |manifest| Some(blobs.get(&manifest)?.len() as u64);
        Ok(NextRelease::new(release, header, length_of).map_err(Refusal::from)?)
    }
}

/// Signs the release in force for another year. Returns `None` if that has landed.
pub fn renew_release(session: &mut Session, yes: bool) -> Result<Option<Pending>> {
    session.require(Role::Publisher)?;
    let mut signatory = Signatory::of(session, &RootKey::default())?;
    signatory.holder(KeyRole::Release, &session.charter)?;
    let proposal = NextRelease::again(session.published()?, session.roots.version())
        .and_then(|again| Proposal::new(session.roots.clone(), None, Some(again)))
        .map_err(Refusal::from)?;
    if let Some(next) = &proposal.release {
        output::note(review::release_text(&proposal, next, Step::Keep));
    }
    review::confirm(yes, "Sign this?")?;
    signatory.submit(session, proposal, with_no_files())
}

fn with_no_files() -> Delivery<'static> {
    Delivery::New {
        rollout: Plan::default(),
        files: Vec::new(),
    }
}
