//! What a database knows of compression: how much is plain and how much compressed, the
//! dictionaries that its values need, and how far the search for cold values has got.
//!
//! Invariant (see `Database::validate_forms`): the totals equal the sums over the records, and a
//! dictionary is held exactly while some record needs it.

use std::ops::AddAssign;
use std::sync::Arc;

use super::record::Record;
use crate::compression::{Compressed, Dictionary, Expansions, Header};
use crate::value::string::ByteString;
use crate::value::{AnyView, Kind, Large, View};

/// A shorter value could not save enough beside what its key costs in any case.
pub const COMPRESSIBLE_BYTES_MIN: usize = 80;

/// A value as its record has it.
#[derive(Clone, Copy)]
pub enum Stored<'a> {
    Plain(AnyView<'a>),
    Compressed(Compressed<'a>),
}

impl<'a> Stored<'a> {
    /// `body` is the record's value, and `dictionaries` include the one that it needs.
    #[inline(always)]
    pub(super) fn new(
        record: Record,
        body: View<'a, dyn Large>,
        mut dictionaries: impl Iterator<Item = &'a Arc<Dictionary>>,
    ) -> Self {
        if !record.is_compressed() {
            return Self::Plain(AnyView { kind: record.kind(), body });
        }
        let bytes = compressed_bytes(body);
        let id = Header::read(bytes).0.dictionary_id;
        let dictionary = dictionaries.find(|dictionary| dictionary.id == id);
        Self::Compressed(Compressed { kind: record.kind(), bytes, dictionary })
    }

    /// The plain value, which is kept in `expansions` if it has to be made.
    #[inline(always)]
    pub fn view(self, expansions: &'a Expansions) -> AnyView<'a> {
        match self {
            Self::Plain(view) => view,
            Self::Compressed(compressed) => expansions.keep(compressed.expand()),
        }
    }
}

/// Compressed bytes are stored as a string would be, whatever they stand for.
pub(super) fn compressed_bytes(body: View<'_, dyn Large>) -> &[u8] {
    AnyView { kind: Kind::String, body }.typed::<ByteString>().expect("it is a string").bytes()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CompressedTotals {
    pub values: usize,
    pub plain_bytes: usize,
    pub stored_bytes: usize,
}

impl AddAssign for CompressedTotals {
    fn add_assign(&mut self, other: Self) {
        self.values += other.values;
        self.plain_bytes += other.plain_bytes;
        self.stored_bytes += other.stored_bytes;
    }
}

/// A database's part in a look at every key.
#[derive(Clone, Copy, Default)]
pub struct RoundProgress {
    /// The rounds that it last began and last ended.
    pub begun: u64,
    pub ended: u64,
    /// Where the round goes on, in hash order, while those two differ.
    pub position: u32,
    pub is_review: bool,
}

#[derive(Default)]
pub struct Forms {
    /// In the values that compression has yet to try.
    pub untried_bytes: usize,
    pub compressed: CompressedTotals,
    /// Each with the number of its values.
    dictionaries: Vec<(Arc<Dictionary>, usize)>,
    /// Where the search for cold values goes on, in hash order.
    pub search_from: u32,
    pub round: RoundProgress,
}

impl Forms {
    pub fn dictionaries(&self) -> impl Iterator<Item = &Arc<Dictionary>> {
        self.dictionaries.iter().map(|(dictionary, _)| dictionary)
    }

    pub fn values_needing(&self, id: u8) -> usize {
        self.dictionaries.iter().find(|(it, _)| it.id == id).map_or(0, |&(_, values)| values)
    }

    pub(super) fn add(&mut self, header: Header, len: usize, dictionary: Option<&Arc<Dictionary>>) {
        self.compressed +=
            CompressedTotals { values: 1, plain_bytes: header.plain_len, stored_bytes: len };
        let Some(dictionary) = dictionary else { return };
        match self.dictionaries.iter_mut().find(|(it, _)| Arc::ptr_eq(it, dictionary)) {
            Some((_, values)) => *values += 1,
            None => self.dictionaries.push((Arc::clone(dictionary), 1)),
        }
    }

    pub(super) fn remove(&mut self, header: Header, len: usize) {
        self.compressed.values -= 1;
        self.compressed.plain_bytes -= header.plain_len;
        self.compressed.stored_bytes -= len;
        self.dictionaries.retain_mut(|(dictionary, values)| {
            *values -= usize::from(dictionary.id == header.dictionary_id);
            *values > 0
        });
    }
}
