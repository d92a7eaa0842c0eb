//! Whether a release's groups fit the fleet and the rollout.

use std::collections::BTreeMap;

use policyseal_shared::Group;
use policyseal_shared::manifest::BundleTable;
use policyseal_shared::text::count;
use policyseal_shared::trust::Fallback;

use super::Flaw;
use crate::api::Plan;

/// No device may be left with nothing to get, and no stage may name a group that is not there.
pub fn check_groups(
    bundles: &BundleTable,
    devices: &BTreeMap<Group, usize>,
    plan: &Plan,
) -> Result<(), Flaw> {
    let is_missing = |group: &Group| !bundles.contains_key(group);
    if let Some((group, &devices)) = devices.iter().find(|(group, _)| is_missing(group)) {
        return Err(Flaw::Invalid(format!(
            "the group {group} still has {}; keep it in policyseal.toml, or first move them with `policyseal devices move`",
            count(devices, "device"),
        )));
    }
    match plan.first.iter().find(|group| is_missing(group)) {
        Some(group) => Err(Flaw::Invalid(format!(
            "--first names {group}, which is not a group of this policy; policyseal.toml names its groups"
        ))),
        None => Ok(()),
    }
}

/// A group that `fallback` lacks gets the new bundles at once, so a change to its devices cannot be staged.
pub fn check_stageable(
    new: &BundleTable,
    live: &BundleTable,
    fallback: &Fallback,
    devices: &BTreeMap<Group, usize>,
) -> Result<(), Flaw> {
    let bypasses_stages = |group: &&Group| {
        !fallback.bundles.contains_key(*group) && new.get(*group) != live.get(*group)
    };
    match devices.keys().find(bypasses_stages) {
        Some(group) => Err(Flaw::Invalid(format!(
            "the change to the group {group} cannot be staged, since the fallback, release {}, has no such group; first let a release with that group reach 100%, or publish without stages",
            fallback.number,
        ))),
        None => Ok(()),
    }
}
