//! Whether an intact policy is in force. docs/verdicts.md gives the reason for each finding.

mod bypasses;
mod compare;
mod installs;
mod needs;
mod overrides;
mod precedence;
mod sources;
mod strays;

pub use installs::versions;
pub use needs::lacks;

use self::sources::Kind;
use super::merge::Node;
use super::{ClaudeCode, MCP_SERVERS, SETTINGS};
use crate::Os;
use crate::clients::Client;
use crate::clients::host::{Findings, Host, Signed};
use crate::verdict::{Finding, Verdict};

/// The usual device has no other source of settings. It parses neither the catalogue nor the
/// signed rules.
pub fn find_obstacles(signed: &Signed, findings: &mut Findings) {
    let drop_ins = sources::unsigned_files(signed, findings);
    let settings = signed.read(SETTINGS);
    // Signed settings that are lost from both the directory and the cache are a drift.
    if settings.is_some() == signed.ships(SETTINGS) {
        overrides::check(signed, settings.as_deref(), drop_ins, findings);
    }
    if let Some(settings) = &settings {
        if !signed.ships(MCP_SERVERS) {
            overrides::check_unsigned_servers(settings, findings);
        }
        needs::check(settings, findings);
    }
    strays::check(findings);
}

/// Replaces `files`, the merged managed files, with the managed settings that `user_name` gets on
/// `host`. Returns the path of the source that outranks the files, if one does. `to_origin` takes
/// that path. The error is a source that stops the client, or whose effect cannot be determined.
pub fn apply_stronger_source<O: Clone>(
    host: &dyn Host,
    user_name: &str,
    files: &mut Option<Node<O>>,
    to_origin: impl Fn(&str) -> O,
) -> Result<Option<String>, Finding> {
    let mut findings = Findings::new(host, &[]);
    let mut sources = sources::load_machine_sources(&mut findings);
    let is_fatal = |finding: &Finding| {
        finding.verdict == Verdict::Shadowed
            && matches!(&*finding.code, "broken-source" | "unreadable-source")
    };
    if let Some(finding) = findings.finish().into_iter().find(is_fatal) {
        return Err(finding);
    }
    // A user's own profile comes later, and outranks the device's.
    sources.retain(|it| it.kind != Kind::UserProfile || sources::is_profile_of(it, user_name));
    let Some(source) = sources.pop() else {
        return Ok(None);
    };
    let stronger = Node::new(&source.settings, &to_origin(&source.path));
    *files = Some(match files.as_ref() {
        Some(files) => precedence::combine(files, &stronger, source.kind),
        None => stronger,
    });
    Ok(Some(source.path))
}

/// The path of something in the managed directory.
fn managed(os: Os, relative: &str) -> String {
    format!("{}/{relative}", ClaudeCode.managed_dir(os))
}
