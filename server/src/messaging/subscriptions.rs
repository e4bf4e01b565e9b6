//! What one client is subscribed to.

use indexmap::IndexSet;
use parking_lot::Mutex;

/// What a subscription names.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Topic {
    Channel,
    Pattern,
    ShardChannel,
}

impl Topic {
    pub const ALL: [Self; 3] = [Self::Channel, Self::Pattern, Self::ShardChannel];
}

/// One client's own, by topic.
#[derive(Default)]
pub struct Subscriptions(pub(super) Mutex<[Names; 3]>);

type Names = IndexSet<Box<[u8]>, ahash::RandomState>;

impl Subscriptions {
    pub fn names(&self, topic: Topic) -> Vec<Box<[u8]>> {
        self.0.lock()[topic as usize].iter().cloned().collect()
    }

    pub fn count(&self, topic: Topic) -> usize {
        self.0.lock()[topic as usize].len()
    }
}
