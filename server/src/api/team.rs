use std::fmt;

use jiff::Timestamp;
use policyseal_shared::Digest;
use policyseal_shared::text::printable;
use policyseal_shared::tuf::PublicKey;
use policyseal_shared::wire::Secret;
use serde::{Deserialize, Serialize};

use super::operations::WebhookRecord;
use super::{TokenRecord, Upload};

/// GET every [`UserRecord`]. POST an [`Invite`], for an [`Invitation`]. DELETE with the query of a
/// [`Leaver`], for what is [`LeftBehind`].
pub const USERS: &str = "/v1/users";
/// POST a [`Login`], with an invitation's secret, for the [`User`].
pub const LOGIN: &str = "/v1/login";
/// GET every [`OpenProposal`]. POST one's [`Upload`] with more signatures. DELETE `/ID`.
pub const PROPOSALS: &str = "/v1/proposals";
/// POST for new [`ServerKeys`]. They are used once a root lists them.
pub const SERVER_KEYS: &str = "/v1/server-keys";
/// POST to have the online key sign the release in force again.
pub const RENEWALS: &str = "/v1/renewals";

/// The actor in the audit log for what no user does.
pub const THE_SERVER: &str = "the server";

pub const NO_SUCH_PROPOSAL: &str = "no such proposal is open: it has landed, was withdrawn, or another change landed first; `policyseal proposals` lists the open ones";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Everything, including people and keys
    Admin,
    /// Publishes releases, and does what an operator does
    Publisher,
    /// Runs rollouts, tokens and devices
    Operator,
    /// Reads
    Auditor,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct User {
    pub name: String,
    pub role: Role,
}

#[derive(Serialize, Deserialize)]
pub struct UserRecord {
    pub name: String,
    pub role: Role,
    pub created: Timestamp,
    pub invited_by: Option<String>,
    pub logged_in: bool,
    /// Of an invitation that has not been used.
    pub invitation_expires: Option<Timestamp>,
    /// Of the credential, and of the invitation.
    #[serde(default)]
    pub suspended: bool,
    #[serde(default)]
    pub invitation_suspended: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Invite {
    pub user: User,
    pub lifetime_seconds: u64,
    /// The user may exist. Their credential then works until the invitation is used.
    pub again: bool,
    pub reason: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Invitation {
    pub secret: Secret,
    pub expires: Timestamp,
    /// If the invitation lowered the user's role.
    pub demotion: Option<LeftBehind>,
}

/// Safe to repeat: the same credential uses the invitation once.
#[derive(Serialize, Deserialize)]
pub struct Login {
    /// The hash of the secret that the user will present.
    pub credential: Digest,
    /// The hash of the one that it overwrites in the profile, which must not be someone else's.
    pub replaces: Option<Digest>,
}

#[derive(Serialize, Deserialize)]
pub struct Leaver {
    pub name: String,
    /// Even if no root can be signed without their key.
    #[serde(default)]
    pub force: bool,
    pub reason: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LeftBehind {
    /// Those that they created, now suspended. MDM scripts may depend on them.
    pub tokens: Vec<TokenRecord>,
    /// Those that they added, now suspended.
    pub webhooks: Vec<WebhookRecord>,
    /// The users whom they invited, and who have logged in.
    pub invited_users: Vec<String>,
    /// The people whose unused invitations from them are cancelled.
    pub cancelled_invitations: Vec<String>,
    pub withdrawn_proposals: Vec<String>,
}

/// All but the signed documents in it is the server's word.
#[derive(Serialize, Deserialize)]
pub struct OpenProposal {
    pub id: String,
    pub created: Timestamp,
    pub created_by: String,
    pub upload: Upload,
}

#[derive(Serialize, Deserialize)]
pub struct ServerKeys {
    pub online: PublicKey,
    pub tls_authority: String,
}

/// As much of a reason as an audit entry stores.
pub fn clip_reason(reason: &str) -> String {
    reason.chars().take(1_000).collect()
}

/// The name of a user, or of a key's holder.
pub fn person_name(name: &str) -> Result<String, &'static str> {
    // A page shows a run of spaces as one.
    let words = Vec::from_iter(name.split_whitespace()).join(" ");
    if words.eq_ignore_ascii_case(THE_SERVER) {
        return Err("the audit log keeps that name for the server itself; choose another");
    }
    let is_plain = name.trim() == name && printable(name) == name && !name.starts_with('-');
    match is_plain && (1..=128).contains(&name.len()) {
        true => Ok(name.into()),
        false => Err("a name has 1 to 128 printable characters, such as an email address"),
    }
}

impl Role {
    /// Each role includes the rights of those that are declared after it.
    pub fn is_below(self, other: Self) -> bool {
        self as u8 > other as u8
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
