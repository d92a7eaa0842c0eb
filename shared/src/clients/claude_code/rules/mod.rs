//! Permission rules, and what Claude Code decides for a tool call.
//!
//! The client is closed, so this follows its documentation and what it was seen to do. Each part of
//! a call yields findings, some certain and some only possible. The decision is given when the
//! possible ones would not change it, and is `unknown` otherwise.

mod bash;
mod call;
mod command;
mod cover;
mod decide;
mod domain;
mod explanation;
mod files;
mod finding;
mod flaw;
mod order;
mod path;
mod place;
mod rule;
mod settings;
mod skill;
mod tools;
pub mod wildcard;

pub use call::{BadCall, Call};
pub use cover::Index;
pub use explanation::{Cited, Decision, Explanation};
pub use flaw::Flaw;
pub use order::exempts_more;
pub use place::Place;
pub use rule::{List, Rule, Skipped};
pub use settings::{Mode, Origin, Scope, Settings};
pub use skill::Skill;
