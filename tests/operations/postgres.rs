//! What only PostgreSQL can show. `.ci/postgres` runs these.

use std::thread;

use policyseal_tests::puppet::Puppet;
use policyseal_tests::{Database, Device, Organisation, POLICY, wait_until};

use crate::support::*;

fn on(database: Option<Database>) -> Organisation {
    let mut organisation = Organisation::created();
    organisation.database = database;
    organisation.start();
    organisation
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_organisation_moves_from_sqlite_to_postgres_and_back() {
    let mut organisation = on(None);
    let program = Vec::from_iter((0..=255).cycle().take(70_000));
    organisation.publish(&[("CLAUDE.md", &b"One.\n"[..]), ("bin/tool", &program)]);
    let device = organisation.device();
    tamper(&device);
    device.sync();
    let (backup, database) = (organisation.backup(), Database::postgres());
    let path = backup.arg_for("backup");
    let beside = organisation.on_the_server(["restore", &path, "--database", &database.url]);
    beside.run().exits(1).says("second database");

    for database in [Some(database), None] {
        let backup = organisation.backup();
        organisation.restore_to(database, &backup);
        device.sync();
        let newcomer = organisation.device();
        assert_eq!(newcomer.installed()["bin/tool"], program);
    }
    publish(&organisation, "Two.\n", &[]);
    assert_eq!(device.sync()["release"], 2);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn every_row_comes_through_both_kinds_of_database() {
    let backup = full_backup();
    let from_sqlite = by_way_of(None, &backup);
    let from_postgres = by_way_of(Some(Database::postgres()), &from_sqlite);
    assert_same_tables(&backup, &from_postgres);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_server_whose_database_goes_back_in_time_forgets_the_devices_that_were_lost() {
    let organisation = on(Some(Database::postgres()));
    organisation.publish(POLICY);
    let (known, backup) = (organisation.device(), organisation.backup());
    publish(&organisation, "Two.\n", &[]);
    let forgotten = organisation.device();
    known.sync();

    organisation.database.as_ref().unwrap().wipe();
    let restore = organisation.on_the_server(["restore", &backup.arg_for("backup")]);
    restore.args(["--admin", "admin"]).run().succeeds();
    wait_until("it notices", || {
        organisation.log().contains("gone back in time")
    });
    publish(&organisation, "Three.\n", &["--recover"]);
    wait_until("the device is suspended", || {
        known.run(["sync"]).stderr.contains("suspended")
    });
    organisation.json(["access", "confirm", "--all"]);
    assert_eq!(known.sync()["release"], 3);
    forgotten.run(["sync"]).exits(1).says("does not know");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_outage_leaves_devices_waiting_and_their_reports_queued() {
    let mut organisation = on(Some(Database::postgres()));
    restart_with_metrics_token(&mut organisation);
    organisation.publish(POLICY);
    let (device, token) = (organisation.device(), organisation.token(&[]));
    let mut waiting = Puppet::enrol(&token, "waiting");
    waiting.sync();
    let version = |update: policyseal_shared::wire::Update| {
        let assignment: serde_json::Value =
            serde_json::from_str(update.assignment.as_str()).unwrap();
        assignment["signed"]["version"].clone()
    };
    let held = version(waiting.offer());
    let url = &organisation.url;
    let poll = |wait: u64| {
        let url = format!("{url}/v1/update?assignment={held}&wait={wait}");
        get(&client(), &url, &waiting.secret).status()
    };

    let database = organisation.database.as_ref().unwrap();
    database.go_away();
    wait_until("it notices", || {
        organisation.log().contains("cannot follow")
    });
    assert_eq!(poll(1), 304);
    let health = client().get(format!("{url}/healthz")).send();
    assert_eq!(health.unwrap().status(), 200);
    assert_eq!(metrics(&organisation)["database_up"], 0.0);
    tamper(&device);
    device.run(["sync"]).succeeds().says("the report waits");
    assert_eq!(device.verify()["verdict"], "compliant");
    let newcomer = Device::blank();
    newcomer.enroll(&token).exits(3).says("try again");
    organisation.run(["devices"]).exits(3).says("try again");

    thread::scope(|scope| {
        let woken = scope.spawn(|| while poll(20) == 304 {});
        database.come_back();
        wait_until("it is back", || {
            organisation.log().contains("database again")
        });
        device.sync();
        publish(&organisation, "Two.\n", &[]);
        woken.join().unwrap();
    });
    assert_eq!(poll(0), 200);
    newcomer.enroll(&token).succeeds();
    assert_eq!(rows(&organisation.backup(), "events").len(), 1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_database_of_another_organisation_is_refused_and_no_message_repeats_its_url() {
    let organisation = on(Some(Database::postgres()));
    let mut other = Organisation::created();
    other.database = None;
    let serve = |url: &str| other.serve().args(["--database", url]).run();
    let url = organisation.database_url().unwrap();
    serve(url).exits(1).says("another organisation");
    let wrong = serve(&url.replace('@', ":hunter2@")).exits(3);
    assert!(!wrong.says("PGPASSWORD").stderr.contains("hunter2"));
    serve("sqlite:elsewhere.db").exits(1).says("postgres://");
}
