//! The tables, as the database itself lists them. A new one is in backups with no further work.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::query::Query;
use sqlx::{Any, AssertSqlSafe, Executor, Row};

use crate::store::Db;
use crate::store::sql::{Columns, storable};

/// A restore must not bring back a session that was ended.
const LEFT_OUT: [&str; 2] = ["_sqlx_migrations", "console_passes"];

const IN_SQLITE: &str = "SELECT t.name AS table_name, c.name AS column_name, c.type AS kind
    FROM sqlite_schema t, pragma_table_info(t.name) c
    WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite%' ORDER BY c.cid";
const IN_POSTGRES: &str = "SELECT CAST(table_name AS TEXT) AS table_name,
    CAST(column_name AS TEXT) AS column_name, CAST(data_type AS TEXT) AS kind
    FROM information_schema.columns JOIN information_schema.tables USING (table_schema, table_name)
    WHERE table_schema = current_schema() AND table_type = 'BASE TABLE' ORDER BY ordinal_position";

/// Not those that belong to a table's keys.
const INDEXES_IN_SQLITE: &str = "SELECT name, sql AS definition FROM sqlite_schema
    WHERE type = 'index' AND sql IS NOT NULL";
const INDEXES_IN_POSTGRES: &str = "SELECT CAST(indexname AS TEXT) AS name, indexdef AS definition
    FROM pg_indexes WHERE schemaname = current_schema()
    AND indexname NOT IN (SELECT conname FROM pg_constraint)";

pub type Tables = BTreeMap<String, Vec<Column>>;

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Integer,
    Text,
    Bytes,
}

type Statement<'q> = Query<'q, Any, AnyArguments>;

pub async fn tables(db: Db<'_>, is_sqlite: bool) -> Result<Tables> {
    let query = sqlx::query(if is_sqlite { IN_SQLITE } else { IN_POSTGRES });
    let mut tables = Tables::new();
    for row in query.fetch_all(db).await? {
        let (table, name) = (row.text("table_name")?, row.text("column_name")?);
        if LEFT_OUT.contains(&table.as_str()) {
            continue;
        }
        let kind = match row.text("kind")?.to_lowercase().as_str() {
            "bigint" => Kind::Integer,
            "text" => Kind::Text,
            "bytea" => Kind::Bytes,
            other => bail!(
                "{table}.{name} is of type {other}, so it is not policyseal's; give policyseal a database of its own"
            ),
        };
        tables.entry(table).or_default().push(Column { name, kind });
    }
    Ok(tables)
}

/// Returns the statements that make them again.
pub async fn drop_indexes(db: Db<'_>, is_sqlite: bool) -> Result<Vec<String>> {
    let query = sqlx::query(match is_sqlite {
        true => INDEXES_IN_SQLITE,
        false => INDEXES_IN_POSTGRES,
    });
    let mut definitions = Vec::new();
    for index in query.fetch_all(&mut *db).await? {
        let drop = format!("DROP INDEX {}", quoted(&index.text("name")?));
        db.execute(AssertSqlSafe(drop)).await?;
        definitions.push(index.text("definition")?);
    }
    Ok(definitions)
}

pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

impl Kind {
    pub fn read(self, row: &AnyRow, index: usize) -> Result<Value> {
        Ok(match self {
            Self::Integer => row.try_get::<Option<i64>, _>(index)?.into(),
            Self::Text => row.try_get::<Option<String>, _>(index)?.into(),
            Self::Bytes => {
                let bytes = row.try_get::<Option<Vec<u8>>, _>(index)?;
                bytes.map(|bytes| BASE64.encode(bytes)).into()
            }
        })
    }

    /// PostgreSQL wants even a null to be of its column's type.
    pub fn bind(self, query: Statement<'_>, value: Value) -> Result<Statement<'_>> {
        let text = |value| serde_json::from_value::<Option<String>>(value);
        Ok(match self {
            Self::Integer => query.bind(serde_json::from_value::<Option<i64>>(value)?),
            Self::Text => query.bind(text(value)?.as_deref().map(storable)),
            Self::Bytes => {
                let bytes = text(value)?.map(|text| BASE64.decode(text)).transpose();
                query.bind(bytes.context("bytes are not in base64")?)
            }
        })
    }
}
