//! The value types. Each is packed inside its key's record while small, and owned outside it,
//! in an indexed form, once large.
//!
//! A type is named by its large form `T`. Its reads are methods of `View<T>` and its writes are
//! methods of `Editor<T>`, so commands never see which encoding they are working on.
//!
//! | Type | Packed in the record, up to 32 KiB | Large |
//! |---|---|---|
//! | String | Up to 6 KiB, or 2 KiB if it grows by edits | One block |
//! | Hash | Rows of field, value and, if any, deadline | An arena, a table and an index of deadlines |
//! | Set | Sorted integers, or elements | An arena and a table |
//! | Sorted set | Rows in score order | An arena, a table and a counted B+tree |
//! | List | A run of elements | A deque of chunks |
//!
//! `RENAME` does not copy a large value, and one of over 2 MiB is freed in the background. A reply
//! borrows a large string instead of copying it, and an edit before that reply is sent works on a
//! copy.

pub mod builder;
mod editor;
pub mod element;
pub mod hash;
pub mod hyperloglog;
mod kind;
pub mod list;
pub mod lookahead;
mod rows;
pub mod set;
pub mod sorted_set;
pub mod stream;
pub mod string;
pub mod trail;

use std::any::Any;
use std::borrow::Cow;
use std::ptr::NonNull;

use crate::config::Packing;
use crate::error::CommandError;
use crate::memory::{Boxed, Movable, Mover, Pointee};
use crate::table::KeyHash;
pub use editor::{Edit, Editing, Editor};
pub use kind::Kind;
use trail::{Outline, Trail};

/// The most that is packed inside a record, whatever the settings allow.
pub const PACKED_BYTES_MAX: usize = 32 << 10;
/// The deadline of something that does not expire. Real ones are UNIX milliseconds.
pub const NEVER: u64 = u64::MAX;

/// What the keyspace needs of any value that it owns outside a record.
pub trait Large: Any + Send + Sync + Movable + Concrete {
    /// All that it has allocated, itself apart. Asked on every write, so it takes constant time.
    /// It is exactly what `relocate` walks over.
    fn heap_bytes(&self) -> usize;
    /// An emptied collection is deleted.
    fn is_emptied(&self) -> bool;
    /// Whether it can address no more.
    fn is_full(&self) -> bool {
        false
    }
    /// As `OBJECT ENCODING` says it.
    fn encoding(&self) -> &'static str;
    fn duplicate(&self) -> Box<dyn Large>;
    /// Whether `duplicate` is quick at any size, since the two share what neither has changed.
    fn shares_with_duplicates(&self) -> bool {
        false
    }
    /// At least the part of `heap_bytes` that no duplicate shares.
    fn unshared_bytes(&self) -> usize {
        self.heap_bytes()
    }
    /// Adds to the trail a step's worth of what a snapshot needs next. See `Trail::needs_walk`.
    fn keep_next(&self, _trail: &mut Trail) {
        unreachable!("only a value that shares with its duplicates lacks a walk");
    }
    /// Starts loading what a search for `member` reads: the bucket, or in a later call the entry.
    fn prefetch(&self, _member: KeyHash, _entry: bool) {}
    /// Recounts every total that it caches.
    fn validate(&self);
}

impl dyn Large {
    pub fn total_bytes(&self) -> usize {
        Boxed::bytes_for(self) + self.heap_bytes()
    }
}

/// Lets a `dyn Large` be moved. Every `Large` has it.
pub trait Concrete {
    fn concrete_at(&self, address: NonNull<u8>) -> NonNull<dyn Large>;
}

impl<T: Large> Concrete for T {
    fn concrete_at(&self, address: NonNull<u8>) -> NonNull<dyn Large> {
        address.cast::<T>()
    }
}

// SAFETY: the one implementation of `Concrete` gives the address its own type.
unsafe impl Pointee for dyn Large {
    fn same_type_at(&self, address: NonNull<u8>) -> NonNull<Self> {
        self.concrete_at(address)
    }
}

pub trait ValueType: Large + Sized {
    const KIND: Kind;
    const HAS_FIELD_DEADLINES: bool = matches!(Self::KIND, Kind::Hash);
}

/// A value to read. A new collection is `Packed(&[])`.
pub enum View<'a, T: ?Sized> {
    Packed(&'a [u8]),
    Large(&'a T),
}

impl<T: ?Sized> Clone for View<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: ?Sized> Copy for View<'_, T> {}

impl<T: ?Sized> Default for View<'_, T> {
    /// An empty value, which is how a missing key reads.
    fn default() -> Self {
        Self::Packed(&[])
    }
}

impl<T: Large> View<'_, T> {
    /// About what the value takes up.
    pub fn stored_bytes(self) -> usize {
        match self {
            View::Packed(bytes) => bytes.len(),
            View::Large(large) => large.heap_bytes(),
        }
    }
}

/// A value of any type, to read.
#[derive(Clone, Copy)]
pub struct AnyView<'a> {
    pub kind: Kind,
    pub body: View<'a, dyn Large>,
}

impl<'a> AnyView<'a> {
    #[inline(always)]
    pub fn typed<T: ValueType>(self) -> Result<View<'a, T>, CommandError> {
        match self.body {
            _ if self.kind != T::KIND => Err(CommandError::WRONG_TYPE),
            View::Packed(bytes) => Ok(View::Packed(bytes)),
            View::Large(large) => {
                Ok(View::Large((large as &dyn Any).downcast_ref().expect("one type to a kind")))
            }
        }
    }

    /// Whether it is a collection with nothing in it, which no key may hold.
    #[inline]
    pub fn is_emptied(self) -> bool {
        match self.body {
            View::Packed(bytes) => match self.kind {
                Kind::String | Kind::Stream => false,
                Kind::List | Kind::Set | Kind::SortedSet | Kind::Hash => bytes.is_empty(),
            },
            View::Large(large) => large.is_emptied(),
        }
    }

    /// The earliest deadline of a part of the value. Only hash fields have them.
    #[inline]
    pub fn field_deadline(self) -> u64 {
        self.typed::<hash::Hash>().map_or(NEVER, |hash| hash.earliest_deadline())
    }

    #[inline(always)]
    pub fn outline(self) -> Outline {
        let len = match self.kind {
            Kind::String => self.typed::<string::ByteString>().map(|it| it.bytes().len()),
            Kind::List => self.typed::<list::List>().map(|it| it.len()),
            Kind::Set => self.typed::<set::Set>().map(|it| it.len()),
            Kind::SortedSet => self.typed::<sorted_set::SortedSet>().map(|it| it.len()),
            Kind::Hash => self.typed::<hash::Hash>().map(|it| it.len()),
            Kind::Stream => self.typed::<stream::Stream>().map(|it| it.stream().log.len()),
        };
        let len = len.expect("the kind was matched");
        Outline { kind: self.kind, len, field_deadline: self.field_deadline() }
    }

    /// The number of fields with deadlines, if it is a large hash.
    #[inline]
    pub fn timed_fields_outside(self) -> usize {
        match self.typed::<hash::Hash>() {
            Ok(View::Large(hash)) => hash.timed_fields(),
            _ => 0,
        }
    }

    /// As `OBJECT ENCODING` says it.
    pub fn encoding(self) -> &'static str {
        match (self.body, self.kind) {
            (View::Large(large), _) => large.encoding(),
            (View::Packed(bytes), Kind::String) => string::packed_encoding(bytes),
            (View::Packed(bytes), Kind::Set) => set::packed_encoding(bytes),
            (View::Packed(bytes), Kind::Hash) => hash::packed_encoding(bytes),
            (View::Packed(bytes), Kind::SortedSet) => sorted_set::packed_encoding(bytes),
            (View::Packed(_), Kind::List) => "listpack",
            (View::Packed(_), Kind::Stream) => unreachable!("a stream is never packed"),
        }
    }

    pub fn to_value(self) -> Value<'static> {
        let body = match self.body {
            View::Packed(bytes) => Body::Packed(Cow::Owned(bytes.to_vec())),
            View::Large(large) => {
                let mut copy = large.duplicate();
                if copy.shares_with_duplicates() {
                    Mover::unshare(&mut *copy);
                }
                Body::Large(copy)
            }
        };
        Value { kind: self.kind, body }
    }
}

/// A value that is in no database.
pub struct Value<'a> {
    pub kind: Kind,
    pub body: Body<'a>,
}

pub enum Body<'a> {
    Packed(Cow<'a, [u8]>),
    Large(Box<dyn Large>),
}

impl Value<'_> {
    /// Makes a value from nothing, as the `STORE` commands do.
    pub fn build<T: ValueType>(packing: &Packing, fill: impl FnOnce(&mut Editor<T>)) -> Self {
        let mut packed = Vec::new();
        let mut editor = Editor::new(Editing::Packed(&mut []), &mut packed, packing);
        fill(&mut editor);
        let body = match editor.finish() {
            Edit::Large(large) => Body::Large(large),
            _ => Body::Packed(Cow::Owned(packed)),
        };
        Self { kind: T::KIND, body }
    }

    #[inline]
    pub fn view(&self) -> AnyView<'_> {
        let body = match &self.body {
            Body::Packed(bytes) => View::Packed(bytes),
            Body::Large(large) => View::Large(&**large),
        };
        AnyView { kind: self.kind, body }
    }

    pub fn into_owned(self) -> Value<'static> {
        let body = match self.body {
            Body::Packed(bytes) => Body::Packed(Cow::Owned(bytes.into_owned())),
            Body::Large(large) => Body::Large(large),
        };
        Value { kind: self.kind, body }
    }

    pub fn bytes(&self) -> usize {
        match &self.body {
            Body::Packed(bytes) => bytes.len(),
            Body::Large(large) => large.total_bytes(),
        }
    }
}
