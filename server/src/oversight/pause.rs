//! `CLIENT PAUSE`: holds back requests, and background expiry and eviction, until a set time.
//!
//! A held request stays in its client's input. Clients are marked as postponed and are released
//! under the same lock, so none misses the end of a pause.

use std::sync::Arc;
use std::time::Duration;

use ebbcache_engine::dispatch::Engine;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use crate::client::{Client, ClientFlags, Roster};

/// For ever, in effect, yet safe to add to the clock.
const PAUSE_MAX: Duration = Duration::from_secs(100 * 365 * 86_400);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Paused {
    Writes,
    All,
}

#[derive(Clone, Copy, Default)]
struct Causes {
    /// What `CLIENT PAUSE` has paused, and until when.
    by_client: Option<(Paused, Instant)>,
    /// `FAILOVER` pauses writes, and neither time nor `CLIENT UNPAUSE` ends that.
    by_failover: bool,
    /// When `end_when_due` will next look of its own accord.
    next_look: Option<Instant>,
    has_postponed: bool,
}

impl Causes {
    fn paused(&self) -> Option<Paused> {
        self.by_client.map(|(what, _)| what).or(self.by_failover.then_some(Paused::Writes))
    }
}

pub struct Pause {
    current: Mutex<Causes>,
    begun: Notify,
    engine: Arc<Engine>,
    clients: Arc<Roster>,
}

impl Pause {
    pub(super) fn new(engine: &Arc<Engine>, clients: &Arc<Roster>) -> Self {
        let (engine, clients) = (Arc::clone(engine), Arc::clone(clients));
        Self { current: Mutex::default(), begun: Notify::new(), engine, clients }
    }

    /// Call it under `Locking::Barrier`: whatever could write has then ended, or is admitted again
    /// and held. A pause under way is only ever made stricter and longer.
    pub fn begin(&self, what: Paused, duration: Duration) {
        let until = Instant::now() + duration.min(PAUSE_MAX);
        self.change(|causes| {
            let (old_what, old_until) = causes.by_client.unwrap_or((what, until));
            causes.by_client = Some((what.max(old_what), until.max(old_until)));
            if causes.next_look.is_none_or(|look| look > until) {
                causes.next_look = Some(until);
                self.begun.notify_one();
            }
        });
    }

    /// As for `begin`.
    pub fn begin_for_failover(&self) {
        self.change(|causes| causes.by_failover = true);
    }

    pub fn end_for_failover(&self) {
        self.change(|causes| causes.by_failover = false);
    }

    pub fn end(&self) {
        self.end_if(|_| true);
    }

    fn end_if(&self, is_due: impl FnOnce(Instant) -> bool) {
        self.change(|causes| _ = causes.by_client.take_if(|(_, until)| is_due(*until)));
    }

    fn change(&self, change: impl FnOnce(&mut Causes)) {
        let mut causes = self.current.lock();
        let before = causes.paused();
        change(&mut causes);
        let after = causes.paused();
        self.engine.keyspace.rest(after.is_some());
        self.clients.set_on_all(ClientFlags::PAUSED, after.is_some());
        if after > before {
            self.engine.keyspace.admit_again();
        } else if after < before && std::mem::take(&mut causes.has_postponed) {
            self.clients.resume_postponed();
        }
    }

    /// Whether its request must wait. If so, its mailbox rings when the pause ends.
    pub(super) fn postpone(&self, client: &Client, has_effects: bool) -> bool {
        let mut current = self.current.lock();
        let waits = current.paused().is_some_and(|what| has_effects || what == Paused::All);
        current.has_postponed |= waits;
        client.set(ClientFlags::POSTPONED, waits);
        waits
    }

    fn plan_look(&self) -> Option<Instant> {
        let mut causes = self.current.lock();
        let planned = causes.next_look.filter(|&look| look > Instant::now());
        causes.next_look = causes.by_client.map(|(_, until)| until).or(planned);
        causes.next_look
    }

    /// Runs for ever, ending each pause when its time is up.
    pub async fn end_when_due(&self) {
        loop {
            match self.plan_look() {
                Some(until) => _ = timeout_at(until, self.begun.notified()).await,
                None => self.begun.notified().await,
            }
            self.end_if(|until| until <= Instant::now());
        }
    }
}
