//! A change on its way to being in force: a root, a release or both, and the signatures so far.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use policyseal_shared::exit::Refusal;
use policyseal_shared::trust::{Predecessor, Release, RootChain, VerifiedRelease, target_name};
use policyseal_shared::tuf::{Document, Envelope, Header, PublicKey, Role, Targets};
use policyseal_shared::{Digest, Rejection};
use serde::Serialize;

use super::{Charter, KeyRole, Keyholders};
use crate::api::Upload;
use crate::time::{self, DAY, RELEASE_LIFETIME, ROOT_LIFETIME};

/// Its documents are always written here, from parsed content. So the fields are all that is signed.
pub struct Proposal {
    /// The roots that it builds on.
    pub roots: RootChain,
    /// The newest of those.
    pub before: Charter,
    /// The root that is in force once it lands, new or not.
    pub after: Charter,
    pub root: Option<Envelope>,
    /// None only for a new root before the first release.
    pub release: Option<NextRelease>,
}

pub struct NextRelease {
    pub release: Release,
    pub header: Header,
    pub manifest_lengths: BTreeMap<Digest, u64>,
    pub envelope: Envelope,
}

/// What a proposal does to the release in force.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    /// Nothing: there is none yet, or it is signed again as it is.
    Keep,
    Follow,
    /// Follows it with a gap, for numbers that a restored server has lost.
    Jump,
    /// Follows an earlier one, and brings down a floor that a thief ran ahead.
    Disown,
}

/// One threshold that a proposal must meet.
#[derive(Clone, Serialize)]
pub struct Quorum {
    pub role: KeyRole,
    /// A root is signed by the keys that it replaces, too.
    pub is_outgoing: bool,
    pub threshold: u64,
    pub signed: Vec<String>,
    pub unsigned: Vec<String>,
}

#[derive(Debug)]
pub enum Flaw {
    Superseded(&'static str),
    Invalid(String),
}

impl NextRelease {
    pub fn new(
        release: Release,
        header: Header,
        length_of: impl Fn(Digest) -> Option<u64>,
    ) -> Result<Self, Flaw> {
        let lengths = release.manifests().into_iter();
        let lengths = lengths.map(|manifest| Some((manifest, length_of(manifest)?)));
        let lengths: Option<BTreeMap<_, _>> = lengths.collect();
        let lengths = lengths.ok_or_else(|| Flaw::invalid("the release lacks a manifest"))?;
        Ok(Self {
            envelope: release.to_targets(header.clone(), |it| lengths.get(&it).copied())?,
            manifest_lengths: lengths,
            header,
            release,
        })
    }

    /// `live` as it is, for another year, under the root `root`.
    pub fn again(live: &VerifiedRelease, root: u64) -> Result<Self, Flaw> {
        let version = live.header().version.saturating_add(1);
        let header = Header::new(version, time::after(time::now(), RELEASE_LIFETIME));
        Self::new(signed_again(live, root), header, |it| {
            live.manifest_length(it)
        })
    }
}

impl Proposal {
    /// With no signature yet.
    pub fn new(
        roots: RootChain,
        charter: Option<Charter>,
        release: Option<NextRelease>,
    ) -> Result<Self, Flaw> {
        let before = Charter::of(roots.root())?;
        charter.as_ref().map(Charter::check).transpose()?;
        Ok(Self {
            root: charter.as_ref().map(Charter::to_envelope).transpose()?,
            after: charter.unwrap_or_else(|| before.clone()),
            roots,
            before,
            release,
        })
    }

    /// Reads what someone else has written. It must be signed by a key that `roots` vouch for.
    pub fn parse(roots: &RootChain, upload: &Upload, now: Timestamp) -> Result<Self, Flaw> {
        let lost = upload.recovery.as_ref().map_or(&[][..], |it| &it.roots);
        let open = |role: Role, document: &Option<Document>| {
            let parsed = document.as_ref().map(|it| Envelope::parse(role.name(), it));
            parsed.transpose()
        };
        let root = open(Role::Root, &upload.root)?;
        let targets = open(Role::Targets, &upload.targets)?;

        let charter = root.as_ref().map(|root| Charter::of(&root.content()?));
        let release = targets.as_ref().map(|envelope| {
            let targets: Targets = envelope.content()?;
            let header = Header::new(targets.header.version, targets.header.expires);
            let length_of = |it| Some(targets.targets.get(&target_name(it))?.length);
            NextRelease::new(Release::of_targets(&targets)?, header, length_of)
        });
        let (charter, release) = (charter.transpose()?, release.transpose()?);
        let mut proposal = Self::new(roots.extended(lost)?, charter, release)?;

        let mut pairs = proposal.envelopes().zip(root.iter().chain(&targets));
        if pairs.any(|(ours, theirs)| ours.canonical() != theirs.canonical()) {
            return Err(Flaw::invalid(
                "it holds something that this version cannot show to those who sign it; use the same version of policyseal everywhere",
            ));
        }
        drop(pairs);
        proposal.take_signatures(root.as_ref(), targets.as_ref());
        proposal.check_origin()?;
        proposal.check_expiry(now)?;
        Ok(proposal)
    }

    /// Names what is signed, whoever has signed it so far.
    pub fn id(&self) -> String {
        let digests = Vec::from_iter(self.envelopes().flat_map(|it| it.digest().0));
        format!("{:.16}", Digest::of(digests))
    }

    /// The compare-and-swap, and the rules for what may follow `live`.
    pub fn step(&self, live: Option<&VerifiedRelease>) -> Result<Step, Flaw> {
        let overtaken = Flaw::Superseded(
            "another release landed first; look at it with `policyseal releases`, then try again",
        );
        let Some(NextRelease {
            release, header, ..
        }) = &self.release
        else {
            let keeps_floor = self.after.lowest_release == self.before.lowest_release;
            return match (live, &self.root) {
                (Some(_), _) => Err(overtaken),
                (None, Some(_)) if keeps_floor && !self.after.lowers_floor => Ok(Step::Keep),
                (None, _) => Err(Flaw::invalid("it holds no release")),
            };
        };
        if self.root.is_some() && self.after.lowest_release != release.number {
            return Err(Flaw::invalid(
                "a new root must name the release that lands with it as the lowest",
            ));
        }
        if i64::try_from(release.number.max(header.version)).is_err() {
            return Err(Flaw::invalid(
                "the release's number is too large; if a thief ran it ahead, see `policyseal keys rotate --disown-after`",
            ));
        }

        let last = live.map_or((0, 0), |it| (it.release().number, it.header().version));
        let next = (last.0.saturating_add(1), last.1.saturating_add(1));
        let step = if self.root.is_some() && self.after.lowers_floor {
            let starts_clean = self.after.online != self.before.online
                && release.fallback.is_none()
                && release
                    .predecessor
                    .is_some_and(|it| it.number < release.number);
            if !starts_clean {
                return Err(Flaw::invalid(
                    "a root that lowers the floor needs a new online key, and a release with no fallback",
                ));
            }
            Step::Disown
        } else if live.is_some_and(|live| signed_again(live, release.root) == *release) {
            return (header.version == next.1)
                .then_some(Step::Keep)
                .ok_or(overtaken);
        } else if release.predecessor != live.map(Predecessor::of)
            || release.number < next.0
            || header.version < next.1
        {
            return Err(overtaken);
        } else if (release.number, header.version) == next {
            Step::Follow
        } else {
            Step::Jump
        };
        self.check_new(release, live)?;
        Ok(step)
    }

    /// Adds the signatures that `sign` makes with `key`, where they count and are not there yet.
    /// Returns whether there was such a place.
    pub fn sign<E>(
        &mut self,
        role: KeyRole,
        key: &PublicKey,
        sign: impl FnOnce(&[u8]) -> Result<Vec<u8>, E>,
    ) -> Result<bool, E> {
        if !self.awaits(role, key) {
            return Ok(false);
        }
        if let Some(envelope) = self.envelope_mut(role) {
            let signature = sign(envelope.canonical())?;
            envelope.add_signature(key, &signature);
        }
        Ok(true)
    }

    /// Whether a signature by `key` would be a new one that counts.
    pub fn awaits(&self, role: KeyRole, key: &PublicKey) -> bool {
        let is_unsigned = |envelope: &Envelope| !envelope.is_signed_by(&key.id(), key);
        self.keys_for(role).contains(key) && self.envelope(role).is_some_and(is_unsigned)
    }

    /// Takes in the signatures that count from another copy of this proposal.
    pub fn merge(&mut self, other: &Self) {
        self.take_signatures(
            other.envelope(KeyRole::Root),
            other.envelope(KeyRole::Release),
        );
    }

    pub fn quorums(&self) -> Vec<Quorum> {
        let quorum = |role, is_outgoing, holders: &Keyholders| {
            let signed = holders.signers(self.envelope(role)?);
            let unsigned = holders.keys.keys().filter(|it| !signed.contains(it));
            Some(Quorum {
                role,
                is_outgoing,
                threshold: holders.threshold.get(),
                unsigned: unsigned.cloned().collect(),
                signed,
            })
        };
        let (old, new) = (&self.before.root, &self.after.root);
        let is_replaced = (&old.keys, old.threshold) != (&new.keys, new.threshold);
        let quorums = [
            quorum(KeyRole::Root, true, old).filter(|_| is_replaced),
            quorum(KeyRole::Root, false, new),
            quorum(KeyRole::Release, false, &self.after.release),
        ];
        quorums.into_iter().flatten().collect()
    }

    pub fn is_complete(&self) -> bool {
        self.quorums().iter().all(|quorum| quorum.lacks() == 0)
    }

    /// The root and the targets, as an [`Upload`] holds them.
    pub fn documents(&self) -> [Option<Document>; 2] {
        KeyRole::ALL.map(|role| self.envelope(role).map(Envelope::to_document))
    }

    /// Otherwise a server could write a proposal of its own, for people to sign.
    fn check_origin(&self) -> Result<(), Flaw> {
        let unsigned = |name| Rejection::Unsigned {
            name,
            valid: 0,
            needed: 1,
        };
        let root_changed = Flaw::Superseded("the keys have changed meanwhile; try again");
        if let Some(root) = &self.root {
            if self.before.version.checked_add(1) != Some(self.after.version) {
                return Err(root_changed);
            } else if self.before.root.signers(root).is_empty() {
                return Err(unsigned("root").into());
            }
        }
        if let Some(NextRelease {
            release, envelope, ..
        }) = &self.release
        {
            if release.root != self.after.version {
                return Err(root_changed);
            } else if release.organisation != self.roots.fingerprint() {
                return Err(Flaw::invalid("the release is for another organisation"));
            } else if self.root.is_none() && self.after.release.signers(envelope).is_empty() {
                return Err(unsigned("release").into());
            }
        }
        Ok(())
    }

    fn check_expiry(&self, now: Timestamp) -> Result<(), Flaw> {
        let check = |name, expired: Timestamp, lifetime: SignedDuration| {
            if expired <= now {
                return Err(Rejection::Expired { name, expired, now }.into());
            } else if expired > time::after(now, lifetime + DAY) {
                return Err(Flaw::Invalid(format!(
                    "the {name} would last until {}, which is too long; check the clocks",
                    time::show(expired),
                )));
            }
            Ok(())
        };
        check("root", self.after.expires, ROOT_LIFETIME)?;
        let mut release = self.release.iter();
        release.try_for_each(|next| check("release", next.header.expires, RELEASE_LIFETIME))
    }

    fn check_new(&self, release: &Release, live: Option<&VerifiedRelease>) -> Result<(), Flaw> {
        let signers = self
            .envelope(KeyRole::Release)
            .map(|it| self.after.release.signers(it));
        if !signers.is_some_and(|it| it.contains(&release.author)) || release.first_signed.is_some()
        {
            return Err(Flaw::invalid(
                "the release names someone else as its author than a holder who has signed it",
            ));
        }
        // A fallback is policy too, and no diff shows it.
        let live = live.map(VerifiedRelease::release);
        let is_known = release.fallback.as_ref().is_none_or(|fallback| {
            live.is_some_and(|live| {
                *fallback == live.into() || live.fallback.as_ref() == Some(fallback)
            })
        });
        let unknown =
            "the release's fallback is neither the release in force nor that one's fallback";
        is_known.then_some(()).ok_or_else(|| Flaw::invalid(unknown))
    }

    fn take_signatures(&mut self, root: Option<&Envelope>, targets: Option<&Envelope>) {
        for (role, theirs) in KeyRole::ALL.into_iter().zip([root, targets]) {
            let keys = self.keys_for(role);
            let Some((ours, theirs)) = self.envelope_mut(role).zip(theirs) else {
                continue;
            };
            for key in keys {
                if let Some(signature) = theirs.signature_by(&key.id(), &key) {
                    ours.add_signature(&key, &signature);
                }
            }
        }
    }

    fn keys_for(&self, role: KeyRole) -> Vec<PublicKey> {
        let outgoing = self
            .before
            .root
            .keys
            .values()
            .filter(|_| role == KeyRole::Root);
        let keys = self.after.holders(role).keys.values().chain(outgoing);
        keys.cloned().collect()
    }

    fn envelopes(&self) -> impl Iterator<Item = &Envelope> {
        KeyRole::ALL
            .into_iter()
            .filter_map(|role| self.envelope(role))
    }

    fn envelope(&self, role: KeyRole) -> Option<&Envelope> {
        match role {
            KeyRole::Root => self.root.as_ref(),
            KeyRole::Release => self.release.as_ref().map(|next| &next.envelope),
        }
    }

    fn envelope_mut(&mut self, role: KeyRole) -> Option<&mut Envelope> {
        match role {
            KeyRole::Root => self.root.as_mut(),
            KeyRole::Release => self.release.as_mut().map(|next| &mut next.envelope),
        }
    }
}

fn signed_again(live: &VerifiedRelease, root: u64) -> Release {
    let first_signed = live.release().first_signed;
    Release {
        root,
        first_signed: first_signed.or(Some(live.published().targets.digest())),
        ..live.release().clone()
    }
}

impl Quorum {
    /// How many more signatures it needs.
    pub fn lacks(&self) -> u64 {
        self.threshold.saturating_sub(self.signed.len() as u64)
    }
}

impl Flaw {
    pub fn invalid(why: &str) -> Self {
        Self::Invalid(why.into())
    }
}

impl From<Rejection> for Flaw {
    fn from(rejection: Rejection) -> Self {
        Self::Invalid(rejection.to_string())
    }
}

impl From<Flaw> for Refusal {
    fn from(flaw: Flaw) -> Self {
        match flaw {
            Flaw::Superseded(why) => Self(why.into()),
            Flaw::Invalid(why) => Self(why),
        }
    }
}
