//! Runs the two programs as their users do, each test in folders of its own.

#![forbid(unsafe_code)]

mod clock;
mod database;
mod device;
mod folder;
pub mod forge;
mod history;
pub mod impostor;
mod nginx;
mod organisation;
mod program;
pub mod puppet;
mod real_client;

pub use clock::Clock;
pub use database::Database;
pub use device::Device;
pub use folder::Folder;
pub use history::{History, Identity};
pub use nginx::ReverseProxy;
pub use organisation::{DENY_CURL, Organisation, POLICY, free_port};
pub use program::{Outcome, Program, seeds, wait_until};
pub use real_client::{claude, real_client};
