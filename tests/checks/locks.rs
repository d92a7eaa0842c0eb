use serde_json::json;

use crate::{SETTINGS, WINDOWS_LAYER, assert_each, assert_folder};

const ORGANISATION: &str = "3f2b8c1e-5a7d-4e9b-8c2f-1d6e7a9b0c3d";

#[test]
fn a_policy_that_nobody_could_use_is_an_error() {
    assert_each(
        "error lock-out",
        [
            json!({"forceLoginOrgUUID": []}),
            json!({"allowedProviders": []}),
            json!({"deniedModels": ["opus", "sonnet", "haiku"]}),
            json!({"deniedModels": ["opus"], "availableModels": ["claude-opus-5-5"], "enforceAvailableModels": true}),
            json!({"forceLoginOrgUUID": ORGANISATION, "apiKeyHelper": "corp-key"}),
            json!({"forceLoginMethod": "claudeai", "apiKeyHelper": "corp-key"}),
            json!({"forceLoginMethod": "gateway"}),
            json!({"requiredMinimumVersion": "2.1.300", "requiredMaximumVersion": "2.1.299"}),
            json!({"requiredMaximumVersion": "2.1.99"}),
            json!({"requiredMinimumVersion": "99.0.0"}),
        ],
    );
}

#[test]
fn a_lock_without_its_other_half_is_a_warning() {
    assert_each(
        "warning incomplete-lock",
        [
            json!({"availableModels": ["opus"], "enforceAvailableModels": false}),
            json!({"enforceAvailableModels": true}),
            json!({"allowManagedPermissionRulesOnly": true, "allowManagedHooksOnly": true}),
            json!({"allowManagedMcpServersOnly": true}),
            json!({"sandbox": {"enabled": true}}),
            json!({"disableDesktopLocalSessions": true}),
            json!({"forceLoginMethod": "gateway", "forceLoginGatewayUrl": "https://gateway.corp.test"}),
        ],
    );
}

#[test]
fn the_halves_of_a_lock_can_stand_in_different_files() {
    let drop_in = (
        "managed-settings.d/a.json",
        "{\"enforceAvailableModels\": true}",
    );
    assert_folder(
        &[(SETTINGS, "{\"availableModels\": [\"opus\"]}"), drop_in],
        "",
    );
}

#[test]
fn settings_that_undo_one_another_are_a_warning() {
    assert_each(
        "warning conflicting-settings",
        [
            json!({"model": "opus", "availableModels": ["haiku"], "enforceAvailableModels": true}),
            json!({"permissions": {"defaultMode": "auto"}, "disableAutoMode": "disable"}),
            json!({"enabledPlugins": {"lint@corp": true}, "strictKnownMarketplaces": []}),
            json!({"policyHelper": {"path": "/opt/corp/policy"}, "allowManagedHooksOnly": true}),
        ],
    );
}

#[test]
fn a_lock_that_admitted_clients_ignore_is_a_warning() {
    let old = json!({"requiredMinimumVersion": "2.1.170", "disableSideloadFlags": true});
    assert_each(
        "warning newer-key",
        [old, json!({"isolatePeerMachines": true})],
    );
    assert_each(
        "warning unknown-version",
        [json!({"requiredMinimumVersion": "2.9.0"})],
    );
}

#[test]
fn settings_are_held_against_the_system_that_gets_them() {
    let sandbox = r#"{"sandbox": {"enabled": true, "failIfUnavailable": true}}"#;
    let inherits = r#"{"wslInheritsWindowsSettings": true}"#;
    let hooked = r#"{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "C:/Corp/log.exe"}]}]},
        "wslInheritsWindowsSettings": true}"#;
    assert_folder(&[(SETTINGS, sandbox)], "warning lock-out");
    for (base, windows, expected) in [
        (sandbox, inherits, "error lock-out"),
        (sandbox, r#"{"sandbox": {"enabled": false}}"#, ""),
        (inherits, r#"{"verbose": true}"#, "warning wrong-system"),
        (r#"{"verbose": true}"#, hooked, "warning wrong-system"),
    ] {
        let layer = ("layers/windows/managed-settings.json", windows);
        assert_folder(&[(SETTINGS, base), layer, WINDOWS_LAYER], expected);
    }
}
