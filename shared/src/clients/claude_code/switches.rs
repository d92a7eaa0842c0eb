//! The environment variables that disable the hooks, instructions or skills of a managed policy.
//!
//! A managed `env` entry overrides the same variable in a user's settings, a project's settings and
//! the shell, so the compiler pins each of them to [`PINNED_VALUE`].

use super::INSTRUCTIONS;
use super::merge::{Node, Value};

/// The client, and `bash`, read an empty variable as unset.
pub const PINNED_VALUE: &str = "";

/// These are detected and not pinned. Once `SHELLOPTS` is in the environment, even empty, `bash`
/// passes `set -eu` on to child scripts, which breaks builds.
pub const UNPINNED_SWITCHES: &[Switch] = &[Switch {
    variable: "SHELLOPTS",
    activation: Activation::ShellOption("noexec"),
    targets: &[Target::CommandHooks],
}];

pub const SWITCHES: &[Switch] = &[
    Switch {
        variable: "BASH_ENV",
        activation: Activation::Program,
        targets: &[Target::CommandHooks],
    },
    Switch {
        variable: "CLAUDE_CODE_DISABLE_ATTACHMENTS",
        activation: Activation::Flag,
        targets: &[Target::Rules, Target::Skills, Target::Commands],
    },
    Switch {
        variable: "CLAUDE_CODE_DISABLE_CLAUDE_MDS",
        activation: Activation::Flag,
        targets: &[Target::Instructions, Target::Rules],
    },
    Switch {
        variable: "CLAUDE_CODE_DISABLE_PERMISSION_PROMPT_NOTIFY_HOOKS",
        activation: Activation::Flag,
        targets: &[Target::EventHooks("Notification")],
    },
    Switch {
        variable: "CLAUDE_CODE_DISABLE_POLICY_SKILLS",
        activation: Activation::Flag,
        targets: &[Target::Skills],
    },
    Switch {
        variable: "CLAUDE_CODE_SAFE_MODE",
        activation: Activation::Flag,
        targets: &[
            Target::Instructions,
            Target::Rules,
            Target::Skills,
            Target::Commands,
            Target::Agents,
            Target::OutputStyles,
        ],
    },
    Switch {
        variable: "CLAUDE_CODE_SESSIONEND_HOOKS_TIMEOUT_MS",
        activation: Activation::LimitBelow(1500),
        targets: &[Target::EventHooks("SessionEnd")],
    },
    Switch {
        variable: "CLAUDE_CODE_SHELL_PREFIX",
        activation: Activation::Program,
        targets: &[Target::CommandHooks],
    },
    Switch {
        variable: "CLAUDE_CODE_SIMPLE",
        activation: Activation::Flag,
        targets: &[
            Target::Hooks,
            Target::Instructions,
            Target::Rules,
            Target::Skills,
            Target::Commands,
            Target::Agents,
            Target::OutputStyles,
        ],
    },
    Switch {
        variable: "CLAUDE_CODE_STOP_HOOK_BLOCK_CAP",
        activation: Activation::LimitBelow(8),
        targets: &[
            Target::EventHooks("Stop"),
            Target::EventHooks("SubagentStop"),
        ],
    },
];

#[derive(Debug)]
pub struct Switch {
    pub variable: &'static str,
    pub activation: Activation,
    pub targets: &'static [Target],
}

/// The values for which a variable disables its targets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    /// `1`, `true`, `yes` or `on`, in any letter case.
    Flag,
    /// Any non-empty value: it names a program that runs first and decides whether the hook runs.
    Program,
    /// A positive number below the client's default.
    LimitBelow(u16),
    /// A list, separated by colons, that has this option.
    ShellOption(&'static str),
}

/// A kind of managed content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Hooks,
    CommandHooks,
    EventHooks(&'static str),
    /// `CLAUDE.md` and the `claudeMd` key.
    Instructions,
    Rules,
    Skills,
    Commands,
    Agents,
    OutputStyles,
}

impl Switch {
    /// Ignores letter case, as Windows does in the names of variables.
    pub fn find(variable: &str) -> Option<&'static Self> {
        let mut switches = SWITCHES.iter().chain(UNPINNED_SWITCHES);
        switches.find(|switch| switch.variable.eq_ignore_ascii_case(variable))
    }

    /// Whether `value`, an entry of `env`, disables the targets.
    pub fn is_activated_by<O>(&self, value: &Node<O>) -> bool {
        // The client converts every JSON value in `env` to a string.
        let text = match &value.value {
            Value::String(text) => text.trim().to_ascii_lowercase(),
            _ => crate::json::to_string(value),
        };
        match self.activation {
            Activation::Flag => matches!(&*text, "1" | "true" | "yes" | "on"),
            Activation::Program => value.as_str() != Some(PINNED_VALUE),
            Activation::ShellOption(option) => text.split(':').any(|it| it == option),
            Activation::LimitBelow(default) => text
                .replace('_', "")
                .parse()
                .is_ok_and(|limit: f64| limit > 0.0 && limit < default.into()),
        }
    }

    /// The first of the targets that a policy ships. `has_path_prefix` tells whether the path of a
    /// shipped file, relative to the managed directory, starts with its argument.
    pub fn find_shipped_target<O>(
        &self,
        settings: Option<&Node<O>>,
        has_path_prefix: impl Fn(&str) -> bool,
    ) -> Option<Target> {
        let mut targets = self.targets.iter().copied();
        targets.find(|target| target.is_shipped(settings, &has_path_prefix))
    }
}

impl Target {
    /// A plural noun phrase, for messages.
    pub fn describe(self) -> String {
        match self {
            Self::Hooks => "hooks".into(),
            Self::CommandHooks => "command hooks".into(),
            Self::EventHooks(event) => format!("{event} hooks"),
            Self::Instructions => format!("{INSTRUCTIONS} instructions"),
            Self::Rules => "rules in .claude/rules".into(),
            Self::Skills => "skills".into(),
            Self::Commands => "commands".into(),
            Self::Agents => "agents".into(),
            Self::OutputStyles => "output styles".into(),
        }
    }

    fn is_shipped<O>(
        self,
        settings: Option<&Node<O>>,
        has_path_prefix: impl Fn(&str) -> bool,
    ) -> bool {
        let get_setting = |key| settings?.get(key);
        let events = get_setting("hooks").into_iter().flat_map(Node::members);
        let mut hooks = events.flat_map(|(event, groups)| {
            let lists = groups.items().iter().filter_map(|group| group.get("hooks"));
            lists.flat_map(Node::items).map(move |hook| (event, hook))
        });
        match self {
            Self::Hooks => hooks.next().is_some(),
            Self::CommandHooks => hooks.any(|(_, hook)| hook.get("command").is_some()),
            Self::EventHooks(expected) => hooks.any(|(event, _)| event == expected),
            Self::Instructions => {
                let inline = get_setting("claudeMd").and_then(Node::as_str);
                inline.is_some_and(|text| !text.is_empty()) || has_path_prefix(INSTRUCTIONS)
            }
            Self::Rules => has_path_prefix(".claude/rules/"),
            Self::Skills => has_path_prefix(".claude/skills/"),
            Self::Commands => has_path_prefix(".claude/commands/"),
            Self::Agents => has_path_prefix(".claude/agents/"),
            Self::OutputStyles => has_path_prefix(".claude/output-styles/"),
        }
    }
}
