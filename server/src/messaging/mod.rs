//! What the server sends unasked: published messages, keyspace notifications and invalidations.
//!
//! Each is encoded once, on the thread that causes it, and copied into its recipients' mailboxes.

mod channels;
pub mod commands;
mod notifications;
mod prefixes;
mod read_keys;
mod tracking;

use std::sync::Arc;

use ebbcache_protocol::{Reply, Resp};

use crate::client::{Client, ClientFlags};
use crate::settings::Settings;
use crate::worker::buffers;
pub use channels::{Channels, Subscriptions, Topic};
use notifications::Notifications;
pub use tracking::{Tracker, Tracking, TrackingMode};

#[derive(Default)]
pub struct Messaging {
    pub channels: Channels,
    notifications: Notifications,
    pub tracking: Tracking,
}

impl Messaging {
    pub fn new(settings: &Settings) -> Self {
        let messaging = Self::default();
        messaging.configure(settings);
        messaging
    }

    pub fn configure(&self, settings: &Settings) {
        self.notifications.configure(settings);
        self.tracking.read_keys.configure(settings);
    }
}

impl Client {
    fn shared(&self) -> Arc<Self> {
        // Not `Server::client`: another thread may have killed it since its command began.
        let listed = self.server.clients.get(&self.id);
        Arc::clone(&listed.expect("a client is listed until its connection has ended"))
    }

    /// Ends its subscriptions and its tracking.
    pub fn stop_listening(&self) {
        if self.is(ClientFlags::SUBSCRIBED) {
            for topic in Topic::ALL {
                self.subscribed_to(topic).iter().for_each(|name| self.unsubscribe(topic, name));
            }
        }
        self.stop_tracking();
    }
}

/// Lends out an empty RESP3 buffer, for a push that is then posted.
#[inline]
pub fn with_encoder<R>(work: impl FnOnce(&mut Reply) -> R) -> R {
    let mut encoder = Reply::new(Resp::V3);
    *encoder.buffer_mut() = buffers::take();
    let result = work(&mut encoder);
    buffers::give_back(std::mem::take(encoder.buffer_mut()));
    result
}

/// The clients of one channel or prefix, in order of id.
#[derive(Default)]
struct Audience(Vec<Arc<Client>>);

impl Audience {
    fn position(&self, client: &Client) -> Result<usize, usize> {
        self.0.binary_search_by_key(&client.id, |member| member.id)
    }

    fn join(&mut self, client: Arc<Client>) {
        if let Err(at) = self.position(&client) {
            self.0.insert(at, client);
        }
    }

    /// Whether nobody is left.
    fn leave(&mut self, client: &Client) -> bool {
        if let Ok(at) = self.position(client) {
            self.0.remove(at);
        }
        self.0.is_empty()
    }
}
