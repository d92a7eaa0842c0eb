//! Taking an update: poll, verify, cache, commit, install.

use std::collections::HashMap;
use std::io::Read;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use policyseal_shared::trust::Verified;
use policyseal_shared::wire::{Failure, Held, ParcelError, ParcelReader, Update};
use policyseal_shared::{Rejection, limits, refuse};

use super::{Device, Link, Session};
use crate::install::Done;
use crate::server::{Polled, Transport, Unreachable};
use crate::state::{Download, Identity, State};
use crate::{disk, output};

/// How often to start again when another run, or a damaged cache, gets in the way.
const ATTEMPTS: usize = 8;

/// What became of one offered bundle.
pub(super) enum Outcome {
    Adopted,
    /// Another run has changed the receipt meanwhile.
    Overtaken,
    /// Neither the parcel nor the device has this file.
    Incomplete(String),
}

impl Device {
    /// Repairs, which needs no network, then takes any update, and reports.
    pub fn sync(&self, done: &mut Done) -> Result<()> {
        let not_enrolled =
            "this machine is not enrolled; run `policyseal-agent enroll --token-file FILE`";
        let Some(mut session) = self.session()? else {
            refuse!("{not_enrolled}");
        };
        let repaired = session.repair_thoroughly(done);
        let Some(identity) = session.identity(&self.machine)? else {
            if session.held.bundle.is_none() {
                refuse!("{not_enrolled}");
            }
            output::note("This machine has no server; `policyseal-agent apply` updates it.");
            return repaired;
        };
        drop(session);
        let link = Link::new(
            identity,
            self.bundle().as_deref(),
            Transport::of(&self.machine)?,
            Duration::ZERO,
        )?;
        // The program ends next, which closes the connection sooner than joining its thread would.
        self.update_and_report(&mut ManuallyDrop::new(link), repaired, done)
    }

    /// An update makes up for a repair that failed.
    pub(super) fn update_and_report(
        &self,
        link: &mut Link,
        repaired: Result<()>,
        done: &mut Done,
    ) -> Result<()> {
        let updated = self.update(link, Duration::ZERO, done);
        if self.is_in_touch()
            && let Err(error) = self.report(link)
        {
            output::warn(&format!("the report waits for the next sync: {error:#}"));
        }
        if let Some(clock) = self.clock() {
            output::warn(&clock.to_string());
        }
        if updated? { Ok(()) } else { repaired }
    }

    /// Waits up to `wait` for an update, and installs it. Returns whether there was one.
    pub fn update(&self, link: &mut Link, wait: Duration, done: &mut Done) -> Result<bool> {
        let mut lacks_files = self.lacks_files();
        for _ in 0..ATTEMPTS {
            let held = self.bundle();
            let held_assignment = held.as_ref().map(|held| held.assignment().version);
            let polled = poll(link, held.as_deref(), wait, lacks_files);
            let mut memory = self.memory();
            memory.is_in_touch = polled.is_ok();
            let Polled {
                status,
                clock,
                news,
            } = polled?;
            (memory.reported, memory.clock) = (status, clock);
            drop(memory);

            if news.is_some() && held.is_some() {
                // Otherwise the server would blame the update for what changed since the last report.
                // If this one is lost, the report after the update says why.
                let _ = self.report(link);
            }
            let offered_release = news.as_ref().and_then(|(update, _)| {
                update.get_offered_release(held.as_deref(), self.machine.os())
            });
            let outcome =
                match news {
                    Some((update, files)) => {
                        link.learn(&update.roots)?;
                        self.take(link, update, files, held, lacks_files, done)
                            .inspect_err(|_| self.keep_roots(link))
                    }
                    // "No news" about expired metadata is how an update would be withheld.
                    None => match held.and_then(|held| held.expired(Timestamp::now())) {
                        Some(expired) => return Err(expired).context(
                            "the server has nothing newer than the policy that this machine holds",
                        ),
                        None => {
                            self.memory().refusal = None;
                            return Ok(false);
                        }
                    },
                };
            let outcome = match outcome {
                Ok(Outcome::Incomplete(path)) if lacks_files => Err(incomplete(&path)),
                outcome => outcome,
            };
            // A download that breaks off is the network's doing, and says nothing about the release.
            let is_news = |error: &&anyhow::Error| {
                !matches!(
                    error.downcast_ref(),
                    Some(ParcelError::Truncated | ParcelError::Unreadable(_))
                )
            };
            // Once the offer is committed, the session keeps the failure until the install finishes.
            let is_committed = self.assignment() != held_assignment;
            let refusal = outcome.as_ref().err().filter(is_news);
            self.memory().refusal = refusal
                .filter(|_| !is_committed)
                .map(|error| describe_failure(error, offered_release));
            match outcome? {
                Outcome::Adopted => return Ok(true),
                Outcome::Overtaken => {}
                Outcome::Incomplete(_) => lacks_files = true,
            }
        }
        bail!("other runs of the agent keep changing the policy; try again")
    }

    /// A key that a root has retired stays retired, even if the update that brought it fails.
    fn keep_roots(&self, link: &Link) {
        let Ok(Some(Session {
            state: Some(state),
            held,
            ..
        })) = self.session()
        else {
            return;
        };
        let in_receipt = held.bundle.map_or(0, |bundle| bundle.roots().version());
        let is_behind = |stored: Identity| {
            stored.device() == link.identity.device()
                && stored.roots.version().max(in_receipt) < link.roots().version()
        };
        if held.identity.is_some_and(is_behind)
            && let Err(error) = link.identity.save(state.private())
        {
            output::warn(&format!("the new root is not kept: {error}"));
        }
    }

    fn take(
        &self,
        link: &Link,
        update: Update,
        files: ParcelReader<impl Read>,
        held: Option<Arc<Verified>>,
        lacks_files: bool,
        done: &mut Done,
    ) -> Result<Outcome> {
        let context = "the update is not installed, and the policy stays as it was";
        if !State::exists(&self.machine)? {
            refuse!("this machine has been uninstalled meanwhile");
        }
        let device = (link.identity.device(), self.machine.os());
        let bundle = Verified::update(
            update,
            link.roots(),
            held.as_deref(),
            device,
            Timestamp::now(),
        )
        .context(context)?;
        let is_cached = !lacks_files
            && held
                .as_ref()
                .is_some_and(|held| held.manifest_digest() == bundle.manifest_digest());
        let offer = Offer {
            bundle,
            held,
            is_cached,
            has_other_systems: false,
        };
        self.accept(offer, files, done, |session| {
            let enrolled = session
                .held
                .identity
                .as_ref()
                .map(|identity| identity.device());
            if enrolled != Some(link.identity.device()) {
                refuse!("this machine's enrolment has changed meanwhile; try again");
            }
            Ok(())
        })
    }

    /// Caches a verified bundle's files, then takes the lock and, if `check` agrees, adopts it.
    pub(super) fn accept(
        &self,
        offer: Offer,
        mut files: ParcelReader<impl Read>,
        done: &mut Done,
        check: impl FnOnce(&Session) -> Result<()>,
    ) -> Result<Outcome> {
        let Offer {
            bundle,
            held,
            is_cached,
            has_other_systems,
        } = offer;
        let mut download = None;
        if !self.is_dry_run && !is_cached {
            // Under the lock, or another run could sweep the file away before it is marked as in use.
            // An unmanaged machine has no lock, and gains none from a bundle that is then refused.
            let _lock = State::lock_if_any(&self.machine)?;
            download = Some(Download::begin(&State::create(&self.machine)?, &bundle)?);
        }
        let lengths = bundle
            .manifest()
            .list_all_files()
            .map(|(_, file)| (file.sha256, file.length));
        let lengths: HashMap<_, _> = lengths.collect();
        let other = has_other_systems.then_some(limits::BUNDLE_BYTES);
        let context = "the download is not installed, and the policy stays as it was";
        while let Some((digest, contents)) = files
            .next_blob(|digest| lengths.get(digest).copied().or(other))
            .context(context)?
        {
            download
                .iter_mut()
                .try_for_each(|download| download.add(digest, &contents))?;
        }
        if let Some(download) = &mut download {
            held.iter()
                .try_for_each(|held| download.fill_from(&self.machine, held))?;
            if let Some(path) = download.lacks(&bundle) {
                return Ok(Outcome::Incomplete(path.into()));
            }
            download.flush()?;
        }

        let mut session = Session::open(self)?;
        check(&session)?;
        if session.held.bundle.as_ref().map(Arc::as_ptr) != held.as_ref().map(Arc::as_ptr) {
            return Ok(Outcome::Overtaken);
        }
        session.adopt(bundle, download, done)?;
        Ok(Outcome::Adopted)
    }
}

/// A bundle, and what it was verified against.
pub(super) struct Offer {
    pub bundle: Verified,
    pub held: Option<Arc<Verified>>,
    pub is_cached: bool,
    /// Whether its parcel also has the files of other systems.
    pub has_other_systems: bool,
}

/// What the server is told about an `error` in taking or installing `release`.
pub(super) fn describe_failure(error: &anyhow::Error, release: Option<u64>) -> Failure {
    Failure {
        message: format!("{error:#}").chars().take(2000).collect(),
        release,
        path: disk::get_failed_path(error).map(|path| path.display().to_string()),
    }
}

pub(super) fn incomplete(path: &str) -> anyhow::Error {
    let why = format!("it lacks {path}, which its manifest names; the policy stays as it was");
    Rejection::malformed("parcel")(why).into()
}

fn poll(
    link: &mut Link,
    held: Option<&Verified>,
    wait: Duration,
    lacks_files: bool,
) -> Result<Polled> {
    let mut known = held.map_or(
        Held {
            root: link.roots().version(),
            ..Held::default()
        },
        Verified::held,
    );
    if lacks_files {
        known.manifest = None;
    }
    // A clone, or a device that has enrolled again, still holds the earlier identity's assignment.
    if lacks_files
        || held.is_some_and(|held| held.assignment().device != Some(link.identity.device()))
    {
        known.assignment = None;
    }
    match link.server.poll(link.identity.secret(), known, wait) {
        Err(error)
            if error
                .downcast_ref()
                .is_some_and(|it: &Unreachable| it.is_untrusted)
                && link.catch_up()? =>
        {
            link.server.poll(link.identity.secret(), known, wait)
        }
        result => result,
    }
}
