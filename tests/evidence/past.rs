//! `devices --at`, and one device's timeline.

use std::collections::BTreeSet;
use std::fs;

use policyseal_tests::{History, Organisation, POLICY};

use crate::support::*;
use crate::team::Colleague;

#[test]
fn the_server_and_the_signed_records_agree_on_any_past_day() {
    let organisation = History::SMALL.organisation();
    let whole = Evidence::of(&organisation, &[]).table("days");
    for day in [37, 21, 9, 2].map(days_ago) {
        let listed = organisation.does(&format!("devices --all --at {day} --format csv"));
        let listed = rows(&listed.succeeds().stdout);
        let derived = Evidence::of(&organisation, &["--to", &day]).table("devices");
        let states = |rows: &[Row], id| {
            let state = |row: &Row| [id, "group", "release", "verdict"].map(|it| row[it].clone());
            BTreeSet::from_iter(rows.iter().map(state))
        };
        assert!((50..History::SMALL.devices + 1).contains(&listed.len()));
        assert_eq!(states(&listed, "id"), states(&derived, "device"), "{day}");

        let counts = whole.iter().find(|row| row["day"] == day).unwrap();
        for verdict in ["compliant", "shadowed", "silent"] {
            let listed = organisation.gets(&format!("devices --at {day} --verdict {verdict}"));
            let count = listed["devices"].as_array().unwrap().len();
            assert_eq!(counts[verdict], count.to_string(), "{verdict} on {day}");
        }
    }
    let before = organisation.does(&format!("devices --at {}", days_ago(50)));
    before.succeeds().says("No device matches");
    let later = organisation.does(&format!("devices --at {}", days_ago(-2)));
    later.exits(2).says("in the future");
}

#[test]
fn a_timeline_has_changes_and_no_check_ins() {
    let organisation = Organisation::with(POLICY);
    let device = machine(&organisation, "lap-1", "C02ABC");
    let history = || organisation.gets("devices show lap-1")["history"].clone();
    let before = history();
    device.sync();
    device.sync();
    assert_eq!(history(), before);

    fs::remove_file(device.managed("CLAUDE.md")).unwrap();
    device.sync();
    organisation.publishes("Two.\n", &[]).succeeds();
    device.sync();
    organisation
        .does("devices revoke lap-1 -m Returned")
        .succeeds();
    (organisation.does("devices show C02ABC").succeeds())
        .says("device.enrol")
        .says("compliant, in default, with release 1")
        .says("CLAUDE.md, repaired, changed for at most")
        .says("compliant, in default, with release 2")
        .says("device.revoke (Returned");
}
