//! Limits the bytes that one device can make the server store.
//!
//! The quota is a token bucket. A report is stored whole or not at all, since it is signed. Reports
//! that change the device's state can draw on a reserve, and one with a worse verdict is always
//! stored, so a flood of events cannot hide a verdict. That exception is bounded: a verdict can get
//! worse only five times before it must get better, which takes room in the reserve.

use jiff::Timestamp;
use policyseal_shared::json;
use policyseal_shared::tuf::Document;
use policyseal_shared::wire::Event;

const MIB: u64 = 1 << 20;
/// Room for several thousand events that a device queued while it was offline.
const BURST_BYTES: u64 = 8 * MIB;
const RESERVE_BYTES: u64 = 2 * MIB;
const REFILL_BYTES_PER_DAY: u64 = MIB;
/// An estimate for one row's keys and index entries.
const ROW_OVERHEAD_BYTES: u64 = 256;

/// How a report differs from the device's last stored one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Priority {
    /// Only in its events, findings or facts.
    Routine,
    /// In its verdict, release or group.
    StateChange,
    WorseVerdict,
}

/// The bytes that storing `document` takes. Its `new_events` are stored a second time, as rows.
pub fn estimate_cost(document: &Document, new_events: &[&Event]) -> u64 {
    let event_lengths = new_events.iter().map(|event| json::to_string(event).len());
    let lengths = event_lengths.chain([document.as_str().len()]);
    lengths
        .map(|length| length as u64 + ROW_OVERHEAD_BYTES)
        .sum()
}

/// What remains at `now` of the `used_bytes` that were in use at `since`.
pub fn get_usage(used_bytes: u64, since: Option<Timestamp>, now: Timestamp) -> u64 {
    let elapsed = since.map_or(0, |since| now.duration_since(since).as_secs());
    let elapsed = u64::try_from(elapsed).unwrap_or(0);
    used_bytes.saturating_sub(elapsed.saturating_mul(REFILL_BYTES_PER_DAY) / 86_400)
}

pub fn is_admitted(used_bytes: u64, cost: u64, priority: Priority) -> bool {
    match priority {
        Priority::Routine => used_bytes + cost <= BURST_BYTES,
        Priority::StateChange => used_bytes + cost <= BURST_BYTES + RESERVE_BYTES,
        Priority::WorseVerdict => true,
    }
}

/// Well below the limit, so that a device at the limit does not gain and lose its warning with
/// each report.
pub fn has_recovered(used_bytes: u64) -> bool {
    used_bytes <= BURST_BYTES / 2
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;
    use crate::time;

    #[test]
    fn usage_falls_by_a_mebibyte_a_day_and_not_when_the_clock_goes_back() {
        let start = Timestamp::UNIX_EPOCH;
        let get_usage_after = |hours| {
            let now = time::after(start, SignedDuration::from_hours(hours));
            get_usage(3 * MIB, Some(start), now)
        };
        assert_eq!(
            [-24, 0, 48, 999].map(get_usage_after),
            [3 * MIB, 3 * MIB, MIB, 0]
        );
    }
}
