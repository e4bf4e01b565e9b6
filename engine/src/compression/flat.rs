//! A value as one run of bytes, which is what gets compressed, and the value made from that again.
//!
//! A string or a packed hash is such a run already. A hash that has a table is listed field by
//! field, with the layout of that table, so that it comes back with its fields in the same order.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::sync::Arc;

use crate::memory::Block;
use crate::value::hash::Hash;
use crate::value::string::ByteString;
use crate::value::{AnyView, Body, Kind, Value, View};

#[derive(Default)]
pub struct Flat {
    pub(super) copy: Vec<u8>,
    /// A large string is shared instead of copied. An edit then gives its key another block.
    lent: Option<(Arc<Block>, usize)>,
    pub(super) is_listing: bool,
    pub(super) field_deadline: u64,
}

impl Flat {
    /// Takes on a string or a hash. False if it is a hash with too many fields to list.
    pub fn fill(&mut self, value: AnyView) -> bool {
        self.copy.clear();
        (self.lent, self.is_listing, self.field_deadline) = (None, false, value.field_deadline());
        match (value.body, value.typed::<ByteString>(), value.typed::<Hash>()) {
            (View::Packed(bytes), ..) => self.copy.extend_from_slice(bytes),
            (_, Ok(View::Large(string)), _) => self.lent = Some(string.lend()),
            (.., Ok(View::Large(hash))) => {
                self.is_listing = true;
                return hash.write_listing(&mut self.copy);
            }
            _ => unreachable!("only strings and hashes are compressed"),
        }
        true
    }

    pub fn bytes(&self) -> &[u8] {
        self.lent.as_ref().map_or(&self.copy, |(block, len)| &block[..*len])
    }

    /// Takes constant time for a large string, and may then deny that equal ones are the same.
    pub fn is_same(&self, other: &Self) -> bool {
        match (&self.lent, &other.lent) {
            (Some((a, a_len)), Some((b, b_len))) => Arc::ptr_eq(a, b) && a_len == b_len,
            (None, None) => self.is_listing == other.is_listing && self.copy == other.copy,
            _ => false,
        }
    }

    /// Lets go of the value, and of a buffer longer than `kept_bytes_max`.
    pub fn release(&mut self, kept_bytes_max: usize) {
        self.lent = None;
        if self.copy.capacity() > kept_bytes_max {
            self.copy = Vec::new();
        }
    }

    pub fn heap_bytes(&self) -> usize {
        self.copy.capacity()
    }
}

/// The plain form of a compressed value, outside the keyspace.
pub enum Expanded {
    /// A string, or a packed hash.
    Bytes(Kind, Vec<u8>),
    Hash(Box<Hash>),
}

impl Expanded {
    /// `flat` comes from expanding a value of this kind.
    pub(super) fn new(kind: Kind, flat: Flat) -> Self {
        match flat.is_listing {
            true => Self::Hash(Box::new(Hash::from_listing(&flat.copy))),
            false => Self::Bytes(kind, flat.copy),
        }
    }

    /// A string of any length shows as packed. So a reply copies it into memory that the client is
    /// charged for, and does not borrow memory that nobody is.
    pub fn view(&self) -> AnyView<'_> {
        match self {
            Self::Bytes(kind, bytes) => AnyView { kind: *kind, body: View::Packed(bytes) },
            Self::Hash(hash) => AnyView { kind: Kind::Hash, body: View::Large(&**hash) },
        }
    }

    /// In the form that a write would have stored.
    pub fn into_value(self) -> Value<'static> {
        match self {
            Self::Bytes(Kind::String, bytes) => Value::string(&bytes).into_owned(),
            Self::Bytes(kind, bytes) => Value { kind, body: Body::Packed(Cow::Owned(bytes)) },
            Self::Hash(hash) => Value { kind: Kind::Hash, body: Body::Large(hash) },
        }
    }
}

/// Keeps expanded values for as long as views of them are borrowed. It is meant for a few.
#[derive(Default)]
pub struct Expansions(OnceCell<Box<(Expanded, Expansions)>>);

impl Expansions {
    pub fn keep(&self, value: Expanded) -> AnyView<'_> {
        match self.0.get() {
            Some(first) => first.1.keep(value),
            None => self.0.get_or_init(|| Box::new((value, Self::default()))).0.view(),
        }
    }
}
