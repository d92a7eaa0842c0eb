//! Publishers and approvers are shown what a release changes for the devices, whatever came before it.

use policyseal_tests::{Folder, Organisation, Outcome};
use serde_json::{Value, json};

use crate::support::*;

const CURL: &str = "Bash(curl *)";
const SSH: &str = "Bash(ssh *)";

fn create_policy(denied_rules: &[&str]) -> Folder {
    let settings = json!({ "permissions": { "deny": denied_rules } });
    Folder::with(&[("managed-settings.json", settings.to_string())])
}

fn publish(organisation: &Organisation, policy: &Folder, options: &[&str]) -> Outcome {
    let command = [
        "publish",
        policy.arg(),
        "-m",
        "A change",
        "--format",
        "json",
    ];
    organisation.run(command.iter().chain(options).copied())
}

fn publish_and_approve(
    (organisation, approver): &(Organisation, Person),
    policy: &Folder,
    options: &[&str],
) {
    let proposal_id = proposal_of(&publish(organisation, policy, options).succeeds().json());
    approver.does(&format!("approve {proposal_id}")).succeeds();
}

/// Proposes `policy`. Returns the outputs of `diff`, `publish` and `proposals show`, and the JSON diff.
fn collect_views(
    (organisation, approver): &(Organisation, Person),
    policy: &Folder,
) -> ([Outcome; 3], Value) {
    let diff_json = organisation.json(["diff", policy.arg()]);
    let outcomes = [
        organisation.run(["diff", policy.arg()]),
        publish(organisation, policy, &[]),
        approver.does("proposals show"),
    ];
    let proposal_diff = approver.gets("proposals show")["diff"].take();
    for (field, value) in proposal_diff.as_object().unwrap() {
        assert_eq!(&diff_json[field], value, "{field}");
    }
    (outcomes.map(Outcome::succeeds), proposal_diff)
}

#[test]
fn republished_aborted_content_is_named_and_compared_with_the_fallback() {
    let team = four_eyes();
    publish_and_approve(&team, &create_policy(&[CURL, SSH]), &[]);
    publish_and_approve(&team, &create_policy(&[CURL]), &["--rollout", "5"]);
    team.0.does("rollout abort").succeeds();

    let (outcomes, diff) = collect_views(&team, &create_policy(&[CURL]));
    for outcome in outcomes {
        let outcome = outcome
            .says("This is the content of release 3, which was aborted.")
            .says("compares with release 2")
            .says(r#"- permissions.deny: "Bash(ssh *)""#)
            .says("It loosens the policy.");
        assert!(!format!("{outcome:?}").contains("No changes"));
    }
    assert_eq!(diff["loosens"], true);
    assert_eq!(diff["compared_with"], 2);
    assert_eq!(diff["repeats_aborted"], 3);
}

#[test]
fn an_aborted_release_stays_marked_after_later_releases() {
    let organisation = Organisation::serving();
    publish(&organisation, &create_policy(&[CURL, SSH]), &[]).succeeds();
    publish(&organisation, &create_policy(&[CURL]), &[]).succeeds();
    organisation.does("rollout abort").succeeds();
    publish(&organisation, &create_policy(&[SSH]), &[]).succeeds();

    let releases = organisation.gets("releases")["releases"].take();
    let marks = releases.as_array().unwrap().iter().map(|it| &it["aborted"]);
    assert_eq!(Vec::from_iter(marks), [false, true, false]);
    organisation.does("releases").says("[aborted] A change");
    organisation
        .does("rollback 2 -m Again")
        .succeeds()
        .says("This is the content of release 2, which was aborted.");
}

#[test]
fn a_rule_that_only_the_staged_devices_lose_is_a_loosening() {
    let team = four_eyes();
    publish_and_approve(&team, &create_policy(&[CURL, SSH]), &["--rollout", "50"]);

    let (outcomes, diff) = collect_views(&team, &{
        let policy = create_policy(&[CURL]);
        policy.write("CLAUDE.md", policyseal_tests::POLICY[1].1);
        policy
    });
    for outcome in outcomes {
        let text = format!("{}{}", outcome.stdout, outcome.stderr);
        let position = |part| text.find(part).unwrap_or_else(|| panic!("{part}: {text}"));
        assert!(position("On devices with release 2") < position("On devices with release 1"));
        assert!(position(r#"- permissions.deny: "Bash(ssh *)""#) < position("No changes."));
    }
    assert_eq!([&diff["changed"], &diff["loosens"]], [true, true]);
    assert_eq!(diff["sections"], json!([]));
    assert_eq!(diff["staged"]["release"], 2);
}

#[test]
fn a_review_names_every_group_and_starts_with_those_that_are_loosened() {
    let team = four_eyes();
    let group_names = Vec::from_iter((1..=17).map(|index| format!("team-{index:02}")));
    let group_tables = group_names
        .iter()
        .map(|it| format!("[groups.{it}]\nlayers = [\"teams\"]\n"));
    let policy = create_policy(&[CURL]);
    policy.write("policyseal.toml", String::from_iter(group_tables));
    let layer_settings = "layers/teams/managed-settings.json";
    policy.write(
        layer_settings,
        json!({ "permissions": { "deny": [SSH] } }).to_string(),
    );
    publish_and_approve(&team, &policy, &[]);

    policy.write(
        layer_settings,
        json!({ "permissions": { "deny": [CURL] } }).to_string(),
    );
    policy.write("CLAUDE.md", "For every group.\n");
    let (outcomes, diff) = collect_views(&team, &policy);
    for outcome in outcomes {
        outcome.says(&group_names.join(", "));
    }
    assert_eq!(diff["sections"][0]["groups"], json!(group_names));
    assert_eq!(diff["sections"][1]["groups"], json!(["default"]));
}

#[test]
fn publish_refuses_a_failing_test_and_the_approver_sees_the_result() {
    let team = four_eyes();
    let (organisation, approver) = &team;
    let format_test = |call| format!("[[test]]\ncall = \"{call}\"\nexpect = \"deny\"\n");
    let policy = create_policy(&[CURL]);
    policy.write("tests/curl.toml", format_test("Bash(curl example.com)"));
    policy.write("tests/ssh.toml", format_test("Bash(ssh example.com)"));

    let refused = publish(organisation, &policy, &[]).exits(1);
    let refused = refused.says("nothing was signed: 1 test of");
    assert_eq!(refused.json()["tests"][0]["file"], "tests/ssh.toml");
    organisation
        .run(["publish", policy.arg(), "-m", "A change"])
        .exits(1)
        .says("tests/ssh.toml:2 expects deny");
    assert_eq!(approver.gets("proposals")["proposals"], json!([]));

    policy.write(
        "managed-settings.json",
        create_policy(&[CURL, SSH]).read("managed-settings.json"),
    );
    publish(organisation, &policy, &[])
        .succeeds()
        .says("Tests: 2 passed.");
    assert_eq!(approver.gets("proposals show")["tests"]["passed"], 2);
    approver
        .does("approve --yes")
        .succeeds()
        .says("2 policy tests passed");
    assert_eq!(
        organisation.gets("releases")["releases"][0]["tests"]["passed"],
        2
    );

    publish(organisation, &create_policy(&[CURL]), &[]).succeeds();
    approver
        .does("proposals show")
        .says("No policy tests were run")
        .says("It has 2 policy tests fewer than release 2.");
}

#[test]
fn a_group_from_an_aborted_release_is_shown_as_new_and_cannot_bypass_stages() {
    let organisation = Organisation::serving();
    publish(&organisation, &create_policy(&[CURL, SSH]), &[]).succeeds();
    let policy = create_policy(&[CURL, SSH]);
    let remove_rules = |rules: &[&str]| {
        let layer = format!("[layers.lax]\nremove = {{ \"permissions.deny\" = {rules:?} }}\n");
        policy.write(
            "policyseal.toml",
            format!("[groups.lax]\nlayers = [\"lax\"]\n{layer}"),
        );
    };
    policy.write("layers/lax/CLAUDE.md", "For a lax group.\n");
    remove_rules(&[SSH]);
    publish(&organisation, &policy, &["--rollout", "5"]).succeeds();
    organisation.device_in("lax");
    organisation
        .does("rollout abort")
        .says("Devices in lax keep this release");

    policy.write("CLAUDE.md", "For every group.\n");
    let diff = organisation.json(["diff", policy.arg()]);
    assert_eq!(diff["sections"][0]["groups"], json!(["lax"]));
    assert_eq!(diff["sections"][0]["loosens"], true);
    assert_eq!(diff["staged"]["loosens"], false);
    publish(&organisation, &policy, &["--rollout", "5"])
        .exits(1)
        .says("the change to the group lax cannot be staged");
}

#[test]
#[cfg(unix)]
fn publish_runs_the_tests_in_a_linked_directory() {
    let organisation = Organisation::serving();
    let policy = create_policy(&[CURL]);
    policy.write(
        ".shared/ssh.toml",
        "[[test]]\ncall = \"Bash(ssh host)\"\nexpect = \"deny\"\n",
    );
    std::os::unix::fs::symlink(".shared", policy.join("tests")).unwrap();
    std::os::unix::fs::symlink("missing", policy.join(".shared/.#ssh.toml")).unwrap();
    publish(&organisation, &policy, &[])
        .exits(1)
        .says("1 test of");
}
