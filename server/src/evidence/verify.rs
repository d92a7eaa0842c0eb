//! Checks a zip of evidence with nothing but a fingerprint: no server, disk or clock.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{self, BufRead, Read, Seek, Write};

use anyhow::{Context, Result};
use bytes::Bytes;
use policyseal_shared::{Digest, refuse};

use super::archive::Archive;
use super::examine::sealed::Trusted;
use super::examine::{Examined, Examiner, Medium, Wanted};
use super::findings::{Fault, Findings};
use super::records::{REPORT, Shelf};
use super::since::{self, Window};
use super::{Outcome, Progress};
use crate::time;

/// An error is a file that is no such zip, or is damaged or hostile. The rest are findings.
pub fn verify(zip: impl Read + Seek, trust: Digest, progress: Progress) -> Result<Outcome> {
    let verifier = Verifier::open(zip, trust)?;
    let examined = verifier.examine(None, progress)?;
    Ok(verifier.outcome(examined))
}

/// Also verifies `earlier`, and that `zip` goes on from it.
pub fn verify_since(
    zip: impl Read + Seek,
    earlier: impl Read + Seek,
    trust: Digest,
    progress: Progress,
) -> Result<Outcome> {
    const EARLIER: &str = "the earlier export cannot be used";
    let later = Verifier::open(zip, trust)?;
    let earlier = Verifier::open(earlier, trust).context(EARLIER)?;
    let (mut window, mut warnings) = (None, Vec::new());
    if let (Some(old), Some(new)) = (&earlier.trusted, &later.trusted) {
        if (old.seal.taken, old.seal.change) > (new.seal.taken, new.seal.change) {
            let taken = time::show(old.seal.taken);
            refuse!("--since names the later of the two, taken at {taken}; swap them");
        }
        since::compare_roots(old, new, &later.findings);
        window = Window::between(&old.seal, &new.seal);
    }
    let before = earlier.examine(window, progress).context(EARLIER)?;
    let after = later.examine(window, progress)?;
    if let (Some(old), Some(before), Some(after)) = (&earlier.trusted, &before, &after) {
        since::compare_logs(
            (&earlier.archive, &old.seal),
            &later.archive,
            &later.findings,
        )?;
        // Format 1 dated the records around a clock jump differently.
        let is_redated = old.seal.is_format_1() && before.has_clock_jump;
        if window.is_none() {
            let warning = "the two periods do not meet, so devices' histories were not compared";
            warnings.push(warning.into());
        } else if is_redated {
            let warning = "the earlier export has format 1 and a clock jump, so devices' histories were not compared";
            warnings.push(warning.into());
        } else {
            since::compare_devices(&before.histories, &after.histories, &later.findings);
            if let Some(start) = after.history_start.filter(|it| old.seal.start() < *it) {
                warnings.push(format!(
                    "devices' histories were not compared before {}, where the server's retained history starts",
                    time::show(start)
                ));
            }
        }
    }
    // Only its records are relied on, so an older version may have worded the rest.
    let findings = earlier.findings.listed().into_iter();
    for finding in findings.filter(|it| it.code != Fault::Unchecked) {
        let message = format!("in the earlier export, {}", finding.message);
        later.findings.add(finding.code, &finding.file, message);
    }
    let mut outcome = later.outcome(after);
    outcome.warnings.extend(warnings);
    Ok(outcome)
}

struct Verifier<R> {
    archive: Archive<R>,
    trusted: Option<Trusted>,
    findings: Findings,
    /// About derived files. They come last, since a change to a record changes them too.
    differences: Findings,
}

impl<R: Read + Seek> Verifier<R> {
    fn open(zip: R, trust: Digest) -> Result<Self> {
        let (archive, findings) = (Archive::open(zip)?, Findings::default());
        Ok(Self {
            trusted: Trusted::read(&archive, trust, &findings)?,
            archive,
            findings,
            differences: Findings::default(),
        })
    }

    fn examine(&self, window: Option<Window>, progress: Progress) -> Result<Option<Examined>> {
        let Some(trusted) = &self.trusted else {
            return Ok(None);
        };
        let examiner = Examiner {
            archive: &self.archive,
            trusted,
            medium: self,
            findings: &self.findings,
            progress,
            checks_report_signatures: true,
            window,
            rows: RefCell::default(),
            warnings: RefCell::default(),
        };
        let examined = examiner.run()?;
        for it in self.differences.listed() {
            self.findings.add(it.code, &it.file, it.message);
        }
        for name in self.archive.unasked() {
            (self.findings).add(Fault::Added, &name, "no record accounts for it");
        }
        Ok(Some(examined))
    }

    fn outcome(self, examined: Option<Examined>) -> Outcome {
        Outcome::of(self.trusted.map(|it| it.seal).zip(examined), &self.findings)
    }
}

impl<R: Read + Seek> Medium for Verifier<R> {
    fn fetch(&self, shelf: Shelf, wanted: Wanted) -> Result<BTreeMap<Digest, Bytes>> {
        let mut found = BTreeMap::new();
        for (digest, length) in wanted {
            let name = shelf.file(digest);
            let Some((stored, _)) = self.archive.lengths(&name) else {
                self.findings.add(Fault::Removed, &name, "it is missing");
                continue;
            };
            let bytes = match length {
                Some(length) if length != stored => None,
                Some(length) => self.archive.bytes(&name, length)?,
                None => self.archive.document(&name)?,
            };
            match bytes.filter(|bytes| Digest::of(bytes) == digest) {
                Some(bytes) => drop(found.insert(digest, bytes.into())),
                None => (self.findings).add(Fault::Altered, &name, "its hash is not its name"),
            }
        }
        Ok(found)
    }

    fn derive<T>(&self, name: &str, fill: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
        if self.archive.lengths(name).is_none() {
            self.differences.add(Fault::Removed, name, "it is missing");
            return fill(&mut io::sink());
        }
        // No limit is needed: no more is unpacked than is derived.
        let compared = self.archive.read(name, u64::MAX, |stored| {
            let mut comparison = Comparison {
                stored,
                line: 1,
                differs: false,
            };
            Ok((fill(&mut comparison)?, comparison.first_difference()))
        });
        let (filled, difference) = compared?.context("a file has left the zip")?;
        let tool = self.trusted.as_ref().map_or("", |it| &it.seal.tool);
        // All of format 1 can be derived exactly, except what the diff engine makes of a release.
        let is_format_1 = (self.trusted.as_ref()).is_some_and(|it| it.seal.is_format_1());
        let is_reproducible = match is_format_1 {
            true if name == REPORT => self.differences.listed().is_empty(),
            true => !name.starts_with("diffs/"),
            false => tool == env!("CARGO_PKG_VERSION"),
        };
        match difference {
            None => {}
            // It may only be worded otherwise. But whoever exports names the version, so it cannot pass.
            Some(line) if !is_reproducible => {
                let message = format!(
                    "line {line} is not what this version gives; verify with policyseal {tool}, which made it"
                );
                self.differences.add(Fault::Unchecked, name, message);
            }
            Some(line) => {
                let message = format!("line {line} is not what the records give");
                self.differences.add(Fault::Altered, name, message);
            }
        }
        Ok(filled)
    }
}

/// Reads a stored file in step with what is written.
struct Comparison<'a> {
    stored: &'a mut dyn BufRead,
    line: usize,
    differs: bool,
}

impl Comparison<'_> {
    fn first_difference(self) -> Option<usize> {
        let has_ended = self.stored.fill_buf().is_ok_and(<[u8]>::is_empty);
        (self.differs || !has_ended).then_some(self.line)
    }
}

impl Write for Comparison<'_> {
    fn write(&mut self, derived: &[u8]) -> io::Result<usize> {
        if self.differs || derived.is_empty() {
            return Ok(derived.len());
        }
        let stored = self.stored.fill_buf().unwrap_or_default();
        let alike = derived.iter().zip(stored).take_while(|(a, b)| a == b);
        let count =
            |(all, ends), (byte, _): (&u8, _)| (all + 1, ends + usize::from(*byte == b'\n'));
        let (length, ends) = alike.fold((0, 0), count);
        self.stored.consume(length);
        self.line += ends;
        self.differs = length == 0;
        Ok(if self.differs { derived.len() } else { length })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
