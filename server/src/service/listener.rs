//! Sockets, TLS and signals.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::gate::Gate;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(20);
/// Also how long an idle connection is kept: longer than a load balancer's usual 60 seconds.
const HEADER_TIMEOUT: Duration = Duration::from_secs(75);
/// Of a request's line and headers. A browser's cookies for a whole domain fit.
const HEADER_BYTES: usize = 64 * 1024;
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);
/// A whole fleet may reconnect at once.
const BACKLOG: u32 = 8192;

pub fn bind(address: SocketAddr) -> Result<TcpListener> {
    raise_file_limit();
    let listen = || {
        let socket = if address.is_ipv4() {
            TcpSocket::new_v4()
        } else {
            TcpSocket::new_v6()
        }?;
        // On Windows the same option would let two servers share the port.
        socket.set_reuseaddr(cfg!(unix))?;
        // Connections inherit this, so one that stops reading a reply is closed.
        #[cfg(target_os = "linux")]
        socket2::SockRef::from(&socket).set_tcp_user_timeout(Some(HEADER_TIMEOUT))?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    listen().with_context(|| format!("cannot listen on {address}; pick another with --listen"))
}

/// Until the server is stopping, and its requests are answered.
pub async fn serve(socket: TcpListener, tls: Option<TlsAcceptor>, gate: Arc<Gate>) {
    let connections = GracefulShutdown::new();
    let mut stopping = gate.server.stopping.subscribe();
    let mut stop = pin!(stopping.wait_for(|&is_stopping| is_stopping));
    loop {
        let accepted = tokio::select! {
            accepted = socket.accept() => accepted,
            _ = &mut stop => break,
        };
        match accepted {
            Ok((stream, peer)) => {
                let visit = Visit::begin(gate.clone(), peer.ip());
                tokio::spawn(greet(stream, tls.clone(), visit, connections.watcher()));
            }
            Err(error) => {
                // Out of file descriptors, most likely. Trying again at once would only spin.
                tracing::warn!("cannot accept a connection: {error}");
                sleep(Duration::from_millis(250)).await;
            }
        }
    }
    drop(socket);
    if timeout(SHUTDOWN_TIMEOUT, connections.shutdown())
        .await
        .is_err()
    {
        tracing::warn!("some requests did not finish");
    }
}

/// One connection, counted for as long as it lasts.
struct Visit {
    gate: Arc<Gate>,
    peer: IpAddr,
}

impl Visit {
    fn begin(gate: Arc<Gate>, peer: IpAddr) -> Self {
        let connections = &gate.server.traffic.connections;
        connections.fetch_add(1, Ordering::Relaxed);
        Self { gate, peer }
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        let connections = &self.gate.server.traffic.connections;
        connections.fetch_sub(1, Ordering::Relaxed);
    }
}

/// A failure here is the peer's, and routine: laptops sleep and change networks.
async fn greet(stream: TcpStream, tls: Option<TlsAcceptor>, visit: Visit, watcher: Watcher) {
    let _ = stream.set_nodelay(true);
    let Some(tls) = tls else {
        return converse(stream, visit, watcher);
    };
    if let Ok(Ok(stream)) = timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await {
        converse(stream, visit, watcher);
    }
}

/// In a task of its own, so that a waiting device does not keep the handshake's memory.
fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    visit: Visit,
    watcher: Watcher,
) {
    let answer = move |request| {
        let Visit { gate, peer } = &visit;
        let (gate, peer, request) = (gate.clone(), *peer, Box::new(request));
        async move { Ok::<_, Infallible>(gate.answer(peer, request).await) }
    };
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .max_header_size(HEADER_BYTES)
        .serve_connection(TokioIo::new(stream), service_fn(answer));
    tokio::spawn(watcher.watch(connection));
}

/// Takes over the signals now, and resolves when one comes.
#[cfg(unix)]
pub fn stop_signal() -> Result<impl Future> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
pub fn stop_signal() -> Result<impl Future> {
    Ok(tokio::signal::ctrl_c())
}

/// Each device holds a connection, and the usual soft limit is 1,024.
fn raise_file_limit() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, getrlimit, setrlimit};
        let mut limit = getrlimit(Resource::Nofile);
        limit.current = limit.maximum;
        if let Err(error) = setrlimit(Resource::Nofile, limit) {
            tracing::warn!("cannot raise the limit on open files: {error}");
        }
    }
}
