//! The console in a real browser.

use policyseal_tests::puppet::{fleet, sync_all};
use policyseal_tests::{Organisation, POLICY};
use serde_json::json;

use crate::chromium::{Chromium, ENTER, ESCAPE, TAB};
use crate::text::marked_up;
use crate::{link, rollout, stage};

const BACKGROUND: &str = "getComputedStyle(document.body).backgroundColor";

fn signed_in(organisation: &Organisation) -> Chromium {
    let browser = Chromium::start();
    browser.open(&link(organisation.policyseal()));
    browser.wait_for("location.pathname == '/console' && location.hash == ''");
    browser
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn an_operator_works_with_the_keyboard_alone() {
    let organisation = Organisation::with(POLICY);
    let mut devices = fleet(&organisation, "default", 4);
    stage(&organisation);
    let browser = signed_in(&organisation);
    assert_eq!(browser.evaluate("document.cookie"), "");

    browser.choose("Abort");
    browser.wait_for_text("Every device goes back to release 1");
    browser.press(ESCAPE);
    browser.choose("Promote to 50%");
    browser.wait_for("document.activeElement.name == 'reason'");
    browser.press(&format!("All well{ENTER}"));
    browser.wait_for_text("Promote to 100%");
    assert_eq!(rollout(&organisation), "rolling 50");

    // With no reload.
    browser.evaluate("window.stayed = true");
    sync_all(&mut devices);
    browser.wait_for_text("On 2 of the 4 devices");
    assert_eq!(browser.evaluate("window.stayed"), true);

    browser.choose("Devices");
    browser.wait_for_text("default-00");
    browser.press(&format!("/ult-02{ENTER}"));
    browser.wait_for("document.querySelectorAll('tbody tr').length == 1");
    browser.press(&format!("/{TAB}c"));
    browser.wait_for(
        "location.search.includes('compliant') && document.activeElement.name == 'verdict'",
    );
    browser.choose("default-02");
    browser.wait_for_text("Timeline");

    assert_eq!(browser.complaints(), json!([]));
    browser.choose("Sign out");
    browser.wait_for_text("The console has no passwords");
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn outside_text_is_inert_and_pages_fit_in_light_and_dark() {
    let (organisation, pages) = marked_up();
    let browser = signed_in(&organisation);
    for width in [1280, 400] {
        let screen =
            json!({ "width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false });
        browser.emulate("setDeviceMetricsOverride", screen);
        for path in &pages {
            browser.open(&format!("{}{path}", organisation.url));
            browser.wait_for("document.body.textContent.includes('<img src=x')");
            assert_eq!(browser.evaluate("document.images.length"), 1, "{path}");
            let fits = "document.documentElement.scrollWidth <= innerWidth";
            assert_eq!(browser.evaluate(fits), true, "{path} at {width}");
        }
        let detail_width = browser.evaluate("document.querySelector('td.detail').clientWidth");
        assert!(
            detail_width.as_u64().unwrap() >= 300,
            "{detail_width} at {width}"
        );
    }
    assert_eq!(browser.complaints(), json!([]));

    let [light, dark] = ["light", "dark"].map(|scheme| {
        let feature = json!({ "name": "prefers-color-scheme", "value": scheme });
        browser.emulate("setEmulatedMedia", json!({ "features": [feature] }));
        browser.evaluate(BACKGROUND)
    });
    assert_ne!(light, dark);
    browser.choose("Theme");
    browser.open(&format!("{}/console", organisation.url));
    assert_eq!(browser.evaluate(BACKGROUND), light);
}
