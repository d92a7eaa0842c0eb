//! A damaged state folder is reported, and healed by the next sync.

use std::fs;
use std::path::Path;

use policyseal_shared::Digest;
use policyseal_tests::{Device, Organisation, POLICY, wait_until};
use serde_json::{Value, json};

use crate::support::*;

fn flip_a_bit(path: &Path) {
    let mut bytes = fs::read(path).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(path, bytes).unwrap();
}

fn state_files(device: &Device) -> Vec<String> {
    let files = device.root.files(state_dir(device)).into_keys();
    files
        .filter(|name| name != "lock" && name != "private/reserve")
        .map(|name| format!("{}/{name}", state_dir(device)))
        .collect()
}

#[test]
fn any_one_damaged_file_is_reported_and_healed_with_no_server() {
    let device = Organisation::with(FULL).device();
    let damages: [fn(&Path); 4] = [
        |path| fs::write(path, "").unwrap(),
        |path| fs::remove_file(path).unwrap(),
        |path| {
            fs::remove_file(path)
                .and_then(|()| fs::create_dir(path))
                .unwrap()
        },
        flip_a_bit,
    ];
    let (mut files, signed) = (state_files(&device), device.installed());
    // The policy depends on neither: one is for other programs, and the other only dates events.
    files.retain(|name| !name.ends_with("status.json") && !name.ends_with("intact.json"));
    assert_eq!(files.len(), 5, "{files:?}");
    for (name, damage) in files
        .iter()
        .flat_map(|name| damages.map(|damage| (name, damage)))
    {
        let (intact, remembered) = (device.root.read(name), queued(&device).len());
        damage(&device.root.join(name));
        match name.ends_with("receipt.json") {
            true => assert_judged(&device, "untrusted", "bad-receipt"),
            false => assert_judged(&device, "compliant", "state-damaged"),
        }
        device.run(["sync"]).exits(3).says("was damaged");
        assert_eq!(
            (device.root.read(name), device.installed()),
            (intact, signed.clone())
        );
        assert_eq!(queued(&device)[remembered].code, "state-damaged");
    }
}

#[test]
fn a_spare_identity_that_an_interrupted_write_left_behind_is_no_damage() {
    let device = Organisation::with(POLICY).device();
    let path = format!("{}/private/device.spare.json", state_dir(&device));
    for (field, value, is_damage) in [
        ("listed", json!([]), false),
        ("device", json!("0".repeat(32)), true),
    ] {
        let mut spare: Value = serde_json::from_str(&device.root.read(&path)).unwrap();
        spare["content"][field] = value;
        spare["sha256"] = json!(Digest::of(spare["content"].to_string()));
        device.root.write(&path, spare.to_string());
        assert_eq!(
            judged(&device).1.contains(&"state-damaged".into()),
            is_damage
        );
    }
}

#[test]
fn what_only_the_server_has_is_fetched_again() {
    let organisation = Organisation::with(FULL);
    let device = organisation.device();
    let signed = device.installed();
    for spared in [&["private", "receipt"][..], &["private"]] {
        let doomed = state_files(&device)
            .into_iter()
            .filter(|name| !spared.iter().any(|it| name.contains(it)));
        doomed.for_each(|name| device.root.write(&name, "damaged"));
        plant(&device, SETTINGS, WEAK);
        assert_eq!(device.sync()["changed"], true);
        assert_eq!(device.installed(), signed);
        assert!(!judged(&device).1.contains(&"state-damaged".into()));
    }
    device.run(["uninstall"]).succeeds();
    assert!(device.installed().is_empty());
}

#[test]
fn a_lost_cache_is_not_rebuilt_from_an_edit_of_the_same_length() {
    let organisation = Organisation::with(FULL);
    let device = organisation.device();
    let signed = device.installed();
    let mut names = state_files(&device).into_iter();
    let cache = names.find(|name| name.contains("cache-")).unwrap();
    fs::remove_file(device.root.join(cache)).unwrap();
    flip_a_bit(&device.managed("CLAUDE.md"));
    device.sync();
    assert_eq!(device.installed(), signed);
    assert!(!judged(&device).1.contains(&"state-damaged".into()));
}

#[test]
fn a_device_that_has_lost_its_key_keeps_its_policy_and_can_enrol_again() {
    let organisation = Organisation::with(POLICY);
    let device = organisation.device();
    let keys = state_files(&device)
        .into_iter()
        .filter(|name| name.contains("private/device"));
    keys.for_each(|name| device.root.write(&name, "damaged"));
    plant(&device, SETTINGS, WEAK);
    device.run(["sync"]).exits(1).says("key is damaged");
    assert_judged(&device, "compliant", "state-damaged");
    device.enroll(&organisation.token(&[])).succeeds();
    device.sync();
}

#[test]
fn a_receipt_from_a_newer_agent_is_left_as_it_is() {
    let organisation = Organisation::with(POLICY);
    let device = organisation.device();
    device.root.write(
        &format!("{}/receipt.json", state_dir(&device)),
        r#"{"format": 2}"#,
    );
    let files = || {
        let mut files = device.root.files("");
        files.retain(|name, _| !name.ends_with("status.json"));
        files
    };
    let before = files();
    device.run(["sync"]).exits(1).says("upgrade");
    assert_judged(&device, "untrusted", "unknown-format");
    assert_eq!(
        (files(), last_verdict(&device)),
        (before, "untrusted".into())
    );
}

fn last_verdict(device: &Device) -> String {
    let status = device
        .root
        .read(&format!("{}/status.json", state_dir(device)));
    let status: serde_json::Value = serde_json::from_str(&status).unwrap();
    status["verdict"].as_str().unwrap().into()
}

#[test]
fn a_service_that_can_no_longer_check_the_policy_stops_calling_it_compliant() {
    let device = Organisation::with(POLICY).device();
    let service = Service::start(&device);
    plant(&device, SETTINGS, WEAK);
    service.wait_for("repair ");
    wait_until("it is compliant", || last_verdict(&device) == "compliant");
    // In one step, as the service would restore a half-written receipt.
    let receipt = device.root.join(state_dir(&device)).join("receipt.json");
    device.root.write("newer", r#"{"format": 2}"#);
    fs::rename(device.root.join("newer"), receipt).unwrap();
    wait_until("it is untrusted", || last_verdict(&device) == "untrusted");
}

#[test]
fn a_drift_that_cannot_be_repaired_is_recorded_once_and_others_are_still_repaired() {
    let (export, device) = (Export::of(&Organisation::with(FULL)), Device::blank());
    export.apply(&device).run().succeeds();
    let signed = device.read(SETTINGS);
    let mut names = state_files(&device).into_iter();
    let cache = names.find(|name| name.contains("cache-")).unwrap();
    fs::remove_file(device.root.join(cache)).unwrap();
    plant(&device, "CLAUDE.md", "Anything goes.");

    let service = Service::start(&device);
    service.wait_for("cannot repair");
    for _ in 0..3 {
        fs::remove_file(device.managed(SETTINGS)).unwrap();
        wait_until("the settings are back", || {
            holds(&device, SETTINGS, signed.as_bytes())
        });
    }
    wait_until("it is drifted", || last_verdict(&device) == "drifted");
    drop(service);
    let events = queued(&device).into_iter();
    let stuck: Vec<_> = events.filter(|it| it.code == "modified").collect();
    assert_eq!((stuck.len(), stuck[0].repaired), (1, None));
    assert_eq!(quarantined(&device), ["Anything goes."]);
}
