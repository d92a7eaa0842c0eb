//! Small policies that look right and are not. `client_2_1_358` is what the real client did.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::findings;

#[derive(Deserialize)]
struct Case {
    name: String,
    files: BTreeMap<String, String>,
    expect: String,
    message_names: String,
}

impl Case {
    /// `clean` means no error. Otherwise a finding of that severity must name the fault.
    fn is_met_by(&self, findings: &[Value]) -> bool {
        let is_named = findings.iter().any(|finding| {
            let message = finding["message"].as_str().unwrap();
            finding["severity"] == self.expect && message.contains(&self.message_names)
        });
        let has_error = findings
            .iter()
            .any(|finding| finding["severity"] == "error");
        (is_named || self.expect == "clean") && has_error == (self.expect == "error")
    }
}

#[track_caller]
fn assert_cases(json: &str) {
    let cases: Vec<Case> = serde_json::from_str(json).unwrap();
    let failures = cases.iter().filter_map(|case| {
        let files: Vec<_> = case
            .files
            .iter()
            .map(|(name, text)| (&**name, &**text))
            .collect();
        let found = findings(&files);
        let messages: Vec<_> = found
            .iter()
            .map(|it| format!("{} {}", it["severity"], it["message"]))
            .collect();
        (!case.is_met_by(&found)).then(|| format!("{}: {messages:?}", case.name))
    });
    let failures: Vec<_> = failures.collect();
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn every_faulty_policy_gets_its_severity_and_a_message_that_names_the_fault() {
    assert_cases(include_str!("faulty-policies.json"));
}

#[test]
fn patterns_from_public_policies_get_no_false_error_and_no_missed_fault() {
    assert_cases(include_str!("field-policies.json"));
}
