use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::json::{self, Format};
use crate::tuf::{Document, Envelope, Header, Root, Verifier};
use crate::wire::ServerUrl;
use crate::{Digest, Rejection};

/// An organisation's roots from the first on, each signed by the one before.
#[derive(Clone, Debug)]
pub struct RootChain {
    documents: Vec<Document>,
    fingerprint: Digest,
    reach: Arc<Reach>,
    pub(super) verifier: Verifier,
    /// The newest root that retired an online key, or 0.
    pub(super) online_key_since: u64,
    /// The newest root that lowered the floor, or 0.
    floor_since: u64,
}

/// What a root says besides its keys.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reach {
    pub format: Format<1>,
    /// Where the server is, in order of preference.
    pub urls: Vec<ServerUrl>,
    /// PEM certificates that may issue the server's, besides those that the system trusts.
    pub tls_authorities: Vec<String>,
    /// A device that learns of this root takes no release before this one.
    pub lowest_release: u64,
    /// Whether a floor that a thief ran ahead comes down to `lowest_release`. If every root did
    /// that, a server could pocket one as it was handed over, and play it later as a rollback.
    #[serde(default)]
    pub lowers_floor: bool,
}

impl RootChain {
    /// Verifies a whole chain. Without `trust`, the caller must judge the fingerprint itself.
    pub fn verify(documents: &[Document], trust: Option<Digest>) -> Result<Self, Rejection> {
        let empty = || Rejection::malformed("root chain")("it is empty");
        let (first, later) = documents.split_first().ok_or_else(empty)?;
        let envelope = Envelope::parse("root", first)?;
        let fingerprint = envelope.digest();
        Rejection::unless_organisation(trust.unwrap_or(fingerprint), fingerprint)?;

        let verifier = Verifier::new(&envelope)?;
        let offered = verifier.root().header.version;
        if offered != 1 {
            return Err(Rejection::RootOutOfOrder { last: 0, offered });
        }
        let chain = Self {
            documents: vec![first.clone()],
            fingerprint,
            reach: Arc::new(json::versioned("root", &verifier.root().policyseal)?),
            verifier,
            online_key_since: 0,
            floor_since: 0,
        };
        chain.extended(later)
    }

    /// This chain, followed by those of `documents` that are newer.
    pub fn extended(&self, documents: &[Document]) -> Result<Self, Rejection> {
        let mut chain = self.clone();
        let is_held = |(held, offered): &(&Document, &Document)| held.as_str() == offered.as_str();
        let held = self.documents.iter().zip(documents).take_while(is_held);
        for document in documents.iter().skip(held.count()) {
            let envelope = Envelope::parse("root", document)?;
            match envelope.content::<Header>()?.version {
                1 => Rejection::unless_organisation(self.fingerprint, envelope.digest())?,
                known if known <= self.version() => {}
                _ => chain.push(document, &envelope)?,
            }
        }
        Ok(chain)
    }

    fn push(&mut self, document: &Document, envelope: &Envelope) -> Result<(), Rejection> {
        let last = self.root().clone();
        self.verifier.update_root(envelope)?;
        if last.retires_online_key(self.root()) {
            self.online_key_since = self.version();
        }
        self.reach = Arc::new(json::versioned("root", &self.root().policyseal)?);
        if self.reach.lowers_floor {
            self.floor_since = self.version();
        }
        self.documents.push(document.clone());
        Ok(())
    }

    /// The SHA-256 of the first root's signed part. It names the organisation for good.
    pub fn fingerprint(&self) -> Digest {
        self.fingerprint
    }

    /// The newest root.
    pub fn root(&self) -> &Root {
        self.verifier.root()
    }

    pub fn version(&self) -> u64 {
        self.root().header.version
    }

    pub fn reach(&self) -> &Reach {
        &self.reach
    }

    /// Whether a release that was accepted under root `version` still sets the floor.
    pub fn keeps_floor_of(&self, version: u64) -> bool {
        self.floor_since <= version
    }

    pub fn documents(&self) -> &[Document] {
        &self.documents
    }

    /// The roots that someone who has `version` lacks.
    pub fn after(&self, version: u64) -> &[Document] {
        let start = usize::try_from(version).unwrap_or(usize::MAX);
        self.documents.get(start..).unwrap_or_default()
    }
}
