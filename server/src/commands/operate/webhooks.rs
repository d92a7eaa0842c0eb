use std::io;

use anyhow::Result;
use clap::ValueEnum;
use policyseal_shared::exit::{Exit, Refusal};
use policyseal_shared::text::printable;
use serde::Serialize;

use crate::admin::Session;
use crate::admin::profile::Choice;
use crate::api::operations::{
    CreatedWebhook, Endpoint, NewWebhook, Topic, WEBHOOKS, WebhookRecord,
};
use crate::output::{self, GOOD, Output};
use crate::time;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a webhook, and print the secret of its signatures, alone. It cannot be shown again
    Add {
        /// An https:// URL, or "-" to read one that is a secret from standard input
        url: String,
        /// What to tell it of [default: all three]
        #[arg(long, value_name = "EVENT", value_delimiter = ',')]
        events: Vec<Topic>,
        #[command(flatten)]
        output: Output,
    },
    /// List the webhooks, and how their deliveries are going
    List {
        #[command(flatten)]
        output: Output,
    },
    /// Have the server send a webhook one message now
    Test(Chosen),
    /// Remove a webhook, with the messages that wait for it
    Remove(Chosen),
}

#[derive(clap::Args)]
pub struct Chosen {
    /// The webhook's id, from `webhooks list`
    #[arg(value_parser = webhook_id)]
    id: String,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Listing {
    webhooks: Vec<WebhookRecord>,
}

impl Command {
    pub fn run(self, choice: &Choice) -> Result<Exit> {
        let Session { remote, .. } = Session::open(choice)?;
        match self {
            Self::Add {
                url,
                events,
                output,
            } => {
                let events = match events.is_empty() {
                    true => Topic::value_variants(),
                    false => &events,
                };
                let new = NewWebhook {
                    url: endpoint(url)?,
                    events: events.iter().copied().collect(),
                };
                let created: CreatedWebhook = remote.post(WEBHOOKS, &new)?;
                output::note(format_args!(
                    "Added. Give the receiver this secret, and try it with `policyseal webhooks test {}`.",
                    printable(&created.record.id),
                ));
                output.show(&created, |it| printable(&it.secret).into())?;
            }
            Self::List { output } => {
                let webhooks = remote.get(WEBHOOKS)?;
                output.show(&Listing { webhooks }, Listing::text)?;
            }
            Self::Test(Chosen { id, output }) => {
                let record: WebhookRecord = remote.post(&format!("{WEBHOOKS}/{id}"), &())?;
                let origin = printable(&record.origin);
                output.show(&record, |_| format!("{GOOD}Delivered{GOOD:#} to {origin}."))?;
            }
            Self::Remove(Chosen { id, output }) => {
                let record: WebhookRecord = remote.delete(&format!("{WEBHOOKS}/{id}"))?;
                output.show(&record, |_| format!("Removed the webhook {id}."))?;
            }
        }
        Ok(Exit::Success)
    }
}

impl Listing {
    fn text(&self) -> String {
        let row = |it: &WebhookRecord| {
            [
                it.id.clone(),
                it.origin.clone(),
                Vec::from_iter(it.events.iter().map(Topic::to_string)).join(","),
                it.waiting.to_string(),
                it.last_delivered.map_or_else(|| "-".into(), time::show),
                match it.suspended {
                    true => "suspended".into(),
                    false => it.failure.clone().unwrap_or_else(|| "-".into()),
                },
            ]
        };
        output::table(
            ["ID", "TO", "EVENTS", "WAITING", "LAST DELIVERED", "FAILURE"],
            self.webhooks.iter().map(row),
        )
    }
}

fn endpoint(mut url: String) -> Result<Endpoint> {
    if url == "-" {
        url = io::read_to_string(io::stdin())?;
    }
    let url = url.trim_start_matches('\u{feff}').trim();
    Ok(url.parse().map_err(Refusal)?)
}

fn webhook_id(text: &str) -> Result<String, &'static str> {
    match text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        true => Ok(text.to_lowercase()),
        false => Err("expected the 12 hexadecimal digits that `policyseal webhooks list` shows"),
    }
}
