use std::path::{Path, PathBuf};

use anyhow::Result;
use policyseal_shared::exit::Exit;
use serde::Serialize;

use crate::admin::Session;
use crate::admin::profile::Choice;
use crate::baseline::Comparison;
use crate::bundles::Bundles;
use crate::commands::release::impact::Stopped;
use crate::commands::release::outdated_agents::OutdatedAgents;
use crate::compile::Policy;
use crate::diff::{Detail, Diff, Differences};
use crate::output::{self, Output};

#[derive(clap::Args)]
#[command(
    override_usage = "policyseal diff [OPTIONS] <DIR>\n       policyseal diff [OPTIONS] <N> <M>"
)]
pub struct Compare {
    /// A policy folder to compare the live release with, or the number of the earlier release
    #[arg(value_name = "DIR|N")]
    first: PathBuf,
    /// The number of the later release
    #[arg(value_name = "M", value_parser = parse_release_number)]
    later: Option<u64>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct DiffResult {
    #[serde(flatten)]
    diff: Comparison,
    #[serde(skip_serializing_if = "Option::is_none")]
    would_stop: Option<Stopped>,
}

impl Compare {
    pub fn run(self, choice: &Choice) -> Result<Exit> {
        let earlier = self.first.to_str().and_then(|text| text.parse().ok());
        let comparison = match (earlier, self.later) {
            (_, None) => against_live(&self.first, choice)?,
            (Some(earlier), Some(later)) => DiffResult {
                diff: Comparison {
                    diff: between_releases(earlier, later, choice)?,
                    compared_with: Some(earlier),
                    ..Comparison::default()
                },
                would_stop: None,
            },
            (None, Some(_)) => {
                let message = "give one folder, or the numbers of two releases\n";
                clap::Error::raw(clap::error::ErrorKind::InvalidValue, message).exit()
            }
        };
        self.output.show(&comparison, |it| it.diff.format_text())?;
        Ok(Exit::Success)
    }
}

fn against_live(folder: &Path, choice: &Choice) -> Result<DiffResult> {
    let policy = Policy::read(folder)?;
    let compiled = policy.compile(|_| true);
    let session = Session::open(choice)?;
    compiled.require_organisation(session.roots.fingerprint())?;
    let exceptions = compiled.list_exceptions();
    let new = match compiled.bundles {
        Some(bundles) => bundles,
        None => policy.build()?,
    };
    if compiled.report.has_errors() {
        output::warn(
            "the folder cannot be published as it is; `policyseal check` shows its errors",
        );
    }
    if let Some(outdated_agents) = OutdatedAgents::find(&new, &session)? {
        output::warn(&outdated_agents.to_string());
    }
    let would_stop = Stopped::by(&new, &session)?;
    would_stop.warn(&session);
    Ok(DiffResult {
        diff: session.compare_with_baseline(&new, &exceptions)?,
        would_stop: Some(would_stop),
    })
}

fn between_releases(earlier: u64, later: u64, choice: &Choice) -> Result<Diff> {
    let session = Session::open(choice)?;
    let new = session.manifests(&session.release(later)?.bundles, &Bundles::default())?;
    let old = session.manifests(&session.release(earlier)?.bundles, &new)?;
    session.diff(&Differences::between(&old, &new), Detail::Full, &new)
}

fn parse_release_number(text: &str) -> Result<u64, &'static str> {
    text.parse().map_err(|_| {
        "expected the number of a release; `diff` compares one directory with what devices are assigned, or two releases, but not two directories"
    })
}
