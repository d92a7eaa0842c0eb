//! What a user prepared ends with their removal or demotion.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use policyseal_tests::{Device, Organisation, POLICY};
use serde_json::json;

use crate::support::{Colleague, Person, audited, credential, four_eyes, invitation, query};

#[test]
fn a_demotion_cancels_invitations_and_suspends_what_the_new_role_could_not_create() {
    let organisation = Organisation::with(POLICY);
    let user = Person::invited(&organisation, "user", "admin");
    let invite = |line: &str| user.does(&format!("users invite {line}")).succeeds().stdout;
    Person::stranger()
        .logs_in(&invite("joined --role auditor"))
        .succeeds();
    let invitations = ["second --role admin", "admin --role admin --again"].map(invite);
    let token = user.gets("token create");
    let enrol_device = || Device::blank().enroll(token["token"].as_str().unwrap());
    user.gets(&format!("webhooks add {} --events halt", organisation.url));

    let demoted = organisation.does("users invite user --role operator --again -m Reorganised");
    demoted
        .succeeds()
        .says("invitation to second is cancelled")
        .says("They invited admin, joined");
    for invitation in &invitations {
        Person::stranger()
            .logs_in(invitation)
            .exits(1)
            .says("cancelled");
    }
    assert_eq!(
        organisation.gets("webhooks list")["webhooks"][0]["suspended"],
        true
    );
    enrol_device().succeeds();
    let entry = &audited(&organisation, "user.demote")[0]["detail"];
    assert_eq!(entry["cancelled_invitations"], json!(["admin", "second"]));
    assert_eq!(entry["reason"], "Reorganised");

    organisation.gets("users invite user --role auditor --again");
    enrol_device().exits(3).says("suspended");
    organisation.gets("access confirm --all");
    enrol_device().exits(3);
    organisation.gets(&format!(
        "access confirm --token {}",
        token["id"].as_str().unwrap()
    ));
    enrol_device().succeeds();
}

#[test]
fn an_admin_who_demotes_themselves_or_replaces_a_credential_leaves_no_invitation() {
    let organisation = Organisation::serving();
    for (name, role) in [("demoted", "auditor"), ("robbed", "admin")] {
        let user = Person::invited(&organisation, name, "admin");
        let prepared = user
            .does(&format!("users invite via-{name} --role admin"))
            .succeeds();
        let own = user.does(&format!("users invite {name} --role {role} --again"));
        let login = Person::stranger().logs_in(&own.succeeds().stdout);
        assert_eq!(login.succeeds().json()["role"], role);
        Person::stranger().logs_in(&prepared.stdout).exits(1);
    }
}

#[test]
fn a_demotion_withdraws_proposals_and_their_files_are_deleted() {
    let (organisation, publisher) = four_eyes();
    let list_blobs = || query(&organisation, "SELECT sha256 FROM blobs ORDER BY sha256");
    let before = list_blobs();
    let proposal = publisher.proposes("Prepared.\n");
    assert_ne!(list_blobs(), before);
    organisation.gets("users invite publisher --role operator --again");
    organisation.does(&format!("approve {proposal}")).exits(1);
    assert_eq!(list_blobs(), before);
}

#[test]
fn a_landing_deletes_the_files_of_its_rivals_and_keeps_those_that_it_shares() {
    let (organisation, publisher) = four_eyes();
    let device = organisation.device();
    let withdrawn = publisher.proposes("Shared.\n");
    let landing = organisation
        .publishes("Shared.\n", &["--final"])
        .succeeds()
        .json();
    publisher.proposes("Rival.\n");
    publisher.gets(&format!("proposals withdraw {withdrawn}"));
    publisher.gets(&format!(
        "approve {}",
        landing["proposal"].as_str().unwrap()
    ));
    crate::support::assert_takes(&device, 2, "Shared.\n");
    let rival = policyseal_shared::Digest::of("Rival.\n").to_string();
    assert!(!query(&organisation, "SELECT sha256 FROM blobs").contains(&rival));
}

#[test]
fn a_request_that_began_before_a_removal_cannot_finish_after_it() {
    let organisation = Organisation::serving();
    let user = Person::invited(&organisation, "user", "admin");
    let address = format!("127.0.0.1:{}", policyseal_tests::free_port());
    let mut plain = organisation.replica();
    plain.kill();
    plain.start_as(
        organisation
            .serve()
            .args(["--plain-http", "--listen", &address]),
    );
    let body = r#"{"user":{"name":"late","role":"admin"},"lifetime_seconds":600,"again":false}"#;
    let mut stream = BufReader::new(TcpStream::connect(&address).unwrap());
    let head = format!(
        "POST /v1/users HTTP/1.1\r\nauthorization: {}\r\ncontent-type: application/json\r\n\
         expect: 100-continue\r\ncontent-length: {}\r\n\r\n",
        credential(&user.home, "default").to_bearer(),
        body.len(),
    );
    let mut send_text = |text: &str| {
        stream.get_mut().write_all(text.as_bytes()).unwrap();
        let mut lines = (&mut stream).lines().map(Result::unwrap);
        lines.find(|line| !line.is_empty()).unwrap()
    };
    // The server asks for the body once it has accepted the credential.
    assert!(send_text(&head).contains("100"));
    organisation.gets("users remove user");
    assert!(send_text(body).contains("401"));
    assert_eq!(query(&organisation, "SELECT name FROM users"), ["admin"]);
}

#[test]
fn the_only_holder_of_a_root_key_is_removed_only_after_the_steps_that_are_named() {
    let organisation = Organisation::with(POLICY);
    let successor = Person::signer(&organisation, "successor", "admin");
    let refused = successor.does("users remove admin").exits(1);
    let steps = ["keys new root", "keys add root", "keys remove root admin"];
    assert!(
        steps
            .map(|step| refused.stderr.find(step).unwrap())
            .is_sorted()
    );
    assert!(audited(&organisation, "user.remove").is_empty());

    let key = successor.does("keys new root").succeeds().stdout;
    organisation.gets(&format!(
        "keys add root successor {} -m Handover",
        key.trim()
    ));
    let changes = audited(&organisation, "root.change");
    assert_eq!(changes.last().unwrap()["detail"]["reason"], "Handover");
    successor
        .does("users remove admin")
        .succeeds()
        .says("keys remove root admin");

    // The root still lists two keys, but the holder of one has left.
    let third = Person::stranger();
    third
        .logs_in(&successor.does("users invite third --role admin").stdout)
        .succeeds();
    third
        .does("users remove successor")
        .exits(1)
        .says("--force");
    third.gets("users remove successor --force");
}

#[test]
fn a_holder_whom_the_root_threshold_needs_is_not_removed() {
    let organisation = Organisation::with(POLICY);
    let second = Person::stranger();
    second
        .logs_in(&invitation(&organisation, "second", "admin"))
        .succeeds();
    let key = second.does("keys new root").succeeds().stdout;
    organisation.gets(&format!(
        "keys add root second {} --threshold 2",
        key.trim()
    ));
    second.gets("approve --yes");
    organisation
        .does("users remove second")
        .exits(1)
        .says("hand over first");
}

#[test]
fn a_daily_quota_bounds_what_a_user_or_a_token_stores_and_never_blocks_a_revocation() {
    let organisation = Organisation::with(POLICY);
    let token = organisation.gets("token create");
    let enrol_device = || Device::blank().enroll(token["token"].as_str().unwrap());
    enrol_device().succeeds();
    let long_note = format!("token create --note {}", "x".repeat(1_025));
    organisation.does(&long_note).exits(1).says("1 KiB");

    query(
        &organisation,
        "UPDATE daily_usage SET change_count = 200000",
    );
    enrol_device().exits(3).says("enrolments in a day");
    for line in [
        "token create",
        "users invite more --role auditor",
        "keys renew online",
    ] {
        organisation.does(line).exits(3).says("changes in a day");
    }
    organisation.gets(&format!("token revoke {}", token["id"].as_str().unwrap()));
    query(&organisation, "UPDATE daily_usage SET day = day - 1");
    organisation.gets("token create");
}
