//! Files that the author expects on devices, and that no bundle contains.

use serde_json::json;

use crate::*;

#[track_caller]
fn assert_unshipped(files: &[(&str, &str)], severity: &str, at: &str) {
    let found = finding(&Folder::with(files), "unshipped-file");
    assert_eq!(
        (&found["severity"], &found["at"]),
        (&json!(severity), &json!(at)),
        "{found}"
    );
}

#[test]
fn a_reference_to_a_file_that_is_not_shipped_is_an_error() {
    for path in [
        "{{managed_dir}}/catalog",
        "{{managed_dir}}/catalog/",
        "/etc/claude-code/catalog",
    ] {
        let source = json!({"source": "directory", "path": path});
        let settings = json!({"extraKnownMarketplaces": {"corp": {"source": source}}});
        let files = [
            (SETTINGS, &*settings.to_string()),
            ("catalog/lint/a.js", ""),
        ];
        assert_unshipped(&files, "error", "catalog");
    }
    let certificate = ("certs/ca.crt", "certificate");
    let settings = (
        SETTINGS,
        r#"{"env": {"NODE_EXTRA_CA_CERTS": "{{managed_dir}}/certs/ca.crt"}}"#,
    );
    for referrer in [
        settings,
        ("CLAUDE.md", "Trust {{managed_dir}}/certs/ca.crt."),
        (
            "hooks/a.sh",
            "#!/bin/sh\ncat {{managed_dir}}/certs/ca.crt\n",
        ),
    ] {
        assert_unshipped(&[referrer, certificate], "error", "certs/ca.crt");
    }

    assert_unshipped(&[settings], "warning", "certs/ca.crt");
    assert_clean(&Folder::with(&[
        settings,
        (CONFIG, "leave-alone = ['certs/ca.crt']"),
    ]));
}

#[test]
fn a_plugin_or_a_marketplace_is_an_error() {
    for (path, at) in [
        ("plugins/lint/.claude-plugin/plugin.json", "plugins"),
        ("plugins/lint/skills/lint/SKILL.md", "plugins"),
        ("marketplace/.claude-plugin/marketplace.json", "marketplace"),
        (".claude-plugin/marketplace.json", ".claude-plugin"),
        (".claude/plugins/lint/hooks/hooks.json", ".claude/plugins"),
    ] {
        assert_unshipped(&[(SETTINGS, DENY_CURL), (path, "{}")], "error", at);
    }
}

#[test]
fn plugin_manifests_among_agents_get_one_warning_and_the_agents_ship() {
    let agent = "---\nname: review\ndescription: Reviews code.\n---\nReview it.\n";
    let files = [
        (".claude/agents/quality/review.md", agent),
        (".claude/agents/quality/.claude-plugin/plugin.json", "{}"),
        (".claude/agents/data/.claude-plugin/plugin.json", "{}"),
    ];
    assert_unshipped(&files, "warning", ".claude/agents");
    let shipped = built(&Folder::with(&files), "default", "linux").files("claude-code");
    assert_eq!(
        Vec::from_iter(shipped.keys()),
        [".claude/agents/quality/review.md"]
    );
}
