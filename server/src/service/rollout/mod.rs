//! Takes a release through its stages.
//!
//! A step is stored under a fresh online version, in one transaction with its audit entry, and what
//! it assigns never changes. So no version stands for two assignments, on any replica or after
//! any restart.

mod bake;
mod failure;
mod health;
mod stage;

use anyhow::Result;
use policyseal_shared::text::count;
use policyseal_shared::trust::{Release, VerifiedRelease};
use serde_json::json;

pub use self::health::{advance_if_baked, assess_report, halt_if_failing, status};
pub use self::stage::is_changed_for;
use super::auth::{Caller, MayOperate};
use super::fleet::Current;
use super::problem::{Problem, Reply};
use super::{Server, publishing};
use crate::api::{Order, Phase, Plan, Rollout, RolloutStatus, StatusQuery, Step, clip_reason};
use crate::store::users::User;
use crate::store::{Change, rollouts};

/// Whether `release` may follow what is in force, by `plan`.
pub fn check(before: &Current, release: &Release, plan: &Plan) -> Reply<()> {
    let live = before.rollout().zip(before.release());
    let rightful = live.map(|(rollout, live)| rollout.next_fallback(live.release()));
    if release.fallback.is_some() && release.fallback != rightful {
        return Err(Problem::conflict(
            "superseded",
            "the release's fallback is no longer the last release that reached every device; publish it again",
        ));
    }
    if plan.is_staged() && release.fallback.is_none() {
        return Err(Problem::invalid(
            "a release with no fallback cannot be staged, since devices outside the stage would have nothing to hold",
        ));
    }
    let rises = plan.stages.is_sorted_by(|a, b| a < b) && plan.stages.last() < Some(&100);
    if !rises || plan.tolerance > 100 {
        return Err(Problem::invalid(
            "a rollout's percentages must rise, up to 100",
        ));
    }
    Ok(())
}

/// Starts the rollout of a new release, in the change that puts it in force.
pub async fn begin(
    change: &mut Change,
    before: &Current,
    verified: &VerifiedRelease,
    plan: Plan,
    actor: &str,
) -> Reply<()> {
    let release = verified.release();
    check(before, release, &plan)?;
    let mut rollout = Rollout::new(release.number, plan, change.now, actor);
    stage::enter(change.db(), &mut rollout, release, 0).await?;
    rollouts::add_step(change, verified.online_header().version, &rollout).await?;
    if rollout.plan.is_staged() {
        audit(change, "rollout.start", &rollout, None).await?;
    }
    Ok(())
}

/// Carries out an operator's order. One that would change nothing succeeds, so it is safe to repeat;
/// only its reason is recorded.
pub async fn order(server: &Server, operator: &User, order: Order) -> Reply<RolloutStatus> {
    let caller = Caller::<MayOperate>::allow(operator.clone())?;
    let mut change = match order.step {
        Step::Abort | Step::Pause => caller.begin_revocation(server).await?,
        _ => caller.begin_change(server).await?,
    };
    let current = server.in_force(&mut change).await?;
    let publication = current.published()?;
    let (release, mut rollout) = (publication.release.release(), publication.rollout.clone());
    let number = release.number;
    let widens = matches!(order.step, Step::Promote | Step::Complete | Step::Resume);
    if order.release != number || (widens && order.stage != rollout.stage) {
        let message = "the rollout has moved on meanwhile; see `policyseal rollout status`";
        return Err(Problem::conflict("superseded", message));
    }

    let action = match (order.step, rollout.state) {
        (Step::Abort, Phase::Aborted)
        | (Step::Pause, Phase::Paused | Phase::Halted)
        | (Step::Resume, Phase::Rolling) => None,
        (Step::Abort, _) if release.fallback.is_none() => {
            let message = format!(
                "release {number} lists no fallback, being the first, a final one or a rollback; \
                 a publisher can replace it with `policyseal publish` or `policyseal rollback N`"
            );
            return Err(Problem::conflict("no-fallback", message));
        }
        (Step::Abort, _) => {
            rollout.state = Phase::Aborted;
            Some("rollout.abort")
        }
        (_, Phase::Aborted) => {
            let message = format!("release {number} was aborted; to try again, publish it anew");
            return Err(Problem::conflict("aborted", message));
        }
        (_, Phase::Complete) => {
            let way_back = match release.fallback {
                Some(_) => "`policyseal rollout abort` takes it back",
                None => "it lists no fallback, so only a new release replaces it",
            };
            let message =
                format!("release {number} is already assigned to every device; {way_back}");
            return Err(Problem::conflict("complete", message));
        }
        (Step::Pause, _) => {
            rollout.state = Phase::Paused;
            Some("rollout.pause")
        }
        (Step::Resume, _) => {
            accept_failures(&mut change, &mut rollout, order.force).await?;
            rollout.state = Phase::Rolling;
            Some("rollout.resume")
        }
        (Step::Promote | Step::Complete, _) => {
            accept_failures(&mut change, &mut rollout, order.force).await?;
            let next = match order.step {
                Step::Complete => rollout.plan.stages.len(),
                _ => rollout.stage + 1,
            };
            stage::enter(change.db(), &mut rollout, release, next).await?;
            Some("rollout.promote")
        }
    };
    let reason = order.reason.as_deref().map(clip_reason);
    match action {
        Some(action) => {
            let reason = reason.as_deref();
            take_step(
                &mut change,
                &current,
                rollout,
                action,
                &operator.name,
                reason,
            )
            .await?;
            server.commit(change).await?;
        }
        None if reason.is_some() => {
            // A note can be repeated without end, so it counts against the daily limit.
            drop(change);
            let mut change = caller.begin_change(server).await?;
            let detail = json!({ "step": order.step, "state": rollout.state, "reason": reason });
            change
                .audit(&operator.name, "rollout.note", number, detail)
                .await?;
            server.commit(change).await?;
        }
        None => drop(change),
    }
    status(server, StatusQuery::default()).await
}

/// Going on past failures takes an operator's word. Only further ones halt the rollout again.
async fn accept_failures(change: &mut Change, rollout: &mut Rollout, force: bool) -> Reply<()> {
    let reported = rollouts::failures(change.db(), rollout.release)
        .await?
        .count;
    let halted_by = rollout.halted_by.take();
    if halted_by.is_none() && !rollout.is_failing(reported, rollout.stage_devices) {
        return Ok(());
    }
    let failures = reported.max(halted_by.map_or(0, |failures| failures.count));
    if !force {
        let message = format!(
            "release {} has failed on {}; see `policyseal rollout status`, then abort it, or go on with --force",
            rollout.release,
            count(failures.try_into()?, "device"),
        );
        return Err(Problem::conflict("halted", message));
    }
    rollout.accepted_failures = failures;
    Ok(())
}

async fn take_step(
    change: &mut Change,
    current: &Current,
    mut rollout: Rollout,
    action: &str,
    actor: &str,
    reason: Option<&str>,
) -> Result<()> {
    (rollout.since, rollout.by) = (change.now, actor.into());
    let version = publishing::sign_afresh(change, current).await?;
    rollouts::add_step(change, version, &rollout).await?;
    audit(change, action, &rollout, reason).await
}

async fn audit(
    change: &mut Change,
    action: &str,
    rollout: &Rollout,
    reason: Option<&str>,
) -> Result<()> {
    let detail = json!({
        "version": change.state.publication_version,
        "state": rollout.state,
        "percent": rollout.plan.percent(rollout.stage),
        "cutoff": rollout.cutoff,
        "plan": rollout.plan,
        "accepted_failures": rollout.accepted_failures,
        "failures": rollout.halted_by,
        "reason": reason,
    });
    change
        .audit(&rollout.by, action, rollout.release, detail)
        .await
}

#[cfg(test)]
fn build_test_config() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
