//! The files that a command line runs.
//!
//! A file that it plainly runs must exist. One that it runs under a condition need not, so a missing
//! one raises no false alarm, but users must not be able to change it either.

use std::collections::BTreeSet;

use super::is_absolute;
use super::shell::{
    get_program_name, is_inline_code_option, is_interpreter, is_script_path, is_shell,
    split_commands, split_wrappers,
};
use crate::Os;

/// A file that a command needs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Target {
    /// The system runs it.
    Program(String),
    /// An interpreter reads it.
    Script(String),
}

/// The files that some commands need.
#[derive(Debug)]
pub struct Targets {
    os: Os,
    /// What they plainly run.
    pub(super) required: BTreeSet<Target>,
    /// What they may run, which includes nearly all of `required`.
    pub(super) possible: BTreeSet<Target>,
}

impl Targets {
    pub fn new(os: Os) -> Self {
        Self {
            os,
            required: BTreeSet::new(),
            possible: BTreeSet::new(),
        }
    }

    /// The paths of the required files.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.required.iter().map(Target::path)
    }

    /// The paths of all files that may run.
    pub fn list_possible_paths(&self) -> impl Iterator<Item = &str> {
        self.possible.union(&self.required).map(Target::path)
    }

    /// Adds what a shell would run for `line`.
    pub fn add_line(&mut self, line: &str) {
        let line = match self.os {
            Os::Windows => line.replace(r"\\", "/").replace('\\', "/"),
            Os::Linux | Os::Macos => line.into(),
        };
        self.add_possible_line(&line, 0);
        self.add_required_line(&line);
    }

    /// Adds a program that is started with these arguments and no shell, in `directory` if given.
    pub fn add_words(&mut self, words: &[&str], directory: Option<&str>) {
        self.add_possible_words(words, directory, 0);
        self.add_required_words(words);
    }

    fn add_required_line(&mut self, line: &str) {
        let words = shlex::split(&line.trim().replace('\n', " ; ")).unwrap_or_default();
        // After `||`, the author has said what a failure means. The others start text that is
        // not split into words.
        let marks = ["||", "<<", "$(", "`"];
        if marks.iter().any(|mark| line.contains(mark)) {
            return;
        }
        let ends_command = |word: &String| word.ends_with(';') || word == "|" || word == "&&";
        for command in words.split_inclusive(ends_command) {
            let words = command.iter().map(|word| word.trim_end_matches(';'));
            let is_prefix = |word: &&str| {
                matches!(*word, "" | "&" | "exec")
                    || word
                        .split('/')
                        .next()
                        .is_some_and(|name| name.contains('='))
            };
            let words: Vec<_> = words
                .skip_while(is_prefix)
                .take_while(|word| !word.contains(['|', '&', '<', '>']))
                .collect();
            match words.first() {
                Some(first) if BUILT_IN.contains(first) => {}
                Some(first)
                    if CONTROL.contains(first)
                        || first.starts_with(['(', '{'])
                        || first.ends_with("()") =>
                {
                    return;
                }
                _ => self.add_required_words(&words),
            }
        }
    }

    fn add_required_words(&mut self, words: &[&str]) {
        let Some((&program, arguments)) = words.split_first() else {
            return;
        };
        self.required.insert(Target::Program(program.into()));
        let script = match (get_program_name(program).as_str(), arguments) {
            ("env", _) => return self.add_required_words(split_wrappers(words).1),
            ("sh" | "bash" | "dash" | "zsh", ["-c" | "-ec" | "-lc", line, ..]) => {
                return self.add_required_line(line);
            }
            ("powershell" | "pwsh", _) => arguments
                .iter()
                .skip_while(|word| !word.eq_ignore_ascii_case("-File"))
                .nth(1),
            ("sh" | "bash" | "dash" | "zsh" | "python" | "py" | "node" | "ruby" | "perl", _) => {
                let is_switch = |word: &&&str| matches!(**word, "-u" | "-B" | "-I" | "-3" | "--");
                arguments
                    .iter()
                    .find(|word| !is_switch(word))
                    .filter(|word| !word.starts_with('-'))
            }
            _ => None,
        };
        self.required
            .extend(script.map(|&script| Target::Script(script.into())));
    }

    /// Adds every file that `line` names in command position, whatever conditions surround it.
    fn add_possible_line(&mut self, line: &str, depth: usize) {
        let mut directory: Option<String> = None;
        for command in split_commands(line) {
            let words = shlex::split(&command).unwrap_or_default();
            let words = Vec::from_iter(words.iter().map(String::as_str));
            match split_wrappers(&words).1 {
                ["cd" | "pushd", .., target] => {
                    directory = Some(self.resolve(directory.as_deref(), target));
                }
                _ => self.add_possible_words(&words, directory.as_deref(), depth),
            }
        }
    }

    /// `directory` is the working directory, if the command line has changed it.
    fn add_possible_words(&mut self, words: &[&str], directory: Option<&str>, depth: usize) {
        let (wrappers, command) = split_wrappers(words);
        for wrapper in wrappers.into_iter().filter(|it| it.contains('/')) {
            let path = self.resolve(directory, wrapper);
            self.possible.insert(Target::Program(path));
        }
        let Some((&program, arguments)) = command.split_first() else {
            return;
        };
        let name = get_program_name(program);
        if BUILT_IN.contains(&program) || CONTROL.contains(&program) && !is_interpreter(&name) {
            return;
        }
        let program = match program.contains(['/', '\\']) {
            true => self.resolve(directory, program),
            false => program.into(),
        };
        self.possible.insert(Target::Program(program));
        if !is_interpreter(&name) {
            return;
        }
        let mut follows_option = false;
        for (index, &argument) in arguments.iter().enumerate() {
            if is_inline_code_option(&name, argument) {
                let code = arguments.get(index + 1).filter(|_| is_shell(&name));
                if let Some(code) = code.filter(|_| depth < MAX_SHELL_DEPTH) {
                    self.add_possible_line(code, depth + 1);
                }
                return;
            }
            let is_option = argument.starts_with('-');
            if !is_option && is_script_path(argument) {
                let script = self.resolve(directory, argument);
                self.possible.insert(Target::Script(script));
                // After an option it may be that option's value, such as a preloaded module.
                if !follows_option {
                    return;
                }
            }
            follows_option = is_option;
        }
    }

    fn resolve(&self, directory: Option<&str>, path: &str) -> String {
        let is_relative = !is_absolute(self.os, path) && !path.starts_with(['~', '$', '%']);
        match directory.filter(|_| is_relative) {
            Some(directory) => format!("{directory}/{}", path.trim_start_matches("./")),
            None => path.into(),
        }
    }
}

impl Target {
    pub fn path(&self) -> &str {
        let (Self::Program(path) | Self::Script(path)) = self;
        path
    }
}

const MAX_SHELL_DEPTH: usize = 4;

/// The shell does these itself, and goes on.
const BUILT_IN: &[&str] = &[
    ":", "echo", "export", "printf", "read", "set", "trap", "true", "ulimit", "umask", "unset",
];
/// What follows one of these may not run, or may mean something else.
const CONTROL: &[&str] = &[
    "!", ".", "[", "[[", "case", "cd", "command", "eval", "exit", "false", "for", "function",
    "hash", "if", "return", "source", "test", "time", "type", "until", "which", "while",
];

#[cfg(test)]
mod tests {
    use super::*;

    fn targets(os: Os, line: &str) -> Vec<String> {
        let mut targets = Targets::new(os);
        targets.add_line(line);
        targets.iter().map(String::from).collect()
    }

    #[test]
    fn a_command_line_yields_what_it_plainly_runs() {
        for (line, expected) in [
            ("/opt/guard --log /var/log/guard", &["/opt/guard"][..]),
            (
                "\"/opt/my tools/guard\" 2>/dev/null",
                &["/opt/my tools/guard"],
            ),
            ("MODE=/x exec /opt/guard", &["/opt/guard"]),
            (
                "jq -r .x | /opt/a && /opt/b; /opt/c",
                &["/opt/a", "/opt/b", "/opt/c", "jq"],
            ),
            (
                "/usr/bin/env python3 -u /opt/a.py",
                &["/usr/bin/env", "python3", "/opt/a.py"],
            ),
            ("sh -c '/opt/guard x'", &["/opt/guard", "sh"]),
            ("python3 -c 'import sys'", &["python3"]),
            ("echo /opt/guard >> /tmp/log", &[]),
            ("[ -x /opt/guard ] && /opt/guard", &[]),
            ("/opt/guard || true", &[]),
            ("x=$(cat /opt/a b); exit 0", &[]),
            ("cat <<EOF\nsome words\nEOF", &[]),
            ("echo 'unclosed", &[]),
        ] {
            assert_eq!(targets(Os::Linux, line), expected, "{line}");
        }
    }

    #[test]
    fn a_command_line_yields_every_file_that_it_may_run() {
        for (line, expected) in [
            ("/opt/guard || exit 2", &["/opt/guard"][..]),
            ("[ -x /opt/guard ] && /opt/guard 2>&1", &["/opt/guard"]),
            ("if ! /opt/a;then /opt/b; fi", &["/opt/a", "/opt/b"]),
            ("x=\"$(/opt/a 'b)')\"; echo `/opt/c`", &["/opt/a", "/opt/c"]),
            ("(cd /opt && ./guard)", &["/opt/guard"]),
            (
                "timeout -k 1 5s env A=/b /opt/guard /var/log",
                &["/opt/guard"],
            ),
            ("bash -eu -c '. /opt/lib.sh || exit 2'", &["/opt/lib.sh"]),
            ("python3 -W ignore /opt/a.py /opt/b.py", &["/opt/a.py"]),
            ("node -r /opt/a.js /opt/b.js", &["/opt/a.js", "/opt/b.js"]),
            ("deno run -A /opt/a.ts", &["/opt/a.ts"]),
            ("python3 -m tool /opt/a.py", &[]),
            ("echo '/opt/a; /opt/b' > /opt/log", &[]),
            ("command -v /opt/guard", &[]),
            ("cat <<EOF | /opt/a\n/opt/b\nEOF", &["/opt/a"]),
        ] {
            let mut targets = Targets::new(Os::Linux);
            targets.add_line(line);
            let paths = targets.list_possible_paths();
            let actual = Vec::from_iter(paths.filter(|path| path.contains('/')));
            assert_eq!(actual, expected, "{line}");
        }
    }

    #[test]
    fn a_backslash_separates_on_windows() {
        let line = r#"& "C:\Program Files\a.exe"; powershell -NoProfile -file C:\b.ps1"#;
        let expected = ["C:/Program Files/a.exe", "powershell", "C:/b.ps1"];
        assert_eq!(targets(Os::Windows, line), expected);
    }
}
