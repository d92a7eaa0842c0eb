//! Strings that the operating system cannot pass to a process, in any client's settings.

use super::values;
use crate::compile::{Finding, Json};

/// Linux's `MAX_ARG_STRLEN`, for one argument or one `NAME=VALUE` with its terminating NUL.
const LINUX_STRING_BYTES: usize = 128 * 1024;
/// The longest variable, and the longest command line, on Windows.
const WINDOWS_STRING_CHARACTERS: usize = 32_767;

pub fn check_strings(document: &Json, findings: &mut Vec<Finding>) {
    check_node(document, &mut Vec::new(), findings);
}

fn check_node<'a>(node: &'a Json, keys: &mut Vec<&'a str>, findings: &mut Vec<Finding>) {
    if let Some(text) = node.as_str() {
        let finding = check_nul(node, text, keys).or_else(|| check_length(node, text, keys));
        findings.extend(finding.map(|finding| finding.at(keys.join("."))));
    }
    for item in node.items() {
        check_node(item, keys, findings);
    }
    for (key, member) in node.members() {
        // The client exports every member of `env`, even one that is named like a comment.
        if keys.last() == Some(&"env") || !values::is_comment(key) {
            keys.push(key);
            check_node(member, keys, findings);
            keys.pop();
        }
    }
}

fn check_nul(node: &Json, text: &str, keys: &[&str]) -> Option<Finding> {
    let has_nul = text.contains('\0') || keys.last().is_some_and(|key| key.contains('\0'));
    has_nul.then(|| {
        let message = format!("`{}` contains a NUL character (\\u0000).", keys.join("."));
        Finding::error("invalid-value", &node.origin, message)
            .effect("No command, path or variable can contain one. A hook that cannot start blocks nothing.")
            .fix("Delete it.")
    })
}

fn check_length(node: &Json, text: &str, keys: &[&str]) -> Option<Finding> {
    let (name_length, subject) = match keys {
        [.., "env", name] => (name.len() + 1, "any process that inherits it"),
        [.., key] if matches!(*key, "command" | "args") || key.ends_with("Helper") => {
            (0, "the command")
        }
        _ => return None,
    };
    let describe_limit = |limit: String| {
        let (key, byte_count) = (keys.join("."), text.len());
        format!("`{key}` is too large: it has {byte_count} bytes, and {limit}.")
    };
    let finding = if name_length + text.len() >= LINUX_STRING_BYTES {
        let message = describe_limit(format!("Linux allows {LINUX_STRING_BYTES}"));
        Finding::error("oversized-value", &node.origin, message)
    } else if text.encode_utf16().count() > WINDOWS_STRING_CHARACTERS {
        let message = describe_limit(format!(
            "Windows allows {WINDOWS_STRING_CHARACTERS} characters"
        ));
        Finding::warning("oversized-value", &node.origin, message)
    } else {
        return None;
    };
    let effect =
        format!("The client cannot start {subject}. A hook that cannot start blocks nothing.");
    let fix = "Ship the text as a file in bin/ or hooks/, and write its path here.";
    Some(finding.effect(effect).fix(fix))
}
