//! Evidence for auditors: one zip of signed records, and of the tables and the report made from them.
//!
//! The server sends the [`records`] and seals them. One pass, `examine`, checks them and derives every
//! other file. [`export`] keeps what that pass writes, and [`verify`] compares it with what the zip
//! holds, so the two cannot disagree about a table.

mod archive;
mod chain;
mod examine;
mod export;
mod findings;
mod format1;
pub mod inventory;
pub mod records;
mod report;
mod since;
mod verify;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

pub use self::export::export;
pub use self::findings::{Fault, Finding};
use self::records::Seal;
pub use self::verify::{verify, verify_since};

/// Is told what is being done, how much of that is done, and how much there is.
pub type Progress<'a> = &'a dyn Fn(&'static str, u64, u64);

/// What a zip of evidence holds, and what is wrong with it.
#[derive(Serialize)]
pub struct Outcome {
    /// None if the seal itself does not verify.
    pub seal: Option<Seal>,
    /// The lines of each file of records, and the rows of each table.
    pub rows: BTreeMap<String, u64>,
    /// The last entry of the log that a publisher's signature covers.
    pub vouched_through: u64,
    /// The time before which the server has pruned the devices' history, if it has.
    pub history_start: Option<Timestamp>,
    pub findings: Vec<Finding>,
    /// Findings past the first hundred.
    pub unlisted: u64,
    /// What could not be checked, or cannot be known.
    pub warnings: Vec<String>,
}

impl Outcome {
    pub fn is_sound(&self) -> bool {
        self.findings.is_empty()
    }
}
