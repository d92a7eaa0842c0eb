//! What one device can make the server store.

use std::ops::Range;

use jiff::Timestamp;
use policyseal_shared::verdict::Verdict;
use policyseal_shared::wire::Event;
use policyseal_tests::Organisation;
use policyseal_tests::puppet::{Puppet, fleet};
use serde_json::json;

use crate::{
    build_finding, get_device, list_hostnames, organisation, publish, run_sql, status,
    verify_evidence,
};

const MIB: i64 = 1 << 20;

fn build_events(ids: Range<usize>, detail_bytes: usize) -> Vec<Event> {
    let build_event = |id| Event {
        id: format!("{id:032x}"),
        code: "modified".into(),
        path: format!("/{}", "p".repeat(599)),
        detail: "d".repeat(detail_bytes),
        detected: Timestamp::now(),
        repaired: None,
        last_intact: None,
    };
    ids.map(build_event).collect()
}

fn count_stored_bytes(organisation: &Organisation) -> i64 {
    let sql = "SELECT CAST((SELECT SUM(LENGTH(document)) FROM reports)
        + (SELECT COALESCE(SUM(LENGTH(event)), 0) FROM events) AS BIGINT)";
    run_sql(organisation, sql).unwrap()
}

fn count_rows(organisation: &Organisation, table: &str) -> i64 {
    run_sql(organisation, &format!("SELECT COUNT(*) FROM {table}")).unwrap()
}

#[test]
fn a_repeated_report_is_stored_once() {
    let organisation = organisation();
    let mut device = fleet(&organisation, "default", 1).remove(0);
    device.events = build_events(0..300, 10);
    for _ in 0..20 {
        device.report(None);
    }
    let counts = ["reports", "events"].map(|table| count_rows(&organisation, table));
    assert_eq!(counts, [2, 300]);
    assert_eq!(
        get_device(&organisation, &device.name())["dropped_reports"],
        0
    );
    verify_evidence(&organisation);
}

#[test]
fn a_long_queue_of_the_largest_events_is_stored_whole() {
    let organisation = organisation();
    let mut device = fleet(&organisation, "default", 1).remove(0);
    for start in (0..2000).step_by(80) {
        device.events = build_events(start..start + 80, 600);
        device.report(None);
    }
    assert_eq!(count_rows(&organisation, "events"), 2000);
}

#[test]
fn a_flood_is_counted_and_hides_neither_a_verdict_nor_a_failure() {
    let organisation = organisation();
    let mut device = Puppet::enrol(&organisation.token(&[]), "noisy");
    device.sync();
    for id in 0..30 {
        device.events = build_events(id..id + 1, 250_000);
        device.report(None);
    }
    assert!(count_stored_bytes(&organisation) <= 8 * MIB);
    let dropped_count = 30 - count_rows(&organisation, "events");
    let shown = get_device(&organisation, "noisy");
    assert_eq!(
        [&shown["dropped_reports"], &shown["dropped_events"]],
        [dropped_count; 2]
    );
    assert_eq!(
        list_hostnames(&organisation, &["--warning", "over-quota"]),
        ["noisy"]
    );
    let shown = organisation.run(["devices", "show", "noisy"]);
    shown.says(&format!(
        "{dropped_count} reports with {dropped_count} events"
    ));
    assert_eq!(organisation.log().matches("device.exceed-quota").count(), 1);

    for verdict in [Verdict::Shadowed, Verdict::Compliant] {
        device.verdict = verdict;
        device.report(None);
        assert_eq!(
            get_device(&organisation, "noisy")["verdict"],
            verdict.name()
        );
    }
    publish(&organisation, 2, &["--rollout", "50"]).succeeds();
    device.events = build_events(100..101, 250_000);
    device.fail("broken");
    assert_eq!(status(&organisation)["state"], "halted");
    verify_evidence(&organisation);

    run_sql(
        &organisation,
        "UPDATE devices SET reported_at = reported_at - 10 * 86400",
    );
    device.report(None);
    assert_eq!(get_device(&organisation, "noisy")["warnings"], json!([]));
    assert_eq!(organisation.log().matches("device.regain-quota").count(), 1);
}

#[test]
fn a_device_that_has_used_its_reserve_is_never_shown_better_than_it_reports() {
    let organisation = organisation();
    let mut device = Puppet::enrol(&organisation.token(&[]), "flapping");
    let mut padding = build_finding(Verdict::Compliant, "padding");
    padding.message = "x".repeat(250_000);
    device.findings = vec![padding];
    device.sync();
    let get_verdict = || get_device(&organisation, "flapping")["verdict"].take();
    let mut flap = |report_count| {
        for verdict in [Verdict::Compliant, Verdict::Shadowed]
            .into_iter()
            .cycle()
            .take(report_count)
        {
            device.verdict = verdict;
            device.report(None);
        }
        ["reports", "device_history"].map(|table| count_rows(&organisation, table))
    };
    assert_eq!(flap(50), flap(10));
    assert!(count_stored_bytes(&organisation) <= 11 * MIB);
    assert_eq!(get_verdict(), "shadowed");
    device.verdict = Verdict::Untrusted;
    device.report(None);
    assert_eq!(get_verdict(), "untrusted");
    verify_evidence(&organisation);
}

#[test]
fn a_compliant_device_whose_new_state_cannot_be_stored_is_pending() {
    let organisation = organisation();
    let mut device = fleet(&organisation, "default", 1).remove(0);
    run_sql(
        &organisation,
        &format!("UPDATE devices SET quota_used = {}", 11 * MIB),
    );
    publish(&organisation, 2, &[]).succeeds();
    device.sync();
    assert_eq!(
        get_device(&organisation, &device.name())["verdict"],
        "pending"
    );
    verify_evidence(&organisation);
    run_sql(
        &organisation,
        &format!("UPDATE devices SET quota_used = {}", 9 * MIB),
    );
    device.sync();
    assert_eq!(
        get_device(&organisation, &device.name())["verdict"],
        "compliant"
    );
}
