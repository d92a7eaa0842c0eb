//! The real client with a compiled policy, and a user who sets each switch.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;

use policyseal::sandbox::claude_code::{Outcome, Setup};
use policyseal_shared::clients::claude_code::switches::SWITCHES;
use policyseal_tests::claude;
use serde_json::json;

use crate::*;

/// A switch, a value that activates it, and content that it then disables.
const CASES: [(&str, &str, &str); 9] = [
    ("BASH_ENV", "/home/dev/exit.sh", "bash-hook"),
    ("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1", "managed-skill"),
    (
        "CLAUDE_CODE_DISABLE_CLAUDE_MDS",
        "1",
        "managed-instructions",
    ),
    ("CLAUDE_CODE_DISABLE_POLICY_SKILLS", "1", "managed-skill"),
    ("CLAUDE_CODE_SAFE_MODE", "1", "managed-rule"),
    ("CLAUDE_CODE_SESSIONEND_HOOKS_TIMEOUT_MS", "1", "end-hook"),
    ("CLAUDE_CODE_SHELL_PREFIX", "/bin/true", "guard-hook"),
    ("CLAUDE_CODE_SIMPLE", "1", "start-hook"),
    ("CLAUDE_CODE_STOP_HOOK_BLOCK_CAP", "1", "third-stop-hook"),
];
/// Its hooks run only after a permission prompt has gone unanswered for several seconds.
const UNTESTED_SWITCH: &str = "CLAUDE_CODE_DISABLE_PERMISSION_PROMPT_NOTIFY_HOOKS";

/// Blocks three times in a row, and then records that it got that far.
const STOP_HOOK: &str = r#"#!/bin/sh
grep -q '"stop_hook_active":true' || : > ~/stops
echo >> ~/stops
[ "$(wc -l < ~/stops)" -gt 3 ] || exit 2
echo third-stop-hook >> ~/log
"#;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Scope {
    User,
    Project,
    Shell,
}

fn build_policy() -> Folder {
    let run = |command: &str| json!([{"hooks": [{"type": "command", "command": command}]}]);
    let without_shell =
        json!({"type": "command", "command": "{{managed_dir}}/hooks/prompt.sh", "args": []});
    let session_end =
        json!({"type": "command", "command": "sleep 0.2; echo end-hook >> ~/log", "timeout": 30});
    let settings = json!({
        "permissions": {"allow": ["Bash"]},
        "hooks": {
            "PreToolUse": run("exit 2"),
            "SessionEnd": [{"hooks": [session_end]}],
            "SessionStart": run("echo start-hook"),
            "Stop": run("{{managed_dir}}/hooks/stop.sh"),
            "UserPromptSubmit": [{"hooks": [without_shell]}],
        },
    });
    let policy = Folder::with(&[
        (SETTINGS, &*settings.to_string()),
        ("CLAUDE.md", "managed-instructions"),
        (".claude/rules/a.md", "managed-rule"),
        (
            ".claude/skills/a/SKILL.md",
            "---\ndescription: managed-skill\n---\nText.\n",
        ),
        ("hooks/prompt.sh", "#!/bin/bash\necho bash-hook\n"),
        ("hooks/stop.sh", STOP_HOOK),
    ]);
    built(&policy, "default", "linux")
}

/// The content of `build` that has no effect when `variables` are set in `scope`.
fn list_disabled_content(
    build: &Folder,
    scope: Scope,
    variables: &[(&str, &str)],
) -> BTreeSet<&'static str> {
    let exported = variables.iter().filter(|_| scope == Scope::Shell);
    let exports: String = exported
        .map(|(name, value)| format!("export {name}={value}\n"))
        .collect();
    // The first session runs to its end, for the SessionEnd hook.
    let script = format!(
        "#!/bin/sh\n{exports}/sandbox/client --print Hello </dev/null >/dev/null\nexec /sandbox/client \"$@\"\n"
    );
    let launcher = Folder::with(&[("claude", script)]);
    fs::set_permissions(launcher.join("claude"), fs::Permissions::from_mode(0o755)).unwrap();

    let relay = Program::policyseal();
    let (relay, managed) = (relay.0.get_program().as_ref(), build.join("claude-code"));
    let mut setup = Setup::new(relay, &launcher.join("claude"), &managed).unwrap();
    setup.sandbox.mount(&claude(), "/sandbox/client").unwrap();
    setup
        .sandbox
        .write("/home/dev/exit.sh", "exit 0\n")
        .unwrap();
    let settings = json!({"env": Value::from_iter(variables.iter().copied())});
    let setup = match scope {
        Scope::User => setup.user_settings(&settings).unwrap(),
        Scope::Project => setup.project_settings(&settings).unwrap(),
        Scope::Shell => setup,
    };

    let mut client = setup.start().unwrap();
    let log = fs::read_to_string(client.sandbox.outside("/home/dev/log"));
    let mut observed = log.unwrap_or_default() + client.context();
    if client.call(&"Bash(true)".parse().unwrap()).unwrap() == Outcome::Denied {
        observed += "guard-hook";
    }
    let content = CASES.iter().map(|&(.., content)| content);
    content
        .filter(|content| !observed.contains(content))
        .collect()
}

#[test]
fn every_switch_has_a_case() {
    let cases = CASES
        .iter()
        .map(|&(name, ..)| name)
        .chain([UNTESTED_SWITCH]);
    let switches = SWITCHES.iter().map(|switch| switch.variable);
    assert_eq!(BTreeSet::from_iter(cases), BTreeSet::from_iter(switches));
}

#[test]
#[ignore = "needs Claude Code and bubblewrap"]
fn no_switch_disables_the_content_of_a_compiled_policy() {
    let build = build_policy();
    let variables = CASES.map(|(name, value, _)| (name, value));
    for scope in [Scope::User, Scope::Project, Scope::Shell] {
        let disabled = list_disabled_content(&build, scope, &variables);
        assert_eq!(disabled, BTreeSet::new(), "{scope:?}");
    }
}

#[test]
#[ignore = "needs Claude Code and bubblewrap"]
fn each_switch_disables_content_once_its_pin_is_deleted() {
    let build = build_policy();
    let path = "claude-code/managed-settings.json";
    let pinned: Value = build.read(path).parse().unwrap();
    for (index, (name, value, content)) in CASES.into_iter().enumerate() {
        let mut settings = pinned.clone();
        settings["env"]
            .as_object_mut()
            .unwrap()
            .remove(name)
            .unwrap();
        build.write(path, settings.to_string());
        let scope = [Scope::User, Scope::Shell][index % 2];
        let disabled = list_disabled_content(&build, scope, &[(name, value)]);
        assert!(
            disabled.contains(content),
            "{name} in {scope:?} disables {disabled:?}"
        );
    }
}
