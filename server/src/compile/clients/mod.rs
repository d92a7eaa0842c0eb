//! What the compiler must know of each client's files.

mod claude_code;
mod codex;
mod freecode;
mod gemini;
mod outline;
mod pw_code;

use policyseal_shared::BundlePath;
use policyseal_shared::clients::Client;
use serde_json::Value;

use super::managed_dir::Reader;
use super::{Finding, Json};

/// The client whose files lie at the top of a layer. Those of the others are in `clients/NAME/`.
pub const PRIMARY: &dyn Dialect = &claude_code::Files;
pub const ALL: &[&dyn Dialect] = &[
    PRIMARY,
    &codex::FILES,
    &gemini::FILES,
    &freecode::FILES,
    &pw_code::FILES,
];

pub trait Dialect: Sync {
    fn client(&self) -> &'static dyn Client;

    /// What becomes of a source file, given its path from the client's folder in a layer.
    fn place(&self, relative: &str) -> Place;

    /// Finds fault with the set of files that one layer ships, given by bundle path and source.
    fn check_layout(&self, files: &[(&BundlePath, &str)], findings: &mut Vec<Finding>);

    /// Lays a document over an earlier one of the same path.
    fn merge(&self, earlier: &mut Json, later: &Json);

    /// How the list under `keys` bears on what users may do.
    fn list(&self, keys: &[&str]) -> List;

    /// What reads the text under `keys`, which stands in the object `owner`.
    fn reader(&self, keys: &[&str], owner: &Json, text: &str) -> Reader;

    /// What a difference between two releases means.
    fn judge(&self, edit: &Edit<'_>) -> Judgement;

    /// For each entry taken out of the list under `keys`, whether `later` still does its work.
    fn are_covered(&self, _keys: &[&str], removed: &[&Value], _later: Option<&Value>) -> Vec<bool> {
        vec![false; removed.len()]
    }

    /// Whether the entries that both lists have mean something else in their new order.
    fn order_matters(&self, _keys: &[&str], _lists: [Option<&Value>; 2]) -> bool {
        false
    }
}

/// A difference between two versions of a document.
pub struct Edit<'a> {
    /// Its path below the managed directory.
    pub file: &'a str,
    /// The earlier and the later one, whole.
    pub documents: [Option<&'a Value>; 2],
    /// Empty for the document itself.
    pub keys: &'a [&'a str],
    pub before: Option<&'a Value>,
    pub after: Option<&'a Value>,
    /// The value is one entry of the list under `keys`.
    pub is_item: bool,
}

pub struct Judgement {
    pub loosens: bool,
    /// A consequence that is easy to miss.
    pub effect: Option<&'static str>,
}

pub enum Place {
    /// Goes to this path below the client's managed directory.
    Shipped(String, Role),
    /// Looks meant to be shipped, but the client would not load it.
    Misplaced {
        /// The file, or the folder that is at fault.
        culprit: String,
        fix: String,
    },
    /// Belongs to a plugin or a marketplace, which policyseal does not ship.
    Plugin {
        /// The directory to report.
        root: String,
        /// `root` is a directory such as `.claude/agents`, whose Markdown files ship all the same.
        is_content: bool,
    },
    Ignored,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Parsed, and merged with those of earlier layers.
    Document,
    /// Has its imports inlined, and is joined to those of earlier layers.
    Instructions,
    /// Has its imports inlined, and takes the place of an earlier layer's.
    Rule,
    /// Executable, whatever it holds.
    Program,
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum List {
    /// Nothing but its items is permitted.
    Exhaustive,
    /// Each item permits something.
    Permits,
    /// Each item forbids something, or the list has no such sense.
    Other,
    /// A later list or object takes the place of an earlier one.
    Replaced,
    /// A later list takes the place of an earlier one, while an object merges key by key.
    Overridden,
}

pub fn named(name: &str) -> Option<&'static dyn Dialect> {
    let is_named = |dialect: &&dyn Dialect| dialect.client().name().eq_ignore_ascii_case(name);
    ALL.iter().copied().find(is_named)
}

pub fn of(path: &BundlePath) -> &'static dyn Dialect {
    named(path.client().name()).unwrap_or(PRIMARY)
}

/// The client other than the primary one that alone has a document called `name`.
pub fn reading(name: &str) -> Option<&'static dyn Dialect> {
    // Countless programs have these.
    let is_common = ["config.toml", "settings.json"].contains(&&*name.to_ascii_lowercase());
    let reads =
        |dialect: &&dyn Dialect| matches!(dialect.place(name), Place::Shipped(_, Role::Document));
    ALL.iter()
        .skip(1)
        .copied()
        .find(reads)
        .filter(|_| !is_common)
}
