//! When a stage advances by itself.

use std::process::{Child, Stdio};

use jiff::Timestamp;
use policyseal_shared::verdict::Verdict;
use policyseal_shared::wire::Held;
use policyseal_tests::puppet::{fleet, sync_all};
use policyseal_tests::{Organisation, wait_until};
use serde_json::{Value, json};

use crate::{organisation, policy, publish, publish_folder, status};

const ONE_SECOND_BAKE: &[&str] = &["--rollout", "50", "--bake", "1s"];

/// An agent's service, which ends with the test.
struct Service(Child);

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Returns once the bake time and the grace period after it would both have passed.
fn wait_past_bake_time(organisation: &Organisation) {
    let end = await_baking(organisation);
    wait_until("the bake time is long past", || {
        Timestamp::now().as_second() > end + 3
    });
}

#[test]
fn a_stage_whose_devices_went_offline_advances_only_when_they_sync_again() {
    let organisation = organisation();
    let device = organisation.device();
    publish(&organisation, 2, ONE_SECOND_BAKE).succeeds();
    assert_eq!(device.sync()["release"], 2);
    wait_past_bake_time(&organisation);
    let waiting = status(&organisation);
    assert_eq!(waiting["state"], "rolling");
    assert_eq!(
        waiting["confirmations"],
        json!({ "received": 0, "required": 1 })
    );
    organisation
        .run(["rollout", "status"])
        .says("0 of 1 so far");

    device.sync();
    wait_until("the stage advances", || {
        status(&organisation)["state"] == "complete"
    });
    let log = organisation.run(["audit", "log"]);
    log.says("1 device then reported being compliant");
}

#[test]
fn a_running_agent_confirms_the_stage_by_itself() {
    let organisation = organisation();
    let device = organisation.device();
    let mut agent = device.agent().args(["run"]).0;
    let _service = Service(
        agent
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    );
    let options = [ONE_SECOND_BAKE, &["--wait", "--timeout", "2m"]].concat();
    let outcome = publish(&organisation, 2, &options).succeeds().json();
    assert_eq!(outcome["rollout"]["state"], "complete");
}

#[test]
fn a_check_in_before_a_bad_report_does_not_advance_the_stage() {
    let organisation = organisation();
    let mut device = fleet(&organisation, "default", 1).remove(0);
    publish(&organisation, 2, ONE_SECOND_BAKE).succeeds();
    device.sync();
    await_baking(&organisation);
    device.poll(Held::default());
    wait_past_bake_time(&organisation);
    device.poll(Held::default());
    device.verdict = Verdict::Shadowed;
    device.sync();
    wait_until("the clock stops", || {
        status(&organisation)["bakes_until"].is_null()
    });
    assert_eq!(status(&organisation)["state"], "rolling");
}

#[test]
fn a_stage_with_no_affected_device_warns_and_waits_for_promote() {
    let organisation = organisation();
    let mut unaffected = fleet(&organisation, "it", 1);
    let mut contractors = fleet(&organisation, "contractors", 1);
    let directory = policy(1);
    directory.write("layers/contractors/CLAUDE.md", "Stricter.\n");
    publish_folder(
        &organisation,
        &directory,
        &["--first", "it", "--bake", "1s"],
    )
    .succeeds()
    .says("warning: No device in this stage is affected");
    let deadline = Timestamp::now().as_second() + 4;
    wait_until("the bake time is long past", || {
        assert_eq!(sync_all(&mut unaffected), [2]);
        Timestamp::now().as_second() > deadline
    });
    assert_eq!(sync_all(&mut contractors), [1]);
    let waited = organisation.run(["rollout", "status", "--wait"]);
    waited.exits(1).says("policyseal rollout promote");
    organisation.json(["rollout", "promote"]);
    assert_eq!(sync_all(&mut contractors), [2]);
}

#[test]
fn a_stage_bakes_only_once_its_devices_run_the_release() {
    let organisation = organisation();
    let mut devices = fleet(&organisation, "default", 4);
    publish(&organisation, 2, &["--rollout", "25,100", "--bake", "1s"]).succeeds();
    let wait = ["rollout", "status", "--wait", "--timeout", "3s"];
    organisation.run(wait).exits(3).says("waiting for 1");
    assert_eq!(status(&organisation)["percent"], 25);

    assert_eq!(devices[0].sync(), 2);
    wait_until("the stage advances", || {
        devices[0].sync();
        status(&organisation)["state"] == "complete"
    });
    assert_eq!(status(&organisation)["by"], "the server");
    assert_eq!(sync_all(&mut devices), [2; 4]);
}

#[test]
fn a_late_stage_still_gets_its_whole_bake_time_and_wakes_nobody_for_it() {
    let mut organisation = organisation();
    let mut devices = fleet(&organisation, "default", 6);
    publish(&organisation, 2, &["--rollout", "50,100", "--bake", "1h"]).succeeds();
    assert_eq!(devices[0].sync(), 2);
    let began = time_in(&status(&organisation)["since"]);
    wait_until("the stage is old", || {
        Timestamp::now().as_second() > began + 2
    });
    let shown = organisation.run(["rollout", "status"]).succeeds();
    shown.says("only while half");

    let (offered, woken) = (devices[5].offer().assignment, Timestamp::now().as_second());
    assert_eq!(devices[1].sync(), 2);
    let end = await_baking(&organisation);
    assert!(end >= woken + 3600);
    assert_eq!(devices[5].offer().assignment.as_str(), offered.as_str());

    // Neither a new signature, a restart nor another replica starts it again.
    wait_until("it has run", || Timestamp::now().as_second() > end - 3600);
    organisation.json(["keys", "renew", "online"]);
    let _replica = organisation.replica();
    organisation.kill();
    organisation.start();
    assert_eq!(await_baking(&organisation), end);

    for step in ["pause", "resume"] {
        organisation.run(["rollout", step]).succeeds();
    }
    assert!(await_baking(&organisation) > end);
}

#[test]
fn bake_time_stands_still_while_less_than_half_of_the_stage_runs_the_release() {
    let organisation = organisation();
    let mut devices = fleet(&organisation, "default", 4);
    let options = ["--rollout", "50", "--bake", "1h", "--max-failures", "50"];
    publish(&organisation, 2, &options).succeeds();
    assert_eq!(devices[0].sync(), 2);
    let end = await_baking(&organisation);
    let now = || Timestamp::now().as_second();
    wait_until("it has run", || now() > end - 3600 + 1);

    devices[0].verdict = Verdict::Shadowed;
    devices[0].sync();
    wait_until("it stops", || {
        status(&organisation)["bakes_until"].is_null()
    });
    let stopped = now();
    wait_until("it has stood", || now() > stopped);
    assert_eq!(devices[1].sync(), 2);
    let later = await_baking(&organisation);
    assert!(end < later && later <= now() + 3600 - 2, "{end} {later}");
}

#[test]
fn a_stage_that_baked_during_an_outage_waits_for_its_devices_news() {
    let mut organisation = organisation();
    let mut devices = fleet(&organisation, "default", 2);
    publish(&organisation, 2, &["--rollout", "50", "--bake", "5s"]).succeeds();
    assert_eq!(devices[0].sync(), 2);
    let end = await_baking(&organisation);
    organisation.kill();
    wait_until("it has baked", || Timestamp::now().as_second() > end);
    organisation.start();
    devices[0].fail("broken");
    assert_eq!(status(&organisation)["state"], "halted");
    assert_eq!(devices[1].sync(), 1);
}

#[test]
fn a_restored_rollout_waits_for_an_operator() {
    let mut organisation = organisation();
    let mut devices = fleet(&organisation, "default", 2);
    publish(&organisation, 2, &["--rollout", "50", "--bake", "1h"]).succeeds();
    assert_eq!(devices[0].sync(), 2);
    await_baking(&organisation);
    organisation.run(["rollout", "pause"]).succeeds();
    organisation.restore(&organisation.backup());
    organisation.run(["rollout", "resume"]).succeeds();
    assert!(status(&organisation)["bakes_until"].is_null());
    let shown = organisation.run(["rollout", "status"]).succeeds();
    shown.says("rollout promote");
    assert_eq!(sync_all(&mut devices), [2, 1]);
    organisation.run(["rollout", "promote"]).succeeds();
    assert_eq!(sync_all(&mut devices), [2, 2]);
}

/// Returns when the stage is to advance.
fn await_baking(organisation: &Organisation) -> i64 {
    let end = || status(organisation)["bakes_until"].take();
    wait_until("the stage bakes", || !end().is_null());
    time_in(&end())
}

fn time_in(field: &Value) -> i64 {
    let time: Timestamp = field.as_str().unwrap().parse().unwrap();
    time.as_second()
}

#[test]
fn the_devices_of_earlier_stages_do_not_confirm_a_later_stage() {
    let organisation = organisation();
    let mut first = fleet(&organisation, "it", 2);
    let mut others = fleet(&organisation, "default", 2);
    publish(
        &organisation,
        2,
        &[ONE_SECOND_BAKE, &["--first", "it"]].concat(),
    )
    .succeeds();
    wait_until("the second stage starts", || {
        sync_all(&mut first);
        status(&organisation)["stage"] == 1
    });
    let start = Timestamp::now().as_second();
    wait_until("the bake time is long past", || {
        sync_all(&mut first);
        Timestamp::now().as_second() > start + 5
    });
    let waiting = status(&organisation);
    assert_eq!(waiting["state"], "rolling");
    assert_eq!(waiting["bakes_until"], Value::Null);

    wait_until("the stage advances", || {
        sync_all(&mut first);
        sync_all(&mut others);
        status(&organisation)["state"] == "complete"
    });
}
