//! One entry of `permissions.deny`, `permissions.ask` or `permissions.allow`.

use serde::Serialize;

use super::command::CommandPattern;
use super::path::PathPattern;
use super::{domain, skill, wildcard};

/// The lists, in the order that the client tries them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum List {
    Deny,
    Ask,
    Allow,
}

impl List {
    pub const ALL: [Self; 3] = [Self::Deny, Self::Ask, Self::Allow];

    /// The deny or ask list, if `keys` lead to one.
    pub fn restricting(keys: &[&str]) -> Option<Self> {
        let is_it = |list: &Self| keys == ["permissions", list.key()];
        [Self::Deny, Self::Ask].into_iter().find(is_it)
    }

    /// Its key under `permissions`.
    pub fn key(self) -> &'static str {
        match self {
            Self::Deny => "deny",
            Self::Ask => "ask",
            Self::Allow => "allow",
        }
    }
}

/// A rule that the client loads. It may still have a [`Flaw`](super::Flaw).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule<'a> {
    pub list: List,
    pub text: &'a str,
    /// As written: it may hold a `*`, stray spaces, or the name of no tool.
    pub tool: &'a str,
    /// What stands in the parentheses. `Tool(*)` has none, since it means `Tool`.
    pub specifier: Option<&'a str>,
}

/// Why the client leaves a rule out. Each message ends with the fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Skipped {
    #[error("it is empty; remove it")]
    Empty,
    #[error("it does not end at a closing parenthesis; write Tool or Tool(pattern)")]
    Malformed,
    #[error("its parentheses are empty; drop them, or put a pattern in them")]
    EmptyParentheses,
    #[error("a tool's name starts with a capital letter, as in Bash and WebFetch; correct it")]
    LowerCaseTool,
    #[error("nothing stands before `:*`; put the command there")]
    EmptyPrefix,
    #[error("`:*` is for commands, not paths; write `*` or `**`")]
    PrefixInPath,
    #[error("WebFetch takes a host name alone; write WebFetch(domain:example.com)")]
    NotADomain,
    #[error("WebSearch takes no wildcard; write WebSearch alone")]
    WildcardInSearch,
    #[error(
        "an MCP rule takes parentheses only to deny or ask, on one tool, as in \
         mcp__server__tool(parameter:value); drop them"
    )]
    McpParentheses,
    #[error("an allow rule's name can hold `*` only after mcp__SERVER__; name each tool or server")]
    WildcardInAllow,
}

impl<'a> Rule<'a> {
    pub fn parse(text: &'a str, list: List) -> Result<Self, Skipped> {
        if text.trim().is_empty() {
            return Err(Skipped::Empty);
        }
        let (tool, specifier) = match text.split_once('(') {
            Some((tool, rest)) => {
                let inner = rest.strip_suffix(')').filter(|inner| !ends_escaping(inner));
                (tool, Some(inner.ok_or(Skipped::Malformed)?))
            }
            None if text.contains(')') => return Err(Skipped::Malformed),
            None => (text, None),
        };
        let mcp_tool = mcp_parts(tool).and_then(|(server, tool)| Some((server, tool?)));
        let names_server = mcp_tool.is_some_and(|(server, _)| !server.contains('*'));
        if list == List::Allow && tool.contains('*') && !names_server {
            return Err(Skipped::WildcardInAllow);
        }
        if tool.starts_with(char::is_lowercase) && !tool.contains('_') {
            return Err(Skipped::LowerCaseTool);
        }
        let rule = Self {
            list,
            text,
            tool,
            // Unlike `Read`, `Read(*)` allows nothing outside the working directory.
            specifier: specifier
                .filter(|&inner| inner != "*" || tool == "Read" && list == List::Allow),
        };
        match (tool, rule.specifier) {
            (_, Some("")) => Err(Skipped::EmptyParentheses),
            _ if tool.starts_with("mcp__")
                && specifier.is_some()
                && (mcp_tool.is_none() || rule.parameter().is_none()) =>
            {
                Err(Skipped::McpParentheses)
            }
            ("Bash", Some(":*")) => Err(Skipped::EmptyPrefix),
            ("Read" | "Edit" | "Write" | "Glob" | "NotebookEdit", Some(path))
                if path.contains(":*") =>
            {
                Err(Skipped::PrefixInPath)
            }
            ("WebFetch", Some(site)) if !site.starts_with("domain:") || site.contains("://") => {
                Err(Skipped::NotADomain)
            }
            ("WebSearch", Some(terms)) if terms.contains(['*', '?']) => {
                Err(Skipped::WildcardInSearch)
            }
            _ => Ok(rule),
        }
    }

    /// Whether this is a rule for `tool`: by its name, its MCP server's, or a wildcard.
    pub fn names(&self, tool: &str) -> bool {
        let (own, tool) = (current_name(self.tool), current_name(tool));
        match (mcp_parts(own), mcp_parts(tool)) {
            (Some((own, None)), Some((server, _))) if own == server => true,
            _ => wildcard::matches(own, tool),
        }
    }

    /// Whether this deny or ask rule matches every call that `other` does. It compares texts, so
    /// it is cheap; `true` is certain, while `false` may miss an unusual pair.
    pub fn covers(&self, other: &Rule) -> bool {
        if !self.names(other.tool) {
            return false;
        }
        let (Some(wide), Some(narrow)) = (self.specifier, other.specifier) else {
            return self.specifier.is_none();
        };
        match self.tool {
            _ if wide == narrow => true,
            "Bash" | "PowerShell" => CommandPattern::new(wide).covers(&CommandPattern::new(narrow)),
            "Read" | "Edit" => {
                PathPattern::new(wide, self.list).covers(&PathPattern::new(narrow, other.list))
            }
            "Skill" => {
                let name = skill::strip_prefix_mark(narrow);
                let is_as_wide = name.is_none() || skill::strip_prefix_mark(wide).is_some();
                self.list == List::Deny
                    && is_as_wide
                    && skill::matches_name(wide, name.unwrap_or(narrow))
            }
            "WebFetch" => match (self.domain(), other.domain()) {
                (Some("*"), _) => true,
                (Some(wide), Some(narrow)) => {
                    domain::matches(wide, narrow)
                        && (wide.starts_with("*.") || !narrow.starts_with('*'))
                }
                _ => false,
            },
            _ => false,
        }
    }

    /// `Read(!path)` or `Edit(!path)`, which takes paths out of the earlier rules of its list.
    pub fn is_exemption(&self) -> bool {
        self.path().is_some_and(|path| path.is_exemption)
    }

    /// Whether an exemption can take anything out of it.
    pub fn is_liftable(&self) -> bool {
        self.path().is_some_and(|path| path.is_liftable())
    }

    /// Whether this exemption can take a path out of `earlier`. Only `false` is certain.
    pub fn may_lift(&self, earlier: &Rule) -> bool {
        let paths = self.path().zip(earlier.path());
        (self.tool, self.list) == (earlier.tool, earlier.list)
            && paths.is_some_and(|(own, earlier)| earlier.is_liftable() && own.may_meet(&earlier))
    }

    /// Whether this exemption leaves nothing of `earlier`. Only `true` is certain.
    pub fn cancels(&self, earlier: &Rule) -> bool {
        let paths = self.path().zip(earlier.path());
        self.may_lift(earlier) && paths.is_some_and(|(own, earlier)| own.cancels(&earlier))
    }

    fn path(&self) -> Option<PathPattern> {
        let specifier = self
            .specifier
            .filter(|_| matches!(self.tool, "Read" | "Edit"));
        Some(PathPattern::new(specifier?, self.list))
    }

    /// Whether its specifier, if any, is one for `tool`.
    pub(super) fn is_for(&self, tool: &str) -> bool {
        current_name(self.tool) == tool
    }

    pub(super) fn domain(&self) -> Option<&'a str> {
        self.specifier?.strip_prefix("domain:")
    }

    /// The two halves of `Tool(parameter:value)`, a form that only deny and ask rules have.
    pub(super) fn parameter(&self) -> Option<(&'a str, &'a str)> {
        let (name, value) = self.specifier?.split_once(':')?;
        let (name, value) = (name.trim(), value.trim());
        (self.list != List::Allow && !name.is_empty() && !value.is_empty()).then_some((name, value))
    }
}

/// The server and tool of `mcp__server__tool`.
fn mcp_parts(name: &str) -> Option<(&str, Option<&str>)> {
    let rest = name.strip_prefix("mcp__")?;
    Some(match rest.split_once("__") {
        Some((server, tool)) => (server, Some(tool)),
        None => (rest, None),
    })
}

/// The client still honours the names that some tools used to have.
pub(super) fn current_name(tool: &str) -> &str {
    match tool {
        "Task" => "Agent",
        "KillShell" => "TaskStop",
        _ => tool,
    }
}

fn ends_escaping(text: &str) -> bool {
    text.chars().rev().take_while(|&c| c == '\\').count() % 2 == 1
}
