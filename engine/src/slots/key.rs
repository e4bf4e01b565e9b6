//! A key's slot: the CRC-16/XMODEM of its hash tag, or else of all of it.
//!
//! Every command on a cluster node pays for this. A byte at a time, each lookup would wait for the
//! one before; here the eight lookups of a word are independent.

use memchr::memchr;

use super::{SLOT_COUNT, Slot};

const POLYNOMIAL: u16 = 0x1021;
const WORD: usize = 8;

/// `TABLES[zeros][byte]` is the CRC of `byte` followed by that many zero bytes. Its two bytes
/// are swapped, so that they line up with the first two of a little-endian word.
static TABLES: [[u16; 256]; WORD] = {
    let mut tables = [[0; 256]; WORD];
    let mut byte = 0;
    while byte < 256 {
        let (mut crc, mut bit) = ((byte as u16) << 8, 0);
        while bit < 8 * WORD {
            crc = (crc << 1) ^ ((crc >> 15) * POLYNOMIAL);
            tables[bit / 8][byte] = crc.swap_bytes();
            bit += 1;
        }
        byte += 1;
    }
    tables
};

/// Also says whether any byte is a `{`, which costs less here than a search of its own.
#[inline(always)]
fn checksum_and_brace(bytes: &[u8]) -> (Slot, bool) {
    const ONES: u64 = u64::from_ne_bytes([1; WORD]);
    let (mut crc, mut braces) = (0u16, 0);
    let mut add = |word: u64| {
        let others = word ^ (ONES * u64::from(b'{'));
        braces |= others.wrapping_sub(ONES) & !others;
        let bytes = (word ^ u64::from(crc)).to_be_bytes().into_iter().zip(&TABLES);
        crc = bytes.fold(0, |crc, (byte, table)| crc ^ table[usize::from(byte)]);
    };
    // Zeros in front change no CRC, so the odd bytes make a word too.
    let (head, words) = bytes.as_rchunks::<WORD>();
    match bytes.first_chunk() {
        Some(_) if head.is_empty() => {}
        Some(&first) => add(u64::from_le_bytes(first) << (8 * (WORD - head.len()))),
        None => add(head.iter().fold(0, |word, &byte| word >> 8 | u64::from(byte) << 56)),
    }
    words.iter().for_each(|&word| add(u64::from_le_bytes(word)));
    (crc.swap_bytes() % SLOT_COUNT as Slot, braces & ONES << 7 != 0)
}

fn checksum(bytes: &[u8]) -> Slot {
    checksum_and_brace(bytes).0
}

/// What is between the first `{` and the next `}`, if anything.
#[inline]
fn hash_tag(key: &[u8]) -> Option<&[u8]> {
    let rest = &key[memchr(b'{', key)? + 1..];
    Some(&rest[..memchr(b'}', rest)?]).filter(|tag| !tag.is_empty())
}

#[inline]
pub fn slot_of(key: &[u8]) -> Slot {
    let (slot, has_brace) = checksum_and_brace(key);
    if has_brace { slot_of_tag(key).unwrap_or(slot) } else { slot }
}

#[inline(never)]
fn slot_of_tag(key: &[u8]) -> Option<Slot> {
    hash_tag(key).map(checksum)
}

/// The slot of every key that a pattern can lead to, if they must all have the same.
pub fn slot_of_pattern(pattern: &[u8]) -> Option<Slot> {
    match pattern.iter().position(|byte| b"*?[\\".contains(byte)) {
        Some(wildcard) => slot_of_tag(&pattern[..wildcard]),
        None => Some(slot_of(pattern)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tables_agree_with_the_definition_at_every_length() {
        assert_eq!(slot_of(b"123456789"), 0x31C3);
        let bytes: Vec<u8> = (0..40u8).map(|at| at.wrapping_mul(157) | 0x80).collect();
        let mut crc = 0u16;
        for (len, &byte) in bytes.iter().enumerate() {
            assert_eq!(slot_of(&bytes[..len]), crc % 16384, "{len} bytes");
            crc ^= u16::from(byte) << 8;
            (0..8).for_each(|_| crc = if crc < 0x8000 { crc << 1 } else { crc << 1 ^ 0x1021 });
        }
    }

    #[test]
    fn only_the_first_tag_counts_and_only_if_it_is_not_empty() {
        for (key, hashed) in [
            ("{user}.name", "user"),
            ("a{b}{c}", "b"),
            ("a{{b}}", "{b"),
            ("}a{b}", "b"),
            ("a{}{b}", "a{}{b}"),
            ("a{b", "a{b"),
            ("{in}-the-odd-bytes", "in"),
            ("in-the-last-word{x}", "x"),
        ] {
            assert_eq!(slot_of(key.as_bytes()), checksum(hashed.as_bytes()), "{key}");
        }
    }

    #[test]
    fn a_pattern_has_a_slot_if_its_tag_comes_before_any_wildcard() {
        for pattern in ["b", "{b}*", "x{b}*->field"] {
            assert_eq!(slot_of_pattern(pattern.as_bytes()), Some(3300), "{pattern}");
        }
        for pattern in ["b*", "*{b}", "{b*}", "?{b}*", "{}{b}*", "\\{b}*"] {
            assert_eq!(slot_of_pattern(pattern.as_bytes()), None, "{pattern}");
        }
    }
}
