//! The client workflow, over bytes and a time. Numbers in comments are the specification's steps.

use std::ops::Deref;
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::metadata::{SNAPSHOT_FILE, TARGETS_FILE};
use super::{Envelope, Header, MetaFile, Role, Root, Snapshot, Targets, Timestamp};
use crate::Rejection;

/// A trusted root, and the metadata accepted before, which what follows must not go behind.
///
/// Checking a document changes nothing, so one that is rejected cannot block a later one.
#[derive(Clone, Debug)]
pub struct Verifier {
    root: Arc<Root>,
    timestamp: Option<Timestamp>,
    snapshot: Option<Snapshot>,
}

/// Metadata that has passed its step. Each step takes the one before it, so none can be skipped.
#[derive(Clone, Debug)]
pub struct Accepted<T>(T);

#[derive(Clone, Copy, Debug)]
pub enum Expiry {
    At(jiff::Timestamp),
    /// For what was accepted in the past: repair must outlive any signature.
    Ignored,
}

impl Verifier {
    /// Starts from a root that the caller has its own reason to trust (5.2).
    pub fn new(root: &Envelope) -> Result<Self, Rejection> {
        Ok(Self {
            root: self_signed(root)?.into(),
            timestamp: None,
            snapshot: None,
        })
    }

    pub fn root(&self) -> &Root {
        &self.root
    }

    /// Moves on to the next root (5.3). Only the last one's expiry counts.
    pub fn update_root(&mut self, next: &Envelope) -> Result<(), Rejection> {
        self.root.check_threshold(Role::Root, next)?;
        let root = self_signed(next)?;
        let (last, offered) = (self.root.header.version, root.header.version);
        if last.checked_add(1) != Some(offered) {
            return Err(Rejection::RootOutOfOrder { last, offered });
        }
        // 5.3.11: the thief of an online key may have run its versions far ahead.
        if self.root.retires_online_key(&root) {
            (self.timestamp, self.snapshot) = (None, None);
        }
        self.root = root.into();
        Ok(())
    }

    /// Takes note of metadata that was accepted under the current root's online keys.
    pub fn remember(&mut self, timestamp: Option<Timestamp>, snapshot: Option<Snapshot>) {
        (self.timestamp, self.snapshot) = (timestamp, snapshot);
    }

    /// 5.3.10 and 5.4.
    pub fn timestamp(
        &self,
        bytes: &[u8],
        expiry: Expiry,
    ) -> Result<Accepted<Timestamp>, Rejection> {
        expiry.check("root", self.root.header.expires)?;
        let timestamp: Timestamp = self.signed(Role::Timestamp, bytes)?;
        let snapshot = listed("timestamp", &timestamp.meta, SNAPSHOT_FILE)?;
        if let Some(last) = &self.timestamp {
            Rejection::unless_onward("timestamp", last.header.version, timestamp.header.version)?;
            let last = listed("timestamp", &last.meta, SNAPSHOT_FILE)?;
            Rejection::unless_onward("snapshot", last.version, snapshot.version)?;
        }
        expiry.check("timestamp", timestamp.header.expires)?;
        Ok(Accepted(timestamp))
    }

    /// 5.5.
    pub fn snapshot(
        &self,
        timestamp: &Accepted<Timestamp>,
        bytes: &[u8],
        expiry: Expiry,
    ) -> Result<Accepted<Snapshot>, Rejection> {
        let expected = listed("timestamp", &timestamp.meta, SNAPSHOT_FILE)?;
        let snapshot: Snapshot = self.as_listed(Role::Snapshot, expected, bytes)?;
        for (file, last) in self.snapshot.iter().flat_map(|last| &last.meta) {
            let offered = listed("snapshot", &snapshot.meta, file)?;
            Rejection::unless_onward("targets", last.version, offered.version)?;
        }
        expiry.check("snapshot", snapshot.header.expires)?;
        Ok(Accepted(snapshot))
    }

    /// 5.6.
    pub fn targets(
        &self,
        snapshot: &Accepted<Snapshot>,
        bytes: &[u8],
        expiry: Expiry,
    ) -> Result<Accepted<Targets>, Rejection> {
        let expected = listed("snapshot", &snapshot.meta, TARGETS_FILE)?;
        let targets: Targets = self.as_listed(Role::Targets, expected, bytes)?;
        expiry.check("release", targets.header.expires)?;
        Ok(Accepted(targets))
    }

    /// The content of a document that enough of `role`'s keys have signed.
    pub fn signed<T: DeserializeOwned>(&self, role: Role, bytes: &[u8]) -> Result<T, Rejection> {
        self.open(role, bytes)?.0.content()
    }

    fn as_listed<T: DeserializeOwned>(
        &self,
        role: Role,
        expected: &MetaFile,
        bytes: &[u8],
    ) -> Result<T, Rejection> {
        if !expected.matches(bytes) {
            return Err(Rejection::Mixed(role.name()));
        }
        let (envelope, header) = self.open(role, bytes)?;
        if header.version != expected.version {
            return Err(Rejection::Mixed(role.name()));
        }
        envelope.content()
    }

    fn open(&self, role: Role, bytes: &[u8]) -> Result<(Envelope, Header), Rejection> {
        let envelope = Envelope::parse(role.name(), bytes)?;
        self.root.check_threshold(role, &envelope)?;
        let header = header(&envelope)?;
        Ok((envelope, header))
    }
}

impl Expiry {
    pub fn check(self, name: &'static str, expired: jiff::Timestamp) -> Result<(), Rejection> {
        match self {
            Self::At(now) if now >= expired => Err(Rejection::Expired { name, expired, now }),
            _ => Ok(()),
        }
    }
}

impl<T> Accepted<T> {
    pub fn into_inner(self) -> T {
        self.0
    }
}

impl<T> Deref for Accepted<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

fn self_signed(envelope: &Envelope) -> Result<Root, Rejection> {
    header(envelope)?;
    let root: Root = envelope.content()?;
    if root.roles.len() != Role::ALL.len() {
        return Err(Rejection::malformed("root")("it lacks a role"));
    }
    root.check_threshold(Role::Root, envelope)?;
    Ok(root)
}

fn header(envelope: &Envelope) -> Result<Header, Rejection> {
    let header: Header = envelope.content()?;
    let malformed = Rejection::malformed(envelope.name());
    if !header.spec_version.starts_with("1.") {
        return Err(malformed("it is not TUF 1"));
    }
    if header.version == 0 {
        return Err(malformed("its version is 0"));
    }
    Ok(header)
}

fn listed<'a>(
    name: &'static str,
    meta: &'a std::collections::BTreeMap<String, MetaFile>,
    file: &str,
) -> Result<&'a MetaFile, Rejection> {
    let missing = || Rejection::malformed(name)(format!("it does not list {file:?}"));
    meta.get(file).ok_or_else(missing)
}
