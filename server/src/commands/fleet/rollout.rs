use std::fmt::Write as _;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use jiff::SignedDuration;
use policyseal_shared::exit::Exit;
use policyseal_shared::refuse;
use policyseal_shared::text::printable;

use super::with_query;
use crate::admin::profile::Choice;
use crate::admin::{Remote, Session};
use crate::api::{self, Order, Phase, RolloutStatus, StatusQuery, Step};
use crate::output::{self, BAD, DOUBTFUL, GOOD, Output, STRONG};
use crate::time;

/// A server that restarts does not end a wait.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(120);

const PROMOTE_HINT: &str = "Go on with: policyseal rollout promote";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show how far the newest release has got. Exits 1 if it has halted
    Status(Reporting),
    /// Go on to the next stage
    Promote {
        /// Go straight to 100%
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        widening: Widening,
    },
    /// Give the release to no more devices. Those that hold it keep it
    Pause(Ordering),
    /// Go on with the stage that was paused or halted
    Resume(Widening),
    /// Bring every device back to the fallback, staged or not. It needs no key
    Abort(Ordering),
}

#[derive(clap::Args)]
pub struct Widening {
    /// Go on though devices have failed. Only further failures halt it again
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    ordering: Ordering,
}

#[derive(clap::Args)]
pub struct Ordering {
    /// Why, for the audit log
    #[arg(short, long)]
    message: Option<String>,
    #[command(flatten)]
    reporting: Reporting,
}

#[derive(clap::Args)]
pub struct Reporting {
    #[command(flatten)]
    waiting: Waiting,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, clap::Args)]
pub struct Waiting {
    /// Show progress until the rollout goes no further by itself, and exit 1 if devices fail
    #[arg(long, alias = "watch")]
    wait: bool,
    /// Give up waiting after this long, such as 30m, and exit 3
    #[arg(long, value_name = "DURATION", value_parser = time::parse_duration, requires = "wait")]
    timeout: Option<SignedDuration>,
}

impl Command {
    pub fn run(self, choice: &Choice) -> Result<Exit> {
        let session = Session::open(choice)?;
        let (step, force, ordering) = match self {
            Self::Status(reporting) => {
                return reporting.report(&session.remote, session.remote.get(api::ROLLOUT)?);
            }
            Self::Promote { all, widening } => {
                let step = if all { Step::Complete } else { Step::Promote };
                (step, widening.force, widening.ordering)
            }
            Self::Resume(widening) => (Step::Resume, widening.force, widening.ordering),
            Self::Pause(ordering) => (Step::Pause, false, ordering),
            Self::Abort(ordering) => (Step::Abort, false, ordering),
        };
        let order = Order {
            release: session.published()?.release().number,
            stage: session.rollout.as_ref().map_or(0, |rollout| rollout.stage),
            step,
            force,
            reason: ordering.message,
        };
        let status = session.remote.post(api::ROLLOUT, &order)?;
        ordering.reporting.report(&session.remote, status)
    }
}

impl Reporting {
    fn report(self, remote: &Remote, status: RolloutStatus) -> Result<Exit> {
        let was_aborted = status.rollout.state == Phase::Aborted;
        let (status, is_well) = match self.waiting.follow(remote, status.rollout.release)? {
            Some(last) => {
                let is_well = was_aborted || has_gone_well(&last);
                (last, is_well)
            }
            None => {
                let is_well = status.rollout.state != Phase::Halted;
                (status, is_well)
            }
        };
        self.output.show(&status, describe)?;
        Ok(Exit::success_if(is_well))
    }
}

impl Waiting {
    /// With `--wait`, shows each change of progress and returns the last status.
    pub fn follow(self, remote: &Remote, release: u64) -> Result<Option<RolloutStatus>> {
        if !self.wait {
            return Ok(None);
        }
        let route = with_query(api::ROLLOUT, &StatusQuery { awaited: true })?;
        let (started, mut answered, mut shown) = (Instant::now(), Instant::now(), String::new());
        loop {
            match remote.get::<RolloutStatus>(&route) {
                Ok(status) if status.rollout.release != release => refuse!(
                    "release {} has replaced release {release}; follow it with `policyseal rollout status`",
                    status.rollout.release
                ),
                Ok(status) if has_settled(&status) => return Ok(Some(status)),
                Ok(status) => {
                    answered = Instant::now();
                    let line = progress_line(&status);
                    if line != shown {
                        output::note(&line);
                        shown = line;
                    }
                }
                Err(error) if Exit::of(error.as_ref()) == Exit::No => return Err(error),
                Err(error) if answered.elapsed() > OUTAGE_PATIENCE => return Err(error),
                Err(_) => {}
            }
            if let Some(timeout) = self
                .timeout
                .filter(|it| started.elapsed() >= it.unsigned_abs())
            {
                bail!(
                    "gave up waiting after {timeout:#}; the rollout goes on, and `policyseal rollout status` shows it"
                );
            }
            // Quick for a small fleet, and light on the server for a rollout that takes days.
            sleep(
                (started.elapsed() / 10).clamp(Duration::from_millis(50), Duration::from_secs(5)),
            );
        }
    }
}

fn has_settled(status: &RolloutStatus) -> bool {
    let has_arrived = status.progress.awaited == Some(0);
    match status.rollout.state {
        Phase::Halted => true,
        Phase::Paused => false,
        Phase::Rolling if is_bake_blocked(status) => true,
        Phase::Rolling => has_arrived && status.rollout.plan.bake_seconds.is_none(),
        Phase::Complete => has_arrived || !has_gone_well(status),
        Phase::Aborted => has_arrived,
    }
}

/// Whether a rollout that was meant to advance by itself needs an operator.
fn is_bake_blocked(status: &RolloutStatus) -> bool {
    status.is_stage_empty() && status.rollout.bake_time().is_some()
}

/// Warns if the live release's current stage tests nothing. The release is published either way, so
/// a failed request is ignored.
pub fn warn_if_stage_is_empty(remote: &Remote) {
    let status = remote.get::<RolloutStatus>(api::ROLLOUT).ok();
    let status = status.filter(RolloutStatus::is_stage_empty);
    if let Some(wait) = status.and_then(|status| status.describe_wait()) {
        output::warn(&format!("{wait} {PROMOTE_HINT}"));
    }
}

pub fn has_gone_well(status: &RolloutStatus) -> bool {
    let (rollout, progress) = (&status.rollout, &status.progress);
    !matches!(rollout.state, Phase::Halted | Phase::Aborted)
        && !is_bake_blocked(status)
        && !rollout.is_failing(progress.failures.count, progress.devices)
}

fn progress_line(status: &RolloutStatus) -> String {
    let progress = &status.progress;
    format!(
        "{}: {} of {} hold it, {} failed, waiting for {}",
        headline(status),
        progress.updated,
        progress.devices,
        progress.failures.count,
        progress.awaited.unwrap_or(0),
    )
}

fn headline(
    RolloutStatus {
        rollout, percent, ..
    }: &RolloutStatus,
) -> String {
    let (release, state) = (rollout.release, rollout.state);
    let (stage, stages) = (rollout.stage + 1, rollout.plan.stages.len() + 1);
    let share = match percent {
        0 => "its first groups".into(),
        _ => format!("{percent}%"),
    };
    let place = format!("at {share}, stage {stage} of {stages}");
    match state {
        Phase::Rolling => format!("Release {release} is {STRONG}{state}{STRONG:#} {place}"),
        Phase::Paused => format!("Release {release} is {DOUBTFUL}{state}{DOUBTFUL:#} {place}"),
        Phase::Halted => format!("Release {release} has {BAD}{state}{BAD:#} {place}"),
        Phase::Complete => format!("Release {release} is {GOOD}{state}{GOOD:#}, at 100%"),
        Phase::Aborted => format!("Release {release} is {BAD}{state}{BAD:#}"),
    }
}

pub fn describe(status: &RolloutStatus) -> String {
    let (rollout, progress) = (&status.rollout, &status.progress);
    let mut text = headline(status);
    let mut field = |name: &str, value: String| {
        let _ = write!(text, "\n  {name:9} {}", printable(&value));
    };
    field(
        "Since",
        format!("{}, by {}", time::show(rollout.since), rollout.by),
    );
    if rollout.plan.is_staged() {
        field("Plan", rollout.plan.to_string());
    }
    let (updated, devices) = (progress.updated, progress.devices);
    field(
        "Devices",
        format!("it is on {updated} of the {devices} whose policy it changes"),
    );
    if rollout.state == Phase::Rolling {
        field(
            "Stage",
            format!("takes in {} of them", rollout.stage_devices),
        );
    }
    field(
        "Fallback",
        status
            .fallback
            .map_or("none".into(), |it| format!("release {it}")),
    );
    let failures = rollout.halted_by.as_ref().unwrap_or(&progress.failures);
    if failures.count > 0 {
        field("Failed", failures.count.to_string());
    }
    for device in &failures.examples {
        field(
            "",
            format!(
                "{} ({:.12}): {}",
                device.hostname, device.id, device.message
            ),
        );
    }
    let next = match (rollout.state, status.describe_wait()) {
        (Phase::Complete, _) => return text,
        (Phase::Rolling, Some(wait)) if status.is_stage_empty() => format!("{wait}\n{PROMOTE_HINT}"),
        (Phase::Rolling, Some(wait)) => wait,
        (Phase::Rolling, None) => PROMOTE_HINT.into(),
        (Phase::Paused, _) => "Go on with `policyseal rollout resume`, or back with `policyseal rollout abort`.".into(),
        (Phase::Halted, _) => "Go back with `policyseal rollout abort`, or on with `policyseal rollout resume --force`.".into(),
        (Phase::Aborted, _) if !status.groups_without_fallback.is_empty() => format!(
            "Devices in {} keep this release, since the fallback has no such group; move them with `policyseal devices move`. Each other device returns to the fallback when it next checks in.",
            Vec::from_iter(status.groups_without_fallback.iter().map(ToString::to_string)).join(", "),
        ),
        (Phase::Aborted, _) => "Each device returns to the fallback when it next checks in. A publisher can then fix the policy and publish it.".into(),
    };
    format!("{text}\n{next}")
}
