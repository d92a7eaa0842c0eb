//! A device's row: how it changes, and how a change is written.

use anyhow::Result;
use jiff::Timestamp;
use policyseal_shared::verdict::Verdict;
use policyseal_shared::wire::{Enrol, Status};
use policyseal_shared::{DeviceId, Digest, Group, json};
use sqlx::any::AnyRow;

use super::census::{self, Cell};
use super::search::fold_case;
use super::statement::{Column, insert_named, maybe_text, number, text, time, update};
use super::{Attribution, history, label, record};
use crate::api::{DeviceRecord, FindingCodes, Standing, TokenRecord, Traits};
use crate::store::Change;
use crate::store::sql::Columns;

const CHANGING_COLUMNS: usize = 28;

/// All that is stored about a device, to change and [`save`].
pub struct Row {
    pub record: DeviceRecord,
    /// What it last reported, whatever its standing.
    pub reported: Verdict,
    /// The release that `record.failure` is about.
    pub failed_release: Option<u64>,
    /// The group whose bundle `reported` is about.
    pub reported_group: Option<Group>,
    /// When its last report arrived, stored or not.
    pub reported_at: Option<Timestamp>,
    pub attribution: Attribution,
    /// The bytes of its storage quota that were in use at `reported_at`.
    pub quota_used: u64,
    pub status_digest: Option<Digest>,
    folded_hostname: Option<String>,
    folded_serial: Option<String>,
    credential: Digest,
    key: String,
    quiet_seconds: u64,
    generation: u64,
    assigned_version: u64,
    assigned_under: u64,
    traits: String,
    newest_release: Option<u64>,
    stored: Option<Stored>,
}

/// A row as it was read.
struct Stored {
    cell: Cell,
    warnings: FindingCodes,
    causes: FindingCodes,
    changing: [Column; CHANGING_COLUMNS],
}

impl Row {
    pub fn enrol(change: &Change, id: DeviceId, enrol: &Enrol, token: &TokenRecord) -> Self {
        Self {
            record: DeviceRecord {
                id,
                hostname: label(&enrol.hostname),
                group: token.group.clone(),
                os: enrol.os,
                release: None,
                verdict: Standing::Unmanaged,
                last_seen: change.now,
                enrolled: change.now,
                token: token.id.clone(),
                short_lived: token.short_lived,
                serial: None,
                replaces: None,
                failure: None,
                warnings: FindingCodes::default(),
                causes: FindingCodes::default(),
                agent_version: None,
                dropped_reports: 0,
                dropped_events: 0,
            },
            reported: Verdict::Unmanaged,
            failed_release: None,
            reported_group: None,
            reported_at: None,
            attribution: Attribution::default(),
            quota_used: 0,
            folded_hostname: Some(fold_case(&label(&enrol.hostname))),
            folded_serial: None,
            credential: enrol.credential,
            key: json::to_string(&enrol.key),
            quiet_seconds: token.quiet_seconds,
            generation: change.state.generation,
            // A machine that enrols again may hold an assignment as new as any that was signed.
            assigned_version: change.state.online_version,
            assigned_under: change.state.publication_version.unwrap_or(0),
            traits: json::to_string(&Traits::default()),
            status_digest: None,
            newest_release: None,
            stored: None,
        }
    }

    pub fn check_in(&mut self, now: Timestamp) {
        self.record.last_seen = now;
        if !self.record.verdict.has_ended() {
            self.record.verdict = self.get_reported_standing();
        }
    }

    pub fn take_status(&mut self, change: &Change, status: &Status) {
        self.copy_status(status);
        self.note_report(change);
    }

    /// Records that a report has arrived, whether or not its status is taken.
    pub fn note_report(&mut self, change: &Change) {
        self.reported_at = Some(change.now);
        self.generation = change.state.generation;
        self.check_in(change.now);
    }

    /// Fills the columns that an earlier version lacked. `status` is from the last stored report.
    pub(super) fn backfill(&mut self, change: &Change, status: Option<&Status>) {
        self.folded_hostname = Some(fold_case(&self.record.hostname));
        let Some(status) = status else {
            return;
        };
        self.copy_status(status);
        self.update_standing();
        self.attribution = Attribution::new(status, self.failed_release.unwrap_or(0));
        self.generation = change.state.generation;
    }

    fn copy_status(&mut self, status: &Status) {
        let (record, facts) = (&mut self.record, &status.facts);
        record.hostname = label(&facts.hostname);
        let serial = facts.serial.as_deref().map(label);
        record.serial = serial.filter(|serial| !serial.is_empty());
        record.release = status.release;
        if !record.verdict.has_ended() {
            let is_over_quota = record.warnings.is_over_quota();
            record.warnings = FindingCodes::of_warnings(status);
            record.warnings.set_over_quota(is_over_quota);
            record.causes = FindingCodes::of_causes(status);
        }
        let traits = Traits::of(facts);
        self.traits = json::to_string(&traits);
        record.agent_version = traits.agent_version;
        self.folded_hostname = Some(fold_case(&record.hostname));
        self.folded_serial = record.serial.as_deref().map(fold_case);
        self.newest_release = status.floor.max(status.release);
        (self.reported, self.reported_group) = (status.verdict, status.group.clone());
        self.status_digest = Some(status.digest());
    }

    fn get_reported_standing(&self) -> Standing {
        let reported_group = self.reported_group.as_ref();
        Standing::of_report(self.reported, reported_group, &self.record.group)
    }

    /// For a change that is not a check-in, and so leaves a silent device silent.
    fn update_standing(&mut self) {
        if self.record.verdict != Standing::Silent && !self.record.verdict.has_ended() {
            self.record.verdict = self.get_reported_standing();
        }
    }

    /// The new assignment gets a version of its own, so the old one cannot be played again.
    pub fn move_to(&mut self, change: &Change, group: Group, version: u64) {
        self.record.group = group;
        self.update_standing();
        self.assigned_version = version;
        self.assigned_under = change.state.publication_version.unwrap_or(0);
        self.generation = change.state.generation;
    }

    /// `standing` is revoked or aged-out.
    pub fn end(&mut self, change: &Change, standing: Standing) {
        self.record.verdict = standing;
        (self.failed_release, self.record.failure) = (None, None);
        (self.record.warnings, self.record.causes) = Default::default();
        self.generation = change.state.generation;
    }

    fn due(&self) -> Option<Timestamp> {
        let DeviceRecord {
            verdict, last_seen, ..
        } = self.record;
        let is_waited_for = !verdict.has_ended() && verdict != Standing::Silent;
        is_waited_for
            .then(|| crate::time::after(last_seen, crate::time::seconds(self.quiet_seconds)))
    }

    /// Where it stood when it was read.
    pub(super) fn stored_cell(&self) -> Option<&Cell> {
        Some(&self.stored.as_ref()?.cell)
    }

    /// Whether its history needs a new entry.
    fn has_moved(&self) -> bool {
        self.stored.as_ref().is_none_or(|stored| {
            stored.cell != Cell::of(&self.record)
                || stored.warnings != self.record.warnings
                || stored.causes != self.record.causes
        })
    }

    fn id(&self) -> Column {
        ("id", text(self.record.id))
    }

    fn fixed(&self) -> [Column; 8] {
        let record = &self.record;
        [
            self.id(),
            ("credential", text(self.credential)),
            ("public_key", text(&self.key)),
            ("token", text(&record.token)),
            ("os", text(record.os)),
            ("enrolled_at", time(record.enrolled)),
            ("quiet_seconds", number(self.quiet_seconds)),
            ("short_lived", number(u64::from(record.short_lived))),
        ]
    }

    fn changing(&self, generation: u64) -> [Column; CHANGING_COLUMNS] {
        let record = &self.record;
        let attribution = Some(&self.attribution).filter(|&it| *it != Attribution::default());
        [
            ("generation", number(generation)),
            ("group_name", text(&record.group)),
            ("assigned_version", number(self.assigned_version)),
            ("assigned_under", number(self.assigned_under)),
            ("standing", text(record.verdict)),
            ("seen_at", time(record.last_seen)),
            ("due_at", time(self.due())),
            ("replaces", maybe_text(record.replaces)),
            ("hostname", text(&record.hostname)),
            ("serial", maybe_text(record.serial.as_ref())),
            ("verdict", text(self.reported)),
            ("release_number", number(record.release)),
            ("failed_release", number(self.failed_release)),
            ("failure", maybe_text(record.failure.as_ref())),
            ("traits", text(&self.traits)),
            ("status_digest", maybe_text(self.status_digest)),
            ("newest_release", number(self.newest_release)),
            ("reported_group", maybe_text(self.reported_group.as_ref())),
            ("reported_at", time(self.reported_at)),
            ("agent_version", maybe_text(record.agent_version.as_ref())),
            ("warnings", text(record.warnings.to_column())),
            ("causes", text(record.causes.to_column())),
            ("attribution", maybe_text(attribution.map(json::to_string))),
            ("quota_used", number(self.quota_used)),
            ("dropped_reports", number(record.dropped_reports)),
            ("dropped_events", number(record.dropped_events)),
            ("folded_hostname", maybe_text(self.folded_hostname.as_ref())),
            ("folded_serial", maybe_text(self.folded_serial.as_ref())),
        ]
    }

    pub(super) fn of(row: &AnyRow) -> Result<Self> {
        let mut read = Self {
            stored: None,
            record: record(row)?,
            reported: row.parsed("verdict")?,
            failed_release: row.nullable("failed_release", Columns::number)?,
            reported_group: row.nullable("reported_group", Columns::parsed)?,
            reported_at: row.nullable("reported_at", Columns::time)?,
            attribution: (row.nullable("attribution", Columns::json)?).unwrap_or_default(),
            quota_used: row.number("quota_used")?,
            folded_hostname: row.nullable("folded_hostname", Columns::text)?,
            folded_serial: row.nullable("folded_serial", Columns::text)?,
            credential: row.parsed("credential")?,
            key: row.text("public_key")?,
            quiet_seconds: row.number("quiet_seconds")?,
            generation: row.number("generation")?,
            assigned_version: row.number("assigned_version")?,
            assigned_under: row.number("assigned_under")?,
            traits: row.text("traits")?,
            newest_release: row.nullable("newest_release", Columns::number)?,
            status_digest: row.nullable("status_digest", Columns::parsed)?,
        };
        read.stored = Some(Stored {
            cell: Cell::of(&read.record),
            warnings: read.record.warnings.clone(),
            causes: read.record.causes.clone(),
            changing: read.changing(read.generation),
        });
        Ok(read)
    }
}

/// A change saves each device at most once.
///
/// Only the columns that differ are written. SQLite rewrites the indexes of every column that it is
/// given, and a check-in touches only one index.
pub async fn save(change: &mut Change, rows: &[Row]) -> Result<()> {
    let (mut new, mut changed, mut moved) = (Vec::new(), Vec::new(), Vec::new());
    for row in rows {
        let mut generation = row.generation;
        if row.has_moved() {
            // Every replica must learn that a device is silent, to write down its next check-in.
            generation = change.state.generation;
            moved.push(row);
        }
        let columns = row.changing(generation).into_iter();
        match &row.stored {
            None => new.push(row.fixed().into_iter().chain(columns).collect()),
            Some(stored) => {
                let differing = columns
                    .zip(&stored.changing)
                    .filter(|(new, old)| new != *old);
                let differing = differing.map(|(new, _)| new);
                changed.push([row.id()].into_iter().chain(differing).collect());
            }
        }
    }
    insert_named(change.db(), "devices", new).await?;
    update(change.db(), "devices", changed).await?;
    history::add_periods(change, &moved).await?;
    census::shift(change, &moved).await
}
