//! A stack of layers, merged.

use std::collections::BTreeMap;

use policyseal_shared::clients::Client;
use policyseal_shared::clients::claude_code::{self, ClaudeCode};
use policyseal_shared::{BundlePath, Os};

use super::overlap::Overlap;
use super::removal::EntryOffset;
use super::{File, Finding, Json, Layer, clients};

/// What one stack of layers comes to. `{{managed_dir}}` is still as it was written, and no
/// variable is pinned yet.
#[derive(Clone, Default)]
pub struct Bundle<'a> {
    /// The base comes first.
    pub layers: Vec<&'a Layer>,
    /// The systems that get this stack.
    pub systems: Vec<Os>,
    documents: BTreeMap<BundlePath, Json>,
    /// Each entry of a layer's `remove` that matched, with the document that it was deleted from.
    pub(super) removed_entries: Vec<(BundlePath, EntryOffset)>,
}

impl<'a> Bundle<'a> {
    /// Claude Code's merged settings.
    pub fn settings(&self) -> Option<&Json> {
        self.document(&BundlePath::new(&ClaudeCode, claude_code::SETTINGS).ok()?)
    }

    /// Claude Code's merged managed-mcp.json.
    pub fn mcp_servers(&self) -> Option<&Json> {
        self.document(&BundlePath::new(&ClaudeCode, claude_code::MCP_SERVERS).ok()?)
    }

    pub fn document(&self, path: &BundlePath) -> Option<&Json> {
        self.documents.get(path)
    }

    /// Every source of the file at `path`, from the last layer that takes it whole.
    pub fn parts(&self, path: &BundlePath) -> Vec<&'a File> {
        let first = self
            .layers
            .iter()
            .rposition(|layer| layer.replaces_file(path));
        let layers = self.layers.iter().skip(first.unwrap_or(0));
        layers
            .filter_map(|layer| layer.files.get(path))
            .flatten()
            .collect()
    }

    /// The last source of the file at `path`, which is like `claude-code/hooks/guard.sh`.
    pub fn file(&self, path: &str) -> Option<&'a File> {
        let mut layers = self.layers.iter().rev();
        layers.find_map(|layer| layer.files.get(path)?.last())
    }

    /// The paths of `client`'s files that start with `prefix`, once for each layer that has them.
    pub fn list_paths(
        &self,
        client: &dyn Client,
        prefix: &str,
    ) -> impl Iterator<Item = &'a BundlePath> {
        let prefix = format!("{}/{prefix}", client.name());
        let layers = self.layers.iter();
        layers.flat_map(move |layer| layer.list_paths(prefix.clone()))
    }

    /// Lays one more layer on top: its `replace`, then its `remove`, then its files.
    pub(super) fn push(&mut self, layer: &'a Layer, findings: &mut Vec<Finding>) {
        for path in layer.files.keys() {
            self.drop_replaced_values(layer, path, findings);
        }
        for removal in &layer.removals {
            for (path, document) in &mut self.documents {
                let offsets = removal.delete_entries(document).into_iter();
                self.removed_entries
                    .extend(offsets.map(|offset| (path.clone(), offset)));
            }
        }
        for (path, files) in &layer.files {
            for later in files.iter().filter_map(File::document_tree) {
                let Some(earlier) = self.documents.get_mut(path) else {
                    self.documents.insert(path.clone(), later.clone());
                    continue;
                };
                Overlap::new(layer, path, findings).check_merge(earlier, later);
                clients::of(path).merge(earlier, later);
            }
        }
        self.layers.push(layer);
    }

    fn drop_replaced_values(
        &mut self,
        layer: &Layer,
        path: &BundlePath,
        findings: &mut Vec<Finding>,
    ) {
        for replacement in layer.replaced(path) {
            let keys: Vec<_> = replacement.keys.iter().map(String::as_str).collect();
            let dropped = match keys.is_empty() {
                true => self.documents.remove(path),
                false => (self.documents.get_mut(path)).and_then(|document| document.remove(&keys)),
            };
            if let Some(dropped) = &dropped {
                Overlap::new(layer, path, findings).check_replacement(replacement, dropped);
            }
        }
    }
}
