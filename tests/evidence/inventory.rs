//! `devices --inventory`, with files as MDMs and spreadsheets save them.

use policyseal_tests::{Folder, History, Organisation, Outcome, POLICY};

use crate::support::*;
use crate::team::Colleague;

const CLEAN: &str =
    "Computer Name,Serial Number,User\nlap-1,C02ABC,a\nlap-2,004217,b\nlap-3,NEW1,c\n";

fn organisation() -> Organisation {
    let organisation = Organisation::with(POLICY);
    for (name, serial) in [("lap-1", "C02ABC"), ("lap-2", "004217"), ("own", "X9")] {
        machine(&organisation, name, serial);
    }
    organisation
}

fn reconcile(organisation: &Organisation, file: impl AsRef<[u8]>, options: &[&str]) -> Outcome {
    let folder = Folder::with(&[("mdm.csv", file)]);
    let command = ["devices", "--inventory", &folder.arg_for("mdm.csv")];
    organisation.policyseal().args(command).args(options).run()
}

#[track_caller]
fn statuses(outcome: Outcome) -> Vec<String> {
    let machines = &outcome.json()["machines"];
    let pairs = texts(machines, "name")
        .into_iter()
        .zip(texts(machines, "status"));
    Vec::from_iter(pairs.map(|(name, status)| format!("{name} {status}")))
}

#[test]
fn a_file_gives_one_answer_however_it_was_saved() {
    let organisation = organisation();
    let utf16 = format!("\u{feff}{}", CLEAN.replace(',', "\t").replace('\n', "\r\n"));
    let quoted = format!("\"{}", CLEAN.replace(',', "\",\"").replace('\n', "\"\n\""));
    let texts = [
        CLEAN.into(),
        CLEAN.trim().into(),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace(',', " , "),
        CLEAN.replace('\n', ",,\n,,,,\n\n"),
        CLEAN
            .replace("C02ABC", "c02abc")
            .replace("Serial Number", "SERIAL_NUMBER"),
        CLEAN.replace("004217", "4217"),
        CLEAN.replace("004217", "\"=\"\"004217\"\"\""),
        CLEAN.replace(",a", ",\"Sales,\nNorth\""),
        format!("\u{feff}{}", CLEAN.replace(',', ";").replace('\n', "\r\n")),
        format!("sep=;\n{}", CLEAN.replace(',', ";")),
        format!("All computers, by serial number\nExported 2027-01-04,,\n\n{CLEAN}"),
        format!("{CLEAN}{CLEAN}"),
        quoted.strip_suffix('"').unwrap().into(),
    ];
    let encoded = [
        utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        [CLEAN.trim().as_bytes(), b"\xe9\n"].concat(),
    ];
    for file in texts.map(String::into_bytes).into_iter().chain(encoded) {
        assert_eq!(
            statuses(reconcile(&organisation, &file, &["--format", "json"]).exits(1)),
            [
                "lap-3 never-enrolled",
                " unlisted",
                "lap-1 reporting",
                "lap-2 reporting"
            ],
            "{}",
            file.escape_ascii(),
        );
    }
}

#[test]
fn a_file_that_could_be_misread_is_refused_with_the_cause() {
    let organisation = organisation();
    for (file, cause) in [
        (
            CLEAN.replace("004217", "1.23457E+11"),
            "line 3 has \"1.23457E+11\"",
        ),
        (CLEAN.replace("lap-2", "lap,2"), "line 3 has more cells"),
        (
            CLEAN.replace("lap-2", "\nlap,2").replace('\n', "\r\n"),
            "line 4 has more cells",
        ),
        (CLEAN.replace("lap-2", "\"lap-2"), "line 3 opens a quote"),
        (CLEAN.replace("User", "Service Tag"), "--serial-column"),
        (CLEAN.replace("Serial Number", "Asset"), "--serial-column"),
        ("Serial Number\n".into(), "no machine"),
        ("PK\x03\x04\0\0".into(), "save it as CSV"),
    ] {
        let outcome = reconcile(&organisation, file, &[]).exits(1);
        assert_eq!(outcome.says("mdm.csv").says(cause).stdout, "");
    }
    let options = ["--serial-column", "asset"];
    let covered = reconcile(&organisation, "Asset\nC02ABC\n", &options).succeeds();
    covered.says("1 machine: 1 reporting");
}

#[test]
fn a_wiped_laptop_is_covered_and_a_placeholder_covers_nothing() {
    let organisation = organisation();
    organisation.does("devices revoke lap-1 lap-2").succeeds();
    machine(&organisation, "lap-1", "C02ABC");
    machine(&organisation, "vm", "Unknown");
    let file = CLEAN.replace("NEW1", "unknown");
    assert_eq!(
        statuses(reconcile(&organisation, file, &["--format", "json"]).exits(1)),
        [
            "lap-2 ended",
            "lap-3 no-serial",
            " unlisted",
            " unlisted",
            "lap-1 reporting"
        ],
    );
}

#[test]
fn it_lists_the_silent_now_and_on_a_past_day() {
    let history = History::SMALL;
    let organisation = history.organisation();
    let serials = (0..history.devices).map(|number| history.facts(number).serial.unwrap());
    let file = format!("Serial\n{}\n", Vec::from_iter(serials).join("\n"));
    for day in [0, 20].map(days_ago) {
        let count = |options| {
            let listed = organisation.gets(&format!("devices --at {day} {options}"));
            listed["devices"].as_array().unwrap().len()
        };
        let outcome = reconcile(&organisation, &file, &["--at", &day, "--format", "csv"]);
        let rows = rows(&outcome.exits(1).stdout);
        let with = |status| rows.iter().filter(|row| row["status"] == status).count();
        assert!(with("silent") > 0);
        assert_eq!(with("silent"), count("--verdict silent"));
        assert_eq!(with("never-enrolled"), history.devices - count("--all"));
    }
}

#[test]
fn layout_rows_are_skipped_and_named() {
    let organisation = organisation();
    let (header, body) = ("Name,Serial,RAM\n", "lap-1,C02ABC,16\nlap-2,004217,32.5\n");
    let footers = [
        "Total,,48.5",
        "TOTAL:,2,48.5 GB",
        ",Grand Total,48.5",
        "Total devices: 2",
        "(2 rows)",
        "Summe,-,\"48,5\"",
        "Exported on 2027-01-04 by admin",
        "Page 1 of 1",
    ];
    let footers = footers.map(|footer| (format!("{header}{body}\n{footer}\n"), 5));
    let units = [",,GB", ",,-", "[text],[text],[GB]", "---,---,---"];
    let units = units.map(|units| (format!("{header}{units}\n{body}"), 2));
    let others = [
        (format!("```csv\r\n{header}{body}```\r\n"), 5),
        ("Serial\nC02ABC\n004217\nTotal\n".into(), 4),
    ];
    for (file, line) in footers.into_iter().chain(units).chain(others) {
        let outcome = reconcile(&organisation, &file, &["--format", "json"]).succeeds();
        let result = outcome.says(&format!("Skipped line {line},")).json();
        assert_eq!(result["counts"]["reporting"], 2, "{file}");
        assert_eq!(result["skipped_rows"][0]["line"], line, "{file}");
    }
}

#[test]
fn a_row_that_could_be_a_machine_is_never_skipped() {
    let organisation = organisation();
    for (row, expected_status) in [
        ("Total,NEW1,16", "never-enrolled"),
        ("Total,90210,16", "never-enrolled"),
        ("Total,,alice", "no-serial"),
        ("TOTAL-01,,16", "no-serial"),
        ("Total Security laptop,,", "no-serial"),
        ("Page's MacBook Pro", "no-serial"),
        ("device 12,,", "no-serial"),
        (",,16", "no-serial"),
        (",,alice", "no-serial"),
    ] {
        for body in [
            format!("{row}\nlap-1,C02ABC,8"),
            format!("lap-1,C02ABC,8\n{row}"),
        ] {
            let file = format!("Name,Serial,Other\n{body}\n");
            let outcome = reconcile(&organisation, file, &["--format", "json"]).exits(1);
            assert_eq!(outcome.json()["counts"][expected_status], 1, "{row}");
        }
    }
}
