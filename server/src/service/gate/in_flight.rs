//! Limits the requests that one credential has in flight, from their headers to the reply's last byte.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use axum::body::{Body, HttpBody};
use axum::response::Response;
use bytes::Bytes;
use hyper::body::{Frame, SizeHint};
use tokio::sync::oneshot;

/// A request can be evicted once it is this old. It equals the `Retry-After` of a refusal.
const MIN_EVICTION_AGE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub struct Limit {
    pub request_count: u32,
    /// Whether a new request at the limit ends the oldest. A laptop that changes networks leaves
    /// connections that look alive until they time out, and they must not lock it out.
    pub evicts_oldest: bool,
}

#[derive(Default)]
pub struct InFlight {
    /// By a keyed hash of the credential, which keeps a waiting device's entry small.
    entries: Mutex<HashMap<u64, Entry>>,
    hasher: RandomState,
}

#[derive(Default)]
struct Entry {
    request_count: u32,
    /// Oldest first. Dropping a sender evicts its request. A credential's only request is not here,
    /// so a waiting device allocates nothing.
    evictable: Vec<(Instant, oneshot::Sender<()>)>,
}

/// One request in flight, until it is dropped.
pub struct Permit {
    in_flight: Arc<InFlight>,
    key: u64,
    eviction: Option<oneshot::Receiver<()>>,
}

struct PermittedBody {
    body: Body,
    _permit: Permit,
}

impl InFlight {
    /// `None` if `credential` is at its limit.
    pub fn acquire_permit(self: &Arc<Self>, credential: impl Hash, limit: Limit) -> Option<Permit> {
        let key = self.hasher.hash_one(credential);
        let mut entries = self.lock_entries();
        let entry = entries.entry(key).or_default();
        if entry.request_count >= limit.request_count {
            entry.evictable.retain(|(_, sender)| !sender.is_closed());
            let (started, _) = entry.evictable.first()?;
            if started.elapsed() < MIN_EVICTION_AGE {
                return None;
            }
            entry.evictable.remove(0);
        }
        let eviction = (limit.evicts_oldest && entry.request_count > 0).then(|| {
            let (sender, receiver) = oneshot::channel();
            entry.evictable.push((Instant::now(), sender));
            receiver
        });
        entry.request_count += 1;
        Some(Permit {
            in_flight: self.clone(),
            key,
            eviction,
        })
    }

    fn lock_entries(&self) -> MutexGuard<'_, HashMap<u64, Entry>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Permit {
    /// Ready once a newer request has evicted this one.
    pub fn poll_eviction(&mut self, context: &mut Context<'_>) -> Poll<()> {
        let receiver = self.eviction.as_mut();
        receiver.map_or(Poll::Pending, |it| Pin::new(it).poll(context).map(drop))
    }

    /// Keeps the permit until the body of `response` has been sent.
    pub fn attach_to(mut self, response: Response) -> Response {
        // Nothing polls a body that its peer does not read, so an eviction would not end it.
        self.eviction = None;
        if response.body().is_end_stream() {
            return response;
        }
        response.map(|body| {
            Body::new(PermittedBody {
                body,
                _permit: self,
            })
        })
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.eviction = None;
        let mut entries = self.in_flight.lock_entries();
        if let Some(entry) = entries.get_mut(&self.key) {
            entry.request_count -= 1;
            entry.evictable.retain(|(_, sender)| !sender.is_closed());
            if entry.request_count == 0 {
                entries.remove(&self.key);
            }
        }
    }
}

impl HttpBody for PermittedBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_credential_has_its_own_limit_and_a_dropped_permit_leaves_no_entry() {
        let in_flight = Arc::new(InFlight::default());
        let limit = Limit {
            request_count: 2,
            evicts_oldest: false,
        };
        let acquire = |credential: &str| in_flight.acquire_permit(credential, limit);
        let mut permits = Vec::from_iter(["a", "a", "b"].map(|it| acquire(it).unwrap()));
        assert!(acquire("a").is_none() && acquire("b").is_some());
        permits.remove(0);
        assert!(acquire("a").is_some());
        drop(permits);
        assert!(in_flight.lock_entries().is_empty());
    }

    #[test]
    fn a_reply_that_is_being_sent_is_not_evicted_to_admit_another() {
        let in_flight = Arc::new(InFlight::default());
        let limit = Limit {
            request_count: 2,
            evicts_oldest: true,
        };
        let acquire = || in_flight.acquire_permit("device", limit);
        let permits = [acquire(), acquire()].map(Option::unwrap);
        for entry in in_flight.lock_entries().values_mut() {
            entry.evictable[0].0 -= MIN_EVICTION_AGE;
        }
        let responses = permits.map(|it| it.attach_to(Response::new("unread".into())));
        assert!(acquire().is_none());
        drop(responses);
        assert!(acquire().is_some());
    }
}
