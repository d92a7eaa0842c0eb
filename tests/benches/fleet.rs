//! One release reaching a whole fleet. Its devices speak the agent's protocol, each on a TLS
//! connection of its own, and run its verifier. They write no files.

use std::sync::Arc;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use policyseal_shared::json::Format;
use policyseal_shared::trust::{RootChain, Verified};
use policyseal_shared::tuf::{Document, SecretKey};
use policyseal_shared::verdict::Verdict;
use policyseal_shared::wire::{self, Facts, Held, ParcelReader, Report, Status, tls};
use policyseal_tests::{History, Identity, Organisation};
use reqwest::{Client, StatusCode};
use tokio::runtime::Runtime;
use tokio::task::JoinSet;

use crate::connection::Connection;
use crate::inputs::Size;
use crate::measure::{cpu_seconds, flush_disk, milliseconds};
use crate::table::{Goal, row};

const DEVICES: usize = 10_000;

pub struct Fleet {
    pub organisation: Organisation,
    pub devices: Vec<Simulated>,
}

pub struct Simulated {
    connection: Connection,
    identity: Identity,
    facts: Facts,
    roots: Arc<RootChain>,
    held: Option<Verified>,
}

pub fn run() {
    let runtime = Runtime::new().unwrap();
    let fleet = Fleet::settled(DEVICES, &runtime);
    let (organisation, policy) = (fleet.organisation, Size::Small.edition(1));
    let waiting = fleet.devices.into_iter().map(|device| async {
        let mut device = device.update(wire::LONGEST_WAIT_SECONDS).await;
        device.report().await;
        // As the agent does, it goes back to waiting.
        tokio::spawn(async move {
            let (route, bearer) = device.check_in(wire::LONGEST_WAIT_SECONDS);
            device.connection.hold(&route, &bearer).await;
        });
    });
    let waiting = Vec::from_iter(waiting.map(|device| runtime.spawn(device)));
    flush_disk();
    sleep(Duration::from_secs(2));

    let server = organisation.server_id();
    let (start, before) = (Instant::now(), cpu_seconds(server));
    let publish = ["publish", policy.arg(), "-m", "Timing"];
    organisation.run(publish).succeeds();
    for device in waiting {
        runtime.block_on(device).unwrap();
    }
    let (taken, used) = (start.elapsed().as_secs_f64(), cpu_seconds(server) - before);
    let status = organisation.json(["rollout", "status"]);
    assert_eq!(
        (&status["release"], &status["updated"]),
        (&2.into(), &DEVICES.into())
    );

    let measure = "`publish` until 10,000 devices have verified it and their reports are stored";
    row(measure, "s", taken, ("our limit", 5.0), Goal::AtMost(1.0));
    row(
        "The same",
        "s",
        taken,
        ("its signatures alone", signature_seconds()),
        Goal::None,
    );
    row(
        "The server's CPU in that time",
        "s",
        used,
        ("the time", taken),
        Goal::None,
    );
}

/// For each device, the server signs an assignment and verifies a report. The device verifies
/// the timestamp, the snapshot, the release and the assignment, and signs the report.
fn signature_seconds() -> f64 {
    let (key, message) = (SecretKey::generate().unwrap(), [0; 600]);
    let cores = thread::available_parallelism().unwrap().get();
    let share = || {
        for _ in 0..DEVICES / cores {
            let [signature, _] = [(); 2].map(|()| key.sign(&message));
            assert!((0..5).all(|_| key.public().verifies(&message, &signature)));
        }
    };
    let on_every_core = || thread::scope(|scope| (0..cores).for_each(|_| _ = scope.spawn(share)));
    milliseconds(on_every_core) / 1e3
}

/// It keeps one connection. What it is sent proves itself, so it takes any certificate.
pub fn client() -> Client {
    let client = Client::builder().tls_backend_preconfigured(tls::unverified().unwrap());
    client.no_proxy().build().unwrap()
}

/// Runs `work` on each item, a few dozen at a time.
pub async fn in_turns<T, F: Future<Output: Send> + Send + 'static>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> F,
) -> Vec<F::Output> {
    let (mut running, mut done) = (JoinSet::new(), Vec::new());
    for item in items {
        if running.len() == 64 {
            done.extend(running.join_next().await.map(Result::unwrap));
        }
        running.spawn(work(item));
    }
    done.extend(running.join_all().await);
    done
}

impl Fleet {
    /// Every device is connected, and holds the first release.
    pub fn settled(devices: usize, runtime: &Runtime) -> Self {
        let history = History {
            devices,
            groups: 1,
            releases: 1,
            days: 1,
            ..History::SMALL
        };
        let organisation = history.organisation();
        let roots = client().get(organisation.url.clone() + wire::ROOTS);
        let roots = async { roots.send().await?.bytes().await };
        let roots = runtime.block_on(roots).unwrap();
        let roots: Vec<Document> = serde_json::from_slice(&roots).unwrap();
        let roots = Arc::new(RootChain::verify(&roots, None).unwrap());
        let settle = |number| {
            let (identity, facts) = (history.identity(number), history.facts(number));
            let (url, roots) = (organisation.url.clone(), roots.clone());
            async move {
                let device = Simulated {
                    connection: Connection::open(&url).await,
                    identity,
                    facts,
                    roots,
                    held: None,
                };
                device.update(0).await
            }
        };
        Self {
            devices: runtime.block_on(in_turns(0..devices, settle)),
            organisation,
        }
    }
}

impl Simulated {
    /// The route of its next poll, and its credential.
    pub fn check_in(&self, wait: u64) -> (String, String) {
        let nothing = Held {
            root: 1,
            ..Held::default()
        };
        let held = self.held.as_ref().map_or(nothing, Verified::held);
        let route = format!("{}?{}", wire::UPDATE, held.query(wait));
        (route, self.identity.secret.to_bearer())
    }

    async fn update(mut self, wait: u64) -> Self {
        let (route, bearer) = self.check_in(wait);
        let (status, parcel) = self.connection.ask(&route, &bearer, None).await;
        assert_eq!(status, StatusCode::OK);
        let (update, mut files) = ParcelReader::open(&parcel[..]).unwrap();
        let (device, held) = ((self.identity.id, self.facts.os), self.held.as_ref());
        let bundle = Verified::update(update, &self.roots, held, device, Timestamp::now()).unwrap();
        let length_of = |digest: &_| {
            let mut signed = bundle.manifest().files().values();
            Some(signed.find(|file| file.sha256 == *digest)?.length)
        };
        while files.next_blob(length_of).unwrap().is_some() {}
        self.held = Some(bundle);
        self
    }

    async fn report(&mut self) {
        let held = self.held.as_ref().unwrap();
        let report = Report {
            format: Format,
            organisation: self.roots.fingerprint(),
            device: self.identity.id,
            at: Timestamp::now(),
            status: Status {
                verdict: Verdict::Compliant,
                release: Some(held.number()),
                floor: Some(held.floor()),
                group: Some(held.group().clone()),
                manifest: Some(held.manifest_digest()),
                findings: Vec::new(),
                failure: None,
                facts: self.facts.clone(),
            },
            events: Vec::new(),
        };
        let signed = report.sign(&self.identity.key).unwrap();
        let (bearer, body) = (self.identity.secret.to_bearer(), signed.as_str().into());
        let (status, _) = self.connection.ask(wire::REPORT, &bearer, Some(body)).await;
        assert_eq!(status, StatusCode::NO_CONTENT);
    }
}
