//! A server's clock that jumps ahead, and is set right again.

use std::fs::File;
use std::io;

use jiff::Timestamp;
use policyseal_shared::verdict::Verdict;
use policyseal_tests::puppet::Puppet;
use policyseal_tests::{Clock, Device, Folder, Organisation, POLICY, wait_until};
use serde_json::Value;

const CONFIG: (&str, &str) = ("policyseal.toml", "[groups.other]");

fn serving() -> (Organisation, Clock, Device) {
    let (mut organisation, clock) = (Organisation::created(), Clock::default());
    organisation.start_as(clock.rules(organisation.serve()));
    organisation.publish(&[POLICY[0], CONFIG]);
    let device = organisation.device();
    (organisation, clock, device)
}

fn online_version(device: &Device) -> u64 {
    let receipt = device.root.read("var/lib/policyseal-agent/receipt.json");
    let receipt: Value = serde_json::from_str(&receipt).unwrap();
    receipt["assignment"]["signed"]["version"].as_u64().unwrap()
}

/// Leaves the server's versions ahead of the time, as they follow its clock and never fall.
fn run_versions_ahead(clock: &Clock, days: i32, device: &Device) {
    let before = online_version(device);
    clock.set_days_ahead(days);
    wait_until("the server signs afresh", || {
        device.sync();
        online_version(device) > before
    });
    clock.set_days_ahead(0);
}

fn recover(organisation: &mut Organisation, backup: &Folder) {
    organisation.restore(backup);
    let policy = Folder::with(&[POLICY[1], CONFIG]);
    organisation.json(["publish", policy.arg(), "-m", "Restored", "--recover"]);
}

#[test]
#[ignore = "needs faketime"]
fn a_certificate_from_the_future_is_replaced() {
    let (organisation, clock, device) = serving();
    clock.set_days_ahead(45);
    wait_until("it is renewed", || {
        organisation.log().contains("a new certificate")
    });
    clock.set_days_ahead(0);
    wait_until("a device gets through", || {
        device.run(["sync"]).status == Some(0)
    });
}

#[test]
#[ignore = "needs faketime"]
fn a_device_that_seemed_silent_is_heard_at_its_next_check_in() {
    let (organisation, clock, _) = serving();
    let mut quiet = Puppet::enrol(&organisation.token(&[]), "quiet");
    quiet.sync();
    let verdict = || organisation.json(["devices", "show", "quiet"])["verdict"].take();
    clock.set_days_ahead(10);
    wait_until("it seems silent", || verdict() == "silent");
    clock.set_days_ahead(0);
    wait_until("it is heard", || {
        // A check-in, with no report.
        quiet.offer();
        verdict() == "compliant"
    });
}

#[test]
#[ignore = "needs faketime"]
fn a_recovery_gets_past_versions_that_ran_ahead_after_the_backup() {
    let (mut organisation, clock, device) = serving();
    let backup = organisation.backup();
    run_versions_ahead(&clock, 2, &device);
    organisation.json(["releases"]);
    recover(&mut organisation, &backup);
    assert_eq!(device.sync()["release"], 2);
}

#[test]
#[ignore = "needs faketime"]
fn a_version_that_a_restored_server_uses_again_is_still_news() {
    let (mut organisation, clock, device) = serving();
    run_versions_ahead(&clock, 2, &device);
    let backup = organisation.backup();
    organisation.publish(&[POLICY[0], POLICY[1], CONFIG]);
    device.sync();
    recover(&mut organisation, &backup);
    assert_eq!(device.sync()["release"], 3);
}

#[test]
#[ignore = "needs faketime"]
fn a_recovery_gets_past_the_versions_of_moves_that_no_profile_saw() {
    let (mut organisation, clock, device) = serving();
    let backup = organisation.backup();
    run_versions_ahead(&clock, 1, &device);
    let id = organisation.devices()[0]["id"].clone();
    organisation.json(["releases"]);
    for group in ["other", "default"] {
        organisation.json(["devices", "move", id.as_str().unwrap(), "--group", group]);
    }
    device.sync();
    recover(&mut organisation, &backup);
    assert_eq!(device.sync()["release"], 2);
}

#[test]
#[ignore = "needs faketime"]
fn a_new_online_key_gets_past_versions_that_no_profile_saw_run_ahead() {
    let (mut organisation, clock, device) = serving();
    let id = organisation.devices()[0]["id"].clone();
    let backup = organisation.backup();
    run_versions_ahead(&clock, 2, &device);
    recover(&mut organisation, &backup);
    device.run(["sync"]).exits(1).says("timestamp version");
    let status = || organisation.json(["rollout", "status"])["failures"].take();
    assert!(status().to_string().contains("timestamp version"));

    organisation.json(["keys", "rotate", "online"]);
    assert_eq!(device.sync()["release"], 2);
    assert_eq!(device.verify()["verdict"], "compliant");
    assert_eq!(status()["count"], 0);
    organisation.json(["devices", "move", id.as_str().unwrap(), "--group", "other"]);
    organisation.publish(&[POLICY[0], POLICY[1], CONFIG]);
    assert_eq!(device.sync()["release"], 3);
    assert_eq!(device.verify()["group"], "other");
}

#[test]
#[ignore = "needs faketime"]
fn records_from_the_future_are_evidence_like_any_other() {
    let (organisation, clock, device) = serving();
    clock.set_days_ahead(2);
    organisation.publish(POLICY);
    device.sync();
    clock.set_days_ahead(0);
    std::fs::remove_file(device.managed("CLAUDE.md")).unwrap();
    device.sync();
    let zip = organisation.folder.arg_for("evidence.zip");
    organisation.json(["audit", "export", "--out", &zip]);
}

#[test]
#[ignore = "needs faketime"]
fn a_past_period_holds_what_happened_in_it_under_a_later_date() {
    let (organisation, clock, _) = serving();
    let token = organisation.token(&[]);
    let [mut moved, mut shadowed] = ["moved", "shadowed"].map(|it| Puppet::enrol(&token, it));
    moved.sync();
    shadowed.sync();
    clock.set_days_ahead(2);
    let mut new = Puppet::enrol(&token, "new");
    organisation.json(["devices", "move", "moved", "--group", "other"]);
    shadowed.verdict = Verdict::Shadowed;
    shadowed.sync();
    clock.set_days_ahead(0);
    new.sync();
    for device in [&mut moved, &mut shadowed] {
        device.facts.agent_version = "1.0.1".into();
        device.sync();
    }
    let to = Timestamp::now();
    wait_until("the period is past", || {
        Timestamp::now().as_second() > to.as_second()
    });
    organisation.json(["devices", "revoke", "new"]);

    let [past, whole] = ["past.zip", "whole.zip"].map(|it| organisation.folder.arg_for(it));
    organisation.json(["audit", "export", "--out", &past, "--to", &to.to_string()]);
    organisation.json(["audit", "export", "--out", &whole]);
    let trust = organisation.fingerprint();
    let verified = organisation.run(["audit", "verify", &past, "--trust", &trust]);
    verified
        .succeeds()
        .says("clock once ran ahead or fell back");
    organisation.json([
        "audit", "verify", &whole, "--trust", &trust, "--since", &past,
    ]);

    let mut zip = zip::ZipArchive::new(File::open(&past).unwrap()).unwrap();
    let report = io::read_to_string(zip.by_name("report.html").unwrap()).unwrap();
    assert!(report.contains("clock once ran ahead or fell back"));
    let devices = io::read_to_string(zip.by_name("tables/devices.csv").unwrap()).unwrap();
    let listed = organisation.json(["devices", "--at", &to.to_string()]);
    assert_same_states(&devices, &listed);
    assert!(devices.contains(",other,1,compliant,") && devices.contains(",new,"));
}

#[track_caller]
fn assert_same_states(devices_csv: &str, listed: &Value) {
    let listed = listed["devices"].as_array().unwrap();
    assert_eq!(
        devices_csv.lines().count() - 1,
        listed.len(),
        "{devices_csv}"
    );
    for device in listed {
        let [id, group, verdict] =
            ["id", "group", "verdict"].map(|it| device[it].as_str().unwrap());
        let state = format!(",{group},{},{verdict},", device["release"]);
        let is_match = |line: &str| line.starts_with(id) && line.contains(&state);
        assert!(devices_csv.lines().any(is_match), "{device}\n{devices_csv}");
    }
}

#[test]
#[ignore = "needs faketime"]
fn a_clock_that_falls_back_for_one_report_changes_no_other_device() {
    let (organisation, clock, _) = serving();
    let token = organisation.token(&["--silent-after", "30d"]);
    let [mut shadowed, mut other] = ["shadowed", "other"].map(|it| Puppet::enrol(&token, it));
    shadowed.verdict = Verdict::Shadowed;
    shadowed.sync();
    other.sync();
    clock.set_days_ahead(2);
    shadowed.verdict = Verdict::Compliant;
    shadowed.sync();
    clock.set_days_ahead(0);
    other.facts.agent_version = "1.0.1".into();
    other.sync();
    let to = Timestamp::now();
    wait_until("the period is past", || {
        Timestamp::now().as_second() > to.as_second()
    });

    let (path, to) = (organisation.folder.arg_for("evidence.zip"), to.to_string());
    organisation.json(["audit", "export", "--out", &path, "--to", &to]);
    let mut zip = zip::ZipArchive::new(File::open(&path).unwrap()).unwrap();
    let devices = io::read_to_string(zip.by_name("tables/devices.csv").unwrap()).unwrap();
    assert!(devices.contains(",default,1,shadowed,"), "{devices}");
    assert_same_states(&devices, &organisation.json(["devices", "--at", &to]));
}

#[test]
#[ignore = "needs faketime"]
fn a_device_that_ended_before_a_period_is_not_in_it_under_a_later_date() {
    let (organisation, clock, _) = serving();
    let token = organisation.token(&[]);
    clock.set_days_ahead(2);
    Puppet::enrol(&token, "gone").sync();
    clock.set_days_ahead(0);
    organisation.json(["devices", "revoke", "gone"]);
    let revoked = Timestamp::now().as_second();
    wait_until("that is past", || Timestamp::now().as_second() > revoked);

    let zip = organisation.folder.arg_for("evidence.zip");
    let from = Timestamp::now().to_string();
    organisation.json(["audit", "export", "--out", &zip, "--from", &from]);
    organisation.json([
        "audit",
        "verify",
        &zip,
        "--trust",
        &organisation.fingerprint(),
    ]);
}
