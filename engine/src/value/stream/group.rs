//! A consumer group: how far it has read, its consumers, and the entries that they have yet to
//! acknowledge.
//!
//! Invariants (see `validate`): each pending entry is in its owner's list or counted as released,
//! and is in `by_age` if there is one.

use std::num::NonZeroU32;

use super::id::Id;
use super::log::{COUNT_MAX, Log};
use crate::memory::{Array, movable};
use crate::sorted::{Item, Sorted};

/// As high as a count of deliveries goes, which is how an entry is marked as beyond help.
pub const DELIVERIES_MAX: u64 = i64::MAX as u64;
/// What one more pending entry takes, at most.
pub const PENDING_BYTES: usize = size_of::<Pending>() + size_of::<Id>() + size_of::<Age>();

/// Stands for a consumer within its group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Owner(NonZeroU32);

#[derive(Clone, Copy)]
pub struct Pending {
    pub id: Id,
    /// In UNIX milliseconds; zero once released.
    pub delivered_at: u64,
    pub deliveries: u64,
    /// `None` once `XNACK` has released it.
    pub owner: Option<Owner>,
    /// Orders those of one millisecond.
    ticket: u32,
}

/// Puts released entries first, and then those that have waited longest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Age {
    delivered_at: u64,
    is_owned: bool,
    ticket: u32,
    id: Id,
}

#[derive(Clone)]
pub struct Consumer {
    pub owner: Owner,
    pub name: Array<u8>,
    /// When it last tried to read or claim, and when it last got something.
    pub seen_at: u64,
    pub active_at: Option<u64>,
    pub pending: Sorted<Id>,
}

#[derive(Clone)]
struct Named {
    name: Array<u8>,
    owner: Owner,
}

#[derive(Clone)]
pub struct Group {
    name: Array<u8>,
    pub last_delivered: Id,
    /// How many of all the entries ever added it has passed, if that is known.
    pub entries_read: Option<u64>,
    pending: Sorted<Pending>,
    /// Kept from the first read that claims, since most groups have none.
    by_age: Option<Sorted<Age>>,
    consumers: Sorted<Consumer>,
    names: Sorted<Named>,
    released: usize,
    tickets: u32,
}

movable!(plain Pending, Age);
movable!(Consumer { name, pending } plain { owner, seen_at, active_at });
movable!(Named { name } plain { owner });
movable!(Group { name, pending, by_age, consumers, names }
    plain { last_delivered, entries_read, released, tickets });

impl Pending {
    #[inline]
    fn age(&self) -> Age {
        let Self { id, delivered_at, ticket, .. } = *self;
        Age { delivered_at, is_owned: self.owner.is_some(), ticket, id }
    }

    #[inline]
    pub fn idle_ms(&self, now: u64) -> u64 {
        now.saturating_sub(self.delivered_at)
    }

    /// A released entry is idle enough for any claim by name or by scan.
    #[inline]
    pub fn is_idle_for(&self, ms: u64, now: u64) -> bool {
        self.owner.is_none() || self.idle_ms(now) >= ms
    }

    /// The count that another delivery gives it.
    #[inline]
    pub fn next_deliveries(&self) -> u64 {
        self.deliveries.saturating_add(1).min(DELIVERIES_MAX)
    }
}

/// Reads.
impl Group {
    pub fn name(&self) -> &[u8] {
        &self.name
    }

    #[inline]
    pub fn pending(&self) -> &Sorted<Pending> {
        &self.pending
    }

    pub fn released_count(&self) -> usize {
        self.released
    }

    /// In the order of their release.
    pub fn released(&self) -> Vec<Id> {
        let released = self.pending.iter().filter(|it| it.owner.is_none()).take(self.released);
        let mut ages: Vec<_> = released.map(Pending::age).collect();
        ages.sort_unstable();
        ages.into_iter().map(|age| age.id).collect()
    }

    pub fn consumer_count(&self) -> usize {
        self.consumers.len()
    }

    /// In the order of their names.
    pub fn consumers(&self) -> impl Iterator<Item = &Consumer> {
        self.names.iter().map(|named| self.consumer(named.owner))
    }

    #[inline]
    pub fn owner_named(&self, name: &[u8]) -> Option<Owner> {
        self.names.get(name).map(|named| named.owner)
    }

    #[inline]
    pub fn consumer(&self, owner: Owner) -> &Consumer {
        self.consumers.get(&owner).expect("an owner is a consumer of the group")
    }

    /// Empty if the entry is released.
    pub fn owner_name(&self, pending: &Pending) -> &[u8] {
        pending.owner.map_or(&[], |owner| &self.consumer(owner).name)
    }

    /// A consumer's pending entries from `start` on.
    pub fn pending_of(&self, owner: Owner, start: Id) -> impl Iterator<Item = &Pending> {
        let ids = self.consumer(owner).pending.starting_at(&start);
        ids.map(|id| self.pending.get(id).expect("a consumer's entries are its group's"))
    }

    /// What `order_by_age` would allocate.
    pub fn bytes_to_order_by_age(&self) -> usize {
        if self.by_age.is_some() { 0 } else { self.pending.len() * size_of::<Age>() }
    }

    /// The pending entries that are still in the log and have waited `idle_ms`, longest first.
    /// It gives none before `order_by_age`.
    pub fn claimable<'a>(
        &'a self,
        log: &'a Log,
        idle_ms: u64,
        now: u64,
    ) -> impl Iterator<Item = Id> + 'a {
        let ages = self.by_age.iter().flat_map(Sorted::iter);
        let idle = ages.take_while(move |age| now.saturating_sub(age.delivered_at) >= idle_ms);
        idle.map(|age| age.id).filter(|&id| log.get(id).is_some())
    }

    pub fn has_claimable(&self, log: &Log, idle_ms: u64, now: u64) -> bool {
        let is_claimable = |it: &Pending| it.idle_ms(now) >= idle_ms && log.get(it.id).is_some();
        match self.by_age {
            Some(_) => self.claimable(log, idle_ms, now).next().is_some(),
            None => self.pending.iter().any(is_claimable),
        }
    }

    /// How many entries it has yet to read, if that is known.
    pub fn lag(&self, log: &Log) -> Option<i64> {
        let first = log.first_id();
        if log.added == 0 || log.is_empty() {
            return Some(0);
        }
        if self.last_delivered < first && log.max_deleted < first {
            return Some(log.len() as i64);
        }
        let counted = self.entries_read.filter(|_| !log.has_gaps_from(self.last_delivered));
        let read = counted.or_else(|| log.added_up_to(self.last_delivered))?;
        Some(log.added.wrapping_sub(read) as i64)
    }

    pub fn validate(&self) {
        self.pending.validate();
        self.consumers.validate();
        self.names.validate();
        assert_eq!(self.names.len(), self.consumers.len());
        let mut owned = 0;
        for consumer in self.consumers() {
            consumer.pending.validate();
            assert_eq!(self.owner_named(&consumer.name), Some(consumer.owner));
            let mut pending = self.pending_of(consumer.owner, Id::ZERO);
            assert!(pending.all(|it| it.owner == Some(consumer.owner)));
            owned += consumer.pending.len();
        }
        assert_eq!(self.released, self.pending.iter().filter(|it| it.owner.is_none()).count());
        assert_eq!(owned + self.released, self.pending.len());
        if let Some(by_age) = &self.by_age {
            by_age.validate();
            assert_eq!(by_age.len(), self.pending.len());
            assert!(self.pending.iter().all(|it| by_age.get(&it.age()).is_some()));
        }
    }
}

/// Writes.
impl Group {
    pub fn new(name: &[u8], last_delivered: Id, entries_read: Option<u64>) -> Self {
        Self {
            name: name.iter().copied().collect(),
            last_delivered,
            entries_read,
            pending: Sorted::default(),
            by_age: None,
            consumers: Sorted::default(),
            names: Sorted::default(),
            released: 0,
            tickets: 0,
        }
    }

    /// `None` if the name is taken.
    pub fn add_consumer(&mut self, name: &[u8], seen_at: u64) -> Option<Owner> {
        if self.owner_named(name).is_some() {
            return None;
        }
        let after_last = self.consumers.last().and_then(|last| last.owner.0.checked_add(1));
        let unused = || {
            let mut all = (1..=u32::MAX).filter_map(NonZeroU32::new).map(Owner);
            all.find(|it| self.consumers.get(it).is_none()).expect("memory holds fewer consumers")
        };
        let (owner, pending) = (after_last.map_or_else(unused, Owner), Sorted::default());
        self.names.insert(Named { name: name.iter().copied().collect(), owner });
        let name = name.iter().copied().collect();
        self.consumers.insert(Consumer { owner, name, seen_at, active_at: None, pending });
        Some(owner)
    }

    /// Finds or makes a consumer, which is seen now. Also says whether it is new.
    #[inline]
    pub fn attend(&mut self, name: &[u8], now: u64) -> (Owner, bool) {
        match self.owner_named(name) {
            Some(owner) => {
                self.consumers.update(&owner, |consumer| consumer.seen_at = now);
                (owner, false)
            }
            None => (self.add_consumer(name, now).expect("the name is free"), true),
        }
    }

    #[inline]
    pub fn set_active(&mut self, owner: Owner, at: u64) {
        self.consumers.update(&owner, |consumer| consumer.active_at = Some(at));
    }

    /// Its pending entries are forgotten. Gives their number.
    pub fn remove_consumer(&mut self, name: &[u8]) -> Option<usize> {
        let owner = self.names.remove(name)?.owner;
        let consumer = self.consumers.remove(&owner)?;
        consumer.pending.iter().for_each(|&id| _ = self.acknowledge(id));
        Some(consumer.pending.len())
    }

    /// Moves past an entry that follows `last_delivered`. `first` is the log's first ID.
    #[inline]
    pub fn advance(&mut self, id: Id, log: &Log, first: Id) {
        let is_next = self.last_delivered >= first && !log.has_gaps_from(self.last_delivered);
        match self.entries_read {
            Some(read) if is_next => self.entries_read = Some((read + 1).min(COUNT_MAX)),
            _ if log.added > 0 => self.entries_read = log.added_up_to(id),
            _ => {}
        }
        self.last_delivered = id;
    }

    /// Makes an entry pending for `owner`, whoever had it.
    #[inline]
    pub fn assign(&mut self, id: Id, owner: Owner, delivered_at: u64, deliveries: u64) {
        self.put(Pending { id, delivered_at, deliveries, owner: Some(owner), ticket: 0 });
    }

    /// Makes an entry pending for nobody.
    pub fn release(&mut self, id: Id, deliveries: u64) {
        self.put(Pending { id, delivered_at: 0, deliveries, owner: None, ticket: 0 });
    }

    #[inline]
    fn put(&mut self, new: Pending) {
        self.tickets = self.tickets.wrapping_add(1);
        let new = Pending { ticket: self.tickets, ..new };
        if let Some(old) = self.pending.insert(new) {
            self.unlist(&old);
        }
        match new.owner {
            Some(owner) => _ = self.consumers.update(&owner, |it| it.pending.insert(new.id)),
            None => self.released += 1,
        }
        if let Some(by_age) = &mut self.by_age {
            by_age.insert(new.age());
        }
    }

    /// Says whether the entry was pending.
    #[inline]
    pub fn acknowledge(&mut self, id: Id) -> bool {
        self.pending.remove(&id).inspect(|old| self.unlist(old)).is_some()
    }

    #[inline]
    fn unlist(&mut self, old: &Pending) {
        match old.owner {
            Some(owner) => _ = self.consumers.update(&owner, |it| it.pending.remove(&old.id)),
            None => self.released -= 1,
        }
        if let Some(by_age) = &mut self.by_age {
            by_age.remove(&old.age());
        }
    }

    /// Starts to keep the order that `claimable` needs.
    pub fn order_by_age(&mut self) {
        self.by_age.get_or_insert_with(|| {
            let mut ages: Vec<_> = self.pending.iter().map(Pending::age).collect();
            ages.sort_unstable();
            let mut by_age = Sorted::default();
            ages.into_iter().for_each(|age| _ = by_age.insert(age));
            by_age
        });
    }
}

impl Item for Id {
    type Key = Self;

    #[inline]
    fn key(&self) -> &Self {
        self
    }
}

impl Item for Age {
    type Key = Self;

    #[inline]
    fn key(&self) -> &Self {
        self
    }
}

impl Item for Pending {
    type Key = Id;

    #[inline]
    fn key(&self) -> &Id {
        &self.id
    }
}

impl Item for Consumer {
    type Key = Owner;

    #[inline]
    fn key(&self) -> &Owner {
        &self.owner
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        self.name.heap_bytes() + self.pending.heap_bytes()
    }

    fn unshared_bytes(&self) -> usize {
        self.name.heap_bytes() + self.pending.unshared_bytes()
    }
}

impl Item for Named {
    type Key = [u8];

    #[inline]
    fn key(&self) -> &[u8] {
        &self.name
    }

    fn heap_bytes(&self) -> usize {
        self.name.heap_bytes()
    }
}

impl Item for Group {
    type Key = [u8];

    #[inline]
    fn key(&self) -> &[u8] {
        &self.name
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        self.name.heap_bytes()
            + self.pending.heap_bytes()
            + self.by_age.as_ref().map_or(0, Sorted::heap_bytes)
            + self.consumers.heap_bytes()
            + self.names.heap_bytes()
    }

    fn unshared_bytes(&self) -> usize {
        self.name.heap_bytes()
            + self.pending.unshared_bytes()
            + self.by_age.as_ref().map_or(0, Sorted::unshared_bytes)
            + self.consumers.unshared_bytes()
            + self.names.unshared_bytes()
    }
}
