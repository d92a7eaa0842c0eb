//! Codex's command rules, which match a command's leading words one by one.

use super::EXITS;
use crate::checks::{Policy, commands};
use crate::compile::{Finding, Json, Severity};

const AT: &str = "rules.prefix_rules";
const SPACED: &str = "holds a space, and is compared with one argument";
const RUNS: &str = "The rule loads, and the command still runs.";

pub fn check_required(policy: &Policy, findings: &mut Vec<Finding>) {
    let is_empty = |list: &&Json| list.is_array() && list.items().is_empty();
    if let Some(rules) = policy.get(AT).filter(is_empty) {
        findings.push(invalid(
            rules,
            "`prefix_rules` is empty",
            "Add a rule, or remove [rules].",
        ));
    }
    for rule in policy.items(AT) {
        findings.extend(check_justification(rule));
        let Some(pattern) = rule.get("pattern") else {
            continue;
        };
        findings.extend(check_pattern(pattern));
        let words = pattern.items().iter().enumerate();
        for (place, word) in words.filter(|(_, word)| word.is_object()) {
            match (word.get("token"), word.get("any_of")) {
                (Some(words), None) | (None, Some(words)) => check_words(place, words, findings),
                _ => findings.push(invalid(
                    word,
                    "A word of the pattern needs exactly one of `token` and `any_of`",
                    "Write { token = \"git\" } or { any_of = [\"push\", \"commit\"] }.",
                )),
            }
        }
    }
}

pub fn check_justification(rule: &Json) -> Option<Finding> {
    let is_blank = |node: &&Json| node.as_str().is_some_and(|text| text.trim().is_empty());
    let blank = rule.get("justification").filter(is_blank)?;
    Some(invalid(
        blank,
        "`justification` is empty",
        "Give a reason, or remove the key.",
    ))
}

pub fn check_pattern(pattern: &Json) -> Option<Finding> {
    let is_empty = pattern.is_array() && pattern.items().is_empty();
    is_empty.then(|| {
        invalid(
            pattern,
            "`pattern` is empty",
            "List the command's first words.",
        )
    })
}

/// `words` is the word at `place` in a pattern, or the alternatives for it.
pub fn check_words(place: usize, words: &Json, findings: &mut Vec<Finding>) {
    if words.is_array() && words.items().is_empty() {
        findings.push(invalid(
            words,
            "A list of alternatives is empty",
            "List at least one word.",
        ));
    }
    for node in words.items().iter().chain([words]) {
        let Some(word) = node.as_str() else { continue };
        let (severity, problem, effect, fix) = if word.trim().is_empty() {
            let problem = "A word of the pattern is empty";
            findings.push(invalid(node, problem, "Remove it."));
            continue;
        } else if word.ends_with('*') {
            let fix = "Leave it out: a pattern covers whatever follows it.";
            (Severity::Error, "is no wildcard in Codex", RUNS, fix)
        } else if !word.contains(char::is_whitespace) {
            continue;
        } else if place == 0 && !word.starts_with('/') && !commands::has_drive(word) {
            let fix = "Make each word an entry of its own.";
            (Severity::Error, SPACED, RUNS, fix)
        } else {
            // A path, a message or a script is one argument, spaces and all.
            let effect = "It matches only a command that quotes it whole.";
            let fix = "If it is several arguments, make each an entry of its own.";
            (Severity::Warning, SPACED, effect, fix)
        };
        let message = format!("\"{word}\" {problem}.");
        let finding = Finding::new(severity, "ineffective-rule", &node.origin, message);
        findings.push(finding.effect(effect).fix(fix).at(word));
    }
}

pub fn invalid(node: &Json, problem: &str, fix: &str) -> Finding {
    let finding = Finding::error("invalid-rule", &node.origin, format!("{problem}."));
    finding.effect(EXITS).fix(fix).at(AT)
}
