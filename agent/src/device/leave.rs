//! Uninstalling, and saying so to the server.

use std::time::Duration;

use anyhow::Result;
use policyseal_shared::text::count;
use policyseal_shared::wire::Event;

use super::{Device, Link, Memory};
use crate::install::Done;
use crate::{output, state};

impl Device {
    /// Returns whether there was anything to uninstall.
    pub fn uninstall(&self, done: &mut Done) -> Result<bool> {
        // Read now, as the key is about to be erased. A clone, for one, has no link.
        let link = self.link(None, Duration::ZERO).ok().flatten();
        let Some(session) = self.session()? else {
            return Ok(false);
        };
        let pages = session.uninstall(done)?;

        // Otherwise the server would call a machine with no policy compliant, until it fell silent.
        if let Some(link) = link.filter(|_| !self.is_dry_run) {
            *self.memory() = Memory::default();
            self.report_uninstall(&link, pages);
        }
        Ok(true)
    }

    /// Sends one report for each of `pages`, the last with the `uninstalled` event.
    fn report_uninstall(&self, link: &Link, mut pages: Vec<Vec<Event>>) {
        let mut unsent_count: usize = pages.iter().map(Vec::len).sum();
        let detail = "`policyseal-agent uninstall` removed the policy and the enrolment";
        let mut last_page = pages.pop().unwrap_or_default();
        last_page.push(state::event("uninstalled", "".as_ref(), detail));
        pages.push(last_page);

        let status = self.status();
        for (index, page) in pages.into_iter().enumerate() {
            let event_count = page.len();
            if let Err(error) = link.report(status.clone(), page) {
                let consequence = match index {
                    0 => "the server was not told, and will show this machine as silent",
                    _ => "the server stopped accepting reports",
                };
                let loss = match unsent_count {
                    0 => String::new(),
                    _ => format!(" ({} not delivered)", count(unsent_count, "queued event")),
                };
                return output::warn(&format!("{consequence}{loss}: {error:#}"));
            }
            unsent_count = unsent_count.saturating_sub(event_count);
        }
    }
}
