//! Recognises text that a template left for its reader to replace.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::pattern;

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?:^|[^[:alnum:]])(
            (?i: your[_-][a-z][\w-]* | your(?:company|org|domain)\w* | replace[_\ -]?(?:with|me)\b[\w-]*
               | replace_with\w* | change[_-]?me\b | insert[_-][\w-]*here\b | x{8,}[x-]* )
            | YOUR\ [A-Z]+ | [A-Z_-]+[_-]HERE\b | <[A-Z][A-Z_\ -]+[A-Z]> )
        | (/path/to/)
        | ^((?i:todo|tbd|fixme|placeholder|xxx+) | <[\w\ -]{4,}> | \{\{\ *[\w.]+\ *\}\})$
        | [/=@.](<[a-z][\w-]+>)
        | (\{\{\ *(?i:user|host|e?mail|home|group|device|serial|machine|owner|team|org)[\w.-]*\ *\}\})",
    )
});

/// The first placeholder in a value that a program will read.
pub fn find(value: &str) -> Option<&str> {
    let captures = PLACEHOLDER.captures(value.as_bytes())?;
    let found = value.get(captures.iter().skip(1).flatten().next()?.range())?;
    let is_tag = |name| value.contains(&format!("</{name}"));
    let is_meant = found == "{{managed_dir}}" || found.strip_prefix('<').is_some_and(is_tag);
    (!is_meant).then_some(found)
}
