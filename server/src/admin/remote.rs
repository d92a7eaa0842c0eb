//! Requests to the server.

use std::error::Error;
use std::io::{self, Read};
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use policyseal_shared::trust::{Reach, RootChain};
use policyseal_shared::tuf::Document;
use policyseal_shared::wire::{self, Problem, Secret, ServerUrl, tls};
use policyseal_shared::{Digest, json, limits, refuse};
use reqwest::Method;
use reqwest::blocking::{Client, Response};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue, RETRY_AFTER};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// `policyseal serve &` may be the line just before this command.
const START_UP_PATIENCE: Duration = Duration::from_secs(3);
const TIMEOUT: Duration = Duration::from_secs(60);
/// The `Retry-After` of a server at which this credential has too many requests in flight.
const BUSY_DELAY: Duration = Duration::from_secs(2);
/// The slowest upload that is waited for, in bytes a second.
const SLOWEST_UPLOAD: u64 = 64 * 1024;

pub struct Remote {
    client: Client,
    url: ServerUrl,
    credential: Option<HeaderValue>,
}

impl Remote {
    pub fn new(url: &ServerUrl, reach: &Reach, credential: &Secret) -> Result<Self> {
        let system: tls::SystemTrust =
            |provider| Ok(Arc::new(rustls_platform_verifier::Verifier::new(provider)?));
        let mut credential = HeaderValue::try_from(credential.to_bearer())?;
        credential.set_sensitive(true);
        Self::with(tls::verified(reach, system)?, url, Some(credential))
    }

    /// The root chain, from anyone: it proves itself, and no secret goes with the request.
    pub fn roots(url: &ServerUrl, fingerprint: Digest) -> Result<RootChain> {
        let documents: Vec<Document> =
            Self::with(tls::unverified()?, url, None)?.get(wire::ROOTS)?;
        let chain = RootChain::verify(&documents, Some(fingerprint));
        chain.with_context(|| format!("the server at {url} is not to be trusted"))
    }

    fn with(
        tls: rustls::ClientConfig,
        url: &ServerUrl,
        credential: Option<HeaderValue>,
    ) -> Result<Self> {
        let client = Client::builder()
            .tls_backend_preconfigured(tls)
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(10))
            .timeout(TIMEOUT)
            .user_agent(concat!("policyseal/", env!("CARGO_PKG_VERSION")));
        Ok(Self {
            client: client.build()?,
            url: url.clone(),
            credential,
        })
    }

    pub fn url(&self) -> &ServerUrl {
        &self.url
    }

    pub fn get<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        self.read(self.send(Method::GET, route, None)?)
    }

    pub fn post<T: DeserializeOwned>(&self, route: &str, body: &impl Serialize) -> Result<T> {
        self.read(self.post_for_stream(route, body)?)
    }

    pub fn delete<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        self.read(self.send(Method::DELETE, route, None)?)
    }

    pub fn post_for_stream(&self, route: &str, body: &impl Serialize) -> Result<Response> {
        let body = json::to_string(body).into_bytes();
        self.send(Method::POST, route, Some(("application/json", body)))
    }

    pub fn post_parcel<T: DeserializeOwned>(&self, route: &str, parcel: Vec<u8>) -> Result<T> {
        self.read(self.send(
            Method::POST,
            route,
            Some(("application/octet-stream", parcel)),
        )?)
    }

    pub fn send(
        &self,
        method: Method,
        route: &str,
        body: Option<(&str, Vec<u8>)>,
    ) -> Result<Response> {
        let mut request = self.client.request(method, self.url.join(route));
        if let Some(credential) = &self.credential {
            request = request.header(AUTHORIZATION, credential);
        }
        if let Some((kind, body)) = body {
            // The client's timeout is for each read. This one covers the whole reply, and would cut a long one.
            if let upload @ 1.. = body.len() as u64 / SLOWEST_UPLOAD {
                request = request.timeout(TIMEOUT + Duration::from_secs(upload));
            }
            request = request.header(CONTENT_TYPE, kind).body(body);
        }

        let started = Instant::now();
        let response = loop {
            match request
                .try_clone()
                .context("cannot repeat a request")?
                .send()
            {
                Err(error) if is_refused(&error) && started.elapsed() < START_UP_PATIENCE => {
                    sleep(Duration::from_millis(25));
                }
                Ok(response) if is_busy(&response) && started.elapsed() < TIMEOUT => {
                    sleep(BUSY_DELAY);
                }
                sent => break sent.map_err(reqwest::Error::without_url),
            }
        };
        let response = response.map_err(|error| {
            anyhow!(
                "cannot reach {}: {}; check the network, and that `policyseal serve` runs there",
                self.url,
                anyhow::Error::new(error).root_cause()
            )
        })?;

        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        match self.read(response) {
            Ok(Problem { message, .. }) if status.is_client_error() && status != 429 => {
                refuse!("{message}")
            }
            Ok(Problem { message, .. }) => bail!("{message}"),
            Err(_) => bail!(
                "{} answered {status}; check the server, and any proxy in front of it",
                self.url
            ),
        }
    }

    fn read<T: DeserializeOwned>(&self, response: Response) -> Result<T> {
        let mut body = Vec::new();
        let read = response.take(limits::METADATA_BYTES).read_to_end(&mut body);
        let failed = || format!("cannot read the reply of {}", self.url);
        read.with_context(failed)?;
        serde_json::from_slice(&body).with_context(failed)
    }
}

/// Whether the server did nothing, and asks for a retry in a moment. Parallel CI jobs cause this.
fn is_busy(response: &Response) -> bool {
    let retry_after = response.headers().get(RETRY_AFTER);
    let seconds = retry_after.and_then(|it| it.to_str().ok()?.parse::<u64>().ok());
    response.status() == 429 && seconds.is_some_and(|it| it <= BUSY_DELAY.as_secs())
}

fn is_refused(error: &reqwest::Error) -> bool {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    let mut failures = causes.filter_map(|cause| cause.downcast_ref::<io::Error>());
    failures.any(|failure| failure.kind() == io::ErrorKind::ConnectionRefused)
}
