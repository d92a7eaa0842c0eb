//! The tables that one pass over the devices' records writes side by side.

use std::io::{Read, Seek};

use anyhow::Result;

use super::episodes::{NONCOMPLIANCE, WARNINGS};
use super::fleet::Machine;
use super::table::Layout;
use super::{Examiner, Medium};

#[rustfmt::skip]
const HISTORY: Layout<13> = Layout::new("history", [
    "device", "hostname", "serial", "from", "until", "group", "release", "verdict", "manifest", "last_seen",
    "causes", "warnings", "recorded_at",
]).with_format_1_columns(10);
#[rustfmt::skip]
const EVENTS: Layout<10> = Layout::new("events", [
    "device", "hostname", "received", "detected", "repaired", "code", "path", "detail",
    "last_intact", "outcome",
]).with_format_1_columns(8);

/// Appends a row to a table.
type RowSink<'a, const N: usize> = &'a mut dyn FnMut([String; N]) -> Result<()>;

pub struct Tables<'a> {
    pub devices: RowSink<'a, 13>,
    pub history: RowSink<'a, 13>,
    pub events: RowSink<'a, 10>,
    pub noncompliance: RowSink<'a, 9>,
    pub warnings: RowSink<'a, 8>,
}

impl<R: Read + Seek, M: Medium> Examiner<'_, R, M> {
    pub(super) fn write_device_tables<T>(
        &self,
        fill: impl FnOnce(Tables) -> Result<T>,
    ) -> Result<T> {
        self.table(&Machine::TABLE, |devices| {
            self.table(&HISTORY, |history| {
                self.table(&EVENTS, |events| {
                    self.table(&NONCOMPLIANCE, |noncompliance| {
                        self.table(&WARNINGS, |warnings| {
                            fill(Tables {
                                devices: &mut |row| devices.push(row),
                                history: &mut |row| history.push(row),
                                events: &mut |row| events.push(row),
                                noncompliance: &mut |row| noncompliance.push(row),
                                warnings: &mut |row| warnings.push(row),
                            })
                        })
                    })
                })
            })
        })
    }
}
