//! What a seed makes happen. The plan is the same at each run; how the processes meet it is not.

use std::time::Duration;

use fastrand::Rng;

use super::editions::GROUPS;
use super::laptop::{self, REVOCABLE, Tamper};
use super::relay::Weather;
use super::site;

/// How long the site's faults outlast a round's last.
pub const LINGER: Duration = Duration::from_millis(300);
const VICTIMS: usize = 6;

pub struct Round {
    pub step: Step,
    /// Each after a pause.
    pub faults: Vec<(Duration, Fault)>,
}

#[derive(Clone, Debug)]
pub enum Step {
    Publish,
    Stage,
    /// A staged release that the server may promote by itself.
    Bake,
    /// Waits until the server has promoted a baking release to every device.
    AwaitPromotion,
    Final,
    /// A policy that would break the client.
    Broken,
    Pause,
    Promote,
    Abort,
    Rotate(&'static [&'static str]),
    /// Laptops, and the index of a group.
    Move(Vec<usize>, usize),
    Revoke(usize),
    Backup,
    /// The step after a restore from the last backup.
    Recover,
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Site(site::Fault),
    Laptop(usize, laptop::Fault),
    KillCommand,
}

/// Every kind of step and of fault, in an order of the seed's.
pub fn wave(rng: &mut Rng, laptops: usize) -> Vec<Round> {
    let steps = steps(rng, laptops);
    let (mut site_faults, mut laptop_faults) = (Vec::new(), Vec::new());
    let round = |step| {
        let mut faults = vec![deal(&mut site_faults, site_deck, rng)];
        if rng.bool() {
            faults.push(deal(&mut site_faults, site_deck, rng));
        }
        // Few victims, so that one laptop's faults meet each other.
        for _ in 0..VICTIMS {
            let victim = rng.usize(..laptops);
            for _ in 0..3 {
                let fault = deal(&mut laptop_faults, laptop_deck, rng);
                faults.push(Fault::Laptop(victim, fault));
            }
        }
        rng.shuffle(&mut faults);
        let pause = |fault| (Duration::from_millis(rng.u64(..50)), fault);
        let faults = faults.into_iter().map(pause).collect();
        Round { step, faults }
    };
    steps.into_iter().map(round).collect()
}

fn steps(rng: &mut Rng, laptops: usize) -> Vec<Step> {
    use Step::*;
    let mut a_move = || {
        let founders = (0..laptops).filter(|&it| laptop::is_founder(it) && it >= REVOCABLE);
        let moved = founders.filter(|_| rng.u8(..5) == 0).chain([REVOCABLE]);
        vec![Move(moved.collect(), rng.usize(..GROUPS.len()))]
    };
    let mut stories = vec![
        a_move(),
        a_move(),
        vec![Stage, Abort],
        vec![Stage, Pause, Promote],
        vec![Publish, Abort],
        vec![Final],
        vec![Broken],
        vec![Rotate(&["root", "release"])],
        vec![Bake, Rotate(&["online"]), Promote],
        vec![Rotate(&["tls"])],
    ];
    rng.shuffle(&mut stories);
    let backup = rng.usize(..stories.len() - 1);
    stories.insert(rng.usize(backup + 1..=stories.len()), vec![Recover]);
    stories.insert(backup, vec![Revoke(rng.usize(..REVOCABLE)), Backup]);
    stories.concat()
}

fn site_deck(rng: &mut Rng) -> Vec<Fault> {
    use site::Fault::*;
    let mut replica = || rng.usize(..2);
    let faults = [
        KillReplica(0),
        KillReplica(1),
        FreezeReplica(replica()),
        // Far enough to renew the signatures, the certificate, and to sign what has expired.
        Clock(replica(), 2),
        Clock(replica(), 45),
        Clock(replica(), -10),
        KillDatabase,
        FullDisk,
        Front(Weather::Lossy),
        Front(Weather::Down),
        Back(Weather::Lossy),
        Back(Weather::Down),
    ];
    let faults = faults.into_iter().map(Fault::Site);
    faults.chain([Fault::KillCommand; 3]).collect()
}

fn laptop_deck(rng: &mut Rng) -> Vec<laptop::Fault> {
    use laptop::Fault::*;
    // Past the timestamp, past the release, and before the certificate.
    let days = rng.choice([10, 400, -60]).unwrap();
    let faults = [Kill, Restart, Freeze, FullDisk, Clock(days), SpoilCache];
    let tampers = [
        Tamper::Overwrite,
        Tamper::Remove,
        Tamper::Loosen,
        Tamper::Link,
        Tamper::Intrude,
        Tamper::Intrude,
    ];
    let tampers = tampers.map(|how| Meddle(how, rng.choice(laptop::TARGETS).unwrap()));
    faults.into_iter().chain(tampers).collect()
}

/// From a shuffled deck, so that even a short run has every card.
fn deal<T>(hand: &mut Vec<T>, deck: fn(&mut Rng) -> Vec<T>, rng: &mut Rng) -> T {
    if hand.is_empty() {
        *hand = deck(rng);
        rng.shuffle(hand);
    }
    hand.pop().unwrap()
}
