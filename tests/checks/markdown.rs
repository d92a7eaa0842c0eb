use serde_json::json;

use crate::{SETTINGS, assert_each, assert_folder, findings};

const SKILL: &str = ".claude/skills/review/SKILL.md";
const AGENT: &str = ".claude/agents/reviewer.md";
const COMMAND: &str = ".claude/commands/ship.md";
const RULE: &str = ".claude/rules/style.md";

#[track_caller]
fn assert_file(path: &str, text: &str, expected: &str) {
    assert_folder(&[("CLAUDE.md", "Be careful.\n"), (path, text)], expected);
}

#[test]
fn front_matter_that_the_client_cannot_read_is_an_error() {
    let deep = format!("---\nmetadata:\n  a: {}\n---\n", "[".repeat(100_000));
    for text in [
        "---\ndescription: Review.\nText.\n",
        "\n---\ndescription: Review.\n---\n",
        "---\npaths:\n  - **/*.ts\n---\n",
        "---\ndescription: \"Review.\n---\n",
        &deep,
    ] {
        assert_file(SKILL, text, "error front-matter");
    }
}

#[test]
fn front_matter_that_the_client_forgives_is_clean() {
    let text = "---\ndescription: Use when: asked\nargument-hint: [file] [mode]\nuser-invocable: no\nauthor: IT\n\
        allowed-tools: Read, Grep Bash(git diff *)\n---\nReview.\n";
    assert_file(SKILL, text, "");
    let tabbed = "---\ndescription: New.\nmetadata:\n\tteam: platform\n---\n";
    assert_file(SKILL, tabbed, "");
    assert_file(RULE, "---\npaths: **/*.ts\n---\nUse tabs.\n", "");
    assert_file(COMMAND, "Ship it.\n\n---\n\nThen say so.\n", "");
}

#[test]
fn fields_are_held_against_their_kind_of_file() {
    for (path, fields, expected) in [
        (AGENT, "name: reviewer", "error missing-key"),
        (
            AGENT,
            "name: corp:reviewer\ndescription: Reviews.",
            "error invalid-value",
        ),
        (
            AGENT,
            "name: reviewer\ndescription: Reviews.\nallowed-tools: Read",
            "error misspelt-key",
        ),
        (
            AGENT,
            "name: reviewer\ndescription: Reviews.\ntools: [Read, Gerp]",
            "error unknown-tool",
        ),
        (COMMAND, "allowed_tools: Read", "error misspelt-key"),
        (
            COMMAND,
            "disable-model-invocation: maybe",
            "error wrong-type",
        ),
        (COMMAND, "model: opus\nmodel: haiku", "error duplicate-key"),
        (RULE, "globs: \"*.ts\"", "error misspelt-key"),
        (SKILL, "name: review", "warning no-description"),
    ] {
        assert_file(path, &format!("---\n{fields}\n---\nText.\n"), expected);
    }
}

#[test]
fn a_finding_points_at_the_line_of_its_field() {
    let found = findings(&[
        ("CLAUDE.md", "Hello.\n"),
        (SKILL, "---\ndescription: Résumé.\neffort: huge\n---\n"),
    ]);
    assert_eq!(found[0]["line"], 3);
}

#[test]
fn instructions_are_checked_for_length_and_for_a_second_copy() {
    assert_folder(
        &[("CLAUDE.md", &"Be careful.\n".repeat(4000))],
        "warning long-instructions",
    );
    assert_file(
        SETTINGS,
        "{\"claudeMd\": \"Be careful.\"}",
        "warning duplicate-instructions",
    );
    assert_each(
        "error unexpanded-import",
        [json!({"claudeMd": "Rules:\n@standards/security.md"})],
    );
}

#[test]
fn a_field_that_only_withholds_access_is_a_warning() {
    let create_text =
        |field: &str| format!("---\nname: a\ndescription: Reviews.\n{field}\n---\nText.\n");
    assert_file(
        SKILL,
        &create_text("tools: Read, Grep"),
        "warning misspelt-key",
    );
    assert_file(
        AGENT,
        &create_text("tools: Read, browser-mcp"),
        "warning invalid-rule",
    );
    assert_file(
        AGENT,
        &create_text("tools: Read, grep"),
        "error invalid-rule",
    );
    assert_file(
        AGENT,
        &create_text("disallowedTools: browser-mcp"),
        "error invalid-rule",
    );
    assert_file(".claude/agents/CONTRIBUTING.md", "Write tests.\n", "");
}

#[test]
fn pasted_front_matter_gets_a_message_that_names_the_cause() {
    for (text, cause) in [
        (
            "```markdown\n---\ndescription: Reviews.\n---\nText.\n```\n",
            "code fence",
        ),
        (
            "---\nname: a\ndescription:\u{a0}Reviews.\n---\nText.\n",
            "no-break space",
        ),
    ] {
        let found = findings(&[(SKILL, text)]);
        assert!(
            found[0]["message"].as_str().unwrap().contains(cause),
            "{found:?}"
        );
    }
}
