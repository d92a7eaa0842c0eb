//! Which problems count against a release.

use policyseal_shared::verdict::Verdict;
use policyseal_shared::wire::{Failure, Held, STATUS_HEADER};
use policyseal_tests::puppet::fleet;

use crate::{build_finding, organisation, publish, status};

const STAGED: &[&str] = &["--rollout", "50,100"];

#[test]
fn a_failure_counts_only_against_the_release_that_it_names() {
    let organisation = organisation();
    let device = fleet(&organisation, "default", 1).remove(0);
    publish(&organisation, 2, STAGED).succeeds();
    publish(&organisation, 3, STAGED).succeeds();
    for (release, expected_state) in [(2, "rolling"), (3, "halted")] {
        device.report(Some(Failure {
            message: "permission denied".into(),
            release: Some(release),
            path: Some("/etc/example/settings.json".into()),
        }));
        assert_eq!(status(&organisation)["state"], expected_state);
    }
    let shown = organisation.run(["rollout", "status"]).exits(1);
    shown.says("/etc/example/settings.json: permission denied");
}

#[test]
fn an_agent_that_names_no_release_is_asked_again_and_blames_only_what_it_was_sent() {
    let mut organisation = organisation();
    let device = fleet(&organisation, "default", 1).remove(0);
    // An agent reports only if the reply lacks the digest of its current status.
    let is_report_requested = || {
        let reply = device.poll(Held {
            root: 1,
            ..Held::default()
        });
        !reply.headers().contains_key(STATUS_HEADER)
    };
    publish(&organisation, 2, STAGED).succeeds();
    assert!(!is_report_requested());
    device.fail("no space left");
    assert_eq!(status(&organisation)["state"], "halted");

    publish(&organisation, 3, STAGED).succeeds();
    device.fail("no space left");
    organisation.kill();
    organisation.start();
    device.fail("no space left");
    assert_eq!(status(&organisation)["failures"]["count"], 0);

    assert!(is_report_requested());
    device.fail("no space left");
    let status = status(&organisation);
    assert_eq!(status["failures"]["count"], 1);
    assert_eq!(status["state"], "halted");
}

#[test]
fn a_problem_that_appears_after_a_clean_install_is_not_the_releases() {
    let organisation = organisation();
    let mut devices = fleet(&organisation, "default", 4);
    publish(&organisation, 2, STAGED).succeeds();
    devices[0].sync();
    for (device, expected_count) in devices.iter_mut().zip([0, 1]) {
        device.verdict = Verdict::Shadowed;
        device.findings = vec![build_finding(Verdict::Shadowed, "profile")];
        device.sync();
        assert_eq!(status(&organisation)["failures"]["count"], expected_count);
    }
    let shown = organisation.run(["rollout", "status"]).exits(1);
    shown.says("shadowed: /etc/profile: the cause is profile");
}

#[test]
fn an_old_shadow_is_not_blamed_on_a_release_whose_install_was_stuck() {
    let organisation = organisation();
    let mut device = fleet(&organisation, "default", 1).remove(0);
    device.verdict = Verdict::Shadowed;
    device.sync();
    publish(&organisation, 2, &[]).succeeds();
    device.take(device.offer()).unwrap();
    device.verdict = Verdict::Drifted;
    device.fail("release 2 is not wholly installed yet");
    assert_eq!(status(&organisation)["failures"]["count"], 1);
    device.verdict = Verdict::Shadowed;
    device.sync();
    assert_eq!(status(&organisation)["failures"]["count"], 0);
}

#[test]
fn the_reason_for_a_repeated_step_is_recorded() {
    let organisation = organisation();
    publish(&organisation, 2, STAGED).succeeds();
    for reason in ["Builds are slow", "Waiting for the vendor"] {
        organisation.json(["rollout", "pause", "-m", reason]);
        organisation.run(["audit", "log"]).succeeds().says(reason);
    }
    crate::verify_evidence(&organisation);
}

#[test]
fn a_device_that_cannot_install_a_release_has_a_warning_until_it_can() {
    let organisation = organisation();
    let mut device = fleet(&organisation, "default", 1).remove(0);
    publish(&organisation, 2, &[]).succeeds();
    device.fail("no space left");
    assert_eq!(
        organisation.devices()[0]["warnings"],
        serde_json::json!(["update-failed"])
    );
    device.sync();
    assert_eq!(organisation.devices()[0]["warnings"], serde_json::json!([]));
}

#[test]
#[cfg(target_os = "linux")]
fn a_problem_from_between_two_syncs_does_not_count_against_the_next_release() {
    let organisation = policyseal_tests::Organisation::with(policyseal_tests::POLICY);
    let device = organisation.device();
    let parent = device.root.join("etc");
    std::fs::set_permissions(parent, std::os::unix::fs::PermissionsExt::from_mode(0o777)).unwrap();
    publish(&organisation, 2, STAGED).succeeds();
    device.run(["sync"]);
    let listed = &organisation.devices()[0];
    assert_eq!(listed["release"], 2);
    assert_eq!(listed["verdict"], "shadowed");
    assert_eq!(status(&organisation)["state"], "rolling");
}
