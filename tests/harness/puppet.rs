//! A device that speaks the real protocol and runs the real verifier, and reports what a test says.

use std::sync::LazyLock;

use jiff::Timestamp;
use policyseal_shared::json::Format;
use policyseal_shared::trust::{RootChain, Verified};
use policyseal_shared::tuf::{Document, SecretKey};
use policyseal_shared::verdict::{Finding, Verdict};
use policyseal_shared::wire::{
    self, Enrol, Event, Facts, Failure, Held, ParcelReader, Purpose, Report, Secret, Status, Token,
    Update, tls,
};
use policyseal_shared::{DeviceId, Os, Rejection};
use reqwest::blocking::{Client, RequestBuilder, Response};

use crate::Organisation;
use crate::forge::new_key;

static CLIENT: LazyLock<Client> = LazyLock::new(|| {
    let client = Client::builder().tls_backend_preconfigured(tls::unverified().unwrap());
    client.no_proxy().pool_max_idle_per_host(0).build().unwrap()
});

pub struct Puppet {
    pub id: DeviceId,
    pub url: String,
    pub verdict: Verdict,
    pub findings: Vec<Finding>,
    pub facts: Facts,
    /// Sent with every report.
    pub events: Vec<Event>,
    key: SecretKey,
    pub secret: Secret,
    roots: RootChain,
    held: Option<Verified>,
}

/// `count` devices of `group` that have reported, in the order in which stages take them in.
pub fn fleet(organisation: &Organisation, group: &str, count: usize) -> Vec<Puppet> {
    let token = organisation.token(&["--group", group]);
    let enrol = |number| Puppet::enrol(&token, &format!("{group}-{number:02}"));
    let mut fleet = Vec::from_iter((0..count).map(enrol));
    fleet.sort_by_key(|puppet| puppet.id);
    sync_all(&mut fleet);
    fleet
}

/// The release that each then holds.
pub fn sync_all(fleet: &mut [Puppet]) -> Vec<u64> {
    fleet.iter_mut().map(Puppet::sync).collect()
}

impl Puppet {
    pub fn enrol(token: &str, hostname: &str) -> Self {
        Self::enrol_on(token, hostname, Os::Linux)
    }

    pub fn enrol_on(token: &str, hostname: &str, os: Os) -> Self {
        let token = Token::decode(token, Purpose::Device).unwrap();
        let (key, secret) = (new_key(), Secret::generate().unwrap());
        let enrol = Enrol {
            key: key.public().clone(),
            credential: secret.digest(),
            os,
            hostname: hostname.into(),
            dry_run: false,
        };
        let request = CLIENT.post(token.url.join(wire::ENROL));
        let request = request.body(serde_json::to_vec(&enrol).unwrap());
        assert_eq!(send(request, &token.secret).status(), 200);
        let roots = CLIENT.get(token.url.join(wire::ROOTS)).send().unwrap();
        let roots: Vec<Document> = serde_json::from_reader(roots).unwrap();
        Self {
            id: DeviceId::of(key.public()).unwrap(),
            url: token.url.to_string(),
            verdict: Verdict::Compliant,
            findings: Vec::new(),
            facts: Facts {
                hostname: hostname.into(),
                serial: None,
                os,
                os_version: None,
                agent_version: "1.0.0".into(),
                clients: Default::default(),
                lacks: Default::default(),
            },
            events: Vec::new(),
            key,
            secret,
            roots: RootChain::verify(&roots, Some(token.fingerprint)).unwrap(),
            held: None,
        }
    }

    pub fn name(&self) -> String {
        self.id.to_string()
    }

    /// Takes any update and reports. Returns the release that it then holds.
    pub fn sync(&mut self) -> u64 {
        let reply = self.poll(self.held.as_ref().map(Verified::held).unwrap_or_default());
        if reply.status() != 304 {
            self.take(update_in(reply)).unwrap();
        }
        self.report(None);
        self.held.as_ref().unwrap().number()
    }

    /// Reports that it could not install what it was offered.
    pub fn fail(&self, message: &str) {
        let message = message.into();
        self.report(Some(Failure {
            message,
            release: None,
            path: None,
        }));
    }

    /// All that the server would send it now.
    pub fn offer(&self) -> Update {
        update_in(self.poll(Held {
            root: 1,
            ..Held::default()
        }))
    }

    pub fn take(&mut self, update: Update) -> Result<(), Rejection> {
        let (device, now) = ((self.id, self.facts.os), Timestamp::now());
        self.held = Some(Verified::update(
            update,
            &self.roots,
            self.held.as_ref(),
            device,
            now,
        )?);
        Ok(())
    }

    pub fn poll(&self, held: Held) -> Response {
        let url = format!("{}{}?{}", self.url, wire::UPDATE, held.query(0));
        send(CLIENT.get(url), &self.secret)
    }

    /// Reports what it holds, with no poll first.
    pub fn report(&self, failure: Option<Failure>) {
        let held = self.held.as_ref();
        let report = Report {
            format: Format,
            organisation: self.roots.fingerprint(),
            device: self.id,
            at: Timestamp::now(),
            status: Status {
                verdict: self.verdict,
                release: held.map(Verified::number),
                floor: held.map(Verified::floor),
                group: held.map(|held| held.group().clone()),
                manifest: held.map(Verified::manifest_digest),
                findings: self.findings.clone(),
                failure,
                facts: self.facts.clone(),
            },
            events: self.events.clone(),
        };
        let request = CLIENT.post(format!("{}{}", self.url, wire::REPORT));
        let request = request.body(report.sign(&self.key).unwrap().as_str().to_owned());
        assert_eq!(send(request, &self.secret).status(), 204);
    }
}

fn send(request: RequestBuilder, secret: &Secret) -> Response {
    let request = request.header("authorization", secret.to_bearer());
    request
        .header("content-type", "application/json")
        .send()
        .unwrap()
}

fn update_in(reply: Response) -> Update {
    assert_eq!(reply.status(), 200);
    ParcelReader::open(reply).unwrap().0
}
