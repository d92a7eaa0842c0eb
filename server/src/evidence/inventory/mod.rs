//! Which of the machines that an MDM knows are covered, by serial number.

mod file;
mod layout;

use std::collections::{HashMap, HashSet};
use std::fmt;

use serde::Serialize;

pub use self::file::{BadInventory, Inventory, LONGEST_FILE, Machine, SkippedRow, read};
use crate::api::{DeviceRecord, Standing};
use crate::spreadsheet::{Row, cell};

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Coverage {
    NeverEnrolled,
    /// It enrolled once, and was revoked or aged out.
    Ended,
    Silent,
    /// The inventory has no serial number to look it up by.
    NoSerial,
    /// A device that the inventory lacks.
    Unlisted,
    Reporting,
}

/// A machine of the inventory, a device, or both.
#[derive(Serialize)]
pub struct Pairing {
    pub status: Coverage,
    pub serial: Option<String>,
    pub name: Option<String>,
    pub device: Option<DeviceRecord>,
}

/// `devices` includes those that have ended. The result is sorted by coverage.
pub fn reconcile(machines: Vec<Machine>, devices: Vec<DeviceRecord>) -> Vec<Pairing> {
    // A laptop that was wiped, or that also runs WSL, is several devices. The liveliest stands for it.
    let mut by_serial = HashMap::<String, &DeviceRecord>::new();
    for device in &devices {
        let rank = |it: &DeviceRecord| (Coverage::of(it), it.last_seen);
        if let Some(key) = device.serial.as_deref().and_then(file::key) {
            let best = by_serial.entry(key).or_insert(device);
            *best = std::cmp::max_by_key(*best, device, |it| rank(it));
        }
    }

    let (mut pairings, mut listed) = (Vec::new(), HashSet::new());
    for Machine { serial, name } in machines {
        let key = serial.as_deref().and_then(file::key);
        let device = key.as_ref().and_then(|key| by_serial.get(key)).copied();
        let status = match key.map(|key| listed.insert(key)) {
            None => Coverage::NoSerial,
            Some(false) => continue,
            Some(true) => device.map_or(Coverage::NeverEnrolled, Coverage::of),
        };
        pairings.push(Pairing {
            status,
            serial,
            name,
            device: device.cloned(),
        });
    }
    for device in devices {
        let key = device.serial.as_deref().and_then(file::key);
        if !device.verdict.has_ended() && !key.is_some_and(|key| listed.contains(&key)) {
            pairings.push(Pairing {
                status: Coverage::Unlisted,
                serial: device.serial.clone(),
                name: None,
                device: Some(device),
            });
        }
    }
    pairings.sort_by_key(|it| it.status);
    pairings
}

impl Coverage {
    fn of(device: &DeviceRecord) -> Self {
        match device.verdict {
            Standing::Silent => Self::Silent,
            verdict if verdict.has_ended() => Self::Ended,
            _ => Self::Reporting,
        }
    }

    /// Whether it is a machine of the inventory that nothing vouches for.
    pub fn is_missing(self) -> bool {
        self < Self::Unlisted
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Row for Pairing {
    #[rustfmt::skip]
    const HEADER: &[&str] = &[
        "status", "serial", "name", "device", "hostname", "release", "verdict", "last_seen",
    ];

    fn cells(&self) -> Vec<String> {
        let device = self.device.as_ref();
        vec![
            self.status.to_string(),
            cell(self.serial.as_ref()),
            cell(self.name.as_ref()),
            cell(device.map(|it| it.id)),
            cell(device.map(|it| &it.hostname)),
            cell(device.and_then(|it| it.release)),
            cell(device.map(|it| it.verdict)),
            cell(device.map(|it| it.last_seen)),
        ]
    }
}
