//! What the log says of each device: its key, its group, and whether it has ended.

use std::collections::BTreeMap;

use jiff::Timestamp;
use policyseal_shared::tuf::PublicKey;
use policyseal_shared::{DeviceId, Group, Os};
use serde::Deserialize;

use crate::api::{AuditEntry, Standing};
use crate::evidence::findings::{Fault, Findings};
use crate::evidence::records::{LOG, Seal};
use crate::store::devices::label;

pub type Roll = BTreeMap<DeviceId, Box<Enrolled>>;

#[derive(Deserialize)]
pub struct Enrolled {
    pub key: PublicKey,
    pub os: Os,
    pub hostname: String,
    #[serde(skip)]
    pub at: Timestamp,
    /// At the end of the period. `None` if it enrolled later.
    #[serde(skip)]
    pub membership: Option<Membership>,
    /// From the entries that follow, all of which are dated after the period.
    #[serde(skip)]
    later_memberships: Vec<Membership>,
}

#[derive(Clone, PartialEq)]
pub struct Membership {
    pub group: Group,
    pub ended: Option<Standing>,
}

impl Enrolled {
    /// Whether the log gives the device `membership` at the end of the period. After a clock jump,
    /// an entry that is dated later may have taken effect within the period.
    pub fn allows_membership(&self, membership: &Membership, seal: &Seal) -> bool {
        self.membership.as_ref() == Some(membership)
            || (seal.has_clock_jump && self.later_memberships.contains(membership))
    }

    fn get_latest_group(&self) -> Option<Group> {
        let latest = self.later_memberships.last();
        Some(latest.or(self.membership.as_ref())?.group.clone())
    }
}

pub(super) fn follow_device(
    roll: &mut Roll,
    entry: &AuditEntry,
    seal: &Seal,
    findings: &Findings,
) -> Option<()> {
    let device = entry.subject.parse().ok()?;
    let is_due = entry.at <= seal.end() || Some(entry.sequence) <= seal.late_entry;
    if !is_due && seal.is_format_1() {
        return None;
    }
    let read_group = |field| Group::deserialize(entry.detail.get(field)?).ok();
    let (group, ended) = match &*entry.action {
        "device.enrol" => {
            let mut enrolled = Enrolled::deserialize(&entry.detail).ok()?;
            // Otherwise the server could sign a real device's reports with a key of its own.
            if DeviceId::of(&enrolled.key) != Some(device) {
                let entry = entry.sequence;
                let message = format!("entry {entry} gives {device} a key that is not its own");
                findings.add(Fault::Inconsistent, LOG, message);
                return None;
            }
            let group = read_group("group")?;
            (enrolled.at, enrolled.hostname) = (entry.at, label(&enrolled.hostname));
            roll.insert(device, Box::new(enrolled));
            (group, None)
        }
        "device.move" => (read_group("to")?, None),
        "device.revoke" | "device.age-out" if entry.at < seal.start() => {
            return roll.remove(&device).map(drop);
        }
        "device.revoke" => (
            roll.get(&device)?.get_latest_group()?,
            Some(Standing::Revoked),
        ),
        "device.age-out" => (
            roll.get(&device)?.get_latest_group()?,
            Some(Standing::AgedOut),
        ),
        _ => return None,
    };
    let (enrolled, membership) = (roll.get_mut(&device)?, Membership { group, ended });
    if is_due {
        (enrolled.membership, enrolled.later_memberships) = (Some(membership), Vec::new());
    } else {
        enrolled.later_memberships.push(membership);
    }
    Some(())
}
