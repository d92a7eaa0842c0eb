//! A restore brings back no access that was ended after the backup.

use policyseal_tests::{Device, Folder, Organisation, POLICY, wait_until};
use serde_json::{Value, json};

use crate::support::{Colleague, Person, assert_takes, audited, in_database, invitation};

/// An organisation in which access was ended after `backup`.
struct Fixture {
    organisation: Organisation,
    backup: Folder,
    removed: Person,
    demoted: Person,
    /// It holds a credential that its user has since replaced.
    stolen_profile: Person,
    cancelled_invitation: String,
    revoked_token: Value,
    revoked_device: Device,
    kept_token: String,
    kept_device: Device,
}

impl Fixture {
    fn new(serve_options: &[&str]) -> Self {
        let mut organisation = Organisation::created();
        organisation.start_as(organisation.serve().args(serve_options));
        organisation.publish(POLICY);
        let removed = Person::signer(&organisation, "removed", "admin");
        let demoted = Person::invited(&organisation, "demoted", "admin");
        let stolen_profile = Person::invited(&organisation, "robbed", "operator");
        let cancelled_invitation = removed.does("users invite via --role admin").stdout;
        let revoked_token = organisation.gets("token create");
        let add_webhook = format!("webhooks add {} --events halt", organisation.url);
        let webhook = organisation.gets(&add_webhook);
        let revoked_device = organisation.device();
        let revoked_id = organisation.devices()[0]["id"].clone();
        let (kept_token, kept_device) = (organisation.token(&[]), organisation.device());
        let backup = organisation.backup();

        organisation.gets("users remove removed");
        organisation.gets("users invite demoted --role auditor --again");
        let again = organisation.does("users invite robbed --role operator --again");
        Person::stranger().logs_in(&again.stdout).succeeds();
        for (command, id) in [
            ("token revoke", &revoked_token["id"]),
            ("webhooks remove", &webhook["id"]),
            ("devices revoke", &revoked_id),
        ] {
            organisation.gets(&format!("{command} {}", id.as_str().unwrap()));
        }
        organisation.publishes("Two.\n", &[]).succeeds();
        Self {
            organisation,
            backup,
            removed,
            demoted,
            stolen_profile,
            cancelled_invitation,
            revoked_token,
            revoked_device,
            kept_token,
            kept_device,
        }
    }

    fn restore_and_replay(&mut self, history: &str) -> Value {
        self.organisation
            .restore_with(&self.backup, &["--admin", "admin"]);
        self.organisation.folder.write("history", history);
        self.replay_history()
    }

    fn replay_history(&self) -> Value {
        let path = self.organisation.folder.arg_for("history");
        self.organisation.json(["access", "replay", &path])
    }

    /// Confirms everything, and asserts that only what was ended stays ended.
    #[track_caller]
    fn assert_access_stays_ended(&self) {
        let organisation = &self.organisation;
        organisation
            .publishes("Three.\n", &["--recover"])
            .succeeds();
        organisation.gets("access confirm --all");
        self.removed.does("releases").exits(1).says("knows no user");
        self.stolen_profile
            .does("releases")
            .exits(1)
            .says("knows no user");
        self.demoted
            .does("token create")
            .exits(1)
            .says("your role is auditor");
        Person::stranger()
            .logs_in(&self.cancelled_invitation)
            .exits(1);
        let enrolment = Device::blank().enroll(self.revoked_token["token"].as_str().unwrap());
        enrolment.exits(1).says("revoked");
        self.revoked_device.run(["sync"]).exits(1).says("revoked");
        assert_eq!(organisation.gets("webhooks list")["webhooks"], json!([]));

        assert_takes(&self.kept_device, 3, "Three.\n");
        Device::blank().enroll(&self.kept_token).succeeds();
        assert_eq!(self.replay_history()["effects"], json!([]));
        organisation
            .does("access list")
            .succeeds()
            .says("Nothing is suspended");
    }
}

#[test]
fn nothing_that_was_restored_works_and_only_the_server_can_name_the_first_admin() {
    let mut fixture = Fixture::new(&[]);
    let restored = fixture.organisation.restore_with(&fixture.backup, &[]);
    restored
        .says("admin, demoted, removed")
        .says("access confirm --user NAME --data");
    let (organisation, removed) = (&fixture.organisation, &fixture.removed);
    let assert_suspended = || {
        for line in ["users invite another --role admin", "access confirm --all"] {
            removed.does(line).exits(1).says("suspended");
        }
        removed
            .publishes("Mine.\n", &["--recover"])
            .exits(1)
            .says("suspended");
        let login = Person::stranger().logs_in(&fixture.cancelled_invitation);
        login.exits(1).says("suspended");
        Device::blank()
            .enroll(&fixture.kept_token)
            .exits(3)
            .says("suspended");
        fixture
            .revoked_device
            .run(["sync"])
            .exits(3)
            .says("suspended");
    };
    assert_suspended();
    organisation
        .does("access confirm --all")
        .exits(1)
        .says("--data");

    let confirm = organisation.on_the_server(["access", "confirm", "--user", "admin"]);
    confirm.run().succeeds().says("1 user");
    assert_eq!(
        organisation.gets("access list")["suspended_device_count"],
        2
    );
    organisation
        .publishes("Three.\n", &["--recover"])
        .succeeds();
    assert_suspended();
    organisation
        .does("users remove admin --force")
        .exits(1)
        .says("no admin");
    organisation
        .does("access confirm --user nobody")
        .exits(1)
        .says("no user");
    assert_eq!(
        audited(organisation, "access.confirm")[0]["actor"],
        "the server"
    );
}

#[test]
fn a_suspended_device_keeps_its_policy_and_identity_and_its_service_resumes() {
    let mut organisation = Organisation::with(POLICY);
    let (device, token) = (organisation.device(), organisation.token(&[]));
    let id = organisation.devices()[0]["id"].clone();
    organisation.restore_with(&organisation.backup(), &["--admin", "admin"]);
    organisation.publishes("Two.\n", &[]).succeeds();
    device.enroll(&token).exits(3).says("suspended");
    std::fs::write(device.managed("CLAUDE.md"), "Tampered.\n").unwrap();
    device.run(["sync"]).exits(3);
    assert_eq!(device.read("CLAUDE.md"), POLICY[1].1);

    let log = organisation.folder.join("agent.log");
    let mut service = device.agent().args(["run"]);
    service.0.stderr(std::fs::File::create(&log).unwrap());
    let _service = ChildGuard(service.0.spawn().unwrap());
    wait_until("the service is refused", || {
        organisation.folder.read("agent.log").contains("suspended")
    });
    organisation.gets(&format!("access confirm --device {}", id.as_str().unwrap()));
    let show = format!("devices show {}", id.as_str().unwrap());
    wait_until("the service has reported its update and its repair", || {
        let shown = organisation.gets(&show);
        shown["release"] == 2 && shown["events"] != json!([])
    });
    assert_eq!(organisation.devices().len(), 1);
}

struct ChildGuard(std::process::Child);

impl Drop for ChildGuard {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn the_text_log_replays_what_was_ended() {
    let mut fixture = Fixture::new(&[]);
    let replayed = fixture.restore_and_replay(&fixture.organisation.log());
    assert_eq!(replayed["gaps"], json!([]));
    fixture.assert_access_stays_ended();
}

#[test]
fn the_json_log_replays_what_was_ended() {
    let mut fixture = Fixture::new(&["--log-format", "json"]);
    fixture.restore_and_replay(&fixture.organisation.log());
    fixture.assert_access_stays_ended();
}

#[test]
fn an_evidence_export_replays_what_was_ended_even_after_a_confirmation() {
    let mut fixture = Fixture::new(&[]);
    let organisation = &mut fixture.organisation;
    let path = organisation.folder.arg_for("history");
    organisation.json(["audit", "export", "--out", &path]);
    organisation.restore_with(&fixture.backup, &["--admin", "admin"]);
    organisation.gets("access confirm --all");
    fixture.replay_history();
    fixture.assert_access_stays_ended();
}

#[test]
fn a_log_with_no_roles_leaves_a_reinvited_user_suspended() {
    let mut fixture = Fixture::new(&[]);
    let log = fixture.organisation.log();
    // As 0.1.0 wrote it.
    let lines = log.lines().filter(|line| !line.contains("user.demote"));
    let lines = lines.map(|line| line.split(" role=").next().unwrap());
    let replayed = fixture.restore_and_replay(&Vec::from_iter(lines).join("\r\n"));
    assert_eq!(replayed["gaps"].as_array().unwrap().len(), 1);
    fixture.organisation.gets("access confirm --all");
    fixture
        .demoted
        .does("token create")
        .exits(1)
        .says("suspended");
}

#[test]
fn a_replay_spares_a_login_since_the_restore_and_refuses_other_files() {
    let mut organisation = Organisation::with(POLICY);
    let backup = organisation.backup();
    let again = organisation
        .does("users invite admin --role admin --again")
        .stdout;
    organisation
        .program()
        .args(["login"])
        .run_with_input(&again)
        .succeeds();
    organisation.folder.write("own.log", organisation.log());
    organisation
        .folder
        .write("other.log", Organisation::with(POLICY).log());
    organisation.folder.write("notes.txt", "Nothing.\n");
    organisation.restore_with(&backup, &[]);

    let invite = organisation.on_the_server(["users", "invite", "admin", "--role", "admin"]);
    let login = organisation.program().args(["login"]);
    login.run_with_input(&invite.run().stdout).succeeds();
    let replay = |name| organisation.run(["access", "replay", &organisation.folder.arg_for(name)]);
    replay("other.log").exits(1).says("another organisation");
    replay("notes.txt").exits(1).says("no audit entry");
    replay("own.log").succeeds().says("0 changes");
    invitation(&organisation, "newcomer", "auditor");
}

#[test]
fn a_restore_that_was_cut_short_before_it_suspended_anything_is_not_served() {
    let mut organisation = Organisation::serving();
    organisation.kill();
    let mark = sqlx::query("CREATE TABLE unfinished_restore (id BIGINT)");
    in_database(&organisation, async |db| mark.execute(db).await.unwrap());
    organisation.serve().run().exits(1).says("did not finish");
}

#[test]
fn a_replay_suspends_a_spent_token_and_names_a_revoked_device_that_the_backup_lacks() {
    let mut organisation = Organisation::with(policyseal_tests::POLICY);
    let token = organisation.token(&["--max-uses", "1"]);
    let backup = organisation.backup();
    Device::blank().enroll(&token).succeeds();
    let device_id = organisation.devices()[0]["id"].as_str().unwrap().to_owned();
    organisation.gets(&format!("devices revoke {device_id}"));
    organisation.folder.write("history", organisation.log());

    organisation.restore_with(&backup, &["--admin", "admin"]);
    let history = organisation.folder.arg_for("history");
    organisation
        .run(["access", "replay", &history])
        .succeeds()
        .says("has a limit on uses")
        .says(&format!(
            "The revoked device {device_id} is not in the backup"
        ));
    organisation.gets("access confirm --all");
    assert_ne!(Device::blank().enroll(&token).status, Some(0));
    assert!(organisation.devices().is_empty());
}
