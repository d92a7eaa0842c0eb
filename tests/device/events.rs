//! What an event says about a drift, and that each event reaches the server.

use std::fs;

use jiff::Timestamp;
use policyseal_shared::wire::DriftDuration;
use policyseal_tests::{Device, Organisation, wait_until};

use crate::support::*;

fn create_offline_device() -> Device {
    let device = Device::blank();
    let export = Export::of(&Organisation::with(FULL));
    export.apply(&device).run().succeeds();
    device
}

#[test]
fn a_drift_that_a_sync_finds_dates_from_the_last_run_that_wrote_the_policy() {
    let mut earliest = Timestamp::now();
    let device = create_offline_device();
    for index in 0..2 {
        let edit_time = Timestamp::now();
        plant(&device, SETTINGS, WEAK);
        let sync_time = Timestamp::now();
        device.sync();
        let last_intact = queued(&device)[index].last_intact.unwrap();
        assert!(
            (earliest..=edit_time).contains(&last_intact),
            "{last_intact}"
        );
        earliest = sync_time;
    }
}

#[test]
fn without_a_record_of_the_last_check_the_start_of_a_drift_is_unknown() {
    let device = create_offline_device();
    let record = format!("{}/private/intact.json", state_dir(&device));
    fs::remove_file(device.root.join(record)).unwrap();
    plant(&device, SETTINGS, WEAK);
    device.sync();
    let duration = queued(&device)[0].get_drift_duration();
    assert_eq!(duration, Some(DriftDuration::Unknown));
}

#[test]
fn a_drift_that_the_service_finds_dates_from_after_the_service_started() {
    let device = create_offline_device();
    plant(&device, SETTINGS, WEAK);
    let start_time = Timestamp::now();
    let service = Service::start(&device);
    service.wait_for("repair ");
    fs::remove_file(device.managed("CLAUDE.md")).unwrap();
    wait_until("both repairs are logged", || {
        service.log().contains("CLAUDE.md")
    });
    drop(service);
    let events = queued(&device);
    assert!(events[0].last_intact.unwrap() < start_time);
    assert!(events[1].last_intact.unwrap() > start_time);
}

#[test]
fn uninstall_delivers_every_queued_event() {
    const INTRUDER_COUNT: usize = 600;
    let mut organisation = Organisation::with(FULL);
    let device = organisation.device();
    organisation.kill();
    for index in 0..INTRUDER_COUNT {
        plant(
            &device,
            &format!("managed-settings.d/{index:0200}.json"),
            "",
        );
    }
    device.run(["sync"]).exits(3);

    organisation.start();
    plant(&device, "CLAUDE.md", "Edited after the last sync.");
    device.run(["uninstall"]).succeeds();
    let directory = policyseal_tests::Folder::empty();
    let archive = directory.arg_for("evidence.zip");
    organisation
        .run(["audit", "export", "--out", &archive])
        .succeeds();
    let mut archive = zip::ZipArchive::new(fs::File::open(archive).unwrap()).unwrap();
    let table = std::io::read_to_string(archive.by_name("tables/events.csv").unwrap()).unwrap();
    assert_eq!(table.matches(",intruder,").count(), INTRUDER_COUNT + 1);
    assert!(table.contains("CLAUDE.md"));
    assert_eq!(table.matches(",uninstalled,").count(), 1);
}
