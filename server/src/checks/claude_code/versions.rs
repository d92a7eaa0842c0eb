//! The range of clients that a policy admits, against the keys that it uses.

use policyseal_shared::clients::claude_code::catalogue::{self, Loosens};
use semver::Version;

use super::Policy;
use crate::compile::{Finding, Severity};

const MINIMUM: &str = "requiredMinimumVersion";
const MAXIMUM: &str = "requiredMaximumVersion";

/// The major and minor version of the clients that the catalogue describes.
const SERIES: (u64, u64) = (2, 1);

/// Clients older than this are rare enough that a policy need not think of them unasked.
const RECENT: Version = Version::new(2, 1, 200);

pub fn parse(text: &str) -> Option<Version> {
    Version::parse(text.trim().trim_start_matches('v')).ok()
}

pub fn check(policy: &Policy, findings: &mut Vec<Finding>) {
    let [minimum, maximum] = [MINIMUM, MAXIMUM].map(|path| parse(policy.text(path)?));
    findings.extend(check_range(policy, minimum.as_ref(), maximum.as_ref()));
    let keys = catalogue::settings()
        .iter()
        .filter(|(path, _)| path != MINIMUM && path != MAXIMUM);
    for (path, key) in keys {
        let Some((since, value)) = key
            .since
            .as_ref()
            .and_then(|since| Some((since, policy.get(path)?)))
        else {
            continue;
        };
        let is_older = |bound: &&Version| *bound < since;
        // An old client that misses a convenience does no harm.
        let floor = minimum.as_ref().filter(|_| key.loosens.is_some());
        let is_recent_lock = key.loosens == Some(Loosens::Off) && *since >= RECENT;
        let (bound, state) = match (maximum.as_ref().filter(is_older), floor.filter(is_older)) {
            (Some(version), _) => (MAXIMUM, version.to_string()),
            (None, Some(version)) => (MINIMUM, version.to_string()),
            (None, None) if is_recent_lock && minimum.is_none() => (MINIMUM, "not set".into()),
            (None, None) => continue,
        };
        let message = format!("`{path}` needs client {since}, and `{bound}` is {state}.");
        let finding = Finding::warning("newer-key", &value.origin.key(), message)
            .effect("Older clients start, and ignore it.");
        findings.push(
            finding
                .fix(format!("Set `{bound}` to {since} or later."))
                .at(path),
        );
    }
}

fn check_range(
    policy: &Policy,
    minimum: Option<&Version>,
    maximum: Option<&Version>,
) -> Option<Finding> {
    let first_to_read_it = catalogue::key(&[MAXIMUM])?.since.as_ref()?;
    let lock_out = |path: &str, problem: String| {
        let finding = Finding::error(
            "lock-out",
            &policy.get(path)?.origin,
            format!("`{path}` {problem}."),
        );
        Some(
            finding
                .effect("The client refuses to start.")
                .fix("Correct the version.")
                .at(path),
        )
    };
    match (minimum, maximum) {
        (Some(min), Some(max)) if min > max => {
            lock_out(MINIMUM, format!("is {min}, above `{MAXIMUM}`, {max}"))
        }
        (_, Some(max)) if max < first_to_read_it => {
            let problem = format!("is {max}, and every client that reads the key is newer");
            let mut finding = lock_out(MAXIMUM, problem)?;
            // Clients just before that one still run, and may be what the organisation has.
            if (max.major, max.minor) == (first_to_read_it.major, first_to_read_it.minor)
                && max.patch >= 100
            {
                finding.severity = Severity::Warning;
            }
            Some(finding)
        }
        (Some(min), _) if min.major > SERIES.0 + 1 => lock_out(
            MINIMUM,
            format!("is {min}, far beyond any client that exists"),
        ),
        (Some(min), _) if (min.major, min.minor) > SERIES => {
            let message = format!(
                "`{MINIMUM}` is {min}, and the newest clients that policyseal knows are {}.{}.x.",
                SERIES.0, SERIES.1
            );
            let finding =
                Finding::warning("unknown-version", &policy.get(MINIMUM)?.origin, message)
                    .effect("Every older client refuses to start.");
            Some(
                finding
                    .fix("Make sure that devices have this version.")
                    .at(MINIMUM),
            )
        }
        _ => None,
    }
}
