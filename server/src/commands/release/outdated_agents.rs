//! The enrolled devices whose agent predates a client that a release has files for.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

use anyhow::Result;
use policyseal_shared::clients::Client;
use policyseal_shared::manifest::Manifest;
use policyseal_shared::text::{count, printable};
use policyseal_shared::{Digest, Group, Os};
use rayon::prelude::*;
use semver::Version;

use crate::admin::Session;
use crate::api::{self, DevicePage, DeviceQuery, Kind};
use crate::bundles::Bundles;
use crate::compile::clients::PRIMARY;

/// How many host names are listed for one agent version, and how many requests fetch them in all.
const HOSTNAME_LIMIT: usize = 20;
const REQUEST_LIMIT: usize = 20;

/// By the agent version that the devices last reported.
pub struct OutdatedAgents(BTreeMap<String, OutdatedVersion>);

#[derive(Default)]
struct OutdatedVersion {
    device_count: usize,
    /// Each unknown client's title, and the first agent version that knows it.
    unknown_clients: BTreeMap<&'static str, Version>,
    audiences: BTreeSet<(Group, Os)>,
    hostnames: Vec<String>,
}

impl OutdatedAgents {
    /// `None` if every enrolled device can install all of its bundle in `new`.
    pub fn find(new: &Bundles, session: &Session) -> Result<Option<Self>> {
        let clients_by_manifest: HashMap<_, _> = (session.list_manifests_in_use(new))
            .into_par_iter()
            .map(|manifest| (manifest, list_optional_clients(manifest, new)))
            .collect();
        if clients_by_manifest.values().all(Vec::is_empty) {
            return Ok(None);
        }
        let mut versions = BTreeMap::<_, OutdatedVersion>::new();
        for kind in session.remote.get::<Vec<Kind>>(api::TRAITS)? {
            let manifest = new.table.get(&kind.group).and_then(|it| it.get(&kind.os));
            let clients = manifest.and_then(|manifest| clients_by_manifest.get(manifest));
            let Some((clients, agent_version)) = clients.zip(kind.traits.agent_version) else {
                continue;
            };
            let unknown_clients = list_unknown_clients(clients, &agent_version);
            if !unknown_clients.is_empty() {
                let outdated = versions.entry(agent_version).or_default();
                outdated.device_count += kind.devices;
                outdated.unknown_clients.extend(unknown_clients);
                outdated.audiences.insert((kind.group, kind.os));
            }
        }
        let mut agents = Self(versions);
        agents.fetch_hostnames(session)?;
        Ok((!agents.0.is_empty()).then_some(agents))
    }

    fn fetch_hostnames(&mut self, session: &Session) -> Result<()> {
        let mut request_count = 0;
        for (agent_version, outdated) in &mut self.0 {
            for (group, os) in &outdated.audiences {
                let limit = HOSTNAME_LIMIT.saturating_sub(outdated.hostnames.len());
                if limit == 0 || request_count == REQUEST_LIMIT {
                    break;
                }
                request_count += 1;
                let query = DeviceQuery {
                    group: Some(group.clone()),
                    os: Some(*os),
                    agent_version: Some(agent_version.clone()),
                    limit: Some(limit),
                    ..DeviceQuery::default()
                };
                let query = serde_urlencoded::to_string(query)?;
                let page: DevicePage = session.remote.get(&format!("{}?{query}", api::DEVICES))?;
                let hostnames = page.devices.into_iter().map(|device| device.hostname);
                outdated.hostnames.extend(hostnames);
            }
        }
        Ok(())
    }
}

impl fmt::Display for OutdatedAgents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let device_count = self.0.values().map(|it| it.device_count).sum();
        write!(
            f,
            "the agent on {} is too old to install all of this release",
            count(device_count, "device")
        )?;
        for (agent_version, outdated) in &self.0 {
            let clients = outdated.unknown_clients.iter();
            let clients = clients.map(|(title, version)| format!("{title} (from agent {version})"));
            let mut line = format!(
                "agent {agent_version} does not know {}: {}",
                Vec::from_iter(clients).join(" or "),
                outdated.hostnames.join(", ")
            );
            if outdated.device_count > outdated.hostnames.len() {
                line += &format!(
                    " ({} in all, which `policyseal devices --agent-version {agent_version}` lists)",
                    outdated.device_count
                );
            }
            write!(f, "\n  {}", printable(&line))?;
        }
        Ok(())
    }
}

/// Every agent knows the primary client, so a policy for it alone needs no request.
fn list_optional_clients(manifest: Digest, bundles: &Bundles) -> Vec<&'static dyn Client> {
    let manifest = bundles.blobs.get(&manifest).map(|it| Manifest::parse(it));
    let clients = manifest.iter().flatten().flat_map(Manifest::clients);
    Vec::from_iter(clients.filter(|client| client.name() != PRIMARY.client().name()))
}

/// A pre-release counts as its release. A version that does not parse is not known to be too old.
fn list_unknown_clients(
    clients: &[&'static dyn Client],
    agent_version: &str,
) -> Vec<(&'static str, Version)> {
    let Ok(agent) = Version::parse(agent_version) else {
        return Vec::new();
    };
    let unknown_clients = clients.iter().filter_map(|client| {
        let first @ [major, minor, patch] = client.first_agent_version();
        ([agent.major, agent.minor, agent.patch] < first)
            .then(|| (client.title(), Version::new(major, minor, patch)))
    });
    unknown_clients.collect()
}
