//! Finding, moving and retiring devices, and what is remembered of them.

use std::collections::BTreeMap;

use jiff::{Timestamp, ToSpan, tz::TimeZone};
use policyseal_shared::Os;
use policyseal_shared::verdict::Verdict;
use policyseal_shared::wire::Held;
use policyseal_tests::wait_until;
use serde_json::{Value, json};

use crate::{build_finding, column, get_device, list_hostnames, organisation, publish};
use policyseal_tests::puppet::{Puppet, fleet};

#[test]
fn filters_narrow_the_list_and_pages_cover_it_once() {
    let organisation = organisation();
    let (token, it) = (
        organisation.token(&[]),
        organisation.token(&["--group", "it"]),
    );
    Puppet::enrol(&token, "alpha").sync();
    Puppet::enrol(&token, "Alpha").sync();
    Puppet::enrol_on(&it, "Bravo_1", Os::Macos).sync();
    Puppet::enrol(&token, "bravo%1 & é");
    publish(&organisation, 2, &[]).succeeds();
    let mut last = Puppet::enrol(&it, "charlie");
    (last.verdict, last.facts.serial) = (Verdict::Shadowed, Some("C02XK1".into()));
    last.sync();

    let start = format!("{:.8}", last.id);
    for (filter, expected) in [
        (&["--group", "it"][..], &["Bravo_1", "charlie"][..]),
        (&["--group", "it", "--os", "macOS"], &["Bravo_1"]),
        (&["--verdict", "unmanaged"], &["bravo%1 & é"]),
        (&["--release", "2"], &["charlie"]),
        (&["--search", "O_"], &["Bravo_1"]),
        (&["--search", "%1 & é"], &["bravo%1 & é"]),
        (&["--search", "02xk"], &["charlie"]),
        (&["--search", &start], &["charlie"]),
        (&["--unseen", "1h"], &[]),
    ] {
        assert_eq!(
            list_hostnames(&organisation, filter),
            expected,
            "{filter:?}"
        );
    }

    let mut page = organisation.json(["devices", "--limit", "1"]);
    let mut paged = column(&page["devices"], "id");
    while let Some(next) = page["next"].as_str() {
        page = organisation.json(["devices", "--limit", "2", "--after", next]);
        paged.extend(column(&page["devices"], "id"));
    }
    assert_eq!(paged.len(), 5);
    assert_eq!(paged, column(&organisation.devices().into(), "id"));

    for name in ["CHARLIE", "c02xk1", &start] {
        assert_eq!(get_device(&organisation, name)["id"], last.name());
    }
    organisation
        .run(["devices", "show", "alpha"])
        .exits(1)
        .says("several devices");
    organisation
        .run(["devices", "show", "delta"])
        .exits(1)
        .says("no device");
}

#[test]
fn a_moved_device_takes_its_new_groups_policy_and_a_revoked_one_keeps_what_it_has() {
    let organisation = organisation();
    let device = organisation.device();
    let id = organisation.devices()[0]["id"].as_str().unwrap().to_owned();
    let move_to = |group, more: &[&str]| {
        let command = ["devices", "move", "--group", group, &id];
        organisation.run(command.iter().chain(more).copied())
    };
    move_to("nobody", &[]).exits(1).says("no group nobody");
    move_to("contractors", &["no-such-host"]).exits(1);
    assert_eq!(device.sync()["changed"], false);
    move_to("contractors", &[]).succeeds();
    assert_eq!(device.sync()["changed"], true);
    assert!(device.read("CLAUDE.md").contains("For contractors"));

    for _ in 0..2 {
        organisation
            .run(["devices", "revoke", &id, "-m", "Stolen"])
            .succeeds();
    }
    publish(&organisation, 2, &[]).succeeds();
    assert_ne!(device.run(["sync"]).says("revoked").status, Some(0));
    assert!(device.read("CLAUDE.md").contains("Edition 1"));
    move_to("it", &[]).exits(1).says("revoked");
    assert!(organisation.devices().is_empty());
    assert_eq!(list_hostnames(&organisation, &["--all"]).len(), 1);
    let history = &get_device(&organisation, &id)["history"];
    assert_eq!(
        column(history, "verdict"),
        ["revoked", "compliant", "pending", "compliant", "unmanaged"]
    );
    assert_eq!(
        column(history, "group"),
        [
            "contractors",
            "contractors",
            "contractors",
            "default",
            "default"
        ]
    );
    assert_eq!(organisation.log().matches("device.revoke").count(), 1);
}

#[test]
fn a_machine_that_was_moved_and_revoked_enrols_again_only_when_told_to() {
    let organisation = organisation();
    let device = organisation.device();
    let id = organisation.devices()[0]["id"].as_str().unwrap().to_owned();
    organisation
        .run(["devices", "move", &id, "--to", "contractors"])
        .succeeds();
    device.sync();
    organisation.run(["devices", "revoke", &id]).succeeds();
    let token = organisation.token(&[]);
    device.enroll(&token).exits(1).says("--even-if-revoked");
    assert!(organisation.devices().is_empty());
    for _ in 0..2 {
        let again = ["enroll", "--token-file", "-", "--even-if-revoked"];
        device.agent().args(again).run_with_input(&token).succeeds();
    }
    assert_eq!(organisation.devices().len(), 1);
    assert_eq!(device.verify()["group"], "default");
}

#[test]
fn a_device_that_stops_checking_in_is_silent_and_the_gap_is_kept() {
    let organisation = organisation();
    let mut device = Puppet::enrol(&organisation.token(&["--silent-after", "3s"]), "quiet");
    device.sync();
    let _other = fleet(&organisation, "default", 1);
    wait_until("it is silent", || {
        list_hostnames(&organisation, &["--verdict", "silent"]) == ["quiet"]
    });
    device.poll(Held::default());
    wait_until("a check-in alone has ended the gap", || {
        let verdicts = column(&get_device(&organisation, "quiet")["history"], "verdict");
        verdicts
            .windows(2)
            .any(|pair| pair == ["compliant", "silent"])
    });
    organisation
        .run(["devices", "show", "quiet"])
        .succeeds()
        .says("silent, last seen");
}

#[test]
fn check_ins_and_repeated_reports_add_nothing_to_the_history() {
    let organisation = organisation();
    let mut device = fleet(&organisation, "default", 1).remove(0);
    for _ in 0..3 {
        device.sync();
    }
    assert_eq!(
        column(
            &get_device(&organisation, &device.name())["history"],
            "release"
        ),
        [json!(1), Value::Null]
    );
}

#[test]
fn a_short_lived_device_ages_out_and_loses_its_access() {
    let organisation = organisation();
    let runner = Puppet::enrol(&organisation.token(&["--short-lived", "1s"]), "runner");
    wait_until("it ages out", || organisation.devices().is_empty());
    assert_eq!(
        list_hostnames(&organisation, &["--verdict", "aged-out"]),
        ["runner"]
    );
    wait_until("it is refused", || {
        runner.poll(Held::default()).status() == 401
    });
    assert_eq!(organisation.json(["devices", "count"])["counts"], json!({}));
}

#[test]
fn a_wiped_laptop_is_linked_for_review_and_takes_only_its_tokens_group() {
    let organisation = organisation();
    let enrol = |group, hostname, os| {
        let mut device = Puppet::enrol_on(&organisation.token(&["--group", group]), hostname, os);
        device.facts.serial = Some("PF3ABC".into());
        device.sync();
        device
    };
    let old = enrol("it", "before", Os::Windows);
    let mut new = enrol("contractors", "after", Os::Windows);
    enrol("it", "wsl", Os::Linux);
    assert_eq!(list_hostnames(&organisation, &["--review"]), ["after"]);
    let shown = get_device(&organisation, "after");
    assert_eq!(
        (&shown["replaces"], &shown["group"]),
        (&json!(old.id), &json!("contractors"))
    );
    let shown = get_device(&organisation, "before");
    assert_eq!(column(&shown["linked"], "hostname"), ["after"]);
    assert_eq!(
        shown["verdict"], "compliant",
        "a claim does nothing to the old record"
    );

    organisation.run(["devices", "revoke", "before"]).succeeds();
    assert!(list_hostnames(&organisation, &["--review"]).is_empty());
    organisation.run(["devices", "unlink", "after"]).succeeds();
    new.sync();
    assert_eq!(get_device(&organisation, "after")["replaces"], Value::Null);
}

#[test]
fn the_counts_match_the_list_after_any_run_of_changes() {
    let organisation = organisation();
    let mut random = fastrand::Rng::with_seed(6);
    let mut devices = fleet(&organisation, "default", 8);
    for step in 2..40 {
        let index = random.usize(..devices.len());
        let name = devices[index].name();
        match random.u8(..12) {
            0 if devices.len() > 4 => {
                organisation.run(["devices", "revoke", &name]).succeeds();
                devices.remove(index);
            }
            1 => drop(publish(&organisation, step, &[]).succeeds()),
            2..5 => {
                let group = random.choice(["default", "it", "contractors"]).unwrap();
                organisation
                    .run(["devices", "move", &name, "--to", group])
                    .succeeds();
            }
            _ => {
                devices[index].verdict = random.choice(Verdict::ALL).unwrap();
                devices[index].sync();
            }
        }
    }
    let count_by = |field: &str| {
        let mut counts = BTreeMap::<_, BTreeMap<_, u64>>::new();
        for device in organisation.devices() {
            let [row, verdict] =
                [field, "verdict"].map(|it| device[it].as_str().unwrap().to_owned());
            *counts.entry(row).or_default().entry(verdict).or_default() += 1;
        }
        json!(counts)
    };
    let counted = |options: &[&str]| {
        organisation.json(["devices", "count"].iter().chain(options).copied())["counts"].clone()
    };
    let today = TimeZone::UTC.to_datetime(Timestamp::now()).date();
    let earlier = (today - 2.days()).to_string();
    assert_eq!(counted(&[]), count_by("group"));
    assert_eq!(counted(&["--by", "os"]), count_by("os"));
    assert_eq!(counted(&["--at", &today.to_string()]), count_by("group"));
    assert_eq!(counted(&["--at", &earlier]), json!({}));
    let days = counted(&["--days", "5"]);
    assert_eq!(
        (&days[&earlier], &days[today.to_string()]),
        (&json!({}), &count_by("os")["linux"])
    );
}

#[test]
fn search_ignores_letter_case_and_matches_each_column() {
    let organisation = organisation();
    let contractors = organisation.token(&["--group", "contractors"]);
    let token = organisation.token(&[]);
    Puppet::enrol(&token, "ΟΔΥΣΣΕΑΣ-Straße").sync();
    // The longest names must fit in PostgreSQL's index entries. This character decomposes into three.
    let mut longest = Puppet::enrol(&token, &"\u{1d160}".repeat(300));
    longest.facts.serial = Some("\u{1d160}".repeat(300));
    longest.sync();
    publish(&organisation, 2, &[]).succeeds();
    let mut mac = Puppet::enrol_on(&contractors, "ÜNAL-Mac", Os::Macos);
    (mac.verdict, mac.facts.serial) = (Verdict::Shadowed, Some("Ж02X".into()));
    mac.findings = vec![build_finding(Verdict::Shadowed, "stronger-source")];
    mac.sync();

    for search in [
        "ünal",
        "u\u{308}nal-m",
        " Ünal ",
        "ж02",
        "Contract",
        "macOS",
        "Shadowed",
        "Release 2",
        "stronger-source",
    ] {
        assert_eq!(
            list_hostnames(&organisation, &["--search", search]),
            ["ÜNAL-Mac"],
            "{search}"
        );
    }
    for search in ["οδυσσεας", "ΟΔΥΣ", "STRASSE"] {
        let found = list_hostnames(&organisation, &["--search", search]);
        assert_eq!(found, ["ΟΔΥΣΣΕΑΣ-Straße"], "{search}");
    }
    assert!(list_hostnames(&organisation, &["--search", "shadow"]).is_empty());
    let past = [
        "--search",
        "stronger-source",
        "--at",
        &Timestamp::now().to_string(),
    ];
    assert_eq!(list_hostnames(&organisation, &past), ["ÜNAL-Mac"]);
    assert_eq!(get_device(&organisation, "ünal-mac")["id"], mac.name());
}
