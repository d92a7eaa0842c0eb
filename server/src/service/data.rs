//! The server's data folder.
//!
//! `init` leaves a seed there. The first `serve` plants it in the database, whichever kind that
//! is, and removes it.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use policyseal_shared::json::{self, Format};
use policyseal_shared::trust::RootChain;
use policyseal_shared::tuf::{Document, SecretKey};
use policyseal_shared::{Digest, refuse};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::authority::Authority;
use crate::files;
use crate::store::users::User;
use crate::store::{Change, Store, backup, keys, users};

pub struct DataFolder(pub PathBuf);

/// All that a new server starts from.
#[derive(Serialize, Deserialize)]
pub struct Seed {
    pub format: Format<1>,
    pub root: Document,
    pub online_key: String,
    pub tls_authority: Authority,
    pub admin: User,
    pub admin_credential: Digest,
}

impl DataFolder {
    pub fn refuse_if_used(&self) -> Result<()> {
        let ours = [self.seed(), self.database(), self.tls_authority()];
        if ours.iter().any(|path| path.exists()) {
            refuse!(
                "{} already holds an organisation; serve it, or name another folder with --data",
                self.0.display()
            );
        }
        Ok(())
    }

    pub fn create(&self, seed: &Seed) -> Result<()> {
        files::create_private_dir(&self.0)?;
        files::write_private(&self.tls_authority(), &seed.tls_authority.certificate)?;
        files::write_private(&self.seed(), json::to_string(seed))
    }

    /// Opens the database at `url`, or else the SQLite file in this folder.
    pub async fn open(&self, url: Option<&str>) -> Result<Store> {
        let Some(seed) = self.read_seed()? else {
            // A database that holds nothing gets no tables, and so stays fit for any backup.
            return self.open_as_it_is(url).await?.upgraded().await;
        };
        let store = Store::open(&self.locate(url, true)?).await?;
        let mut change = store.first_change().await?;
        let roots = RootChain::verify(std::slice::from_ref(&seed.root), None)?;
        if change.state.root_version == 0 {
            plant(&mut change, &seed, &roots).await?;
        } else if keys::roots(change.db(), 1).await?.fingerprint() != roots.fingerprint() {
            refuse!(
                "the database belongs to another organisation than {}; check --data and --database",
                self.0.display()
            );
        }
        change.commit().await?;
        // Left here, it could one day start an empty twin of the organisation.
        match fs::remove_file(self.seed()) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                tracing::warn!("remove {} yourself: {error}", self.seed().display());
            }
            _ => {}
        }
        Ok(store)
    }

    /// For a backup, which changes nothing: the server may be of another version than this program.
    pub async fn open_as_it_is(&self, url: Option<&str>) -> Result<Store> {
        if self.seed().exists() {
            let folder = self.0.display();
            refuse!(
                "{folder} has never been served; start `policyseal serve` first, or copy the folder"
            );
        }
        let store = Store::connect(&self.locate(url, false)?).await?;
        if backup::is_restore_unfinished(&store).await? {
            refuse!(
                "a restore into this database did not finish; restore the backup again, into a new folder or an empty database"
            );
        }
        match store.is_planted().await? {
            true => Ok(store),
            false => Err(self.empty()),
        }
    }

    pub async fn open_for_restore(&self, url: Option<&str>) -> Result<Store> {
        if self.seed().exists() {
            self.refuse_if_used()?;
        }
        files::create_private_dir(&self.0)?;
        Store::connect(&self.locate(url, true)?).await
    }

    fn locate(&self, url: Option<&str>, may_create: bool) -> Result<String> {
        let file = self.database();
        match url {
            None if may_create || file.exists() => sqlite_url(&file),
            None => Err(self.empty()),
            Some(url) if !url.starts_with("postgres://") && !url.starts_with("postgresql://") => {
                refuse!("--database takes postgres://USER@HOST/NAME; for SQLite, leave it out")
            }
            // One command without --database would serve, or back up, the past.
            Some(_) if file.exists() => refuse!(
                "{} is a second database beside the one in --database; name a new folder with --data, or leave --database out",
                file.display()
            ),
            Some(url) => Ok(url.into()),
        }
    }

    fn read_seed(&self) -> Result<Option<Seed>> {
        let failed = || format!("cannot read {}", self.seed().display());
        match fs::read(self.seed()) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => serde_json::from_slice(&read.with_context(failed)?).with_context(failed),
        }
    }

    fn empty(&self) -> anyhow::Error {
        let folder = self.0.display();
        policyseal_shared::exit::Refusal(format!(
            "neither {folder} nor the database holds an organisation; create one with \
             `policyseal init --data {folder} --url URL`, restore a backup, or check --database"
        ))
        .into()
    }

    fn seed(&self) -> PathBuf {
        self.0.join("seed.json")
    }

    fn database(&self) -> PathBuf {
        self.0.join("policyseal.db")
    }

    /// For `curl --cacert`, and for a browser.
    pub fn tls_authority(&self) -> PathBuf {
        self.0.join("tls-authority.pem")
    }
}

async fn plant(change: &mut Change, seed: &Seed, roots: &RootChain) -> Result<()> {
    keys::add_roots(change, roots).await?;
    keys::add_online(change.db(), &SecretKey::from_pem(&seed.online_key)?).await?;
    keys::add_tls_authority(change.db(), &seed.tls_authority).await?;
    users::add(change, &seed.admin, seed.admin_credential).await?;
    let detail = json!({ "admin": seed.admin.name, "root": seed.root.digest() });
    change
        .audit(
            &seed.admin.name,
            "organisation.create",
            roots.fingerprint(),
            detail,
        )
        .await
}

/// Creates the file first, since SQLite would make it, and its journal, readable by all.
fn sqlite_url(path: &Path) -> Result<String> {
    let mut options = fs::OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let opened = options.create(true).append(true).open(path);
    opened.with_context(|| format!("cannot open {}", path.display()))?;
    let path = std::path::absolute(path)?;
    let encoded = url::form_urlencoded::byte_serialize(path.as_os_str().as_encoded_bytes());
    Ok(format!(
        "sqlite:{}",
        String::from_iter(encoded).replace('+', "%20")
    ))
}
