//! A Bash call: any one command can be denied, and every one must be approved.

mod directories;
mod flags;
mod operands;
mod read_block;
mod read_only;
mod restrictions;
mod script;
mod sed;
mod word;
mod wrappers;

use operands::Files;
use script::{Command, Obstacle, Script, Word, spell};
use sed::Sed;

use super::command::CommandPattern;
use super::finding::{Inquiry, Level};
use super::{List, Mode};

/// The client analyses nothing longer.
const LONGEST: usize = 10_000;

/// They run other commands in ways that the client does not follow.
const EXACT_RULE_ONLY: &str = "alias coproc exec flock ionice setsid trap watch";

impl Inquiry<'_> {
    pub fn bash(&mut self, line: &str) {
        let line = line.trim();
        if line.len() > LONGEST {
            return self.possible(
                Level::Denied,
                "the command is longer than the client analyses",
            );
        }
        let script = Script::parse(line, self.place);
        for list in [List::Deny, List::Ask] {
            self.restrict_line(list, line, &script);
        }
        if self.settings.blocks_outside_reads {
            self.check_read_block(&script);
        }
        if script.is_malformed {
            self.possible(Level::Asked, "the command line could not be parsed");
            return self.doubting("the syntax", |inquiry| inquiry.check_files(&script));
        }
        self.check_files(&script);
        match script.obstacle {
            Some((Obstacle::Unapprovable | Obstacle::Untraceable | Obstacle::Opaque, syntax)) => {
                self.push(
                    Level::Unapproved,
                    !self.is_allowed_whole(line),
                    None,
                    format!("no rule with a pattern approves a command line with {syntax}"),
                )
            }
            _ => self.approve_commands(&script, line),
        }
    }

    fn approve_commands(&mut self, script: &Script, line: &str) {
        if let Some(syntax) = script.doubtful {
            self.possible(
                Level::Unapproved,
                format!("the client may not approve a command line with {syntax}"),
            );
        }
        let first = self.findings.len();
        for command in &script.commands {
            self.approve(command, script, line);
        }
        let exact_rule = self
            .rules(List::Allow, "Bash")
            .find(|&(_, specifier)| specifier == line);
        if let Some((entry, _)) = exact_rule.filter(|_| !line.contains('*')) {
            self.findings.truncate(first);
            self.matches(entry, &format!("`{line}`"));
        } else if self.has_rule_for_several_commands(line) {
            for finding in self.findings.iter_mut().skip(first) {
                finding.is_certain = false;
                finding.reason += ", though a rule names several commands of the line";
            }
        }
        if script.has_background {
            // The client withdraws its own approval in a way that the bare rule `Bash` cannot undo.
            let mut objections = self.findings.iter().filter(|it| it.level > Level::Approved);
            let reason = "the client asks before a command that `&` leaves running";
            let is_approved = objections.clone().next().is_none();
            if objections.all(|finding| !finding.is_certain) {
                self.push(Level::Protected, is_approved, None, reason.into());
            }
            self.certain(Level::Unapproved, reason);
        }
    }

    fn is_allowed_whole(&self, line: &str) -> bool {
        self.rules(List::Allow, "Bash")
            .any(|(_, specifier)| specifier == line || specifier.trim_matches('*').is_empty())
    }

    /// Whether an allow rule with an operator in it is part of `line`, whatever the spacing.
    fn has_rule_for_several_commands(&self, line: &str) -> bool {
        let compact_line = line.replace(' ', "");
        self.rules(List::Allow, "Bash").any(|(_, specifier)| {
            specifier.contains(['&', '|', ';', '>'])
                && compact_line.contains(&specifier.replace(' ', ""))
        })
    }

    fn approve(&mut self, command: &Command, script: &Script, line: &str) {
        let [typed, _] = spell(&command.words);
        let whole = format!("{} {typed}", command.assignments.join(" "));
        let whole = whole.trim();
        let is_allowed = self.apply_allow_rules(command, whole, line);
        let [is_read_only, is_accepted] =
            [self.is_read_only(command), self.is_accepted_edit(command)];
        match ([is_allowed, is_read_only, is_accepted], script.obstacle) {
            ([Some(true), ..], _) => {}
            ([None, ..], _) if is_read_only != Some(true) || script.obstacle.is_some() => self
                .possible(
                    Level::Unapproved,
                    format!("the client may not match its allow rule to `{whole}`"),
                ),
            ([Some(false), Some(false), Some(false)], _) => {
                self.certain(Level::Unapproved, format!("no rule allows `{whole}`"))
            }
            (_, Some((_, syntax))) => self.certain(
                Level::Unapproved,
                format!(
                    "no rule allows `{whole}`, and in a line with {syntax} each command needs one"
                ),
            ),
            ([_, Some(true), _], _) => self.certain(
                Level::Approved,
                format!("`{whole}` is one of the client's read-only commands"),
            ),
            ([.., Some(true)], _) => self.certain(
                Level::Approved,
                format!("acceptEdits mode approves `{whole}`"),
            ),
            _ => self.possible(
                Level::Unapproved,
                format!("no rule allows `{whole}`, but the client may find it harmless"),
            ),
        }
    }

    /// Whether a rule allows `command`, whose text is `whole`. `None` if one may.
    ///
    /// Allow rules see through harmless assignments and wrappers only.
    fn apply_allow_rules(&mut self, command: &Command, whole: &str, line: &str) -> Option<bool> {
        // An exact rule is held against the line as it is spaced.
        let is_alone = line.split_whitespace().eq(whole.split_whitespace());
        let spaced = if is_alone { line } else { whole };
        let layers: Vec<_> = wrappers::layers(&command.words, true)
            .filter(|_| has_harmless_assignments(command))
            .collect();
        let words = layers.last().copied().unwrap_or_default();
        let needs_exact_rule = among(EXACT_RULE_ONLY, get_program(words))
            || among("awk gawk", get_program(words)) && words.iter().any(|word| word.is_glob)
            || get_program(words) == "find"
                && (read_only::find_acts(words) || words.iter().any(|word| word.is_glob));
        // The files that `xargs` passes to these are unknown, which the client may object to.
        let has_unknown_files = get_program(&command.words) == "xargs"
            && Files::of(words).is_some_and(|files| {
                files.writes || files.program == "find" || !files.operands.is_empty()
            });

        let mut is_allowed = Some(false);
        for (entry, specifier) in self.rules(List::Allow, "Bash") {
            let pattern = CommandPattern::new(specifier);
            let spellings = || layers.iter().map(|words| spell(words));
            let matches_whole = pattern.matches(spaced);
            let matches_typed = spellings().any(|[typed, _]| pattern.matches(&typed));
            if needs_exact_rule && !matches!(pattern, CommandPattern::Exact(_)) {
                continue;
            }
            if matches_whole || matches_typed && !has_unknown_files && !needs_exact_rule {
                self.matches(entry, &format!("`{whole}`"));
                is_allowed = Some(true);
            } else if matches_typed || spellings().any(|[_, bare]| pattern.matches(&bare)) {
                is_allowed = is_allowed.filter(|&is_certain| is_certain);
            }
        }
        is_allowed
    }

    /// `None` if the client may or may not find `command` read-only.
    fn is_read_only(&self, command: &Command) -> Option<bool> {
        let words = match command.words.as_slice() {
            _ if !has_harmless_assignments(command) => return Some(false),
            [wrapper, duration, inner @ ..]
                if wrapper.text == "timeout"
                    && !duration.text.starts_with('-')
                    && get_program(inner) != "cd" =>
            {
                inner
            }
            [wrapper, inner @ ..] if wrapper.text == "command" => inner,
            words => words,
        };
        // The client cannot hold the files that `xargs` passes on against Read rules.
        let reads_unknown_files = get_program(words) == "xargs"
            && wrappers::unwrap(words).is_some_and(|it| Files::of(it.inner).is_some());
        match reads_unknown_files && self.has_read_denials() {
            true => Some(false),
            false => read_only::is_read_only(words),
        }
    }

    /// Whether the mode approves `command`, given that its files pass. `None` if it may.
    fn is_accepted_edit(&self, command: &Command) -> Option<bool> {
        let (words, has_prefix) = match command.words.as_slice() {
            [wrapper, duration, inner @ ..]
                if wrapper.text == "timeout" && !duration.text.starts_with('-') =>
            {
                (inner, true)
            }
            [wrapper, inner @ ..] if among("command nice", &wrapper.text) => {
                (inner, !command.assignments.is_empty())
            }
            words => (words, !command.assignments.is_empty()),
        };
        match words.split_first() {
            _ if self.mode != Mode::AcceptEdits || !has_harmless_assignments(command) => {
                Some(false)
            }
            Some((program, _))
                if among("command nice", get_program(&command.words))
                    && among("cp rm rmdir sed touch", &program.text) =>
            {
                None
            }
            // After `timeout` or an assignment, the client approves `mkdir`, but not `touch` or `sed`.
            Some((program, _)) if has_prefix => {
                (!among("cp rm rmdir", &program.text)).then_some(program.text == "mkdir")
            }
            Some((program, _)) if among("nohup stdbuf", &program.text) => None,
            Some((program, arguments)) if program.text == "sed" => match Sed::classify(arguments) {
                Sed::Ambiguous => None,
                form => Some(form != Sed::Other),
            },
            _ => Some(among("cp mkdir rm rmdir touch", get_program(words))),
        }
    }

    fn has_read_denials(&self) -> bool {
        self.rules(List::Deny, "Read").next().is_some()
    }
}

fn has_harmless_assignments(command: &Command) -> bool {
    let mut assignments = command.assignments.iter();
    assignments.all(|assignment| wrappers::is_harmless_assignment(assignment))
}

fn get_program<'w>(words: &'w [Word]) -> &'w str {
    words.first().map_or("", |word| &word.text)
}

/// Whether `word` is in a list that is written with spaces.
fn among(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}
