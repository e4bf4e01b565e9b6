//! Removes a stream's oldest entries, with the outcome that Redis has.

use super::chunk::Chunk;
use super::group::Group;
use super::id::Id;
use super::log::Log;
use crate::sorted::Sorted;

/// What deleting an entry has to do with the groups.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum References {
    /// It stays pending.
    #[default]
    Keep,
    /// It stops being pending.
    Delete,
    /// It is deleted only once every group has read and acknowledged it.
    Acknowledged,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Threshold {
    Length(usize),
    /// The lowest to keep.
    Id(Id),
}

#[derive(Clone, Copy, Debug)]
pub struct Trim {
    pub threshold: Threshold,
    /// Whether it may stop at the edge of a chunk.
    pub is_approximate: bool,
    /// It stops before the chunk that would take it past so many entries.
    pub limit: usize,
    pub references: References,
}

pub struct Trimmed {
    pub entries: usize,
    pub left: usize,
    /// `Keep`, unless the trim's own made a difference.
    pub references: References,
    /// Left for the caller to free, since there may be millions.
    pub garbage: Sorted<Chunk>,
}

/// Whether a group has an entry between these IDs pending.
fn any_pending(groups: &Sorted<Group>, first: Id, last: Id) -> bool {
    let has = |group: &Group| group.pending().starting_at(&first).next().map(|it| it.id <= last);
    groups.iter().any(|group| has(group) == Some(true))
}

/// The last ID that every group has read.
fn read_by_all(groups: &Sorted<Group>) -> Id {
    groups.iter().map(|group| group.last_delivered).min().unwrap_or(Id::MAX)
}

impl References {
    /// Gets the groups ready for an entry to be deleted, and says whether it may be.
    pub(super) fn let_go(self, id: Id, groups: &mut Sorted<Group>) -> bool {
        match self {
            Self::Keep => true,
            Self::Acknowledged => id <= read_by_all(groups) && !any_pending(groups, id, id),
            Self::Delete => {
                let holders = groups.iter().filter(|group| group.pending().get(&id).is_some());
                for name in holders.map(|group| group.name().to_vec()).collect::<Vec<_>>() {
                    groups.update(&name, |group| group.acknowledge(id));
                }
                true
            }
        }
    }

    /// Whether a chunk can go with no look at its entries.
    fn ignore(self, chunk: &Chunk, groups: &Sorted<Group>) -> bool {
        let is_read = || self == Self::Delete || chunk.last() <= read_by_all(groups);
        self == Self::Keep || (is_read() && !any_pending(groups, chunk.base(), chunk.last()))
    }
}

impl Trim {
    /// Whether it is through with an entry, in a stream of `len`.
    #[inline]
    fn keeps(&self, id: Id, len: usize) -> bool {
        match self.threshold {
            Threshold::Length(most) => len <= most,
            Threshold::Id(lowest) => id >= lowest,
        }
    }

    /// `None` if it stops before the chunk. Otherwise whether all of the chunk is due to go.
    #[inline]
    fn judge(&self, chunk: &Chunk, len: usize, removed: usize) -> Option<bool> {
        let (is_over, is_due) = match self.threshold {
            Threshold::Length(most) => (len <= most, len - chunk.len() >= most),
            Threshold::Id(lowest) => (false, chunk.last() < lowest),
        };
        let stops_at_edge = self.is_approximate && self.references == References::Keep;
        let stops = is_over || removed + chunk.len() > self.limit || (stops_at_edge && !is_due);
        (!stops).then_some(is_due)
    }

    #[inline]
    pub(super) fn apply(&self, log: &mut Log, groups: &mut Sorted<Group>) -> Trimmed {
        let (len, mut removed) = (log.len(), 0);
        let goes_whole = |chunk: &&Chunk| {
            let goes = self.judge(chunk, len - removed, removed) == Some(true)
                && self.references.ignore(chunk, groups);
            removed += if goes { chunk.len() } else { 0 };
            goes
        };
        let chunks = log.chunks().iter().take_while(goes_whole).count();
        let garbage = log.remove_first(chunks, removed);
        let (mut next, mut references) = (Some(Id::ZERO), References::Keep);
        while let Some(chunk) = next.and_then(|id| log.chunks().starting_at(&id).next())
            && let Some(is_due) = self.judge(chunk, log.len(), len - log.len())
        {
            let last = chunk.last();
            let goes_on = self.remove_singly(last, log, groups, &mut references) && is_due;
            if is_due {
                log.remove_if_empty(last);
            }
            next = last.next().filter(|_| goes_on);
        }
        Trimmed { entries: len - log.len(), left: log.len(), references, garbage }
    }

    /// Trims the chunk that ends with `last`. False if no later entry can go. `used` becomes the
    /// trim's references if they make a difference.
    fn remove_singly(
        &self,
        last: Id,
        log: &mut Log,
        groups: &mut Sorted<Group>,
        used: &mut References,
    ) -> bool {
        let highest =
            if self.references == References::Acknowledged { read_by_all(groups) } else { Id::MAX };
        let mut next = Some(Id::ZERO);
        while let Some(from) = next
            && let Some(chunk) = log.chunks().get(&last)
            && let Some(id) = chunk.entries().skip_to(from).next().map(|entry| entry.id)
        {
            if self.keeps(id, log.len()) || id > highest {
                return id <= highest;
            }
            if self.references != References::Keep && any_pending(groups, id, id) {
                *used = self.references;
            }
            if self.references.let_go(id, groups) {
                log.delete_in(last, id);
            }
            next = id.next();
        }
        true
    }
}
