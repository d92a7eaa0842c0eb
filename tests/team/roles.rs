//! Every route against every kind of caller.

use std::collections::BTreeSet;

use policyseal_shared::wire::{Enrol, Purpose, Secret, Token, tls};
use policyseal_shared::{Os, json};
use policyseal_tests::forge::new_key;
use policyseal_tests::{Organisation, POLICY};
use reqwest::blocking::{Client, Response};

use crate::support::{Person, credential, invitation};

const ANYONE: &str = "nobody stranger token invitation device auditor operator publisher admin";
const READERS: &str = "auditor operator publisher admin";
const OPERATORS: &str = "operator publisher admin";
const PUBLISHERS: &str = "publisher admin";
const ADMINS: &str = "admin";
/// No bearer of a credential. The console's own tests hold each role's session against these.
const BROWSERS: &str = "";

/// Who gets past each route's door. A route that is not here fails the test.
const ROUTES: &[(&str, &str, &str)] = &[
    ("GET", "/healthz", ANYONE),
    ("GET", "/v1/roots", ANYONE),
    ("POST", "/v1/enroll", "token"),
    ("POST", "/v1/login", "invitation"),
    ("GET", "/v1/update", "device"),
    ("POST", "/v1/report", "device"),
    ("GET", "/v1/overview", READERS),
    ("GET", "/v1/releases", READERS),
    ("POST", "/v1/releases", PUBLISHERS),
    ("POST", "/v1/blobs", READERS),
    ("POST", "/v1/exports", READERS),
    ("GET", "/v1/audit", READERS),
    ("GET", "/v1/audit-links", READERS),
    ("POST", "/v1/evidence", READERS),
    ("GET", "/v1/proposals", READERS),
    ("POST", "/v1/proposals", PUBLISHERS),
    ("DELETE", "/v1/proposals/{id}", PUBLISHERS),
    ("POST", "/v1/renewals", PUBLISHERS),
    ("POST", "/v1/server-keys", ADMINS),
    ("GET", "/v1/users", READERS),
    ("POST", "/v1/users", ADMINS),
    ("DELETE", "/v1/users", ADMINS),
    ("GET", "/v1/access", READERS),
    ("POST", "/v1/access", ADMINS),
    ("POST", "/v1/access/replay", ADMINS),
    ("GET", "/v1/tokens", READERS),
    ("POST", "/v1/tokens", OPERATORS),
    ("DELETE", "/v1/tokens/{id}", OPERATORS),
    ("GET", "/v1/devices", READERS),
    ("GET", "/v1/devices/detail", READERS),
    ("GET", "/v1/devices/census", READERS),
    ("GET", "/v1/devices/trend", READERS),
    ("GET", "/v1/devices/warnings", READERS),
    ("GET", "/v1/devices/traits", READERS),
    ("POST", "/v1/devices/actions", OPERATORS),
    ("GET", "/v1/rollout", READERS),
    ("POST", "/v1/rollout", OPERATORS),
    ("POST", "/v1/console-links", READERS),
    ("GET", "/console/sign-in", ANYONE),
    ("GET", "/console/assets/{name}", ANYONE),
    ("GET", "/console/", BROWSERS),
    ("GET", "/console/{*rest}", ANYONE),
    ("POST", "/console/sign-in", BROWSERS),
    ("POST", "/console/sign-out", ANYONE),
    ("POST", "/console/rollout", BROWSERS),
    ("GET", "/console", BROWSERS),
    ("GET", "/console/devices", BROWSERS),
    ("GET", "/console/devices.csv", BROWSERS),
    ("GET", "/console/devices/{name}", BROWSERS),
    ("GET", "/console/releases", BROWSERS),
    ("GET", "/console/releases/{number}", BROWSERS),
    ("GET", "/console/releases/{number}/files", BROWSERS),
    ("GET", "/console/audit", BROWSERS),
    ("GET", "/console/audit.csv", BROWSERS),
    ("GET", "/metrics", READERS),
    ("GET", "/v1/webhooks", READERS),
    ("POST", "/v1/webhooks", ADMINS),
    ("POST", "/v1/webhooks/{id}", ADMINS),
    ("DELETE", "/v1/webhooks/{id}", ADMINS),
];

struct Caller {
    client: Client,
    url: String,
}

impl Caller {
    fn of(organisation: &Organisation) -> Self {
        let client = Client::builder().tls_backend_preconfigured(tls::unverified().unwrap());
        let (client, url) = (client.no_proxy().build().unwrap(), organisation.url.clone());
        Self { client, url }
    }

    fn call(&self, method: &str, path: &str, secret: Option<&Secret>, body: &str) -> Response {
        let url = format!("{}{}", self.url, path.replace(['{', '}'], ""));
        let mut request = self.client.request(method.parse().unwrap(), url);
        if let Some(secret) = secret {
            request = request.header("authorization", secret.to_bearer());
        }
        let request = request.header("content-type", "application/json");
        request.body(body.to_owned()).send().unwrap()
    }
}

#[test]
fn the_table_lists_every_route_that_the_server_has() {
    let organisation = Organisation::serving();
    let caller = Caller::of(&organisation);
    // axum tells its paths only to `Debug`, and their methods to whoever uses another.
    let described = format!("{:?}", policyseal::service::route_table());
    let paths = described.split('"').filter(|it| it.starts_with('/'));
    let mut served = BTreeSet::new();
    for path in paths.filter(|it| *it != "/" && !it.contains("__private__")) {
        let reply = caller.call("TRACE", path, None, "");
        let methods = reply.headers()["allow"].to_str().unwrap().split(',');
        served.extend(
            methods
                .filter(|it| *it != "HEAD")
                .map(|it| format!("{it} {path}")),
        );
    }
    let listed = ROUTES
        .iter()
        .map(|(method, path, _)| format!("{method} {path}"));
    let listed = BTreeSet::from_iter(listed);
    let differ = Vec::from_iter(served.symmetric_difference(&listed));
    assert!(
        differ.is_empty(),
        "say in ROUTES who may call each of {differ:?}"
    );
}

#[test]
fn each_route_lets_in_exactly_those_that_the_table_names() {
    let organisation = Organisation::with(POLICY);
    let caller = Caller::of(&organisation);
    let token = Token::decode(&organisation.token(&[]), Purpose::Device)
        .unwrap()
        .secret;
    let invited = Token::decode(
        &invitation(&organisation, "newcomer", "admin"),
        Purpose::Person,
    );
    let device = Secret::generate().unwrap();
    let enrol = json::to_string(&Enrol {
        key: new_key().public().clone(),
        credential: device.digest(),
        os: Os::Linux,
        hostname: "by-hand".into(),
        dry_run: false,
    });
    assert!(
        caller
            .call("POST", "/v1/enroll", Some(&token), &enrol)
            .status()
            .is_success()
    );

    let user = |role| {
        Some(credential(
            &Person::invited(&organisation, &format!("an-{role}"), role).home,
            "default",
        ))
    };
    let mut callers = vec![
        ("nobody", None),
        ("stranger", Some(Secret::generate().unwrap())),
        ("token", Some(token)),
        ("invitation", Some(invited.unwrap().secret)),
        ("device", Some(device)),
    ];
    callers.extend(READERS.split(' ').map(|role| (role, user(role))));

    for &(method, path, allowed) in ROUTES {
        // These two look at the secret only after the body.
        let body = || match path {
            "/v1/enroll" => enrol.replace("by-hand", "again"),
            "/v1/login" => format!(
                r#"{{"credential":"{}"}}"#,
                Secret::generate().unwrap().digest()
            ),
            _ => String::new(),
        };
        let gets_in = |(_, secret): &&(&str, Option<Secret>)| {
            let status = caller.call(method, path, secret.as_ref(), &body()).status();
            assert!(
                !status.is_server_error() && status != 429,
                "{method} {path}: {status}"
            );
            !matches!(status.as_u16(), 401 | 403)
        };
        let let_in = Vec::from_iter(callers.iter().filter(gets_in).map(|(name, _)| *name));
        assert_eq!(let_in.join(" "), allowed, "{method} {path}");
    }
}
