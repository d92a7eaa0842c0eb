//! Counts the different unknown credentials that each address presents, and logs each once.
//!
//! Repeats do not count: they guess nothing, and they are what a fleet does with a token that is gone.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv6Addr};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use policyseal_shared::{Digest, wire};

const WINDOW: Duration = Duration::from_secs(600);
/// Of tokens, invitations and users' credentials.
const LIMIT: usize = 30;
/// A restored server may have forgotten a whole office of devices.
const LIMIT_FOR_DEVICES: usize = 10_000;
/// With this many in memory, every address is past the limit.
const MOST_KEPT: usize = 100_000;
/// In one window, from all addresses together. Each address has at most [`LIMIT`] of these lines.
const MAX_LOGGED: usize = 1_000;

/// An address, and which of its two counts a request belongs to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Origin {
    network: IpAddr,
    is_device: bool,
}

pub struct Strangers {
    window: Mutex<Window>,
    /// Spares every request the lock, for as long as there is none.
    are_any: AtomicBool,
}

struct Window {
    began: Instant,
    refused: HashMap<Origin, HashSet<Digest>>,
    kept: usize,
    logged_count: usize,
}

impl Origin {
    pub fn of(peer: IpAddr, path: &str) -> Self {
        let network = match peer.to_canonical() {
            // One machine usually has a whole /64.
            IpAddr::V6(address) => Ipv6Addr::from_bits((address.to_bits() >> 64) << 64).into(),
            address => address,
        };
        let is_device = [wire::UPDATE, wire::REPORT].contains(&path);
        Self { network, is_device }
    }
}

impl Strangers {
    pub fn new() -> Self {
        Self {
            window: Mutex::new(Window::new()),
            are_any: AtomicBool::new(false),
        }
    }

    pub fn is_past_limit(&self, origin: Origin) -> bool {
        self.are_any.load(Ordering::Relaxed) && self.window().is_full(origin)
    }

    /// Whether `credential` was unknown when it came from `origin` earlier in this window.
    pub fn has_refused(&self, origin: Origin, credential: &Digest) -> bool {
        let window = self.window();
        let refused = window.refused.get(&origin);
        refused.is_some_and(|it| it.contains(credential))
    }

    pub fn note(&self, origin: Origin, credential: Digest) {
        let mut window = self.window();
        if window.is_full(origin) {
            return;
        }
        let refused = window.refused.entry(origin).or_default();
        if !refused.insert(credential) {
            return;
        }
        if refused.len() <= LIMIT && window.logged_count < MAX_LOGGED {
            window.logged_count += 1;
            // For a token, this part of the hash is its id.
            let (peer, id) = (origin.network, format!("{credential:.12}"));
            tracing::warn!(%peer, id, is_device = origin.is_device, "refused an unknown credential");
        }
        window.kept += 1;
        self.are_any.store(true, Ordering::Relaxed);
        if window.is_full(origin) {
            tracing::warn!(peer = %origin.network, "too many unknown credentials from one address");
        }
    }

    fn window(&self) -> MutexGuard<'_, Window> {
        let mut window = self.window.lock().unwrap_or_else(PoisonError::into_inner);
        if window.began.elapsed() >= WINDOW {
            *window = Window::new();
            self.are_any.store(false, Ordering::Relaxed);
        }
        window
    }
}

impl Window {
    fn new() -> Self {
        Self {
            began: Instant::now(),
            refused: HashMap::new(),
            kept: 0,
            logged_count: 0,
        }
    }

    fn is_full(&self, origin: Origin) -> bool {
        let limit = match origin.is_device {
            true => LIMIT_FOR_DEVICES,
            false => LIMIT,
        };
        let is_at_limit = |refused: &HashSet<_>| refused.len() >= limit;
        self.kept >= MOST_KEPT || self.refused.get(&origin).is_some_and(is_at_limit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn origin(address: &str) -> Origin {
        Origin::of(address.parse().unwrap(), "/v1/users")
    }

    #[test]
    fn an_address_is_one_however_it_is_written_and_the_count_starts_again() {
        let strangers = Strangers::new();
        for guess in 0..LIMIT {
            let credential = Digest::of(guess.to_string());
            strangers.note(origin(&format!("2001:db8::{guess}")), credential);
            strangers.note(origin("::ffff:192.0.2.1"), credential);
        }
        let is_past = |address| strangers.is_past_limit(origin(address));
        assert!(is_past("2001:db8::ffff") && is_past("192.0.2.1"));
        assert!(!is_past("2001:db8:0:1::1") && !is_past("::ffff:192.0.2.2"));
        if let Some(earlier) = Instant::now().checked_sub(WINDOW) {
            strangers.window().began = earlier;
            assert!(!is_past("192.0.2.1"));
        }
    }
}
