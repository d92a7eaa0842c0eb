//! Secrets and placeholders, in any file of any client.

use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};

use super::{placeholders, secrets};
use crate::compile::{Finding, Json, Source, Span};

/// Keys whose values are for people or the model to read, or are patterns.
const PROSE: &[&str] = &[
    "claudeMd",
    "companyAnnouncements",
    "pluginTrustMessage",
    "prompt",
    "statusMessage",
    "description",
    "justification",
    "denyMessage",
    "developer_instructions",
    "additional_developer_instructions",
    "spinnerTipsOverride",
    "autoMode",
    "vimInsertModeRemaps",
    "footerLinksRegexes",
];

/// Keys that hold variables or headers.
const NAMED_VALUES: &[&str] = &["env", "headers", "options", "oauth"];

/// JSON has no comments, so people write them as keys.
pub fn is_comment(key: &str) -> bool {
    key.starts_with(['_', '#', '/'])
        || key
            .to_lowercase()
            .trim_end_matches('s')
            .ends_with("comment")
}

pub fn check(document: &Json, findings: &mut Vec<Finding>) {
    visit(document, &mut Vec::new(), findings);
}

pub fn check_text(source: &Arc<Source>, findings: &mut Vec<Finding>) {
    for range in secrets::find_certain(&source.text) {
        findings.push(secret(&source.span(range), &source.name));
    }
}

/// A script with no `#!` ships byte for byte, and is as readable as any other.
pub fn check_bytes(source: &Arc<Source>, bytes: &[u8], findings: &mut Vec<Finding>) {
    let is_text = Encoding::for_bom(bytes).is_some() || !bytes.contains(&0);
    if !is_text && str::from_utf8(bytes).is_err() {
        return;
    }
    // `source` has no text, so a finding's line and excerpt need a decoded copy.
    let (text, ..) = UTF_8.decode(bytes);
    if !secrets::find_certain(&text).is_empty() {
        let decoded = Source::new(&source.name, text.replace("\r\n", "\n"));
        check_text(&decoded, findings);
    }
}

fn visit<'a>(node: &'a Json, path: &mut Vec<&'a str>, findings: &mut Vec<Finding>) {
    if let Some(text) = node.as_str() {
        return check_string(node, text, path, findings);
    }
    for (key, member) in node.members() {
        path.push(key);
        visit(member, path, findings);
        path.pop();
    }
    let mut flag = None;
    for item in node.items() {
        match flag.zip(item.as_str()) {
            Some((flag, value)) if secrets::is_credential(flag, value) => {
                findings.push(secret(&item.origin, &path.join(".")));
            }
            _ => visit(item, path, findings),
        }
        flag = item.as_str().filter(|text| text.starts_with("--"));
    }
}

fn check_string(node: &Json, text: &str, path: &[&str], findings: &mut Vec<Finding>) {
    let is_credential = match path {
        [.., parent, name] if NAMED_VALUES.contains(parent) => {
            let mut pairs = text
                .split([',', '\n'])
                .filter_map(|pair| pair.split_once(['=', ':']));
            secrets::is_credential(name, text)
                || name.ends_with("_HEADERS")
                    && pairs.any(|(name, value)| secrets::is_credential(name.trim(), value.trim()))
        }
        // One word of a command.
        [.., "pattern", "token"] => false,
        [.., name] => {
            !is_comment(name) && secrets::is_credential(name, text) && !text.contains(' ')
        }
        [] => false,
    };
    if is_credential || !secrets::find_certain(text).is_empty() {
        findings.push(secret(&node.origin, &path.join(".")));
    } else if let Some(found) = placeholders::find(text)
        && !path
            .iter()
            .any(|key| PROSE.contains(key) || is_comment(key))
    {
        let at = path.join(".");
        let message = format!("`{at}` still holds the placeholder {found}.");
        let effect = match path {
            ["forceLoginOrgUUID"] => "No organisation has that identifier, so nobody can log in.",
            _ => "The client uses the text as it stands.",
        };
        let finding = Finding::error("placeholder", &node.origin, message).effect(effect);
        findings.push(finding.fix("Write the real value, or remove it.").at(at));
    }
}

fn secret(span: &Span, at: &str) -> Finding {
    Finding::error(
        "secret",
        span,
        format!("`{at}` holds what looks like a credential."),
    )
    .effect("Every user of every device can read the installed file.")
    .fix(
        "Revoke it, and have each device supply its own: from a variable or, in Claude Code, with \
             `apiKeyHelper`, `otelHeadersHelper` or an MCP server's `headersHelper`.",
    )
    .at(at)
    .secret()
}
