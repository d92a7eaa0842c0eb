//! What the console shows beyond a verdict: warnings, causes, quotas, suspensions and expiries.

use std::fs;

use policyseal_shared::wire::Event;
use policyseal_tests::puppet::fleet;
use policyseal_tests::{Clock, Folder, Organisation, POLICY};

use crate::visitor::Visitor;
use crate::{Colleague, link};

const DROP_IN: &str = "etc/claude-code/managed-settings.d/10-vendor.json";
const FILES: [(&str, &str); 3] = [
    (
        "managed-settings.json",
        r#"{"allowManagedHooksOnly": true}"#,
    ),
    ("layers/it/CLAUDE.md", "For the help desk.\n"),
    (
        "policyseal.toml",
        "leave-alone = [\"managed-settings.d/10-vendor.json\"]\n[groups.it]\nlayers = [\"it\"]\n",
    ),
];

fn get_only_device_id(organisation: &Organisation) -> String {
    organisation.devices()[0]["id"].as_str().unwrap().into()
}

#[test]
fn warnings_are_listed_counted_and_filterable() {
    let organisation = Organisation::with(&FILES);
    let device = organisation.device();
    let id = get_only_device_id(&organisation);
    organisation.device();
    let cache = "home/dev/.claude/remote-settings.json";
    device.root.write(cache, r#"{"model": "opus"}"#);
    device.sync();

    let visitor = Visitor::admin(&organisation);
    let overview = visitor.get("/console").omits("Nothing needs attention");
    overview.says("1 device with warnings remote-settings on 1");
    visitor.get("/console/devices").says("remote-settings (1)");
    for query in [
        "warnings=true",
        "warning=remote-settings",
        "search=remote-settings",
    ] {
        let page = visitor.get(&format!("/console/devices?{query}"));
        assert_eq!(page.says("compliant remote-settings").devices(), [&*id]);
    }
    let page = visitor.get(&format!("/console/devices/{id}"));
    page.says("compliant 1 warning").omits("`");
}

#[test]
fn a_fixed_devices_timeline_keeps_the_cause() {
    let organisation = Organisation::with(&FILES);
    let device = organisation.device();
    device
        .root
        .write(DROP_IN, r#"{"allowManagedHooksOnly": false}"#);
    device.run(["sync"]);
    let visitor = Visitor::admin(&organisation);
    visitor
        .get("/console/devices")
        .says("drop-in-override left-alone");

    fs::remove_file(device.root.join(DROP_IN)).unwrap();
    device.sync();
    visitor
        .get(&format!(
            "/console/devices/{}",
            get_only_device_id(&organisation)
        ))
        .omits("From its last report")
        .says("shadowed Release 1 in default drop-in-override")
        .says("10-vendor.json this left-alone drop-in overrides");
}

#[test]
fn a_moved_device_is_pending_until_it_reports() {
    let organisation = Organisation::with(&FILES);
    let device = organisation.device();
    let id = get_only_device_id(&organisation);
    organisation
        .run(["devices", "move", &id, "--group", "it"])
        .succeeds();
    let visitor = Visitor::admin(&organisation);
    visitor
        .get("/console")
        .says("0.0% compliant")
        .says("1 pending device");
    assert_eq!(
        visitor.get("/console/devices?verdict=pending").devices(),
        [&*id]
    );
    device.sync();
    visitor.get("/console").says("100% compliant");
}

#[test]
fn a_device_over_its_quota_needs_attention() {
    let organisation = Organisation::with(POLICY);
    let mut device = fleet(&organisation, "default", 1).remove(0);
    for id in 0..30 {
        device.events = vec![Event {
            id: format!("{id:032x}"),
            code: "modified".into(),
            path: "/etc/claude-code/CLAUDE.md".into(),
            detail: "d".repeat(250_000),
            detected: jiff::Timestamp::now(),
            repaired: None,
            last_intact: None,
        }];
        device.sync();
    }
    let visitor = Visitor::admin(&organisation);
    let overview = visitor.get("/console").says("CLAUDE.md not repaired");
    overview.says("1 device over the storage quota");
    let page = visitor.get(&format!("/console/devices/{}", device.id));
    page.says("This device is over its storage quota");
}

#[test]
fn the_overview_says_why_a_stage_is_not_advancing() {
    let organisation = Organisation::with(POLICY);
    fleet(&organisation, "default", 4);
    let policy = Folder::with(&[("CLAUDE.md", "A second edition.\n")]);
    let publish = [
        "publish",
        policy.arg(),
        "-m",
        "Reword",
        "--rollout",
        "50,100",
        "--bake",
        "1h",
    ];
    organisation.run(publish).succeeds();
    let overview = Visitor::admin(&organisation).get("/console");
    overview.says("Its bake time counts only while half of the stage's devices");
}

#[test]
fn after_a_restore_suspensions_need_attention_and_a_suspended_user_cannot_sign_in() {
    let mut organisation = Organisation::with(POLICY);
    organisation.device();
    let operator = Colleague::invited(&organisation, "operator");
    let mut visitor = Visitor::signed_in(&organisation, operator.policyseal());
    let unused_link = link(operator.policyseal());
    organisation.restore_with(&organisation.backup(), &["--admin", "admin"]);

    visitor.get("/console").is(403);
    visitor.follow(&unused_link).is(401);
    let request_link = operator.policyseal().args(["console", "--no-browser"]);
    request_link.run().exits(1).says("suspended");
    let admin = Visitor::admin(&organisation);
    admin
        .get("/console")
        .says("Suspended credentials: 1 device, 1 user, 1 token");
    organisation.run(["access", "confirm", "--all"]).succeeds();
    admin.get("/console").says("Nothing needs attention");
}

#[test]
#[ignore = "needs faketime"]
fn an_expiry_is_shown_with_its_effect_from_sixty_days_before() {
    let (mut organisation, clock) = (Organisation::with(POLICY), Clock::default());
    let mut get_overview = |days| {
        // The restart renews the server's certificate for that day.
        organisation.kill();
        clock.set_days_ahead(days);
        organisation.start_as(clock.rules(organisation.serve()));
        let policyseal = clock.rules(organisation.policyseal());
        Visitor::signed_in(&organisation, policyseal).get("/console")
    };
    get_overview(304).says("Nothing needs attention");
    get_overview(306)
        .says("The release expires at")
        .says("new devices get no policy")
        .says("policyseal keys renew release");
    get_overview(366).says("The release expired at");
}
