//! What the console and the exported report have in common.
//!
//! `maud` escapes every value. Text from outside also goes through [`text`], so that it cannot
//! reorder or hide what stands beside it. Nothing here needs a script or an inline style.

mod diff;

use jiff::Timestamp;
use maud::{Html, html};
use policyseal_shared::clients::Client;
use policyseal_shared::text::printable_lines;

pub use self::diff::{diff, render_comparison};
use crate::api::Standing;

/// Colours for light, dark and print, type, tables, badges and diffs.
pub const STYLE: &str = include_str!("style.css");

/// Text from a device, a policy or a person.
pub fn text(text: &str) -> Html {
    html! { (printable_lines(&text.replace("\r\n", "\n").replace('\t', "    "))) }
}

/// Like [`text`], but renders each span between a pair of backticks as code.
pub fn render_message(message: &str) -> Html {
    let (mut spans, mut rest) = (Vec::new(), message);
    while let Some((before, after)) = rest.split_once('`')
        && let Some((code, after)) = after.split_once('`')
    {
        spans.push((before, code));
        rest = after;
    }
    html! {
        @for (before, code) in spans { (text(before)) code { (text(code)) } }
        (text(rest))
    }
}

pub fn verdict(verdict: Standing) -> Html {
    html! { span.badge.(verdict) { (verdict) } }
}

/// Marks what belongs to a client whose users can undo its policy.
pub fn advisory(client: &dyn Client) -> Html {
    html! { @if client.is_advisory() { " " span.badge.plain { "advisory" } } }
}

pub fn time(time: Timestamp) -> Html {
    html! { time datetime=(time) { (crate::time::show(time)) } }
}

/// "100,000".
pub fn number(number: u64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", self::number(thousands), number % 1000),
    }
}

/// "1 device", "1,200 devices".
pub fn count(count: u64, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", number(count))
}

/// `rows` are `tr` elements.
pub fn table(header: &[&str], rows: Html) -> Html {
    html! {
        div.scrolls {
            table {
                thead { tr { @for name in header { th scope="col" { (name) } } } }
                tbody { (rows) }
            }
        }
    }
}
