//! From a verified bundle to files in force: inventory, plan, apply.
//!
//! `sync`, `--dry-run`, `verify` and the service's repairs all start from the same [`Plan`].

mod apply;
mod claim;
mod describe;
mod evidence;
mod inventory;
mod plan;
mod run;
mod threads;

use std::io;

use policyseal_shared::clients;
use policyseal_shared::trust::Verified;

pub use apply::{Done, Installer};
use claim::{Claim, Claims};
pub use describe::{changes, findings};
pub use evidence::Unrepaired;
use inventory::Inventory;
pub use inventory::Memo;
pub use plan::Plan;

use crate::machine::Machine;
use crate::state::Ledger;

/// What it would take to have `wanted` installed, or with `None` no policy at all. A client that
/// no release has had files for is not looked at.
pub fn plan(
    machine: &Machine,
    wanted: Option<&Verified>,
    ledger: &Ledger,
    memos: &mut Vec<Memo>,
) -> io::Result<Vec<Plan>> {
    memos.resize_with(clients::ALL.len(), Memo::default);
    let mut plans = Vec::new();
    for (&client, memo) in clients::ALL.iter().zip(memos) {
        let claims = Claims {
            client,
            wanted: Claim::new(client, wanted.map(Verified::manifest)),
            installed: Claim::new(client, ledger.installed()),
            pending: ledger
                .pending()
                .map(|manifest| Claim::new(client, Some(manifest)))
                .collect(),
            abandoned: ledger.get_abandoned_files(),
        };
        if claims.all().any(|claim| !claim.files.is_empty()) {
            plans.push(Plan::new(
                &claims,
                &Inventory::take(machine, &claims, memo)?,
            ));
        }
    }
    Ok(plans)
}
