//! `policyseal test`.

mod cases;
mod real;
mod report;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use policyseal_shared::clients::claude_code::rules::Place;
use policyseal_shared::exit::Exit;
use policyseal_shared::refuse;
use policyseal_shared::text::count;
use policyseal_shared::trust::TestResults;
use rayon::prelude::*;

use self::cases::Case;
use self::report::{Report, Started, Tested};
use super::{Documents, typical_folders};
use crate::compile::Policy;
use crate::output::{self, Format, Output};

/// Check that a policy makes the decisions that its tests/*.toml expect
#[derive(clap::Args)]
pub struct Test {
    /// The policy folder
    dir: PathBuf,
    /// Ask this Claude Code program, in a sandbox, and prove that it starts for every group. Needs
    /// Linux and bubblewrap
    #[arg(long, value_name = "PATH")]
    client: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

impl Test {
    pub fn run(self) -> Result<Exit> {
        let policy = Policy::read(&self.dir)?;
        policy.require_readable()?;
        let cases = cases::read(&self.dir)?;
        if cases.is_empty() && self.client.is_none() {
            refuse!(
                "{} has no tests; add tests/policy.toml, with tables such as:\n\n\
                 [[test]]\ncall = \"Bash(git push origin main)\"\nexpect = \"ask\"",
                self.dir.display()
            );
        }
        let (tests, groups) = run_cases(&policy, &cases, self.client.as_deref())?;
        let report = Report::new(&tests, groups);
        self.output.show(&report, Report::text)?;
        Ok(Exit::success_if(report.failed == 0))
    }
}

/// Runs the tests in `directory` for `publish`, and refuses if one fails. `None` if there are none.
pub fn require_passing_tests(
    policy: &Policy,
    directory: &Path,
    client: Option<&Path>,
    format: Format,
) -> Result<Option<TestResults>> {
    let cases = cases::read(directory)?;
    let (tests, groups) = run_cases(policy, &cases, client)?;
    let report = Report::new(&tests, groups);
    if report.failed > 0 {
        let report = report.retain_failures();
        match format {
            Format::Json => output::print(serde_json::to_string(&report)?)?,
            Format::Text => output::note(report.text()),
        }
        refuse!(
            "nothing was signed: {} of {} failed; correct the policy or the test",
            count(report.failed, "test"),
            directory.display()
        );
    }
    Ok((!tests.is_empty()).then(|| TestResults {
        passed: tests.len(),
        decided_by_client: tests.iter().filter(|it| it.observed.is_some()).count(),
    }))
}

fn run_cases<'a>(
    policy: &Policy,
    cases: &'a [Case],
    client: Option<&Path>,
) -> Result<(Vec<Tested<'a>>, Vec<Started>)> {
    let mut tests = explain(policy, cases)?;
    let groups = match client {
        Some(client) => real::run(policy, client, &mut tests)?,
        None => Vec::new(),
    };
    Ok((tests, groups))
}

/// Decides every case by the rule engine, merging each group's settings once.
fn explain<'a>(policy: &Policy, cases: &'a [Case]) -> Result<Vec<Tested<'a>>> {
    let mut audiences = BTreeMap::<_, Vec<_>>::new();
    for case in cases {
        policy
            .require_group(&case.group)
            .with_context(|| case.at.to_string())?;
        audiences
            .entry((&case.group, case.os))
            .or_default()
            .push(case);
    }
    let tested = audiences.into_par_iter().map(|((group, os), cases)| {
        let documents = Documents::of(policy, group, os)?;
        let settings = documents.settings();
        let [cwd, home] = typical_folders(os);
        let place = Place::new(cwd, home);
        let decide = |case: &'a Case| Tested {
            case,
            explanation: settings.explain(&case.call, &place, case.mode),
            observed: None,
        };
        Ok(cases.into_par_iter().map(decide).collect::<Vec<_>>())
    });
    let mut tested: Vec<_> = tested
        .collect::<Result<Vec<_>>>()?
        .into_iter()
        .flatten()
        .collect();
    tested.sort_by_key(|test| (test.case.at.file(), test.case.at.range.start));
    Ok(tested)
}
