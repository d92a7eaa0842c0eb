//! What each release stored opens, whole, in this version.

#![cfg(target_os = "linux")]

mod protocol;
mod stored;

use std::fs;
use std::sync::Mutex;

use stored::Stored;

const MANAGED: &str = "laptop-1/etc/claude-code";

/// The server's address is signed, so the tests that use it take turns.
static ADDRESS: Mutex<()> = Mutex::new(());

#[test]
#[ignore = "needs faketime and tar"]
fn a_data_folder_and_a_backup_carry_on_with_their_profile_and_devices() {
    let _turn = ADDRESS.lock();
    for mut stored in Stored::all() {
        stored.serve();
        carries_on(&stored);
    }
    for mut stored in Stored::all() {
        fs::remove_dir_all(stored.folder().join("data")).unwrap();
        stored.policyseal("restore --data data backup").succeeds();
        stored.serve();
        stored
            .agent("laptop-3", "enroll --token-file token")
            .exits(3);
        stored.policyseal("access confirm --all").succeeds();
        carries_on(&stored);
    }
}

fn carries_on(stored: &Stored) {
    stored.answers_as_it_did();

    let events = || {
        let shown = stored.policyseal("devices show laptop-1").succeeds().json();
        shown["events"].as_array().unwrap().len()
    };
    let before = events();
    stored.agent("laptop-1", "sync").succeeds();
    assert_eq!(events(), before + 1, "the queued event arrives");

    stored.folder().write("policy/CLAUDE.md", "Start afresh.\n");
    let published = stored.policyseal("publish policy -m Later --final");
    let release = published.succeeds().json()["release"].clone();
    let synced = stored.agent("laptop-1", "sync").succeeds().json();
    assert_eq!(synced["release"], release);
    let enrolled = stored.agent("laptop-3", "enroll --token-file token");
    assert_eq!(enrolled.succeeds().json()["release"], release);

    let login = "login --profile auditor invitation";
    stored.policyseal(login).succeeds();
    let export = "audit export --profile auditor --out later.zip";
    stored.policyseal(export).succeeds();
    let trust = stored.fingerprint();
    let verify = format!("audit verify later.zip --since evidence.zip --trust {trust}");
    stored.policyseal(&verify).succeeds();
}

#[test]
#[ignore = "needs faketime and tar"]
fn a_device_verifies_repairs_and_uninstalls_from_its_state_alone() {
    let _turn = ADDRESS.lock();
    for stored in Stored::all() {
        let verify = format!("verify --trust {}", stored.fingerprint());
        let verdict = || stored.agent("laptop-1", &verify).json()["verdict"].clone();
        assert_eq!(verdict(), "compliant");

        let installed = stored.folder().files(MANAGED);
        fs::remove_dir_all(stored.folder().join(MANAGED)).unwrap();
        assert_eq!(verdict(), "drifted");
        stored.agent("laptop-1", "sync").exits(3);
        assert_eq!(stored.folder().files(MANAGED), installed);

        stored.agent("laptop-1", "uninstall").succeeds();
        let left = Vec::from_iter(stored.folder().files(MANAGED));
        let original = b"From before enrolment.\n".to_vec();
        assert_eq!(left, [("CLAUDE.md".to_owned(), original)]);
    }
}

#[test]
#[ignore = "needs faketime and tar"]
fn an_exported_bundle_applies() {
    for stored in Stored::all() {
        let apply = format!("apply bundle --trust {}", stored.fingerprint());
        stored.agent("image", &apply).succeeds();
        let verified = stored.agent("image", "verify").succeeds().json();
        assert_eq!(verified["group"], "engineering");
        let memory = stored.folder().read("image/etc/claude-code/CLAUDE.md");
        assert!(memory.contains("Cite your sources."), "{memory}");
    }
}

#[test]
#[ignore = "needs faketime and tar"]
fn evidence_verifies() {
    for stored in Stored::all() {
        let verify = format!("audit verify evidence.zip --trust {}", stored.fingerprint());
        stored.policyseal(&verify).succeeds();
    }
}
