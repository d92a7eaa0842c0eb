use policyseal_tests::{Folder, Program};
use serde_json::json;

use crate::faults::{GEMINI_RULE, IDLE_GEMINI_SETTINGS, SLIP_PAST_GEMINI, STOP_CODEX};
use crate::{
    FREECODE, GEMINI, GEMINI_RULES, POLICY, PW_CODE, REQUIREMENTS, assert_findings, check,
};

#[track_caller]
fn assert_each(file: &str, cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        assert_findings(&[(file, text)], expected);
    }
}

#[test]
fn a_sound_policy_has_no_finding() {
    assert_findings(POLICY, "");
    let rules = "# Ours.\nprefix_rule(\n    pattern = [\"git\", [\"push\", 'commit']],  # Both.\n    decision = \"prompt\",\n    match = [\"git push origin\"],\n    not_match = [[\"git\"]],\n)\n";
    assert_findings(&[("clients/codex/rules/git.rules", rules)], "");
    let config = "default_permissions = ':workspace'
model_instructions_file = '{{managed_dir}}/bin/instructions.md'
approval_policy.granular = { sandbox_approval = true, rules = true, mcp_elicitations = true }
model_providers.ours = { name = 'Ours', wire_api = 'responses', stream_max_retries = 0 }
mcp_servers.a = { url = 'https://a.test', http_headers = { A = 'b' }, tool_timeout_sec = 1.5 }";
    let instructions = ("clients/codex/bin/instructions.md", "Be careful.");
    assert_findings(&[("clients/codex/config.toml", config), instructions], "");
}

#[test]
fn what_makes_codex_exit_is_an_error() {
    for (file, text, expected) in STOP_CODEX {
        assert_findings(&[(&format!("clients/codex/{file}"), text)], expected);
    }
}

#[test]
fn what_codex_passes_over_is_found() {
    let rule = |word| {
        format!(
            "rules.prefix_rules = [{{ pattern = [{{ token = '{word}' }}], decision = 'forbidden' }}]"
        )
    };
    assert_each(
        REQUIREMENTS,
        &[
            ("# To do.\n", "error empty-file"),
            ("allowed_sandbox_mode = ['read-only']", "error misspelt-key"),
            ("sandbox_mode = 'read-only'", "error not-a-setting"),
            (
                "[features]\napps = false\nallow_managed_hooks_only = true",
                "error misplaced-key",
            ),
            ("a_key_of_next_year = 1", "warning unknown-key"),
            (
                "allow_local = true\nallowed_model_providers = ['openai']",
                "",
            ),
            (
                "mcp_servers.'*'.identity.command = 'docs'",
                "error invalid-server",
            ),
            (
                "mcp_servers.'corp-*'.identity.command = 'docs'",
                "error invalid-server",
            ),
            (
                "mcp_servers.a.identity.url = 'https://*.corp.test'",
                "error invalid-server",
            ),
            (&rule("git push"), "error ineffective-rule"),
            (&rule("*"), "error ineffective-rule"),
            (&rule("kubectl"), ""),
            (
                "chatgpt_base_url = 'https://a:hunter2@corp.test'",
                "error secret",
            ),
        ],
    );
    assert_findings(
        &[(
            "clients/codex/config.toml",
            "allowed_sandbox_modes = ['read-only']",
        )],
        "error not-a-setting",
    );
    let legacy = (
        "clients/codex/managed_config.toml",
        "sandbox_mode = 'danger-full-access'",
    );
    assert_findings(
        &[
            (REQUIREMENTS, "allowed_sandbox_modes = ['read-only']"),
            legacy,
        ],
        "error conflicting-settings, warning wrong-system",
    );
}

#[test]
fn a_space_in_a_codex_rule_is_an_error_only_in_a_commands_name() {
    let (error, warning) = ("error ineffective-rule", "warning ineffective-rule");
    assert_each(
        "clients/codex/rules/a.rules",
        &[
            ("prefix_rule(pattern = [['hg', 'git push']])", error),
            ("prefix_rule(pattern = ['sh', '-c', 'make test'])", warning),
            ("prefix_rule(pattern = ['/opt/Our Tools/deploy'])", warning),
        ],
    );
    let required = "[[rules.prefix_rules]]\ndecision = 'prompt'
pattern = [{ token = 'open' }, { any_of = ['Keychain Access'] }]";
    assert_findings(&[(REQUIREMENTS, required)], warning);
}

#[test]
fn codexs_managed_config_is_not_for_windows() {
    let config = "sandbox_mode = 'read-only'";
    let everywhere = ("clients/codex/managed_config.toml", config);
    assert_findings(&[everywhere], "warning wrong-system");
    let systems = "[os.linux]\nlayers = ['unix']\n[os.macos]\nlayers = ['unix']";
    assert_findings(
        &[
            ("CLAUDE.md", "Be careful.\n"),
            ("layers/unix/clients/codex/managed_config.toml", config),
            ("policyseal.toml", systems),
        ],
        "",
    );
}

#[test]
fn a_finding_points_into_the_layer_that_causes_it() {
    let layer = "layers/strict/clients/codex/requirements.toml";
    let findings = assert_findings(
        &[
            (REQUIREMENTS, "allowed_sandbox_modes = ['read-only']"),
            (
                layer,
                "# Narrower.\n\nallowed_sandbox_modes = ['workspace-write']",
            ),
            ("policyseal.toml", "[groups.strict]\nlayers = ['strict']"),
        ],
        "error lock-out",
    );
    let finding = &findings[0];
    assert_eq!(
        (&finding["file"], &finding["line"]),
        (&json!(layer), &json!(3))
    );
    assert_eq!(finding["groups"], json!(["strict"]));
}

#[test]
fn an_exception_is_for_one_client() {
    let exception = "[[exceptions]]\ncode = 'unknown-key'\nat = 'gemini:novelty'\nreason = 'New.'";
    let novelty = r#"{"novelty": 1}"#;
    let findings = assert_findings(
        &[
            (GEMINI, novelty),
            (FREECODE, novelty),
            ("policyseal.toml", exception),
        ],
        "warning unknown-key",
    );
    assert_eq!(findings[0]["file"], FREECODE);
}

#[test]
fn what_gemini_skips_in_a_rule_file_is_an_error() {
    assert_findings(&[(GEMINI_RULES, GEMINI_RULE)], "");
    for (sound, faulty, expected) in SLIP_PAST_GEMINI {
        assert_findings(
            &[(GEMINI_RULES, &GEMINI_RULE.replace(sound, faulty))],
            expected,
        );
    }
    for regex in [
        r"git\s+(push|commit)",
        r"echo \$",
        r"find .* {} ",
        r"\Qa(b\E",
    ] {
        let rule = GEMINI_RULE.replace(
            "commandPrefix = 'touch denied'",
            &format!("commandRegex = '{regex}'"),
        );
        assert_findings(&[(GEMINI_RULES, &rule)], "");
    }
}

#[test]
fn what_gemini_skips_in_its_settings_is_found() {
    assert_each(
        GEMINI,
        &[
            ("", "error empty-file"),
            IDLE_GEMINI_SETTINGS,
            (
                r#"{"hooksConfig": {"enabled": true}, "hooks": {"BeforeTool": [{"matcher": "Bash|shell", "hooks": [{"type": "command", "command": "true", "timeout": 5000}]}]}}"#,
                "",
            ),
            (
                r#"{"admin": {"secureModeEnabled": true}}"#,
                "error not-a-setting",
            ),
            (r#"{"disableYoloMode": true}"#, "error misplaced-key"),
            (
                r#"{"security.disableYoloMode": true}"#,
                "error misplaced-key",
            ),
            (
                r#"{"security": {"disableYOLOMode": true}}"#,
                "error misspelt-key",
            ),
            (r#"{"mcp": {"allowed": "docs"}}"#, "error wrong-type"),
            (r#"{"mcp": {"allowed": []}}"#, "error invalid-value"),
            (
                r#"{"mcp": {"allowed": ["a"]}, "mcpServers": {"b": {"command": "b"}}}"#,
                "error blocked-server",
            ),
            (
                r#"{"tools": {"exclude": ["WebFetch"]}}"#,
                "error unknown-tool",
            ),
            (
                r#"{"hooks": {"BeforeTool": [{"hooks": [{"type": "command", "command": "true"}]}]}}"#,
                "warning incomplete-lock",
            ),
            (r#"{"hooks": {"PreToolUse": []}}"#, "error not-a-setting"),
        ],
    );
    assert_findings(
        &[("clients/gemini/GEMINI.md", "Be careful.")],
        "error unread-instructions",
    );
    let extra = (GEMINI, r#"{"adminPolicyPaths": ["/opt/rules"]}"#);
    assert_findings(
        &[extra, (GEMINI_RULES, GEMINI_RULE)],
        "error conflicting-settings",
    );
}

#[test]
fn a_hook_must_name_a_script_of_its_own_client() {
    let hook = |command| {
        format!(
            "hooks.PreToolUse = [{{ hooks = [{{ type = 'command', command = '{command}' }}] }}]"
        )
    };
    let (shipped, script) = (hook("{{managed_dir}}/hooks/guard.sh"), "#!/bin/sh\n");
    assert_findings(
        &[
            (REQUIREMENTS, &shipped),
            ("clients/codex/hooks/guard.sh", script),
        ],
        "",
    );
    assert_findings(
        &[(REQUIREMENTS, &shipped), ("hooks/guard.sh", script)],
        "error missing-script",
    );
    assert_findings(
        &[(REQUIREMENTS, &hook("~/guard.sh"))],
        "error user-writable-script",
    );
}

#[test]
fn freecodes_rules_are_not_claude_codes() {
    let deny = |rule| json!({"permissions": {"ask": ["Bash"], "deny": [rule]}}).to_string();
    for (rule, expected) in [
        ("bash(git push:*)", ""),
        ("Bash(git * main:*)", "error ineffective-rule"),
        ("Bash(curl | sh:*)", "error ineffective-rule"),
        ("Bash(git push", "error invalid-rule"),
        ("mcp__docs__*", "error invalid-rule"),
        ("mcp__docs(x)", "error ineffective-rule"),
        ("mcp__docs", ""),
        ("Raed(.env)", "error unknown-tool"),
        ("NotebookEdit", "warning unknown-tool"),
        ("Read(/etc/**)", "error ineffective-rule"),
        ("WebFetch(domain:*.corp.test)", "error ineffective-rule"),
        ("Edit(.env)", "warning write-still-allowed"),
        ("Write(.env)", ""),
    ] {
        assert_findings(&[(FREECODE, &deny(rule))], expected);
    }
    let findings = assert_findings(
        &[(FREECODE, &deny("Bash(git push *)"))],
        "error ineffective-rule",
    );
    assert!(
        findings[0]["fix"]
            .as_str()
            .unwrap()
            .contains("`Bash(git push:*)`")
    );
    assert_each(
        FREECODE,
        &[
            (
                r#"{"permissions": {"deny": ["Bash(rm:*)", "Bash(curl:*)"]}}"#,
                "warning chained-command",
            ),
            (
                r#"{"hooks": {"PostToolUse": [{"name": "format", "matcher": "edit|write", "command": "pnpm prettier"}]}}"#,
                "",
            ),
            (
                r#"{"hooks": {"Stop": [{"name": "format"}]}}"#,
                "error missing-key",
            ),
            (r#"{"mcpServers": {}}"#, "error not-a-setting"),
        ],
    );
    assert_findings(
        &[("clients/freecode/CLAUDE.md", &"Long. ".repeat(7000))],
        "warning long-instructions",
    );
}

#[test]
fn pw_code_has_no_deny_list() {
    let findings = assert_findings(
        &[(PW_CODE, r#"{"permissions": {"deny": ["Bash"]}}"#)],
        "error not-a-setting",
    );
    assert!(
        findings[0]["fix"]
            .as_str()
            .unwrap()
            .contains("no deny or ask list")
    );
    assert_each(
        PW_CODE,
        &[
            (r#"{"disallowedTools": ["Bash"]}"#, "error not-a-setting"),
            (r#"{"workspaceSettingsTrust": {}}"#, "error not-a-setting"),
            (
                r#"{"permissionMode": "acceptEdits"}"#,
                "error invalid-value",
            ),
            (r#"{"compactAt": "80000"}"#, "error wrong-type"),
            (r#"{"undocumented": 1}"#, "error unknown-key"),
            (r#"{"allowedTools": ["!Bash"]}"#, "error invalid-rule"),
            (
                r#"{"allowedTools": ["Bash(go test *)"]}"#,
                "warning ineffective-rule",
            ),
        ],
    );
}

#[test]
fn a_file_that_no_client_would_read_is_an_error() {
    for path in [
        "clients/codex/AGENTS.md",
        "clients/codex/requirements.d/10-a.toml",
        "clients/codex/requirements.toml.txt",
        "clients/gemini/policies/team/a.toml",
        "clients/gemini/policies/a.yaml",
        "clients/gemini/a.toml",
        "clients/freecode/config.json",
        "clients/pw-code/settings.json",
        "clients/cursor/hooks.json",
        "codex/requirements.toml",
        "requirements.toml",
    ] {
        assert_findings(
            &[(path, "a = 1"), ("CLAUDE.md", "Hello.")],
            "error misplaced-file",
        );
    }
    assert_findings(
        &[
            ("clients/codex/README.md", "Notes."),
            ("CLAUDE.md", "Hello."),
        ],
        "",
    );
}

#[test]
fn one_file_is_checked_as_its_clients() {
    for (path, text, expected) in [
        (
            "requirements.toml",
            "allowed_sandbox_modes = []",
            "error lock-out",
        ),
        (
            "etc/gemini-cli/settings.json",
            r#"{"admin": {}}"#,
            "error not-a-setting",
        ),
        (GEMINI_RULES, GEMINI_RULE, ""),
        (
            FREECODE,
            r#"{"permissions": {"ask": ["Bash(git *)"]}}"#,
            "error ineffective-rule",
        ),
    ] {
        assert_eq!(
            check(&Folder::with(&[(path, text)]).arg_for(path)).0,
            expected,
            "{path}"
        );
    }
}

#[test]
fn toml_past_the_depth_limit_is_refused() {
    for depth in [70, 100_000] {
        let nested = format!("a = {}{}", "[".repeat(depth), "]".repeat(depth));
        let (found, _) = check(Folder::with(&[(REQUIREMENTS, &nested)]).arg());
        assert!(
            ["error limit", "error syntax"].contains(&found.as_str()),
            "{found}"
        );
    }
}

#[test]
fn gemini_settings_get_a_warning_only_if_they_are_sent_to_windows() {
    let settings = r#"{"security": {"disableYoloMode": true}}"#;
    let run_check = |files: &[(&str, &str)]| {
        let directory = Folder::with(files);
        Program::policyseal()
            .args(["check", directory.arg()])
            .run()
            .succeeds()
    };
    run_check(&[(GEMINI, settings)]).says(r"C:\ProgramData");
    let config = (
        "policyseal.toml",
        "os.linux.layers = ['unix']\nos.macos.layers = ['unix']",
    );
    let outcome = run_check(&[
        config,
        (&format!("layers/unix/{GEMINI}"), settings),
        (GEMINI_RULES, GEMINI_RULE),
    ]);
    assert!(
        !outcome.stdout.contains("wrong-system"),
        "{}",
        outcome.stdout
    );
}

#[test]
fn gemini_admin_policy_paths_may_name_the_directory_that_loads_anyway() {
    for path in [
        "{{managed_dir}}/policies",
        "/etc/gemini-cli/policies/",
        "{{managed_dir}}/policies/company.toml",
    ] {
        let settings = json!({"adminPolicyPaths": [path]}).to_string();
        assert_findings(&[(GEMINI, &settings), (GEMINI_RULES, GEMINI_RULE)], "");
    }
}
