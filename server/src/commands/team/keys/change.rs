//! The commands that sign a new root, or sign something again.

use std::fs;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use policyseal_shared::exit::InputError;
use policyseal_shared::wire::ServerUrl;
use policyseal_shared::{Digest, refuse};
use rustls::RootCertStore;

use super::new::{NewKey, public_key_in};
use crate::admin::ceremony::{self, Ceremony, Replace};
use crate::admin::profile::Choice;
use crate::admin::signatory::RootKey;
use crate::admin::signer::Encryption;
use crate::admin::{Recover, Session};
use crate::api;
use crate::commands::team::Signed;
use crate::output::{self, Output};
use crate::signing::{Charter, KeyRole};

#[derive(clap::Subcommand)]
pub enum Change {
    /// List someone's key, a TLS authority or a URL in a new root
    #[command(subcommand)]
    Add(Add),
    /// Take someone's key, a TLS authority or a URL out of a new root
    #[command(subcommand)]
    Remove(Remove),
    /// Replace your own keys, or the server's, with new ones. No device needs to enrol again
    Rotate(Rotate),
    /// Sign again with the same keys, before a signature expires
    Renew {
        /// The signature to extend
        what: Renewable,
        #[command(flatten)]
        signing: Signing,
    },
    /// Set how many of a role's keys must sign
    Threshold {
        /// The keys that it is for
        role: KeyRole,
        /// How many of them must sign, from 1
        #[arg(value_name = "K")]
        threshold: NonZeroU64,
        #[command(flatten)]
        signing: Signing,
    },
}

#[derive(clap::Subcommand)]
pub enum Add {
    /// A key that signs changes of keys
    Root(AddKey),
    /// A key that signs releases
    Release(AddKey),
    /// An authority of your own, which may issue the certificate of the server or its proxy
    Tls {
        /// Its certificate, in PEM form
        file: PathBuf,
        #[command(flatten)]
        signing: Signing,
    },
    /// Another address of the server. Devices try it after the others
    Url {
        /// As https://HOST:PORT
        url: ServerUrl,
        #[command(flatten)]
        signing: Signing,
    },
}

#[derive(clap::Subcommand)]
pub enum Remove {
    /// A key that signs changes of keys
    Root(RemoveKey),
    /// A key that signs releases
    Release(RemoveKey),
    /// An authority that `keys add tls` added
    Tls {
        /// As `keys list` shows it
        id: String,
        #[command(flatten)]
        signing: Signing,
    },
    /// An address of the server, once it answers at another
    Url {
        /// As `keys list` shows it
        url: ServerUrl,
        #[command(flatten)]
        signing: Signing,
    },
}

#[derive(clap::Args)]
pub struct AddKey {
    /// Who holds it. Releases name their author and approvers by this
    #[arg(value_parser = api::person_name)]
    holder: String,
    /// What their `login` or `keys new` printed, or a PEM or DER file
    public_key: String,
    /// The holder has a key already, and this one takes its place
    #[arg(long)]
    replace: bool,
    /// Also set how many of the role's keys must sign
    #[arg(long, value_name = "K")]
    threshold: Option<NonZeroU64>,
    #[command(flatten)]
    signing: Signing,
}

#[derive(clap::Args)]
pub struct RemoveKey {
    /// Its holder, or its id, as `keys list` shows them
    holder: String,
    /// Also set how many of the role's keys must sign
    #[arg(long, value_name = "K")]
    threshold: Option<NonZeroU64>,
    #[command(flatten)]
    theft: Theft,
    #[command(flatten)]
    signing: Signing,
}

#[derive(clap::Args)]
pub struct Rotate {
    /// The keys to replace
    #[arg(required = true)]
    keys: Vec<Rotatable>,
    #[command(flatten)]
    key: NewKey,
    #[command(flatten)]
    encryption: Encryption,
    #[command(flatten)]
    theft: Theft,
    #[command(flatten)]
    signing: Signing,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Rotatable {
    /// Your root key
    Root,
    /// Your release key
    Release,
    /// The key that the server signs with
    Online,
    /// The server's own TLS authority
    Tls,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Renewable {
    /// For five years, and the release with it
    Root,
    /// For one year
    Release,
    /// For seven days. The server does this by itself
    Online,
}

#[derive(clap::Args)]
struct Theft {
    /// A thief has published: go back to the content of release N, and disown every later one
    #[arg(long, value_name = "N")]
    disown_after: Option<u64>,
}

#[derive(clap::Args)]
pub struct Signing {
    #[command(flatten)]
    root_key: RootKey,
    /// Why the root changes, for the audit log
    #[arg(short = 'm', long = "message", value_name = "REASON")]
    reason: Option<String>,
    /// At a terminal, sign without asking
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    output: Output,
}

impl Change {
    pub fn run(self, choice: &Choice) -> Result<()> {
        match self {
            Self::Add(Add::Root(key)) => key.run(choice, KeyRole::Root),
            Self::Add(Add::Release(key)) => key.run(choice, KeyRole::Release),
            Self::Add(Add::Tls { file, signing }) => {
                signing.edit(choice, |_, next| add_tls(next, &file))
            }
            Self::Add(Add::Url { url, signing }) => signing.edit(choice, |_, next| {
                if next.urls.contains(&url) {
                    refuse!("the root lists {url} already");
                }
                next.urls.push(url);
                Ok(())
            }),
            Self::Remove(Remove::Root(key)) => key.run(choice, KeyRole::Root),
            Self::Remove(Remove::Release(key)) => key.run(choice, KeyRole::Release),
            Self::Remove(Remove::Tls { id, signing }) => {
                signing.edit(choice, |session, next| remove_tls(session, next, &id))
            }
            Self::Remove(Remove::Url { url, signing }) => signing.edit(choice, |session, next| {
                if !next.urls.contains(&url) {
                    refuse!(
                        "the root does not list {url}; `policyseal keys list` shows what it does"
                    );
                }
                next.urls.retain(|it| *it != url);
                check_reachable(session, next)
            }),
            Self::Rotate(rotate) => rotate.run(choice),
            Self::Threshold {
                role,
                threshold,
                signing,
            } => signing.edit(choice, |_, next| {
                next.holders_mut(role).threshold = threshold;
                Ok(())
            }),
            Self::Renew {
                what: Renewable::Root,
                signing,
            } => signing.edit(choice, |_, _| Ok(())),
            Self::Renew { what, signing } => {
                let mut session = Session::open(choice)?;
                let pending = match what {
                    Renewable::Online => session.remote.post(api::RENEWALS, &()).map(|()| None)?,
                    _ => ceremony::renew_release(&mut session, signing.yes)?,
                };
                Ok(signing
                    .output
                    .show(&Signed::new(&session, pending), Signed::text)?)
            }
        }
    }
}

impl AddKey {
    fn run(self, choice: &Choice, role: KeyRole) -> Result<()> {
        let key = public_key_in(&self.public_key)?;
        self.signing.edit(choice, |_, next| {
            let holders = next.holders_mut(role);
            let namesake = holders.named(&self.holder);
            if let Some(name) = namesake.filter(|&it| !self.replace || it != self.holder) {
                refuse!(
                    "{name} holds a {role} key already; to replace it, name {name} with --replace"
                );
            }
            holders.keys.insert(self.holder, key);
            holders.threshold = self.threshold.unwrap_or(holders.threshold);
            Ok(())
        })
    }
}

impl RemoveKey {
    fn run(self, choice: &Choice, role: KeyRole) -> Result<()> {
        let mut ceremony =
            self.signing
                .begin(choice, Replace::default(), self.theft.disown_after)?;
        let holders = ceremony.next.holders_mut(role);
        let by_id = holders
            .keys
            .iter()
            .find(|(_, key)| names(&self.holder, &key.id()));
        let holder = by_id.map_or(&self.holder, |(holder, _)| holder).clone();
        if holders.keys.remove(&holder).is_none() {
            refuse!(
                "the root lists no {role} key of {holder}; `policyseal keys list` shows the holders"
            );
        }
        holders.threshold = self.threshold.unwrap_or(holders.threshold);
        self.signing.conclude(&mut ceremony)
    }
}

impl Rotate {
    fn run(self, choice: &Choice) -> Result<()> {
        let asks = |key| self.keys.contains(&key);
        let roles = KeyRole::ALL
            .into_iter()
            .zip([Rotatable::Root, Rotatable::Release]);
        let roles = Vec::from_iter(roles.filter(|&(_, key)| asks(key)).map(|(role, _)| role));
        if self.key.is_external() && roles.len() != 1 {
            refuse!("a signer command stands for one key; rotate either root or release with it");
        }
        let replace = Replace {
            online: asks(Rotatable::Online),
            tls: asks(Rotatable::Tls),
        };
        let mut ceremony = self
            .signing
            .begin(choice, replace, self.theft.disown_after)?;
        let mut new_keys = Vec::new();
        for role in roles {
            let Session { charter, user, .. } = &ceremony.session;
            let holders = charter.holders(role);
            let (holder, old) = match ceremony.signatory.keyring(role).listed(holders) {
                Some((holder, old)) => (holder, Some(old)),
                // The old key is lost.
                None if holders.keys.contains_key(user) => (user.as_str(), None),
                None => refuse!(
                    "you hold no {role} key; to replace someone else's, use `policyseal keys add {role} NAME PUBLIC_KEY --replace`"
                ),
            };
            let (holder, mut new) = (holder.to_owned(), self.key.make(old)?);
            if role == KeyRole::Root {
                // First, so that a missing passphrase leaves no new key on disk.
                ceremony.signatory.unlock_root_key(charter)?;
                new = new.protect(&self.encryption, &self.signing.root_key.passphrase)?;
            }
            new_keys.push((role, new.public().clone()));
            ceremony.hand_to(role, holder, new);
        }
        let concluded = self.signing.conclude(&mut ceremony);
        // Whatever went wrong, the root may have landed, and then only this key will do.
        for (role, key) in new_keys {
            if let Some(file) = ceremony.signatory.keyring(role).file_of(&key) {
                output::note(format_args!(
                    "The new {role} key is in {}. Back it up.",
                    file.display()
                ));
            }
        }
        concluded
    }
}

impl Signing {
    fn edit(
        &self,
        choice: &Choice,
        edit: impl FnOnce(&Session, &mut Charter) -> Result<()>,
    ) -> Result<()> {
        let mut ceremony = self.begin(choice, Replace::default(), None)?;
        edit(&ceremony.session, &mut ceremony.next)?;
        self.conclude(&mut ceremony)
    }

    fn begin(
        &self,
        choice: &Choice,
        replace: Replace,
        disown_after: Option<u64>,
    ) -> Result<Ceremony> {
        // A server rebuilt after a theft lacks the thief's releases, which this profile may have seen.
        let session = match disown_after {
            Some(_) => Session::open_with(choice, &Recover::if_behind())?,
            None => Session::open(choice)?,
        };
        Ceremony::begin(session, &self.root_key, replace, disown_after)
    }

    fn conclude(&self, ceremony: &mut Ceremony) -> Result<()> {
        ceremony.signatory.reason.clone_from(&self.reason);
        let pending = ceremony.conclude(self.yes)?;
        Ok(self
            .output
            .show(&Signed::new(&ceremony.session, pending), Signed::text)?)
    }
}

fn add_tls(next: &mut Charter, file: &Path) -> Result<()> {
    let name = file.display();
    let bytes = fs::read(file)
        .map_err(InputError)
        .with_context(|| format!("cannot read {name}"))?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    // Only the certificates: the file may hold their key as well, and a root is public.
    let mut certificates = pem::parse_many(text.as_bytes()).unwrap_or_default();
    certificates.retain(|it| it.tag() == "CERTIFICATE");
    let is_usable = |it: &pem::Pem| RootCertStore::empty().add(it.contents().into()).is_ok();
    if certificates.is_empty() || !certificates.iter().all(is_usable) {
        refuse!("{name} holds no certificate in PEM form, or a damaged one");
    }
    let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    for certificate in certificates.iter().map(|it| pem::encode_config(it, config)) {
        if next.reach().tls_authorities.contains(&certificate) {
            refuse!("the root lists a certificate of {name} already");
        }
        next.other_authorities.push(certificate);
    }
    Ok(())
}

fn remove_tls(session: &Session, next: &mut Charter, id: &str) -> Result<()> {
    let is_meant = |certificate: &String| names(id, &Digest::of(certificate).to_string());
    if is_meant(&next.tls_authority) {
        refuse!("that is the server's own authority; `policyseal keys rotate tls` replaces it");
    } else if !next.other_authorities.iter().any(is_meant) {
        refuse!(
            "the root lists no TLS authority {id}; `policyseal keys list` shows those that it does"
        );
    }
    next.other_authorities.retain(|it| !is_meant(it));
    check_reachable(session, next)
}

/// A root that strands the fleet could not be taken back, since no device would get the next one.
fn check_reachable(session: &Session, next: &Charter) -> Result<()> {
    let mut failures = String::new();
    for url in &next.urls {
        match session.reach_under(url, next) {
            Ok(()) => return Ok(()),
            Err(error) => failures += &format!(" ({error:#})"),
        }
    }
    refuse!(
        "devices could no longer reach the server{failures}; it must first answer at a URL that the root keeps, with a certificate that they would take. `policyseal keys add` lists another URL or authority"
    )
}

/// Whether `given` is `id`, or as much of it as `keys list` shows.
fn names(given: &str, id: &str) -> bool {
    given.len() >= 16 && id.starts_with(&given.to_lowercase())
}
