//! Finds references to paths in Claude Code's managed directory that the policy does not ship.

use std::collections::BTreeSet;
use std::ops::{Bound, Range};

use policyseal_shared::Os;
use policyseal_shared::clients::Client;
use policyseal_shared::clients::claude_code::ClaudeCode;
use rayon::prelude::*;

use super::Policy;
use crate::checks::is_comment;
use crate::compile::clients::PRIMARY;
use crate::compile::managed_dir::{PLACEHOLDER, Reader};
use crate::compile::{File, Finding, Json, Span};

/// Paths under these keys are patterns, or are checked as parts of a command.
const SKIPPED_KEYS: [&str; 5] = ["args", "command", "permissions", "policyHelper", "sandbox"];

/// Paths relative to the managed directory.
struct PathIndex<'a> {
    /// Shipped by some layer, or installed by another tool and left alone.
    installed: BTreeSet<&'a str>,
    /// In the policy directory, and not shipped.
    ignored: BTreeSet<&'a str>,
}

impl Policy {
    /// `ignored_paths` are the files of the policy directory that no layer ships.
    pub(super) fn check_managed_paths(&self, ignored_paths: &BTreeSet<String>) -> Vec<Finding> {
        let layers = self.layers.iter().chain([&self.base]);
        let files: Vec<&File> = layers
            .flat_map(|layer| layer.list_files(&ClaudeCode))
            .collect();
        let left_alone = self.config.leave_alone.iter();
        let installed = files.iter().map(|file| &file.path).chain(left_alone);
        let index = PathIndex {
            installed: installed.map(|path| path.relative()).collect(),
            ignored: ignored_paths.iter().map(String::as_str).collect(),
        };
        let findings = files.par_iter().flat_map_iter(|file| {
            let mut findings = Vec::new();
            match file.document_tree() {
                Some(tree) => index.check_node(tree, tree, &mut Vec::new(), &mut findings),
                None => index.check_text(file, &mut findings),
            }
            findings
        });
        findings.collect()
    }
}

impl PathIndex<'_> {
    fn check_node<'a>(
        &self,
        node: &'a Json,
        parent: &Json,
        keys: &mut Vec<&'a str>,
        findings: &mut Vec<Finding>,
    ) {
        if let Some(text) = node.as_str()
            && PRIMARY.reader(keys, parent, text) == Reader::Plain
        {
            for (_, path) in find_managed_paths(text) {
                let finding = self.check_ignored(path, &node.origin);
                findings.extend(finding.or_else(|| self.check_missing(path, &node.origin)));
            }
        }
        for item in node.items() {
            self.check_node(item, parent, keys, findings);
        }
        for (key, member) in node.members() {
            if !SKIPPED_KEYS.contains(&key) && !is_comment(key) {
                keys.push(key);
                self.check_node(member, node, keys, findings);
                keys.pop();
            }
        }
    }

    /// Prose and scripts may name a file that something else creates, so only an ignored file counts.
    fn check_text(&self, file: &File, findings: &mut Vec<Finding>) {
        if self.ignored.is_empty() {
            return;
        }
        for source in file.imports.iter().chain([&file.source]) {
            for (range, path) in find_managed_paths(&source.text) {
                findings.extend(self.check_ignored(path, &source.span(range)));
            }
        }
    }

    fn check_ignored(&self, path: &str, span: &Span) -> Option<Finding> {
        if !contains_path(&self.ignored, path) || contains_path(&self.installed, path) {
            return None;
        }
        let message = format!("{path} is in the policy directory, but is not shipped.");
        let finding = Finding::error("unshipped-file", span, message)
            .effect("On a device, this path does not exist.")
            .fix("Move it to bin/, to hooks/ or into a skill, and change the path. For a marketplace, use a Git repository.");
        Some(finding.at(path))
    }

    fn check_missing(&self, path: &str, span: &Span) -> Option<Finding> {
        if contains_path(&self.installed, path) {
            return None;
        }
        let message = format!("No layer ships {path} to the managed directory.");
        let finding = Finding::warning("unshipped-file", span, message)
            .effect("On a device, this path exists only if another tool installs it.")
            .fix("Correct the path, or list the other tool's file in `leave-alone`.");
        Some(finding.at(path))
    }
}

/// Whether `path` is one of `paths`, or a directory that contains one.
fn contains_path(paths: &BTreeSet<&str>, path: &str) -> bool {
    let directory = format!("{path}/");
    let mut following = paths.range::<str, _>((Bound::Included(&*directory), Bound::Unbounded));
    paths.contains(path)
        || following
            .next()
            .is_some_and(|it| it.starts_with(&directory))
}

/// Each path below the managed directory in `text`: its byte range, and its relative part.
fn find_managed_paths(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    let literal_directories = Os::ALL.map(|os| ClaudeCode.managed_dir(os));
    let directories = literal_directories.into_iter().chain([PLACEHOLDER]);
    let matches = directories.flat_map(|directory| text.match_indices(directory));
    matches.filter_map(|(start, directory)| {
        let rest = text
            .get(start + directory.len()..)?
            .strip_prefix(['/', '\\'])?;
        // One more than the longest path of a bundle, so that the scan stays linear.
        let rest = rest.get(..rest.floor_char_boundary(513))?;
        let is_path_character = |c: char| c.is_alphanumeric() || "/._-@+".contains(c);
        let written = rest.split(|c| !is_path_character(c)).next()?;
        let path = written
            .trim_start_matches("./")
            .trim_end_matches(['.', '/']);
        let end = start + directory.len() + 1 + written.len();
        (!path.is_empty()).then_some((start..end, path))
    })
}
