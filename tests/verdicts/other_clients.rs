//! Directories that users can write to, as Gemini CLI and Codex meet them.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use policyseal_shared::Os;
use policyseal_tests::{Device, Organisation};
use serde_json::json;

use crate::{chmod, enrolled, install_program, judged};

const GEMINI_SETTINGS: &str = "clients/gemini/settings.json";
const OPENAI: &str = "ProgramData/OpenAI";

#[test]
fn gemini_skips_its_settings_below_a_directory_that_others_can_write() {
    let organisation = Organisation::with(&[(GEMINI_SETTINGS, "{}")]);
    for (os, directory, mode) in [
        (Os::Macos, "Library/Application Support", 0o775),
        (Os::Linux, "etc", 0o1777),
        (Os::Windows, "ProgramData", 0o1777),
    ] {
        let device = enrolled(&organisation, os);
        judged(&device, "compliant", &[]);
        chmod(&device, directory, mode);
        assert!(judged(&device, "shadowed", &["skipped-settings"]).contains(directory));
    }
}

#[test]
fn gemini_loads_its_rule_files_below_such_a_directory() {
    let rule = "[[rule]]\ntoolName = 'web_fetch'\ndecision = 'deny'\npriority = 1";
    let device = Organisation::with(&[("clients/gemini/policies/a.toml", rule)]).device();
    chmod(&device, "etc", 0o775);
    judged(&device, "compliant", &[]);
}

#[test]
fn an_exact_protected_copy_that_the_system_variable_names_is_in_force() {
    let device = enrolled(&Organisation::with(&[(GEMINI_SETTINGS, "{}")]), Os::Windows);
    chmod(&device, "ProgramData", 0o1777);
    let variable = "Registry/HKLM/SYSTEM/CurrentControlSet/Control/Session Manager/Environment/GEMINI_CLI_SYSTEM_SETTINGS_PATH";
    device
        .root
        .write(variable, r"C:\Program Files\gemini-cli\settings.json");
    let copy = "Program Files/gemini-cli/settings.json";
    device.root.write(
        copy,
        device.root.read("ProgramData/gemini-cli/settings.json"),
    );
    judged(&device, "compliant", &[]);
    chmod(&device, "Program Files/gemini-cli", 0o775);
    judged(&device, "shadowed", &["skipped-settings"]);
    device.root.write(copy, r#"{"outdated": true}"#);
    judged(&device, "shadowed", &["stronger-source"]);
}

#[test]
fn gemini_skips_a_server_whose_program_or_script_others_can_change() {
    let servers = json!({"mcpServers": {
        "binary": {"command": "/opt/homebrew/bin/server", "args": ["/opt/homebrew/data.db"]},
        "script": {"command": "node", "args": ["--no-warnings", "index.js"], "cwd": "/opt/homebrew/lib"},
        "protected": {"command": "/opt/corp/server", "args": ["/opt/homebrew/data.db"]},
    }});
    let device = Organisation::with(&[(GEMINI_SETTINGS, servers.to_string())]).device();
    for path in [
        "homebrew/bin/server",
        "homebrew/lib/index.js",
        "homebrew/data.db",
        "corp/server",
    ] {
        install_program(&device, &format!("opt/{path}"), "");
    }
    judged(&device, "compliant", &[]);
    chmod(&device, "opt/homebrew", 0o775);
    let findings = judged(&device, "shadowed", &["skipped-server"]);
    assert!(
        findings.contains("start mcpServers.binary, mcpServers.script, as"),
        "{findings}"
    );
}

#[test]
fn the_agent_takes_over_a_program_data_entry_that_a_user_created_first() {
    let requirements = "allowed_sandbox_modes = ['read-only']";
    let organisation = Organisation::with(&[("clients/codex/requirements.toml", requirements)]);
    let create_entries: [fn(&Device); 3] = [
        |device| device.root.write(OPENAI, "a user's file"),
        |device| symlink("../elsewhere", device.root.join(OPENAI)).unwrap(),
        |device| {
            device.root.write("ProgramData/OpenAI/other.txt", "");
            chmod(device, OPENAI, 0o777);
        },
    ];
    for (create_entry, code) in
        create_entries
            .into_iter()
            .zip(["replaced", "replaced", "wrong-mode"])
    {
        let device = Device::blank_on(Os::Windows);
        for directory in ["ProgramData", "elsewhere"] {
            fs::create_dir(device.root.join(directory)).unwrap();
        }
        create_entry(&device);
        device.enroll(&organisation.token(&[])).succeeds();
        judged(&device, "compliant", &[]);

        // The same after the install is a drift.
        fs::remove_dir_all(device.root.join(OPENAI)).unwrap();
        create_entry(&device);
        assert_eq!(device.verify()["findings"][0]["code"], code);
        device.sync();
        judged(&device, "compliant", &[]);

        let metadata = device.root.join(OPENAI).symlink_metadata().unwrap();
        assert!(metadata.is_dir() && metadata.permissions().mode() & 0o777 == 0o755);
        assert!(
            device
                .root
                .join(OPENAI)
                .join("Codex/requirements.toml")
                .is_file()
        );
        assert_eq!(
            fs::read_dir(device.root.join("elsewhere")).unwrap().count(),
            0
        );
        let quarantine = device
            .root
            .join("Program Files/policyseal/state/private/quarantine");
        let quarantined_count = fs::read_dir(quarantine).map_or(0, Iterator::count);
        assert_eq!(quarantined_count, if code == "replaced" { 2 } else { 0 });
    }
}
