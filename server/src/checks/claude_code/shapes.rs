//! Holds a document against the catalogue: keys, types, bounds and allowed words.

use policyseal_shared::clients::claude_code::catalogue::{self, Key, Record, Shape, Text};
use policyseal_shared::clients::claude_code::merge::Value;
use policyseal_shared::clients::claude_code::rules::List;

use super::{alternatives, env, hooks, keys, rules, text};
use crate::checks::{spelling, values};
use crate::compile::{Finding, Json, Severity, Span};

/// Checks a JSON file whose top is the catalogue's `record`.
pub fn check(document: &Json, record: &str, findings: &mut Vec<Finding>) {
    Walk::new(false, findings).object(document, record);
}

pub fn check_front_matter(fields: &Json, record: &str, findings: &mut Vec<Finding>) {
    Walk::new(true, findings).object(fields, record);
}

struct Walk<'a, 'f> {
    /// The client converts its scalars as needed, and other programs keep fields there too.
    is_front_matter: bool,
    path: Vec<&'a str>,
    /// What the client does with a bad value here, from the nearest key that says.
    invalid: Option<&'static str>,
    /// The item of a list is dropped by itself.
    in_list: bool,
    findings: &'f mut Vec<Finding>,
}

impl<'a, 'f> Walk<'a, 'f> {
    fn new(is_front_matter: bool, findings: &'f mut Vec<Finding>) -> Self {
        Self {
            is_front_matter,
            path: Vec::new(),
            invalid: None,
            in_list: false,
            findings,
        }
    }

    fn object(&mut self, node: &'a Json, name: &str) {
        let common = catalogue::record(name);
        let selector = common.iter().find(|(_, key)| key.selects);
        let variant = selector.map(|(field, key)| {
            let chosen = node.get(field)?.as_str()?;
            let is_known = key.values.iter().any(|word| word == chosen);
            is_known.then(|| catalogue::record(&format!("{name}/{chosen}")))
        });
        let records: Vec<&'static Record> = [common].into_iter().chain(variant.flatten()).collect();
        let mut meant = Vec::new();
        for (field, value) in node.members() {
            match records.iter().find_map(|record| record.get(field)) {
                Some(key) => self.member(field, value, key),
                // Without a known variant, there is no telling which keys belong.
                None if matches!(variant, Some(None)) => {}
                None if values::is_comment(field) && name != "hooks" => {}
                None => meant.extend(self.unknown(field, value, &records)),
            }
        }
        for (field, key) in records.iter().copied().flatten() {
            if key.required && node.get(field).is_none() && !meant.contains(&field.as_str()) {
                self.missing(node, field, key);
            }
        }
        if name == "hooks" {
            hooks::check(node, self.findings);
        }
    }

    fn member(&mut self, field: &'a str, value: &'a Json, key: &'static Key) {
        let outer = self.invalid;
        self.invalid = key.invalid.as_deref().or(outer);
        self.path.push(field);
        if key.global {
            self.findings.push(keys::global(field, value));
        }
        if key.nullable && matches!(value.value, Value::Null) {
            self.findings
                .extend(keys::check_null(&self.path.join("."), value, key));
        } else {
            self.value(value, &key.shape, key);
        }
        self.path.pop();
        self.invalid = outer;
    }

    /// Returns the key that was meant.
    fn unknown(
        &mut self,
        field: &str,
        value: &Json,
        known: &[&'static Record],
    ) -> Option<&'static str> {
        let key = keys::Unknown {
            parent: &self.path,
            name: field,
            value,
        };
        let meant = keys::meant(field, known);
        let is_settings =
            !self.is_front_matter && !self.in_list && self.path.first() != Some(&"mcpServers");
        let misplaced = || key.misplaced().filter(|_| is_settings);
        self.findings.extend(match meant {
            Some(meant) => Some(key.misspelt(meant)),
            None if self.is_front_matter && self.path.is_empty() => None,
            None => Some(misplaced().unwrap_or_else(|| key.merely_unknown())),
        });
        meant
    }

    fn missing(&mut self, node: &Json, field: &str, key: &Key) {
        let owner = match self.path.is_empty() {
            true => node.origin.file().to_owned(),
            false => format!("An entry of `{}`", self.path.join(".")),
        };
        let effect = key
            .invalid
            .as_deref()
            .or(self.invalid)
            .unwrap_or("does not load it");
        let at: Vec<_> = self.path.iter().copied().chain([field]).collect();
        let finding = Finding::error(
            "missing-key",
            &node.origin.key(),
            format!("{owner} has no `{field}`."),
        )
        .effect(format!("The client {effect}."))
        .fix(format!("Add `{field}`: {}.", describe(&key.shape, key)));
        self.findings.push(finding.at(at.join(".")));
    }

    fn value(&mut self, node: &'a Json, shape: &Shape, key: &'static Key) {
        match (shape, &node.value) {
            (Shape::Any, _) | (Shape::Bool, Value::Bool(_)) => {}
            (Shape::Either(first, other), _) if fits(first, node) || fits(other, node) => {
                self.value(node, if fits(first, node) { first } else { other }, key);
            }
            (Shape::Integer | Shape::Number, Value::Number(number)) if fits(shape, node) => {
                let number = number.as_f64().unwrap_or_default();
                if key.min.is_some_and(|min| number < min)
                    || key.max.is_some_and(|max| number > max)
                {
                    self.bad_value(
                        node,
                        &format!("cannot be {number}"),
                        &describe(shape, key),
                        key,
                    );
                }
            }
            (Shape::Text(kind), Value::String(text)) => self.text(node, text, *kind, key),
            (Shape::List(item), Value::Array(items)) => {
                let outer = (self.invalid, self.in_list);
                // One bad hook stops the client; in any other list, the rest is kept.
                if self.path.first() != Some(&"hooks") && self.path.first() != Some(&"mcpServers") {
                    self.invalid = Some("drops that entry");
                }
                self.in_list = true;
                items.iter().for_each(|node| self.value(node, item, key));
                (self.invalid, self.in_list) = outer;
            }
            (Shape::Map(inner), Value::Object(_)) => {
                for (name, member) in node.members().filter(|(name, _)| !values::is_comment(name)) {
                    self.path.push(name);
                    self.value(member, inner, key);
                    self.path.pop();
                }
            }
            (Shape::Record(name), Value::Object(_)) => self.object(node, name),
            _ if self.is_front_matter && converts(shape, node) => {}
            _ => {
                let (wanted, found) = (describe(shape, key), describe_value(node));
                let message = format!("`{}` takes {wanted}, not {found}.", self.path.join("."));
                let fix = match (shape, &node.value) {
                    (Shape::List(item), _) if fits(item, node) => "Put it in [ ].".into(),
                    _ => format!("Write {wanted}, or remove it."),
                };
                self.report(Finding::error("wrong-type", &node.origin, message).fix(fix));
            }
        }
    }

    fn text(&mut self, node: &Json, text: &str, kind: Text, key: &Key) {
        if kind == Text::Location {
            return self
                .findings
                .extend(env::check_location(&self.path.join("."), node));
        }
        if kind == Text::Rule {
            return self.rules(&node.origin, text);
        }
        if !key.values.is_empty()
            && key.matches.is_none()
            && !key.values.iter().any(|word| word == text)
        {
            let near = spelling::nearest(text, key.values.iter().map(String::as_str));
            let wanted =
                near.map_or_else(|| alternatives(&key.values), |word| alternatives(&[word]));
            self.bad_value(node, &format!("cannot be \"{text}\""), &wanted, key);
        } else if let Some(wanted) = text::wanted_instead(kind, text) {
            self.bad_value(node, &format!("cannot be \"{text}\""), &wanted, key);
        }
    }

    fn rules(&mut self, span: &Span, text: &str) {
        let list = List::ALL
            .into_iter()
            .find(|list| self.path == ["permissions", list.key()]);
        if self.is_front_matter && self.path.len() == 1 {
            let rules = rules::split(text).into_iter();
            self.findings
                .extend(rules.filter_map(|rule| rules::check(rule, None, span)));
        } else {
            self.findings.extend(rules::check(text, list, span));
        }
    }

    fn bad_value(&mut self, node: &Json, problem: &str, wanted: &str, key: &Key) {
        let severity = if key.open {
            Severity::Warning
        } else {
            Severity::Error
        };
        let message = format!("`{}` {problem}.", self.path.join("."));
        let finding = Finding::new(severity, "invalid-value", &node.origin, message);
        self.report(finding.fix(format!("Write {wanted}.")));
    }

    fn report(&mut self, finding: Finding) {
        let known = self.invalid.filter(|_| !self.is_front_matter);
        let effect = known.unwrap_or("goes on without it");
        let finding = finding.effect(format!("The client {effect}."));
        self.findings.push(finding.at(self.path.join(".")));
    }
}

fn fits(shape: &Shape, node: &Json) -> bool {
    match (shape, &node.value) {
        (Shape::Either(first, other), _) => fits(first, node) || fits(other, node),
        (Shape::Integer, Value::Number(n)) => n.as_f64().is_some_and(|n| n.fract() == 0.0),
        (Shape::Any, _)
        | (Shape::Bool, Value::Bool(_))
        | (Shape::Number, Value::Number(_))
        | (Shape::Text(_), Value::String(_))
        | (Shape::List(_), Value::Array(_))
        | (Shape::Map(_) | Shape::Record(_), Value::Object(_)) => true,
        _ => false,
    }
}

/// What the client makes of a scalar in front matter.
fn converts(shape: &Shape, node: &Json) -> bool {
    const SWITCHES: [&str; 6] = ["true", "false", "yes", "no", "on", "off"];
    match (shape, &node.value) {
        (Shape::Bool, Value::String(text)) => SWITCHES.contains(&text.to_lowercase().as_str()),
        (Shape::Bool, Value::Number(number)) => matches!(number.as_u64(), Some(0 | 1)),
        (Shape::Integer, Value::String(text)) => text.parse::<u64>().is_ok(),
        (Shape::Text(Text::Plain), Value::Number(_) | Value::Bool(_)) => true,
        _ => false,
    }
}

fn describe(shape: &Shape, key: &Key) -> String {
    let number = |noun: &str| match (key.min, key.max) {
        (Some(min), Some(max)) => format!("{noun} from {min} to {max}"),
        (Some(min), None) => format!("{noun} of at least {min}"),
        _ => noun.into(),
    };
    match shape {
        Shape::Any => "a value".into(),
        Shape::Bool => "true or false".into(),
        Shape::Integer => number("a whole number"),
        Shape::Number => number("a number"),
        Shape::Text(_) if !key.values.is_empty() => alternatives(&key.values),
        Shape::Text(_) => "a string".into(),
        Shape::List(_) => "a list".into(),
        Shape::Map(_) | Shape::Record(_) => "an object".into(),
        Shape::Either(first, other) => {
            format!("{} or {}", describe(first, key), describe(other, key))
        }
    }
}

fn describe_value(node: &Json) -> &'static str {
    match node.value {
        Value::Null => "null",
        Value::Bool(true) => "true",
        Value::Bool(false) => "false",
        Value::Number(ref number) if number.is_f64() => "a fraction",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "an object",
    }
}
