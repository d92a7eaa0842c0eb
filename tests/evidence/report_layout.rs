//! The report in a real browser.

use policyseal_tests::Folder;
use serde_json::json;

use crate::chromium::Chromium;
use crate::scenario::Scenario;
use crate::support::*;
use crate::team::Colleague;

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_report_does_not_scroll_sideways() {
    let mut scenario = Scenario::generate(0, 36, false);
    scenario.organisation.start();
    let long_word = "w".repeat(200);
    scenario
        .organisation
        .gets(&format!("rollout abort -m {long_word}"));
    scenario.publish_release(&long_word);
    let evidence = Evidence::of(&scenario.organisation, &[]);
    let folder = Folder::with(&[("report.html", evidence.text("report.html"))]);

    let browser = Chromium::start();
    for width in [360, 390, 768, 900, 1280] {
        let screen =
            json!({ "width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false });
        browser.emulate("setDeviceMetricsOverride", screen);
        browser.open(&format!("file://{}", folder.arg_for("report.html")));
        let overflowing = "[document.documentElement, ...document.querySelectorAll('.scrolls')]
            .filter(it => it.scrollWidth > it.clientWidth).map(it => it.textContent.slice(0, 60))";
        assert_eq!(browser.evaluate(overflowing), json!([]), "at {width} px");
    }
}
