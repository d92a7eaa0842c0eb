use serde_json::{Value, json};

use crate::{SETTINGS, WINDOWS_LAYER, assert_each, assert_folder, guard, hook};

fn spawned(command: &str, args: &[&str]) -> Value {
    hook(
        "PreToolUse",
        "Bash",
        json!({"type": "command", "command": command, "args": args}),
    )
}

#[test]
fn a_script_that_is_not_shipped_is_an_error() {
    assert_each(
        "error missing-script",
        [
            guard("{{managed_dir}}/hooks/Guard.sh"),
            guard("cd /tmp && python3 -u \"{{managed_dir}}/hooks/guard.py\" --strict"),
            guard("/etc/claude-code/hooks/other.sh"),
            guard("cd {{managed_dir}}&&./hooks/other.sh"),
            guard("guard.sh"),
            guard("{{managed_dir}}hooks/guard.sh"),
            guard(r"{{managed_dir}}\hooks\guard.sh"),
            guard("${managed_dir}/hooks/guard.sh"),
            spawned("node", &["{{managed_dir}}/hooks/guard.js"]),
            json!({"apiKeyHelper": "{{managed_dir}}/bin/key"}),
            json!({"statusLine": {"type": "command", "command": "{{managed_dir}}/bin/status"}}),
            json!({"policyHelper": {"path": "{{managed_dir}}/bin/policy"}}),
        ],
    );
}

#[test]
fn a_script_that_the_user_can_rewrite_is_an_error() {
    let commands = [
        "$HOME/guard.sh",
        "bash \"${HOME}/.claude/guard.sh\"",
        "sh -c '~/guard.sh'",
        "/Users/dev/guard.sh",
        "pwsh -File $env:USERPROFILE\\guard.ps1",
        "%USERPROFILE%\\guard.cmd",
        "/tmp/guard.sh",
        "\"$CLAUDE_PROJECT_DIR\"/.claude/hooks/guard.sh",
        "hooks/guard.sh",
        "uv run guard.py",
        "npx tsx ~/guard.ts",
        "cat|~/guard.sh",
        "cd ~/.claude; ./guard.sh",
    ];
    assert_each("error user-writable-script", commands.map(guard));
    let format = hook(
        "PostToolUse",
        "Edit",
        json!({"type": "command", "command": "./scripts/format.sh"}),
    );
    assert_each("warning user-writable-script", [format]);
}

#[test]
fn a_command_that_only_mentions_such_places_is_clean() {
    assert_each(
        "",
        [
            guard(
                "{{managed_dir}}/hooks/guard.sh --rules {{managed_dir}}/hooks >> ~/guard.log 2>&1",
            ),
            guard("jq -r .tool_input.command | tee -a /tmp/commands.log"),
            guard("{{managed_dir}}/hooks/guard.sh|tee /tmp/log&&echo done"),
            guard("verdict=$({{managed_dir}}/hooks/guard.sh); echo $(date) a/b"),
            guard("cd {{managed_dir}} && ./hooks/guard.sh"),
            guard("uv run --with rules==1.2 {{managed_dir}}/hooks/guard.sh"),
            guard("npx -y @corp/guard"),
            guard("[[ $(cat) =~ (src/|lib/) ]] && exit 2"),
            guard("python3 -c 'import sys; sys.exit(0)'"),
            guard("/usr/local/bin/corp-guard --config ~/.guard.toml"),
            spawned("{{managed_dir}}/hooks/guard.sh", &["--strict"]),
            json!({"statusLine": {"type": "command", "command": "~/.claude/status.sh"}}),
        ],
    );
}

#[test]
fn a_path_quoted_for_the_wrong_reader_is_an_error() {
    assert_each(
        "error command-quoting",
        [
            guard("/Library/Application Support/Corp/guard.sh"),
            guard("C:\\Program Files\\Corp\\guard.exe"),
            spawned("\"/opt/corp/guard\"", &[]),
            spawned("node guard.js", &[]),
        ],
    );
}

#[test]
fn a_path_of_one_system_is_reported_for_the_others() {
    assert_each(
        "error wrong-system",
        [guard("/etc/claude-code/hooks/guard.sh")],
    );
    assert_each(
        "warning wrong-system",
        [
            guard("C:\\Corp\\guard.exe"),
            guard("/opt/homebrew/bin/guard"),
        ],
    );
    let layer = "layers/windows/managed-settings.json";
    for (command, expected) in [
        ("C:/Corp/guard.exe", ""),
        ("/opt/corp/guard", "error wrong-system"),
    ] {
        let base = (SETTINGS, "{\"verbose\": true}");
        assert_folder(
            &[base, (layer, &guard(command).to_string()), WINDOWS_LAYER],
            expected,
        );
    }
}

#[test]
fn a_script_with_no_interpreter_line_is_an_error_where_that_stops_it() {
    for (name, text, expected) in [
        ("hooks/guard.py", "print()\n", "error script-cannot-run"),
        ("hooks/guard.sh", "exit 2\r\n", "error script-cannot-run"),
        ("hooks/guard.sh", "exit 2\n", ""),
    ] {
        let settings = guard(&format!("{{{{managed_dir}}}}/{name}")).to_string();
        assert_folder(&[(SETTINGS, &settings), (name, text)], expected);
    }
}

#[test]
fn a_servers_headers_helper_must_be_shipped() {
    let server = json!({"type": "http", "url": "https://example.com", "headersHelper": "{{managed_dir}}/bin/headers"});
    let servers = json!({"mcpServers": {"docs": server}}).to_string();
    assert_folder(&[("managed-mcp.json", &servers)], "error missing-script");
}

#[test]
fn a_user_writable_script_is_a_warning_if_its_hook_blocks_nothing() {
    let handler = json!({"type": "command", "command": "~/.claude/notify.sh"});
    let events = ["Notification", "PostToolUse", "SessionEnd", "SessionStart"];
    let hooks = events.map(|event| hook(event, "", handler.clone()));
    assert_each("warning user-writable-script", hooks);

    let in_background = json!({"type": "command", "command": "~/log.sh", "async": true});
    let in_background = hook("PreToolUse", "", in_background);
    assert_each("warning user-writable-script", [in_background]);

    let hooks = ["ConfigChange", "Stop"].map(|event| hook(event, "", handler.clone()));
    assert_each("error user-writable-script", hooks);
}

#[test]
fn running_another_copy_of_a_shipped_script_is_a_warning() {
    assert_each(
        "warning unmanaged-copy",
        [
            guard("/usr/local/bin/guard.sh"),
            guard("bash /opt/corp/hooks/guard.sh --strict"),
            spawned("/usr/local/libexec/guard.sh", &[]),
        ],
    );
    assert_each("", [guard("/usr/local/bin/corp-guard.sh")]);
}
