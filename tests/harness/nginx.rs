//! nginx as a reverse proxy, with the configuration that docs/server.md gives.

use std::net::TcpStream;
use std::process::{Child, Stdio};

use crate::{Folder, Program, wait_until};

pub struct ReverseProxy {
    process: Child,
    _directory: Folder,
}

impl ReverseProxy {
    /// Terminates TLS at `listen_address`, and forwards plain HTTP to `upstream_address`.
    pub fn start(
        listen_address: &str,
        upstream_address: &str,
        chain_pem: &str,
        key_pem: &str,
    ) -> Self {
        let directory = Folder::with(&[("chain.pem", chain_pem), ("key.pem", key_pem)]);
        let manual = include_str!("../../docs/server.md");
        let (_, example) = manual.split_once("```nginx").unwrap();
        let server = (example.split("```").next().unwrap())
            .replace("listen 443", &format!("listen {listen_address}"))
            .replace("localhost:8080", upstream_address)
            .replace("/etc/ssl/policyseal", directory.arg());
        let modules = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let temp_paths = modules.map(|it| format!("{it}_temp_path {it};")).concat();
        directory.write(
            "nginx.conf",
            format!("daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {temp_paths} {server} }}"),
        );
        let arguments = ["-p", directory.arg(), "-c", "nginx.conf", "-e", "stderr"];
        let mut nginx = Program::other("/usr/sbin/nginx").args(arguments);
        let proxy = Self {
            process: nginx.0.stdin(Stdio::null()).spawn().unwrap(),
            _directory: directory,
        };
        wait_until("nginx listens", || {
            TcpStream::connect(listen_address).is_ok()
        });
        proxy
    }
}

impl Drop for ReverseProxy {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}
