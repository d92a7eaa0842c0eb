//! The hashes of the credentials that exist, for the server to hold in memory.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use policyseal_shared::Digest;
use sqlx::any::AnyRow;

use crate::store::Db;
use crate::store::sql::{Columns, int};

/// The sequence number of the last audit entry that changed each set of credentials.
#[derive(Clone, Copy, PartialEq)]
pub struct Versions {
    pub users: u64,
    pub tokens: u64,
    /// A restore, or a confirmation of what it suspended.
    pub suspensions: u64,
}

pub struct UserCredentials {
    pub users: HashSet<Digest>,
    /// Used ones too, since a login can be repeated.
    pub invitations: HashSet<Digest>,
    /// Each console session, and the credential of its user.
    pub sessions: HashMap<Digest, Digest>,
}

pub async fn read_versions(db: Db<'_>) -> Result<Versions> {
    let query = sqlx::query(
        "SELECT (SELECT COALESCE(MAX(sequence), 0) FROM audit_log WHERE noun = 'user') AS users,
         (SELECT COALESCE(MAX(sequence), 0) FROM audit_log WHERE noun = 'token') AS tokens,
         (SELECT COALESCE(MAX(sequence), 0) FROM audit_log WHERE noun = 'access') AS confirmed,
         (SELECT COALESCE(MAX(sequence), 0) FROM audit_log WHERE noun = 'organisation') AS restored",
    );
    let row = query.fetch_one(db).await?;
    Ok(Versions {
        users: row.number("users")?,
        tokens: row.number("tokens")?,
        suspensions: row.number("confirmed")?.max(row.number("restored")?),
    })
}

pub async fn read_user_credentials(db: Db<'_>) -> Result<UserCredentials> {
    let query = sqlx::query("SELECT credential, invitation FROM users");
    let users = query.fetch_all(&mut *db).await?;
    let collect_column = |column| -> Result<HashSet<Digest>> {
        let digests = users.iter().map(|it| it.nullable(column, Columns::parsed));
        digests.filter_map(Result::transpose).collect()
    };
    let query = sqlx::query("SELECT secret, credential FROM console_passes WHERE kind = 'session'");
    let sessions = query.fetch_all(db).await?;
    let parse_session = |row: &AnyRow| Ok((row.parsed("secret")?, row.parsed("credential")?));
    Ok(UserCredentials {
        users: collect_column("credential")?,
        invitations: collect_column("invitation")?,
        sessions: sessions.iter().map(parse_session).collect::<Result<_>>()?,
    })
}

/// The tokens that were created after the audit entry `after`, or all of them.
pub async fn read_token_credentials(db: Db<'_>, after: Option<u64>) -> Result<Vec<Digest>> {
    let query = match after {
        None => sqlx::query("SELECT credential FROM tokens"),
        Some(sequence) => sqlx::query(
            "SELECT credential FROM tokens WHERE id IN (
             SELECT subject FROM audit_log WHERE action = 'token.create' AND sequence > $1)",
        )
        .bind(int(sequence)),
    };
    let rows = query.fetch_all(db).await?;
    rows.iter().map(|row| row.parsed("credential")).collect()
}

/// The credential of each suspended device, and whether that device is short-lived.
pub async fn read_suspended_devices(db: Db<'_>) -> Result<HashMap<Digest, bool>> {
    let query = sqlx::query(
        "SELECT credential, short_lived FROM suspensions JOIN devices ON id = subject
         WHERE kind = 'device'",
    );
    let parse_row = |row: &AnyRow| Ok((row.parsed("credential")?, row.number("short_lived")? != 0));
    query.fetch_all(db).await?.iter().map(parse_row).collect()
}
