//! `apply`: air gaps and image builds.

use std::fs;

use policyseal_shared::Os;
use policyseal_tests::{Device, Organisation, POLICY};
use serde_json::json;

use crate::support::*;

#[test]
fn one_bundle_installs_on_every_system_and_is_repaired_with_no_server() {
    let export = Export::of(&Organisation::with(FULL));
    for os in Os::ALL {
        let device = Device::blank_on(os);
        let apply = |more: &[&str]| {
            export
                .apply(&device)
                .args(["--format", "json"])
                .args(more)
                .run()
                .succeeds()
                .json()
        };
        assert_eq!(
            apply(&["--dry-run"]),
            json!({"changed": true, "release": 1})
        );
        assert_eq!(times(device.root.path()).len(), 1);
        assert_eq!(apply(&[]), json!({"changed": true, "release": 1}));
        assert_eq!(apply(&[]), json!({"changed": false, "release": 1}));

        plant(&device, SETTINGS, WEAK);
        assert_eq!(device.sync()["changed"], true);
        device.run(["verify", "--trust", &export.trust]).succeeds();
    }
}

#[test]
fn an_older_bundle_is_refused() {
    let (organisation, device) = (Organisation::with(POLICY), Device::blank());
    let old = Export::of(&organisation);
    organisation.publish(FULL);
    Export::of(&organisation).apply(&device).run().succeeds();
    old.apply(&device)
        .run()
        .exits(1)
        .says("older than what this machine holds (release 2)");
    assert_eq!(device.verify()["release"], 2);
}

#[test]
fn a_bundle_that_is_foreign_altered_or_cut_short_is_refused() {
    let (mut export, device) = (Export::of(&Organisation::with(POLICY)), Device::blank());
    let whole = fs::read(export.folder.join("bundle")).unwrap();
    let (last, most) = whole.split_last().unwrap();
    for (bytes, cause) in [
        (&[most, &[last ^ 1]].concat()[..], "release; copy it again"),
        (most, "ends too early"),
        (&[b' '; 99], "not a bundle"),
    ] {
        export.folder.write("bundle", bytes);
        export.apply(&device).run().exits(1).says(cause);
    }
    export.folder.write("bundle", &whole);
    export.trust = "0".repeat(64);
    export.apply(&device).run().exits(1).says("organisation");
    assert!(device.root.files("").is_empty());
}

#[test]
fn a_machine_built_from_a_bundle_can_enrol_later() {
    let (organisation, device) = (Organisation::with(POLICY), Device::blank());
    Export::of(&organisation).apply(&device).run().succeeds();
    device.enroll(&organisation.token(&[])).succeeds();
    organisation.publish(FULL);
    assert_eq!(device.sync()["release"], 2);
}
