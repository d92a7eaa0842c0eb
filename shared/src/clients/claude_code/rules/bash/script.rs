//! A command line, parsed by tree-sitter, and how much of it the client can analyse.

use std::ops::Range;

use tree_sitter::{Node, Parser};

use super::super::Place;
use super::among;
use super::word::{Variable, Variables, get_children, get_literal_heredoc, get_text};
pub use super::word::{Word, spell};

/// The variables of the shell that the client accepts within a longer quoted string.
const SHELL_VARIABLES: &str = "? HOSTNAME LOGNAME OLDPWD PATH RANDOM SHELL TMPDIR UID USER";

/// The variables that may precede a command in a line whose other commands are read-only.
const DISPLAY_VARIABLES: &str = "CI FORCE_COLOR LANG LC_ALL LC_CTYPE NO_COLOR TZ";

/// The client asks for it until it has run a command, and so has read the shell's variables.
const FIRST_ASSIGNMENT: &str =
    "an assignment or a `for` loop, if it is the session's first command";

/// What a piece of syntax costs the whole line. Each level includes the ones before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    /// Every command needs an allow rule, even a read-only one or one that acceptEdits approves.
    NeedsRules,
    /// No allow rule with a pattern approves the line.
    Unapprovable,
    /// Of the checks on files, only the Read and Edit deny rules remain.
    Untraceable,
    /// No file is checked.
    Opaque,
}

#[derive(Default)]
pub struct Script<'t> {
    /// Every simple command, however deeply nested.
    pub commands: Vec<Command<'t>>,
    pub redirects: Vec<Redirect<'t>>,
    /// The greatest obstacle, and a description of the syntax.
    pub obstacle: Option<(Obstacle, &'static str)>,
    /// Something that the client analyses in some cases only.
    pub doubtful: Option<&'static str>,
    /// The operators between commands, and the redirections and comments, in source order.
    pub separators: Vec<(Range<usize>, &'t str)>,
    pub has_background: bool,
    pub is_malformed: bool,
    variables: Variables<'t>,
    /// Where the last substitution ends whose files the client does not check.
    unchecked_until: usize,
}

pub struct Command<'t> {
    /// The `NAME=value` before it.
    pub assignments: Vec<&'t str>,
    pub words: Vec<Word<'t>>,
    /// It is inside a substitution whose files the client does not check in an untraceable line.
    pub is_unchecked: bool,
}

pub struct Redirect<'t> {
    pub operator: &'t str,
    pub target: Word<'t>,
}

impl<'t> Script<'t> {
    pub fn parse(source: &'t str, place: &Place) -> Self {
        let mut parser = Parser::new();
        let language = parser.set_language(&tree_sitter_bash::LANGUAGE.into());
        let tree = language.ok().and_then(|()| parser.parse(source, None));
        let shell_variables = SHELL_VARIABLES.split(' ');
        let mut script = Self {
            is_malformed: tree
                .as_ref()
                .is_none_or(|tree| tree.root_node().has_error()),
            variables: shell_variables
                .map(|name| (name, Variable::Runtime(None)))
                .chain([
                    ("HOME", Variable::Home(place.home.clone())),
                    ("PWD", Variable::Runtime(Some(place.cwd.clone()))),
                ])
                .collect(),
            ..Self::default()
        };
        if has_escaped_whitespace(source) {
            script.record(Obstacle::Opaque, "a backslash before a space or line break");
        }
        if has_quote_after_brace(source) {
            script.record(Obstacle::Opaque, "a quote after an opening brace");
        }
        let mut pending: Vec<_> = tree.iter().map(|tree| tree.root_node()).collect();
        while let Some(node) = pending.pop() {
            let body = get_literal_heredoc(get_text(node, source));
            match body.filter(|_| node.kind() == "command_substitution") {
                Some(body) => script.visit_message(node, source, body),
                None => {
                    script.visit(node, source);
                    pending.extend(get_children(node).into_iter().rev());
                }
            }
        }
        // The client discards a `cd` that names its working directory before it applies any rule.
        script.commands.retain(|command| {
            !matches!(&command.words[..], [cd, target] if cd.raw == "cd" && target.raw == place.cwd)
        });
        script
    }

    pub fn has_obstacle(&self, least: Obstacle) -> bool {
        self.obstacle.is_some_and(|(obstacle, _)| obstacle >= least)
    }

    fn record(&mut self, obstacle: Obstacle, description: &'static str) {
        if !self.has_obstacle(obstacle) {
            self.obstacle = Some((obstacle, description));
        }
    }

    fn visit(&mut self, node: Node, source: &'t str) {
        use Obstacle::{NeedsRules, Opaque, Unapprovable, Untraceable};
        let raw = get_text(node, source);
        let parent = || node.parent().map_or("", |parent| parent.kind());
        let is_operator = || among("list pipeline program", parent());
        if among("file_redirect comment", node.kind())
            || among("| && || ; |&", node.kind()) && is_operator()
        {
            self.separators.push((node.byte_range(), raw));
        }
        match node.kind() {
            "command" | "declaration_command" | "unset_command" | "test_command" => {
                self.visit_command(node, source)
            }
            "variable_assignment" if parent() != "command" => self.visit_assignment(node, source),
            "simple_expansion" => self.visit_variable(node, source),
            "file_redirect" | "pipeline" | "&&" | "||" if parent() == "heredoc_redirect" => {
                self.record(Opaque, "text after the start of a here-document")
            }
            "file_redirect" => self.visit_redirect(node, source),
            "&" => self.has_background = true,
            "for_statement" | "while_statement" | "if_statement"
                if parent() == "redirected_statement" =>
            {
                self.record(Opaque, "a redirected loop or condition")
            }
            "for_statement" => {
                let variable = node.child_by_field_name("variable");
                self.variables
                    .remove(variable.map_or("", |name| get_text(name, source)));
                self.record(NeedsRules, "a loop");
                self.doubtful = Some(FIRST_ASSIGNMENT);
            }
            "while_statement" => self.record(NeedsRules, "a loop"),
            "if_statement" | "negated_command" => self.record(NeedsRules, "a condition"),
            "|&" => self.record(NeedsRules, "`|&`"),
            "<<-" => self.record(Unapprovable, "`<<-`"),
            "heredoc_start" if !raw.contains(['\'', '"', '\\']) => {
                self.record(Opaque, "an unquoted here-document")
            }
            "heredoc_start" | "herestring_redirect" => self.record(NeedsRules, "a here-document"),
            "arithmetic_expansion" => self.record(NeedsRules, "arithmetic"),
            // A message whose end marker is indented, which the client may or may not find.
            "command_substitution" if raw.trim_start().starts_with("$(cat <<'") => {
                self.is_malformed = true
            }
            "command_substitution" if is_in_longer_string(node) => {
                self.record(NeedsRules, "a substitution")
            }
            "command_substitution" => {
                self.unchecked_until = self.unchecked_until.max(node.end_byte());
                let is_value = among("variable_assignment for_statement", parent());
                self.record(if is_value { NeedsRules } else { Opaque }, "a substitution");
            }
            "subshell" if parent() == "redirected_statement" => {
                self.record(Opaque, "a redirected subshell")
            }
            "subshell" => self.record(Untraceable, "a subshell"),
            "string" | "raw_string" if has_comment_line(raw) && !is_message(raw) => {
                self.record(Untraceable, "a quoted line that starts with `#`")
            }
            "process_substitution" => self.record(Opaque, "a process substitution"),
            "expansion" => self.record(Opaque, "a variable in braces"),
            "compound_statement" | "function_definition" => {
                self.record(Opaque, "a group of commands")
            }
            "case_statement" | "c_style_for_statement" => {
                self.record(Opaque, "a `case` or a counting loop")
            }
            "ansi_c_string" => self.record(Opaque, "escape codes"),
            "brace_expression" => self.record(Opaque, "a brace expansion"),
            "word" if raw.contains('{') => {
                let word = node.parent().filter(|_| parent() == "concatenation");
                let text = get_text(word.unwrap_or(node), source);
                match text.contains(',') || text.contains("..") {
                    true => self.record(Opaque, "a brace expansion"),
                    false => self.record(NeedsRules, "an unquoted brace"),
                }
            }
            "word" if raw.starts_with('=') && parent() == "command" || raw.contains("~[") => {
                self.doubtful = Some("syntax that zsh expands")
            }
            "word" if raw.starts_with('~') || raw.contains(":~") || raw.contains("=~/") => {
                self.record(NeedsRules, "`~`")
            }
            "array" => self.doubtful = Some("an array"),
            _ => {}
        }
    }

    fn visit_command(&mut self, node: Node, source: &'t str) {
        let mut command = Command {
            assignments: Vec::new(),
            words: Vec::new(),
            is_unchecked: node.start_byte() < self.unchecked_until,
        };
        let mut pending: Vec<_> = get_children(node).into_iter().rev().collect();
        while let Some(part) = pending.pop() {
            match part.kind() {
                "variable_assignment" if node.kind() == "command" => {
                    command.assignments.push(get_text(part, source))
                }
                "unary_expression" | "binary_expression" => {
                    pending.extend(get_children(part).into_iter().rev())
                }
                "file_redirect" | "herestring_redirect" | "subshell" => {}
                _ => command.words.push(Word::new(part, source, &self.variables)),
            }
        }
        let mut names = command
            .assignments
            .iter()
            .filter_map(|it| it.split('=').next());
        if !names.all(|name| among(DISPLAY_VARIABLES, name)) {
            self.record(Obstacle::NeedsRules, "an assignment");
        }
        match command.words.split_first() {
            Some((program, _)) if program.raw == "time" => {
                self.record(Obstacle::NeedsRules, "`time`")
            }
            Some((program, _)) if among(". eval source", program.raw) => {
                self.record(Obstacle::Untraceable, "`eval` or `source`")
            }
            Some((program, arguments))
                if program.raw != "echo"
                    && arguments.iter().any(|word| word.raw.contains("$HOME")) =>
            {
                self.record(Obstacle::NeedsRules, "`$HOME`")
            }
            Some((program, names)) if program.raw == "read" => {
                let names = names.iter().map(|name| (name.raw, Variable::Runtime(None)));
                self.variables.extend(names);
            }
            _ => {}
        }
        self.commands.push(command);
    }

    fn visit_assignment(&mut self, node: Node, source: &'t str) {
        let name = node.child_by_field_name("name");
        let name = name.map_or("", |name| get_text(name, source));
        let value = node.child_by_field_name("value");
        let variable = match value.map(|value| Word::new(value, source, &self.variables)) {
            Some(word) if word.is_dynamic => Variable::Runtime(None),
            word => Variable::Literal(word.map(|word| word.text).unwrap_or_default()),
        };
        self.variables.insert(name, variable);
        self.record(Obstacle::NeedsRules, "an assignment");
        self.doubtful = Some(FIRST_ASSIGNMENT);
        let is_quoted_export = node
            .parent()
            .is_some_and(|it| it.kind() == "declaration_command")
            && value.is_some_and(|value| value.kind() == "string");
        if name == "PATH" && is_quoted_export {
            self.doubtful = Some("an assignment to PATH");
        } else if among("IFS PATH", name) {
            self.record(Obstacle::Opaque, "an assignment to PATH or IFS");
        } else if among("CDPATH ENV HOME PS4 PWD SHELLOPTS TMPDIR", name)
            || ["BASH", "DYLD_", "GIT_", "LD_"]
                .iter()
                .any(|prefix| name.starts_with(prefix))
        {
            self.doubtful = Some("an assignment to a special variable");
        }
    }

    fn visit_variable(&mut self, node: Node, source: &str) {
        let name = get_text(node, source).trim_start().trim_start_matches('$');
        let is_quoted = node.parent().is_some_and(|it| it.kind() == "string");
        match self.variables.get(name) {
            Some(Variable::Home(_)) => {}
            Some(Variable::Literal(value)) if is_quoted || !value.contains([' ', '*', '?']) => {
                self.record(Obstacle::Unapprovable, "a variable that it sets")
            }
            Some(Variable::Runtime(_)) if is_in_longer_string(node) => {
                if name == "?" {
                    self.record(Obstacle::NeedsRules, "`$?`")
                }
            }
            Some(Variable::Runtime(Some(_))) if is_quoted => {
                self.record(Obstacle::Untraceable, "a variable")
            }
            _ => self.record(Obstacle::Opaque, "a variable"),
        }
    }

    fn visit_redirect(&mut self, node: Node, source: &'t str) {
        let operator = get_children(node).into_iter().find(|part| !part.is_named());
        let mut cursor = node.walk();
        let mut targets = node.children_by_field_name("destination", &mut cursor);
        if let Some((operator, target)) = operator.zip(targets.next()) {
            let redirect = Redirect {
                operator: get_text(operator, source),
                target: Word::new(target, source, &self.variables),
            };
            if !among("< > >>", redirect.operator) && !redirect.is_descriptor() {
                self.record(Obstacle::NeedsRules, "`&>`, `>&` or `>|`");
            }
            self.redirects.push(redirect);
        }
        self.is_malformed |= targets.next().is_some();
    }

    /// `"$(cat <<'EOF' … EOF)"` is plain text to the client, if it is the value of a flag.
    fn visit_message(&mut self, node: Node, source: &str, body: &str) {
        let Some(string) = node.parent().filter(|parent| parent.kind() == "string") else {
            return self.record(Obstacle::Opaque, "a substitution");
        };
        let flag = string.prev_sibling().filter(|_| !is_in_longer_string(node));
        let flag = flag.map_or("", |flag| get_text(flag, source));
        let takes_text = body.contains('\n') || among("-m -am --body --message --title", flag);
        match flag.starts_with('-') && !flag.contains('=') && takes_text {
            true => self.record(Obstacle::NeedsRules, "a here-document"),
            false => self.record(Obstacle::Unapprovable, "a here-document as an operand"),
        }
    }
}

impl Redirect<'_> {
    /// As in `2>&1`.
    pub fn is_descriptor(&self) -> bool {
        let target = &self.target.text;
        self.operator.ends_with('&') && (target == "-" || target.parse::<u8>().is_ok())
    }

    pub fn has_file(&self) -> bool {
        !self.is_descriptor() && self.target.text != "/dev/null"
    }
}

fn is_in_longer_string(node: Node) -> bool {
    let string = node.parent().filter(|parent| parent.kind() == "string");
    string.is_some_and(|string| {
        let mut parts = get_children(string).into_iter();
        parts.any(|part| part.kind() == "string_content")
    })
}

fn is_message(string: &str) -> bool {
    get_literal_heredoc(string.trim_matches('"')).is_some()
}

fn has_comment_line(text: &str) -> bool {
    let mut later_lines = text.lines().skip(1);
    later_lines.any(|line| line.trim_start().starts_with('#'))
}

/// The client searches the raw text, quotes and here-documents included.
fn has_escaped_whitespace(source: &str) -> bool {
    let joins_words = |(index, _)| !source.split_at(index).0.ends_with([' ', '\t', '\\']);
    source.contains("\\ ")
        || source.contains("\\\t")
        || source.match_indices("\\\n").any(joins_words)
}

/// The client tracks quotes over the raw text, so JSON in a here-document counts as unquoted.
fn has_quote_after_brace(source: &str) -> bool {
    let (mut quote, mut is_in_braces) = (None, false);
    let mut characters = source.chars();
    while let Some(character) = characters.next() {
        match (quote, character) {
            (_, '\'' | '"') if is_in_braces => return true,
            (None | Some('"'), '\\') => drop(characters.next()),
            (None, '\'' | '"') => quote = Some(character),
            (Some(opening), _) if opening == character => quote = None,
            (None, '{' | '}') => is_in_braces = character == '{',
            _ => {}
        }
    }
    false
}
