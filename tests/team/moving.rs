//! The server's address and TLS authorities.

use policyseal::service::authority::Authority;
use policyseal_tests::{Folder, Organisation, POLICY, free_port};

use crate::support::*;

#[test]
fn the_server_moves_with_no_enrolment() {
    let mut organisation = Organisation::with(POLICY);
    let device = organisation.device();
    let away = Person::invited(&organisation, "away", "auditor");
    let (old, port) = (organisation.url.clone(), free_port());
    let new = format!("https://localhost:{port}");
    organisation
        .does(&format!("keys remove url {old}"))
        .exits(1)
        .says("no longer reach");
    organisation.does(&format!("keys add url {new}")).succeeds();
    organisation
        .does(&format!("keys remove url {old}"))
        .exits(1)
        .says("no longer reach");
    device.sync();

    organisation.kill();
    organisation.start_as(
        organisation
            .serve()
            .args(["--listen", &format!("127.0.0.1:{port}")]),
    );
    organisation
        .does(&format!("keys remove url {old}"))
        .succeeds();
    organisation.does("keys rotate tls").succeeds();
    organisation.publishes("Moved.\n", &[]).succeeds();
    assert_takes(&device, 2, "Moved.\n");
    assert_takes(&organisation.device(), 2, "Moved.\n");

    away.program()
        .env("POLICYSEAL_URL", &new)
        .args(["releases"])
        .run()
        .succeeds();
    away.does("releases").succeeds();
}

#[test]
fn a_url_that_works_can_replace_the_old_one_at_once() {
    let organisation = Organisation::with(POLICY);
    let (old, new) = (
        &organisation.url,
        &organisation.url.replace("127.0.0.1", "localhost"),
    );
    // The server's certificate follows the root a moment later, so there are several tries at it.
    for (from, to) in [(old, new), (new, old), (old, new)] {
        organisation.does(&format!("keys add url {to}")).succeeds();
        let removed = organisation.does(&format!("keys remove url {from}"));
        removed.succeeds();
    }
    assert_takes(&organisation.device(), 1, POLICY[1].1);
}

#[test]
fn an_authority_is_added_without_the_key_in_its_file_and_removed() {
    let organisation = Organisation::with(POLICY);
    let Authority { certificate, key } = Authority::generate().unwrap();
    let both = format!("{key}{certificate}").replace('\n', "\r\n");
    let folder = Folder::with(&[("both.pem", both), ("key.pem", key)]);
    let add = |name| organisation.run(["keys", "add", "tls", &folder.arg_for(name)]);
    add("key.pem").exits(1).says("no certificate");
    add("both.pem").succeeds();
    add("both.pem").exits(1).says("already");
    assert!(
        !query(&organisation, "SELECT document FROM roots")
            .concat()
            .contains("PRIVATE")
    );

    let listed = organisation.gets("keys list")["tls_authorities"].clone();
    let remove =
        |index: usize| organisation.run(["keys", "remove", "tls", listed[index].as_str().unwrap()]);
    remove(0).exits(1).says("keys rotate tls");
    remove(1).succeeds();
    assert_takes(&organisation.device(), 1, POLICY[1].1);
}
