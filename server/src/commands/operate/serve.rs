use std::fs;
use std::io::IsTerminal;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::SignedDuration;
use policyseal_shared::exit::{Exit, InputError};
use policyseal_shared::wire::Secret;
use policyseal_shared::{Digest, refuse};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use super::storage::Storage;
use crate::output::Format;
use crate::service::certificates::Source;
use crate::service::retention::Retention;
use crate::service::{self, Options};
use crate::time;

/// Run the server, until it is sent SIGTERM or Ctrl-C
#[derive(clap::Args)]
pub struct Serve {
    #[command(flatten)]
    storage: Storage,
    /// The address to listen on [default: the port of the organisation's URL]
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// Show your own certificate: a PEM file with it and its issuers. It is read again when it changes
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_certificate: Option<PathBuf>,
    /// That certificate's private key, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_certificate")]
    tls_key: Option<PathBuf>,
    /// Speak HTTP with no TLS, to a proxy that does TLS. Nobody else may reach or overhear --listen
    #[arg(long, requires = "listen", conflicts_with = "tls_certificate")]
    plain_http: bool,
    /// A file with a secret that can read /metrics and nothing else, from `openssl rand -hex 32`
    #[arg(long, value_name = "FILE")]
    metrics_token_file: Option<PathBuf>,
    /// How long a request may take, besides a device's wait and a release's upload
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = time::parse_duration)]
    request_timeout: SignedDuration,
    /// How long to keep the devices' past states, reports and events, such as 90d, 7y or forever
    #[arg(long, value_name = "DURATION", default_value = "25mo")]
    retention: Retention,
    /// Write the log for people, or as one JSON object a line
    #[arg(long, value_enum, value_name = "FORMAT", default_value_t = Format::Text)]
    log_format: Format,
    /// The least that is logged: error, warn, info, or debug for every request
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: Level,
}

impl Serve {
    pub fn run(self) -> Result<Exit> {
        self.start_log()?;
        match self.serve() {
            Err(error) if self.log_format == Format::Json => {
                tracing::error!("{error:#}");
                Ok(Exit::of(error.as_ref()))
            }
            served => served.map(|()| Exit::Success),
        }
    }

    fn serve(&self) -> Result<()> {
        let folder = self.storage.folder();
        let certificate = match self.tls_certificate.clone().zip(self.tls_key.clone()) {
            Some((chain, key)) => Source::Files { chain, key },
            None => Source::Authority(folder.tls_authority()),
        };
        let monitor = self.metrics_token_file.as_deref().map(read_token);
        let options = Options {
            listen: self.listen,
            certificate: (!self.plain_http).then_some(certificate),
            monitor: monitor.transpose()?,
            request_timeout: self.request_timeout.unsigned_abs(),
            retention: self.retention,
        };
        tokio::runtime::Runtime::new()?.block_on(async {
            service::serve(folder.open(self.storage.database()).await?, options).await
        })
    }

    fn start_log(&self) -> Result<()> {
        // Only our own events: a library's could quote a query or a header.
        let ours = Targets::new().with_target("policyseal", self.log_level);
        let log = tracing_subscriber::fmt()
            .with_writer(std::io::stderr)
            .with_max_level(self.log_level)
            .with_target(false);
        match self.log_format {
            Format::Json => log
                .json()
                .flatten_event(true)
                .finish()
                .with(ours)
                .try_init(),
            Format::Text => {
                let log = log.with_ansi(std::io::stderr().is_terminal());
                log.finish().with(ours).try_init()
            }
        }?;
        Ok(())
    }
}

fn read_token(path: &Path) -> Result<Digest> {
    let name = path.display();
    let bytes = fs::read(path)
        .map_err(InputError)
        .with_context(|| format!("cannot read {name}"))?;
    let bearer = format!("Bearer {}", encoding_rs::UTF_8.decode(&bytes).0.trim());
    match Secret::from_bearer(bearer.as_bytes()) {
        Some(secret) => Ok(secret.digest()),
        None => {
            refuse!("{name} must hold 64 hexadecimal digits; write it with `openssl rand -hex 32`")
        }
    }
}
