//! A server that changes its own records, and seals the result with its real key.

use jiff::SignedDuration;
use policyseal::api::AuditEntry;
use policyseal::evidence::records::ORIGIN;
use policyseal::store::keys;
use policyseal_shared::DeviceId;
use policyseal_shared::tuf::{Document, SecretKey};
use policyseal_tests::forge::{new_key, resigned};
use policyseal_tests::{Organisation, POLICY};
use serde_json::json;
use sqlx::AssertSqlSafe;

use crate::support::*;
use crate::team::{Colleague, query};

/// Writes the log again without `action`, with every number and hash in order.
fn forget(organisation: &Organisation, action: &str) {
    let texts = query(
        organisation,
        "SELECT entry FROM audit_log ORDER BY sequence",
    );
    let entries = texts.iter().map(|it| serde_json::from_str(it).unwrap());
    let kept = Vec::from_iter(entries.filter(|it: &AuditEntry| it.action != action));
    assert!(kept.len() < texts.len());
    execute(organisation, "DELETE FROM audit_log");
    change(organisation, async |change| {
        change.state.audit_head = ORIGIN;
        for it in kept {
            change.now = it.at;
            let audited = change.audit(&it.actor, &it.action, it.subject, it.detail);
            audited.await.unwrap();
        }
    });
}

fn online_key(organisation: &Organisation) -> SecretKey {
    change(organisation, async |change| {
        let roots = keys::roots(change.db(), 1).await.unwrap();
        keys::online(change.db(), &roots).await.unwrap().unwrap()
    })
}

#[test]
fn a_publisher_will_not_sign_over_a_rewritten_log() {
    let organisation = Organisation::serving();
    organisation.token(&[]);
    organisation.publish(POLICY);
    forget(&organisation, "token.create");

    let refused = organisation.publishes("Two.\n", &[]).exits(1);
    refused.says("does not continue the one that release 1 vouches for");
    assert_eq!(organisation.gets("releases")["releases"][0]["release"], 1);

    let (evidence, exported) = Evidence::unchecked(&organisation);
    exported.exits(1).says("treat the server as stolen");
    assert!(
        evidence
            .text("report.html")
            .contains("do not hold together")
    );
    let verified = evidence.verify(&[]).exits(1);
    verified.says("is not the one that the publishers of release 1 signed");

    // Going on is possible, but does not make the past verify.
    organisation.publishes("Two.\n", &["--recover"]).succeeds();
    Evidence::unchecked(&organisation).0.verify(&[]).exits(1);
}

#[test]
fn a_publisher_will_not_sign_over_an_altered_or_missing_entry() {
    for sql in [
        "UPDATE audit_log SET entry = REPLACE(entry, 'admin', 'guest') WHERE noun = 'token'",
        "DELETE FROM audit_log WHERE noun = 'token'",
    ] {
        let organisation = Organisation::with(POLICY);
        organisation.device();
        execute(&organisation, sql);
        let refused = organisation.publishes("Two.\n", &[]);
        refused.exits(1).says("it breaks after entry");
        Evidence::unchecked(&organisation)
            .0
            .verify(&[])
            .exits(1)
            .says(LOG);
    }
}

#[test]
fn an_earlier_export_shows_a_rewriting_that_no_release_covers() {
    let organisation = Organisation::with(POLICY);
    organisation.token(&[]);
    let earlier = Evidence::of(&organisation, &[]);
    forget(&organisation, "token.create");

    let later = Evidence::of(&organisation, &[]);
    let outcome = later.verify_since(&earlier).exits(1);
    outcome
        .says("rewritten: records/log.jsonl")
        .says("is not as the earlier export has it");
}

#[test]
fn an_earlier_export_shows_a_hidden_report_or_silence() {
    for sql in [
        "DELETE FROM reports WHERE document LIKE '%detected%' AND NOT EXISTS (SELECT 1
         FROM device_history AS h WHERE (h.device, h.generation) = (reports.device, reports.generation))",
        "DELETE FROM device_history WHERE standing = 'silent'",
    ] {
        let organisation = FEW.organisation();
        let earlier = Evidence::of(&organisation, &[]);
        execute(&organisation, sql);
        let outcome = Evidence::of(&organisation, &[]).verify_since(&earlier);
        outcome.exits(1).says("rewritten: records/devices.jsonl: the history of");
    }
}

#[test]
fn the_server_cannot_speak_for_a_device_or_leave_one_out() {
    for (sql, said) in [
        (
            "UPDATE device_history SET release_number = 3 WHERE release_number = 1",
            "a state that it did not report",
        ),
        (
            "UPDATE reports SET document = REPLACE(document, 'mac-', 'pc-')",
            "did not sign",
        ),
        (
            "UPDATE device_history SET group_name = 'other'",
            "the log does not leave",
        ),
        (
            "DELETE FROM device_history WHERE device = (SELECT MIN(id) FROM devices)",
            "a state that it did not report",
        ),
    ] {
        let organisation = FEW.organisation();
        execute(&organisation, sql);
        Evidence::unchecked(&organisation)
            .0
            .verify(&[])
            .exits(1)
            .says(said);
    }

    let organisation = Organisation::with(POLICY);
    machine(&organisation, "lap-1", "C02ABC");
    execute(&organisation, "DELETE FROM device_history");
    execute(&organisation, "DELETE FROM reports");
    let outcome = Evidence::unchecked(&organisation).0.verify(&[]);
    outcome.exits(1).says("(lap-1), which is not here");
}

#[test]
fn naming_another_version_does_not_get_a_false_report_verified() {
    let organisation = Organisation::with(POLICY);
    let mut evidence = Evidence::of(&organisation, &[]);
    let seal = Document::parse(&evidence.files["seal.json"]).unwrap();
    let key = online_key(&organisation);
    let seal = resigned(&seal, &[&key], |it| it["tool"] = "0.0.1".into());
    (evidence.files).insert("seal.json".into(), seal.as_str().into());
    (evidence.files).insert("report.html".into(), b"All is well.".into());
    let outcome = evidence.verify(&[]).exits(1);
    outcome
        .says("unchecked: report.html")
        .says("policyseal 0.0.1");

    // Only an earlier export's records are relied on.
    Evidence::of(&organisation, &[])
        .verify_since(&evidence)
        .succeeds();
}

#[test]
fn honest_exports_of_any_two_periods_agree() {
    let organisation = FEW.organisation();
    let period = |from, to| ["--from".into(), days_ago(from), "--to".into(), days_ago(to)];
    let export =
        |options: [String; 4]| Evidence::of(&organisation, &options.each_ref().map(|it| &**it));
    let earlier = export(period(30, 20));
    for (from, to) in [(19, 0), (25, 10), (40, 0), (28, 22), (39, 30)] {
        let outcome = export(period(from, to)).verify_since(&earlier).succeeds();
        assert_eq!(outcome.says("goes on from").stderr, "");
    }
    let apart = export(period(10, 0)).verify_since(&earlier).succeeds();
    apart.says("devices' histories were not compared");
}

#[test]
fn two_exports_in_the_wrong_order_are_refused() {
    let organisation = Organisation::with(POLICY);
    let (earlier, later) = (
        Evidence::of(&organisation, &[]),
        Evidence::of(&organisation, &[]),
    );
    earlier.verify_since(&later).exits(1).says("swap them");
}

/// It has enrolled a real device again with a key of its own, and signed that device's reports anew.
pub fn impersonating_server() -> Organisation {
    let organisation = Organisation::with(POLICY);
    machine(&organisation, "lap-1", "C02ABC");
    let device = query(&organisation, "SELECT id FROM devices").remove(0);
    let (reports, key) = (
        query(&organisation, "SELECT document FROM reports"),
        new_key(),
    );
    change(&organisation, async |change| {
        let detail =
            json!({"group": "default", "os": "linux", "hostname": "lap-1", "key": key.public()});
        let audited = change.audit("token", "device.enrol", &device, detail);
        audited.await.unwrap();
        for report in reports {
            let forged = resigned(
                &Document::parse(report.as_bytes()).unwrap(),
                &[&key],
                |it| {
                    it["device"] = json!(DeviceId::of(key.public()));
                    it["status"]["facts"]["serial"] = "OTHER".into();
                },
            );
            let update = sqlx::query("UPDATE reports SET document = $1 WHERE document = $2");
            let update = update.bind(forged.as_str().to_owned()).bind(report);
            update.execute(change.db()).await.unwrap();
        }
    });
    organisation
}

#[test]
fn the_server_cannot_give_a_device_a_key_of_its_own() {
    let outcome = Evidence::unchecked(&impersonating_server()).0.verify(&[]);
    outcome.exits(1).says("a key that is not its own");
}

#[test]
fn an_earlier_export_shows_what_was_backdated_into_its_period() {
    let organisation = FEW.organisation();
    let earlier = Evidence::of(&organisation, &[]);
    change(&organisation, async |change| {
        let generation = change.state.generation;
        let sql = format!(
            "INSERT INTO device_history SELECT device, {generation}, at, group_name, 'silent',
             release_number, seen_at, warnings, causes FROM device_history AS h WHERE standing = 'compliant'
             AND generation = (SELECT MAX(generation) FROM device_history WHERE device = h.device)"
        );
        let insert = sqlx::query(AssertSqlSafe(sql));
        insert.execute(change.db()).await.unwrap();
        change.now -= SignedDuration::from_hours(24 * 10);
        let audited = change.audit("admin", "user.remove", "leaver", json!({}));
        audited.await.unwrap();
    });
    let outcome = Evidence::of(&organisation, &[]).verify_since(&earlier);
    outcome
        .exits(1)
        .says("is dated before the earlier export")
        .says("rewritten: records/devices.jsonl: the history of");
}
