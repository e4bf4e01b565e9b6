//! Builds a stream from any revision, checking all that the type relies on.

use smallvec::SmallVec;

use super::flag;
use crate::config::Packing;
use crate::rdb::compact::Elements;
use crate::rdb::error::{Cause, Result};
use crate::rdb::format::Container;
use crate::rdb::input::{Input, Strings};
use crate::value::element::Element;
use crate::value::stream::{
    COUNT_MAX, Chunk, Column, DELIVERIES_MAX, Group, Id, Log, Owner, Producers, Retention, Stream,
};

/// The values of an entry with up to this many fields are read once, into a list.
const LISTED_FIELDS_MAX: i64 = 256;

const BAD_NODE: Cause = Cause::Corrupt("a node of a stream is malformed");
const OUT_OF_ORDER: Cause = Cause::Corrupt("the IDs of a stream are out of order");
const BAD_OWNER: Cause = Cause::Corrupt("a pending entry does not have exactly one owner");
const NAME_TAKEN: Cause = Cause::Corrupt("a group or consumer occurs twice");

pub struct StreamReader<'a, 'i> {
    pub input: &'a mut &'i [u8],
    pub strings: &'a mut Strings,
    /// For a message's name, while `strings` holds its producer's.
    pub second: &'a mut Strings,
    pub revision: u8,
}

/// A pending entry, until its owner has been read.
struct Unassigned {
    id: Id,
    delivered_at: u64,
    deliveries: u64,
    is_taken: bool,
    owner: Option<Owner>,
}

fn id_of_lengths(input: &mut &[u8]) -> Result<Id> {
    Ok(Id { ms: input.length()?, sequence: input.length()? })
}

fn id_of_bytes(input: &mut &[u8]) -> Result<Id> {
    Ok(u128::from_be_bytes(input.array()?).into())
}

/// `None` if it is negative.
fn time(input: &mut &[u8]) -> Result<Option<u64>> {
    Ok(i64::from_le_bytes(input.array()?).try_into().ok())
}

#[inline(always)]
fn integer(elements: &mut Elements) -> Result<i64> {
    match elements.required()?.to_store() {
        Element::Integer(value) => Ok(value),
        Element::Bytes(_) => Err(BAD_NODE),
    }
}

/// One column of some rows of a node. It reads them anew each time, since a list of very many would
/// take eight times the node's memory, which nobody has made room for.
#[derive(Clone)]
struct NodeColumn<'a> {
    elements: Elements<'a>,
    rows: usize,
    width: usize,
    at: usize,
}

impl<'a> NodeColumn<'a> {
    /// Checks the rows that come next and steps over them. Gives their first column.
    #[inline(always)]
    fn take(elements: &mut Elements<'a>, rows: i64, width: usize) -> Result<Self> {
        let rows = rows.try_into().or(Err(BAD_NODE))?;
        let column = Self { elements: elements.clone(), rows, width, at: 0 };
        for _ in 0..rows.saturating_mul(width) {
            elements.required()?;
        }
        Ok(column)
    }
}

impl<'a> Iterator for NodeColumn<'a> {
    type Item = Element<'a>;

    #[inline]
    fn next(&mut self) -> Option<Element<'a>> {
        self.rows = self.rows.checked_sub(1)?;
        let mut found = None;
        for at in 0..self.width {
            let element = self.elements.required().expect("the rows were checked");
            found = found.or((at == self.at).then_some(element));
        }
        found.map(Element::to_store)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.rows, Some(self.rows))
    }
}

impl ExactSizeIterator for NodeColumn<'_> {}

/// The chunk that the entries of a node go to.
struct NodeChunk<'a> {
    /// Made for the first entry that is not deleted.
    chunk: Option<Chunk>,
    names: NodeColumn<'a>,
    bytes: usize,
    last_id: Id,
}

impl<'a> NodeChunk<'a> {
    /// `names` is `None` if they are the node's.
    #[inline]
    fn push<C: Column<'a>>(&mut self, id: Id, names: Option<C>, values: C) -> Result {
        if id <= std::mem::replace(&mut self.last_id, id) {
            return Err(OUT_OF_ORDER);
        }
        let blanks = std::iter::repeat_n(Element::Bytes(&[]), self.names.len());
        let chunk = self.chunk.get_or_insert_with(|| match names {
            Some(_) => Chunk::new(id, self.names.clone(), blanks, self.bytes),
            None => Chunk::new(id, self.names.clone(), values.clone(), self.bytes),
        });
        chunk.push(id, names, values);
        Ok(())
    }
}

/// Adds the entries of a node, but for the deleted ones, as one chunk.
fn read_node(base: Id, listpack: &[u8], log: &mut Log) -> Result {
    let elements = &mut Elements::new(Container::Listpack, listpack)?;
    let (live, deleted, fields) = (integer(elements)?, integer(elements)?, integer(elements)?);
    let names = NodeColumn::take(elements, fields, 1)?;
    integer(elements)?;
    let mut node = NodeChunk { chunk: None, names, bytes: listpack.len(), last_id: log.last_id() };
    let mut listed = SmallVec::<[_; 16]>::new();
    listed.extend((0..fields.min(LISTED_FIELDS_MAX)).map(|_| Element::Integer(0)));
    let listed = &mut listed[..];
    for _ in 0..live.saturating_add(deleted) {
        let flags = integer(elements)?;
        let ms = base.ms.wrapping_add_signed(integer(elements)?);
        let id = Id { ms, sequence: base.sequence.wrapping_add_signed(integer(elements)?) };
        let (has_node_names, is_live) = (flags & flag::NODE_NAMES != 0, flags & flag::DELETED == 0);
        if has_node_names && is_live && fields <= LISTED_FIELDS_MAX {
            for value in &mut *listed {
                *value = elements.required()?.to_store();
            }
            node.push(id, None, listed.iter().copied())?;
        } else {
            let (names, values) = if has_node_names {
                (None, NodeColumn::take(elements, fields, 1)?)
            } else {
                let fields = integer(elements)?;
                let names = NodeColumn::take(elements, fields, 2)?;
                (Some(names.clone()), NodeColumn { at: 1, ..names })
            };
            if is_live {
                node.push(id, names, values)?;
            }
        }
        integer(elements)?;
    }
    if elements.next()?.is_some() || node.chunk.as_ref().map_or(0, Chunk::len) as i64 != live {
        return Err(BAD_NODE);
    }
    node.chunk.into_iter().for_each(|chunk| log.append_chunk(chunk));
    Ok(())
}

impl StreamReader<'_, '_> {
    /// Drops the messages that were forgotten by `now`.
    pub fn read(mut self, packing: &Packing, now: u64) -> Result<Stream> {
        let mut stream = Stream::new(packing);
        self.log(&mut stream.log)?;
        for _ in 0..self.input.length()? {
            let group = self.group(&stream.log)?;
            stream.add_group(group).then_some(()).ok_or(NAME_TAKEN)?;
        }
        if self.revision >= 4 {
            self.producers(&mut stream.producers, now)?;
        }
        Ok(stream)
    }

    fn log(&mut self, log: &mut Log) -> Result {
        for _ in 0..self.input.length()? {
            let base = self.strings.text(self.input)?.try_into().or(Err(BAD_NODE))?;
            read_node(u128::from_be_bytes(base).into(), self.strings.text(self.input)?, log)?;
        }
        let (len, last_id) = (self.input.length()?, id_of_lengths(self.input)?);
        if len != log.len() as u64 {
            return Err(Cause::Corrupt("the length of a stream is wrong"));
        }
        if last_id < log.last_id() {
            return Err(OUT_OF_ORDER);
        }
        log.set_last_id(last_id);
        log.added = len;
        if self.revision >= 2 {
            // The first ID follows from the entries.
            id_of_lengths(self.input)?;
            log.max_deleted = id_of_lengths(self.input)?;
            log.added = self.input.length()?.min(COUNT_MAX);
        }
        Ok(())
    }

    fn group(&mut self, log: &Log) -> Result<Group> {
        let (name, last_delivered) = (self.strings.text(self.input)?, id_of_lengths(self.input)?);
        let entries_read = match self.revision {
            1 => log.added_up_to(last_delivered),
            _ => Some(self.input.length()?).filter(|&read| read <= COUNT_MAX),
        };
        let mut group = Group::new(name, last_delivered, entries_read);
        let mut pending = self.pending()?;
        for _ in 0..self.input.length()? {
            let (name, seen_at) = (self.strings.text(self.input)?, time(self.input)?.unwrap_or(0));
            let owner = group.add_consumer(name, seen_at).ok_or(NAME_TAKEN)?;
            let active_at = if self.revision >= 3 { time(self.input)? } else { Some(seen_at) };
            active_at.into_iter().for_each(|at| group.set_active(owner, at));
            self.take_each(&mut pending, |entry| entry.owner = Some(owner))?;
        }
        for entry in &pending {
            if let Some(owner) = entry.owner {
                group.assign(entry.id, owner, entry.delivered_at, entry.deliveries);
            }
        }
        if self.revision >= 5 {
            self.take_each(&mut pending, |entry| group.release(entry.id, entry.deliveries))?;
        }
        if group.pending().len() == pending.len() { Ok(group) } else { Err(BAD_OWNER) }
    }

    fn pending(&mut self) -> Result<Vec<Unassigned>> {
        let read = |input: &mut &[u8]| {
            let (id, delivered_at) = (id_of_bytes(input)?, time(input)?.unwrap_or(0));
            let deliveries = input.length()?.min(DELIVERIES_MAX);
            Ok(Unassigned { id, delivered_at, deliveries, is_taken: false, owner: None })
        };
        let pending = (0..self.input.length()?).map(|_| read(self.input));
        let pending = pending.collect::<Result<Vec<_>>>()?;
        if pending.is_sorted_by(|a, b| a.id < b.id) { Ok(pending) } else { Err(OUT_OF_ORDER) }
    }

    /// Reads a list of IDs, each of a pending entry that no list has named before.
    fn take_each(
        &mut self,
        pending: &mut [Unassigned],
        mut take: impl FnMut(&mut Unassigned),
    ) -> Result {
        (0..self.input.length()?).try_for_each(|_| {
            let id = id_of_bytes(self.input)?;
            let at = pending.binary_search_by_key(&id, |entry| entry.id).or(Err(BAD_OWNER))?;
            if std::mem::replace(&mut pending[at].is_taken, true) {
                return Err(BAD_OWNER);
            }
            take(&mut pending[at]);
            Ok(())
        })
    }

    fn producers(&mut self, producers: &mut Producers, now: u64) -> Result {
        let [seconds, messages] = [Retention::SECONDS, Retention::MESSAGES].map(|range| {
            let limit = u32::try_from(self.input.length()?).ok().filter(|it| range.contains(it));
            limit.ok_or(Cause::Corrupt("a limit on a stream's producers is out of range"))
        });
        let retention = Retention { seconds: seconds?, messages: messages? };
        producers.configure(retention);
        for _ in 0..self.input.length()? {
            let producer = self.strings.text(self.input)?;
            for _ in 0..self.input.length()? {
                let (message, id) = (self.second.text(self.input)?, id_of_lengths(self.input)?);
                if retention.covers(id, now) {
                    producers.record(producer, message, id);
                }
            }
        }
        (producers.added, producers.duplicates) = (self.input.length()?, self.input.length()?);
        Ok(())
    }
}
