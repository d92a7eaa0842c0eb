use serde_json::json;

use super::*;

const KEY: &str = "7d1f09c3b2a84e65f0c7";

fn get_texts(text: &str, ranges: Vec<Range<usize>>) -> Vec<&str> {
    Vec::from_iter(ranges.into_iter().map(|range| text.get(range).unwrap()))
}

/// Fails with every case for which `is_expected` is false.
#[track_caller]
fn assert_all<T: std::fmt::Debug>(
    cases: impl IntoIterator<Item = T>,
    is_expected: impl Fn(&T) -> bool,
) {
    let failures = Vec::from_iter(cases.into_iter().filter(|case| !is_expected(case)));
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn a_possible_secret_is_masked_in_every_syntax() {
    let cases = [
        (r#"{"DB_PASSWORD": "open sésame", "#, "open sésame"),
        (r#"db_password = "open sesame""#, "open sesame"),
        ("PASSWORD='open; sesame'", "open; sesame"),
        ("mysql --password '$ecret word'", "$ecret word"),
        ("Authorization=Bearer 9f2c41d07be84a6f", "9f2c41d07be84a6f"),
        ("https://proxy:hunter2@example.com", "hunter2"),
        ("https://proxy:p@ssw0rd@example.com/a@b", "p@ssw0rd"),
        ("postgres://postgres:postgres@localhost", "postgres"),
        ("a=1,x-api-key=0a1b2c3d4e,b=2", "0a1b2c3d4e"),
        (r#"["--token", "0a1b2c3d4e"]"#, "0a1b2c3d4e"),
        ("export API_TOKEN='0a1b2c3d4e'", "0a1b2c3d4e"),
        ("password=-hunter2", "-hunter2"),
        (r#""DB_PWD": "$ecureHorse1""#, "$ecureHorse1"),
        ("http://proxy:$ecureHorse1@example.com", "$ecureHorse1"),
        ("http://proxy:Sum/mer2026@example.com", "Sum/mer2026"),
        (
            "https://example.com/mcp?key=a8f3K2m9Qx7Lp0Zr",
            "a8f3K2m9Qx7Lp0Zr",
        ),
        (r#""Cookie": "theme=dark; sid=abcdef", "#, "abcdef"),
        (r#""Cookie": "sid=\"abcdef\"; a=b""#, "abcdef"),
        ("Set-Cookie: id=abc123; Domain=example.com", "abc123"),
    ];
    assert_all(cases, |(text, secret)| {
        get_texts(text, find(text)) == [*secret]
    });
}

#[test]
fn a_mention_of_a_secret_is_not_masked() {
    let texts = [
        r#""Authorization": "Bearer ${TOKEN}""#,
        r#""Authorization": "Bearer $TOKEN""#,
        r#""apiKeyHelper": "/usr/local/bin/get-key""#,
        r#""MAX_THINKING_TOKENS": "1000000""#,
        r#""Cookie": "session=${SESSION}""#,
        r#"password="$dbPassword""#,
        r#"Authorization = "Basic $base64AuthInfo""#,
        "TOKEN=${TOKEN:-$FALLBACK_TOKEN}",
        "https://oauth2:$token@example.com",
        "login --token --verbose",
        "Bash(gh auth token:*)",
        "Use basic authentication",
        "Cookies: accepted by default",
        "git checkout -b release-2024a1b2c3",
        "ssh://git@github.com/org/repository",
        "https://registry.example.com:8443/@scope/name",
        "https://medium.com/@author",
        "http://[::1]:8080/users/a@example.com",
        "https://example.com?email=a@example.com",
    ];
    assert_all(texts, |text| find(text).is_empty());
}

#[test]
fn a_secret_in_prose_or_a_script_is_certain() {
    let templates = [
        "curl -H 'Cookie: theme=dark; _app={}' https://example.com",
        "curl --cookie \"session={}\" https://example.com",
        "curl -b session={} https://example.com",
        "SESSION_COOKIE={}",
        "https://{}@sentry.example.com/1",
        "https://{}:@api.example.com",
        "https://user:-{}@example.com",
        "https://user:/{}@example.com",
        "https://user:${}@example.com",
        "postgres://postgres:{}@localhost/app",
        "curl -u {}: https://api.example.com",
        "curl -u admin:${} https://example.com",
        "docker run curlimages/curl -u admin:{} https://example.com",
        "PASSWORD=-{}",
        "PASSWORD=.{}",
        "PASSWORD=/{}",
        "PASSWORD='${}'",
        "TOKEN=${TOKEN:-{}}",
        "deploy --token {} ...",
        "Bearer {}{}...",
        "Bearer eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{}",
    ];
    assert_all(templates, |template| {
        let text = template.replace("{}", KEY);
        let masked = get_texts(&text, find(&text)).concat();
        get_texts(&text, find_certain(&text)).concat().contains(KEY) && masked.contains(KEY)
    });
    let weak_passwords = [
        "curl -s \\\n  -u admin:correcthorse \\\n  https://example.com",
        "docker ps\ncurl -u node:nodegroup https://example.com",
        "client --user admin:correcthorse",
        "postgres://postgres:postgres@db.example.com/app",
        "postgres://postgres:postgres@localhost.example.com/app",
        "postgres://app:Tr0ub4dor@localhost/app",
        "http://corp:$ecret123@proxy.example.com",
    ];
    assert_all(weak_passwords, |text| find_certain(text).len() == 1);
}

#[test]
fn an_example_in_prose_is_not_certain() {
    let texts = [
        "python eval.py -t http -u https://mcp.corp.test/mcp",
        "python eval.py -u 'wss://mcp.corp.test/v1a2b3c4d5e6'",
        "client --user localhost:8080/mcp/v1",
        "docker run -u node:nodegroup image",
        "docker run --rm \\\n  --user=app:operator \\\n  image",
        "podman exec --user \"1000:100000000\" name",
        "docker run -u app:$(id -g) image",
        "Pass `-u www-data:www-data` to it.",
        "Pass `--user node:nodegroup`.",
        "rsync -u backup:archives/2024 .",
        "curl -u user:$API_TOKEN https://example.com",
        "curl -u user:API_TOKEN https://example.com",
        "curl -u minioadmin:minioadmin http://localhost:9000",
        "`Authorization: Bearer eyJhbGciOiJFUzI1NiIs...`",
        "Authorization: Bearer eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9…",
        r#"{"token": "eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9.eyJzdWIiOiIxMjM0In0..."}"#,
        "Bearer eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.signature",
        r#""api_key": "a1b2c3d4e5f6...9z8y""#,
        "export ANTHROPIC_API_KEY=sk-ant-api03-a1B2c3D4...",
        "token: a1b2c3d4e5f6…",
        "Bearer a1b2c3d4e5f6[...]",
        "Tests use postgres://postgres:postgres@localhost:5432/app.",
        "mysql://root:root@127.0.0.1/app and amqp://guest:guest@[::1]:5672",
        "redis://:secret@localhost or postgresql://shop:shop@db:5432/shop",
        "postgres://app:dev_password@localhost.",
        "Cookie: session=abc123",
        "Idempotency-Key: 123e4567-e89b-12d3-a456-426614174000",
        "--disk-encryption-key=projects/app/locations/us-central1/keyRings/a/cryptoKeys/b",
        "postgres://user:pw@host/db",
        "Authorization: Basic dXNlcjpwYXNzd29yZA==",
        "access_key = \"AKIAIOSFODNN7EXAMPLE\"",
        "password: mySecretPassword123",
        "https://user:token@github.com/org/repository.git",
        r#"-d '{"token": "$oauth2AccessToken"}'"#,
        r#"secret = "Use version 2 of the OAuth2 API, as in v1beta1""#,
        "https://first.last%40example.com@git.example.com",
        "abfss://data2024raw01x@account.dfs.core.windows.net",
    ];
    assert_all(texts, |text| find_certain(text).is_empty());
}

#[test]
fn a_credential_in_a_document_is_recognised_and_masked() {
    let passwords = [
        "-hunter2",
        "-correcthorse",
        "--Xk29fj3",
        ".hunter2",
        ".correcthorse",
        "/hunter2",
        "/Xk29/fj3kd",
        "$ecret123",
        "$uperSecret",
        "$9fK2mQ7xL",
        "$Pa55.word!",
        "~hunter2",
        "*hunter2",
        ",hunter2",
    ];
    let others = [
        ("SECRET_PASSWORD", "hunter2"),
        ("API_TOKEN", "-a1b2c3d4"),
        ("Cookie", "session=abcdef"),
        ("cookie", "_app=a1b2c3d4e5"),
        ("SESSION_COOKIE", "a1b2c3d4e5=="),
    ];
    let cases = passwords
        .map(|it| ("DB_PASSWORD", it))
        .into_iter()
        .chain(others);
    assert_all(cases, |&(name, value)| {
        let secret = value.split_once("=a").map_or(value, |(_, rest)| rest);
        let documents = [
            json!({ name: value }).to_string(),
            format!("{name} = {value:?}"),
        ];
        let is_masked = |text: &String| get_texts(text, find(text)).concat().contains(secret);
        is_credential(name, value) && documents.iter().all(is_masked)
    });
}

#[test]
fn a_reference_or_a_path_in_a_document_is_no_credential() {
    let values = [
        "$DB_PASSWORD",
        "$PGPASSWORD",
        "$db_password",
        "${DB_PASSWORD}",
        "$env:DbPassword",
        "$(pass show db)",
        "$HOME/.pgpass",
        "%DB_PASSWORD%",
        "/run/secrets/db1a2b3c4d5e6f",
        "/vault/database",
        "./password",
        "../secrets/db.txt",
        ".secrets/database",
        ".env.local",
        "~/.pgpass",
        "C:\\Corp\\password.txt",
        "--from-stdin",
        "********",
        "eyJhbGciOiJIUzI1NiJ9.example",
    ];
    let others = [
        ("Cookie", "theme=dark; lang=english"),
        ("COOKIE_NAME", "session_id2"),
    ];
    let cases = values
        .map(|it| ("DB_PASSWORD", it))
        .into_iter()
        .chain(others);
    assert_all(cases, |(name, value)| !is_credential(name, value));
}
