//! A search of the audit log matches what its table shows.

use policyseal_tests::puppet::Puppet;
use policyseal_tests::{Folder, History, Organisation, POLICY};

use crate::visitor::Visitor;

/// The number of each entry on every page of the audit log that `query` selects.
fn list_entries(visitor: &Visitor, query: &str) -> Vec<String> {
    let (mut numbers, mut next) = (Vec::new(), Some(format!("/console/audit?{query}")));
    while let Some(address) = next {
        let page = visitor.get(&address).is(200);
        numbers.extend(page.between(r#"<tr><td class="muted">"#, "<"));
        next = page.next();
    }
    numbers
}

#[test]
fn a_search_matches_what_the_table_shows() {
    let organisation = Organisation::with(POLICY);
    check_searches(&organisation, &organisation.url);
}

/// Adds entries to `organisation`'s log, and searches for them at `url`.
pub fn check_searches(organisation: &Organisation, url: &str) {
    let device = Puppet::enrol(&organisation.token(&[]), "ÜNAL-Straße");
    let reason = "Asked by İlkay:  100%_sure, see `C:\\logs` \"today\"";
    let revoke = ["devices", "revoke", &device.name(), "-m", reason];
    organisation.run(revoke).succeeds();
    let policy = Folder::with(&[("CLAUDE.md", "A searchable edition.\n")]);
    let published = organisation.json(["publish", policy.arg(), "-m", "Οδός"]);
    let release = format!("search=release {}", published["release"]);
    let mut visitor = Visitor::admin(organisation);
    visitor.url = url.into();

    for (query, expected_count) in [
        ("search=ünal", 2),
        ("search=u\u{308}nal-STRASSE", 2),
        ("search=ΟΔΌΣ", 1),
        (&release, 1),
        (&format!("search={}", device.id), 2),
        ("search=by ilkay: 100%25_sure, see c:\\logs \"today\"", 1),
        ("search=ünal-straße asked by", 1),
        ("search=ünal&actor=DMI", 1),
        ("search=ünal&actor=Token", 1),
        ("search=ünal&action=Device.Enrol", 1),
        ("search=100_", 0),
        ("search=format", 0),
        ("search=previous", 0),
        ("search=hostname", 0),
        ("search=null", 0),
        ("search=%00", 0),
        ("actor=nobody", 0),
    ] {
        assert_eq!(
            list_entries(&visitor, query).len(),
            expected_count,
            "{query}"
        );
    }
    let count_entries = |options: &[&str]| {
        let log = organisation.json(["audit", "log"].iter().chain(options).copied());
        log["entries"].as_array().unwrap().len()
    };
    assert_eq!(count_entries(&["--search", "ünal", "--actor", "ADMIN"]), 1);
    assert_eq!(count_entries(&["--actor", "adm"]), 0);
}

#[test]
fn a_search_finds_every_match_across_pages() {
    let organisation = History::SMALL.organisation();
    let visitor = Visitor::admin(&organisation);
    let enrolments = list_entries(&visitor, "action=device.enrol");
    assert_eq!(enrolments.len(), History::SMALL.devices);
    for query in [
        "search=Device.Enrol",
        "actor=TOKEN",
        "search=into the group&from=2000-01-01",
    ] {
        assert_eq!(list_entries(&visitor, query), enrolments, "{query}");
    }
}
