use policyseal_tests::{Folder, Organisation, Program};
use serde_json::{Value, json};

use crate::{FREECODE, GEMINI, GEMINI_RULES, POLICY, PW_CODE, REQUIREMENTS};

const GROUP: (&str, &str) = ("policyseal.toml", "[groups.team]\nlayers = ['team']");

#[track_caller]
fn build<C: AsRef<[u8]>>(files: &[(&str, C)], options: &[&str]) -> Folder {
    let (policy, out) = (Folder::with(files), Folder::empty());
    let build = Program::policyseal().args(["build", policy.arg(), "--out", out.arg()]);
    build.args(options).run().succeeds();
    out
}

#[track_caller]
fn document(out: &Folder, path: &str) -> Value {
    match path.ends_with(".toml") {
        true => toml::from_str(&out.read(path)).unwrap(),
        false => serde_json::from_str(&out.read(path)).unwrap(),
    }
}

/// What a group gets from a file of the base and the same file of its layer.
#[track_caller]
fn merged(file: &str, base: &str, layer: &str) -> Value {
    let files = [(file, base), (&format!("layers/team/{file}"), layer), GROUP];
    document(
        &build(&files, &["--group", "team"]),
        file.strip_prefix("clients/").unwrap(),
    )
}

fn forbid(word: &str) -> String {
    format!("[[rules.prefix_rules]]\npattern = [{{ token = '{word}' }}]\ndecision = 'forbidden'\n")
}

#[test]
fn each_file_keeps_its_meaning_and_nothing_is_translated() {
    let out = build(POLICY, &["--os", "linux"]);
    let written = POLICY
        .iter()
        .map(|(path, _)| path.strip_prefix("clients/").unwrap());
    let mut written: Vec<_> = written.collect();
    written.sort_unstable();
    let built = out.files("");
    assert_eq!(
        Vec::from_iter(built.keys().filter(|path| !path.starts_with('.'))),
        written
    );
    for (path, text) in POLICY.iter().filter(|(path, _)| path.ends_with(".toml")) {
        let source: Value = toml::from_str(text).unwrap();
        assert_eq!(
            document(&out, path.strip_prefix("clients/").unwrap()),
            source
        );
    }
}

#[test]
fn layers_merge_by_each_clients_own_rules() {
    let base = format!(
        "allowed_sandbox_modes = ['read-only', 'workspace-write']\nfeatures.a = false\n{}",
        forbid("a")
    );
    let layer = format!(
        "allowed_sandbox_modes = ['read-only']\nfeatures.b = false\n{}",
        forbid("b")
    );
    let codex = merged(REQUIREMENTS, &base, &layer);
    assert_eq!(codex["allowed_sandbox_modes"], json!(["read-only"]));
    assert_eq!(codex["features"], json!({"a": false, "b": false}));
    assert_eq!(codex["rules"]["prefix_rules"].as_array().unwrap().len(), 2);

    let gemini = merged(
        GEMINI,
        r#"{"mcp": {"allowed": ["a", "b"]}, "tools": {"exclude": ["glob"]}, "mcpServers": {"a": {"command": "a", "args": ["1"]}}}"#,
        r#"{"mcp": {"allowed": ["a"]}, "tools": {"exclude": ["web_fetch"]}, "mcpServers": {"a": {"command": "b"}}}"#,
    );
    let expected = json!({"mcp": {"allowed": ["a"]}, "tools": {"exclude": ["glob", "web_fetch"]}, "mcpServers": {"a": {"command": "b"}}});
    assert_eq!(gemini, expected);

    let deny = |tool| format!("[[rule]]\ntoolName = '{tool}'\ndecision = 'deny'\npriority = 1");
    let rules = merged(GEMINI_RULES, &deny("glob"), &deny("web_fetch"));
    assert_eq!(rules["rule"].as_array().unwrap().len(), 2);

    let deny = |tool| json!({"permissions": {"deny": [tool]}}).to_string();
    assert_eq!(
        merged(FREECODE, &deny("Read"), &deny("Grep"))["permissions"]["deny"],
        json!(["Read", "Grep"])
    );

    let pw_code = merged(
        PW_CODE,
        r#"{"allowedTools": ["A"], "model": "m"}"#,
        r#"{"allowedTools": ["B"]}"#,
    );
    assert_eq!(pw_code, json!({"allowedTools": ["B"], "model": "m"}));
}

#[test]
fn a_layer_can_take_a_list_whole_and_instructions_are_joined() {
    let config =
        "[groups.team]\nlayers = ['team']\n[layers.team]\nreplace = ['rules.prefix_rules']";
    let out = build(
        &[
            (REQUIREMENTS, &*forbid("a")),
            ("layers/team/clients/codex/requirements.toml", &forbid("b")),
            ("clients/freecode/CLAUDE.md", "@../../standards/a.md\n"),
            ("standards/a.md", "First.\n"),
            ("layers/team/clients/freecode/CLAUDE.md", "Second.\n"),
            ("policyseal.toml", config),
        ],
        &["--group", "team"],
    );
    assert_eq!(
        document(&out, "codex/requirements.toml"),
        toml::from_str::<Value>(&forbid("b")).unwrap()
    );
    assert_eq!(out.read("freecode/CLAUDE.md"), "First.\n\nSecond.\n");
}

#[test]
fn the_managed_directory_is_each_clients_own_on_each_system() {
    let hooks = json!({"hooks": {"Stop": [{"command": "{{managed_dir}}/hooks/a.sh"}]}}).to_string();
    let files = [
        (REQUIREMENTS, "log_dir = '{{managed_dir}}'"),
        (FREECODE, &hooks),
        ("clients/freecode/hooks/a.sh", "#!/bin/sh\n"),
    ];
    for (os, codex, hook) in [
        ("linux", "/etc/codex", "/etc/policyseal/freecode/hooks/a.sh"),
        (
            "macos",
            "/etc/codex",
            r#""/Library/Application Support/policyseal/freecode/hooks/a.sh""#,
        ),
        (
            "windows",
            r"C:\ProgramData\OpenAI\Codex",
            r#""C:\Program Files\policyseal\freecode/hooks/a.sh""#,
        ),
    ] {
        let out = build(&files, &["--os", os]);
        assert_eq!(document(&out, "codex/requirements.toml")["log_dir"], codex);
        assert_eq!(
            document(&out, "freecode/settings.json")["hooks"]["Stop"][0]["command"],
            hook
        );
    }
}

#[test]
fn files_as_windows_saves_them_give_the_same_bytes() {
    let rules = (
        "clients/codex/rules/a.rules",
        "prefix_rule(\n    pattern = ['a'],\n)\n",
    );
    let clean = [POLICY, &[rules]].concat();
    let utf16 = |text: &str| {
        format!("\u{feff}{}", text.replace('\n', "\r\n"))
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect()
    };
    let names: Vec<_> = clean
        .iter()
        .map(|(path, _)| path.replace("codex/requirements.toml", "Codex/Requirements.TOML"))
        .collect();
    let saved: Vec<(&str, Vec<u8>)> = names
        .iter()
        .zip(&clean)
        .map(|(path, (_, text))| (path.as_str(), utf16(text)))
        .collect();
    assert_eq!(build(&saved, &[]).files(""), build(&clean, &[]).files(""));
}

#[test]
fn a_diff_says_which_changes_loosen() {
    let organisation = Organisation::serving();
    let rule =
        |decision| format!("[[rule]]\ntoolName = 'glob'\ndecision = '{decision}'\npriority = 1\n");
    let modes = |more| format!("allowed_sandbox_modes = ['read-only'{more}]");
    let server = "mcp_servers.a.identity.command = 'a'";
    for (file, strict, loose, shown) in [
        (
            REQUIREMENTS,
            modes(""),
            modes(", 'workspace-write'"),
            "workspace-write",
        ),
        (
            REQUIREMENTS,
            forbid("a") + &forbid("terraform"),
            forbid("a"),
            "terraform",
        ),
        (
            REQUIREMENTS,
            "mcp_servers = {}".into(),
            server.into(),
            "mcp_servers.a",
        ),
        (
            REQUIREMENTS,
            modes("") + "\nmcp_servers = {}",
            modes(""),
            "mcp_servers",
        ),
        (
            GEMINI_RULES,
            rule("deny"),
            rule("deny") + &rule("allow"),
            "allow",
        ),
        (
            GEMINI,
            r#"{"security": {"disableYoloMode": true}}"#.into(),
            "{}".into(),
            "disableYoloMode",
        ),
        (
            FREECODE,
            r#"{"permissions": {"deny": ["Read"]}}"#.into(),
            "{}".into(),
            "Read",
        ),
        (
            PW_CODE,
            "{}".into(),
            r#"{"allowedTools": ["Bash"]}"#.into(),
            "allowedTools",
        ),
    ] {
        let [strict, loose] =
            [strict, loose].map(|text| organisation.publish(&[(file, text)]).to_string());
        let diff = organisation.json(["diff", &strict, &loose]);
        assert!(
            diff["loosens"] == true && diff.to_string().contains(shown),
            "{diff:#}"
        );
        let back = organisation.json(["diff", &loose, &strict]);
        assert!(
            back["changed"] == true && back["loosens"] == false,
            "{back:#}"
        );
    }
}

#[test]
fn a_diff_says_which_changes_of_codexs_rules_loosen() {
    const FILE: &str = "clients/codex/rules/a.rules";
    let organisation = Organisation::serving();
    let rule = |pattern, decision| format!("prefix_rule(pattern = [{pattern}]{decision})\n");
    let (prompt, forbidden) = (", decision = 'prompt'", ", decision = 'forbidden'");
    let policy = |rules: &str| {
        let folder = Folder::with(&[("CLAUDE.md", "Be careful.\n")]);
        if !rules.is_empty() {
            folder.write(FILE, rules);
        }
        folder
    };
    let loosens = |before: &str, after: &str| {
        organisation.json(["publish", policy(before).arg(), "-m", "Before"]);
        let diff = organisation.json(["diff", policy(after).arg()]);
        assert_eq!(diff["changed"], true);
        diff["loosens"] == true
    };
    for (strict, loose) in [
        (rule("'git'", forbidden), String::new()),
        (String::new(), rule("'git'", "")),
        (rule("'git'", forbidden), rule("'git'", prompt)),
        (rule("'git'", prompt), rule("'git', 'push'", prompt)),
        (rule("'git', 'log'", ""), rule("'git', ['log', 'am']", "")),
    ] {
        assert!(loosens(&strict, &loose), "{strict} to {loose}");
        assert!(!loosens(&loose, &strict), "{loose} to {strict}");
    }
    let plain = rule("'git'", forbidden);
    assert!(!loosens(&plain, &format!("# Why.\n{plain}")));
    assert!(loosens(&plain, &format!("{plain}unknown = 1\n")));
}
