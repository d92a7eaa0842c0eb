//! Joining an organisation, and what keeps one machine one device.

use policyseal_tests::{Device, Folder, Organisation, POLICY};

use crate::support::*;

#[test]
fn a_token_file_is_read_however_it_was_saved() {
    let organisation = Organisation::with(POLICY);
    let token = organisation.token(&[]);
    let utf16 = format!("\u{feff}{token}\r\n")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for saved in [format!("\u{feff}\"{token}\"\r\n").into_bytes(), utf16] {
        let (device, folder) = (Device::blank(), Folder::with(&[("token", saved)]));
        device
            .run(["enroll", "--token-file", &folder.arg_for("token")])
            .succeeds();
        assert_compliant(&device);
    }
}

#[test]
fn a_token_given_in_place_of_its_file_is_not_repeated() {
    let token = Organisation::serving().token(&[]);
    let outcome = Device::blank()
        .run(["enroll", "--token-file", &token])
        .exits(1)
        .says("not the token itself");
    assert!(!outcome.stderr.contains(&token));
}

#[test]
fn a_named_file_that_is_not_there_is_a_refusal() {
    let (device, fingerprint) = (Device::blank(), "0".repeat(64));
    let missing = device.root.arg_for("missing");
    for outcome in [
        device.run(["enroll", "--token-file", &missing]),
        device.run(["apply", &missing, "--trust", &fingerprint]),
    ] {
        outcome.exits(1).says(&missing);
    }
}

#[test]
fn a_machine_that_is_not_enrolled_says_so_and_gains_no_files() {
    let device = Device::blank();
    device.run(["sync"]).exits(1).says("not enrolled");
    device.run(["verify"]).exits(1).says("unmanaged");
    assert_eq!(times(device.root.path()).len(), 1);
}

#[test]
fn a_machine_can_enrol_before_the_first_release() {
    let organisation = Organisation::serving();
    let device = organisation.device();
    assert_eq!(organisation.devices()[0]["verdict"], "unmanaged");
    organisation.publish(POLICY);
    assert_eq!(device.sync()["release"], 1);
    assert_eq!(organisation.devices()[0]["verdict"], "compliant");
}

#[test]
fn a_second_organisation_is_refused_until_uninstall() {
    let (first, second) = (Organisation::with(POLICY), Organisation::with(FULL));
    let (device, token) = (first.device(), second.token(&[]));
    let before = device.root.files("");
    device.enroll(&token).exits(1).says("uninstall");
    assert_eq!(device.root.files(""), before);
    device.run(["uninstall"]).succeeds();
    device.enroll(&token).succeeds();
    device
        .run(["verify", "--trust", &first.fingerprint()])
        .exits(1)
        .says("untrusted");
}

#[test]
#[cfg(target_os = "linux")]
fn a_clone_keeps_its_policy_and_gets_an_identity_of_its_own() {
    let (organisation, device) = (Organisation::with(POLICY), Device::blank());
    device.root.write("etc/machine-id", "0001\n");
    device.enroll(&organisation.token(&[])).succeeds();

    device.root.write("etc/machine-id", "0002\n");
    std::fs::remove_file(device.managed(SETTINGS)).unwrap();
    device.run(["sync"]).exits(1).says("clone");
    assert_judged(&device, "compliant", "cloned");
    device.enroll(&organisation.token(&[])).succeeds();
    assert_eq!(organisation.devices().len(), 2);
    assert!(!judged(&device).1.contains(&"cloned".into()));
}

#[test]
fn uninstall_withdraws_a_token_that_waits_for_the_service() {
    let (token, device) = (Organisation::serving().token(&[]), Device::blank());
    let later = device
        .agent()
        .args(["enroll", "--later", "--token-file", "-"]);
    later.run_with_input(&token).succeeds();
    device
        .run(["uninstall"])
        .succeeds()
        .says("Removed the token");
    assert!(device.root.files("").is_empty());
}

#[test]
fn an_uninstalled_device_is_no_longer_listed_as_compliant() {
    let mut organisation = Organisation::with(POLICY);
    let (device, offline) = (organisation.device(), organisation.device());
    let unmanaged = || organisation.json(["devices", "--verdict", "unmanaged"])["devices"].clone();
    device.run(["uninstall", "--dry-run"]).succeeds();
    assert_eq!(unmanaged(), serde_json::json!([]));

    device.run(["uninstall"]).succeeds();
    let id = unmanaged()[0]["id"].as_str().unwrap().to_owned();
    organisation
        .run(["devices", "show", &id])
        .says("uninstalled");

    organisation.kill();
    offline
        .run(["uninstall"])
        .succeeds()
        .says("the server was not told");
    assert!(offline.root.files("").is_empty());
}
