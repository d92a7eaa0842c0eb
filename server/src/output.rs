//! Results go to standard output; progress and warnings to standard error.

use std::fmt::{Display, Write as _};
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use policyseal_shared::text::{printable, printable_lines};
use serde::Serialize;

pub const STRONG: Style = Style::new().bold();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

/// The `--format` of a command that reports.
#[derive(Clone, Copy, clap::Args)]
pub struct Output {
    /// Write for people, or for programs
    #[arg(long, value_enum, default_value_t = Format::Text)]
    pub format: Format,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

impl Output {
    pub fn show<T: Serialize>(self, result: &T, text: impl FnOnce(&T) -> String) -> io::Result<()> {
        match self.format {
            Format::Text => print(text(result)),
            Format::Json => print(without_controls(&serde_json::to_string(result)?)),
        }
    }
}

/// JSON may leave DEL and the C1 controls bare, and a terminal obeys some of them.
fn without_controls(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        match c.is_control() {
            true => escaped += &format!("\\u{:04x}", u32::from(c)),
            false => escaped.push(c),
        }
    }
    escaped
}

/// Writes a line to standard output. Styles are kept for a terminal only.
pub fn print(text: impl Display) -> io::Result<()> {
    match writeln!(anstream::stdout().lock(), "{text}") {
        // A reader such as `head` has all that it wants.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// Writes a line to standard error, where a failure has nowhere left to be reported.
pub fn note(text: impl Display) {
    let _ = writeln!(anstream::stderr().lock(), "{text}");
}

pub fn warn(text: &str) {
    note(format_args!(
        "{DOUBTFUL}warning:{DOUBTFUL:#} {}",
        printable_lines(text)
    ));
}

pub fn error(text: &str) {
    note(format_args!("{BAD}error:{BAD:#} {}", printable_lines(text)));
}

/// A longer cell overflows its column. `format!` panics on a width above 65,535.
const MAX_COLUMN_WIDTH: usize = 1000;

/// Lines up columns. Cells may hold text from outside.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let clean = |row: [String; N]| row.map(|cell| printable(&cell).into_owned());
    let mut lines = vec![header.map(str::to_owned)];
    lines.extend(rows.into_iter().map(clean));
    let mut widths = [0; N];
    for line in &lines {
        for (width, cell) in widths.iter_mut().zip(line) {
            *width = cell.chars().count().min(MAX_COLUMN_WIDTH).max(*width);
        }
    }

    let mut text = String::new();
    for (number, line) in lines.iter().enumerate() {
        let cells = line.iter().zip(widths);
        let line: String = cells
            .map(|(cell, width)| format!("{cell:width$}  "))
            .collect();
        let _ = match number {
            0 => write!(text, "{STRONG}{}{STRONG:#}", line.trim_end()),
            _ => write!(text, "\n{}", line.trim_end()),
        };
    }
    text
}
