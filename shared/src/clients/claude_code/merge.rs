//! How Claude Code combines settings files.
//!
//! Every value keeps an origin of the caller's choosing: a place in a source file for the
//! compiler, a file or a scope on a device.

use std::collections::{BTreeMap, HashSet};
use std::hash::{Hash, Hasher};
use std::mem;
use std::sync::Arc;

use serde::{Serialize, Serializer};

/// A JSON value and where it came from. Cloning is cheap, and equality ignores origins.
#[derive(Clone, Debug)]
pub struct Node<O> {
    pub value: Value<O>,
    pub origin: O,
}

#[derive(Clone, Debug)]
pub enum Value<O> {
    Null,
    Bool(bool),
    Number(serde_json::Number),
    String(Arc<str>),
    Array(Arc<Vec<Node<O>>>),
    Object(Arc<BTreeMap<Arc<str>, Node<O>>>),
}

/// Each alias of a top-level key, with its canonical name.
pub const ALIASES: [(&str, &str); 2] = [
    ("additionalMarketplaces", "extraKnownMarketplaces"),
    ("allowedMarketplaces", "strictKnownMarketplaces"),
];

/// Whether the client loads a file of this name from `managed-settings.d`.
/// It loads them after `managed-settings.json`, in the order of their bytes.
pub fn is_drop_in(name: &str) -> bool {
    name.ends_with(".json") && !name.starts_with('.')
}

/// Lays `later` over `settings`: lists add up, objects merge key by key, and otherwise the later
/// value wins. A merged list or object takes the later origin; what is in it keeps its own.
pub fn merge<O: Clone>(settings: &mut Node<O>, later: &Node<O>) {
    merge_at(&mut Vec::new(), settings, later);
}

/// Merges files in the order given.
pub fn merge_all<O: Clone>(files: impl IntoIterator<Item = Node<O>>) -> Option<Node<O>> {
    files.into_iter().reduce(|mut settings, later| {
        merge(&mut settings, &later);
        settings
    })
}

/// Whether a later value at `path` takes the place of an earlier list or object.
pub fn is_replaced_whole(path: &[&str]) -> bool {
    matches!(
        path,
        ["fallbackModel" | "modelPicker"]
            | [
                "additionalMarketplaces" | "extraKnownMarketplaces" | "managedMcpServers",
                _
            ]
    )
}

fn merge_at<'a, O: Clone>(path: &mut Vec<&'a str>, earlier: &mut Node<O>, later: &'a Node<O>) {
    if is_discarded(path, &earlier.value, &later.value) {
        return;
    }
    let combines = !is_replaced_whole(path);
    match (&mut earlier.value, &later.value) {
        (Value::Array(items), Value::Array(more)) if combines => {
            let mut fresh: HashSet<_> = more.iter().collect();
            for item in items.iter() {
                fresh.remove(item);
            }
            let added = more.iter().filter(|item| fresh.remove(item));
            let added: Vec<_> = added.cloned().collect();
            Arc::make_mut(items).extend(added);
        }
        (Value::Object(members), Value::Object(more)) if combines => {
            let members = Arc::make_mut(members);
            for (key, later) in more.iter() {
                // The client resolves aliases before it merges, so both spellings are one key.
                let synonym = find_synonym(key).filter(|name| {
                    path.is_empty() && members.contains_key(*name) && !more.contains_key(*name)
                });
                path.push(key);
                match members.get_mut(synonym.unwrap_or(key)) {
                    Some(earlier) => merge_at(path, earlier, later),
                    None => drop(members.insert(key.clone(), later.clone())),
                }
                path.pop();
            }
        }
        (value, later) => *value = later.clone(),
    }
    earlier.origin = later.origin.clone();
}

fn find_synonym(key: &str) -> Option<&'static str> {
    let mut pairs = ALIASES.into_iter().flat_map(|(a, b)| [(a, b), (b, a)]);
    pairs.find_map(|(name, synonym)| (name == key).then_some(synonym))
}

/// The client drops a value of the wrong type before it merges, so the earlier one stays.
fn is_discarded<O>(path: &[&str], earlier: &Value<O>, later: &Value<O>) -> bool {
    match (path, earlier, later) {
        // Whatever it is, it becomes text.
        (["env", _], ..) => false,
        (.., Value::Null) => true,
        // Their only value is "disable".
        (
            [
                "permissions",
                "disableBypassPermissionsMode" | "disableAutoMode",
            ]
            | ["disableAutoMode" | "disableDeepLinkRegistration"],
            _,
            Value::Bool(false),
        ) => true,
        (["attribution"], _, Value::Bool(_)) => false,
        // These take one value or a list.
        (["fallbackModel" | "forceLoginOrgUUID" | "strictPluginOnlyCustomization"], ..) => false,
        (["allowedAdminConsoleOrgUUIDs"] | ["enabledPlugins", _], ..) => false,
        (_, Value::Array(_) | Value::Object(_), _) => {
            mem::discriminant(earlier) != mem::discriminant(later)
        }
        _ => false,
    }
}

impl<O: Clone> Node<O> {
    /// Gives every value of a document the same origin.
    pub fn new(json: &serde_json::Value, origin: &O) -> Self {
        use serde_json::Value as Json;
        let value = match json {
            Json::Null => Value::Null,
            Json::Bool(flag) => Value::Bool(*flag),
            Json::Number(number) => Value::Number(number.clone()),
            Json::String(text) => Value::String(text.as_str().into()),
            Json::Array(items) => {
                let items = items.iter().map(|item| Self::new(item, origin));
                Value::Array(Arc::new(items.collect()))
            }
            Json::Object(members) => {
                let members = members.iter();
                let members = members.map(|(k, v)| (k.as_str().into(), Self::new(v, origin)));
                Value::Object(Arc::new(members.collect()))
            }
        };
        let origin = origin.clone();
        Self { value, origin }
    }

    /// Takes out the value that `path` leads to.
    pub fn remove(&mut self, path: &[&str]) -> Option<Self> {
        let Value::Object(members) = &mut self.value else {
            return None;
        };
        match path.split_first()? {
            (&key, []) => Arc::make_mut(members).remove(key),
            (&key, rest) => Arc::make_mut(members).get_mut(key)?.remove(rest),
        }
    }
}

impl<O> Node<O> {
    pub fn get(&self, key: &str) -> Option<&Self> {
        match &self.value {
            Value::Object(members) => members.get(key),
            _ => None,
        }
    }

    /// Follows keys through nested objects.
    pub fn at(&self, path: &[&str]) -> Option<&Self> {
        path.iter().try_fold(self, |node, key| node.get(key))
    }

    /// An object's members, sorted by key. Any other value has none.
    pub fn members(&self) -> impl Iterator<Item = (&str, &Self)> {
        let members = match &self.value {
            Value::Object(members) => Some(members.iter()),
            _ => None,
        };
        members.into_iter().flatten().map(|(k, v)| (&**k, v))
    }

    /// A list's items. Any other value has none.
    pub fn items(&self) -> &[Self] {
        match &self.value {
            Value::Array(items) => items,
            _ => &[],
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        match &self.value {
            Value::String(text) => Some(text),
            _ => None,
        }
    }

    pub fn as_bool(&self) -> Option<bool> {
        match self.value {
            Value::Bool(flag) => Some(flag),
            _ => None,
        }
    }

    pub fn is_array(&self) -> bool {
        matches!(self.value, Value::Array(_))
    }

    pub fn is_object(&self) -> bool {
        matches!(self.value, Value::Object(_))
    }

    /// The value alone, without origins.
    pub fn to_json(&self) -> serde_json::Value {
        serde_json::to_value(self).unwrap_or_default()
    }
}

impl<O> PartialEq for Node<O> {
    /// A list or an object that no merge has touched is equal to its original at once.
    fn eq(&self, other: &Self) -> bool {
        match (&self.value, &other.value) {
            (Value::Null, Value::Null) => true,
            (Value::Bool(a), Value::Bool(b)) => a == b,
            (Value::Number(a), Value::Number(b)) => a == b,
            (Value::String(a), Value::String(b)) => a == b,
            (Value::Array(a), Value::Array(b)) => Arc::ptr_eq(a, b) || a == b,
            (Value::Object(a), Value::Object(b)) => Arc::ptr_eq(a, b) || a == b,
            _ => false,
        }
    }
}

impl<O> Eq for Node<O> {}

impl<O> Hash for Node<O> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match &self.value {
            Value::Null => {}
            Value::Bool(flag) => flag.hash(state),
            Value::Number(number) => number.hash(state),
            Value::String(text) => text.hash(state),
            Value::Array(items) => items.hash(state),
            Value::Object(members) => members.hash(state),
        }
    }
}

impl<O> Serialize for Node<O> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.value {
            Value::Null => serializer.serialize_unit(),
            Value::Bool(flag) => flag.serialize(serializer),
            Value::Number(number) => number.serialize(serializer),
            Value::String(text) => text.serialize(serializer),
            Value::Array(items) => items.serialize(serializer),
            Value::Object(members) => members.serialize(serializer),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;

    fn merged(files: &[Json]) -> Node<usize> {
        let files = files.iter().zip(0..).map(|(file, n)| Node::new(file, &n));
        merge_all(files).unwrap()
    }

    #[test]
    fn lists_add_up_and_each_item_keeps_its_first_origin() {
        let settings = merged(&[
            json!({"permissions": {"deny": ["a", "b"]}, "model": "opus"}),
            json!({"permissions": {"deny": ["b", "c", "c"]}, "model": "haiku"}),
        ]);
        let deny = settings.at(&["permissions", "deny"]).unwrap();
        assert_eq!(deny.to_json(), json!(["a", "b", "c"]));
        let origins: Vec<_> = deny.items().iter().map(|item| item.origin).collect();
        assert_eq!(origins, [0, 0, 1]);
        assert_eq!(settings.get("model").unwrap().as_str(), Some("haiku"));
    }

    #[test]
    fn a_later_file_cannot_empty_a_list_or_lift_a_lock_with_a_wrong_type() {
        let base = json!({
            "permissions": {"deny": ["a"], "disableBypassPermissionsMode": "disable"},
            "allowManagedHooksOnly": true,
        });
        for later in [
            json!({"permissions": {"deny": []}}),
            json!({"permissions": {"deny": null}}),
            json!({"permissions": {"deny": "b"}}),
            json!({"permissions": []}),
            json!({"permissions": {"disableBypassPermissionsMode": false}}),
            json!({"allowManagedHooksOnly": null}),
        ] {
            assert_eq!(merged(&[base.clone(), later]).to_json(), base);
        }
    }

    #[test]
    fn the_fallback_chain_and_a_marketplace_are_replaced_whole() {
        let later = json!({"fallbackModel": ["b"], "extraKnownMarketplaces": {"m": {"y": 2}}});
        let base = json!({"fallbackModel": ["a"], "extraKnownMarketplaces": {"m": {"x": 1}}});
        assert_eq!(merged(&[base, later.clone()]).to_json(), later);
    }

    #[test]
    fn an_alias_merges_into_the_spelling_of_the_earlier_file() {
        let files = [
            json!({"strictKnownMarketplaces": ["a"]}),
            json!({"allowedMarketplaces": ["b"]}),
        ];
        assert_eq!(
            merged(&files).to_json(),
            json!({"strictKnownMarketplaces": ["a", "b"]})
        );
    }

    #[test]
    fn a_redefined_server_does_not_inherit_headers_and_a_picker_is_replaced() {
        let base = json!({
            "managedMcpServers": {"docs": {"url": "https://a.test", "headers": {"X-Team": "a"}}},
            "modelPicker": {"options": [{"model": "opus"}], "replaceBuiltInOptions": true},
        });
        let later = json!({
            "managedMcpServers": {"docs": {"url": "https://b.test"}},
            "modelPicker": {"options": [{"model": "haiku"}]},
        });
        assert_eq!(merged(&[base, later.clone()]).to_json(), later);
    }
}
