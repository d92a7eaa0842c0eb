//! Where a root key's passphrase comes from: a file, a variable, or the terminal, in that order.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use policyseal_shared::exit::InputError;
use policyseal_shared::refuse;
use policyseal_shared::tuf::SecretKey;

use super::encrypted::Ciphertext;
use crate::admin::review::is_interactive;
use crate::output::{self, DOUBTFUL};

pub const PASSPHRASE_VARIABLE: &str = "POLICYSEAL_PASSPHRASE";
const MAX_FILE_BYTES: u64 = 4096;
const PROMPT_ATTEMPTS: usize = 3;

#[derive(Clone, Default, clap::Args)]
pub struct PassphraseSource {
    /// A file whose first line is the root key's passphrase [default: $POLICYSEAL_PASSPHRASE, or ask]
    #[arg(long, value_name = "FILE", env = "POLICYSEAL_PASSPHRASE_FILE")]
    pub passphrase_file: Option<PathBuf>,
}

/// The option of every command that creates a root key.
#[derive(clap::Args)]
pub struct Encryption {
    /// Write the new root key unencrypted, and do not ask for a passphrase
    #[arg(long)]
    no_passphrase: bool,
}

impl PassphraseSource {
    /// Decrypts the contents of `key_file`.
    pub fn decrypt_key(&self, ciphertext: &Ciphertext, key_file: &Path) -> Result<SecretKey> {
        let name = key_file.display();
        if let Some(passphrase) = self.read_configured()? {
            match ciphertext.decrypt_key(&passphrase) {
                Some(key) => return Ok(key),
                None => refuse!("the passphrase is wrong for {name}; nothing was changed"),
            }
        } else if !is_interactive() {
            refuse!(
                "{name} is encrypted; run this at a terminal, or give its passphrase in --passphrase-file FILE or {PASSPHRASE_VARIABLE}"
            );
        }
        for _ in 0..PROMPT_ATTEMPTS {
            match ciphertext.decrypt_key(&read_hidden_line(&format!("Passphrase for {name}: "))?) {
                Some(key) => return Ok(key),
                None => output::note("The passphrase is wrong."),
            }
        }
        refuse!("{name} was not decrypted; nothing was changed")
    }

    /// The passphrase to encrypt a key with. `None` in a script that gives none.
    pub fn read_new(&self) -> Result<Option<String>> {
        let configured = self.read_configured()?;
        if configured.is_some() || !is_interactive() {
            return Ok(configured);
        }
        output::note("Choose a passphrase for the root key. It cannot be recovered if it is lost.");
        for _ in 0..PROMPT_ATTEMPTS {
            let passphrase = read_hidden_line("New passphrase: ")?;
            if passphrase.is_empty() {
                output::note("The passphrase cannot be empty.");
            } else if passphrase == read_hidden_line("Repeat the passphrase: ")? {
                return Ok(Some(passphrase));
            } else {
                output::note("The two passphrases differ.");
            }
        }
        refuse!("no passphrase was chosen, so no key was written")
    }

    fn read_configured(&self) -> Result<Option<String>> {
        let (source, text) = match (&self.passphrase_file, env::var(PASSPHRASE_VARIABLE)) {
            (Some(file), _) => (file.display().to_string(), read_text_file(file)?),
            (None, Ok(text)) => (PASSPHRASE_VARIABLE.into(), text),
            (None, Err(env::VarError::NotPresent)) => return Ok(None),
            (None, Err(_)) => refuse!("{PASSPHRASE_VARIABLE} is not UTF-8 text"),
        };
        // A CI job that was not given its secret must not write a key in the clear.
        match text.lines().next().filter(|line| !line.is_empty()) {
            Some(line) => Ok(Some(line.into())),
            None => refuse!("{source} is empty; its first line must be the passphrase"),
        }
    }
}

impl Encryption {
    /// `None` if the new root key is to be written unencrypted.
    pub fn choose_passphrase(&self, source: &PassphraseSource) -> Result<Option<String>> {
        if self.no_passphrase {
            return Ok(None);
        }
        let passphrase = source.read_new()?;
        if passphrase.is_none() {
            output::note(format_args!(
                "The root key is {DOUBTFUL}not encrypted{DOUBTFUL:#}, since there is no terminal and no --passphrase-file. Encrypt it with `policyseal keys encrypt`."
            ));
        }
        Ok(passphrase)
    }
}

fn read_text_file(path: &Path) -> Result<String> {
    let (name, mut bytes) = (path.display(), Vec::new());
    fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(InputError)
        .with_context(|| format!("cannot read {name}"))?;
    let (text, _, has_errors) = encoding_rs::UTF_8.decode(&bytes);
    if has_errors || bytes.len() as u64 > MAX_FILE_BYTES {
        refuse!("{name} must hold a passphrase as UTF-8 or UTF-16 text, in at most 4 KiB");
    }
    Ok(text.into())
}

fn read_hidden_line(prompt: &str) -> Result<String> {
    let mut stderr = io::stderr();
    let mut config = rpassword::ConfigBuilder::new().output_writer(&mut stderr);
    // Under `su -c` or `setsid`, standard input is a terminal but there is no /dev/tty.
    if cfg!(unix) && fs::File::open("/dev/tty").is_err() {
        config = config.input_file_path("/dev/stdin");
    }
    let line = rpassword::prompt_password_with_config(prompt, config.build());
    line.context("cannot read a passphrase from the terminal; use --passphrase-file FILE")
}
