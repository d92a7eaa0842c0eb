//! What a device or an author writes stays text in the report, the tables and the terminal.

use jiff::Timestamp;
use policyseal_shared::wire::Event;
use policyseal_tests::puppet::Puppet;
use policyseal_tests::{Folder, Organisation};

use crate::support::*;
use crate::team::Colleague;

const HOSTILE: [&str; 6] = [
    "<script>alert(1)</script>\"><img src=x>",
    "=HYPERLINK(\"x\",\"y\")",
    " @SUM(1;+2;\"-3)",
    "\t=1+1\r\n=2+2",
    "\x1b]0;title\x07\x1b[2J\u{9b}31m",
    "evil\u{202e}txt.exe",
];

#[track_caller]
fn assert_printable(text: &str) {
    let is_bad = |c: char| (c.is_control() && c != '\n') || c == '\u{202e}';
    assert!(!text.contains(is_bad), "{text:?}");
}

#[track_caller]
fn assert_inert(csv: &str) {
    assert_printable(csv);
    assert_eq!(rows(csv).len(), csv.lines().count() - 1);
    for cell in rows(csv).iter().flat_map(Row::values) {
        // Some spreadsheets start a cell at each semicolon.
        for part in cell.split(';') {
            let start = part.trim_start_matches([' ', '"']);
            assert!(!start.starts_with(['=', '+', '-', '@']), "{cell:?}");
        }
    }
}

#[test]
fn text_from_outside_stays_text() {
    let organisation = Organisation::serving();
    let policy = Folder::with(&[("CLAUDE.md", HOSTILE[0])]);
    (organisation.run(["publish", policy.arg(), "-m", &HOSTILE[..3].concat()])).succeeds();
    let token = organisation.token(&["--note", HOSTILE[1]]);
    let mut commands = vec!["devices".into(), "audit log".into()];
    for text in HOSTILE {
        let mut puppet = Puppet::enrol(&token, text);
        puppet.verdict = policyseal_shared::verdict::Verdict::Drifted;
        (puppet.facts.serial, puppet.facts.os_version) = (Some(text.into()), Some(text.into()));
        puppet.events.push(Event {
            id: text.into(),
            code: text.into(),
            path: text.into(),
            detail: text.into(),
            detected: Timestamp::MIN,
            repaired: Some(Timestamp::MAX),
            last_intact: None,
        });
        puppet.sync();
        commands.push(format!("devices show {}", puppet.id));
    }
    let quoted = HOSTILE.map(|it| format!("\"{}\"", it.replace('"', "\"\"")));
    let lines = quoted.map(|it| format!("{it},{it}\n")).concat();
    let inventory = Folder::with(&[("mdm.csv", format!("Name,Serial\n{lines}"))]);
    commands.push(format!(
        "devices --inventory {}",
        inventory.arg_for("mdm.csv")
    ));

    for command in commands {
        // Otherwise escape codes would be stripped, since this is not a terminal.
        let program = organisation.policyseal().env("CLICOLOR_FORCE", "1");
        let shown = program.args(command.split(' ')).run().stdout;
        assert!(!shown.is_empty(), "{command}");
        let ours = ["\x1b[1m", "\x1b[2m", "\x1b[0m"];
        assert_printable(&ours.iter().fold(shown, |text, it| text.replace(it, "")));
        assert_printable(
            &organisation
                .does(&format!("{command} --format json"))
                .stdout
                .replace('\u{202e}', ""),
        );
        if !command.contains("show") {
            let csv = organisation.does(&format!("{command} --format csv")).stdout;
            assert!(rows(&csv).len() >= HOSTILE.len(), "{command}");
            assert_inert(&csv);
        }
    }

    let evidence = Evidence::of(&organisation, &[]);
    assert_eq!(evidence.table("events").len(), HOSTILE.len());
    let tables = evidence.files.keys().filter(|it| it.ends_with(".csv"));
    tables.for_each(|name| assert_inert(evidence.text(name)));
    let report = evidence.text("report.html");
    assert_printable(report);
    assert!(report.contains("&lt;script&gt;") && report.contains(r"evil\u{202e}txt"));
    assert!(!report.contains("<script") && !report.contains("<img"));
}
