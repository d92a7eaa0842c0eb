//! Reads JSON, with comments and trailing commas, into a tree that knows where each value stood.

use std::collections::BTreeMap;
use std::sync::Arc;

use jsonc_parser::common::{Range, Ranged};
use jsonc_parser::errors::ParseErrorKind;
use jsonc_parser::{CollectOptions, ParseOptions, ast, parse_to_ast};
use policyseal_shared::clients::claude_code::merge::{Node, Value};
use policyseal_shared::limits;

use super::{Finding, PasteError, Source, Span};

pub type Json = Node<Span>;

/// The other liberties would have us guess at what was meant.
const DIALECT: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// Gives `None` along with a fatal finding.
pub fn parse(source: &Arc<Source>, findings: &mut Vec<Finding>) -> Option<Json> {
    let mut reader = Reader { source, findings };
    let fault = match reader.document() {
        Ok(json) => return Some(json),
        Err(fault) => *fault,
    };
    findings.push(fault);
    None
}

struct Reader<'a> {
    source: &'a Arc<Source>,
    findings: &'a mut Vec<Finding>,
}

impl Reader<'_> {
    fn document(&mut self) -> Result<Json, Box<Finding>> {
        let parsed = parse_to_ast(&self.source.text, &CollectOptions::default(), &DIALECT);
        let parsed = parsed.map_err(|error| match error.kind() {
            ParseErrorKind::NestingDepthExceeded => self.too_deep(error.range()),
            kind => self.malformed(error.range(), &kind.to_string()),
        })?;
        let value = parsed.value.ok_or_else(|| {
            let message = format!("{} is empty.", self.source.name);
            Finding::fatal("empty-file", &self.source.whole(), message)
                .effect("The client takes no policy from an empty file, and says nothing.")
                .fix("Restore its content, or delete the file.")
        })?;
        self.node(value, &mut Vec::new(), 1)
    }

    fn node(
        &mut self,
        value: ast::Value<'_>,
        path: &mut Vec<Arc<str>>,
        depth: usize,
    ) -> Result<Json, Box<Finding>> {
        let range = value.range();
        let value = match value {
            ast::Value::Array(_) | ast::Value::Object(_) if depth > limits::JSON_DEPTH => {
                return Err(self.too_deep(range));
            }
            ast::Value::NullKeyword(_) => Value::Null,
            ast::Value::BooleanLit(flag) => Value::Bool(flag.value),
            ast::Value::StringLit(text) => Value::String(text.value.into()),
            ast::Value::NumberLit(number) => match number.value.parse() {
                Ok(number) => Value::Number(number),
                Err(_) => return Err(self.malformed(range, "Invalid number")),
            },
            ast::Value::Array(array) => {
                let items = array.elements.into_iter();
                let items = items.map(|item| self.node(item, path, depth + 1));
                Value::Array(Arc::new(items.collect::<Result<_, _>>()?))
            }
            ast::Value::Object(object) => {
                let mut members = BTreeMap::new();
                for member in object.properties {
                    let (key, at) = (Arc::<str>::from(member.name.as_str()), member.name.range());
                    path.push(key.clone());
                    let mut node = self.node(member.value, path, depth + 1)?;
                    node.origin.key = Some(at.start..at.end);
                    if let Some(first) = members.insert(key, node) {
                        self.repeated(&path.join("."), &first, at);
                    }
                    path.pop();
                }
                Value::Object(Arc::new(members))
            }
        };
        let origin = self.span(range);
        Ok(Json { value, origin })
    }

    fn repeated(&mut self, key: &str, first: &Json, second: Range) {
        let line = first.origin.key().line();
        let message = format!("`{key}` is set twice: here, and on line {line}.");
        let finding = Finding::error("duplicate-key", &self.span(second), message)
            .effect("The client keeps the last one and loses the first, without a word.")
            .fix("Merge the two into one.");
        self.findings.push(finding.at(key));
    }

    fn malformed(&self, range: Range, problem: &str) -> Box<Finding> {
        let span = self.span(range);
        let paste = PasteError::find(&span);
        let (span, problem, fix) = match &paste {
            Some(paste) => (&paste.span, &*paste.problem, paste.fix),
            None if problem.contains("escape") => {
                let fix = r"Write each backslash twice, as in C:\\Users, or use forward slashes.";
                (&span, problem, fix)
            }
            None => {
                let fix = "Look for a missing comma, quote or bracket, here or just before.";
                (&span, problem, fix)
            }
        };
        let message = format!("{} is not valid JSON: {problem}.", self.source.name);
        let finding = Finding::fatal("syntax", span, message)
            .effect("The client refuses to start on settings that it cannot parse.");
        Box::new(finding.fix(fix))
    }

    fn too_deep(&self, range: Range) -> Box<Finding> {
        let limit = limits::JSON_DEPTH;
        let message = format!("The JSON is nested past the depth limit of {limit} levels.");
        let span = self.source.span(range.start..range.start + 1);
        Box::new(Finding::fatal("limit", &span, message).fix("Flatten it."))
    }

    fn span(&self, range: Range) -> Span {
        self.source.span(range.start..range.end)
    }
}
