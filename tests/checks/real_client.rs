//! `check --client`, with the real client.

use policyseal_tests::{Folder, Program, claude};
use serde_json::{Value, json};

use crate::SETTINGS;

pub fn check_with_client(files: &[(&str, &str)]) -> Vec<Value> {
    let directory = Folder::with(files);
    let arguments = ["check", directory.arg(), "--format", "json", "--client"];
    let outcome = Program::policyseal().args(arguments).args([claude()]).run();
    let findings = outcome.json()["findings"].as_array().unwrap().clone();
    outcome.exits(findings.iter().any(|it| it["severity"] == "error").into());
    findings
}

/// The `client-` findings, each as "CODE AT".
fn summarize_findings(findings: &[Value]) -> Vec<String> {
    let summaries = findings.iter().map(|it| {
        format!(
            "{} {}",
            it["code"].as_str().unwrap(),
            it["at"].as_str().unwrap()
        )
    });
    summaries
        .filter(|summary| summary.starts_with("client-"))
        .collect()
}

#[test]
#[ignore = "needs Claude Code"]
fn normalized_values_and_device_requirements_are_not_reported() {
    let settings = json!({
        "_comment": "Reviewed.",
        "$schema": "./schema.json",
        "allowedMarketplaces": [{"source": "github", "repo": "corp/plugins"}],
        "allowedChannelPlugins": ["chat@corp"],
        "allowedProviders": ["bedrock"],
        "attribution": false,
        "cleanupPeriodDays": 30.0,
        "enforceAnthropicSignIn": true,
        "env": {"DISABLE_TELEMETRY": 1, "_TOOL": true},
        "hooks": {"Stop": [{"_comment": "Logs.", "hooks": [{"type": "command", "command": "true"}]}]},
        "managedSourcesBehavior": "merge",
        "permissions": {"defaultMode": "manual", "deny": ["WebSearch", "WebSearch"]},
        "sandbox": {"enabled": true, "failIfUnavailable": true, "network": {"httpProxyPort": null}, "filesystem": {"ask": ["~/notes"]}},
    });
    let servers = r#"{"mcpServers": {"docs": {"command": "docs-server"}}}"#;
    let findings = check_with_client(&[
        (SETTINGS, &settings.to_string()),
        ("managed-mcp.json", servers),
    ]);
    assert_eq!(summarize_findings(&findings), [""; 0], "{findings:#?}");
}

#[test]
#[ignore = "needs Claude Code"]
fn what_the_client_drops_or_changes_is_reported_at_its_source_for_its_group() {
    let layer = "{\n\"permissions\": {\"deny\": [\"Bash(curl\", \"WebSearch\"]},\n\"allowManagedHooksOnly\": \"no\",\n\"theme\": \"purple\"\n}";
    let findings = check_with_client(&[
        (SETTINGS, r#"{"verbose": true}"#),
        ("layers/a/managed-settings.json", layer),
        (
            "layers/w/managed-mcp.json",
            r#"{"mcpServers": {"docs": {"url": 1}}}"#,
        ),
        (
            "policyseal.toml",
            "groups.a.layers = ['a']\nos.windows.layers = ['w']",
        ),
    ]);
    let expected = [
        "client-dropped Bash(curl",
        "client-changed allowManagedHooksOnly",
        "client-dropped theme",
        "client-dropped mcpServers.docs",
    ];
    assert_eq!(summarize_findings(&findings), expected);
    let find = |at: &str| {
        findings
            .iter()
            .find(|it| it["at"] == at && it["code"] == "client-dropped")
            .unwrap()
    };
    assert_eq!(
        (&find("theme")["line"], &find("theme")["groups"]),
        (&json!(4), &json!(["a"]))
    );
    assert_eq!(find("mcpServers.docs")["systems"], json!(["windows"]));
    assert!(
        find("Bash(curl")["effect"]
            .as_str()
            .unwrap()
            .contains("The client says")
    );
}

#[test]
#[ignore = "needs Claude Code"]
fn a_refusal_to_start_is_an_error_that_an_exception_lifts() {
    let settings = (SETTINGS, r#"{"requiredMaximumVersion": "2.1.300"}"#);
    let findings = check_with_client(&[settings]);
    assert_eq!(
        summarize_findings(&findings),
        ["client-refused managed-settings.json"]
    );
    assert!(findings[0]["message"].as_str().unwrap().contains("2.1.300"));
    let exception =
        "[[exceptions]]\ncode = 'client-refused'\nat = 'managed-settings.json'\nreason = 'Pinned.'";
    let files = [settings, ("policyseal.toml", exception)];
    assert_eq!(check_with_client(&files), [Value::Null; 0]);
    crate::assert_folder(&files, "");
}

#[test]
#[ignore = "needs Claude Code"]
fn the_client_decides_whether_it_reads_an_unknown_key() {
    // The client validates the first key, which is not in its settings reference.
    let settings = json!({"breakReminder": {}, "paneLayout": "wide"});
    let findings = check_with_client(&[(SETTINGS, &settings.to_string())]);
    let [finding] = &findings[..] else {
        panic!("{findings:#?}")
    };
    assert_eq!(finding["at"], "paneLayout");
    assert!(
        finding["effect"]
            .as_str()
            .unwrap()
            .contains("accepts any value")
    );
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_program_that_is_not_the_client_is_not_a_fault_of_the_policy() {
    let directory = Folder::with(&[(SETTINGS, r#"{"verbose": true}"#)]);
    let outcome = Program::policyseal()
        .args(["check", directory.arg(), "--client", "/bin/true"])
        .run();
    outcome
        .exits(1)
        .says("does not start even with an empty policy");
}
