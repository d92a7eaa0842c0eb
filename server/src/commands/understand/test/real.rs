//! Runs each distinct policy, and its cases, through the real client.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use policyseal_shared::clients::Client as _;
use policyseal_shared::clients::claude_code::rules::Decision;
use policyseal_shared::clients::claude_code::{ClaudeCode, INSTRUCTIONS, MCP_SERVERS, SETTINGS};
use policyseal_shared::exit::Refusal;
use policyseal_shared::{Group, Os};
use rayon::prelude::*;
use serde_json::Value;
use tempfile::TempDir;

use super::cases::Case;
use super::report::{Started, Tested};
use crate::bundles::Bundles;
use crate::compile::Policy;
use crate::sandbox::claude_code::{Client, Outcome, Setup, stand_in_server};
use crate::sandbox::open_to;

pub fn run(policy: &Policy, program: &Path, tests: &mut [Tested]) -> Result<Vec<Started>> {
    let bundles = policy.build()?;
    let manifest = |group: &Group| bundles.table.get(group)?.get(&Os::Linux);
    let mut alike = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
    for group in policy.groups() {
        alike.entry(manifest(group)).or_default().0.push(group);
    }
    for test in tests.iter_mut().filter(|test| test.case.os == Os::Linux) {
        alike
            .entry(manifest(&test.case.group))
            .or_default()
            .1
            .push(test);
    }

    let progress = ProgressBar::new(alike.len() as u64);
    let runs = alike.into_par_iter().map(|(_, (groups, mut tests))| {
        let first = *groups.first().context("a test names no group")?;
        let trial = Trial::new(&bundles, first, program)?;
        let started = trial.run(first, &mut tests)?;
        progress.inc(1);
        Ok(groups.into_iter().map(move |group| Started {
            group: group.clone(),
            ..started.clone()
        }))
    });
    let runs: Result<Vec<_>> = runs.collect();
    progress.finish_and_clear();
    let mut groups: Vec<_> = runs?.into_iter().flatten().collect();
    groups.sort_by(|a, b| a.group.cmp(&b.group));
    Ok(groups)
}

/// One bundle, laid out as on a device.
struct Trial<'a> {
    program: &'a Path,
    managed: PathBuf,
    set_aside: Vec<String>,
    _folder: TempDir,
}

impl<'a> Trial<'a> {
    fn new(bundles: &Bundles, group: &Group, program: &'a Path) -> Result<Self> {
        let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
        let managed = folder.path().join(ClaudeCode.name());
        fs::create_dir(&managed)?;
        bundles.write(group, Os::Linux, folder.path())?;
        for entry in walkdir::WalkDir::new(&managed)
            .into_iter()
            .filter_entry(|entry| entry.file_type().is_dir())
        {
            open_to(entry?.path(), 0o755)?;
        }
        let mut set_aside = Vec::new();
        rewrite(&managed.join(SETTINGS), |settings| {
            set_aside = fit_to_sandbox(settings)
        })?;
        rewrite(&managed.join(MCP_SERVERS), |document| {
            let servers = document
                .get_mut("mcpServers")
                .and_then(Value::as_object_mut);
            for (name, server) in servers.into_iter().flatten() {
                *server = stand_in_server(name);
            }
        })?;
        Ok(Self {
            program,
            managed,
            set_aside,
            _folder: folder,
        })
    }

    fn run(&self, group: &Group, tests: &mut [&mut Tested]) -> Result<Started> {
        let cases: Vec<_> = tests.iter().map(|test| test.case).collect();
        let mut client = unless_refused(self.start(None, &cases))?;
        let text = fs::read_to_string(self.managed.join(INSTRUCTIONS)).ok();
        let instructions = text.map(|text| {
            client
                .as_ref()
                .is_ok_and(|client| arrives(&text, client.context()))
        });
        let lost =
            (instructions == Some(false)).then(|| "CLAUDE.md did not reach the model".into());
        let started = Started {
            group: group.clone(),
            started: client.is_ok(),
            instructions,
            failure: client.as_ref().err().cloned().or(lost),
            set_aside: self.set_aside.clone(),
        };

        tests.sort_by_key(|test| test.case.mode);
        let mut mode = None;
        for test in tests {
            let case = test.case;
            if started.started && (mode != case.mode || client.is_err()) {
                mode = case.mode;
                client = unless_refused(self.start(Some(case), &cases))?;
            }
            let mut observed = observe(&mut client, case)?;
            // An earlier call may have left a file in the way, so a failure is tried again alone.
            if observed.0 != case.expect && started.started {
                client = unless_refused(self.start(Some(case), &cases))?;
                observed = observe(&mut client, case)?;
            }
            test.observed = Some(observed);
        }
        Ok(started)
    }

    /// Starts a client in the mode of `case`, with the MCP tools of all `cases`.
    fn start(&self, case: Option<&Case>, cases: &[&Case]) -> Result<Client> {
        let mode = case
            .and_then(|case| case.mode)
            .map(|mode| format!("--permission-mode={mode}"));
        let setup = Setup::new(&env::current_exe()?, self.program, &self.managed)?;
        setup
            .serving(cases.iter().map(|case| &case.call))
            .create_directories(cases.iter().map(|case| &case.call))?
            .arguments(mode.as_deref())
            .start()
    }
}

fn observe(client: &mut Result<Client, String>, case: &Case) -> Result<(Decision, String)> {
    let outcome = match client {
        Ok(client) => unless_refused(client.call(&case.call))?,
        Err(_) => Err("the client did not start".into()),
    };
    Ok(match outcome {
        Ok(Outcome::Allowed) => (Decision::Allow, "it ran the tool".into()),
        Ok(Outcome::Asked) => (Decision::Ask, "it asked for approval".into()),
        Ok(Outcome::Denied) => (Decision::Deny, "it refused the call".into()),
        Ok(Outcome::Unavailable) => (Decision::Deny, "it offers no such tool".into()),
        Ok(Outcome::Undecided(why)) | Err(why) => (Decision::Unknown, why),
    })
}

/// A client that stops fails a test, while any other error ends the run.
fn unless_refused<T>(result: Result<T>) -> Result<Result<T, String>> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(error) => error.downcast().map(|Refusal(why)| Err(why)),
    }
}

fn rewrite(path: &Path, change: impl FnOnce(&mut Value)) -> Result<()> {
    if path.exists() {
        let before: Value = serde_json::from_slice(&fs::read(path)?)?;
        let mut after = before.clone();
        change(&mut after);
        if after != before {
            fs::write(path, after.to_string())?;
        }
    }
    Ok(())
}

/// Removes, and names, what would keep the client from the mock API and the stand-in servers.
fn fit_to_sandbox(settings: &mut Value) -> Vec<String> {
    let mut removed = Vec::new();
    for parent in ["", "env", "sandbox"] {
        let object = if parent.is_empty() {
            Some(&mut *settings)
        } else {
            settings.get_mut(parent)
        };
        let Some(object) = object.and_then(Value::as_object_mut) else {
            continue;
        };
        object.retain(|key, value| {
            let is_unfit = match (parent, key.as_str()) {
                ("", "allowedProviders" | "apiKeyHelper")
                | ("sandbox", "failIfUnavailable")
                | ("env", "ANTHROPIC_BASE_URL") => true,
                ("", "allowedMcpServers") => value
                    .as_array()
                    .into_iter()
                    .flatten()
                    .any(|server| server.get("serverName").is_none()),
                ("", key) => key.starts_with("forceLogin"),
                ("env", key) => {
                    key.to_uppercase().ends_with("_PROXY")
                        || PROVIDERS
                            .iter()
                            .any(|name| key.strip_prefix("CLAUDE_CODE_USE_") == Some(name))
                }
                _ => false,
            };
            if is_unfit {
                removed.push(format!("{parent}.{key}").trim_start_matches('.').to_owned());
            }
            !is_unfit
        });
    }
    removed
}

const PROVIDERS: [&str; 5] = ["ANTHROPIC_AWS", "BEDROCK", "FOUNDRY", "MANTLE", "VERTEX"];

/// Whether every line is in `context`, but for the front matter and comments that the client drops.
fn arrives(instructions: &str, context: &str) -> bool {
    let front = instructions
        .strip_prefix("---\n")
        .and_then(|rest| rest.split_once("\n---"));
    let mut pieces = front.map_or(instructions, |(_, body)| body).split("<!--");
    let first = pieces.next();
    let kept = first
        .into_iter()
        .chain(pieces.filter_map(|piece| Some(piece.split_once("-->")?.1)));
    kept.flat_map(str::lines)
        .all(|line| context.contains(line.trim()))
}
