//! The whole database at one moment, as a ZIP file that either kind of database can take.

mod catalogue;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};

use anyhow::{Context, Result, ensure};
use futures_util::TryStreamExt;
use jiff::Timestamp;
use policyseal_shared::json::Format;
use policyseal_shared::trust::AuditHead;
use policyseal_shared::{Digest, refuse};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Executor};
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use self::catalogue::{Column, Tables, quoted};
use super::access::suspensions;
use super::sql::{Columns, with_rows};
use super::{Db, MIGRATIONS, State, Store, devices, keys, releases};
use crate::api::THE_SERVER;
use crate::time;

const INDEX: &str = "backup.json";
/// A statement holds this many values or bytes, or else one row.
const VALUES_AT_ONCE: usize = 256;
const BYTES_AT_ONCE: usize = 4 << 20;

/// What a backup holds, for people.
#[derive(Serialize, Deserialize)]
pub struct Summary {
    pub created: Timestamp,
    pub organisation: Digest,
    pub root: u64,
    pub release: Option<u64>,
    pub devices: usize,
    pub audit_head: AuditHead,
}

#[derive(Serialize, Deserialize)]
struct Index {
    format: Format<1>,
    #[serde(flatten)]
    summary: Summary,
    /// How many migrations the database had been through.
    schema: usize,
    tables: Tables,
    rows: BTreeMap<String, u64>,
}

pub struct Backup {
    archive: ZipArchive<BufReader<File>>,
    index: Index,
}

/// Reads one snapshot, and holds up no change meanwhile.
pub async fn write(store: &Store, file: &File) -> Result<Summary> {
    let begin = match store.is_sqlite {
        true => "BEGIN",
        false => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
    };
    let mut snapshot = store.pool.begin_with(begin).await?;
    let db = &mut *snapshot;
    let summary = Summary::of(db).await?;
    let schema = sqlx::query("SELECT MAX(version) AS version FROM _sqlx_migrations");
    let schema = schema.fetch_one(&mut *db).await?.number("version")?;
    let tables = catalogue::tables(db, store.is_sqlite).await?;

    let options = SimpleFileOptions::default()
        .compression_level(Some(2))
        .unix_permissions(0o600)
        .large_file(true);
    let (mut archive, mut counts) = (ZipWriter::new(BufWriter::new(file)), BTreeMap::new());
    for (table, columns) in &tables {
        archive.start_file(entry(table), options)?;
        let mut lines = BufWriter::with_capacity(1 << 16, &mut archive);
        let select = format!("SELECT {} FROM {}", names(columns), quoted(table));
        let (mut rows, mut count) = (sqlx::query(AssertSqlSafe(select)).fetch(&mut *db), 0);
        while let Some(row) = rows.try_next().await? {
            let values = columns.iter().enumerate();
            let values = values.map(|(index, column)| column.kind.read(&row, index));
            serde_json::to_writer(&mut lines, &values.collect::<Result<Vec<_>>>()?)?;
            lines.write_all(b"\n")?;
            count += 1;
        }
        lines.flush()?;
        counts.insert(table.clone(), count);
    }
    let index = Index {
        format: Format,
        summary,
        schema: schema.try_into()?,
        tables,
        rows: counts,
    };
    archive.start_file(INDEX, options)?;
    serde_json::to_writer_pretty(&mut archive, &index)?;
    archive.finish()?.flush()?;
    Ok(index.summary)
}

/// Whether a restore was cut short after it filled the tables, and before it suspended anything.
pub async fn is_restore_unfinished(store: &Store) -> Result<bool> {
    let query = sqlx::query(match store.is_sqlite {
        true => "SELECT name FROM sqlite_schema WHERE name = 'unfinished_restore'",
        false => "SELECT 1 WHERE to_regclass('unfinished_restore') IS NOT NULL",
    });
    Ok(query.fetch_optional(&store.pool).await?.is_some())
}

/// Whether `file` is an earlier backup, or empty.
pub fn is_replaceable(file: File) -> bool {
    file.metadata()
        .is_ok_and(|it| it.is_file() && it.len() == 0)
        || ZipArchive::new(file).is_ok_and(|archive| archive.index_for_name(INDEX).is_some())
}

impl Backup {
    /// Reads the whole file, so that damage is found before any database is touched.
    pub fn open(file: File) -> Result<Self> {
        let mut archive = ZipArchive::new(BufReader::new(file))?;
        let index: Index = serde_json::from_reader(BufReader::new(archive.by_name(INDEX)?))?;
        ensure!(
            index.schema <= MIGRATIONS.len(),
            "a newer policyseal wrote it; upgrade this one"
        );
        for table in index.tables.keys() {
            let mut lines = BufReader::new(archive.by_name(&entry(table))?);
            let mut count = 0;
            while lines.skip_until(b'\n')? > 0 {
                count += 1;
            }
            ensure!(index.rows.get(table) == Some(&count), "{table} lacks rows");
        }
        Ok(Self { archive, index })
    }

    /// Fills a database that holds no organisation, in one transaction, under the backup's own
    /// schema. Later migrations then treat it like any other.
    pub async fn restore(mut self, store: &Store, keeps_access: bool) -> Result<Summary> {
        if store.is_planted().await? {
            refuse!(
                "the database already holds an organisation, and a restore overwrites nothing; name a new folder or an empty database"
            );
        }
        let migrated = store.migrate(self.index.schema).await;
        migrated.context("cannot prepare the database; name a new one")?;
        let mut transaction = store.pool.begin().await?;
        let db = &mut *transaction;
        // No name from the file reaches the SQL.
        let tables = catalogue::tables(db, store.is_sqlite).await?;
        if tables != self.index.tables {
            refuse!("the backup's tables are not this database's; name a new, empty database");
        }
        // Building an index from all its rows is far quicker than adding them in no order.
        let indexes = catalogue::drop_indexes(db, store.is_sqlite).await?;
        for (table, columns) in &tables {
            let lines = BufReader::new(self.archive.by_name(&entry(table))?);
            let filled = fill(db, table, columns, lines).await;
            filled.with_context(|| format!("cannot restore the table {table}"))?;
        }
        for definition in indexes {
            db.execute(AssertSqlSafe(definition)).await?;
        }
        let (found, summary) = (Summary::of(db).await?, self.index.summary);
        ensure!(
            (found.organisation, found.audit_head) == (summary.organisation, summary.audit_head),
            "the backup's tables are not those that it describes; use another backup"
        );
        // The backup's schema may have no table of suspensions, so they take a second transaction.
        db.execute("CREATE TABLE unfinished_restore (id BIGINT)")
            .await?;
        transaction.commit().await?;

        store.migrate(MIGRATIONS.len()).await?;
        let mut change = store.change().await?;
        // The release may have been aborted since, and must not go on by itself to every device.
        super::rollouts::stop_baking(&mut change).await?;
        if !keeps_access {
            suspensions::suspend_restored(change.db()).await?;
        }
        change.db().execute("DROP TABLE unfinished_restore").await?;
        let mut detail = json!(summary);
        if let Some(detail) = detail.as_object_mut() {
            detail.insert("access_suspended".into(), (!keeps_access).into());
        }
        let (action, subject) = ("organisation.restore", summary.organisation);
        change.audit(THE_SERVER, action, subject, detail).await?;
        change.commit().await?;
        Ok(summary)
    }
}

impl Summary {
    async fn of(db: Db<'_>) -> Result<Self> {
        let state = State::read(db).await?;
        Ok(Self {
            created: time::now(),
            organisation: keys::roots(db, state.root_version).await?.fingerprint(),
            root: state.root_version,
            release: releases::list(db).await?.first().map(|it| it.number),
            devices: devices::count_by_group(db).await?.values().sum(),
            audit_head: state.audit_head,
        })
    }
}

async fn fill(db: Db<'_>, table: &str, columns: &[Column], lines: impl BufRead) -> Result<()> {
    let insert = format!(
        "INSERT INTO {} ({}) VALUES {{}}",
        quoted(table),
        names(columns)
    );
    let mut lines = lines.lines().peekable();
    while lines.peek().is_some() {
        let (mut values, mut rows, mut bytes) = (Vec::new(), 0, 0);
        while values.len() < VALUES_AT_ONCE
            && bytes < BYTES_AT_ONCE
            && let Some(line) = lines.next().transpose()?
        {
            let row: Vec<Value> = serde_json::from_str(&line)?;
            ensure!(row.len() == columns.len(), "a row has other columns");
            values.extend(columns.iter().zip(row));
            (rows, bytes) = (rows + 1, bytes + line.len());
        }
        let mut query = sqlx::query(with_rows(&insert, rows, columns.len()));
        for (column, value) in values {
            query = column.kind.bind(query, value)?;
        }
        db.execute(query).await?;
    }
    Ok(())
}

fn entry(table: &str) -> String {
    format!("tables/{table}.jsonl")
}

fn names(columns: &[Column]) -> String {
    Vec::from_iter(columns.iter().map(|column| quoted(&column.name))).join(", ")
}
