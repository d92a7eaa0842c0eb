//! The base of a policy, or one folder of `layers/`.

use std::collections::BTreeMap;
use std::ops::Bound;

use policyseal_shared::BundlePath;
use policyseal_shared::clients::Client;

use super::config::Word;
use super::removal::Removal;
use super::{File, Finding, Json, Span};

#[derive(Default)]
pub struct Layer {
    /// Empty for the base.
    pub name: String,
    /// It is one file, checked without the folder and the scripts around it.
    pub is_lone_file: bool,
    /// Files with one path are in the order in which they merge.
    pub files: BTreeMap<BundlePath, Vec<File>>,
    replaced: BTreeMap<BundlePath, Vec<Replacement>>,
    pub(super) removals: Vec<Removal>,
}

/// A value that a layer takes whole, in place of merging it.
pub(super) struct Replacement {
    /// Empty for the file itself.
    pub keys: Vec<String>,
    /// The entry of `replace` in policyseal.toml.
    pub span: Span,
}

impl Layer {
    pub(super) fn new(name: String, files: impl IntoIterator<Item = File>) -> Self {
        let mut layer = Self {
            name,
            ..Self::default()
        };
        for file in files {
            layer.files.entry(file.path.clone()).or_default().push(file);
        }
        layer
    }

    /// Takes a dotted key, or a file, whole from this layer.
    pub(super) fn replace(&mut self, key: &Word, findings: &mut Vec<Finding>) {
        let mut is_set = false;
        for (path, files) in &self.files {
            let mut documents = files.iter().filter_map(File::document_tree);
            let keys = match path.relative() == key.text {
                true => Some(Vec::new()),
                false => documents.find_map(|document| split_key(document, &key.text)),
            };
            if let Some(keys) = keys {
                let span = key.span.clone();
                let replacements = self.replaced.entry(path.clone()).or_default();
                replacements.push(Replacement { keys, span });
                is_set = true;
            }
        }
        if !is_set {
            let (layer, key, span) = (&self.name, &key.text, &key.span);
            let message =
                format!("`replace` names `{key}`, which the layer `{layer}` does not set.");
            let finding = Finding::error("unused-replace", span, message)
                .effect("Nothing is replaced, so the group keeps what earlier layers set.")
                .fix("Give the key's whole path, as in `permissions.allow`, and set it in the layer.");
            findings.push(finding.at(key));
        }
    }

    pub(super) fn replaced(&self, path: &BundlePath) -> &[Replacement] {
        self.replaced.get(path).map_or(&[], Vec::as_slice)
    }

    pub(super) fn replaces_file(&self, path: &BundlePath) -> bool {
        let mut replacements = self.replaced(path).iter();
        replacements.any(|replacement| replacement.keys.is_empty())
    }

    pub(super) fn list_files(&self, client: &dyn Client) -> impl Iterator<Item = &File> {
        let paths = self.list_paths(format!("{}/", client.name()));
        paths.filter_map(|path| self.files.get(path)).flatten()
    }

    /// The bundle paths that start with `prefix`, such as `claude-code/hooks/`.
    pub(super) fn list_paths(&self, prefix: String) -> impl Iterator<Item = &BundlePath> {
        let range = (Bound::Included(prefix.as_str()), Bound::Unbounded);
        let paths = self.files.range::<str, _>(range).map(|(path, _)| path);
        paths.take_while(move |path| path.as_str().starts_with(&prefix))
    }
}

/// A key may hold a dot itself, so the document decides where a dotted one splits.
pub(super) fn split_key(node: &Json, dotted: &str) -> Option<Vec<String>> {
    if node.get(dotted).is_some() {
        return Some(vec![dotted.to_owned()]);
    }
    dotted.match_indices('.').find_map(|(dot, _)| {
        let (key, rest) = (dotted.get(..dot)?, dotted.get(dot + 1..)?);
        let mut keys = split_key(node.get(key)?, rest)?;
        keys.insert(0, key.to_owned());
        Some(keys)
    })
}
