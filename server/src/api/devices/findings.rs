//! A device's findings, reduced to codes that can be listed, counted and filtered.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use policyseal_shared::verdict::Verdict;
use policyseal_shared::wire::Status;
use policyseal_shared::{Group, Os};
use serde::{Deserialize, Serialize};

/// The warning that the server adds to a device whose reports exceed its storage quota.
pub const OVER_QUOTA: &str = "over-quota";

/// The warning that the server adds to a device that refused an update, or could not install it.
pub const UPDATE_FAILED: &str = "update-failed";

const MAX_CODES: usize = 16;
const MAX_CODE_BYTES: usize = 48;

/// Sorted and distinct. A device chooses them, so their number, length and alphabet are limited.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FindingCodes(BTreeSet<String>);

/// The enrolled devices of one group and system that have exactly these warnings.
#[derive(Serialize, Deserialize)]
pub struct WarningCount {
    pub group: Group,
    pub os: Os,
    pub codes: FindingCodes,
    pub devices: u64,
}

impl FindingCodes {
    /// Of the findings that leave a device compliant, and of a failed update.
    pub fn of_warnings(status: &Status) -> Self {
        let mut codes = Self::select(status, |verdict| verdict == Verdict::Compliant);
        codes
            .0
            .extend(status.failure.iter().map(|_| UPDATE_FAILED.into()));
        codes
    }

    /// Of the findings that keep a device from being compliant.
    pub fn of_causes(status: &Status) -> Self {
        Self::select(status, |verdict| verdict != Verdict::Compliant)
    }

    fn select(status: &Status, is_selected: impl Fn(Verdict) -> bool) -> Self {
        let findings = status.findings.iter().filter(|it| is_selected(it.verdict));
        let codes = BTreeSet::from_iter(findings.map(|it| sanitize_code(&it.code)));
        Self(codes.into_iter().take(MAX_CODES).map(Into::into).collect())
    }

    /// The inverse of [`Self::to_column`].
    pub fn from_column(text: &str) -> Self {
        Self(text.split_whitespace().map(Into::into).collect())
    }

    /// The codes, separated by spaces.
    pub fn to_column(&self) -> String {
        Vec::from_iter(self.iter()).join(" ")
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_over_quota(&self) -> bool {
        self.0.contains(OVER_QUOTA)
    }

    pub fn set_over_quota(&mut self, is_over_quota: bool) {
        match is_over_quota {
            true => self.0.insert(OVER_QUOTA.into()),
            false => self.0.remove(OVER_QUOTA),
        };
    }
}

/// Replaces a `code` that no agent sends with `other`.
fn sanitize_code(code: &str) -> &str {
    let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    let is_valid = (1..=MAX_CODE_BYTES).contains(&code.len()) && code.bytes().all(is_allowed);
    match is_valid && code != OVER_QUOTA {
        true => code,
        false => "other",
    }
}

impl fmt::Display for FindingCodes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&Vec::from_iter(self.iter()).join(", "))
    }
}

impl WarningCount {
    /// The number of devices with each code. A device counts once for each of its codes.
    pub fn sum_by_code(counts: &[Self]) -> BTreeMap<String, u64> {
        let mut totals = BTreeMap::new();
        for count in counts {
            for code in count.codes.iter() {
                *totals.entry(code.to_owned()).or_default() += count.devices;
            }
        }
        totals
    }
}
