//! Programs that run the rest of their arguments as a command.

use super::among;
use super::script::Word;

struct Wrapper {
    names: &'static str,
    /// The flags that a value follows.
    valued: &'static str,
    /// How many operands stand before the command.
    operands: usize,
    /// Allow rules see through it too, and not only deny and ask rules.
    is_harmless: bool,
}

const fn wrapper(
    names: &'static str,
    valued: &'static str,
    operands: usize,
    is_harmless: bool,
) -> Wrapper {
    Wrapper {
        names,
        valued,
        operands,
        is_harmless,
    }
}

const WRAPPERS: &[Wrapper] = &[
    wrapper("builtin command noglob nohup time", "", 0, true),
    wrapper("nice", "-n", 0, true),
    wrapper("stdbuf", "-e -i -o", 0, true),
    wrapper("timeout", "-k -s", 1, true),
    wrapper("xargs", "-a -d -E -I -L -n -P -s", 0, true),
    wrapper("sudo doas pkexec", "-C -D -g -h -p -u --user", 0, false),
    wrapper("env", "-C -u", 0, false),
    wrapper("exec nocorrect nsenter setsid unshare", "-a -t", 0, false),
    wrapper("ionice watch", "-c -n", 0, false),
    wrapper("strace ltrace", "-e -o -p -s", 0, false),
    wrapper("chrt flock taskset", "-w", 1, false),
];

/// The client was not tried on whether it checks the files of a command behind these.
pub const UNTESTED_FOR_FILES: &str = "chrt doas exec flock ionice ltrace nocorrect nsenter pkexec setsid strace taskset unshare watch";

pub struct Unwrapped<'w, 't> {
    pub inner: &'w [Word<'t>],
    pub is_harmless: bool,
    /// Its flags may have been misread, and the command start elsewhere.
    pub has_flags: bool,
}

/// Takes one wrapper off.
pub fn unwrap<'w, 't>(words: &'w [Word<'t>]) -> Option<Unwrapped<'w, 't>> {
    let (program, mut rest) = words.split_first()?;
    let name = program.text.rsplit('/').next()?;
    let wrapper = WRAPPERS.iter().find(|wrapper| among(wrapper.names, name))?;
    let mut has_flags = false;
    while let Some(word) = rest.first().map(|word| word.text.as_str()) {
        if name == "command" && matches!(word, "-v" | "-V") {
            return None;
        }
        if !word.starts_with('-') && (wrapper.is_harmless || !word.contains('=')) {
            break;
        }
        has_flags |= word.starts_with('-');
        rest = rest.get(1 + usize::from(among(wrapper.valued, word))..)?;
    }
    let is_bare = name == program.text && !(has_flags && matches!(name, "time" | "xargs"));
    Some(Unwrapped {
        inner: rest.get(wrapper.operands..)?,
        is_harmless: wrapper.is_harmless && is_bare,
        has_flags,
    })
}

/// The command, then what is left as each wrapper comes off.
pub fn layers<'w, 't>(
    words: &'w [Word<'t>],
    only_harmless: bool,
) -> impl Iterator<Item = &'w [Word<'t>]> {
    std::iter::successors(Some(words), move |words| {
        let unwrapped =
            unwrap(words).filter(|unwrapped| unwrapped.is_harmless || !only_harmless)?;
        Some(unwrapped.inner).filter(|inner| !inner.is_empty())
    })
}

/// Whether allow rules see past this `NAME=value`.
pub fn is_harmless_assignment(assignment: &str) -> bool {
    let (name, value) = assignment.split_once('=').unwrap_or_default();
    let is_locale =
        among("LANG LC_ALL LC_CTYPE", name) && among("C C.UTF-8 POSIX en_US.UTF-8", value);
    (is_locale || among(HARMLESS_VARIABLES, name)) && !value.contains([' ', '$', '`'])
}

const HARMLESS_VARIABLES: &str = "
    ANTHROPIC_API_KEY BLOCKSIZE BLOCK_SIZE CGO_ENABLED CHARSET CI CLICOLOR CLICOLOR_FORCE COLORTERM
    COLUMNS DEBIAN_FRONTEND FORCE_COLOR GCC_COLORS GIT_TERMINAL_PROMPT GO111MODULE GOARCH GOEXPERIMENT
    GOOS GREP_COLOR GREP_COLORS LANGUAGE LC_TIME LINES LSCOLORS LS_COLORS NODE_ENV NO_COLOR
    PYTEST_DEBUG PYTEST_DISABLE_PLUGIN_AUTOLOAD PYTHONDONTWRITEBYTECODE PYTHONUNBUFFERED
    RUST_BACKTRACE RUST_LOG TERM TIME_STYLE TZ";
