//! The release in force, and each device's share of it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use bytes::Bytes;
use policyseal_shared::json::Format;
use policyseal_shared::manifest::Manifest;
use policyseal_shared::trust::{Assignment, Take, VerifiedRelease};
use policyseal_shared::tuf::{Document, SecretKey};
use policyseal_shared::wire::{Held, Update, parcel_blob_head, parcel_head};
use policyseal_shared::{DeviceId, Digest, Group, limits};
use tokio::sync::OnceCell;

use crate::api::{Phase, Rollout};
use crate::store::devices::Device;
use crate::store::{Db, Store, blobs};

pub struct Publication {
    pub release: VerifiedRelease,
    pub rollout: Rollout,
    /// While the rollout is frozen, the only devices that are assigned the release.
    holders: HashSet<DeviceId>,
    targets_digest: Digest,
    /// By the manifest to send and the one held. A fleet asks for the same few, all at once.
    deltas: Mutex<HashMap<(Digest, Option<Digest>), LoadedOnce>>,
    /// Groups have most files in common, so their deltas share them.
    files: Mutex<HashMap<Digest, Bytes>>,
}

type LoadedOnce = Arc<OnceCell<Arc<Delta>>>;

/// A manifest, and those of its files that another lacks.
struct Delta {
    manifest: Document,
    files: Vec<(Digest, Bytes)>,
    /// False if the device named a manifest that the server has never had.
    is_from_known: bool,
}

impl Publication {
    pub fn new(release: VerifiedRelease, rollout: Rollout, holders: HashSet<DeviceId>) -> Self {
        Self {
            targets_digest: release.published().targets.digest(),
            release,
            rollout,
            holders,
            deltas: Mutex::default(),
            files: Mutex::default(),
        }
    }

    pub fn version(&self) -> u64 {
        self.release.online_header().version
    }

    pub fn has_news_for(&self, device: &Device, held: &Held) -> bool {
        // A restored server can come to a version again, with another release.
        held.assignment != Some(self.assignment_version(Some(device)))
            || held.targets.is_some_and(|it| it != self.targets_digest)
    }

    pub fn is_behind(&self, device: &Device, held: &Held) -> bool {
        held.assignment > Some(self.assignment_version(Some(device)))
    }

    /// For `device`, or with none, for an exported bundle.
    pub fn assignment(&self, group: &Group, device: Option<&Device>) -> Assignment {
        Assignment {
            format: Format,
            organisation: self.release.roots().fingerprint(),
            device: device.map(|device| device.id),
            group: group.clone(),
            release: self.release.release().number,
            take: self.take(group, device.map(|device| device.id)),
            version: self.assignment_version(device),
            expires: self.release.online_header().expires,
        }
    }

    /// An exported bundle is beyond recall, so it takes a release only once every device does.
    pub fn take(&self, group: &Group, device: Option<DeviceId>) -> Take {
        match device {
            Some(id) if !self.rollout.is_frozen() || self.holders.contains(&id) => {
                self.rollout.take(group, self.rollout.is_within_cutoff(id))
            }
            None if self.rollout.state == Phase::Complete => Take::Release,
            _ => Take::Fallback,
        }
    }

    fn assignment_version(&self, device: Option<&Device>) -> u64 {
        self.version()
            .max(device.map_or(0, |device| device.assigned_version))
    }

    /// The parcel that takes a device from what it holds to its assignment, and the release that
    /// its bundle comes from.
    pub async fn update(
        &self,
        device: &Device,
        held: &Held,
        online: &SecretKey,
        store: &Store,
    ) -> Result<(u64, Vec<Bytes>)> {
        let assignment = self.assignment(&device.group, Some(device));
        let (number, manifest) =
            self.release
                .release()
                .bundle(&device.group, device.os, assignment.take)?;
        let delta = match held.manifest == Some(manifest) {
            true => None,
            false => Some(self.delta(manifest, held.manifest, store).await?),
        };
        let published = self.release.published();
        let update = Update {
            roots: self.release.roots().after(held.root).to_vec(),
            timestamp: published.timestamp.clone(),
            snapshot: published.snapshot.clone(),
            targets: (held.targets != Some(self.targets_digest)).then(|| published.targets.clone()),
            assignment: assignment.sign(online)?,
            manifest: delta.as_ref().map(|delta| delta.manifest.clone()),
        };
        let files = delta.as_ref().map_or(&[][..], |delta| &delta.files);
        let head = Bytes::from(parcel_head(&update, files.len()));
        let files = files.iter().cloned().flat_map(framed);
        Ok((number, [head].into_iter().chain(files).collect()))
    }

    async fn delta(&self, to: Digest, from: Option<Digest>, store: &Store) -> Result<Arc<Delta>> {
        let cell = lock(&self.deltas).entry((to, from)).or_default().clone();
        let delta = cell
            .get_or_try_init(|| self.load_delta(to, from, store))
            .await;
        // Otherwise one device could fill the memory with hashes of its own invention.
        if !delta.as_ref().is_ok_and(|delta| delta.is_from_known) {
            lock(&self.deltas).remove(&(to, from));
        }
        delta.cloned()
    }

    async fn load_delta(
        &self,
        to: Digest,
        from: Option<Digest>,
        store: &Store,
    ) -> Result<Arc<Delta>> {
        let db = &mut *store.read().await?;
        let manifest = Document::parse(&blobs::get_one(db, to).await?)?;
        let held = match from {
            Some(from) => stored_manifest(db, from).await?.as_ref().map(contents_of),
            None => Some(BTreeSet::new()),
        };
        let is_from_known = held.is_some();
        let wanted =
            &contents_of(&self.release.manifest(manifest.as_ref())?) - &held.unwrap_or_default();

        let unloaded = |files: &HashMap<_, _>| {
            Vec::from_iter(
                wanted
                    .iter()
                    .copied()
                    .filter(|file| !files.contains_key(file)),
            )
        };
        let unloaded = unloaded(&lock(&self.files));
        let loaded = blobs::get(db, &unloaded).await?;
        let mut cache = lock(&self.files);
        cache.extend(loaded);
        let files = wanted
            .into_iter()
            .map(|file| Some((file, cache.get(&file)?.clone())));
        let files = files.collect::<Option<_>>();
        Ok(Arc::new(Delta {
            manifest,
            files: files.context("the database has lost a file; restore it from a backup")?,
            is_from_known,
        }))
    }
}

/// One file of a parcel.
pub fn framed((digest, contents): (Digest, Bytes)) -> [Bytes; 2] {
    [parcel_blob_head(digest, contents.len()).into(), contents]
}

async fn stored_manifest(db: Db<'_>, digest: Digest) -> Result<Option<Manifest>> {
    let size = blobs::sizes(db, &[digest]).await?.remove(&digest);
    if size.is_none_or(|size| size > limits::MANIFEST_BYTES) {
        return Ok(None);
    }
    Ok(Manifest::parse(&blobs::get_one(db, digest).await?).ok())
}

fn contents_of(manifest: &Manifest) -> BTreeSet<Digest> {
    manifest.files().values().map(|file| file.sha256).collect()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
