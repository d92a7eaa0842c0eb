use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Read;
use std::net::TcpListener;

use policyseal::admin::profile::Access;
use policyseal_shared::wire::{Secret, tls};
use policyseal_tests::{Database, Device, Folder, Organisation, POLICY};
use reqwest::blocking::{Client, Response};
use serde_json::Value;

pub const METRICS_TOKEN: &str = "00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff";

pub fn client() -> Client {
    let client = Client::builder().tls_backend_preconfigured(tls::unverified().unwrap());
    client.no_proxy().build().unwrap()
}

pub fn get(client: &Client, url: &str, secret: &Secret) -> Response {
    let request = client.get(url).header("authorization", secret.to_bearer());
    request.send().unwrap()
}

pub fn admin(organisation: &Organisation) -> Secret {
    let profile = organisation.folder.read("home/default/profile.toml");
    toml::from_str::<Access>(&profile).unwrap().credential
}

pub fn restart(organisation: &mut Organisation, options: &[&str]) {
    organisation.kill();
    organisation.start_as(organisation.serve().args(options));
}

pub fn restart_with_metrics_token(organisation: &mut Organisation) {
    let token = format!("\u{feff}{METRICS_TOKEN}\r\n");
    organisation.folder.write("metrics-token", token);
    let file = organisation.folder.arg_for("metrics-token");
    restart(organisation, &["--metrics-token-file", &file]);
}

/// Each sample, by its name and labels less `policyseal_`.
pub fn metrics(organisation: &Organisation) -> BTreeMap<String, f64> {
    let request = client().get(format!("{}/metrics", organisation.url));
    let reply = request.bearer_auth(METRICS_TOKEN).send().unwrap();
    let text = reply.error_for_status().unwrap().text().unwrap();
    let samples = text.lines().filter_map(|it| it.strip_prefix("policyseal_"));
    let samples = samples.map(|line| line.rsplit_once(' ').unwrap());
    samples
        .map(|(name, value)| (name.into(), value.parse().unwrap()))
        .collect()
}

/// Publishes `text` as CLAUDE.md.
pub fn publish(organisation: &Organisation, text: &str, options: &[&str]) {
    let policy = Folder::with(&[POLICY[0], ("CLAUDE.md", text)]);
    let command = ["publish", policy.arg(), "-m", "A change"];
    let command = command.iter().chain(options).copied();
    organisation.run(command).succeeds();
}

/// Returns the profile of a new publisher, whose key the root lists.
pub fn colleague(organisation: &Organisation) -> Folder {
    let home = Folder::empty();
    let invite = ["users", "invite", "colleague", "--role", "publisher"];
    let login = organisation.policyseal().args(["login", "--format=json"]);
    let login = login.env("POLICYSEAL_HOME", home.path());
    let joined = login.run_with_input(&organisation.run(invite).stdout);
    let key = joined.json()["public_key"].as_str().unwrap().to_owned();
    organisation.json(["keys", "add", "release", "colleague", &key]);
    home
}

pub fn tamper(device: &Device) {
    fs::write(device.managed("CLAUDE.md"), "Anything goes.\n").unwrap();
}

/// The files in a backup.
pub fn unzipped(backup: &Folder) -> BTreeMap<String, String> {
    let mut archive = zip::ZipArchive::new(File::open(backup.join("backup")).unwrap()).unwrap();
    let count = archive.len();
    let read = |index| {
        let (mut file, mut text) = (archive.by_index(index).unwrap(), String::new());
        file.read_to_string(&mut text).unwrap();
        let path = file.enclosed_name().unwrap();
        (path.to_str().unwrap().replace('\\', "/"), text)
    };
    (0..count).map(read).collect()
}

/// A table's rows in a backup, sorted.
pub fn rows(backup: &Folder, table: &str) -> Vec<Value> {
    let files = unzipped(backup);
    let mut lines = Vec::from_iter(files[&format!("tables/{table}.jsonl")].lines());
    lines.sort();
    let row = |line: &&str| serde_json::from_str(line).unwrap();
    lines.iter().map(row).collect()
}

/// A backup with a row in every table, so that comparing two of them says something of each.
pub fn full_backup() -> Folder {
    let organisation = Organisation::with(POLICY);
    let home = colleague(&organisation);
    let deaf = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", deaf.local_addr().unwrap());
    organisation.json(["webhooks", "add", &url]);
    let device = organisation.device();
    publish(&organisation, "Two. \u{1f512}\n", &["--rollout", "50,100"]);
    tamper(&device);
    device.sync();
    organisation.json(["rollout", "pause"]);
    organisation.json(["keys", "threshold", "release", "2"]);
    let run_as_colleague = |args: &[&str]| {
        let program = organisation.policyseal().args(args);
        program.env("POLICYSEAL_HOME", home.path()).run().succeeds()
    };
    run_as_colleague(&["approve", "--yes"]);
    run_as_colleague(&["token", "create"]);
    organisation.json(["users", "remove", "colleague"]);
    publish(&organisation, "Proposed.\n", &[]);
    let backup = organisation.backup();
    for table in tables_in(&backup) {
        let is_filled = !rows(&backup, &table).is_empty();
        assert!(is_filled, "add a step here that puts a row in {table}");
    }
    backup
}

pub fn index(backup: &Folder) -> Value {
    serde_json::from_str(&unzipped(backup)["backup.json"]).unwrap()
}

pub fn tables_in(backup: &Folder) -> BTreeSet<String> {
    let tables = index(backup)["tables"].as_object().unwrap().clone();
    tables.into_iter().map(|(name, _)| name).collect()
}

/// Restores `backup` to `database`, and backs that up. No server runs, which could change it.
pub fn by_way_of(database: Option<Database>, backup: &Folder) -> Folder {
    let mut place = Organisation::created();
    fs::remove_dir_all(place.folder.join("data")).unwrap();
    place.database = database;
    let restore = place.on_the_server(["restore", &backup.arg_for("backup")]);
    restore.args(["--keep-access"]).run().succeeds();
    place.backup()
}

/// Asserts that a restore has changed nothing but the audit log, which records it.
pub fn assert_same_tables(before: &Folder, after: &Folder) {
    assert_eq!(index(before)["tables"], index(after)["tables"]);
    for table in tables_in(before) {
        let (before, after) = (rows(before, &table), rows(after, &table));
        match table.as_str() {
            "state" => assert_eq!(
                before[0].as_array().unwrap()[2..5],
                after[0].as_array().unwrap()[2..5]
            ),
            "audit_log" => assert!(before.iter().all(|row| after.contains(row))),
            _ => assert_eq!(before, after, "{table}"),
        }
    }
}
