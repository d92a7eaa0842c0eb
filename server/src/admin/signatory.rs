//! Signs a proposal with the keys on this machine, and hands it to the server.

use std::path::PathBuf;

use anyhow::{Context, Result};
use policyseal_shared::exit::Refusal;
use policyseal_shared::text::{count, printable};
use policyseal_shared::tuf::PublicKey;
use policyseal_shared::wire::{parcel_blob_head, parcel_head};
use policyseal_shared::{Digest, refuse};
use serde::Serialize;

use super::Session;
use super::keyring::Keyring;
use super::signer::PassphraseSource;
use crate::api::{self, Plan, Submitted, Upload};
use crate::output::{self, DOUBTFUL};
use crate::signing::{Charter, KeyRole, Proposal, Quorum};

#[derive(Clone, Default, clap::Args)]
pub struct RootKey {
    /// Your root key, if it is needed and you have put it away [default: in the profile]
    #[arg(long, value_name = "FILE", env = "POLICYSEAL_ROOT_KEY")]
    pub root_key: Option<PathBuf>,
    #[command(flatten)]
    pub passphrase: PassphraseSource,
}

pub struct Signatory {
    root: Keyring,
    release: Keyring,
    passphrase: PassphraseSource,
    /// Why the root changes, for the audit log.
    pub reason: Option<String>,
}

/// How a signed proposal gets to the server.
pub enum Delivery<'a> {
    New {
        rollout: Plan,
        /// Those that the server lacks.
        files: Vec<(Digest, &'a [u8])>,
    },
    /// As more signatures on one that it has.
    Approval(Upload),
}

/// A proposal that waits for more signatures.
#[derive(Serialize)]
pub struct Pending {
    pub proposal: String,
    pub awaiting: Vec<Quorum>,
}

impl Signatory {
    pub fn of(session: &Session, root_key: &RootKey) -> Result<Self> {
        let file = root_key.root_key.as_deref();
        let mut signatory = Self {
            root: session.profile.keyring(KeyRole::Root, file)?,
            release: session.profile.keyring(KeyRole::Release, None)?,
            passphrase: root_key.passphrase.clone(),
            reason: None,
        };
        if file.is_some() || session.lacks_server_keys() {
            signatory.identify_root_keys()?;
        }
        Ok(signatory)
    }

    pub fn identify_root_keys(&mut self) -> Result<()> {
        self.root.identify_keys(&self.passphrase)
    }

    /// Decrypts the root key that `charter` lists.
    pub fn unlock_root_key(&self, charter: &Charter) -> Result<()> {
        let is_listed = |key: &PublicKey| charter.root.holder_of(key).is_some();
        self.root.unlock_keys(&self.passphrase, is_listed)
    }

    pub fn keyring(&self, role: KeyRole) -> &Keyring {
        match role {
            KeyRole::Root => &self.root,
            KeyRole::Release => &self.release,
        }
    }

    pub fn keyring_mut(&mut self, role: KeyRole) -> &mut Keyring {
        match role {
            KeyRole::Root => &mut self.root,
            KeyRole::Release => &mut self.release,
        }
    }

    /// The name under which `charter` lists a key of this machine's. Refuses if there is none.
    pub fn holder(&self, role: KeyRole, charter: &Charter) -> Result<String> {
        let keyring = self.keyring(role);
        if let Some((holder, _)) = keyring.listed(charter.holders(role)) {
            return Ok(holder.into());
        }
        let place = keyring.place();
        match (role, keyring.signers().next()) {
            (KeyRole::Root, None) => refuse!(
                "this needs a root key, and there is none at {place}; name yours with --root-key FILE"
            ),
            (KeyRole::Release, None) => refuse!(
                "there is no release key at {place}, so this profile cannot sign; `policyseal keys new release` makes one"
            ),
            (_, Some(key)) => refuse!(
                "the root does not list {place} as a {role} key; an admin can add it with `policyseal keys add {role} NAME {}`",
                super::review::public_text(key.public()),
            ),
        }
    }

    /// Whether a key here could add a signature that counts.
    pub fn can_add_to(&self, proposal: &Proposal) -> bool {
        KeyRole::ALL.into_iter().any(|role| {
            self.keyring(role)
                .signers()
                .any(|it| proposal.awaits(role, it.public()))
        })
    }

    /// Returns `None` if the proposal has landed.
    pub fn submit(
        &mut self,
        session: &mut Session,
        mut proposal: Proposal,
        delivery: Delivery,
    ) -> Result<Option<Pending>> {
        for role in KeyRole::ALL {
            let keyring = self.keyring(role);
            keyring.unlock_keys(&self.passphrase, |key| proposal.awaits(role, key))?;
            for signer in keyring.signers() {
                proposal.sign(role, signer.public(), |message| signer.sign(message))?;
            }
        }
        proposal
            .step(session.live.as_ref())
            .map_err(Refusal::from)?;
        let submitted = delivery.send(session, &proposal, self.reason.clone())?;
        let Submitted::Landed(published) = submitted else {
            return Ok(Some(Pending::of(&proposal)));
        };

        // The last signatures may be a colleague's, made a moment ago.
        let roots = match proposal.root.is_some() && !proposal.is_complete() {
            true => super::Remote::roots(session.remote.url(), proposal.roots.fingerprint())?,
            false => proposal
                .roots
                .extended(proposal.documents()[0].as_slice())?,
        };
        session
            .land(&proposal, roots, published)
            .context("the server's reply is not to be trusted")?;
        for role in KeyRole::ALL.into_iter().filter(|_| proposal.root.is_some()) {
            if let Err(error) = self.keyring_mut(role).settle(proposal.after.holders(role)) {
                output::warn(&format!("{error:#}"));
            }
        }
        if proposal.after.reach().urls != proposal.before.reach().urls
            || proposal.after.tls_authority != proposal.before.tls_authority
        {
            session.await_certificate();
        }
        Ok(None)
    }
}

impl Delivery<'_> {
    fn send(
        self,
        session: &Session,
        proposal: &Proposal,
        reason: Option<String>,
    ) -> Result<Submitted> {
        let [root, targets] = proposal.documents();
        match self {
            Self::New { rollout, files } => {
                let recovery = session.recovery();
                let upload = Upload {
                    root,
                    targets,
                    rollout,
                    recovery,
                    reason,
                };
                let mut parcel = parcel_head(&upload, files.len());
                parcel.reserve(files.iter().map(|(_, it)| it.len() + 64).sum());
                for (digest, contents) in files {
                    parcel.extend(parcel_blob_head(digest, contents.len()));
                    parcel.extend_from_slice(contents);
                }
                session.remote.post_parcel(api::RELEASES, parcel)
            }
            Self::Approval(upload) => session.remote.post(
                api::PROPOSALS,
                &Upload {
                    root,
                    targets,
                    ..upload
                },
            ),
        }
    }
}

impl Pending {
    pub fn of(proposal: &Proposal) -> Self {
        let mut awaiting = proposal.quorums();
        awaiting.retain(|quorum| quorum.lacks() > 0);
        Self {
            proposal: proposal.id(),
            awaiting,
        }
    }

    /// "1 more release signature (admin or ci)".
    pub fn needs(&self) -> String {
        let need = |it: &Quorum| {
            let outgoing = if it.is_outgoing { "outgoing " } else { "" };
            let noun = format!("more {outgoing}{} signature", it.role);
            let all_must = it.lacks() == it.unsigned.len() as u64;
            let from = it.unsigned.join(if all_must { " and " } else { " or " });
            format!(
                "{} ({})",
                count(it.lacks() as usize, &noun),
                printable(&from)
            )
        };
        Vec::from_iter(self.awaiting.iter().map(need)).join(" and ")
    }

    pub fn text(&self) -> String {
        format!(
            "{DOUBTFUL}Proposed{DOUBTFUL:#}, and not yet in force. It needs {}.\nThey run: policyseal approve {}",
            self.needs(),
            self.proposal,
        )
    }
}
