//! Signs releases as a publisher and the server would have.

use jiff::SignedDuration;
use policyseal::api::{Phase, Plan, Rollout};
use policyseal::compile::compile;
use policyseal::store::{Change, blobs, releases, rollouts};
use policyseal_shared::json::Format;
use policyseal_shared::trust::{
    Fallback, Predecessor, Published, Release, RootChain, VerifiedRelease,
};
use policyseal_shared::tuf::{Document, Expiry, Header, SecretKey};
use serde_json::json;

use super::ADMIN;
use crate::Folder;

const DAY: SignedDuration = SignedDuration::from_hours(24);
const MESSAGES: &[&str] = &[
    "Block another deployment tool",
    "Reword the rule on customer data",
    "Quarterly review",
    "Follow up on the security review",
];

pub struct Publisher {
    roots: RootChain,
    key: SecretKey,
    online: SecretKey,
    live: Option<VerifiedRelease>,
}

impl Publisher {
    pub fn new(roots: RootChain, key: &[u8], online: &[u8]) -> Self {
        Self {
            roots,
            key: SecretKey::from_pem(key).unwrap(),
            online: SecretKey::from_pem(online).unwrap(),
            live: None,
        }
    }

    pub fn live(&self) -> &VerifiedRelease {
        self.live.as_ref().unwrap()
    }

    pub async fn publish(&mut self, change: &mut Change, policy: &Folder) {
        let bundles = compile(policy.path()).unwrap().bundles.unwrap();
        let live = self.live.as_ref();
        let number = live.map_or(1, |live| live.release().number + 1);
        let release = Release {
            format: Format,
            organisation: self.roots.fingerprint(),
            root: self.roots.version(),
            number,
            predecessor: live.map(Predecessor::of),
            first_signed: None,
            created: change.now,
            author: ADMIN.into(),
            message: MESSAGES[number as usize % MESSAGES.len()].into(),
            commit: None,
            rollback_to: None,
            exceptions: Vec::new(),
            tests: None,
            audit_head: change.state.audit_head,
            bundles: bundles.table,
            fallback: live.map(|live| Fallback::from(live.release())),
        };
        let length_of = |manifest| match bundles.blobs.get(&manifest) {
            Some(bytes) => Some(bytes.len() as u64),
            None => live?.manifest_length(manifest),
        };
        let header = Header::new(number, change.now + DAY * 365);
        let targets = release.to_targets(header, length_of).unwrap();
        let targets = targets.signed_with(&self.key).to_document();

        let mut new = Vec::from_iter(bundles.blobs);
        new.push((targets.digest(), targets.as_str().to_owned().into()));
        blobs::put(change.db(), &new).await.unwrap();
        let detail = json!({
            "targets": targets.digest(),
            "root": release.root,
            "author": ADMIN,
            "signed_by": [ADMIN],
            "message": release.message,
            "commit": null,
            "rollback_to": null,
        });
        let version = self.put_in_force(change, targets).await;
        let audited = change.audit(ADMIN, "release.publish", number, detail);
        audited.await.unwrap();
        let rollout = Rollout {
            release: number,
            plan: Plan::default(),
            state: Phase::Complete,
            stage: 0,
            cutoff: None,
            stage_devices: 0,
            added_devices: 0,
            previous_cutoff: None,
            accepted_failures: 0,
            halted_by: None,
            since: change.now,
            by: ADMIN.into(),
        };
        rollouts::add_step(change, version, &rollout).await.unwrap();
    }

    pub async fn renew(&mut self, change: &mut Change) {
        let targets = self.live().published().targets.clone();
        self.put_in_force(change, targets).await;
    }

    async fn put_in_force(&mut self, change: &mut Change, targets: Document) -> u64 {
        let version = change.next_online_version();
        let header = Header::new(version, change.now + DAY * 7);
        let published = Published::sign(targets, header, &self.online).unwrap();
        let live = VerifiedRelease::verify(self.roots.clone(), published, None, Expiry::Ignored);
        let live = self.live.insert(live.unwrap());
        releases::put_in_force(change, live).await.unwrap();
        version
    }
}
