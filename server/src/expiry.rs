//! The window before the root or the release expires, and the text that describes it everywhere.

use jiff::Timestamp;

use crate::signing::KeyRole;
use crate::time::{self, DAY, EXPIRY_WARNING};

/// What an expired root or release does to the fleet.
pub const EXPIRY_EFFECT: &str = "new devices get no policy, and enrolled devices take no updates and turn stale, which an MDM may treat as not compliant";

/// Each of these is announced once, in the log and to webhooks. The last is [`EXPIRY_WARNING`].
const THRESHOLD_DAYS: [i32; 6] = [0, 1, 7, 14, 30, 60];

/// A signature that expires within [`EXPIRY_WARNING`], or has expired.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ExpiryWarning {
    pub role: KeyRole,
    pub expires: Timestamp,
    /// The lowest of `THRESHOLD_DAYS` that has been reached: 0 once the signature has expired.
    pub within_days: i32,
}

/// Whether a signature that lasts until `expires` is in its renewal window at `now`, or past it.
pub fn is_renewal_due(expires: Timestamp, now: Timestamp) -> bool {
    expires <= time::after(now, EXPIRY_WARNING)
}

/// The warnings that apply at `now`, the root's first.
pub fn list_expiry_warnings(
    root_expires: Timestamp,
    release_expires: Option<Timestamp>,
    now: Timestamp,
) -> Vec<ExpiryWarning> {
    let signatures = [Some(root_expires), release_expires];
    let to_warning = |(role, expires): (KeyRole, Option<Timestamp>)| {
        let expires = expires.filter(|&expires| is_renewal_due(expires, now))?;
        let is_reached = |days: &i32| expires <= time::after(now, DAY * *days);
        Some(ExpiryWarning {
            role,
            expires,
            within_days: THRESHOLD_DAYS.into_iter().find(is_reached)?,
        })
    };
    let signatures = KeyRole::ALL.into_iter().zip(signatures);
    signatures.filter_map(to_warning).collect()
}

impl ExpiryWarning {
    pub fn has_expired(&self) -> bool {
        self.within_days == 0
    }

    /// "The release expires at TIME, after which EFFECT. Run `COMMAND`."
    pub fn format_message(&self) -> String {
        let (role, expires) = (self.role, time::show(self.expires));
        let (verb, conjunction) = match self.has_expired() {
            true => ("expired", "so"),
            false => ("expires", "after which"),
        };
        format!(
            "The {role} {verb} at {expires}, {conjunction} {EXPIRY_EFFECT}. Run `policyseal keys renew {role}`."
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_window_opens_60_days_before_expiry_and_never_closes() {
        let now = Timestamp::UNIX_EPOCH;
        let get_threshold = |days, seconds| {
            let release_expires = time::after(now, DAY * days + time::seconds(seconds));
            let warnings = list_expiry_warnings(Timestamp::MAX, Some(release_expires), now);
            assert_eq!(is_renewal_due(release_expires, now), warnings.len() == 1);
            assert!(warnings.iter().all(|it| it.role == KeyRole::Release));
            warnings.first().map(|warning| warning.within_days)
        };
        assert_eq!(get_threshold(60, 1), None);
        assert_eq!(get_threshold(60, 0), Some(60));
        assert_eq!(get_threshold(5, 0), Some(7));
        assert_eq!(get_threshold(0, 1), Some(1));
        assert_eq!(get_threshold(0, 0), Some(0));
        assert_eq!(get_threshold(-400, 0), Some(0));
    }
}
