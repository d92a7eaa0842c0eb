//! Pruned history verifies, says where it starts, and loses nothing that is newer or current.

use std::collections::BTreeSet;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ToSpan};
use policyseal_tests::{Clock, Folder, Organisation, Program, wait_until};

use crate::period::*;
use crate::scenario::Scenario;
use crate::support::*;
use crate::team::{Colleague, audited, query};

fn restart_server(organisation: &mut Organisation, retention: &str) {
    organisation.kill();
    organisation.start_as(organisation.serve().args(["--retention", retention]));
}

/// Returns the start of history.
fn wait_for_pruning(organisation: &Organisation) -> Timestamp {
    wait_until("pruning ends", || {
        organisation.log().contains("pruned the devices' history")
    });
    get_history_start(organisation).unwrap()
}

fn get_history_start(organisation: &Organisation) -> Option<Timestamp> {
    let entry = audited(organisation, "history.prune").pop()?;
    Some(entry["detail"]["before"].as_str().unwrap().parse().unwrap())
}

fn count_reports(organisation: &Organisation) -> usize {
    query(organisation, "SELECT device FROM reports").len()
}

#[track_caller]
fn assert_keeps_25_months(history_start: Timestamp) {
    let expected = (Timestamp::now().to_zoned_datetime(TimeZone::UTC) - 25.months()).timestamp();
    let margin_hours = expected.duration_since(history_start).as_hours();
    assert!((0..7 * 24).contains(&margin_hours), "{history_start}");
}

#[test]
fn by_default_25_months_are_kept_and_pruned_history_verifies() {
    let mut scenario = Scenario::generate(1, 1_500, false);
    restart_server(&mut scenario.organisation, "forever");
    let list_current = |organisation: &Organisation| {
        let ids = texts(&organisation.gets("devices --all")["devices"], "id");
        let show = |id: &String| organisation.gets(&format!("devices show {id}"));
        let fields = ["verdict", "group", "release", "status"];
        Vec::from_iter(
            ids.iter()
                .map(show)
                .map(|it| fields.map(|field| it[field].clone())),
        )
    };
    let (current, report_count) = (
        list_current(&scenario.organisation),
        count_reports(&scenario.organisation),
    );
    let complete = Evidence::of(&scenario.organisation, &[]);
    assert_eq!(get_history_start(&scenario.organisation), None);
    // Pruning waits an hour for the export above, until its entry is out of the way.
    let hide_export =
        "UPDATE audit_log SET action = 'evidence.old' WHERE action = 'evidence.export'";
    execute(&scenario.organisation, hide_export);

    scenario.organisation.kill();
    scenario.organisation.start();
    let organisation = &scenario.organisation;
    let start = wait_for_pruning(organisation);
    assert_keeps_25_months(start);
    assert!(count_reports(organisation) < report_count);
    assert_eq!(list_current(organisation), current);
    for sql in [
        "SELECT device || ' ' || received_at FROM reports",
        "SELECT device || ' ' || at FROM device_history",
    ] {
        let rows = query(organisation, sql);
        let rows = rows.iter().map(|row| row.split_once(' ').unwrap());
        let old_rows =
            Vec::from_iter(rows.filter(|it| it.1.parse::<i64>().unwrap() < start.as_second()));
        assert_eq!(
            old_rows.len(),
            BTreeSet::from_iter(old_rows.iter().map(|it| it.0)).len()
        );
    }

    let pruned = Evidence::of(organisation, &[]);
    assert_eq!(
        read_intervals(&pruned, "noncompliance", "verdict"),
        list_expected_intervals(&scenario, (start, scenario.end), get_noncompliant_verdict),
    );
    let mut retained_events = complete.table("events");
    retained_events.retain(|row| row["received"] >= start.to_string());
    assert_eq!(pruned.table("events"), retained_events);
    assert_eq!(
        query(organisation, "SELECT id FROM events").len(),
        retained_events.len()
    );

    let day = start.strftime("%Y-%m-%d").to_string();
    let statement = format!("starts at {day}");
    assert!(pruned.text("report.html").contains("history starts at"));
    pruned.verify(&[]).succeeds().says(&statement);
    pruned
        .verify_since(&complete)
        .succeeds()
        .says(&format!("not compared before {day}"));
    assert_agrees_with_devices_at(
        organisation,
        &Evidence::of(organisation, &["--to", &day]),
        &day,
    );
    let too_early = (start - SignedDuration::from_secs(1)).to_string();
    organisation
        .does(&format!("devices --at {too_early}"))
        .exits(1)
        .says(&statement);
    let folder = Folder::empty();
    export(organisation, &folder, &["--to", &too_early])
        .exits(1)
        .says(&statement);
    export(organisation, &folder, &["--from", &too_early])
        .succeeds()
        .says("later than --from");
    // A publisher checks that the log continues the one in the last release.
    scenario.publish_release("After pruning.\n");
    Evidence::of(organisation, &[])
        .verify_since(&pruned)
        .succeeds();
}

#[test]
fn pruning_changes_no_retained_answer_across_clock_jumps() {
    let mut scenario = Scenario::generate(2, 36, true);
    let organisation = &mut scenario.organisation;
    organisation.start();
    let list_past = |organisation: &Organisation| {
        [14, 9, 3].map(|days| organisation.gets(&format!("devices --all --at {}", days_ago(days))))
    };
    let expected = list_past(organisation);
    restart_server(organisation, "15d");
    wait_for_pruning(organisation);
    assert_eq!(list_past(organisation), expected);
    let day = days_ago(9);
    assert_agrees_with_devices_at(
        organisation,
        &Evidence::of(organisation, &["--to", &day]),
        &day,
    );
}

#[test]
fn nothing_is_deleted_while_an_earlier_export_may_be_reading() {
    let mut scenario = Scenario::generate(1, 36, false);
    let organisation = &mut scenario.organisation;
    organisation.start();
    let (earlier, report_count) = (Evidence::of(organisation, &[]), count_reports(organisation));
    restart_server(organisation, "15d");
    wait_until("pruning is postponed", || {
        organisation.log().contains("waits for a recent export")
    });
    assert!(get_history_start(organisation).is_some());
    assert_eq!(count_reports(organisation), report_count);
    Evidence::of(organisation, &[])
        .verify_since(&earlier)
        .succeeds();
}

#[test]
#[ignore = "needs faketime"]
fn a_server_clock_that_is_years_ahead_deletes_nothing_early() {
    let (mut scenario, clock) = (Scenario::generate(1, 1_500, false), Clock::default());
    clock.set_days_ahead(1_000);
    let organisation = &mut scenario.organisation;
    organisation.start_as(clock.rules(organisation.serve()));
    assert_keeps_25_months(wait_for_pruning(organisation));
}

#[test]
fn replicas_prune_together_and_log_it_once() {
    let mut scenario = Scenario::generate(3, 1_500, false);
    scenario.organisation.start();
    let (organisation, replica) = (&scenario.organisation, scenario.organisation.replica());
    let has_pruned = |server: &Organisation| server.log().contains("pruned the devices' history");
    wait_until("pruning ends", || {
        has_pruned(organisation) || has_pruned(&replica)
    });
    Evidence::of(organisation, &[]);
    assert_eq!(audited(organisation, "history.prune").len(), 1);
    assert!(!(organisation.log() + &replica.log()).contains("cannot prune"));
}

#[test]
fn a_retention_in_minutes_is_refused() {
    let serve = Program::policyseal().args(["serve", "--data", "unused", "--retention", "25m"]);
    serve.run().exits(2).says("25mo");
}
