use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use policyseal_shared::verdict::Verdict;
use policyseal_shared::wire::Event;
use policyseal_tests::puppet::fleet;
use policyseal_tests::{Clock, Organisation, POLICY, wait_until};
use ring::hmac;
use serde_json::{Value, json};

use crate::support::*;

#[derive(Clone)]
struct Received {
    headers: HashMap<String, String>,
    body: String,
    answered: u16,
}

/// A webhook's other end, on loopback.
struct Receiver {
    id: String,
    key: hmac::Key,
    status: Arc<AtomicU16>,
    received: Arc<Mutex<Vec<Received>>>,
}

impl Receiver {
    fn of(organisation: &Organisation, events: &str) -> Self {
        let socket = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/hidden-path\n", socket.local_addr().unwrap());
        let add = [
            "webhooks", "add", "-", "--events", events, "--format", "json",
        ];
        let added = organisation.policyseal().args(add).run_with_input(&url);
        let added = added.succeeds().json();
        let secret = added["secret"].as_str().unwrap().strip_prefix("whsec_");
        let receiver = Self {
            id: added["id"].as_str().unwrap().into(),
            key: hmac::Key::new(hmac::HMAC_SHA256, &BASE64.decode(secret.unwrap()).unwrap()),
            status: Arc::new(204.into()),
            received: Arc::default(),
        };
        let (status, received) = (receiver.status.clone(), receiver.received.clone());
        thread::spawn(move || {
            for stream in socket.incoming().flatten() {
                let mut reader = BufReader::new(&stream);
                let lines = (&mut reader).lines().map_while(Result::ok).skip(1);
                let header =
                    |line: String| line.split_once(": ").map(|(a, b)| (a.into(), b.into()));
                let headers: HashMap<String, String> = lines.map_while(header).collect();
                let mut body = vec![0; headers["content-length"].parse().unwrap()];
                reader.read_exact(&mut body).unwrap();
                let (body, answered) = (
                    String::from_utf8(body).unwrap(),
                    status.load(Ordering::SeqCst),
                );
                received.lock().unwrap().push(Received {
                    headers,
                    body,
                    answered,
                });
                let reply = format!(
                    "HTTP/1.1 {answered} X\r\nlocation: /\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"
                );
                let _ = (&stream).write_all(reply.as_bytes());
            }
        });
        receiver
    }

    fn answer(&self, status: u16) {
        self.status.store(status, Ordering::SeqCst);
    }

    /// Every try so far, each checked for its signature.
    fn tries(&self) -> Vec<Received> {
        let tries = self.received.lock().unwrap().clone();
        for Received { headers, body, .. } in &tries {
            let (id, time) = (&headers["webhook-id"], &headers["webhook-timestamp"]);
            let signature = hmac::sign(&self.key, format!("{id}.{time}.{body}").as_bytes());
            let signature = format!("v1,{}", BASE64.encode(signature));
            assert_eq!(headers["webhook-signature"], signature);
        }
        tries
    }

    fn taken(&self) -> Vec<Value> {
        let taken = self.tries().into_iter().filter(|it| it.answered == 204);
        taken
            .map(|it| serde_json::from_str(&it.body).unwrap())
            .collect()
    }

    fn listed(&self, organisation: &Organisation) -> Value {
        let listed = organisation.json(["webhooks", "list"]);
        let mut all = listed["webhooks"].as_array().unwrap().iter();
        all.find(|it| it["id"] == self.id).unwrap().clone()
    }

    /// What it has taken, once nothing waits.
    fn all(&self, organisation: &Organisation) -> Vec<Value> {
        wait_until("nothing waits", || {
            self.listed(organisation)["waiting"] == 0
        });
        self.taken()
    }
}

#[test]
fn a_halt_and_a_drift_are_each_sent_once_by_two_replicas_to_those_who_want_them() {
    let organisation = Organisation::with(POLICY);
    let replica = organisation.replica();
    let halts = Receiver::of(&organisation, "halt,expiry");
    let drifts = Receiver::of(&organisation, "drift");
    let mut puppets = fleet(&organisation, "default", 2);
    puppets[0].url = replica.url.clone();
    publish(&organisation, "Two.\n", &["--rollout", "50,100"]);
    wait_until("the first has it", || puppets[0].sync() == 2);
    puppets[0].fail("The disk is full");
    puppets[0].fail("The disk is still full");
    let device = organisation.device();
    tamper(&device);
    device.sync();

    let [halt] = &halts.all(&organisation)[..] else {
        panic!("{:?}", halts.taken());
    };
    assert_eq!(halt["type"], "rollout.halted");
    assert_eq!(halt["organisation"], organisation.fingerprint());
    assert_eq!(halt["data"]["release"], 2);
    let example = &halt["data"]["failures"]["examples"][0];
    assert_eq!(example["message"], "The disk is full");
    let [drift] = &drifts.all(&organisation)[..] else {
        panic!("{:?}", drifts.taken());
    };
    assert_eq!(drift["type"], "device.drifted");
    assert_eq!(drift["data"]["verdict"], "compliant");
    assert_eq!(drift["data"]["events"][0]["code"], "modified");
}

#[test]
fn a_repeated_report_is_no_news_and_a_host_name_is_no_markup() {
    let organisation = Organisation::with(POLICY);
    let receiver = Receiver::of(&organisation, "drift");
    let mut puppet = fleet(&organisation, "default", 1).remove(0);
    puppet.facts.hostname = "`<!channel> @here".into();
    puppet.verdict = Verdict::Shadowed;
    puppet.sync();
    puppet.sync();
    assert_eq!(receiver.all(&organisation).len(), 1);
    puppet.events = vec![Event {
        id: "one".into(),
        code: "missing".into(),
        path: "CLAUDE.md".into(),
        detail: String::new(),
        detected: jiff::Timestamp::now(),
        repaired: None,
        last_intact: None,
    }];
    puppet.sync();
    puppet.sync();
    let messages = receiver.all(&organisation);
    assert_eq!(messages.len(), 2);
    assert_eq!(messages[0]["data"]["hostname"], puppet.facts.hostname);
    let text = messages[0]["text"].as_str().unwrap();
    assert!(text.contains("`???channel? ?here`"), "{text}");
}

#[test]
fn a_message_that_is_not_taken_outlasts_a_crash_and_keeps_its_id() {
    let mut organisation = Organisation::with(POLICY);
    let receiver = Receiver::of(&organisation, "drift");
    receiver.answer(307);
    let device = organisation.device();
    tamper(&device);
    device.sync();
    wait_until("the failure shows", || {
        receiver.listed(&organisation)["failure"] == "it answered 307 Temporary Redirect"
    });
    organisation.kill();
    receiver.answer(204);
    organisation.start();
    assert_eq!(receiver.all(&organisation).len(), 1);
    let tries = receiver.tries();
    let (first, last) = (&tries[0], tries.last().unwrap());
    assert_eq!(first.headers["webhook-id"], last.headers["webhook-id"]);
    assert_eq!(receiver.listed(&organisation)["failure"], json!(null));
}

#[test]
fn a_webhook_is_tested_and_removed_and_its_path_is_never_shown() {
    let organisation = Organisation::serving();
    let receiver = Receiver::of(&organisation, "halt");
    let run = |verb| organisation.run(["webhooks", verb, &receiver.id]);
    run("test").succeeds();
    assert_eq!(receiver.taken()[0]["type"], "webhook.test");
    receiver.answer(500);
    let failed = run("test").exits(1).says("answered 500");
    let listed = organisation.run(["webhooks", "list"]).says(&receiver.id);
    run("remove").succeeds();
    run("test").exits(1).says("no webhook has that id");
    let audit = unzipped(&organisation.backup())["tables/audit_log.jsonl"].clone();
    assert!(audit.contains("webhook.add") && audit.contains("webhook.remove"));
    for text in [failed.stderr, listed.stdout, audit, organisation.log()] {
        assert!(!text.contains("hidden-path"));
    }
    for url in ["http://hooks.invalid/a", "ftp://localhost/a", "hooks"] {
        let refused = organisation.run(["webhooks", "add", url]).exits(1);
        assert!(refused.stderr.to_lowercase().contains("https"));
    }
}

#[test]
#[ignore = "needs faketime"]
fn a_coming_expiry_is_told_once_at_each_threshold() {
    let mut organisation = Organisation::with(POLICY);
    let receiver = Receiver::of(&organisation, "expiry");
    let clock = Clock::default();
    let mut second = organisation.replica();
    second.kill();
    let address = second.url.replace("https://", "");
    second.start_as(clock.rules(organisation.serve().args(["--listen", &address])));
    for (count, days) in [(1, 310), (2, 340), (3, 366)] {
        organisation.kill();
        organisation.start_as(clock.rules(organisation.serve()));
        clock.set_days_ahead(days);
        // With none waiting, the next kill cuts no delivery short.
        wait_until("the warning is taken", || {
            let messages = rows(&organisation.backup(), "webhook_messages");
            messages.iter().filter(|row| row[6].is_null()).count() == count
        });
    }
    let told = |it: &Value| json!([it["data"]["signature"], it["data"]["within_days"]]);
    assert_eq!(
        Value::from_iter(receiver.taken().iter().map(told)),
        json!([["release", 60], ["release", 30], ["release", 0]])
    );
}
