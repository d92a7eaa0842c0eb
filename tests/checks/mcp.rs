use serde_json::{Value, json};

use crate::{SETTINGS, assert_each, assert_folder};

#[track_caller]
fn assert_servers(settings: Value, servers: Value, expected: &str) {
    assert_folder(
        &[
            (SETTINGS, &settings.to_string()),
            ("managed-mcp.json", &servers.to_string()),
        ],
        expected,
    );
}

#[test]
fn a_server_that_the_client_would_skip_is_an_error() {
    let one = |server: Value| json!({"mcpServers": {"docs": server}});
    for (servers, expected) in [
        (json!({}), "error missing-key"),
        (json!({"servers": {}}), "error misspelt-key"),
        (json!({"mcpServers": []}), "error wrong-type"),
        (
            one(json!({"url": "https://example.com/mcp"})),
            "error invalid-server",
        ),
        (one(json!({"type": "http"})), "error invalid-server"),
        (
            one(json!({"command": "docs", "env": {"PORT": 1}})),
            "error wrong-type",
        ),
        (
            one(json!({"command": "npx -y docs"})),
            "error command-quoting",
        ),
        (
            one(json!({"command": "{{managed_dir}}/bin/docs"})),
            "error missing-script",
        ),
        (json!({"mcpServers": {}}), ""),
    ] {
        assert_servers(json!({"verbose": true}), servers, expected);
    }
}

#[test]
fn servers_are_held_against_the_allow_and_deny_lists() {
    let servers = json!({"mcpServers": {
        "docs": {"command": "npx", "args": ["-y", "docs"]},
        "wiki": {"type": "http", "url": "https://Wiki.example.com/mcp"},
    }});
    let [docs, wiki] = ["docs", "wiki"].map(|name| json!({"serverName": name}));
    let (denied, allowed) = ("deniedMcpServers", "allowedMcpServers");
    for (list, entries, expected) in [
        (denied, json!([docs]), "error blocked-server"),
        (
            denied,
            json!([{"serverUrl": "https://*.example.com"}]),
            "error blocked-server",
        ),
        (
            denied,
            json!([{"serverCommand": ["npx", "-y", "docs"]}]),
            "error blocked-server",
        ),
        (denied, json!([{"serverCommand": ["npx", "docs"]}]), ""),
        (allowed, json!([docs, wiki]), ""),
        (allowed, json!([docs]), "warning blocked-server"),
        (
            allowed,
            json!([docs, wiki, {"serverUrl": "https://example.org/*"}]),
            "warning blocked-server",
        ),
    ] {
        assert_servers(json!({list: entries}), servers.clone(), expected);
    }
}

#[test]
fn a_list_entry_that_selects_nothing_is_an_error() {
    let entries = [
        json!({"serverName": "a", "serverUrl": "https://example.com"}),
        json!({"serverName": "*"}),
    ];
    assert_each(
        "error invalid-value",
        entries.map(|entry| json!({"deniedMcpServers": [entry]})),
    );
}

#[test]
fn a_provided_server_must_be_a_literal_https_server() {
    let provide = |server| json!({"managedMcpServers": {"docs": server}});
    crate::assert_each(
        "",
        [provide(
            json!({"type": "http", "url": "https://docs.corp.test"}),
        )],
    );
    let invalid_servers = [
        json!({"command": "docs"}),
        json!({"url": "https://docs.corp.test"}),
        json!({"type": "http", "url": "http://docs.corp.test"}),
        json!({"type": "sse", "url": "https://docs.corp.test/${TEAM}"}),
    ];
    crate::assert_each("error invalid-server", invalid_servers.map(provide));
}
