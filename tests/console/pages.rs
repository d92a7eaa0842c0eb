//! What the pages say, held against what the commands say.

use std::collections::BTreeSet;

use policyseal_tests::{Folder, History, Organisation, POLICY};
use serde_json::Value;

use crate::Colleague;
use crate::visitor::Visitor;

fn listed(organisation: &Organisation, options: &[&str]) -> Vec<Value> {
    let list = organisation.json(["devices"].iter().chain(options).copied());
    list["devices"].as_array().unwrap().clone()
}

#[test]
fn empty_pages_say_what_to_type_next() {
    let organisation = Organisation::serving();
    let visitor = Visitor::admin(&organisation);
    for path in ["/console", "/console/releases"] {
        visitor.get(path).is(200).says("policyseal publish");
    }
    organisation.publish(POLICY);
    for path in ["/console", "/console/devices"] {
        visitor.get(path).is(200).says("policyseal token create");
    }
    organisation.device();
    let page = visitor.get("/console").says("100% compliant");
    page.says("Nothing needs attention");
    let page = visitor.get("/console/devices?search=no-such-machine");
    page.says("No device matches");
}

#[test]
fn a_wrong_address_gets_a_page_that_names_the_cause() {
    let organisation = Organisation::with(POLICY);
    let visitor = Visitor::admin(&organisation);
    for (path, status, cause) in [
        ("devices/pc-1", 404, "no device has"),
        ("devices?verdict=fine", 400, "fine"),
        ("releases/2", 404, "no release 2"),
        ("releases/latest/files", 404, "no release latest"),
        ("releases/1?against=7", 404, "no release 7"),
        ("releases/1/files?group=sales", 404, "sales"),
        ("audit?from=yesterday", 400, "is wrong"),
        ("settings", 404, "no such page"),
        ("?days=0", 200, "Overview"),
    ] {
        let path = format!("/console/{path}").replace("/?", "?");
        visitor.get(&path).is(status).says(cause);
    }
}

#[test]
fn the_overview_adds_up_to_the_list_of_devices() {
    let organisation = History::SMALL.organisation();
    let devices = listed(&organisation, &[]);
    let having =
        |field: &str, value: &str| Vec::from_iter(devices.iter().filter(|it| it[field] == value));
    let visitor = Visitor::admin(&organisation);
    let mut page = visitor.get("/console?days=90");
    for (field, value, shown) in [("os", "macos", "macOS"), ("group", "security", "security")] {
        let some = having(field, value);
        let compliant = some
            .iter()
            .filter(|it| it["verdict"] == "compliant")
            .count();
        page = page.says(&format!("{shown} {compliant} compliant"));
        page = page.says(&format!(" {compliant} of {} ", some.len()));
    }
    let (compliant, silent) = (having("verdict", "compliant"), having("verdict", "silent"));
    let permille = compliant.len() * 1000 / devices.len();
    let share = format!("{}.{}%", permille / 10, permille % 10);
    let page = page.says(&format!("{share} compliant"));
    let page = page.says(&format!("{} silent devices", silent.len()));

    let days = page.between(r#"<rect class="day""#, "</rect>");
    assert_eq!(days.len(), 90);
    assert!(days[0].contains(": –"), "{}", days[0]);
    assert!(days[89].contains(&share), "{}", days[89]);
}

#[test]
fn pages_of_devices_and_their_csv_hold_what_the_command_lists() {
    let organisation = History::SMALL.organisation();
    let visitor = Visitor::admin(&organisation);
    for (query, options) in [
        ("search=&verdict=&group=&os=&release=", &[][..]),
        ("all=true", &["--all"]),
        ("verdict=silent", &["--verdict", "silent"]),
        ("os=macos&release=6", &["--os", "macos", "--release", "6"]),
        ("group=security", &["--group", "security"]),
        ("search=+C-0000+", &["--search", "c-0000"]),
    ] {
        let expected = listed(&organisation, options);
        let expected = Vec::from_iter(expected.iter().map(|it| it["id"].as_str().unwrap()));
        assert!(!expected.is_empty(), "{query}");
        let (mut shown, mut next) = (Vec::new(), Some(format!("/console/devices?{query}")));
        while let Some(address) = next {
            let mut page = visitor.get(&address).is(200);
            if !query.starts_with("all") && !query.starts_with("search=+") {
                page = page.says(&format!("Devices {} device", expected.len()));
            }
            shown.extend(page.devices());
            next = page.next();
        }
        assert_eq!(shown, expected, "{query}");

        // In several pieces.
        let csv = visitor.get(&format!("/console/devices.csv?{query}&limit=7"));
        let rows = csv.source.lines().skip(1);
        assert_eq!(
            Vec::from_iter(rows.map(|row| &row[..32])),
            expected,
            "{query}"
        );
    }
}

#[test]
fn a_timeline_holds_what_the_device_reported_and_what_people_did() {
    let organisation = Organisation::with(POLICY);
    let device = organisation.device();
    std::fs::write(device.managed("CLAUDE.md"), "Anything goes.").unwrap();
    device.sync();
    let id = organisation.devices()[0]["id"].as_str().unwrap().to_owned();
    let visitor = Visitor::admin(&organisation);
    let overview = visitor
        .get("/console")
        .says("CLAUDE.md repaired, changed for");
    assert_eq!(overview.devices(), [&*id]);
    let revoked = organisation.run(["devices", "revoke", &id, "-m", "Returned to stock"]);
    revoked.succeeds();
    visitor
        .get(&format!("/console/devices/{id}"))
        .says("device.enrol by token")
        .says("compliant Release 1 in default")
        .says("CLAUDE.md repaired, changed for")
        .says("device.revoke by admin · Was in the group default Returned to stock");
}

#[test]
fn a_release_shows_its_approvers_its_changes_and_each_groups_files() {
    let organisation = Organisation::with(POLICY);
    let publisher = Colleague::invited(&organisation, "publisher");
    let approve = |proposed: Value| {
        let id = proposed["proposal"].as_str().unwrap();
        publisher
            .policyseal()
            .args(["approve", id])
            .run()
            .succeeds();
    };
    organisation.json([
        "keys",
        "add",
        "release",
        "publisher",
        &publisher.release_key,
    ]);
    approve(organisation.json(["keys", "threshold", "release", "2"]));
    let policy = Folder::with(&[
        (
            "managed-settings.json",
            r#"{"permissions": {"deny": ["WebFetch"]}}"#,
        ),
        ("CLAUDE.md", "A second edition.\n"),
        ("layers/it/CLAUDE.md", "For the help desk.\n"),
        ("policyseal.toml", "[groups.it]\nlayers = [\"it\"]\n"),
    ]);
    let proposed = organisation.json(["publish", policy.arg(), "-m", "Allow curl"]);
    let visitor = Visitor::admin(&organisation);
    visitor
        .get("/console")
        .says("1 change waiting for approval");
    approve(proposed);

    let list = visitor.get("/console/releases");
    let list = list.says("Release 2 Allow curl complete admin publisher");
    list.says("Release 1 A change fallback admin nobody else");
    visitor
        .get("/console/releases/2")
        .says("Author admin Approved by publisher")
        .says(r#"− permissions.deny: "Bash(curl *)" loosens"#)
        .says("-Never paste customer data into a prompt. +A second edition.")
        .says("+For the help desk.");
    let reversed = visitor.get("/console/releases/1?against=2&full=true");
    reversed.says("-A second edition.").says("it removed");

    let files = "/console/releases/2/files?path=claude-code/CLAUDE.md";
    visitor
        .get(files)
        .says("A second edition.")
        .omits("help desk");
    visitor
        .get(&format!("{files}&group=it&os=windows"))
        .says("help desk");
}

#[test]
fn only_the_files_of_a_client_that_cannot_be_bound_are_called_advisory() {
    let organisation = Organisation::with(POLICY);
    let advice = ("clients/freecode/CLAUDE.md", "Be careful.\n");
    organisation.publish(&[POLICY[0], ("CLAUDE.md", "A second edition.\n"), advice]);
    let visitor = Visitor::admin(&organisation);
    let changes = visitor.get("/console/releases/2").is(200);
    assert_eq!(changes.words().matches("advisory").count(), 1);

    let files = "/console/releases/2/files";
    let bound = visitor.get(files).says("FreeCode advisory");
    bound.omits("Claude Code advisory").omits("is advisory");
    let advised = visitor.get(&format!("{files}?path=freecode/CLAUDE.md"));
    advised.says("This file is advisory").omits("enforced");
}

#[test]
fn the_audit_log_is_paged_filtered_and_downloaded() {
    let organisation = History::SMALL.organisation();
    let visitor = Visitor::admin(&organisation);
    let entries = |query: &str| {
        let (mut numbers, mut next) = (Vec::new(), Some(format!("/console/audit?{query}")));
        while let Some(address) = next {
            let page = visitor.get(&address).is(200);
            numbers.extend(page.between(r#"<tr><td class="muted">"#, "<"));
            next = page.next();
        }
        let csv = visitor.get(&format!("/console/audit.csv?{query}")).source;
        let rows = csv.lines().skip(1).map(|it| it.split(',').next().unwrap());
        assert_eq!(numbers, Vec::from_iter(rows), "{query}");
        numbers
    };
    let all = entries("");
    assert_eq!(BTreeSet::from_iter(&all).len().to_string(), all[0]);
    assert_eq!(entries("action=device.enrol").len(), History::SMALL.devices);
    assert_eq!(entries("action=release&actor=admin").len(), 6);
    assert!(entries("to=2020-01-01").is_empty());
    let newest = visitor
        .get("/console/audit")
        .between("datetime=\"", "T")
        .remove(0);
    let that_day = entries(&format!("from={newest}&to={newest}"));
    assert!(that_day[0] == all[0] && that_day.len() < all.len());
}

#[test]
fn secrets_are_masked_in_files_and_changes_and_exceptions_are_listed_once() {
    let organisation = Organisation::with(POLICY);
    let env = [
        ("ANTHROPIC_CUSTOM_HEADERS", "Cookie: session=k3Xq9"),
        ("A_PASSWORD", "-k3Xq9"),
        ("B_PASSWORD", ".k3Xq9"),
        ("C_PASSWORD", "/k3Xq9"),
        ("D_PASSWORD", "$k3Xq9"),
        ("SENTRY_DSN", "https://k3Xq9"),
    ];
    let (mut settings, mut exceptions) = (serde_json::json!({}), String::new());
    for (name, prefix) in env {
        let host = if name == "SENTRY_DSN" {
            "@example.com/1"
        } else {
            ""
        };
        settings["env"][name] = format!("{prefix}Zr81mT4v{host}").into();
        exceptions += &format!(
            "[[exceptions]]\ncode = \"secret\"\nat = \"env.{name}\"\nreason = \"Read by `ci`.\"\n"
        );
    }
    organisation.publish(&[
        ("managed-settings.json", settings.to_string()),
        ("policyseal.toml", exceptions),
    ]);
    let visitor = Visitor::admin(&organisation);
    for path in ["/console/releases/2", "/console/releases/2/files"] {
        let page = visitor.get(path).says("6 exceptions").omits("k3Xq9");
        let page = page.omits("release.exception").omits("`");
        assert_eq!(page.words().matches("********").count(), env.len());
    }
}
