//! Writes the zip: first the server's records as they arrive, then what is derived from them.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use policyseal_shared::{Digest, refuse};
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use super::archive::{Archive, next_line};
use super::examine::sealed::Trusted;
use super::examine::{Examiner, Medium, Wanted};
use super::findings::Findings;
use super::records::{DEVICES, LOG, SEAL, Shelf, root_file};
use super::{Outcome, Progress};
use crate::admin::Session;
use crate::api::{self, EvidenceLine, EvidenceRequest};
use crate::{files, time};

/// Records are mostly hashes and signatures, which more effort does not shrink.
const COMPRESSION: i64 = 2;

pub fn export(
    session: &Session,
    request: &EvidenceRequest,
    out: &Path,
    progress: Progress,
) -> Result<Outcome> {
    let reply = session.remote.post_for_stream(api::EVIDENCE, request)?;
    let (findings, mut outcome) = (Findings::default(), None);
    files::replace(out, 0o666, |file| {
        let mut zip = ZipWriter::new(file.reopen()?);
        store(
            &mut BufReader::with_capacity(1 << 16, reply),
            &mut zip,
            progress,
        )?;
        zip.finish()?;

        // What is added lies after the records, so they can be read meanwhile.
        let archive = Archive::open(file.reopen()?)?;
        let trusted = Trusted::read(&archive, session.roots.fingerprint(), &findings)?;
        let Some(trusted) = trusted.filter(|it| it.roots.len() as u64 >= session.roots.version())
        else {
            refuse!("the server's seal does not verify under the newest root; treat it as stolen");
        };
        if trusted.seal.is_format_1() {
            refuse!("the server writes evidence format 1; upgrade it to policyseal 0.2.0 or later");
        }
        let exporter = Exporter {
            session,
            zip: ZipWriter::new_append(file.reopen()?)?.into(),
            stored: RefCell::default(),
            folder: file.path().parent().unwrap_or(".".as_ref()),
        };
        let examiner = Examiner {
            archive: &archive,
            trusted: &trusted,
            medium: &exporter,
            findings: &findings,
            progress,
            checks_report_signatures: false,
            window: None,
            rows: RefCell::default(),
            warnings: RefCell::default(),
        };
        let examined = examiner.run()?;
        exporter.zip.into_inner().finish()?;
        outcome = Some((trusted.seal, examined));
        Ok(())
    })?;
    Ok(Outcome::of(outcome, &findings))
}

fn store(reply: &mut dyn BufRead, zip: &mut ZipWriter<File>, progress: Progress) -> Result<()> {
    let (mut zip, mut roots, mut open) = (BufWriter::with_capacity(1 << 16, zip), 0, "");
    while let Some(line) = next_line(reply).context("the server's reply broke off")? {
        let Some((kind, text)) = EvidenceLine::read(&line) else {
            bail!("the server's reply cannot be read; it may be newer than this policyseal");
        };
        let mut start = |name: &str| {
            zip.flush()?;
            let is_large = [LOG, DEVICES].contains(&name);
            anyhow::Ok(
                zip.get_mut()
                    .start_file(name, options().large_file(is_large))?,
            )
        };
        match kind {
            EvidenceLine::Progress => {
                let (done, total) = serde_json::from_slice(text)?;
                progress("Fetching records", done, total);
                continue;
            }
            EvidenceLine::Root => {
                roots += 1;
                start(&root_file(roots))?;
            }
            EvidenceLine::Entry if open.is_empty() => start(LOG).map(|()| open = LOG)?,
            EvidenceLine::Moment | EvidenceLine::Seal if open != DEVICES => {
                start(DEVICES).map(|()| open = DEVICES)?;
            }
            _ => {}
        }
        if kind == EvidenceLine::Seal {
            start(SEAL)?;
        }
        zip.write_all(text)?;
        zip.write_all(b"\n")?;
        if kind == EvidenceLine::Seal {
            return Ok(zip.flush()?);
        }
    }
    bail!("the server could not finish; try again, and see its log if this lasts")
}

fn options() -> SimpleFileOptions {
    let now = jiff::tz::TimeZone::UTC.to_datetime(time::now());
    let [month, day, hour, minute] =
        [now.month(), now.day(), now.hour(), now.minute()].map(i8::unsigned_abs);
    let year = now.year().unsigned_abs();
    let now = zip::DateTime::from_date_and_time(year, month, day, hour, minute, 0);
    let options = SimpleFileOptions::default().compression_level(Some(COMPRESSION));
    options.last_modified_time(now.unwrap_or_default())
}

struct Exporter<'a> {
    session: &'a Session,
    zip: RefCell<ZipWriter<File>>,
    stored: RefCell<HashSet<String>>,
    folder: &'a Path,
}

impl Medium for Exporter<'_> {
    fn fetch(&self, shelf: Shelf, wanted: Wanted) -> Result<BTreeMap<Digest, Bytes>> {
        let found = self.session.fetch(wanted.into_keys().collect())?;
        let mut zip = self.zip.borrow_mut();
        for (digest, contents) in &found {
            if self.stored.borrow_mut().insert(shelf.file(*digest)) {
                zip.start_file(shelf.file(*digest), options())?;
                zip.write_all(contents)?;
            }
        }
        Ok(found)
    }

    /// A zip takes one file at a time, and several are derived at once. So each is packed apart.
    fn derive<T>(&self, name: &str, fill: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
        let mut apart = ZipWriter::new(tempfile::tempfile_in(self.folder)?);
        apart.start_file(name, options().large_file(name.ends_with(".csv")))?;
        let filled = fill(&mut apart)?;
        let mut apart = apart.finish()?;
        apart.rewind()?;
        let mut apart = ZipArchive::new(apart)?;
        (self.zip.borrow_mut()).raw_copy_file(apart.by_index_raw(0)?)?;
        Ok(filled)
    }
}
