use std::net::TcpStream;

use policyseal_shared::wire::tls;
use policyseal_tests::{
    Clock, Device, Folder, Organisation, POLICY, Program, ReverseProxy, free_port, wait_until,
};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::support::*;

/// An authority of the organisation's own, which its root lists.
struct Company {
    authority: CertifiedIssuer<'static, KeyPair>,
    folder: Folder,
}

impl Company {
    fn of(organisation: &Organisation) -> Self {
        let mut params = CertificateParams::default();
        params
            .distinguished_name
            .push(DnType::CommonName, "Company");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let folder = Folder::with(&[("authority.pem", authority.pem())]);
        let add = ["keys", "add", "tls", &folder.arg_for("authority.pem")];
        organisation.run(add).succeeds();
        Self { authority, folder }
    }

    /// Returns the certificate as DER, and then it and its key as PEM.
    fn issue(&self, host: &str) -> (Vec<u8>, String, String) {
        let (key, params) = (KeyPair::generate(), CertificateParams::new([host.into()]));
        let key = key.unwrap();
        let leaf = params.unwrap().signed_by(&key, &self.authority).unwrap();
        (leaf.der().to_vec(), leaf.pem(), key.serialize_pem())
    }

    fn serve(&self, organisation: &Organisation) -> Program {
        let [chain, key] = ["chain.pem", "key.pem"].map(|name| self.folder.arg_for(name));
        let options = ["--tls-certificate", &chain, "--tls-key", &key];
        organisation.serve().args(options)
    }
}

fn shown(organisation: &Organisation) -> Vec<u8> {
    let mut stream = TcpStream::connect(organisation.url.replace("https://", "")).unwrap();
    let (config, name) = (tls::unverified().unwrap(), "127.0.0.1".try_into().unwrap());
    let mut connection = rustls::ClientConnection::new(config.into(), name).unwrap();
    while connection.is_handshaking() {
        connection.complete_io(&mut stream).unwrap();
    }
    connection.peer_certificates().unwrap()[0].to_vec()
}

#[test]
fn the_organisations_certificate_is_shown_and_replaced_with_no_restart() {
    let mut organisation = Organisation::with(POLICY);
    let device = organisation.device();
    let company = Company::of(&organisation);
    let (first, chain, key) = company.issue("127.0.0.1");
    let as_windows_saves = format!("\u{feff}{}", chain.replace('\n', "\r\n"));
    company.folder.write("chain.pem", as_windows_saves);
    company.folder.write("key.pem", key);
    organisation.kill();
    organisation.start_as(company.serve(&organisation));
    assert_eq!(shown(&organisation), first);
    publish(&organisation, "Two.\n", &[]);
    assert_eq!(device.sync()["release"], 2);

    // A renewal writes one file before the other.
    let (second, chain, key) = company.issue("127.0.0.1");
    company.folder.write("chain.pem", chain);
    wait_until("it complains", || {
        organisation.log().contains("cannot renew the certificate")
    });
    assert_eq!(shown(&organisation), first);
    company.folder.write("key.pem", key);
    wait_until("it shows the new one", || shown(&organisation) == second);
    device.sync();
}

#[test]
fn a_certificate_that_cannot_work_is_named_at_the_start() {
    let mut organisation = Organisation::with(POLICY);
    let company = Company::of(&organisation);
    organisation.kill();
    let (_, chain, key) = company.issue("elsewhere.example.com");
    let issuer_first = company.authority.pem() + &chain;
    for (chain, key, cause) in [
        (&key, &key, "chain.pem holds no certificate"),
        (&chain, &chain, "key.pem holds no private key"),
        (&issuer_first, &key, "put the server's own first"),
    ] {
        company.folder.write("chain.pem", chain);
        company.folder.write("key.pem", key);
        company.serve(&organisation).run().exits(1).says(cause);
    }
    company.folder.write("chain.pem", chain);
    organisation.start_as(company.serve(&organisation));
    assert!(organisation.log().contains("devices would refuse it"));
}

#[test]
fn plain_http_takes_both_the_option_and_an_address() {
    let mut organisation = Organisation::created();
    let serve = organisation.serve().args(["--plain-http"]);
    serve.run().exits(2).says("--listen");
    let address = organisation.url.replace("https://", "");
    let health = || client().get(format!("http://{address}/healthz")).send();
    organisation.start();
    assert!(health().is_err());
    restart(&mut organisation, &["--plain-http", "--listen", &address]);
    assert_eq!(health().unwrap().status(), 200);
}

#[test]
#[ignore = "needs nginx"]
fn behind_nginx_as_the_manual_sets_it_up_devices_enrol_and_update() {
    let mut organisation = Organisation::with(POLICY);
    let company = Company::of(&organisation);
    let (_, chain, key) = company.issue("127.0.0.1");
    let front = organisation.url.replace("https://", "");
    let back = format!("127.0.0.1:{}", free_port());
    restart(&mut organisation, &["--plain-http", "--listen", &back]);
    let _proxy = ReverseProxy::start(&front, &back, &chain, &key);

    let device = Device::blank();
    device.enroll(&organisation.token(&[])).succeeds();
    let program = vec![0; 3 << 20];
    organisation.publish(&[("CLAUDE.md", &b"Two.\n"[..]), ("bin/tool", &program)]);
    assert_eq!(device.sync()["release"], 2);
    assert_eq!(organisation.devices()[0]["release"], 2);
}

#[test]
#[ignore = "needs faketime"]
fn the_server_renews_its_certificate_and_its_signatures_as_time_passes() {
    let mut organisation = Organisation::with(POLICY);
    let clock = Clock::default();
    organisation.kill();
    organisation.start_as(clock.rules(organisation.serve()));
    let (device, first) = (organisation.device(), shown(&organisation));
    clock.set_days_ahead(40);
    wait_until("it shows a new one", || shown(&organisation) != first);
    wait_until("a device of that day syncs", || {
        let sync = clock.rules(device.agent()).args(["sync"]);
        sync.run().status == Some(0)
    });
}
