//! `blockReadsOutsideWorkingDirectories`: a command whose reads are unknown asks in every mode.
//!
//! The operands of the programs that the client knows are checked with the other files.

use super::super::List;
use super::super::finding::{Inquiry, Level};
use super::operands::Files;
use super::script::{Command, Obstacle, Script, Word};
use super::sed::Sed;
use super::{among, get_program, has_harmless_assignments, read_only, wrappers};

const INTERPRETERS: &str = "bash bun dash deno node perl php python python3 ruby sh zsh";
/// The client asks if one of these is given an outside path, though no Read rule applies to them.
const CHECKED_PROGRAMS: &str = "du ln tree";
/// It does not ask for these.
const UNCHECKED_PROGRAMS: &str = "[ [[ basename chmod df dirname echo git make realpath test";

impl Inquiry<'_> {
    pub(super) fn check_read_block(&mut self, script: &Script) {
        match script.obstacle {
            Some((Obstacle::Untraceable | Obstacle::Opaque, syntax)) => {
                return self.ask_under_read_block(true, syntax);
            }
            Some((_, syntax @ "a substitution")) => self.ask_under_read_block(false, syntax),
            _ => {}
        }
        let commands = || script.commands.iter();
        let cd_count = commands().filter_map(|it| self.get_cd_target(it)).count();
        let is_traced = cd_count == 1 && commands().count() > 1 && self.is_cd_tracked(script);
        if cd_count > 0 && !is_traced {
            self.ask_under_read_block(true, "a `cd`");
        }
        for command in commands() {
            self.deny_any_operand(command);
            if let Some((is_certain, syntax)) = self.find_hidden_read(command, script) {
                self.ask_under_read_block(is_certain, syntax);
            }
        }
    }

    /// Under the block, Read deny rules also apply to programs whose operands are otherwise free.
    fn deny_any_operand(&mut self, command: &Command) {
        let words = command.words.as_slice();
        let program = get_program(words);
        let (operands, is_certain) = match words {
            _ if Files::of(words).is_some() || program == "echo" => return,
            [_, flag, directory, ..] if program == "git" && flag.text == "-C" => {
                (std::slice::from_ref(directory), true)
            }
            [_, operands @ ..] if program != "git" => {
                (operands, among("chmod du make tree", program))
            }
            _ => return,
        };
        for operand in operands.iter().filter(|word| !word.text.starts_with('-')) {
            let path = self.place.absolute(&operand.text);
            // The target of `make all` is no path to the client.
            let is_path = among(CHECKED_PROGRAMS, program) || operand.text.contains(['/', '.']);
            match is_certain && is_path && !operand.is_glob && command.assignments.is_empty() {
                true => self.restrict(List::Deny, "Read", &path),
                false => self.doubting("the program", |it| it.restrict(List::Deny, "Read", &path)),
            }
        }
    }

    /// What may read a file unseen in `command`, and whether the client is known to ask for it.
    fn find_hidden_read(&self, command: &Command, script: &Script) -> Option<(bool, &'static str)> {
        let words = wrappers::layers(&command.words, true).last()?;
        let (program, arguments) = (get_program(words), words.get(1..)?);
        let has = |test: fn(&Word) -> bool| arguments.iter().any(test);
        let has_outside_path = || {
            let mut paths = arguments.iter().map(|word| self.place.absolute(&word.text));
            paths.any(|path| !self.is_readable_under_block(&path))
        };
        let has_input = script
            .separators
            .iter()
            .any(|(_, text)| text.starts_with('|'))
            || script
                .obstacle
                .is_some_and(|(_, syntax)| syntax == "a here-document");
        Some(match program {
            _ if !has_harmless_assignments(command) => (true, "an assignment"),
            "env" if has(|word| word.text.contains('=')) => (true, "an assignment"),
            "cd" if self.get_cd_target(command).is_none() => (false, "a `cd`"),
            _ if get_program(&command.words) == "xargs" => (true, "`xargs`"),
            _ if program != "echo" && has(|word| word.is_dynamic) => {
                (!script.has_obstacle(Obstacle::Unapprovable), "a variable")
            }
            _ if among(INTERPRETERS, program) && has(|word| word.text == "-c")
                || among("bun deno node perl ruby", program) && has(|word| word.text == "-e") =>
            {
                (true, "an inline script")
            }
            _ if among(INTERPRETERS, program)
                && has_input
                && !has(|word| !word.text.starts_with('-')) =>
            {
                (true, "a script on standard input")
            }
            "awk" | "gawk" | "find" if has(|word| word.is_glob) => (true, "a wildcard"),
            "find" if read_only::find_acts(words) => (true, "an action of `find`"),
            "sed" => match Sed::classify(arguments) {
                Sed::Print | Sed::Filter => return None,
                _ => (true, "a script of `sed`"),
            },
            "git" if arguments.first()?.text == "-C" && has_outside_path() => (true, "`git -C`"),
            _ if Files::of(words).is_some() || among(UNCHECKED_PROGRAMS, program) => return None,
            _ if has(|word| word.text.contains("\n#")) => (false, "a line that starts with `#`"),
            _ if has_outside_path() => (among(CHECKED_PROGRAMS, program), "an outside path"),
            _ => return None,
        })
    }

    fn ask_under_read_block(&mut self, is_certain: bool, syntax: &str) {
        let verb = if is_certain { "asks" } else { "may ask" };
        let reason = format!(
            "under blockReadsOutsideWorkingDirectories the client {verb} before a line with {syntax}"
        );
        self.push(Level::Asked, is_certain, None, reason);
    }
}
