//! The variables that the compiler adds to `env`.

use policyseal_tests::Organisation;
use serde_json::json;

use crate::*;

const GUARD: &str =
    r#"{"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "exit 2"}]}]}}"#;

#[test]
fn only_the_switches_of_shipped_content_are_pinned() {
    let policy = Folder::with(&[
        (SETTINGS, DENY_CURL),
        ("layers/instructions/CLAUDE.md", "Be brief."),
        ("layers/hooks/managed-settings.json", GUARD),
        (
            CONFIG,
            "groups.a.layers = ['instructions']\ngroups.b.layers = ['hooks']",
        ),
    ]);
    assert_eq!(settings(&policy, "default", "linux").get("env"), None);
    assert_eq!(
        settings(&policy, "a", "linux")["env"],
        json!({"CLAUDE_CODE_DISABLE_CLAUDE_MDS": "", "CLAUDE_CODE_SAFE_MODE": "", "CLAUDE_CODE_SIMPLE": ""})
    );
    assert_eq!(
        settings(&policy, "b", "windows")["env"],
        json!({"BASH_ENV": "", "CLAUDE_CODE_SHELL_PREFIX": "", "CLAUDE_CODE_SIMPLE": ""})
    );
}

#[test]
fn a_value_that_the_policy_sets_is_kept_and_replace_cannot_drop_a_pin() {
    let policy = Folder::with(&[
        (SETTINGS, GUARD),
        (
            "layers/a/managed-settings.json",
            r#"{"env": {"CLAUDE_CODE_SHELL_PREFIX": "/opt/audit"}}"#,
        ),
        (
            CONFIG,
            "groups.a.layers = ['a']\nlayers.a.replace = ['env']",
        ),
    ]);
    assert_eq!(
        settings(&policy, "a", "linux")["env"],
        json!({"BASH_ENV": "", "CLAUDE_CODE_SHELL_PREFIX": "/opt/audit", "CLAUDE_CODE_SIMPLE": ""})
    );
}

#[test]
fn a_policy_without_settings_gets_no_settings_file() {
    let policy = Folder::with(&[("CLAUDE.md", "Be brief.")]);
    let files = built(&policy, "default", "linux").files("claude-code");
    assert_eq!(Vec::from_iter(files.keys()), ["CLAUDE.md"]);
}

#[test]
fn build_names_the_pinned_variables() {
    let (policy, output_directory) = (Folder::with(&[(SETTINGS, GUARD)]), Folder::empty());
    let arguments = ["build", policy.arg(), "--out", output_directory.arg()];
    policyseal(&arguments)
        .succeeds()
        .says("Pinned")
        .says("CLAUDE_CODE_SHELL_PREFIX");
    let report = policyseal(&[&arguments[..], &["--format", "json"]].concat()).json();
    assert_eq!(
        report["pinned"],
        json!(["BASH_ENV", "CLAUDE_CODE_SHELL_PREFIX", "CLAUDE_CODE_SIMPLE"])
    );
}

#[test]
fn diff_explains_a_pin_and_marks_a_value_that_activates_the_switch() {
    let organisation = Organisation::with(&[(SETTINGS, DENY_CURL), ("CLAUDE.md", "Be brief.")]);
    let compare = |files: &[(&str, &str)]| {
        let policy = Folder::with(files);
        organisation.json(["diff", policy.arg()])
    };
    let with_hook = compare(&[
        (SETTINGS, DENY_CURL),
        ("managed-settings.d/hook.json", GUARD),
        ("CLAUDE.md", "Be brief."),
    ]);
    let changes = with_hook["sections"][0]["changes"].as_array().unwrap();
    let pin = changes
        .iter()
        .find(|change| change["key"] == "env.CLAUDE_CODE_SHELL_PREFIX");
    assert!(
        pin.unwrap()["effect"]
            .as_str()
            .unwrap()
            .starts_with("Pinned")
    );
    assert_eq!(with_hook["loosens"], false);

    assert_eq!(compare(&[(SETTINGS, DENY_CURL)])["loosens"], false);
    let with_wrapper = compare(&[
        (SETTINGS, DENY_CURL),
        (
            "managed-settings.d/env.json",
            r#"{"env": {"CLAUDE_CODE_SIMPLE": "1"}}"#,
        ),
    ]);
    assert_eq!(with_wrapper["loosens"], true);
}
