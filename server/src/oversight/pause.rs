//! `CLIENT PAUSE`: holds back requests, and background expiry and eviction, until a set time.
//!
//! A held request stays in its client's input. Clients are marked as postponed and are released
//! under the same lock, so none misses the end of a pause.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use crate::client::{Client, ClientFlags};
use crate::server::Server;

/// For ever, in effect, yet safe to add to the clock.
const PAUSE_MAX: Duration = Duration::from_secs(100 * 365 * 86_400);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Paused {
    Writes,
    All,
}

#[derive(Default)]
pub struct Pause {
    /// What is paused, and until when.
    current: Mutex<Option<(Paused, Instant)>>,
    begun: Notify,
}

impl Server {
    /// A pause under way is only ever made stricter and longer.
    pub fn pause(&self, what: Paused, duration: Duration) {
        let until = Instant::now() + duration.min(PAUSE_MAX);
        let mut current = self.oversight.pause.current.lock();
        let (old_what, old_until) = current.unwrap_or((what, until));
        *current = Some((what.max(old_what), until.max(old_until)));
        self.set_on_all_clients(ClientFlags::PAUSED, true);
        self.oversight.pause.begun.notify_one();
    }

    pub fn unpause(&self) {
        self.unpause_if(|_| true);
    }

    pub fn is_paused(&self) -> bool {
        self.oversight.pause.current.lock().is_some()
    }

    fn unpause_if(&self, is_due: impl FnOnce(Instant) -> bool) {
        let mut current = self.oversight.pause.current.lock();
        if current.take_if(|(_, until)| is_due(*until)).is_some() {
            self.set_on_all_clients(ClientFlags::PAUSED, false);
            for client in self.clients_where(|client| client.is(ClientFlags::POSTPONED)) {
                client.set(ClientFlags::POSTPONED, false);
                client.mailbox.ring();
            }
        }
    }
}

impl Client {
    /// Whether its request must wait. If so, its mailbox rings when the pause ends.
    pub(super) fn postpone(&self, has_effects: bool) -> bool {
        let current = self.server.oversight.pause.current.lock();
        let waits = current.is_some_and(|(what, _)| has_effects || what == Paused::All);
        self.set(ClientFlags::POSTPONED, waits);
        waits
    }
}

/// Runs for ever, ending each pause when its time is up.
pub async fn end_pauses(server: &Server) {
    let pause = &server.oversight.pause;
    loop {
        let current = *pause.current.lock();
        match current {
            Some((_, until)) => _ = timeout_at(until, pause.begun.notified()).await,
            None => pause.begun.notified().await,
        }
        server.unpause_if(|until| until <= Instant::now());
    }
}
