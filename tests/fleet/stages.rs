//! Staging, pausing and halting.

use std::thread;

use policyseal_shared::verdict::Verdict;
use policyseal_tests::{Folder, Organisation, wait_until};
use serde_json::json;

use crate::{organisation, policy, publish, publish_folder, status};
use policyseal_tests::puppet::{fleet, sync_all};

#[test]
fn each_stage_takes_in_its_share_of_the_fleet_and_keeps_those_before() {
    let organisation = organisation();
    let mut devices = fleet(&organisation, "default", 20);
    publish(&organisation, 2, &["--rollout", "5,25,100"]).succeeds();
    for updated in [1, 5] {
        let expected = [vec![2; updated], vec![1; 20 - updated]].concat();
        assert_eq!(sync_all(&mut devices), expected);
        let status = status(&organisation);
        assert_eq!(
            (&status["updated"], &status["devices"]),
            (&json!(updated), &json!(20))
        );
        organisation.run(["rollout", "promote"]).succeeds();
    }
    assert_eq!(sync_all(&mut devices), [2; 20]);
    assert_eq!(status(&organisation)["state"], "complete");
    organisation
        .run(["rollout", "promote"])
        .exits(1)
        .says("already assigned to every device");
}

#[test]
fn named_groups_go_first() {
    let organisation = organisation();
    let (mut it, mut others) = (
        fleet(&organisation, "it", 2),
        fleet(&organisation, "default", 4),
    );
    publish(&organisation, 2, &["--first", "it", "--rollout", "50"]).succeeds();
    assert_eq!(
        (sync_all(&mut it), sync_all(&mut others)),
        (vec![2; 2], vec![1; 4])
    );
    organisation
        .run(["rollout", "promote"])
        .succeeds()
        .says("50%, stage 2 of 3");
    assert_eq!(
        (sync_all(&mut it), sync_all(&mut others)),
        (vec![2; 2], vec![2, 2, 1, 1])
    );
}

#[test]
fn a_stage_is_a_share_of_the_devices_whose_policy_changes() {
    let organisation = organisation();
    let _unchanged = fleet(&organisation, "default", 8);
    let mut contractors = fleet(&organisation, "contractors", 2);
    let folder = policy(1);
    folder.write("layers/contractors/CLAUDE.md", "Stricter.\n");
    publish_folder(&organisation, &folder, &["--rollout", "5,100"]).succeeds();
    assert_eq!(sync_all(&mut contractors), [2, 1]);
    assert_eq!(status(&organisation)["devices"], 2);
}

#[test]
fn a_plan_that_cannot_work_is_refused_before_anything_is_signed() {
    let organisation = Organisation::serving();
    publish(&organisation, 1, &["--rollout", "5,100"])
        .exits(1)
        .says("first release cannot be staged");
    publish(&organisation, 1, &[]).succeeds();
    for options in [
        &["--rollout", "25,5"][..],
        &["--rollout", "0,100"],
        &["--rollout", "5,200"],
        &["--rollout", "5,100", "--final"],
        &["--first", "it", "--final"],
        &["--bake", "1h"],
    ] {
        publish(&organisation, 2, options).exits(2);
    }
    organisation
        .run(["rollback", "1", "-m", "Back", "--rollout", "5"])
        .exits(2);
    assert_eq!(status(&organisation)["release"], 1);
}

#[test]
fn a_missing_group_is_refused_before_the_signer_is_asked() {
    let organisation = organisation();
    let _contractors = fleet(&organisation, "contractors", 1);
    let without = Folder::with(&[("CLAUDE.md", "One for all.\n")]);
    for refused in [
        publish(&organisation, 2, &["--first", "nobody"]).says("--first names nobody"),
        publish_folder(&organisation, &without, &[]).says("contractors still has 1 device"),
    ] {
        // That is the last line before the question.
        assert!(!refused.exits(1).stderr.contains("Fallback: release 1"));
    }
    let accepted = publish(&organisation, 2, &[]).succeeds();
    accepted.says("Fallback: release 1");
}

#[test]
fn a_pause_leaves_each_device_with_what_it_holds() {
    let organisation = organisation();
    let mut devices = fleet(&organisation, "default", 4);
    publish(&organisation, 2, &["--rollout", "50,100"]).succeeds();
    assert_eq!(devices[0].sync(), 2);
    for _ in 0..2 {
        organisation
            .run(["rollout", "pause"])
            .succeeds()
            .says("paused");
        assert_eq!(sync_all(&mut devices), [2, 1, 1, 1]);
    }
    organisation.run(["rollout", "resume"]).succeeds();
    assert_eq!(sync_all(&mut devices), [2, 2, 1, 1]);
    organisation.run(["rollout", "promote", "--all"]).succeeds();
    assert_eq!(sync_all(&mut devices), [2; 4]);
}

#[test]
fn a_failure_halts_the_rollout_and_the_halt_survives_a_crash() {
    let mut organisation = organisation();
    let mut devices = fleet(&organisation, "default", 4);
    publish(&organisation, 2, &["--rollout", "75,90,100"]).succeeds();
    assert_eq!(devices[0].sync(), 2);
    devices[1].fail("no space left\x1b[2J");
    organisation.kill();
    organisation.start();

    assert_eq!(
        sync_all(&mut devices),
        [2, 1, 1, 1],
        "the sleeping one is spared"
    );
    let shown = organisation
        .run(["rollout", "status"])
        .exits(1)
        .says("halted");
    let shown = shown.says("no space left").says(&devices[1].facts.hostname);
    assert!(!shown.stdout.contains('\x1b'));
    organisation
        .run(["rollout", "promote"])
        .exits(1)
        .says("--force");

    organisation
        .run(["rollout", "resume", "--force"])
        .succeeds();
    devices[1].fail("no space left");
    assert_eq!(status(&organisation)["state"], "rolling");
    devices[2].fail("another");
    assert_eq!(status(&organisation)["state"], "halted");
}

#[test]
fn only_trouble_that_came_with_the_release_counts_against_it() {
    let organisation = organisation();
    let mut devices = fleet(&organisation, "default", 4);
    devices[0].verdict = Verdict::Shadowed;
    devices[0].sync();
    publish(
        &organisation,
        2,
        &["--rollout", "75,100", "--max-failures", "34"],
    )
    .succeeds();
    devices[0].fail("no room, for now");
    devices[0].sync();
    devices[3].fail("outside the stage");
    assert_eq!(status(&organisation)["failures"]["count"], 0);

    for (device, state) in [(1, "rolling"), (2, "halted")] {
        devices[device].verdict = Verdict::Shadowed;
        devices[device].sync();
        assert_eq!(status(&organisation)["state"], state);
    }
    let failing = organisation.json(["devices", "--failing"]);
    assert_eq!(failing["devices"].as_array().unwrap().len(), 2);
}

#[test]
fn a_fix_that_does_not_mend_the_first_devices_halts_too() {
    let organisation = organisation();
    let mut devices = fleet(&organisation, "default", 2);
    devices[0].verdict = Verdict::Shadowed;
    for edition in [2, 3] {
        publish(&organisation, edition, &["--rollout", "50,100"]).succeeds();
        assert_eq!(devices[0].sync(), u64::from(edition));
        assert_eq!(status(&organisation)["state"], "halted");
    }

    // Once a release is everyone's, its trouble says nothing about the next.
    let accept = ["rollout", "promote", "--force"];
    organisation.run(accept).succeeds();
    publish(&organisation, 4, &["--rollout", "50,100"]).succeeds();
    assert_eq!(devices[0].sync(), 4);
    assert_eq!(status(&organisation)["state"], "rolling");
}

#[cfg(unix)]
#[test]
fn a_real_agent_with_no_room_for_the_release_halts_it() {
    let organisation = organisation();
    let device = organisation.device();
    let folder = policy(2);
    folder.write(
        "bin/tool",
        "#!/bin/sh\n".to_owned() + &"true\n".repeat(200_000),
    );
    publish_folder(&organisation, &folder, &["--rollout", "50,100"]).succeeds();

    let agent = device.agent().0;
    let sync_with_file_size_limit = || {
        policyseal_tests::Program::other("sh")
            .args(["-c", r#"trap '' XFSZ; ulimit -f 200; exec "$0" "$@" sync"#])
            .args([agent.get_program()])
            .args(agent.get_args())
            .run()
    };
    sync_with_file_size_limit().exits(3);
    organisation
        .run(["rollout", "status"])
        .exits(1)
        .says("too large");

    // The same message for the next release is a new failure.
    folder.write("CLAUDE.md", "A fix that does not help.\n");
    publish_folder(&organisation, &folder, &["--rollout", "50,100"]).succeeds();
    sync_with_file_size_limit().exits(3);
    assert_eq!(status(&organisation)["failures"]["count"], 1);
    assert_eq!(device.sync()["release"], 1);
}

#[test]
fn wait_ends_with_0_when_devices_have_the_release_and_with_1_on_a_halt() {
    let organisation = organisation();
    let mut devices = fleet(&organisation, "default", 2);
    thread::scope(|scope| {
        let options = [
            "--rollout",
            "50,100",
            "--bake",
            "1s",
            "--wait",
            "--timeout",
            "90s",
        ];
        let organisation = &organisation;
        let publishing = scope.spawn(move || publish(organisation, 2, &options));
        wait_until("every device has it", || sync_all(&mut devices) == [2, 2]);
        assert_eq!(
            publishing.join().unwrap().succeeds().json()["rollout"]["updated"],
            2
        );

        let publishing = scope.spawn(move || publish(organisation, 3, &options));
        wait_until("it is published", || status(organisation)["release"] == 3);
        devices[0].fail("broken");
        let outcome = publishing.join().unwrap().exits(1).json();
        assert_eq!(
            (&outcome["release"], &outcome["rollout"]["state"]),
            (&json!(3), &json!("halted"))
        );
    });
}

#[test]
fn an_abort_waits_for_a_device_that_failed_and_for_one_that_holds_a_replaced_release() {
    let organisation = organisation();
    let mut device = fleet(&organisation, "default", 1).remove(0);
    let abort = |timeout| organisation.run(["rollout", "abort", "--wait", "--timeout", timeout]);
    publish(&organisation, 2, &["--rollout", "50,100"]).succeeds();
    device.verdict = Verdict::Shadowed;
    assert_eq!(device.sync(), 2);
    abort("1s").exits(3).says("waiting for 1");
    publish(&organisation, 3, &[]).succeeds();
    abort("1s").exits(3).says("waiting for 1");
    assert_eq!(device.sync(), 1);
    abort("90s").succeeds();
}
