//! Assigns each record of a device to one period, even if the server's clock has jumped.
//!
//! `devices --at T` shows the last stored state that is dated at or before `T`. A state is therefore
//! in effect from the earliest date of itself and the states stored after it. Those effective dates
//! never decrease, so cutting at a date gives the same state as `devices --at`, for each device
//! independently of the others.

use jiff::Timestamp;

use crate::evidence::records::Moment;

/// Gives the `states` of one device, in stored order, their effective dates.
pub fn redate_states<'a>(states: impl DoubleEndedIterator<Item = &'a mut Moment>) {
    let mut earliest = Timestamp::MAX;
    for state in states.rev() {
        earliest = earliest.min(state.at);
        set_date(state, earliest);
    }
}

/// Moves `report` between the effective dates of the states stored before and after it.
pub fn redate_report(report: &mut Moment, previous: Option<Timestamp>, next: Option<Timestamp>) {
    let date = report.at.max(previous.unwrap_or(Timestamp::MIN));
    set_date(report, date.min(next.unwrap_or(Timestamp::MAX)));
}

fn set_date(moment: &mut Moment, date: Timestamp) {
    if date != moment.at {
        moment.recorded_at = Some(std::mem::replace(&mut moment.at, date));
    }
}
