use serde_json::json;

use crate::{SETTINGS, assert_each, findings, hook};

#[test]
fn a_nearly_right_key_is_an_error() {
    assert_each(
        "error misspelt-key",
        [
            json!({"Permissions": {}}),
            json!({"premissions": {}}),
            json!({"permissionRules": {}}),
            json!({"permissions": {"denied": []}}),
            json!({"permissions": {"disableBypassPermissionMode": "disable"}}),
            json!({"allow_managed_hooks_only": true}),
            json!({"allowOnlyManagedHooks": true}),
            json!({"managedHooksOnly": true}),
            json!({"permissions": {"blockWritesOutsideWorkingDirectory": true}}),
            json!({"sandbox": {"enable": true}}),
            json!({"sandbox": {"network": {"allowDomains": []}}}),
            json!({"hooks": {"preToolUse": []}}),
            json!({"hooks": {"BeforeToolUse": []}}),
            hook("Stop", "", json!({"type": "command", "comand": "true"})),
        ],
    );
}

#[test]
fn a_key_in_the_wrong_place_is_an_error() {
    assert_each(
        "error misplaced-key",
        [
            json!({"deny": []}),
            json!({"defaultMode": "plan"}),
            json!({"disallowedTools": []}),
            json!({"disableBypassPermissionMode": "disable"}),
            json!({"permissions": {"allowManagedPermissionRulesOnly": true}}),
            json!({"permissions": {"hooks": {}}}),
            json!({"permissions.deny": []}),
            json!({"sandbox.enabled": true}),
            json!({"sandbox": {"allowedDomains": []}}),
            json!({"PreToolUse": []}),
            json!({"DISABLE_TELEMETRY": "1"}),
            json!({"env": {"disableAllHooks": "true"}}),
            json!({"managedSettings": {"permissions": {}}}),
            json!({"settings": {"model": "opus"}}),
            json!({"mcp": {"servers": {}}}),
        ],
    );
}

#[test]
fn a_key_like_no_other_is_only_a_warning() {
    assert_each(
        "warning unknown-key",
        [
            json!({"paneLayout": {"allow": true, "model": "opus"}}),
            json!({"permissions": {"quarantineDownloads": true}}),
            json!({"statusLine": {"type": "command", "command": "date", "enabled": true}}),
            json!({"hooks": {"PaneOpened": []}}),
        ],
    );
}

#[test]
fn a_value_of_the_wrong_type_or_form_is_an_error() {
    assert_each(
        "error wrong-type",
        [
            json!({"permissions": []}),
            json!({"permissions": {"deny": [1]}}),
            json!({"allowManagedHooksOnly": "true"}),
            json!({"availableModels": null}),
            json!({"cleanupPeriodDays": 1.5}),
            json!({"env": {"TZ": null}}),
        ],
    );
    assert_each(
        "error invalid-value",
        [
            json!({"permissions": {"disableBypassPermissionsMode": "disabled"}}),
            json!({"cleanupPeriodDays": 0}),
            json!({"allowedChannelPlugins": ["chat"]}),
            json!({"sandbox": {"credentials": {"preset": "off"}}}),
            json!({"requiredMinimumVersion": "2.1"}),
            json!({"forceLoginOrgUUID": "acme"}),
            json!({"forceLoginOrgUUID": ""}),
            json!({"forceLoginOrgUUID": ["00000000-0000-0000-0000-000000000000"]}),
            json!({"model": "sonet"}),
            json!({"sandbox": {"enabled": true, "failIfUnavailable": false, "network": {"deniedDomains": ["https://example.com"]}}}),
            json!({"strictKnownMarketplaces": [{"source": "gitlab", "repo": "a/b"}]}),
        ],
    );
    assert_each(
        "error missing-key",
        [json!({"blockedMarketplaces": [{"source": "github"}]})],
    );
    let glob = json!({"source": "hostPattern", "hostPattern": "*.corp.test"});
    assert_each(
        "warning invalid-value",
        [json!({"blockedMarketplaces": [glob]})],
    );
    assert_each("warning not-a-setting", [json!({"autoConnectIde": true})]);
}

#[test]
fn a_variable_that_will_not_do_what_it_seems_to_is_a_warning() {
    let values = [
        "$HOME/bin",
        "/opt:${PATH}",
        "%USERPROFILE%\\bin",
        "$(whoami)",
    ];
    assert_each(
        "warning unexpanded-variable",
        values.map(|value| json!({"env": {"TOOLS": value}})),
    );
    let path = json!({"sandbox": {"filesystem": {"allowRead": ["$HOME/.ssh"]}}});
    assert_each("warning unexpanded-variable", [path]);
    let names = ["DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETERY"];
    assert_each(
        "warning misspelt-variable",
        names.map(|name| json!({"env": {name: "1"}})),
    );
}

#[test]
fn a_finding_points_at_the_line_in_the_file_that_has_the_fault() {
    let drop_in = "managed-settings.d/10-locks.json";
    let text = "{\n  \"model\": \"opus\",\n  \"permissions\": {\n    \"Deny\": []\n  }\n}\n";
    let found = findings(&[(SETTINGS, "{\"verbose\": true}"), (drop_in, text)]);
    assert_eq!(
        (&found[0]["file"], &found[0]["line"]),
        (&json!(drop_in), &json!(4))
    );
}

#[test]
fn what_the_client_accepts_is_not_an_error() {
    assert_each(
        "",
        [
            json!({"$schema": "./schema.json"}),
            json!({"$schema": "http://json-schema.org/draft-07/schema#"}),
            json!({"allowedChannelPlugins": ["chat@corp"]}),
            json!({"modelSettings": {"opus": {"effortLevel": "low", "autoCompactWindow": "auto"}}}),
            json!({"permissions": {"allow": null}, "theme": null}),
            json!({"forceLoginGatewayUrl": null}),
        ],
    );
    assert_each(
        "warning wrong-type",
        [json!({"allowManagedHooksOnly": null})],
    );
}

#[test]
fn a_key_beside_its_alias_is_an_error() {
    let settings = json!({"strictKnownMarketplaces": [], "allowedMarketplaces": []});
    assert_each("error duplicate-key", [settings]);
}
