use serde_json::json;

use crate::{SETTINGS, assert_each, assert_folder, deny, findings};

#[test]
fn a_rule_that_the_client_skips_is_an_error() {
    let rules = [
        "./.env",
        "**/*.pem",
        "curl",
        "Bash()",
        "Bash curl",
        "Read[.env]",
        "WebFetch(https://example.com)",
        "Bash(curl *), Bash(wget *)",
        "Edit|Write",
        "",
    ];
    assert_each("error invalid-rule", rules.map(deny));
    assert_each(
        "error invalid-rule",
        [json!({"permissions": {"allow": ["mcp__*"]}})],
    );
}

#[test]
fn a_rule_that_loads_and_cannot_match_is_an_error() {
    let rules = [
        "Bash (curl *)",
        " Bash(curl *)",
        "Bash(command:curl *)",
        "Bash(^rm.*)",
        "Bash(git push:* --force)",
        "Bash(git\u{a0}push *)",
        "Bash(git push \u{2013}force *)",
        "Bash(\"npm publish\")",
        "Read(${HOME}/.aws/**)",
        "Read(%USERPROFILE%/.ssh/**)",
        "Read(C:\\Users\\**)",
        "Read(\".env\")",
        "MultiEdit(src/**)",
        "NotebookEdit(*.ipynb)",
        "Glob(secrets/**)",
        "WebFetch(domain:example.com/path)",
        "WebFetch(domain:.example.com)",
        "WebFetch(domain:example.com,example.org)",
        "Bash(curl :*)",
        "Bash(curl: *)",
        "Bash( curl)",
        "Bash(curl *))",
        "Bash(curl, wget)",
        "Read( .env)",
        "Read(.env, .env.local)",
        "Read(.env|.env.local)",
        "Read(~.ssh/**)",
        "Read(file:///etc/shadow)",
        "Read($home/.netrc)",
    ];
    assert_each("error ineffective-rule", rules.map(deny));
}

#[test]
fn a_tool_is_an_error_only_if_it_is_nearly_a_known_one() {
    let near = [
        "Bsh(curl *)",
        "BASH",
        "Webfetch",
        "Shell(rm *)",
        "web_search",
        "mcp_github_push",
    ];
    assert_each("error unknown-tool", near.map(deny));
    assert_each("warning unknown-tool", ["Teleport", "MultiEdit"].map(deny));
}

#[test]
fn one_leading_slash_is_an_error_only_before_a_system_folder() {
    assert_each(
        "error single-slash",
        ["Read(/Users/*/.ssh/**)", "Edit(/var/log/**)"].map(deny),
    );
    assert_each("warning single-slash", ["Edit(/lib/**)"].map(deny));
    assert_each("", ["Edit(/src/**)", "Read(//etc/shadow)"].map(deny));
}

#[test]
fn a_write_rule_is_harmless_beside_its_edit_twin_in_any_file() {
    let twin = deny("Edit(./dist/**)").to_string();
    let write = deny("Write(dist/**)").to_string();
    assert_folder(
        &[(SETTINGS, &twin), ("managed-settings.d/a.json", &write)],
        "warning ineffective-rule",
    );
}

#[test]
fn a_rule_that_reaches_less_than_it_seems_to_is_a_warning() {
    assert_each(
        "warning operator-in-rule",
        ["Bash(curl * | sh)", "Bash(cd * && rm *)"].map(deny),
    );
    assert_each(
        "warning relative-rule",
        ["Read(**/.ssh/**)", "Read(**)"].map(deny),
    );
    assert_each("warning write-still-allowed", [deny("Edit")]);
    assert_each("warning denies-everything", [deny("*")]);
}

#[test]
fn an_exception_to_a_stronger_rule_is_a_warning() {
    let pairs = [
        ("Bash", "Bash(ls *)"),
        ("Bash(git:*)", "Bash(git status *)"),
        ("Read(./secrets/**)", "Read(./secrets/README.md)"),
        (
            "WebFetch(domain:*.example.com)",
            "WebFetch(domain:docs.example.com)",
        ),
        ("Read(.env.*)", "Read(.env.example)"),
        ("Read(./**)", "Read(./src/**)"),
        ("mcp__github", "mcp__github__get_issue"),
    ];
    for list in ["deny", "ask"] {
        let settings =
            pairs.map(|(wide, narrow)| json!({"permissions": {list: [wide], "allow": [narrow]}}));
        assert_each("warning shadowed-rule", settings);
    }
}

#[test]
fn a_layer_can_deny_what_the_base_allows_but_not_allow_what_it_denies() {
    let groups = (
        "policyseal.toml",
        "[groups.guests]\nlayers = [\"guests\"]\n",
    );
    let denies = deny("Bash(aws *)").to_string();
    let allows = json!({"permissions": {"allow": ["Bash(aws s3 ls)"]}}).to_string();
    let layer = "layers/guests/managed-settings.json";
    assert_folder(&[(SETTINGS, &allows), (layer, &denies), groups], "");
    assert_folder(
        &[(SETTINGS, &denies), (layer, &allows), groups],
        "warning shadowed-rule",
    );
}

#[test]
fn the_one_shadowed_rule_among_thousands_is_found() {
    let denied: Vec<_> = (0..2500)
        .map(|n| format!("Bash(tool{n} delete *)"))
        .collect();
    let mut allowed: Vec<_> = (0..2500).map(|n| format!("Bash(tool{n} list *)")).collect();
    allowed.push("Bash(tool1234 delete --dry-run)".into());
    let settings = json!({"permissions": {"deny": denied, "allow": allowed}});
    let found = findings(&[(SETTINGS, &settings.to_string())]);
    assert_eq!(found.len(), 1);
    assert!(
        found[0]["message"]
            .as_str()
            .unwrap()
            .contains("Bash(tool1234 delete *)")
    );
}

#[test]
fn a_rule_that_only_looks_odd_is_clean() {
    let rules = [
        "Bash( curl *)",
        "Bash(git commit -m fix: *)",
        "Read(~$*.docx)",
        "Read(app/(auth))",
    ];
    assert_each("", rules.map(deny));
}

#[test]
fn a_star_in_a_skill_name_or_a_colon_for_a_space_is_an_error() {
    let rules = [
        "Skill(deploy-*)",
        "Skill(*-prod)",
        "Skill(ops:re*)",
        "Skill(deploy --force *)",
        "Skill(deploy, lint)",
        "Bash(rm -rf:/*)",
        "Bash(git:push*)",
        "Bash(git:push)",
        "Bash(npm:publish:*)",
        "Bash(rm:-rf *)",
        "Bash(git push:--force*)",
    ];
    assert_each("error ineffective-rule", rules.map(deny));
    let effective = [
        "Skill(deploy *)",
        "Skill(ops:*)",
        "Skill(skill:*-prod)",
        "Bash(npm run deploy:prod*)",
        "Bash(rake db:drop)",
        "Bash(run_in_background:true)",
        "Bash(*://evil.example*)",
    ];
    assert_each("", effective.map(deny));
}

#[test]
fn an_ask_rule_with_only_a_skill_name_is_a_warning() {
    let ask = |rule| json!({"permissions": {"ask": [rule]}});
    assert_each("warning ineffective-rule", [ask("Skill(deploy)")]);
    assert_each("", [ask("Skill(skill:deploy)"), ask("Skill")]);
}

#[test]
fn an_ineffective_rule_beside_one_that_does_its_work_is_a_warning() {
    let deny_both = |rules: [&str; 2]| json!({"permissions": {"deny": rules}});
    let pairs = [
        ["Bash(doas:*)", "Bash(doas *:*)"],
        ["Bash(git *)", "Bash(git:push*)"],
        ["Bash(curl *)", "Bash(curl :*)"],
        ["Bash", "Bash(command:curl *)"],
        ["Skill(deploy *)", "Skill(deploy-*)"],
        ["Read(~/.ssh/**)", "Read($HOME/.ssh/**)"],
        ["Read(.env*)", "Read(.env.{local,prod})"],
    ];
    assert_each("warning ineffective-rule", pairs.map(deny_both));
    let absolute = ["Read(//etc/**)", "Read(/etc/shadow)"];
    assert_each("warning single-slash", [deny_both(absolute)]);
    let uncovered = [
        ["Bash(doas)", "Bash(doas *:*)"],
        ["Skill(deploy)", "Skill(deploy*)"],
        ["Read(.env.local)", "Read(.env.{local,prod})"],
    ];
    assert_each("error ineffective-rule", uncovered.map(deny_both));
}

#[test]
fn an_exemption_that_never_applies_or_cancels_a_rule_is_a_warning() {
    let deny_both = |rules: [&str; 2]| json!({"permissions": {"deny": rules}});
    let never_applying = [
        ["Read(~/.ssh/**)", "Read(!~/.ssh/*.pub)"],
        ["Read(//**/.env.*)", "Read(!.env.example)"],
        ["Read(!.env.example)", "Read(.env.*)"],
        ["Read(secrets/**)", "Read(!secrets/README.md)"],
        ["Edit(.env.*)", "Read(!.env.example)"],
    ];
    assert_each("warning ineffective-rule", never_applying.map(deny_both));
    let cancelling = [
        ["Read(./.env)", "Read(!.env)"],
        ["Read(**/*.pem)", "Read(!*.pem)"],
        ["Read(secrets/**)", "Read(!secrets)"],
        ["Edit(.env.*)", "Edit(!.env*)"],
        ["Read(config/*.key)", "Read(!**)"],
    ];
    assert_each("warning shadowed-rule", cancelling.map(deny_both));
    let narrowing = [
        ["Read(.env.*)", "Read(!.env.example)"],
        ["Read(*.pem)", "Read(!public/*.pem)"],
    ];
    assert_each("", narrowing.map(deny_both));
}
