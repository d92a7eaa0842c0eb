use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use policyseal_shared::Digest;
use policyseal_shared::tuf::{PublicKey, Scheme};
use policyseal_shared::wire::ServerUrl;
use serde::Serialize;

use crate::admin::Session;
use crate::admin::review::public_text;
use crate::admin::signer::Signer;
use crate::api::THE_SERVER;
use crate::signing::KeyRole;
use crate::{output, time};

#[derive(Serialize)]
pub struct Listing {
    fingerprint: Digest,
    root: u64,
    keys: Vec<Key>,
    thresholds: BTreeMap<String, u64>,
    expires: BTreeMap<&'static str, Timestamp>,
    urls: Vec<ServerUrl>,
    /// The server's own is first.
    tls_authorities: Vec<Digest>,
}

#[derive(Serialize)]
struct Key {
    role: String,
    holder: String,
    id: String,
    algorithm: &'static str,
    public_key: String,
    /// Whether this profile can sign with it.
    is_here: bool,
}

impl Listing {
    pub fn of(session: &Session) -> Result<Self> {
        let charter = &session.charter;
        let (mut keys, mut thresholds) = (Vec::new(), BTreeMap::new());
        for role in KeyRole::ALL {
            let (holders, keyring) = (charter.holders(role), session.profile.keyring(role, None)?);
            if role == KeyRole::Root && keyring.signers().any(|it| matches!(it, Signer::Local(_))) {
                output::note(
                    "A root key in this profile is not encrypted. Run `policyseal keys encrypt`.",
                );
            }
            thresholds.insert(role.to_string(), holders.threshold.get());
            for (holder, key) in &holders.keys {
                keys.push(Key::new(
                    &role.to_string(),
                    holder,
                    key,
                    keyring.file_of(key).is_some(),
                ));
            }
        }
        keys.push(Key::new("online", THE_SERVER, &charter.online, false));
        let mut expires = BTreeMap::from([("root", charter.expires)]);
        if let Some(live) = &session.live {
            expires.insert("release", live.header().expires);
            expires.insert("online", live.online_header().expires);
        }
        Ok(Self {
            fingerprint: session.roots.fingerprint(),
            root: charter.version,
            keys,
            thresholds,
            expires,
            urls: charter.urls.clone(),
            tls_authorities: charter
                .reach()
                .tls_authorities
                .iter()
                .map(Digest::of)
                .collect(),
        })
    }

    pub fn text(&self) -> String {
        let row = |key: &Key| {
            let among = self.keys.iter().filter(|it| it.role == key.role).count();
            let expires = self.expires.get(key.role.as_str());
            [
                key.role.clone(),
                format!("{}{}", key.holder, if key.is_here { " (here)" } else { "" }),
                format!("{:.16}", key.id),
                key.algorithm.into(),
                format!(
                    "{} of {among}",
                    self.thresholds.get(&key.role).unwrap_or(&1)
                ),
                expires.map_or_else(|| "-".into(), |&it| time::show(it)),
            ]
        };
        let header = [
            "ROLE",
            "HOLDER",
            "KEY",
            "ALGORITHM",
            "MUST SIGN",
            "SIGNED UNTIL",
        ];
        let urls = Vec::from_iter(self.urls.iter().map(ServerUrl::as_str));
        let authorities = Vec::from_iter(self.tls_authorities.iter().map(|it| format!("{it:.16}")));
        format!(
            "Root {} of the organisation {}\n\n{}\n\nServer           {}\nTLS authorities  {}",
            self.root,
            self.fingerprint,
            output::table(header, self.keys.iter().map(row)),
            urls.join(", "),
            authorities.join(", "),
        )
    }
}

impl Key {
    fn new(role: &str, holder: &str, key: &PublicKey, is_here: bool) -> Self {
        let is_p256 = matches!(key.material(), Some((Scheme::EcdsaP256, _)));
        Self {
            role: role.into(),
            holder: holder.into(),
            id: key.id(),
            algorithm: if is_p256 { "p256" } else { "ed25519" },
            public_key: public_text(key),
            is_here,
        }
    }
}
