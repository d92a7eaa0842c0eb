//! Warnings and the causes of verdicts, in lists, counts and timelines.

use jiff::Timestamp;
use policyseal_shared::verdict::Verdict;
use policyseal_tests::puppet::Puppet;
use policyseal_tests::wait_until;
use serde_json::json;

use crate::{build_finding, column, get_device, list_hostnames, organisation};

#[test]
fn warnings_are_listed_counted_and_filterable_now_and_in_the_past() {
    let organisation = organisation();
    let token = organisation.token(&[]);
    let enrol = |hostname, codes: &[&str]| {
        let mut device = Puppet::enrol(&token, hostname);
        let findings = codes
            .iter()
            .map(|code| build_finding(Verdict::Compliant, code));
        device.findings = findings.collect();
        device.sync();
        device
    };
    let mut both = enrol(
        "both",
        &["wrong-clock", "remote-settings", "remote-settings"],
    );
    enrol("one", &["remote-settings"]);
    enrol("none", &[]);

    for (filter, expected) in [
        (&["--warnings"][..], &["both", "one"][..]),
        (&["--warning", "wrong-clock"], &["both"]),
        (&["--warning", "Remote-Settings"], &["both", "one"]),
        (&["--warning", "clock"], &[]),
        (&["--warning", "%"], &[]),
    ] {
        assert_eq!(
            list_hostnames(&organisation, filter),
            expected,
            "{filter:?}"
        );
    }
    organisation
        .run(["devices"])
        .says("remote-settings, wrong-clock");
    let csv = organisation.run(["devices", "--format", "csv"]);
    csv.says("remote-settings wrong-clock");
    organisation.run(["devices", "count"]).says("any warning");
    let today = Timestamp::now().strftime("%F").to_string();
    for at in [&[][..], &["--at", &today]] {
        let counts = organisation.json([&["devices", "count"], at].concat());
        assert_eq!(
            counts["warnings"],
            json!({ "remote-settings": 2, "wrong-clock": 1 })
        );
        assert_eq!(counts["devices_with_warnings"], json!({ "default": 2 }));
    }

    let before = Timestamp::now();
    wait_until("a second has passed", || {
        Timestamp::now().as_second() > before.as_second()
    });
    both.findings.clear();
    both.sync();
    organisation.json(["devices", "revoke", "one"]);
    assert_eq!(
        organisation.json(["devices", "count"])["warnings"],
        json!({})
    );
    let past = ["--warnings", "--at", &before.to_string()];
    assert_eq!(list_hostnames(&organisation, &past), ["both", "one"]);
}

#[test]
fn a_fixed_devices_timeline_keeps_each_cause() {
    let organisation = organisation();
    let mut device = Puppet::enrol(&organisation.token(&[]), "laptop");
    for code in ["stronger-source", "drop-in-override"] {
        device.verdict = Verdict::Shadowed;
        device.findings = vec![build_finding(Verdict::Shadowed, code)];
        device.sync();
        organisation
            .run(["devices"])
            .says(&format!("shadowed ({code})"));
    }
    (device.verdict, device.findings) = (Verdict::Compliant, Vec::new());
    device.sync();

    let causes = column(&get_device(&organisation, "laptop")["history"], "causes");
    assert_eq!(
        json!(causes),
        json!([[], ["drop-in-override"], ["stronger-source"], []])
    );
    let shown = organisation.run(["devices", "show", "laptop"]).succeeds();
    shown.says("stronger-source /etc/stronger-source: the cause is stronger-source");
}

#[test]
fn a_device_cannot_choose_unlimited_or_reserved_codes() {
    let organisation = organisation();
    let mut device = Puppet::enrol(&organisation.token(&[]), "laptop");
    let mut report = |codes: Vec<String>| {
        let findings = codes
            .iter()
            .map(|code| build_finding(Verdict::Compliant, code));
        device.findings = findings.collect();
        device.sync();
        get_device(&organisation, "laptop")["warnings"].take()
    };
    let invalid = ["over-quota", "", "a b", "\"\n\0", &"x".repeat(49)];
    assert_eq!(report(invalid.map(Into::into).into()), json!(["other"]));
    let many = report((0..500).map(|number| format!("code-{number}")).collect());
    assert_eq!(many.as_array().unwrap().len(), 16);
}
