use policyseal_tests::{Folder, Organisation, POLICY, Program, wait_until};
use serde_json::json;

use crate::support::{Colleague, Person, assert_takes, audited, invitation, query};

#[test]
fn an_invitation_works_once() {
    let organisation = Organisation::with(POLICY);
    let invitation = invitation(&organisation, "auditor@example.com", "auditor");
    let auditor = Person::stranger();
    let joined = auditor.logs_in(&invitation).succeeds().json();
    assert_eq!(
        (&joined["role"], &joined["public_key"]),
        (&json!("auditor"), &json!(null))
    );
    assert_eq!(auditor.gets("releases")["releases"][0]["release"], 1);
    auditor
        .publishes("Mine.\n", &[])
        .exits(1)
        .says("your role is auditor");

    Person::stranger()
        .logs_in(&invitation)
        .exits(1)
        .says("used, cancelled or expired");
    // Nor does a second try cost the first its credential.
    auditor.logs_in(&invitation).exits(1);
    auditor.does("releases").succeeds();
    assert_eq!(audited(&organisation, "user.login").len(), 1);
}

#[test]
fn a_login_whose_reply_went_missing_can_be_repeated() {
    let organisation = Organisation::serving();
    let (invitation, person) = (
        invitation(&organisation, "operator", "operator"),
        Person::stranger(),
    );
    person.logs_in(&invitation).succeeds();
    let profile = person.home.join("default");
    std::fs::rename(profile.join("profile.toml"), profile.join("login.toml")).unwrap();
    person.logs_in(&invitation).succeeds();
    person.does("devices").succeeds();
}

#[test]
fn an_invitation_is_read_as_powershell_saves_it_and_never_from_an_argument() {
    let organisation = Organisation::serving();
    let invitation = invitation(&organisation, "operator", "operator");
    let person = Person::stranger();
    let refused = person
        .does(&format!("login {}", invitation.trim()))
        .exits(1);
    assert!(!refused.stderr.contains(invitation.trim()));
    person
        .logs_in(&organisation.token(&[]))
        .exits(1)
        .says("users invite");
    person
        .logs_in("\n")
        .exits(1)
        .says("the invitation is empty");

    let text = format!("\u{feff}{}\r\n", invitation.trim());
    let saved = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    let folder = Folder::with(&[("invitation.txt", saved)]);
    let login = ["login", &folder.arg_for("invitation.txt")];
    person
        .program()
        .args(login)
        .run()
        .succeeds()
        .says("as operator");
}

#[test]
fn an_invitation_expires() {
    let organisation = Organisation::serving();
    let invited = organisation.gets("users invite late --role auditor --expires 1s");
    wait_until("it lapses", || {
        organisation.does("users list").stdout.contains("lapsed")
    });
    Person::stranger()
        .logs_in(invited["invitation"].as_str().unwrap())
        .exits(1)
        .says("expired");
}

#[test]
fn someone_elses_invitation_does_not_overwrite_a_profile() {
    let organisation = Organisation::serving();
    let invitation = invitation(&organisation, "auditor", "auditor");
    let login = |args: &[&str]| {
        organisation
            .program()
            .args(args)
            .run_with_input(&invitation)
    };
    login(&["login"]).exits(1).says("--profile");
    login(&["login", "--profile", "second"]).succeeds();
    organisation
        .does("users invite another --role admin")
        .succeeds();
    organisation
        .does("users invite more --role admin --profile second")
        .exits(1);
}

#[test]
fn inviting_again_changes_the_role_at_once_and_the_credential_at_login() {
    let organisation = Organisation::with(POLICY);
    let old = Person::invited(&organisation, "colleague", "operator");
    organisation
        .does("users invite colleague --role auditor")
        .exits(1)
        .says("--again");
    organisation
        .does("users invite Colleague --role auditor --again")
        .exits(1);
    let again = organisation
        .does("users invite colleague --role auditor --again")
        .succeeds();
    old.does("token create")
        .exits(1)
        .says("your role is auditor");
    Person::stranger().logs_in(&again.stdout).succeeds();
    old.does("releases").exits(1).says("knows no user");
}

#[test]
fn ci_publishes_with_one_variable_and_no_disk() {
    let organisation = Organisation::with(POLICY);
    let device = organisation.device();
    let login = Program::policyseal().args(["login", "--ci"]);
    let joined = login
        .run_with_input(&invitation(&organisation, "ci", "publisher"))
        .succeeds();
    assert_eq!(joined.stdout.lines().count(), 1);

    struct Job(String);
    impl Colleague for Job {
        fn program(&self) -> Program {
            Program::policyseal().env("POLICYSEAL_CREDENTIALS", &self.0)
        }
    }
    let job = Job(joined.stdout.clone());
    job.publishes("From CI.\n", &[])
        .exits(1)
        .says("keys add release");
    let command = joined
        .stderr
        .lines()
        .find_map(|it| it.strip_prefix("  policyseal "));
    organisation.does(command.unwrap()).succeeds();
    job.publishes("From CI.\n", &[]).succeeds();
    assert_takes(&device, 2, "From CI.\n");
    assert_eq!(organisation.gets("releases")["releases"][0]["author"], "ci");

    let cut = Job(joined.stdout[..200].into())
        .does("releases")
        .exits(1)
        .says("cut short");
    assert!(!cut.stderr.contains(&joined.stdout[..40]));
    Job(String::new())
        .does("releases")
        .exits(1)
        .says("is empty");
}

#[test]
fn a_leaver_loses_access_and_what_they_leave_is_listed() {
    let organisation = Organisation::with(POLICY);
    let leaver = Person::signer(&organisation, "leaver", "admin");
    let token = leaver.gets("token create")["id"]
        .as_str()
        .unwrap()
        .to_owned();
    let back_door = leaver
        .does("users invite back-door --role admin")
        .succeeds()
        .stdout;

    let removed = organisation.does("users remove leaver").succeeds();
    removed
        .says(&format!("token revoke {token}"))
        .says("keys remove release leaver");
    leaver.does("releases").exits(1).says("knows no user");
    Person::stranger().logs_in(&back_door).exits(1);
    assert_eq!(
        audited(&organisation, "user.remove")[0]["subject"],
        "leaver"
    );
    organisation
        .does("users remove leaver")
        .exits(1)
        .says("users list");
}

#[test]
fn a_leavers_webhooks_are_listed_and_so_is_a_key_under_another_letter_case() {
    let organisation = Organisation::with(POLICY);
    let leaver = Person::invited(&organisation, "leaver", "admin");
    organisation.gets(&format!("keys add release Leaver {}", leaver.key));
    let add = format!("webhooks add {} --events halt", organisation.url);
    organisation.does(&add).succeeds();
    leaver.does(&add).succeeds();

    let removed = leaver.does("users remove leaver").succeeds();
    assert_eq!(removed.stdout.matches("webhooks remove").count(), 1);
    removed.says("keys remove release Leaver");
}

#[test]
fn the_last_admin_cannot_go() {
    let organisation = Organisation::serving();
    let invitation = invitation(&organisation, "heir", "admin");
    organisation
        .does("users remove admin")
        .exits(1)
        .says("no admin");
    organisation
        .does("users invite admin --role auditor --again")
        .exits(1)
        .says("no admin");
    Person::stranger().logs_in(&invitation).succeeds();
    organisation.does("users remove admin --force").succeeds();
    assert_eq!(query(&organisation, "SELECT name FROM users"), ["heir"]);
}

#[test]
fn with_every_profile_lost_the_server_and_the_root_key_are_enough() {
    let organisation = Organisation::with(POLICY);
    let device = organisation.device();
    let admin = Person::stranger();
    let invite = organisation.on_the_server(["users", "invite", "admin", "--role", "admin"]);
    admin.logs_in(&invite.run().succeeds().stdout).succeeds();

    let root_key = organisation.folder.arg_for("home/default/root.key");
    admin
        .program()
        .args(["keys", "rotate", "release", "--root-key", &root_key])
        .run()
        .succeeds();
    admin.publishes("Back.\n", &[]).succeeds();
    assert_takes(&device, 2, "Back.\n");
}

#[test]
fn the_server_has_one_name_in_the_log_and_nobody_can_take_it() {
    let organisation = Organisation::serving();
    for name in ["the server", "The  SERVER"] {
        let invite = ["users", "invite", name, "--role", "admin"];
        for refused in [
            organisation.run(invite),
            organisation.on_the_server(invite).run(),
            organisation.run(["keys", "add", "release", name, "key"]),
        ] {
            refused.exits(2).says("for the server itself");
        }
    }
    let rescue = ["users", "invite", "rescuer", "--role", "admin"];
    organisation.on_the_server(rescue).run().succeeds();
    let invited = audited(&organisation, "user.invite");
    assert_eq!(invited.len(), 1);
    assert_eq!(invited[0]["actor"], "the server");
}

#[test]
fn a_named_file_that_is_not_there_is_a_refusal() {
    let organisation = Organisation::serving();
    let (missing, fingerprint) = (organisation.folder.arg_for("missing"), "0".repeat(64));
    for command in [
        &["check"][..],
        &["login"],
        &["keys", "add", "tls"],
        &["devices", "--inventory"],
        &["audit", "verify", "--trust", &fingerprint],
        &["restore", "--data", &organisation.folder.arg_for("other")],
    ] {
        let outcome = organisation.program().args(command).args([&missing]).run();
        outcome.exits(1).says(&missing);
    }
}
