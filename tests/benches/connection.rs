//! One simulated device's HTTPS connection. The agent's client, with its pool and its timers, would
//! take the two cores from the server when there are 10,000 of it.

use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::header::{AUTHORIZATION, HOST};
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use policyseal_shared::wire::tls;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

pub struct Connection(SendRequest<String>);

impl Connection {
    /// What it is sent proves itself, so it takes any certificate.
    pub async fn open(url: &str) -> Self {
        let address: SocketAddr = url.trim_start_matches("https://").parse().unwrap();
        let stream = TcpStream::connect(address).await.unwrap();
        stream.set_nodelay(true).unwrap();
        let connector = TlsConnector::from(Arc::new(tls::unverified().unwrap()));
        let stream = connector.connect(address.ip().into(), stream).await;
        let (sender, connection) = handshake(TokioIo::new(stream.unwrap())).await.unwrap();
        tokio::spawn(connection);
        Self(sender)
    }

    /// A GET, or with a body, a POST.
    pub async fn ask(
        &mut self,
        route: &str,
        bearer: &str,
        body: Option<String>,
    ) -> (StatusCode, Bytes) {
        let reply = self.send(route, bearer, body).await.unwrap();
        (reply.status(), reply.collect().await.unwrap().to_bytes())
    }

    /// A long poll that the benchmark does not see out.
    pub async fn hold(&mut self, route: &str, bearer: &str) {
        let _ = self.send(route, bearer, None).await;
    }

    async fn send(
        &mut self,
        route: &str,
        bearer: &str,
        body: Option<String>,
    ) -> hyper::Result<Response<Incoming>> {
        let request = match body {
            Some(_) => Request::post(route),
            None => Request::get(route),
        };
        let request = request.header(HOST, "server").header(AUTHORIZATION, bearer);
        let request = request.body(body.unwrap_or_default()).unwrap();
        self.0.ready().await?;
        self.0.send_request(request).await
    }
}
