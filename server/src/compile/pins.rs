//! Adds to Claude Code's settings the `env` entries that keep users from disabling what is shipped.

use policyseal_shared::BundlePath;
use policyseal_shared::clients::claude_code::switches::{PINNED_VALUE, SWITCHES, Switch, Target};
use policyseal_shared::clients::claude_code::{ClaudeCode, SETTINGS, merge};
use serde_json::{Value, json};

use super::{Bundle, Json};

pub(super) fn get_settings_path() -> Option<BundlePath> {
    BundlePath::new(&ClaudeCode, SETTINGS).ok()
}

impl Bundle<'_> {
    /// The first kind of content in this bundle that `switch` disables.
    pub fn find_switch_target(&self, switch: &Switch) -> Option<Target> {
        switch.find_shipped_target(self.settings(), |prefix| {
            let mut paths = self.list_paths(&ClaudeCode, prefix);
            paths.next().is_some()
        })
    }

    /// The switches that would disable shipped content and that the policy does not set itself.
    /// A bundle without settings has none: a settings file would displace weaker managed sources.
    pub fn list_pinned_variables(&self) -> Vec<&'static str> {
        let Some(settings) = self.settings() else {
            return Vec::new();
        };
        let unset = SWITCHES
            .iter()
            .filter(|switch| settings.at(&["env", switch.variable]).is_none());
        let pinned = unset.filter(|switch| self.find_switch_target(switch).is_some());
        pinned.map(|switch| switch.variable).collect()
    }

    /// The merged document at `path`, with the pinned variables if it is the settings file.
    pub(super) fn compile_document(&self, path: &BundlePath) -> Option<Json> {
        let mut document = self.document(path)?.clone();
        if Some(path) == get_settings_path().as_ref() {
            let variables = self.list_pinned_variables();
            if !variables.is_empty() {
                let env = Value::from_iter(variables.into_iter().map(|name| (name, PINNED_VALUE)));
                let pins = Json::new(&json!({"env": env}), &document.origin);
                merge::merge(&mut document, &pins);
            }
        }
        Some(document)
    }
}
