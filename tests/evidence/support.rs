use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Write};

use jiff::{SignedDuration, Timestamp};
use policyseal::service::data::DataFolder;
use policyseal::store::Change;
use policyseal_tests::{Device, Folder, History, Organisation, Outcome, Program};
use serde_json::Value;
use sqlx::AssertSqlSafe;
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

pub const LOG: &str = "records/log.jsonl";
pub const DEVICES: &str = "records/devices.jsonl";

/// Enough for every kind of record, and small enough to verify hundreds of times.
pub const FEW: History = History {
    devices: 16,
    groups: 2,
    releases: 3,
    ..History::SMALL
};

pub type Row = BTreeMap<String, String>;

/// An export, unpacked so that a test can read or change it.
#[derive(Clone)]
pub struct Evidence {
    pub files: BTreeMap<String, Vec<u8>>,
    pub fingerprint: String,
}

impl Evidence {
    /// One that is sound, and that verifies just as it was written.
    #[track_caller]
    pub fn of(organisation: &Organisation, options: &[&str]) -> Self {
        let folder = Folder::empty();
        export(organisation, &folder, options).succeeds();
        let evidence = Self::unpack(&folder, organisation.fingerprint());
        verify(&folder.arg_for("evidence.zip"), &evidence.fingerprint, &[]).succeeds();
        evidence
    }

    /// From a server whose records may have been changed.
    pub fn unchecked(organisation: &Organisation) -> (Self, Outcome) {
        let folder = Folder::empty();
        let outcome = export(organisation, &folder, &[]);
        assert!(folder.join("evidence.zip").exists(), "{outcome:?}");
        (Self::unpack(&folder, organisation.fingerprint()), outcome)
    }

    /// Reads `evidence.zip` in `folder`.
    pub fn unpack(folder: &Folder, fingerprint: String) -> Self {
        let mut zip = ZipArchive::new(File::open(folder.join("evidence.zip")).unwrap()).unwrap();
        let indexes = 0..zip.len();
        let unpack = |index| {
            let (mut file, mut bytes) = (zip.by_index(index).unwrap(), Vec::new());
            file.read_to_end(&mut bytes).unwrap();
            (String::from_utf8(file.name_raw().into()).unwrap(), bytes)
        };
        Self {
            files: indexes.map(unpack).collect(),
            fingerprint,
        }
    }

    /// A folder that holds it as `evidence.zip`.
    pub fn packed(&self) -> Folder {
        let folder = Folder::empty();
        let mut zip = ZipWriter::new(File::create(folder.join("evidence.zip")).unwrap());
        for (name, bytes) in &self.files {
            let options = SimpleFileOptions::default().compression_level(Some(1));
            zip.start_file(name, options).unwrap();
            zip.write_all(bytes).unwrap();
        }
        zip.finish().unwrap();
        folder
    }

    pub fn verify(&self, options: &[&str]) -> Outcome {
        let folder = self.packed();
        verify(&folder.arg_for("evidence.zip"), &self.fingerprint, options)
    }

    pub fn verify_since(&self, earlier: &Self) -> Outcome {
        self.verify(&["--since", &earlier.packed().arg_for("evidence.zip")])
    }

    #[track_caller]
    pub fn text(&self, name: &str) -> &str {
        str::from_utf8(&self.files[name]).unwrap()
    }

    #[track_caller]
    pub fn table(&self, name: &str) -> Vec<Row> {
        rows(self.text(&format!("tables/{name}.csv")))
    }

    #[track_caller]
    pub fn column(&self, table: &str, name: &str) -> Vec<String> {
        Vec::from_iter(self.table(table).iter().map(|row| row[name].clone()))
    }
}

pub fn export(organisation: &Organisation, folder: &Folder, options: &[&str]) -> Outcome {
    let export = ["audit", "export", "--out", &folder.arg_for("evidence.zip")];
    organisation.policyseal().args(export).args(options).run()
}

/// With no profile.
pub fn verify(file: &str, fingerprint: &str, options: &[&str]) -> Outcome {
    let verify = ["audit", "verify", file, "--trust", fingerprint];
    Program::policyseal().args(verify).args(options).run()
}

pub fn rows(csv: &str) -> Vec<Row> {
    let rows = csv::Reader::from_reader(csv.as_bytes()).into_deserialize();
    rows.map(Result::unwrap).collect()
}

/// One text field of each item of a list.
pub fn texts(list: &Value, field: &str) -> Vec<String> {
    let items = list.as_array().unwrap().iter();
    Vec::from_iter(items.map(|item| item[field].as_str().unwrap_or_default().into()))
}

/// In UTC.
pub fn days_ago(days: i64) -> String {
    let time = Timestamp::now() - SignedDuration::from_hours(24 * days);
    time.strftime("%Y-%m-%d").to_string()
}

/// A real agent, enrolled on a machine with this name and serial number.
pub fn machine(organisation: &Organisation, hostname: &str, serial: &str) -> Device {
    let device = Device::blank();
    device.root.write("etc/hostname", hostname);
    (device.root).write("sys/devices/virtual/dmi/id/product_serial", serial);
    device.enroll(&organisation.token(&[])).succeeds();
    device
}

/// Runs `work` in one transaction on the server's database.
pub fn change<T>(organisation: &Organisation, work: impl AsyncFnOnce(&mut Change) -> T) -> T {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let data = DataFolder(organisation.folder.join("data"));
        let store = data.open(organisation.database_url()).await.unwrap();
        let mut change = store.change().await.unwrap();
        let result = work(&mut change).await;
        change.commit().await.unwrap();
        store.close().await;
        result
    })
}

#[track_caller]
pub fn execute(organisation: &Organisation, sql: &str) {
    let query = sqlx::query(AssertSqlSafe(sql));
    let done = change(organisation, async |it| query.execute(it.db()).await);
    assert!(done.unwrap().rows_affected() > 0, "{sql}");
}
