//! What the administrator's commands and the server say to each other.

mod access;
mod audit;
mod console;
mod devices;
pub mod operations;
mod releases;
mod rollouts;
mod team;
mod tokens;

pub use access::*;
pub use audit::*;
pub use console::*;
pub use devices::*;
pub use releases::*;
pub use rollouts::*;
pub use team::*;
pub use tokens::*;
