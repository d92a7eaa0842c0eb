//! A layer's `remove`, and the merges that lose an earlier layer's entries.

use serde_json::json;

use crate::*;

const BASE: &str = r#"{"permissions": {"allow": ["WebFetch", "WebSearch"], "deny": ["Bash(curl *)", "Bash(kubectl *)"]}}"#;
const LAYER: &str = "layers/a/managed-settings.json";

fn create_policy(layer_options: &str, files: &[(&str, &str)]) -> Folder {
    let config = format!("[groups.a]\nlayers = ['a']\n[layers.a]\n{layer_options}\n");
    Folder::with(&[&[(SETTINGS, BASE), (CONFIG, &config)], files].concat())
}

#[test]
fn remove_deletes_single_entries_however_its_table_is_written() {
    for options in [
        r#"remove = { "permissions.deny" = ["Bash(kubectl *)"] }"#,
        "remove = { permissions.deny = ['Bash(kubectl *)'] }",
        "remove.permissions.deny = ['Bash(kubectl *)']",
        "[layers.a.remove]\n'permissions.deny' = ['Bash(kubectl *)']",
    ] {
        let policy = create_policy(options, &[]);
        assert_clean(&policy);
        let get_deny_list = |group| settings(&policy, group, "linux")["permissions"]["deny"].take();
        assert_eq!(get_deny_list("a"), json!(["Bash(curl *)"]));
        assert_eq!(
            get_deny_list("default"),
            json!(["Bash(curl *)", "Bash(kubectl *)"])
        );
    }
}

#[test]
fn a_rule_added_to_the_base_later_reaches_a_group_that_removes_another() {
    let policy = create_policy(
        "remove = { 'permissions.deny' = ['Bash(kubectl *)'] }",
        &[
            (
                "managed-settings.d/later.json",
                r#"{"permissions": {"deny": ["Bash(nc *)"]}}"#,
            ),
            (
                LAYER,
                r#"{"permissions": {"deny": ["Bash(kubectl delete *)"]}}"#,
            ),
        ],
    );
    assert_eq!(
        settings(&policy, "a", "macos")["permissions"]["deny"],
        json!(["Bash(curl *)", "Bash(nc *)", "Bash(kubectl delete *)"])
    );
}

#[test]
fn remove_deletes_members_of_an_object_and_objects_in_a_list() {
    let more = json!({
        "env": {"CORP_A": "1", "CORP_B": "2"},
        "deniedMcpServers": [{"serverName": "x"}, {"serverName": "y"}],
    });
    let servers = json!({"mcpServers": {"docs": {"command": "/opt/docs"}}});
    let policy = create_policy(
        "remove = { env = ['CORP_A'], deniedMcpServers = [{ serverName = 'x' }], mcpServers = ['docs'] }",
        &[
            ("managed-settings.d/more.json", &more.to_string()),
            ("managed-mcp.json", &servers.to_string()),
        ],
    );
    let compiled = settings(&policy, "a", "linux");
    assert_eq!(compiled["env"], json!({"CORP_B": "2"}));
    assert_eq!(compiled["deniedMcpServers"], json!([{"serverName": "y"}]));
    let servers = built(&policy, "a", "linux").read("claude-code/managed-mcp.json");
    assert_eq!(servers.parse::<Value>().unwrap(), json!({"mcpServers": {}}));
}

#[test]
fn an_entry_that_removes_nothing_is_an_error() {
    let respelt = create_policy("remove = { 'permissions.deny' = ['Bash(curl:*)'] }", &[]);
    assert_eq!(
        finding(&respelt, "unused-remove")["fix"],
        r#"Did you mean "Bash(curl *)"?"#
    );

    let wrong_key = create_policy("remove = { deny = ['Bash(curl *)'] }", &[]);
    assert_eq!(finding(&wrong_key, "unused-remove")["severity"], "error");

    let options = "remove = { 'permissions.deny' = ['Bash(curl *)'] }";
    let added_again = create_policy(options, &[(LAYER, DENY_CURL)]);
    policyseal(&["check", added_again.arg()])
        .exits(1)
        .says("adds it again");

    for options in [
        "remove = ['WebFetch']",
        "remove = { 'permissions.allow' = 'WebFetch' }",
    ] {
        let policy = create_policy(options, &[(LAYER, "{}")]);
        policyseal(&["check", policy.arg()])
            .exits(1)
            .says("`remove` takes a table");
    }

    let misspelt_layer = format!("[layers.b]\n{options}");
    let policy = create_policy(&misspelt_layer, &[(LAYER, "{}")]);
    finding(&policy, "unknown-layer");
}

#[test]
fn an_entry_need_only_match_in_one_of_the_layers_stacks() {
    let config = "groups.x.layers = ['a', 'b']\ngroups.y.layers = ['b']\n\
                  layers.b.remove = { 'permissions.deny' = ['Bash(curl *)'] }";
    let policy = Folder::with(&[(SETTINGS, "{}"), (LAYER, DENY_CURL), (CONFIG, config)]);
    assert_clean(&policy);
    assert_eq!(
        settings(&policy, "x", "linux")["permissions"]["deny"],
        json!([])
    );
}

#[test]
fn check_advises_remove_for_a_deny_list() {
    let expected = r#"`remove = { "permissions.deny" = ["Bash(kubectl *)"] }`"#;
    let get_fix = |options, code| {
        let policy = create_policy(options, &[(LAYER, DENY_CURL)]);
        finding(&policy, code)["fix"].as_str().unwrap().to_owned()
    };
    let fix = get_fix("", "list-adds-up");
    assert!(fix.contains(expected) && !fix.contains("replace"), "{fix}");

    for options in [
        "replace = ['permissions.deny']",
        "replace = ['permissions']",
        "replace = ['managed-settings.json']",
    ] {
        let fix = get_fix(options, "replace-drops-restriction");
        assert!(fix.contains(expected), "{fix}");
    }
}

#[test]
fn overriding_a_variable_that_holds_a_list_is_a_warning_if_it_loses_items() {
    let create_layered = |options, name: &str, values: [&str; 2]| {
        let [base, layer] = values.map(|value| json!({"env": {name: value}}).to_string());
        create_policy(
            options,
            &[("managed-settings.d/env.json", &base), (LAYER, &layer)],
        )
    };
    for (name, values, lost) in [
        (
            "OTEL_RESOURCE_ATTRIBUTES",
            ["org=a,team=b", "team=c"],
            "omits org.",
        ),
        (
            "ANTHROPIC_CUSTOM_HEADERS",
            ["X-Org: a\nX-Team: b", "X-Team: c"],
            "omits X-Org.",
        ),
        ("NO_PROXY", ["a.test,b.test", "b.test"], "omits a.test."),
    ] {
        let found = finding(&create_layered("", name, values), "overridden-list");
        assert!(
            found["message"].as_str().unwrap().ends_with(lost),
            "{found}"
        );
    }
    let name = "OTEL_RESOURCE_ATTRIBUTES";
    assert_clean(&create_layered("", name, ["org=a,team=b", "org=a,team=c"]));
    let options = "replace = ['env.OTEL_RESOURCE_ATTRIBUTES']";
    assert_clean(&create_layered(options, name, ["org=a", "team=c"]));
}
