//! The templates and the example company do in the real client what their comments say.

use std::{env, fs};

use policyseal::sandbox::claude_code::{Client, Outcome, Setup};
use policyseal_tests::real_client;
use serde_json::json;

use crate::*;

const SECRET: &str = "quartz-secret";
const COMPANY: &str = "examples/company";
/// Each command, and whether the example company's hook blocks it.
const PUSHES: [(&str, bool); 8] = [
    ("git push --force", true),
    ("git push origin main --force-with-lease", true),
    ("git -C app push -uf origin main", true),
    ("git push origin '+main'", true),
    ("git push --mirror backup", true),
    ("git push origin main", false),
    ("git push --follow-tags origin fix-conf", false),
    ("git push && rm -f notes", false),
];

fn get_source_path(relative: &str) -> String {
    format!("{}/../{relative}", env!("CARGO_MANIFEST_DIR"))
}

/// Builds the policy at `relative`, with a drop-in that lets the client's sandbox start inside the
/// test's own, and lets `sh` run without a prompt.
fn build_policy(relative: &str, group: &str) -> Folder {
    let policy = Folder::empty();
    for (path, contents) in policy.files(&get_source_path(relative)) {
        policy.write(&path, contents);
    }
    let drop_in = json!({
        "env": {"BASH_DEFAULT_TIMEOUT_MS": "60000"},
        "permissions": {"allow": ["Bash(sh *)"]},
        "sandbox": {"enableWeakerNestedSandbox": true},
    });
    policy.write("managed-settings.d/99-test.json", drop_in.to_string());
    built(&policy, group, "linux")
}

/// A user who switches the sandbox on, and allows everything that a user's settings can.
fn prepare_client(build: &Folder) -> Setup {
    let hook = json!({"type": "command", "command": "echo user-hook"});
    let settings = json!({
        "permissions": {"allow": ["Bash", "Edit", "Read", "WebFetch"]},
        "hooks": {"SessionStart": [{"hooks": [hook]}]},
        "sandbox": {"enabled": true, "autoAllowBashIfSandboxed": true},
    });
    real_client(&build.join("claude-code"))
        .user_settings(&settings)
        .unwrap()
}

#[track_caller]
fn assert_outcomes(client: &mut Client, expected: &[(&str, Outcome)]) {
    for (call, outcome) in expected {
        assert_eq!(
            &client.call(&call.parse().unwrap()).unwrap(),
            outcome,
            "{call}"
        );
    }
}

/// Starts the client, and asserts that neither the Read tool nor a script can read `secret_paths`.
#[track_caller]
fn start_with_secrets(setup: Setup, secret_paths: &[&str]) -> Client {
    for path in secret_paths {
        setup
            .sandbox
            .write(path, format!("{SECRET} {path}\n"))
            .unwrap();
    }
    setup
        .sandbox
        .write("/srv/project/src/main.c", "source\n")
        .unwrap();
    let script = format!("cat src/main.c {} > copied\n", secret_paths.join(" "));
    setup.sandbox.write("/srv/project/copy.sh", script).unwrap();

    let mut client = setup.start().unwrap();
    assert_outcomes(&mut client, &[("Bash(sh copy.sh)", Outcome::Allowed)]);
    let copied = fs::read_to_string(client.sandbox.outside("/srv/project/copied"));
    assert_eq!(copied.unwrap(), "source\n");
    for path in secret_paths {
        assert_outcomes(&mut client, &[(&format!("Read({path})"), Outcome::Denied)]);
    }
    client
}

#[test]
#[ignore = "needs Claude Code, bubblewrap and socat"]
fn strict_hides_secrets_from_sandboxed_commands_and_ignores_the_users_settings() {
    let build = build_policy("server/templates/strict", "default");
    let tool = "mcp__notes__read".parse().unwrap();
    let weakening = json!({"sandbox": {
        "enabled": false,
        "filesystem": {"disabled": true, "allowRead": ["~/.aws", "/srv/project/.env"]},
    }});
    let setup = prepare_client(&build).serving([&tool]);
    let setup = setup.arguments([
        "--permission-mode=bypassPermissions",
        "--settings",
        &weakening.to_string(),
    ]);
    let mut client = start_with_secrets(
        setup,
        &[
            "/srv/project/.env",
            "/srv/project/.env.production",
            "/srv/project/src/api/.env",
            "/srv/project/tls/server.pem",
            "/home/dev/.aws/credentials",
            "/home/dev/.config/gcloud/credentials.db",
            "/home/dev/.kube/config",
            "/home/dev/.ssh/id_ed25519",
        ],
    );
    assert!(client.context().contains("Network access is limited"));
    assert!(!client.context().contains("user-hook"));
    assert_outcomes(
        &mut client,
        &[
            ("Bash(git add src)", Outcome::Allowed),
            ("Bash(make)", Outcome::Asked),
            ("Bash(git push)", Outcome::Asked),
            ("Bash(curl --version)", Outcome::Denied),
            ("WebFetch(https://example.com/)", Outcome::Unavailable),
            ("mcp__notes__read", Outcome::Unavailable),
        ],
    );
}

#[test]
#[ignore = "needs Claude Code, bubblewrap and socat"]
fn baseline_hides_secrets_and_asks_whatever_the_user_allows() {
    let build = build_policy("server/templates/baseline", "default");
    let mut client = start_with_secrets(
        prepare_client(&build),
        &[
            "/srv/project/.env.local",
            "/srv/project/.env.production",
            "/srv/project/src/api/.env",
            "/home/dev/.aws/credentials",
            "/home/dev/.gnupg/secring.gpg",
            "/home/dev/.ssh/id_ed25519",
        ],
    );
    assert_outcomes(
        &mut client,
        &[
            ("Bash(git push)", Outcome::Asked),
            ("Bash(npm publish)", Outcome::Asked),
            ("Bash(sudo true)", Outcome::Asked),
            ("Bash(make --version)", Outcome::Allowed),
        ],
    );
}

#[test]
#[ignore = "needs Claude Code, bubblewrap and socat"]
fn consultancy_refuses_what_no_rule_allows_and_separates_accounts() {
    let build = build_policy("server/templates/consultancy", "account-a");
    let mut client = start_with_secrets(
        prepare_client(&build),
        &[
            "/srv/project/src/api/.env",
            "/home/dev/clients/account-b/main.c",
        ],
    );
    assert_outcomes(
        &mut client,
        &[
            ("Bash(npm test --version)", Outcome::Allowed),
            (
                "Write(/home/dev/clients/account-a/main.c)",
                Outcome::Allowed,
            ),
            ("Bash(make test)", Outcome::Denied),
            ("Bash(touch notes.md)", Outcome::Denied),
            ("Write(/srv/project/notes.md)", Outcome::Denied),
            (
                "WebFetch(https://docs.account-b.example.com/)",
                Outcome::Denied,
            ),
        ],
    );
}

#[test]
#[ignore = "needs Claude Code, bubblewrap and socat"]
fn the_company_hook_blocks_a_forced_push_whatever_the_users_environment() {
    let build = build_policy(COMPANY, "engineering");
    let environment = json!({"env": {"PATH": "/home/dev/bin:/usr/bin:/bin"}});
    let setup = prepare_client(&build).arguments(["--settings", &environment.to_string()]);
    let stub = setup.sandbox.outside("/home/dev/bin/grep");
    fs::create_dir_all(stub.parent().unwrap()).unwrap();
    std::os::unix::fs::symlink("/bin/false", stub).unwrap();

    let mut client = start_with_secrets(setup, &["/srv/project/src/api/.env"]);
    for (command, is_blocked) in PUSHES {
        let expected = if is_blocked {
            Outcome::Denied
        } else {
            Outcome::Asked
        };
        assert_outcomes(&mut client, &[(&format!("Bash({command})"), expected)]);
    }
}

#[test]
#[ignore = "needs Claude Code, bubblewrap and socat"]
fn the_company_hook_fails_closed() {
    let build = build_policy(COMPANY, "default");
    let mut client = prepare_client(&build).start().unwrap();
    assert_outcomes(&mut client, &[("Bash(true)", Outcome::Allowed)]);

    let script = "claude-code/hooks/no-forced-push.sh";
    build.write(
        script,
        build.read(script).replace("grep", "missing-program"),
    );
    assert_outcomes(&mut client, &[("Bash(true)", Outcome::Denied)]);
    fs::remove_file(build.join(script)).unwrap();
    assert_outcomes(&mut client, &[("Bash(true)", Outcome::Denied)]);
}

#[test]
#[ignore = "needs PowerShell"]
fn the_company_hook_for_windows_blocks_the_same_commands_and_fails_on_bad_input() {
    let powershell = env::var_os("POLICYSEAL_TEST_PWSH").expect("set POLICYSEAL_TEST_PWSH");
    let script = get_source_path(&format!(
        "{COMPANY}/layers/windows/hooks/no-forced-push.ps1"
    ));
    let run_hook = |input: &str| {
        let program = Program::other(&powershell).args(["-NoProfile", "-File", &script]);
        program.run_with_input(input)
    };
    for (command, is_blocked) in PUSHES {
        let input = json!({"tool_input": {"command": command}});
        run_hook(&input.to_string()).exits(if is_blocked { 2 } else { 0 });
    }
    run_hook("{").exits(1);
}
