//! Events that wait for the server, in batches that are removed once it has stored them.

use std::ffi::OsString;
use std::io;
use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use policyseal_shared::json::{self, Format};
use policyseal_shared::limits;
use policyseal_shared::text::printable;
use policyseal_shared::wire::Event;
use serde::{Deserialize, Serialize};

use super::Stored;
use crate::disk::{self, Dir};
use crate::os::Access;

const FOLDER: &str = "events";
/// With [`TEXT_BYTES`], one batch always fits in half a report.
const BATCH_EVENTS: usize = 40;
const TEXT_BYTES: usize = 600;
/// Past this many batches the oldest stay, so that a flood cannot push out what came before it.
const BATCHES: usize = 2000;

pub struct Events<'a>(pub(super) &'a Dir);

/// The events of one report, and the file names of their batches.
type Page = (Vec<Event>, Vec<OsString>);

/// Batches that are queued, but not durable yet.
pub struct Note(Option<(Dir, Vec<String>)>);

#[derive(Serialize, Deserialize)]
struct Batch {
    format: Format<1>,
    events: Vec<Event>,
}

pub fn event(code: &str, path: &Path, detail: &str) -> Event {
    Event {
        id: format!("{:032x}", fastrand::u128(..)),
        code: code.into(),
        path: path.display().to_string(),
        detail: detail.into(),
        detected: Timestamp::now(),
        repaired: None,
        last_intact: None,
    }
}

impl Events<'_> {
    pub fn add(&self, events: &[Event]) -> io::Result<()> {
        self.note(events)?.complete(events)
    }

    /// Queues events without waiting for the disk.
    pub fn note(&self, events: &[Event]) -> io::Result<Note> {
        if events.is_empty() {
            return Ok(Note(None));
        }
        let dir = self.0.make_folder(FOLDER, Access::Private)?;
        let queued = dir.names()?.len();
        let (now, mut names) = (Timestamp::now().as_nanosecond(), Vec::new());
        for (number, batch) in (queued..=BATCHES).zip(events.chunks(BATCH_EVENTS)) {
            let name = format!("{now:020}-{number:04}.json");
            if number < BATCHES {
                dir.jot(&name, &encode(batch))?;
                names.push(name);
            } else {
                let detail =
                    "the queue is full, so later events go unrecorded until it has been sent";
                dir.jot(
                    &name,
                    &encode(&[event("events-dropped", dir.path(), detail)]),
                )?;
            }
        }
        Ok(Note(Some((dir, names))))
    }

    /// The oldest events, as many as fit in half a report, and the names of their batches.
    pub fn oldest(&self) -> Result<Page> {
        Ok(self.read_pages(1)?.pop().unwrap_or_default())
    }

    /// Every event, oldest first, in pages that each fit in half a report.
    pub fn read_all(&self) -> Result<Vec<Vec<Event>>> {
        let pages = self.read_pages(usize::MAX)?.into_iter();
        Ok(pages.map(|(events, _)| events).collect())
    }

    fn read_pages(&self, max_page_count: usize) -> Result<Vec<Page>> {
        const PAGE_BYTES: usize = limits::REPORT_BYTES as usize / 2;
        let mut pages: Vec<Page> = Vec::new();
        let Some(dir) = self.0.folder(FOLDER)? else {
            return Ok(pages);
        };
        let mut names = dir.names()?;
        names.sort();
        let mut page_bytes = 0;
        for name in names {
            let batch = match super::load::<Batch>(&dir, &name.to_string_lossy())? {
                Stored::Intact(batch) if !disk::is_staging_name(&name) => batch,
                _ => {
                    dir.remove(name)?;
                    continue;
                }
            };
            let batch_bytes = json::to_string(&batch).len();
            page_bytes += batch_bytes;
            let is_last_page = pages.len() == max_page_count;
            match pages.last_mut() {
                Some((events, batch_names)) if page_bytes <= PAGE_BYTES => {
                    events.extend(batch.events);
                    batch_names.push(name);
                }
                _ if is_last_page => break,
                _ => {
                    pages.push((batch.events, vec![name]));
                    page_bytes = batch_bytes;
                }
            }
        }
        Ok(pages)
    }

    /// If a crash undoes this, the events are sent again, and the server knows them by their ids.
    pub fn remove(&self, batches: &[OsString]) -> io::Result<()> {
        match self.0.folder(FOLDER)? {
            Some(dir) => batches.iter().try_for_each(|name| dir.remove(name)),
            None => Ok(()),
        }
    }

    pub fn clear(&self) -> io::Result<()> {
        self.0.remove(FOLDER)
    }
}

impl Note {
    /// Stores the same events durably, with what has been learned since.
    pub fn complete(self, events: &[Event]) -> io::Result<()> {
        let Some((dir, names)) = self.0 else {
            return Ok(());
        };
        for (name, batch) in names.iter().zip(events.chunks(BATCH_EVENTS)) {
            dir.write(name, &encode(batch), Access::Private)?;
        }
        dir.sync()
    }
}

fn encode(events: &[Event]) -> Vec<u8> {
    let mut events = events.to_vec();
    for text in events
        .iter_mut()
        .flat_map(|event| [&mut event.path, &mut event.detail])
    {
        *text = printable(text).into_owned();
        text.truncate(text.floor_char_boundary(TEXT_BYTES));
    }
    json::to_string(&Batch {
        format: Format,
        events,
    })
    .into_bytes()
}
