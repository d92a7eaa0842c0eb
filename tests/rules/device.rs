//! `policyseal-agent explain`.

use policyseal_tests::{Device, Outcome};
use serde_json::{Value, json};

fn device(managed: Value) -> Device {
    let device = Device::blank_on(policyseal_shared::Os::Linux);
    let allow = |rule: &str| json!({"model": "opus", "permissions": {"allow": [rule]}});
    for (path, settings) in [
        ("etc/claude-code/managed-settings.json", managed),
        (
            "etc/claude-code/managed-settings.d/10.json",
            json!({"permissions": {"deny": ["Read(.env)"]}}),
        ),
        (
            "srv/project/.claude/settings.local.json",
            allow("Bash(make *)"),
        ),
        ("srv/project/.claude/settings.json", allow("Bash(curl *)")),
        (
            "home/dev/.claude/settings.json",
            json!({"env": {"API_TOKEN": "quartz"}, "permissions": {"allow": ["Bash(curl:*)"]}}),
        ),
    ] {
        device.root.write(path, settings.to_string());
    }
    device
}

fn explain(device: &Device, arguments: &[&str]) -> Outcome {
    let place = ["explain", "--cwd", "/srv/project", "--home", "/home/dev"];
    device.agent().args(place).args(arguments).run()
}

fn answer(device: &Device, call: &str) -> Value {
    explain(device, &[call, "--format", "json"])
        .succeeds()
        .json()
}

#[test]
fn a_managed_deny_is_shown_overriding_the_lower_scopes() {
    let device = device(json!({"permissions": {"deny": ["Bash(curl *)"]}}));
    let denied = answer(&device, "Bash(curl example.com)");
    assert_eq!(denied["decision"], "deny");
    assert_eq!(denied["source"], "/etc/claude-code/managed-settings.json");
    let overridden = denied["overridden"].as_array().unwrap();
    assert_eq!(
        overridden
            .iter()
            .map(|rule| &rule["scope"])
            .collect::<Vec<_>>(),
        ["project", "user"]
    );
    assert_eq!(answer(&device, "Bash(make)")["scope"], "local");
    explain(&device, &["Read(.env)"])
        .succeeds()
        .says("managed-settings.d/10.json");
}

#[test]
fn the_rules_lock_shuts_out_the_lower_scopes() {
    let device = device(json!({"allowManagedPermissionRulesOnly": true}));
    let asked = answer(&device, "Bash(make)");
    assert_eq!(asked["decision"], "ask");
    assert_eq!(asked["overridden"][0]["rule"], "Bash(make *)");
}

#[test]
fn with_no_call_each_effective_value_is_listed_with_its_source() {
    let env = json!({"PGPASSWORD": "quartz", "HTTPS_PROXY": "http://dev:quartz@proxy.example.com"});
    let device = device(json!({"model": "haiku", "env": env}));
    let listed = explain(&device, &["--format", "json"]).succeeds();
    assert!(!listed.stdout.contains("quartz"));
    let listed = listed.json();
    let model = json!({"key": "model", "value": "haiku", "scope": "managed", "source": "/etc/claude-code/managed-settings.json"});
    assert!(listed["settings"].as_array().unwrap().contains(&model));
    assert_eq!(listed["overridden"].as_array().unwrap().len(), 2);
    explain(&device, &[])
        .succeeds()
        .says("permissions.allow = \"Bash(make *)\"");
}

#[test]
fn a_broken_user_file_is_noted_and_a_broken_managed_file_is_refused() {
    let device = device(json!({}));
    device.root.write("home/dev/.claude/settings.json", "{");
    explain(&device, &["Bash(ls)"])
        .succeeds()
        .says("settings.json is left out");
    device
        .root
        .write("etc/claude-code/managed-settings.json", "[]");
    explain(&device, &["Bash(ls)"])
        .exits(1)
        .says("does not start");
}

#[test]
#[cfg(unix)]
fn a_link_to_a_denied_file_is_denied() {
    let device = device(json!({}));
    device.root.write("srv/project/.env", "text");
    std::os::unix::fs::symlink(".env", device.root.join("srv/project/link")).unwrap();
    assert_eq!(answer(&device, "Read(link)")["decision"], "deny");
}

#[test]
#[cfg(unix)]
fn only_a_user_may_run_it_without_a_root_folder() {
    let device = Device::blank();
    let agent = policyseal_tests::Program::other(device.agent().0.get_program());
    let outcome = agent
        .args([
            "explain",
            "--cwd",
            device.root.arg(),
            "--home",
            device.root.arg(),
        ])
        .run();
    match rustix::process::geteuid().is_root() {
        true => outcome.exits(1).says("does not run as root"),
        false => outcome.succeeds(),
    };
}

#[test]
fn a_managed_skill_is_decided_by_its_front_matter() {
    let device = device(json!({}));
    let write = |path: &str, text: &str| {
        device
            .root
            .write(&format!("etc/claude-code/.claude/{path}"), text)
    };
    write("skills/lint/SKILL.md", "Lint.\n");
    write(
        "commands/ops/tag.md",
        "---\nallowed-tools: Bash(git tag *)\n---\nTag.\n",
    );
    assert_eq!(answer(&device, "Skill(lint)")["decision"], "allow");
    assert_eq!(answer(&device, "Skill(ops:tag)")["decision"], "ask");
}
