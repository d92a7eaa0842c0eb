//! Joining an organisation. The root is matched to the token's fingerprint before any secret is sent.

use std::time::Duration;

use anyhow::{Context, Result};
use policyseal_shared::Group;
use policyseal_shared::exit::Refusal;
use policyseal_shared::trust::Verified;
use policyseal_shared::wire::{Enrol, Token};

use super::{Device, Link, Session};
use crate::facts;
use crate::inspect::Probe;
use crate::install::Done;
use crate::machine::TOKEN_FILE;
use crate::os::Access;
use crate::server::{self, Declined, Transport};
use crate::state::{Identity, State};

/// A machine that the server has accepted.
pub struct Enrolment {
    /// The token's group, unless the machine was enrolled already and the token went unused.
    pub joined: Option<Group>,
    link: Option<Link>,
}

impl Device {
    /// Safe to repeat: a machine that the server still knows keeps its identity and its group.
    /// A revoked one is refused, or any script that holds a token would undo the revocation.
    pub fn enrol(&self, token: &Token) -> Result<Enrolment> {
        self.join(token, Declined::is_unauthorised)
    }

    pub fn enrol_even_if_revoked(&self, token: &Token) -> Result<Enrolment> {
        self.join(token, anyhow::Error::is::<Refusal>)
    }

    /// The machine takes a new identity if the server's answer to its old one `is_the_end` of that.
    fn join(&self, token: &Token, is_the_end: fn(&anyhow::Error) -> bool) -> Result<Enrolment> {
        let known = match self.session()? {
            Some(session) => {
                session.held.require_organisation(token.fingerprint)?;
                session.identity(&self.machine).unwrap_or_default()
            }
            None => None,
        };
        let transport = Transport::of(&self.machine)?;
        let roots = token.check_roots(&server::roots(&transport, &token.url)?);
        let roots = roots
            .and_then(|roots| Verified::continuing(self.bundle().as_deref(), roots))
            .with_context(|| format!("{} is not the server that the token is for", token.url))?;
        let link = |identity: Identity| {
            let identity = identity.reintroduced(token.url.clone(), &roots)?;
            Link::new(
                identity,
                self.bundle().as_deref(),
                transport.clone(),
                Duration::ZERO,
            )
        };

        let mut replaced = None;
        if let Some(known) = known {
            let (link, held) = (
                link(known.clone())?,
                self.bundle().map(|bundle| bundle.held()),
            );
            match link
                .server
                .poll(known.secret(), held.unwrap_or_default(), Duration::ZERO)
            {
                Err(error) if is_the_end(&error) => replaced = Some(known.device()),
                Err(error) => return Err(error),
                Ok(_) => {
                    if known.url() != &token.url {
                        self.write(|state| link.identity.save(state.private()))?;
                    }
                    return Ok(Enrolment {
                        joined: None,
                        link: Some(link),
                    });
                }
            }
        }

        // Under one lock, so that two runs at once apply with one key.
        let session = Session::open(self)?;
        session.held.require_organisation(token.fingerprint)?;
        let meanwhile = session.identity(&self.machine).unwrap_or_default();
        let earlier = session
            .state
            .as_ref()
            .map(|state| Identity::load_applicant(state.private()))
            .transpose()?;
        let is_usable = |identity: &Identity| {
            Some(identity.device()) != replaced
                && identity.roots.fingerprint() == token.fingerprint
                && !identity.is_cloned(self.machine.id())
        };
        let applicant = match meanwhile
            .into_iter()
            .chain(earlier.flatten())
            .find(is_usable)
        {
            Some(applicant) => applicant,
            None => Identity::generate(self.machine.id(), token.url.clone(), roots.clone())?,
        };
        session
            .state
            .iter()
            .try_for_each(|state| applicant.save_applicant(state.private()))?;
        drop(session);

        let link = link(applicant)?;
        let group = self.apply_to_join(&link, token)?;
        let session = Session::open(self)?;
        session.held.require_organisation(token.fingerprint)?;
        if let Some(state) = &session.state {
            // What a clone finds in the queue happened to the original.
            if session
                .held
                .identity
                .as_ref()
                .is_some_and(|old| old.is_cloned(self.machine.id()))
            {
                state.events().clear()?;
            }
            link.identity.save(state.private())?;
        }
        // The server shows nothing to a device that a dry run has not really enrolled.
        Ok(Enrolment {
            joined: Some(group),
            link: (!self.is_dry_run).then_some(link),
        })
    }

    /// Puts the token where the service looks for one, for root alone to read.
    pub fn leave_token(&self, token: &Token) -> Result<()> {
        self.machine.require_privilege()?;
        if let Some(session) = self.session()? {
            session.held.require_organisation(token.fingerprint)?;
        }
        if !self.is_dry_run {
            let dir = self.machine.create(&self.machine.config_dir())?;
            dir.write(TOKEN_FILE, token.encode().as_bytes(), Access::Private)?;
            dir.sync()?;
        }
        Ok(())
    }

    /// Removes a token that the service would enrol with. Returns whether there was one.
    pub fn withdraw_token(&self) -> Result<bool> {
        self.machine.require_privilege()?;
        let Some(dir) = self.machine.open(&self.machine.config_dir())? else {
            return Ok(false);
        };
        let is_there = dir.kind(TOKEN_FILE)?.is_some();
        if is_there && !self.is_dry_run {
            dir.remove(TOKEN_FILE)?;
        }
        Ok(is_there)
    }

    /// The sync that follows an enrolment, over the same connection.
    pub fn first_sync(&self, enrolment: &Enrolment, done: &mut Done) -> Result<()> {
        let Some(mut link) = enrolment.link.clone() else {
            return Ok(());
        };
        let repaired = Session::open(self)?.repair_thoroughly(done);
        self.update_and_report(&mut link, repaired, done)
    }

    fn apply_to_join(&self, link: &Link, token: &Token) -> Result<Group> {
        let enrol = Enrol {
            key: link.identity.key()?.public().clone(),
            credential: link.identity.secret().digest(),
            os: self.machine.os(),
            hostname: facts::hostname(&self.machine, &Probe::new(&self.machine)),
            dry_run: self.is_dry_run,
        };
        let enrolled = link.server.enrol(&token.secret, &enrol);
        // The key itself may be what was refused.
        if enrolled.as_ref().is_err_and(|error| error.is::<Refusal>()) {
            Session::open(self)?
                .state
                .iter()
                .try_for_each(|state| Identity::forget_applicant(state.private()))?;
        }
        Ok(enrolled.context("cannot enrol")?.group)
    }

    pub(super) fn write(&self, change: impl FnOnce(&State) -> std::io::Result<()>) -> Result<()> {
        if !self.is_dry_run
            && let Some(state) = State::lock_if_any(&self.machine)?
        {
            change(&state)?;
        }
        Ok(())
    }
}
