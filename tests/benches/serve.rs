//! What the server spends on devices that have no news, beside nginx on an unchanged static file.

use std::thread::sleep;
use std::time::Duration;

use policyseal_tests::{Folder, Program};
use reqwest::header::{AUTHORIZATION, ETAG, HeaderName, IF_NONE_MATCH};
use reqwest::{Client, RequestBuilder, StatusCode};
use tokio::runtime::Runtime;
use tokio::task::JoinSet;

use crate::fleet::{Fleet, client, in_turns};
use crate::measure::{Samples, cpu_seconds, resident_mib};
use crate::peers::nginx::Nginx;
use crate::table::{Goal, row};

const DEVICES: usize = 1_000;
const CONNECTIONS: usize = 4_000;

/// A server, and requests that it answers with 304.
struct Target {
    process: u32,
    url: String,
    /// Each a path and the one header that goes with it.
    requests: Vec<(String, HeaderName, String)>,
}

pub fn run() {
    let runtime = Runtime::new().unwrap();
    let (mut fleet, nginx) = (Fleet::settled(DEVICES, &runtime), Nginx::start());
    // Settling has left free memory behind, which would hide what waiting devices take.
    fleet.organisation.kill();
    fleet.organisation.start();
    let ours = |wait| Target {
        process: fleet.organisation.server_id(),
        url: fleet.organisation.url.clone(),
        requests: Vec::from_iter(fleet.devices.iter().map(|device| {
            let (route, bearer) = device.check_in(wait);
            (route, AUTHORIZATION, bearer)
        })),
    };
    let file = runtime.block_on(client().get(nginx.url() + "/index.html").send());
    let tag = file.unwrap().headers()[ETAG].to_str().unwrap().into();
    let theirs = Target {
        process: nginx.process.id(),
        url: nginx.url(),
        requests: vec![("/index.html".into(), IF_NONE_MATCH, tag)],
    };

    let [held, idle] = [&ours(50), &theirs].map(|it| runtime.block_on(it.kib_per_connection()));
    let measure = "Memory per waiting device";
    row(
        measure,
        "KiB",
        held,
        ("nginx, idle", idle),
        Goal::AtMost(1.5),
    );

    let targets = [ours(0), theirs];
    let [ours, theirs] = by_turns(&targets, Target::check_ins);
    let measure = "Authenticated check-ins per CPU-second";
    row(
        measure,
        "",
        ours,
        ("nginx, static", theirs),
        Goal::AtLeast(1.0),
    );

    let [ours, theirs] = by_turns(&targets, |it| runtime.block_on(it.handshakes()));
    let measure = "New TLS connections per CPU-second";
    row(measure, "", ours, ("nginx", theirs), Goal::AtLeast(1.5));
}

/// The median of five each. They take turns, so that a slow moment costs them alike.
fn by_turns(targets: &[Target; 2], measure: impl Fn(&Target) -> f64) -> [f64; 2] {
    let mut samples: [Samples; 2] = Default::default();
    for _ in 0..5 {
        for (samples, target) in samples.iter_mut().zip(targets) {
            samples.add(measure(target));
        }
    }
    samples.map(|it| it.median())
}

impl Target {
    fn request(&self, client: &Client, number: usize) -> RequestBuilder {
        let (path, name, value) = &self.requests[number % self.requests.len()];
        let request = client.get(format!("{}{path}", self.url));
        request.header(name, value)
    }

    /// wrk sends them, since it leaves the server a core.
    fn check_ins(&self) -> f64 {
        let request = |(path, name, value): &(_, _, _)| {
            let text = format!("GET {path} HTTP/1.1\r\nhost: 127.0.0.1\r\n{name}: {value}\r\n\r\n");
            format!("{text:?}")
        };
        let requests = Vec::from_iter(self.requests.iter().map(request)).join(",\n");
        let script = format!(
            "local all, at = {{ {requests} }}, 0
            function request() at = at % #all + 1 return all[at] end
            function done(summary) io.stderr:write(summary.errors.status, ' ', summary.requests) end"
        );
        let folder = Folder::with(&[("script.lua", script)]);
        let wrk = Program::other("wrk").args(["-t1", "-c256", "-d2s", "-s"]);
        let wrk = wrk.args([&folder.arg_for("script.lua"), &self.url]);
        let before = cpu_seconds(self.process);
        let summary = wrk.run().succeeds().stderr;
        let answered = summary.strip_prefix("0 ").expect(&summary);
        answered.parse::<f64>().unwrap() / (cpu_seconds(self.process) - before)
    }

    /// Each is a full handshake and one request.
    async fn handshakes(&self) -> f64 {
        let before = cpu_seconds(self.process);
        let requests = (0..CONNECTIONS).map(|number| self.request(&client(), number));
        in_turns(requests, async |request| {
            let reply = request.send().await.unwrap();
            assert_eq!(reply.status(), StatusCode::NOT_MODIFIED);
        })
        .await;
        CONNECTIONS as f64 / (cpu_seconds(self.process) - before)
    }

    /// Each connection has had one request answered. Ours then holds a long poll.
    async fn kib_per_connection(&self) -> f64 {
        let before = resident_mib(self.process);
        let clients = Vec::from_iter((0..CONNECTIONS).map(|_| client()));
        let first = clients
            .iter()
            .map(|it| it.get(format!("{}/healthz", self.url)));
        in_turns(first, async |it| {
            it.send().await.unwrap().bytes().await.unwrap()
        })
        .await;
        let mut polls = JoinSet::new();
        for (number, client) in clients.iter().enumerate() {
            polls.spawn(self.request(client, number).send());
        }
        sleep(Duration::from_secs(2));
        let taken = resident_mib(self.process) - before;
        while let Some(answered) = polls.try_join_next() {
            assert_eq!(
                answered.unwrap().unwrap().status(),
                StatusCode::NOT_MODIFIED
            );
        }
        taken * 1024.0 / CONNECTIONS as f64
    }
}
