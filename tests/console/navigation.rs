//! Back, double clicks, several tabs and links that need a sign-in, in a real browser.

use policyseal_tests::puppet::{Puppet, fleet, sync_all};
use policyseal_tests::{Folder, Organisation, POLICY};
use serde_json::json;

use crate::chromium::Chromium;
use crate::visitor::Visitor;
use crate::{link, rollout};

/// A browser, and the URL at which it reaches an organisation's console.
pub struct Site<'a> {
    organisation: &'a Organisation,
    url: &'a str,
    browser: Chromium,
}

impl<'a> Site<'a> {
    pub fn new(organisation: &'a Organisation, url: &'a str) -> Self {
        let browser = Chromium::start();
        Self {
            organisation,
            url,
            browser,
        }
    }

    fn open_page(&self, path: &str) {
        self.browser.open(&format!("{}/console{path}", self.url));
    }

    /// Opens a link from `policyseal console` in a new tab, as that command does.
    fn sign_in(&self) {
        let link = link(self.organisation.policyseal());
        self.browser.open_tab();
        self.browser
            .open(&link.replace(&self.organisation.url, self.url));
        self.browser.wait_for_text("Sign out");
    }

    fn select_option(&self, name: &str, value: &str) {
        self.browser
            .click(&format!("[name={name}] [value='{value}']"));
        let is_applied = format!("location.search.includes('{name}={value}')");
        self.browser.wait_for(&is_applied);
    }

    fn get_value(&self, name: &str) -> serde_json::Value {
        let expression = format!("document.querySelector('[name={name}]').value");
        self.browser.evaluate(&expression)
    }
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn every_flow_works_in_chromium() {
    let organisation = Organisation::with(POLICY);
    check_every_flow(&Site::new(&organisation, &organisation.url));
}

/// The organisation must have only its first release.
pub fn check_every_flow(site: &Site) {
    let mut devices = fleet(site.organisation, "default", 4);
    let policy = Folder::with(&[
        POLICY[0],
        ("CLAUDE.md", "A second edition.\n"),
        ("layers/it/CLAUDE.md", "For the help desk.\n"),
        ("policyseal.toml", "[groups.it]\nlayers = [\"it\"]\n"),
    ]);
    let publish = [
        "publish",
        policy.arg(),
        "-m",
        "Add `it`",
        "--rollout",
        "25,50,100",
    ];
    site.organisation.run(publish).succeeds();
    sync_all(&mut devices);

    check_device_link_survives_sign_in(site);
    check_back_restores_controls(site);
    check_double_click_promotes_once(site);
    check_aborted_release_needs_attention(site);
    check_sign_out_ends_every_session(site);
}

fn check_device_link_survives_sign_in(site: &Site) {
    let token = site.organisation.token(&[]);
    let ids = [(); 2].map(|()| Puppet::enrol(&token, "shared-name").name());
    site.open_page("/devices/shared-name");
    site.browser.wait_for_text("The console has no passwords");
    site.sign_in();
    site.browser.wait_for_text("Several devices have this name");
    site.browser.click(&format!("a[href$='{}']", ids[1]));
    site.browser.wait_for_text("Timeline");
    site.organisation
        .run(["devices", "revoke", &ids[0], &ids[1]])
        .succeeds();
}

fn check_back_restores_controls(site: &Site) {
    let browser = &site.browser;
    site.open_page("/releases/2/files?path=claude-code/CLAUDE.md");
    site.select_option("group", "it");
    browser.wait_for_text("for the group it on macOS");
    browser.wait_for_text("For the help desk.");
    browser.go_back();
    browser.wait_for_text("for the group default on macOS");
    assert_eq!(site.get_value("group"), "default");

    for (path, name, value, original) in [
        ("/devices", "verdict", "shadowed", ""),
        ("/audit", "action", "rollout", ""),
        ("/releases/2", "against", "1", ""),
        ("", "days", "7", "30"),
    ] {
        site.open_page(path);
        site.select_option(name, value);
        browser.go_back();
        browser.wait_for("location.search == ''");
        assert_eq!(site.get_value(name), original, "{path}");
    }
    site.open_page("/devices");
    browser.click("[name=failing]");
    browser.wait_for_text("No device matches");
    browser.go_back();
    browser.wait_for_text("default-00");
    assert_eq!(
        browser.evaluate("document.querySelector(':checked[type=checkbox]')"),
        json!(null)
    );
}

fn check_double_click_promotes_once(site: &Site) {
    let browser = &site.browser;
    site.open_page("");
    browser.click("[popovertarget=promote]");
    browser.set_latency(1000);
    browser.evaluate(
        "[0, 300].forEach((delay) => setTimeout(() => document.querySelector('#promote button').click(), delay))",
    );
    browser.wait_for("!document.querySelector(':popover-open')");
    browser.set_latency(0);
    browser.wait_for_text("Promote to 100%");
    assert_eq!(rollout(site.organisation), "rolling 50");
}

fn check_aborted_release_needs_attention(site: &Site) {
    site.organisation.run(["rollout", "abort"]).succeeds();
    site.open_page("");
    site.browser
        .wait_for_text("Aborted release 2 is still on 1 device");
    site.browser.click(".attention li a");
    site.browser
        .wait_for("document.querySelectorAll('tbody tr').length == 1");
}

fn check_sign_out_ends_every_session(site: &Site) {
    let browser = &site.browser;
    let copy_session = || {
        let mut visitor = Visitor::stranger(site.organisation);
        visitor.cookie = browser.get_cookie("__Host-policyseal");
        visitor.get("/console").is(200);
        visitor
    };
    site.open_page("/releases");
    let (first_tab, first_session) = (browser.get_tab(), copy_session());
    site.sign_in();
    let second_session = copy_session();
    browser.switch_to_tab(&first_tab);
    browser.choose("Sign out");
    browser.wait_for_text("The console has no passwords");
    first_session.get("/console").is(403);
    second_session.get("/console").is(403);
}
