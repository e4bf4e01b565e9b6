//! A stream: a log of entries in the order of their IDs, and the groups that read it.
//!
//! It is never packed, and it stays when it is empty. A copy shares all that is not small with its
//! original (see `Sorted`), so a stream of any size takes writes while a snapshot reads it.

mod chunk;
mod entry;
mod group;
mod id;
pub mod listpack;
mod log;
mod producers;
#[cfg(test)]
mod tests;
mod trim;

use super::{Editor, Kind, Large, ValueType, View};
use crate::config::Packing;
use crate::memory::movable;
use crate::sorted::{Item, Sorted};
pub use chunk::Chunk;
pub use entry::{Column, Entry, ID_REPLY_BYTES};
pub use group::{Consumer, DELIVERIES_MAX, Group, Owner, PENDING_BYTES, Pending};
pub use id::Id;
pub use log::{COUNT_MAX, ENTRY_BYTES_MAX, Log};
pub use producers::{Producers, Retention};
pub use trim::{References, Threshold, Trim, Trimmed};

#[derive(Clone)]
pub struct Stream {
    pub log: Log,
    groups: Sorted<Group>,
    pub producers: Producers,
}

movable!(Stream { log, groups, producers });

impl Stream {
    pub fn new(packing: &Packing) -> Self {
        let (seconds, messages) = (packing.stream_idmp_seconds, packing.stream_idmp_messages);
        let producers = Producers::new(Retention { seconds, messages });
        Self { log: Log::default(), groups: Sorted::default(), producers }
    }

    /// In the order of their names.
    #[inline]
    pub fn groups(&self) -> &Sorted<Group> {
        &self.groups
    }

    #[inline]
    pub fn update_group<R>(
        &mut self,
        name: &[u8],
        edit: impl FnOnce(&mut Group, &Log) -> R,
    ) -> Option<R> {
        self.groups.update(name, |group| edit(group, &self.log))
    }

    /// False if its name is taken.
    pub fn add_group(&mut self, group: Group) -> bool {
        self.groups.get(group.name()).is_none() && self.groups.insert(group).is_none()
    }

    /// Gives it with its size, for the caller to free.
    pub fn remove_group(&mut self, name: &[u8]) -> Option<(usize, Group)> {
        self.groups.remove(name).map(|group| (group.heap_bytes(), group))
    }

    /// Says whether the entry was there, unless the groups still need it.
    pub fn delete(&mut self, id: Id, references: References) -> Option<bool> {
        references.let_go(id, &mut self.groups).then(|| self.log.delete(id))
    }

    #[inline]
    pub fn trim(&mut self, trim: &Trim) -> Trimmed {
        trim.apply(&mut self.log, &mut self.groups)
    }
}

impl Large for Stream {
    #[inline]
    fn heap_bytes(&self) -> usize {
        self.log.chunks().heap_bytes() + self.groups.heap_bytes() + self.producers.heap_bytes()
    }

    fn is_emptied(&self) -> bool {
        false
    }

    fn encoding(&self) -> &'static str {
        "stream"
    }

    fn duplicate(&self) -> Box<dyn Large> {
        Box::new(self.clone())
    }

    fn shares_with_duplicates(&self) -> bool {
        true
    }

    fn unshared_bytes(&self) -> usize {
        self.log.chunks().unshared_bytes()
            + self.groups.unshared_bytes()
            + self.producers.all().unshared_bytes()
    }

    fn validate(&self) {
        self.log.validate();
        self.groups.validate();
        self.groups.iter().for_each(Group::validate);
        self.producers.validate();
    }
}

impl ValueType for Stream {
    const KIND: Kind = Kind::Stream;
}

impl<'a> View<'a, Stream> {
    /// The key must exist.
    #[inline]
    pub fn stream(self) -> &'a Stream {
        match self {
            View::Large(stream) => stream,
            View::Packed(_) => unreachable!("a stream is never packed"),
        }
    }
}

impl Editor<'_, Stream> {
    /// Creates the stream if the key is missing. Call `mark_changed` on changing its entries.
    #[inline]
    pub fn stream(&mut self) -> &mut Stream {
        if self.large_mut().is_none() {
            self.set_large(Stream::new(self.packing));
        }
        self.large_mut().expect("it is large or was just made so")
    }
}
