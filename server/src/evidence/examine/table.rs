//! The CSV tables. Format 2 only appends tables and columns to those of format 1.

use std::io::{Read, Seek, Write};

use anyhow::Result;

use super::{Examiner, Medium};
use crate::spreadsheet::Sheet;

pub struct Layout<const N: usize> {
    name: &'static str,
    header: [&'static str; N],
    /// How many leading columns format 1 has. 0 if it has no such table.
    format_1_columns: usize,
}

pub struct Table<'a, const N: usize> {
    /// `None` if the format has no such table.
    sheet: Option<Sheet<(), &'a mut dyn Write>>,
    column_count: usize,
}

impl<const N: usize> Layout<N> {
    pub const fn new(name: &'static str, header: [&'static str; N]) -> Self {
        Self {
            name,
            header,
            format_1_columns: N,
        }
    }

    pub const fn with_format_1_columns(mut self, column_count: usize) -> Self {
        self.format_1_columns = column_count;
        self
    }
}

impl<const N: usize> Table<'_, N> {
    pub fn push(&mut self, row: [String; N]) -> Result<()> {
        if let Some(sheet) = &mut self.sheet {
            sheet.push(row.into_iter().take(self.column_count))?;
        }
        Ok(())
    }
}

impl<R: Read + Seek, M: Medium> Examiner<'_, R, M> {
    pub(super) fn table<const N: usize, T>(
        &self,
        layout: &Layout<N>,
        fill: impl FnOnce(&mut Table<'_, N>) -> Result<T>,
    ) -> Result<T> {
        let column_count = match self.seal().is_format_1() {
            true => layout.format_1_columns,
            false => N,
        };
        let Some(header @ [_, ..]) = layout.header.get(..column_count) else {
            let sheet = None;
            return fill(&mut Table {
                sheet,
                column_count,
            });
        };
        let name = format!("tables/{}.csv", layout.name);
        self.medium.derive(&name, |out| {
            let sheet = Some(Sheet::headed(out, header)?);
            let mut table = Table {
                sheet,
                column_count,
            };
            let filled = fill(&mut table)?;
            if let Some(sheet) = table.sheet {
                self.rows.borrow_mut().insert(name.clone(), sheet.rows());
                sheet.finish()?;
            }
            Ok(filled)
        })
    }

    pub(super) fn table_of<const N: usize>(
        &self,
        layout: &Layout<N>,
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> Result<()> {
        self.table(layout, |table| {
            rows.into_iter().try_for_each(|row| table.push(row))
        })
    }
}
