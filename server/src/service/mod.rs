//! `policyseal serve`.
//!
//! The database is the truth. [`fleet`] mirrors the part of it that devices ask about, so that a
//! check-in costs no query, and [`intake`] writes what they report in batches.

pub mod access;
mod approval;
mod auth;
pub mod authority;
pub mod certificates;
mod comparison;
mod console;
pub mod data;
mod fleet;
mod gate;
mod intake;
mod listener;
mod metrics;
mod problem;
mod publication;
mod publishing;
pub mod retention;
mod rollout;
mod routes;
mod upkeep;
mod webhooks;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use policyseal_shared::Digest;
use policyseal_shared::wire::ServerUrl;
use tokio::sync::watch;

use self::certificates::{Certificates, Source};
use self::fleet::{Current, Fleet};
use self::gate::{Credentials, Gate};
use self::intake::Intake;
use self::metrics::Traffic;
pub use self::routes::route_table;
use crate::store::{Change, Store};

const DATABASE_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Options {
    pub listen: Option<SocketAddr>,
    /// `None` behind a proxy that does TLS.
    pub certificate: Option<Source>,
    /// The hash of the secret that may read metrics.
    pub monitor: Option<Digest>,
    pub request_timeout: Duration,
    pub retention: retention::Retention,
}

/// What every request can reach.
struct Server {
    store: Store,
    fleet: Fleet,
    credentials: Credentials,
    intake: Intake,
    traffic: Traffic,
    monitor: Option<Digest>,
    stopping: watch::Sender<bool>,
}

/// Serves until the process is told to stop, then finishes the requests that are under way.
pub async fn serve(store: Store, options: Options) -> Result<()> {
    let fleet = Fleet::load(&store).await?;
    let current = fleet.current();
    let certificates = options
        .certificate
        .map(|it| Certificates::new(it, &current));
    let certificates = certificates.transpose()?;
    let tls = certificates
        .as_ref()
        .map(Certificates::acceptor)
        .transpose()?;
    let usual = current.roots.reach().urls.first().map(default_address);
    let address = options.listen.or(usual);
    let socket = listener::bind(address.unwrap_or(([0, 0, 0, 0], 443).into()))?;
    let stop = listener::stop_signal()?;

    let (intake, queue) = Intake::new();
    let server = Arc::new(Server {
        credentials: Credentials::load(&store).await?,
        store,
        fleet,
        intake,
        traffic: Traffic::new(),
        monitor: options.monitor,
        stopping: watch::Sender::new(false),
    });
    tokio::spawn(intake::write(server.clone(), queue));
    let mut upkeep = upkeep::start(&server, certificates);
    upkeep.spawn(retention::run(server.clone(), options.retention));
    let (organisation, address) = (current.roots.fingerprint(), socket.local_addr()?);
    tracing::info!(%organisation, tls = tls.is_some(), "listening on {address}");
    drop(current);

    let gate = Gate::new(server.clone(), options.request_timeout);
    // As a task, it runs on a worker, and so hands over a connection without waking another thread.
    let listening = tokio::spawn(listener::serve(socket, tls, gate.into()));
    stop.await;
    tracing::info!("stopping");
    server.stopping.send_replace(true);
    listening.await?;
    drop(upkeep);
    // All that was confirmed is committed, so a database that hangs need not be waited for.
    let _ = tokio::time::timeout(Duration::from_secs(5), server.store.close()).await;
    Ok(())
}

/// For work outside a request. A connection that has gone dead in silence would hold it for ever.
async fn promptly<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let done = tokio::time::timeout(DATABASE_TIMEOUT, work).await;
    done.context("the database did not answer in time")?
}

impl Server {
    /// What was in force when `change` began. This replica's memory may be a moment behind that.
    async fn in_force(&self, change: &mut Change) -> Result<Arc<Current>> {
        let state = change.state;
        self.fleet.as_of(change.db(), &state).await
    }

    /// Commits, and shows the change to this replica's devices before the caller hears of it.
    async fn commit(&self, change: Change) -> Result<()> {
        change.commit().await?;
        // The change stands either way, and `upkeep` tries again.
        if let Err(error) = self.fleet.refresh(&self.store).await {
            tracing::warn!("cannot load a change: {error:#}");
        }
        Ok(())
    }
}

/// The URL's port, on loopback if the URL is there, and otherwise on every interface.
fn default_address(url: &ServerUrl) -> SocketAddr {
    use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
    let ip = match url.host().parse() {
        Ok(ip) if IpAddr::is_loopback(&ip) => ip,
        Ok(IpAddr::V6(_)) => Ipv6Addr::UNSPECIFIED.into(),
        _ if url.host() == "localhost" => Ipv4Addr::LOCALHOST.into(),
        _ => Ipv4Addr::UNSPECIFIED.into(),
    };
    SocketAddr::new(ip, url.port())
}
