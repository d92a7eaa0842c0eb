//! What policyseal adds to TUF, and the only way to a [`Verified`] bundle.
//!
//! A [`RootChain`] vouches for a [`VerifiedRelease`], and an [`Assignment`] picks one bundle of it.

mod assignment;
mod exception;
mod receipt;
mod release;
mod roots;

pub use assignment::{Assignment, Take};
pub use exception::Exception;
pub use receipt::{Receipt, Verified};
pub use release::{
    AuditHead, Fallback, Predecessor, Published, Release, TestResults, VerifiedRelease, target_name,
};
pub use roots::{Reach, RootChain};
