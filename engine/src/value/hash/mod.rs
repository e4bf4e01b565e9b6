//! Hashes.

use super::{Editor, Kind, Large, NEVER, ValueType, View};
use crate::table::ByteMap;

#[derive(Clone, Default)]
pub struct Hash {
    fields: ByteMap,
}

impl ValueType for Hash {
    const KIND: Kind = Kind::Hash;
}

impl Large for Hash {
    fn heap_bytes(&self) -> usize {
        self.fields.heap_bytes()
    }

    fn is_emptied(&self) -> bool {
        self.fields.len() == 0
    }

    fn encoding(&self) -> &'static str {
        "hashtable"
    }

    fn duplicate(&self) -> Box<dyn Large> {
        Box::new(self.clone())
    }

    fn validate(&self) {
        self.fields.validate();
    }
}

impl View<'_, Hash> {
    /// No later than the earliest deadline of a field, or `NEVER`. Takes constant time.
    pub fn earliest_deadline(self) -> u64 {
        NEVER
    }
}

impl Editor<'_, Hash> {
    /// Removes up to `most` fields whose deadline is before `now`, and says how many.
    pub fn remove_expired(&mut self, _now: u64, _most: usize) -> usize {
        0
    }
}
