//! Results go to standard output, and the log to standard error.

use std::io::{self, Write};

use policyseal_shared::json;
use policyseal_shared::text::printable_lines;
use serde::Serialize;

use crate::os::{self, Level};

// The `--format` of a command that reports. A doc comment would replace that command's help.
#[derive(Clone, Copy, clap::Args)]
pub struct Output {
    /// Write for people, or for programs
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Output {
    pub fn show(self, result: &impl Serialize, text: impl FnOnce() -> String) -> io::Result<()> {
        print(match self.format {
            Format::Text => printable_lines(&text()),
            Format::Json => json::to_string(result),
        })
    }
}

/// Writes a line of the result.
pub fn print(line: String) -> io::Result<()> {
    match io::stdout().write_all((line + "\n").as_bytes()) {
        // A reader such as `head` has all that it wants.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

pub fn note(text: &str) {
    log(Level::Note, text);
}

pub fn warn(text: &str) {
    log(Level::Warning, &format!("warning: {text}"));
}

pub fn error(text: &str) {
    log(Level::Error, &format!("error: {text}"));
}

/// Writes a line to the log, where a failure has nowhere left to be reported.
fn log(level: Level, text: &str) {
    let line = printable_lines(text);
    if !os::log_event(level, &line) {
        let _ = io::stderr().write_all((line + "\n").as_bytes());
    }
}
