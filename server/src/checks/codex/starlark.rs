//! `.rules` files: calls of `prefix_rule`, in Starlark.
//!
//! Only calls whose arguments are written out are read. Whether any other program would stop Codex
//! cannot be told without running it, so that takes an exception.

use std::collections::BTreeMap;
use std::sync::Arc;

use policyseal_shared::clients::claude_code::merge::Value;

use super::{check_shape, rules};
use crate::compile::{Finding, Json, Source, Span};

pub fn check(source: &Arc<Source>, findings: &mut Vec<Finding>) {
    let mut reader = Reader { source, at: 0 };
    while !reader.rest().is_empty() {
        let Some(rule) = reader.call() else {
            let span = source.span(reader.at..reader.at);
            let message = "This is not a plain call of `prefix_rule`, so it cannot be checked.";
            let finding = Finding::error("unchecked-rules", &span, message)
                .effect("If it is a slip, Codex exits at start-up on every device that gets it.")
                .fix("Look for a missing comma, quote or bracket. If it is sound Starlark, try it with `codex execpolicy check`, and add an exception.");
            return findings.push(finding);
        };
        check_rule(&rule, findings);
    }
}

/// The arguments of each call, unless the file holds anything else.
pub fn calls(source: &Arc<Source>) -> Option<Vec<Json>> {
    let (mut reader, mut calls) = (Reader { source, at: 0 }, Vec::new());
    while !reader.rest().is_empty() {
        calls.push(reader.call()?);
    }
    Some(calls)
}

fn check_rule(rule: &Json, findings: &mut Vec<Finding>) {
    check_shape(rule, "prefix_rule", |_| true, findings);
    findings.extend(rules::check_justification(rule));
    let Some(pattern) = rule.get("pattern") else {
        return;
    };
    findings.extend(rules::check_pattern(pattern));
    for (place, words) in pattern.items().iter().enumerate() {
        rules::check_words(place, words, findings);
    }
    for (key, should_match) in [("match", true), ("not_match", false)] {
        let examples = rule.get(key).map_or(&[][..], Json::items).iter();
        for example in examples.filter(|example| matches(pattern, example) != should_match) {
            let problem = format!("The pattern contradicts this example of `{key}`");
            findings.push(rules::invalid(
                example,
                &problem,
                "Correct the one or the other.",
            ));
        }
    }
}

fn matches(pattern: &Json, example: &Json) -> bool {
    let words = match example.as_str() {
        Some(line) => shlex::split(line).unwrap_or_default(),
        None => example
            .items()
            .iter()
            .filter_map(|word| Some(word.as_str()?.into()))
            .collect(),
    };
    let fits = |(allowed, word): (&Json, &String)| {
        allowed
            .items()
            .iter()
            .chain([allowed])
            .any(|it| it.as_str() == Some(word))
    };
    words.len() >= pattern.items().len() && pattern.items().iter().zip(&words).all(fits)
}

struct Reader<'a> {
    source: &'a Arc<Source>,
    at: usize,
}

impl<'a> Reader<'a> {
    /// What is left, past any space and comments.
    fn rest(&mut self) -> &'a str {
        let text = &self.source.text;
        let mut rest = text.get(self.at..).unwrap_or_default().trim_ascii_start();
        while rest.starts_with('#') {
            rest = rest
                .split_once('\n')
                .map_or("", |(_, rest)| rest.trim_ascii_start());
        }
        self.at = text.len() - rest.len();
        rest
    }

    fn take(&mut self, word: &str) -> Option<()> {
        self.rest().starts_with(word).then(|| self.at += word.len())
    }

    fn node(&self, start: usize, value: Value<Span>) -> Json {
        let origin = self.source.span(start..self.at);
        Json { value, origin }
    }

    fn call(&mut self) -> Option<Json> {
        let start = self.at;
        // Indentation has a meaning.
        (self.source.position(start).column == 1).then_some(())?;
        self.take("prefix_rule")?;
        self.take("(")?;
        let mut arguments = BTreeMap::new();
        self.until(")", |reader| {
            let name = reader
                .rest()
                .split(|c: char| !c.is_ascii_alphabetic() && c != '_')
                .next()?;
            let key = reader.at..reader.at + name.len();
            reader.take(name).filter(|()| !name.is_empty())?;
            reader.take("=")?;
            let mut value = reader.value(0)?;
            value.origin.key = Some(key);
            arguments.insert(name.into(), value).is_none().then_some(())
        })?;
        Some(self.node(start, Value::Object(Arc::new(arguments))))
    }

    fn value(&mut self, depth: usize) -> Option<Json> {
        let (rest, start) = (self.rest(), self.at);
        if depth < 2 && self.take("[").is_some() {
            let mut items = Vec::new();
            self.until("]", |reader| {
                reader.value(depth + 1).map(|item| items.push(item))
            })?;
            return Some(self.node(start, Value::Array(Arc::new(items))));
        }
        let mut chars = rest.chars();
        let quote = chars.next().filter(|c| "\"'".contains(*c))?;
        let mut text = String::new();
        loop {
            match chars.next().filter(|&c| c != '\n')? {
                '\\' => text.push(chars.next().filter(|c| "\\\"'".contains(*c))?),
                c if c == quote => break,
                c => text.push(c),
            }
        }
        self.at += rest.len() - chars.as_str().len();
        Some(self.node(start, Value::String(text.into())))
    }

    /// Reads items, with commas between them, up to `close`.
    fn until(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        while self.take(close).is_none() {
            item(self)?;
            if self.take(",").is_none() {
                return self.take(close);
            }
        }
        Some(())
    }
}
