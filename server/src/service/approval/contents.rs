//! Whether every device could install a release.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use policyseal_shared::manifest::Manifest;
use policyseal_shared::trust::{Release, VerifiedRelease};
use policyseal_shared::tuf::Document;
use policyseal_shared::{Digest, Os, limits};
use rayon::prelude::*;

use crate::service::problem::{Problem, Reply};
use crate::signing::NextRelease;
use crate::store::{Db, blobs};

pub fn check_systems(release: &Release) -> Reply<()> {
    let bundles = &release.bundles;
    if bundles.is_empty()
        || bundles
            .values()
            .any(|systems| systems.len() != Os::ALL.len())
    {
        return Err(Problem::invalid(
            "each group needs a bundle for each of the three systems",
        ));
    }
    Ok(())
}

/// Every manifest must be installable, and every file here at its stated length. Drops from
/// `uploaded` what the release does not name. Returns the blobs that it adds to those of `last`.
pub async fn check_files(
    db: Db<'_>,
    next: &NextRelease,
    last: Option<&VerifiedRelease>,
    uploaded: &mut BTreeMap<Digest, Bytes>,
) -> Reply<BTreeSet<Digest>> {
    let absent =
        |digest| Problem::invalid(format!("the upload lacks {digest}, or its length is wrong"));
    let not_uploaded = |digest: &Digest| !uploaded.contains_key(digest);
    let lengths = &next.manifest_lengths;
    let is_unchecked = |digest: &Digest| {
        last.and_then(|last| last.manifest_length(*digest)) != lengths.get(digest).copied()
    };
    let manifests: BTreeSet<_> = lengths.keys().copied().filter(is_unchecked).collect();
    let stored = blobs::get(
        db,
        &Vec::from_iter(manifests.iter().copied().filter(not_uploaded)),
    )
    .await?;

    let files_of = |&digest: &Digest| {
        let bytes = uploaded.get(&digest).or(stored.get(&digest));
        let bytes = bytes.filter(|bytes| bytes.len() as u64 <= limits::MANIFEST_BYTES);
        let bytes = bytes.filter(|bytes| lengths.get(&digest) == Some(&(bytes.len() as u64)));
        let bytes = bytes.ok_or_else(|| absent(digest))?;
        // A manifest travels inside other JSON, which would not keep white space around it.
        if Document::parse(bytes).map_err(Problem::rejected)?.as_ref() != bytes {
            return Err(Problem::invalid("a manifest has white space around it"));
        }
        let manifest = Manifest::parse(bytes).map_err(Problem::rejected)?;
        Ok(BTreeSet::from_iter(
            manifest
                .files()
                .values()
                .map(|file| (file.sha256, file.length)),
        ))
    };
    let union = |mut all: BTreeSet<_>, more| {
        all.extend(more);
        Ok(all)
    };
    let files = tokio::task::block_in_place(|| {
        manifests
            .par_iter()
            .map(files_of)
            .try_reduce(BTreeSet::new, union)
    })?;

    let digests: BTreeSet<_> = files.iter().map(|&(digest, _)| digest).collect();
    let stored = blobs::sizes(
        db,
        &Vec::from_iter(digests.iter().copied().filter(not_uploaded)),
    )
    .await?;
    for (digest, length) in files {
        let found = uploaded.get(&digest).map(|bytes| bytes.len() as u64);
        if found.or(stored.get(&digest).copied()) != Some(length) {
            return Err(absent(digest));
        }
    }
    let named = &digests | &manifests;
    uploaded.retain(|digest, _| named.contains(digest));
    Ok(named)
}
