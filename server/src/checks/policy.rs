//! One client's file, seen within the merged policy.

use std::collections::BTreeSet;
use std::ops::Bound;

use policyseal_shared::clients::Client;
use policyseal_shared::clients::claude_code::merge::Value;
use policyseal_shared::{BundlePath, Os};

use super::commands;
use crate::compile::{Bundle, File, Finding, Json};

/// A merged policy, and the default group's, which has been checked already.
pub struct Policy<'a> {
    pub bundle: &'a Bundle<'a>,
    pub base: Option<&'a Bundle<'a>>,
    pub client: &'static dyn Client,
    /// The file whose settings [`Self::get`] gives.
    pub name: &'a str,
    path: Option<BundlePath>,
}

/// The names of the files that a bundle has for a client.
pub fn files<'a>(bundle: &Bundle<'a>, client: &dyn Client) -> BTreeSet<&'a str> {
    // `0` follows `/`.
    let [first, last] = ['/', '0'].map(|next| format!("{}{next}", client.name()));
    let range = (Bound::Included(&*first), Bound::Excluded(&*last));
    let files = bundle
        .layers
        .iter()
        .flat_map(|layer| layer.files.range::<str, _>(range));
    files.map(|(path, _)| path.relative()).collect()
}

impl<'a> Policy<'a> {
    pub fn new(
        bundle: &'a Bundle<'a>,
        base: Option<&'a Bundle<'a>>,
        client: &'static dyn Client,
        name: &'a str,
    ) -> Self {
        let path = BundlePath::new(client, name).ok();
        Self {
            bundle,
            base,
            client,
            name,
            path,
        }
    }

    /// Another file of the same client.
    pub fn beside(&self, name: &'a str) -> Self {
        Self::new(self.bundle, self.base, self.client, name)
    }

    /// The whole document, unless the default group has the very same.
    pub fn unchecked(&self) -> Option<&'a Json> {
        let in_base = self.base.and_then(|base| self.document(base));
        self.document(self.bundle)
            .filter(|&own| Some(own) != in_base)
    }

    /// The setting at a dotted path. `null` counts as unset.
    pub fn get(&self, path: &str) -> Option<&'a Json> {
        path.split('.')
            .try_fold(self.document(self.bundle)?, Json::get)
            .filter(|setting| !matches!(setting.value, Value::Null))
    }

    /// The same setting in the default group.
    pub fn in_base(&self, path: &str) -> Option<&'a Json> {
        path.split('.')
            .try_fold(self.document(self.base?)?, Json::get)
    }

    /// The setting, if it is `true`.
    pub fn on(&self, path: &str) -> Option<&'a Json> {
        self.get(path).filter(|value| value.as_bool() == Some(true))
    }

    pub fn text(&self, path: &str) -> Option<&'a str> {
        self.get(path)?.as_str()
    }

    pub fn items(&self, path: &str) -> &'a [Json] {
        self.get(path).map_or(&[], Json::items)
    }

    pub fn members(&self, path: &str) -> impl Iterator<Item = (&'a str, &'a Json)> + use<'a> {
        self.get(path).into_iter().flat_map(Json::members)
    }

    /// The last source of one of the client's files.
    pub fn file(&self, relative: &str) -> Option<&'a File> {
        self.bundle
            .file(&format!("{}/{relative}", self.client.name()))
    }

    /// Each entry of `hooks.EVENT`, with its event.
    pub fn hook_groups(&self) -> impl Iterator<Item = (&'a str, &'a Json)> + use<'a> {
        self.members("hooks")
            .flat_map(|(event, groups)| groups.items().iter().map(move |group| (event, group)))
    }

    /// Checks the commands of the hooks, and those of the MCP servers under the key `servers`.
    pub fn check_commands(&self, servers: &str, findings: &mut Vec<Finding>) {
        for (event, group) in self.hook_groups() {
            let nested = group.get("hooks").map_or(&[][..], Json::items);
            for hook in nested.iter().chain([group]) {
                let at = format!("hooks.{event}");
                findings.extend(commands::check(self, at, hook.get("command"), None));
            }
        }
        for (name, server) in self.members(servers) {
            let args = server.get("args").map_or(&[][..], Json::items);
            let at = format!("{servers}.{name}");
            findings.extend(commands::check(self, at, server.get("command"), Some(args)));
        }
    }

    /// The rest of the policy, and the systems that get it, are not known.
    pub fn is_lone_file(&self) -> bool {
        self.bundle.layers.iter().any(|layer| layer.is_lone_file)
    }

    /// Every policy is built for Windows, but only a layer for it shows that it will run there.
    pub fn is_meant_for_windows(&self) -> bool {
        self.bundle.systems == [Os::Windows] && self.base.unwrap_or(self.bundle).layers.len() > 1
    }

    fn document(&self, bundle: &'a Bundle<'a>) -> Option<&'a Json> {
        bundle.document(self.path.as_ref()?)
    }
}
