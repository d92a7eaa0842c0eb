//! An unchanged `publish` renews a release that is close to its expiry.

use policyseal_tests::{Clock, Folder, Organisation, POLICY};
use serde_json::Value;

use crate::support::*;

/// Restarts the server on a clock that the test controls.
fn restart_with_clock(organisation: &mut Organisation) -> Clock {
    let clock = Clock::default();
    organisation.kill();
    organisation.start_as(clock.rules(organisation.serve()));
    clock
}

/// Runs `command` on day `day`, once the server has a certificate for that day.
fn run_on_day(user: &impl Colleague, clock: &Clock, day: i32, command: &[&str]) -> Value {
    clock.set_days_ahead(day);
    let run = |command: &[&str]| {
        clock
            .rules(user.program())
            .args(command)
            .args(["--format", "json"])
            .run()
    };
    policyseal_tests::wait_until("the server has renewed its certificate", || {
        run(&["releases"]).status == Some(0)
    });
    run(command).succeeds().json()
}

#[test]
#[ignore = "needs faketime"]
fn an_unchanged_publish_renews_only_in_the_last_sixty_days() {
    let mut organisation = Organisation::with(POLICY);
    let clock = restart_with_clock(&mut organisation);
    let policy = Folder::with(POLICY);
    let publish = ["publish", policy.arg(), "-m", "Scheduled"];
    // The last renewal comes after the release has expired.
    for (day, is_renewed) in [(300, false), (310, true), (311, false), (700, true)] {
        let result = run_on_day(&organisation, &clock, day, &publish);
        assert_eq!(result["renewed"], is_renewed, "day {day}");
        assert_eq!(result["published"], false);
        assert_eq!(result["release"], 1);
    }
}

#[test]
#[ignore = "needs faketime"]
fn under_a_threshold_the_renewal_is_proposed_once() {
    let (mut organisation, approver) = four_eyes();
    let clock = restart_with_clock(&mut organisation);
    let policy = Folder::with(POLICY);
    let publish = ["publish", policy.arg(), "-m", "Scheduled"];
    let proposal_ids =
        [310, 311].map(|day| proposal_of(&run_on_day(&organisation, &clock, day, &publish)));
    assert_eq!(proposal_ids[0], proposal_ids[1]);

    run_on_day(&approver, &clock, 311, &["approve", &proposal_ids[0]]);
    let result = run_on_day(&organisation, &clock, 312, &publish);
    assert_eq!(result.get("proposal"), None);
    assert_eq!(result["renewed"], false);
}
