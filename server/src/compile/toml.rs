//! Reads TOML into the same tree as JSON, and writes such a tree as TOML.

use std::collections::BTreeMap;
use std::sync::Arc;

use policyseal_shared::clients::claude_code::merge::Value;
use policyseal_shared::{json, limits};
use serde_json::Number;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Finding, Json, PasteError, Source, Span};

/// Gives `None` along with a fatal finding.
pub fn parse(source: &Arc<Source>, findings: &mut Vec<Finding>) -> Option<Json> {
    document(source).map_err(|fault| findings.push(*fault)).ok()
}

fn document(source: &Arc<Source>) -> Result<Json, Box<Finding>> {
    let table = DeTable::parse(&source.text).map_err(|error| {
        let span = source.span(error.span().unwrap_or_default());
        malformed(&span, error.message().trim())
    })?;
    if table.get_ref().is_empty() {
        let message = format!("{} sets nothing.", source.name);
        let finding = Finding::fatal("empty-file", &source.whole(), message)
            .effect("The client takes no policy from an empty file, and says nothing.");
        return Err(finding
            .fix("Restore its content, or delete the file.")
            .into());
    }
    let top = Spanned::new(0..0, DeValue::Table(table.into_inner()));
    node(source, &top, 1)
}

fn node(
    source: &Arc<Source>,
    written: &Spanned<DeValue<'_>>,
    depth: usize,
) -> Result<Json, Box<Finding>> {
    let origin = source.span(written.span());
    let number = |number: Option<Number>| {
        let problem = || malformed(&origin, "the number is out of range");
        number.map(Value::Number).ok_or_else(problem)
    };
    let value = match written.get_ref() {
        DeValue::Array(_) | DeValue::Table(_) if depth > limits::JSON_DEPTH => {
            let limit = limits::JSON_DEPTH;
            let message = format!("The TOML is nested past the depth limit of {limit} levels.");
            let finding = Finding::fatal("limit", &origin, message);
            return Err(finding.fix("Flatten it.").into());
        }
        DeValue::String(text) => Value::String(text.as_ref().into()),
        DeValue::Boolean(flag) => Value::Bool(*flag),
        DeValue::Integer(digits) => {
            let parsed = i64::from_str_radix(digits.as_str(), digits.radix());
            number(parsed.ok().map(Number::from))?
        }
        DeValue::Float(digits) => number(digits.as_str().parse().ok().and_then(Number::from_f64))?,
        DeValue::Datetime(_) => {
            let finding = Finding::fatal("wrong-type", &origin, "No setting takes a date.");
            return Err(finding.fix("Put it in quotes.").into());
        }
        DeValue::Array(items) => {
            let items = items.iter().map(|item| node(source, item, depth + 1));
            Value::Array(Arc::new(items.collect::<Result<_, _>>()?))
        }
        DeValue::Table(table) => {
            let mut members = BTreeMap::new();
            for (key, member) in table.iter() {
                let mut member = node(source, member, depth + 1)?;
                member.origin.key = Some(key.span());
                members.insert(key.get_ref().as_ref().into(), member);
            }
            Value::Object(Arc::new(members))
        }
    };
    Ok(Json { value, origin })
}

fn malformed(span: &Span, problem: &str) -> Box<Finding> {
    let paste = PasteError::find(span);
    let (span, problem) = (paste.as_ref()).map_or((span, problem), |it| (&it.span, &it.problem));
    let message = format!("{} is not valid TOML: {problem}.", span.file());
    let fix = if let Some(paste) = &paste {
        paste.fix
    } else if problem.contains("escape") {
        r"Put a text that has backslashes in single quotes, as in 'C:\Users' or '\s+'."
    } else if problem.contains("duplicate") {
        "Merge the two into one. Each entry of a list of tables starts with [[name]]."
    } else {
        "Look for a missing comma, quote or bracket, here or just before."
    };
    let finding = Finding::fatal("syntax", span, message)
        .effect("The client refuses to start, or runs without the whole file.");
    finding.fix(fix).into()
}

/// Writes only what TOML 0.5 has. The library's writer would use later forms of strings, and Gemini
/// CLI passes over a file that holds one.
pub fn to_string(document: &Json) -> String {
    let mut text = String::new();
    write_table(document, "", &mut text);
    text.trim_start().into()
}

/// `prefix` is the table's dotted name and a dot, or empty at the top.
fn write_table(table: &Json, prefix: &str, text: &mut String) {
    let is_section = |value: &Json| match value.items() {
        [] => value.is_object(),
        // Tables of one key each read best on one line.
        items => items.iter().all(|item| item.members().count() > 1),
    };
    let (sections, values): (Vec<_>, Vec<_>) =
        table.members().partition(|(_, value)| is_section(value));
    for (name, value) in values {
        text.extend([&key(name), " = ", &format_inline(value), "\n"]);
    }
    for (name, section) in sections {
        let name = format!("{prefix}{}", key(name));
        let (header, tables) = match section.is_object() {
            true => (format!("\n[{name}]\n"), std::slice::from_ref(section)),
            false => (format!("\n[[{name}]]\n"), section.items()),
        };
        for table in tables {
            text.push_str(&header);
            write_table(table, &format!("{name}."), text);
        }
    }
}

pub(super) fn format_inline(node: &Json) -> String {
    match &node.value {
        Value::String(text) => quoted(text),
        Value::Array(items) => {
            let items: Vec<_> = items.iter().map(format_inline).collect();
            format!("[{}]", items.join(", "))
        }
        Value::Object(_) => {
            let member = |(name, value)| format!("{} = {}", key(name), format_inline(value));
            let members: Vec<_> = node.members().map(member).collect();
            format!("{{ {} }}", members.join(", "))
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => json::to_string(node),
    }
}

fn key(name: &str) -> String {
    let is_bare = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    match !name.is_empty() && name.chars().all(is_bare) {
        true => name.into(),
        false => quoted(name),
    }
}

/// A string of JSON is one of TOML too, but for one control character.
fn quoted(text: &str) -> String {
    json::to_string(&text).replace('\x7f', r"\u007f")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_written_reads_back_the_same() {
        let written = r#"
            "" = 0x10
            "a.b" = [[1.5, 1e300], [], [{}]]
            quotes = """"it's"\u007f\n""""
            [empty]
            [[rule]]
            a = true
            pattern = [{ token = "x" }, { any_of = ["y"], more = -1 }]
            [rule.checker.deep]
            [[rule]]
            a = false
            b = [{ x = 1, y = 2 }]
        "#;
        let read = |text: &str| document(&Source::new("a.toml", text)).unwrap();
        let text = to_string(&read(written));
        assert_eq!(read(&text), read(written), "{text}");
        assert!(text.contains(r#"quotes = "\"it's\"\u007f\n\"""#), "{text}");
    }
}
