use std::path::PathBuf;

use anyhow::Result;
use policyseal_shared::exit::Exit;
use policyseal_shared::json::Format;
use policyseal_shared::tuf::SecretKey;
use policyseal_shared::wire::{Secret, ServerUrl};
use policyseal_shared::{Digest, refuse};
use serde::Serialize;

use crate::admin::keyring;
use crate::admin::profile::{Access, Choice, Seen};
use crate::admin::signer::{Encryption, PassphraseSource, Signer};
use crate::api::{self, Role, User};
use crate::files;
use crate::output::{GOOD, Output};
use crate::service::authority::Authority;
use crate::service::data::{DataFolder, Seed};
use crate::signing::Charter;

/// Start an organisation: its keys, your profile, and a data folder for the server
///
/// Run this on your own machine, and copy the data folder to the server. The folder holds no key
/// that can sign a policy.
#[derive(clap::Args)]
pub struct Init {
    /// The folder to write for `policyseal serve`
    #[arg(long, value_name = "DATA")]
    data: PathBuf,
    /// Where devices will reach the server, as https://HOST:PORT
    #[arg(long)]
    url: ServerUrl,
    /// Your name, as releases and the audit log will show it [default: your login name]
    #[arg(long, value_name = "NAME", value_parser = api::person_name)]
    user: Option<String>,
    /// Write the root key here, such as on a removable drive [default: in the profile]
    #[arg(long, value_name = "FILE")]
    root_key: Option<PathBuf>,
    #[command(flatten)]
    passphrase: PassphraseSource,
    #[command(flatten)]
    encryption: Encryption,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Started {
    fingerprint: Digest,
    data: PathBuf,
    profile: PathBuf,
    root_key: PathBuf,
}

impl Init {
    pub fn run(self, choice: &Choice) -> Result<Exit> {
        let (root_key, release_key, online_key) = (
            SecretKey::generate()?,
            SecretKey::generate()?,
            SecretKey::generate()?,
        );
        let tls_authority = Authority::generate()?;
        let name = self.user.unwrap_or_else(login_name);
        let charter = Charter::first(
            &name,
            [&root_key, &release_key, &online_key].map(SecretKey::public),
            self.url.clone(),
            tls_authority.certificate.clone(),
        );
        let root = charter.to_envelope()?.signed_with(&root_key);

        let profile = choice.start(Access {
            format: Format,
            url: self.url,
            fingerprint: root.digest(),
            credential: Secret::generate()?,
        })?;
        let data = DataFolder(self.data);
        data.refuse_if_used()?;
        let folder = profile.folder()?;
        let root_key_path = self.root_key.unwrap_or_else(|| folder.join("root.key"));
        let release_key_path = folder.join("release.key");
        for path in [&root_key_path, &release_key_path] {
            if path.exists() {
                refuse!(
                    "{} exists, and a key is never overwritten; move it away first",
                    path.display()
                );
            }
            if std::path::absolute(path)?.starts_with(std::path::absolute(&data.0)?) {
                refuse!(
                    "{} would be inside the server's data folder; keep the two apart",
                    path.display()
                );
            }
        }

        let root_key =
            Signer::Local(root_key.into()).protect(&self.encryption, &self.passphrase)?;
        files::create_private_dir(&data.0)?;
        files::create_private_dir(folder)?;
        keyring::write(&root_key_path, root_key.to_text()?)?;
        keyring::write(&release_key_path, release_key.to_pem())?;
        data.create(&Seed {
            format: Format,
            root: root.to_document(),
            online_key: online_key.to_pem(),
            tls_authority,
            admin: User {
                name,
                role: Role::Admin,
            },
            admin_credential: profile.access.credential.digest(),
        })?;
        profile.remember(&Seen {
            format: Format,
            roots: vec![root.to_document()],
            published: None,
        })?;
        profile.save()?;

        let started = Started {
            fingerprint: root.digest(),
            data: data.0,
            profile: folder.into(),
            root_key: root_key_path,
        };
        self.output.show(&started, Started::text)?;
        Ok(Exit::Success)
    }
}

impl Started {
    fn text(&self) -> String {
        let (data, profile, root_key) = (
            self.data.display(),
            self.profile.display(),
            self.root_key.display(),
        );
        format!(
            "{GOOD}Created{GOOD:#} the organisation {}\n\
             \n  Server data  {data}\
             \n  Profile      {profile}\
             \n  Root key     {root_key}\n\
             \nPut the root key somewhere safe and offline: only changes of keys need it.\
             \nNext: policyseal serve --data {data}",
            self.fingerprint,
        )
    }
}

fn login_name() -> String {
    let names = ["USER", "USERNAME"].into_iter().flat_map(std::env::var);
    names
        .into_iter()
        .find_map(|name| api::person_name(&name).ok())
        .unwrap_or_else(|| "admin".into())
}
