//! The Skill tool, which runs a skill or a custom command.

use super::List;
use super::finding::{Inquiry, Level};
use super::wildcard;

/// A bundled skill's name, and the alias by which a deny rule also blocks it.
const BUNDLED_ALIASES: [(&str, &str); 1] = [("code-review", "review")];

/// What the client's decision needs to know about one skill or command.
#[derive(Debug)]
pub struct Skill {
    name: String,
    /// The `name` field, by which the model can also call it.
    display_name: Option<String>,
    /// It changes the session's tools or hooks.
    needs_approval: bool,
    is_user_only: bool,
    /// It loads only after the model has used a file that matches its `paths`.
    is_conditional: bool,
}

impl Skill {
    /// `path` is relative to the managed directory. `None` if the file is no skill or command.
    pub fn parse(path: &str, text: &str) -> Option<Self> {
        let name = match path.split('/').collect::<Vec<_>>().as_slice() {
            [".claude", "skills", name, "SKILL.md"] => (*name).to_owned(),
            [".claude", "commands", names @ ..] => names.join(":").strip_suffix(".md")?.into(),
            _ => return None,
        };
        let field = |key| find_field(text, key);
        Some(Self {
            name,
            display_name: field("name").filter(|_| path.starts_with(".claude/skills/")),
            needs_approval: ["allowed-tools", "disallowed-tools", "hooks"]
                .into_iter()
                .any(|key| field(key).is_some()),
            is_user_only: field("disable-model-invocation").is_some_and(|value| {
                ["true", "yes", "on", "1"].contains(&value.to_lowercase().as_str())
            }),
            is_conditional: field("paths").is_some(),
        })
    }
}

/// The first line of a top-level field's value, unless it is empty. The agent has no YAML parser.
fn find_field(text: &str, key: &str) -> Option<String> {
    let mut lines = text
        .trim_start_matches('\u{feff}')
        .lines()
        .map(str::trim_end);
    lines.next().filter(|&line| line == "---")?;
    let mut lines = lines.take_while(|&line| line != "---");
    let inline_value = lines.find_map(|line| {
        let (name, value) = line.split_once(':')?;
        (name.trim_end().trim_matches(['"', '\'']) == key).then_some(value)
    })?;
    let nested =
        lines.take_while(|line| line.is_empty() || line.starts_with([' ', '\t', '-', '#']));
    let values = std::iter::once(inline_value).chain(nested).map(|line| {
        let value = line.split(" #").next().unwrap_or_default();
        value.trim().trim_matches(['"', '\''])
    });
    let is_empty =
        |value: &str| matches!(value, "" | "[]" | "{}" | "null" | "~") || value.starts_with('#');
    values
        .filter(|value| !is_empty(value))
        .map(String::from)
        .next()
}

/// Whether the specifier of a Skill rule matches `name`. Only a closing ` *` or `:*` is a wildcard.
pub(super) fn matches_name(specifier: &str, name: &str) -> bool {
    let specifier = specifier.trim_start_matches('/');
    match strip_prefix_mark(specifier) {
        Some(prefix) => name.starts_with(prefix),
        None => specifier == name,
    }
}

pub(super) fn strip_prefix_mark(specifier: &str) -> Option<&str> {
    specifier
        .strip_suffix(" *")
        .or(specifier.strip_suffix(":*"))
}

impl<'a> Inquiry<'a> {
    pub fn skill(&mut self, called_name: &str) {
        let settings = self.settings;
        let by_name = settings.skills.iter().find(|it| it.name == called_name);
        let skill = by_name.or_else(|| {
            let mut skills = settings.skills.iter();
            skills.find(|it| it.display_name.as_deref() == Some(called_name))
        });
        let name = skill.map_or(called_name, |skill| &skill.name);
        let own_names = [called_name, name];
        let mut all_names = own_names.to_vec();
        all_names.extend(skill.and_then(|skill| skill.display_name.as_deref()));
        let aliases = BUNDLED_ALIASES
            .iter()
            .filter(|(bundled, _)| *bundled == name);
        all_names.extend(aliases.map(|(_, alias)| alias).filter(|_| skill.is_none()));

        let mut is_allowed = false;
        for list in List::ALL {
            for (entry, specifier) in self.rules(list, "Skill") {
                let is_match = match (list, entry.rule.parameter()) {
                    (List::Ask, Some(("skill", pattern))) => {
                        wildcard::matches(pattern, called_name)
                    }
                    (_, Some(("skill", pattern))) => all_names
                        .iter()
                        .any(|name| wildcard::matches(pattern, name)),
                    (List::Deny, _) => all_names.iter().any(|name| matches_name(specifier, name)),
                    (List::Allow, _) => own_names.iter().any(|name| matches_name(specifier, name)),
                    // The client never consults an ask rule that has only a name.
                    (List::Ask, _) => false,
                };
                if is_match {
                    is_allowed |= list == List::Allow;
                    self.matches(entry, name);
                }
            }
        }
        for &at in settings.disabled_skills.iter().filter(|at| at.text == name) {
            let reason = format!("skillOverrides withholds {name} from the model");
            self.push(Level::Denied, true, Some(at), reason);
        }
        match skill {
            Some(Skill { is_user_only: true, .. }) => {
                self.certain(Level::Denied, format!("{name} sets disable-model-invocation"))
            }
            Some(Skill { is_conditional: true, .. }) => self.possible(
                Level::Denied,
                format!("{name} loads only after the model has used a file in its `paths`"),
            ),
            _ if is_allowed => {}
            Some(Skill { needs_approval: true, .. }) => self.certain(
                Level::Unapproved,
                format!("{name} sets tools or hooks, and no rule allows it"),
            ),
            Some(_) => self.certain(
                Level::Approved,
                format!("{name} sets no tools or hooks, so it needs no approval"),
            ),
            None => self.possible(
                Level::Unapproved,
                format!("the policy does not ship {name}, and whether a skill asks depends on its front matter"),
            ),
        }
    }
}
