//! What a signer is shown. It is worked out on this machine, from the very bytes to be signed.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, IsTerminal};

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use policyseal_shared::exit::Refusal;
use policyseal_shared::manifest::BundleTable;
use policyseal_shared::text::printable;
use policyseal_shared::trust::{Exception, Release};
use policyseal_shared::tuf::PublicKey;
use policyseal_shared::{Digest, refuse};

use super::Session;
use crate::api::OpenProposal;
use crate::baseline::{ABORTED_RELEASE_LIMIT, Baseline, Comparison};
use crate::bundles::Bundles;
use crate::diff::{Detail, Diff, Differences};
use crate::output::{self, DOUBTFUL, STRONG};
use crate::signing::{NextRelease, Proposal, Step};
use crate::time;

/// Asks at a terminal, unless `yes` has answered already.
pub fn confirm(yes: bool, question: &str) -> Result<()> {
    if yes || !is_interactive() {
        return Ok(());
    }
    output::note(format_args!("{question} [y/N]"));
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    if !matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
        refuse!("nothing was signed");
    }
    Ok(())
}

pub fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// A public key on one line, as `keys add` takes it.
pub fn public_text(key: &PublicKey) -> String {
    BASE64.encode(key.export().unwrap_or_default())
}

impl Session {
    /// Believes a proposal from the server only if a keyholder wrote it and it follows what is in force.
    pub fn verify_proposal(&self, open: &OpenProposal) -> Result<(Proposal, Step)> {
        let parsed = Proposal::parse(&self.roots, &open.upload, time::now());
        let proposal = parsed.map_err(Refusal::from)?;
        let step = proposal.step(self.live.as_ref()).map_err(Refusal::from)?;
        if proposal.id() != open.id {
            refuse!("the server passes off one proposal as another; treat it as stolen");
        }
        let number = proposal
            .release
            .as_ref()
            .map_or(0, |next| next.release.number);
        let (highest, _) = self.highest_seen();
        if self.is_recovering() && step != Step::Disown && number <= highest {
            refuse!(
                "this profile has seen release {highest}, so devices would refuse release {number}; propose it again with --recover --after {highest}"
            );
        }
        Ok((proposal, step))
    }

    /// The distinct manifests of `new` for the groups that have devices.
    pub fn list_manifests_in_use(&self, new: &Bundles) -> BTreeSet<Digest> {
        let rows = self.devices.keys().filter_map(|group| new.table.get(group));
        rows.flat_map(BTreeMap::values).copied().collect()
    }

    /// What devices are assigned now.
    fn get_baseline(&self) -> Baseline {
        let live = self.live.as_ref().zip(self.rollout.as_ref());
        live.map_or_default(|(live, rollout)| Baseline::new(live.release(), rollout.state))
    }

    /// What `new` would change for the devices.
    pub fn compare_with_baseline(
        &self,
        new: &Bundles,
        exceptions: &[Exception],
    ) -> Result<Comparison> {
        self.compare_by(new, exceptions, |table| {
            let differences = Differences::between(&self.manifests(table, new)?, new);
            self.diff(&differences, Detail::Full, new)
        })
    }

    /// Likewise, for a caller that makes each diff itself.
    pub fn compare_by(
        &self,
        new: &Bundles,
        exceptions: &[Exception],
        diff_from: impl FnMut(&BundleTable) -> Result<Diff>,
    ) -> Result<Comparison> {
        let entries = self.aborted_releases.iter().take(ABORTED_RELEASE_LIMIT);
        let documents = self.fetch(entries.map(|entry| entry.sha256).collect())?;
        let aborted_releases = documents.values().map(|it| Release::parse_targets(it));
        let mut aborted_releases = aborted_releases.collect::<Result<Vec<_>, _>>()?;
        aborted_releases.sort_by_key(|release| Reverse(release.number));
        self.get_baseline()
            .compare(&new.table, exceptions, &aborted_releases, diff_from)
    }
}

/// What a proposal's root changes, if it has one.
pub fn root_text(proposal: &Proposal) -> Option<String> {
    proposal.root.as_ref()?;
    let after = &proposal.after;
    let mut lines = after.changes_from(&proposal.before);
    if lines.is_empty() {
        lines.push("The same keys and server as before.".into());
    }
    let heading = format!(
        "Root {}, until {}",
        after.version,
        time::show(after.expires)
    );
    Some(block(&heading, lines))
}

pub fn release_text(proposal: &Proposal, next: &NextRelease, step: Step) -> String {
    let release = &next.release;
    let again = if step == Step::Keep { " as it is" } else { "" };
    let until = time::show(next.header.expires);
    let heading = format!("Release {}{again}, until {until}", release.number);

    let mut lines = vec![format!(
        "By {} at {}",
        release.author,
        time::show(release.created)
    )];
    lines.extend(release.message.lines().map(|line| format!("> {line}")));
    lines.extend(release.commit.iter().map(|it| format!("From commit {it}")));
    lines.extend(
        release
            .rollback_to
            .map(|it| format!("Said to be the content of release {it}")),
    );
    lines.extend(
        release
            .exceptions
            .iter()
            .map(|it| format!("Exception for {} at {}: {}", it.code, it.at, it.reason)),
    );
    lines.push(release.describe_tests());
    lines.push(match &release.fallback {
        Some(fallback) => format!("An operator can fall back to release {}", fallback.number),
        None => "No fallback".into(),
    });
    let signers = proposal.after.release.signers(&next.envelope);
    if !signers.is_empty() {
        lines.push(format!("Signed so far by {}", signers.join(", ")));
    }

    let (text, after) = (
        block(&heading, lines),
        release.predecessor.map_or(0, |it| it.number),
    );
    match step {
        Step::Keep | Step::Follow => text,
        Step::Jump => format!(
            "{text}{DOUBTFUL}It skips the numbers after release {after}, as after a restore.{DOUBTFUL:#}\n"
        ),
        Step::Disown => format!(
            "{text}{DOUBTFUL}It disowns every release after {after}, and lowers each device's floor.{DOUBTFUL:#}\n"
        ),
    }
}

fn block(heading: &str, lines: Vec<String>) -> String {
    let lines: String = lines
        .iter()
        .map(|line| format!("  {}\n", printable(line)))
        .collect();
    format!("{STRONG}{heading}{STRONG:#}\n{lines}")
}
