//! Which of a device's problems count against a release. These rules are pure.
//!
//! A release is blamed for an install that fails, and for a kind of problem that first appears in
//! the device's first report on it. Problems that the device had before, or that appear after it has
//! reported the release without them, have another cause.

use std::collections::BTreeSet;

use policyseal_shared::Digest;
use policyseal_shared::verdict::Verdict;
use policyseal_shared::wire::{Failure, Status};

use crate::store::devices::Attribution;

const MAX_MESSAGE_CHARS: usize = 500;
const MAX_PATH_CHARS: usize = 300;

/// The live release, as it concerns one device.
#[derive(Clone, Copy, Debug)]
pub struct Offer {
    pub release: u64,
    pub fallback: Option<u64>,
    /// Whether the device is assigned the release, and not the fallback.
    pub is_assigned: bool,
    /// Whether the release changes the device's policy.
    pub is_affected: bool,
    /// The release of the last bundle that this replica sent to the device, if it has sent one.
    pub last_sent: Option<u64>,
}

/// What a device's reports so far have established.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Assessment {
    pub held_release: Option<u64>,
    /// The release that is blamed, and the message.
    pub failure: Option<(u64, String)>,
    pub attribution: Attribution,
}

impl Offer {
    /// Whether `number` is the live release, or one that it replaces: aborted, or never at 100%.
    fn is_unsettled(&self, number: u64) -> bool {
        number == self.release || is_replaced(number, self.release, self.fallback)
    }
}

/// Whether the release `number` came between `release` and its `fallback`.
pub fn is_replaced(number: u64, release: u64, fallback: Option<u64>) -> bool {
    number < release && fallback.is_some_and(|fallback| fallback < number)
}

/// The assessment of a device after it reports `status`.
pub fn assess_status(previous: &Assessment, status: &Status, offer: &Offer) -> Assessment {
    let refusal = status.failure.as_ref();
    let refused_release = refusal.map(|it| get_refused_release(it, status, previous, offer));
    let mut attribution = Attribution::new(status, refused_release.unwrap_or(0));

    // Blame carries over to a replacement, or a fix that fixes nothing would pass on these devices.
    let blamed_release = previous.failure.as_ref().map(|&(release, _)| release);
    let blamed_release = blamed_release.filter(|&it| offer.is_unsettled(it));
    let baseline = match blamed_release {
        Some(_) => &previous.attribution.preexisting,
        None => &previous.attribution.problems,
    };
    let new_problems = &attribution.problems - baseline;
    // A newly enrolled device has no earlier state to compare with.
    let is_first_report =
        previous.held_release.is_some() && previous.held_release != status.release;
    let can_fail_live_release =
        offer.is_affected && (offer.is_assigned || blamed_release == Some(offer.release));
    let suspect_release = status.release.filter(|&held| {
        offer.is_unsettled(held)
            && (held != offer.release || can_fail_live_release)
            && (is_first_report || blamed_release.is_some())
    });
    // Files that could not be repaired before the release cannot be replaced by it either.
    let is_stuck =
        status.release == Some(offer.release) && attribution.problems.contains(&Verdict::Drifted);
    let was_stuck = is_stuck && baseline.contains(&Verdict::Drifted);
    let is_refusal_counted = refused_release == Some(offer.release)
        && offer.is_affected
        && offer.is_assigned
        && !was_stuck;

    let failed_release = match is_refusal_counted {
        true => Some(offer.release),
        false => suspect_release.filter(|_| !new_problems.is_empty()),
    };
    if failed_release.is_some() {
        attribution.preexisting = match suspect_release {
            Some(_) => baseline.clone(),
            None => attribution.problems.clone(),
        };
        if is_stuck && !was_stuck {
            attribution.preexisting.remove(&Verdict::Drifted);
        }
        // An unfinished first install can hide a shadow that no release caused.
        if previous.held_release.is_none() {
            attribution.preexisting.insert(Verdict::Shadowed);
        }
    }
    let refusal = refusal.filter(|_| is_refusal_counted);
    Assessment {
        held_release: status.release,
        failure: failed_release.map(|it| (it, describe_failure(status, refusal, &new_problems))),
        attribution,
    }
}

/// A 0.1.0 agent does not say which release it refused, and its report can arrive after the next
/// release is published.
fn get_refused_release(
    failure: &Failure,
    status: &Status,
    previous: &Assessment,
    offer: &Offer,
) -> u64 {
    let is_installed = |sent| status.release == Some(sent) && status.verdict > Verdict::Drifted;
    // A bundle below the device's floor shows that another replica has sent a newer one since.
    let is_outstanding =
        |&sent: &u64| sent == offer.release || (!is_installed(sent) && Some(sent) >= status.floor);
    let repeated = previous.attribution.refusal;
    let repeated = repeated.filter(|it| it.message_digest == Digest::of(&failure.message));
    (failure.release)
        .or(offer.last_sent.filter(is_outstanding))
        .or(repeated.map(|refusal| refusal.release))
        .unwrap_or(offer.release)
}

/// "PATH: why" for a `refusal`, and otherwise "VERDICT: PATH: why" for the worst of `new_problems`.
fn describe_failure(
    status: &Status,
    refusal: Option<&Failure>,
    new_problems: &BTreeSet<Verdict>,
) -> String {
    let worst = new_problems.first().copied();
    let finding = status.findings.iter().find(|it| Some(it.verdict) == worst);
    let finding_path = finding.map(|finding| finding.path.as_str());
    let (verdict, path, message) = match refusal {
        Some(refusal) => (
            None,
            refusal.path.as_deref().or(finding_path),
            Some(&refusal.message),
        ),
        None => (worst, finding_path, finding.map(|it| &it.message)),
    };
    let truncate = |text: &str, max_chars| String::from_iter(text.chars().take(max_chars));
    let message = message.map(|message| truncate(message, MAX_MESSAGE_CHARS));
    let path = path.filter(|path| !message.as_deref().unwrap_or_default().contains(path));
    let path = path.map(|path| truncate(path, MAX_PATH_CHARS));
    let parts = [verdict.map(|it| it.to_string()), path, message];
    Vec::from_iter(parts.into_iter().flatten()).join(": ")
}

#[cfg(test)]
mod tests;
