//! When a stage advances by itself. These rules are pure: [`super::health`] does the reading.
//!
//! Time alone proves nothing, since the devices may have been offline throughout. A stage advances
//! only on reports that arrive after its bake time has ended.

use jiff::{SignedDuration, Timestamp};

use crate::store::rollouts::Bake;
use crate::time;

/// The longest wait for the remaining devices once there is a quorum. After a network outage, a
/// running agent reconnects within two minutes.
const MAX_GRACE_PERIOD: SignedDuration = SignedDuration::from_mins(5);

/// Counts of the devices whose policy the release changes.
#[derive(Clone, Copy, Debug)]
pub struct StageHealth {
    /// In the stage, when it began.
    pub stage_devices: u64,
    /// Those of `stage_devices` that were in no earlier stage.
    pub added_devices: u64,
    /// In the whole fleet, now. Silent devices count, or a long outage would shrink the quorum.
    pub affected_devices: u64,
    /// Those whose last report says that they are compliant on the release.
    pub compliant_devices: u64,
    /// Whether failures exceed the plan's tolerance.
    pub is_failing: bool,
}

/// What is known at one instant about a stage that has a bake time.
#[derive(Clone, Copy, Debug)]
pub struct Observation {
    pub now: Timestamp,
    pub bake_time: SignedDuration,
    pub health: StageHealth,
    /// The compliant devices that have reported since the end of the bake time.
    pub confirmed_devices: u64,
    /// The compliant devices among those that the stage added. Once the bake time has ended, only
    /// those that have reported since. It is not read while the clock runs towards that end.
    pub compliant_added_devices: u64,
    /// For how long devices have been able to reach this replica.
    pub uptime: SignedDuration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decision {
    /// Stay in the stage, with this state of its clock.
    Wait(Bake),
    Promote,
}

impl StageHealth {
    /// Half of the stage, and at least one device, so that an empty stage never advances.
    pub fn get_quorum(self) -> u64 {
        let device_count = self.stage_devices.min(self.affected_devices);
        device_count.div_ceil(2).max(1)
    }

    /// Without it, the devices of earlier stages could confirm a stage that tested nothing new.
    pub fn get_added_quorum(self) -> u64 {
        self.added_devices.min(self.affected_devices).div_ceil(2)
    }

    fn is_baking(self) -> bool {
        self.compliant_devices >= self.get_quorum() && !self.is_failing
    }
}

/// When `bake_time` ends or ended, if the clock is running. A clock that restarts after counting all
/// of it ends at the restart, so reports from before the interruption do not count.
pub fn get_end(bake: Bake, bake_time: SignedDuration) -> Option<Timestamp> {
    let remaining = bake_time.saturating_sub(bake.counted);
    let remaining = remaining.max(SignedDuration::ZERO);
    Some(time::after(bake.running_since?, remaining))
}

/// Like [`get_end`], but only once it has passed. Times are truncated to seconds, so only a later
/// second shows that it has.
pub fn get_past_end(bake: Bake, bake_time: SignedDuration, now: Timestamp) -> Option<Timestamp> {
    get_end(bake, bake_time).filter(|&end| end < now)
}

pub fn decide_step(stored: Bake, observation: Observation) -> Decision {
    let Observation {
        now,
        bake_time,
        health,
        confirmed_devices,
        compliant_added_devices,
        uptime,
    } = observation;
    let has_added_quorum = compliant_added_devices >= health.get_added_quorum();
    let may_run = stored.running_since.is_some() || has_added_quorum;
    let mut bake = set_running(stored, health.is_baking() && may_run, now);
    let has_quorum = has_added_quorum && confirmed_devices >= health.get_quorum();
    if get_past_end(bake, bake_time, now).is_none() || !has_quorum {
        bake.quorum_since = None;
        return Decision::Wait(bake);
    }
    // After an outage, the healthy devices may reconnect before those that have failed.
    let quorum_since = *bake.quorum_since.get_or_insert(now);
    let grace_period = bake_time.min(MAX_GRACE_PERIOD);
    let is_grace_over = now > time::after(quorum_since, grace_period) && uptime >= grace_period;
    match confirmed_devices >= health.compliant_devices || is_grace_over {
        true => Decision::Promote,
        false => Decision::Wait(bake),
    }
}

/// `bake`, with its clock running or stopped from `now` on.
fn set_running(mut bake: Bake, is_running: bool, now: Timestamp) -> Bake {
    if is_running {
        bake.running_since.get_or_insert(now);
    } else if let Some(since) = bake.running_since.take() {
        let elapsed = now.duration_since(since).max(SignedDuration::ZERO);
        bake.counted = bake.counted.saturating_add(elapsed);
    }
    bake
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::super::build_test_config;
    use super::*;

    const BAKE_SECONDS: i64 = 10;

    /// One second of a simulated stage: each device's report, if any, and whether the stage is failing.
    type Tick = (Vec<Option<bool>>, bool);

    /// A device's last report: its second, and whether it was compliant.
    type LastReport = Option<(i64, bool)>;

    fn to_time(second: i64) -> Timestamp {
        time::after(Timestamp::UNIX_EPOCH, SignedDuration::from_secs(second))
    }

    fn count_compliant(reports: &[LastReport], after: Timestamp) -> u64 {
        let reports = reports.iter().flatten();
        let is_counted = |&&(second, is_compliant): &_| is_compliant && to_time(second) > after;
        reports.filter(is_counted).count() as u64
    }

    /// Returns the second of the promotion, if there is one, and the last reports at that second.
    fn simulate_stage(device_count: usize, ticks: &[Tick]) -> Option<(i64, Vec<LastReport>)> {
        let (mut bake, mut reports) = (Bake::default(), vec![None; device_count]);
        let bake_time = SignedDuration::from_secs(BAKE_SECONDS);
        for (second, (new_reports, is_failing)) in (0..).zip(ticks) {
            for (last, new) in reports.iter_mut().zip(new_reports) {
                *last = new.map(|is_compliant| (second, is_compliant)).or(*last);
            }
            let now = to_time(second);
            let end = get_past_end(bake, bake_time, now);
            let observation = Observation {
                now,
                bake_time,
                health: StageHealth {
                    stage_devices: device_count as u64,
                    added_devices: 0,
                    affected_devices: 1000,
                    compliant_devices: count_compliant(&reports, Timestamp::MIN),
                    is_failing: *is_failing,
                },
                confirmed_devices: end.map_or(0, |end| count_compliant(&reports, end)),
                compliant_added_devices: 0,
                uptime: SignedDuration::from_secs(second),
            };
            match decide_step(bake, observation) {
                Decision::Wait(next) => bake = next,
                Decision::Promote => return Some((second, reports)),
            }
        }
        None
    }

    fn generate_ticks() -> impl Strategy<Value = Vec<Tick>> {
        let report = proptest::option::weighted(0.2, proptest::bool::weighted(0.85));
        vec((vec(report, 6), proptest::bool::weighted(0.05)), 0..80)
    }

    proptest! {
        #![proptest_config(build_test_config())]

        #[test]
        fn promotion_needs_compliant_reports_from_after_the_bake_time(
            device_count in 0..=6_usize,
            ticks in generate_ticks(),
        ) {
            if let Some((second, reports)) = simulate_stage(device_count, &ticks) {
                let healthy_ticks = ticks.iter().take(second as usize).filter(|tick| !tick.1);
                prop_assert!(healthy_ticks.count() as i64 >= BAKE_SECONDS);
                prop_assert!(ticks.get(second as usize).is_some_and(|tick| !tick.1));
                let confirmed = count_compliant(&reports, to_time(BAKE_SECONDS));
                prop_assert!(confirmed > 0 && confirmed * 2 >= device_count as u64);
            }
        }

        #[test]
        fn a_stage_whose_devices_go_offline_never_advances(
            device_count in 0..=6_usize,
            mut ticks in generate_ticks(),
        ) {
            ticks.truncate(BAKE_SECONDS as usize + 1);
            ticks.resize(1000, (Vec::new(), false));
            prop_assert_eq!(simulate_stage(device_count, &ticks), None);
        }

        #[test]
        fn a_stage_advances_once_half_of_it_stays_compliant_and_online(
            device_count in 1..=6_usize,
            mut ticks in generate_ticks(),
        ) {
            let online_half = (vec![Some(true); device_count.div_ceil(2)], false);
            ticks.extend(vec![online_half; 2 * BAKE_SECONDS as usize + 3]);
            prop_assert!(simulate_stage(device_count, &ticks).is_some());
        }
    }

    #[test]
    fn a_quorum_waits_for_the_grace_period_unless_every_device_has_confirmed() {
        let simulate = |online_count| {
            let mut ticks = vec![(vec![Some(true); 4], false)];
            ticks.resize(100, (vec![Some(true); online_count], false));
            simulate_stage(4, &ticks).map(|(second, _)| second)
        };
        assert_eq!([4, 2, 1].map(simulate), [Some(11), Some(22), None]);
    }
}
