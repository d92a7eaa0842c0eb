//! The tables that the commands, the console and the evidence share.

use super::{Row, cell};
use crate::api::{AuditEntry, DeviceRecord};

impl Row for DeviceRecord {
    const HEADER: &[&str] = &[
        "id",
        "hostname",
        "serial",
        "os",
        "group",
        "release",
        "verdict",
        "last_seen",
        "enrolled",
        "warnings",
        "causes",
        "agent_version",
    ];

    fn cells(&self) -> Vec<String> {
        vec![
            self.id.to_string(),
            self.hostname.clone(),
            cell(self.serial.as_ref()),
            self.os.to_string(),
            self.group.to_string(),
            cell(self.release),
            self.verdict.to_string(),
            self.last_seen.to_string(),
            self.enrolled.to_string(),
            self.warnings.to_column(),
            self.causes.to_column(),
            cell(self.agent_version.as_ref()),
        ]
    }
}

impl Row for AuditEntry {
    const HEADER: &[&str] = &["sequence", "at", "actor", "action", "subject", "detail"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.sequence.to_string(),
            self.at.to_string(),
            self.actor.clone(),
            self.action.clone(),
            self.subject.clone(),
            self.summary(),
        ]
    }
}
