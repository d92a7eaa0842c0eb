use std::collections::BTreeSet;
use std::fmt;

use jiff::{SignedDuration, Timestamp};
use policyseal_shared::trust::{Fallback, Release, Take};
use policyseal_shared::{DeviceId, Group};
use serde::{Deserialize, Serialize};

/// GET the [`RolloutStatus`], with a [`StatusQuery`]. POST an [`Order`], for the status after it.
pub const ROLLOUT: &str = "/v1/rollout";

/// How a release is to reach devices. The default is all of them at once.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    /// Groups that get it in every stage.
    pub first: BTreeSet<Group>,
    /// The percentage of the other devices in each stage before the last, which is 100.
    pub stages: Vec<u8>,
    /// A stage advances by itself once half of its devices have been compliant on the release for
    /// this long, and have then reported so again.
    pub bake_seconds: Option<u64>,
    /// The percentage of a stage's devices that may fail with no halt.
    pub tolerance: u8,
}

/// How far the newest release has got. With the release, it decides every assignment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rollout {
    pub release: u64,
    pub plan: Plan,
    pub state: Phase,
    /// An index into the plan's stages, or past them for 100%.
    pub stage: usize,
    /// The stage takes in the devices whose ids, which are hashes, are no higher than this.
    pub cutoff: Option<DeviceId>,
    /// How many devices the stage took in when it began.
    pub stage_devices: u64,
    /// How many of those were in no earlier stage: the ones whose id is above `previous_cutoff`,
    /// outside the plan's first groups. It is 0 in the first stage.
    #[serde(default)]
    pub added_devices: u64,
    #[serde(default)]
    pub previous_cutoff: Option<DeviceId>,
    /// Failures that an operator has seen and chosen to go on with.
    pub accepted_failures: u64,
    /// The failures that halted it. Those devices may have recovered on the fallback since.
    pub halted_by: Option<Failures>,
    /// When its last step was taken, and by whom.
    pub since: Timestamp,
    pub by: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Rolling,
    Paused,
    Halted,
    Complete,
    Aborted,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failures {
    pub count: u64,
    /// The first few.
    pub examples: Vec<FailedDevice>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FailedDevice {
    pub id: DeviceId,
    pub hostname: String,
    pub message: String,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StatusQuery {
    /// Count [`Progress::awaited`] too, which reads every device.
    pub awaited: bool,
}

#[derive(Serialize, Deserialize)]
pub struct RolloutStatus {
    #[serde(flatten)]
    pub rollout: Rollout,
    pub percent: u8,
    pub fallback: Option<u64>,
    /// The groups that the fallback lacks. Their devices keep the release after an abort.
    pub groups_without_fallback: Vec<Group>,
    /// When the stage's bake time ends or ended, if its clock is running.
    pub bakes_until: Option<Timestamp>,
    /// `None` until the bake time has ended.
    pub confirmations: Option<Confirmations>,
    #[serde(flatten)]
    pub progress: Progress,
}

/// The stage's devices that have reported being compliant on the release since its bake time ended.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Confirmations {
    pub received: u64,
    pub required: u64,
}

/// Of the devices whose policy the release changes, leaving out silent ones.
#[derive(Default, Serialize, Deserialize)]
pub struct Progress {
    pub devices: u64,
    /// Those that report holding the release.
    pub updated: u64,
    pub failures: Failures,
    /// Devices that are in touch and have yet to report what they are assigned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub awaited: Option<u64>,
}

/// It names what its sender saw, so that two operators cannot skip a stage between them.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub release: u64,
    pub stage: usize,
    pub step: Step,
    /// Go on though the rollout has halted.
    pub force: bool,
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Step {
    Promote,
    /// Promote past every stage that is left.
    Complete,
    Pause,
    Resume,
    Abort,
}

impl Plan {
    pub fn is_staged(&self) -> bool {
        !self.stages.is_empty()
    }

    pub fn percent(&self, stage: usize) -> u8 {
        self.stages.get(stage).copied().unwrap_or(100)
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.first.is_empty() {
            let groups = Vec::from_iter(self.first.iter().map(Group::as_str));
            write!(f, "{}, then ", groups.join(" and "))?;
        }
        for percent in self.stages.iter().filter(|&&percent| percent > 0) {
            write!(f, "{percent}%, ")?;
        }
        write!(f, "100%")?;
        self.bake_seconds.map_or(Ok(()), |seconds| {
            write!(f, ", baking for {:#}", crate::time::seconds(seconds))
        })
    }
}

impl Rollout {
    /// Before its first stage is selected.
    pub fn new(release: u64, plan: Plan, since: Timestamp, actor: &str) -> Self {
        Self {
            release,
            plan,
            state: Phase::Rolling,
            stage: 0,
            cutoff: None,
            stage_devices: 0,
            added_devices: 0,
            previous_cutoff: None,
            accepted_failures: 0,
            halted_by: None,
            since,
            by: actor.into(),
        }
    }

    /// The bundle for a device that is in the stage, or outside it.
    pub fn take(&self, group: &Group, is_within_cutoff: bool) -> Take {
        match self.state {
            Phase::Complete => Take::Release,
            Phase::Aborted => Take::Fallback,
            _ if is_within_cutoff || self.plan.first.contains(group) => Take::Release,
            _ => Take::Fallback,
        }
    }

    pub fn is_within_cutoff(&self, device: DeviceId) -> bool {
        Some(device) <= self.cutoff
    }

    /// Whether only devices that already hold the release are assigned it.
    pub fn is_frozen(&self) -> bool {
        matches!(self.state, Phase::Paused | Phase::Halted)
    }

    /// What the release after `live` may list: the last that reached 100% and was not aborted.
    /// Whatever a server says of the rollout, this is `live` or the fallback signed in it.
    pub fn next_fallback(&self, live: &Release) -> Fallback {
        match &live.fallback {
            Some(fallback) if self.state != Phase::Complete => fallback.clone(),
            _ => Fallback::from(live),
        }
    }

    /// Whether `failures` among `devices` are too many to go on with.
    pub fn is_failing(&self, failures: u64, devices: u64) -> bool {
        let tolerated = devices.saturating_mul(self.plan.tolerance.into()) / 100;
        failures > tolerated.saturating_add(self.accepted_failures)
    }

    /// How long the stage must bake, if it is to advance by itself.
    pub fn bake_time(&self) -> Option<SignedDuration> {
        let seconds = self.plan.bake_seconds?;
        (self.state == Phase::Rolling).then(|| crate::time::seconds(seconds))
    }
}

impl RolloutStatus {
    /// Whether the current stage has no device whose policy the release changes, and so tests nothing.
    pub fn is_stage_empty(&self) -> bool {
        self.rollout.state == Phase::Rolling
            && self.rollout.stage_devices == 0
            && self.progress.updated == 0
    }

    /// What a rolling stage is waiting for, unless it only waits for `promote`.
    pub fn describe_wait(&self) -> Option<String> {
        if self.is_stage_empty() {
            return Some(
                "No device in this stage is affected by the release, so the stage tests nothing and does not advance by itself.".into(),
            );
        }
        self.rollout.bake_time()?;
        Some(match (self.confirmations, self.bakes_until) {
            (Some(Confirmations { received, required }), _) if received < required => format!(
                "Its bake time has ended. It advances when enough devices have reported since then that they are compliant: {received} of {required} so far."
            ),
            (Some(_), _) => {
                "Its bake time has ended, and enough devices are compliant. It advances once the others have had time to report.".into()
            }
            (None, Some(end)) => format!(
                "Its bake time ends at {}. It advances if its devices then report that they are compliant.",
                crate::time::show(end)
            ),
            (None, None) => {
                "Its bake time counts only while half of the stage's devices, and half of those that it added, are compliant on the release.".into()
            }
        })
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
