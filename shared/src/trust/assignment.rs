use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::VerifiedRelease;
use crate::json::Format;
use crate::tuf::{Document, Envelope, Role, SecretKey};
use crate::{DeviceId, Digest, Group, Rejection};

const NAME: &str = "assignment";

/// The server's word on which bundle of a release one device gets.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub format: Format<1>,
    pub organisation: Digest,
    /// None in an exported bundle.
    pub device: Option<DeviceId>,
    pub group: Group,
    pub release: u64,
    pub take: Take,
    pub version: u64,
    pub expires: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Take {
    Release,
    Fallback,
}

impl Assignment {
    pub fn sign(&self, online: &SecretKey) -> Result<Document, Rejection> {
        Ok(Envelope::new(NAME, self)?.signed_with(online).to_document())
    }

    pub fn verify(document: &Document, of: &VerifiedRelease) -> Result<Self, Rejection> {
        let envelope = Envelope::parse(NAME, document)?;
        of.roots()
            .root()
            .check_threshold(Role::Timestamp, &envelope)?;
        let assignment: Self = envelope.record()?;
        Rejection::unless_organisation(of.roots().fingerprint(), assignment.organisation)?;
        if assignment.release != of.release().number {
            return Err(Rejection::Mixed(NAME));
        }
        Ok(assignment)
    }
}
