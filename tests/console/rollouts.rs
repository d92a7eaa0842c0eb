//! An operator's orders, sent as the overview's own forms.

use policyseal_tests::puppet::{fleet, sync_all};
use policyseal_tests::{Organisation, POLICY};

use crate::visitor::Visitor;
use crate::{Colleague, rollout, stage};

const ORDERS: &str = "/console/rollout";

/// The hidden fields of each form on the overview that gives an order, by its step.
fn forms(visitor: &Visitor) -> Vec<(String, String)> {
    let form = |source: String| {
        let fields = source.split(r#"type="hidden" name=""#).skip(1).map(|it| {
            let parts = Vec::from_iter(it.split('"'));
            format!("{}={}", parts[0], parts[2])
        });
        let step = source.split('"').next().unwrap().to_owned();
        (step, Vec::from_iter(fields).join("&"))
    };
    let page = visitor.get("/console").is(200);
    let dialogs = page.between(r#"<dialog id=""#, "</dialog>");
    dialogs.into_iter().map(form).collect()
}

fn offered(visitor: &Visitor) -> String {
    Vec::from_iter(forms(visitor).into_iter().map(|(step, _)| step)).join(" ")
}

fn form(visitor: &Visitor, step: &str) -> String {
    let mut forms = forms(visitor).into_iter();
    forms.find(|(name, _)| name == step).unwrap().1
}

#[test]
fn an_operator_promotes_pauses_resumes_and_aborts() {
    let organisation = Organisation::with(POLICY);
    let mut devices = fleet(&organisation, "default", 4);
    let operator = Colleague::invited(&organisation, "operator");
    let visitor = Visitor::signed_in(&organisation, operator.policyseal());
    assert_eq!(offered(&visitor), "");
    stage(&organisation);

    let promote = form(&visitor, "promote") + "&reason=Looks+well";
    visitor.post(ORDERS, &promote).is(303);
    assert_eq!(sync_all(&mut devices), [2, 2, 1, 1]);
    visitor.get("/console").says("On 2 of the 4 devices");
    // A second click succeeds, and a colleague's old page is refused. Neither skips a stage.
    visitor.post(ORDERS, &promote).is(303);
    let colleague = Visitor::admin(&organisation);
    let stale = format!("release=2&stage=0&step=promote&{}", colleague.token());
    colleague.post(ORDERS, &stale).is(409).says("moved on");

    for (step, state, next) in [
        ("pause", "paused 50", "promote resume abort"),
        ("resume", "rolling 50", "promote pause abort"),
        ("promote", "complete 100", "abort"),
        ("abort", "aborted 0", ""),
    ] {
        let order = form(&visitor, step);
        for _ in 0..2 {
            visitor.post(ORDERS, &order).is(303);
        }
        assert_eq!(
            (&*rollout(&organisation), &*offered(&visitor)),
            (state, next)
        );
    }
    assert_eq!(sync_all(&mut devices), [1; 4]);
    visitor.post(ORDERS, &promote).is(409);
    let page = visitor.get("/console/releases/2");
    page.says("rollout.promote by operator · To 50% Looks well");
    let log = visitor.get("/console/audit").says("Looks well · To 50%");
    log.says("In stages: 25%, 50%, 100%").omits("cutoff");
}

#[test]
fn an_aborted_release_is_marked_everywhere_and_its_holders_need_attention() {
    let organisation = Organisation::with(POLICY);
    let mut devices = fleet(&organisation, "default", 4);
    stage(&organisation);
    assert_eq!(sync_all(&mut devices), [2, 1, 1, 1]);
    organisation.run(["rollout", "abort"]).succeeds();
    let visitor = Visitor::admin(&organisation);
    let first_item = "Needs attention 1 Aborted release 2 is still on 1 device";
    visitor.get("/console").says(first_item);

    stage(&organisation);
    visitor
        .get("/console")
        .says(first_item)
        .says("Release 2 (aborted)");
    let list = visitor.get("/console/releases");
    list.says("Release 2 Reword the instructions aborted");
    let device_path = format!("devices/{}", devices[0].id);
    for path in ["releases/2", "releases/2/files", "devices", &device_path] {
        visitor
            .get(&format!("/console/{path}"))
            .says("Release 2 aborted");
    }
    visitor
        .get("/console/releases/3")
        .says("This is the content of release 2, which was aborted.")
        .says("+A second edition.")
        .says("Against release 2 (aborted)")
        .says("No policy tests were run");
    sync_all(&mut devices);
    visitor.get("/console").says("Nothing needs attention");
}

#[test]
fn a_role_is_checked_at_each_order_as_in_the_api() {
    let organisation = Organisation::with(POLICY);
    stage(&organisation);
    let auditor = Colleague::invited(&organisation, "auditor");
    let visitor = Visitor::signed_in(&organisation, auditor.policyseal());
    assert_eq!(offered(&visitor), "");
    let order = format!("release=2&stage=0&step=pause&{}", visitor.token());
    let refusal = "your role is auditor, and this needs admin or publisher or operator";
    visitor.post(ORDERS, &order).is(403).says(refusal);
    let at_a_terminal = auditor.policyseal().args(["rollout", "pause"]).run();
    at_a_terminal.exits(1).says(refusal);
    assert_eq!(rollout(&organisation), "rolling 25");
}

#[test]
fn a_halted_rollout_names_its_failures_and_goes_on_only_when_forced() {
    let organisation = Organisation::with(POLICY);
    let devices = fleet(&organisation, "default", 4);
    stage(&organisation);
    devices[0].fail("the disk is full");
    let visitor = Visitor::admin(&organisation);
    let page = visitor.get("/console").says("Rollout halted");
    let page = page.says("Release 2 has failed on 1 device");
    assert_eq!(page.says("the disk is full").devices(), [devices[0].name()]);
    let failing = visitor.get("/console/devices?failing=true");
    assert_eq!(failing.devices(), [devices[0].name()]);

    let resume = form(&visitor, "resume");
    visitor.post(ORDERS, &resume).is(409);
    visitor.post(ORDERS, &(resume + "&force=true")).is(303);
    assert_eq!(rollout(&organisation), "rolling 25");
}
