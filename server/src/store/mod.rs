//! The database: SQLite or PostgreSQL, with the SQL written once for both.

pub mod access;
pub mod audit;
pub mod backup;
pub mod blobs;
pub mod devices;
pub mod keys;
pub mod passes;
pub mod proposals;
pub mod releases;
pub mod retention;
pub mod rollouts;
mod sql;
pub mod tokens;
pub mod users;
pub mod webhooks;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use policyseal_shared::trust::AuditHead;
use sqlx::any::{AnyPoolOptions, AnyRow};
use sqlx::migrate::{Migration, MigrationType, Migrator};
use sqlx::pool::PoolConnection;
use sqlx::{Any, AnyConnection, AnyPool, Connection, Executor, SqlSafeStr, Transaction};
use tokio::sync::{Mutex, OwnedMutexGuard};

use self::sql::{Columns, int};
use crate::time;

const MIGRATIONS: &[(&str, &str)] = &[
    ("releases", include_str!("migrations/0001_releases.sql")),
    ("devices", include_str!("migrations/0002_devices.sql")),
    ("audit", include_str!("migrations/0003_audit.sql")),
    ("webhooks", include_str!("migrations/0004_webhooks.sql")),
    ("console", include_str!("migrations/0005_console.sql")),
    (
        "device findings",
        include_str!("migrations/0006_device_findings.sql"),
    ),
    ("access", include_str!("migrations/0007_access.sql")),
];

const CONNECTION_TIMEOUT: Duration = Duration::from_secs(5);
/// `secure_delete` overwrites what is deleted, such as a retired key. A commit copies the journal
/// back only once that is 64 MiB long, which [`Store::tidy`] seldom lets it be. Without
/// `temp_store`, each statement of many rows would write a journal of its own to a temporary file.
const SQLITE_SETTINGS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
    PRAGMA secure_delete = ON; PRAGMA wal_autocheckpoint = 16384; PRAGMA cache_size = -16384;
    PRAGMA temp_store = MEMORY";
/// A replica that freezes or is cut off within a change must not hold up the others for long.
const BEGIN_ON_POSTGRES: &str =
    "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '20s'";

/// A connection, inside a [`Change`] or not.
pub type Db<'a> = &'a mut AnyConnection;

#[derive(Clone)]
pub struct Store {
    pool: AnyPool,
    /// For changes. SQLite gets one connection of its own, as a commit empties the others' caches.
    writing: AnyPool,
    is_sqlite: bool,
    /// SQLite makes a second writer sleep and try again. Queueing here is quicker and fair.
    writer: Arc<Mutex<()>>,
}

/// The one row that every change updates.
#[derive(Clone, Copy, Debug)]
pub struct State {
    pub generation: u64,
    pub online_version: u64,
    pub root_version: u64,
    pub publication_version: Option<u64>,
    pub audit_head: AuditHead,
}

/// A transaction that no other change overlaps, on any replica. Dropping it undoes it.
pub struct Change {
    transaction: Transaction<'static, Any>,
    pub state: State,
    pub now: Timestamp,
    /// For the log, once they are committed.
    audited: Vec<audit::Entry>,
    _turn: OwnedMutexGuard<()>,
}

impl Store {
    /// Connects, and brings the schema up to date.
    pub async fn open(url: &str) -> Result<Self> {
        Self::connect(url).await?.upgraded().await
    }

    pub async fn upgraded(self) -> Result<Self> {
        let migrated = self.migrate(MIGRATIONS.len()).await;
        migrated
            .context("cannot upgrade the database; if a newer policyseal wrote it, run that one")?;
        Ok(self)
    }

    /// Leaves the schema as it is.
    pub async fn connect(url: &str) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let is_sqlite = url.starts_with("sqlite:");
        let options = AnyPoolOptions::new()
            .max_connections(8)
            .acquire_timeout(CONNECTION_TIMEOUT)
            .test_before_acquire(!is_sqlite);
        let options = match is_sqlite {
            true => options.after_connect(|db, _| {
                Box::pin(async { db.execute(SQLITE_SETTINGS).await.map(drop) })
            }),
            // The pool would wait for ever on a dead connection, and so run out of them.
            false => options.after_release(|db, _| {
                Box::pin(async {
                    let answer = tokio::time::timeout(CONNECTION_TIMEOUT, db.ping()).await;
                    answer.map_err(std::io::Error::from)?.map(|()| true)
                })
            }),
        };
        // The URL may hold a password, so no message repeats it.
        let failed = "cannot open the database; check that it runs, and --database and PGPASSWORD";
        let pool = options.clone().connect(url).await.context(failed)?;
        let writing = match is_sqlite {
            true => options.max_connections(1).connect_lazy(url)?,
            false => pool.clone(),
        };
        Ok(Self {
            pool,
            writing,
            is_sqlite,
            writer: Arc::default(),
        })
    }

    /// Applies the first `count` migrations, and refuses a database that has had more.
    async fn migrate(&self, count: usize) -> Result<()> {
        let migration = |(version, &(name, sql)): (i64, &(&'static str, &'static str))| {
            Migration::new(
                version,
                name.into(),
                MigrationType::Simple,
                sql.into_sql_str(),
                false,
            )
        };
        let migrations = (1..).zip(MIGRATIONS).take(count).map(migration);
        let migrator = Migrator::with_migrations(migrations.collect());
        Ok(migrator.run(&self.pool).await?)
    }

    /// Whether it holds an organisation, under any schema.
    pub async fn is_planted(&self) -> Result<bool> {
        let table = sqlx::query(match self.is_sqlite {
            true => "SELECT name FROM sqlite_schema WHERE name = 'state'",
            false => "SELECT 1 WHERE to_regclass('state') IS NOT NULL",
        });
        let state = sqlx::query("SELECT id FROM state");
        Ok(table.fetch_optional(&self.pool).await?.is_some()
            && state.fetch_optional(&self.pool).await?.is_some())
    }

    /// Copies SQLite's journal into the database, so that no request has to. It holds nobody up.
    pub async fn tidy(&self) -> Result<()> {
        if self.is_sqlite {
            self.pool.execute("PRAGMA wal_checkpoint(PASSIVE)").await?;
        }
        Ok(())
    }

    /// Empties SQLite's journal, which still has the pages of whatever was deleted.
    pub async fn scrub(&self) -> Result<()> {
        if self.is_sqlite {
            let _turn = self.writer.lock().await;
            let checkpoint = sqlx::query("PRAGMA wal_checkpoint(TRUNCATE)");
            let is_busy = checkpoint.fetch_one(&self.pool).await?.number("busy")? != 0;
            ensure!(!is_busy, "a backup or another long read is under way");
        }
        Ok(())
    }

    pub async fn read(&self) -> Result<PoolConnection<Any>> {
        Ok(self.pool.acquire().await?)
    }

    pub async fn change(&self) -> Result<Change> {
        self.change_after("").await
    }

    /// The change that fills an empty database, which it can tell by a `root_version` of 0.
    pub async fn first_change(&self) -> Result<Change> {
        self.change_after(
            "INSERT INTO state VALUES (1, 0, 0, 0, NULL, 0,
             '0000000000000000000000000000000000000000000000000000000000000000')
             ON CONFLICT DO NOTHING",
        )
        .await
    }

    async fn change_after(&self, preparation: &'static str) -> Result<Change> {
        let turn = self.writer.clone().lock_owned().await;
        let mut transaction = match self.is_sqlite {
            true => self.writing.begin().await?,
            false => self.writing.begin_with(BEGIN_ON_POSTGRES).await?,
        };
        if !preparation.is_empty() {
            transaction.execute(preparation).await?;
        }
        let row = sqlx::query("UPDATE state SET generation = generation + 1 RETURNING *");
        let state = State::of(&row.fetch_one(&mut *transaction).await?)?;
        Ok(Change {
            transaction,
            state,
            now: time::now(),
            audited: Vec::new(),
            _turn: turn,
        })
    }

    pub async fn close(&self) {
        self.writing.close().await;
        self.pool.close().await;
    }
}

impl State {
    pub async fn read(db: Db<'_>) -> Result<Self> {
        Self::of(&sqlx::query("SELECT * FROM state").fetch_one(db).await?)
    }

    fn of(row: &AnyRow) -> Result<Self> {
        Ok(Self {
            generation: row.number("generation")?,
            online_version: row.number("online_version")?,
            root_version: row.number("root_version")?,
            publication_version: row.nullable("publication_version", Columns::number)?,
            audit_head: AuditHead {
                sequence: row.number("audit_sequence")?,
                hash: row.parsed("audit_hash")?,
            },
        })
    }
}

impl Change {
    pub fn db(&mut self) -> Db<'_> {
        &mut self.transaction
    }

    /// A version that the online key has never signed. It keeps up with the clock, so that a server
    /// restored from a backup does not look like a rollback.
    pub fn next_online_version(&mut self) -> u64 {
        let seconds = self.now.as_second().unsigned_abs();
        self.state.online_version = seconds.max(self.state.online_version + 1);
        self.state.online_version
    }

    pub async fn commit(mut self) -> Result<()> {
        let state = self.state;
        sqlx::query(
            "UPDATE state SET online_version = $1, root_version = $2, publication_version = $3,
             audit_sequence = $4, audit_hash = $5",
        )
        .bind(int(state.online_version))
        .bind(int(state.root_version))
        .bind(state.publication_version.map(int))
        .bind(int(state.audit_head.sequence))
        .bind(state.audit_head.hash.to_string())
        .execute(self.db())
        .await?;
        self.transaction.commit().await?;
        for entry in self.audited {
            let (actor, subject) = (entry.actor.as_str(), entry.subject.as_str());
            tracing::info!(
                actor,
                subject,
                sequence = entry.sequence,
                // `access replay` needs it to repeat a demotion.
                role = entry.detail.get("role").and_then(|role| role.as_str()),
                "{}",
                entry.action
            );
        }
        Ok(())
    }
}
