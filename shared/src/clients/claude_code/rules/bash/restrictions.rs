//! Deny and ask rules for commands.

use super::super::List;
use super::super::command::CommandPattern;
use super::super::finding::{Inquiry, Level};
use super::script::{Obstacle, Script, Word, spell};
use super::wrappers;

impl Inquiry<'_> {
    /// These rules see through nesting, assignments, wrappers, quotes and a program's directory.
    pub(super) fn restrict_line(&mut self, list: List, line: &str, script: &Script) {
        let (mut commands, suspected) = list_spellings(script);
        let is_traceable = !script.has_obstacle(Obstacle::Untraceable);
        let mut stages = split_pipeline(line, script);
        if let Some(first) = stages.first_mut().filter(|_| is_traceable) {
            // As in `Script::parse`, the client discards a `cd` to its working directory.
            let rest = first.strip_prefix(&format!("cd {}", self.place.cwd));
            if let Some(rest) = rest.filter(|rest| rest.starts_with([' ', ';'])) {
                *first = rest.trim_start_matches([' ', ';', '&']).into();
            }
        }
        let normalized = stages.join(" | ");
        // The client matches the line as a whole too, if it has a pipe or writes to a file.
        let mut redirects = script.redirects.iter();
        let writes_file = redirects.any(|it| it.has_file() && it.operator.contains('>'));
        if (stages.len() > 1 || writes_file) && is_traceable {
            commands.extend(strip_first_wrappers(&normalized, script));
            commands.extend(stages);
        } else if stages.len() > 1 {
            commands.push(normalized.clone());
        }
        let asked_commands = self.list_exactly_asked(list, &commands);
        let typed_commands = Vec::from_iter(script.commands.iter().map(|command| {
            let [typed, _] = spell(&command.words);
            typed
        }));
        for (entry, specifier) in self.rules(list, "Bash") {
            let pattern = CommandPattern::new(specifier);
            let is_exact = matches!(pattern, CommandPattern::Exact(_));
            let is_whole_line = is_exact
                && (pattern.matches(line)
                    || script.redirects.is_empty() && pattern.matches(&normalized));
            let program = specifier.split([' ', ':', '*']).next().unwrap_or_default();
            let is_outranked = |command: &String| {
                asked_commands.contains(&command)
                    && pattern.matches(command)
                    && !pattern.equals(command)
            };
            let is_denied = |command: &String| pattern.matches(command) && !is_outranked(command);
            if commands.iter().any(is_outranked) && !typed_commands.iter().any(is_denied) {
                if !typed_commands.iter().any(is_outranked) {
                    self.may_match(entry, "an ask rule for the exact command");
                }
            } else if let Some(command) = commands.iter().find(|command| is_denied(command)) {
                self.matches(entry, &format!("`{command}`"));
            } else if is_whole_line && list == List::Deny {
                self.matches(entry, "the whole line");
            } else if is_whole_line {
                let reason = "the ask rule matches the whole line, which the client may ignore";
                self.push(Level::Unapproved, false, Some(entry.at), reason.into());
            } else if suspected.iter().any(|command| pattern.matches(command)) {
                self.may_match(entry, "a wrapper or an expansion");
            } else if script.is_malformed && line.contains(program) {
                self.may_match(entry, "the syntax");
            } else if !is_traceable
                && matches!(pattern, CommandPattern::Prefix(_))
                && pattern.matches(line)
            {
                self.matches(entry, "the whole line");
            } else if is_exact && line.split('|').any(|stage| pattern.matches(stage.trim())) {
                self.may_match(entry, "a redirection");
            }
        }
    }

    /// The client tries exact matches first, so an ask rule that equals a command outranks a deny
    /// rule that only covers it. Empty unless `list` is the deny list.
    fn list_exactly_asked<'c>(&self, list: List, commands: &'c [String]) -> Vec<&'c String> {
        let ask_rules = self.rules(List::Ask, "Bash").filter(|_| list == List::Deny);
        let patterns = Vec::from_iter(ask_rules.map(|(_, text)| CommandPattern::new(text)));
        let is_asked = |command: &&String| patterns.iter().any(|it| it.equals(command));
        commands.iter().filter(is_asked).collect()
    }
}

/// The texts that the client matches for each command, and those that it may match.
fn list_spellings(script: &Script) -> (Vec<String>, Vec<String>) {
    let (mut certain, mut suspected) = (Vec::new(), Vec::new());
    for command in &script.commands {
        let [typed, _] = spell(&command.words);
        let assignments = command.assignments.join(" ");
        certain.push(format!("{assignments} {typed}").trim().to_owned());
        // Where it cannot trace the line, the client may match a command without `$ARGS` or `-j$(nproc)`.
        if script.has_obstacle(Obstacle::Untraceable) {
            let words = command.words.iter().filter(|word| !word.is_dynamic);
            suspected.push(Vec::from_iter(words.map(|word| word.raw)).join(" "));
        }
        let mut follows_harmless_wrapper = false;
        for words in wrappers::layers(&command.words, false) {
            certain.extend(spell(words));
            match follows_harmless_wrapper {
                true => suspected.extend(strip_program_directory(words)),
                false => certain.extend(strip_program_directory(words)),
            }
            follows_harmless_wrapper = wrappers::unwrap(words).is_some_and(|it| it.is_harmless);
            let has_inline_script = || words.iter().any(|word| word.text == "-c");
            if wrappers::unwrap(words).is_some_and(|it| it.has_flags || has_inline_script()) {
                let tails = (1..words.len().min(12)).filter_map(|start| words.get(start..));
                suspected.extend(tails.flat_map(spell));
            }
        }
    }
    (certain, suspected)
}

/// The text between the `|` operators, without redirections and comments, and evenly spaced.
fn split_pipeline(line: &str, script: &Script) -> Vec<String> {
    let (mut stages, mut stage, mut offset) = (Vec::new(), String::new(), 0);
    for (range, separator) in &script.separators {
        let Some(text) = line.get(offset..range.start) else {
            continue;
        };
        stage += text;
        offset = range.end;
        match *separator {
            "|" => stages.push(std::mem::take(&mut stage)),
            ";" => stage += "; ",
            "&&" | "||" | "|&" => stage += &format!(" {separator} "),
            _ => {}
        }
    }
    stages.push(stage + line.get(offset..).unwrap_or_default());
    let normalize = |stage: &String| Vec::from_iter(stage.split_whitespace()).join(" ");
    stages.iter().map(normalize).collect()
}

/// `pipeline`, and what remains without each assignment and harmless wrapper that starts it.
fn strip_first_wrappers(pipeline: &str, script: &Script) -> Vec<String> {
    let mut spellings = vec![pipeline.to_owned()];
    if let Some(first) = script.commands.first() {
        let [typed, _] = spell(&first.words);
        let command = format!("{} {typed}", first.assignments.join(" "));
        if let Some(rest) = pipeline.strip_prefix(command.trim_start()) {
            let layers = wrappers::layers(&first.words, true).map(spell);
            spellings.extend(layers.map(|[typed, _]| typed + rest));
        }
    }
    spellings
}

/// The command with `/usr/bin/curl` or `curl.exe` as plain `curl`.
fn strip_program_directory(words: &[Word]) -> Option<String> {
    let (program, arguments) = words.split_first()?;
    let name = program.text.rsplit('/').next()?.trim_end_matches(".exe");
    let [_, arguments] = spell(arguments);
    (name != program.text).then(|| format!("{name} {arguments}").trim_end().to_owned())
}
