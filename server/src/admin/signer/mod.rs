//! A private key: in a file, or behind a command, as in an HSM or a cloud KMS.

mod encrypted;
mod passphrase;

use std::io::{Seek, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use policyseal_shared::json::Format;
use policyseal_shared::refuse;
use policyseal_shared::tuf::{PublicKey, SecretKey};
use serde::{Deserialize, Serialize};

pub use self::encrypted::Ciphertext;
use self::encrypted::EncryptedKey;
use self::passphrase::PASSPHRASE_VARIABLE;
pub use self::passphrase::{Encryption, PassphraseSource};
use super::profile::CREDENTIALS_VARIABLE;

pub enum Signer {
    Local(Box<SecretKey>),
    Encrypted(Box<EncryptedKey>),
    External(External),
}

/// The command reads a message on standard input, and writes its signature to standard output.
#[derive(Serialize, Deserialize)]
pub struct External {
    format: Format<1>,
    public_key: PublicKey,
    command: Vec<String>,
}

impl Signer {
    /// Tries the command at once, so that no root comes to list a key that cannot sign.
    pub fn external(command: Vec<String>, public_key: PublicKey) -> Result<Self> {
        let signer = Self::External(External {
            format: Format,
            public_key,
            command,
        });
        // As long as a real document, since some tools sign only short messages. It is not JSON,
        // so its signature is good for nothing.
        signer.sign(
            "policyseal tries a signer command.\n"
                .repeat(200)
                .as_bytes(),
        )?;
        Ok(signer)
    }

    pub fn from_ciphertext(ciphertext: Ciphertext, public_key: PublicKey) -> Self {
        Self::Encrypted(EncryptedKey::new(ciphertext, public_key).into())
    }

    /// Encrypts a private key that is available, and leaves a signer command as it is.
    pub fn encrypt(self, passphrase: &str) -> Result<Self> {
        Ok(match self.get_secret_key() {
            Some(key) => Self::Encrypted(EncryptedKey::encrypt_key(key, passphrase)?.into()),
            None => self,
        })
    }

    /// Encrypts a new root key, unless the user declines or a script gives no passphrase.
    pub fn protect(self, encryption: &Encryption, source: &PassphraseSource) -> Result<Self> {
        if self.get_secret_key().is_none() {
            return Ok(self);
        }
        match encryption.choose_passphrase(source)? {
            Some(passphrase) => self.encrypt(&passphrase),
            None => Ok(self),
        }
    }

    /// Decrypts the key from `key_file`, if it is still locked.
    pub fn unlock(&self, key_file: &Path, source: &PassphraseSource) -> Result<()> {
        if let Self::Encrypted(key) = self
            && key.decrypted.get().is_none()
        {
            let decrypted = source.decrypt_key(&key.ciphertext, key_file)?;
            if *decrypted.public() != key.public_key {
                refuse!(
                    "the public key in {} does not match its private key; delete the PUBLIC KEY block",
                    key_file.display()
                );
            }
            key.decrypted.get_or_init(|| decrypted);
        }
        Ok(())
    }

    /// `None` for a signer command, and for a key that is locked.
    pub fn get_secret_key(&self) -> Option<&SecretKey> {
        match self {
            Self::Local(key) => Some(key),
            Self::Encrypted(key) => key.decrypted.get(),
            Self::External(_) => None,
        }
    }

    /// Reads an unencrypted key file: PEM, or JSON that names a command.
    pub fn parse(text: &[u8]) -> Result<Self> {
        Ok(match text.trim_ascii_start().starts_with(b"{") {
            true => Self::External(serde_json::from_slice(text)?),
            false => Self::Local(SecretKey::from_pem(text)?.into()),
        })
    }

    pub fn to_text(&self) -> Result<String> {
        Ok(match self {
            Self::Local(key) => key.to_pem(),
            Self::Encrypted(key) => key.to_pem()?,
            Self::External(external) => serde_json::to_string_pretty(external)? + "\n",
        })
    }

    pub fn public(&self) -> &PublicKey {
        match self {
            Self::Local(key) => key.public(),
            Self::Encrypted(key) => &key.public_key,
            Self::External(external) => &external.public_key,
        }
    }

    pub fn sign(&self, message: &[u8]) -> Result<Vec<u8>> {
        match self {
            Self::Local(key) => Ok(key.sign(message)),
            Self::Encrypted(key) => {
                let key = key.decrypted.get().context("the key is locked")?;
                Ok(key.sign(message))
            }
            Self::External(external) => external.sign(message),
        }
    }
}

impl External {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>> {
        let (program, arguments) = self
            .command
            .split_first()
            .context("the signer command is empty")?;
        // A file, since tools such as `openssl pkeyutl` must know the length before they read.
        let mut input = tempfile::tempfile()?;
        input.write_all(message)?;
        input.rewind()?;
        let mut command = Command::new(program);
        command.args(arguments).env_remove(CREDENTIALS_VARIABLE);
        command.env_remove(PASSPHRASE_VARIABLE);
        let output = command.stdin(input).stderr(Stdio::inherit()).output();
        let output = output.with_context(|| format!("cannot run the signer command {program}"))?;
        if !output.status.success() {
            bail!(
                "the signer command {program} failed ({}); nothing was sent",
                output.status
            );
        } else if !self.public_key.verifies(message, &output.stdout) {
            refuse!(
                "the signer command {program} wrote {} bytes that are no signature by its public key; it must write only the signature: 64 bytes for Ed25519, or DER for ECDSA with SHA-256",
                output.stdout.len(),
            );
        }
        Ok(output.stdout)
    }
}
