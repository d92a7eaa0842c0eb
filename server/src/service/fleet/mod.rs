//! The part of the database that devices ask about, in memory.

pub mod clock;
pub mod devices;

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::sync::{Arc, PoisonError, RwLock};

use anyhow::{Context, Result};
use jiff::Timestamp;
use policyseal_shared::trust::{RootChain, Take, VerifiedRelease};
use policyseal_shared::tuf::{Expiry, SecretKey};
use policyseal_shared::{Digest, Group};
use tokio::sync::{Mutex, watch};

use super::authority::Authority;
use super::problem::{Problem, Reply};
use super::publication::Publication;
use super::rollout::is_changed_for;
use crate::api::Rollout;
use crate::store::devices::{Device, backfill_devices, changed_since};
use crate::store::{Db, State, Store, keys, releases, rollouts};

/// A device's check-ins are written down this often, or four times in its quiet time if that is short.
const SEEN_PRECISION_SECONDS: u64 = 300;

pub struct Fleet {
    /// Sending on this wakes every waiting device.
    current: watch::Sender<Arc<Current>>,
    members: RwLock<HashMap<Digest, Arc<Member>>>,
    /// The generation that has been loaded.
    generation: Mutex<u64>,
    /// The end of the current stage's bake time, in Unix seconds, or `i64::MAX` if it has none.
    bake_end: AtomicI64,
    /// The last `bake_end` at which waiting devices were woken.
    announced_bake_end: AtomicI64,
}

/// The keys and the release in force.
pub struct Current {
    pub roots: RootChain,
    pub online: SecretKey,
    pub tls_authority: Option<Authority>,
    pub publication: Option<Publication>,
}

pub struct Member {
    device: Device,
    seen_recorded: AtomicI64,
    /// The release of the last bundle that this replica sent to it, or 0.
    last_sent_release: AtomicU64,
    /// The last end of a bake time at which its poll was answered early.
    announced_bake_end: AtomicI64,
}

impl Fleet {
    pub async fn load(store: &Store) -> Result<Self> {
        backfill_devices(store).await?;
        let mut db = store.read().await?;
        let state = State::read(&mut db).await?;
        let fleet = Self {
            current: watch::Sender::new(Current::load(&mut db, &state).await?.into()),
            members: RwLock::default(),
            generation: Mutex::new(0),
            bake_end: i64::MAX.into(),
            announced_bake_end: i64::MAX.into(),
        };
        drop(db);
        fleet.refresh(store).await?;
        Ok(fleet)
    }

    /// Loads what has changed, here or on another replica. With no change it is one small query.
    pub async fn refresh(&self, store: &Store) -> Result<()> {
        let mut generation = self.generation.lock().await;
        let mut db = store.read().await?;
        let state = State::read(&mut db).await?;
        if state.generation == *generation {
            return Ok(());
        }
        let went_back = state.generation < *generation;
        let changed = changed_since(&mut db, if went_back { 0 } else { *generation }).await?;
        let current = self.as_of(&mut db, &state).await?;
        if went_back {
            tracing::error!(
                "the database has gone back in time; an admin must run `policyseal publish DIR -m MESSAGE --recover`"
            );
        }
        let reassigned = self.admit(changed, went_back);
        if reassigned || !Arc::ptr_eq(&current, &self.current()) {
            self.current.send_replace(current);
        }
        *generation = state.generation;
        Ok(())
    }

    /// What is in force in `state`.
    pub async fn as_of(&self, db: Db<'_>, state: &State) -> Result<Arc<Current>> {
        let current = self.current();
        let loaded = (
            current.roots.version(),
            current.publication.as_ref().map(Publication::version),
        );
        if loaded == (state.root_version, state.publication_version) {
            return Ok(current);
        }
        Ok(Current::load(db, state).await?.into())
    }

    /// Returns whether any device that may be waiting has news.
    fn admit(&self, devices: Vec<Device>, replace_all: bool) -> bool {
        let mut members = self.members.write().unwrap_or_else(PoisonError::into_inner);
        if replace_all {
            members.clear();
        }
        let mut reassigned = replace_all;
        for device in devices {
            if device.aged_out {
                reassigned |= members.remove(&device.credential).is_some();
                continue;
            }
            let standing = (device.assigned_version, device.revoked);
            let previous = members.get(&device.credential);
            let last_sent = previous.and_then(|member| member.get_last_sent_release());
            let member = Member {
                seen_recorded: device.seen.as_second().into(),
                last_sent_release: last_sent.unwrap_or(0).into(),
                announced_bake_end: i64::MAX.into(),
                device,
            };
            let before = members.insert(member.credential, member.into());
            reassigned |= before.is_some_and(|old| (old.assigned_version, old.revoked) != standing);
        }
        reassigned
    }

    /// Records when the stage's bake time ends. Once `now` is past it, wakes the waiting devices, so
    /// that those in the stage are asked for a report.
    pub fn set_bake_end(&self, end: Option<Timestamp>, now: Timestamp) {
        let end = end.map_or(i64::MAX, Timestamp::as_second);
        self.bake_end.store(end, Ordering::Relaxed);
        if end < now.as_second() && self.announced_bake_end.swap(end, Ordering::Relaxed) != end {
            self.current.send_modify(|_| {});
        }
    }

    /// The end of the stage's bake time, in Unix seconds, if it has passed and `device` is in the
    /// stage and has not reported since.
    pub fn get_unconfirmed_bake_end(
        &self,
        publication: &Publication,
        device: &Device,
    ) -> Option<i64> {
        let end = self.bake_end.load(Ordering::Relaxed);
        if end == i64::MAX {
            return None;
        }
        let since_end = end.saturating_add(1)..=Timestamp::now().as_second();
        let has_reported =
            (device.reported_at).is_some_and(|at| since_end.contains(&at.as_second()));
        let is_due = !since_end.is_empty()
            && !has_reported
            && publication.take(&device.group, Some(device.id)) == Take::Release
            && is_changed_for(publication.release.release(), &device.group, device.os);
        is_due.then_some(end)
    }

    pub fn current(&self) -> Arc<Current> {
        self.current.borrow().clone()
    }

    pub fn news(&self) -> watch::Receiver<Arc<Current>> {
        self.current.subscribe()
    }

    pub fn member(&self, credential: &Digest) -> Option<Arc<Member>> {
        let members = self.members.read().unwrap_or_else(PoisonError::into_inner);
        members.get(credential).cloned()
    }
}

impl Current {
    async fn load(db: Db<'_>, state: &State) -> Result<Self> {
        let roots = keys::roots(db, state.root_version).await?;
        let online = keys::online(db, &roots).await?;
        let mut publication = None;
        if let Some(version) = state.publication_version {
            let published = releases::published(db, version).await?;
            let release = VerifiedRelease::verify(roots.clone(), published, None, Expiry::Ignored);
            let release = release.context("the database's release does not verify")?;
            let (rollout, holders) = rollouts::as_of(db, version).await?;
            publication = Some(Publication::new(release, rollout, holders));
        }
        Ok(Self {
            online: online.context("the database lacks the online key that the root lists")?,
            tls_authority: keys::tls_authority(db, &roots).await?,
            roots,
            publication,
        })
    }

    pub fn release(&self) -> Option<&VerifiedRelease> {
        self.publication
            .as_ref()
            .map(|publication| &publication.release)
    }

    pub fn rollout(&self) -> Option<&Rollout> {
        Some(&self.publication.as_ref()?.rollout)
    }

    /// The publication, for a request that needs one.
    pub fn published(&self) -> Reply<&Publication> {
        let nothing = "nothing is published yet; run `policyseal publish DIR -m MESSAGE`";
        self.publication
            .as_ref()
            .ok_or_else(|| Problem::not_found(nothing))
    }

    /// Before the first release, any group may yet come to be.
    pub fn check_group(&self, group: &Group) -> Reply<()> {
        let release = self.release().map(VerifiedRelease::release);
        let Some(release) = release.filter(|it| !it.bundles.contains_key(group)) else {
            return Ok(());
        };
        Err(Problem::not_found(format!(
            "release {} has no group {group}, only {}; to add one, name it in policyseal.toml and publish",
            release.number,
            policyseal_shared::text::first_few(release.bundles.keys(), 20),
        )))
    }

    /// Whether `device` was loaded from a later change than this. Signing for it now would give its
    /// version a content that no other replica gives it.
    pub fn lags_behind(&self, device: &Device) -> bool {
        device.assigned_under > self.publication.as_ref().map_or(0, Publication::version)
    }
}

impl Member {
    pub fn get_last_sent_release(&self) -> Option<u64> {
        Some(self.last_sent_release.load(Ordering::Relaxed)).filter(|&release| release > 0)
    }

    pub fn set_last_sent_release(&self, release: u64) {
        self.last_sent_release.store(release, Ordering::Relaxed);
    }

    /// Returns true only once for each `bake_end`, so that a device that does not report cannot turn
    /// its long polls into a busy loop.
    pub fn announce_bake_end(&self, bake_end: i64) -> bool {
        self.announced_bake_end.swap(bake_end, Ordering::Relaxed) != bake_end
    }

    /// Notes a check-in, and says whether this one is to be written down.
    pub fn checks_in(&self, now: Timestamp) -> bool {
        let (now, last) = (now.as_second(), self.seen_recorded.load(Ordering::Relaxed));
        let precision = SEEN_PRECISION_SECONDS.min(self.quiet_seconds / 4);
        let is_due = self.silent || now.abs_diff(last) >= precision;
        if is_due {
            self.seen_recorded.store(now, Ordering::Relaxed);
        }
        is_due
    }
}

impl Deref for Member {
    type Target = Device;

    fn deref(&self) -> &Device {
        &self.device
    }
}
