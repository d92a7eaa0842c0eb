//! Holds each command and option that a page or a message names against the real command line,
//! whether or not a test can run it.

use std::fs;

use clap::Command;

use crate::page::{Page, files};

/// The first line of a file, and no command.
const CACHE_HEADER: &str = "policyseal cache 1";

#[test]
fn the_pages_name_only_commands_and_options_that_exist() {
    let (programs, mut wrong) = (programs(), Vec::new());
    for page in Page::all() {
        let commands = page.commands().into_iter().flatten().map(|it| it.line);
        let recipes = page.blocks.iter().filter(|(it, _)| it == "dockerfile");
        let recipes = recipes.flat_map(|(_, text)| text.lines().map(String::from));
        let spans = page.spans.iter().filter(|it| *it != CACHE_HEADER).cloned();
        for text in commands.chain(recipes).chain(spans) {
            let fault = fault(&programs, &text);
            wrong.extend(fault.map(|word| format!("{}: {word} in `{text}`", page.name)));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn messages_advise_only_commands_and_options_that_exist() {
    let (programs, mut wrong, mut advised) = (programs(), Vec::new(), 0);
    for path in ["agent/src", "server/src", "shared/src"]
        .map(|it| files(it, "rs"))
        .concat()
    {
        let source = fs::read_to_string(&path).unwrap();
        let quoted = source.split('`').filter(|it| it.starts_with("policyseal"));
        for text in quoted.filter_map(|it| it.split(['"', '\\', '\n']).next()) {
            advised += 1;
            let fault = fault(&programs, text);
            wrong.extend(fault.map(|word| format!("{}: {word} in `{text}`", path.display())));
        }
    }
    assert!(advised > 50 && wrong.is_empty(), "{advised}: {wrong:#?}");
}

#[test]
fn a_wrong_name_would_be_noticed() {
    let programs = programs();
    for (text, word) in [
        ("policyseal token make", "make"),
        ("sudo policyseal-agent --root DIR sync --fast", "--fast"),
        ("cat file | policyseal login --cd", "--cd"),
        ("keys add release NAME KEY --swap", "--swap"),
    ] {
        assert_eq!(fault(&programs, text).as_deref(), Some(word));
    }
}

#[test]
fn help_explains_every_command_and_argument() {
    let (mut commands, mut bare) = (Vec::from(programs()), Vec::new());
    while let Some(command) = commands.pop() {
        let name = command.get_bin_name().unwrap_or(command.get_name());
        let arguments = command.get_arguments().filter(|it| it.get_help().is_none());
        bare.extend(arguments.map(|argument| format!("{name}: {argument}")));
        bare.extend(command.get_about().is_none().then(|| name.into()));
        let shown = command.get_subcommands().filter(|it| !it.is_hide_set());
        commands.extend(shown.filter(|it| it.get_name() != "help").cloned());
    }
    assert!(bare.is_empty(), "{bare:#?}");
}

fn programs() -> [Command; 2] {
    [policyseal::command(), policyseal_agent::command()].map(|mut program| {
        program.build();
        program
    })
}

/// The first word of a shell line that our programs would not know.
fn fault(programs: &[Command], line: &str) -> Option<String> {
    let words = shlex::split(line).unwrap_or_default();
    let is_prefix = |word: &&String| matches!(word.as_str(), "sudo" | "RUN") || word.contains('=');
    let mut commands =
        words.split(|word| matches!(word.as_str(), "|" | "&&" | "||" | ";" | ">" | "<"));
    commands.find_map(|words| {
        let words = &words[words.iter().take_while(is_prefix).count()..];
        let (first, rest) = words.split_first()?;
        let name = first.rsplit('/').next()?;
        if let Some(program) = programs.iter().find(|it| it.get_name() == name) {
            return unknown_word(program, rest);
        }
        // A sentence may leave the program out, as in `keys rotate`.
        let meant = programs
            .iter()
            .filter(|it| it.find_subcommand(first).is_some());
        let faults: Option<Vec<_>> = meant.map(|it| unknown_word(it, words)).collect();
        faults?.pop()
    })
}

fn unknown_word(mut command: &Command, words: &[String]) -> Option<String> {
    let mut words = words.iter().map(|word| word.trim_matches(['[', ']']));
    while let Some(word) = words.next() {
        if let Some(option) = word.strip_prefix("--").filter(|it| !it.is_empty()) {
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            let Some(argument) = command
                .get_arguments()
                .find(|it| it.get_long() == Some(name))
            else {
                return Some(word.into());
            };
            if argument.get_action().takes_values() && value.is_empty() {
                words.next();
            }
        } else if command.has_subcommands() && word.starts_with('{') {
            // The message fills in which subcommand it is.
            return None;
        } else if command.has_subcommands() && word.starts_with(char::is_lowercase) {
            let Some(subcommand) = command.find_subcommand(word) else {
                return Some(word.into());
            };
            command = subcommand;
        }
    }
    None
}

/// The agent defines a subcommand's options late, and a flattened one's text could then take over.
#[test]
fn a_subcommand_of_the_agent_is_described_alike_in_both_helps() {
    let (listed, [_, built]) = (policyseal_agent::command(), programs());
    for command in listed.get_subcommands() {
        let own = built.find_subcommand(command.get_name()).unwrap();
        assert!(command.get_about().is_some(), "{}", command.get_name());
        assert_eq!(own.get_about(), command.get_about());
    }
}
