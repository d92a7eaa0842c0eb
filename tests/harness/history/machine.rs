//! One made-up machine, and what befalls it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use policyseal_shared::json::Format;
use policyseal_shared::trust::{Release, Take};
use policyseal_shared::tuf::SecretKey;
use policyseal_shared::verdict::{Finding, Verdict};
use policyseal_shared::wire::{Event, Facts, Report, Secret, Status};
use policyseal_shared::{DeviceId, Digest, Group, Os};
use serde_json::json;

use super::History;

/// What precedes the seed of an Ed25519 key in PKCS #8.
const KEY_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";
pub const QUIET_DAYS: u64 = 3;

/// With this, a test can speak for a device.
pub struct Identity {
    pub id: DeviceId,
    pub key: SecretKey,
    pub secret: Secret,
}

pub struct Machine {
    pub identity: Identity,
    pub facts: Facts,
    pub group: usize,
    pub enrols_on: u64,
    random: Rng,
    holds: u64,
    reported_on: u64,
    /// The day on which it is heard from again, if it is silent or revoked.
    away_until: Option<u64>,
    shadowed_until: Option<u64>,
}

pub enum Happening {
    Reports,
    IsTamperedWith,
    FallsSilent,
    /// To the group that it now has.
    IsMoved,
    IsRevoked,
}

impl History {
    pub fn facts(&self, device: usize) -> Facts {
        Machine::new(self, device).facts
    }

    pub fn identity(&self, device: usize) -> Identity {
        let derived = |what| Digest::of(format!("{what} {} {device}", self.seed));
        let der = BASE64_STANDARD.encode([KEY_PREFIX, &derived("key").0].concat());
        let label = "PRIVATE KEY";
        let pem = format!("-----BEGIN {label}-----\n{der}\n-----END {label}-----\n");
        let key = SecretKey::from_pem(pem).unwrap();
        Identity {
            id: DeviceId::of(key.public()).unwrap(),
            key,
            secret: serde_json::from_value(json!(derived("secret"))).unwrap(),
        }
    }
}

impl Machine {
    pub fn new(history: &History, number: usize) -> Self {
        let mut random = Rng::with_seed(history.seed << 32 | number as u64);
        let (os, kind, os_version) = match random.u8(..10) {
            0..6 => (Os::Macos, "mac", "15.5"),
            6..8 => (Os::Windows, "pc", "10.0.26100"),
            _ => (Os::Linux, "linux", "Ubuntu 24.04"),
        };
        let client = format!("2.1.{}", random.u8(100..104));
        let facts = Facts {
            hostname: format!("{kind}-{number:06}"),
            serial: Some(format!("{:012X}", random.u64(..) >> 16)),
            os,
            os_version: Some(os_version.into()),
            agent_version: env!("CARGO_PKG_VERSION").into(),
            clients: [("claude-code".into(), [client].into())].into(),
            lacks: (os == Os::Windows)
                .then(|| "sandbox".into())
                .into_iter()
                .collect(),
        };
        // Most enrol in the first weeks, and the first groups are the largest.
        let last_day = match random.u8(..10) {
            0..7 => history.days / 20,
            _ => history.days - 1,
        };
        Self {
            identity: history.identity(number),
            facts,
            group: (random.f64().powi(2) * history.groups as f64) as usize,
            enrols_on: random.u64(..=last_day),
            random,
            holds: 0,
            reported_on: 0,
            away_until: None,
            shadowed_until: None,
        }
    }

    pub fn is_in_touch(&self) -> bool {
        self.away_until.is_none()
    }

    /// Lives through `day`, on which `release` is the newest.
    pub fn live(&mut self, history: &History, day: u64, release: u64) -> Option<Happening> {
        if day < self.enrols_on || self.away_until.is_some_and(|back| day < back) {
            return None;
        }
        let recovers = self.shadowed_until.take_if(|end| *end <= day).is_some();
        if self.away_until.take().is_some() || recovers || day == self.enrols_on {
            return Some(Happening::Reports);
        }
        // Each range is the percentage of the fleet that this befalls in the whole history.
        let happening = match self.random.u64(..100 * history.days) {
            0..5 => {
                self.away_until = Some(u64::MAX);
                Happening::IsRevoked
            }
            5..10 if history.groups > 1 => {
                self.group = (self.group + 1) % history.groups;
                Happening::IsMoved
            }
            10..16 => {
                self.shadowed_until = Some(day + self.random.u64(1..=history.days));
                Happening::Reports
            }
            16..46 => Happening::IsTamperedWith,
            46..76 if day > self.reported_on + QUIET_DAYS => {
                self.away_until = Some(day + self.random.u64(1..=history.days / 3 + 1));
                Happening::FallsSilent
            }
            _ if release == self.holds => return None,
            _ if day == history.days - 1 && self.random.u8(..100) < 96 => Happening::Reports,
            _ if history.updates >= history.releases => Happening::Reports,
            _ if self.random.u64(..history.days) < history.updates => Happening::Reports,
            _ => return None,
        };
        Some(happening)
    }

    pub fn report(&mut self, day: u64, at: Timestamp, release: &Release, group: Group) -> Report {
        (self.reported_on, self.holds) = (day, release.number);
        let findings = Vec::from_iter(self.shadowed_until.map(|_| Finding {
            code: "drop-in-override".into(),
            path: self.managed("managed-settings.d/90-vendor.json"),
            message: "it overrides permissions.defaultMode; remove that key from it".into(),
            verdict: Verdict::Shadowed,
        }));
        let bundle = release.bundle(&group, self.facts.os, Take::Release);
        Report {
            format: Format,
            organisation: release.organisation,
            device: self.identity.id,
            at,
            status: Status {
                verdict: Verdict::of(&findings),
                release: Some(release.number),
                floor: Some(release.number),
                manifest: Some(bundle.unwrap().1),
                group: Some(group),
                findings,
                failure: None,
                facts: self.facts.clone(),
            },
            events: Vec::new(),
        }
    }

    pub fn tampering(&mut self, before: Timestamp) -> Event {
        let (code, file, detail) = match self.random.u8(..4) {
            0 => ("missing", "CLAUDE.md", "it has been removed"),
            1 => (
                "wrong-mode",
                "managed-settings.json",
                "its permissions have been changed",
            ),
            _ => (
                "modified",
                "managed-settings.json",
                "its contents are not the signed ones",
            ),
        };
        let detected = before - SignedDuration::from_secs(self.random.i64(1..60));
        Event {
            id: format!("{:032x}", self.random.u128(..)),
            code: code.into(),
            path: self.managed(file),
            detail: detail.into(),
            detected,
            repaired: Some(detected + SignedDuration::from_micros(self.random.i64(900..9_000))),
            last_intact: None,
        }
    }

    fn managed(&self, file: &str) -> String {
        match self.facts.os {
            Os::Linux => format!("/etc/claude-code/{file}"),
            Os::Macos => format!("/Library/Application Support/ClaudeCode/{file}"),
            Os::Windows => format!(r"C:\Program Files\ClaudeCode\{}", file.replace('/', r"\")),
        }
    }
}
