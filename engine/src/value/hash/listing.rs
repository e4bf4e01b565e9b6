//! A large hash as one run of bytes, for compression. Making it again gives the same order of fields.
//!
//! ```text
//! | the number of fields: 2 | name, value, deadline for each, as elements | the table's layout |
//! ```

use super::Hash;
use super::large::ending_len;
use super::packed::{TIMED_COLUMNS, encode_deadline, take_field};
use super::timers::Timer;
use crate::table::MapBuilder;
use crate::value::element::Element;
use crate::value::{NEVER, View};

/// Reading one field of a compressed hash takes making them all.
const FIELDS_MAX: usize = 512;

impl Hash {
    /// False if it has too many fields.
    pub fn write_listing(&self, out: &mut Vec<u8>) -> bool {
        if self.fields.len() > FIELDS_MAX {
            return false;
        }
        out.extend_from_slice(&(self.fields.len() as u16).to_le_bytes());
        for field in View::Large(self).iter() {
            let row = [field.name, field.value, encode_deadline(field.deadline())];
            row.into_iter().for_each(|element: Element| element.append_to(out));
        }
        self.fields.write_layout(out)
    }

    pub fn from_listing(listing: &[u8]) -> Self {
        let (len, mut rest) = listing.split_first_chunk().expect("a listing is whole");
        let (mut fields, mut timers) = (MapBuilder::for_unpacking(rest.len()), Vec::new());
        for _ in 0..u16::from_le_bytes(*len) {
            let field = take_field(&mut rest, TIMED_COLUMNS);
            let (value, deadline) = (field.value.text(), field.deadline());
            let added = fields.push(&field.name.text(), value.len() + ending_len(deadline));
            let (entry, stored) = added.expect("a listed hash is far from full");
            stored[..value.len()].copy_from_slice(&value);
            stored[value.len()] = 0;
            timers.extend((deadline != NEVER).then_some(Timer { deadline, entry }));
        }
        Self::with_timers(fields.finish_with_layout(rest), timers)
    }
}
