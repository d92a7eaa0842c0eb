use std::fmt::Write as _;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use policyseal_shared::Digest;
use policyseal_shared::exit::{Exit, InputError};
use policyseal_shared::text::printable;
use serde::Serialize;

use crate::admin::Session;
use crate::admin::profile::Choice;
use crate::api::EvidenceRequest;
use crate::commands::when::Period;
use crate::evidence::{self, Finding, Outcome, Progress};
use crate::html::{count, number};
use crate::output::{self, BAD, GOOD, Output};
use crate::time;

/// Write the evidence for a period as one zip: signed records, tables and a report
#[derive(clap::Args)]
pub struct Export {
    /// The zip to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    period: Period,
    #[command(flatten)]
    output: Output,
}

/// Check an exported zip, with no server, profile or network
#[derive(clap::Args)]
pub struct Verify {
    /// The zip that `audit export` wrote
    file: PathBuf,
    /// The organisation's fingerprint, from someone other than whoever gave you the file
    #[arg(long, value_name = "FINGERPRINT")]
    trust: Digest,
    /// An earlier export, to prove that history has not been rewritten since
    #[arg(long, value_name = "OLD")]
    since: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Exported {
    out: PathBuf,
    #[serde(flatten)]
    outcome: Outcome,
}

#[derive(Serialize)]
struct Verified {
    verified: bool,
    #[serde(flatten)]
    outcome: Outcome,
}

impl Export {
    pub fn run(self, choice: &Choice) -> Result<Exit> {
        let session = Session::open(choice)?;
        let request = EvidenceRequest {
            from: self.period.from,
            to: self.period.to,
            tool: env!("CARGO_PKG_VERSION").into(),
        };
        let out = self.out;
        let outcome = with_bar(|bar| evidence::export(&session, &request, &out, bar))?;
        outcome.warnings.iter().for_each(|it| output::warn(it));
        if let Some(start) = outcome.history_start
            && request.from.is_some_and(|from| from < start)
        {
            output::warn(&format!(
                "the period starts at {}, later than --from, because the server has pruned the devices' older history",
                time::show(start)
            ));
        }
        let exported = Exported { out, outcome };
        self.output.show(&exported, |Exported { out, outcome }| {
            let (out, trust) = (out.display(), session.roots.fingerprint());
            let last = match outcome.is_sound() {
                true => format!(
                    "Start with report.html in it. To check it, anywhere:\n  policyseal audit verify {out} --trust {trust}"
                ),
                false => format!(
                    "{BAD}The server's records do not hold together.{BAD:#} Keep this file, and treat the server as stolen.\n{}",
                    findings(outcome)
                ),
            };
            format!("Wrote {out}.{}\n\n{last}", summary(outcome))
        })?;
        Ok(Exit::success_if(exported.outcome.is_sound()))
    }
}

impl Verify {
    pub fn run(self) -> Result<Exit> {
        let open = |path: &Path| {
            InputError::open(path).with_context(|| format!("cannot open {}", path.display()))
        };
        let (zip, earlier) = (
            open(&self.file)?,
            self.since.as_deref().map(open).transpose()?,
        );
        let outcome = with_bar(|bar| match earlier {
            Some(earlier) => evidence::verify_since(zip, earlier, self.trust, bar),
            None => evidence::verify(zip, self.trust, bar),
        });
        let file = self.file.display();
        let outcome = outcome.with_context(|| format!("cannot verify {file}"))?;
        outcome.warnings.iter().for_each(|it| output::warn(it));

        let verified = outcome.is_sound();
        let since = self.since.as_ref().map(|old| old.display());
        let since = since.map(|old| format!(", and goes on from {old}"));
        let text = |Verified { outcome, .. }: &Verified| match verified {
            true => format!(
                "{GOOD}Verified:{GOOD:#} {file} is whole and unaltered{}.{}",
                since.unwrap_or_default(),
                summary(outcome)
            ),
            false => format!(
                "{}\n\n{BAD}Not verified:{BAD:#} do not rely on {file}. Export it again; if that fails too, the server's own records were changed.",
                findings(outcome)
            ),
        };
        self.output.show(&Verified { verified, outcome }, text)?;
        Ok(Exit::success_if(verified))
    }
}

/// The bar shows only at a terminal.
fn with_bar<T>(work: impl FnOnce(Progress) -> T) -> T {
    let style = ProgressStyle::with_template("{msg:17} {wide_bar} {percent:>3}%");
    let bar = ProgressBar::no_length().with_finish(ProgressFinish::AndClear);
    let bar = bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    work(&|stage, done, total| {
        bar.set_length(total);
        bar.set_position(done);
        bar.set_message(stage);
    })
}

fn summary(outcome: &Outcome) -> String {
    let Some(seal) = &outcome.seal else {
        return String::new();
    };
    let rows = |file: &str| outcome.rows.get(file).copied().unwrap_or(0);
    let from = seal.from.map_or("the beginning".into(), time::show);
    let fields = [
        ("Period", format!("{from} to {}", time::show(seal.to))),
        (
            "Taken",
            format!("{}, by {}", time::show(seal.taken), seal.by),
        ),
        (
            "Releases",
            format!(
                "{} in force during the period",
                number(rows("tables/releases.csv"))
            ),
        ),
        (
            "Log",
            format!(
                "{} entries; publishers' signatures cover the first {}, and the server's the rest",
                number(rows(evidence::records::LOG)),
                number(outcome.vouched_through),
            ),
        ),
        (
            "Devices",
            format!(
                "{}, with {} and {}",
                number(rows("tables/devices.csv")),
                count(rows("tables/history.csv"), "state"),
                count(rows("tables/events.csv"), "event"),
            ),
        ),
    ];
    let history = outcome.history_start.map(|start| {
        let start = time::show(start);
        (
            "History",
            format!("starts at {start}; the server has pruned the devices' older records"),
        )
    });
    let mut text = String::new();
    for (name, value) in fields.into_iter().chain(history) {
        let _ = write!(text, "\n  {name:9} {}", printable(&value));
    }
    text
}

fn findings(outcome: &Outcome) -> String {
    let line = |it: &Finding| {
        let (file, message) = (printable(&it.file), printable(&it.message));
        format!("{BAD}{}:{BAD:#} {file}: {message}", it.code)
    };
    let more = (outcome.unlisted > 0).then(|| format!("and {} more", number(outcome.unlisted)));
    Vec::from_iter(outcome.findings.iter().map(line).chain(more)).join("\n")
}
