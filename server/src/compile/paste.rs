//! Finds the cause of a syntax error in text that was pasted from a web page or a document.

use super::Span;

/// A cause that the parser's own message would not name.
pub struct PasteError {
    pub span: Span,
    /// A clause, without a final period.
    pub problem: String,
    pub fix: &'static str,
}

impl PasteError {
    /// `error` is the position at which a JSON or TOML parser failed.
    pub fn find(error: &Span) -> Option<Self> {
        Self::find_code_fence(error).or_else(|| Self::find_typographic_character(error))
    }

    fn find_code_fence(error: &Span) -> Option<Self> {
        let source = &error.source;
        let error_line = source.line_around(error.range.start, source.text.len());
        let (before, rest) = source.text.split_at_checked(error_line.start)?;
        // An introductory sentence may precede the fence. Any later fence may be inside a string.
        let line_count = if before.trim().is_empty() {
            usize::MAX
        } else {
            1
        };
        let mut offset = error_line.start;
        for line in rest.split_inclusive('\n').take(line_count) {
            if ["```", "~~~"]
                .iter()
                .any(|fence| line.trim_start().starts_with(fence))
            {
                return Some(Self {
                    span: source.span(offset..offset + line.trim_end().len()),
                    problem: "it contains a Markdown code fence".into(),
                    fix: "Delete the opening and closing fence lines, and any text outside them.",
                });
            }
            offset += line.len();
        }
        None
    }

    fn find_typographic_character(error: &Span) -> Option<Self> {
        let source = &error.source;
        let line = source.line_around(error.range.start, source.text.len());
        let (index, character) = find_unquoted_character(source.text.get(line.clone())?)?;
        let (name, fix) = describe_character(character)?;
        let start = line.start + index;
        Some(Self {
            span: source.span(start..start + character.len_utf8()),
            problem: format!("this line has {name} (U+{:04X})", u32::from(character)),
            fix,
        })
    }
}

/// The first typographic character of `line` that is outside every string and comment, with its
/// byte index.
fn find_unquoted_character(line: &str) -> Option<(usize, char)> {
    let (mut open_quote, mut curly_quote) = (None, None);
    let mut characters = line.char_indices();
    while let Some((index, character)) = characters.next() {
        match (open_quote, character) {
            (None, '#' | '/') => return None,
            (None, '"' | '\'') => open_quote = Some(character),
            (None, _) if describe_character(character).is_some() => {
                return Some((index, character));
            }
            (Some('"'), '\\') => drop(characters.next()),
            (Some(quote), _) if quote == character => open_quote = None,
            (Some(_), '”' | '’') => curly_quote = Some((index, character)),
            _ => {}
        }
    }
    // A curly quote that was meant to close the string.
    open_quote.and(curly_quote)
}

/// The name of a typographic character, and the fix for it.
fn describe_character(character: char) -> Option<(&'static str, &'static str)> {
    Some(match character {
        '“' | '”' | '„' | '‘' | '’' => (
            "a curly quote",
            "Replace the curly quotes, which a word processor puts in, with straight ones.",
        ),
        '\u{a0}' | '\u{2007}' | '\u{202f}' => (
            "a no-break space",
            "Replace the no-break spaces, which a web page puts in, with plain ones.",
        ),
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' => {
            ("an invisible character", "Delete it, or retype the line.")
        }
        _ if character.is_whitespace() && !character.is_ascii() => {
            ("a non-ASCII space", "Replace it with a plain space.")
        }
        _ => return None,
    })
}
