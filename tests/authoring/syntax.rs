//! Messages for files that do not parse.

use crate::*;

#[track_caller]
fn assert_check_says(name: &str, text: &str, expected: &str) {
    let policy = Folder::with(&[("CLAUDE.md", "Be brief."), (name, text)]);
    policyseal(&["check", policy.arg()]).exits(1).says(expected);
}

#[test]
fn a_pasted_character_or_code_fence_is_named() {
    let codex = "clients/codex/requirements.toml";
    for (name, text, expected) in [
        (CONFIG, "leave-alone\u{a0}= []", "no-break space"),
        (CONFIG, "organisation =\u{a0}\"a\"", "no-break space"),
        (CONFIG, "[groups.a]\n\u{202f}layers = []", "no-break space"),
        (CONFIG, "\n\u{200b}leave-alone = []", "invisible character"),
        (CONFIG, "organisation = “a”", "curly quote"),
        (CONFIG, "```toml\nleave-alone = []\n```\n", "code fence"),
        (codex, "~~~\na = 1\n~~~\n", "code fence"),
        (SETTINGS, "```json\n{}\n```\n", "code fence"),
        (
            SETTINGS,
            "Here is the file:\n\n```json\n{}\n```\n",
            "code fence",
        ),
        (SETTINGS, "{}\n```\n", "code fence"),
        (SETTINGS, "{\n\"model\": \"opus”\n}", "curly quote"),
        // The character is inside a string, so it is not the cause.
        (
            SETTINGS,
            "{\"claudeMd\": \"a\u{a0}“b”\" \"model\": 1}",
            "missing comma",
        ),
    ] {
        assert_check_says(name, text, expected);
    }
}

#[test]
fn an_unknown_key_in_the_configuration_gets_advice_about_that_key() {
    for (text, expected) in [
        ("[groups.a]\nlayer = ['a']", "Did you mean `layers`?"),
        ("organization = 'a'", "Did you mean `organisation`?"),
        (
            "[groups.a]\nreplace = ['model']",
            "Move `replace` to the table [layers.NAME].",
        ),
        (
            "[groups.a]\nleave-alone = []",
            "above the first table header",
        ),
        ("[groups.a]\ndescription = 'Staff'", "Delete `description`"),
        ("[[exceptions]]\ncode = 'a'\nat = 'b'", "Add `reason`"),
    ] {
        assert_check_says(CONFIG, text, expected);
    }
}
