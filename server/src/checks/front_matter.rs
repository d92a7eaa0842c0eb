//! Reads the YAML between the `---` lines at the top of a Markdown file.

use std::collections::BTreeMap;
use std::sync::Arc;

use policyseal_shared::clients::claude_code::merge::Value;
use policyseal_shared::limits;
use saphyr::{LoadableYamlNode, Scalar, Yaml};
use serde_json::Value as Plain;

use crate::compile::{Finding, Json, Source, Span};

/// The fields, each with the line of its key as its origin. A file with no front matter has none.
pub fn read(source: &Arc<Source>) -> Result<Json, Box<Finding>> {
    let broken = |span: Span, problem: &str, fix: &str| {
        let message = format!("The front matter of {} {problem}.", source.name);
        let finding = Finding::error("front-matter", &span, message);
        Box::new(
            finding
                .effect("The client reads none of its fields.")
                .fix(fix),
        )
    };
    let line = |offset| source.span(source.line_around(offset, source.text.len()));
    let text = source.text.as_str();
    let (opening, rest) = text.trim_start().split_once('\n').unwrap_or_default();
    let starts_with_field = rest.split_once(':').is_some_and(|(key, _)| is_key(key));
    let closing = lines(rest).find(|(_, line)| line.trim_end() == "---");
    let start = text.len() - rest.len();
    let block = match closing {
        _ if opening.starts_with("```") && rest.starts_with("---\n") => {
            let fix = "Delete the first and the last line of the file.";
            return Err(broken(
                line(start - 1),
                "is inside a Markdown code fence",
                fix,
            ));
        }
        _ if opening.trim_end() != "---" => "",
        Some((end, _)) if text.starts_with("---") => rest.get(..end).unwrap_or_default(),
        _ if !starts_with_field => "",
        Some(_) => {
            let fix = "Remove what stands before the first `---`.";
            return Err(broken(
                line(start - 1),
                "does not start on the first line",
                fix,
            ));
        }
        None => {
            return Err(broken(
                line(0),
                "is never closed",
                "End it with a `---` line.",
            ));
        }
    };
    if let Some((offset, _)) = lines(block).find(|(_, line)| has_no_break_separator(line)) {
        let (problem, fix) = (
            "has a no-break space after a field's name",
            "Replace it with a plain space.",
        );
        return Err(broken(line(start + offset), problem, fix));
    }
    let parsed = parse(block).or_else(|_| parse(&mend(block)));
    let fields = match parsed {
        Ok(Plain::Object(fields)) => fields,
        Ok(Plain::Null) => Default::default(),
        Ok(_) => {
            return Err(broken(
                line(0),
                "has no fields",
                "Write `name: value` on each line.",
            ));
        }
        Err((number, problem)) => {
            let offset = lines(block).take(number).last().map_or(0, |(at, _)| at);
            if problem.contains("duplicate") {
                let message = format!("The front matter of {} has this field twice.", source.name);
                let finding = Finding::error("duplicate-key", &line(start + offset), message)
                    .effect("The client keeps the last one and loses the first.");
                return Err(Box::new(finding.fix("Keep one.")));
            }
            let problem = format!("is not valid YAML: {problem}");
            let fix =
                "Check the indentation and the quotes; a pattern such as \"**/*.ts\" needs them.";
            return Err(broken(line(start + offset), &problem, fix));
        }
    };
    let places: BTreeMap<_, _> = lines(block)
        .filter_map(|(at, line)| Some((line.split_once(':')?.0, start + at)))
        .collect();
    let fields = fields.iter().filter(|(_, value)| !value.is_null());
    let members = fields.map(|(key, value)| {
        let origin = line(places.get(key.as_str()).copied().unwrap_or_default());
        (key.as_str().into(), Json::new(value, &origin))
    });
    Ok(Json {
        value: Value::Object(Arc::new(members.collect())),
        origin: line(0),
    })
}

fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.split_inclusive('\n').scan(0, |next, line| {
        *next += line.len();
        Some((*next - line.len(), line))
    })
}

/// YAML needs a plain space after the colon, and otherwise reads the line as text.
fn has_no_break_separator(line: &str) -> bool {
    line.split_once(":\u{a0}")
        .is_some_and(|(key, _)| is_key(key))
}

fn is_key(text: &str) -> bool {
    !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_alphanumeric() || "_-".contains(c))
}

/// Claude Code forgives tabs, and a top-level value that needed quotes: `description: Use when: x`.
fn mend(block: &str) -> String {
    let is_left_open = |value: &str| value.starts_with('"') && value.matches('"').count() == 1;
    let mended = block.lines().map(|line| match line.split_once(": ") {
        Some((key, value)) if is_key(key) && !is_left_open(value) && parse(line).is_err() => {
            format!("{key}: {}\n", Plain::from(value))
        }
        _ => format!("{}\n", line.replace('\t', "  ")),
    });
    mended.collect()
}

/// An error has its line, from 1.
fn parse(block: &str) -> Result<Plain, (usize, String)> {
    let documents = Yaml::load_from_str(block);
    let documents = documents.map_err(|error| (error.marker().line(), error.info().to_owned()))?;
    let first = documents.first();
    Ok(first.map_or(Plain::Null, |yaml| to_json(yaml, limits::JSON_DEPTH)))
}

fn to_json(yaml: &Yaml, depth: usize) -> Plain {
    let inner = |yaml| to_json(yaml, depth - 1);
    match yaml {
        _ if depth == 0 => Plain::Null,
        Yaml::Value(Scalar::Boolean(flag)) => (*flag).into(),
        Yaml::Value(Scalar::Integer(number)) => (*number).into(),
        Yaml::Value(Scalar::FloatingPoint(number)) => number.0.into(),
        Yaml::Value(Scalar::String(text)) => text.as_ref().into(),
        Yaml::Sequence(items) => items.iter().map(inner).collect(),
        Yaml::Mapping(members) => members
            .iter()
            .filter_map(|(key, value)| Some((key.as_str()?, inner(value))))
            .collect(),
        Yaml::Tagged(_, yaml) => inner(yaml),
        _ => Plain::Null,
    }
}
