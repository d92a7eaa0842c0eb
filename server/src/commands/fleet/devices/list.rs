use std::path::PathBuf;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use policyseal_shared::exit::Exit;
use policyseal_shared::{Group, Os};

use super::inventory;
use crate::admin::Remote;
use crate::api::{self, DevicePage, DeviceQuery, DeviceRecord, FindingCodes, Standing};
use crate::commands::fleet::with_query;
use crate::commands::listing::Listing;
use crate::commands::when;
use crate::{output, time};

#[derive(clap::Args)]
pub struct List {
    /// Only those in this group
    #[arg(long)]
    group: Option<Group>,
    /// Only those on linux, macos or windows
    #[arg(long)]
    os: Option<Os>,
    /// Only those with this verdict
    #[arg(long, value_enum, ignore_case = true)]
    verdict: Option<Standing>,
    /// Only those that hold this release
    #[arg(long, value_name = "N")]
    release: Option<u64>,
    /// Only those with a warning of this code, such as remote-settings
    #[arg(long, value_name = "CODE")]
    warning: Option<String>,
    /// Only those with any warning
    #[arg(long)]
    warnings: bool,
    /// Only those that run this version of the agent
    #[arg(long, value_name = "VERSION", conflicts_with = "at")]
    agent_version: Option<String>,
    /// Only those with this text in their host name, serial number or group, or another column
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// Only those that have not checked in for this long, such as 12h or 30d
    #[arg(long, value_name = "DURATION", value_parser = time::parse_duration)]
    unseen: Option<SignedDuration>,
    /// Only those that report trouble with a release
    #[arg(long)]
    failing: bool,
    /// Only those with the serial number of an earlier device that is still enrolled
    #[arg(long)]
    review: bool,
    /// Revoked and aged-out devices too
    #[arg(long)]
    all: bool,
    /// As they stood at the end of this day in UTC, such as 2027-03-31, or at an RFC 3339 time
    #[arg(long, value_name = "DATE", value_parser = when::past, conflicts_with_all = ["unseen", "failing", "review"])]
    at: Option<Timestamp>,
    /// Reconcile with an MDM's export by serial number, and list the machines that are missing
    #[arg(long, value_name = "FILE.csv", conflicts_with_all = [
        "group", "os", "verdict", "release", "search", "unseen", "failing", "review", "all", "after",
        "warning", "warnings", "agent_version",
    ])]
    inventory: Option<PathBuf>,
    /// The heading of the inventory's serial numbers, if it is not a usual one
    #[arg(long, value_name = "HEADING", requires = "inventory")]
    serial_column: Option<String>,
    /// Go on from where a list with --limit ended
    #[arg(long, value_name = "NEXT", value_parser = cursor)]
    after: Option<String>,
    #[command(flatten)]
    listing: Listing,
}

impl List {
    pub fn run(self, remote: &Remote) -> Result<Exit> {
        let query = DeviceQuery {
            at: self.at,
            group: self.group,
            os: self.os,
            verdict: self.verdict,
            release: self.release,
            warning: self.warning,
            warnings: self.warnings,
            agent_version: self.agent_version,
            search: self.search,
            seen_before: self
                .unseen
                .map(|unseen| time::now().checked_sub(unseen).unwrap_or_default()),
            failing: self.failing,
            review: self.review,
            all: self.all || self.inventory.is_some(),
            after: self.after,
            limit: None,
        };
        if let Some(file) = self.inventory {
            let machines = inventory::read(&file, self.serial_column.as_deref())?;
            let devices = fetch(remote, query, usize::MAX)?.devices;
            return inventory::show(machines, devices, self.listing);
        }
        let is_filtered = query != DeviceQuery::default();
        let page = fetch(remote, query, self.listing.limit())?;
        let text = |page: &DevicePage| match &page.devices[..] {
            [] if is_filtered => "No device matches.".into(),
            [] => "No devices yet. Make a token for them with: policyseal token create".into(),
            devices => table(devices),
        };
        self.listing.show(&page, &page.devices, text)?;
        if let Some(next) = page.next.filter(|_| !self.listing.is_json()) {
            output::note(format_args!(
                "There are more. Go on with: --after {}",
                next.escape_debug()
            ));
        }
        Ok(Exit::Success)
    }
}

fn fetch(remote: &Remote, mut query: DeviceQuery, limit: usize) -> Result<DevicePage> {
    let mut devices = Vec::new();
    loop {
        query.limit = Some(limit - devices.len());
        let page: DevicePage = remote.get(&with_query(api::DEVICES, &query)?)?;
        devices.extend(page.devices);
        if page.next.is_none() || devices.len() >= limit {
            return Ok(DevicePage { devices, ..page });
        }
        query.after = page.next;
    }
}

pub fn table(devices: &[DeviceRecord]) -> String {
    let row = |device: &DeviceRecord| {
        let note = match (&device.failure, device.replaces) {
            (Some(_), _) => "failing".into(),
            (None, Some(earlier)) => format!("replaces {earlier:.12}"),
            (None, None) => String::new(),
        };
        [
            device.id.to_string(),
            device.hostname.clone(),
            device.os.to_string(),
            device.group.to_string(),
            device.release.map_or("-".into(), |it| it.to_string()),
            describe_verdict(device.verdict, &device.causes),
            time::show(device.last_seen),
            device.warnings.to_string(),
            note,
        ]
    };
    let header = [
        "ID",
        "HOSTNAME",
        "OS",
        "GROUP",
        "RELEASE",
        "VERDICT",
        "LAST SEEN",
        "WARNINGS",
        "",
    ];
    output::table(header, devices.iter().map(row))
}

/// "shadowed (profile)". `causes` do not explain `silent`, and `unmanaged` needs no explanation.
fn describe_verdict(verdict: Standing, causes: &FindingCodes) -> String {
    match causes.is_empty() || matches!(verdict, Standing::Silent | Standing::Unmanaged) {
        true => verdict.to_string(),
        false => format!("{verdict} ({causes})"),
    }
}

fn cursor(text: &str) -> Result<String, &'static str> {
    match api::read_cursor(text) {
        Some(_) => Ok(text.into()),
        None => Err("expected the `next` that an earlier list ended with"),
    }
}
