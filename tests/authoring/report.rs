//! How findings are shown, and lifted.

use serde_json::json;

use crate::*;

const TWICE: &str = "{\n  \"language\": \"a\",\n  \"language\": \"b\"\n}\n";

fn check_in(folder: &Folder, path: &str, format: &str) -> Outcome {
    let mut program = Program::policyseal().args(["check", path, "--format", format]);
    program.0.current_dir(folder.path());
    program.run()
}

#[test]
fn a_finding_shows_its_line_underlined_with_the_effect_and_the_fix() {
    let around = Folder::with(&[("policy/managed-settings.json", TWICE)]);
    let expected = r#"error[duplicate-key]: `language` is set twice: here, and on line 2.
 --> policy/managed-settings.json:3:3
3 | "language": "b"
  | ^^^^^^^^^^
  = effect: The client keeps the last one and loses the first, without a word.
  = fix: Merge the two into one.
  = or accept it in policyseal.toml:
      [[exceptions]]
      code = "duplicate-key"
      at = "language"
      reason = "Say why this is safe."

1 error, 0 warnings.
"#;
    assert_eq!(
        check_in(&around, "./policy", "text").exits(1).stdout,
        expected
    );
}

#[test]
fn a_finding_far_into_a_long_line_has_its_column_and_a_short_excerpt() {
    let policy = Folder::with(&[(
        SETTINGS,
        format!(
            "{{\n\"language\":\"{}\",\"language\":\"b\"}}",
            "é".repeat(5000)
        ),
    )]);
    let found = finding(&policy, "duplicate-key");
    assert_eq!(
        (&found["line"], &found["column"]),
        (&json!(2), &json!(5015))
    );
    assert!(check_in(&policy, ".", "text").says("2 | …é").stdout.len() < 1000);
}

#[test]
fn sarif_and_github_name_the_file_from_the_working_directory() {
    let around = Folder::with(&[("a b,c/managed-settings.json", TWICE)]);
    let sarif = check_in(&around, "a b,c", "sarif").exits(1).json();
    let result = &sarif["runs"][0]["results"][0];
    assert_eq!(
        (&result["ruleId"], &result["level"]),
        (&json!("duplicate-key"), &json!("error"))
    );
    let location = json!({
        "artifactLocation": {"uri": "a%20b%2Cc/managed-settings.json"},
        "region": {"startLine": 3, "startColumn": 3},
    });
    assert_eq!(result["locations"][0]["physicalLocation"], location);
    check_in(&around, "a b,c", "github").exits(1).says(
        "::error file=a b%2Cc/managed-settings.json,line=3,col=3,title=duplicate-key::`language`",
    );
}

#[test]
fn text_from_the_policy_drives_neither_a_terminal_nor_a_workflow() {
    let key = "a\\n::error::b\\u001b[2J\u{202e}";
    let policy = Folder::with(&[(SETTINGS, format!(r#"{{"{key}": 1, "{key}": 2}}"#))]);
    for format in ["text", "github"] {
        let shown = check_in(&policy, ".", format).exits(1).stdout;
        assert!(
            !shown.contains(['\u{1b}', '\u{202e}']) && !shown.contains("\n::error::b"),
            "{shown}"
        );
    }
}

#[test]
fn the_printed_exception_lifts_its_finding_and_is_noted_once_unused() {
    let policy = Folder::with(&[(
        SETTINGS,
        r#"{"env": {"A\"": "1", "A\"": "2", "B": "1", "B": "2"}}"#,
    )]);
    let all = findings(&policy);
    let pasted = |n: usize| all[n]["exception"].as_str().unwrap();
    policy.write(CONFIG, pasted(0));
    assert_eq!(finding(&policy, "duplicate-key")["at"], "env.B");

    policy.write(CONFIG, [pasted(0), pasted(1)].concat());
    let report = check_in(&policy, ".", "json").succeeds().json();
    assert_eq!(report["exceptions"].as_array().unwrap().len(), 2);

    policy.write(SETTINGS, r#"{"env": {"B": "1", "B": "2"}}"#);
    assert_eq!(finding(&policy, "unused-exception")["file"], CONFIG);
}

#[test]
fn no_exception_lifts_a_file_that_cannot_be_read() {
    let exception =
        "[[exceptions]]\ncode = \"syntax\"\nat = \"managed-settings.json\"\nreason = \"Trust us.\"";
    let policy = Folder::with(&[(SETTINGS, "{"), (CONFIG, exception)]);
    check_in(&policy, ".", "text")
        .exits(1)
        .says("error[syntax]");
}

#[test]
fn a_secret_is_shown_in_no_format_whatever_the_finding_is_about() {
    let secret = ["9f2c41d07be84a6f", "8c1d5e3b7a90c2e4"].concat();
    for text in [
        format!(r#"{{"env": {{"API_TOKEN": "{secret}", "A": "1", "A": "2"}}}}"#),
        format!("{{\"env\": {{\"API_TOKEN\":\n\"{secret}\" \"A\": \"1\"}}}}"),
        format!(r#"{{"env": {{"API_TOKEN": "{secret}"#),
        format!(r#"{{"env": {{"API_TOKEN": {secret}}}}}"#),
        format!(r#"{{"env": {{"API_TOKEN": '{secret}'}}}}"#),
        format!(r#"{{"env": {{"API_TOKEN": “{secret}”}}}}"#),
        format!(
            r#"{{"permissions": {{"allow": [], "allow": ["bash(curl -H 'Authorization: Bearer {secret}')"]}}}}"#
        ),
    ] {
        let policy = Folder::with(&[(SETTINGS, &text)]);
        for format in ["text", "json", "sarif", "github"] {
            let Outcome { stdout, stderr, .. } = check_in(&policy, ".", format).exits(1);
            let shown = stdout + &stderr;
            assert!(
                !shown.contains(&secret[..6]) && !shown.contains(&secret[26..]),
                "{shown}"
            );
        }
    }
}

#[test]
fn a_fault_that_many_groups_share_is_reported_once() {
    let base = r#"{"availableModels": ["opus", "sonnet"], "enforceAvailableModels": true}"#;
    let policy = Folder::with(&[
        (SETTINGS, base),
        (
            "layers/x/managed-settings.json",
            r#"{"availableModels": ["opus"]}"#,
        ),
    ]);
    let mut config = String::new();
    for n in 10..30 {
        policy.write(&format!("layers/{n}/CLAUDE.md"), "Be brief.\n");
        config += &format!("groups.g{n}.layers = ['{n}', 'x']\n");
    }
    policy.write(CONFIG, config);
    assert_eq!(findings(&policy).len(), 1);
    check_in(&policy, ".", "text").says("g17 and 12 more");
}

#[test]
fn one_file_is_checked_without_the_folder_around_it() {
    let around = Folder::with(&[
        ("team.json", TWICE),
        ("loose.json", "{} // ours"),
        (SETTINGS, "{"),
    ]);
    let report = check_in(&around, "team.json", "json").exits(1).json();
    assert_eq!(report["findings"].as_array().unwrap().len(), 1);
    assert_eq!(report["findings"][0]["file"], "team.json");
    check_in(&around, "loose.json", "text")
        .succeeds()
        .says("warning[lenient-json]");
}

#[test]
fn a_windows_path_with_single_backslashes_gets_its_own_fix() {
    let policy = Folder::with(&[(SETTINGS, r#"{"env": {"TOOLS": "C:\Corp"}}"#)]);
    let fix = finding(&policy, "syntax")["fix"].to_string();
    assert!(fix.contains("backslash twice"), "{fix}");
}

#[test]
fn an_exception_for_a_device_finding_is_signed_without_a_finding() {
    let create_policy = |code: &str, at: &str| {
        let config = format!("[[exceptions]]\ncode = '{code}'\nat = '{at}'\nreason = 'Audited.'");
        Folder::with(&[(SETTINGS, DENY_CURL), (CONFIG, &config)])
    };
    for (code, at) in [
        ("writable-program", "/opt/corp/guard"),
        (
            "drop-in-override",
            "/etc/claude-code/managed-settings.d/10.json#env.BASH_ENV",
        ),
    ] {
        let policy = create_policy(code, at);
        let report = policyseal(&["check", policy.arg(), "--format", "json"]).json();
        let exception = serde_json::json!({"code": code, "at": at, "reason": "Audited."});
        assert_eq!(
            report,
            serde_json::json!({"findings": [], "exceptions": [exception]})
        );
    }
    for (code, at, expected) in [
        (
            "stronger-source",
            "/Library/Managed Preferences",
            "PATH#SETTING",
        ),
        (
            "writable-program",
            "{{managed_dir}}/hooks/a",
            "as the device reports it",
        ),
    ] {
        policyseal(&["check", create_policy(code, at).arg()])
            .exits(1)
            .says(expected);
    }
}
