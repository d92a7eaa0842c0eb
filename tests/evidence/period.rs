//! The evidence covers its whole period, as checked against a model of the history.

use std::collections::BTreeSet;

use jiff::Timestamp;
use policyseal_tests::{Organisation, seeds};

use crate::scenario::{ModelState, Scenario, WARNING_CODE};
use crate::support::*;
use crate::team::Colleague;

/// Host name, group, verdict or warning code, start and end, as the tables spell them.
type Interval = [String; 5];

/// The longest intervals in which `get_label` and the group stay the same, within the period.
pub fn list_expected_intervals(
    scenario: &Scenario,
    (from, to): (Timestamp, Timestamp),
    get_label: fn(&ModelState) -> Option<&'static str>,
) -> BTreeSet<Interval> {
    let mut intervals = BTreeSet::new();
    for device in &scenario.devices {
        let states = device.states.iter().filter(|(at, _)| *at <= to);
        let mut changes = Vec::from_iter(states.map(|(at, it)| (*at, (&it.group, get_label(it)))));
        changes.dedup_by_key(|change| change.1);
        for (index, (start, (group, label))) in changes.iter().enumerate() {
            let end = changes.get(index + 1).map(|next| next.0);
            if let Some(label) = label.filter(|_| end.is_none_or(|end| end >= from)) {
                let [start, end] = [Some(*start).filter(|it| *it >= from), end]
                    .map(|time| time.map_or_default(|it| it.to_string()));
                intervals.insert([
                    device.hostname.clone(),
                    group.to_string(),
                    label.into(),
                    start,
                    end,
                ]);
            }
        }
    }
    intervals
}

pub fn get_noncompliant_verdict(state: &ModelState) -> Option<&'static str> {
    Some(state.get_verdict()).filter(|it| !["compliant", "revoked"].contains(it))
}

pub fn read_intervals(evidence: &Evidence, table: &str, label_column: &str) -> BTreeSet<Interval> {
    let columns = ["hostname", "group", label_column, "from", "until"];
    let rows = evidence.table(table);
    let intervals = BTreeSet::from_iter(rows.iter().map(|row| columns.map(|it| row[it].clone())));
    assert_eq!(intervals.len(), rows.len());
    intervals
}

fn export_period(organisation: &Organisation, (from, to): (Timestamp, Timestamp)) -> Evidence {
    Evidence::of(
        organisation,
        &["--from", &from.to_string(), "--to", &to.to_string()],
    )
}

/// Compares the devices at the end of `evidence` with `devices --at`.
#[track_caller]
pub fn assert_agrees_with_devices_at(organisation: &Organisation, evidence: &Evidence, at: &str) {
    let listed = organisation.does(&format!("devices --at {at} --format csv"));
    let collect_states = |mut rows: Vec<Row>| {
        rows.retain(|row| row["verdict"] != "revoked");
        let columns = ["hostname", "group", "release", "verdict", "warnings"];
        BTreeSet::from_iter(rows.iter().map(|row| columns.map(|it| row[it].clone())))
    };
    let expected = collect_states(rows(&listed.succeeds().stdout));
    assert_eq!(
        collect_states(evidence.table("devices")),
        expected,
        "at {at}"
    );
}

#[test]
fn every_noncompliant_interval_and_warning_is_listed_with_its_cause() {
    let mut seen_verdicts = BTreeSet::new();
    for seed in seeds(0..2) {
        let mut scenario = Scenario::generate(seed, 36, false);
        scenario.organisation.start();
        for (from, to) in [(0, 100), (30, 70), (50, 51)] {
            let period = (scenario.get_time(from), scenario.get_time(to));
            let evidence = export_period(&scenario.organisation, period);
            let expected = list_expected_intervals(&scenario, period, get_noncompliant_verdict);
            assert_eq!(
                read_intervals(&evidence, "noncompliance", "verdict"),
                expected,
                "seed {seed}"
            );
            let get_warning = |it: &ModelState| it.has_warning.then_some(WARNING_CODE);
            let warnings = list_expected_intervals(&scenario, period, get_warning);
            assert_eq!(
                read_intervals(&evidence, "warnings", "code"),
                warnings,
                "seed {seed}"
            );

            let report = evidence.text("report.html");
            let report_rows = Vec::from_iter(report.split("<tr>"));
            for row in evidence.table("noncompliance") {
                let cause = match &*row["verdict"] {
                    "silent" => "No check-in after".into(),
                    "pending" => format!("had not reported the policy of {}", row["group"]),
                    "unmanaged" => "not yet reported".into(),
                    verdict => format!("{verdict}-cause"),
                };
                assert!(row["cause"].contains(&cause), "{row:?}");
                let parts = [
                    &row["hostname"],
                    &row["verdict"],
                    &row["from"],
                    &row["until"],
                    &cause,
                ];
                let is_listed = |html: &&str| parts.iter().all(|part| html.contains(*part));
                assert!(report_rows.iter().any(is_listed), "{row:?}");
                seen_verdicts.insert(row["verdict"].clone());
            }
            assert_eq!(report.matches("warn\">warning<").count(), warnings.len());
            assert!(!report.contains('`'));
            assert_agrees_with_devices_at(&scenario.organisation, &evidence, &period.1.to_string());
        }
    }
    assert_eq!(
        Vec::from_iter(seen_verdicts),
        ["drifted", "pending", "shadowed", "silent", "unmanaged"]
    );
}

#[test]
fn exports_agree_with_devices_at_across_clock_jumps() {
    for seed in seeds(0..3) {
        let mut scenario = Scenario::generate(seed, 25, true);
        scenario.organisation.start();
        let organisation = &scenario.organisation;
        let whole = Evidence::of(organisation, &[]);
        assert!(
            whole
                .text("report.html")
                .contains("clock once ran ahead or fell back")
        );

        let (mut from, mut event_paths) = (scenario.get_time(-50), Vec::new());
        for percent in [15, 30, 45, 60, 80, 100] {
            let to = scenario.get_time(percent);
            let evidence = export_period(organisation, (from, to));
            assert_agrees_with_devices_at(organisation, &evidence, &to.to_string());
            evidence.verify_since(&whole).succeeds();
            event_paths.extend(evidence.column("events", "path"));
            from = to + jiff::SignedDuration::from_secs(1);
        }
        event_paths.sort();
        assert_eq!(
            event_paths,
            Vec::from_iter(scenario.event_paths.clone()),
            "seed {seed}"
        );

        for counts in whole.table("days").iter().step_by(4) {
            let listed = organisation.gets(&format!("devices --at {}", counts["day"]));
            let verdicts = texts(&listed["devices"], "verdict");
            for (verdict, count) in counts.iter().filter(|it| it.0 != "day") {
                let expected = verdicts.iter().filter(|it| *it == verdict).count();
                assert_eq!(
                    *count,
                    expected.to_string(),
                    "seed {seed}: {verdict} in {counts:?}"
                );
            }
        }
    }
}

#[test]
fn an_event_says_how_long_the_file_may_have_been_changed() {
    let mut scenario = Scenario::generate(0, 10, false);
    scenario.organisation.start();
    let evidence = Evidence::of(&scenario.organisation, &[]);
    let outcomes = ["not repaired", "repaired, changed for at most 5 days"];
    assert_eq!(
        Vec::from_iter(BTreeSet::from_iter(evidence.column("events", "outcome"))),
        outcomes
    );
    let report = evidence.text("report.html");
    assert!(outcomes.iter().all(|outcome| report.contains(outcome)));
}

#[test]
fn a_move_that_0_1_0_stored_as_compliant_is_pending() {
    let mut scenario = Scenario::generate(0, 36, false);
    let sql = "UPDATE device_history SET standing = 'compliant' WHERE standing = 'pending'";
    execute(&scenario.organisation, sql);
    scenario.organisation.start();
    let period = (scenario.start, scenario.end);
    assert_eq!(
        read_intervals(
            &export_period(&scenario.organisation, period),
            "noncompliance",
            "verdict"
        ),
        list_expected_intervals(&scenario, period, get_noncompliant_verdict),
    );
}
