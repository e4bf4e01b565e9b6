//! Who is subscribed to what, and the delivery of a published message.
//!
//! A publisher posts while it holds the registry's read lock. So once a subscriber has been
//! removed, all that it will ever get from that channel is already in its mailbox.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use dashmap::DashMap;
use ebbcache_protocol::glob;
use indexmap::IndexSet;
use parking_lot::RwLock;

use super::subscriptions::Topic;
use super::{Audience, with_encoder};
use crate::client::{Client, ClientFlags};

type Registry = DashMap<Box<[u8]>, Audience, ahash::RandomState>;

#[derive(Default)]
pub struct Channels {
    plain: Registry,
    shard: Registry,
    /// Every message walks all of these, which in a `DashMap` would lock each of its shards.
    patterns: RwLock<BTreeMap<Box<[u8]>, Audience>>,
    /// Subscriptions by topic, so that a publisher can skip an empty registry.
    totals: [AtomicUsize; 3],
    /// Clients with any subscription.
    pub clients: AtomicUsize,
}

impl Channels {
    fn registry(&self, topic: Topic) -> Option<&Registry> {
        match topic {
            Topic::Channel => Some(&self.plain),
            Topic::Pattern => None,
            Topic::ShardChannel => Some(&self.shard),
        }
    }

    #[inline]
    pub(super) fn has_any(&self, topic: Topic) -> bool {
        self.totals[topic as usize].load(Relaxed) > 0
    }

    fn add(&self, topic: Topic, name: &[u8], client: Arc<Client>) {
        self.totals[topic as usize].fetch_add(1, Relaxed);
        match self.registry(topic) {
            Some(registry) => registry.entry(name.into()).or_default().join(client),
            None => self.patterns.write().entry(name.into()).or_default().join(client),
        }
    }

    fn remove(&self, topic: Topic, name: &[u8], client: &Client) {
        if let Some(registry) = self.registry(topic) {
            registry.remove_if_mut(name, |_, audience| audience.leave(client));
        } else {
            let mut patterns = self.patterns.write();
            if patterns.get_mut(name).is_some_and(|audience| audience.leave(client)) {
                patterns.remove(name);
            }
        }
        self.totals[topic as usize].fetch_sub(1, Relaxed);
    }

    /// Gives the number of deliveries.
    pub fn publish(&self, channel: &[u8], message: &[u8]) -> usize {
        let direct =
            self.plain.get(channel).map_or(0, |to| send(&to, [b"message", channel, message]));
        if !self.has_any(Topic::Pattern) {
            return direct;
        }
        let patterns = self.patterns.read();
        // As in Redis, `*` does not match the channel with no name.
        let matching = patterns.iter().filter(|(pattern, _)| {
            glob::matches(pattern, channel) && pattern.is_empty() == channel.is_empty()
        });
        let sent = matching.map(|(pattern, to)| send(to, [b"pmessage", pattern, channel, message]));
        direct + sent.sum::<usize>()
    }

    pub fn publish_to_shard(&self, channel: &[u8], message: &[u8]) -> usize {
        self.shard.get(channel).map_or(0, |to| send(&to, [b"smessage", channel, message]))
    }

    /// The names that have subscribers.
    pub fn count(&self, topic: Topic) -> usize {
        self.registry(topic).map_or_else(|| self.patterns.read().len(), DashMap::len)
    }

    /// For channels of either kind.
    pub fn for_each_name(&self, topic: Topic, mut visit: impl FnMut(&[u8])) {
        self.registry(topic).into_iter().flatten().for_each(|channel| visit(channel.key()));
    }

    /// For a channel of either kind.
    pub fn subscribers(&self, topic: Topic, channel: &[u8]) -> usize {
        self.registry(topic).and_then(|it| it.get(channel)).map_or(0, |audience| audience.0.len())
    }

    /// `confirm` runs once the subscription counts, and before any message can come by it.
    pub fn subscribe(&self, client: &Client, topic: Topic, name: &[u8], confirm: impl FnOnce()) {
        let is_new = client.subscriptions.0.lock()[topic as usize].insert(name.into());
        if !client.is(ClientFlags::SUBSCRIBED) {
            client.set(ClientFlags::SUBSCRIBED, true);
            self.clients.fetch_add(1, Relaxed);
        }
        confirm();
        if is_new {
            client.holdings.add_name(name);
            self.add(topic, name, client.server.clients.share(client));
        }
    }

    pub fn unsubscribe(&self, client: &Client, topic: Topic, name: &[u8]) {
        let mut subscriptions = client.subscriptions.0.lock();
        if !subscriptions[topic as usize].swap_remove(name) {
            return;
        }
        if subscriptions.iter().all(IndexSet::is_empty) {
            *subscriptions = Default::default();
            client.set(ClientFlags::SUBSCRIBED, false);
            self.clients.fetch_sub(1, Relaxed);
        }
        drop(subscriptions);
        client.holdings.remove_name(name);
        self.remove(topic, name, client);
    }
}

#[inline]
fn send<const N: usize>(audience: &Audience, words: [&[u8]; N]) -> usize {
    with_encoder(|push| {
        push.push(N);
        words.iter().for_each(|word| push.bulk(word));
        // One that has been killed stays subscribed until its worker gets to it.
        let living = audience.0.iter().filter(|client| !client.is(ClientFlags::KILLED));
        living.fold(0, |count, client| {
            client.post(push.as_bytes());
            count + 1
        })
    })
}
