//! How the settings that the client ends up with differ from the signed ones.

use std::collections::{BTreeSet, HashSet};

use super::super::catalogue::{self, Combine, Loosens};
use super::super::merge::{self, Node, Value};
use super::super::rules::{List, Rule, exempts_more};
use super::super::switches::{PINNED_VALUE, Switch};
use super::precedence;
use super::sources::BEHAVIOUR;

#[derive(Debug, PartialEq, Eq)]
pub struct Difference<O> {
    /// The setting, by its dotted path.
    pub setting: String,
    pub effect: Effect,
    /// Where the value that makes the difference is from, unless ours is just not read.
    pub cause: Option<O>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// A helper's output takes the place of every setting.
    Helper,
    /// A signed value does not hold.
    Overrides,
    /// The signed values hold, but users may do something more.
    Loosens,
}

/// Settings that undo a signed one without sharing its name, if that one is on.
const UNDOES: &[(&str, &str)] = &[
    ("disableAllHooks", "hooks"),
    (
        "permissions.additionalDirectories",
        "permissions.blockReadsOutsideWorkingDirectories",
    ),
    (
        "permissions.additionalDirectories",
        "permissions.blockWritesOutsideWorkingDirectories",
    ),
    ("permissions.allow", "allowManagedPermissionRulesOnly"),
    ("sandbox.enabledPlatforms", "sandbox.enabled"),
    ("sandbox.excludedCommands", "sandbox.enabled"),
    (
        "sandbox.filesystem.allowRead",
        "sandbox.filesystem.allowManagedReadPathsOnly",
    ),
    ("sandbox.filesystem.disabled", "sandbox.enabled"),
    (
        "sandbox.network.allowedDomains",
        "sandbox.network.allowManagedDomainsOnly",
    ),
    (
        "sandbox.network.allowedDomains",
        "sandbox.network.strictAllowlist",
    ),
];

/// A user writes one of the sources, and must not be able to keep the agent busy.
const EXEMPTIONS_EXAMINED: usize = 32;

pub fn differences<O: Clone>(signed: &Node<O>, effective: &Node<O>) -> Vec<Difference<O>> {
    let mut comparison = Comparison {
        signed,
        found: Vec::new(),
    };
    let helper = effective.at(&["policyHelper", "path"]);
    if let Some(helper) = helper.filter(|&path| Some(path) != signed.at(&["policyHelper", "path"]))
    {
        let cause = || Some(helper.origin.clone());
        let lost = settings_of(signed).into_iter();
        return lost
            .map(|setting| Difference {
                setting,
                effect: Effect::Helper,
                cause: cause(),
            })
            .collect();
    }
    comparison.visit(&mut Vec::new(), Some(signed), Some(effective));
    comparison.found
}

/// The dotted path of each value that means something.
pub fn settings_of<O: Clone>(signed: &Node<O>) -> Vec<String> {
    let mut comparison = Comparison {
        signed,
        found: Vec::new(),
    };
    comparison.visit(&mut Vec::new(), Some(signed), None);
    comparison
        .found
        .into_iter()
        .map(|lost| lost.setting)
        .collect()
}

struct Comparison<'a, O> {
    signed: &'a Node<O>,
    found: Vec<Difference<O>>,
}

impl<'a, O: Clone> Comparison<'a, O> {
    fn visit(
        &mut self,
        path: &mut Vec<&'a str>,
        ours: Option<&'a Node<O>>,
        theirs: Option<&'a Node<O>>,
    ) {
        let [ours, theirs] =
            [ours, theirs].map(|node| node.filter(|node| !matches!(node.value, Value::Null)));
        if ours == theirs || is_inert(path) {
            return;
        }
        let both = || [ours, theirs].into_iter().flatten();
        let combines = !merge::is_replaced_whole(path);
        if combines && both().all(Node::is_object) {
            let keys: BTreeSet<_> = both().flat_map(Node::members).map(|(key, _)| key).collect();
            for key in keys {
                path.push(key);
                let [ours, theirs] = [ours, theirs].map(|node| node?.get(key));
                self.visit(path, ours, theirs);
                path.pop();
            }
        } else if combines && both().all(Node::is_array) {
            self.lists(path, ours, theirs);
        } else if let Some(ours) = ours {
            if !theirs.is_some_and(|theirs| means_the_same(path, ours, theirs)) {
                self.add(path, Effect::Overrides, theirs);
            }
        } else if loosens(path, None, theirs) {
            self.add(path, self.effect_of_loosening(path, false), theirs);
        }
    }

    fn lists(&mut self, path: &[&str], ours: Option<&Node<O>>, theirs: Option<&Node<O>>) {
        let [our_items, their_items] = [ours, theirs].map(|list| list.map_or(&[][..], Node::items));
        let [signed, effective] = [our_items, their_items].map(HashSet::<_>::from_iter);
        if !signed.is_subset(&effective) {
            self.add(path, Effect::Overrides, None);
        } else if loosens(path, ours, theirs) {
            let effect = self.effect_of_loosening(path, ours.is_some());
            for added in their_items.iter().filter(|item| !signed.contains(item)) {
                match path == ["permissions", "allow"] && self.widens_locked_domains(added) {
                    true => self.add(path, Effect::Overrides, Some(added)),
                    false => self.add(path, effect, Some(added)),
                }
            }
            if theirs.is_none() {
                self.add(path, effect, None);
            }
        } else if let Some(list) = List::restricting(path) {
            let added = their_items.iter().filter(|item| !signed.contains(item));
            self.exemptions(path, list, our_items, added);
            let [before, after] =
                [our_items, their_items].map(|it| it.iter().filter_map(Node::as_str));
            if exempts_more(before, after) {
                self.add(path, Effect::Overrides, None);
            }
        }
    }

    /// An added `Read(!path)` makes a longer list deny less.
    fn exemptions<'n>(
        &mut self,
        path: &[&str],
        list: List,
        signed: &'n [Node<O>],
        added: impl Iterator<Item = &'n Node<O>>,
    ) where
        O: 'n,
    {
        let parse = |item: &'n Node<O>| Rule::parse(item.as_str()?, list).ok();
        let liftable = Vec::from_iter(signed.iter().filter_map(parse).filter(Rule::is_liftable));
        let added = added.filter_map(|item| Some((item, parse(item).filter(Rule::is_exemption)?)));
        for (number, (item, exemption)) in added.enumerate() {
            let may_lift = |rule| number >= EXEMPTIONS_EXAMINED || exemption.may_lift(rule);
            if liftable.iter().any(may_lift) {
                self.add(path, Effect::Overrides, Some(item));
            }
        }
    }

    /// A `WebFetch(domain:…)` allow rule is also an entry of the sandbox's domain allowlist.
    fn widens_locked_domains(&self, rule: &Node<O>) -> bool {
        let domains = ["sandbox", "network", "allowedDomains"];
        precedence::is_domain_rule(rule)
            && self.effect_of_loosening(&domains, false) == Effect::Overrides
    }

    fn effect_of_loosening(&self, path: &[&str], is_signed: bool) -> Effect {
        let is_allowlist =
            catalogue::key(path).is_some_and(|key| key.loosens == Some(Loosens::Allowlist));
        let undoes = UNDOES.iter().any(|(setting, undone)| {
            let undone = self.signed.at(&undone.split('.').collect::<Vec<_>>());
            setting.split('.').eq(path.iter().copied())
                && undone.is_some_and(|node| {
                    node.as_bool() == Some(true) || node.members().next().is_some()
                })
        });
        match undoes || is_signed && is_allowlist {
            true => Effect::Overrides,
            false => Effect::Loosens,
        }
    }

    fn add(&mut self, path: &[&str], effect: Effect, cause: Option<&Node<O>>) {
        let cause = cause.map(|node| node.origin.clone());
        self.found.push(Difference {
            setting: path.join("."),
            effect,
            cause,
        });
    }
}

/// Comments, and the key that says only how sources combine.
fn is_inert(path: &[&str]) -> bool {
    match path {
        ["env", ..] => false,
        [.., key] => key.starts_with(['_', '$']) || key.starts_with("//") || *key == BEHAVIOUR,
        [] => false,
    }
}

fn means_the_same<O>(path: &[&str], ours: &Node<O>, theirs: &Node<O>) -> bool {
    let text = |node: &Node<O>| {
        node.as_str()
            .map_or_else(|| node.to_json().to_string(), String::from)
    };
    match (path, &ours.value, &theirs.value) {
        (["env", name], ..) => {
            // A pinned switch stays off under any value that does not activate it.
            let switch = Switch::find(name).filter(|_| ours.as_str() == Some(PINNED_VALUE));
            text(ours) == text(theirs) || switch.is_some_and(|it| !it.is_activated_by(theirs))
        }
        // The signed limit still holds under a stricter one.
        _ if catalogue::key(path).is_some_and(|key| key.combine == Combine::Strictest) => {
            loosens(path, Some(theirs), Some(ours))
        }
        (_, Value::Number(a), Value::Number(b)) => a.as_f64() == b.as_f64(),
        _ => false,
    }
}

fn loosens<O>(path: &[&str], ours: Option<&Node<O>>, theirs: Option<&Node<O>>) -> bool {
    let [ours, theirs] = [ours, theirs].map(|node| node.map(Node::to_json));
    // Any change to some keys may loosen, but turning off what is off is no change.
    let stays_off = ours.is_none()
        && theirs == Some(false.into())
        && catalogue::key(path).is_some_and(|key| !key.default);
    !stays_off && catalogue::loosens(path, ours.as_ref(), theirs.as_ref())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::Effect::*;
    use super::*;

    fn after_drop_in(signed: &Json, drop_in: &Json) -> Vec<(String, Effect)> {
        let signed = Node::new(signed, &"signed");
        let effective = merge::merge_all([signed.clone(), Node::new(drop_in, &"drop-in")]).unwrap();
        let found = differences(&signed, &effective).into_iter();
        found
            .inspect(|difference| assert_eq!(difference.cause, Some("drop-in")))
            .map(|difference| (difference.setting, difference.effect))
            .collect()
    }

    #[test]
    fn a_drop_in_overrides_only_what_it_changes_or_undoes() {
        let signed = json!({
            "_comment": "ours", "permissions": {"deny": ["a"]}, "availableModels": ["haiku"],
            "allowManagedHooksOnly": true, "env": {"A": "1"}, "cleanupPeriodDays": 7,
            "hooks": {"Stop": [{"hooks": []}]},
        });
        for (drop_in, expected) in [
            (
                json!({"_comment": "theirs", "env": {"A": 1, "B": "2"}}),
                None,
            ),
            (
                json!({"cleanupPeriodDays": 7.0, "availableModels": []}),
                None,
            ),
            (
                json!({"permissions": {"deny": ["b"]}, "policyHelper": null}),
                None,
            ),
            (
                json!({"allowManagedHooksOnly": null, "disableAllHooks": false}),
                None,
            ),
            (json!({"hooks": {"Stop": [{"matcher": "x"}]}}), None),
            (json!({"env": {"A": "2"}}), Some(("env.A", Overrides))),
            (
                json!({"allowManagedHooksOnly": false}),
                Some(("allowManagedHooksOnly", Overrides)),
            ),
            (
                json!({"availableModels": ["opus"]}),
                Some(("availableModels", Overrides)),
            ),
            (
                json!({"disableAllHooks": true}),
                Some(("disableAllHooks", Overrides)),
            ),
            (
                json!({"permissions": {"allow": ["b"]}}),
                Some(("permissions.allow", Loosens)),
            ),
        ] {
            let expected = Vec::from_iter(expected.map(|(name, effect)| (name.to_owned(), effect)));
            assert_eq!(after_drop_in(&signed, &drop_in), expected, "{drop_in}");
        }
    }

    #[test]
    fn moving_an_exemption_behind_a_signed_rule_overrides_it() {
        let denying = |rules| Node::new(&json!({"permissions": {"deny": rules}}), &());
        let strict = denying(["Read(!a.key)", "Read(*.key)"]);
        let loose = denying(["Read(*.key)", "Read(!a.key)"]);
        assert_eq!(differences(&strict, &loose)[0].effect, Overrides);
        assert_eq!(differences(&loose, &strict), []);
    }

    #[test]
    fn an_added_allow_overrides_a_policy_that_is_meant_to_list_them_all() {
        let signed = json!({"allowManagedPermissionRulesOnly": true});
        let found = after_drop_in(&signed, &json!({"permissions": {"allow": ["Bash"]}}));
        assert_eq!(found, [("permissions.allow".into(), Overrides)]);
    }
}
