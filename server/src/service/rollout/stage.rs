//! Which devices a stage takes in.

use anyhow::Result;
use policyseal_shared::trust::{Exception, Release, Take};
use policyseal_shared::{DeviceId, Group, Os};

use crate::api::{Phase, Rollout};
use crate::store::{Db, rollouts};

/// Widens `rollout` to `stage`. Past the plan's stages, it is complete.
pub async fn enter(
    db: Db<'_>,
    rollout: &mut Rollout,
    release: &Release,
    stage: usize,
) -> Result<()> {
    let mut affected = Vec::new();
    if stage < rollout.plan.stages.len() {
        let candidates = rollouts::candidates(db).await?.into_iter();
        let candidates = candidates.filter(|(_, group, os)| is_changed_for(release, group, *os));
        affected.extend(candidates.map(|(id, group, _)| (id, group)));
    }
    select_stage(rollout, stage, &affected);
    Ok(())
}

/// The pure part of [`enter`]. `affected` lists the devices whose policy the release changes.
fn select_stage(rollout: &mut Rollout, stage: usize, affected: &[(DeviceId, Group)]) {
    rollout.stage = stage;
    let Some(&percent) = rollout.plan.stages.get(stage) else {
        rollout.state = Phase::Complete;
        return;
    };
    let is_first = |group| rollout.plan.first.contains(group);
    let others = affected.iter().filter(|(_, group)| !is_first(group));
    let mut other_ids = Vec::from_iter(others.map(|&(id, _)| id));
    rollout.state = Phase::Rolling;
    rollout.previous_cutoff = rollout.cutoff;
    rollout.cutoff = rollout.cutoff.max(cutoff(&mut other_ids, percent));
    let excluded = other_ids
        .iter()
        .filter(|&&id| !rollout.is_within_cutoff(id));
    rollout.stage_devices = (affected.len() - excluded.count()) as u64;
    let is_added = |&&id: &&DeviceId| {
        stage > 0 && Some(id) > rollout.previous_cutoff && rollout.is_within_cutoff(id)
    };
    rollout.added_devices = other_ids.iter().filter(is_added).count() as u64;
}

/// Whether such a device gets another policy from `release` than from its fallback: other files, or
/// other exceptions for its verdict. The others' health says nothing about the release.
pub fn is_changed_for(release: &Release, group: &Group, os: Os) -> bool {
    let Some(fallback) = &release.fallback else {
        return true;
    };
    let manifest = |take| Some(release.bundle(group, os, take).ok()?.1);
    manifest(Take::Release) != manifest(Take::Fallback)
        || !list_device_exceptions(&release.exceptions)
            .eq(list_device_exceptions(&fallback.exceptions))
}

fn list_device_exceptions(exceptions: &[Exception]) -> impl Iterator<Item = (&str, &str)> {
    let for_devices = exceptions.iter().filter(|it| it.is_for_devices());
    for_devices.map(|exception| (exception.code.as_str(), exception.at.as_str()))
}

/// The highest of the lowest `percent` of `ids`, rounded up. A fixed share of all possible ids would
/// often leave a small fleet's first stage empty, so it serves only where there are no devices yet.
fn cutoff(ids: &mut [DeviceId], percent: u8) -> Option<DeviceId> {
    if ids.is_empty() {
        let share = u128::MAX / 100 * u128::from(percent.min(100));
        return (percent > 0).then_some(DeviceId(share.to_be_bytes()));
    }
    ids.sort_unstable();
    let wanted = (ids.len() * usize::from(percent)).div_ceil(100);
    ids.get(wanted.checked_sub(1)?).copied()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::collection::{btree_map, btree_set, vec};
    use proptest::prelude::*;

    use super::super::build_test_config;
    use super::*;
    use crate::api::Plan;

    type Devices = Vec<(DeviceId, Group)>;

    fn get_group(is_first: bool) -> Group {
        let name = if is_first { "it" } else { "default" };
        name.parse().unwrap()
    }

    fn generate_devices() -> impl Strategy<Value = Devices> {
        let devices = btree_map(any::<[u8; 16]>(), proptest::bool::weighted(0.1), 0..60);
        let build_device = |(id, is_first)| (DeviceId(id), get_group(is_first));
        devices.prop_map(move |devices| devices.into_iter().rev().map(build_device).collect())
    }

    fn build_rollout(percents: BTreeSet<u8>) -> Rollout {
        let plan = Plan {
            first: [get_group(true)].into(),
            stages: percents.into_iter().collect(),
            ..Plan::default()
        };
        Rollout::new(2, plan, jiff::Timestamp::UNIX_EPOCH, "operator")
    }

    fn list_included(rollout: &Rollout, devices: &Devices) -> BTreeSet<DeviceId> {
        let included = devices.iter().filter(|(id, group)| {
            rollout.take(group, rollout.is_within_cutoff(*id)) == Take::Release
        });
        included.map(|&(id, _)| id).collect()
    }

    proptest! {
        #![proptest_config(build_test_config())]

        #[test]
        fn each_stage_has_the_first_groups_and_its_percentage_of_the_rest(
            devices in generate_devices(),
            percents in btree_set(0..100_u8, 1..5),
        ) {
            let first_count = devices.iter().filter(|it| it.1 == get_group(true)).count();
            let mut rollout = build_rollout(percents.clone());
            for (stage, &percent) in percents.iter().enumerate() {
                let previous_count = rollout.stage_devices;
                select_stage(&mut rollout, stage, &devices);
                let added_count = if stage == 0 { 0 } else { rollout.stage_devices - previous_count };
                prop_assert_eq!(rollout.added_devices, added_count);
                let share = ((devices.len() - first_count) * usize::from(percent)).div_ceil(100);
                prop_assert_eq!(list_included(&rollout, &devices).len(), first_count + share);
                prop_assert_eq!(rollout.stage_devices, (first_count + share) as u64);
            }
            select_stage(&mut rollout, percents.len(), &devices);
            prop_assert_eq!(list_included(&rollout, &devices).len(), devices.len());
        }

        #[test]
        fn a_device_stays_included_however_the_fleet_changes_between_stages(
            fleets in vec(generate_devices(), 4),
            percents in btree_set(0..100_u8, 4),
        ) {
            let (mut rollout, all_devices) = (build_rollout(percents), fleets.concat());
            let mut included = BTreeSet::new();
            for (stage, fleet) in fleets.iter().enumerate() {
                select_stage(&mut rollout, stage, fleet);
                let widened = list_included(&rollout, &all_devices);
                prop_assert!(widened.is_superset(&included));
                prop_assert_eq!(rollout.stage_devices, list_included(&rollout, fleet).len() as u64);
                included = widened;
            }
        }
    }
}
