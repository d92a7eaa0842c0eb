use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use policyseal_shared::refuse;
use policyseal_shared::tuf::{PublicKey, Scheme, SecretKey};
use serde_json::json;

use crate::admin::keyring::Keyring;
use crate::admin::profile::Choice;
use crate::admin::review::public_text;
use crate::admin::signer::{Encryption, PassphraseSource, Signer};
use crate::output::{self, Output};
use crate::signing::KeyRole;

/// Make a key on this machine, and print its public half, alone, for an admin's `keys add`
#[derive(clap::Args)]
pub struct New {
    /// What the key is for
    role: KeyRole,
    /// Write a root key here, such as on a removable drive [default: in the profile]
    #[arg(long, value_name = "FILE")]
    root_key: Option<PathBuf>,
    #[command(flatten)]
    key: NewKey,
    #[command(flatten)]
    passphrase: PassphraseSource,
    #[command(flatten)]
    encryption: Encryption,
    #[command(flatten)]
    output: Output,
}

/// What kind of key to make.
#[derive(clap::Args)]
pub struct NewKey {
    /// For a new key in a file [default: ed25519, or that of the key that it replaces]
    #[arg(long, conflicts_with = "signer")]
    algorithm: Option<Algorithm>,
    /// Sign with this command, as for an HSM or a KMS: message on standard input, signature on standard output
    #[arg(long, value_name = "COMMAND", requires = "public_key")]
    signer: Option<String>,
    /// The public key that the signer command signs for, as a PEM or DER file
    #[arg(long, value_name = "FILE", requires = "signer")]
    public_key: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Algorithm {
    Ed25519,
    P256,
}

impl New {
    pub fn run(self, choice: &Choice) -> Result<()> {
        let role = self.role;
        let mut keyring = match self.root_key {
            Some(_) if role != KeyRole::Root => refuse!("--root-key is only for a root key"),
            Some(file) => Keyring::open(file)?,
            None => choice.load()?.keyring(role, None)?,
        };
        let mut signer = self.key.make(None)?;
        if role == KeyRole::Root {
            signer = signer.protect(&self.encryption, &self.passphrase)?;
        } else if self.passphrase.passphrase_file.is_some() {
            output::warn("only a root key is encrypted, so the passphrase is not used");
        }
        let public = signer.public().clone();
        keyring.add(signer)?;

        let (file, text) = (keyring.file_of(&public), public_text(&public));
        output::note(format_args!(
            "Wrote {}. Send its public half to an admin yourself, for: policyseal keys add {role} NAME PUBLIC_KEY",
            file.unwrap_or("".as_ref()).display(),
        ));
        let made = json!({ "role": role, "id": public.id(), "public_key": text, "file": file });
        Ok(self.output.show(&made, |_| text)?)
    }
}

impl NewKey {
    pub fn is_external(&self) -> bool {
        self.signer.is_some()
    }

    /// Unless told otherwise, a key of the same kind as the one that it replaces.
    pub fn make(&self, replaces: Option<&Signer>) -> Result<Signer> {
        if let Some((command, public_key)) = self.signer.as_ref().zip(self.public_key.as_ref()) {
            let Some(words) = shlex::split(command).filter(|words| !words.is_empty()) else {
                refuse!("the signer command is empty, or has a quote that is not closed");
            };
            return Signer::external(words, public_key_in(public_key)?);
        }
        let scheme = |key: &Signer| key.public().material().map(|(scheme, _)| scheme);
        let key = match (self.algorithm, replaces) {
            (None, Some(Signer::External(_))) => refuse!(
                "the old key is behind a signer command; name the new one with --signer and --public-key, or ask for a key file with --algorithm"
            ),
            (None, Some(old)) if scheme(old) == Some(Scheme::EcdsaP256) => {
                SecretKey::generate_p256()
            }
            (Some(Algorithm::P256), _) => SecretKey::generate_p256(),
            (Some(Algorithm::Ed25519) | None, _) => SecretKey::generate(),
        };
        Ok(Signer::Local(key?.into()))
    }
}

/// The key that `argument` spells out, or that the file of that name holds in any of our forms.
pub fn public_key_in(argument: &str) -> Result<PublicKey> {
    let spelled = |text: &str| PublicKey::import(&BASE64.decode(text.trim()).ok()?).ok();
    if let Some(key) = spelled(argument) {
        return Ok(key);
    } else if !fs::exists(argument).unwrap_or(false) {
        refuse!(
            "{argument} is neither a file nor a whole public key; `policyseal keys new` prints one"
        );
    }
    let bytes = fs::read(argument).with_context(|| format!("cannot read {argument}"))?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let imported = PublicKey::import(&bytes).or_else(|_| PublicKey::import(text.as_bytes()));
    match imported.ok().or_else(|| spelled(&text)) {
        Some(key) => Ok(key),
        None => {
            refuse!("{argument} holds no Ed25519 or ECDSA P-256 public key, in PEM or DER form")
        }
    }
}
