//! What makes `XADD` idempotent: the messages that each producer has sent lately, by their names.
//!
//! A message is forgotten once its entry's ID is older than the duration. Lookups check that
//! themselves, and writes free such messages once a second.

use std::ops::RangeInclusive;

use super::id::Id;
use crate::memory::{Array, movable};
use crate::sorted::{Item, Sorted};

const SWEEP_PERIOD_MS: u64 = 1000;

/// How long a message is remembered, and how many of one producer are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    pub seconds: u32,
    pub messages: u32,
}

impl Retention {
    pub const SECONDS: RangeInclusive<u32> = 1..=86_400;
    pub const MESSAGES: RangeInclusive<u32> = 1..=10_000;

    /// Whether the message that made this entry is still remembered.
    pub fn covers(self, id: Id, now: u64) -> bool {
        id.ms.saturating_add(u64::from(self.seconds) * 1000) > now
    }
}

#[derive(Clone)]
pub struct Producers {
    retention: Retention,
    /// Whether the retention is the stream's own choice, and not the server's default.
    is_configured: bool,
    all: Sorted<Producer>,
    pub added: u64,
    pub duplicates: u64,
    swept_at: u64,
}

#[derive(Clone)]
pub struct Producer {
    pub name: Array<u8>,
    /// Oldest first.
    messages: Sorted<Message>,
    turns: Sorted<Turn>,
}

#[derive(Clone)]
pub struct Message {
    turn: u64,
    pub name: Array<u8>,
    pub id: Id,
}

#[derive(Clone)]
struct Turn {
    name: Array<u8>,
    turn: u64,
}

movable!(Producers { all } plain { retention, is_configured, added, duplicates, swept_at });
movable!(Producer { name, messages, turns });
movable!(Message { name } plain { turn, id });
movable!(Turn { name } plain { turn });

impl Producer {
    fn forget(&mut self, turn: u64) {
        if let Some(message) = self.messages.remove(&turn) {
            self.turns.remove(&message.name);
        }
    }

    fn forget_oldest_while(&mut self, is_due: impl Fn(&Self, &Message) -> bool) {
        while let Some(oldest) = self.messages.first().filter(|oldest| is_due(self, oldest)) {
            self.forget(oldest.turn);
        }
    }
}

impl Producers {
    pub fn new(retention: Retention) -> Self {
        let all = Sorted::default();
        Self { retention, is_configured: false, all, added: 0, duplicates: 0, swept_at: 0 }
    }

    pub fn retention(&self) -> Retention {
        self.retention
    }

    /// Whether there is anything that a new stream would not have.
    pub fn is_in_use(&self) -> bool {
        self.is_configured || !self.all.is_empty() || self.added > 0 || self.duplicates > 0
    }

    pub fn heap_bytes(&self) -> usize {
        self.all.heap_bytes()
    }

    /// Some may have no `messages` left.
    pub fn all(&self) -> &Sorted<Producer> {
        &self.all
    }

    /// Those that are still remembered, oldest first.
    pub fn messages<'a>(&self, of: &'a Producer, now: u64) -> impl Iterator<Item = &'a Message> {
        let retention = self.retention;
        of.messages.iter().filter(move |message| retention.covers(message.id, now))
    }

    /// The ID of the entry that a message made.
    pub fn find(&self, producer: &[u8], message: &[u8], now: u64) -> Option<Id> {
        let producer = self.all.get(producer)?;
        let id = producer.messages.get(&producer.turns.get(message)?.turn)?.id;
        self.retention.covers(id, now).then_some(id)
    }

    /// A change forgets every message. Says whether it was one.
    pub fn configure(&mut self, retention: Retention) -> bool {
        let changes = retention != self.retention;
        if changes {
            (self.retention, self.is_configured, self.all) = (retention, true, Sorted::default());
        }
        changes
    }

    pub fn record(&mut self, producer: &[u8], message: &[u8], id: Id) {
        if self.all.get(producer).is_none() {
            let (messages, turns) = Default::default();
            self.all.insert(Producer { name: producer.iter().copied().collect(), messages, turns });
        }
        self.added = self.added.saturating_add(1);
        let most = self.retention.messages as usize;
        self.all.update(producer, |producer| {
            let turn = producer.messages.last().map_or(0, |last| last.turn + 1);
            if let Some(old) =
                producer.turns.insert(Turn { name: message.iter().copied().collect(), turn })
            {
                producer.messages.remove(&old.turn);
            }
            producer.messages.insert(Message { turn, name: message.iter().copied().collect(), id });
            producer.forget_oldest_while(|producer, _| producer.messages.len() > most);
        });
    }

    /// Frees what has been forgotten, unless that was done a moment ago.
    #[inline]
    pub fn sweep(&mut self, now: u64) {
        if !self.all.is_empty() && now.abs_diff(self.swept_at) >= SWEEP_PERIOD_MS {
            self.sweep_now(now);
        }
    }

    #[cold]
    fn sweep_now(&mut self, now: u64) {
        self.swept_at = now;
        let retention = self.retention;
        let is_due = |message: &Message| !retention.covers(message.id, now);
        let due = self.all.iter().filter(|producer| producer.messages.first().is_none_or(is_due));
        for name in due.map(|producer| producer.name.to_vec()).collect::<Vec<_>>() {
            let left = self.all.update(&name, |producer| {
                producer.forget_oldest_while(|_, oldest| is_due(oldest));
                producer.messages.len()
            });
            if left == Some(0) {
                self.all.remove(&name);
            }
        }
    }

    pub fn validate(&self) {
        self.all.validate();
        for Producer { messages, turns, .. } in self.all.iter() {
            messages.validate();
            turns.validate();
            assert!(
                messages.len() == turns.len() && turns.len() <= self.retention.messages as usize
            );
            assert!(
                messages.iter().all(|it| turns.get(&it.name).map(|at| at.turn) == Some(it.turn))
            );
        }
    }
}

impl Item for Producer {
    type Key = [u8];

    fn key(&self) -> &[u8] {
        &self.name
    }

    fn heap_bytes(&self) -> usize {
        self.name.heap_bytes() + self.messages.heap_bytes() + self.turns.heap_bytes()
    }
}

impl Item for Message {
    type Key = u64;

    fn key(&self) -> &u64 {
        &self.turn
    }

    fn heap_bytes(&self) -> usize {
        self.name.heap_bytes()
    }
}

impl Item for Turn {
    type Key = [u8];

    fn key(&self) -> &[u8] {
        &self.name
    }

    fn heap_bytes(&self) -> usize {
        self.name.heap_bytes()
    }
}
