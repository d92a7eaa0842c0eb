//! What is stored about a device so that its next report can be attributed to a release, or not.

use std::collections::BTreeSet;

use policyseal_shared::Digest;
use policyseal_shared::verdict::Verdict;
use policyseal_shared::wire::Status;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Attribution {
    /// The kinds of problem in its last report: the verdicts worse than `stale` of its findings.
    pub problems: BTreeSet<Verdict>,
    /// The kinds of problem that it had before it installed its `failed_release`.
    pub preexisting: BTreeSet<Verdict>,
    pub refusal: Option<Refusal>,
}

/// An update that the device's last report said it had refused, or could not install.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub release: u64,
    pub message_digest: Digest,
}

impl Attribution {
    /// With no preexisting problem, and any failure in `status` taken to be about `release`.
    pub fn new(status: &Status, release: u64) -> Self {
        let verdicts = status.findings.iter().map(|finding| finding.verdict);
        let verdicts = verdicts.chain([status.verdict]);
        Self {
            problems: verdicts.filter(|&it| it < Verdict::Stale).collect(),
            preexisting: BTreeSet::new(),
            refusal: status.failure.as_ref().map(|failure| Refusal {
                release,
                message_digest: Digest::of(&failure.message),
            }),
        }
    }
}
