//! When the managed directories were last known to be intact, which bounds how long a drift lasted.

use std::io;

use jiff::{SignedDuration, Timestamp};
use policyseal_shared::json::Format;
use serde::{Deserialize, Serialize};

use super::{State, record};

const FILE: &str = "intact.json";

/// The service checks every minute. After a longer gap it was suspended or failing, so its watch may
/// have received the notification long after the change.
const MAX_CHECK_GAP: SignedDuration = SignedDuration::from_secs(90);

/// What this process has observed.
#[derive(Clone, Copy, Default)]
pub struct Baseline {
    /// The start of the last run that left the managed directories intact.
    pub last_check: Option<Timestamp>,
    /// When the service's watch reported the first change since that run.
    pub first_notification: Option<Timestamp>,
}

#[derive(Serialize, Deserialize)]
struct Record {
    format: Format<1>,
    at: Timestamp,
}

impl Baseline {
    /// Falls back on the time that an earlier process saved. A missing or damaged file means unknown.
    pub fn or_saved(self, state: &State) -> Self {
        let load_saved = || {
            let stored = record::load_checked::<Record>(&state.private, FILE).ok()?;
            Some(stored.intact()?.at)
        };
        match self.last_check {
            Some(_) => self,
            None => Self {
                last_check: load_saved(),
                first_notification: None,
            },
        }
    }

    /// The last time that a path is known to have been intact. `ctime` is its inode change time.
    pub fn get_last_intact(self, ctime: Option<Timestamp>, now: Timestamp) -> Option<Timestamp> {
        let last_check = self.last_check.filter(|&time| time <= now)?;
        let is_watched = now.duration_since(last_check) <= MAX_CHECK_GAP;
        let Some(notification) = self.first_notification.filter(|_| is_watched) else {
            return Some(last_check);
        };
        // A write through a hard link outside the watched directories causes no notification.
        let change = ctime.map_or(notification, |ctime| ctime.min(notification));
        Some(change.clamp(last_check, now))
    }

    /// Does not wait for the disk: losing the file only loosens the bound.
    pub fn save(self, state: &State) -> io::Result<()> {
        let Some(at) = self.last_check else {
            return Ok(());
        };
        let contents = record::with_checksum(&Record { format: Format, at });
        state.private.jot(FILE, &contents)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_recent_check_makes_a_notification_the_start_of_a_drift() {
        let to_time = |second| Timestamp::from_second(second).unwrap();
        for (last_check, notification, ctime, expected) in [
            (None, Some(999), Some(999), None),
            (Some(2000), None, None, None),
            (Some(100), None, Some(900), Some(100)),
            (Some(100), Some(999), Some(999), Some(100)),
            (Some(950), Some(999), None, Some(999)),
            (Some(950), Some(999), Some(970), Some(970)),
            (Some(950), Some(999), Some(10), Some(950)),
        ] {
            let baseline = Baseline {
                last_check: last_check.map(to_time),
                first_notification: notification.map(to_time),
            };
            let actual = baseline.get_last_intact(ctime.map(to_time), to_time(1000));
            assert_eq!(actual, expected.map(to_time), "{last_check:?} {ctime:?}");
        }
    }
}
