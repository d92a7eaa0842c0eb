use policyseal_tests::{Folder, Program};
use serde_json::json;

use crate::{SETTINGS, assert_each, guard};

const VALUE: &str = "7d1f09c3b2a84e65f0c7";

#[test]
fn a_credential_is_an_error_wherever_it_is_and_no_format_repeats_it() {
    let env =
        |name: &str, value: String| json!({"env": {name: value}, "modle": "opus"}).to_string();
    let server = |server| json!({"mcpServers": {"docs": server}}).to_string();
    let bearer = format!("Bearer {VALUE}");
    for (path, text) in [
        (SETTINGS, env("ANTHROPIC_API_KEY", VALUE.into())),
        (SETTINGS, env("API_KEY_PROD", VALUE.into())),
        (SETTINGS, env("AWS_BEARER_TOKEN_BEDROCK", VALUE.into())),
        (SETTINGS, env("STORAGE", format!("AccountKey={VALUE}"))),
        (SETTINGS, env("DB_PASSWORD", format!("{VALUE} or so"))),
        (SETTINGS, env("GATEWAY", format!("ghp_{VALUE}{VALUE}"))),
        (
            SETTINGS,
            env(
                "HTTPS_PROXY",
                format!("http://corp:{VALUE}@proxy.example.com"),
            ),
        ),
        (
            SETTINGS,
            env("ANTHROPIC_CUSTOM_HEADERS", format!("X-Api-Key: {VALUE}")),
        ),
        (
            SETTINGS,
            json!({"apiKeyHelper": format!("echo sk-ant-api03-{VALUE}")}).to_string(),
        ),
        (
            SETTINGS,
            guard(&format!("~/log.sh --token {VALUE}")).to_string(),
        ),
        (
            "managed-mcp.json",
            server(json!({"command": "docs", "args": ["--api-key", VALUE]})),
        ),
        (
            "managed-mcp.json",
            server(json!({"type": "http", "url": format!("https://example.com?token={VALUE}")})),
        ),
        (
            "managed-mcp.json",
            server(
                json!({"type": "sse", "url": "https://example.com", "headers": {"Authorization": bearer}}),
            ),
        ),
        (
            "managed-mcp.json",
            server(
                json!({"type": "http", "url": "https://example.com", "headers": {"Cookie": format!("sid={VALUE}")}}),
            ),
        ),
        (
            "managed-mcp.json",
            server(json!({"type": "http", "url": format!("https://{VALUE}@example.com")})),
        ),
        (SETTINGS, env("DB_PASSWORD", format!("-{VALUE}"))),
        (SETTINGS, env("DB_PASSWORD", format!(".{VALUE}"))),
        (SETTINGS, env("DB_PASSWORD", format!("/{VALUE}"))),
        (SETTINGS, env("DB_PASSWORD", format!("${VALUE}"))),
        ("hooks/log.sh", format!("#!/bin/sh\nAUDIT_TOKEN={VALUE}\n")),
        ("CLAUDE.md", format!("Call the API with `{bearer}`.\n")),
    ] {
        let folder = Folder::with(&[("CLAUDE.md", "Be careful.\n"), (path, &text)]);
        for format in ["text", "json", "sarif", "github"] {
            let check = Program::policyseal().args(["check", folder.arg(), "--format", format]);
            let outcome = check.run().exits(1).says("credential");
            assert!(!format!("{outcome:?}").contains(VALUE), "{outcome:?}");
        }
    }
}

#[test]
fn a_variable_that_only_sounds_like_a_credential_is_clean() {
    let env = json!({
        "CLAUDE_CODE_MAX_OUTPUT_TOKENS": "128000",
        "CLAUDE_CODE_API_KEY_HELPER_TTL_MS": "3600000",
        "CLAUDE_CODE_CLIENT_KEY": "/etc/corp/client.key",
        "CLAUDE_CODE_SKIP_BEDROCK_AUTH": "1",
        "GOOGLE_APPLICATION_CREDENTIALS": "C:\\Corp\\google.json",
        "ANTHROPIC_API_KEY": "",
        "ANTHROPIC_MODEL": "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/a1b2c3d4e5f6",
        "GATEWAY_SECRET": "arn:aws:secretsmanager:us-east-1:123456789012:secret:gateway-Ab12Cd",
        "DOCKER_CREDENTIAL": "osxkeychain",
        "OTEL_RESOURCE_ATTRIBUTES": "team=platform,cost_center=eng-1234",
    });
    assert_each("", [json!({"env": env})]);
}

#[test]
fn a_placeholder_is_an_error_unless_it_is_in_prose() {
    let values = [
        "REPLACE-WITH-COLLECTOR",
        "<collector url>",
        "https://otel.your-company.com",
        "CHANGEME",
        "TODO",
    ];
    assert_each(
        "error placeholder",
        values.map(|value| json!({"env": {"OTEL_EXPORTER_OTLP_ENDPOINT": value}})),
    );
    assert_each(
        "error placeholder",
        [
            json!({"env": {"ANTHROPIC_AUTH_TOKEN": "YOUR_TOKEN_HERE"}}),
            json!({"forceLoginOrgUUID": ["xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"]}),
            guard("/path/to/guard.sh"),
        ],
    );
    assert_each(
        "",
        [
            json!({"claudeMd": "Name branches your-name/<TICKET>.", "_comment": "REPLACE-WITH values are gone."}),
            guard("echo '<NOTE>grep TODO</NOTE>'"),
        ],
    );
}

#[test]
fn explain_does_not_repeat_the_credential_of_a_broken_rule() {
    let settings = crate::deny(&format!("bash(curl -H 'Authorization: Bearer {VALUE}')"));
    let folder = Folder::with(&[(SETTINGS, settings.to_string())]);
    let explain = Program::policyseal().args(["explain", folder.arg(), "Bash(ls)"]);
    let outcome = explain.run().succeeds().says("skips the deny rule");
    assert!(!format!("{outcome:?}").contains(VALUE), "{outcome:?}");
}

const SKILL_PATH: &str = ".claude/skills/api/SKILL.md";
const SKILL_FRONT_MATTER: &str = "---\nname: api\ndescription: Use when calling the API\n---\n";

#[test]
fn examples_in_a_skill_are_clean() {
    let examples = "\
        python eval.py -t http -u https://mcp.corp.test/mcp\n\
        docker run -u node:nodegroup img\n\
        Send `Authorization: Bearer eyJhbGciOiJFUzI1NiIs...` with each call.\n\
        Tests use postgres://postgres:postgres@localhost:5432/app.\n";
    let directory = Folder::with(&[(SKILL_PATH, format!("{SKILL_FRONT_MATTER}{examples}"))]);
    let check = Program::policyseal().args(["check", directory.arg(), "--format", "json"]);
    assert_eq!(check.run().succeeds().json()["findings"], json!([]));
}

#[test]
fn a_secret_in_a_file_that_ships_unchanged_is_reported_at_its_line() {
    let script = format!("import os\r\n# café\r\nAPI_TOKEN = \"{VALUE}\"\r\n");
    let utf16 = format!("\u{feff}{script}");
    let encodings = [
        script.clone().into_bytes(),
        Vec::from_iter(script.chars().map(|latin1| latin1 as u8)),
        Vec::from_iter(utf16.encode_utf16().flat_map(u16::to_le_bytes)),
    ];
    for bytes in encodings {
        let skill = format!("{SKILL_FRONT_MATTER}Run call.py.\n").into_bytes();
        let directory = Folder::with(&[(SKILL_PATH, skill), (".claude/skills/api/call.py", bytes)]);
        let outcome = Program::policyseal().args(["check", directory.arg()]).run();
        let outcome = outcome.exits(1).says("call.py:3:14");
        outcome.says("API_TOKEN = \"********\"");
    }
}
