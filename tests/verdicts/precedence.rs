//! Which signed settings outlast a stronger source, and what `explain` answers under one.

use policyseal_shared::Os;
use policyseal_tests::Device;
use serde_json::json;

use crate::stronger_sources::{DEVICE_PLIST, HKLM, USER_PLIST, xml};
use crate::{enrolled, judged, publishing};

#[test]
fn merge_does_not_keep_the_keys_that_only_the_highest_source_supplies() {
    let settings = json!({
        "permissions": {"defaultMode": "plan", "deny": ["Bash(curl *)"]},
        "forceLoginMethod": "claudeai",
        "forceLoginOrgUUID": "3f1c9d52-7a4e-4b8a-9c61-0d2e5f8a7b34",
    });
    let device = enrolled(&publishing(&settings, &[]), Os::Windows);
    let stronger = json!({"managedSourcesBehavior": "merge", "cleanupPeriodDays": 30}).to_string();
    device
        .root
        .write("Users/dev/.claude/remote-settings.json", &stronger);
    let findings = judged(&device, "compliant", &["remote-settings"]);
    assert!(
        findings.contains("signed permissions.defaultMode, and"),
        "{findings}"
    );

    device
        .root
        .write("Users/dev/.claude/remote-settings.json", "{}");
    device.root.write(HKLM, &stronger);
    let findings = judged(&device, "shadowed", &["stronger-source"]);
    let expected = "overrides forceLoginMethod, forceLoginOrgUUID, permissions.defaultMode;";
    assert!(findings.contains(expected), "{findings}");
}

#[test]
fn keys_that_every_source_supplies_outlast_an_unrelated_policy() {
    let settings = json!({
        "maxEffortLevel": "medium",
        "syncClaudeAiPlugins": false,
        "allowManagedMcpServersOnly": true,
        "allowedMcpServers": [{"serverUrl": "https://mcp.example.com/*"}],
        "deniedMcpServers": [{"serverName": "files"}],
        "disableClaudeAiConnectors": true,
        "enableArtifact": false,
    });
    let device = enrolled(&publishing(&settings, &[]), Os::Windows);
    for stronger in [
        json!({"cleanupPeriodDays": 30}),
        json!({"maxEffortLevel": "low", "deniedMcpServers": [{"serverName": "other"}]}),
        json!({"maxEffortLevel": "max", "enableArtifact": true, "disableClaudeAiConnectors": false}),
    ] {
        device.root.write(HKLM, stronger.to_string());
        judged(&device, "compliant", &["second-source"]);
    }
    device.root.write(
        HKLM,
        json!({"allowedMcpServers": [{"serverName": "other"}]}).to_string(),
    );
    let findings = judged(&device, "shadowed", &["stronger-source"]);
    assert!(
        findings.contains("overrides allowedMcpServers;"),
        "{findings}"
    );
}

#[test]
fn wsl_inherits_under_the_string_true_and_under_any_invalid_value() {
    let device = publishing(&json!({"cleanupPeriodDays": 7}), &[]).device();
    for (value, has_policy_key, is_inherited) in [
        (json!("true"), true, true),
        (json!("true"), false, false),
        (json!("false"), true, false),
        (json!(null), true, false),
        (json!(1), false, true),
        (json!("no"), true, true),
    ] {
        let mut windows = json!({"wslInheritsWindowsSettings": value});
        if has_policy_key {
            windows["model"] = "opus".into();
        }
        let path = "mnt/c/Program Files/ClaudeCode/managed-settings.json";
        device.root.write(path, windows.to_string());
        match is_inherited {
            true => judged(&device, "shadowed", &["stronger-source"]),
            false => judged(&device, "compliant", &[]),
        };
    }
}

#[test]
fn a_windows_file_that_cannot_be_parsed_stops_the_client_in_wsl() {
    let device = publishing(&json!({"cleanupPeriodDays": 7}), &[]).device();
    let path = "mnt/c/Program Files/ClaudeCode/managed-settings.json";
    device.root.write(path, "{broken");
    judged(&device, "shadowed", &["broken-source"]);
    for harmless in ["", r#"{"wslInheritsWindowsSettings": true, "model": null}"#] {
        device.root.write(path, harmless);
        judged(&device, "compliant", &[]);
    }
}

#[test]
fn explain_answers_from_the_source_that_is_in_force() {
    let settings = json!({"permissions": {"deny": ["Bash(curl *)"]}});
    let device = enrolled(&publishing(&settings, &[]), Os::Macos);
    let explain = |device: &Device, home| {
        device.run([
            "explain",
            "Bash(curl a)",
            "--home",
            home,
            "--cwd",
            "/srv",
            "--format",
            "json",
        ])
    };
    let get_decision = |home| explain(&device, home).succeeds().json()["decision"].take();
    let allow =
        "<key>permissions</key><dict><key>allow</key><array><string>Bash</string></array></dict>";
    assert_eq!(get_decision("/Users/dev"), "deny");

    device.root.write(USER_PLIST, xml(allow));
    assert_eq!(get_decision("/Users/dev"), "allow");
    assert_eq!(get_decision("/Users/other"), "deny");

    device
        .root
        .write(DEVICE_PLIST, xml("<key>model</key><string>opus</string>"));
    assert_eq!(get_decision("/Users/dev"), "allow");
    assert_eq!(get_decision("/Users/other"), "ask");
    explain(&device, "/Users/other").says("outranks the managed files");

    let merge = format!("{allow}<key>managedSourcesBehavior</key><string>merge</string>");
    device.root.write(DEVICE_PLIST, xml(&merge));
    assert_eq!(get_decision("/Users/other"), "deny");

    device.root.write(DEVICE_PLIST, "not a property list");
    explain(&device, "/Users/other")
        .exits(1)
        .says("does not start");
}
