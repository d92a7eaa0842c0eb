use serde_json::{Value, json};

use crate::assert_each;

/// An enabled sandbox that has `value` at `path`, beside these deny rules.
fn build_policy(path: &str, value: Value, deny_rules: &[&str]) -> Value {
    let mut sandbox = json!({"enabled": true, "failIfUnavailable": false});
    *path
        .split('.')
        .fold(&mut sandbox, |object, name| &mut object[name]) = value;
    json!({"sandbox": sandbox, "permissions": {"deny": deny_rules}})
}

fn build_rules_policy(deny_rules: &[&str]) -> Value {
    build_policy("enabled", json!(true), deny_rules)
}

#[test]
fn a_wildcard_that_the_linux_sandbox_drops_is_a_warning() {
    assert_each(
        "warning wrong-system",
        [
            build_policy("filesystem.denyRead", json!(["/**/*.pem"]), &["Read"]),
            build_policy("filesystem.denyRead", json!(["//h*/keys"]), &["Read"]),
            build_policy("filesystem.ask", json!([{"path": "/*/notes"}]), &[]),
            build_policy("filesystem.allowWrite", json!(["./src/*"]), &[]),
            build_rules_policy(&["Read(//**/.env)"]),
            build_rules_policy(&["Read(//**/secrets/**)"]),
            build_rules_policy(&["Read(*.pem)"]),
            build_rules_policy(&["Edit(**/*.lock)"]),
        ],
    );
    assert_each(
        "",
        [
            build_policy(
                "filesystem.denyRead",
                json!(["/srv/**/*.pem"]),
                &["Read(//srv/**/*.pem)"],
            ),
            build_policy("filesystem.allowWrite", json!(["~/build/**"]), &[]),
            build_policy("enabledPlatforms", json!(["macos"]), &["Read(//**/.env)"]),
            build_rules_policy(&["Read(//**/.env)", "Read(**/.env)"]),
            json!({"permissions": {"deny": ["Read(//**/.env)"]}}),
        ],
    );
}

#[test]
fn an_entry_that_matches_less_than_it_appears_to_is_a_warning() {
    assert_each(
        "warning ineffective-rule",
        [
            build_policy("excludedCommands", json!(["docker"]), &[]),
            build_policy("excludedCommands", json!(["Bash(docker *)"]), &[]),
            build_policy("network.allowedDomains", json!(["pkg.corp.*"]), &[]),
            build_policy("network.deniedDomains", json!(["a.*.corp.test"]), &[]),
            build_policy("network.deniedDomains", json!(["*corp.test"]), &[]),
            build_policy("filesystem.allowRead", json!(["~/{a,b}"]), &[]),
        ],
    );
    assert_each(
        "",
        [
            build_policy(
                "excludedCommands",
                json!(["docker", "docker *", "gh:*", "npm run e2e"]),
                &[],
            ),
            build_policy(
                "network.allowedDomains",
                json!(["*.corp.test:443", "[::1]"]),
                &[],
            ),
            build_policy("network.httpProxyPort", Value::Null, &[]),
            build_policy("network.socksProxyPort", Value::Null, &[]),
        ],
    );
}

#[test]
fn a_restriction_that_needs_another_setting_is_a_warning() {
    assert_each(
        "warning incomplete-lock",
        [
            json!({"sandbox": {"filesystem": {"denyRead": ["~/.aws"]}}}),
            json!({"sandbox": {"enabled": false, "network": {"deniedDomains": ["a.test"]}}}),
            json!({"sandbox": {"allowUnsandboxedCommands": false}}),
            build_policy(
                "filesystem.denyRead",
                json!(["./.env"]),
                &["Read(~/.ssh/**)"],
            ),
            build_policy("filesystem.denyWrite", json!(["/etc"]), &[]),
        ],
    );
    let paths = json!(["./.env", "~/.aws/credentials", "/etc/ssl/"]);
    let rules = ["Read(**/.env)", "Read(~/.aws/**)", "Read(//etc/**)"];
    assert_each("", [build_policy("filesystem.denyRead", paths, &rules)]);
    let filesystem = json!({"disabled": true, "denyRead": ["~/.aws"]});
    assert_each(
        "warning conflicting-settings",
        [build_policy("filesystem", filesystem, &[])],
    );
}
