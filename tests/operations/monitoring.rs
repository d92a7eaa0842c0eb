use policyseal_shared::verdict::Verdict;
use policyseal_tests::puppet::{fleet, sync_all};
use policyseal_tests::{Organisation, POLICY};
use serde_json::Value;

use crate::support::*;

#[test]
fn metrics_show_verdicts_the_rollout_and_each_expiry() {
    let mut organisation = Organisation::serving();
    restart_with_metrics_token(&mut organisation);
    let empty = metrics(&organisation);
    assert_eq!(empty["database_up"], 1.0);
    assert!(!empty.contains_key("release"));

    organisation.publish(POLICY);
    let mut devices = fleet(&organisation, "default", 4);
    devices[3].verdict = Verdict::Shadowed;
    publish(&organisation, "Two.\n", &["--rollout", "50,100"]);
    sync_all(&mut devices);
    devices[1].fail("broken");
    let metrics = metrics(&organisation);
    for (name, value) in [
        (r#"devices{verdict="compliant"}"#, 3),
        (r#"devices{verdict="shadowed"}"#, 1),
        (r#"devices{verdict="silent"}"#, 0),
        (
            r#"group_devices{group="default",os="linux",verdict="compliant"}"#,
            3,
        ),
        (r#"rollout_state{state="halted"}"#, 1),
        (r#"rollout_state{state="rolling"}"#, 0),
        (r#"requests_total{code="204"}"#, 9),
        ("release", 2),
        ("rollout_percent", 50),
        ("rollout_devices", 4),
        ("rollout_updated", 2),
        ("rollout_failed", 1),
    ] {
        assert_eq!(metrics.get(name), Some(&value.into()), "{name}");
    }
    for (signature, days) in [("root", 1826.0), ("release", 365.0), ("online", 7.0)] {
        let name = format!("expiry_days{{signature=\"{signature}\"}}");
        assert_eq!(metrics[&name].round(), days);
    }
    assert!(metrics["connections"] >= 1.0);
}

#[test]
fn the_metrics_token_opens_nothing_else_and_must_be_a_strong_one() {
    let mut organisation = Organisation::serving();
    restart_with_metrics_token(&mut organisation);
    let request = client().get(format!("{}/v1/devices", organisation.url));
    let reply = request.bearer_auth(METRICS_TOKEN).send().unwrap();
    assert_eq!(reply.status(), 401);

    organisation.folder.write("weak", "password\n");
    let weak = organisation.folder.arg_for("weak");
    let serve = organisation.serve().args(["--metrics-token-file", &weak]);
    serve.run().exits(1).says("openssl rand -hex 32");
}

#[test]
fn every_line_of_a_json_log_is_an_object_and_none_holds_a_secret() {
    let mut organisation = Organisation::created();
    let options = ["--log-format", "json", "--log-level", "debug"];
    restart(&mut organisation, &options);
    organisation.publish(POLICY);
    organisation.device();
    let second = organisation.serve().args(options).run().exits(3);
    organisation.kill();

    let log = organisation.log() + &second.stderr;
    let parse = |line| serde_json::from_str::<Value>(line).unwrap();
    let lines = Vec::from_iter(log.lines().map(parse));
    let line = |field: &str, value: &str| lines.iter().find(|it| it[field] == value).unwrap();
    let published = line("message", "release.publish");
    assert_eq!(published["actor"], "admin");
    assert_eq!(published["subject"], "1");
    assert_eq!(line("request", "POST /v1/enroll")["status"], 200);
    let failure = line("level", "ERROR")["message"].as_str().unwrap();
    assert!(failure.contains("cannot listen"));
    assert!(!log.contains(&admin(&organisation).to_bearer().replace("Bearer ", "")));
}

#[test]
#[ignore = "needs faketime"]
fn a_coming_expiry_is_logged_and_shown_with_its_effect() {
    let (mut organisation, clock) = (
        Organisation::with(POLICY),
        policyseal_tests::Clock::default(),
    );
    assert!(!organisation.log().contains("expires"));
    for (days, expected) in [
        (306, "WARN The release expires"),
        (366, "ERROR The release expired"),
    ] {
        organisation.kill();
        clock.set_days_ahead(days);
        organisation.start_as(clock.rules(organisation.serve()));
        policyseal_tests::wait_until("the expiry is logged", || {
            organisation.log().contains(expected)
        });
        assert!(organisation.log().contains("new devices get no policy"));
        let listed = clock
            .rules(organisation.policyseal())
            .args(["releases"])
            .run();
        listed
            .succeeds()
            .says("turn stale")
            .says("keys renew release");
    }
}
