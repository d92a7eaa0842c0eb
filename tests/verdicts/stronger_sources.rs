use std::fs;

use policyseal_shared::Os;
use policyseal_tests::{Device, Folder, Program};
use serde_json::{Value, json};

use crate::{enrolled, judged, publishing};

pub const DEVICE_PLIST: &str = "Library/Managed Preferences/com.anthropic.claudecode.plist";
pub const USER_PLIST: &str = "Library/Managed Preferences/dev/com.anthropic.claudecode.plist";
pub const HKLM: &str = "Registry/HKLM/SOFTWARE/Policies/ClaudeCode/Settings";

fn settings() -> Value {
    json!({
        "permissions": {"deny": ["Bash(curl *)"]},
        "allowManagedHooksOnly": true,
        "env": {"DISABLE_TELEMETRY": "1"},
    })
}

fn device(os: Os) -> Device {
    enrolled(&publishing(&settings(), &[]), os)
}

pub fn xml(members: &str) -> String {
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?><plist version="1.0"><dict>{members}</dict></plist>"#
    )
}

fn binary(members: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    let plist = plist::Value::from_reader_xml(xml(members).as_bytes()).unwrap();
    plist.to_writer_binary(&mut bytes).unwrap();
    bytes
}

const OTHER_MODEL: &str = "<key>model</key><string>opus</string>";

#[test]
fn a_clean_install_has_no_finding_on_any_system() {
    let organisation = publishing(&settings(), &[("CLAUDE.md", "Be careful.\n")]);
    for os in Os::ALL {
        assert_eq!(judged(&enrolled(&organisation, os), "compliant", &[]), "[]");
    }
}

#[test]
fn a_profile_for_the_device_or_a_user_shadows_in_either_form() {
    let device = device(Os::Macos);
    for path in [DEVICE_PLIST, USER_PLIST] {
        for bytes in [xml(OTHER_MODEL).into_bytes(), binary(OTHER_MODEL)] {
            device.root.write(path, bytes);
            let said = judged(&device, "shadowed", &["stronger-source"]);
            assert!(
                said.contains("allowManagedHooksOnly, permissions.deny;"),
                "{said}"
            );
            assert!(!said.contains("DISABLE_TELEMETRY"), "{said}");
        }
        fs::remove_file(device.root.join(path)).unwrap();
        judged(&device, "compliant", &[]);
    }
}

#[test]
fn a_profile_with_no_policy_key_is_passed_over_and_a_broken_one_is_not() {
    let device = device(Os::Macos);
    for members in ["", "<key>wslInheritsWindowsSettings</key><true/>"] {
        device.root.write(DEVICE_PLIST, xml(members));
        judged(&device, "compliant", &[]);
    }
    for broken in [
        "bplist00 cut short".into(),
        xml(&format!("<key>a</key>{}", "<array>".repeat(100_000))),
    ] {
        device.root.write(DEVICE_PLIST, broken);
        judged(&device, "shadowed", &["broken-source"]);
    }
}

#[test]
fn a_merging_source_shadows_only_what_it_changes() {
    let device = device(Os::Windows);
    let mut theirs = json!({
        "managedSourcesBehavior": "merge",
        "permissions": {"deny": ["WebFetch"]},
        "allowManagedHooksOnly": false,
    });
    device.root.write(HKLM, theirs.to_string());
    judged(&device, "compliant", &[]);

    device
        .root
        .write("Users/dev/.local/share/claude/versions/2.1.240", "");
    judged(&device, "compliant", &["client-version"]);

    theirs["env"] = json!({"DISABLE_TELEMETRY": "0"});
    device.root.write(HKLM, theirs.to_string());
    let said = judged(&device, "shadowed", &["stronger-source"]);
    assert!(said.contains("overrides env.DISABLE_TELEMETRY;"), "{said}");
}

#[test]
fn a_registry_value_shadows_unless_it_says_the_same() {
    let device = device(Os::Windows);
    for (text, verdict, code) in [
        (r#"{"model": "opus"}"#.into(), "shadowed", "stronger-source"),
        (settings().to_string(), "compliant", "second-source"),
        (
            r#"{"policyHelper": {"path": "C:\\h.exe"}}"#.into(),
            "shadowed",
            "policy-helper",
        ),
        ("{'model': 1}".into(), "shadowed", "broken-source"),
        (String::new(), "shadowed", "broken-source"),
        (" \r\n".into(), "shadowed", "broken-source"),
    ] {
        device.root.write(HKLM, text);
        let said = judged(&device, verdict, &[code]);
        assert!(said.contains(r#""HKLM\\SOFTWARE"#), "{said}");
    }
    // Below `--root`, bytes that are not text stand for a value that is not a string.
    device.root.write(HKLM, [0xff, 0]);
    judged(&device, "shadowed", &["broken-source"]);
    fs::remove_file(device.root.join(HKLM)).unwrap();
    fs::create_dir(device.root.join(HKLM)).unwrap();
    judged(&device, "compliant", &["ignored-source"]);
}

#[test]
fn a_stronger_source_does_not_shadow_a_release_with_no_settings() {
    let organisation = policyseal_tests::Organisation::with(&[("CLAUDE.md", "Be careful.\n")]);
    let device = enrolled(&organisation, Os::Macos);
    device.root.write(DEVICE_PLIST, xml(OTHER_MODEL));
    judged(&device, "compliant", &[]);
}

#[test]
fn wsl_is_shadowed_only_when_it_inherits_a_windows_policy() {
    let device = device(Os::Linux);
    let windows = "mnt/c/Program Files/ClaudeCode";
    device.root.write(
        "proc/sys/kernel/osrelease",
        "6.6.87.2-microsoft-standard-WSL2\n",
    );
    device.root.write(
        &format!("{windows}/managed-settings.json"),
        r#"{"model": "opus"}"#,
    );
    judged(&device, "compliant", &[]);

    let switch = r#"{"wslInheritsWindowsSettings": true}"#;
    device
        .root
        .write(&format!("{windows}/managed-settings.d/wsl.json"), switch);
    let said = judged(&device, "shadowed", &["stronger-source"]);
    assert!(said.contains("env.DISABLE_TELEMETRY"), "{said}");

    device
        .root
        .write("proc/sys/kernel/osrelease", "6.1.0-18-amd64\n");
    judged(&device, "compliant", &[]);
}

#[test]
fn a_users_cached_remote_settings_are_a_warning_that_names_what_survives() {
    let organisation = publishing(&settings(), &[]);
    for (os, home) in [
        (Os::Linux, "home/dev"),
        (Os::Macos, "Users/dev"),
        (Os::Windows, "Users/dev"),
    ] {
        let (device, cache) = (
            enrolled(&organisation, os),
            format!("{home}/.claude/remote-settings.json"),
        );
        for harmless in ["{}", "", "not JSON", "[1]"] {
            device.root.write(&cache, harmless);
            judged(&device, "compliant", &[]);
        }
        device.root.write(&cache, r#"{"model": "opus"}"#);
        let said = judged(&device, "compliant", &["remote-settings"]);
        assert!(
            said.contains("leaves env.DISABLE_TELEMETRY in force"),
            "{said}"
        );
    }
}

#[test]
fn policy_files_where_the_client_does_not_look_are_warnings() {
    let device = device(Os::Windows);
    for path in [
        "ProgramData/ClaudeCode",
        "Program Files (x86)/ClaudeCode",
        "Users/dev/.claude",
    ] {
        device
            .root
            .write(&format!("{path}/managed-settings.json"), "{}");
    }
    device.root.write("Program Files/WSL/wsl.exe", "");
    let key = "Registry/HKLM/SOFTWARE/Microsoft/Windows/CurrentVersion";
    device
        .root
        .write(&format!("{key}/ProgramFilesDir"), r"M:\Program Files");
    let codes = [
        "uncovered-wsl",
        "legacy-path",
        "misplaced-policy",
        "misplaced-policy",
        "moved-program-files",
    ];
    judged(&device, "compliant", &codes);
}

#[test]
fn the_server_hears_that_a_device_is_shadowed() {
    let organisation = publishing(&settings(), &[]);
    let device = enrolled(&organisation, Os::Macos);
    device.root.write(DEVICE_PLIST, xml(OTHER_MODEL));
    assert_eq!(device.sync()["changed"], false);
    assert_eq!(organisation.devices()[0]["verdict"], "shadowed");
}

fn awkward_settings() -> Value {
    json!({
        "permissions": {"deny": ["Bash(curl *)"]},
        "cleanupPeriodDays": 7,
        "companyAnnouncements": ["<a> & \"b\" \\ é 😀\r\n  next "],
        "allowManagedHooksOnly": true,
    })
}

fn build(policy: &Folder, format: &str, out: &str) -> policyseal_tests::Outcome {
    Program::policyseal()
        .args(["build", policy.arg(), "--format", format, "--out", out])
        .run()
}

#[test]
fn a_built_profile_says_the_same_as_the_release_and_is_reproducible() {
    let policy = Folder::with(&[("managed-settings.json", awkward_settings().to_string())]);
    let out = Folder::empty();
    build(&policy, "mobileconfig", out.arg()).succeeds();
    build(&policy, "mobileconfig", &out.arg_for("again.mobileconfig")).succeeds();
    assert_eq!(
        out.read("claude-code.mobileconfig"),
        out.read("again.mobileconfig")
    );

    let profile = plist::Value::from_file(out.join("claude-code.mobileconfig")).unwrap();
    let profile = profile.into_dictionary().unwrap();
    assert_eq!(profile["PayloadType"].as_string(), Some("Configuration"));
    let payload = &profile["PayloadContent"].as_array().unwrap()[0];
    let domain = payload.as_dictionary().unwrap()["PayloadType"].as_string();
    assert_eq!(domain, Some("com.anthropic.claudecode"));

    let device = enrolled(&publishing(&awkward_settings(), &[]), Os::Macos);
    device.root.write(DEVICE_PLIST, "");
    payload
        .to_file_binary(device.root.join(DEVICE_PLIST))
        .unwrap();
    judged(&device, "compliant", &["second-source"]);
}

#[test]
fn a_built_registry_file_holds_the_settings_as_one_string_value() {
    let policy = Folder::with(&[("managed-settings.json", awkward_settings().to_string())]);
    let out = Folder::empty();
    build(&policy, "reg", out.arg()).succeeds();
    let bytes = fs::read(out.join("claude-code.reg")).unwrap();
    let units: Vec<_> = bytes
        .chunks(2)
        .map(|pair| u16::from_le_bytes([pair[0], pair[1]]))
        .collect();
    let text = String::from_utf16(&units).unwrap();
    let head = "\u{feff}Windows Registry Editor Version 5.00\r\n\r\n[HKEY_LOCAL_MACHINE\\SOFTWARE\\Policies\\ClaudeCode]\r\n\"Settings\"=";
    // The two escapes of a registry file are among JSON's.
    let value: String = serde_json::from_str(text.strip_prefix(head).unwrap()).unwrap();
    assert!(value.is_ascii());
    assert_eq!(
        serde_json::from_str::<Value>(&value).unwrap(),
        awkward_settings()
    );
}

#[test]
fn a_stronger_source_is_not_built_without_settings_or_for_another_system() {
    let (policy, out) = (
        Folder::with(&[("CLAUDE.md", "Be careful.\n")]),
        Folder::empty(),
    );
    build(&policy, "reg", out.arg())
        .exits(1)
        .says("has no managed-settings.json");
    let arguments = [
        "build",
        policy.arg(),
        "--format",
        "reg",
        "--os",
        "linux",
        "--out",
        out.arg(),
    ];
    Program::policyseal()
        .args(arguments)
        .run()
        .exits(1)
        .says("is for windows");
    assert!(out.files("").is_empty());
}
