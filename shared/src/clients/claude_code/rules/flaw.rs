//! Rules that the client loads, but that do not match what they seem to.

use super::call::main_input;
use super::{List, Rule, skill};

/// Each message ends with the fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    #[error("the space counts as part of the tool's name; remove it")]
    SpaceInName,
    #[error("paths are checked only against Read and Edit rules; write {instead}")]
    PathNeverConsulted { instead: String },
    #[error("a tool's main input cannot be matched as a parameter; write {instead}")]
    MainParameter { instead: String },
    #[error("`:*` is a wildcard only at the very end; write {instead}")]
    PrefixMarkInside { instead: String },
    #[error("before a closing `:*`, another `*` is only a star; write {instead}")]
    WildcardInPrefix { instead: String },
    #[error("the colon is part of the command's text, not a separator; write {instead}")]
    ColonForSpace { instead: String },
    #[error("in a skill's name, only a closing ` *` or `:*` is a wildcard; write {instead}")]
    StarInSkillName { instead: String },
    #[error(
        "a rule names one skill and does not match its arguments; write a rule for each skill's name"
    )]
    TextAfterSkillName,
    #[error("the client does not consult an ask rule with a skill's name alone; write {instead}")]
    SkillNameInAsk { instead: String },
    #[error("variables in a path are not expanded; write `~/` for the home folder, or `//path`")]
    VariableInPath,
    #[error(
        "a path in a rule has no drive letter and no backslash, on Windows too; write C:\\dir as //c/dir"
    )]
    WindowsPath,
    #[error("braces are part of the name, not a list; write one rule for each name")]
    BracesInPath,
    #[error("a relative rule sees nothing above the working directory; start with `//` or `~/`")]
    ParentInPath,
    #[error("only one host name is compared; write example.com or *.example.com, and nothing more")]
    MoreThanAHost,
}

impl Flaw {
    /// The rule that was meant, where the flaw shows it.
    pub fn get_correction(&self) -> Option<&str> {
        match self {
            Self::PathNeverConsulted { instead }
            | Self::MainParameter { instead }
            | Self::PrefixMarkInside { instead }
            | Self::WildcardInPrefix { instead }
            | Self::ColonForSpace { instead }
            | Self::StarInSkillName { instead }
            | Self::SkillNameInAsk { instead } => Some(instead),
            _ => None,
        }
    }
}

impl Rule<'_> {
    /// Whether `tool` exists is for the catalogue to say.
    pub fn flaw(&self) -> Option<Flaw> {
        let tool = self.tool;
        if tool.contains(char::is_whitespace) {
            return Some(Flaw::SpaceInName);
        }
        let specifier = self.specifier?;
        let rewrite = |tool: &str, specifier: &str| format!("{tool}({specifier})");
        let path_tool = match tool {
            "Read" | "Glob" | "Grep" => Some("Read"),
            "Edit" | "Write" | "MultiEdit" | "NotebookEdit" => Some("Edit"),
            _ => None,
        };
        if let Some((name, value)) = specifier.split_once(':')
            && main_input(tool) == Some(name.trim())
 && !matches!(tool, "Agent" | "Skill" | "WebSearch")
            // `Bash(command:*)` is about the shell's `command`.
            && value != "*"
        {
            let instead = rewrite(path_tool.unwrap_or(tool), value.trim());
            return Some(Flaw::MainParameter { instead });
        }
        match (tool, path_tool) {
            ("Bash" | "PowerShell", _) => command_flaw(tool, specifier),
            ("Read" | "Edit", _) => path_flaw(specifier),
            ("Skill", _) if !matches!(self.parameter(), Some(("skill" | "args", _))) => {
                find_skill_flaw(specifier, self.list)
            }
            (_, Some(consulted)) if self.parameter().is_none() => {
                let instead = rewrite(consulted, specifier);
                Some(Flaw::PathNeverConsulted { instead })
            }
            ("WebFetch", _) => {
                let host = self.domain()?;
                let is_ipv6 = host.starts_with('[') && host.ends_with(']');
                let has_more = host.starts_with('.') || host.contains(['/', ':', ' ', ',', '|']);
                (host.is_empty() || !is_ipv6 && has_more).then_some(Flaw::MoreThanAHost)
            }
            _ => None,
        }
    }
}

fn command_flaw(tool: &str, specifier: &str) -> Option<Flaw> {
    let instead = format!(
        "{tool}({})",
        specifier.replace(":*", "*").replace("**", "*")
    );
    match specifier.strip_suffix(":*") {
        Some(prefix) if prefix.contains('*') => Some(Flaw::WildcardInPrefix { instead }),
        None if has_stray_prefix_mark(specifier) => {
            let instead = format!("{tool}({})", specifier.replacen(":*", " *", 1));
            Some(Flaw::PrefixMarkInside { instead })
        }
        _ if tool == "Bash" => {
            let instead = format!("Bash({})", replace_colons_with_spaces(specifier)?);
            Some(Flaw::ColonForSpace { instead })
        }
        _ => None,
    }
}

/// `git push*` for `git:push*`. `None` unless a colon stands where no command has one.
fn replace_colons_with_spaces(specifier: &str) -> Option<String> {
    const INPUTS: [&str; 4] = [
        "dangerouslyDisableSandbox",
        "description",
        "run_in_background",
        "timeout",
    ];
    let pattern = specifier.strip_suffix(":*").unwrap_or(specifier);
    let (before, after) = pattern.split_once(':')?;
    let is_name = |word: &str| {
        word.len() > 1
            && word.starts_with(|c: char| c.is_ascii_alphabetic())
            && word
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    let is_misplaced = match before.split(' ').collect::<Vec<_>>()[..] {
        [program] => is_name(program) && !INPUTS.contains(&program) && !after.starts_with("//"),
        // These programs' subcommands have no colon, unlike those of `rake db:drop`.
        [
            "aws" | "docker" | "gcloud" | "gh" | "git" | "helm" | "kubectl" | "npm" | "terraform",
            subcommand,
        ] => is_name(subcommand),
        ["rm", flags] => flags.starts_with('-'),
        ref words => words.iter().copied().all(is_name) && after.starts_with('-'),
    };
    let mark = specifier.strip_prefix(pattern)?;
    let (word, rest) = after.split_at(after.find([' ', '/']).unwrap_or(after.len()));
    let word = if rest.starts_with("//") {
        word.into()
    } else {
        word.replace(':', " ")
    };
    (is_misplaced && !after.trim_matches([' ', '*']).is_empty())
        .then(|| format!("{before} {word}{rest}{mark}"))
}

fn find_skill_flaw(specifier: &str, list: List) -> Option<Flaw> {
    let prefix = skill::strip_prefix_mark(specifier);
    let name = prefix.unwrap_or(specifier).trim_start_matches('/');
    let as_parameter = format!("Skill(skill:{name}{})", prefix.map_or("", |_| "*"));
    let stem = name.trim_end_matches('*');
    let instead = match list {
        List::Ask => {
            return Some(Flaw::SkillNameInAsk {
                instead: as_parameter,
            });
        }
        _ if name.contains(',') || name.contains(" -") => return Some(Flaw::TextAfterSkillName),
        _ if !name.contains('*') => return None,
        _ if !stem.contains('*') => format!("Skill({stem} *)"),
        List::Deny => as_parameter,
        List::Allow => "a rule for each skill".into(),
    };
    Some(Flaw::StarInSkillName { instead })
}

/// The colon may be meant, as in `scp host:* .`, `npm run test:* x` or `curl localhost:*/health`.
fn has_stray_prefix_mark(specifier: &str) -> bool {
    let Some((before, after)) = specifier.split_once(":*") else {
        return false;
    };
    let takes_colons =
        |word| matches!(word, "scp" | "rsync" | "docker" | "podman" | "run" | "rake");
    !before.contains(' ')
        || after.starts_with(' ')
            && !before.contains(['/', '*'])
            && !before.split(' ').any(takes_colons)
}

fn path_flaw(path: &str) -> Option<Flaw> {
    let first = path.trim_start_matches('/').split(['/', '\\']).next()?;
    let escapes_a_name = |after: &str| after.starts_with(|c: char| c.is_alphanumeric() || c == '.');
    let is_drive = matches!(first.as_bytes(), [letter, b':'] if letter.is_ascii_alphabetic());
    let has_list = |(_, rest): (&str, &str)| {
        let inside = rest.split_once('}');
        inside.is_some_and(|(inside, _)| inside.contains(','))
    };
    let is_variable = |name: &str| {
        let shell = name.strip_prefix('$');
        shell.is_some_and(|name| name.starts_with(|c: char| c.is_ascii_uppercase() || c == '{'))
            || name == "$home"
            || name.starts_with("$env:")
            || name.len() > 2 && name.starts_with('%') && name.ends_with('%')
    };
    if path.split(['/', '\\']).any(is_variable) {
        Some(Flaw::VariableInPath)
    } else if is_drive || path.split('\\').skip(1).any(escapes_a_name) {
        Some(Flaw::WindowsPath)
    } else if path.split_once('{').is_some_and(has_list) {
        Some(Flaw::BracesInPath)
    } else if path.split('/').any(|name| name == "..") {
        Some(Flaw::ParentInPath)
    } else {
        None
    }
}
