//! What outranks Codex's system files, or keeps it from starting.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::{Codex, DEFAULTS, LEGACY_LIMITS, MANAGED_CONFIG, REQUIREMENTS, adds_up};
use crate::Os;
use crate::clients::Client;
use crate::clients::claude_code::is_blocking_event;
use crate::clients::host::{self, Findings, Signed, items};

const PREFERENCES: &str = "/Library/Managed Preferences";
const PLIST: &str = "com.openai.codex.plist";

/// The two kinds of document that bind users, as one source has them. One that it lacks is null.
#[derive(Default)]
struct Source {
    requirements: Value,
    config: Value,
}

pub fn find_obstacles(signed: &Signed, findings: &mut Findings) {
    let os = findings.host.os();
    // On Windows, the client looks for the managed config in each user's own folder.
    let has_config = os != Os::Windows;
    let ours = Source {
        requirements: signed.document(REQUIREMENTS),
        config: match has_config {
            true => signed.document(MANAGED_CONFIG),
            false => Value::Null,
        },
    };
    // Codex names its events as Claude Code does.
    findings.check_hooks(ours.requirements.get("hooks"), is_blocking_event);

    let files = [REQUIREMENTS, DEFAULTS].into_iter();
    let files = files.chain(has_config.then_some(MANAGED_CONFIG));
    for file in files.filter(|file| !signed.ships(file)) {
        let path = format!("{}/{file}", Codex.managed_dir(os));
        let bytes = match file {
            DEFAULTS => findings.read_weaker_source(&path),
            _ => findings.read_source(&path),
        };
        let Some(bytes) = bytes else {
            continue;
        };
        let theirs = host::read_toml(&bytes);
        // The other two are weaker than anything that binds users.
        if file == MANAGED_CONFIG || theirs.is_err() {
            let theirs = theirs.map(|config| Source {
                config,
                ..Source::default()
            });
            ours.compare(theirs, &path, findings);
        }
    }

    if os == Os::Macos {
        let users = findings.host.list(PREFERENCES).into_iter();
        let users = users.filter(|name| !name.ends_with(".plist"));
        let paths = users.map(|user| format!("{PREFERENCES}/{user}/{PLIST}"));
        for path in paths.chain([format!("{PREFERENCES}/{PLIST}")]) {
            if let Some(bytes) = findings.read_source(&path) {
                ours.compare(Source::of_profile(&bytes), &path, findings);
            }
        }
    }
}

impl Source {
    fn of_profile(bytes: &[u8]) -> Result<Self, String> {
        let profile = host::read_plist(bytes)?;
        let document = |key: &str| match profile.get(key).and_then(Value::as_str) {
            Some(text) => {
                let bytes = STANDARD.decode(text.trim());
                host::read_toml(&bytes.map_err(|_| format!("{key} is not base64"))?)
            }
            None => Ok(Value::Null),
        };
        Ok(Self {
            requirements: document("requirements_toml_base64")?,
            config: document("config_toml_base64")?,
        })
    }

    fn compare(&self, stronger: Result<Self, String>, path: &str, findings: &mut Findings) {
        let stronger = match stronger {
            Ok(stronger) if stronger.requirements.is_null() && stronger.config.is_null() => return,
            Ok(stronger) => stronger,
            Err(problem) => {
                let message = format!(
                    "Codex cannot parse this ({problem}), and so does not start; have whoever writes it repair or remove it"
                );
                return findings.shadowed("broken-source", path, message);
            }
        };
        let implied = LEGACY_LIMITS
            .into_iter()
            .filter_map(|(key, limit)| Some((limit, json!([stronger.config.get(key)?]))));
        let mut overridden = BTreeSet::new();
        for (ours, theirs) in [
            (&self.requirements, &stronger.requirements),
            (&self.requirements, &implied.collect()),
            (&self.config, &stronger.config),
        ] {
            if ours.is_object() && theirs.is_object() {
                collect_overridden(ours, theirs, &mut Vec::new(), &mut overridden);
            }
        }
        if overridden.is_empty() {
            let message = "Codex ranks this above the signed files; it overrides nothing in them today, but may in the next release, so move its content into the policy";
            return findings.warn("second-source", path, message);
        }
        findings.shadow_unless_all_accepted("stronger-source", path, &overridden, |names| {
            format!("Codex ranks this above the signed files, and it overrides {names}; remove it, or make it agree with the policy")
        });
    }
}

fn collect_overridden<'a>(
    ours: &Value,
    theirs: &'a Value,
    keys: &mut Vec<&'a str>,
    overridden: &mut BTreeSet<String>,
) {
    if let (Value::Object(ours), Value::Object(theirs)) = (ours, theirs) {
        let is_allowlist = matches!(keys[..], ["mcp_servers" | "allowed_permission_profiles"]);
        for (key, theirs) in theirs {
            keys.push(key);
            match ours.get(key) {
                Some(ours) => collect_overridden(ours, theirs, keys, overridden),
                None if is_allowlist && *theirs != false => drop(overridden.insert(keys.join("."))),
                None => {}
            }
            keys.pop();
        }
        return;
    }
    let is_allowlist = keys.last().is_some_and(|key| key.starts_with("allowed_"));
    let is_allowed = |item| items(Some(ours)).contains(item);
    let narrows = is_allowlist && items(Some(theirs)).iter().all(is_allowed);
    if ours != theirs && !narrows && !(ours.is_array() && adds_up(keys)) {
        overridden.insert(keys.join("."));
    }
}
