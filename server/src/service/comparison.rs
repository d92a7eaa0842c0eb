//! Compares stored releases, reading only the files in which they differ.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use policyseal_shared::Digest;
use policyseal_shared::manifest::BundleTable;
use policyseal_shared::trust::Release;
use tokio::task::block_in_place;

use crate::baseline::{ABORTED_RELEASE_LIMIT, Baseline, Comparison};
use crate::bundles::Bundles;
use crate::diff::{Detail, Diff, Differences};
use crate::store::{Db, blobs, releases};

/// What `release` changed for the devices.
pub async fn compare_with_baseline(
    db: Db<'_>,
    release: &Release,
    detail: Detail,
) -> Result<Comparison> {
    let baseline = match releases::get_replaced(db, release.number).await? {
        Some((targets, phase)) => Baseline::new(&read_release(db, targets).await?, phase),
        None => Baseline::default(),
    };
    let mut aborted_entries = releases::list_aborted(db).await?;
    aborted_entries.retain(|entry| entry.number < release.number);
    let mut aborted_releases = Vec::new();
    for entry in aborted_entries.iter().take(ABORTED_RELEASE_LIMIT) {
        aborted_releases.push(read_release(db, entry.sha256).await?);
    }
    let mut diffs = BTreeMap::new();
    for table in baseline.list_tables() {
        let diff = compare_tables(db, table, &release.bundles, detail).await?;
        diffs.insert(table, diff);
    }
    baseline.compare(
        &release.bundles,
        &release.exceptions,
        &aborted_releases,
        |table| Ok(diffs.get(table).cloned().unwrap_or_default()),
    )
}

pub async fn compare_tables(
    db: Db<'_>,
    old_table: &BundleTable,
    new_table: &BundleTable,
    detail: Detail,
) -> Result<Diff> {
    let old = read_manifests(db, old_table).await?;
    let new = read_manifests(db, new_table).await?;
    let differences = block_in_place(|| Differences::between(&old, &new));
    let files = read_blobs(db, differences.files_to_read(detail)).await?;
    Ok(block_in_place(|| {
        differences.explain(detail, [&files, &new])
    }))
}

async fn read_release(db: Db<'_>, targets: Digest) -> Result<Release> {
    Ok(Release::parse_targets(&blobs::get_one(db, targets).await?)?)
}

async fn read_manifests(db: Db<'_>, table: &BundleTable) -> Result<Bundles> {
    let digests = table.values().flat_map(BTreeMap::values).copied().collect();
    Ok(Bundles {
        table: table.clone(),
        ..read_blobs(db, digests).await?
    })
}

async fn read_blobs(db: Db<'_>, digests: BTreeSet<Digest>) -> Result<Bundles> {
    let digests = Vec::from_iter(digests);
    let blobs = BTreeMap::from_iter(blobs::get(db, &digests).await?);
    ensure!(
        blobs.len() == digests.len(),
        "the database has lost a file of a release; restore it from a backup"
    );
    Ok(Bundles {
        blobs,
        ..Bundles::default()
    })
}
