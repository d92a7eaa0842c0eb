//! What `policyseal check` says about the content of a policy.

#[cfg(target_os = "linux")]
mod catalogue;
mod clean;
mod commands;
mod docs;
mod env;
mod faulty;
mod hooks;
mod keys;
mod locks;
mod markdown;
mod mcp;
mod plugins;
#[cfg(target_os = "linux")]
mod real_client;
mod rules;
mod sandbox;
mod secrets;

use policyseal_tests::{Folder, Program};
use serde_json::{Value, json};

const SETTINGS: &str = "managed-settings.json";
const WINDOWS_LAYER: (&str, &str) = ("policyseal.toml", "[os.windows]\nlayers = [\"windows\"]\n");
const SCRIPT: (&str, &str) = ("hooks/guard.sh", "#!/bin/sh\nexit 0\n");

/// Also asserts that the exit status agrees with the findings.
fn findings(files: &[(&str, &str)]) -> Vec<Value> {
    let folder = Folder::with(files);
    let outcome = Program::policyseal()
        .args(["check", folder.arg(), "--format", "json"])
        .run();
    let findings = outcome.json()["findings"].as_array().unwrap().clone();
    outcome.exits(
        findings
            .iter()
            .any(|finding| finding["severity"] == "error")
            .into(),
    );
    findings
}

/// `expected` is like "error wrong-type, warning unknown-key", or empty.
#[track_caller]
fn assert_folder(files: &[(&str, &str)], expected: &str) {
    let findings = findings(files);
    let summary =
        |finding: &Value| format!("{} {}", finding["severity"], finding["code"]).replace('"', "");
    let mut found: Vec<_> = findings.iter().map(summary).collect();
    found.sort();
    assert_eq!(found.join(", "), expected, "{files:?}\n{findings:#?}");
}

#[track_caller]
fn assert_each(expected: &str, settings: impl IntoIterator<Item = Value>) {
    for settings in settings {
        assert_folder(&[(SETTINGS, &settings.to_string()), SCRIPT], expected);
    }
}

fn deny(rule: &str) -> Value {
    json!({"permissions": {"deny": [rule]}})
}

fn hook(event: &str, matcher: &str, handler: Value) -> Value {
    json!({"hooks": {event: [{"matcher": matcher, "hooks": [handler]}]}})
}

fn guard(command: &str) -> Value {
    hook(
        "PreToolUse",
        "Bash",
        json!({"type": "command", "command": command}),
    )
}
