//! Fetches releases and their files. Everything is reached by hash from the release in force, so a
//! key that has since been retired can vouch for nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::io::BufReader;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use policyseal_shared::manifest::{BundleTable, Manifest};
use policyseal_shared::trust::{AuditHead, Predecessor, Release};
use policyseal_shared::wire::ParcelReader;
use policyseal_shared::{Digest, Rejection, limits, refuse};
use rayon::prelude::*;
use serde::Deserialize;

use super::Session;
use crate::api::{self, ReleaseEntry};
use crate::bundles::Bundles;
use crate::diff::{Detail, Diff, Differences};
use crate::output;
use crate::signing::Charter;

/// A release, and the exact targets document that it was read from.
pub struct Past {
    pub release: Release,
    pub targets: Bytes,
}

/// About how much is fetched ahead, at most.
const AHEAD_BYTES: usize = 16 << 20;

impl Past {
    fn read(targets: Bytes) -> Result<Self> {
        let release = Release::parse_targets(&targets)?;
        Ok(Self { release, targets })
    }
}

impl Session {
    /// Releases from the newest back, fetched as they are needed.
    pub fn history(&self) -> Result<impl Iterator<Item = Result<Past>>> {
        Ok(self.chain()?.map(|link| Past::read(link?.1)))
    }

    /// Likewise, each as its number and its unread document.
    fn chain(&self) -> Result<impl Iterator<Item = Result<(u64, Bytes)>>> {
        // The server's index only says what to fetch ahead.
        let index: Vec<ReleaseEntry> = self.remote.get(api::RELEASES)?;
        let mut fetched = BTreeMap::new();
        let mut next = self.live.as_ref().map(|live| {
            let targets = &live.published().targets;
            fetched.insert(targets.digest(), Bytes::copy_from_slice(targets.as_ref()));
            Predecessor::of(live)
        });
        let (mut passed, mut length) = (0, 1);
        let mut step = move |Predecessor { number, sha256 }| -> Result<_> {
            if !fetched.contains_key(&sha256) {
                let earlier = index.iter().skip_while(|entry| entry.number >= number);
                // It grows with the distance, so a near release costs little.
                let ahead = earlier.take((passed * 2).min(AHEAD_BYTES / length));
                let wanted = ahead.map(|entry| entry.sha256);
                fetched = self.fetch(wanted.chain([sha256]).collect())?;
            }
            let targets = fetched.remove(&sha256).ok_or(Rejection::File(sha256))?;
            (passed, length) = (passed + 1, targets.len().max(1));
            Ok((predecessor_in(&targets)?, (number, targets)))
        };
        Ok(std::iter::from_fn(move || {
            Some(step(next.take()?).map(|(predecessor, link)| {
                next = predecessor;
                link
            }))
        }))
    }

    pub fn release(&self, number: u64) -> Result<Release> {
        Ok(self.past(number)?.release)
    }

    pub fn past(&self, number: u64) -> Result<Past> {
        let newest = self.published()?.release().number;
        for link in self.chain()? {
            match link? {
                (reached, targets) if reached == number => return Past::read(targets),
                (reached, _) if reached < number => break,
                _ => {}
            }
        }
        refuse!(
            "there is no release {number}; the newest is {newest}, and `policyseal releases` lists them"
        )
    }

    /// Who signed a release: the holders of its keys in the root of the time. If it has been signed
    /// again since, these are still its author and those who approved it.
    pub fn signers(&self, past: &Past) -> Result<Vec<String>> {
        let targets = match past.release.first_signed {
            Some(first) => self
                .fetch([first].into())?
                .remove(&first)
                .ok_or(Rejection::File(first))?,
            None => past.targets.clone(),
        };
        Ok(Charter::signers(&self.roots, &targets)?)
    }

    /// Refuses an audit log whose `head` does not extend the one in the release in force. Only the
    /// entries between the two are read.
    pub fn check_audit_log(&self, head: AuditHead) -> Result<()> {
        #[derive(Deserialize)]
        struct Link {
            sequence: u64,
            previous: Digest,
        }
        let Some(live) = self.live.as_ref().map(|live| live.release()) else {
            return Ok(());
        };
        let mut reached = live.audit_head;
        'pages: while reached.sequence < head.sequence {
            let query = format!("?after={}&until={}", reached.sequence, head.sequence);
            let entries: Vec<String> = self.remote.get(&format!("{}{query}", api::AUDIT_LINKS))?;
            if entries.is_empty() {
                break;
            }
            for text in entries {
                let sequence = reached.sequence.saturating_add(1);
                let link = serde_json::from_str::<Link>(&text);
                if !link.is_ok_and(|it| (it.sequence, it.previous) == (sequence, reached.hash)) {
                    break 'pages;
                }
                let hash = Digest::of(text);
                reached = AuditHead { sequence, hash };
            }
        }
        if reached != head {
            let message = format!(
                "the server's audit log does not continue the one that release {} vouches for: it breaks after entry {}",
                live.number, reached.sequence,
            );
            if !self.is_recovering() {
                refuse!(
                    "{message}. Treat the server as stolen; once it is rebuilt, `policyseal publish DIR -m MESSAGE --recover` goes on from its log as it is"
                );
            }
            output::warn(&message);
        }
        Ok(())
    }

    /// The manifests and files of `table`. Those that `have` holds are not fetched again.
    pub fn bundles(&self, table: &BundleTable, have: &Bundles) -> Result<Bundles> {
        let mut bundles = self.manifests(table, have)?;
        let files = self.obtain(files_of(&bundles.blobs)?, have)?;
        bundles.blobs.extend(files);
        Ok(bundles)
    }

    /// Likewise, without the files.
    pub fn manifests(&self, table: &BundleTable, have: &Bundles) -> Result<Bundles> {
        let manifests = table.values().flat_map(BTreeMap::values).copied().collect();
        Ok(Bundles {
            table: table.clone(),
            blobs: self.obtain(manifests, have)?,
        })
    }

    /// Fetches only the files that the diff reads, and that `new` lacks.
    pub fn diff(&self, differences: &Differences, detail: Detail, new: &Bundles) -> Result<Diff> {
        let fetched = Bundles {
            blobs: self.obtain(differences.files_to_read(detail), new)?,
            ..Bundles::default()
        };
        let diff = differences.explain(detail, [&fetched, new]);
        Ok(diff.with_devices(&self.devices))
    }

    fn obtain(&self, wanted: BTreeSet<Digest>, have: &Bundles) -> Result<BTreeMap<Digest, Bytes>> {
        let lacking = wanted
            .iter()
            .filter(|digest| !have.blobs.contains_key(digest));
        let mut found = self.fetch(lacking.copied().collect())?;
        found.extend(
            wanted
                .iter()
                .filter_map(|digest| Some((*digest, have.blobs.get(digest)?.clone()))),
        );
        Ok(found)
    }

    /// Blobs by hash, each checked against it.
    pub fn fetch(&self, mut wanted: BTreeSet<Digest>) -> Result<BTreeMap<Digest, Bytes>> {
        let mut found = BTreeMap::new();
        let failed = || format!("cannot fetch files from {}", self.remote.url());
        while let Some(&first) = wanted.first() {
            let lacking = wanted.len();
            let some = Vec::from_iter(wanted.iter().take(limits::BUNDLE_FILES));
            let reply =
                BufReader::with_capacity(1 << 16, self.remote.post_for_stream(api::BLOBS, &some)?);
            let ((), mut parcel) = ParcelReader::open(reply).with_context(failed)?;
            let mut next =
                || parcel.next_blob(|digest| wanted.remove(digest).then_some(limits::BUNDLE_BYTES));
            while let Some((digest, contents)) = next().with_context(failed)? {
                found.insert(digest, contents.into());
            }
            if wanted.len() == lacking {
                bail!("the server has lost {first}; restore it from a backup");
            }
        }
        Ok(found)
    }
}

/// Reads nothing else, since the way to an old release passes thousands.
fn predecessor_in(targets: &[u8]) -> Result<Option<Predecessor>, Rejection> {
    #[derive(Deserialize)]
    struct Document {
        signed: Signed,
    }
    #[derive(Deserialize)]
    struct Signed {
        policyseal: Link,
    }
    #[derive(Deserialize)]
    struct Link {
        predecessor: Option<Predecessor>,
    }
    let document: Document =
        serde_json::from_slice(targets).map_err(Rejection::malformed("release"))?;
    Ok(document.signed.policyseal.predecessor)
}

fn files_of(manifests: &BTreeMap<Digest, Bytes>) -> Result<BTreeSet<Digest>, Rejection> {
    let add = |mut files: BTreeSet<Digest>, bytes: &Bytes| {
        files.extend(
            Manifest::parse(bytes)?
                .files()
                .values()
                .map(|file| file.sha256),
        );
        Ok(files)
    };
    let parts = manifests
        .par_iter()
        .map(|(_, bytes)| bytes)
        .try_fold(BTreeSet::new, add);
    parts.try_reduce(BTreeSet::new, |some, others| Ok(&some | &others))
}
