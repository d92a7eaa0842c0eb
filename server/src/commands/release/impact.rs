//! What new bundles would do to the fleet as it is. `diff`, `publish` and `approve` all show it.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use policyseal_shared::clients::Client;
use policyseal_shared::clients::claude_code::{ClaudeCode, SETTINGS};
use policyseal_shared::manifest::Manifest;
use policyseal_shared::text::count;
use policyseal_shared::{BundlePath, Digest, Os};
use rayon::prelude::*;
use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::admin::Session;
use crate::api::{self, Kind};
use crate::bundles::Bundles;
use crate::output;

/// The devices on which the client would refuse to start, by what they last reported.
#[derive(Default, Serialize)]
pub struct Stopped {
    devices: usize,
    /// One device can have several.
    reasons: BTreeMap<String, usize>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Requirements {
    required_minimum_version: Value,
    required_maximum_version: Value,
    sandbox: Value,
}

impl Stopped {
    pub fn by(new: &Bundles, session: &Session) -> Result<Self> {
        let in_use = session.list_manifests_in_use(new);
        let required = |manifest| (manifest, Requirements::of(manifest, new));
        let required: HashMap<_, _> = in_use.into_par_iter().map(required).collect();
        let mut stopped = Self::default();
        if required.values().all(Option::is_none) {
            return Ok(stopped);
        }
        for kind in session.remote.get::<Vec<Kind>>(api::TRAITS)? {
            let manifest = new.table.get(&kind.group).and_then(|it| it.get(&kind.os));
            let required = manifest.and_then(|manifest| required.get(manifest)?.as_ref());
            let reasons = required.map(|it| it.unmet_by(&kind)).unwrap_or_default();
            stopped.devices += if reasons.is_empty() { 0 } else { kind.devices };
            for reason in reasons {
                *stopped.reasons.entry(reason).or_default() += kind.devices;
            }
        }
        Ok(stopped)
    }

    /// Says nothing if there are none.
    pub fn warn(&self, session: &Session) {
        if self.devices > 0 {
            let line = |(reason, &devices)| format!("\n  {}: {reason}", count(devices, "device"));
            output::warn(&format!(
                "this policy would stop Claude Code from starting on {} of {}{}",
                self.devices,
                count(session.devices.values().sum(), "device"),
                String::from_iter(self.reasons.iter().map(line)),
            ));
        }
    }
}

impl Requirements {
    /// None if the bundle cannot stop a client.
    fn of(manifest: Digest, bundles: &Bundles) -> Option<Self> {
        let manifest = Manifest::parse(bundles.blobs.get(&manifest)?).ok()?;
        let settings = manifest
            .files()
            .get(&BundlePath::new(&ClaudeCode, SETTINGS).ok()?)?;
        let found: Self = serde_json::from_slice(bundles.blobs.get(&settings.sha256)?).ok()?;
        (found.range() != [None, None] || found.needs_sandbox()).then_some(found)
    }

    fn range(&self) -> [Option<Version>; 2] {
        let bounds = [
            &self.required_minimum_version,
            &self.required_maximum_version,
        ];
        bounds.map(|bound| bound.as_str()?.parse().ok())
    }

    fn needs_sandbox(&self) -> bool {
        let is_on = |key| self.sandbox.get(key) == Some(&Value::Bool(true));
        is_on("enabled") && is_on("failIfUnavailable")
    }

    fn sandbox_applies_to(&self, os: Os) -> bool {
        let platforms = self
            .sandbox
            .get("enabledPlatforms")
            .and_then(Value::as_array);
        platforms.is_none_or(|platforms| platforms.iter().any(|it| it == os.name()))
    }

    fn unmet_by(&self, kind: &Kind) -> Vec<String> {
        let installed = kind
            .traits
            .clients
            .get(ClaudeCode.name())
            .into_iter()
            .flatten();
        let installed = Vec::from_iter(installed.filter_map(|it| Version::parse(it).ok()));
        let [lowest, highest] = self.range();
        let too_old = lowest.filter(|lowest| installed.iter().any(|it| it < lowest));
        let too_new = highest.filter(|highest| installed.iter().any(|it| it > highest));
        let lacks_sandbox = self.needs_sandbox()
            && self.sandbox_applies_to(kind.os)
            && kind.traits.lacks.contains("sandbox");
        let reasons = [
            too_old.map(|it| format!("a client older than requiredMinimumVersion, {it}")),
            too_new.map(|it| format!("a client newer than requiredMaximumVersion, {it}")),
            lacks_sandbox.then(|| {
                format!(
                    "no sandbox on {}, which sandbox.failIfUnavailable requires",
                    kind.os
                )
            }),
        ];
        reasons.into_iter().flatten().collect()
    }
}
