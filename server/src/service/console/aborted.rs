//! Marks an aborted release wherever a page names it, long after a newer one has replaced it.

use std::collections::BTreeSet;

use anyhow::Result;
use maud::{Html, html};

use super::parts::release_link;
use super::rollout;
use crate::api::Phase;
use crate::store::{Db, releases};

pub struct AbortedReleases(BTreeSet<u64>);

impl AbortedReleases {
    pub async fn load(db: Db<'_>) -> Result<Self> {
        let entries = releases::list_aborted(db).await?;
        Ok(Self(entries.iter().map(|entry| entry.number).collect()))
    }

    pub fn contains(&self, number: u64) -> bool {
        self.0.contains(&number)
    }

    /// A link to any release, with a badge if it was aborted.
    pub fn render_link(&self, number: u64) -> Html {
        html! {
            (release_link(number))
            @if self.contains(number) { " " (rollout::phase(Phase::Aborted)) }
        }
    }

    /// "3", or "3 (aborted)", for text that cannot hold a badge.
    pub fn format_number(&self, number: u64) -> String {
        match self.contains(number) {
            true => format!("{number} (aborted)"),
            false => number.to_string(),
        }
    }
}
