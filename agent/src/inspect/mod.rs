//! Whether an installed policy is in force. Whether it is intact is the installer's question.
//!
//! Each client's module decides. This one only lets it look at the machine.

mod homes;
mod probe;
mod registry;
mod rights;

use std::collections::BTreeSet;

use policyseal_shared::clients::host::{Findings, Host, Signed};
use policyseal_shared::trust::Verified;
use policyseal_shared::verdict::Finding;
use policyseal_shared::{BundlePath, Digest, limits};

pub use probe::Probe;
pub use rights::users_can_change;

use crate::machine::Machine;
use crate::state::{Cache, State};

/// Runs in every `verify` and `sync`, with or without privilege. The same machine gives the same
/// findings in the same order, since a device reports only when they change.
pub fn findings(machine: &Machine, bundle: &Verified) -> Vec<Finding> {
    let (probe, manifest) = (Probe::new(machine), bundle.manifest());
    let contents = |path: &BundlePath, digest| {
        let live = format!(
            "{}/{}",
            path.client().managed_dir(machine.os()),
            path.relative()
        );
        let live = probe
            .read(&live, limits::SETTINGS_BYTES)
            .filter(|bytes| Digest::of(bytes) == digest);
        live.or_else(|| Cache::open(State::peek(machine).ok()?.as_ref(), bundle).read(digest))
    };
    let mut all = Vec::new();
    for client in manifest.clients() {
        let mut findings = Findings::new(&probe, bundle.exceptions());
        findings.check_parents(client.managed_dir(machine.os()));
        client.find_obstacles(
            &Signed {
                client,
                manifest,
                contents: &contents,
            },
            &mut findings,
        );
        all.extend(findings.finish().into_iter().map(|it| it.about(client)));
    }
    all.sort_by_key(|finding| finding.verdict);
    // Clients share the folders above their own.
    let mut told = BTreeSet::new();
    all.retain(|finding| told.insert((finding.code.clone(), finding.path.clone())));
    all
}
