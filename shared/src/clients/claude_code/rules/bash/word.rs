//! One word of a command, with the variables whose values the client knows filled in.

use std::collections::HashMap;

use tree_sitter::Node;

#[derive(Clone)]
pub struct Word<'t> {
    pub raw: &'t str,
    /// Without its quotes, and with the known variables expanded.
    pub text: String,
    /// It holds a substitution, or a variable other than `$HOME`.
    pub is_dynamic: bool,
    pub is_glob: bool,
}

/// What the client knows of a variable.
pub enum Variable {
    /// `$HOME`, which it expands anywhere.
    Home(String),
    /// Set to this text earlier in the line.
    Literal(String),
    /// Set by the shell or from a command's output. It may stand in a longer quoted string.
    Runtime(Option<String>),
}

pub type Variables<'t> = HashMap<&'t str, Variable>;

impl<'t> Word<'t> {
    pub fn new(node: Node, source: &'t str, variables: &Variables) -> Self {
        let raw = get_text(node, source);
        let text = match shlex::split(raw).as_deref() {
            Some([word]) => word.clone(),
            _ => raw.to_owned(),
        };
        let mut word = Self {
            raw,
            text,
            is_dynamic: false,
            is_glob: false,
        };
        let mut pending = vec![node];
        while let Some(part) = pending.pop() {
            let text = get_text(part, source);
            match part.kind() {
                "word" => word.is_glob |= has_unescaped_wildcard(text),
                "simple_expansion" => word.expand(text.trim_start(), variables),
                "command_substitution" if let Some(body) = get_literal_heredoc(text) => {
                    word.text = word.text.replacen(text, body, 1);
                    if raw.len() == text.len() + 2 {
                        word.text = body.into();
                    }
                }
                kind if kind.ends_with("expansion") || kind.ends_with("substitution") => {
                    word.is_dynamic = true
                }
                _ => pending.extend(get_children(part)),
            }
        }
        word
    }

    pub fn has_exit_status(&self) -> bool {
        self.is_dynamic && self.raw.contains("$?")
    }

    fn expand(&mut self, expansion: &str, variables: &Variables) {
        let variable = variables.get(expansion.trim_start_matches('$'));
        self.is_dynamic |= !matches!(variable, Some(Variable::Home(_)));
        if let Some(
            Variable::Home(value) | Variable::Literal(value) | Variable::Runtime(Some(value)),
        ) = variable
            // Each expansion could otherwise multiply the length of the one before.
            && self.text.len() + value.len() <= super::LONGEST
        {
            self.text = self.text.replacen(expansion, value, 1);
        }
    }
}

/// The text of `$(cat <<'EOF' … EOF)`, which is how an agent writes a commit message.
pub fn get_literal_heredoc(substitution: &str) -> Option<&str> {
    let heredoc = substitution.trim_start().strip_prefix("$(cat <<")?;
    let (delimiter, rest) = heredoc.trim_start().strip_prefix('\'')?.split_once("'\n")?;
    let body = rest.strip_suffix(')')?.trim_end().strip_suffix(delimiter)?;
    let body = body.strip_suffix('\n')?;
    (!body.lines().any(|line| line == delimiter)).then_some(body)
}

fn has_unescaped_wildcard(text: &str) -> bool {
    let is_unescaped = |(index, _)| !text.split_at(index).0.ends_with('\\');
    text.match_indices(['*', '?', '[']).any(is_unescaped)
}

/// The words with one space between them: as they were typed, and without their quotes.
pub fn spell(words: &[Word]) -> [String; 2] {
    let raw: Vec<_> = words.iter().map(|word| word.raw).collect();
    let bare: Vec<_> = words.iter().map(|word| word.text.as_str()).collect();
    [raw.join(" "), bare.join(" ")]
}

pub fn get_children(node: Node) -> Vec<Node> {
    node.children(&mut node.walk()).collect()
}

pub fn get_text<'t>(node: Node, source: &'t str) -> &'t str {
    source.get(node.byte_range()).unwrap_or_default()
}
