//! Writes down what the machines do, as the server would have.

use jiff::{SignedDuration, Timestamp};
use policyseal::api::{Standing, TokenRecord};
use policyseal::store::devices::{self, Row, history};
use policyseal::store::{Store, tokens};
use policyseal_shared::Digest;
use policyseal_shared::trust::VerifiedRelease;
use policyseal_shared::wire::Enrol;
use serde_json::json;

use super::machine::{Happening, Machine, QUIET_DAYS};
use super::{ADMIN, History, change_at};

const QUIET_SECONDS: u64 = QUIET_DAYS * 24 * 60 * 60;
const DEVICES_IN_A_CHANGE: usize = 5_000;

pub struct Roster<'a> {
    history: &'a History,
    /// One for each group.
    tokens: Vec<TokenRecord>,
    machines: Vec<Machine>,
}

impl<'a> Roster<'a> {
    pub async fn new(history: &'a History, store: &Store, now: Timestamp) -> Self {
        let mut change = change_at(store, now).await;
        let mut tokens = Vec::new();
        for group in (0..history.groups).map(|number| history.group(number)) {
            let credential = Digest::of(format!("token {} {group}", history.seed));
            let token = TokenRecord {
                id: format!("{credential:.12}"),
                note: format!("For the MDM's {group} scope"),
                group,
                created: now,
                created_by: ADMIN.into(),
                expires: None,
                max_uses: None,
                uses: 0,
                revoked: None,
                suspended: false,
                quiet_seconds: QUIET_SECONDS,
                short_lived: false,
            };
            tokens::add(change.db(), &token, credential).await.unwrap();
            let audited = change.audit(ADMIN, "token.create", &token.id, json!(token));
            audited.await.unwrap();
            tokens.push(token);
        }
        change.commit().await.unwrap();
        let machines = (0..history.devices).map(|number| Machine::new(history, number));
        Self {
            history,
            tokens,
            machines: machines.collect(),
        }
    }

    pub async fn enrol(&self, store: &Store, day: u64, now: Timestamp) {
        let (mut change, mut rows) = (change_at(store, now).await, Vec::new());
        for machine in self.machines.iter().filter(|it| it.enrols_on == day) {
            let (token, id) = (&self.tokens[machine.group], machine.identity.id);
            let enrol = Enrol {
                key: machine.identity.key.public().clone(),
                credential: machine.identity.secret.digest(),
                os: machine.facts.os,
                hostname: machine.facts.hostname.clone(),
                dry_run: false,
            };
            tokens::count_use(change.db(), &token.id).await.unwrap();
            rows.push(Row::enrol(&change, id, &enrol, token));
            let detail = json!({
                "group": token.group, "os": enrol.os, "hostname": enrol.hostname, "key": enrol.key,
            });
            let actor = format!("token {}", token.id);
            let audited = change.audit(&actor, "device.enrol", id, detail);
            audited.await.unwrap();
        }
        if !rows.is_empty() {
            devices::save(&mut change, &rows).await.unwrap();
            change.commit().await.unwrap();
        }
    }

    pub async fn live(&mut self, store: &Store, day: u64, now: Timestamp, live: &VerifiedRelease) {
        let (history, release) = (self.history, live.release());
        let mut news =
            Vec::from_iter(self.machines.iter_mut().filter_map(|machine| {
                Some((machine.live(history, day, release.number)?, machine))
            }));
        for news in news.chunks_mut(DEVICES_IN_A_CHANGE) {
            let mut change = change_at(store, now).await;
            let version = change.next_online_version();
            let ids = Vec::from_iter(news.iter().map(|(_, machine)| machine.identity.id));
            let mut rows = devices::load(change.db(), &ids).await.unwrap();
            let mut reports = Vec::new();
            for (happening, machine) in news {
                let id = machine.identity.id;
                let row = rows.get_mut(&id).unwrap();
                let (from, hostname) = (row.record.group.clone(), &machine.facts.hostname);
                let group = history.group(machine.group);
                match happening {
                    Happening::FallsSilent => {
                        row.check_in(now - SignedDuration::from_secs(QUIET_SECONDS as i64));
                        row.record.verdict = Standing::Silent;
                        continue;
                    }
                    Happening::IsRevoked => {
                        row.check_in(now);
                        row.end(&change, Standing::Revoked);
                        let detail =
                            json!({"group": from, "hostname": hostname, "reason": "Returned"});
                        let audited = change.audit(ADMIN, "device.revoke", id, detail);
                        audited.await.unwrap();
                        continue;
                    }
                    Happening::IsMoved => {
                        row.move_to(&change, group.clone(), version);
                        let detail = json!({
                            "from": from, "to": group, "version": version,
                            "hostname": hostname, "reason": "Changed teams",
                        });
                        let audited = change.audit(ADMIN, "device.move", id, detail);
                        audited.await.unwrap();
                    }
                    Happening::Reports | Happening::IsTamperedWith => {}
                }
                let mut report = machine.report(day, now, release, group);
                if let Happening::IsTamperedWith = happening {
                    report.events.push(machine.tampering(now));
                }
                row.take_status(&change, &report.status);
                reports.push((report.sign(&machine.identity.key).unwrap(), report));
            }
            let rows = Vec::from_iter(rows.into_values());
            devices::save(&mut change, &rows).await.unwrap();
            let reports = Vec::from_iter(reports.iter().map(|(signed, report)| (report, signed)));
            history::add_reports(&mut change, &reports).await.unwrap();
            change.commit().await.unwrap();
        }
    }

    /// So that no device falls silent as soon as the server starts.
    pub async fn check_in(&self, store: &Store, now: Timestamp) {
        let in_touch = self.machines.iter().filter(|it| it.is_in_touch());
        let ids = Vec::from_iter(in_touch.map(|it| it.identity.id));
        let mut change = change_at(store, now).await;
        for ids in ids.chunks(DEVICES_IN_A_CHANGE) {
            let rows = devices::load(change.db(), ids).await.unwrap();
            let mut rows = Vec::from_iter(rows.into_values());
            rows.iter_mut().for_each(|row| row.check_in(now));
            devices::save(&mut change, &rows).await.unwrap();
        }
        change.commit().await.unwrap();
    }
}
