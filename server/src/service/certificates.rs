//! The certificate that the server shows: one of its own making, or the organisation's.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock};

use anyhow::{Context, Result};
use jiff::Timestamp;
use policyseal_shared::exit::InputError;
use policyseal_shared::wire::tls;
use policyseal_shared::{Digest, refuse};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::{ClientHello, ParsedCertificate, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

use super::fleet::Current;
use crate::files;
use crate::time::{self, DAY};

const RENEWAL_DAYS: i32 = 30;

pub enum Source {
    /// The server's own authority, whose certificate is kept in this file for other programs.
    Authority(PathBuf),
    Files {
        chain: PathBuf,
        key: PathBuf,
    },
}

/// Keeps the certificate in step with its source.
pub(super) struct Certificates {
    source: Source,
    shown: Arc<Shown>,
    basis: Basis,
}

/// What a certificate was made from.
#[derive(PartialEq)]
enum Basis {
    Root { version: u64, issued: Timestamp },
    Files(Digest),
}

#[derive(Debug)]
struct Shown(RwLock<Arc<CertifiedKey>>);

impl Certificates {
    pub fn new(source: Source, current: &Current) -> Result<Self> {
        let (key, basis) = source.certificate(current)?;
        let shown = Arc::new(Shown(RwLock::new(key.into())));
        Ok(Self {
            source,
            shown,
            basis,
        })
    }

    /// A new root may bring new URLs or a new authority. On a failure, the old certificate stays.
    pub fn renew_if_due(&mut self, current: &Current) -> Result<()> {
        let is_due = match (&self.basis, &self.source) {
            (Basis::Root { version, issued }, _) => {
                // One that was issued while the clock ran ahead may not be valid yet.
                let age = time::now().duration_since(*issued);
                *version != current.roots.version() || !(-DAY..DAY * RENEWAL_DAYS).contains(&age)
            }
            (basis, Source::Files { chain, key }) => {
                *basis != Basis::Files(Digest::of(read(chain)? + &read(key)?))
            }
            _ => true,
        };
        if is_due {
            let (key, basis) = self.source.certificate(current)?;
            *self.shown.0.write().unwrap_or_else(PoisonError::into_inner) = key.into();
            self.basis = basis;
            tracing::info!("showing a new certificate");
        }
        Ok(())
    }

    pub fn acceptor(&self) -> Result<TlsAcceptor> {
        let mut config = rustls::ServerConfig::builder_with_provider(tls::server_provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(self.shown.clone());
        // A device keeps its connection, or starts as a new process: neither resumes a session.
        config.send_tls13_tickets = 0;
        Ok(Arc::new(config).into())
    }
}

impl Source {
    fn certificate(&self, current: &Current) -> Result<(CertifiedKey, Basis)> {
        match self {
            Self::Authority(copy) => issue(current, copy),
            Self::Files { chain, key } => load(current, chain, key),
        }
    }
}

/// Its key is never stored.
fn issue(current: &Current, copy: &Path) -> Result<(CertifiedKey, Basis)> {
    let authority = current.tls_authority.as_ref();
    let authority = authority.context("the root lists no TLS authority whose key is here")?;
    // A replica on PostgreSQL needs no folder.
    if copy.parent().is_some_and(Path::exists)
        && fs::read_to_string(copy).ok().as_ref() != Some(&authority.certificate)
        && let Err(error) = files::write_private(copy, &authority.certificate)
    {
        tracing::warn!("{error:#}");
    }
    let basis = Basis::Root {
        version: current.roots.version(),
        issued: time::now(),
    };
    Ok((authority.certify(&current.roots.reach().urls)?, basis))
}

fn load(current: &Current, chain_path: &Path, key_path: &Path) -> Result<(CertifiedKey, Basis)> {
    let (chain, key) = (read(chain_path)?, read(key_path)?);
    let basis = Basis::Files(Digest::of(chain.clone() + &key));
    let (chain_path, key_path) = (chain_path.display(), key_path.display());
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(chain.as_bytes()).collect();
    let Some(chain) = chain.ok().filter(|chain| !chain.is_empty()) else {
        refuse!("{chain_path} holds no certificate in PEM form; export it as PEM (Base64)");
    };
    let Ok(key) = PrivateKeyDer::from_pem_slice(key.as_bytes()) else {
        refuse!("{key_path} holds no private key in PEM form; export it with no passphrase");
    };
    let certified = match CertifiedKey::from_der(chain, key, &tls::provider()) {
        Ok(certified) => certified,
        Err(error) => refuse!(
            "the first certificate in {chain_path} does not go with the key in {key_path} ({error}); put the server's own first, and then its issuers"
        ),
    };
    // Only a warning, since a load balancer in front may expect another name.
    let leaf = ParsedCertificate::try_from(certified.end_entity_cert()?)?;
    for url in &current.roots.reach().urls {
        if rustls::client::verify_server_name(&leaf, &ServerName::try_from(url.host())?).is_err() {
            tracing::warn!("{chain_path} is not for {url}, so devices would refuse it there");
        }
    }
    Ok((certified, basis))
}

fn read(path: &Path) -> Result<String> {
    let bytes = fs::read(path)
        .map_err(InputError)
        .with_context(|| format!("cannot read {}", path.display()))?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into())
}

impl ResolvesServerCert for Shown {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let shown = self.0.read().unwrap_or_else(PoisonError::into_inner);
        Some(shown.clone())
    }
}
