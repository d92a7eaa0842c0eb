//! The one pass over the records, which checks them against each other and derives every other file.

mod contents;
mod device_tables;
mod devices;
pub mod episodes;
pub mod fleet;
pub mod log;
pub mod releases;
mod roll;
pub mod sealed;
mod table;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{Read, Seek, Write};

use anyhow::Result;
use bytes::Bytes;
use jiff::Timestamp;
use policyseal_shared::{DeviceId, Digest};

use self::sealed::Trusted;
use super::archive::{Archive, next_line};
use super::findings::{Fault, Findings};
use super::records::{REPORT, Seal, Sealed, Shelf};
use super::since::Window;
use super::{Outcome, Progress, report};

/// A file that has grown by less than this is still read, to say what was added.
const SLACK_BYTES: u64 = 1 << 20;

/// Where an export and a verification differ.
pub trait Medium {
    /// Those of `wanted` that are there and intact. Each comes with its length, if that is signed.
    fn fetch(&self, shelf: Shelf, wanted: Wanted) -> Result<BTreeMap<Digest, Bytes>>;

    /// Takes the file that `fill` writes.
    fn derive<T>(&self, name: &str, fill: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T>;
}

pub type Wanted = BTreeMap<Digest, Option<u64>>;

pub struct Examiner<'a, R, M> {
    pub archive: &'a Archive<R>,
    pub trusted: &'a Trusted,
    pub medium: &'a M,
    pub findings: &'a Findings,
    pub progress: Progress<'a>,
    /// It takes most of the time, and the server has done it once.
    pub checks_report_signatures: bool,
    /// What to take a hash of for each device, to compare with another export.
    pub window: Option<Window>,
    pub rows: RefCell<BTreeMap<String, u64>>,
    pub warnings: RefCell<Vec<String>>,
}

pub struct Examined {
    warnings: Vec<String>,
    pub has_clock_jump: bool,
    pub history_start: Option<Timestamp>,
    rows: BTreeMap<String, u64>,
    vouched_through: u64,
    pub histories: BTreeMap<DeviceId, Digest>,
}

/// The cells of a row, from anything that can be shown.
macro_rules! cells {
    ($($value:expr),+ $(,)?) => { [$($value.to_string()),+] };
}
use cells;

impl<R: Read + Seek, M: Medium> Examiner<'_, R, M> {
    pub fn run(self) -> Result<Examined> {
        let mut releases = self.releases()?;
        let (log, enrolled) = self.log(&releases)?;
        let (fleet, histories) = self.devices(enrolled, &releases, log.began)?;
        for landed in &mut releases {
            landed.is_in_scope |= fleet.releases.contains(&landed.release.number);
        }
        self.contents(&mut releases)?;
        let rows = self.rows.take();
        let page = report::page(&report::Facts {
            trusted: self.trusted,
            releases: &releases,
            log: &log,
            fleet: &fleet,
            rows: &rows,
            findings: &self.findings.listed(),
        });
        (self.medium).derive(REPORT, |out| {
            Ok(out.write_all(page.into_string().as_bytes())?)
        })?;
        let mut warnings = self.warnings.take();
        warnings.extend(fleet.clock_caution(self.seal()));
        Ok(Examined {
            rows,
            vouched_through: log.vouched_through,
            histories,
            warnings,
            has_clock_jump: fleet.late > 0 || fleet.has_unordered_dates,
            history_start: log.history_start,
        })
    }

    fn seal(&self) -> &Seal {
        &self.trusted.seal
    }

    /// Hands over a sealed file's lines, a megabyte at a time. Returns what the seal says of it.
    fn lines(
        &self,
        name: &str,
        stage: &'static str,
        mut take: impl FnMut(&[Vec<u8>]) -> Result<()>,
    ) -> Result<Sealed> {
        let sealed = self.trusted.sealed(name)?;
        self.rows.borrow_mut().insert(name.into(), sealed.lines);
        let longest = sealed.length.saturating_add(SLACK_BYTES);
        let read = self.archive.read(name, longest, |file| {
            let (mut batch, mut done, mut taken) = (Vec::new(), 0, 0);
            while let Some(line) = next_line(file)? {
                done += line.len() as u64 + 1;
                batch.push(line);
                if done - taken >= 1 << 20 || batch.len() == 4_096 {
                    take(&std::mem::take(&mut batch))?;
                    (self.progress)(stage, done, sealed.length);
                    taken = done;
                }
            }
            take(&batch)?;
            Ok(self.archive.lengths(name).map(|it| it.0) == Some(done))
        })?;
        match read {
            None => self.findings.add(Fault::Removed, name, "it is missing"),
            Some(false) => (self.findings).add(Fault::Altered, name, "its last line has no end"),
            Some(true) => {}
        }
        Ok(sealed)
    }
}

impl Outcome {
    pub(super) fn of(examined: Option<(Seal, Examined)>, findings: &Findings) -> Self {
        let (seal, examined) = examined.unzip();
        Self {
            seal,
            vouched_through: examined.as_ref().map_or(0, |it| it.vouched_through),
            history_start: examined.as_ref().and_then(|it| it.history_start),
            warnings: examined.as_ref().map_or_default(|it| it.warnings.clone()),
            rows: examined.map(|it| it.rows).unwrap_or_default(),
            findings: findings.listed(),
            unlisted: findings.unlisted(),
        }
    }
}
