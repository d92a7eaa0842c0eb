//! The parts of shell syntax that tell which files a command line runs.

use std::mem;

/// Splits `line` at unquoted control operators. A command substitution is a command of its own, and
/// is replaced by a variable. Comments, `case` patterns, arithmetic and arrays are omitted, and so
/// is everything from a here-document on.
pub fn split_commands(line: &str) -> Vec<String> {
    let (mut commands, mut command) = (Vec::new(), String::new());
    // For each open substitution or subshell: the enclosing command, its quote, and the closing character.
    let mut enclosing: Vec<(String, Option<char>, char)> = Vec::new();
    let (mut quote, mut characters) = (None, line.chars().peekable());
    let mut has_here_document = false;
    // The nesting depth of an open `[[`, and the index of the first command of an open pipeline.
    let (mut test_depth, mut pipeline_start) = (None, None);
    while let Some(character) = characters.next() {
        let closer = enclosing.last().map(|(.., closer)| *closer);
        let starts_word = command.chars().next_back().is_none_or(char::is_whitespace);
        match (quote, character) {
            (Some(open), _) if character == open => {
                quote = None;
                command.push(character);
            }
            (Some('\''), _) => command.push(character),
            (_, '\\') => command.extend([character].into_iter().chain(characters.next())),
            (None, '#') if starts_word => while characters.next_if(|&it| it != '\n').is_some() {},
            (None, '[' | ']') if starts_word && characters.peek() == Some(&character) => {
                test_depth = (character == '[').then_some(enclosing.len());
                command.push(character);
            }
            (None, '(' | ')' | '|' | '&') if test_depth == Some(enclosing.len()) => {
                command.push(character);
            }
            (None, _) if Some(character) == closer => {
                let (outer, outer_quote, _) = enclosing.pop().unwrap_or_default();
                commands.push(mem::replace(&mut command, outer + "$_"));
                quote = outer_quote;
            }
            (_, '`') => enclosing.push((mem::take(&mut command), quote.take(), '`')),
            (_, '$') if characters.next_if_eq(&'(').is_some() => match characters.peek() {
                Some('(') => {
                    skip_parenthesised(&mut characters);
                    command += "$_";
                }
                _ => enclosing.push((mem::take(&mut command), quote.take(), ')')),
            },
            (None, '(') if command.ends_with('=') || characters.peek() == Some(&'(') => {
                skip_parenthesised(&mut characters);
            }
            (None, '(') => enclosing.push((mem::take(&mut command), None, ')')),
            (None, '\'' | '"') => {
                quote = Some(character);
                command.push(character);
            }
            (None, '\n') if has_here_document => break,
            // `2>&1` and `&>` are redirections.
            (None, '&') if command.ends_with(['>', '<']) || characters.peek() == Some(&'>') => {
                command.push(character);
            }
            // It ends the patterns of a `case`, which look like a pipeline.
            (None, ')') => {
                commands.truncate(pipeline_start.take().unwrap_or(commands.len()));
                command.clear();
            }
            (None, ';' | '|' | '&' | '\n') => {
                let is_pipe = character == '|' && characters.next_if_eq(&'|').is_none();
                pipeline_start = is_pipe.then(|| pipeline_start.unwrap_or(commands.len()));
                commands.push(mem::take(&mut command));
            }
            _ => {
                has_here_document |= quote.is_none()
                    && character == '<'
                    && command.ends_with('<')
                    && !command.ends_with("<<")
                    && characters.peek() != Some(&'<');
                command.push(character);
            }
        }
    }
    commands.push(command);
    commands
}

/// Consumes `characters` up to the `)` that closes a `(` which has been read.
pub fn skip_parenthesised(characters: &mut impl Iterator<Item = char>) {
    let mut depth = 1_usize;
    while depth > 0 {
        match characters.next() {
            Some('(') => depth += 1,
            Some(')') => depth -= 1,
            Some(_) => {}
            None => return,
        }
    }
}

/// Skips keywords, assignments, redirections, and programs that only start another, with their
/// options. Returns those programs, and the remaining words.
pub fn split_wrappers<'a, 'b>(mut words: &'a [&'b str]) -> (Vec<&'b str>, &'a [&'b str]) {
    let (mut wrappers, mut wrapper_name) = (Vec::new(), String::new());
    let mut expects_lock_file = false;
    while let Some((&word, rest)) = words.split_first() {
        let is_assignment = word.split('/').next().is_some_and(|it| it.contains('='));
        let operator = word.trim_start_matches(|c: char| c == '&' || c.is_ascii_digit());
        let is_wrapper_argument =
            !wrappers.is_empty() && word.starts_with(|c: char| c == '-' || c.is_ascii_digit());
        let has_separate_value = matches!(
            (wrapper_name.as_str(), word),
            ("env", "-u" | "-C" | "--unset" | "--chdir")
                | ("timeout" | "gtimeout", "-s" | "--signal")
                | ("sudo", "-u" | "-g")
        ) || matches!(operator, "<" | ">" | ">>");
        // These only look the program up.
        if word == "command" && matches!(rest.first(), Some(&"-v" | &"-V")) {
            return (wrappers, &[]);
        }
        let is_skipped = KEYWORDS.contains(&word)
            || is_assignment
            || is_wrapper_argument
            || operator.starts_with(['<', '>'])
            || mem::take(&mut expects_lock_file);
        if !is_skipped {
            wrapper_name = get_program_name(word);
            if !WRAPPERS.contains(&wrapper_name.as_str()) {
                break;
            }
            expects_lock_file = wrapper_name == "flock";
            wrappers.push(word);
        }
        words = rest
            .get(usize::from(has_separate_value)..)
            .unwrap_or_default();
    }
    (wrappers, words)
}

/// The file name of `program` in lower case, without `.exe` or a version.
pub fn get_program_name(program: &str) -> String {
    let name = program.rsplit(['/', '\\']).next().unwrap_or(program);
    let name = name.to_lowercase();
    let stem = name
        .trim_end_matches(".exe")
        .trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    if stem.is_empty() { name } else { stem.into() }
}

pub fn is_shell(name: &str) -> bool {
    matches!(
        name,
        "sh" | "bash" | "dash" | "zsh" | "ksh" | "cmd" | "powershell" | "pwsh"
    )
}

pub fn is_interpreter(name: &str) -> bool {
    is_shell(name) || INTERPRETERS.contains(&name)
}

/// Whether `argument` makes the interpreter `name` run inline code or a module, and no script.
pub fn is_inline_code_option(name: &str, argument: &str) -> bool {
    match name {
        "cmd" => argument.eq_ignore_ascii_case("/c"),
        "powershell" | "pwsh" => matches!(&*argument.to_lowercase(), "-c" | "-command"),
        _ if is_shell(name) => {
            argument.starts_with('-') && !argument.starts_with("--") && argument.contains('c')
        }
        _ => matches!(argument, "-c" | "-e" | "-m" | "-p" | "--eval" | "--print"),
    }
}

/// A path with a script's extension, or with a directory and no extension.
pub fn is_script_path(word: &str) -> bool {
    let name = word.rsplit(['/', '\\']).next().unwrap_or(word);
    let is_redirection = word.contains(['<', '>']);
    !is_redirection
        && match name.rsplit_once('.') {
            Some((_, extension)) => SCRIPT_EXTENSIONS.contains(&&*extension.to_lowercase()),
            None => name != word,
        }
}

const KEYWORDS: &[&str] = &[
    "!", "{", "do", "elif", "else", "if", "then", "until", "while",
];
const WRAPPERS: &[&str] = &[
    "command", "env", "exec", "flock", "gtimeout", "nice", "nohup", "setsid", "stdbuf", "sudo",
    "time", "timeout", "xargs",
];
const INTERPRETERS: &[&str] = &[
    ".",
    "bun",
    "deno",
    "java",
    "lua",
    "node",
    "osascript",
    "perl",
    "php",
    "py",
    "python",
    "ruby",
    "source",
    "ts-node",
    "tsx",
    "uv",
];
const SCRIPT_EXTENSIONS: &[&str] = &[
    "bash", "bat", "cjs", "cmd", "jar", "js", "lua", "mjs", "mts", "php", "pl", "ps1", "py", "pyz",
    "rb", "scpt", "sh", "ts", "zsh",
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_words_in_command_position_are_programs() {
        for (line, expected) in [
            ("command -v jq &>/dev/null || /a &>/dev/null", &["/a"][..]),
            ("2>/dev/null /a; > /tmp/log /b # c; d/e", &["/a", "/b"]),
            (
                r#"[[ "$f" =~ (a|b/) && $(/a) ]] && /b"#,
                &["/a", "[[", "/b"],
            ),
            (
                "/a || case $f in x/y|z/w) /b;; */v) /c;; esac",
                &["/a", "/b", "/c", "esac"],
            ),
            ("d=(.git/ b/); n=$((n/1024)); /a | /b", &["/a", "/b"]),
            ("env -u BASH_ENV timeout -s KILL -k 1 5 /a", &["/a"]),
            ("sudo -u nobody flock -w 5 /tmp/lock /a", &["/a"]),
        ] {
            let get_program = |command: &String| {
                let words = shlex::split(command)?;
                let words = Vec::from_iter(words.iter().map(String::as_str));
                split_wrappers(&words).1.first().map(ToString::to_string)
            };
            let programs = Vec::from_iter(split_commands(line).iter().filter_map(get_program));
            assert_eq!(programs, expected, "{line}");
        }
    }
}
