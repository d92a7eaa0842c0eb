use anyhow::Result;
use policyseal_shared::exit::Exit;

use crate::admin::Session;
use crate::admin::profile::Choice;
use crate::api::{self, AuditEntry, AuditPage, AuditQuery};
use crate::commands::fleet::with_query;
use crate::commands::listing::Listing;
use crate::commands::when::Period;
use crate::{output, time};

/// One long entry must not push every other line of the table as wide.
const SUBJECT_WIDTH: usize = 32;
const DETAIL_WIDTH: usize = 240;

/// List who changed what and when, newest first
#[derive(clap::Args)]
pub struct Log {
    #[command(flatten)]
    period: Period,
    /// Only what this user did: a whole name, in any letter case
    #[arg(long, value_name = "NAME")]
    actor: Option<String>,
    /// Only this action, such as release.publish, or this kind of action, such as release
    #[arg(long)]
    action: Option<String>,
    /// Only what was done to this: a release's number, a user's name, a device's or a token's id
    #[arg(long)]
    subject: Option<String>,
    /// Only entries with this text in any column or recorded value, in any letter case
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// Only entries before this one, to go on from where a list ended
    #[arg(long, value_name = "N")]
    before: Option<u64>,
    #[command(flatten)]
    listing: Listing,
}

impl Log {
    pub fn run(self, choice: &Choice) -> Result<Exit> {
        let remote = Session::open(choice)?.remote;
        let mut query = AuditQuery {
            from: self.period.from,
            to: self.period.to,
            actor: self.actor,
            actor_part: None,
            action: self.action,
            subject: self.subject,
            search: self.search,
            before: self.before,
            limit: None,
        };
        let (limit, mut entries) = (self.listing.limit(), Vec::new());
        let next = loop {
            query.limit = Some(limit - entries.len());
            let page: AuditPage = remote.get(&with_query(api::AUDIT, &query)?)?;
            entries.extend(page.entries);
            if page.next.is_none() || entries.len() >= limit {
                break page.next;
            }
            query.before = page.next;
        };
        let page = AuditPage { entries, next };
        self.listing.show(&page, &page.entries, table)?;
        if let Some(next) = next.filter(|_| !self.listing.is_json()) {
            output::note(format_args!("There are more. Go on with: --before {next}"));
        }
        Ok(Exit::Success)
    }
}

fn table(page: &AuditPage) -> String {
    if page.entries.is_empty() {
        return "No entry matches.".into();
    }
    let row = |entry: &AuditEntry| {
        [
            entry.sequence.to_string(),
            time::show(entry.at),
            entry.actor.clone(),
            entry.action.clone(),
            cut(&entry.describe_subject(), SUBJECT_WIDTH),
            cut(&entry.describe(), DETAIL_WIDTH),
        ]
    };
    let header = ["ENTRY", "AT", "ACTOR", "ACTION", "SUBJECT", "DETAIL"];
    output::table(header, page.entries.iter().map(row))
}

fn cut(text: &str, width: usize) -> String {
    match text.chars().nth(width) {
        Some(_) => text.chars().take(width - 1).chain(['…']).collect(),
        None => text.into(),
    }
}
