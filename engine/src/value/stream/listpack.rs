//! The sizes that entries would have in one of Redis's nodes.
//!
//! An approximate trim removes whole nodes, so a chunk must end where Redis's node would.

use super::entry::{Column, varint_len};
use super::id::Id;
use crate::value::element::Element;

/// The header and the end mark.
const FRAME_BYTES: usize = 7;

#[inline]
pub fn integer_bytes(value: i64) -> usize {
    match value {
        0..128 => 2,
        -0x1000..0x1000 => 3,
        -0x8000..0x8000 => 4,
        -0x80_0000..0x80_0000 => 5,
        -0x8000_0000..0x8000_0000 => 6,
        _ => 10,
    }
}

/// The bytes in which an element of `len` repeats its length, to be walked backwards.
#[inline]
pub fn back_length_bytes(len: usize) -> usize {
    varint_len(len as u64)
}

#[inline(always)]
fn bytes_of<'a>(elements: impl Column<'a>) -> usize {
    let mut bytes = 0;
    for element in elements {
        bytes += match element {
            Element::Integer(value) => integer_bytes(value),
            Element::Bytes(text) => match text.len() {
                len @ ..64 => len + 2,
                len @ 64..4096 => len + 2 + back_length_bytes(len + 2),
                len => len + 5 + back_length_bytes(len + 5),
            },
        };
    }
    bytes
}

/// A node with no entries, but for its counts of those that are present and deleted.
pub fn node_bytes<'a>(names: impl Column<'a>) -> usize {
    FRAME_BYTES + integer_bytes(names.len() as i64) + bytes_of(names) + integer_bytes(0)
}

/// `names` is `None` if they are the node's.
#[inline]
pub fn entry_bytes<'a, C: Column<'a>>(base: Id, id: Id, names: Option<C>, values: C) -> usize {
    let count = values.len() as i64;
    let (flags, ms) = (integer_bytes(0), integer_bytes(id.ms.wrapping_sub(base.ms) as i64));
    let head = flags + ms + integer_bytes(id.sequence.wrapping_sub(base.sequence) as i64);
    let rest = match names {
        None => integer_bytes(count + 3),
        Some(names) => integer_bytes(count) + bytes_of(names) + integer_bytes(2 * count + 4),
    };
    head + bytes_of(values) + rest
}
