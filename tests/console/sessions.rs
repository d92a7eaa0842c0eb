//! Links, cookies, and forms from elsewhere.

use policyseal::service::data::DataFolder;
use policyseal_tests::{Organisation, POLICY};

use crate::visitor::Visitor;
use crate::{Colleague, link, rollout, stage};

const PAGES: &[&str] = &[
    "/console",
    "/console/devices",
    "/console/devices.csv",
    "/console/releases",
    "/console/releases/1",
    "/console/releases/1/files",
    "/console/audit",
    "/console/audit.csv",
];

/// Ages every link and session.
fn wait_minutes(organisation: &Organisation, minutes: i64) {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let data = DataFolder(organisation.folder.join("data"));
        let store = data.open(organisation.database_url()).await.unwrap();
        let mut change = store.change().await.unwrap();
        let aging = sqlx::query("UPDATE console_passes SET expires_at = expires_at - $1");
        aging.bind(minutes * 60).execute(change.db()).await.unwrap();
        change.commit().await.unwrap();
        store.close().await;
    });
}

#[test]
fn a_link_signs_one_browser_in_once() {
    let organisation = Organisation::with(POLICY);
    let link = link(organisation.policyseal());
    let (address, secret) = link.split_once('#').unwrap();
    assert_eq!(address, format!("{}/console/sign-in", organisation.url));

    let [mut first, mut second] = [(); 2].map(|()| Visitor::stranger(&organisation));
    // A chat's preview fetches the page, and a link is no session.
    second.get("/console/sign-in").is(200);
    second.cookie = format!("__Host-policyseal={secret}");
    second.get("/console").is(403);

    let signed_in = first.follow(&link).is(303);
    let cookie = signed_in.headers["set-cookie"].to_str().unwrap();
    assert!(cookie.starts_with("__Host-"), "{cookie}");
    assert!(cookie.ends_with("Path=/; Secure; HttpOnly; SameSite=Lax"));
    first.get("/console").is(200).says("admin admin");
    second.follow(&link).is(401).says("has been used");
    // Nor is a session a link, with which it could outlive itself.
    let session = first.cookie.split_once('=').unwrap().1;
    second.follow(session).is(401);

    let log = first.get("/console/audit.csv").source;
    assert_eq!(log.matches(",admin,user.sign-in,").count(), 1);
    for (name, contents) in organisation.folder.files("") {
        let contents = String::from_utf8_lossy(&contents);
        assert!(
            !contents.contains(secret) && !contents.contains(session),
            "{name}"
        );
    }
}

#[test]
fn links_last_five_minutes_and_sessions_eight_hours() {
    let organisation = Organisation::serving();
    let (visitor, unused) = (
        Visitor::admin(&organisation),
        link(organisation.policyseal()),
    );
    wait_minutes(&organisation, 5);
    Visitor::stranger(&organisation).follow(&unused).is(401);
    wait_minutes(&organisation, 7 * 60);
    visitor.get("/console").is(200);
    wait_minutes(&organisation, 55);
    visitor.get("/console").is(403).says("policyseal console");
}

#[test]
fn every_role_reads_every_page_under_a_strict_policy_and_a_stranger_none() {
    let organisation = Organisation::with(POLICY);
    let stranger = Visitor::stranger(&organisation);
    let auditor = Colleague::invited(&organisation, "auditor");
    let auditor = Visitor::signed_in(&organisation, auditor.policyseal());
    for path in PAGES {
        let refused = stranger.get(path).is(403).omits("Release 1");
        for page in [refused, auditor.get(path).is(200)] {
            let policy = page.headers["content-security-policy"].to_str().unwrap();
            assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"));
            assert!(policy.contains("frame-ancestors 'none'"));
            assert_eq!(page.headers["cache-control"], "no-store");
            assert!(!page.source.contains(" style=") && !page.source.contains("=\"http"));
        }
    }
    assert_eq!(stranger.get("/").is(303).headers["location"], "/console");
}

#[test]
fn a_session_works_on_every_replica_until_it_is_signed_out() {
    let organisation = Organisation::with(POLICY);
    let replica = organisation.replica();
    let mut visitor = Visitor::signed_in(&replica, organisation.policyseal());
    let token = visitor.token();
    visitor.url = organisation.url.clone();
    visitor.get("/console").is(200);
    visitor.post("/console/sign-out", &token).is(303);
    visitor.url = replica.url.clone();
    visitor.get("/console").is(403);
}

#[test]
fn a_second_sign_in_replaces_the_browsers_session_and_keeps_its_forms_valid() {
    let organisation = Organisation::with(POLICY);
    let [mut browser, other_browser] = [(); 2].map(|()| Visitor::admin(&organisation));
    let (first_token, mut cookies) = (browser.token(), vec![browser.cookie.clone()]);
    for _ in 0..2 {
        browser.follow(&link(organisation.policyseal())).is(303);
        cookies.push(browser.cookie.clone());
    }
    for _ in 0..2 {
        browser.post("/console/sign-out", &first_token).is(303);
    }
    for cookie in cookies {
        browser.cookie = cookie;
        browser.get("/console").is(403);
    }
    other_browser.get("/console").is(200);

    // A page from a session that has ended cannot prove where its form came from.
    browser.follow(&link(organisation.policyseal())).is(303);
    let confirmation = browser.post("/console/sign-out", &first_token);
    let token = confirmation.between(r#""token" value=""#, "\"").remove(0);
    browser
        .post("/console/sign-out", &format!("token={token}"))
        .is(303);
    browser.get("/console").is(403);
}

#[test]
fn signing_in_returns_to_the_requested_page_and_never_to_another_site() {
    let organisation = Organisation::with(POLICY);
    let sign_in = |visitor: &Visitor, fields: &str| {
        let form = format!("link={}{fields}", link(organisation.policyseal()));
        visitor.post("/console/sign-in", &form).is(303).headers["location"].clone()
    };
    for (requested, expected) in [
        ("/console/devices/pc%201", "/console/devices/pc%201"),
        (
            "/console/audit.csv?actor=a&action=b",
            "/console/audit?actor=a&action=b",
        ),
    ] {
        let mut visitor = Visitor::stranger(&organisation);
        let page = visitor.get(requested).is(403);
        assert_eq!(page.between(r#""next" value=""#, "\""), [expected]);
        visitor.cookie = page.headers["set-cookie"].to_str().unwrap().into();
        assert_eq!(sign_in(&visitor, ""), expected);
        assert_eq!(
            sign_in(&visitor, "&next=/console/releases"),
            "/console/releases"
        );
    }
    let visitor = Visitor::stranger(&organisation);
    for next in [
        "https://example.com/console/devices",
        "//example.com/console/devices",
        "/console/devices/../../v1/devices",
        "/console/devices/%0d%0aSet-Cookie:a=b",
        "/console/sign-out",
    ] {
        assert_eq!(sign_in(&visitor, &format!("&next={next}")), "/console");
    }
}

#[test]
fn a_credential_has_at_most_twenty_links() {
    let organisation = Organisation::serving();
    let oldest = link(organisation.policyseal());
    wait_minutes(&organisation, 1);
    let links = [(); 20].map(|()| link(organisation.policyseal()));
    Visitor::stranger(&organisation).follow(&oldest).is(401);
    Visitor::stranger(&organisation).follow(&links[0]).is(303);
}

#[test]
fn removing_a_user_ends_their_sessions_and_links_for_good() {
    let organisation = Organisation::with(POLICY);
    let operator = Colleague::invited(&organisation, "operator");
    let mut visitor = Visitor::signed_in(&organisation, operator.policyseal());
    let unused = link(operator.policyseal());
    visitor.get("/console").is(200);
    organisation.run(["users", "remove", "operator"]).succeeds();
    visitor.get("/console").is(403);
    // Someone else gets the name.
    Colleague::invited(&organisation, "operator");
    visitor.get("/console").is(403);
    visitor.follow(&unused).is(401);
}

#[test]
fn a_form_needs_the_token_of_its_own_session_and_its_own_site() {
    let organisation = Organisation::with(POLICY);
    stage(&organisation);
    let [visitor, other] = [(); 2].map(|()| Visitor::admin(&organisation));
    let order = |token: &str| format!("release=2&stage=0&step=abort&{token}");
    for path in ["/console/rollout", "/console/sign-out"] {
        visitor.post(path, &order("")).is(403);
        visitor.post(path, &order(&other.token())).is(403);
        for site in ["cross-site", "same-site"] {
            visitor
                .post_from(site, path, &order(&visitor.token()))
                .is(403);
        }
        visitor.post(path, &"x".repeat(17_000)).is(413);
    }
    let unused = format!("link={}", link(organisation.policyseal()));
    visitor
        .post_from("cross-site", "/console/sign-in", &unused)
        .is(403);
    assert_eq!(rollout(&organisation), "rolling 25");
    visitor
        .post("/console/rollout", &order(&visitor.token()))
        .is(303);
    assert_eq!(rollout(&organisation), "aborted 0");
}

#[cfg(target_os = "linux")]
#[test]
fn the_browser_gets_the_link_in_a_private_file_and_not_as_an_argument() {
    use std::fs;
    use std::os::unix::fs::{PermissionsExt, symlink};

    use policyseal_tests::{Folder, wait_until};

    let (organisation, desktop) = (Organisation::serving(), Folder::empty());
    let console = || {
        let mut program = organisation.policyseal().env("PATH", desktop.path());
        program.0.current_dir(desktop.path());
        program.args(["console"]).run().succeeds()
    };
    console().says("open the link yourself");

    // Given one path, `ln` links to it from the working folder.
    symlink("/bin/ln", desktop.join("xdg-open")).unwrap();
    let link = console().stdout;
    let opened = desktop.join("console.html");
    wait_until("the opener has run", || opened.exists());
    assert!(desktop.read("console.html").contains(link.trim()));
    assert_eq!(fs::metadata(opened).unwrap().permissions().mode() & 0o77, 0);
}
