//! Hooks, helpers and the sandbox need things of the machine.

use std::os::unix::fs::symlink;

use policyseal_shared::Os;
use policyseal_tests::{Device, Folder, Organisation, Program};
use serde_json::{Value, json};

use crate::{chmod, enrolled, install_program, judged, publishing};

fn with_hook(command: &str) -> Value {
    json!({"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": command}]}]}})
}

/// Makes the tree a whole system, in which what is not there is missing.
fn give_a_system(device: &Device) {
    install_program(device, "usr/bin/sh", "");
    install_program(device, "usr/bin/env", "");
    symlink("usr/bin", device.root.join("bin")).unwrap();
}

#[test]
fn every_template_and_the_example_install_with_no_finding() {
    let (organisation, work) = (Organisation::serving(), Folder::empty());
    let templates = ["baseline", "consultancy", "strict"].map(|name| {
        Program::policyseal()
            .args(["new", &work.arg_for(name), "--template", name])
            .run()
            .succeeds();
        work.arg_for(name)
    });
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/company");
    for policy in templates.iter().map(String::as_str).chain([example]) {
        organisation
            .run(["publish", policy, "-m", "A change"])
            .succeeds();
        for os in Os::ALL {
            assert_eq!(judged(&enrolled(&organisation, os), "compliant", &[]), "[]");
        }
    }
}

#[test]
fn a_hook_outside_the_release_must_be_there_and_able_to_run() {
    let device = enrolled(
        &publishing(&with_hook("/opt/corp/guard --strict"), &[]),
        Os::Linux,
    );
    judged(&device, "shadowed", &["missing-program"]);
    install_program(&device, "opt/corp/guard", "#!/bin/sh\n");
    judged(&device, "compliant", &[]);
    for (path, mode, verdict, code) in [
        ("opt/corp/guard", 0o644, "shadowed", "unusable-program"),
        ("opt/corp", 0o700, "shadowed", "unusable-program"),
        ("opt/corp/guard", 0o777, "shadowed", "writable-program"),
        ("opt", 0o777, "shadowed", "writable-program"),
    ] {
        chmod(&device, path, mode);
        judged(&device, verdict, &[code]);
        chmod(&device, path, 0o755);
    }
    install_program(&device, "opt/corp/guard", "#!/bin/sh\r\n");
    assert!(judged(&device, "shadowed", &["unusable-program"]).contains("CRLF"));
}

#[test]
fn a_writable_program_shadows_however_a_blocking_hook_runs_it() {
    let (organisation, device) = (Organisation::serving(), Device::blank());
    device.enroll(&organisation.token(&[])).succeeds();
    give_a_system(&device);
    install_program(&device, "usr/bin/timeout", "");
    install_program(&device, "opt/corp/uses-guard", "#!/opt/corp/guard\n");
    for path in ["opt/corp/guard", "usr/local/bin/guard"] {
        install_program(&device, path, "#!/bin/sh\nexit 0\n");
        chmod(&device, path, 0o777);
    }
    for (event, command, verdict) in [
        ("PreToolUse", "/opt/corp/guard || exit 2", "shadowed"),
        ("PreToolUse", "timeout 5 sh -e /opt/corp/guard", "shadowed"),
        (
            "PermissionRequest",
            "[ -x /opt/corp/guard ] && /opt/corp/guard",
            "shadowed",
        ),
        ("PreToolUse", "env -u BASH_ENV /opt/corp/guard", "shadowed"),
        (
            "PreToolUse",
            "timeout -s KILL 5 /opt/corp/guard",
            "shadowed",
        ),
        ("PreToolUse", "/opt/corp/uses-guard || exit 2", "shadowed"),
        (
            "PreToolUse",
            "/usr/bin/env -i PATH=/bin /opt/corp/uses-guard",
            "shadowed",
        ),
        ("UserPromptSubmit", "guard", "shadowed"),
        ("Notification", "/opt/corp/guard", "compliant"),
    ] {
        let hook = json!({"type": "command", "command": command});
        let settings = json!({"hooks": {event: [{"hooks": [hook]}]}});
        organisation.publish(&[("managed-settings.json", settings.to_string())]);
        device.sync();
        judged(&device, verdict, &["writable-program"]);
    }
}

#[test]
fn shell_syntax_in_an_inline_guard_is_not_taken_for_a_program() {
    let (organisation, device) = (Organisation::serving(), Device::blank());
    device.enroll(&organisation.token(&[])).succeeds();
    for command in [
        "command -v jq &>/dev/null || exit 2 # a; b/c",
        r#"[[ "$(cat)" =~ (\.env|secrets/key) ]] && exit 2"#,
        r#"case "$(cat)" in */.env|config/prod) exit 2;; esac"#,
        "names=(.git/config secrets/key); exit $((size/1024))",
    ] {
        organisation.publish(&[("managed-settings.json", with_hook(command).to_string())]);
        device.sync();
        judged(&device, "compliant", &[]);
    }
}

#[test]
fn a_signed_hook_needs_its_interpreter() {
    for (first_line, verdict, code) in [
        ("#!/usr/bin/python3\n", "shadowed", "missing-program"),
        (
            "#!/usr/bin/env python3\n",
            "compliant",
            "missing-prerequisite",
        ),
    ] {
        let settings = with_hook("{{managed_dir}}/hooks/guard.py");
        let device = enrolled(
            &publishing(&settings, &[("hooks/guard.py", first_line)]),
            Os::Macos,
        );
        judged(&device, "compliant", &[]);
        give_a_system(&device);
        assert!(judged(&device, verdict, &[code]).contains("python3"));
        install_program(&device, "usr/bin/python3.12", "");
        symlink("/bin/python3.12", device.root.join("usr/bin/python3")).unwrap();
        judged(&device, "compliant", &[]);
    }
}

#[test]
fn a_shell_hook_on_windows_needs_git_bash() {
    let organisation = publishing(
        &with_hook("{{managed_dir}}/hooks/guard.sh"),
        &[("hooks/guard.sh", "#!/bin/sh\n")],
    );
    let device = enrolled(&organisation, Os::Windows);
    device.root.write("Windows/System32/cmd.exe", "");
    judged(&device, "compliant", &["missing-prerequisite"]);
    device.root.write("Program Files/Git/bin/bash.exe", "");
    judged(&device, "compliant", &[]);
}

#[test]
fn a_signed_policy_helper_is_a_warning_and_shadows_if_it_is_missing() {
    let settings = json!({"policyHelper": {"path": "/opt/helper"}});
    let windows = "[os.windows]\nlayers = [\"windows\"]\n";
    let layer = r#"{"policyHelper": {"path": "C:\\helper.exe"}}"#;
    let others = [
        ("policyseal.toml", windows),
        ("layers/windows/managed-settings.json", layer),
    ];
    let device = enrolled(&publishing(&settings, &others), Os::Linux);
    judged(&device, "shadowed", &["missing-program", "policy-helper"]);
    install_program(&device, "opt/helper", "");
    judged(&device, "compliant", &["policy-helper"]);
}

#[test]
fn a_sandbox_that_cannot_start_shadows_if_the_policy_insists_on_it() {
    for (insists, verdict) in [(true, "shadowed"), (false, "compliant")] {
        let settings =
            json!({"sandbox": {"enabled": true, "failIfUnavailable": insists}}).to_string();
        let device = enrolled(
            &Organisation::with(&[
                ("CLAUDE.md", "Be careful.\n"),
                ("policyseal.toml", "[os.linux]\nlayers = [\"sandbox\"]\n"),
                ("layers/sandbox/managed-settings.json", &settings),
            ]),
            Os::Linux,
        );
        give_a_system(&device);
        install_program(&device, "usr/bin/bwrap", "");
        assert!(judged(&device, verdict, &["no-sandbox"]).contains("install socat"));
        install_program(&device, "usr/bin/socat", "");
        judged(&device, "compliant", &[]);

        device.root.write(
            "proc/sys/kernel/apparmor_restrict_unprivileged_userns",
            "1\n",
        );
        device.root.write("etc/apparmor.d/other", "");
        assert!(judged(&device, "compliant", &["missing-prerequisite"]).contains("AppArmor"));
        device.root.write("etc/apparmor.d/bwrap", "");
        judged(&device, "compliant", &[]);
    }
}

#[test]
fn a_client_that_the_policy_will_not_let_start_is_a_warning() {
    let device = enrolled(
        &publishing(&json!({"requiredMinimumVersion": "2.1.200"}), &[]),
        Os::Linux,
    );
    device
        .root
        .write("home/dev/.local/share/claude/versions/2.1.99", "");
    assert!(judged(&device, "compliant", &["client-version"]).contains("2.1.200 or later"));
    device
        .root
        .write("home/dev/.local/share/claude/versions/2.1.240", "");
    judged(&device, "compliant", &[]);
}

#[test]
fn a_signed_hook_that_is_missing_is_drift_and_nothing_else() {
    let hook = json!({"type": "command", "command": "{{managed_dir}}/hooks/guard.sh"});
    let settings = json!({"hooks": {"PreToolUse": [{"hooks": [hook]}]}});
    let organisation = publishing(&settings, &[("hooks/guard.sh", "#!/bin/sh\n")]);
    let device = enrolled(&organisation, Os::Linux);
    std::fs::remove_file(device.managed("hooks/guard.sh")).unwrap();
    judged(&device, "drifted", &["missing"]);
}
