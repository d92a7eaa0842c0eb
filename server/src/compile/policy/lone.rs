//! One file, checked without the folder around it.

use std::collections::BTreeMap;
use std::path::{self, Path};

use policyseal_shared::clients::claude_code::{INSTRUCTIONS, MCP_SERVERS, SETTINGS};
use policyseal_shared::{BundlePath, Os, refuse};
use serde::de::IgnoredAny;

use super::Policy;
use crate::compile::clients::{self, Dialect, Place};
use crate::compile::file::read_text;
use crate::compile::folder::{Entry, Folder};
use crate::compile::inventory::{Inventory, Item};
use crate::compile::{File, Finding, config, json};

impl Policy {
    /// Reads one file as a whole policy.
    pub fn read_file(path: &Path) -> anyhow::Result<Self> {
        let Some(metadata) = path.metadata().ok().filter(|file| file.is_file()) else {
            refuse!(
                "there is no file or folder {}; name a policy folder or a settings file",
                path.display()
            );
        };
        let parent = path
            .parent()
            .filter(|parent| !parent.as_os_str().is_empty());
        let parent = parent.unwrap_or(Path::new("."));
        let name = path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        if name.eq_ignore_ascii_case(config::NAME) {
            return Self::read(parent);
        }
        let folder = Folder::open(parent)?;
        let entry = Entry {
            name,
            length: metadata.len(),
        };
        let whole = path::absolute(path)?.to_string_lossy().replace('\\', "/");
        let placed = match other_clients(&entry.name, &whole) {
            Some(placed) => Some(placed),
            None => likely_path(&folder, &entry, &whole)?
                .map(|path| (clients::PRIMARY, clients::PRIMARY.place(path))),
        };
        let Some((dialect, Place::Shipped(relative, role))) = placed else {
            refuse!(
                "{} is neither JSON nor Markdown, nor named like a client's TOML; check the policy folder that holds it",
                path.display()
            );
        };
        let path = BundlePath::new(dialect.client(), &relative)?;
        let inventory = Inventory {
            layers: BTreeMap::from([(String::new(), vec![Item { entry, path, role }])]),
            ..Inventory::default()
        };
        let mut policy = Self::from_inventory(parent, &folder, inventory, Vec::new())?;
        policy.base.is_lone_file = true;
        let files = policy.base.files.values().flatten();
        policy.findings.extend(files.filter_map(needs_compiling));
        Ok(policy)
    }
}

/// The place of a file that lies in another client's folder, or that only that client has.
fn other_clients(name: &str, whole: &str) -> Option<(&'static dyn Dialect, Place)> {
    let by_folder = clients::ALL.iter().skip(1).find_map(|&dialect| {
        let client = dialect.client();
        let managed = Os::ALL.map(|os| client.managed_dir(os).replace('\\', "/"));
        let own = ["/", "/."].map(|start| format!("{start}{}", client.name()));
        let (_, relative) = own
            .iter()
            .chain(&managed)
            .find_map(|folder| whole.rsplit_once(&format!("{folder}/")))?;
        Some((dialect, dialect.place(relative)))
            .filter(|(_, place)| matches!(place, Place::Shipped(..)))
    });
    by_folder.or_else(|| clients::reading(name).map(|dialect| (dialect, dialect.place(name))))
}

/// Where in a policy folder the file would lie, going by where it is and what it is called.
fn likely_path<'a>(
    folder: &Folder,
    entry: &Entry,
    whole: &'a str,
) -> anyhow::Result<Option<&'a str>> {
    let name = entry.name.to_ascii_lowercase();
    let in_content = whole.rfind("/.claude/").and_then(|at| whole.get(at + 1..));
    Ok(Some(match in_content {
        _ if name.contains("managed-mcp") || name.trim_start_matches('.') == "mcp.json" => {
            MCP_SERVERS
        }
        _ if name.contains(".json")
            && (name.contains("settings") || whole.contains("settings.d/")) =>
        {
            SETTINGS
        }
        _ if name.contains(".json") => {
            let source = read_text(folder, entry, &mut Vec::new())?;
            let document = source.and_then(|source| json::parse(&source, &mut Vec::new()));
            let keys = document
                .iter()
                .flat_map(|document| document.members().map(|(key, _)| key));
            match keys
                .filter(|key| !key.starts_with(['$', '_']))
                .eq(["mcpServers"])
            {
                true => MCP_SERVERS,
                false => SETTINGS,
            }
        }
        Some(relative) if relative.matches('/').count() > 1 => relative,
        _ if name == "skill.md" => ".claude/skills/skill/SKILL.md",
        _ if name.ends_with(".md") => INSTRUCTIONS,
        _ => return Ok(None),
    }))
}

/// A file that is checked alone may be installed as it is.
fn needs_compiling(file: &File) -> Option<Finding> {
    file.document_tree().filter(|_| !file.path.is_toml())?;
    serde_json::from_str::<IgnoredAny>(&file.source.text).err()?;
    let message = format!("{} has comments or trailing commas.", file.source.name);
    let finding = Finding::warning("lenient-json", &file.source.whole(), message)
        .effect("policyseal strips them, but a client given this very file refuses to start.");
    Some(finding.fix("Install what `policyseal build` makes of it."))
}
