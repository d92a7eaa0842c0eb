//! The policy folder on disk. Nothing outside it is ever read.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;

use anyhow::Context;
use policyseal_shared::{clients, refuse};
use walkdir::{DirEntry, WalkDir};

use super::{Finding, Span};

/// Links to folders can make a small tree look endless.
const MOST_ENTRIES: usize = 1_000_000;

/// Lies beside the clients' folders that `build` wrote, and lists their files.
pub const BUILD_RECORD: &str = ".policyseal-build.json";

pub struct Folder {
    root: PathBuf,
    /// The bytes that imports have brought in so far. One file can count many times.
    pub imported: AtomicU64,
}

pub struct Entry {
    /// Its path from the folder, with `/` between the components.
    pub name: String,
    pub length: u64,
}

impl Folder {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let shown = path.display();
        if !path.is_dir() {
            refuse!("{shown} is not a folder; `policyseal new DIR` starts a policy folder");
        }
        let root = fs::canonicalize(path).with_context(|| format!("cannot open {shown}"))?;
        let imported = AtomicU64::new(0);
        Ok(Self { root, imported })
    }

    /// Every file but the litter of editors and systems, in the order of their names' bytes.
    pub fn list(&self, findings: &mut Vec<Finding>) -> anyhow::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        let mut walk = WalkDir::new(&self.root)
            .min_depth(1)
            .follow_links(true)
            .into_iter();
        for _ in 0..MOST_ENTRIES {
            let entry = match walk.next() {
                Some(Ok(entry)) => entry,
                Some(Err(error)) => {
                    findings.extend(self.broken_link(error)?);
                    continue;
                }
                None => {
                    entries.sort_unstable_by(|a: &Entry, b| a.name.cmp(&b.name));
                    return Ok(entries);
                }
            };
            let is_folder = entry.file_type().is_dir();
            let is_wanted =
                !is_litter(entry.path()) && !self.is_tools_folder(&entry) && !is_built(&entry);
            let fault = is_wanted.then(|| self.fault(&entry)).flatten();
            if is_wanted && fault.is_none() && !is_folder {
                let (name, length) = (self.name_of(entry.path()), entry.metadata()?.len());
                entries.push(Entry { name, length });
            } else if is_folder && (!is_wanted || fault.is_some()) {
                walk.skip_current_dir();
            }
            findings.extend(fault);
        }
        let root = self.root.display();
        refuse!("{root} holds more than the limit of 1,000,000 files; is it the policy folder?")
    }

    /// The regular file of this name, if it lies within the folder.
    pub fn find(&self, name: &str) -> Option<Entry> {
        let path = self.root.join(name);
        let metadata = fs::metadata(&path).ok().filter(fs::Metadata::is_file)?;
        let (name, length) = (name.to_owned(), metadata.len());
        self.holds(&path).then_some(Entry { name, length })
    }

    /// Equal for two names that symlinks make one file.
    pub fn identity(&self, name: &str) -> Option<PathBuf> {
        fs::canonicalize(self.root.join(name)).ok()
    }

    pub fn read(&self, name: &str) -> anyhow::Result<Vec<u8>> {
        let path = self.root.join(name);
        fs::read(&path).with_context(|| format!("cannot read {}", path.display()))
    }

    fn fault(&self, entry: &DirEntry) -> Option<Finding> {
        let kind = entry.file_type();
        let (code, problem, fix) = if entry.path_is_symlink() && !self.holds(entry.path()) {
            let fix = "Copy what it points to into the folder, where it can be reviewed.";
            (
                "symlink",
                "is a symlink that leads out of the policy folder",
                fix,
            )
        } else if !kind.is_file() && !kind.is_dir() {
            ("bad-path", "is not a regular file", "Remove it.")
        } else if entry.file_name().to_str().is_none() {
            ("bad-path", "has a name that is not Unicode", "Rename it.")
        } else {
            return None;
        };
        let name = self.name_of(entry.path());
        Some(Finding::fatal(code, &Span::of_file(&name), format!("{name} {problem}.")).fix(fix))
    }

    fn broken_link(&self, error: walkdir::Error) -> anyhow::Result<Option<Finding>> {
        let Some(link) = error.path().filter(|path| path.is_symlink()) else {
            return Err(error).context("cannot list the policy folder");
        };
        let name = self.name_of(link);
        let message = format!("{name} is a symlink that leads nowhere, or in a circle.");
        let finding = Finding::fatal("symlink", &Span::of_file(&name), message);
        Ok((!is_litter(link)).then(|| finding.fix("Repair it, or remove it.")))
    }

    /// Git's own folder is not part of the policy, and may hold a credential.
    fn holds(&self, path: &Path) -> bool {
        let Ok(real) = fs::canonicalize(path) else {
            return false;
        };
        let within = real.strip_prefix(&self.root);
        within.is_ok_and(|within| !within.iter().any(|name| name.eq_ignore_ascii_case(".git")))
    }

    /// Such as `.github` and `.venv`, beside the policy.
    fn is_tools_folder(&self, entry: &DirEntry) -> bool {
        let name = entry.file_name().to_string_lossy().to_ascii_lowercase();
        let is_clients = matches!(&*name, ".claude" | ".claude-plugin");
        let is_tools = name == "node_modules" || name.starts_with('.') && !is_clients;
        entry.depth() == 1 && entry.file_type().is_dir() && is_tools
    }

    fn name_of(&self, path: &Path) -> String {
        let within = path.strip_prefix(&self.root).unwrap_or(path);
        let parts: Vec<_> = within.iter().map(|part| part.to_string_lossy()).collect();
        parts.join("/")
    }
}

/// Whether this is a client's folder from a `build` whose `--out` was inside the policy folder.
fn is_built(entry: &DirEntry) -> bool {
    let path = entry.path();
    let is_source = |parent: &std::ffi::OsStr| parent.eq_ignore_ascii_case("clients");
    clients::ALL.iter().any(|it| entry.file_name() == it.name())
        && !path
            .parent()
            .and_then(Path::file_name)
            .is_some_and(is_source)
        && path.with_file_name(BUILD_RECORD).is_file()
}

fn is_litter(path: &Path) -> bool {
    const NAMES: [&str; 14] = [
        ".ds_store",
        ".git",
        ".gitattributes",
        ".gitignore",
        ".gitkeep",
        ".hg",
        ".idea",
        ".keep",
        ".svn",
        "__macosx",
        "__pycache__",
        "desktop.ini",
        "icon\r",
        "thumbs.db",
    ];
    const STARTS: [&str; 4] = ["._", ".#", ".~lock.", "~$"];
    const ENDS: [&str; 11] = [
        "~",
        "#",
        ".bak",
        ".old",
        ".orig",
        ".rej",
        ".save",
        ".swo",
        ".swp",
        ".tmp",
        ":zone.identifier",
    ];
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let name = name.to_ascii_lowercase();
    NAMES.contains(&name.as_str())
        || STARTS.iter().any(|start| name.starts_with(start))
        // A folder may well be called "c#".
        || ENDS.iter().any(|end| name.ends_with(end)) && !path.is_dir()
}
