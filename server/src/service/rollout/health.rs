//! How a rollout is going, and the steps that the server takes by itself.

use std::mem;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use policyseal_shared::Group;
use policyseal_shared::text::count;
use policyseal_shared::trust::{Release, Take};
use policyseal_shared::wire::Status;

use super::bake::{self, Decision, Observation, StageHealth};
use super::failure::{self, Assessment, Offer};
use super::{is_changed_for, stage, take_step};
use crate::api::{
    Confirmations, Count, Phase, Progress, Rollout, RolloutStatus, Standing, StatusQuery,
    THE_SERVER,
};
use crate::service::fleet::Current;
use crate::service::problem::Reply;
use crate::service::publication::Publication;
use crate::service::{Server, webhooks};
use crate::store::devices::{Row, census};
use crate::store::rollouts::{self, Bake};
use crate::store::{Change, Db, State};
use crate::time;

/// A waiting device's check-ins are written down every five minutes.
const IN_TOUCH: SignedDuration = SignedDuration::from_mins(10);

pub async fn status(server: &Server, query: StatusQuery) -> Reply<RolloutStatus> {
    let db = &mut *server.store.read().await?;
    let state = State::read(db).await?;
    let current = server.fleet.as_of(db, &state).await?;
    let publication = current.published()?;
    // Read first, so that a device that is no longer awaited is among the counts.
    let awaited = match query.awaited {
        true => Some(awaited(db, publication).await?),
        false => None,
    };
    let mut progress = progress(db, publication).await?;
    progress.awaited = awaited;
    let (rollout, release) = (publication.rollout.clone(), publication.release.release());
    let observed = observe_stage(db, &current, time::now(), SignedDuration::ZERO).await?;
    let confirmations = observed.and_then(|(stored, it)| {
        let whole_stage = (it.confirmed_devices, it.health.get_quorum());
        let added = (it.compliant_added_devices, it.health.get_added_quorum());
        let (received, required) = if added.0 < added.1 {
            added
        } else {
            whole_stage
        };
        bake::get_past_end(stored, it.bake_time, it.now)
            .map(|_| Confirmations { received, required })
    });
    let lacks_fallback =
        |group: &&Group| (release.fallback.iter()).any(|it| !it.bundles.contains_key(*group));
    Ok(RolloutStatus {
        bakes_until: observed.and_then(|(stored, it)| bake::get_end(stored, it.bake_time)),
        confirmations,
        percent: match rollout.state {
            Phase::Aborted => 0,
            _ => rollout.plan.percent(rollout.stage),
        },
        fallback: get_fallback_number(release),
        groups_without_fallback: release
            .bundles
            .keys()
            .filter(lacks_fallback)
            .cloned()
            .collect(),
        rollout,
        progress,
    })
}

/// Updates what `row` holds against a release, given its new `status`. `last_sent` is the release of
/// the last bundle that this replica sent to the device.
pub fn assess_report(
    row: &mut Row,
    status: &Status,
    publication: &Publication,
    last_sent: Option<u64>,
) {
    let (release, device) = (publication.release.release(), &mut row.record);
    if device.verdict.has_ended() {
        return;
    }
    let offer = Offer {
        release: release.number,
        fallback: get_fallback_number(release),
        is_assigned: publication.take(&device.group, Some(device.id)) == Take::Release,
        is_affected: is_changed_for(release, &device.group, device.os),
        last_sent,
    };
    let previous = Assessment {
        held_release: device.release,
        failure: row.failed_release.zip(device.failure.take()),
        attribution: mem::take(&mut row.attribution),
    };
    let assessment = failure::assess_status(&previous, status, &offer);
    (row.failed_release, device.failure) = assessment.failure.unzip();
    row.attribution = assessment.attribution;
}

fn get_fallback_number(release: &Release) -> Option<u64> {
    release.fallback.as_ref().map(|fallback| fallback.number)
}

/// Runs in the change that stores a failure, so that no crash can come between the two.
pub async fn halt_if_failing(change: &mut Change, current: &Current) -> Result<()> {
    let Some(rollout) = current.rollout().filter(|it| it.state == Phase::Rolling) else {
        return Ok(());
    };
    let failures = rollouts::failures(change.db(), rollout.release).await?;
    if !rollout.is_failing(failures.count, rollout.stage_devices) {
        return Ok(());
    }
    let mut halted = rollout.clone();
    (halted.state, halted.halted_by) = (Phase::Halted, Some(failures));
    webhooks::halted(change, current, &halted).await?;
    take_step(change, current, halted, "rollout.halt", THE_SERVER, None).await
}

/// Starts or stops the stage's bake clock, or promotes it. `uptime` is for how long devices have
/// been able to reach this replica.
pub async fn advance_if_baked(server: &Server, uptime: SignedDuration) -> Result<()> {
    let (current, now) = (server.fleet.current(), time::now());
    let observed = observe_stage(&mut *server.store.read().await?, &current, now, uptime).await?;
    let end = observed.and_then(|(stored, it)| bake::get_end(stored, it.bake_time));
    server.fleet.set_bake_end(end, now);
    if observed.is_none_or(|(stored, it)| bake::decide_step(stored, it) == Decision::Wait(stored)) {
        return Ok(());
    }
    let mut change = server.store.change().await?;
    // Another replica, an operator or a failure may have been quicker.
    let (current, now) = (server.in_force(&mut change).await?, change.now);
    let observed = observe_stage(change.db(), &current, now, uptime).await?;
    let Some((publication, (stored, observation))) = current.publication.as_ref().zip(observed)
    else {
        return Ok(());
    };
    match bake::decide_step(stored, observation) {
        Decision::Wait(bake) => {
            rollouts::set_bake(&mut change, publication.version(), bake).await?
        }
        Decision::Promote => {
            let mut rollout = publication.rollout.clone();
            let (release, next) = (publication.release.release(), rollout.stage + 1);
            let reason = format!(
                "the stage stayed healthy for its bake time, and {} then reported being compliant",
                count(observation.confirmed_devices.try_into()?, "device"),
            );
            stage::enter(change.db(), &mut rollout, release, next).await?;
            let action = "rollout.promote";
            take_step(
                &mut change,
                &current,
                rollout,
                action,
                THE_SERVER,
                Some(&reason),
            )
            .await?;
        }
    }
    server.commit(change).await
}

/// The stored bake clock and the stage's state, or `None` unless the stage has a bake time. While
/// the clock runs, this reads the counts and no device that has not failed.
async fn observe_stage(
    db: Db<'_>,
    current: &Current,
    now: Timestamp,
    uptime: SignedDuration,
) -> Result<Option<(Bake, Observation)>> {
    let bake_time = current.rollout().and_then(Rollout::bake_time);
    let Some((publication, bake_time)) = current.publication.as_ref().zip(bake_time) else {
        return Ok(None);
    };
    let (rollout, release) = (&publication.rollout, publication.release.release());
    let stored = rollouts::bake(db, publication.version()).await?;
    let past_end = bake::get_past_end(stored, bake_time, now);
    let (mut confirmations, mut added) = (Vec::new(), Vec::new());
    if let Some(end) = past_end {
        confirmations = rollouts::count_confirmations(db, release.number, None, end, now).await?;
    }
    if rollout.added_devices > 0 && (past_end.is_some() || stored.running_since.is_none()) {
        let (above, start) = (rollout.previous_cutoff, past_end.unwrap_or_default());
        added = rollouts::count_confirmations(db, release.number, above, start, now).await?;
        added.retain(|count| !rollout.plan.first.contains(&count.group));
    }
    let mut affected = census::counts(db, None).await?;
    affected.retain(|count| is_changed_for(release, &count.group, count.os));
    let failures = rollouts::failures(db, release.number).await?;
    let mut compliant = census::holding(db, release.number).await?;
    compliant.retain(|count| count.verdict == Standing::Compliant);
    let observation = Observation {
        now,
        bake_time,
        health: StageHealth {
            stage_devices: rollout.stage_devices,
            added_devices: rollout.added_devices,
            affected_devices: affected.iter().map(|count| count.devices).sum(),
            compliant_devices: sum_affected(release, &compliant),
            is_failing: rollout.is_failing(failures.count, rollout.stage_devices),
        },
        confirmed_devices: sum_affected(release, &confirmations),
        compliant_added_devices: sum_affected(release, &added),
        uptime,
    };
    Ok(Some((stored, observation)))
}

async fn progress(db: Db<'_>, publication: &Publication) -> Result<Progress> {
    let release = publication.release.release();
    Ok(Progress {
        failures: rollouts::failures(db, release.number).await?,
        updated: sum_affected(release, &census::holding(db, release.number).await?),
        devices: sum_affected(release, &census::counts(db, None).await?),
        ..Progress::default()
    })
}

/// The devices in `counts` whose policy `release` changes, excluding silent ones.
fn sum_affected(release: &Release, counts: &[Count]) -> u64 {
    let is_counted =
        |it: &&Count| it.verdict != Standing::Silent && is_changed_for(release, &it.group, it.os);
    counts.iter().filter(is_counted).map(|it| it.devices).sum()
}

async fn awaited(db: Db<'_>, publication: &Publication) -> Result<u64> {
    let (rollout, release) = (&publication.rollout, publication.release.release());
    let is_behind = |it: &rollouts::Alike| match rollout.take(&it.group, it.is_within_cutoff) {
        Take::Release => {
            !rollout.is_frozen() && !it.has_failed && it.release != Some(release.number)
        }
        Take::Fallback => it.release.is_some_and(|held| {
            failure::is_replaced(held, release.number, get_fallback_number(release))
                || (held == release.number && is_changed_for(release, &it.group, it.os))
        }),
    };
    let in_touch = rollouts::in_touch(db, rollout, time::after(time::now(), -IN_TOUCH)).await?;
    Ok(in_touch
        .into_iter()
        .filter(is_behind)
        .map(|it| it.devices)
        .sum())
}
