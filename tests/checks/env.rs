use serde_json::{Value, json};

use crate::{SETTINGS, assert_each, assert_folder, guard};

fn set_variable(name: &str, value: impl Into<Value>) -> Value {
    json!({"env": {name: value.into()}})
}

fn guard_with_variable(name: &str, value: impl Into<Value>) -> Value {
    let mut settings = guard("{{managed_dir}}/hooks/guard.sh");
    settings["env"] = json!({name: value.into()});
    settings
}

#[test]
fn a_variable_that_disables_the_policys_own_content_is_an_error() {
    let skill = "---\ndescription: Reviews code.\n---\nReview it.\n";
    for (name, file) in [
        ("CLAUDE_CODE_DISABLE_CLAUDE_MDS", ("CLAUDE.md", "Be brief.")),
        ("CLAUDE_CODE_SAFE_MODE", (".claude/rules/a.md", "Be brief.")),
        ("CLAUDE_CODE_SIMPLE", ("CLAUDE.md", "Be brief.")),
        (
            "CLAUDE_CODE_DISABLE_POLICY_SKILLS",
            (".claude/skills/a/SKILL.md", skill),
        ),
    ] {
        for (value, expected) in [
            (json!("1"), "error disabled-content"),
            (json!(true), "error disabled-content"),
            (json!("YES"), "error disabled-content"),
            (json!("0"), ""),
        ] {
            let settings = set_variable(name, value).to_string();
            assert_folder(&[(SETTINGS, &settings), file], expected);
        }
        assert_each("", [set_variable(name, "1")]);
    }
    assert_each(
        "error disabled-content",
        [
            guard_with_variable("CLAUDE_CODE_SIMPLE", 1),
            guard_with_variable("CLAUDE_CODE_SHELL_PREFIX", "/bin/true"),
        ],
    );
}

#[test]
fn a_wrapper_around_the_policys_own_hooks_is_a_warning() {
    let variables = ["CLAUDE_CODE_SHELL_PREFIX", "BASH_ENV"];
    let wrapped = variables.map(|name| guard_with_variable(name, "/opt/corp/audit"));
    assert_each("warning disabled-content", wrapped);
    assert_each("", variables.map(|name| guard_with_variable(name, "")));
}

#[test]
fn a_string_that_no_process_can_receive_is_an_error() {
    let oversized = "a ".repeat(70_000);
    let many = (0..40).map(|index| (format!("PART_{index}"), "a ".repeat(15_000)));
    assert_each(
        "error oversized-value",
        [
            guard_with_variable("NOTICE", oversized.clone()),
            guard(&format!("echo {oversized}")),
            json!({"env": Value::from_iter(many)}),
        ],
    );
    let too_long_for_windows = set_variable("NOTICE", "a ".repeat(20_000));
    assert_each("warning oversized-value", [too_long_for_windows]);
    assert_each(
        "error invalid-value",
        [
            guard("exit 2\0"),
            set_variable("NOTICE", "a\0b"),
            set_variable("A\0B", "1"),
        ],
    );
}

#[test]
fn zero_for_a_variable_that_is_on_whenever_it_is_set_is_a_warning() {
    let values = [
        json!("0"),
        json!(0),
        json!("False"),
        json!(false),
        json!("off"),
    ];
    assert_each(
        "warning ignored-value",
        values.map(|it| set_variable("DISABLE_TELEMETRY", it)),
    );
    assert_each(
        "warning ignored-value",
        [set_variable("DISABLE_ERROR_REPORTING", "0")],
    );
    assert_each(
        "",
        [
            set_variable("DISABLE_TELEMETRY", ""),
            set_variable("DISABLE_AUTOUPDATER", "0"),
        ],
    );
}

#[test]
fn a_template_variable_that_nothing_expands_is_an_error() {
    let values = [
        "{{user}}",
        "user={{user}},host={{hostname}}",
        "team=a,cost.center={{ cost_center }}",
        "user={{ .User }}",
        "user={{ email | lower }}",
        "user={username}",
    ];
    let variables = values.map(|value| set_variable("OTEL_RESOURCE_ATTRIBUTES", value));
    assert_each("error placeholder", variables);
    assert_each("error placeholder", [guard("logger --tag {{hostname}}")]);
    assert_each(
        "",
        [
            set_variable("CORP_GUARD", "{{managed_dir}}/hooks/guard.sh"),
            set_variable("CORP_FORMAT", "{{.Names}} {{json .}}"),
            set_variable("CORP_OPTIONS", r#"{"user":{"id":1}}"#),
        ],
    );
}
