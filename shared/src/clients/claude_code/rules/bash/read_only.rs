//! The commands that the client runs without asking.
//!
//! Its lists are not published. These are the commands that it was seen to run.

use super::among;
use super::flags::{Flags, is_integer};
use super::script::Word;
use super::sed::Sed;

const WITH_ANY_FLAGS: &str = "
    basename cal cat cd cmp column comm cut df diff dirname du expand expr false fmt fold free
    groups head hexdump id locale ls nl nproc numfmt od paste pr readlink realpath rev seq sleep stat
    strings tac tail tr true tsort type uname unexpand uptime wc";

/// `None` where it may be either.
pub fn is_read_only(words: &[Word]) -> Option<bool> {
    let texts: Vec<_> = words.iter().map(|word| word.text.as_str()).collect();
    let (&program, arguments) = texts.split_first()?;
    if program == "echo" {
        return Some(!words.iter().any(Word::has_exit_status));
    }
    if words.iter().any(|word| word.is_dynamic) {
        return Some(false);
    }
    if among(WITH_ANY_FLAGS, program) {
        return Some(true);
    }
    if words.iter().any(|word| word.is_glob) && !among("grep egrep fgrep", program) {
        return Some(false);
    }
    match (program, arguments) {
        ("find", _) => Some(!find_acts(words)),
        ("jq", _) => Some(arguments.iter().copied().all(is_safe_for_jq)),
        ("[" | "[[", [test @ .., _]) => is_file_test(test),
        _ if arguments.iter().copied().any(may_expand) => Some(false),
        ("sed", _) => match Sed::classify(words.get(1..)?) {
            Sed::Print | Sed::Filter => Some(true),
            Sed::Edit | Sed::Other => Some(false),
            Sed::Ambiguous => None,
        },
        ("node" | "python" | "python3", ["--version"])
        | ("node", ["-v"])
        | ("claude", ["--help"])
        | ("ip", ["addr"])
        | ("arch" | "history" | "ifconfig" | "pwd" | "whoami", []) => Some(true),
        ("git", ["remote"] | ["remote", "-v" | "--verbose"] | ["remote", "show", "-n", _]) => {
            Some(true)
        }
        ("test", [flag, _]) if among("-d -e -f -n -s -x -z", flag) => Some(true),
        ("test", ["!", ..] | [_, "=" | "!=", _]) => Some(false),
        ("test", _) => None,
        ("printf", ["-v", ..]) => Some(false),
        ("printf", [format, values @ ..]) => {
            let has_numeric_format = format.contains("%d") || format.contains("%f");
            (!has_numeric_format || values.iter().copied().all(is_integer)).then_some(true)
        }
        ("uniq", _) => {
            let is_flag = |text: &&str| text.len() > 1 && text.starts_with('-');
            Some(
                arguments
                    .iter()
                    .all(|text| is_flag(text) || is_integer(text)),
            )
        }
        ("xargs", _) => is_read_only_xargs(arguments),
        ("help" | "man" | "tput", [topic]) if !topic.starts_with('-') => Some(true),
        ("arch" | "help" | "history" | "ifconfig" | "man" | "tput", _) => None,
        _ => Some(has_read_only_arguments(program, &texts)),
    }
}

/// Whether a `find` runs a command, changes a file, or takes its paths from one.
pub fn find_acts(words: &[Word]) -> bool {
    const ACTIONS: &str =
        "-delete -exec -execdir -files0-from -fls -fprint -fprint0 -fprintf -ok -okdir -rm";
    words.iter().any(|word| among(ACTIONS, &word.text))
}

/// The client looks for these after it has removed the quotes.
fn may_expand(argument: &str) -> bool {
    argument.contains(['$', '`'])
        || argument.contains('{') && (argument.contains(',') || argument.contains(".."))
}

fn has_read_only_arguments(program: &str, texts: &[&str]) -> bool {
    let operands =
        Flags::find(texts).and_then(|(flags, arguments)| flags.parse_operands(program, arguments));
    let Some(operands) = operands else {
        return false;
    };
    match texts {
        ["git", "branch" | "tag", arguments @ ..] => {
            let lists = |flag: &&str| among("-l --list --merged --no-merged", flag);
            operands.is_empty() || arguments.iter().any(lists)
        }
        ["git", "reflog", ..] => operands.first().is_none_or(|&action| action == "show"),
        ["git", "ls-remote", ..] | ["hostname", ..] => operands.is_empty(),
        ["date", ..] => operands.iter().all(|format| format.starts_with('+')),
        // The option `e` prints each process's environment.
        ["ps", ..] => !operands.iter().any(|options| options.contains('e')),
        _ => true,
    }
}

fn is_safe_for_jq(argument: &str) -> bool {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let mut names = argument.split(|c| !is_in_name(c));
    let is_short_flag = argument.starts_with('-') && !argument.starts_with("--");
    !(names.any(|name| among("env ENV import include", name))
        || is_short_flag && argument.contains(['f', 'L'])
        || among(
            "--from-file --library-path --rawfile --run-tests --slurpfile",
            argument,
        ))
}

/// The inside of `[ … ]`.
fn is_file_test(test: &[&str]) -> Option<bool> {
    match test {
        [flag, _] | ["!", flag, _] if among("-d -e -f -s", flag) => Some(true),
        [flag, _] | ["!", flag, _] if !among("-n -x -z", flag) => None,
        _ => Some(false),
    }
}

fn is_read_only_xargs(arguments: &[&str]) -> Option<bool> {
    match arguments {
        [] => Some(true),
        ["-0" | "-r" | "-t", rest @ ..] | ["-d" | "-L" | "-n" | "-P", _, rest @ ..] => {
            is_read_only_xargs(rest)
        }
        [program, ..] => Some(among("echo egrep fgrep grep head printf tail wc", program)),
    }
}
