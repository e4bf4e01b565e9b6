//! The published messages that have yet to reach one other node.
//!
//! A publisher never waits. Nodes share each message's bytes, so however many of them are slow, the
//! messages take about as much memory as one outbox may hold.

use std::collections::VecDeque;
use std::sync::Arc;

use ebbcache_engine::keyspace::Held;

/// A batch takes no further message once it has this much.
const BATCH_BYTES: usize = 256 << 10;
/// What a message takes besides its words.
pub const MESSAGE_BYTES: usize = 128;

pub struct Message {
    pub channel: Box<[u8]>,
    pub text: Box<[u8]>,
    pub held: Held,
}

#[derive(Default)]
pub struct Outbox {
    messages: VecDeque<Arc<Message>>,
    bytes: usize,
    is_closed: bool,
    /// Messages that it has had no room for.
    overflow: usize,
}

impl Outbox {
    /// False if the message is dropped. One that is too large on its own is not.
    pub fn push(&mut self, message: &Arc<Message>, bytes_max: usize) -> bool {
        let has_room = !self.is_closed && self.bytes < bytes_max;
        if has_room {
            self.bytes += message.held.bytes();
            self.messages.push_back(Arc::clone(message));
        }
        self.overflow += usize::from(!has_room && !self.is_closed);
        has_room
    }

    pub fn take_batch(&mut self) -> Vec<Arc<Message>> {
        let (mut batch, before) = (Vec::new(), self.bytes);
        while before - self.bytes < BATCH_BYTES
            && let Some(message) = self.messages.pop_front()
        {
            self.bytes -= message.held.bytes();
            batch.push(message);
        }
        self.messages.shrink_to(4 * self.messages.len().max(16));
        batch
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Once it has been worked off, gives the number of messages that it had no room for.
    pub fn open(&mut self) -> usize {
        self.is_closed = false;
        if self.messages.is_empty() { std::mem::take(&mut self.overflow) } else { 0 }
    }

    /// For a node that has no subscribers to lose them. Gives the number of messages dropped.
    pub fn close(&mut self) -> usize {
        std::mem::replace(self, Self { is_closed: true, ..Self::default() }).messages.len()
    }
}
