//! How the stream commands reach a stream and its groups.
//!
//! Only a change to the entries is a write to the key. As in Redis, any other change spoils no
//! `WATCH` and invalidates no client's cache, so its handler reports it with `note_quiet_change`.

use super::arguments::no_key_or_group;
use crate::command::prelude::*;
use crate::value::View;
use crate::value::stream::{Group, Log, PENDING_BYTES, Stream};

pub const DELETED: Event = Event::stream("xdel");
pub const CONSUMER_CREATED: Event = Event::stream("xgroup-createconsumer");
/// A group may have this many pending entries and consumers however full memory is, so that a
/// queue can always be drained.
const ALWAYS_GRANTED: usize = 1000;
/// What a consumer takes beside its name.
const CONSUMER_BYTES: usize = 256;

#[inline]
pub fn find<'c>(cx: &'c mut Context, key: &[u8], lookup: Lookup) -> Result<Option<&'c Stream>> {
    Ok(cx.get_with::<Stream>(key, lookup)?.map(View::<Stream>::stream))
}

#[inline]
pub fn find_group<'c>(
    cx: &'c mut Context,
    key: &[u8],
    name: &[u8],
    lookup: Lookup,
) -> Result<Option<&'c Group>> {
    Ok(find(cx, key, lookup)?.and_then(|stream| stream.groups().get(name)))
}

pub fn require_group<'c>(
    cx: &'c mut Context,
    key: &[u8],
    name: &[u8],
    lookup: Lookup,
) -> Result<&'c Group> {
    find_group(cx, key, name, lookup)?.ok_or_else(|| no_key_or_group(key, name, ""))
}

/// Changes anything but the entries of a stream that this command has found.
#[inline]
pub fn edit<R>(cx: &mut Context, key: &[u8], edit: impl FnOnce(&mut Stream) -> R) -> R {
    let edited = cx.update::<Stream, _>(key, DELETED, |editor| Ok(edit(editor.stream())));
    edited.ok().flatten().expect("the stream was found")
}

/// Changes a group that this command has found.
#[inline]
pub fn edit_group<R>(
    cx: &mut Context,
    key: &[u8],
    name: &[u8],
    change: impl FnOnce(&mut Group, &Log) -> R,
) -> R {
    edit(cx, key, |stream| stream.update_group(name, change)).expect("the group was found")
}

/// Stops measuring a reply that no allowance would cover. A short request can name one long stream
/// or entry countless times.
pub fn refuse_if_hopeless(cx: &Context, reply_bytes: usize) -> Result {
    let is_hopeless = reply_bytes > cx.longest_useful_reply();
    if is_hopeless { Err(CommandError::LongReply(reply_bytes)) } else { Ok(()) }
}

/// What a command that is allowed when memory is full is about to add to a group.
pub struct Growth {
    entries: usize,
    other_bytes: usize,
    present: usize,
}

impl Growth {
    #[inline]
    pub fn of(group: &Group, consumer: Option<&[u8]>, entries: usize) -> Self {
        let new = consumer.filter(|name| group.owner_named(name).is_none());
        let other_bytes = new.map_or(0, |name| 2 * name.len() + CONSUMER_BYTES);
        Self { entries, other_bytes, present: group.pending().len() + group.consumer_count() }
    }

    pub fn and_bytes(self, bytes: usize) -> Self {
        Self { other_bytes: self.other_bytes + bytes, ..self }
    }

    /// Makes room, and gives the most entries that may become pending.
    #[inline]
    pub fn reserve(self, cx: &mut Context) -> Result<usize> {
        let bytes = self.entries * PENDING_BYTES + self.other_bytes;
        let reserved = if bytes == 0 { Ok(()) } else { cx.reserve_at_once(bytes) };
        match reserved {
            Ok(()) => Ok(usize::MAX),
            Err(_) if self.present < ALWAYS_GRANTED => Ok(ALWAYS_GRANTED - self.present),
            Err(error) => Err(error),
        }
    }

    /// As `reserve`, for a command that cannot do part of its work.
    pub fn reserve_all(self, cx: &mut Context) -> Result {
        let entries = self.entries;
        if self.reserve(cx)? >= entries { Ok(()) } else { Err(CommandError::OUT_OF_MEMORY) }
    }
}
