//! What `explain` and `test` decide, and what the real client does.

mod client_decisions;
mod device;
mod differential;
mod explain;
mod installed;
mod patterns;
mod policy_tests;
mod recorded;
