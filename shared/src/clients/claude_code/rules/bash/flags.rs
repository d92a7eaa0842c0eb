//! The flags that keep a program read-only, from `flags.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::among;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Flags {
    switches: String,
    text: String,
    number: String,
}

#[expect(clippy::expect_used, reason = "every test of a command parses it")]
static FLAGS: LazyLock<BTreeMap<String, Flags>> =
    LazyLock::new(|| toml::from_str(include_str!("flags.toml")).expect("flags.toml is valid"));

impl Flags {
    /// The flags of the command that `words` start with, and the arguments that follow its name.
    pub fn find<'w, 't>(words: &'w [&'t str]) -> Option<(&'static Self, &'w [&'t str])> {
        FLAGS.iter().find_map(|(commands, flags)| {
            let arguments = commands.split(',').find_map(|command| {
                let (name, arguments) = words.split_at_checked(command.split(' ').count())?;
                let is_match = command.split(' ').eq(name.iter().copied());
                is_match.then_some(arguments)
            });
            Some((flags, arguments?))
        })
    }

    /// The operands among `arguments`, or `None` if the client rejects a flag or its value.
    pub fn parse_operands<'t>(&self, program: &str, arguments: &[&'t str]) -> Option<Vec<&'t str>> {
        let mut operands = Vec::new();
        let mut remaining = arguments.iter().copied();
        while let Some(argument) = remaining.next() {
            if argument == "--" {
                operands.extend(remaining.by_ref());
            } else if argument == "-" || !argument.starts_with('-') {
                operands.push(argument);
            } else if !self.is_self_contained(program, argument) {
                let (flag, value) = match argument.split_once('=') {
                    Some(attached) => attached,
                    None => (argument, remaining.next()?),
                };
                if !self.accepts_value(program, flag, value) {
                    return None;
                }
            }
        }
        Some(operands)
    }

    /// Whether `argument` is a switch, a cluster such as `-rn`, git's `-5`, or grep's `-A5`.
    fn is_self_contained(&self, program: &str, argument: &str) -> bool {
        let letters = argument.strip_prefix('-').unwrap_or(argument);
        let has_attached_number = |(flag, value)| among(&self.number, flag) && is_integer(value);
        among(&self.switches, argument)
            || letters
                .chars()
                .all(|letter| among(&self.switches, &format!("-{letter}")))
            || program == "git" && is_integer(letters)
            || among("grep egrep fgrep rg", program)
                && argument
                    .split_at_checked(2)
                    .is_some_and(has_attached_number)
    }

    fn accepts_value(&self, program: &str, flag: &str, value: &str) -> bool {
        match (program, flag) {
            _ if among(&self.number, flag) => is_integer(value),
            _ if !among(&self.text, flag) => false,
            ("git", "--sort") => true,
            // An alias, or a signature placeholder, can make git run another program.
            ("git", "--format" | "--pretty") => {
                let is_preset = among("oneline short medium full fuller reference raw", value);
                (is_preset || value.is_empty() || value.contains(['%', ':']))
                    && !value.contains("%G")
            }
            _ => !value.starts_with('-'),
        }
    }
}

pub fn is_integer(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
