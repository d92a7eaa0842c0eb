//! Repairs the managed directories from the cache, whenever they change and every so often.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::fight::Fight;
use super::watch::Watch;
use super::{Complaint, Service};
use crate::install::Done;

/// Backs the watch up, and notices what overrides the policy.
const CHECK: Duration = Duration::from_secs(60);
/// Also reads the files that look untouched, and the cache.
const THOROUGH_CHECK: Duration = Duration::from_secs(600);
const UNWATCHED_CHECK: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_millis(5);
const LONGEST_RETRY: Duration = Duration::from_secs(5);

pub fn run(service: &Service) -> ! {
    let mut watch = Watch::new(&service.device.machine);
    let (mut fight, mut was_fighting) = (Fight::default(), false);
    let (mut unwatched, mut unrepaired) = (Complaint::default(), Complaint::default());
    let (mut thorough_check, mut retry) = (Instant::now(), FIRST_RETRY);
    loop {
        let is_thorough = Instant::now() >= thorough_check;
        if is_thorough {
            thorough_check = Instant::now() + THOROUGH_CHECK;
        }
        // Armed before the inventory is taken, so that no change falls between the two.
        let mut next_check = match watch.arm(is_thorough) {
            Ok(()) => CHECK,
            Err(why) => {
                unwatched.raise(format!(
                    "cannot watch for changes, so checking every second: {why}"
                ));
                UNWATCHED_CHECK
            }
        };

        let mut done = Done::default();
        let repaired = repair(service, is_thorough, &mut done);
        let now = Instant::now();
        let mut pause = if done.had_drift && repaired.is_ok() {
            fight.count(now)
        } else {
            Duration::ZERO
        };
        match repaired {
            Ok(()) => {
                unrepaired.withdraw("The policy is in place again.");
                retry = FIRST_RETRY;
            }
            // A repair that fails half-way wakes the watch itself, and would spin.
            Err(error) => {
                unrepaired.raise(format!("cannot repair the policy: {error:#}"));
                (pause, next_check) = (retry.min(UNWATCHED_CHECK / 4), retry);
                retry = (retry * 2).min(LONGEST_RETRY);
            }
        }

        let is_fighting = fight.is_on(now);
        if is_fighting != std::mem::replace(&mut was_fighting, is_fighting) {
            service.device.note_fight(is_fighting);
        }
        if is_fighting {
            next_check = next_check.min(fight.ends_in(now).unwrap_or(CHECK));
        } else {
            super::log(&done);
        }
        service.wake_reporter();
        let notification = watch.wait(now + pause, next_check);
        service.device.set_first_notification(notification);
    }
}

fn repair(service: &Service, is_thorough: bool, done: &mut Done) -> Result<()> {
    match service.device.session()? {
        Some(mut session) if is_thorough => {
            session.repair_thoroughly(done)?;
            session.save_baseline();
            Ok(())
        }
        Some(mut session) => session.repair(done),
        None => Ok(()),
    }
}
