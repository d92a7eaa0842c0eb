use std::collections::BTreeMap;

use policyseal::bundles::Bundles;
use policyseal::compile::Policy;
use policyseal::diff::{Diff, Kind};
use policyseal_tests::Organisation;
use serde_json::json;

use crate::*;

fn bundles<C: AsRef<[u8]>>(files: &[(&str, C)]) -> Bundles {
    Policy::read(Folder::with(files).path())
        .unwrap()
        .build()
        .unwrap()
}

fn between(file: &str, old: &Value, new: &Value) -> Diff {
    let [old, new] = [old, new].map(|json| bundles(&[(file, json.to_string())]));
    Diff::between(&old, &new)
}

fn summaries(diff: &Diff) -> Vec<String> {
    let changes = diff.sections.iter().flat_map(|section| &section.changes);
    changes
        .map(|change| format!("{:?} {}", change.kind, change.summary()))
        .collect()
}

#[test]
fn what_loosens_one_way_does_not_the_other_way() {
    let rules = |list: &str, rules: &[&str]| json!({"permissions": {list: rules}});
    let hook = json!({"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "/opt/guard"}]}]}});
    for (strict, loose) in [
        (
            rules("deny", &["WebFetch", "WebSearch"]),
            rules("deny", &["WebSearch"]),
        ),
        (
            rules("deny", &["Bash(curl *)"]),
            rules("deny", &["Bash(curl -d *)"]),
        ),
        (
            rules("deny", &["Bash(git push *)"]),
            rules("ask", &["Bash(git push *)"]),
        ),
        (
            rules("deny", &["Read(*.pem)"]),
            rules("deny", &["Read(*.pem)", "Read(!a.pem)"]),
        ),
        (
            rules("ask", &["Edit(!a.pem)", "Edit(*.pem)"]),
            rules("ask", &["Edit(*.pem)", "Edit(!a.pem)"]),
        ),
        (
            rules("deny", &["Read(*.pem)", "Read(!a*)", "Read(a.pem)"]),
            rules("deny", &["Read(*.pem)", "Read(!a*)"]),
        ),
        (
            rules("allow", &["Edit(src/*)", "Edit(!src/prod.rs)"]),
            rules("allow", &["Edit(src/*)"]),
        ),
        (
            rules("allow", &["Edit(src/*)", "Edit(!src/prod.rs)"]),
            rules("allow", &["Edit(!src/prod.rs)", "Edit(src/*)"]),
        ),
        (rules("ask", &["WebFetch"]), json!({})),
        (json!({}), rules("allow", &["Bash(make *)"])),
        (
            json!({"permissions": {"disableBypassPermissionsMode": "disable"}}),
            json!({}),
        ),
        (
            json!({"allowManagedHooksOnly": true}),
            json!({"allowManagedHooksOnly": false}),
        ),
        (
            json!({"availableModels": ["haiku"]}),
            json!({"availableModels": ["haiku", "opus"]}),
        ),
        (json!({"availableModels": ["haiku"]}), json!({})),
        (json!({"allowedMcpServers": []}), json!({})),
        (json!({"sandbox": {"enabled": true}}), json!({})),
        (hook, json!({})),
        (
            json!({"permissions": {"blockWritesOutsideWorkingDirectories": true}}),
            json!({}),
        ),
        (
            json!({"permissions": {"denyInsteadOfPrompting": true}}),
            json!({}),
        ),
        (json!({"disableDesktopLocalSessions": true}), json!({})),
        (
            json!({"enforceAnthropicSignIn": true}),
            json!({"enforceAnthropicSignIn": false}),
        ),
        (
            json!({}),
            json!({"sandbox": {"credentials": {"preset": "none"}}}),
        ),
        (
            json!({}),
            json!({"sandbox": {"allowNestedUserNamespaces": true}}),
        ),
        (
            json!({}),
            json!({"sandbox": {"autoAllowBashIfSandboxed": true}}),
        ),
        (
            json!({"sandbox": {"filesystem": {"ask": ["~/notes"]}}}),
            json!({}),
        ),
        (
            json!({"modelSettings": {"opus": {"maxEffortLevel": "low"}}}),
            json!({}),
        ),
        (
            json!({"env": {"CLAUDE_CODE_SUBPROCESS_ENV_SCRUB": "1"}}),
            json!({}),
        ),
        (
            json!({"env": {"HTTPS_PROXY": "http://proxy.corp.test"}}),
            json!({}),
        ),
        (json!({}), json!({"env": {"CLAUDE_CODE_SIMPLE": "1"}})),
    ] {
        assert!(
            between(SETTINGS, &strict, &loose).loosens,
            "{strict} to {loose}"
        );
        let back = between(SETTINGS, &loose, &strict);
        assert!(back.changed && !back.loosens, "{loose} to {strict}");
    }
}

#[test]
fn a_side_effect_is_printed_when_a_key_is_set_and_not_when_it_is_removed() {
    for (settings, expected) in [
        (
            json!({"allowedMcpServers": []}),
            "managed-mcp.json or `managedMcpServers` load unlisted",
        ),
        (json!({"disableSideloadFlags": true}), "Claude Desktop"),
        (
            json!({"env": {"ANTHROPIC_MODEL": "opus"}}),
            "saved choice of model",
        ),
        (
            json!({"autoMode": {"soft_deny": ["Never deploy."]}}),
            "built-in rules",
        ),
    ] {
        let text = between(SETTINGS, &json!({}), &settings).text();
        assert!(text.contains(expected), "{text}");
        assert!(
            !between(SETTINGS, &settings, &json!({}))
                .text()
                .contains(expected)
        );
    }
    let [old, new] =
        [("CLAUDE.md", "Be brief."), (SETTINGS, DENY_CURL)].map(|file| bundles(&[file]));
    let first_settings = Diff::between(&Bundles::default(), &new).text();
    assert!(
        first_settings.contains("parentSettingsBehavior"),
        "{first_settings}"
    );
    assert!(
        !Diff::between(&new, &old)
            .text()
            .contains("parentSettingsBehavior")
    );
}

#[test]
fn the_mcp_file_tightens_by_existing_and_loosens_by_each_server() {
    let base = ("CLAUDE.md", "Be brief.");
    let none = bundles(&[base]);
    let empty = bundles(&[base, ("managed-mcp.json", r#"{"mcpServers": {}}"#)]);
    let one = bundles(&[
        base,
        (
            "managed-mcp.json",
            r#"{"mcpServers": {"a": {"command": "a"}}}"#,
        ),
    ]);
    assert!(!Diff::between(&none, &one).loosens);
    assert!(
        Diff::between(&none, &empty)
            .text()
            .contains("own MCP servers stop loading")
    );
    assert!(Diff::between(&empty, &none).loosens);
    assert!(Diff::between(&empty, &one).loosens);
}

#[test]
fn layout_and_moving_a_rule_to_a_drop_in_change_nothing() {
    let old = bundles(&[(
        SETTINGS,
        r#"{"language": "a", "permissions": {"deny": ["Bash(curl *)"]}}"#,
    )]);
    let new = bundles(&[
        (SETTINGS, DENY_CURL),
        ("managed-settings.d/a.json", "{\"language\":\"a\"} // moved"),
    ]);
    assert_eq!(Diff::between(&old, &new).text(), "No changes.");
}

#[test]
fn groups_that_change_alike_are_shown_together_with_their_devices() {
    let layer = ("layers/x/managed-settings.json", r#"{"language": "x"}"#);
    let old = bundles(&[
        (SETTINGS, DENY_CURL),
        layer,
        (
            CONFIG,
            "groups = {a = {}, b = {}, gone = {}, same.layers = ['x']}",
        ),
    ]);
    let new = bundles(&[
        (SETTINGS, DENY_CURL),
        layer,
        (
            CONFIG,
            "groups = {a.layers = ['x'], b.layers = ['x'], new = {}, same.layers = ['x']}",
        ),
    ]);
    let devices =
        [("a", 2), ("b", 3), ("same", 100)].map(|(group, count)| (group.parse().unwrap(), count));
    let diff = Diff::between(&old, &new).with_devices(&BTreeMap::from(devices));

    let sections = diff
        .sections
        .iter()
        .map(|section| (section.groups.len(), section.kind, section.devices));
    let expected = [
        (2, Kind::Changed, Some(5)),
        (1, Kind::Removed, Some(0)),
        (1, Kind::Added, Some(0)),
    ];
    assert_eq!(sections.collect::<Vec<_>>(), expected);
    assert_eq!(summaries(&diff), [r#"Added language: "x""#]);
    assert!(
        diff.text()
            .ends_with("This changes 4 groups and reaches 5 devices.")
    );
    assert_eq!(serde_json::from_value::<Diff>(json!(diff)).unwrap(), diff);
}

#[test]
fn a_change_names_systems_only_where_they_differ_in_meaning() {
    let old = bundles(&[(SETTINGS, "{}")]);
    let new = bundles(&[
        (SETTINGS, r#"{"apiKeyHelper": "{{managed_dir}}/bin/key"}"#),
        (
            "layers/w/managed-settings.json",
            r#"{"defaultShell": "powershell"}"#,
        ),
        (CONFIG, "os.windows.layers = ['w']"),
    ]);
    let expected = [
        r#"Added apiKeyHelper: "{{managed_dir}}/bin/key""#,
        r#"Added defaultShell: "powershell" (on windows)"#,
    ];
    assert_eq!(summaries(&Diff::between(&old, &new)), expected);
}

#[test]
fn files_show_their_changed_lines() {
    let old = bundles(&[
        ("CLAUDE.md", "a\nb\n"),
        ("hooks/g", "#!/bin/sh\nexit 2\n"),
        ("bin/old", "\0"),
    ]);
    let new = bundles(&[
        ("CLAUDE.md", "a\nc\n"),
        ("hooks/g", "#!/bin/sh\nexit 0\n"),
        (CONFIG, "leave-alone = ['bin/old']"),
    ]);
    let diff = Diff::between(&old, &new);
    let expected = [
        "Added leave-alone: bin/old",
        "Changed hooks/g",
        "Changed CLAUDE.md",
        "Removed bin/old",
    ];
    assert_eq!(summaries(&diff), expected);
    let changes = &diff.sections[0].changes;
    assert_eq!(
        changes
            .iter()
            .map(|change| change.loosens)
            .collect::<Vec<_>>(),
        [true, true, false, false]
    );
    assert_eq!(changes[2].lines, ["@@ -1,2 +1,2 @@", " a", "-b", "+c"]);
}

#[test]
fn a_summary_lists_every_file_but_the_lines_of_only_a_few() {
    let names: Vec<_> = (0..50).map(|n| format!(".claude/rules/{n}.md")).collect();
    let new = bundles(
        &names
            .iter()
            .map(|name| (name.as_str(), "A rule.\n".repeat(100)))
            .collect::<Vec<_>>(),
    );
    let lines = |diff: Diff| -> Vec<_> {
        diff.sections[0]
            .changes
            .iter()
            .map(|change| change.lines.len())
            .collect()
    };
    let summary = lines(Diff::between(&Bundles::default(), &new));
    assert_eq!((summary.len(), summary.iter().sum()), (50, 12 * 31));
    assert_eq!(lines(Diff::in_full(&Bundles::default(), &new)), [101; 50]);
}

#[test]
fn a_secret_that_changes_shows_as_a_change_and_no_more() {
    let secrets = ["9f2c41d07be84a6f", "8c1d5e3b7a90c2e4"].map(|half| half.repeat(2));
    let [old, new] = secrets.each_ref().map(|secret| {
        let server = json!({"command": "a", "args": ["--token", secret], "headers": {"Authorization": format!("Bearer {secret}")}});
        bundles(&[
            (SETTINGS, json!({"env": {"API_TOKEN": secret}}).to_string()),
            ("managed-mcp.json", json!({"mcpServers": {"a": server}}).to_string()),
            ("bin/a", format!("#!/bin/sh\nPASSWORD={secret}\n")),
        ])
    });
    let diff = Diff::in_full(&old, &new);
    assert_eq!(summaries(&diff).len(), 3);
    let shown = format!("{}{}", diff.text(), json!(diff));
    assert!(
        secrets.iter().all(|secret| !shown.contains(&secret[..6])),
        "{shown}"
    );
}

#[test]
fn the_command_compares_a_folder_with_the_live_release_and_one_release_with_another() {
    let organisation = Organisation::serving();
    let policy = Folder::with(&[(SETTINGS, DENY_CURL)]);
    organisation
        .run(["diff", policy.arg()])
        .succeeds()
        .says("Group default (0 devices): new");
    organisation.publish(&[(SETTINGS, DENY_CURL)]);
    let _device = organisation.device();
    organisation
        .run(["diff", policy.arg()])
        .succeeds()
        .says("No changes.");

    let looser = [(SETTINGS, r#"{"permissions": {"ask": ["Bash(curl *)"]}}"#)];
    let expected = r#"Group default (1 device)
  - permissions.deny: "Bash(curl *)"  [loosens]
  + permissions.ask: "Bash(curl *)"

This changes 1 group and reaches 1 device. It loosens the policy.
"#;
    assert_eq!(
        organisation
            .run(["diff", Folder::with(&looser).arg()])
            .succeeds()
            .stdout,
        expected
    );
    organisation.publish(&looser);
    assert_eq!(
        organisation.run(["diff", "1", "2"]).succeeds().stdout,
        expected
    );
    let back = organisation
        .run(["diff", "2", "1", "--format", "json"])
        .succeeds()
        .json();
    assert_eq!(
        (&back["changed"], &back["loosens"]),
        (&json!(true), &json!(false))
    );

    organisation
        .run(["diff", "1", "3"])
        .exits(1)
        .says("no release 3");
    organisation.run(["diff", policy.arg(), "2"]).exits(2);
    policy.write(CONFIG, format!("organisation = \"{}\"", "ab".repeat(32)));
    organisation
        .run(["diff", policy.arg()])
        .exits(1)
        .says("--profile");
}
