//! Which credentials exist, in memory, so that an unknown one costs no query of its own.
//!
//! This only filters. The database still decides what a user, an invitation or a token may do.

use std::collections::{HashMap, HashSet};
use std::sync::{PoisonError, RwLock, RwLockReadGuard};
use std::time::Duration;

use anyhow::{Result, ensure};
use policyseal_shared::Digest;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

use crate::service::{Server, promptly};
use crate::store::Store;
use crate::store::access::credentials::{
    UserCredentials, Versions, read_suspended_devices, read_token_credentials,
    read_user_credentials, read_versions,
};

/// The shortest time between two synchronisations, however many unknown credentials arrive.
const SYNC_INTERVAL: Duration = Duration::from_millis(20);

/// The kind of credential that a route takes.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum CredentialKind {
    Device,
    Token,
    Invitation,
    User,
}

pub struct Credentials {
    known: RwLock<Known>,
    /// What `known` was loaded from. Its lock admits one reload at a time.
    versions: Mutex<Versions>,
    last_sync: Mutex<Synchronisation>,
}

struct Known {
    people: UserCredentials,
    tokens: HashSet<Digest>,
    /// The value is whether the device is short-lived.
    suspended_devices: HashMap<Digest, bool>,
}

struct Synchronisation {
    started: Instant,
    /// `None` if it was cancelled.
    has_succeeded: Option<bool>,
}

impl Credentials {
    pub async fn load(store: &Store) -> Result<Self> {
        let db = &mut *store.read().await?;
        let versions = read_versions(db).await?;
        let known = Known {
            people: read_user_credentials(db).await?,
            tokens: HashSet::from_iter(read_token_credentials(db, None).await?),
            suspended_devices: read_suspended_devices(db).await?,
        };
        Ok(Self {
            known: known.into(),
            versions: versions.into(),
            last_sync: Mutex::new(Synchronisation {
                started: Instant::now(),
                has_succeeded: None,
            }),
        })
    }

    /// Loads what has changed. With no change it is one small query.
    pub async fn load_changes(&self, store: &Store) -> Result<()> {
        let mut loaded = self.versions.lock().await;
        let db = &mut *store.read().await?;
        let current = read_versions(db).await?;
        let write_known = || self.known.write().unwrap_or_else(PoisonError::into_inner);
        let is_full = current.suspensions != loaded.suspensions || current.tokens < loaded.tokens;
        if is_full {
            let suspended_devices = read_suspended_devices(db).await?;
            write_known().suspended_devices = suspended_devices;
        }
        if is_full || current.users != loaded.users {
            let people = read_user_credentials(db).await?;
            write_known().people = people;
        }
        if is_full || current.tokens != loaded.tokens {
            let tokens = read_token_credentials(db, (!is_full).then_some(loaded.tokens)).await?;
            write_known().tokens.extend(tokens);
        }
        *loaded = current;
        Ok(())
    }

    /// The credential of the user who has the console session `session`.
    pub fn find_session_owner(&self, session: &Digest) -> Option<Digest> {
        self.read_known().people.sessions.get(session).copied()
    }

    /// `None` unless the device is suspended, and otherwise whether it is short-lived.
    pub fn find_suspended_device(&self, credential: &Digest) -> Option<bool> {
        self.read_known().suspended_devices.get(credential).copied()
    }

    fn read_known(&self) -> RwLockReadGuard<'_, Known> {
        self.known.read().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Server {
    /// Whether `credential` is one of `kind`, usable or not.
    pub fn has_credential(&self, kind: CredentialKind, credential: &Digest) -> bool {
        let read_known = || self.credentials.read_known();
        match kind {
            CredentialKind::Device => self.fleet.member(credential).is_some(),
            CredentialKind::Token => read_known().tokens.contains(credential),
            CredentialKind::Invitation => read_known().people.invitations.contains(credential),
            CredentialKind::User => {
                read_known().people.users.contains(credential) || self.monitor == Some(*credential)
            }
        }
    }

    /// Returns once memory has every credential that was issued before this call, on any replica.
    /// All the callers that are waiting share one synchronisation.
    pub(super) async fn synchronise_credentials(&self) -> Result<()> {
        let called = Instant::now();
        let mut last = self.credentials.last_sync.lock().await;
        if let Some(has_succeeded) = last.has_succeeded.filter(|_| last.started > called) {
            ensure!(has_succeeded, "cannot load the credentials");
            return Ok(());
        }
        let earliest = last.started + SYNC_INTERVAL;
        if Instant::now() < earliest {
            sleep_until(earliest).await;
        }
        (last.started, last.has_succeeded) = (Instant::now(), None);
        let result = promptly(async {
            self.credentials.load_changes(&self.store).await?;
            self.fleet.refresh(&self.store).await
        });
        let result = result.await;
        last.has_succeeded = Some(result.is_ok());
        result
    }
}
