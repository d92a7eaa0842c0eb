//! One permission rule, by itself.

use policyseal_shared::clients::claude_code::catalogue::CATALOGUE;
use policyseal_shared::clients::claude_code::rules::{Flaw, List, Rule};

use crate::checks::spelling;
use crate::compile::{Finding, Severity, Span};

const NEVER_MATCHES: &str =
    "The client loads the rule, and it matches nothing that it was meant to.";

/// At the top of a Linux, macOS or Git Bash file system, and seldom of a project.
const SYSTEM_FOLDERS: &[&str] = &[
    "applications",
    "bin",
    "boot",
    "c",
    "dev",
    "etc",
    "home",
    "lib64",
    "library",
    "mnt",
    "nix",
    "opt",
    "private",
    "proc",
    "root",
    "run",
    "sbin",
    "snap",
    "srv",
    "sys",
    "system",
    "tmp",
    "users",
    "usr",
    "var",
    "volumes",
    "windows",
    "program files",
    "programdata",
];
/// As likely in either.
const AMBIGUOUS_FOLDERS: &[&str] = &["**", "lib", "media", "workspace", "workspaces"];

/// Each passes for a character that commands are written with, or for none.
const TYPOGRAPHY: &[char] = &[
    '\u{a0}', '\u{200b}', '\u{2011}', '\u{2013}', '\u{2014}', '\u{2018}', '\u{2019}', '\u{201c}',
    '\u{201d}', '\u{202f}', '\u{feff}',
];

/// `list` is `None` for a rule that only selects tools: in front matter, or a hook's `if`.
pub fn check(text: &str, list: Option<List>, span: &Span) -> Option<Finding> {
    let invalid = |problem: &str| {
        let (cause, fix) = cause_and_fix(problem);
        Finding::error(
            "invalid-rule",
            span,
            format!("`{text}` is not a valid rule: {cause}."),
        )
        .effect("The client goes on without it.")
        .fix(fix)
    };
    let finding = match Rule::parse(text, list.unwrap_or(List::Deny)) {
        Err(skipped) => Some(invalid(&skipped.to_string())),
        Ok(rule) if !is_tool_name(rule.tool.trim()) => Some(invalid(
            "it does not start with one tool's name; write Tool or Tool(pattern), as in Read(./.env)",
        )),
        Ok(rule) if holds_another_rule(&rule) => Some(invalid(
            "it is several rules in one string; give each a string of its own",
        )),
        // Whether a flaw matters depends on the other rules of the list, which `rule_lists` sees.
        Ok(rule) if list.is_some() => check_tool(&rule, span).filter(|_| rule.flaw().is_none()),
        Ok(rule) => match rule.flaw() {
            Some(Flaw::PathNeverConsulted { .. }) => None,
            None => check_tool(&rule, span).or_else(|| check_effect(&rule, span)),
            Some(_) => check_effect(&rule, span),
        },
    };
    finding.map(|finding| finding.at(text))
}

/// Reports a valid rule that does not match what it seems to.
pub fn check_effect(rule: &Rule, span: &Span) -> Option<Finding> {
    if !is_tool_name(rule.tool.trim()) || holds_another_rule(rule) {
        return None;
    }
    let Some(flaw) = rule.flaw() else {
        return Some(check_specifier(rule, span)?.at(rule.text));
    };
    let severity = match flaw {
        // A skill that sets tools or hooks asks without the rule.
        Flaw::SkillNameInAsk { .. } => Severity::Warning,
        _ => Severity::Error,
    };
    Some(flawed(severity, rule.text, &flaw.to_string(), span))
}

/// The rules that an ineffective `rule` was probably meant to be.
pub fn list_intended_rules(rule: &Rule) -> Vec<String> {
    if let Some(correction) = rule.flaw().as_ref().and_then(Flaw::get_correction) {
        return vec![correction.into()];
    }
    let tool = rule.tool.trim();
    let Some(specifier) = rule.specifier else {
        return vec![tool.into()];
    };
    let specifier = specifier.trim().trim_matches(['"', '\'']);
    let specifiers = match tool {
        "Read" | "Edit" => list_intended_paths(specifier),
        "Bash" => vec![specifier.replace(" :*", ":*").replace(": *", " *")],
        "WebFetch" => vec![specifier.trim_end_matches(['/', '*']).replace(":.", ":*.")],
        _ => vec![specifier.into()],
    };
    specifiers
        .iter()
        .map(|it| format!("{tool}({it})"))
        .collect()
}

fn list_intended_paths(path: &str) -> Vec<String> {
    let path = path.replace('\\', "/");
    let homes = [
        "$HOME",
        "${HOME}",
        "%USERPROFILE%",
        "$env:USERPROFILE",
        "/~",
    ];
    let path = match homes.iter().find_map(|home| path.strip_prefix(home)) {
        Some(rest) => format!("~{rest}"),
        None if path.starts_with('/') && !path.starts_with("//") => format!("/{path}"),
        None => path,
    };
    let list = path
        .split_once('{')
        .and_then(|(before, rest)| Some((before, rest.split_once('}')?)));
    let (before, (names, after)) = list.unwrap_or(("", (&path, "")));
    let names = names.split([',', '|']);
    names
        .map(|name| format!("{before}{}{after}", name.trim()))
        .collect()
}

pub fn flawed(severity: Severity, rule: &str, problem: &str, span: &Span) -> Finding {
    let (cause, fix) = cause_and_fix(problem);
    let message = format!("`{rule}` does not do what it says: {cause}.");
    Finding::new(severity, "ineffective-rule", span, message)
        .effect(NEVER_MATCHES)
        .fix(fix)
        .at(rule)
}

/// Front matter lists rules in one string, between commas or spaces.
pub fn split(text: &str) -> Vec<&str> {
    let mut depth = 0_usize;
    let is_separator = move |c: char| {
        depth = match c {
            '(' => depth + 1,
            ')' => depth.saturating_sub(1),
            _ => depth,
        };
        depth == 0 && (c == ',' || c.is_whitespace())
    };
    text.split(is_separator)
        .filter(|rule| !rule.is_empty())
        .collect()
}

/// The tool that a name which the client does not know was meant to be.
pub fn meant_tool(name: &str) -> Option<&'static str> {
    let tools = &CATALOGUE.tools;
    let mut mistakes = tools.mistakes.iter();
    let mistake = mistakes.find(|(wrong, _)| spelling::fold(wrong) == spelling::fold(name));
    let near = || spelling::nearest(name, tools.current.iter().map(String::as_str));
    mistake.map(|(_, tool)| tool.as_str()).or_else(near)
}

fn cause_and_fix(problem: &str) -> (&str, String) {
    let (cause, fix) = problem.split_once("; ").unwrap_or((problem, "remove it"));
    let mut letters = fix.chars();
    let first = letters.next().unwrap_or_default().to_ascii_uppercase();
    (cause, format!("{first}{}.", letters.as_str()))
}

fn is_tool_name(name: &str) -> bool {
    !name.is_empty()
        && name
            .chars()
            .all(|c| c.is_alphanumeric() || "_-*".contains(c))
}

fn holds_another_rule(rule: &Rule) -> bool {
    let after_parentheses = rule.specifier.unwrap_or_default().split(')').skip(1);
    after_parentheses
        .filter_map(|rest| {
            rest.trim_start_matches([',', ' ', '|', ';', '&'])
                .split_once('(')
        })
        .any(|(tool, _)| CATALOGUE.tools.canonical(tool).is_some())
}

fn check_tool(rule: &Rule, span: &Span) -> Option<Finding> {
    let (tool, text) = (rule.tool, rule.text);
    let is_server = tool
        .strip_prefix("mcp__")
        .is_some_and(|rest| !rest.is_empty());
    let is_known = CATALOGUE.tools.canonical(tool).is_some();
    if is_known || is_server || tool.contains('*') && !tool.starts_with("mcp_") || tool == "mcp_*" {
        return None;
    }
    let (severity, fix) = if let Some(successor) = CATALOGUE.tools.removed.get(tool) {
        (
            Severity::Warning,
            format!("The tool is gone, and {successor} does its work: remove it."),
        )
    } else if let Some(meant) = meant_tool(tool) {
        (Severity::Error, format!("Write {meant}."))
    } else if tool.to_lowercase().starts_with("mcp") && tool.contains(['_', '-']) {
        (
            Severity::Error,
            "Write mcp__SERVER or mcp__SERVER__TOOL, with two underscores.".into(),
        )
    } else {
        (
            Severity::Warning,
            "Check it against the client's tools reference.".into(),
        )
    };
    let message = format!("`{text}` is about {tool}, which is not a tool that policyseal knows.");
    Some(
        Finding::new(severity, "unknown-tool", span, message)
            .effect(NEVER_MATCHES)
            .fix(fix),
    )
}

fn check_specifier(rule: &Rule, span: &Span) -> Option<Finding> {
    const ONE_PATTERN: &str = "the parentheses hold one pattern, not a list; write a rule for each";
    let (text, specifier) = (rule.text, rule.specifier?);
    let first_word = specifier.split(' ').next()?;
    let flaw = |problem| Some(flawed(Severity::Error, text, problem, span));
    let is_quoted = |quote| {
        let inner = specifier
            .strip_prefix(quote)
            .and_then(|rest| rest.strip_suffix(quote));
        inner.is_some_and(|inner: &str| !inner.contains(quote))
    };
    match rule.tool {
        "Bash" | "PowerShell" | "Read" | "Edit" if specifier.starts_with('^') => {
            flaw("a pattern is not a regular expression; use `*`, its only wildcard")
        }
        "Bash" | "PowerShell" | "WebFetch" if specifier.contains(TYPOGRAPHY) => flaw(
            "it holds a typographic space, dash or quote, as text pasted from a page does; \
             type it again",
        ),
        "Bash" | "Read" | "Edit" if is_quoted('"') || is_quoted('\'') => {
            flaw("the quotes count as part of the pattern; remove them")
        }
        "Bash" if is_spaced_apart(specifier) => {
            flaw("the space counts as part of the command; write `command *` or `command:*`")
        }
        "Read" | "Edit" if specifier.starts_with(' ') => {
            flaw("the space counts as part of the path; remove it")
        }
        "Bash" | "Read" | "Edit" if specifier.ends_with(')') && !specifier.contains('(') => {
            flaw("it has one closing parenthesis too many; remove one")
        }
        "Bash" if first_word.ends_with(',') => flaw(ONE_PATTERN),
        "Read" | "Edit" if first_word.ends_with(',') || specifier.contains('|') => {
            flaw(ONE_PATTERN)
        }
        "Read" | "Edit" if is_misanchored(specifier) => {
            flaw("that is taken as a folder of the project; start with `~/` or `//`")
        }
        "Read" | "Edit" => check_anchor(rule, specifier, span),
        "Bash" | "PowerShell" => operator(specifier).map(|operator| {
            let message = format!("`{text}` holds the shell operator `{operator}`.");
            Finding::warning("operator-in-rule", span, message)
                .effect("The client matches such a rule against a whole line at most, so another command before it gets past the rule.")
                .fix("Write a rule for each command, or let the sandbox limit what commands reach.")
        }),
        _ => None,
    }
}

/// As in `curl :*` and `curl: *`. The client trims only a pattern with a wildcard of its own.
fn is_spaced_apart(command: &str) -> bool {
    match command.strip_suffix(":*") {
        Some(prefix) => prefix != prefix.trim(),
        None if !command.contains('*') => command != command.trim(),
        None => command
            .strip_suffix(": *")
            .is_some_and(|program| !program.contains([' ', '*'])),
    }
}

/// As in `~.ssh/**`, `~dev/.ssh/**` and `file:///etc`.
fn is_misanchored(path: &str) -> bool {
    let first = path.split_once('/').map_or("", |(first, _)| first);
    first == "file:" || first.len() > 1 && first.starts_with('~') && !first.contains('*')
}

fn check_anchor(rule: &Rule, path: &str, span: &Span) -> Option<Finding> {
    let first = path.strip_prefix('/')?.split('/').next()?.to_lowercase();
    let severity = if SYSTEM_FOLDERS.contains(&first.trim_end_matches('*')) || first == "~" {
        Severity::Error
    } else if AMBIGUOUS_FOLDERS.contains(&first.as_str()) {
        Severity::Warning
    } else {
        return None;
    };
    let message = format!(
        "`{}` starts with one slash, which is not an absolute path.",
        rule.text
    );
    let tool = rule.tool;
    let finding = Finding::new(severity, "single-slash", span, message).effect(format!(
        "The client looks for {path} inside the working directory."
    ));
    Some(finding.fix(format!(
        "Write {tool}(/{path}), or {tool}(.{path}) if you mean the project's."
    )))
}

/// The first operator outside quotes.
fn operator(command: &str) -> Option<&str> {
    let mut quote = None;
    let mut chars = command.char_indices();
    while let Some((at, c)) = chars.next() {
        match (quote, c) {
            (_, '\\') => drop(chars.next()),
            (None, '"' | '\'') => quote = Some(c),
            (Some(open), _) if open == c => quote = None,
            (None, '|' | ';' | '&' | '>') => {
                let rest = command.get(at..)?;
                let mut known = ["&&", "||", "|", ";", "> ", ">>"].into_iter();
                if let Some(operator) = known.find(|operator| rest.starts_with(operator)) {
                    return Some(operator.trim());
                }
            }
            _ => {}
        }
    }
    None
}
