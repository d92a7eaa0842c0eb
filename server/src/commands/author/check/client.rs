//! `check --client`: loads each distinct bundle in the real client.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::env;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use indicatif::ProgressBar;
use policyseal_shared::clients::claude_code::merge::Value as Tree;
use policyseal_shared::clients::claude_code::{ClaudeCode, MCP_SERVERS, SETTINGS};
use policyseal_shared::{BundlePath, Group, Os, refuse};
use rayon::prelude::*;
use serde_json::{Value, json};

use crate::bundles::Bundles;
use crate::checks::loaded::{compare_servers, compare_settings, report_refusal};
use crate::compile::report::Audience;
use crate::compile::{Finding, Json, Policy, Report};
use crate::sandbox::claude_code::loaded::{Loaded, Startup, load_policy};

/// The findings that say that the client does not read a key.
const KEY_CODES: [&str; 3] = ["unknown-key", "misspelt-key", "misplaced-key"];

pub fn check_policy(policy: &Policy, program: &Path) -> Result<Report> {
    let start = |settings: &Value, servers: Option<&Value>| {
        load_policy(&env::current_exe()?, program, settings, servers)
    };
    // Otherwise a program that never starts would be reported as a fault of the policy.
    if let Startup::Refused(message) = start(&json!({}), None)? {
        refuse!(
            "{} does not start even with an empty policy; pass --client the native Claude Code program. {message}",
            program.display()
        );
    }
    let static_report = policy.check();
    let Ok(bundles) = policy.build() else {
        return Ok(static_report);
    };
    let unknown = static_report
        .findings
        .iter()
        .filter(|entry| KEY_CODES.contains(&entry.code));
    let unknown_keys: BTreeSet<_> = unknown.map(|entry| entry.at.as_str()).collect();

    let audiences = group_by_documents(&bundles)?;
    let progress = ProgressBar::new(audiences.len() as u64);
    let results = audiences.par_iter().filter_map(|audience| {
        let (group, os) = audience.first()?;
        let result = check_bundle(policy, group, *os, &unknown_keys, &start);
        progress.inc(1);
        Some(result.map(|result| (result, audience)))
    });
    let results: Result<Vec<_>> = results.collect();
    progress.finish_and_clear();

    let (mut findings, mut is_read) = (Vec::new(), HashMap::new());
    for (result, audience) in results? {
        findings.extend(
            result
                .findings
                .into_iter()
                .map(|it| (it, Some(audience.clone()))),
        );
        is_read.extend(result.probed_keys);
    }
    let mut report = policy.check_with(findings);
    report.findings.retain_mut(|entry| {
        match is_read
            .get(entry.at.as_str())
            .filter(|_| KEY_CODES.contains(&entry.code))
        {
            Some(true) if entry.code == "unknown-key" => return false,
            // `publish` runs no client, so the error stands until it has an exception.
            Some(true) => {
                entry.effect = "This client does read the key, so add the exception.".into()
            }
            Some(false) if entry.code == "unknown-key" => {
                entry.effect =
                    "This client accepts any value for it, so it most likely ignores it.".into();
            }
            _ => {}
        }
        true
    });
    Ok(report)
}

/// Groups the bundles whose settings and MCP servers are the same, byte for byte.
fn group_by_documents(bundles: &Bundles) -> Result<Vec<Audience>> {
    let paths = [
        BundlePath::new(&ClaudeCode, SETTINGS)?,
        BundlePath::new(&ClaudeCode, MCP_SERVERS)?,
    ];
    let (mut digests_by_manifest, mut audiences) = (HashMap::new(), BTreeMap::<_, Audience>::new());
    for (group, row) in bundles.table.iter() {
        for (&os, manifest_digest) in row {
            let digests = digests_by_manifest
                .entry(manifest_digest)
                .or_insert_with(|| {
                    let manifest = bundles.manifest(group, os);
                    paths
                        .each_ref()
                        .map(|path| Some(manifest.as_ref()?.files().get(path)?.sha256))
                });
            audiences
                .entry(*digests)
                .or_default()
                .insert((group.clone(), os));
        }
    }
    audiences.remove(&[None, None]);
    Ok(audiences.into_values().collect())
}

#[derive(Default)]
struct BundleResult<'a> {
    findings: Vec<Finding>,
    /// Whether the client reads each of the keys that the catalogue lacks.
    probed_keys: Vec<(&'a str, bool)>,
}

fn check_bundle<'a>(
    policy: &Policy,
    group: &Group,
    os: Os,
    unknown_keys: &BTreeSet<&'a str>,
    start: &impl Fn(&Value, Option<&Value>) -> Result<Startup>,
) -> Result<BundleResult<'a>> {
    let settings = policy.settings(group, os)?.map(remove_device_requirements);
    let servers = policy.document(MCP_SERVERS, group, os)?;
    let document = settings.as_ref().map_or_else(|| json!({}), Json::to_json);
    let mut result = BundleResult::default();
    match start(&document, servers.as_ref().map(Json::to_json).as_ref())? {
        Startup::Refused(message) => result
            .findings
            .push(report_refusal(settings.as_ref(), &message)),
        Startup::Loaded(loaded) => {
            result
                .findings
                .extend(settings.iter().flat_map(|it| compare_settings(it, &loaded)));
            result
                .findings
                .extend(servers.iter().flat_map(|it| compare_servers(it, &loaded)));
            result.probed_keys = probe_keys(document, &loaded, unknown_keys, start)?;
        }
    }
    Ok(result)
}

/// The client passes most unknown keys through, so loading a key does not show that it reads it.
/// It reads the key if it also rejects a value of the wrong type.
fn probe_keys<'a>(
    mut document: Value,
    loaded: &Loaded,
    keys: &BTreeSet<&'a str>,
    start: &impl Fn(&Value, Option<&Value>) -> Result<Startup>,
) -> Result<Vec<(&'a str, bool)>> {
    let invalid = json!([[null]]);
    let mut probed = Vec::new();
    for key in keys {
        let pointer = format!("/{}", key.replace('.', "/"));
        let value = document.pointer_mut(&pointer);
        if let Some(value) = value.filter(|value| loaded.settings.pointer(&pointer) == Some(value))
        {
            *value = invalid.clone();
            probed.push((*key, pointer));
        }
    }
    if probed.is_empty() {
        return Ok(Vec::new());
    }
    let Startup::Loaded(reloaded) = start(&document, None)? else {
        return Ok(Vec::new());
    };
    let is_rejected = |pointer: &str| reloaded.settings.pointer(pointer) != Some(&invalid);
    Ok(probed
        .into_iter()
        .map(|(key, pointer)| (key, is_rejected(&pointer)))
        .collect())
}

/// Removes the valid settings that need what a device has and the sandbox lacks: a sign-in, a
/// cloud provider, a nested sandbox or a helper program.
fn remove_device_requirements(mut settings: Json) -> Json {
    for path in [
        &["enforceAnthropicSignIn"][..],
        &["sandbox", "failIfUnavailable"],
    ] {
        if settings.at(path).and_then(Json::as_bool) == Some(true) {
            settings.remove(path);
        }
    }
    settings.remove(&["policyHelper"]);
    if let Tree::Object(members) = &mut settings.value
        && let Some(providers) = Arc::make_mut(members).get_mut("allowedProviders")
        && let Tree::Array(items) = &mut providers.value
        && !items.is_empty()
    {
        Arc::make_mut(items).push(Json::new(&json!("anthropic"), &providers.origin));
    }
    settings
}
