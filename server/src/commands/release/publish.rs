use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;
use policyseal_shared::exit::{Exit, Refusal};
use policyseal_shared::trust::Fallback;
use policyseal_shared::{Digest, refuse};
use serde::Serialize;

use super::impact::Stopped;
use super::outdated_agents::OutdatedAgents;
use super::staging::Staging;
use crate::admin::profile::Choice;
use crate::admin::publisher::{self, Draft, Publisher};
use crate::admin::signatory::Pending;
use crate::admin::{self, Recover, Session};
use crate::api::{Phase, Plan, RolloutStatus};
use crate::baseline::Comparison;
use crate::bundles::Bundles;
use crate::commands::fleet::rollout::{self, Waiting};
use crate::commands::understand::require_passing_tests;
use crate::compile::Policy;
use crate::diff::{Detail, Differences};
use crate::expiry::is_renewal_due;
use crate::output::{self, Format, GOOD, Output};
use crate::signing::check_stageable;
use crate::time;

/// Check a policy folder, sign it here, and send it to every device
#[derive(clap::Args)]
pub struct Publish {
    /// The policy folder
    dir: PathBuf,
    /// List no fallback, so that nobody without a release key can bring back the old policy
    #[arg(long = "final", conflicts_with = "staged")]
    is_final: bool,
    /// Run the policy's tests on this Claude Code program, as `test --client` does
    #[arg(long, value_name = "PATH")]
    client: Option<PathBuf>,
    #[command(flatten)]
    signing: Signing,
    #[command(flatten)]
    staging: Staging,
    #[command(flatten)]
    recover: Recover,
}

/// Publish an earlier release's content again, as a new release with no fallback
#[derive(clap::Args)]
pub struct Rollback {
    /// The release to go back to
    #[arg(value_name = "N")]
    release: u64,
    #[command(flatten)]
    signing: Signing,
}

#[derive(clap::Args)]
struct Signing {
    /// Why: it is signed with the release, and shown to auditors
    #[arg(short, long, value_parser = message)]
    message: String,
    /// At a terminal, sign without asking
    #[arg(short, long)]
    yes: bool,
    /// Sign even if the agent on some devices is too old for a client that the policy has files for
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    waiting: Waiting,
    #[command(flatten)]
    output: Output,
}

#[derive(Default, Serialize)]
struct Outcome {
    release: u64,
    /// False if this content was in force already, or waits for approval.
    published: bool,
    /// True if this content was in force and close to its expiry, and was signed for another year.
    renewed: bool,
    #[serde(flatten)]
    pending: Option<Pending>,
    would_stop: Stopped,
    /// After `--wait`.
    #[serde(skip_serializing_if = "Option::is_none")]
    rollout: Option<RolloutStatus>,
}

impl Publish {
    pub fn run(self, choice: &Choice) -> Result<Exit> {
        let compile = || {
            let policy = Policy::read(&self.dir)?;
            anyhow::Ok((policy.compile(|_| true), policy))
        };
        let (compiled, commit) = rayon::join(compile, || commit_of(&self.dir));
        let (compiled, policy) = compiled?;
        let Some(bundles) = &compiled.bundles else {
            match self.signing.output.format {
                Format::Json => output::print(serde_json::to_string(&compiled.report)?)?,
                Format::Text => output::note(compiled.report.text()),
            }
            refuse!("nothing was signed: {} has errors", self.dir.display());
        };
        if !compiled.report.findings.is_empty() {
            output::note(compiled.report.text());
        }
        let (client, format) = (self.client.as_deref(), self.signing.output.format);
        let tests = require_passing_tests(&policy, &self.dir, client, format)?;

        let session = Session::open_with(choice, &self.recover)?;
        compiled.require_organisation(session.roots.fingerprint())?;
        let draft = Draft {
            bundles,
            message: self.signing.message.clone(),
            commit,
            exceptions: compiled.list_exceptions(),
            tests,
            rollback_to: None,
            lists_fallback: !self.is_final,
            rollout: self.staging.plan(),
        };
        self.signing.publish(session, draft)
    }
}

impl Rollback {
    pub fn run(self, choice: &Choice) -> Result<Exit> {
        let session = Session::open(choice)?;
        let old = session.release(self.release)?;
        let draft = Draft {
            bundles: &session.bundles(&old.bundles, &Bundles::default())?,
            message: self.signing.message.clone(),
            commit: old.commit,
            exceptions: old.exceptions,
            tests: old.tests,
            rollback_to: Some(old.number),
            lists_fallback: false,
            rollout: Plan::default(),
        };
        self.signing.publish(session, draft)
    }
}

impl Signing {
    fn publish(self, mut session: Session, draft: Draft) -> Result<Exit> {
        let identical_release = draft.find_identical_release(&session);
        let is_staged = match identical_release {
            Some(_) => (session.rollout.iter()).any(|it| it.state != Phase::Complete),
            None => draft.rollout.is_staged(),
        };
        let outcome = match identical_release {
            Some(release) => self.renew_if_due(&mut session, release)?,
            None => self.sign_release(&mut session, draft)?,
        };
        if let Some(text) = outcome.pending.as_ref().map(Pending::text) {
            self.output.show(&outcome, |_| text)?;
            return Ok(Exit::Success);
        }
        self.report(&session, outcome, is_staged)
    }

    /// With this, a scheduled `publish` keeps a policy that never changes from expiring.
    fn renew_if_due(&self, session: &mut Session, release: u64) -> Result<Outcome> {
        let mut outcome = Outcome {
            release,
            ..Outcome::default()
        };
        if is_renewal_due(session.published()?.header().expires, time::now()) {
            outcome.pending = publisher::renew_once(session, self.yes)?;
            outcome.renewed = outcome.pending.is_none();
        }
        Ok(outcome)
    }

    fn sign_release(&self, session: &mut Session, draft: Draft) -> Result<Outcome> {
        let is_staged = draft.rollout.is_staged();
        if is_staged && session.live.is_none() {
            refuse!(
                "the first release cannot be staged, since it has no fallback for the other devices to hold; publish it whole"
            );
        } else if is_staged && session.is_recovering() {
            refuse!("a recovery lists no fallback, and so cannot be staged; publish it whole");
        }
        let publisher = Publisher::of(session)?;
        session.check_groups(&draft.bundles.table, &draft.rollout)?;
        let fallback = draft.fallback(session);
        if let Some(fallback) = fallback.as_ref().filter(|_| is_staged) {
            let live = &session.published()?.release().bundles;
            check_stageable(&draft.bundles.table, live, fallback, &session.devices)
                .map_err(Refusal::from)?;
        }
        match OutdatedAgents::find(draft.bundles, session)? {
            Some(agents) if self.force => output::warn(&agents.to_string()),
            Some(agents) => refuse!(
                "{agents}\nNothing was signed. Upgrade those agents, or publish with --force"
            ),
            None => {}
        }

        let (comparison, unsent) = compare_with_server(session, &draft)?;
        output::note(comparison.format_text());
        if let Some(tests) = draft.tests {
            output::note(format_args!("Tests: {} passed.", tests.passed));
        }
        let would_stop = Stopped::by(draft.bundles, session)?;
        would_stop.warn(session);
        if is_staged {
            output::note(format_args!("Rollout: {}.", draft.rollout));
        }
        // The server has a say in it, so the signer should see it.
        if let Some(Fallback { number, .. }) = fallback {
            output::note(format_args!("Fallback: release {number}."));
        }

        let (release, pending) = match draft.proposed(session)? {
            Some((number, pending)) => {
                output::note(
                    "This is proposed already, so nothing was signed. For another message, withdraw that proposal first.",
                );
                (number, Some(pending))
            }
            None => {
                admin::confirm(self.yes, "Sign and publish?")?;
                publisher.publish(session, draft, &unsent)?
            }
        };
        Ok(Outcome {
            release,
            published: pending.is_none(),
            pending,
            would_stop,
            ..Outcome::default()
        })
    }

    fn report(self, session: &Session, mut outcome: Outcome, is_staged: bool) -> Result<Exit> {
        let release = outcome.release;
        if self.output.format == Format::Text {
            output::print(match outcome.published {
                true => format!("{GOOD}Published{GOOD:#} release {release}."),
                false if outcome.renewed => format!(
                    "{GOOD}Renewed{GOOD:#} release {release}, which already has this content."
                ),
                false => format!("Nothing to publish: release {release} already has this content."),
            })?;
        }
        if is_staged {
            rollout::warn_if_stage_is_empty(&session.remote);
        }
        outcome.rollout = self.waiting.follow(&session.remote, release)?;
        match (self.output.format, &outcome.rollout) {
            (Format::Json, _) => output::print(serde_json::to_string(&outcome)?)?,
            (Format::Text, Some(status)) => output::print(rollout::describe(status))?,
            (Format::Text, None) if is_staged => {
                output::note(
                    "It is not on every device yet. Follow it with: policyseal rollout status",
                );
            }
            (Format::Text, None) => {}
        }
        Ok(Exit::success_if(
            outcome.rollout.as_ref().is_none_or(rollout::has_gone_well),
        ))
    }
}

/// What `draft` changes for the devices, and the files and manifests that the server may lack.
fn compare_with_server(session: &Session, draft: &Draft) -> Result<(Comparison, BTreeSet<Digest>)> {
    let new = draft.bundles;
    let mut unsent: Option<BTreeSet<Digest>> = None;
    let comparison = session.compare_by(new, &draft.exceptions, |table| {
        let old = session.manifests(table, new)?;
        let differences = Differences::between(&old, new);
        let mut missing = differences.new_files();
        let manifests = new.table.values().flat_map(BTreeMap::values);
        missing.extend(manifests.filter(|digest| !old.blobs.contains_key(digest)));
        unsent.get_or_insert(missing);
        session.diff(&differences, Detail::Summary, new)
    })?;
    Ok((comparison, unsent.unwrap_or_default()))
}

/// The commit that `dir` is checked out from, marked if its files differ from it.
fn commit_of(dir: &Path) -> Option<String> {
    let mut git = Command::new("git");
    // A repository's own configuration can name a program for `core.fsmonitor`.
    git.args([
        "-c",
        "core.fsmonitor=false",
        "--no-optional-locks",
        "status",
        "--porcelain=v2",
        "--branch",
        "--",
        ".",
    ]);
    let status = git.current_dir(dir).stdin(Stdio::null()).output().ok()?;
    let status = String::from_utf8_lossy(&status.stdout);
    let commit = status
        .lines()
        .find_map(|line| line.strip_prefix("# branch.oid "))?;
    let is_dirty = status.lines().any(|line| !line.starts_with('#'));
    (commit != "(initial)").then(|| format!("{commit}{}", if is_dirty { "-dirty" } else { "" }))
}

fn message(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        "" => Err("say why, for whoever reads the history"),
        text if text.len() > 4096 => Err("it is past the limit of 4,096 bytes"),
        text => Ok(text.into()),
    }
}
