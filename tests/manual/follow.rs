//! One test for each page that has commands. It runs them all, except where it says why it cannot.

use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread;

use crate::page::Page;
use crate::reader::{Reader, assert_shows};

const CI_RUNS_IT: &str = "it builds the project, and `.ci/run` runs it";

#[test]
fn every_page_that_has_commands_is_followed() {
    for page in Page::all().iter().filter(|it| !it.commands().is_empty()) {
        let is_followed = include_str!("follow.rs").contains(&format!("(\"{}\")", page.name));
        assert!(is_followed, "{} needs a test here", page.name);
    }
}

#[test]
fn readme() {
    let mut reader = Reader::of("README.md");
    reader
        .skip_block("examples/quickstart.sh", CI_RUNS_IT)
        .skip("cargo install", "it writes to the real ~/.cargo")
        .through("policyseal devices")
        .succeeds()
        .says("compliant");

    let settings = "{\n  \"permissions\": {\n    \"deny\": [\"Read(/etc/secrets/**)\"]\n  }\n}";
    reader
        .folder
        .write("policy/managed-settings.json", settings);
    let checked = reader.shell("policyseal check policy").exits(1);
    assert_shows(&checked, reader.block("error[single-slash]"));
}

#[test]
fn contributing() {
    Reader::of("CONTRIBUTING.md").skip_block("cargo test", CI_RUNS_IT);
}

#[test]
fn testing() {
    Reader::of("docs/testing.md").skip_the_rest("they run the tests themselves");
}

#[test]
fn performance() {
    Reader::of("docs/performance.md").skip_the_rest("it is the benchmark, which takes minutes");
}

#[test]
fn example_company() {
    let mut reader = Reader::of("examples/company/README.md");
    reader.copy("examples/company", "examples/company");
    reader.read_on();
}

#[test]
fn policy() {
    let mut reader = Reader::at_work("docs/policy.md");
    reader.does("rm -r policy");
    reader.read_on();

    let fingerprint = reader.does("policyseal keys fingerprint");
    let config = reader
        .block("[groups.contractors]")
        .replace("FINGERPRINT", &fingerprint);
    for (path, contents) in [
        (
            "policyseal.toml",
            &*format!("{config}\n{}", reader.block("[[exceptions]]")),
        ),
        (
            "layers/engineering/managed-settings.json",
            r#"{"someNewKey": true, "permissions": {"allow": ["WebFetch"]}}"#,
        ),
        (
            "layers/contractors/managed-settings.json",
            r#"{"availableModels": ["sonnet"], "enforceAvailableModels": true}"#,
        ),
        ("layers/windows/CLAUDE.md", "Use PowerShell.\n"),
    ] {
        reader.folder.write(&format!("policy/{path}"), contents);
    }
    reader.does("policyseal publish policy -m 'Add groups'");

    let twice = "{\n  \"permissions\": {\n    \"deny\": []\n  },\n  \"permissions\": {\n  }\n}";
    reader.folder.write("policy/managed-settings.json", twice);
    let checked = reader.shell("policyseal check policy").exits(1);
    assert_shows(&checked, reader.block("error[duplicate-key]"));
}

#[test]
fn explain() {
    let mut reader = Reader::of("docs/explain.md");
    reader.copy("examples/company", "policy");
    reader
        .folder
        .write("policy/tests/page.toml", reader.block("[[test]]"));
    reader.skip("cargo test", CI_RUNS_IT).skip_block(
        "npm install",
        "it downloads the client; the suite `rules` runs `--client`",
    );
    reader.does("policyseal test policy");
}

#[test]
fn clients() {
    let mut reader = Reader::at_work("docs/clients.md");
    for (path, contents) in [
        (
            "policy/clients/freecode/settings.json",
            r#"{"permissions": {"deny": ["Bash"]}}"#,
        ),
        (
            "policy/clients/pw-code/code.json",
            r#"{"permissionMode": "read-only"}"#,
        ),
        ("DEVICE/home/user/.profile", ""),
    ] {
        reader.folder.write(path, contents);
    }
    reader.does("policyseal publish policy -m 'Add two clients'");
    enrol(&reader);
    reader
        .fill("user-sync", "user-sync --home /home/user")
        .read_on();
}

#[test]
fn agent() {
    let mut reader = Reader::at_work("docs/agent.md");
    reader
        .fill("policyseal-agent run", "policyseal-agent run &")
        .read_on();

    let fingerprint = reader.does("policyseal keys fingerprint");
    let recipe = reader
        .block("RUN ")
        .split_once("RUN ")
        .unwrap()
        .1
        .to_owned();
    reader
        .fill("FINGERPRINT", &fingerprint)
        .fill("/tmp/", "./")
        .fill("policyseal-agent", "policyseal-agent --root IMAGE")
        .does(&format!(
            "{recipe}\npolicyseal-agent verify --trust FINGERPRINT"
        ));
}

#[test]
fn verdicts() {
    let mut reader = Reader::at_work("docs/verdicts.md");
    reader.does(
        r#"policyseal token create --group contractors | policyseal-agent enroll --token-file -
           echo '{"allowManagedHooksOnly": false}' > DEVICE/etc/claude-code/managed-settings.d/10-endpoint-vendor.json"#,
    );
    reader.read_on();
}

#[test]
fn devices() {
    let mut reader = Reader::at_work("docs/devices.md");
    let id = enrol(&reader);
    reader.fill("lap-0142", &id).read_on();
}

#[test]
fn rollouts() {
    let mut reader = Reader::at_work("docs/rollouts.md");
    enrol(&reader);
    change_the_policy(&reader);
    reader.read_on();
}

#[test]
fn team() {
    let mut reader = Reader::at_work("docs/team.md");
    let login = reader
        .fill(
            "policyseal login invitation",
            "policyseal login invitation --profile newcomer",
        )
        .through("policyseal login");
    let key = last_word(&advised(&login.succeeds(), "policyseal keys add"));
    let login = reader
        .fill("MCowBQYDK2VwAyEA...", &key)
        .through("login --ci")
        .succeeds();
    reader.does(&advised(&login, "policyseal keys add"));

    change_the_policy(&reader);
    reader
        .set("POLICYSEAL_CREDENTIALS", login.stdout.trim())
        .set("COMMIT_MESSAGE", "From CI")
        .through("policyseal publish")
        .succeeds()
        .says("Published release 2");

    reader.set("POLICYSEAL_CREDENTIALS", "");
    reader.does(
        "policyseal keys remove release ci && policyseal keys remove release publisher@example.com",
    );
    let login = reader.shell(
        "policyseal users invite security@example.com --role publisher | policyseal login --profile security",
    );
    reader.does(&advised(&login, "policyseal keys add"));
    reader.through("keys threshold").succeeds();
    reader.does("policyseal approve --yes --profile security");
    change_the_policy(&reader);
    reader.read_on();
}

#[test]
fn keys() {
    let mut reader = Reader::at_work("docs/keys.md");
    reader.does(
        "mkdir second third
         policyseal users invite second@example.com --role admin | policyseal login --profile second",
    );
    let third = reader.does("policyseal keys new root --root-key third/root.key");
    let second = reader
        .fill("/media/stick", "second")
        .through("keys new root")
        .succeeds();
    reader
        .fill("PUBLIC_KEY", second.stdout.trim())
        .up_to("third@example.com");
    let proposed = reader
        .fill("PUBLIC_KEY", &third)
        .through("third@example.com")
        .succeeds();
    let id = last_word(&advised(&proposed, "policyseal approve"));
    reader.fill("approve ID", &format!("approve {id} --profile second"));

    // The page goes on with one root key again.
    reader.up_to("keys add url").does(
        "policyseal keys threshold root 1
         policyseal approve --yes --profile second --root-key second/root.key",
    );
    reader
        .fill("https://old.example.com", "https://127.0.0.1:8443")
        .fill("https://new.example.com", "https://localhost:8443")
        .up_to("keys remove url")
        .does_in_the_end("POLICYSEAL_URL=https://new.example.com policyseal keys list");
    reader
        .skip_block(
            "pkcs11-tool",
            "it needs an HSM; the suite `team` runs these signers on SoftHSM",
        )
        .read_on();
}

#[test]
fn server() {
    let mut reader = Reader::of("docs/server.md");
    let receiver = TcpListener::bind("127.0.0.1:0").unwrap();
    let hook = format!("http://{}", receiver.local_addr().unwrap());
    thread::spawn(move || {
        for stream in receiver.incoming().flatten() {
            BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .find(String::is_empty);
            let _ = (&stream).write_all(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n");
            let _ = io::copy(&mut &stream, &mut io::sink());
        }
    });
    reader
        .fill("https://policy.example.com", "https://127.0.0.1:8443")
        .fill("https://hooks.example.com", &hook)
        .fill("8080", "8443")
        .fill("/backups/", "./")
        .fill("openssl rand -hex 32", &format!("echo {}", "5e".repeat(32)));
    for _ in ["with TLS", "behind a proxy"] {
        let server = reader.serve();
        reader.stop(&server);
    }
    const POSTGRES: &str = "it needs PostgreSQL, on which `.ci/run` runs the suite `operations`";
    reader
        .skip_block("POLICYSEAL_DATABASE", POSTGRES)
        .skip_block("restore move.zip", POSTGRES)
        .serve();
    reader.through("webhooks add").succeeds();
    let listed = reader
        .shell("policyseal webhooks list --format json")
        .json();
    let id = listed["webhooks"][0]["id"].as_str().unwrap();
    reader.fill(" ID", &format!(" {id}")).read_on();
}

#[test]
fn auditing() {
    let mut reader = Reader::at_work("docs/auditing.md");
    reader.folder.write(
        "DEVICE/sys/devices/virtual/dmi/id/product_serial",
        "C02XK1\n",
    );
    for inventory in ["jamf-computers.csv", "intune.csv"] {
        reader
            .folder
            .write(inventory, "Name,Serial Number\nlap-0142,C02XK1\n");
    }
    enrol(&reader);
    let fingerprint = reader.does("policyseal keys fingerprint");
    let today = jiff::Timestamp::now().strftime("%F").to_string();
    reader
        .fill("FINGERPRINT", &fingerprint)
        .fill("2027-01-01", &today)
        .fill("2027-03-31", &today)
        .skip("unzip q1.zip", "not every machine has unzip")
        .up_to("q2.zip")
        .does("policyseal audit export --from 2027-01-01 --to 2027-03-31 --out q2.zip");
    reader.up_to("unzip -q evidence.zip").skip_the_rest(
        "they need python-tuf and jq; the suite `evidence` runs them from this page",
    );
}

#[test]
fn runbooks() {
    Reader::of("docs/runbooks.md")
        .skip_the_rest("the suite `operations` runs them, after each mishap");
}

#[test]
fn console() {
    // With no browser on the path, it prints the link.
    Reader::at_work("docs/console.md").read_on();
}

#[test]
fn installing() {
    const PLATFORMS: &str = "it installs a package, or needs a container; see `.ci/platforms`";
    Reader::at_work("docs/installing.md")
        .skip("apt install ./policyseal-agent", PLATFORMS)
        .skip_block("installer -pkg", PLATFORMS)
        .skip_block("apt install ./policyseal_", PLATFORMS)
        .skip_block("docker build", PLATFORMS)
        .read_on();
}

#[test]
fn mdm() {
    Reader::at_work("docs/mdm/README.md").read_on();
}

#[test]
fn mdm_fleet() {
    let mut reader = Reader::at_work("docs/mdm/fleet.md");
    let token = reader.folder.read("token");
    reader
        .set("FLEET_SECRET_POLICYSEAL_TOKEN", token.trim())
        .fill("/usr/bin/policyseal-agent", "policyseal-agent")
        .skip("fleetctl", "it needs a Fleet server")
        .read_on();
}

/// Enrols `DEVICE`, and returns its id.
fn enrol(reader: &Reader) -> String {
    reader.does("policyseal-agent enroll --token-file token");
    let listed = reader.shell("policyseal devices --format json").json();
    listed["devices"][0]["id"].as_str().unwrap().into()
}

fn change_the_policy(reader: &Reader) {
    reader.does("echo '- One more instruction.' >> policy/CLAUDE.md");
}

/// The command that a program told its user to run next.
#[track_caller]
fn advised(outcome: &policyseal_tests::Outcome, start: &str) -> String {
    let mut lines = outcome.stdout.lines().chain(outcome.stderr.lines());
    let found = lines.find_map(|line| Some(line[line.find(start)?..].into()));
    found.unwrap_or_else(|| panic!("{start:?} is not in {outcome:?}"))
}

fn last_word(line: &str) -> String {
    line.split_whitespace().last().unwrap().into()
}
