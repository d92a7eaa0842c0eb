//! Compiling, comparing and starting policy folders.

mod as_saved;
mod build;
mod diff;
mod folder;
mod imports;
mod layers;
mod limits;
mod pins;
mod removal;
mod report;
mod starters;
#[cfg(target_os = "linux")]
mod switches;
mod syntax;
#[cfg(target_os = "linux")]
mod templates;
mod unshipped;

use policyseal_tests::{Folder, Outcome, Program};
use serde_json::Value;

const SETTINGS: &str = "managed-settings.json";
const CONFIG: &str = "policyseal.toml";
const DENY_CURL: &str = r#"{"permissions": {"deny": ["Bash(curl *)"]}}"#;

fn policyseal(args: &[&str]) -> Outcome {
    Program::policyseal().args(args).run()
}

/// What a device of this group and system would hold.
#[track_caller]
fn built(policy: &Folder, group: &str, os: &str) -> Folder {
    let out = Folder::empty();
    policyseal(&[
        "build",
        policy.arg(),
        "--out",
        out.arg(),
        "--group",
        group,
        "--os",
        os,
    ])
    .succeeds();
    out
}

#[track_caller]
fn settings(policy: &Folder, group: &str, os: &str) -> Value {
    serde_json::from_str(&built(policy, group, os).read("claude-code/managed-settings.json"))
        .unwrap()
}

fn findings(policy: &Folder) -> Vec<Value> {
    let report = policyseal(&["check", policy.arg(), "--format", "json"]).json();
    report["findings"].as_array().unwrap().clone()
}

/// The one finding with this code.
#[track_caller]
fn finding(policy: &Folder, code: &str) -> Value {
    let all = findings(policy);
    let matching: Vec<_> = all
        .iter()
        .filter(|finding| finding["code"] == code)
        .collect();
    assert_eq!(matching.len(), 1, "{code} in {all:#?}");
    matching[0].clone()
}

#[track_caller]
fn assert_clean(policy: &Folder) {
    assert_eq!(findings(policy), Vec::<Value>::new());
}
