use std::path::PathBuf;

use anyhow::Result;
use policyseal_shared::refuse;
use serde_json::json;

use crate::admin::keyring::Keyring;
use crate::admin::profile::Choice;
use crate::admin::signatory::RootKey;
use crate::admin::signer::PassphraseSource;
use crate::output::{GOOD, Output};
use crate::signing::KeyRole;

/// Encrypt your root key with a passphrase, or change its passphrase. It needs no server
///
/// Unencrypted root keys beside it, new or retired, are encrypted too.
#[derive(clap::Args)]
pub struct Encrypt {
    #[command(flatten)]
    root_key: RootKey,
    /// To change the passphrase in a script: a file whose first line is the new one
    #[arg(long, value_name = "FILE")]
    new_passphrase_file: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

impl Encrypt {
    pub fn run(self, choice: &Choice) -> Result<()> {
        let mut keyring = match self.root_key.root_key {
            Some(file) => Keyring::open(file)?,
            None => choice.load()?.keyring(KeyRole::Root, None)?,
        };
        let source = self.root_key.passphrase;
        keyring.unlock_current(&source)?;
        if keyring.signers().all(|it| it.get_secret_key().is_none()) {
            refuse!(
                "there is no private key at {}; name your root key with --root-key FILE",
                keyring.place()
            );
        }
        let passphrase_file = self.new_passphrase_file.or(source.passphrase_file);
        let Some(passphrase) = PassphraseSource { passphrase_file }.read_new()? else {
            refuse!("run this at a terminal, or give the passphrase in --passphrase-file FILE");
        };
        let files = keyring.encrypt_all(&passphrase)?;
        let format_line = |file: &PathBuf| format!("{GOOD}Encrypted{GOOD:#} {}", file.display());
        let text = Vec::from_iter(files.iter().map(format_line)).join("\n");
        Ok(self.output.show(&json!({ "files": files }), |_| text)?)
    }
}
