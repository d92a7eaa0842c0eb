//! Statements whose number of parameters is known only when they run.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::query::Query;
use sqlx::{Any, AssertSqlSafe};

use crate::store::Db;
use crate::store::sql::{int, storable, with_rows};

/// SQLite looks each numbered parameter up in a list, so longer statements are slower.
const PARAMETERS_AT_ONCE: usize = 256;

#[derive(Clone, PartialEq)]
pub enum Value {
    Number(Option<i64>),
    Text(Option<String>),
}

/// A column's name, and its value in one row.
pub type Column = (&'static str, Value);

/// SQL that grows by fixed fragments. Values reach it only as parameters.
#[derive(Default)]
pub struct Statement {
    sql: String,
    values: Vec<Value>,
}

pub fn text(value: impl ToString) -> Value {
    maybe_text(Some(value))
}

pub fn maybe_text(value: Option<impl ToString>) -> Value {
    Value::Text(value.map(|value| storable(&value.to_string())))
}

/// A pattern for `LIKE ? ESCAPE '!'`.
pub fn containing(part: &str) -> Value {
    text(format!("%{}%", escape_like(part.trim())))
}

/// Makes `literal` match only itself in a pattern for `LIKE ? ESCAPE '!'`.
pub fn escape_like(literal: &str) -> String {
    let escaped = literal.replace('!', "!!");
    escaped.replace('%', "!%").replace('_', "!_")
}

pub fn number(value: impl Into<Option<u64>>) -> Value {
    Value::Number(value.into().map(int))
}

pub fn time(value: impl Into<Option<Timestamp>>) -> Value {
    Value::Number(value.into().map(Timestamp::as_second))
}

impl Statement {
    /// Each `?` in `fragment` takes the next of `values`.
    pub fn push(&mut self, fragment: &'static str, values: impl IntoIterator<Item = Value>) {
        let mut values = values.into_iter();
        for (index, piece) in fragment.split('?').enumerate() {
            if index > 0 {
                self.values.extend(values.next());
                self.sql += &format!("${}", self.values.len());
            }
            self.sql += piece;
        }
        self.sql.push(' ');
    }

    pub async fn fetch(self, db: Db<'_>) -> Result<Vec<AnyRow>> {
        let query = sqlx::query(AssertSqlSafe(self.sql));
        Ok(self
            .values
            .into_iter()
            .fold(query, bind)
            .fetch_all(db)
            .await?)
    }
}

/// Runs `template` with `rows` in place of its `{}`, several to a statement.
pub async fn insert<const N: usize>(
    db: Db<'_>,
    template: &'static str,
    rows: Vec<[Value; N]>,
) -> Result<()> {
    in_chunks(db, template, N, rows.into_flattened()).await
}

pub async fn insert_named(db: Db<'_>, table: &'static str, rows: Vec<Vec<Column>>) -> Result<()> {
    for (names, values) in by_names(rows) {
        let template = format!("INSERT INTO {table} ({}) VALUES {{}}", names.join(", "));
        in_chunks(db, &template, names.len(), values).await?;
    }
    Ok(())
}

/// The first column of each of `rows` finds it, and the others are set.
pub async fn update(db: Db<'_>, table: &'static str, rows: Vec<Vec<Column>>) -> Result<()> {
    for (names, values) in by_names(rows) {
        let mut equations = (1..).zip(&names);
        let equation = |(n, name): (usize, _)| format!("{name} = given.column{n}");
        let key = equations.next().map(equation).unwrap_or_default();
        let set = Vec::from_iter(equations.map(equation)).join(", ");
        if !set.is_empty() {
            let template =
                format!("UPDATE {table} SET {set} FROM (VALUES {{}}) AS given WHERE {key}");
            in_chunks(db, &template, names.len(), values).await?;
        }
    }
    Ok(())
}

/// Rows that have the same columns can share a statement.
fn by_names(rows: Vec<Vec<Column>>) -> BTreeMap<Vec<&'static str>, Vec<Value>> {
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for row in rows {
        let (names, values): (Vec<_>, Vec<_>) = row.into_iter().unzip();
        alike.entry(names).or_default().extend(values);
    }
    alike
}

async fn in_chunks(db: Db<'_>, template: &str, columns: usize, values: Vec<Value>) -> Result<()> {
    let mut values = values.into_iter();
    while values.len() > 0 {
        let rows = values.len().min(PARAMETERS_AT_ONCE) / columns;
        let query = sqlx::query(with_rows(template, rows, columns));
        let query = values.by_ref().take(rows * columns).fold(query, bind);
        query.execute(&mut *db).await?;
    }
    Ok(())
}

fn bind(query: Query<'_, Any, AnyArguments>, value: Value) -> Query<'_, Any, AnyArguments> {
    match value {
        Value::Number(number) => query.bind(number),
        Value::Text(text) => query.bind(text),
    }
}
