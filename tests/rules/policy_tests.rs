//! `policyseal test`.

use policyseal_tests::{DENY_CURL, Folder, Program, claude};

const TESTS: &str = r#"
[[test]]
call = "Bash(curl example.com)"
expect = "deny"

[[test]]
group = "contractors"
call = "mcp__corp__get"
expect = "allow"

[[test]]
mode = "acceptEdits"
call = "Edit(src/a.ts)"
expect = "allow"
"#;

fn policy() -> Folder {
    Folder::with(&[
        ("managed-settings.json", DENY_CURL),
        (
            "CLAUDE.md",
            "# Rules\n<!-- Not for the model. -->\nBe brief.\n",
        ),
        (
            "layers/outside/managed-settings.json",
            r#"{"permissions": {"allow": ["mcp__corp"]}}"#,
        ),
        (
            "policyseal.toml",
            "[groups.contractors]\nlayers = [\"outside\"]\n",
        ),
        ("tests/policy.toml", TESTS),
    ])
}

fn test(policy: &Folder) -> Program {
    Program::policyseal().args(["test", policy.arg()])
}

fn with_client(policy: &Folder) -> Program {
    test(policy).args(["--client"]).args([claude()])
}

#[test]
fn a_failure_names_its_line_and_the_deciding_rule() {
    let policy = policy();
    test(&policy)
        .run()
        .succeeds()
        .says("3 tests passed, 0 failed");
    policy.write(
        "tests/more.toml",
        "[[test]]\ncall = 'Bash(sudo curl a)'\nexpect = 'allow'\n",
    );
    test(&policy)
        .run()
        .exits(1)
        .says("tests/more.toml:2 expects allow")
        .says("Bash(curl *)");
    let report = test(&policy)
        .args(["--format", "json"])
        .run()
        .exits(1)
        .json();
    assert_eq!([&report["passed"], &report["failed"]], [3, 1]);
}

#[test]
fn a_file_as_powershell_saves_it_gives_the_same_result() {
    let policy = policy();
    let text = format!("\u{feff}{}", TESTS.replace('\n', "\r\n"));
    policy.write(
        "tests/policy.toml",
        text.encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    test(&policy).run().succeeds().says("3 tests passed");
}

#[test]
fn a_faulty_or_missing_test_never_passes() {
    let policy = policy();
    for (text, message) in [
        ("", "has no tests"),
        ("[[test]]\ncall =\u{a0}'Bash(ls)'", "break space"),
        ("```toml\n[[test]]\ncall = 'Bash(ls)'\n```\n", "Markdown"),
        (
            "[[test]]\ncall = 'Bash(ls)'\nexpected = 'deny'",
            "policy.toml:3: unknown field `expected`",
        ),
        ("[[test]]\ncall = 'ls'\nexpect = 'deny'", "Bash(git push)"),
        (
            "[[test]]\ncall = 'Bash(ls)'\nexpect = 'unknown'",
            "policy.toml:3",
        ),
        (
            "group = 'sales'\n[[test]]\ncall = 'Bash(ls)'\nexpect = 'allow'",
            "no group sales",
        ),
        (
            "mode = 'auto'\n[[test]]\ncall = 'Bash(make)'\nexpect = 'allow'",
            "--client",
        ),
    ] {
        policy.write("tests/policy.toml", text);
        test(&policy).run().exits(1).says(message);
    }
}

#[test]
fn a_client_is_never_run_without_the_sandbox() {
    let (policy, tools) = (policy(), Folder::empty());
    tools.write(
        "claude",
        format!("#!/bin/sh\n: > {}\n", tools.arg_for("ran")),
    );
    #[cfg(unix)]
    std::fs::set_permissions(
        tools.join("claude"),
        std::os::unix::fs::PermissionsExt::from_mode(0o755),
    )
    .unwrap();
    let program = test(&policy).args(["--client", &tools.arg_for("claude")]);
    program
        .env("PATH", tools.path())
        .run()
        .exits(3)
        .says("never run without it");
    assert!(!tools.join("ran").exists());
}

#[test]
#[ignore = "needs Claude Code and bubblewrap"]
fn the_real_client_starts_reads_the_instructions_and_decides_for_every_group() {
    let policy = policy();
    policy.write(
        "managed-mcp.json",
        r#"{"mcpServers": {"corp": {"command": "corp-mcp"}}}"#,
    );
    let hosted = r#"{"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}, "forceLoginMethod": "claudeai"}"#;
    policy.write("managed-settings.d/hosted.json", hosted);
    let report = with_client(&policy)
        .args(["--format", "json"])
        .run()
        .succeeds()
        .json();
    assert_eq!(report["passed"], 5);
    assert!(
        report["tests"]
            .as_array()
            .unwrap()
            .iter()
            .all(|test| test["by"] == "client")
    );
    assert_eq!(report["groups"][1]["instructions"], true);
    assert_eq!(
        report["groups"][1]["set_aside"].as_array().unwrap().len(),
        2
    );
}

#[test]
#[ignore = "needs Claude Code and bubblewrap"]
fn a_group_whose_client_stops_or_loses_the_instructions_fails() {
    let policy = policy();
    policy.write(
        "layers/outside/managed-settings.json",
        r#"{"requiredMinimumVersion": "99.0.0"}"#,
    );
    policy.write(
        "managed-settings.d/quiet.json",
        r#"{"env": {"CLAUDE_CODE_DISABLE_CLAUDE_MDS": "1"}}"#,
    );
    with_client(&policy)
        .run()
        .exits(1)
        .says("FAIL contractors: the client starts")
        .says("99.0.0")
        .says("CLAUDE.md did not reach the model");
}

#[test]
#[ignore = "needs Claude Code and bubblewrap"]
fn the_real_client_runs_a_shipped_hook() {
    let policy = Folder::with(&[
        (
            "managed-settings.json",
            r#"{"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "{{managed_dir}}/hooks/guard.sh"}]}]}}"#,
        ),
        ("hooks/guard.sh", "#!/bin/sh\necho Not today. >&2\nexit 2\n"),
        (
            "tests/hook.toml",
            "[[test]]\ncall = 'Bash(ls)'\nexpect = 'deny'\n",
        ),
    ]);
    with_client(&policy).run().succeeds();
}

#[test]
#[ignore = "needs Claude Code and bubblewrap"]
fn the_real_client_agrees_with_the_tests_of_every_template() {
    for template in ["baseline", "strict", "consultancy"] {
        let folder = Folder::empty();
        Program::policyseal()
            .args(["new", folder.arg(), "--template", template])
            .run()
            .succeeds();
        with_client(&folder).run().succeeds();
    }
}
