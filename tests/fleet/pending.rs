//! A verdict belongs to the bundle that the device reported it for.

use jiff::Timestamp;
use policyseal_shared::verdict::Verdict;
use policyseal_shared::wire::Held;
use policyseal_tests::puppet::{Puppet, fleet};
use policyseal_tests::{Organisation, wait_until};
use serde_json::json;

use crate::{
    build_finding, column, get_device, list_hostnames, organisation, publish, run_sql,
    verify_evidence,
};

fn move_device(organisation: &Organisation, name: &str, group: &str) {
    organisation.json(["devices", "move", name, "--group", group]);
}

#[test]
fn a_moved_device_is_pending_everywhere_until_it_reports_its_new_groups_bundle() {
    let organisation = organisation();
    let device = organisation.device();
    let id = organisation.devices()[0]["id"].as_str().unwrap().to_owned();
    move_device(&organisation, &id, "contractors");

    let now = Timestamp::now().to_string();
    for at in [&[][..], &["--at", &now]] {
        let list = |verdict| list_hostnames(&organisation, &[&["--verdict", verdict], at].concat());
        assert_eq!((list("pending").len(), list("compliant").len()), (1, 0));
    }
    let today = Timestamp::now().strftime("%F").to_string();
    for at in [&[][..], &["--at", &today]] {
        let counts = organisation.json([&["devices", "count"], at].concat());
        assert_eq!(counts["counts"], json!({ "contractors": { "pending": 1 } }));
    }
    organisation.run(["devices", "count"]).says("PENDING");
    let csv = organisation.run(["devices", "--format", "csv"]);
    csv.says("contractors,1,pending");
    let shown = organisation.run(["devices", "show", &id]);
    shown.says("pending: its last report is about the policy of the group default");
    verify_evidence(&organisation);

    device.sync();
    assert_eq!(get_device(&organisation, &id)["verdict"], "compliant");
    verify_evidence(&organisation);
}

#[test]
fn neither_a_check_in_nor_a_report_about_the_old_group_ends_pending() {
    let organisation = organisation();
    let mut device = Puppet::enrol(&organisation.token(&["--silent-after", "2s"]), "laptop");
    device.sync();
    let get_verdicts = || column(&get_device(&organisation, "laptop")["history"], "verdict");
    wait_until("it is silent", || get_verdicts()[0] == "silent");
    move_device(&organisation, "laptop", "contractors");
    assert_eq!(get_verdicts()[0], "silent");
    device.poll(Held::default());
    wait_until("it is pending", || {
        get_verdicts().contains(&json!("pending"))
    });
    device.facts.os_version = Some("updated".into());
    device.report(None);
    assert_eq!(
        get_verdicts()
            .iter()
            .filter(|&it| it == "compliant")
            .count(),
        1
    );
}

#[test]
fn a_move_hides_no_problem_and_a_move_back_restores_the_verdict() {
    let organisation = organisation();
    let mut devices = fleet(&organisation, "default", 2);
    devices[1].verdict = Verdict::Shadowed;
    devices[1].sync();
    for (group, expected) in [
        ("it", ["pending", "shadowed"]),
        ("default", ["compliant", "shadowed"]),
    ] {
        for (device, expected) in devices.iter().zip(expected) {
            move_device(&organisation, &device.name(), group);
            assert_eq!(
                get_device(&organisation, &device.name())["verdict"],
                expected
            );
        }
    }
}

#[test]
fn a_new_release_leaves_a_device_compliant_only_for_the_release_that_it_reported() {
    let organisation = organisation();
    let device = fleet(&organisation, "default", 1).remove(0);
    publish(&organisation, 2, &[]).succeeds();
    let shown = get_device(&organisation, &device.name());
    assert_eq!(
        [&shown["verdict"], &shown["release"], &shown["assigned"]],
        [&json!("compliant"), &json!(1), &json!(2)]
    );
}

#[test]
fn rows_of_an_earlier_version_are_completed_from_their_last_reports() {
    let mut organisation = organisation();
    let token = organisation.token(&[]);
    let mut moved = Puppet::enrol(&token, "Ünal");
    moved.findings = vec![build_finding(Verdict::Compliant, "remote-settings")];
    moved.sync();
    Puppet::enrol(&token, "unreported");
    move_device(&organisation, &moved.name(), "contractors");
    organisation.kill();
    for table in ["devices", "device_history", "census", "census_by_group"] {
        let sql = format!("UPDATE {table} SET standing = 'compliant' WHERE standing = 'pending'");
        run_sql(&organisation, &sql);
    }
    run_sql(
        &organisation,
        r#"UPDATE devices SET reported_group = NULL, reported_at = NULL, agent_version = NULL,
        warnings = '', folded_hostname = NULL, traits = '{"clients":{},"lacks":[]}'"#,
    );
    organisation.start();

    for filter in [
        ["--verdict", "pending"],
        ["--warning", "remote-settings"],
        ["--agent-version", &moved.facts.agent_version],
        ["--search", "ÜNAL"],
    ] {
        assert_eq!(
            list_hostnames(&organisation, &filter),
            ["Ünal"],
            "{filter:?}"
        );
    }
    assert_eq!(
        organisation.json(["devices", "count"])["counts"],
        json!({ "contractors": { "pending": 1 }, "default": { "unmanaged": 1 } })
    );
    assert_eq!(
        get_device(&organisation, "UNREPORTED")["verdict"],
        "unmanaged"
    );
    verify_evidence(&organisation);
}
