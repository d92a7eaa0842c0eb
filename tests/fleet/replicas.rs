//! Two servers on one database.

use std::collections::HashMap;
use std::thread;

use policyseal_tests::wait_until;
use serde_json::Value;

use crate::{organisation, publish, status};
use policyseal_tests::puppet::{Puppet, fleet, sync_all};

#[test]
fn no_version_is_signed_with_two_contents_while_assignments_change() {
    let first = organisation();
    let second = first.replica();
    let mut device = fleet(&first, "default", 1).remove(0);
    let name = device.name();
    let mut signed = HashMap::new();
    thread::scope(|scope| {
        let steps = scope.spawn(|| {
            for edition in 2..5 {
                publish(&first, edition, &["--rollout", "50,100"]).succeeds();
                for (step, group) in [
                    ("pause", "it"),
                    ("promote", "contractors"),
                    ("abort", "default"),
                ] {
                    first.run(["rollout", step]).succeeds();
                    first
                        .run(["devices", "move", &name, "--group", group])
                        .succeeds();
                }
            }
        });
        while !steps.is_finished() {
            for server in [&first, &second] {
                device.url = server.url.clone();
                let assignment: Value =
                    serde_json::from_str(device.offer().assignment.as_str()).unwrap();
                let version = assignment["signed"]["version"].as_u64().unwrap();
                assert_eq!(
                    *signed.entry(version).or_insert(assignment.clone()),
                    assignment
                );
            }
        }
    });
    assert!(signed.len() > 3, "it saw only {} versions", signed.len());
}

#[test]
fn one_replica_halts_what_the_other_began_and_a_stage_bakes_once() {
    let first = organisation();
    let second = first.replica();
    let mut devices = fleet(&first, "default", 4);
    let switch = |puppet: &mut Puppet| puppet.url = second.url.clone();
    devices.iter_mut().for_each(switch);
    publish(&first, 2, &["--rollout", "25,75,100", "--bake", "1s"]).succeeds();
    wait_until("the stage advances", || {
        devices[0].sync();
        status(&first)["percent"] == 75
    });
    devices[1].fail("broken");
    assert_eq!(status(&first)["state"], "halted");
    assert_eq!(sync_all(&mut devices), [2, 1, 1, 1]);
    let logs = first.log() + &second.log();
    assert_eq!(logs.matches("rollout.promote").count(), 1);
}

#[test]
fn a_device_that_comes_straight_from_the_other_replica_is_offered_nothing_older() {
    let first = organisation();
    let second = first.replica();
    let mut device = fleet(&first, "default", 1).remove(0);
    for edition in 2..8 {
        publish(&first, edition, &[]).succeeds();
        for server in [&first, &second] {
            device.url = server.url.clone();
            assert_eq!(device.sync(), u64::from(edition));
        }
    }
}
