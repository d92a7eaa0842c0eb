//! Instructions, skills, agents, commands, rules and output styles.

use policyseal_shared::clients::claude_code::INSTRUCTIONS;

use super::{Policy, rules, shapes};
use crate::checks::front_matter;
use crate::compile::{File, Finding, Severity};

/// Past this, the client itself warns that instructions are too long.
const INSTRUCTION_CHARS: usize = 40_000;

/// Collections of agents keep these beside them, and the client skips a file that names no agent.
const DOCUMENTATION_NAMES: [&str; 5] = [
    "AGENTS.md",
    "CHANGELOG.md",
    "CLAUDE.md",
    "CONTRIBUTING.md",
    "LICENSE.md",
];

pub fn check(file: &File, findings: &mut Vec<Finding>) {
    let parts: Vec<_> = file.path.relative().split('/').collect();
    // An imported file comes with its importer's path, and is only a piece of it.
    let own_path = file.path.relative().to_lowercase();
    let record = match parts.as_slice() {
        _ if !file.source.name.to_lowercase().ends_with(&own_path) => return,
        [.., name] if !name.ends_with(".md") || name.eq_ignore_ascii_case("README.md") => return,
        [".claude", "agents", .., name] if DOCUMENTATION_NAMES.contains(name) => return,
        [".claude", "skills", _, "SKILL.md"] | [".claude", "commands", ..] => "skill",
        [".claude", "agents", ..] => "agent",
        [".claude", "rules", ..] => "rule",
        [".claude", "output-styles", ..] => "output-style",
        _ => return,
    };
    let fields = match front_matter::read(&file.source) {
        Ok(fields) => fields,
        Err(finding) => return findings.push(*finding),
    };
    let before = findings.len();
    shapes::check_front_matter(&fields, record, findings);
    // A field's name alone would lift the finding in every file.
    for finding in findings.iter_mut().skip(before) {
        if only_withholds_access(finding, record) {
            finding.severity = Severity::Warning;
        }
        finding.at.clone_from(&file.source.name);
    }
    let name = &file.source.name;
    let is_described = ["description", "when_to_use", "disable-model-invocation"]
        .iter()
        .any(|key| fields.get(key).is_some());
    if parts.last() == Some(&"SKILL.md") && !is_described && findings.len() == before {
        let finding = Finding::warning(
            "no-description",
            &fields.origin,
            format!("{name} has no `description`."),
        )
        .effect("The model chooses the skill by its first paragraph alone.");
        findings
            .push(finding.fix("Say in the front matter what the skill does, and when to use it."));
    }
    if let Some(agent) = fields.get("name").filter(|_| record == "agent")
        && agent.as_str().is_some_and(|name| name.contains(':'))
    {
        let message =
            format!("The agent's `name` in {name} holds a colon, which only plugins may use.");
        let finding = Finding::error("invalid-value", &agent.origin, message);
        findings.push(
            finding
                .effect("The client does not load it.")
                .fix("Use lower-case letters and hyphens."),
        );
    }
}

/// Whether the file still loads and works, only without access that it meant to grant. Published
/// skills and agents often have such fields, for other clients or for optional MCP servers.
fn only_withholds_access(finding: &Finding, record: &str) -> bool {
    // The span of a field is its first line.
    let field = finding.span.text().split(':').next().unwrap_or_default();
    match (finding.code, record, field) {
        ("misspelt-key", "skill", "tools") => true,
        ("invalid-rule", "agent", "tools") | ("invalid-rule", "skill", "allowed-tools") => {
            !finding.at.contains('(') && rules::meant_tool(&finding.at).is_none()
        }
        _ => false,
    }
}

pub fn check_instructions(policy: &Policy, findings: &mut Vec<Finding>) {
    let path = format!("claude-code/{INSTRUCTIONS}");
    let layers = policy.bundle.layers.iter();
    let files: Vec<_> = layers
        .filter_map(|layer| layer.files.get(path.as_str()))
        .flatten()
        .collect();
    let key = policy.get("claudeMd");
    let inline = policy.text("claudeMd").unwrap_or_default();
    let texts = files.iter().map(|file| file.text()).chain([inline]);
    let length: usize = texts.map(|text| text.chars().count()).sum();
    let longest = files.iter().max_by_key(|file| file.text().len());
    if let Some(span) = longest
        .map(|file| file.source.whole())
        .or_else(|| Some(key?.origin.key()))
        && length > INSTRUCTION_CHARS
    {
        let message =
            format!("{INSTRUCTIONS} comes to {length} characters, more than {INSTRUCTION_CHARS}.");
        let finding = Finding::warning("long-instructions", &span, message)
            .effect("All of it is sent in every session, and the model follows long instructions less well.");
        findings
            .push(finding.fix("Move what is seldom needed to skills, or to rules with `paths`."));
    }
    let Some(key) = key.map(|key| key.origin.key()) else {
        return;
    };
    let is_import =
        |line: &&str| line.starts_with('@') && line.ends_with(".md") && !line.contains(' ');
    if let Some(import) = inline.lines().map(str::trim).find(is_import) {
        let finding = Finding::error(
            "unexpanded-import",
            &key,
            format!("`claudeMd` imports {import}."),
        )
        .effect("The client never expands an import in this key.");
        findings.push(
            finding
                .fix(format!("Move the text to {INSTRUCTIONS}."))
                .at("claudeMd"),
        );
    } else if !files.is_empty() && !inline.is_empty() {
        let message = format!("Instructions are both in `claudeMd` and in {INSTRUCTIONS}.");
        let finding = Finding::warning("duplicate-instructions", &key, message)
            .effect("The client sends both, the file first.");
        findings.push(
            finding
                .fix(format!("Keep them all in {INSTRUCTIONS}."))
                .at("claudeMd"),
        );
    }
}
