//! Rollouts, and managing devices.

mod baking;
mod devices;
mod failures;
mod fallback;
mod impact;
mod past;
mod pending;
mod quota;
mod replicas;
mod stages;
mod warnings;

use policyseal::service::data::DataFolder;
use policyseal_shared::verdict::{Finding, Verdict};
use policyseal_tests::{Folder, Organisation, Outcome, Program};
use serde_json::Value;
use sqlx::{AssertSqlSafe, Row};

const GROUPS: &str = "[groups.it]\nlayers = []\n[groups.contractors]\nlayers = [\"contractors\"]\n";

/// A policy with three groups, which all change with `edition`.
fn policy(edition: u32) -> Folder {
    Folder::with(&[
        ("CLAUDE.md", &*format!("Edition {edition}.\n")),
        ("layers/contractors/CLAUDE.md", "For contractors.\n"),
        ("policyseal.toml", GROUPS),
    ])
}

/// Serving edition 1 as release 1.
fn organisation() -> Organisation {
    let organisation = Organisation::serving();
    publish(&organisation, 1, &[]).succeeds();
    organisation
}

fn publish(organisation: &Organisation, edition: u32, options: &[&str]) -> Outcome {
    publish_folder(organisation, &policy(edition), options)
}

fn publish_folder(organisation: &Organisation, folder: &Folder, options: &[&str]) -> Outcome {
    let command = [
        "publish",
        folder.arg(),
        "-m",
        "A change",
        "--format",
        "json",
    ];
    organisation.run(command.iter().chain(options).copied())
}

/// The result of `rollout status`, halted or not.
fn status(organisation: &Organisation) -> Value {
    organisation
        .run(["rollout", "status", "--format", "json"])
        .json()
}

/// One field of each item of a list.
fn column(list: &Value, field: &str) -> Vec<Value> {
    let items = list.as_array().unwrap().iter();
    items.map(|item| item[field].clone()).collect()
}

fn list_hostnames(organisation: &Organisation, filter: &[&str]) -> Vec<Value> {
    let listed = organisation.json(["devices"].iter().chain(filter).copied());
    column(&listed["devices"], "hostname")
}

fn get_device(organisation: &Organisation, name: &str) -> Value {
    organisation.json(["devices", "show", name])
}

fn build_finding(verdict: Verdict, code: &str) -> Finding {
    Finding {
        code: code.into(),
        path: format!("/etc/{code}"),
        message: format!("the cause is {code}"),
        verdict,
    }
}

/// Exports the evidence, and checks that it verifies.
fn verify_evidence(organisation: &Organisation) {
    let directory = Folder::empty();
    let (archive, trust) = (
        directory.arg_for("evidence.zip"),
        organisation.fingerprint(),
    );
    organisation.json(["audit", "export", "--out", &archive]);
    let verify = Program::policyseal().args(["audit", "verify", &archive, "--trust", &trust]);
    verify.run().succeeds();
}

/// Runs `sql` on the server's database, and returns the integer in the first row, if there is a row.
fn run_sql(organisation: &Organisation, sql: &str) -> Option<i64> {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let data = DataFolder(organisation.folder.join("data"));
        let store = data.open(organisation.database_url()).await.unwrap();
        let mut change = store.change().await.unwrap();
        let rows = sqlx::query(AssertSqlSafe(sql)).fetch_all(change.db()).await;
        change.commit().await.unwrap();
        store.close().await;
        rows.unwrap().first().map(|row| row.get(0))
    })
}
