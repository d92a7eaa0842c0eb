//! What people sign, and the rules for it. A signer and the server apply the same ones, with no I/O.

mod charter;
mod groups;
mod proposal;

pub use charter::{Charter, KeyRole, Keyholders, short_id};
pub use groups::{check_groups, check_stageable};
pub use proposal::{Flaw, NextRelease, Proposal, Quorum, Step};
