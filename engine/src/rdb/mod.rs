//! The RDB format of Redis and Valkey: files, and the payloads of `DUMP`. It knows values, and
//! nothing of shards or locks.
//!
//! **Writing** appends to a `Vec<u8>`. A file is [`write_header`], any [`write_aux`], then
//! [`write_select`] (as often as the database changes), [`write_sizes`] (optional) and entries, and
//! last [`write_trailer`] with the [`Checksum`] of all before it. An [`EntryWriter`] writes an
//! entry a piece a call, and a [`MemberWriter`] a member a call; nothing may come between those.
//! Collections are written element by element, the one layout that every version loads.
//!
//! **Reading** has two stages, so that a load can use every core:
//!
//! 1. One [`Splitter`] reads the stream and cuts it into [`Batch`]es of whole entries, without
//!    decoding them. It steps over what ebbcache lacks and lists it in [`Batch::unsupported`].
//!    The checksum is at the end, so the file is known to be sound only once it returns `None`.
//! 2. Any thread's [`Decoder`] turns each [`RawEntry`] of a batch into an [`Entry`], checking all
//!    that the value types rely on. [`RawEntry::key`] gives the key alone, to find its shard first.
//!
//! Cost: linear in the bytes that the input expands to. No count or length is believed before the
//! bytes that it promises have been seen.

mod compact;
mod decode;
mod error;
mod format;
mod input;
mod libraries;
mod lzf;
mod payload;
mod sink;
mod split;
mod stream;
mod templates;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
#[cfg(test)]
mod tests;
mod walk;
mod write;

pub use decode::{Decoder, Entry};
pub use error::{Cause, Error, ModuleType};
pub use format::{Checksum, Version};
pub use libraries::{read_libraries_payload, write_libraries_payload};
pub use payload::{Payload, write_payload};
pub use split::{Batch, DatabaseSize, RawEntry, Splitter};
pub use write::{
    EntryView, EntryWriter, MemberWriter, Options, version_needed, write_aux, write_header,
    write_library, write_select, write_sizes, write_trailer,
};

/// What is kept with a key besides its value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attributes {
    /// In UNIX milliseconds.
    pub deadline: Option<u64>,
    pub idle_seconds: Option<u64>,
    pub frequency: Option<u8>,
}
