//! An install that stops halfway, and is then aborted or uninstalled.

use std::fs;

use policyseal_tests::{Device, Organisation};
use serde_json::Value;

use crate::support::*;

const REQUIREMENTS: &str = "clients/codex/requirements.toml";
const INSTALLED_REQUIREMENTS: &str = "etc/codex/requirements.toml";
const FIRST_RELEASE: &[(&str, &str)] = &[
    ("CLAUDE.md", "First.\n"),
    (REQUIREMENTS, "allowed_sandbox_modes = ['read-only']"),
    (".claude/rules/style.md", "Write plainly.\n"),
];

/// Installs Claude Code's files of `second_release`, and then fails on Codex's file.
fn interrupt_install(organisation: &Organisation, second_release: &[(&str, &str)]) -> Device {
    let device = organisation.device();
    // A directory tree of this depth cannot be removed, as an immutable file cannot.
    let obstacle = device.root.join(INSTALLED_REQUIREMENTS);
    fs::remove_file(&obstacle).unwrap();
    fs::create_dir_all(obstacle.join("d/".repeat(301))).unwrap();
    organisation.publish(second_release);
    device.run(["sync"]).exits(3).says("not wholly installed");
    assert_eq!(device.read("CLAUDE.md"), "Second.\n");
    device
}

fn show_device(organisation: &Organisation) -> Value {
    let devices = organisation.devices();
    organisation.json(["devices", "show", devices[0]["id"].as_str().unwrap()])
}

#[track_caller]
fn assert_no_tampering_with_claude_code(organisation: &Organisation, device: &Device) {
    let shown = show_device(organisation);
    for event in shown["events"].as_array().unwrap() {
        let path = event["path"].as_str().unwrap();
        assert!(!path.contains("claude-code"), "{event}");
    }
    assert!(!quarantined(device).contains(&"Second.\n".into()));
}

#[test]
fn an_aborted_releases_changes_are_reverted_with_no_event() {
    let same_paths = [
        ("CLAUDE.md", "Second.\n"),
        FIRST_RELEASE[1],
        FIRST_RELEASE[2],
    ];
    for second_release in [&same_paths[..], &same_paths[..2]] {
        let organisation = Organisation::with(FIRST_RELEASE);
        let expected = Device::blank();
        Export::of(&organisation).apply(&expected).run().succeeds();
        let device = interrupt_install(&organisation, second_release);

        organisation
            .run(["rollout", "abort", "-m", "It fails"])
            .succeeds();
        device.run(["sync"]).exits(3);
        assert_eq!(device.installed(), expected.installed());
        fs::remove_dir_all(device.root.join(INSTALLED_REQUIREMENTS)).unwrap();
        assert_eq!(device.sync()["release"], 1);
        assert_compliant(&device);
        assert_no_tampering_with_claude_code(&organisation, &device);
    }
}

#[test]
fn uninstall_removes_an_unfinished_releases_files_with_no_event() {
    let organisation = Organisation::with(FIRST_RELEASE);
    let second_release = [
        ("CLAUDE.md", "Second.\n"),
        FIRST_RELEASE[1],
        FIRST_RELEASE[2],
    ];
    let device = interrupt_install(&organisation, &second_release);
    fs::remove_dir_all(device.root.join(INSTALLED_REQUIREMENTS)).unwrap();
    device.run(["uninstall"]).succeeds();
    assert!(device.installed().is_empty());
    assert_no_tampering_with_claude_code(&organisation, &device);
}

#[test]
fn an_unfinished_install_is_reported_with_its_release_and_path_until_it_finishes() {
    let organisation = Organisation::with(FIRST_RELEASE);
    let device = interrupt_install(
        &organisation,
        &[("CLAUDE.md", "Second.\n"), FIRST_RELEASE[1]],
    );
    for _ in 0..2 {
        let failure = show_device(&organisation)["status"]["failure"].take();
        assert_eq!(failure["release"], 2, "{failure}");
        assert!(
            failure["path"]
                .as_str()
                .unwrap()
                .contains("requirements.toml")
        );
        device.run(["sync"]).exits(3);
    }
    fs::remove_dir_all(device.root.join(INSTALLED_REQUIREMENTS)).unwrap();
    device.sync();
    assert_eq!(show_device(&organisation)["status"]["failure"], Value::Null);
}
