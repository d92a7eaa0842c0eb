use std::fmt::Write;

use policyseal_shared::Group;
use policyseal_shared::clients::claude_code::rules::{Decision, Explanation};
use policyseal_shared::text::{count, printable, printable_lines};
use serde::Serialize;

use super::cases::Case;
use crate::output::{BAD, GOOD};

pub struct Tested<'a> {
    pub case: &'a Case,
    pub explanation: Explanation,
    /// What the real client did, and that in words.
    pub observed: Option<(Decision, String)>,
}

/// What the real client made of one group's policy.
#[derive(Clone, Serialize)]
pub struct Started {
    pub group: Group,
    pub started: bool,
    /// Whether CLAUDE.md reached the model, if the group has one.
    pub instructions: Option<bool>,
    pub failure: Option<String>,
    /// Settings that cannot hold in the sandbox, and were left out of the run.
    pub set_aside: Vec<String>,
}

#[derive(Serialize)]
pub struct Report<'a> {
    passed: usize,
    pub failed: usize,
    tests: Vec<Row<'a>>,
    groups: Vec<Started>,
}

#[derive(Serialize)]
struct Row<'a> {
    passed: bool,
    file: &'a str,
    line: usize,
    name: Option<&'a str>,
    group: &'a Group,
    call: String,
    expect: Decision,
    decision: Decision,
    by: &'static str,
    reason: &'a str,
    explanation: &'a Explanation,
}

impl<'a> Report<'a> {
    pub fn new(tests: &'a [Tested], groups: Vec<Started>) -> Self {
        let row = |Tested {
                       case,
                       explanation,
                       observed,
                   }: &'a Tested| {
            let (decision, by, reason) = match observed {
                Some((decision, reason)) => (*decision, "client", reason),
                None => (explanation.decision, "explain", &explanation.reason),
            };
            Row {
                passed: decision == case.expect,
                file: case.at.file(),
                line: case.at.line(),
                name: case.name.as_deref(),
                group: &case.group,
                call: case.call.to_string(),
                expect: case.expect,
                decision,
                by,
                reason,
                explanation,
            }
        };
        let tests: Vec<_> = tests.iter().map(row).collect();
        let results = tests
            .iter()
            .map(|test| test.passed)
            .chain(groups.iter().map(|group| group.failure.is_none()));
        let passed = results.filter(|&passed| passed).count();
        Self {
            passed,
            failed: tests.len() + groups.len() - passed,
            tests,
            groups,
        }
    }

    /// Drops the tests that passed, and keeps the counts.
    pub fn retain_failures(mut self) -> Self {
        self.tests.retain(|test| !test.passed);
        self
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        let mut item = |passed, title: &str, details: &[String]| {
            let (style, mark) = if passed { (GOOD, "ok") } else { (BAD, "FAIL") };
            let _ = writeln!(text, "{style}{mark:4}{style:#} {}", printable(title));
            for line in details.iter().flat_map(|detail| detail.lines()) {
                let _ = writeln!(text, "     {}", printable_lines(line));
            }
        };
        for started in &self.groups {
            let proven = match started.instructions {
                Some(_) => "starts, and receives CLAUDE.md",
                None => "starts",
            };
            let mut details: Vec<_> = started.failure.iter().cloned().collect();
            if !started.set_aside.is_empty() {
                details.push(format!(
                    "not tried, as the sandbox cannot honour them: {}",
                    started.set_aside.join(", ")
                ));
            }
            item(
                started.failure.is_none(),
                &format!("{}: the client {proven}", started.group),
                &details,
            );
        }
        for test in &self.tests {
            let name = test
                .name
                .map(|name| format!(" ({name})"))
                .unwrap_or_default();
            let mut details = Vec::new();
            if !test.passed {
                details.push(format!(
                    "{}:{} expects {}",
                    test.file, test.line, test.expect
                ));
                details.extend(
                    (test.by == "client")
                        .then(|| format!("client: {}: {}", test.decision, test.reason)),
                );
                details.push(format!("explain: {}", test.explanation));
            }
            if !self.groups.is_empty() && test.by == "explain" {
                details
                    .push("decided by explain, since the client runs Linux's policy only".into());
            } else if test.by == "explain" && test.decision == Decision::Unknown {
                details.push("only the real client can tell; run this with --client PATH".into());
            }
            item(
                test.passed,
                &format!("{}: {} {}{name}", test.group, test.expect, test.call),
                &details,
            );
        }
        format!(
            "{text}\n{} passed, {} failed",
            count(self.passed, "test"),
            self.failed
        )
    }
}
