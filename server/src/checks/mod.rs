//! What is wrong with a policy's content. docs/findings.md lists the codes.
//!
//! Each client has a module of its own; what is beside them serves any client.

mod claude_code;
pub(crate) mod codex;
mod commands;
mod freecode;
mod front_matter;
mod gemini;
pub mod loaded;
mod placeholders;
mod policy;
mod process;
mod pw_code;
mod schema;
pub mod secrets;
pub(crate) mod spelling;
mod values;

use policyseal_shared::clients::Client;
use policyseal_shared::clients::claude_code::ClaudeCode;
use policyseal_shared::clients::codex::Codex;
use policyseal_shared::clients::freecode::FreeCode;
use policyseal_shared::clients::gemini::Gemini;
use policyseal_shared::clients::pw_code::PwCode;
use regex::bytes::{Regex, RegexBuilder};

use self::policy::Policy;
pub(crate) use self::values::is_comment;
use crate::compile::{Bundle, Content, File, Finding};

/// Checks one file of a client, as its layers have merged.
type Check = fn(&Policy, &mut Vec<Finding>);

const OTHER_CLIENTS: [(&dyn Client, Check); 4] = [
    (&Codex, codex::check),
    (&Gemini, gemini::check),
    (&FreeCode, freecode::check),
    (&PwCode, pw_code::check),
];

/// Checks what one source file shows by itself.
pub fn file(file: &File, findings: &mut Vec<Finding>) {
    // Of two findings with one code at one position the first is shown, so the specific one leads.
    if file.path.client().name() == ClaudeCode.name() {
        claude_code::file(file, findings);
    }
    match &file.content {
        Content::Document(document) => values::check(document, findings),
        Content::Text => values::check_text(&file.source, findings),
        Content::Bytes(bytes) => values::check_bytes(&file.source, bytes, findings),
    }
    if let Some(document) = file.document_tree() {
        process::check_strings(document, findings);
    }
}

/// Checks what only the merged policy shows. `base` is the default group's bundle for the same
/// systems: it has been checked, so costly work on what the two share is not done again.
pub fn bundle(bundle: &Bundle, base: Option<&Bundle>, findings: &mut Vec<Finding>) {
    claude_code::bundle(bundle, base, findings);
    for (client, check) in OTHER_CLIENTS {
        let mut found = Vec::new();
        for name in policy::files(bundle, client) {
            check(&Policy::new(bundle, base, client, name), &mut found);
        }
        // An exception for one client's key must not lift the finding for another's.
        findings.extend(found.into_iter().map(|finding| {
            let at = format!("{}:{}", client.name(), finding.at);
            finding.at(at)
        }));
    }
}

/// Compiles one of our own patterns, which are ASCII and may be laid out with spaces.
#[expect(clippy::expect_used, reason = "the tests use every pattern")]
fn pattern(text: &str) -> Regex {
    let mut builder = RegexBuilder::new(text);
    let built = builder.unicode(false).ignore_whitespace(true).build();
    built.expect("the pattern is valid")
}

/// `a`, `b` or `c`.
fn alternatives(words: &[impl AsRef<str>]) -> String {
    let quoted: Vec<_> = words
        .iter()
        .map(|w| format!("\"{}\"", w.as_ref()))
        .collect();
    match quoted.split_last() {
        Some((last, others @ [_, ..])) => format!("{} or {last}", others.join(", ")),
        _ => quoted.concat(),
    }
}
