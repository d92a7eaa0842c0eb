//! What the evidence says of each release, and of what operators did.

use jiff::Timestamp;
use policyseal_tests::{Folder, Organisation, POLICY, wait_until};

use crate::support::*;
use crate::team::{Colleague, four_eyes, proposal_of};

const NO_DENY_RULE: &[(&str, &str)] =
    &[("managed-settings.json", r#"{"model": "opus"}"#), POLICY[1]];

/// Returns a time after everything so far, and not after anything that follows.
fn wait_for_next_second() -> String {
    let second = Timestamp::now().as_second() + 1;
    wait_until("the next second", || Timestamp::now().as_second() >= second);
    Timestamp::from_second(second).unwrap().to_string()
}

fn stage_release(organisation: &Organisation, policy: &[(&str, &str)]) {
    let folder = Folder::with(policy);
    organisation.json([
        "publish",
        folder.arg(),
        "-m",
        "Staged",
        "--rollout",
        "50,100",
    ]);
}

#[track_caller]
fn assert_has_row(evidence: &Evidence, parts: &[&str]) {
    let report = evidence.text("report.html");
    let mut rows = report.split("<tr>").filter_map(|it| it.split_once("</tr>"));
    assert!(
        rows.any(|(row, _)| parts.iter().all(|part| row.contains(part))),
        "{parts:?}\n{report}"
    );
}

#[test]
fn republished_aborted_content_is_compared_with_the_baseline() {
    let organisation = Organisation::with(POLICY);
    organisation.device();
    stage_release(&organisation, NO_DENY_RULE);
    organisation.does("rollout abort").succeeds();
    assert_eq!(organisation.publish(NO_DENY_RULE), 3);

    let evidence = Evidence::of(&organisation, &[]);
    let (_, appendix_entry) = evidence
        .text("report.html")
        .split_once("<h3>Release 3")
        .unwrap();
    for text in [evidence.text("diffs/3.txt"), appendix_entry] {
        for expected in [
            "Bash(curl *)",
            "loosens",
            "content of release 2, which was aborted",
        ] {
            assert!(text.contains(expected), "{expected}\n{text}");
        }
    }
    assert_eq!(
        evidence.column("releases", "rollout"),
        ["complete", "aborted", "complete"]
    );
    assert_eq!(evidence.column("releases", "compared_with"), ["", "1", "1"]);
    assert_eq!(
        evidence.column("releases", "repeats_aborted"),
        ["", "", "2"]
    );
    assert_eq!(
        evidence.column("releases", "loosens")[1..],
        ["true", "true"]
    );
    assert_has_row(&evidence, &["<td>2</td>", ">aborted<"]);
    assert!(!evidence.text("report.html").contains("cutoff"));
}

#[test]
fn a_release_that_replaces_a_staged_one_is_compared_with_both() {
    let organisation = Organisation::with(POLICY);
    organisation.device();
    stage_release(&organisation, NO_DENY_RULE);
    organisation.publish(&[NO_DENY_RULE[0], ("CLAUDE.md", "Three.\n")]);
    let evidence = Evidence::of(&organisation, &[]);
    let diff = evidence.text("diffs/3.txt");
    for expected in [
        "On devices with release 1",
        "Bash(curl *)",
        "On devices with release 2",
    ] {
        assert!(diff.contains(expected), "{expected}\n{diff}");
    }
    assert_has_row(&evidence, &["<td>2</td>", "not fully rolled out"]);
}

#[test]
fn an_abort_a_lowered_threshold_and_a_move_are_listed_with_actor_and_reason() {
    let (organisation, publisher) = four_eyes();
    let policy = Folder::with(&[POLICY[0], ("policyseal.toml", "[groups.lax]\n")]);
    let proposed = organisation.json(["publish", policy.arg(), "-m", "Earlier"]);
    publisher.gets(&format!("approve {}", proposal_of(&proposed)));
    machine(&organisation, "lap-1", "C02ABC");
    let before_abort = wait_for_next_second();
    let from = wait_for_next_second();

    organisation.gets("devices move lap-1 --group lax -m Contract-ended");
    organisation.gets("rollout abort -m Broke-the-build");
    organisation.gets("keys threshold release 1 -m Approver-left");

    let evidence = Evidence::of(&organisation, &["--from", &from]);
    assert_has_row(
        &evidence,
        &["admin", "rollout.abort", "Release 2", "Broke-the-build"],
    );
    assert_has_row(
        &evidence,
        &["admin", "lap-1", "default to lax", "Contract-ended"],
    );
    assert_has_row(
        &evidence,
        &[
            "admin",
            "lowered the release threshold from 2 to 1",
            "Approver-left",
        ],
    );
    assert_has_row(&evidence, &["<td>2</td>", ">aborted<", "before the period"]);
    let earlier = Evidence::of(&organisation, &["--to", &before_abort]);
    assert_has_row(&earlier, &["<td>2</td>", "aborted after the period"]);
}

#[test]
fn every_changed_group_is_named() {
    let organisation = Organisation::serving();
    let groups = Vec::from_iter((0..18).map(|index| format!("team-{index:02}")));
    // In release 2 the groups change alike, and in release 3 each in its own way.
    let get_texts = |group: &str| ["One.".into(), "Two.".into(), format!("Three, {group}.")];
    for release_index in 0..3 {
        let policy = Folder::with(&[POLICY[0]]);
        let declare = |group: &String| format!("[groups.{group}]\nlayers = [\"{group}\"]\n");
        policy.write(
            "policyseal.toml",
            String::from_iter(groups.iter().map(declare)),
        );
        for group in &groups {
            policy.write(
                &format!("layers/{group}/CLAUDE.md"),
                &get_texts(group)[release_index],
            );
        }
        organisation.json(["publish", policy.arg(), "-m", "A change"]);
    }
    let evidence = Evidence::of(&organisation, &[]);
    let articles = evidence.text("report.html").split("<article>").skip(2);
    let texts =
        Vec::from_iter(articles.chain(["diffs/2.txt", "diffs/3.txt"].map(|it| evidence.text(it))));
    assert_eq!(texts.len(), 4);
    for text in texts {
        assert!(groups.iter().all(|group| text.contains(group)), "{text}");
    }
}

#[test]
fn the_signed_result_of_the_policy_tests_is_shown() {
    let organisation = Organisation::with(POLICY);
    let folder = Folder::empty();
    let policy = folder.arg_for("policy");
    organisation.run(["new", &policy]).succeeds();
    organisation.json(["publish", &policy, "-m", "With tests"]);
    let evidence = Evidence::of(&organisation, &[]);
    let passed_counts = evidence.column("releases", "tests_passed");
    assert_eq!(passed_counts[0], "");
    let report = evidence.text("report.html");
    assert!(report.contains(&format!("{} policy tests passed", passed_counts[1])));
    assert!(report.contains("No policy tests were run"));
}
