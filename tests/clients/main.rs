//! Codex, Gemini CLI, FreeCode and pw code: from a policy folder to what each client does.

mod checks;
mod compiling;
mod devices;
mod faults;
#[cfg(target_os = "linux")]
mod real;
mod user_sync;

use policyseal_tests::{Folder, Program};
use serde_json::Value;

const REQUIREMENTS: &str = "clients/codex/requirements.toml";
const GEMINI: &str = "clients/gemini/settings.json";
const GEMINI_RULES: &str = "clients/gemini/policies/company.toml";
const FREECODE: &str = "clients/freecode/settings.json";
const PW_CODE: &str = "clients/pw-code/code.json";

/// Something for each client, with no finding.
const POLICY: &[(&str, &str)] = &[
    (
        REQUIREMENTS,
        r#"additional_developer_instructions = "Never paste customer data."
allowed_sandbox_modes = ["read-only", "danger-full-access"]

[mcp_servers.docs]
identity = { command = "true" }

[[rules.prefix_rules]]
pattern = [{ token = "touch" }, { any_of = ["denied", "secret"] }]
decision = "forbidden"
justification = "Ask the platform team."

[[rules.prefix_rules]]
pattern = [{ token = "terraform" }, { token = "destroy" }]
decision = "prompt"
"#,
    ),
    (
        GEMINI,
        r#"{
  // Only ours.
  "mcp": {"allowed": ["docs"]},
  "context": {"includeDirectories": ["{{managed_dir}}"], "loadMemoryFromIncludeDirectories": true}
}"#,
    ),
    ("clients/gemini/GEMINI.md", "Never paste customer data.\n"),
    (
        GEMINI_RULES,
        r#"[[rule]]
toolName = "run_shell_command"
commandPrefix = ["touch denied", "touch secret"]
decision = "deny"
priority = 1
# The client cannot read this form of string, so it must be written anew.
denyMessage = """"It's not allowed""""
"#,
    ),
    (
        FREECODE,
        r#"{"permissions": {"ask": ["Bash"], "deny": ["Bash(git push:*)", "Read(//etc/**)"]}, "memory": {"autoExtract": false}}"#,
    ),
    ("clients/freecode/CLAUDE.md", "Never paste customer data.\n"),
    (
        PW_CODE,
        r#"{"permissionMode": "read-only", "allowedTools": ["Bash(git status:*)"]}"#,
    ),
];

/// Like "error wrong-type, warning unknown-key", or empty.
fn check(path: &str) -> (String, Value) {
    let outcome = Program::policyseal()
        .args(["check", path, "--format", "json"])
        .run();
    let mut findings = outcome.json()["findings"].clone();
    // Every policy with Gemini CLI settings gets this warning, which has a test of its own.
    let is_windows_warning =
        |it: &Value| it["code"] == "wrong-system" && it["at"] == "gemini:settings.json";
    findings
        .as_array_mut()
        .unwrap()
        .retain(|it| !is_windows_warning(it));
    let summary = |it: &Value| format!("{} {}", it["severity"], it["code"]).replace('"', "");
    let mut found: Vec<_> = findings.as_array().unwrap().iter().map(summary).collect();
    found.sort();
    outcome.exits(found.iter().any(|it| it.starts_with("error")).into());
    (found.join(", "), findings)
}

#[track_caller]
fn assert_findings(files: &[(&str, &str)], expected: &str) -> Value {
    let (found, findings) = check(Folder::with(files).arg());
    assert_eq!(found, expected, "{files:?}\n{findings:#}");
    findings
}
