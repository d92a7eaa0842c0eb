use anyhow::Result;
use jiff::Timestamp;
use policyseal_shared::exit::Exit;
use policyseal_shared::trust::{Exception, Release, TestResults};
use serde::Serialize;

use crate::admin::Session;
use crate::admin::profile::Choice;
use crate::output::{self, Output};
use crate::time;

/// List the releases, newest first
#[derive(clap::Args)]
pub struct Releases {
    /// List at most this many
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: usize,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Listing {
    releases: Vec<Summary>,
}

#[derive(Serialize)]
struct Summary {
    release: u64,
    created: Timestamp,
    author: String,
    /// The author and those who approved it, as their signatures prove.
    signed_by: Vec<String>,
    message: String,
    commit: Option<String>,
    groups: usize,
    fallback: Option<u64>,
    rollback_to: Option<u64>,
    exceptions: Vec<Exception>,
    tests: Option<TestResults>,
    aborted: bool,
}

impl Releases {
    pub fn run(self, choice: &Choice) -> Result<Exit> {
        let session = Session::open(choice)?;
        let history = session.history()?.take(self.limit);
        let releases = history
            .map(|past| {
                past.and_then(|it| Ok(Summary::of(&session, session.signers(&it)?, it.release)))
            })
            .collect::<Result<_>>()?;
        self.output.show(&Listing { releases }, Listing::text)?;
        Ok(Exit::Success)
    }
}

impl Summary {
    fn of(session: &Session, signed_by: Vec<String>, release: Release) -> Self {
        let mut aborted_releases = session.aborted_releases.iter();
        Self {
            aborted: aborted_releases.any(|entry| entry.number == release.number),
            tests: release.tests,
            release: release.number,
            created: release.created,
            author: release.author,
            signed_by,
            message: release.message,
            commit: release.commit,
            groups: release.bundles.len(),
            fallback: release.fallback.map(|fallback| fallback.number),
            rollback_to: release.rollback_to,
            exceptions: release.exceptions,
        }
    }
}

impl Listing {
    fn text(&self) -> String {
        if self.releases.is_empty() {
            return "No releases yet. Publish one with: policyseal publish DIR -m MESSAGE".into();
        }
        let row = |it: &Summary| {
            let subject = it.message.lines().next().unwrap_or_default();
            let rollback = it
                .rollback_to
                .map(|number| format!(" (content of release {number})"));
            let approvers = it.signed_by.iter().filter(|name| **name != it.author);
            let approvers: String = approvers.map(|name| format!(" +{name}")).collect();
            [
                it.release.to_string(),
                time::show(it.created),
                format!("{}{approvers}", it.author),
                format!("{:.10}", it.commit.as_deref().unwrap_or("-")),
                format!(
                    "{}{subject}{}",
                    if it.aborted { "[aborted] " } else { "" },
                    rollback.unwrap_or_default()
                ),
            ]
        };
        output::table(
            ["RELEASE", "CREATED", "AUTHOR", "COMMIT", "MESSAGE"],
            self.releases.iter().map(row),
        )
    }
}
