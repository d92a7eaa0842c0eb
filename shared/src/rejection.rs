use std::fmt::Display;

use jiff::Timestamp;

use crate::manifest::ManifestError;
use crate::{Digest, Group, Os};

/// Why something that should be signed is not believed. Whatever was accepted before still stands.
#[derive(Debug, thiserror::Error)]
pub enum Rejection {
    #[error("the {name} is malformed: {why}")]
    Malformed { name: &'static str, why: String },
    #[error("the {name} has format {format}, which this version does not know; upgrade it")]
    UnknownFormat { name: &'static str, format: u64 },
    #[error(
        "the {name} has {valid} valid signature(s) and needs {needed}: it was altered, or signed by a key that the root does not list; {INVESTIGATE}"
    )]
    Unsigned {
        name: &'static str,
        valid: u64,
        needed: u64,
    },
    #[error(
        "the {name} expired at {expired}, and this machine's clock says {now:.0}; if the clock is right, an administrator must renew it"
    )]
    Expired {
        name: &'static str,
        expired: Timestamp,
        now: Timestamp,
    },
    #[error("root {offered} cannot follow root {last}; {INVESTIGATE}")]
    RootOutOfOrder { last: u64, offered: u64 },
    #[error(
        "{name} version {offered} is older than version {last}, which was accepted before; {REPLAYED}"
    )]
    Rollback {
        name: &'static str,
        last: u64,
        offered: u64,
    },
    #[error("release {offered} is older than release {floor}, the lowest acceptable; {REPLAYED}")]
    BelowFloor { floor: u64, offered: u64 },
    #[error("this is not the release {0} that was accepted before; {REPLAYED}")]
    Forked(u64),
    #[error("the {0} was made under root {1}, which was withheld; {INVESTIGATE}")]
    RootWithheld(&'static str, u64),
    #[error(
        "the {0} does not match the metadata around it: it was altered, or comes from another release; {INVESTIGATE}"
    )]
    Mixed(&'static str),
    #[error(
        "it belongs to the organisation {found}, and not to {expected}; check the fingerprint, and the server's address or the bundle"
    )]
    OtherOrganisation { expected: Digest, found: Digest },
    #[error("the {0} is for another device; {INVESTIGATE}")]
    OtherDevice(&'static str),
    #[error(
        "release {release} has no bundle for the group {group} on {os}; publish one, or move the device to another group"
    )]
    NoBundle { release: u64, group: Group, os: Os },
    #[error("the manifest is signed, but cannot be installed")]
    Manifest(#[from] ManifestError),
    #[error("the file with SHA-256 {0} was altered, or is not part of this release; {INVESTIGATE}")]
    File(Digest),
}

const INVESTIGATE: &str = "have an administrator check the server and any proxy in front of it";
const REPLAYED: &str =
    "it is a replay or comes from a restored backup, and publishing a newer release resolves it";

impl Rejection {
    pub fn malformed<Why: Display>(name: &'static str) -> impl Fn(Why) -> Self {
        move |why| Self::Malformed {
            name,
            why: why.to_string(),
        }
    }

    pub(crate) fn unless_onward(name: &'static str, last: u64, offered: u64) -> Result<(), Self> {
        if offered < last {
            return Err(Self::Rollback {
                name,
                last,
                offered,
            });
        }
        Ok(())
    }

    pub fn unless_organisation(expected: Digest, found: Digest) -> Result<(), Self> {
        if found != expected {
            return Err(Self::OtherOrganisation { expected, found });
        }
        Ok(())
    }
}
