//! Whether a change to a setting lets users do more than before.

use std::cmp::Ordering;
use std::collections::HashSet;

use semver::Version;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::Key;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Loosens {
    /// Turning it on.
    On,
    /// Turning it off: a lock.
    Off,
    /// Adding an entry.
    More,
    /// Removing an entry.
    Fewer,
    /// Adding an entry, or removing the whole list, which allows everything.
    Allowlist,
    /// Taking a later one of its `values`, or none.
    Later,
    /// Raising or removing a version or a number.
    Higher,
    /// Lowering or removing a version.
    Lower,
    /// Changing or removing a value that is set.
    Pin,
    /// Any change may.
    Change,
}

/// Compares two values of the setting at `path`, where `None` is unset. Pass lists whole.
pub fn loosens(path: &[impl AsRef<str>], before: Option<&Value>, after: Option<&Value>) -> bool {
    let [before, after] = [before, after].map(|value| value.filter(|value| !value.is_null()));
    if before == after {
        return false;
    }
    let Some(key) = super::key(path) else {
        return false;
    };
    let Some(direction) = key.loosens else {
        let objects = [before, after].into_iter().filter_map(|v| v?.as_object());
        return objects.flat_map(Map::keys).any(|name| {
            let inner: Vec<&str> = path.iter().map(AsRef::as_ref).chain([&**name]).collect();
            let [before, after] = [before, after].map(|value| value?.get(name));
            loosens(&inner, before, after)
        });
    };
    // The client reads a quoted Boolean as that Boolean.
    let [was_on, is_on] = [before, after].map(|value| value.map(|v| v != false && v != "false"));
    let exceeds = |ordering| before.is_some() && compare_bounds(after, before) != Some(ordering);
    match direction {
        Loosens::On => match (was_on, is_on) {
            // Once the policy stops setting `false`, users can set `true` themselves.
            (Some(false), None) => key.default || !key.managed_only,
            _ => !was_on.unwrap_or(key.default) && is_on == Some(true),
        },
        Loosens::Off => was_on.unwrap_or(key.default) && is_on != Some(true),
        Loosens::More => gains(before, after),
        Loosens::Fewer => after != Some(&Value::Bool(true)) && gains(after, before),
        Loosens::Allowlist => before.is_some() && (after.is_none() || gains(before, after)),
        Loosens::Later => takes_later_word(key, before, after),
        Loosens::Higher => exceeds(Ordering::Less),
        Loosens::Lower => exceeds(Ordering::Greater),
        Loosens::Pin => before.is_some(),
        Loosens::Change => before.is_some() || is_on != Some(false),
    }
}

/// Orders two versions or two numbers. `None` if either is unset or invalid.
fn compare_bounds(left: Option<&Value>, right: Option<&Value>) -> Option<Ordering> {
    let parse_version = |value: Option<&Value>| Version::parse(value?.as_str()?).ok();
    match (parse_version(left), parse_version(right)) {
        (Some(left), Some(right)) => Some(left.cmp(&right)),
        _ => left?.as_f64()?.partial_cmp(&right?.as_f64()?),
    }
}

fn takes_later_word(key: &Key, before: Option<&Value>, after: Option<&Value>) -> bool {
    let find_index = |word: Option<&str>| key.values.iter().position(|it| Some(&**it) == word);
    let loosest = key.values.len().saturating_sub(1);
    let unset = find_index(key.unset.as_deref()).unwrap_or(loosest);
    let [before, after] = [before, after].map(|value| find_index(value?.as_str()));
    match (before, after) {
        // Users can choose any word for a key that the policy leaves unset.
        (Some(before), None) if !key.managed_only => before < loosest,
        _ => after.unwrap_or(unset) > before.unwrap_or(unset),
    }
}

fn gains(before: Option<&Value>, after: Option<&Value>) -> bool {
    !entries(after).is_subset(&entries(before))
}

fn entries(value: Option<&Value>) -> HashSet<(&str, &Value)> {
    match value {
        None | Some(Value::Bool(false)) => HashSet::new(),
        Some(Value::Array(items)) => items.iter().map(|item| ("", item)).collect(),
        Some(Value::Object(map)) => map.iter().map(|(name, item)| (&**name, item)).collect(),
        Some(single) => HashSet::from([("", single)]),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_change_loosens_in_one_direction_only() {
        let unset = Value::Null;
        for (path, strict, loose) in [
            ("permissions.deny", json!(["a", "b"]), json!(["a"])),
            ("permissions.allow", unset.clone(), json!(["a"])),
            ("permissions", json!({"deny": ["a"]}), unset.clone()),
            ("permissions.defaultMode", json!("plan"), json!("auto")),
            ("disableAutoMode", json!("disable"), unset.clone()),
            (
                "sandbox.allowUnsandboxedCommands",
                json!(false),
                unset.clone(),
            ),
            ("availableModels", json!([]), unset.clone()),
            ("strictPluginOnlyCustomization", json!(true), json!(["mcp"])),
            ("requiredMinimumVersion", json!("2.1.100"), json!("2.1.99")),
            ("cleanupPeriodDays", json!(7), json!(30)),
            ("forceLoginMethod", json!("claudeai"), unset.clone()),
            ("sandbox.credentials.preset", unset.clone(), json!("none")),
            (
                "sandbox.credentials.preset",
                json!("standard"),
                unset.clone(),
            ),
            ("sandbox.allowAppleEvents", json!(false), unset.clone()),
            ("disableDirectMcpSkills", unset.clone(), json!(false)),
            (
                "modelSettings",
                json!({"opus": {"maxEffortLevel": "low"}}),
                unset.clone(),
            ),
        ] {
            let path: Vec<_> = path.split('.').collect();
            let [strict, loose] = [&strict, &loose].map(|v| Some(v).filter(|v| !v.is_null()));
            assert!(loosens(&path, strict, loose), "{path:?}");
            assert!(!loosens(&path, loose, strict), "{path:?}");
        }
    }

    #[test]
    fn null_and_a_quoted_false_turn_a_lock_off() {
        for after in [json!(null), json!("false")] {
            assert!(loosens(
                &["allowManagedHooksOnly"],
                Some(&json!(true)),
                Some(&after)
            ));
        }
    }

    #[test]
    fn every_key_that_is_named_like_a_restriction_has_a_direction() {
        let prefixes = [
            "allow", "block", "den", "disable", "enforce", "force", "lock", "require", "strict",
        ];
        for (path, key) in super::super::settings() {
            let name = path.rsplit('.').next().unwrap();
            let is_restriction = prefixes.iter().any(|prefix| name.starts_with(prefix));
            assert!(!is_restriction || key.loosens.is_some(), "{path}");
        }
    }
}
