//! Filtering the log. Text is matched here and not in SQL, against what the tables show, so every
//! entry, whichever version wrote it, gives the same result on both databases.

use anyhow::Result;
use policyseal_shared::BundlePath;
use rayon::prelude::*;
use sqlx::any::AnyRow;
use tokio::task::block_in_place;

use super::Entry;
use crate::api::{AuditPage, AuditQuery, ENTRIES_AT_ONCE};
use crate::store::Db;
use crate::store::devices::statement::{Statement, number, text, time};
use crate::store::sql::{Columns, ROWS_AT_ONCE};

/// One index lookup for each actor, where `SELECT DISTINCT` would read every entry.
const SELECT_ACTORS: &str = "WITH RECURSIVE actors (name) AS (
    SELECT MIN(actor) FROM audit_log UNION ALL
    SELECT (SELECT MIN(actor) FROM audit_log WHERE actor > name) FROM actors WHERE name IS NOT NULL)
    SELECT name FROM actors WHERE name IS NOT NULL";

/// The text conditions of an [`AuditQuery`], normalised.
struct TextFilter {
    actor: Option<String>,
    actor_part: Option<String>,
    search: Option<String>,
}

pub async fn page(db: Db<'_>, query: &AuditQuery) -> Result<AuditPage> {
    let limit = query.limit.unwrap_or(usize::MAX).clamp(1, ENTRIES_AT_ONCE);
    let filter = TextFilter::new(query);
    let actors = find_actors(db, &filter).await?;
    let (mut entries, mut before, mut batch_size) = (Vec::new(), query.before, limit + 1);
    loop {
        let statement = build_statement(query, actors.as_deref(), before, batch_size);
        let rows = statement.fetch(db).await?;
        entries.extend(filter.select_entries(&rows)?);
        match rows.last() {
            Some(last) if rows.len() == batch_size && entries.len() <= limit => {
                (before, batch_size) = (Some(last.number("sequence")?), ENTRIES_AT_ONCE);
            }
            _ => break,
        }
    }
    let has_more = entries.len() > limit;
    entries.truncate(limit);
    let next = entries.last().filter(|_| has_more).map(|it| it.sequence);
    Ok(AuditPage { entries, next })
}

/// The actors that `filter` accepts, if they are few enough to read through the index.
async fn find_actors(db: Db<'_>, filter: &TextFilter) -> Result<Option<Vec<String>>> {
    if filter.actor.is_none() && filter.actor_part.is_none() {
        return Ok(None);
    }
    let rows = sqlx::query(SELECT_ACTORS).fetch_all(db).await?;
    let actors = rows.iter().map(|row| row.text("name"));
    let mut actors: Vec<_> = actors.collect::<Result<_>>()?;
    actors.retain(|actor| filter.accepts_actor(actor));
    Ok((actors.len() <= ROWS_AT_ONCE).then_some(actors))
}

fn build_statement(
    query: &AuditQuery,
    actors: Option<&[String]>,
    before: Option<u64>,
    row_count: usize,
) -> Statement {
    let action = query.action.as_ref().map(|it| it.trim().to_lowercase());
    let action_condition = match &action {
        Some(action) if action.contains('.') => "AND action = ?",
        _ => "AND noun = ?",
    };
    // A period is read in the order of its index, so that a page of it does not sort the whole.
    let (before_condition, order) = match query.from.or(query.to) {
        Some(_) => (
            "AND (at, sequence) < (SELECT at, sequence FROM audit_log WHERE sequence = ?)",
            "ORDER BY at DESC, sequence DESC LIMIT ?",
        ),
        None => ("AND sequence < ?", "ORDER BY sequence DESC LIMIT ?"),
    };
    let conditions = [
        (before_condition, before.map(number)),
        ("AND at >= ?", query.from.map(time)),
        ("AND at <= ?", query.to.map(time)),
        (action_condition, action.map(text)),
        ("AND subject = ?", query.subject.as_ref().map(text)),
    ];
    let mut sql = Statement::default();
    sql.push("SELECT sequence, entry FROM audit_log WHERE 1 = 1", []);
    for (condition, value) in conditions.into_iter().filter(|(_, value)| value.is_some()) {
        sql.push(condition, value);
    }
    match actors {
        None => {}
        Some([]) => sql.push("AND 1 = 0", []),
        Some([first, others @ ..]) => {
            sql.push("AND actor IN (?", [text(first)]);
            others.iter().for_each(|it| sql.push(", ?", [text(it)]));
            sql.push(")", []);
        }
    }
    sql.push(order, [number(row_count as u64)]);
    sql
}

impl TextFilter {
    fn new(query: &AuditQuery) -> Self {
        let [actor, actor_part, search] = [&query.actor, &query.actor_part, &query.search]
            .map(|text| text.as_deref().map(normalise_text));
        Self {
            actor,
            actor_part,
            search,
        }
    }

    /// The entries in `rows` that match, in order.
    fn select_entries(&self, rows: &[AnyRow]) -> Result<Vec<Entry>> {
        let read_match = |row: &AnyRow| match row.json("entry") {
            Ok(entry) => self.accepts_entry(&entry).then_some(Ok(entry)),
            Err(error) => Some(Err(error)),
        };
        match self.search {
            Some(_) => block_in_place(|| rows.par_iter().filter_map(read_match).collect()),
            None => rows.iter().filter_map(read_match).collect(),
        }
    }

    fn accepts_actor(&self, actor: &str) -> bool {
        let actor = normalise_text(actor);
        self.actor.as_ref().is_none_or(|name| actor == *name)
            && (self.actor_part.as_ref()).is_none_or(|part| actor.contains(part))
    }

    fn accepts_entry(&self, entry: &Entry) -> bool {
        let has_text = |search| normalise_text(&format_row(entry)).contains::<&String>(search);
        self.accepts_actor(&entry.actor) && self.search.as_ref().is_none_or(has_text)
    }
}

/// The cells of `entry`'s row, then its subject's id and the values in its expanded detail.
fn format_row(entry: &Entry) -> String {
    let mut row = format!(
        "{} {} {} {} {} {} | {}",
        entry.sequence,
        crate::time::show(entry.at),
        entry.actor,
        entry.action,
        entry.describe_subject(),
        entry.describe(),
        entry.subject,
    );
    for (_, value) in entry.list_fields() {
        row.extend([" | ", &value]);
    }
    row
}

/// Removes the differences that a reader does not see or type: letter case, Unicode normalisation,
/// runs of white space, and the backticks around code.
fn normalise_text(text: &str) -> String {
    // Upper-case `İ` folds to `i` and a combining dot, which nobody types.
    let folded = BundlePath::fold(text).replace("i\u{307}", "i");
    let mut normalised = String::with_capacity(folded.len());
    for word in folded.split_whitespace() {
        normalised.extend(word.split('`').chain([" "]));
    }
    normalised.pop();
    normalised
}
