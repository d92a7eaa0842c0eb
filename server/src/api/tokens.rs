use std::fmt;

use jiff::Timestamp;
use policyseal_shared::Group;
use policyseal_shared::wire::Secret;
use serde::{Deserialize, Serialize};

/// GET every [`TokenRecord`]. POST a [`NewToken`]. DELETE `/ID`.
pub const TOKENS: &str = "/v1/tokens";

#[derive(Serialize, Deserialize)]
pub struct NewToken {
    pub group: Group,
    pub lifetime_seconds: Option<u64>,
    pub max_uses: Option<u32>,
    pub note: String,
    pub quiet_seconds: Option<u64>,
    #[serde(default)]
    pub short_lived: bool,
}

#[derive(Serialize, Deserialize)]
pub struct CreatedToken {
    pub secret: Secret,
    pub record: TokenRecord,
}

#[derive(Serialize, Deserialize)]
pub struct TokenRecord {
    pub id: String,
    pub group: Group,
    pub note: String,
    pub created: Timestamp,
    pub created_by: String,
    pub expires: Option<Timestamp>,
    pub max_uses: Option<u64>,
    pub uses: u64,
    pub revoked: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub suspended: bool,
    /// After this long with no check-in, its devices are silent or, if short-lived, age out.
    pub quiet_seconds: u64,
    pub short_lived: bool,
}

impl TokenRecord {
    pub fn state(&self, now: Timestamp) -> TokenState {
        if self.revoked.is_some() {
            TokenState::Revoked
        } else if self.expires.is_some_and(|expires| now >= expires) {
            TokenState::Expired
        } else if self.max_uses.is_some_and(|max| self.uses >= max) {
            TokenState::UsedUp
        } else if self.suspended {
            TokenState::Suspended
        } else {
            TokenState::Valid
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum TokenState {
    Valid,
    Revoked,
    Expired,
    UsedUp,
    Suspended,
}

impl fmt::Display for TokenState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
