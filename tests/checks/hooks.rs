use serde_json::{Value, json};

use crate::{assert_each, guard, hook};

fn matching(matcher: &str) -> Value {
    hook(
        "PreToolUse",
        matcher,
        json!({"type": "command", "command": "true"}),
    )
}

#[test]
fn a_matcher_that_misses_its_tool_is_an_error() {
    let matchers = [
        "bash",
        "Edit|Wrte",
        "Bash(git *)",
        "Edit Write",
        "mcp__github",
        "*Edit",
        "(Bash",
    ];
    assert_each("error invalid-matcher", matchers.map(matching));
    let start = hook(
        "SessionStart",
        "start",
        json!({"type": "command", "command": "true"}),
    );
    assert_each("error invalid-matcher", [start]);
}

#[test]
fn a_matcher_in_any_form_that_the_client_takes_is_clean() {
    let matchers = [
        "*",
        "Edit, Write",
        "Edit|MultiEdit",
        "mcp__.*",
        "^(?!Read).*",
        "Task(Create|Stop)",
        "Teleport",
    ];
    assert_each("", matchers.map(matching));
}

#[test]
fn a_hook_that_can_never_run_is_an_error() {
    let with = |key: &str, value: Value, mut settings: Value| {
        settings[key] = value;
        settings
    };
    let http = hook(
        "Stop",
        "",
        json!({"type": "http", "url": "https://audit.example.com/stop"}),
    );
    assert_each(
        "error hook-never-runs",
        [
            with("disableAllHooks", json!(true), guard("true")),
            with(
                "allowedHttpHookUrls",
                json!(["https://hooks.example.com/*"]),
                http.clone(),
            ),
            hook(
                "Stop",
                "",
                json!({"type": "command", "command": "true", "if": "Bash(git *)"}),
            ),
            hook(
                "SessionStart",
                "",
                json!({"type": "prompt", "prompt": "Greet."}),
            ),
        ],
    );
    assert_each(
        "",
        [with(
            "allowedHttpHookUrls",
            json!(["https://*.example.com"]),
            http,
        )],
    );
}

#[test]
fn a_doubtful_hook_is_a_warning() {
    let handler = json!({"type": "command", "command": "true"});
    assert_each("warning ignored-matcher", [hook("Stop", "Bash", handler)]);
    let slow = json!({"type": "command", "command": "true", "timeout": 5000});
    assert_each("warning timeout-unit", [hook("Stop", "", slow)]);
    let http = json!({"type": "http", "url": "https://example.com", "headers": {"Authorization": "Bearer $AUDIT_TOKEN"}});
    assert_each("warning unexpanded-variable", [hook("Stop", "", http)]);
}

#[test]
fn on_failure_takes_block_or_continue_on_a_hook_that_can_block() {
    let with_mode = |event: &str, mode: Value| {
        let handler = json!({"type": "command", "command": "true", "onFailure": mode});
        hook(event, "", handler)
    };
    let guards = |modes: [Value; 2]| modes.map(|mode| with_mode("PreToolUse", mode));
    assert_each("", guards([json!("block"), json!("continue")]));
    assert_each(
        "error invalid-value",
        guards([json!("deny"), json!("Block")]),
    );
    assert_each("error wrong-type", guards([json!(true), json!(["block"])]));

    let handler =
        json!({"type": "command", "command": "true", "async": true, "onFailure": "block"});
    let ignored = [
        with_mode("Stop", json!("block")),
        hook("PreToolUse", "", handler),
    ];
    assert_each("warning ignored-value", ignored);
}
