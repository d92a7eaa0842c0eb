//! People, their keys and their approvals.

mod approval;
mod baseline;
mod keys;
mod moving;
mod passphrases;
mod people;
mod recovery;
mod removal;
mod renewal;
mod roles;
mod signers;
mod support;
mod suspension;
#[cfg(target_os = "linux")]
mod terminal;
mod theft;
