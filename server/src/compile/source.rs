//! The files of a policy folder as text, and places in them.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};

const BLOCK: usize = 4096;

/// A file that a finding can point into.
pub struct Source {
    /// Its path from the policy folder, as it is spelt there, with `/` between the components.
    pub name: String,
    /// Decoded, with `\n` for line ends. Empty for a file that ships byte for byte.
    pub text: String,
    /// The position at which each block of the text starts. A minified file is one long line.
    blocks: Vec<Position>,
}

/// Both count from 1, and columns count characters.
#[derive(Clone, Copy)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

/// A stretch of a source's text.
#[derive(Clone)]
pub struct Span {
    pub source: Arc<Source>,
    pub range: Range<usize>,
    /// Where the key is, if the stretch is the value of an object's member.
    pub key: Option<Range<usize>>,
}

impl Source {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Arc<Self> {
        let text = text.into();
        let later = text.as_bytes().as_chunks::<BLOCK>().0.iter().scan(
            Position::START,
            |position, block| {
                *position = position.after(block);
                Some(*position)
            },
        );
        Arc::new(Self {
            name: name.into(),
            blocks: [Position::START].into_iter().chain(later).collect(),
            text,
        })
    }

    /// Reads UTF-8, or what a byte order mark names. Bytes that are not text give the place of the
    /// first such as the error.
    pub fn decode(name: &str, bytes: &[u8]) -> Result<Arc<Self>, Span> {
        let (text, _, is_malformed) = Encoding::decode(UTF_8, bytes);
        let source = match (text.contains('\r'), text.contains('\n')) {
            (true, true) => Self::new(name, text.replace("\r\n", "\n")),
            (true, false) => Self::new(name, text.replace('\r', "\n")),
            (false, _) => Self::new(name, text),
        };
        // UTF-16 with no mark is valid UTF-8, with a NUL for every other character.
        let fault = match is_malformed {
            true => source.text.find(char::REPLACEMENT_CHARACTER),
            false => source.text.find('\0'),
        };
        match fault {
            Some(at) => Err(source.span(at..at)),
            None => Ok(source),
        }
    }

    pub fn span(self: &Arc<Self>, range: Range<usize>) -> Span {
        Span {
            source: self.clone(),
            range,
            key: None,
        }
    }

    /// For a finding about the file as a whole.
    pub fn whole(self: &Arc<Self>) -> Span {
        self.span(0..0)
    }

    pub fn position(&self, offset: usize) -> Position {
        let start = self.blocks.get(offset / BLOCK).unwrap_or(&Position::START);
        let block = self.text.as_bytes().get(offset - offset % BLOCK..offset);
        start.after(block.unwrap_or_default())
    }

    /// The line that holds `offset`, without its line end, and up to `reach` bytes each way.
    pub fn line_around(&self, offset: usize, reach: usize) -> Range<usize> {
        let [first, middle, last] = [offset.saturating_sub(reach), offset, offset + reach]
            .map(|at| self.text.floor_char_boundary(at));
        let start = self
            .text
            .get(first..middle)
            .and_then(|before| before.rfind('\n'));
        let end = self
            .text
            .get(middle..last)
            .and_then(|after| after.find('\n'));
        start.map_or(first, |at| first + at + 1)..end.map_or(last, |at| middle + at)
    }
}

impl Position {
    const START: Self = Self { line: 1, column: 1 };

    fn after(self, bytes: &[u8]) -> Self {
        let line_ends = bytes.iter().filter(|&&byte| byte == b'\n').count();
        let last_line = bytes.rsplit(|&byte| byte == b'\n').next().unwrap_or(bytes);
        let starts_character = |byte: &&u8| **byte & 0xc0 != 0x80;
        let first_column = if line_ends == 0 { self.column } else { 1 };
        Self {
            line: self.line + line_ends,
            column: first_column + last_line.iter().filter(starts_character).count(),
        }
    }
}

impl Span {
    /// For a finding about a file or folder whose text does not matter.
    pub fn of_file(name: &str) -> Self {
        Source::new(name, "").whole()
    }

    pub fn file(&self) -> &str {
        &self.source.name
    }

    pub fn line(&self) -> usize {
        self.source.position(self.range.start).line
    }

    pub fn text(&self) -> &str {
        self.source.text.get(self.range.clone()).unwrap_or_default()
    }

    /// The key that this value stands under or, with none, the value itself.
    pub fn key(&self) -> Self {
        let range = self.key.as_ref().unwrap_or(&self.range);
        self.source.span(range.clone())
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file(), self.line())
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
