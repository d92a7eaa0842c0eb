//! Which files Claude Code loads, and which only look as if it would.

use std::collections::BTreeMap;

use policyseal_shared::BundlePath;
use policyseal_shared::clients::claude_code::{
    DROP_INS, INSTRUCTIONS, MCP_SERVERS, SETTINGS, merge,
};

use crate::checks::spelling::nearest;
use crate::compile::clients::{Place, Role};
use crate::compile::{Finding, Span};

const CONTENT_FOLDERS: [&str; 5] = ["agents", "commands", "output-styles", "rules", "skills"];
const PLUGIN_METADATA: &str = ".claude-plugin";
const SKILL: &str = "SKILL.md";
/// What people write instructions and settings in.
const AUTHORED: [&str; 14] = [
    "doc", "docx", "json", "json5", "jsonc", "markdown", "mdc", "mdx", "rst", "rtf", "toml", "txt",
    "yaml", "yml",
];

pub fn place(relative: &str) -> Place {
    // The names that the client fixes are recognised in any letter case.
    let lower = relative.to_ascii_lowercase();
    let parts: Vec<_> = lower.split('/').collect();
    let below = |depth: usize| relative.splitn(depth + 1, '/').last().unwrap_or_default();
    match parts[..] {
        [SETTINGS] => Place::Shipped(SETTINGS.into(), Role::Document),
        [MCP_SERVERS] => Place::Shipped(MCP_SERVERS.into(), Role::Document),
        ["claude.md"] => Place::Shipped(INSTRUCTIONS.into(), Role::Instructions),
        [DROP_INS, name] if merge::is_drop_in(name) => {
            Place::Shipped(SETTINGS.into(), Role::Document)
        }
        [top @ ("hooks" | "bin"), _, ..] => {
            Place::Shipped(format!("{top}/{}", below(1)), Role::Program)
        }
        [".claude", "skills", PLUGIN_METADATA, _] => place_plugin(relative, 2, true),
        [".claude", "skills", _, "skill.md"] => {
            let skill = below(2).split('/').next().unwrap_or_default();
            Place::Shipped(format!(".claude/skills/{skill}/{SKILL}"), Role::Other)
        }
        [".claude", "skills", _, _, ..] => {
            Place::Shipped(format!(".claude/skills/{}", below(2)), Role::Other)
        }
        [".claude", kind, .., PLUGIN_METADATA, _] if CONTENT_FOLDERS.contains(&kind) => {
            place_plugin(relative, 2, true)
        }
        [".claude", kind, .., name] if kind != "skills" && CONTENT_FOLDERS.contains(&kind) => {
            content(relative, kind, below(2), name)
        }
        [.., name] if name.starts_with("readme") => Place::Ignored,
        _ => stray(relative, &parts),
    }
}

pub fn check(files: &[(&BundlePath, &str)], findings: &mut Vec<Finding>) {
    let mut skills = BTreeMap::new();
    for (path, source) in files {
        let in_skills = path.relative().strip_prefix(".claude/skills/");
        if let Some((skill, rest)) = in_skills.and_then(|rest| rest.split_once('/')) {
            let (_, is_whole) = skills.entry(skill).or_insert((source, false));
            *is_whole |= rest == SKILL;
        }
    }
    for (skill, (source, _)) in skills.into_iter().filter(|(_, (_, is_whole))| !is_whole) {
        let message = format!("The skill folder `{skill}` has no {SKILL}.");
        let finding = Finding::error("misplaced-file", &Span::of_file(source), message)
            .effect("The client loads no skill from it.")
            .fix(format!(
                "Name its main file .claude/skills/{skill}/{SKILL}."
            ));
        findings.push(finding.at(format!(".claude/skills/{skill}")));
    }
}

/// The first `depth` components of `relative` name the directory to report.
fn place_plugin(relative: &str, depth: usize, is_content: bool) -> Place {
    let root = Vec::from_iter(relative.split('/').take(depth)).join("/");
    Place::Plugin { root, is_content }
}

/// A file below one of the folders from which the client loads Markdown.
fn content(relative: &str, kind: &str, below: &str, name: &str) -> Place {
    let role = match kind {
        "rules" => Role::Rule,
        _ => Role::Other,
    };
    let stem = below.rsplit_once('.').map_or(below, |(stem, _)| stem);
    match extension(name) {
        "md" => Place::Shipped(format!(".claude/{kind}/{stem}.md"), role),
        other if other.is_empty() || AUTHORED.contains(&other) => Place::Misplaced {
            culprit: relative.into(),
            fix: format!(
                "Save it as Markdown, with a name that ends in .md: .claude/{kind}/ loads nothing else."
            ),
        },
        _ => Place::Shipped(format!(".claude/{kind}/{below}"), Role::Other),
    }
}

/// A file in no place that the client reads, by the lower-case components of its path.
fn stray(relative: &str, parts: &[&str]) -> Place {
    let misplaced = |depth: usize, fix: String| {
        let culprit: Vec<_> = relative.split('/').take(depth).collect();
        let culprit = culprit.join("/");
        Place::Misplaced { culprit, fix }
    };
    let move_to = |depth, place: &str| misplaced(depth, format!("Move it to {place}."));
    let content_folder = |name: &str| nearest(name, CONTENT_FOLDERS);
    match *parts {
        [DROP_INS, .., name] if !name.starts_with('.') && AUTHORED.contains(&extension(name)) => {
            let fix =
                format!("Drop-ins lie directly in {DROP_INS}/, with names that end in .json.");
            misplaced(parts.len(), fix)
        }
        [DROP_INS | "hooks", ..] => Place::Ignored,
        [".claude", "skills", _] => move_to(3, ".claude/skills/NAME/SKILL.md"),
        // The client writes this for whoever works in the folder.
        [".claude", "settings.local.json"] => Place::Ignored,
        [".claude", top @ ("hooks" | "bin"), _, ..] => move_to(2, &format!("{top}/")),
        [".claude", "plugins", _, ..] => place_plugin(relative, 2, false),
        [".claude", folder, _, ..] => match content_folder(folder) {
            Some(kind) => move_to(2, &format!(".claude/{kind}/")),
            None => Place::Ignored,
        },
        ["claude" | "_claude", _, ..] => move_to(1, ".claude/"),
        ["skill.md"] => move_to(1, ".claude/skills/NAME/SKILL.md"),
        [name] | [".claude", name] => match meant(name) {
            Some(meant) => move_to(parts.len(), &format!("{meant}, at the top of the layer")),
            None => Place::Ignored,
        },
        ["docs" | "examples" | "tests", ..] => Place::Ignored,
        // A plugin needs no manifest, so the conventional directory counts without one.
        ["plugins", _, _, ..] | [.., PLUGIN_METADATA, _] => place_plugin(relative, 1, false),
        [top, .., name] => match (content_folder(top), nearest(top, [DROP_INS, "hooks"])) {
            (Some(kind), _) => move_to(1, &format!(".claude/{kind}/")),
            (_, Some(folder)) => move_to(1, &format!("{folder}/")),
            _ if top.ends_with(".d") && extension(name) == "json" => {
                move_to(1, &format!("{DROP_INS}/"))
            }
            _ if name == "skill.md" && parts.len() == 2 => move_to(1, ".claude/skills/"),
            _ if matches!(name, SETTINGS | MCP_SERVERS | "claude.md") => move_to(
                parts.len(),
                "the top of the policy folder, or of layers/NAME/",
            ),
            _ => Place::Ignored,
        },
        [] => Place::Ignored,
    }
}

/// The file that one of this name was probably meant to be.
fn meant(name: &str) -> Option<&'static str> {
    let (stem, extensions) = name.trim_start_matches('.').split_once('.')?;
    let is_authored = |extension| extension == "md" || AUTHORED.contains(&extension);
    if !extensions.split('.').all(is_authored) && extensions != "local.md" {
        return None;
    }
    let is_json = extensions.starts_with("json");
    // A second download is saved as "managed-settings (1).json".
    let stem = stem.split(" (").next().unwrap_or(stem);
    match nearest(
        stem,
        [
            "managed-settings",
            "managed-mcp",
            "settings",
            "mcp",
            "claude",
            "agents",
        ],
    )? {
        "managed-settings" if extensions != "md" => Some(SETTINGS),
        "managed-mcp" if extensions != "md" => Some(MCP_SERVERS),
        "settings" if is_json => Some(SETTINGS),
        "mcp" if is_json => Some(MCP_SERVERS),
        "claude" | "agents" if !is_json => Some(INSTRUCTIONS),
        _ => None,
    }
}

fn extension(name: &str) -> &str {
    name.rsplit_once('.').map_or("", |(_, extension)| extension)
}
