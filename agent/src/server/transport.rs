//! How requests leave the machine, and why they sometimes do not.

use std::error::Error;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use policyseal_shared::refuse;
use policyseal_shared::wire::ServerUrl;
use reqwest::blocking::Client;
use reqwest::{NoProxy, Proxy, redirect};
use rustls::client::danger::ServerCertVerifier;
use rustls::crypto::CryptoProvider;
use rustls::{CertificateError, ClientConfig};

use crate::machine::Machine;

const TIMEOUT_VARIABLE: &str = "POLICYSEAL_TIMEOUT";
const TIMEOUT_SECONDS: u16 = 15;

#[derive(Clone, PartialEq, Eq)]
pub struct Transport {
    /// From the file `proxy`. Without it, the environment decides.
    proxy: Option<String>,
    /// How long the server may say nothing, beyond the wait that a poll asks for.
    pub(super) timeout: Duration,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot reach {url}: {why}")]
pub struct Unreachable {
    url: ServerUrl,
    why: String,
    /// Someone answered, with a certificate that does not verify.
    pub is_untrusted: bool,
}

impl Transport {
    pub fn of(machine: &Machine) -> Result<Self> {
        let path = machine.config_dir().join("proxy");
        let text = machine.setting(&path)?;
        let proxy = text
            .map(|text| text.trim().to_owned())
            .filter(|text| !text.is_empty());
        // The address may hold a password, so no message repeats it.
        let is_usable = |proxy: &str| {
            let scheme = proxy.split_once("://").map(|(it, _)| it.to_lowercase());
            matches!(scheme.as_deref(), None | Some("http" | "https"))
                && !proxy.contains(char::is_whitespace)
                && Proxy::all(proxy).is_ok()
        };
        if !proxy.as_deref().is_none_or(is_usable) {
            refuse!(
                "{} must hold one address of an HTTP proxy, such as http://proxy.example.com:3128",
                path.display()
            );
        }
        let seconds = match std::env::var(TIMEOUT_VARIABLE).map(|text| text.parse()) {
            Err(_) => TIMEOUT_SECONDS,
            Ok(Ok(seconds @ 1..)) => seconds,
            Ok(_) => refuse!("{TIMEOUT_VARIABLE} must be a number of seconds, from 1 to 65535"),
        };
        Ok(Self {
            proxy,
            timeout: Duration::from_secs(seconds.into()),
        })
    }

    pub(super) fn client(&self, tls: ClientConfig, wait: Duration) -> Result<Client> {
        let mut builder = Client::builder()
            .tls_backend_preconfigured(tls)
            .https_only(true)
            .redirect(redirect::Policy::none())
            .user_agent(concat!("policyseal-agent/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(self.timeout)
            // This bounds each read, so a large download may take as long as it needs.
            .timeout(wait + self.timeout)
            .pool_max_idle_per_host(1);
        if let Some(proxy) = &self.proxy {
            builder = builder.proxy(Proxy::all(proxy)?.no_proxy(NoProxy::from_env()));
        }
        builder.build().context("cannot set up HTTPS")
    }
}

pub fn system_trust(
    provider: Arc<CryptoProvider>,
) -> Result<Arc<dyn ServerCertVerifier>, rustls::Error> {
    Ok(Arc::new(rustls_platform_verifier::Verifier::new(provider)?))
}

impl Unreachable {
    pub(super) fn new(url: &ServerUrl, error: reqwest::Error) -> Self {
        let causes = || std::iter::successors(Some(&error as &dyn Error), |&cause| cause_of(cause));
        let tls = causes().find_map(|cause| cause.downcast_ref::<rustls::Error>());
        let root_cause = causes().last().map(ToString::to_string).unwrap_or_default();
        let why = match tls {
            Some(rustls::Error::InvalidCertificate(
                CertificateError::Expired
                | CertificateError::ExpiredContext { .. }
                | CertificateError::NotValidYet
                | CertificateError::NotValidYetContext { .. },
            )) => format!(
                "its certificate is not valid at {:.0}, which is what this machine's clock says; set the clock, or if it is right, renew the certificate",
                Timestamp::now()
            ),
            Some(problem) => format!(
                "{problem}; a captive portal or a proxy may be answering in its place, so log in to the network, or have the system trust the proxy's authority"
            ),
            None if error.is_timeout() => "it timed out; check the network and the proxy".into(),
            None => format!(
                "{root_cause}; check the network and the proxy, and that the server is running"
            ),
        };
        Self {
            url: url.clone(),
            why,
            is_untrusted: matches!(tls, Some(rustls::Error::InvalidCertificate(_))),
        }
    }
}

/// `io::Error::source` skips the error that it wraps.
fn cause_of<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as _),
        None => error.source(),
    }
}
