//! The two forms of `sed` that the client understands: printing lines, and one substitution.

use super::among;
use super::flags::is_integer;
use super::script::Word;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sed {
    /// `sed -n 1,20p`
    Print,
    /// `sed s/a/b/` with no file.
    Filter,
    /// `sed s/a/b/ FILE`, with or without `-i`.
    Edit,
    /// A substitution that the client may mistake for a `w` or `e` command.
    Ambiguous,
    Other,
}

impl Sed {
    pub fn classify(arguments: &[Word]) -> Self {
        let texts = arguments.iter().map(|word| word.text.as_str());
        let (flags, operands): (Vec<_>, Vec<_>) = texts.partition(|text| text.starts_with('-'));
        let has_only = |listed| flags.iter().all(|flag| among(listed, flag));
        let Some((script, files)) = operands.split_first() else {
            return Self::Other;
        };
        let is_quiet = flags.iter().any(|flag| among(QUIET_FLAGS, flag));
        if is_quiet && script.split(';').all(is_print_command) {
            let is_listed = |flag: &&str| among(QUIET_FLAGS, flag) || among("-E -r -z", flag);
            return match flags.iter().all(is_listed) {
                true => Self::Print,
                false => Self::Other,
            };
        }
        let mut letter_pairs = script.as_bytes().array_windows();
        match has_only("-E -r -i --in-place --regexp-extended") && is_substitution(script) {
            false => Self::Other,
            _ if letter_pairs.any(|pair| matches!(pair, [b'e' | b'w' | b'E' | b'W', b' '])) => {
                Self::Ambiguous
            }
            _ if script.contains("/ e") || script.contains("/ w") => Self::Ambiguous,
            _ if files.is_empty() && has_only("-E -r --regexp-extended") => Self::Filter,
            _ => Self::Edit,
        }
    }
}

const QUIET_FLAGS: &str = "-n -nE -En -nr -rn --quiet --silent";

/// `p`, `5p` or `1,20p`.
fn is_print_command(command: &str) -> bool {
    let range = command.trim().strip_suffix('p');
    range.is_some_and(|range| range.is_empty() || range.splitn(2, ',').all(is_integer))
}

/// `s/a/b/g`, with no other delimiter, no escaped slash and no second command.
fn is_substitution(script: &str) -> bool {
    let ["s", _, _, flags] = script.split('/').collect::<Vec<_>>()[..] else {
        return false;
    };
    script.is_ascii()
        && !script.contains(['{', '}', '!', '#', ';', '\n'])
        && !script.contains(r"\/")
        && flags.chars().all(|flag| "gpiImM123456789".contains(flag))
}
