//! CSV files, which people open in spreadsheets.

mod tables;

use std::borrow::Cow;
use std::io::{self, Write};
use std::marker::PhantomData;

use policyseal_shared::text::printable;

/// Without it, Excel reads UTF-8 in the machine's code page.
const BYTE_ORDER_MARK: &str = "\u{feff}";
const STARTS_A_FORMULA: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// What a line of a table is made from.
pub trait Row {
    const HEADER: &[&str];
    fn cells(&self) -> Vec<String>;
}

/// Writes a table in which every cell is text to a spreadsheet, and every row is one line.
pub struct Sheet<R, W: Write> {
    writer: csv::Writer<W>,
    rows: u64,
    row: PhantomData<fn(&R)>,
}

impl<R: Row, W: Write> Sheet<R, W> {
    pub fn new(out: W) -> io::Result<Self> {
        Self::starting(out, R::HEADER)
    }

    pub fn add(&mut self, row: &R) -> io::Result<()> {
        self.write(row.cells())
    }
}

/// For a table that is made in one place only.
impl<W: Write> Sheet<(), W> {
    pub fn headed(out: W, header: &[&str]) -> io::Result<Self> {
        Self::starting(out, header)
    }

    pub fn push(&mut self, row: impl IntoIterator<Item = String>) -> io::Result<()> {
        self.write(row)
    }
}

impl<R, W: Write> Sheet<R, W> {
    /// For a table that is sent in pieces: every piece but the first.
    pub fn continuing(out: W) -> Self {
        Self {
            writer: csv::Writer::from_writer(out),
            rows: 0,
            row: PhantomData,
        }
    }

    /// Not counting the header.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    pub fn finish(self) -> io::Result<W> {
        self.writer.into_inner().map_err(|error| error.into_error())
    }

    fn starting(mut out: W, header: &[&str]) -> io::Result<Self> {
        out.write_all(BYTE_ORDER_MARK.as_bytes())?;
        let mut sheet = Self::continuing(out);
        sheet.writer.write_record(header)?;
        Ok(sheet)
    }

    fn write(&mut self, cells: impl IntoIterator<Item = String>) -> io::Result<()> {
        for cell in cells {
            (self.writer).write_field(inert(&printable(&cell)).as_bytes())?;
        }
        self.rows += 1;
        Ok(self.writer.write_record(None::<&[u8]>)?)
    }
}

/// Puts an apostrophe before what would be a formula. Where lists are separated by semicolons, Excel
/// starts a cell after each of those too, whatever the quotes around it.
fn inert(cell: &str) -> Cow<'_, str> {
    let is_formula = |part: &str| {
        let start = part.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        start.starts_with(STARTS_A_FORMULA)
    };
    if !cell.split(';').any(is_formula) {
        return cell.into();
    }
    let quoted = |part| format!("{}{part}", if is_formula(part) { "'" } else { "" });
    Vec::from_iter(cell.split(';').map(quoted)).join(";").into()
}

/// An empty cell for no value.
pub fn cell(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}
