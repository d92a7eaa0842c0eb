//! The verdict. It takes no privilege and no network, and writes nothing.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use policyseal_shared::Digest;
use policyseal_shared::exit::Refusal;
use policyseal_shared::trust::Verified;
use policyseal_shared::verdict::{Finding, Verdict};

use super::Device;
use super::holdings::{Damage, Holdings, Part};
use crate::machine::Machine;
use crate::state::{Cache, RECEIPT, State};
use crate::{inspect, install};

pub struct Judgement {
    /// `None` unless the receipt is trusted.
    pub bundle: Option<Arc<Verified>>,
    /// Worst first.
    pub findings: Vec<Finding>,
}

impl Device {
    pub fn verify(&self, trust: Option<Digest>) -> Result<Judgement> {
        let machine = &self.machine;
        let dir = State::peek(machine)?;
        let quiet = dir.as_ref().and_then(State::wait_for_quiet);
        let receipt = machine.state_dir().join(RECEIPT);
        let without_bundle = |finding| {
            Ok(Judgement {
                bundle: None,
                findings: vec![finding],
            })
        };
        let untrusted = |code, message: &str| {
            without_bundle(finding(Verdict::Untrusted, code, &receipt, message))
        };

        let Holdings {
            identity,
            bundle,
            ledger,
            mut damage,
        } = match Holdings::read(machine, dir.as_ref(), None) {
            Err(newer) if newer.is::<Refusal>() => {
                return untrusted("unknown-format", &newer.to_string());
            }
            result => result?,
        };
        if let Some(Damage { why, .. }) = damage.iter().find(|damage| damage.part == Part::Receipt)
        {
            return untrusted(
                "bad-receipt",
                &format!("it does not verify ({why}); `policyseal-agent sync` restores it"),
            );
        }
        let Some(bundle) = bundle else {
            return without_bundle(no_policy(machine));
        };
        let own = bundle.roots().fingerprint();
        if let Some(trust) = trust.filter(|&trust| trust != own) {
            let message = format!(
                "the policy is from the organisation {own}, and not from {trust}; uninstall it and enrol again"
            );
            return untrusted("other-organisation", &message);
        }

        let plans = install::plan(
            machine,
            Some(&bundle),
            &ledger.unwrap_or_default(),
            &mut Vec::new(),
        )?;
        let mut findings = install::findings(machine, &plans, false);
        if !Cache::open(dir.as_ref(), &bundle).is_whole() {
            damage.push(Damage {
                part: Part::Cache,
                why: "it does not hold the signed files".into(),
            });
        }
        // Users decide how long a look at their homes takes, so no repair may wait for it.
        drop(quiet);
        let mut obstacles = beyond_files(machine, &bundle);
        // A signed hook that is missing needs a repair, and no advice about the policy.
        obstacles.retain(|obstacle| {
            let has_drifted =
                |it: &Finding| it.verdict == Verdict::Drifted && it.path == obstacle.path;
            !findings.iter().any(has_drifted)
        });
        findings.extend(obstacles);
        for Damage { part, why } in damage {
            let advice = match (part, &identity) {
                (Part::Identity, None) => "enrol again with a token",
                _ => "`policyseal-agent sync` restores it",
            };
            let path = machine.state_dir().join(part.file(Some(&bundle)));
            findings.push(finding(
                Verdict::Compliant,
                "state-damaged",
                &path,
                &format!("it is damaged ({why}); {advice}"),
            ));
        }
        if identity.is_some_and(|identity| identity.is_cloned(machine.id())) {
            let message = "this machine is a clone of an enrolled one, and gets no updates; enrol it with a token";
            findings.push(finding(
                Verdict::Compliant,
                "cloned",
                &machine.state_dir(),
                message,
            ));
        }
        findings.sort_by_key(|finding| finding.verdict);
        Ok(Judgement {
            bundle: Some(bundle),
            findings,
        })
    }
}

/// What keeps an intact policy from being current and in force.
pub fn beyond_files(machine: &Machine, bundle: &Verified) -> Vec<Finding> {
    let mut findings = inspect::findings(machine, bundle);
    for name in bundle.manifest().list_skipped_clients() {
        let message = format!(
            "the release has a policy for {name}, which policyseal-agent {} does not know and has not installed; upgrade the agent",
            env!("CARGO_PKG_VERSION")
        );
        let path = name.as_ref();
        findings.push(finding(
            Verdict::Compliant,
            "unknown-client",
            path,
            &message,
        ));
    }
    if bundle.expired(Timestamp::now()).is_some() {
        let ((name, expired), path) = (bundle.expiry(), machine.state_dir().join(RECEIPT));
        let message = format!(
            "the {name} expired at {expired}; check this machine's clock, and that it can reach the server or has a newer bundle"
        );
        findings.push(finding(Verdict::Stale, "expired", &path, &message));
    }
    findings
}

fn no_policy(machine: &Machine) -> Finding {
    let message = "no policy has been installed; run `policyseal-agent enroll`, or if this machine is enrolled, publish one";
    finding(
        Verdict::Unmanaged,
        "no-policy",
        &machine.state_dir(),
        message,
    )
}

pub fn finding(verdict: Verdict, code: &str, path: &Path, message: &str) -> Finding {
    Finding {
        code: code.into(),
        path: path.display().to_string(),
        message: message.into(),
        verdict,
    }
}
