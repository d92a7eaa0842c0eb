use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use policyseal_shared::wire::{Purpose, Secret, Token};
use policyseal_tests::puppet::Puppet;
use policyseal_tests::{Database, Device, Organisation, POLICY, wait_until};

use crate::support::*;

fn stranger() -> Secret {
    Secret::generate().unwrap()
}

/// Restarts it with no TLS, so that a test can write what no client would. Returns its address.
fn unwrapped(organisation: &mut Organisation, options: &[&str]) -> String {
    let address = organisation.url.replace("https://", "");
    let options = [&["--plain-http", "--listen", &address], options].concat();
    restart(organisation, &options);
    address
}

fn status_line(address: &str, request: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    let patience = Some(Duration::from_secs(50));
    stream.set_read_timeout(patience).unwrap();
    stream.write_all(request.as_bytes()).unwrap();
    let mut line = String::new();
    BufReader::new(stream).read_line(&mut line).unwrap();
    line
}

fn post(route: &str, secret: &Secret, length: u64) -> String {
    format!(
        "POST {route} HTTP/1.1\r\nauthorization: {}\r\ncontent-type: application/json\r\ncontent-length: {length}\r\n\r\n{{",
        secret.to_bearer()
    )
}

#[test]
fn guessing_is_cut_off_and_nobody_at_that_address_is_locked_out() {
    let organisation = Organisation::with(POLICY);
    let (device, token) = (organisation.device(), organisation.token(&[]));
    let (client, url) = (client(), format!("{}/v1/users", organisation.url));
    let stale = stranger();
    assert!((0..100).all(|_| get(&client, &url, &stale).status() == 401));
    assert_eq!(organisation.log().matches("refused an unknown").count(), 1);
    assert!((1..30).all(|_| get(&client, &url, &stranger()).status() == 401));
    let refused = get(&client, &url, &stranger());
    assert_eq!(refused.status(), 429);
    assert_eq!(refused.headers()["retry-after"], "600");
    assert_eq!(organisation.log().matches("too many unknown").count(), 1);

    publish(&organisation, "Two.\n", &[]);
    assert_eq!(device.sync()["release"], 2);
    Device::blank().enroll(&token).succeeds();
    let invited = organisation.run(["users", "invite", "newcomer", "--role", "auditor"]);
    let login = organisation
        .policyseal()
        .args(["login", "--profile", "new"]);
    login.run_with_input(&invited.stdout).succeeds();
    let poll = format!("{}/v1/update", organisation.url);
    assert_eq!(get(&client, &poll, &stranger()).status(), 401);
}

#[test]
fn three_thousand_devices_that_the_server_has_forgotten_do_not_reach_the_limit() {
    let mut organisation = Organisation::with(POLICY);
    let mut known = Puppet::enrol(&organisation.token(&[]), "known");
    let address = unwrapped(&mut organisation, &[]);
    let (client, url) = (client(), format!("http://{address}/v1/update"));
    thread::scope(|scope| {
        for _ in 0..30 {
            scope.spawn(|| {
                assert!((0..100).all(|_| get(&client, &url, &stranger()).status() == 401))
            });
        }
    });
    let line_count = organisation.log().matches("refused an unknown").count();
    assert_eq!(line_count, 30);
    let users = format!("http://{address}/v1/users");
    assert_eq!(get(&client, &users, &stranger()).status(), 401);
    known.url = format!("http://{address}");
    assert_eq!(known.sync(), 1);
}

#[test]
fn a_request_that_never_ends_is_cut_off_and_a_waiting_device_is_not() {
    let mut organisation = Organisation::serving();
    let waiting = Puppet::enrol(&organisation.token(&[]), "waiting");
    let address = unwrapped(&mut organisation, &["--request-timeout", "1s"]);
    for length in [100, 1 << 30] {
        let stalled = post("/v1/login", &stranger(), length);
        assert!(status_line(&address, &stalled).contains("503"));
    }
    let poll = format!("http://{address}/v1/update?wait=2");
    assert_eq!(get(&client(), &poll, &waiting.secret).status(), 304);
}

#[test]
fn a_request_that_is_too_large_is_refused() {
    let mut organisation = Organisation::with(POLICY);
    let device = Puppet::enrol(&organisation.token(&[]), "laptop");
    let (address, admin) = (unwrapped(&mut organisation, &[]), admin(&organisation));
    for (route, secret, length, status) in [
        ("/v1/report", &device.secret, 300_000, "413"),
        ("/v1/releases", &admin, 3 << 30, "413"),
        ("/v1/releases", &stranger(), 1 << 30, "401"),
    ] {
        let line = status_line(&address, &post(route, secret, length));
        assert!(line.contains(status), "{route}: {line}");
    }
    let whole = post("/v1/webhooks", &admin, 17_001) + &" ".repeat(17_000);
    assert!(status_line(&address, &whole).contains("413"));
    let padded = format!("GET / HTTP/1.1\r\nx: {}\r\n\r\n", "x".repeat(66_000));
    assert!(status_line(&address, &padded).contains("431"));
}

/// A POST whose body never arrives. `None` if the server refuses it without asking for the body.
fn open_stalled_request(
    address: &str,
    route: &str,
    secret: &Secret,
) -> Option<BufReader<TcpStream>> {
    let request = post(route, secret, 100).replace("\r\n\r\n{", "\r\nexpect: 100-continue\r\n\r\n");
    let mut stream = BufReader::new(TcpStream::connect(address).unwrap());
    stream.get_mut().write_all(request.as_bytes()).unwrap();
    let head = read_response_head(&mut stream);
    let is_admitted = head.starts_with("HTTP/1.1 100");
    let is_retried = head.starts_with("HTTP/1.1 429") && head.contains("retry-after: 2");
    assert!(is_admitted || is_retried, "{route}: {head}");
    is_admitted.then_some(stream)
}

fn read_response_head(stream: &mut BufReader<TcpStream>) -> String {
    let lines = stream.lines().map(Result::unwrap);
    Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n")
}

#[test]
fn a_user_or_a_token_at_its_limit_is_refused_before_the_body_and_others_are_served() {
    let mut organisation = Organisation::with(POLICY);
    let encoded_token = organisation.token(&[]);
    let mut device = Puppet::enrol(&encoded_token, "laptop");
    let invited = organisation.run(["users", "invite", "newcomer", "--role", "auditor"]);
    let invitation = Token::decode(&invited.stdout, Purpose::Person).unwrap();
    let token = Token::decode(&encoded_token, Purpose::Device).unwrap();
    let options = ["--request-timeout", "10m"];
    let (address, admin) = (unwrapped(&mut organisation, &options), admin(&organisation));
    device.url = format!("http://{address}");
    #[cfg(unix)]
    {
        use rustix::process::{Resource, getrlimit, setrlimit};
        let mut limit = getrlimit(Resource::Nofile);
        limit.current = limit.maximum;
        setrlimit(Resource::Nofile, limit).unwrap();
    }
    for (route, secret, limit) in [
        ("/v1/releases", &admin, 4),
        ("/v1/tokens", &admin, 32),
        ("/v1/login", &invitation.secret, 8),
        ("/v1/enroll", &token.secret, 1_024),
    ] {
        let open_request = || open_stalled_request(&address, route, secret);
        let admitted = Vec::from_iter((0..limit + 3).filter_map(|_| open_request()));
        assert_eq!(admitted.len(), limit, "{route}");
        assert_eq!(device.sync(), 1);
        drop(admitted);
        wait_until("a request is admitted again", || open_request().is_some());
    }
}

#[test]
fn a_device_has_eight_requests_in_flight_and_dead_connections_do_not_lock_it_out() {
    let mut organisation = Organisation::with(POLICY);
    let token = organisation.token(&[]);
    let [mut device, mut other] = ["laptop", "other"].map(|name| Puppet::enrol(&token, name));
    let address = unwrapped(&mut organisation, &["--request-timeout", "10m"]);
    (device.url, other.url) = (format!("http://{address}"), format!("http://{address}"));

    let open_request = || open_stalled_request(&address, "/v1/report", &device.secret);
    let mut admitted = Vec::from_iter((0..100).filter_map(|_| open_request()));
    assert_eq!(other.sync(), 1);
    // Each that is admitted past the limit evicts the oldest but one.
    wait_until("a new request replaces a dead one", || {
        admitted.extend(open_request());
        admitted.len() > 8
    });
    let evicted_count = admitted.len() - 8;
    for stream in &mut admitted[1..=evicted_count] {
        assert!(read_response_head(stream).starts_with("HTTP/1.1 429"));
    }
    wait_until("the device can poll", || {
        device.poll(Default::default()).status() == 200
    });
}

mod postgres {
    use super::*;

    #[test]
    #[ignore = "needs PostgreSQL"]
    fn a_repeated_unknown_credential_is_refused_with_no_database() {
        let mut organisation = Organisation::created();
        organisation.database = Some(Database::postgres());
        organisation.start();
        let (client, unknown) = (client(), stranger());
        let assert_refused = || {
            for (method, route) in [("GET", "update"), ("GET", "users"), ("POST", "enroll")] {
                let url = format!("{}/v1/{route}", organisation.url);
                let request = client.request(method.parse().unwrap(), url);
                let reply = request.header("authorization", unknown.to_bearer()).send();
                assert_eq!(reply.unwrap().status(), 401, "{route}");
            }
        };
        assert_refused();
        organisation.database.as_ref().unwrap().go_away();
        assert_refused();
    }
}
