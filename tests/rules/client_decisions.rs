//! Decisions of the real client that are easy to get wrong, through `explain` and `test`.

use std::collections::BTreeMap;

use policyseal_tests::{Folder, Program, claude};
use serde_json::{Value, json};

/// Each case, and a policy directory with its rules, its files and a test of its call.
fn list_cases() -> impl Iterator<Item = (Value, Folder)> {
    let cases: Vec<Value> = serde_json::from_str(include_str!("client-decisions.json")).unwrap();
    cases.into_iter().map(|case| {
        let settings = json!({"permissions": case["rules"]}).to_string();
        let test = format!(
            "[[test]]\ncall = {}\nexpect = {}\n",
            case["call"], case["decision"]
        );
        let policy = Folder::with(&[
            ("managed-settings.json", settings),
            ("tests/case.toml", test),
        ]);
        let files: Option<BTreeMap<String, String>> =
            serde_json::from_value(case["files"].clone()).unwrap();
        for (path, text) in files.into_iter().flatten() {
            policy.write(&path, text);
        }
        (case, policy)
    })
}

#[test]
fn explain_and_test_give_the_decision_of_the_client() {
    for (case, policy) in list_cases() {
        let explanation = Program::policyseal()
            .args(["explain", policy.arg(), case["call"].as_str().unwrap()])
            .args([
                "--os",
                "linux",
                "--cwd",
                "/srv/project",
                "--home",
                "/home/dev",
            ])
            .args(["--format", "json"])
            .run()
            .succeeds()
            .json();
        assert_eq!(
            explanation["decision"], case["decision"],
            "{case}\n{explanation}"
        );
        Program::policyseal()
            .args(["test", policy.arg()])
            .run()
            .succeeds();
    }
}

#[test]
#[ignore = "needs Claude Code and bubblewrap"]
fn the_real_client_makes_each_recorded_decision() {
    for (_, policy) in list_cases() {
        let test = Program::policyseal().args(["test", policy.arg(), "--client"]);
        test.args([claude()]).run().succeeds();
    }
}
