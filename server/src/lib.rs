//! `policyseal`: the administrator's commands, and the server that devices talk to.

#![forbid(unsafe_code)]

pub mod admin;
pub mod api;
pub mod baseline;
pub mod bundles;
pub mod checks;
mod commands;
pub mod compile;
pub mod diff;
pub mod evidence;
mod expiry;
mod files;
pub mod html;
mod output;
pub mod sandbox;
pub mod service;
pub mod signing;
pub mod spreadsheet;
pub mod store;
mod time;

pub use commands::{command, main};
