//! Text from outside stays text.

use policyseal_shared::json::Format;
use policyseal_shared::verdict::{Finding, Verdict};
use policyseal_shared::wire::{self, Event, Facts, Failure, Report, Status, tls};
use policyseal_shared::{DeviceId, Os};
use policyseal_tests::{Folder, History, Organisation, POLICY};

use crate::visitor::Visitor;

pub const MARKUP: &str = "=1+1\"'></title></pre><img src=x onerror=alert(1)>\u{202e}\u{1b}[2J";
pub const AS_SHOWN: &str = r#"=1+1"'></title></pre><img src=x onerror=alert(1)>\u{202e}\u{1b}[2J"#;

/// An organisation in which a device and a publisher wrote [`MARKUP`] wherever they could, and the
/// pages that show it.
pub fn marked_up() -> (Organisation, Vec<String>) {
    let history = History {
        devices: 3,
        groups: 1,
        ..History::SMALL
    };
    let organisation = history.organisation();
    let tags = MARKUP.split('\u{202e}').next().unwrap();
    let policy = Folder::with(&[("CLAUDE.md", tags)]);
    let published = organisation.run(["publish", policy.arg(), "-m", tags]);
    published.succeeds();
    let is_enrolled = |number: &usize| {
        let id = history.identity(*number).id.to_string();
        organisation.devices().iter().any(|it| it["id"] == id)
    };
    let id = report(&organisation, &history, (0..3).find(is_enrolled).unwrap());
    let device = format!("/devices/{id}");
    let search = format!("/devices?search={}", tags.replace('+', "%2B"));
    let pages = [
        "",
        &device,
        &search,
        "/releases",
        "/releases/7",
        "/releases/7/files",
        "/audit",
    ];
    (organisation, pages.map(|it| format!("/console{it}")).into())
}

fn report(organisation: &Organisation, history: &History, number: usize) -> DeviceId {
    let (device, now, said) = (history.identity(number), jiff::Timestamp::now(), || {
        MARKUP.to_owned()
    });
    let report = Report {
        format: Format,
        organisation: organisation.fingerprint().parse().unwrap(),
        device: device.id,
        at: now,
        status: Status {
            verdict: Verdict::Drifted,
            release: Some(6),
            floor: Some(6),
            group: None,
            manifest: None,
            findings: vec![Finding {
                code: said(),
                path: said(),
                message: said(),
                verdict: Verdict::Drifted,
            }],
            failure: Some(Failure {
                message: said(),
                release: None,
                path: Some(said()),
            }),
            facts: Facts {
                hostname: said(),
                serial: Some(said()),
                os: Os::Linux,
                os_version: Some(said()),
                agent_version: said(),
                clients: [(said(), [said()].into())].into(),
                lacks: [said()].into(),
            },
        },
        events: vec![Event {
            id: "1".into(),
            code: said(),
            path: said(),
            detail: said(),
            detected: jiff::Timestamp::MAX,
            repaired: Some(jiff::Timestamp::UNIX_EPOCH),
            last_intact: None,
        }],
    };
    let client = reqwest::blocking::Client::builder().no_proxy();
    let client = client.tls_backend_preconfigured(tls::unverified().unwrap());
    let request = client
        .build()
        .unwrap()
        .post(format!("{}{}", organisation.url, wire::REPORT));
    let request = request.header("authorization", device.secret.to_bearer());
    let signed = report.sign(&device.key).unwrap().as_str().to_owned();
    assert_eq!(request.body(signed).send().unwrap().status(), 204);
    device.id
}

#[test]
fn markup_and_control_characters_are_shown_and_formulas_are_not_run() {
    let (organisation, pages) = marked_up();
    let visitor = Visitor::admin(&organisation);
    for path in &pages {
        let page = visitor
            .get(path)
            .is(200)
            .says("<img src=x onerror=alert(1)>");
        assert!(!page.source.contains("<img src=x"), "{path}");
        assert!(!page.source.contains(['\u{202e}', '\u{1b}']), "{path}");
    }
    assert_eq!(visitor.get(&pages[1]).words().matches(AS_SHOWN).count(), 17);
    let missing = visitor.get("/console/devices/%3Cimg%20src=x%3E").is(404);
    assert!(!missing.says("<img src=x>").source.contains("<img src=x"));

    let csv = visitor.get("/console/devices.csv").source;
    assert_eq!(csv.matches(",\"'=1+1").count(), 3, "{csv}");
    assert!(!csv.contains('\u{1b}'));
}

#[test]
fn a_download_keeps_any_search() {
    let organisation = Organisation::with(POLICY);
    let visitor = Visitor::admin(&organisation);
    for list in ["devices", "audit"] {
        let page = visitor
            .get(&format!("/console/{list}?search=false"))
            .is(200);
        let link = format!("href=\"/console/{list}.csv");
        assert_eq!(page.between(&link, "\""), ["?search=false"]);
    }
}
