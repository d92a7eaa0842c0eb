//! Every device's changes and reports in one sequence, read a page at a time.

use std::collections::VecDeque;

use anyhow::Result;
use jiff::Timestamp;
use policyseal_shared::DeviceId;
use sqlx::any::AnyRow;

use super::cut;
use crate::evidence::records::{Moment, ORIGIN, State};
use crate::store::sql::{Columns, int};
use crate::store::{Db, Store};

pub struct Timelines {
    states: Pages,
    reports: Pages,
    /// The remaining states of the current device, with their effective dates.
    device_states: VecDeque<Moment>,
    previous_state_date: Option<Timestamp>,
}

/// The rows of one table, by device and then by generation.
struct Pages {
    store: Store,
    sql: &'static str,
    read: fn(&AnyRow, &mut Moment) -> Result<()>,
    last_change: u64,
    rows: VecDeque<Moment>,
    /// None once the table has run out.
    after: Option<(String, u64)>,
}

impl Timelines {
    pub fn new(store: Store, last_change: u64) -> Self {
        let pages = |sql, read| Pages {
            store: store.clone(),
            sql,
            read,
            last_change,
            rows: VecDeque::new(),
            after: Some((String::new(), 0)),
        };
        Self {
            states: pages(
                "SELECT * FROM device_history WHERE (device, generation) > ($1, $2)
                 AND generation <= $3 ORDER BY device, generation LIMIT 2000",
                read_state,
            ),
            reports: pages(
                "SELECT device, generation, received_at AS at, document FROM reports
                 WHERE (device, generation) > ($1, $2)
                 AND generation <= $3 ORDER BY device, generation LIMIT 250",
                read_report,
            ),
            device_states: VecDeque::new(),
            previous_state_date: None,
        }
    }

    /// Call it only once [`Self::next`] has returned `None` for the previous device.
    pub async fn next_device(&mut self) -> Result<Option<DeviceId>> {
        let keys = [self.states.peek().await?, self.reports.peek().await?];
        let Some((device, _)) = keys.into_iter().flatten().min() else {
            return Ok(None);
        };
        while self.states.peek().await?.is_some_and(|key| key.0 == device) {
            self.device_states.extend(self.states.rows.pop_front());
        }
        cut::redate_states(self.device_states.iter_mut());
        self.previous_state_date = None;
        Ok(Some(device))
    }

    /// None once `device` has no more.
    pub async fn next(&mut self, device: DeviceId) -> Result<Option<Moment>> {
        let report_key = self.reports.peek().await?.filter(|key| key.0 == device);
        let is_next = |state: &mut Moment| report_key.is_none_or(|key| state.change <= key.1);
        if let Some(mut state) = self.device_states.pop_front_if(is_next) {
            let report = self.reports.take((device, state.change));
            state.report = report.and_then(|it| it.report);
            self.previous_state_date = Some(state.at);
            return Ok(Some(state));
        }
        let mut report = report_key.and_then(|key| self.reports.take(key));
        if let Some(report) = &mut report {
            let next_state_date = self.device_states.front().map(|it| it.at);
            cut::redate_report(report, self.previous_state_date, next_state_date);
        }
        Ok(report)
    }
}

impl Pages {
    async fn peek(&mut self) -> Result<Option<(DeviceId, u64)>> {
        if let Some((device, generation)) = self.after.take_if(|_| self.rows.is_empty()) {
            let query = sqlx::query(self.sql).bind(device).bind(int(generation));
            let query = query.bind(int(self.last_change));
            let rows = query.fetch_all(&mut *self.store.read().await?).await?;
            for row in rows {
                let mut moment = Moment {
                    sequence: ORIGIN.sequence,
                    previous: ORIGIN.hash,
                    device: row.parsed("device")?,
                    change: row.number("generation")?,
                    at: row.time("at")?,
                    recorded_at: None,
                    state: None,
                    report: None,
                };
                (self.read)(&row, &mut moment)?;
                self.rows.push_back(moment);
            }
            self.after = self
                .rows
                .back()
                .map(|it| (it.device.to_string(), it.change));
        }
        Ok(self.rows.front().map(|it| (it.device, it.change)))
    }

    fn take(&mut self, key: (DeviceId, u64)) -> Option<Moment> {
        self.rows
            .front()
            .filter(|it| (it.device, it.change) == key)?;
        self.rows.pop_front()
    }
}

/// Of every device that has ever enrolled.
pub async fn count(db: Db<'_>) -> Result<u64> {
    let query = sqlx::query("SELECT COUNT(*) AS devices FROM devices");
    query.fetch_one(db).await?.number("devices")
}

fn read_state(row: &AnyRow, moment: &mut Moment) -> Result<()> {
    moment.state = Some(State {
        group: row.parsed("group_name")?,
        release: row.nullable("release_number", Columns::number)?,
        verdict: row.parsed("standing")?,
        last_seen: row.time("seen_at")?,
    });
    Ok(())
}

fn read_report(row: &AnyRow, moment: &mut Moment) -> Result<()> {
    moment.report = Some(row.json("document")?);
    Ok(())
}
