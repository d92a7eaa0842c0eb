//! `run`: delivery, enrolment, reports, and a server that misbehaves.

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fs, thread};

use policyseal_shared::wire::{self, Enrol, Enrolled, Report};
use policyseal_shared::{DeviceId, Group};
use policyseal_tests::forge::{Forge, Offer, hours_from_now};
use policyseal_tests::impostor::{Impostor, Request, reply};
use policyseal_tests::{DENY_CURL, Device, Organisation, POLICY, wait_until};

use crate::support::*;

const TOKEN: &str = "etc/policyseal/token";

/// A device that holds release 1, from a server that a test can make misbehave.
struct Scene {
    server: Impostor,
    forge: Forge,
    device: Device,
    id: DeviceId,
}

impl Scene {
    fn new() -> Self {
        let (server, device) = (Impostor::listen(), Device::blank());
        let forge = Forge::new(&server.url);
        let mut scene = Self {
            server,
            forge,
            device,
            id: DeviceId([0; 16]),
        };
        scene.answer(|_, _| None);
        scene.device.enroll(&scene.forge.token()).succeeds();
        scene.id = id_in(&scene.server.requests()[1]);
        let draft = scene.forge.draft(
            1,
            scene.id,
            &[("claude-code/managed-settings.json", DENY_CURL)],
        );
        scene.install(&scene.forge.sign(&draft));
        scene
    }

    fn install(&self, offer: &Offer) {
        let bytes = offer.to_bytes();
        self.answer(move |route, out| (route == wire::UPDATE).then(|| reply(out, 200, &bytes)));
        self.device.sync();
        self.answer(|_, _| None);
    }

    /// Answers as a server with no news would, wherever `instead` does not.
    fn answer(
        &self,
        instead: impl Fn(&str, &mut dyn Write) -> Option<io::Result<()>> + Send + Sync + 'static,
    ) {
        let roots = serde_json::to_vec(&self.forge.roots).unwrap();
        let handler = move |request: &Request, out: &mut dyn Write| {
            instead(request.route(), out).unwrap_or_else(|| match request.route() {
                wire::ROOTS => reply(out, 200, &roots),
                wire::ENROL => reply(
                    out,
                    200,
                    &serde_json::to_vec(&Enrolled {
                        device: id_in(request),
                        group: Group::default(),
                    })?,
                ),
                wire::UPDATE => reply(out, 304, b""),
                _ => reply(out, 204, b""),
            })
        };
        self.server.behave(&self.forge.authority, Arc::new(handler));
    }

    fn reports(&self) -> Vec<Report> {
        reports(&self.server.requests())
    }

    fn wait_for_finding(&self, code: &str) {
        let has_it = |report: &Report| {
            report
                .status
                .findings
                .iter()
                .any(|finding| finding.code == code)
        };
        wait_until(&format!("{code} is reported"), || {
            self.reports().iter().any(has_it)
        });
    }
}

fn id_in(request: &Request) -> DeviceId {
    DeviceId::of(&serde_json::from_slice::<Enrol>(&request.body).unwrap().key).unwrap()
}

fn wait_for_release(organisation: &Organisation, release: u64) {
    let is_on_it =
        |it: &serde_json::Value| it["release"] == release && it["verdict"] == "compliant";
    wait_until(&format!("release {release} is reported"), || {
        organisation.devices().iter().any(is_on_it)
    });
}

#[test]
fn a_publish_arrives_and_is_reported_across_a_server_restart() {
    let mut organisation = Organisation::with(POLICY);
    let device = organisation.device();
    let service = Service::start(&device);
    wait_for_release(&organisation, organisation.publish(FULL));
    organisation.kill();
    service.wait_for("warning:");
    organisation.start();
    wait_for_release(
        &organisation,
        organisation.publish(&[(SETTINGS, DENY_WGET)]),
    );
    assert_eq!(device.installed().len(), 1);
    assert!(quarantined(&device).is_empty());
}

#[test]
fn a_token_that_is_dropped_later_is_used_once_the_server_is_up_and_then_removed() {
    let (mut organisation, device) = (Organisation::with(POLICY), Device::blank());
    let token = organisation.token(&[]);
    organisation.kill();
    let service = Service::start(&device);
    service.wait_for("waiting for a token");
    device.root.write(TOKEN, &token[..40]);
    service.wait_for("mistyped");
    device
        .agent()
        .args(["enroll", "--later", "--token-file", "-"])
        .run_with_input(&token)
        .succeeds();
    service.wait_for("cannot reach");
    organisation.start();
    wait_for_release(&organisation, 1);
    assert!(!device.root.join(TOKEN).exists() && !service.log().contains(&token));

    let signed = device.read(SETTINGS);
    plant(&device, SETTINGS, WEAK);
    wait_until("it is repaired", || {
        holds(&device, SETTINGS, signed.as_bytes())
    });
}

#[test]
fn the_service_follows_enroll_and_uninstall_from_the_command_line() {
    let (organisation, device) = (Organisation::with(POLICY), Device::blank());
    let service = Service::start(&device);
    service.wait_for("waiting for a token");
    device.enroll(&organisation.token(&[])).succeeds();
    wait_for_release(&organisation, organisation.publish(FULL));

    device.run(["uninstall"]).succeeds();
    organisation.publish(POLICY);
    wait_until("it waits again", || {
        service.log().matches("waiting for a token").count() == 2
    });
    assert_eq!(
        device.root.files("").into_keys().collect::<Vec<_>>(),
        [""; 0]
    );
}

#[test]
fn a_repair_that_the_cache_cannot_serve_does_not_wait_for_the_poll() {
    let organisation = Organisation::with(POLICY);
    let device = organisation.device();
    let _service = Service::start(&device);
    wait_for_release(&organisation, organisation.publish(FULL));
    let (signed, started) = (device.read(SETTINGS), Instant::now());
    let cache = device
        .root
        .files("")
        .into_keys()
        .find(|path| path.contains("/cache-"))
        .unwrap();
    device.root.write(&cache, "damaged");
    plant(&device, SETTINGS, WEAK);
    wait_until("it is repaired", || {
        holds(&device, SETTINGS, signed.as_bytes())
    });
    assert!(started.elapsed().as_secs() < wire::LONGEST_WAIT_SECONDS - 10);
}

#[test]
fn an_event_stays_queued_under_one_id_until_the_server_has_stored_it() {
    let scene = Scene::new();
    plant(&scene.device, SETTINGS, WEAK);
    offline(&scene.device).args(["sync"]).run().exits(3);
    // A reply that is lost, a server in trouble, and a portal's login page.
    for status in [None, Some(503), Some(200)] {
        scene.answer(move |route, out| {
            (route == wire::REPORT).then(|| status.map_or(Ok(()), |status| reply(out, status, b"")))
        });
        scene
            .device
            .run(["sync"])
            .succeeds()
            .says("the report waits");
    }
    scene.answer(|_, _| None);
    let _service = Service::start(&scene.device);
    wait_until("the queue is empty", || queued(&scene.device).is_empty());

    let events: Vec<_> = scene
        .reports()
        .into_iter()
        .flat_map(|report| report.events)
        .collect();
    assert_eq!(
        (
            events.len(),
            events
                .iter()
                .map(|event| &event.id)
                .collect::<BTreeSet<_>>()
                .len()
        ),
        (4, 1)
    );
    assert!(
        events[0]
            .detail
            .contains(&policyseal_shared::Digest::of(WEAK).to_string())
    );
}

#[test]
fn a_long_queue_is_sent_in_reports_within_the_limit() {
    let scene = Scene::new();
    (0..700).for_each(|n| {
        plant(
            &scene.device,
            &format!("managed-settings.d/{n:0200}.json"),
            "",
        )
    });
    scene.device.sync();
    assert!(
        scene
            .server
            .requests()
            .iter()
            .all(|request| request.body.len() <= 256 << 10)
    );
    let events = scene.reports().into_iter().flat_map(|report| report.events);
    assert_eq!(events.filter(|event| event.code == "intruder").count(), 700);
}

#[test]
fn a_fight_is_paced_and_reported_and_the_policy_wins() {
    let scene = Scene::new();
    let (service, is_over) = (Service::start(&scene.device), AtomicBool::new(false));
    let signed = || holds(&scene.device, SETTINGS, DENY_CURL.as_bytes());
    thread::scope(|scope| {
        scope.spawn(|| {
            wait_until("the fight is over", || {
                plant(&scene.device, SETTINGS, WEAK);
                is_over.load(Ordering::SeqCst)
            })
        });
        scene.wait_for_finding("fight");
        is_over.store(true, Ordering::SeqCst);
    });
    wait_until("it is repaired", signed);
    assert!(service.log().lines().count() < 15);
}

#[test]
fn retry_after_is_honoured() {
    let (scene, asked) = (Scene::new(), Arc::new(Mutex::new(Vec::new())));
    let times = asked.clone();
    scene.answer(move |_, out| {
        times.lock().unwrap().push(Instant::now());
        Some(out.write_all(b"HTTP/1.1 429 \r\nretry-after: 3\r\ncontent-length: 0\r\n\r\n"))
    });
    let _service = Service::start(&scene.device);
    wait_until("it asks again", || asked.lock().unwrap().len() > 1);
    let asked = asked.lock().unwrap();
    assert!(asked[1] - asked[0] >= Duration::from_secs(3));
}

#[test]
fn a_forgotten_device_keeps_its_policy_repaired_and_takes_a_new_token() {
    let scene = Scene::new();
    let unknown = br#"{"code": "unauthorised", "message": "this device is unknown"}"#;
    scene.answer(|route, out| (route == wire::UPDATE).then(|| reply(out, 401, unknown)));
    let service = Service::start(&scene.device);
    service.wait_for("is unknown");
    fs::remove_file(scene.device.managed(SETTINGS)).unwrap();
    wait_until("it is repaired", || {
        holds(&scene.device, SETTINGS, DENY_CURL.as_bytes())
    });

    scene.device.root.write(TOKEN, scene.forge.token());
    service.wait_for("Enrolled");
    let enrolment = scene
        .server
        .requests()
        .into_iter()
        .rfind(|request| request.route() == wire::ENROL);
    assert_ne!(id_in(&enrolment.unwrap()), scene.id);
}

#[test]
fn a_revoked_device_keeps_its_policy_repaired_and_refuses_a_token() {
    let scene = Scene::new();
    let revoked = br#"{"code": "device-revoked", "message": "this device was revoked"}"#;
    scene.answer(|route, out| (route == wire::UPDATE).then(|| reply(out, 403, revoked)));
    let service = Service::start(&scene.device);
    service.wait_for("was revoked");
    scene.device.root.write(TOKEN, scene.forge.token());
    service.wait_for("cannot use");
    fs::remove_file(scene.device.managed(SETTINGS)).unwrap();
    wait_until("it is repaired", || {
        holds(&scene.device, SETTINGS, DENY_CURL.as_bytes())
    });
}

#[test]
fn a_wrong_clock_is_named() {
    let scene = Scene::new();
    let date = hours_from_now(-72)
        .strftime("%a, %d %b %Y %H:%M:%S GMT")
        .to_string();
    scene.answer(move |route, out| {
        (route == wire::UPDATE).then(|| {
            write!(
                out,
                "HTTP/1.1 304 \r\nconnection: close\r\ndate: {date}\r\n\r\n"
            )
        })
    });
    scene
        .device
        .run(["sync"])
        .succeeds()
        .says("clock is about 3 days ahead");
    scene.wait_for_finding("wrong-clock");
}

#[test]
fn expired_metadata_is_stale_and_does_not_block_repair() {
    let mut scene = Scene::new();
    let mut draft = scene.forge.draft(
        2,
        scene.id,
        &[("claude-code/managed-settings.json", DENY_WGET)],
    );
    draft.assignment.expires = jiff::Timestamp::now() + Duration::from_secs(5);
    scene.install(&scene.forge.sign(&draft));
    wait_until("it expires", || judged(&scene.device).0 == "stale");
    plant(&scene.device, SETTINGS, WEAK);
    scene.device.run(["sync"]).exits(1).says("expired");
    assert_eq!(scene.device.read(SETTINGS), DENY_WGET);
}

#[test]
fn a_proxy_is_taken_from_its_file_or_from_the_environment() {
    let organisation = Organisation::with(POLICY);
    let (device, listener) = (
        organisation.device(),
        TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    let proxy = format!("http://{}", listener.local_addr().unwrap());
    let server = organisation.url.trim_start_matches("https://").to_owned();
    let tunnels = thread::spawn(move || {
        for mut near in listener.incoming().flatten().take(2) {
            let head: Vec<_> = BufReader::new(&near)
                .lines()
                .map(Result::unwrap)
                .take_while(|line| !line.is_empty())
                .collect();
            assert_eq!(head[0], format!("CONNECT {server} HTTP/1.1"));
            near.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let mut far = TcpStream::connect(&server).unwrap();
            let (mut near_too, mut far_too) = (near.try_clone().unwrap(), far.try_clone().unwrap());
            thread::spawn(move || io::copy(&mut far_too, &mut near_too));
            thread::spawn(move || io::copy(&mut near, &mut far));
        }
    });
    device
        .agent()
        .env("HTTPS_PROXY", &proxy)
        .args(["sync"])
        .run()
        .succeeds();
    device
        .root
        .write("etc/policyseal/proxy", format!("{proxy}\r\n"));
    offline(&device).args(["sync"]).run().succeeds();
    wait_until("both went through the proxy", || tunnels.is_finished());
    tunnels.join().unwrap();

    let socks = proxy.replace("http:", "socks5:");
    device.root.write("etc/policyseal/proxy", socks);
    device.run(["sync"]).exits(1).says("of an HTTP proxy");
}
