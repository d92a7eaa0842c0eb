//! Reading and writing a path, by a file tool or by a shell command.

use super::super::ClaudeCode;
use super::finding::{Inquiry, Level};
use super::path::{Anchor, PathPattern};
use super::place::below;
use super::settings::Entry;
use super::{List, Mode, Scope};
use crate::Os;
use crate::clients::Client;

impl<'a> Inquiry<'a> {
    pub fn read_tool(&mut self, path: &str) {
        let path = self.place.absolute(path);
        self.restrict(List::Deny, "Read", &path);
        self.restrict(List::Ask, "Read", &path);
        if self.settings.blocks_outside_reads {
            self.block_outside_read(&path, Level::Denied);
        }
        // Whoever may edit a file may read it.
        let is_guarded = is_protected(&path)
            || [List::Deny, List::Ask]
                .iter()
                .any(|&list| !self.path_rules(list, "Edit", &path).is_empty())
            || below(ClaudeCode.managed_dir(Os::Linux), &path).is_some();
        if !self.allow("Read", &path) && (is_guarded || !self.allow("Edit", &path)) {
            self.require_inside(&path);
        }
    }

    pub fn edit_tool(&mut self, tool: &str, path: &str) {
        let path = self.place.absolute(path);
        self.restrict(List::Deny, "Edit", &path);
        self.restrict(List::Ask, "Edit", &path);
        if tool != "NotebookEdit" {
            self.restrict(List::Deny, "Read", &path);
            self.whole_tool(List::Deny, "Read");
        }
        if self.settings.blocks_outside_writes
            && let Some(outside) = self.find_outside(&path, |_| true)
        {
            let reason = format!("blockWritesOutsideWorkingDirectories refuses {outside}");
            self.push(Level::Denied, !self.is_clients_own(&outside), None, reason);
        }
        if self.mode == Mode::Plan {
            self.certain(Level::Protected, "plan mode asks before any edit");
        }
        self.protect(&path);
        self.require_editable(&path);
    }

    /// Applies the deny or ask rules of `tool`, to a link and to its target.
    pub fn restrict(&mut self, list: List, tool: &'a str, path: &str) {
        for spelling in self.place.spellings(path) {
            for entry in self.path_rules(list, tool, &spelling) {
                self.matches(entry, &spelling);
            }
        }
    }

    /// Whether allow rules of `tool` match both a link and its target.
    pub fn allow(&mut self, tool: &'a str, path: &str) -> bool {
        let spellings = self.place.spellings(path);
        let each = spellings
            .iter()
            .map(|spelling| self.path_rules(List::Allow, tool, spelling));
        let each: Vec<_> = each.collect();
        let is_allowed = each.iter().all(|entries| !entries.is_empty());
        for entry in each.into_iter().flatten().filter(|_| is_allowed) {
            self.matches(entry, path);
        }
        is_allowed
    }

    /// `path` or its target, if it is outside the working directories of the scopes that count.
    fn find_outside(&self, path: &str, counts: fn(Scope) -> bool) -> Option<String> {
        let added = self.settings.directories.iter();
        let added = added.filter(|(scope, _)| counts(*scope));
        let added = added.map(|(_, directory)| self.place.absolute(directory));
        let directories: Vec<_> = added.chain([self.place.cwd.clone()]).collect();
        let is_outside = |path: &String| directories.iter().all(|it| below(it, path).is_none());
        self.place.spellings(path).into_iter().find(is_outside)
    }

    /// A repository cannot widen `blockReadsOutsideWorkingDirectories`.
    pub fn is_readable_under_block(&self, path: &str) -> bool {
        self.find_outside(path, |scope| !scope.is_repository())
            .is_none()
    }

    pub fn block_outside_read(&mut self, path: &str, level: Level) {
        if !self.is_readable_under_block(path) {
            let is_exempt = self.is_clients_own(path) || path.ends_with("/.claude/CLAUDE.md");
            let reason = format!("blockReadsOutsideWorkingDirectories applies to {path}");
            self.push(level, !is_exempt, None, reason);
        }
    }

    pub fn require_inside(&mut self, path: &str) {
        match &self.find_outside(path, |_| true) {
            None => self.certain(Level::Approved, format!("{path} is in a working directory")),
            Some(path) if self.is_clients_own(path) => {
                self.possible(
                    Level::Unapproved,
                    format!("the client may count {path} among its own files"),
                );
            }
            Some(path) => self.certain(
                Level::Unapproved,
                format!("{path} is outside the working directories"),
            ),
        }
    }

    pub fn require_editable(&mut self, path: &str) {
        match self.allow("Edit", path) {
            true => {}
            false if self.mode == Mode::AcceptEdits || self.is_clients_own(path) => {
                self.require_inside(path)
            }
            false if self.mode == Mode::Auto => {
                self.possible(Level::Unapproved, "in auto mode a model may judge the edit")
            }
            false => self.certain(Level::Unapproved, format!("no rule allows writing {path}")),
        }
    }

    /// Guards the files that configure git, shells, editors and the client itself.
    pub fn protect(&mut self, path: &str) {
        for path in self.place.spellings(path) {
            if is_protected(&path) {
                let reason = format!("{path} is a protected path, which no allow rule approves");
                self.push(Level::Protected, !self.is_clients_own(&path), None, reason);
            }
        }
    }

    /// Its plans, memory and scratch files, some of which it uses without asking.
    fn is_clients_own(&self, path: &str) -> bool {
        let own = below(&self.place.join(&self.place.home, ".claude"), path);
        own.is_some_and(|rest| rest.contains('/'))
            || path.starts_with("/tmp/claude")
            || path.contains("/.claude/agent-memory")
    }

    fn path_rules(&self, list: List, tool: &'a str, path: &str) -> Vec<Entry<'a>> {
        let mut matched: Vec<(Entry<'a>, bool, Vec<usize>)> = Vec::new();
        let user_folder = self.place.join(&self.place.home, ".claude");
        let added_directories = self.settings.directories.iter();
        let added_directories =
            Vec::from_iter(added_directories.map(|(_, it)| self.place.absolute(it)));
        for (entry, specifier) in self.rules(list, tool) {
            let pattern = PathPattern::new(specifier, list);
            let folder = match pattern.anchor {
                Anchor::Root => "/",
                Anchor::Home => &self.place.home,
                Anchor::Settings if entry.at.scope == Scope::User => &user_folder,
                Anchor::Settings | Anchor::Cwd => &self.place.cwd,
            };
            // A relative deny or ask rule also starts at each additional directory.
            let is_relative = pattern.anchor == Anchor::Cwd && list != List::Allow;
            let added = added_directories.iter().filter(|_| is_relative);
            let bases = std::iter::once(folder).chain(added.map(String::as_str));
            let mut depths_by_base =
                bases.filter_map(|base| Some(pattern.depths(below(base, path)?)));
            let depths = depths_by_base
                .find(|depths| !depths.is_empty())
                .unwrap_or_default();
            if depths.is_empty() {
                continue;
            }
            if !pattern.is_exemption {
                matched.push((entry, pattern.is_liftable(), depths));
                continue;
            }
            // As in git, it takes back only the very file or folder that it matches.
            matched.retain_mut(|(earlier, is_liftable, matched_at)| {
                if *is_liftable && earlier.at.scope == entry.at.scope {
                    matched_at.retain(|depth| !depths.contains(depth));
                }
                !matched_at.is_empty()
            });
        }
        matched.into_iter().map(|(entry, ..)| entry).collect()
    }
}

fn is_protected(path: &str) -> bool {
    let lower = path.to_lowercase().replace("/.claude/worktrees/", "/");
    let name = lower.rsplit('/').next().unwrap_or_default();
    let is_listed = lower
        .split('/')
        .any(|folder| PROTECTED_FOLDERS.contains(&folder))
        || lower.contains("/.config/git/")
        || PROTECTED_FILES.split_whitespace().any(|file| file == name);
    // On Windows these could be other spellings of a protected name.
    let is_short_name = lower
        .split('~')
        .skip(1)
        .any(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    is_listed || is_short_name || name.ends_with(['.', ' '])
}

const PROTECTED_FOLDERS: &[&str] = &[
    ".cargo",
    ".claude",
    ".devcontainer",
    ".git",
    ".husky",
    ".idea",
    ".mvn",
    ".vscode",
    ".yarn",
];

const PROTECTED_FILES: &str = "
    .bash_aliases .bash_login .bash_logout .bash_profile .bashrc .bazeliskrc .bazelrc .bazelversion
    .bunfig.toml .claude.json .devcontainer.json .envrc .gitconfig .gitmodules .lefthook.yaml
    .lefthook.yml .mcp.json .npmrc .pnp.cjs .pnp.loader.mjs .pnpmfile.cjs .pre-commit-config.yaml
    .profile .ripgreprc .yarnrc .yarnrc.yml .zlogin .zlogout .zprofile .zshenv .zshrc bunfig.toml
    gradle-wrapper.properties lefthook.yaml lefthook.yml maven-wrapper.properties pyrightconfig.json";
