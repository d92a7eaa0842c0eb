//! Splits a command into words, far enough to tell which of them are run.

use policyseal_shared::clients::host::shell::skip_parenthesised;

use crate::compile::Json;

const INTERPRETERS: &[&str] = &[
    ".",
    "bash",
    "bun",
    "cmd",
    "dash",
    "deno",
    "java",
    "node",
    "osascript",
    "perl",
    "php",
    "powershell",
    "pwsh",
    "py",
    "python",
    "ruby",
    "sh",
    "source",
    "tsx",
    "uv",
    "zsh",
];

/// Each is followed by another command.
const PREFIXES: &[&str] = &[
    "&", "!", "command", "do", "else", "env", "exec", "if", "nice", "nohup", "npx", "sudo", "then",
    "timeout",
];

pub struct Word {
    /// Unquoted, and with `/` between the parts of a Windows path.
    pub text: String,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Program,
    /// The file that an interpreter runs.
    Script,
    /// The target of `>`.
    Output,
    Argument,
}

impl Word {
    pub fn is_run(&self) -> bool {
        matches!(self.role, Role::Program | Role::Script)
    }
}

/// With `args`, no shell reads `command`.
pub fn words(command: &str, args: Option<&[Json]>) -> Vec<Word> {
    let Some(args) = args else {
        return follow_cd(label(split(command), true));
    };
    let args = args.iter().filter_map(Json::as_str);
    label(
        [command]
            .into_iter()
            .chain(args)
            .map(forward_slashes)
            .collect(),
        true,
    )
}

/// In lower case, and with `${HOME}`, `%HOME%` and `$env:HOME` as `$home`.
pub fn normalise(path: &str) -> String {
    let path = path.to_lowercase().replace("$env:", "$");
    let braced = path
        .strip_prefix("${")
        .and_then(|rest| rest.split_once('}'));
    match braced.or_else(|| path.strip_prefix('%')?.split_once('%')) {
        Some((name, rest)) => format!("${}{rest}", name.split(':').next().unwrap_or(name)),
        None => path,
    }
}

fn split(command: &str) -> Vec<String> {
    let command = separate(&forward_slashes(command));
    shlex::split(&command).unwrap_or_else(|| command.split_whitespace().map(String::from).collect())
}

/// Writes whatever starts another command, outside quotes and `[[ ]]`, as a `;` of its own.
/// Arithmetic, arrays and the patterns of a `case` are omitted.
fn separate(command: &str) -> String {
    let (mut out, mut quote, mut is_test) = (String::new(), None, false);
    let mut chars = command.chars().peekable();
    // How many parentheses are open, and where in `out` the current pipeline starts.
    let (mut depth, mut pipeline_start) = (0_usize, 0);
    while let Some(c) = chars.next() {
        match (quote, c) {
            (None | Some('"'), '\\') => out.extend([c].into_iter().chain(chars.next())),
            (None, '(' | ')') if is_test => out.push(' '),
            (None, '(') if out.ends_with('=') || chars.peek() == Some(&'(') => {
                skip_parenthesised(&mut chars);
            }
            (None, '(') => {
                depth += 1;
                out += " ; ";
            }
            (None, ')') if depth > 0 => {
                depth -= 1;
                out.push(' ');
            }
            (None, ')') => {
                out.truncate(pipeline_start);
                out += " ; ";
            }
            (None, '&' | '|') if !is_test && chars.next_if_eq(&c).is_some() => {
                out += " ; ";
                pipeline_start = out.len();
            }
            (None, '|') if !is_test => out += " ; ",
            (None, ';' | '\n') if !is_test => {
                out += if c == ';' { " ; " } else { "\n" };
                pipeline_start = out.len();
            }
            _ => out.push(c),
        }
        match (quote, c) {
            (None, '"' | '\'') => quote = Some(c),
            (None, '[' | ']') if chars.peek() == Some(&c) => is_test = c == '[',
            (Some(open), _) if open == c => quote = None,
            _ => {}
        }
    }
    out
}

/// Puts the folder of an earlier `cd` before each relative path that is run.
fn follow_cd(mut words: Vec<Word>) -> Vec<Word> {
    let (mut folder, mut is_target) = (None, false);
    for word in &mut words {
        let is_relative = !word.text.starts_with(['/', '~', '$', '%', '{'])
            && !word.text.contains(':')
            && (word.role == Role::Script || word.is_run() && word.text.contains('/'));
        if is_target {
            folder = Some(word.text.clone()).filter(|text| text != ";");
        } else if let Some(folder) = folder.as_ref().filter(|_| is_relative) {
            word.text = format!("{folder}/{}", word.text.trim_start_matches("./"));
        }
        is_target = word.role == Role::Program && word.text == "cd";
    }
    words
}

/// A backslash before a name is a Windows separator; before anything else, an escape.
fn forward_slashes(text: &str) -> String {
    let next = text.chars().skip(1).chain([' ']);
    let pairs = text.chars().zip(next);
    let is_name = |c: char| c.is_alphanumeric() || "._".contains(c);
    pairs
        .map(|(c, next)| if c == '\\' && is_name(next) { '/' } else { c })
        .collect()
}

fn label(texts: Vec<String>, follows_inline_code: bool) -> Vec<Word> {
    let mut words = Vec::new();
    let mut expected = Role::Program;
    let mut is_shell = false;
    let mut texts = texts.into_iter();
    while let Some(whole) = texts.next() {
        let text = whole.as_str();
        let name = text.rsplit('/').next().unwrap_or(text).to_lowercase();
        let name = name
            .trim_end_matches(".exe")
            .trim_end_matches(|c: char| c.is_numeric() || c == '.' && name.len() > 1);
        let is_option = text.starts_with('-') || text.parse::<u32>().is_ok();
        let (role, next) = match expected {
            _ if text == ";" => (Role::Argument, Role::Program),
            // A package, which is fetched and not read from the project.
            _ if ["@", "jsr:", "npm:", "https:"]
                .iter()
                .any(|start| text.starts_with(start)) =>
            {
                (Role::Argument, Role::Argument)
            }
            _ if text.ends_with('>') => (Role::Argument, Role::Output),
            _ if text.contains('>') => (Role::Output, Role::Argument),
            Role::Program
                if PREFIXES.contains(&text) || name == "env" || is_option || text.contains('=') =>
            {
                (Role::Argument, Role::Program)
            }
            Role::Program if INTERPRETERS.contains(&name) => {
                is_shell = name.ends_with("sh");
                (Role::Program, Role::Script)
            }
            Role::Script
                if matches!(text, "-c" | "-lc" | "-e" | "-m" | "-p")
                    && !(is_shell && text == "-e") =>
            {
                let code = texts.next().filter(|_| is_shell && follows_inline_code);
                words.extend(code.into_iter().flat_map(|code| label(split(&code), false)));
                (Role::Argument, Role::Argument)
            }
            // An option, its value, or a word such as `run`.
            Role::Script
                if is_option
                    || text.contains('=')
                    || text.eq_ignore_ascii_case("/c")
                    || !text.contains(['/', '.']) =>
            {
                (Role::Argument, Role::Script)
            }
            role => (role, Role::Argument),
        };
        expected = next;
        words.push(Word {
            text: text.into(),
            role,
        });
    }
    words
}
