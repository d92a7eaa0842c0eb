//! Who this device is, and whose.

use std::io;

use anyhow::Result;
use policyseal_shared::trust::RootChain;
use policyseal_shared::tuf::{Document, SecretKey};
use policyseal_shared::wire::{Secret, ServerUrl};
use policyseal_shared::{DeviceId, Digest};
use serde::{Deserialize, Serialize};

use super::{Stored, record};
use crate::disk::Dir;
use crate::os::Access;

/// It is kept twice, as it is the one thing that the server cannot send again.
const COPIES: [&str; 2] = ["device.json", "device.spare.json"];
/// An identity that the server has not accepted yet.
const APPLICANT: &str = "enrolling.json";

#[derive(Clone)]
pub struct Identity {
    fields: Fields,
    /// The chain at enrolment, and any later roots that came without a release that could be used.
    pub roots: RootChain,
}

#[derive(Clone, Serialize, Deserialize)]
struct Fields {
    device: DeviceId,
    key: String,
    secret: Secret,
    machine: Option<Digest>,
    url: ServerUrl,
    /// The addresses that the root listed when the token gave `url`.
    listed: Vec<ServerUrl>,
    roots: Vec<Document>,
}

impl Identity {
    pub fn generate(machine: Option<Digest>, url: ServerUrl, roots: RootChain) -> Result<Self> {
        let key = SecretKey::generate()?;
        let device = DeviceId::of(key.public())
            .ok_or_else(|| io::Error::other("the new key is unusable"))?;
        let (key, secret) = (key.to_pem(), Secret::generate()?);
        let fields = Fields {
            device,
            key,
            secret,
            machine,
            url,
            listed: roots.reach().urls.clone(),
            roots: roots.documents().to_vec(),
        };
        Ok(Self { fields, roots })
    }

    /// The same device, reaching its server as a newer token says.
    pub fn reintroduced(mut self, url: ServerUrl, roots: &RootChain) -> Result<Self> {
        self.learn(roots)?;
        (self.fields.url, self.fields.listed) = (url, self.roots.reach().urls.clone());
        Ok(self)
    }

    /// Takes in the roots that it lacks.
    pub fn learn(&mut self, roots: &RootChain) -> Result<()> {
        self.roots = self.roots.extended(roots.after(self.roots.version()))?;
        self.fields.roots = self.roots.documents().to_vec();
        Ok(())
    }

    /// Where to look for the server. The token's address comes first, until a root moves it.
    pub fn urls(&self) -> Vec<ServerUrl> {
        let mut urls = self.roots.reach().urls.clone();
        if urls == self.fields.listed {
            urls.retain(|url| url != self.url());
            urls.insert(0, self.url().clone());
        }
        urls
    }

    pub fn device(&self) -> DeviceId {
        self.fields.device
    }

    pub fn key(&self) -> Result<SecretKey> {
        Ok(SecretKey::from_pem(&self.fields.key)?)
    }

    pub fn secret(&self) -> &Secret {
        &self.fields.secret
    }

    /// The address in the token.
    pub fn url(&self) -> &ServerUrl {
        &self.fields.url
    }

    /// Whether it was made on another machine, and so came with a copy of that one's disk.
    pub fn is_cloned(&self, machine: Option<Digest>) -> bool {
        machine.is_some() && machine != self.fields.machine
    }

    pub fn exists(private: &Dir) -> io::Result<bool> {
        let [first, spare] = COPIES.map(|name| private.kind(name));
        Ok(first?.or(spare?).is_some())
    }

    /// The identity, and whether both of its copies are intact.
    pub fn load(private: &Dir) -> Result<(Stored<Self>, bool)> {
        let [first, spare] = COPIES.map(|name| record::load_checked::<Fields>(private, name));
        let (record, is_whole) = match (first?, spare?) {
            (Stored::Intact(first), Stored::Intact(spare)) => {
                // A crash or a full disk between the two writes leaves the spare a root behind.
                let [own, other] = [&first, &spare].map(|it| (it.device, it.secret.digest()));
                let is_whole = own == other;
                (Stored::Intact(first), is_whole)
            }
            (Stored::Missing, Stored::Missing) => (Stored::Missing, true),
            (Stored::Intact(one), _) | (_, Stored::Intact(one)) => (Stored::Intact(one), false),
            (Stored::Damaged(why), _) | (_, Stored::Damaged(why)) => (Stored::Damaged(why), false),
        };
        Ok((record.and_then(Fields::open), is_whole))
    }

    pub fn save(&self, private: &Dir) -> io::Result<()> {
        COPIES
            .iter()
            .try_for_each(|name| self.write(private, name))?;
        private.remove(APPLICANT)?;
        private.sync()
    }

    pub fn forget(private: &Dir) -> io::Result<()> {
        COPIES.iter().try_for_each(|name| private.remove(name))
    }

    pub fn load_applicant(private: &Dir) -> Result<Option<Self>> {
        Ok(record::load_checked::<Fields>(private, APPLICANT)?
            .and_then(Fields::open)
            .intact())
    }

    /// Stored before it is sent, so that an enrolment whose reply is lost uses its token once.
    pub fn save_applicant(&self, private: &Dir) -> io::Result<()> {
        self.write(private, APPLICANT)?;
        private.sync()
    }

    pub fn forget_applicant(private: &Dir) -> io::Result<()> {
        private.remove(APPLICANT)
    }

    fn write(&self, private: &Dir, name: &str) -> io::Result<()> {
        private.write(name, &record::with_checksum(&self.fields), Access::Private)
    }
}

impl Fields {
    fn open(self) -> Result<Identity> {
        Ok(Identity {
            roots: RootChain::verify(&self.roots, None)?,
            fields: self,
        })
    }
}
