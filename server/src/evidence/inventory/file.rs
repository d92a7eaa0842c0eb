//! Reads a list of machines as MDMs export it and as spreadsheets save it.

use csv::{ReaderBuilder, StringRecord};
use encoding_rs::UTF_8;
use serde::Serialize;

use super::layout::is_layout_row;

pub const LONGEST_FILE: u64 = 256 << 20;
/// A title and notes may stand above the header.
const HEADER_WITHIN_ROWS: usize = 50;
const SEPARATORS: &[u8] = b",;\t|";

/// Headings, in lower case and with only their letters and digits.
#[rustfmt::skip]
const SERIAL_HEADINGS: &[&str] = &[
    "serialnumber", "serial", "serialno", "serialnum", "sn", "hardwareserial", "hardwareserialnumber",
    "deviceserialnumber", "biosserialnumber", "servicetag", "seriennummer", "numérodesérie",
];
/// The best first.
#[rustfmt::skip]
const NAME_HEADINGS: &[&str] = &[
    "computername", "devicename", "hostname", "displayname", "name", "computer", "device",
];
/// What stands in a cell, or in firmware, for no serial number.
#[rustfmt::skip]
const PLACEHOLDERS: &[&str] = &[
    "", "0", "0123456789", "defaultstring", "na", "none", "notapplicable", "notavailable",
    "notspecified", "null", "systemserialnumber", "tobefilledbyoem", "unknown",
];

#[derive(Default)]
pub struct Inventory {
    pub machines: Vec<Machine>,
    pub skipped_rows: Vec<SkippedRow>,
}

/// A non-empty row below the header that is not a machine, such as a total.
#[derive(Serialize)]
pub struct SkippedRow {
    pub line: u64,
    pub text: String,
}

#[derive(Debug, PartialEq)]
pub struct Machine {
    pub serial: Option<String>,
    pub name: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum BadInventory {
    #[error("it is not a text file; save it as CSV")]
    NotText,
    #[error("none of its first 50 rows has a heading such as {0:?}; name it with --serial-column")]
    NoHeader(String),
    #[error("both {0:?} and {1:?} could be the serial numbers; name one with --serial-column")]
    TwoColumns(String, String),
    #[error("it lists no machine below its header")]
    Empty,
    #[error(
        "line {0} has {1:?}, a serial number that a spreadsheet has rounded; export it again, and do not save it from one"
    )]
    Rounded(u64, String),
    #[error("line {0} has more cells than the header; put quotes around a cell that holds {1:?}")]
    Ragged(u64, char),
    #[error("line {0} opens a quote that is not closed")]
    OpenQuote(u64),
}

/// `heading` names the column of serial numbers, if its name is not a usual one.
pub fn read(bytes: &[u8], heading: Option<&str>) -> Result<Inventory, BadInventory> {
    let (text, ..) = UTF_8.decode(bytes);
    if text.contains('\0') {
        return Err(BadInventory::NotText);
    }
    let named = heading.map(letters);
    let is_serial = |cell: &str| match &named {
        Some(named) => letters(cell) == *named,
        None => SERIAL_HEADINGS.contains(&&*letters(cell)),
    };
    let headers = SEPARATORS.iter().rev().filter_map(|&separator| {
        let mut rows = rows(&text, separator).take(HEADER_WITHIN_ROWS).enumerate();
        let (row, header) = rows.find(|(_, row)| row.iter().any(is_serial))?;
        Some((separator, row, header))
    });
    let no_header = || BadInventory::NoHeader(heading.unwrap_or("Serial Number").into());
    let (separator, row, header) = headers.max_by_key(|it| it.2.len()).ok_or_else(no_header)?;
    let mut columns = header
        .iter()
        .enumerate()
        .filter(|(_, cell)| is_serial(cell));
    let (serial_at, first) = columns.next().ok_or_else(no_header)?;
    if let Some((_, second)) = columns.next() {
        return Err(BadInventory::TwoColumns(first.into(), second.into()));
    }
    let name_at = (NAME_HEADINGS.iter())
        .find_map(|name| header.iter().position(|cell| letters(cell) == *name));

    let (mut inventory, mut lines) = (Inventory::default(), LineCounter::new(&text));
    for row in rows(&text, separator).skip(row + 1) {
        let mut line = || lines.advance_to(&row);
        let filled = |at: usize| row.get(at).map(plain).filter(|cell| !cell.is_empty());
        // A quote left open takes in the lines below it, with their separators.
        let swallows = |cell: &str| {
            let is_row = |line: &str| line.split(char::from(separator)).count() >= header.len();
            cell.lines().skip(1).any(is_row)
        };
        if row.iter().any(swallows) {
            return Err(BadInventory::OpenQuote(line()));
        } else if (header.len()..row.len()).any(|at| filled(at).is_some()) {
            return Err(BadInventory::Ragged(line(), separator.into()));
        }
        let serial = filled(serial_at);
        if let Some(rounded) = serial.filter(|it| is_rounded(it)) {
            return Err(BadInventory::Rounded(line(), rounded.into()));
        }
        let cells = Vec::from_iter((0..row.len()).filter_map(filled));
        if cells.is_empty() || serial.is_some_and(is_serial) {
            continue;
        }
        let real_serial = serial.filter(|it| key(it).is_some());
        if is_layout_row(&cells, real_serial, inventory.machines.len()) {
            let (line, text) = (line(), cells.join(", "));
            inventory.skipped_rows.push(SkippedRow { line, text });
        } else {
            inventory.machines.push(Machine {
                serial: serial.map(str::to_uppercase),
                name: name_at.and_then(filled).map(str::to_owned),
            });
        }
    }
    if inventory.machines.is_empty() {
        return Err(BadInventory::Empty);
    }
    Ok(inventory)
}

/// What two spellings of a serial number have in common: a spreadsheet drops a number's leading
/// zeros, and MDMs drop the spaces in a virtual machine's. None for a placeholder.
pub fn key(serial: &str) -> Option<String> {
    if PLACEHOLDERS.contains(&&*letters(serial)) {
        return None;
    }
    let key = String::from_iter(serial.split_whitespace()).to_uppercase();
    match key.bytes().all(|byte| byte.is_ascii_digit()) {
        true => Some(key.trim_start_matches('0').into()).filter(|it: &String| !it.is_empty()),
        false => Some(key),
    }
}

fn rows(text: &str, separator: u8) -> impl Iterator<Item = StringRecord> {
    let mut builder = ReaderBuilder::new();
    let builder = builder
        .delimiter(separator)
        .has_headers(false)
        .flexible(true);
    // Text in memory, in rows of any length, cannot fail to be read.
    builder
        .from_reader(text.as_bytes())
        .into_records()
        .flatten()
}

/// Numbers lines as an editor does, in one pass over the text.
struct LineCounter<'a> {
    text: &'a str,
    offset: usize,
    line: u64,
}

impl<'a> LineCounter<'a> {
    fn new(text: &'a str) -> Self {
        let (offset, line) = (0, 1);
        Self { text, offset, line }
    }

    /// Returns the line of `row`, whose own position is before any line ends that precede it.
    fn advance_to(&mut self, row: &StringRecord) -> u64 {
        let position = row.position().map_or(0, csv::Position::byte) as usize;
        let rest = self.text.get(position..).unwrap_or_default();
        let start = self.text.len() - rest.trim_start_matches(['\r', '\n']).len();
        let passed = self.text.get(self.offset..start).unwrap_or_default();
        self.line += (passed.matches(['\r', '\n']).count() - passed.matches("\r\n").count()) as u64;
        self.offset = start;
        self.line
    }
}

/// Without what is put around a cell to keep it text.
fn plain(cell: &str) -> &str {
    let cell =
        cell.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}'));
    let formula = cell.strip_prefix("=\"").or(cell.strip_prefix('"'));
    let cell = formula.and_then(|it| it.strip_suffix('"')).unwrap_or(cell);
    cell.trim_matches('\'').trim()
}

fn letters(cell: &str) -> String {
    let letters = cell.chars().filter(|c| c.is_alphanumeric());
    letters.flat_map(char::to_lowercase).collect()
}

/// Such as `1.23457E+11`.
fn is_rounded(serial: &str) -> bool {
    let number = serial.replace(',', ".").to_uppercase();
    number.contains("E+") && number.parse::<f64>().is_ok()
}
