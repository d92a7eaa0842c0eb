//! What the settings of every scope say about permissions.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;

use serde::de::IntoDeserializer;
use serde::de::value::Error;
use serde::{Deserialize, Serialize};

use super::super::merge::{Node, Value};
use super::{List, Rule, Skill, Skipped};

/// Where a value was written.
pub trait Origin: Sync {
    fn file(&self) -> &str;

    fn line(&self) -> Option<usize> {
        None
    }
}

/// Strongest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    Managed,
    Local,
    Project,
    User,
}

impl Scope {
    /// Whether a repository can supply it.
    pub(super) fn is_repository(self) -> bool {
        matches!(self, Self::Local | Self::Project)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Mode {
    #[default]
    #[serde(alias = "manual")]
    Default,
    AcceptEdits,
    Plan,
    Auto,
    DontAsk,
    BypassPermissions,
}

/// A piece of text in the settings, such as a rule.
#[derive(Clone, Copy)]
pub(super) struct Written<'a> {
    pub text: &'a str,
    pub scope: Scope,
    pub origin: &'a dyn Origin,
}

#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub rule: Rule<'a>,
    pub at: Written<'a>,
}

#[derive(Default)]
pub struct Settings<'a> {
    /// In force, strongest scope first.
    pub(super) rules: Vec<Entry<'a>>,
    /// Shut out by `allowManagedPermissionRulesOnly`.
    pub(super) locked_out: Vec<Entry<'a>>,
    pub(super) skipped: Vec<(Written<'a>, List, Skipped)>,
    pub(super) directories: Vec<(Scope, &'a str)>,
    pub(super) skills: &'a [Skill],
    /// The skills that `skillOverrides` withholds from the model, each by its name.
    pub(super) disabled_skills: Vec<Written<'a>>,
    pub(super) blocks_outside_reads: bool,
    pub(super) blocks_outside_writes: bool,
    pub(super) denies_instead_of_prompting: bool,
    /// A PermissionRequest hook may answer a prompt before the client denies it.
    pub(super) has_prompt_hook: bool,
    /// `webFetchAllowRulesSkipAsk`: a rule that allows a host outranks the bare ask rule.
    pub(super) fetch_allow_skips_ask: bool,
    /// The matcher of each PreToolUse hook that runs.
    pub(super) hooks: Vec<Written<'a>>,
    pub(super) denied_servers: Vec<Written<'a>>,
    /// Lists of MCP servers, outside each of which no server loads.
    pub(super) only_servers: Vec<(Written<'a>, Vec<&'a str>)>,
    pub(super) helper: Option<Written<'a>>,
    /// A managed deny or ask list that the client cannot read. It then takes no managed grant.
    pub(super) unreadable: Option<Written<'a>>,
    pub(super) sandbox_approves: bool,
    pub(super) bypass_disabled: bool,
    pub(super) auto_disabled: bool,
    pub(super) default_mode: Mode,
}

impl<'a> Settings<'a> {
    /// Takes each scope's merged settings, strongest first.
    pub fn new<O: Origin>(scopes: &[(Scope, &'a Node<O>)]) -> Self {
        let all = |path: &'static [&'static str]| {
            scopes
                .iter()
                .filter_map(move |&(scope, node)| Some((scope, node.at(path)?)))
        };
        let managed = |path| {
            all(path)
                .find(|&(scope, _)| scope == Scope::Managed)
                .map(|(_, node)| node)
        };
        let flag = |path| all(path).find_map(|(_, node)| node.as_bool());
        // The client reads a lock of the wrong type as locked.
        let is_set = |node: &Node<O>| {
            node.as_bool()
                .unwrap_or(node.as_str().is_some_and(|text| text != "false"))
        };
        let is_locked = |path| managed(path).is_some_and(is_set);
        let is_on_anywhere = |path| all(path).any(|(_, node)| is_set(node));
        let items = |path| {
            all(path).flat_map(|(scope, list)| list.items().iter().map(move |item| (scope, item)))
        };

        let unreadable = [List::Deny, List::Ask].into_iter().find_map(|list| {
            let rules = managed(&["permissions"])?.get(list.key())?;
            is_unreadable(rules, list).then(|| written(list.key(), Scope::Managed, rules))
        });
        let grants = |scope| scope != Scope::Managed || unreadable.is_none();

        let mut settings = Self {
            unreadable,
            directories: items(&["permissions", "additionalDirectories"])
                .filter(|&(scope, _)| grants(scope))
                .filter_map(|(scope, item)| Some((scope, item.as_str()?)))
                .collect(),
            helper: managed(&["policyHelper"])
                .map(|node| written("policyHelper", Scope::Managed, node)),
            sandbox_approves: flag(&["sandbox", "enabled"]) == Some(true)
                && flag(&["sandbox", "autoAllowBashIfSandboxed"]) == Some(true),
            blocks_outside_reads: is_on_anywhere(&[
                "permissions",
                "blockReadsOutsideWorkingDirectories",
            ]),
            blocks_outside_writes: is_on_anywhere(&[
                "permissions",
                "blockWritesOutsideWorkingDirectories",
            ]),
            denies_instead_of_prompting: all(&["permissions", "denyInsteadOfPrompting"])
                .any(|(scope, node)| !scope.is_repository() && is_set(node)),
            has_prompt_hook: items(&["hooks", "PermissionRequest"]).next().is_some(),
            fetch_allow_skips_ask: managed(&["permissions", "webFetchAllowRulesSkipAsk"])
                .is_some_and(|node| node.as_bool() == Some(true)),
            bypass_disabled: is_on_anywhere(&["permissions", "disableBypassPermissionsMode"]),
            auto_disabled: is_on_anywhere(&["permissions", "disableAutoMode"])
                || is_on_anywhere(&["disableAutoMode"]),
            ..Self::default()
        };
        let modes = all(&["permissions", "defaultMode"])
            .filter_map(|(scope, node)| Some((scope, node.as_str()?.parse().ok()?)));
        // A repository cannot turn the prompts off.
        let mut modes = modes.filter(|mode| {
            !matches!(
                mode,
                (
                    Scope::Local | Scope::Project,
                    Mode::Auto | Mode::BypassPermissions
                )
            )
        });
        let is_kept = |&(scope, mode): &(Scope, Mode)| {
            grants(scope) || matches!(mode, Mode::Plan | Mode::DontAsk)
        };
        let mode = modes.next().filter(is_kept);
        settings.default_mode = mode.map(|(_, mode)| mode).unwrap_or_default();

        let only_managed_rules = is_locked(&["allowManagedPermissionRulesOnly"]);
        for (scope, permissions) in all(&["permissions"]) {
            for list in List::ALL {
                let items = permissions
                    .get(list.key())
                    .map(Node::items)
                    .unwrap_or_default();
                for at in items
                    .iter()
                    .filter_map(|item| Some(written(item.as_str()?, scope, item)))
                {
                    match Rule::parse(at.text, list) {
                        Err(why) => settings.skipped.push((at, list, why)),
                        Ok(_) if list == List::Allow && !grants(scope) => {}
                        Ok(rule) if only_managed_rules && scope != Scope::Managed => {
                            settings.locked_out.push(Entry { rule, at })
                        }
                        Ok(rule) => settings.rules.push(Entry { rule, at }),
                    }
                }
            }
        }

        let only_managed_hooks =
            is_locked(&["allowManagedHooksOnly"]) || flag(&["disableAllHooks"]) == Some(true);
        for (scope, hook) in items(&["hooks", "PreToolUse"]) {
            if !is_locked(&["disableAllHooks"]) && (scope == Scope::Managed || !only_managed_hooks)
            {
                let matcher = hook.get("matcher").and_then(Node::as_str);
                settings
                    .hooks
                    .push(written(matcher.unwrap_or_default(), scope, hook));
            }
        }

        let mut overridden_skills = HashSet::new();
        for (scope, overrides) in all(&["skillOverrides"]) {
            for (name, state) in overrides.members() {
                let is_disabled = matches!(state.as_str(), Some("off" | "user-invocable-only"));
                if overridden_skills.insert(name) && is_disabled {
                    settings.disabled_skills.push(written(name, scope, state));
                }
            }
        }

        let name = |server: &'a Node<O>| server.get("serverName")?.as_str();
        let denied = items(&["deniedMcpServers"])
            .filter_map(|(scope, server)| Some(written(name(server)?, scope, server)));
        settings.denied_servers = denied.collect();
        let only_managed_servers = is_locked(&["allowManagedMcpServersOnly"]);
        let counts = |&(scope, _): &(Scope, _)| scope == Scope::Managed || !only_managed_servers;
        // An entry with no name admits servers by address or command, which a call does not show.
        let allowed = items(&["allowedMcpServers"])
            .filter(counts)
            .map(|(_, server)| name(server));
        if let Some(((scope, list), names)) = all(&["allowedMcpServers"])
            .find(counts)
            .zip(allowed.collect())
        {
            settings
                .only_servers
                .push((written("allowedMcpServers", scope, list), names));
        }
        settings
    }

    /// Adds managed-mcp.json, which shuts out every other server.
    pub fn with_managed_servers<O: Origin>(mut self, document: Option<&'a Node<O>>) -> Self {
        if let Some(document) = document {
            let servers = document
                .get("mcpServers")
                .into_iter()
                .flat_map(Node::members);
            let at = written("mcpServers", Scope::Managed, document);
            self.only_servers
                .push((at, servers.map(|(name, _)| name).collect()));
        }
        self
    }

    /// Adds the skills and commands of the managed directory.
    pub fn with_skills(mut self, skills: &'a [Skill]) -> Self {
        self.skills = skills;
        self
    }

    /// The mode of a session that asks for `wanted`, or for none.
    pub(super) fn mode(&self, wanted: Option<Mode>) -> Mode {
        match wanted.unwrap_or(self.default_mode) {
            Mode::BypassPermissions if self.bypass_disabled => Mode::Default,
            Mode::Auto if self.auto_disabled => Mode::Default,
            mode => mode,
        }
    }
}

/// Whether it is no list, or none of its entries is a rule.
fn is_unreadable<O>(rules: &Node<O>, list: List) -> bool {
    let is_rule = |item: &Node<O>| {
        item.as_str()
            .is_some_and(|text| Rule::parse(text, list).is_ok())
    };
    match &rules.value {
        Value::Null => false,
        Value::Array(items) => !items.is_empty() && !items.iter().any(is_rule),
        _ => true,
    }
}

fn written<'a, O: Origin>(text: &'a str, scope: Scope, node: &'a Node<O>) -> Written<'a> {
    Written {
        text,
        scope,
        origin: &node.origin,
    }
}

impl FromStr for Mode {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let mode = Self::deserialize(name.into_deserializer());
        mode.map_err(|error: Error| error.to_string().replace("variant", "mode"))
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
