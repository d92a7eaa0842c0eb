//! The log: its chain, the heads that publishers signed, and the registers that follow from it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Seek};

use anyhow::Result;
use jiff::Timestamp;

use super::releases::Landed;
use super::roll::{Roll, follow_device};
use super::table::Layout;
use super::{Examiner, Medium, cells};
use crate::api::{AuditEntry, THE_SERVER};
use crate::evidence::chain::Chain;
use crate::evidence::findings::Fault;
use crate::evidence::format1;
use crate::evidence::records::{LOG, SEAL, Seal, parse_history_start};
use crate::signing::{Charter, KeyRole};
use crate::spreadsheet::cell;

#[rustfmt::skip]
const LOG_TABLE: Layout<6> = Layout::new("log", [
    "sequence", "at", "actor", "action", "subject", "detail",
]);
/// Actions that change nobody's access or policy, or that have a section of their own. The report
/// lists every other action, so one that a later version adds is listed too.
#[rustfmt::skip]
const ROUTINE_ACTIONS: &[&str] = &[
    "device.enrol", "device.age-out", "device.link", "evidence.export", "history.prune", "key.prepare",
    "proposal.create", "proposal.approve", "release.publish", "release.exception", "user.login",
    "user.sign-in",
];
/// The report lists at most this many rollout steps, recoveries, and entries of each action.
const NOTED: usize = 2_000;

#[derive(Default)]
pub struct Log {
    pub began: Option<Timestamp>,
    pub vouched_through: u64,
    /// How often each action was taken in the period.
    pub actions: BTreeMap<String, u64>,
    /// The period's entries whose action is not routine.
    pub changes: Vec<AuditEntry>,
    pub change_count: u64,
    pub history_start: Option<Timestamp>,
    pub rollout_steps: Vec<AuditEntry>,
    /// Where a server was restored, or a thief's releases were disowned.
    pub recoveries: Vec<AuditEntry>,
    pub keys: Vec<Grant>,
    pub users: Register,
    pub tokens: Register,
    /// When each root landed.
    roots: BTreeMap<u64, Timestamp>,
}

/// A key, a user's role or a token, and how long it held.
pub struct Grant {
    pub name: String,
    /// A role, or a token's group.
    pub scope: String,
    /// A key's id, or who granted a role or made a token.
    pub source: String,
    pub from: Timestamp,
    pub until: Option<Timestamp>,
}

#[derive(Default)]
pub struct Register {
    pub grants: Vec<Grant>,
    open: BTreeMap<String, usize>,
}

impl<R: Read + Seek, M: Medium> Examiner<'_, R, M> {
    pub(super) fn log(&self, releases: &[Landed]) -> Result<(Log, Roll)> {
        let seal = self.seal();
        let vouching = || releases.iter().filter(|it| !it.is_disowned);
        let mut heads =
            BTreeMap::from_iter(vouching().map(|it| (it.release.audit_head.sequence, None)));
        let (mut log, mut roll) = (Log::default(), Roll::new());
        let mut chain = Chain::new(LOG, self.findings);
        self.table(&LOG_TABLE, |table| {
            let sealed = self.lines(LOG, "Checking the log", |lines| {
                for line in lines {
                    let entry = serde_json::from_slice::<AuditEntry>(line).ok();
                    let hash = chain.add(line, entry.as_ref().map(|it| (it.sequence, it.previous)));
                    let Some(entry) = entry else { continue };
                    if let Some(head) = heads.get_mut(&entry.sequence) {
                        *head = Some(hash);
                    }
                    if seal.covers(entry.at) {
                        let detail = match seal.is_format_1() {
                            true => format1::format_detail(&entry.detail),
                            false => entry.summary(),
                        };
                        let AuditEntry {
                            sequence,
                            at,
                            actor,
                            action,
                            subject,
                            ..
                        } = &entry;
                        table.push(cells![sequence, at, actor, action, subject, detail])?;
                    }
                    follow_device(&mut roll, &entry, seal, self.findings);
                    log.follow(entry, seal);
                }
                Ok(())
            })?;
            chain.finish(sealed);
            Ok(())
        })?;
        if log.history_start > seal.from {
            let message = "its period starts before the history that the server has retained";
            self.findings.add(Fault::Inconsistent, SEAL, message);
        }

        for Landed { release, .. } in vouching() {
            let (head, number) = (release.audit_head, release.number);
            if heads.get(&head.sequence) == Some(&Some(head.hash)) {
                log.vouched_through = log.vouched_through.max(head.sequence);
            } else {
                let message = format!(
                    "entry {} is not the one that the publishers of release {number} signed",
                    head.sequence
                );
                self.findings.add(Fault::Rewritten, LOG, message);
            }
        }

        log.keys = log.keys_of(self.trusted.roots.iter().map(|(_, charter)| charter));
        for (name, header, grants) in [
            ("keys", ["holder", "role", "key"], &mut log.keys),
            (
                "users",
                ["user", "role", "granted_by"],
                &mut log.users.grants,
            ),
            (
                "tokens",
                ["token", "group", "created_by"],
                &mut log.tokens.grants,
            ),
        ] {
            grants.retain(|it| seal.overlaps(it.from, it.until));
            let row = |it: &Grant| cells![it.name, it.scope, it.source, it.from, cell(it.until)];
            let [first, second, third] = header;
            let header = [first, second, third, "from", "until"];
            self.table_of(&Layout::new(name, header), grants.iter().map(row))?;
        }
        Ok((log, roll))
    }
}

impl Log {
    fn follow(&mut self, entry: AuditEntry, seal: &Seal) {
        self.began.get_or_insert(entry.at);
        self.history_start = self.history_start.max(parse_history_start(&entry));
        let field = |name| entry.detail.get(name).and_then(|it| it.as_str());
        let grant = |name: &str, scope: Option<&str>, until| Grant {
            name: name.into(),
            scope: scope.unwrap_or_default().into(),
            source: entry.actor.clone(),
            from: entry.at,
            until,
        };
        match &*entry.action {
            "organisation.create" => self.users.open(grant(&entry.actor, Some("admin"), None)),
            "user.invite" | "user.demote" => {
                self.users.open(grant(&entry.subject, field("role"), None))
            }
            "user.remove" => self.users.close(&entry.subject, entry.at),
            "token.create" => {
                let expires = field("expires").and_then(|it| it.parse().ok());
                (self.tokens).open(grant(&entry.subject, field("group"), expires));
            }
            "token.revoke" => self.tokens.close(&entry.subject, entry.at),
            "root.change" => (self.roots).extend(entry.subject.parse().map(|it| (it, entry.at))),
            _ => {}
        }
        if !seal.covers(entry.at) {
            return;
        }
        let is_routine = ROUTINE_ACTIONS.contains(&&*entry.action);
        self.change_count += u64::from(!is_routine);
        if self.actions.len() < NOTED {
            let action_count = self.actions.entry(entry.action.clone()).or_default();
            *action_count += 1;
            if !is_routine && *action_count <= NOTED as u64 {
                self.changes.push(entry.clone());
            }
        }
        let list = match &*entry.action {
            "organisation.restore" | "organisation.recover" | "release.disown" => {
                &mut self.recoveries
            }
            _ if entry.noun() == "rollout" => &mut self.rollout_steps,
            _ => return,
        };
        if list.len() < NOTED {
            list.push(entry);
        }
    }

    fn keys_of<'a>(&self, charters: impl Iterator<Item = &'a Charter>) -> Vec<Grant> {
        let mut register = Register::default();
        for charter in charters {
            // A restored server learns of the roots that it lost with no entry for each.
            let landed = self
                .roots
                .range(charter.version..)
                .next()
                .map(|(_, at)| *at);
            let landed = landed.filter(|_| charter.version > 1).or(self.began);
            let at = landed.unwrap_or_default();
            let held = KeyRole::ALL.into_iter().flat_map(|role| {
                let keys = charter.holders(role).keys.iter();
                keys.map(move |(holder, key)| (holder.as_str(), role.to_string(), key))
            });
            let online = (THE_SERVER, "online".into(), &charter.online);
            let mut retired = BTreeSet::from_iter(register.open.keys().cloned());
            for (holder, role, key) in held.chain([online]) {
                let identity = format!("{} {role} {holder}", key.id());
                if !retired.remove(&identity) {
                    register.open.insert(identity, register.grants.len());
                    register.grants.push(Grant {
                        name: holder.into(),
                        scope: role,
                        source: key.id(),
                        from: at,
                        until: None,
                    });
                }
            }
            retired.iter().for_each(|it| register.close(it, at));
        }
        register.grants
    }
}

impl Register {
    fn open(&mut self, grant: Grant) {
        self.close(&grant.name, grant.from);
        self.open.insert(grant.name.clone(), self.grants.len());
        self.grants.push(grant);
    }

    fn close(&mut self, name: &str, at: Timestamp) {
        if let Some(grant) = self
            .open
            .remove(name)
            .and_then(|it| self.grants.get_mut(it))
        {
            grant.until = Some(grant.until.map_or(at, |expires| expires.min(at)));
        }
    }
}
