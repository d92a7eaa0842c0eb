//! Metrics and webhooks.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use url::{Host, Url};

/// GET, in the OpenMetrics text format.
pub const METRICS: &str = "/metrics";
/// GET every [`WebhookRecord`]. POST a [`NewWebhook`], for a [`CreatedWebhook`]. DELETE `/ID`.
/// POST `/ID` to have a test message sent.
pub const WEBHOOKS: &str = "/v1/webhooks";

/// What a webhook can be told of.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Topic {
    /// A rollout has halted by itself
    Halt,
    /// A device's policy was changed, or is no longer in force
    Drift,
    /// The root or the release will expire within 60 days
    Expiry,
}

/// Where messages go. Its path may be a secret, so only its origin is ever shown.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Endpoint(Url);

#[derive(Serialize, Deserialize)]
pub struct NewWebhook {
    pub url: Endpoint,
    pub events: BTreeSet<Topic>,
}

#[derive(Serialize, Deserialize)]
pub struct CreatedWebhook {
    pub secret: String,
    #[serde(flatten)]
    pub record: WebhookRecord,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct WebhookRecord {
    pub id: String,
    pub origin: String,
    pub events: BTreeSet<Topic>,
    pub created: Timestamp,
    pub created_by: String,
    /// Messages that it has yet to take.
    pub waiting: u64,
    pub last_delivered: Option<Timestamp>,
    /// Why the last try failed, if it did.
    pub failure: Option<String>,
    /// Its messages wait until an admin confirms it.
    #[serde(default)]
    pub suspended: bool,
}

impl Endpoint {
    pub fn url(&self) -> &Url {
        &self.0
    }

    pub fn origin(&self) -> String {
        self.0.origin().ascii_serialization()
    }

    pub fn is_loopback(&self) -> bool {
        self.0.host().is_some_and(|host| match host {
            Host::Domain(name) => name == "localhost",
            Host::Ipv4(address) => address.is_loopback(),
            Host::Ipv6(address) => address.is_loopback(),
        })
    }
}

impl FromStr for Endpoint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > 2048 {
            return Err("the webhook's URL is past the limit of 2,048 characters".into());
        }
        let malformed =
            |error| format!("the webhook's URL is not one ({error}); write https://HOST/PATH");
        let endpoint = Self(Url::parse(text).map_err(malformed)?);
        match endpoint.0.scheme() {
            "https" => Ok(endpoint),
            "http" if endpoint.is_loopback() => Ok(endpoint),
            _ => Err("messages name devices and their faults, so a webhook must use HTTPS unless it is on loopback".into()),
        }
    }
}

impl TryFrom<String> for Endpoint {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Endpoint> for String {
    fn from(endpoint: Endpoint) -> Self {
        endpoint.0.into()
    }
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
