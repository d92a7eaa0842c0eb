//! An organisation's keys in a test's hands, to sign what the real programs never would.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use policyseal::service::authority::Authority;
use policyseal::signing::Charter;
use policyseal_shared::json::Format;
use policyseal_shared::trust::{Assignment, AuditHead, Published, Release, Take};
use policyseal_shared::tuf::{Document, Envelope, Header, SecretKey};
use policyseal_shared::wire::{
    Purpose, Secret, ServerUrl, Token, Update, parcel_blob_head, parcel_head,
};
use policyseal_shared::{DeviceId, Digest, Group, Os};
use serde_json::{Value, json};

pub struct Forge {
    pub root_key: SecretKey,
    pub release_key: SecretKey,
    pub online_key: SecretKey,
    pub authority: Authority,
    pub roots: Vec<Document>,
    url: ServerUrl,
    /// The last version given to anything.
    version: u64,
}

/// An update before it is signed. Every part is a test's to spoil.
#[derive(Clone)]
pub struct Draft {
    pub release: Release,
    pub release_header: Header,
    pub online_header: Header,
    pub assignment: Assignment,
    pub manifests: BTreeMap<Digest, Document>,
    pub files: Vec<Vec<u8>>,
}

/// A signed update, as it goes on the wire.
#[derive(Clone)]
pub struct Offer {
    pub update: Update,
    pub files: Vec<(Digest, Vec<u8>)>,
}

pub fn new_key() -> SecretKey {
    SecretKey::generate().unwrap()
}

pub fn hours_from_now(hours: i64) -> Timestamp {
    Timestamp::now() + SignedDuration::from_hours(hours)
}

/// A manifest of any paths at all, and so not a `Manifest`.
pub fn manifest_of(files: &[(&str, &str)]) -> Value {
    let entry = |&(path, contents): &(&str, &str)| {
        let file =
            json!({"mode": "0644", "length": contents.len(), "sha256": Digest::of(contents)});
        (path.to_owned(), file)
    };
    json!({"format": 1, "files": Value::from_iter(files.iter().map(entry)), "leave_alone": []})
}

pub fn document(value: &Value) -> Document {
    Document::parse(value.to_string().as_bytes()).unwrap()
}

/// `original`, changed by `edit`, with its signatures as they were.
pub fn altered(original: &Document, edit: impl FnOnce(&mut Value)) -> Document {
    let mut value = serde_json::from_str(original.as_str()).unwrap();
    edit(&mut value);
    document(&value)
}

/// `original`, with its signed part changed by `edit`, and signed by `keys` alone.
pub fn resigned(
    original: &Document,
    keys: &[&SecretKey],
    edit: impl FnOnce(&mut Value),
) -> Document {
    let mut signed = serde_json::from_str::<Value>(original.as_str()).unwrap()["signed"].take();
    edit(&mut signed);
    let name = String::leak(signed["_type"].as_str().unwrap().into());
    let envelope = Envelope::new(name, &signed).unwrap();
    keys.iter()
        .fold(envelope, |envelope, key| envelope.signed_with(key))
        .to_document()
}

impl Forge {
    pub fn new(url: &str) -> Self {
        let (root_key, release_key, online_key) = (new_key(), new_key(), new_key());
        let (url, authority): (ServerUrl, _) =
            (url.parse().unwrap(), Authority::generate().unwrap());
        let keys = [&root_key, &release_key, &online_key].map(SecretKey::public);
        let root = Charter::first("admin", keys, url.clone(), authority.certificate.clone());
        let root = root.to_envelope();
        let roots = vec![root.unwrap().signed_with(&root_key).to_document()];
        Self {
            root_key,
            release_key,
            online_key,
            authority,
            roots,
            url,
            version: 100,
        }
    }

    pub fn fingerprint(&self) -> Digest {
        Envelope::parse("root", &self.roots[0]).unwrap().digest()
    }

    pub fn token(&self) -> String {
        let token = Token {
            purpose: Purpose::Device,
            url: self.url.clone(),
            fingerprint: self.fingerprint(),
            root: self.roots.len() as u64,
            secret: Secret::generate().unwrap(),
        };
        token.encode()
    }

    /// Adds the next root: the last one, changed by `edit`, and signed by the root key and `also`.
    pub fn add_root(&mut self, also: &[&SecretKey], edit: impl FnOnce(&mut Value)) {
        let version = self.roots.len() + 1;
        let keys = [&[&self.root_key], also].concat();
        let next = resigned(self.roots.last().unwrap(), &keys, |root| {
            root["version"] = version.into();
            edit(root);
        });
        self.roots.push(next);
    }

    /// Adds a root that hands `roles` to `key` alone, and names `lowest` as the lowest release.
    pub fn hand_over(&mut self, roles: &[&str], key: &SecretKey, lowest: u64) {
        self.add_root(&[key], |root| {
            root["keys"][key.public().id()] = json!(key.public());
            for &role in roles {
                root["roles"][role]["keyids"] = json!([key.public().id()]);
            }
            root["policyseal"]["lowest_release"] = lowest.into();
        });
    }

    pub fn rotate_online_key(&mut self, lowest: u64) {
        let key = new_key();
        self.hand_over(&["snapshot", "timestamp"], &key, lowest);
        self.online_key = key;
    }

    /// Release `number`, whose one group has `files`, named by their whole paths in a bundle.
    pub fn draft(&mut self, number: u64, device: DeviceId, files: &[(&str, &str)]) -> Draft {
        self.version += 1;
        let release = Release {
            format: Format,
            organisation: self.fingerprint(),
            root: self.roots.len() as u64,
            number,
            predecessor: None,
            first_signed: None,
            created: Timestamp::UNIX_EPOCH,
            author: "admin".into(),
            message: "A change".into(),
            commit: None,
            rollback_to: None,
            exceptions: Vec::new(),
            tests: None,
            audit_head: AuditHead {
                sequence: 0,
                hash: Digest([0; 32]),
            },
            bundles: BTreeMap::new(),
            fallback: None,
        };
        let assignment = Assignment {
            format: Format,
            organisation: self.fingerprint(),
            device: Some(device),
            group: Group::default(),
            release: number,
            take: Take::Release,
            version: self.version,
            expires: hours_from_now(24),
        };
        let mut draft = Draft {
            release,
            release_header: Header::new(self.version, hours_from_now(24)),
            online_header: Header::new(self.version, hours_from_now(24)),
            assignment,
            manifests: BTreeMap::new(),
            files: files
                .iter()
                .map(|(_, contents)| contents.as_bytes().into())
                .collect(),
        };
        draft.set_manifest("default", &manifest_of(files));
        draft
    }

    pub fn sign(&self, draft: &Draft) -> Offer {
        self.countersign(
            draft,
            draft.targets().signed_with(&self.release_key).to_document(),
        )
    }

    /// Adds what the online key signs to a release that anyone may have signed.
    pub fn countersign(&self, draft: &Draft, targets: Document) -> Offer {
        let published =
            Published::sign(targets, draft.online_header.clone(), &self.online_key).unwrap();
        let Assignment { group, take, .. } = &draft.assignment;
        let manifest = draft.release.bundle(group, Os::Linux, *take).ok();
        let update = Update {
            roots: self.roots[1..].to_vec(),
            timestamp: published.timestamp,
            snapshot: published.snapshot,
            targets: Some(published.targets),
            assignment: draft.assignment.sign(&self.online_key).unwrap(),
            manifest: manifest.map(|(_, digest)| draft.manifests[&digest].clone()),
        };
        let files = BTreeMap::from_iter(
            draft
                .files
                .iter()
                .map(|file| (Digest::of(file), file.clone())),
        );
        Offer {
            update,
            files: files.into_iter().collect(),
        }
    }
}

impl Draft {
    pub fn set_manifest(&mut self, group: &str, manifest: &Value) {
        let manifest = document(manifest);
        let systems = Os::ALL.map(|os| (os, manifest.digest()));
        self.release
            .bundles
            .insert(group.parse().unwrap(), systems.into());
        self.manifests.insert(manifest.digest(), manifest);
    }

    /// Not signed yet.
    pub fn targets(&self) -> Envelope {
        let length_of = |digest| Some(self.manifests.get(&digest)?.as_str().len() as u64);
        self.release
            .to_targets(self.release_header.clone(), length_of)
            .unwrap()
    }
}

impl Offer {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = parcel_head(&self.update, self.files.len());
        for (digest, contents) in &self.files {
            bytes.extend(parcel_blob_head(*digest, contents.len()));
            bytes.extend(contents);
        }
        bytes
    }
}
