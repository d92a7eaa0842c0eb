//! The scripts run as they ship, but for the values at their head that an administrator fills in
//! and the agent's path, which leads to one that is confined to a device.

use std::os::unix::fs::PermissionsExt;
use std::{env, fs};

use policyseal_tests::{Device, Folder, Outcome, Program};
use serde_json::json;

use super::{Fleet, STATUS, intune_accepts, packaged};

const AGENTS: [&str; 3] = [
    "/Library/Application Support/policyseal/bin/policyseal-agent",
    r"C:\Program Files\policyseal\policyseal-agent.exe",
    "/usr/bin/policyseal-agent",
];

/// The verdicts that end as `compliant` after a sync.
const MENDABLE: [&str; 3] = ["compliant", "untrusted", "drifted"];

impl Fleet {
    fn device(&self, verdict: &str) -> &Device {
        &self
            .devices
            .iter()
            .find(|(name, _)| *name == verdict)
            .unwrap()
            .1
    }
}

/// Where an MDM runs its scripts.
struct Endpoint {
    folder: Folder,
    fingerprint: String,
    token: String,
}

impl Endpoint {
    fn without_agent() -> Self {
        Self {
            folder: Folder::empty(),
            fingerprint: String::new(),
            token: String::new(),
        }
    }

    fn of(device: &Device) -> Self {
        let endpoint = Self::without_agent();
        let program = device.agent().0.get_program().display().to_string();
        let wrapper = format!(
            "#!/bin/sh\nexec '{program}' --root '{}' \"$@\"\n",
            device.root.arg()
        );
        endpoint.folder.write("agent", wrapper);
        fs::set_permissions(
            endpoint.folder.join("agent"),
            PermissionsExt::from_mode(0o755),
        )
        .unwrap();
        if let Ok(status) = fs::read(device.root.join(STATUS)) {
            endpoint.folder.write("status.json", status);
        }
        endpoint
    }

    fn trusting(mut self, fingerprint: &str) -> Self {
        self.fingerprint = fingerprint.into();
        self
    }

    fn with_token(mut self, token: String) -> Self {
        self.token = token;
        self
    }

    fn run(&self, script: &str) -> Outcome {
        let mut text = fs::read_to_string(packaged(script)).unwrap();
        for agent in AGENTS {
            text = text.replace(agent, &self.folder.arg_for("agent"));
        }
        let text = text
            .replace(
                "/Library/Application Support/policyseal/state",
                self.folder.arg(),
            )
            .replace(
                "fingerprint=''",
                &format!("fingerprint='{}'", self.fingerprint),
            )
            .replace(
                "fingerprint = ''",
                &format!("fingerprint = '{}'", self.fingerprint),
            )
            .replace("token=''", &format!("token='{}'", self.token));
        self.folder.write(script, text);
        let script = self.folder.arg_for(script);
        match script.ends_with(".ps1") {
            true => self.program(&tool("PWSH")).args([
                "-NoProfile",
                "-NonInteractive",
                "-File",
                &script,
            ]),
            // Jamf's own three parameters come first.
            false => self
                .program("/bin/sh")
                .args([&script, "/", "mac-7", "dev", &self.token]),
        }
        .run()
    }

    fn play(&self, options: &[&str]) -> Outcome {
        let variables = json!({
            "ansible_become": false,
            "ansible_python_interpreter": "{{ ansible_playbook_python }}",
            "policyseal_agent": self.folder.join("agent"),
            "policyseal_fingerprint": self.fingerprint,
            "policyseal_token": self.token,
        });
        self.folder.write("variables.json", variables.to_string());
        self.folder.write(
            "play.yml",
            "- {hosts: all, gather_facts: false, roles: [policyseal]}",
        );
        self.program(&tool("ANSIBLE_PLAYBOOK"))
            .env("ANSIBLE_ROLES_PATH", packaged("ansible/roles"))
            .env("ANSIBLE_REMOTE_TMP", self.folder.join("remote"))
            .args([
                "-v",
                "-c",
                "local",
                "-i",
                "localhost,",
                &self.folder.arg_for("play.yml"),
            ])
            .args(["-e", &format!("@{}", self.folder.arg_for("variables.json"))])
            .args(options)
            .run()
    }

    fn program(&self, path: &str) -> Program {
        let mut program = Program::other(path);
        program.0.env_clear();
        program
            .env("PATH", "/usr/bin:/bin")
            .env("HOME", self.folder.path())
            .env("LANG", "C.UTF-8")
            .env("POWERSHELL_TELEMETRY_OPTOUT", "1")
            .env("POWERSHELL_UPDATECHECK", "Off")
    }
}

fn tool(name: &str) -> String {
    let variable = format!("POLICYSEAL_TEST_{name}");
    env::var(&variable).unwrap_or_else(|_| panic!("set {variable} to the program's path"))
}

/// An endpoint for each word that a script can answer with, `error` aside.
fn endpoints(fleet: &Fleet) -> Vec<(&'static str, Endpoint)> {
    let devices = fleet.devices.iter();
    let mut all: Vec<_> = devices
        .map(|(verdict, device)| (*verdict, Endpoint::of(device)))
        .collect();
    all.push(("not-installed", Endpoint::without_agent()));
    all
}

/// Healthy devices, with the right fingerprint, another organisation's, and a mistyped one.
fn pinned(fleet: &Fleet) -> [(&'static str, Endpoint); 3] {
    let trusting =
        |fingerprint: &str| Endpoint::of(fleet.device("compliant")).trusting(fingerprint);
    [
        ("compliant", trusting(&fleet.organisation.fingerprint())),
        ("untrusted", trusting(&"0".repeat(64))),
        ("error", trusting("mistyped")),
    ]
}

/// Runs a script that mends, and that must succeed only if it has.
fn assert_mends(fleet: &Fleet, script: &str) {
    for (verdict, endpoint) in endpoints(fleet) {
        let outcome = endpoint.run(script);
        assert_eq!(
            outcome.status == Some(0),
            MENDABLE.contains(&verdict),
            "{verdict}: {outcome:?}"
        );
        if verdict == "not-installed" {
            outcome.says(verdict);
        }
    }
    for verdict in MENDABLE {
        assert_eq!(fleet.device(verdict).verify()["verdict"], "compliant");
    }
}

fn assert_enrols(fleet: &Fleet, script: &str) {
    let endpoint =
        Endpoint::of(fleet.device("unmanaged")).with_token(fleet.organisation.token(&[]));
    for _ in 0..2 {
        let outcome = endpoint.run(script).succeeds().says("compliant: release 1");
        assert!(!format!("{outcome:?}").contains(&endpoint.token));
    }
}

/// Gives `run` a revoked device, and a token that is still valid.
fn assert_stays_revoked(run: impl FnOnce(&Endpoint) -> Outcome) {
    let organisation = crate::drop_ins::organisation();
    let (device, token) = (Device::blank(), organisation.token(&[]));
    device.enroll(&token).succeeds();
    let id = organisation.devices()[0]["id"].clone();
    organisation.json(["devices", "revoke", id.as_str().unwrap()]);
    run(&Endpoint::of(&device).with_token(token)).says("was revoked");
    assert!(organisation.devices().is_empty());
}

#[test]
fn the_shell_scripts_do_not_undo_a_revocation() {
    assert_stays_revoked(|endpoint| endpoint.run("jamf/install.sh").exits(1));
    assert_stays_revoked(|endpoint| endpoint.run("kandji/remediate.sh"));
}

#[test]
#[ignore = "needs Ansible, in POLICYSEAL_TEST_ANSIBLE_PLAYBOOK"]
fn the_ansible_role_does_not_undo_a_revocation() {
    assert_stays_revoked(|endpoint| endpoint.play(&[]).exits(2));
}

#[test]
fn the_shell_scripts_that_only_look_tell_each_verdict() {
    let fleet = Fleet::new();
    for (verdict, endpoint) in endpoints(&fleet).into_iter().chain(pinned(&fleet)) {
        let attribute = endpoint.run("jamf/attribute-verdict.sh").succeeds();
        assert_eq!(attribute.stdout, format!("<result>{verdict}</result>\n"));
        let audit = endpoint.run("kandji/audit.sh").says(verdict);
        assert_eq!(audit.status == Some(0), verdict == "compliant");
        let discovery = endpoint.run("intune/compliance.sh").succeeds();
        assert_eq!(
            intune_accepts(&discovery.stdout, verdict),
            verdict == "compliant"
        );
    }
    for (verdict, endpoint) in endpoints(&fleet) {
        let has_none = ["unmanaged", "not-installed"].contains(&verdict);
        let release = u8::from(!has_none && verdict != "untrusted");
        let attribute = endpoint.run("jamf/attribute-release.sh").succeeds();
        assert_eq!(attribute.stdout, format!("<result>{release}</result>\n"));

        let attribute = endpoint
            .run("jamf/attribute-last-check.sh")
            .succeeds()
            .stdout;
        let checked = jiff::civil::DateTime::strptime("<result>%F %T</result>", attribute.trim());
        assert_eq!(checked.unwrap().year() == 1970, has_none, "{verdict}");
    }
}

#[test]
fn jamfs_install_script_enrols_and_mends() {
    let fleet = Fleet::new();
    assert_mends(&fleet, "jamf/install.sh");
    assert_enrols(&fleet, "jamf/install.sh");
}

#[test]
fn kandjis_remediation_enrols_and_mends_even_offline() {
    let mut fleet = Fleet::new();
    assert_mends(&fleet, "kandji/remediate.sh");
    assert_enrols(&fleet, "kandji/remediate.sh");

    fleet.organisation.kill();
    let device = fleet.device("drifted");
    fs::remove_file(device.managed("managed-settings.json")).unwrap();
    Endpoint::of(device).run("kandji/remediate.sh").succeeds();
}

#[test]
#[ignore = "needs PowerShell, in POLICYSEAL_TEST_PWSH"]
fn intunes_scripts_tell_each_verdict_and_mend() {
    let fleet = Fleet::new();
    for (verdict, endpoint) in endpoints(&fleet).into_iter().chain(pinned(&fleet)) {
        let detection = endpoint
            .run("intune/detect.ps1")
            .exits(i32::from(verdict != "compliant"));
        assert!(detection.stdout.starts_with(verdict), "{detection:?}");
        assert!(
            detection.stderr.is_empty() || verdict == "error",
            "{detection:?}"
        );
        let discovery = endpoint.run("intune/compliance.ps1").succeeds();
        assert_eq!(
            intune_accepts(&discovery.stdout, verdict),
            verdict == "compliant"
        );
    }
    assert_mends(&fleet, "intune/remediate.ps1");
}

#[test]
#[ignore = "needs Ansible, in POLICYSEAL_TEST_ANSIBLE_PLAYBOOK"]
fn the_ansible_role_fails_unless_the_policy_ends_in_force() {
    for (verdict, endpoint) in endpoints(&Fleet::new()) {
        let outcome = endpoint.play(&[]);
        match verdict {
            "compliant" => outcome.succeeds().says("changed=0"),
            "drifted" => outcome.succeeds().says("changed=1"),
            "untrusted" => outcome.succeeds(),
            "unmanaged" => outcome.exits(2).says("not enrolled"),
            "stale" => outcome.exits(2).says("expired"),
            _ => outcome.exits(2).says(&format!("{verdict}: ")),
        };
    }
}

#[test]
#[ignore = "needs Ansible, in POLICYSEAL_TEST_ANSIBLE_PLAYBOOK"]
fn the_ansible_role_foretells_a_change_in_check_mode_and_makes_it_once() {
    let (organisation, device) = (crate::drop_ins::organisation(), Device::blank());
    let endpoint = Endpoint::of(&device).with_token(organisation.token(&[]));
    let endpoint = endpoint.trusting(&organisation.fingerprint());
    endpoint.play(&["--check"]).succeeds().says("changed=1");
    assert!(device.root.files("").is_empty() && organisation.devices().is_empty());

    let outcome = endpoint.play(&[]).succeeds().says("changed=1");
    assert!(!format!("{outcome:?}").contains(&endpoint.token));
    endpoint.play(&[]).succeeds().says("changed=0");
    endpoint.play(&["--check"]).succeeds().says("changed=0");
}

/// osquery's SQL is SQLite's, and a view stands in for fleetd's table.
#[test]
#[ignore = "needs SQLite's shell, in POLICYSEAL_TEST_SQLITE"]
fn fleets_policies_pass_only_a_device_that_was_compliant_just_now() {
    let policies = fs::read_to_string(packaged("fleet/policies.yml")).unwrap();
    let queries: Vec<_> = policies
        .split("query: >-")
        .skip(1)
        .map(|rest| rest.split(';').next().unwrap())
        .collect();
    assert_eq!(queries.len(), 3);
    let assert_passes = |status: &str, expected: bool| {
        for query in &queries {
            let path = query.split('\'').nth(1).unwrap();
            let table = format!(
                "SELECT '{path}' AS path, key, CAST(value AS TEXT) AS value FROM json_each('{status}')"
            );
            let sql = format!("CREATE VIEW parse_json AS {table}; {query};");
            let rows = Program::other(tool("SQLITE"))
                .args([":memory:", &sql])
                .run()
                .succeeds();
            assert_eq!(!rows.stdout.is_empty(), expected, "{status}");
        }
    };
    let fleet = Fleet::new();
    // The last word of a device that has expired since.
    assert_passes(&fleet.device("stale").root.read(STATUS), false);
    for (verdict, device) in &fleet.devices {
        device.run(["sync"]);
        let status = fs::read_to_string(device.root.join(STATUS)).unwrap_or("{}".into());
        assert_passes(&status, MENDABLE.contains(verdict));
    }
    let status = fleet.device("compliant").root.read(STATUS);
    assert_passes(
        &status.replace("\"checked_at\":1", "\"checked_at\":"),
        false,
    );
}
