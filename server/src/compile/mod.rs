//! Turns a policy folder into one bundle for each group and system.
//!
//! `folder` lists the files, `inventory` gives each its place, `file` reads it, `bundle` merges a
//! stack of layers, and `pack` makes the bytes and manifests. `policy` runs them in that order, with
//! the checks in between, and `report` says what was found.

mod bundle;
pub mod clients;
mod config;
mod file;
mod finding;
mod folder;
mod imports;
mod inventory;
pub mod json;
mod layer;
pub mod managed_dir;
mod overlap;
mod pack;
mod paste;
mod pins;
mod policy;
mod removal;
pub mod report;
mod source;
mod splice;
mod stronger_source;
mod toml;

use std::path::Path;

pub use bundle::Bundle;
pub use config::Exception;
pub use file::{Content, File};
pub use finding::{Finding, Severity};
pub use folder::BUILD_RECORD;
pub use json::Json;
pub use layer::Layer;
pub use paste::PasteError;
pub use policy::{Compiled, Policy};
pub use report::Report;
pub use source::{Source, Span};
pub use stronger_source::StrongerSource;

/// Checks the folder and, unless that finds an error, makes every bundle.
pub fn compile(folder: &Path) -> anyhow::Result<Compiled> {
    Ok(Policy::read(folder)?.compile(|_| true))
}
