//! Recognizes the rows of an inventory that are layout: totals, units, notes and Markdown fences.
//!
//! A row that could be a machine must stay one, so each rule accounts for every non-empty cell.

#[rustfmt::skip]
const SUMMARY_WORDS: &[&str] = &[
    "total", "totals", "subtotal", "sum", "count", "average", "gesamt", "summe", "gesamtergebnis",
    "anzahl", "totaal", "totale", "合計", "合计",
];
/// Words that accompany a summary word or a count, as in `Grand total` or `(12 rows)`.
#[rustfmt::skip]
const SUMMARY_MODIFIERS: &[&str] = &[
    "grand", "sub", "général", "general", "of", "number", "devices", "computers", "machines", "rows",
    "records", "items", "results", "device", "row", "affected",
];
#[rustfmt::skip]
const NOTE_PREFIXES: &[&str] = &[
    "```", "~~~", "# ", "exported ", "exported:", "generated ", "generated:", "printed ", "source:",
    "note:", "notes:", "end of report",
];
#[rustfmt::skip]
const UNITS: &[&str] = &[
    "kb", "mb", "gb", "tb", "kib", "mib", "gib", "tib", "bytes", "mhz", "ghz", "days", "years", "utc",
    "usd", "eur", "gbp", "kg", "inch", "inches",
];

/// `cells` are the row's non-empty cells, `serial` is its serial number unless that is a
/// placeholder, and `machine_count` is the number of machines above it.
pub fn is_layout_row(cells: &[&str], serial: Option<&str>, machine_count: usize) -> bool {
    let is_note = matches!(cells, [cell] if is_note(cell));
    let is_rule = !cells.iter().any(|it| it.contains(char::is_alphanumeric));
    let is_units_row = machine_count == 0 && cells.iter().all(|cell| is_unit(cell));
    // In a totals row, the serial number column may hold the label or the count.
    let has_serial = serial.is_some_and(|it| !is_summary(it) && it.parse() != Ok(machine_count));
    let is_totals_row = !has_serial
        && cells.iter().any(|cell| is_summary(cell))
        && cells.iter().all(|it| is_summary(it) || is_quantity(it));
    is_note || is_rule || is_units_row || is_totals_row
}

fn is_note(cell: &str) -> bool {
    let cell = cell.to_lowercase();
    let page_number = cell.strip_prefix("page ");
    NOTE_PREFIXES.iter().any(|prefix| cell.starts_with(prefix))
        || page_number.is_some_and(|it| it.starts_with(|c: char| c.is_ascii_digit()))
}

/// Such as `GB`, `[days]`, `%` or `-`.
fn is_unit(cell: &str) -> bool {
    let is_bracketed = cell.starts_with(['(', '[']) && cell.ends_with([')', ']']);
    !cell.contains(char::is_numeric)
        && (is_bracketed || !cell.contains(char::is_alphabetic) || is_listed(UNITS, cell))
}

/// Such as `48.5`, `$1,200` or `512 GB`.
fn is_quantity(cell: &str) -> bool {
    let mut words = cell.split(|c: char| !c.is_alphabetic());
    words.all(|word| word.is_empty() || is_listed(UNITS, word))
}

/// Such as `Total`, `Total devices: 12` or `(12 rows)`, but not the host name `TOTAL-01`.
fn is_summary(cell: &str) -> bool {
    let words = cell.split(|c: char| c.is_whitespace() || ":()*".contains(c));
    let words = Vec::from_iter(words.filter(|word| !word.is_empty()));
    let is_number = |word: &str| !word.contains(char::is_alphabetic);
    let has_label = words.iter().any(|word| is_listed(SUMMARY_WORDS, word));
    let is_count =
        matches!(words[..], [first, second, ..] if is_number(first) && !is_number(second));
    let is_known = |word: &&str| {
        is_number(word) || is_listed(SUMMARY_WORDS, word) || is_listed(SUMMARY_MODIFIERS, word)
    };
    (has_label || is_count) && words.iter().all(is_known)
}

fn is_listed(list: &[&str], word: &str) -> bool {
    list.contains(&&*word.to_lowercase())
}
