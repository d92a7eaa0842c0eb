//! `policyseal explain`.

use policyseal_shared::clients::claude_code::rules::{List, Rule};
use policyseal_tests::{Folder, Program};
use serde_json::{Value, json};

fn explain(policy: &Folder, call: &str, options: &[&str]) -> Value {
    let program = Program::policyseal().args(["explain", policy.arg(), call, "--format", "json"]);
    let place = ["--cwd", "/srv/project", "--home", "/home/dev"];
    let place = if options.contains(&"--cwd") {
        &[][..]
    } else {
        &place
    };
    program.args(place).args(options).run().succeeds().json()
}

fn with_settings(settings: Value) -> Folder {
    Folder::with(&[("managed-settings.json", settings.to_string())])
}

#[test]
fn the_deciding_rule_is_named_with_its_layer_and_line() {
    let policy = Folder::with(&[
        (
            "managed-settings.json",
            r#"{"permissions": {"allow": ["Bash(git *)"]}}"#,
        ),
        (
            "layers/outside/managed-settings.json",
            "{\"permissions\": {\"deny\": [\n\"Bash(git push *)\"]}}",
        ),
        (
            "policyseal.toml",
            "[groups.contractors]\nlayers = [\"outside\"]\n",
        ),
    ]);
    assert_eq!(explain(&policy, "Bash(git push)", &[])["decision"], "allow");
    let denied = explain(
        &policy,
        "Bash(git add . && git push)",
        &["--group", "contractors"],
    );
    assert_eq!(denied["decision"], "deny");
    assert_eq!(denied["rule"], "Bash(git push *)");
    assert_eq!(denied["source"], "layers/outside/managed-settings.json");
    assert_eq!(denied["line"], 2);
    assert_eq!(denied["overridden"][0]["rule"], "Bash(git *)");
}

#[test]
fn modes_change_what_would_be_asked_but_never_a_denial() {
    let policy = with_settings(json!({"permissions": {"deny": ["Bash(curl *)"]}}));
    for (mode, call, decision) in [
        ("default", "Edit(a.ts)", "ask"),
        ("acceptEdits", "Edit(a.ts)", "allow"),
        ("acceptEdits", "Edit(.git/config)", "ask"),
        ("dontAsk", "Bash(make)", "deny"),
        ("auto", "Bash(make)", "unknown"),
        ("bypassPermissions", "Bash(make)", "allow"),
        ("bypassPermissions", "Bash(rm -rf ~)", "ask"),
        ("bypassPermissions", "Bash(curl example.com)", "deny"),
    ] {
        assert_eq!(
            explain(&policy, call, &["--mode", mode])["decision"],
            decision,
            "{mode} {call}"
        );
    }
    let locked = with_settings(json!({"permissions": {"disableBypassPermissionsMode": "disable"}}));
    assert_eq!(
        explain(&locked, "Bash(make)", &["--mode", "bypassPermissions"])["decision"],
        "ask"
    );
}

#[test]
fn what_the_settings_do_not_show_is_unknown_with_the_reason() {
    let policy = with_settings(json!({"permissions": {"allow": ["Bash(make *)"]}}));
    let answer = explain(&policy, "Bash(for i in 1 2; do make test; done)", &[]);
    assert_eq!(answer["decision"], "unknown");
    assert!(answer["reason"].as_str().unwrap().contains("first command"));
    let helped = with_settings(json!({"policyHelper": {"path": "/usr/bin/helper"}}));
    assert_eq!(explain(&helped, "Bash(ls)", &[])["decision"], "unknown");
}

#[test]
fn a_rule_that_cannot_match_is_pointed_out() {
    let policy =
        with_settings(json!({"permissions": {"deny": ["bash(make *)", "Bash(make:* all)"]}}));
    let answer = explain(&policy, "Bash(make all)", &[]);
    assert_eq!(answer["decision"], "ask");
    assert_eq!(answer["notes"].as_array().unwrap().len(), 2);
}

#[test]
fn windows_paths_are_matched_in_their_posix_form() {
    let policy =
        with_settings(json!({"permissions": {"deny": ["Read(//c/keys/**)", "Read(~/.ssh/**)"]}}));
    let place = ["--cwd", r"C:\work", "--home", r"C:\Users\dev"];
    for (call, decision) in [
        (r"Read(C:\Keys\a)", "deny"),
        (r"Read(..\Users\dev\.ssh\id)", "deny"),
        (r"Read(src\a.ts)", "allow"),
    ] {
        assert_eq!(
            explain(&policy, call, &place)["decision"],
            decision,
            "{call}"
        );
        // On Windows, this would be anchored at the tester's own folders.
        if cfg!(unix) {
            let unplaced = [
                "explain",
                policy.arg(),
                call,
                "--os",
                "windows",
                "--format",
                "json",
            ];
            let explained = Program::policyseal().args(unplaced).run();
            assert_eq!(explained.json()["decision"], decision, "{call}");
        }
        let test = format!("[[test]]\nos = 'windows'\ncall = '{call}'\nexpect = '{decision}'");
        policy.write("tests/windows.toml", test);
        Program::policyseal()
            .args(["test", policy.arg()])
            .run()
            .succeeds();
    }
}

#[test]
fn a_mistyped_call_or_group_says_what_to_write() {
    let policy = with_settings(json!({"model": "opus"}));
    let run = |args: &[&str]| {
        Program::policyseal()
            .args(["explain", policy.arg()])
            .args(args)
            .run()
    };
    run(&["git push"]).exits(2).says("'Bash(git push)'");
    run(&["Bash(ls)", "--group", "defalt"])
        .exits(1)
        .says("did you mean default");
}

#[test]
fn odd_command_lines_get_an_answer() {
    let policy = with_settings(json!({"permissions": {"deny": ["Bash(curl *)", "Read([)"]}}));
    for line in [
        "$(".repeat(4_000),
        "a|".repeat(4_900),
        "env ".repeat(2_400),
        "x".repeat(20_000),
        "cat é[ <<".into(),
    ] {
        assert!(explain(&policy, &format!("Bash({line})"), &[])["decision"].is_string());
    }
}

#[test]
fn a_deny_covers_only_the_allows_that_it_leaves_nothing_of() {
    for (deny, allow, covers) in [
        ("Bash(aws *)", "Bash(aws s3 ls:*)", true),
        ("Bash(aws s3 *)", "Bash(aws *)", false),
        ("Read(**/.env*)", "Read(./.env.example)", true),
        ("Read(./**)", "Read(./src/**)", true),
        ("Read(/src/**)", "Read(src)", false),
        ("Read(src/*.ts)", "Read(src/**)", false),
        (
            "WebFetch(domain:*.example.com)",
            "WebFetch(domain:example.com)",
            false,
        ),
        ("mcp__corp", "mcp__corp__get", true),
    ] {
        let allow = Rule::parse(allow, List::Allow).unwrap();
        assert_eq!(
            Rule::parse(deny, List::Deny).unwrap().covers(&allow),
            covers,
            "{deny}"
        );
    }
}
