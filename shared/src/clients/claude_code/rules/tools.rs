//! Which rules apply to which tool, and what each tool does when none matches.

use serde_json::Value;

use super::finding::{Inquiry, Level};
use super::{Call, List, Mode, Scope, domain, wildcard};

impl<'a> Inquiry<'a> {
    pub fn examine(&mut self, call: &'a Call) {
        for list in [List::Deny, List::Ask] {
            let skips_managed = list == List::Ask && self.is_ask_skipped(call);
            self.match_whole_tool(list, &call.tool, |scope| {
                !skips_managed || scope != Scope::Managed
            });
            self.parameters(list, call);
        }
        let subject = call.subject().unwrap_or_default();
        match (call.tool.as_str(), call.mcp()) {
            (_, Some((server, _))) => self.mcp(server),
            ("Bash", _) => self.bash(subject),
            ("Read", _) => self.read_tool(subject),
            (tool @ ("Edit" | "Write" | "NotebookEdit"), _) => self.edit_tool(tool, subject),
            ("Grep" | "Glob", _) => {
                self.read_tool(subject);
                self.possible(
                    Level::Denied,
                    "only some builds of the client have this tool; the others search with Bash",
                );
            }
            ("WebFetch", _) => self.fetch(subject),
            ("WebSearch", _) => self.certain(Level::Unapproved, "no rule allows searching the web"),
            ("Agent", _) => self.agent(call.subject().unwrap_or("general-purpose")),
            ("Skill", _) => self.skill(subject.trim_start_matches('/')),
            (tool, _) => self.possible(
                Level::Denied,
                format!(
                    "policyseal does not model {tool}; `policyseal test --client` asks the client"
                ),
            ),
        }
    }

    /// Applies the rules that name `tool` with no specifier, and says whether there are any.
    pub fn whole_tool(&mut self, list: List, tool: &str) -> bool {
        self.match_whole_tool(list, tool, |_| true)
    }

    fn match_whole_tool(
        &mut self,
        list: List,
        tool: &str,
        is_consulted: impl Fn(Scope) -> bool,
    ) -> bool {
        let rules = self
            .settings
            .rules
            .iter()
            .filter(|entry| entry.rule.list == list && is_consulted(entry.at.scope));
        let rules: Vec<_> = rules
            .filter(|entry| entry.rule.specifier.is_none() && entry.rule.names(tool))
            .collect();
        for &&entry in &rules {
            self.matches(entry, &format!("every use of {tool}"));
        }
        !rules.is_empty()
    }

    fn parameters(&mut self, list: List, call: &'a Call) {
        let main = super::call::main_input(&call.tool);
        for (entry, _) in self.rules(list, &call.tool) {
            let Some((name, wanted)) = entry.rule.parameter() else {
                continue;
            };
            let given = match call.input.get(name) {
                _ if main == Some(name) && entry.rule.flaw().is_some() => continue,
                Some(Value::String(text)) => text.clone(),
                Some(scalar @ (Value::Bool(_) | Value::Number(_))) => scalar.to_string(),
                _ => continue,
            };
            if wildcard::matches(wanted, &given) && (main != Some(name) || call.tool != "Bash") {
                self.matches(entry, &format!("its {name}"));
            }
        }
    }

    /// Applies the rules of `tool` whose specifier passes `test`, and says whether any does.
    fn specified(&mut self, tool: &'a str, what: &str, test: impl Fn(&str) -> bool) -> bool {
        let before = self.matched.len();
        for list in List::ALL {
            for (entry, _) in self
                .rules(list, tool)
                .filter(|(_, specifier)| test(specifier))
            {
                self.matches(entry, what);
            }
        }
        self.matched.len() > before
    }

    /// Whether `webFetchAllowRulesSkipAsk` lifts the managed bare ask rule for `call`.
    fn is_ask_skipped(&self, call: &Call) -> bool {
        if call.tool != "WebFetch" || !self.settings.fetch_allow_skips_ask {
            return false;
        }
        let host = parse_host(call.subject().unwrap_or_default());
        self.rules(List::Allow, "WebFetch")
            .any(|(entry, specifier)| {
                entry.at.scope == Scope::Managed && matches_host(specifier, &host)
            })
    }

    fn fetch(&mut self, url: &str) {
        let host = &parse_host(url);
        if self.specified("WebFetch", host, |specifier| matches_host(specifier, host)) {
            return;
        }
        match domain::is_preapproved(host) {
            Some(true) => self.certain(Level::Approved, format!("{host} is one of the client's preapproved documentation sites")),
            Some(false) => self.certain(Level::Unapproved, format!("no rule allows {host}")),
            None => self.possible(Level::Unapproved, format!("no rule matches, and {host} may be on the client's unpublished list of documentation sites")),
        }
    }

    fn agent(&mut self, name: &str) {
        let denials = self
            .rules(List::Deny, "Agent")
            .chain(self.rules(List::Ask, "Agent"));
        for (entry, specifier) in denials {
            if specifier == name && entry.rule.list == List::Deny {
                self.matches(entry, name);
            } else if wildcard::matches(&specifier.to_lowercase(), &name.to_lowercase()) {
                self.may_match(entry, "anything but a deny rule with the exact name");
            }
        }
        self.certain(Level::Approved, "starting a subagent needs no approval");
    }

    fn mcp(&mut self, server: &str) {
        // A tool's name holds the server's with its other characters made underscores.
        let is_it = |name: &str| {
            name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_") == server
        };
        let settings = self.settings;
        for &at in settings.denied_servers.iter().filter(|at| is_it(at.text)) {
            self.push(
                Level::Denied,
                true,
                Some(at),
                format!("deniedMcpServers keeps {server} from loading"),
            );
        }
        for (at, names) in &settings.only_servers {
            if !names.iter().any(|name| is_it(name)) {
                self.push(
                    Level::Denied,
                    true,
                    Some(*at),
                    format!("only the listed MCP servers load, and {server} is not one"),
                );
            }
        }
        if self.mode == Mode::Plan {
            self.certain(
                Level::Protected,
                "plan mode asks before an MCP tool that is not marked read-only",
            );
        }
        self.certain(Level::Unapproved, "no rule allows this MCP tool");
    }
}

fn parse_host(url: &str) -> String {
    let url = url::Url::parse(url).ok();
    let host = url.as_ref().and_then(url::Url::host_str);
    host.unwrap_or_default().into()
}

fn matches_host(specifier: &str, host: &str) -> bool {
    let pattern = specifier.strip_prefix("domain:");
    pattern.is_some_and(|pattern| domain::matches(pattern, host))
}
