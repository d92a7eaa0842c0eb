//! Evidence that policyseal 0.1.0 exported is verified whole.

use std::path::Path;

use policyseal_tests::{Folder, Program};

use crate::support::*;

fn load_stored_evidence() -> Evidence {
    let archive = Path::new(env!("CARGO_MANIFEST_DIR")).join("formats/stored/0.1.0.tar.xz");
    let folder = Folder::empty();
    let tar = Program::other("tar").args(["--extract", "--directory", folder.arg(), "--file"]);
    tar.args([archive])
        .args(["evidence.zip", "fingerprint"])
        .run()
        .succeeds();
    Evidence::unpack(&folder, folder.read("fingerprint").trim().into())
}

#[test]
#[ignore = "needs tar"]
fn a_change_to_any_derived_file_is_found() {
    let evidence = load_stored_evidence();
    evidence.verify(&[]).succeeds();
    let assert_found = |name: &str, text: String| {
        assert_ne!(text, evidence.text(name));
        let mut changed = evidence.clone();
        changed.files.insert(name.into(), text.into());
        changed.verify(&[]).exits(1).says(name);
    };
    let is_derived = |name: &&String| !name.starts_with("records/") && *name != "seal.json";
    for name in evidence.files.keys().filter(is_derived) {
        assert_found(name, format!("{}x", evidence.text(name)));
        assert_found(name, evidence.text(name).replacen('e', "a", 1));
    }
    for (name, old, new) in [
        ("report.html", "100.0%", "99.0%"),
        ("report.html", "+Cite your sources.", "+Cite nothing."),
        (
            "report.html",
            "<span class=\"badge warn\">loosens</span>",
            "",
        ),
        ("diffs/1.txt", "  + permissions.deny: \"WebFetch\"\n", ""),
        ("diffs/1.txt", "Bash(make build)", "Bash(make)"),
        (
            "diffs/1.txt",
            "Devices keep this file, unsigned",
            "Devices keep this file, signed",
        ),
        ("diffs/2.txt", "+Cite your sources.", "+Cite nothing."),
    ] {
        assert_found(name, evidence.text(name).replacen(old, new, 1));
    }
}
