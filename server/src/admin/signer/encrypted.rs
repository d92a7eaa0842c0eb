//! A private key under a passphrase: PKCS #8 with PBES2, scrypt and AES-256-CBC, as OpenSSL reads it.
//!
//! The file also holds the public key, so that only signing needs the passphrase.

use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, ensure};
use pem::{EncodeConfig, LineEnding, Pem};
use pkcs8::pkcs5::pbes2::Parameters;
use pkcs8::pkcs5::scrypt;
use pkcs8::{EncryptedPrivateKeyInfoRef, PrivateKeyInfoRef};
use policyseal_shared::tuf::{PublicKey, SecretKey};
use ring::rand::{SystemRandom, generate};

const ENCRYPTED_LABEL: &str = "ENCRYPTED PRIVATE KEY";
const PUBLIC_LABEL: &str = "PUBLIC KEY";
/// log2 N, r and p. OpenSSL refuses a higher N, which would need more than its 32 MiB.
const SCRYPT_COST: (u8, u32, u32) = (14, 8, 5);
/// A file's scrypt parameters may ask for this much memory, and no more.
const MAX_SCRYPT_BYTES: u128 = 1 << 30;

/// The DER of an `EncryptedPrivateKeyInfo`.
pub struct Ciphertext(Vec<u8>);

pub struct EncryptedKey {
    pub ciphertext: Ciphertext,
    pub public_key: PublicKey,
    pub(super) decrypted: OnceLock<SecretKey>,
}

impl Ciphertext {
    /// The encrypted key in a PEM file, if it holds one, and the public key beside it.
    pub fn parse(text: &[u8]) -> Result<Option<(Self, Option<PublicKey>)>> {
        let blocks = pem::parse_many(text).unwrap_or_default();
        let find_block = |label| blocks.iter().find(|block| block.tag() == label);
        let Some(der) = find_block(ENCRYPTED_LABEL).map(Pem::contents) else {
            return Ok(None);
        };
        let info = EncryptedPrivateKeyInfoRef::try_from(der)
            .context("the key is damaged, or is not encrypted with PBES2 and AES")?;
        let parameters = info.encryption_algorithm.pbes2();
        if let Some(cost) = parameters.and_then(|it| it.kdf.scrypt()) {
            let block_count = u128::from(cost.cost_parameter) + u128::from(cost.parallelization);
            ensure!(
                128 * u128::from(cost.block_size) * block_count <= MAX_SCRYPT_BYTES,
                "the key's scrypt parameters need more than 1 GiB of memory"
            );
        }
        let public_key = find_block(PUBLIC_LABEL).map(|it| PublicKey::import(it.contents()));
        Ok(Some((Self(der.into()), public_key.transpose()?)))
    }

    /// `None` if `passphrase` is wrong.
    pub fn decrypt_key(&self, passphrase: &str) -> Option<SecretKey> {
        let info = EncryptedPrivateKeyInfoRef::try_from(self.0.as_slice()).ok()?;
        let plaintext = info.decrypt(passphrase).ok()?;
        SecretKey::from_pem(encode_pem("PRIVATE KEY", plaintext.as_bytes())).ok()
    }
}

impl EncryptedKey {
    pub fn new(ciphertext: Ciphertext, public_key: PublicKey) -> Self {
        Self {
            ciphertext,
            public_key,
            decrypted: OnceLock::new(),
        }
    }

    /// The result is unlocked.
    pub fn encrypt_key(key: &SecretKey, passphrase: &str) -> Result<Self> {
        let plaintext = pem::parse(key.to_pem())?;
        let mut info = PrivateKeyInfoRef::try_from(plaintext.contents())?;
        // OpenSSL 3.0 cannot read version 2 of PKCS #8, which adds this field.
        info.public_key = None;
        let generate_bytes = || {
            let bytes = generate::<[u8; 16]>(&SystemRandom::new());
            bytes.map_err(|_| anyhow!("the system has no source of randomness"))
        };
        let (salt, iv) = (generate_bytes()?.expose(), generate_bytes()?.expose());
        let (log_n, r, p) = SCRYPT_COST;
        let cost = scrypt::Params::new(log_n, r, p)?;
        let parameters = Parameters::generate_scrypt_aes256cbc(cost, &salt, iv)
            .map_err(|error| anyhow!("cannot encrypt the key: {error}"))?;
        let encrypted = info.encrypt_with_params(parameters, passphrase)?;
        let ciphertext = Ciphertext(encrypted.as_bytes().into());
        // The ciphertext may replace the only copy of the key.
        let decrypted = ciphertext.decrypt_key(passphrase);
        let decrypted = decrypted.filter(|it| it.public() == key.public());
        Ok(Self {
            decrypted: decrypted.context("the key does not decrypt")?.into(),
            public_key: key.public().clone(),
            ciphertext,
        })
    }

    pub fn to_pem(&self) -> Result<String> {
        let public_der = self.public_key.export().context("unknown key type")?;
        let private_block = encode_pem(ENCRYPTED_LABEL, &self.ciphertext.0);
        Ok(private_block + &encode_pem(PUBLIC_LABEL, &public_der))
    }
}

fn encode_pem(label: &str, der: &[u8]) -> String {
    let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
    pem::encode_config(&Pem::new(label, der), config)
}
