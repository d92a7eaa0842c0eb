//! What must come true by itself once the faults stop.

use std::collections::{BTreeMap, BTreeSet};

use policyseal::api::{DeviceDetail, Standing};
use policyseal_shared::wire::Event;
use policyseal_tests::Program;
use serde_json::Value;

use super::editions::{GROUPS, VENDOR};
use super::laptop::{self, Laptop, TARGETS, Tamper, hostname};
use super::plan::Step;
use super::relay::Weather;
use super::{Campaign, eventually, site};

impl Campaign {
    /// Every device is tampered with while none can reach a server.
    pub fn repair_with_no_server(&self) {
        self.note("== The network goes down");
        self.site.suffer(site::Fault::Front(Weather::Down));
        for laptop in &self.laptops {
            laptop.heal();
            let target = TARGETS[laptop.number % TARGETS.len()];
            laptop.suffer(laptop::Fault::Meddle(Tamper::Overwrite, target));
        }
        for laptop in &self.laptops {
            eventually(|| {
                let record = laptop.record();
                match record.spoiled.first().filter(|_| !record.has_lost_cache) {
                    Some(name) => Err(format!("{name} stays unrepaired on {laptop}")),
                    None => Ok(()),
                }
            });
        }
    }

    /// No command but those that only read helps the fleet along.
    pub fn converge(&self) {
        self.note("== Calm");
        self.site.heal();
        self.site.supervise(|| {
            let releases = BTreeMap::from_iter(self.admin.releases());
            for laptop in &self.laptops {
                let events = eventually(|| {
                    let settled = self.settled(laptop, &releases);
                    settled.map_err(|why| format!("{why}, on {laptop}"))
                });
                self.check_events(laptop, events);
            }
            let listed = self.admin.json(&["devices", "--all"]);
            let enrolled = listed["devices"].as_array().unwrap().len();
            assert_eq!(enrolled, self.laptops.len(), "{listed}");
        });
        self.note("Converged");
    }

    /// The organisation still works: a release reaches everyone, on its devices' reports alone.
    pub fn carry_on(&self) {
        self.site.supervise(|| {
            self.admin.take(&Step::Bake, &self.editions);
            self.admin.take(&Step::AwaitPromotion, &self.editions);
        });
        self.converge();
    }

    /// Faults must not look like forgery to an auditor.
    pub fn audit(&self) {
        let trust = self.admin.organisation().fingerprint();
        let zip = self.admin.path("evidence.zip");
        self.admin.json(&["audit", "export", "--out", &zip]);
        let verify = Program::policyseal().args(["audit", "verify", &zip, "--trust", &trust]);
        verify.run().succeeds();
    }

    pub fn uninstall(&self) {
        for laptop in &self.laptops {
            laptop.agent.kill();
            laptop.device.run(["uninstall"]).succeeds();
            assert_eq!(laptop.device.installed(), laptop.before, "{laptop}");
        }
    }

    pub fn tally(&self) -> String {
        let (mut changes, mut tampers) = (0, 0);
        for record in self.laptops.iter().map(Laptop::record) {
            changes += record.seen.changes;
            tampers += record.tampers.values().map(|it| it.all).sum::<usize>();
        }
        let seconds = self.began.elapsed().as_secs();
        format!("{changes} changes of edition and {tampers} tampers, in {seconds} s")
    }

    /// The device's events, once it holds what it is assigned, and the server knows that.
    fn settled(
        &self,
        laptop: &Laptop,
        releases: &BTreeMap<u64, usize>,
    ) -> Result<Vec<Event>, String> {
        let unless = |holds: bool, why: String| if holds { Ok(()) } else { Err(why) };
        // In the order that an event travels, so that none can pass between two looks.
        let spoiled = laptop.record().spoiled.clone();
        unless(spoiled.is_empty(), format!("{spoiled:?} is not repaired"))?;
        let (verified, queued) = (laptop.device.verify(), queued(laptop));
        let verdict = match laptop.before.contains_key(VENDOR) {
            true => "shadowed",
            false => "compliant",
        };
        unless(verified["verdict"] == verdict, verified.to_string())?;

        let name = hostname(laptop.number);
        let show = ["devices", "show", &name, "--limit=5000", "--format=json"];
        let shown = self.admin.organisation().run(show);
        let DeviceDetail {
            record,
            assigned,
            mut events,
            ..
        } = serde_json::from_str(&shown.stdout).map_err(|_| shown.stderr)?;
        if record.verdict == Standing::Revoked {
            add_missing(&mut events, queued);
            return Ok(events);
        }
        unless(queued.is_empty(), format!("{queued:?} is not sent"))?;
        let story = format!(
            "the server has it {} on {:?} of {assigned:?}, with {:?}, and it says {verified}",
            record.verdict, record.release, record.failure
        );
        let is_known = record.verdict.to_string() == verdict && record.failure.is_none();
        let is_assigned = record.release == assigned && verified["release"].as_u64() == assigned;
        unless(is_known && is_assigned, story)?;

        let group = GROUPS.iter().position(|&it| it == record.group.as_str());
        let edition = releases[&assigned.unwrap()];
        let mut installed = laptop.device.installed();
        installed.remove(VENDOR);
        let is_whole = installed == self.editions.0.read().unwrap()[edition].files[group.unwrap()];
        let files = installed.keys();
        unless(is_whole, format!("{files:?} is not edition {edition}"))?;
        Ok(events)
    }

    /// Each tamper is remembered, none is repaired twice, and nothing else is taken for one.
    fn check_events(&self, laptop: &Laptop, mut events: Vec<Event>) {
        let ids = BTreeSet::from_iter(events.iter().map(|event| &event.id));
        assert_eq!(ids.len(), events.len(), "{events:#?} on {laptop}");
        add_missing(&mut events, self.site.undone_events());

        let (record, top) = (laptop.record(), laptop.device.managed(""));
        let mut drifts = BTreeMap::from_iter(record.tampers.keys().map(|it| (&**it, Vec::new())));
        for event in &events {
            if let Some(name) = event.path.strip_prefix(top.to_str().unwrap()) {
                let drifts = drifts.get_mut(name);
                let drifts = drifts.unwrap_or_else(|| panic!("a false {event:?} on {laptop}"));
                drifts.push(event);
            } else if event.path.starts_with(laptop.device.root.arg()) {
                let is_expected = match &*event.code {
                    "state-damaged" => record.has_lost_cache && event.path.contains("cache-"),
                    code => code == "quarantine-dropped",
                };
                assert!(is_expected, "a false {event:?} on {laptop}");
            }
        }
        for (name, drifts) in drifts {
            let tampers = &record.tampers[name];
            let repaired = drifts.iter().filter(|it| it.repaired.is_some()).count();
            assert!(
                drifts.len() >= tampers.visible
                    && repaired <= tampers.all
                    && drifts.len() - repaired <= tampers.all * record.setbacks,
                "{name} has {tampers:?} and {drifts:#?} on {laptop}"
            );
        }
    }
}

fn add_missing(events: &mut Vec<Event>, mut more: Vec<Event>) {
    more.retain(|event| events.iter().all(|known| known.id != event.id));
    events.extend(more);
}

fn queued(laptop: &Laptop) -> Vec<Event> {
    let batches = std::fs::read_dir(laptop.state("private/events"));
    let batches = batches.into_iter().flatten().flatten().map(|it| it.path());
    let batches = batches.filter(|path| path.extension().is_some_and(|it| it == "json"));
    let events = |bytes: Vec<u8>| {
        let mut batch = serde_json::from_slice::<Value>(&bytes).ok()?;
        serde_json::from_value::<Vec<Event>>(batch["events"].take()).ok()
    };
    let batches = batches.flat_map(std::fs::read);
    batches.filter_map(events).flatten().collect()
}
