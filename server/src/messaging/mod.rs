//! What the server sends unasked: published messages, keyspace notifications and invalidations.
//!
//! Each is encoded once, on the thread that causes it, and copied into its recipients' mailboxes.

mod channels;
pub mod commands;
mod invalidation;
mod notifications;
mod prefix_map;
mod prefixes;
mod read_keys;
mod subscriptions;
mod tracker;
mod tracking;

use std::sync::Arc;

use ebbcache_protocol::{Reply, Resp};

use crate::client::{Client, ClientFlags, Roster};
use crate::settings::Settings;
use crate::worker::buffers;
pub use channels::Channels;
pub use invalidation::tracking_redirect;
use notifications::Notifications;
pub use subscriptions::{Subscriptions, Topic};
pub use tracker::{Tracker, TrackingMode};
pub use tracking::Tracking;

/// Sentinels find each other on this channel, on every server that they watch.
pub const SENTINEL_HELLO: &[u8] = b"__sentinel__:hello";

pub struct Messaging {
    pub channels: Channels,
    notifications: Notifications,
    pub tracking: Tracking,
}

impl Messaging {
    pub fn new(settings: &Settings, clients: &Arc<Roster>) -> Self {
        let messaging = Self {
            channels: Channels::default(),
            notifications: Notifications::default(),
            tracking: Tracking::new(clients),
        };
        messaging.configure(settings);
        messaging
    }

    pub fn configure(&self, settings: &Settings) {
        self.notifications.configure(settings);
        self.tracking.read_keys.configure(settings);
    }

    /// Ends a client's subscriptions and its tracking.
    pub fn forget(&self, client: &Client) {
        if client.is(ClientFlags::SUBSCRIBED) {
            for topic in Topic::ALL {
                for name in client.subscriptions.names(topic) {
                    self.channels.unsubscribe(client, topic, &name);
                }
            }
        }
        self.tracking.stop(client);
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
