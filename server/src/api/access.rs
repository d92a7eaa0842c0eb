//! Suspended credentials, and the changes that a restored server has lost.

use serde::{Deserialize, Serialize};

use super::Role;

/// GET the [`AccessStatus`]. POST a [`Confirmation`], for what it has [`Confirmed`].
pub const ACCESS: &str = "/v1/access";
/// POST up to [`MAX_LOST_CHANGES`] of [`LostChange`], for a sentence about each that took effect.
pub const ACCESS_REPLAY: &str = "/v1/access/replay";

pub const MAX_LOST_CHANGES: usize = 1_000;

#[derive(Serialize, Deserialize)]
pub struct AccessStatus {
    pub suspended_device_count: u64,
    /// The audit entry of the last restore. The lost server's entries from this number on are lost.
    pub restore_sequence: Option<u64>,
}

#[derive(Default, Serialize, Deserialize, clap::Args)]
#[group(required = true, multiple = true)]
pub struct Confirmation {
    /// Everything that a restore suspended, except what must be confirmed by name
    #[arg(long)]
    pub all: bool,
    /// Every suspended device
    #[arg(long)]
    pub all_devices: bool,
    /// A user's credential and invitation
    #[arg(long = "user", value_name = "NAME")]
    pub users: Vec<String>,
    /// A token, by its id
    #[arg(long = "token", value_name = "ID")]
    pub tokens: Vec<String>,
    /// A webhook, by its id
    #[arg(long = "webhook", value_name = "ID")]
    pub webhooks: Vec<String>,
    /// A device, by its id, host name or serial number
    #[arg(long = "device", value_name = "DEVICE")]
    pub devices: Vec<String>,
}

/// What was suspended before a [`Confirmation`], and works now.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Confirmed {
    pub users: Vec<String>,
    pub invitations: Vec<String>,
    pub tokens: Vec<String>,
    pub webhooks: Vec<String>,
    /// Those that were confirmed by name.
    pub devices: Vec<String>,
    pub device_count: usize,
}

/// An audit entry of the lost server that ended some access. A replay can only take access away.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LostChange {
    pub action: LostAction,
    pub subject: String,
    /// A 0.1.0 server's log does not have it.
    pub role: Option<Role>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum LostAction {
    #[serde(rename = "user.remove")]
    RemoveUser,
    /// It replaced any earlier invitation, and may have changed the role.
    #[serde(rename = "user.invite")]
    InviteUser,
    #[serde(rename = "user.demote")]
    DemoteUser,
    /// It replaced any earlier credential.
    #[serde(rename = "user.login", alias = "user.invalidate")]
    ReplaceCredential,
    #[serde(rename = "token.revoke")]
    RevokeToken,
    /// It enrolled a device, which may have been its last use. The subject is the token's id.
    #[serde(rename = "device.enrol")]
    UseToken,
    #[serde(rename = "device.revoke")]
    RevokeDevice,
    #[serde(rename = "webhook.remove")]
    RemoveWebhook,
    #[serde(rename = "proposal.withdraw")]
    WithdrawProposal,
}
