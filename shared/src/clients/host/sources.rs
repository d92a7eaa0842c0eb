//! Reading a client's policy files, signed or not, to compare them.

use serde_json::Value;

use super::{Entry, Findings, Found, Role, Signed, Targets, how_to_open};
use crate::{BundlePath, limits};

pub fn read_toml(bytes: &[u8]) -> Result<Value, String> {
    let text = str::from_utf8(bytes).map_err(|_| "it is not UTF-8")?;
    toml::from_str(text).map_err(|error| error.message().trim().into())
}

/// A signed file of JSON or TOML.
pub fn read_document(path: &BundlePath, bytes: &[u8]) -> Option<Value> {
    match path.is_toml() {
        true => read_toml(bytes).ok(),
        false => serde_json::from_slice(bytes).ok(),
    }
}

/// The items of a list. A single value is a list of one.
pub fn items(value: Option<&Value>) -> &[Value] {
    match value {
        Some(Value::Array(items)) => items,
        other => other.map_or(&[], std::slice::from_ref),
    }
}

impl Signed<'_> {
    /// A JSON or TOML file of the release, or null if it has none.
    pub fn document(&self, relative: &str) -> Value {
        let read = || read_document(&self.key(relative).parse().ok()?, &self.read(relative)?);
        read().unwrap_or_default()
    }
}

impl Findings<'_> {
    /// Reports a source of policy at `path` that an ordinary user can change, or can create.
    pub fn check_source_writability(&mut self, path: &str, entry: &Entry) {
        let writable_path = entry.writable_at.as_ref();
        if let Some(writable_path) = writable_path.filter(|it| !self.is_writable_parent(it)) {
            let message = format!(
                "an ordinary user can change {}, and so override the signed policy from this file; let only the administrator write there",
                self.host.show(writable_path)
            );
            self.shadow_unless_accepted("writable-source", path, &message);
        }
    }

    /// Reads a file that can override the signed policy, and that the release does not govern.
    pub fn read_source(&mut self, path: &str) -> Option<Vec<u8>> {
        self.check_source_writability(path, &self.host.examine(path));
        self.read_weaker_source(path)
    }

    /// Reads a file that ranks below the user's own, so that a user gains nothing by changing it.
    pub fn read_weaker_source(&mut self, path: &str) -> Option<Vec<u8>> {
        let entry = self.host.examine(path);
        if matches!(entry.found, Found::Nothing | Found::Folder) {
            return None;
        }
        let is_open = entry.closed_at.is_none() || entry.writable_at.is_some();
        let bytes = self.host.read(path, limits::SETTINGS_BYTES + 1);
        let bytes = bytes.filter(|bytes| is_open && bytes.len() as u64 <= limits::SETTINGS_BYTES);
        if bytes.is_none() {
            let message = format!(
                "the client takes policy from here, and it is not a regular file of up to 2 MiB that users can read; remove it, or {}",
                how_to_open(self.host.os())
            );
            self.shadowed("unreadable-source", path, message);
        }
        bytes
    }

    /// Checks the command of each hook under `hooks.EVENT[].hooks[]`, and returns the paths that they
    /// plainly run. `is_blocking` takes the name of an event.
    pub fn check_hooks(
        &mut self,
        hooks: Option<&Value>,
        is_blocking: fn(&str) -> bool,
    ) -> Vec<String> {
        let [mut blocking, mut non_blocking] = [(); 2].map(|()| Targets::new(self.host.os()));
        for (event, groups) in hooks.and_then(Value::as_object).into_iter().flatten() {
            for hook in items(Some(groups))
                .iter()
                .flat_map(|it| items(it.get("hooks")))
            {
                let is_set = |key| hook.get(key) == Some(&Value::Bool(true));
                let is_async = is_set("async") || is_set("asyncRewake");
                let targets = match is_blocking(event) && !is_async {
                    true => &mut blocking,
                    false => &mut non_blocking,
                };
                match (
                    hook.get("command").and_then(Value::as_str),
                    hook.get("args"),
                ) {
                    (Some(line), None) => targets.add_line(line),
                    (Some(_), Some(_)) => targets.add_words(&list_command_words(hook), None),
                    (None, _) => {}
                }
            }
        }
        blocking.check(Role::BLOCKING_HOOK, self);
        non_blocking.check(Role::NON_BLOCKING_HOOK, self);
        let paths = blocking.iter().chain(non_blocking.iter());
        paths.map(String::from).collect()
    }
}

/// The `command` and `args` of a hook or an MCP server.
pub fn list_command_words(definition: &Value) -> Vec<&str> {
    let words = definition.get("command").into_iter();
    let words = words.chain(items(definition.get("args")));
    words.filter_map(Value::as_str).collect()
}
