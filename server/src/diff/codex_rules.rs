//! Whether a change of one of Codex's `.rules` files loosens. The strictest rule that matches decides.

use std::collections::BTreeSet;

use crate::checks::codex::starlark;
use crate::compile::{Json, Source};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rule {
    /// The alternatives for each of a command's leading words.
    pattern: Vec<BTreeSet<String>>,
    decision: Decision,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Decision {
    Allow,
    Prompt,
    Forbidden,
}

/// None if either text is more than plain rules.
pub fn loosen(before: &str, after: &str) -> Option<bool> {
    let (before, after) = (rules_in(before)?, rules_in(after)?);
    let is_lifted = |old: &Rule| {
        let upholds = |new: &Rule| new.decision >= old.decision && new.covers(old);
        old.decision != Decision::Allow && !after.iter().any(upholds)
    };
    let allows_more =
        |new: &Rule| new.decision == Decision::Allow && !before.iter().any(|old| old.covers(new));
    Some(before.difference(&after).any(is_lifted) || after.difference(&before).any(allows_more))
}

fn rules_in(text: &str) -> Option<BTreeSet<Rule>> {
    let calls = starlark::calls(&Source::new("", text))?;
    calls.iter().map(Rule::of).collect()
}

impl Rule {
    fn of(call: &Json) -> Option<Self> {
        let alternatives = |words: &Json| {
            let words = words.items().iter().chain([words]);
            words.filter_map(Json::as_str).map(str::to_owned).collect()
        };
        Some(Self {
            pattern: Vec::from_iter(call.get("pattern")?.items().iter().map(alternatives)),
            decision: match call.get("decision").map_or(Some("allow"), Json::as_str)? {
                "allow" => Decision::Allow,
                "prompt" | "prompt-user" => Decision::Prompt,
                "forbidden" => Decision::Forbidden,
                _ => return None,
            },
        })
    }

    /// Whether it matches every command that `other` does.
    fn covers(&self, other: &Self) -> bool {
        let mut words = self.pattern.iter().zip(&other.pattern);
        self.pattern.len() <= other.pattern.len()
            && words.all(|(ours, theirs)| ours.is_superset(theirs))
    }
}
