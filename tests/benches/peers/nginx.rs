use std::net::TcpStream;

use policyseal_tests::{Folder, Program, free_port, wait_until};
use rcgen::CertificateParams;

use super::p256_key;
use crate::measure::Background;

/// Serves the folder `www` over TLS, with a P-256 certificate and X25519 first, as policyseal does.
pub struct Nginx {
    pub process: Background,
    pub folder: Folder,
    port: u16,
}

impl Nginx {
    pub fn start() -> Self {
        let (folder, port) = (Folder::with(&[("www/index.html", "")]), free_port());
        let (key, names) = (p256_key(), CertificateParams::new(["127.0.0.1".into()]));
        let certificate = names.unwrap().self_signed(&key).unwrap();
        folder.write("certificate.pem", certificate.pem());
        folder.write("key.pem", key.serialize_pem());
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|it| format!("{it}_temp_path tmp;"));
        let configuration = format!(
            "daemon off; master_process off; pid nginx.pid; error_log stderr;
            worker_rlimit_nofile 16384; events {{ worker_connections 16384; }}
            http {{
                access_log off; keepalive_requests 1000000000; {}
                server {{
                    listen 127.0.0.1:{port} ssl backlog=8192; root www;
                    ssl_certificate certificate.pem; ssl_certificate_key key.pem;
                    ssl_protocols TLSv1.3; ssl_ecdh_curve X25519; ssl_session_tickets off;
                    location = /index.html {{ open_file_cache max=1; }}
                }}
            }}",
            temporary.join(" "),
        );
        folder.write("nginx.conf", configuration);
        let process = Background::start(Program::other("nginx").args([
            "-p",
            folder.arg(),
            "-c",
            "nginx.conf",
        ]));
        wait_until("nginx listens", || {
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        Self {
            process,
            folder,
            port,
        }
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }
}
