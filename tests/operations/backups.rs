use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Write;
use std::sync::mpsc;
use std::thread;

use policyseal_tests::puppet::Puppet;
use policyseal_tests::{Database, Device, Folder, Organisation, POLICY, wait_until};
use serde_json::Value;

use crate::support::*;

fn zipped(files: &BTreeMap<String, String>) -> Folder {
    let folder = Folder::empty();
    let mut archive = zip::ZipWriter::new(File::create(folder.join("backup")).unwrap());
    for (name, text) in files {
        let options = zip::write::SimpleFileOptions::default();
        archive.start_file(name, options).unwrap();
        archive.write_all(text.as_bytes()).unwrap();
    }
    archive.finish().unwrap();
    folder
}

fn with_index(backup: &Folder, edit: impl FnOnce(&mut Value)) -> Folder {
    let (mut files, mut index) = (unzipped(backup), index(backup));
    edit(&mut index);
    files.insert("backup.json".into(), index.to_string());
    zipped(&files)
}

/// The SQL of each.
fn migrations() -> Vec<String> {
    let folder = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../server/src/store/migrations"
    );
    let mut files = Vec::from_iter(fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()));
    files.sort();
    let read = |path| fs::read_to_string(path).unwrap();
    files.iter().map(read).collect()
}

fn tables_of(migrations: &[String]) -> BTreeSet<String> {
    let name = |rest: &str| rest.split_whitespace().next().unwrap().into();
    let sql = migrations.concat();
    sql.split("CREATE TABLE ").skip(1).map(name).collect()
}

/// `backup` without the tables and the columns of the migrations after the first `schema`.
fn downgrade_backup(backup: &Folder, schema: usize) -> Folder {
    let (mut files, mut index, migrations) = (unzipped(backup), index(backup), migrations());
    let (applied, later_sql) = (
        tables_of(&migrations[..schema]),
        migrations[schema..].concat(),
    );
    index["schema"] = schema.into();
    let tables = index["tables"].as_object_mut().unwrap();
    tables.retain(|table, _| applied.contains(table));
    for (table, columns) in tables {
        let added_count = later_sql
            .matches(&format!("ALTER TABLE {table} ADD"))
            .count();
        let columns = columns.as_array_mut().unwrap();
        columns.truncate(columns.len() - added_count);
        let truncate_row = |row: &Value| {
            format!(
                "{}\n",
                Value::from(&row.as_array().unwrap()[..columns.len()])
            )
        };
        let lines = rows(backup, table).iter().map(truncate_row).collect();
        files.insert(format!("tables/{table}.jsonl"), lines);
    }
    files.insert("backup.json".into(), index.to_string());
    zipped(&files)
}

#[test]
fn every_row_of_every_table_of_every_migration_comes_through_a_restore() {
    let (backup, migrations) = (full_backup(), migrations());
    assert_eq!(index(&backup)["schema"], migrations.len());
    let mut tables = tables_of(&migrations);
    assert!(tables.remove("console_passes"));
    assert_eq!(tables_in(&backup), tables);
    assert_same_tables(&backup, &by_way_of(Database::of_this_run(), &backup));
}

#[test]
fn a_restored_server_carries_on_with_its_rollout_devices_and_tokens() {
    let mut organisation = Organisation::with(POLICY);
    let (device, token) = (organisation.device(), organisation.token(&[]));
    publish(&organisation, "Two.\n", &["--rollout", "50,100"]);
    device.sync();
    organisation.restore(&organisation.backup());
    assert!(unzipped(&organisation.backup())["tables/audit_log.jsonl"].contains(".restore"));
    assert_eq!(organisation.json(["rollout", "status"])["percent"], 50);
    publish(&organisation, "Three.\n", &[]);
    assert_eq!(device.sync()["release"], 3);
    Device::blank().enroll(&token).succeeds();
    assert!(organisation.folder.join("data/tls-authority.pem").exists());
}

#[test]
fn a_backup_taken_while_devices_enrol_is_of_one_moment() {
    let organisation = Organisation::with(POLICY);
    let token = organisation.token(&[]);
    let (stop, stopped) = mpsc::channel::<()>();
    let backups = thread::scope(|scope| {
        scope.spawn(move || {
            while stopped.try_recv() == Err(mpsc::TryRecvError::Empty) {
                Puppet::enrol(&token, "laptop").sync();
            }
        });
        let _stop = stop;
        wait_until("one enrols", || !organisation.devices().is_empty());
        [(); 6].map(|()| organisation.backup())
    });
    for backup in &backups {
        let (devices, audit) = (rows(backup, "devices").len(), rows(backup, "audit_log"));
        let enrolments = audit.iter().filter(|row| row[4] == "device.enrol");
        assert_eq!(enrolments.count(), devices);
        assert_eq!(rows(backup, "tokens")[0][8], devices);
        assert_eq!(rows(backup, "state")[0][5], audit.len());
    }
}

#[test]
fn a_backup_of_an_older_schema_is_restored_and_upgraded() {
    let mut organisation = Organisation::with(POLICY);
    let device = organisation.device();
    let older = downgrade_backup(&organisation.backup(), 3);
    let counts = organisation.json(["devices", "count"]);
    organisation.kill();
    fs::remove_dir_all(organisation.folder.join("data")).unwrap();
    organisation.database = Database::of_this_run();
    // A service manager may try the empty database first.
    organisation.serve().run().exits(1).says("restore a backup");
    let restore = organisation.on_the_server(["restore", &older.arg_for("backup")]);
    restore.args(["--admin", "admin"]).run().succeeds();
    organisation.start();
    device.run(["sync"]).exits(3).says("suspended");
    organisation.json(["access", "confirm", "--all"]);
    assert_eq!(organisation.json(["devices", "count"]), counts);
    organisation.run(["webhooks", "list"]).succeeds();
    publish(&organisation, "Two.\n", &[]);
    assert_eq!(device.sync()["release"], 2);
}

#[test]
fn a_backup_that_is_damaged_or_too_new_is_refused_before_anything_is_written() {
    let backup = Organisation::with(POLICY).backup();
    let whole = fs::read(backup.join("backup")).unwrap();
    let mut flipped = whole.clone();
    flipped[120] ^= 0x10;
    let mut short = unzipped(&backup);
    short.insert("tables/users.jsonl".into(), String::new());
    let file = |bytes: &[u8]| Folder::with(&[("backup", bytes)]);
    let mut fresh = Organisation::created();
    fs::remove_dir_all(fresh.folder.join("data")).unwrap();
    for (bad, cause) in [
        (file(b""), "whole file"),
        (file(&whole[..whole.len() - 30]), "whole file"),
        (file(&flipped), "whole file"),
        (zipped(&short), "users lacks rows"),
        (with_index(&backup, |it| it["format"] = 2.into()), "upgrade"),
        (
            with_index(&backup, |it| it["schema"] = 99.into()),
            "upgrade",
        ),
    ] {
        let restore = fresh.on_the_server(["restore", &bad.arg_for("backup")]);
        restore.run().exits(1).says(cause);
        assert!(!fresh.folder.join("data").exists());
    }

    // A failure part of the way through leaves nothing to serve, and the place fit for another try.
    let mut late = unzipped(&backup);
    late.insert("tables/users.jsonl".into(), "[1]\n".into());
    let restore = |backup: &Folder| {
        fresh
            .on_the_server(["restore", &backup.arg_for("backup")])
            .run()
    };
    restore(&zipped(&late)).exits(3).says("table users");
    fresh.serve().run().exits(1).says("restore a backup");
    restore(&backup).succeeds().says("--recover");
    fresh.start();
}

#[test]
fn neither_command_overwrites_anything_but_an_earlier_backup() {
    let organisation = Organisation::with(POLICY);
    let backup = organisation.backup();
    let path = backup.arg_for("backup");
    let restore = |at: &Organisation| at.on_the_server(["restore", &path]).run();
    restore(&organisation).exits(1).says("already holds");
    restore(&Organisation::created())
        .exits(1)
        .says("already holds");

    let key = organisation.folder.arg_for("home/default/root.key");
    let back_up = |out: &str| organisation.on_the_server(["backup", "--out", out]).run();
    back_up(&key).exits(1).says("not a backup");
    publish(&organisation, "Two.\n", &[]);
    back_up(&path).succeeds().says("release 2");
    #[cfg(unix)]
    {
        let permissions = backup.join("backup").metadata().unwrap().permissions();
        let mode = std::os::unix::fs::PermissionsExt::mode(&permissions);
        assert_eq!(mode & 0o777, 0o600);
    }
}

#[test]
fn a_retired_key_is_in_no_file_of_the_server() {
    let mut organisation = Organisation::created();
    let seed: Value = serde_json::from_str(&organisation.folder.read("data/seed.json")).unwrap();
    let line = |pem: &Value| pem.as_str().unwrap().lines().nth(1).unwrap().to_owned();
    let keys = [
        line(&seed["online_key"]),
        line(&seed["tls_authority"]["key"]),
    ];
    organisation.database = None;
    organisation.start();
    let kept = || {
        let files = Vec::from_iter(organisation.folder.files("data").into_values()).concat();
        let text = String::from_utf8_lossy(&files);
        keys.iter().filter(|key| text.contains(*key)).count()
    };
    organisation.publish(POLICY);
    assert_eq!(kept(), 2);
    let authority = || organisation.folder.read("data/tls-authority.pem");
    let before = authority();
    let rotate = ["keys", "rotate", "online", "tls"];
    organisation.run(rotate).succeeds();
    assert_ne!(authority(), before);
    wait_until("the keys are erased", || kept() == 0);
}
