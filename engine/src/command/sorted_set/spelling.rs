//! Numbers that Redis reads and Valkey refuses. A write with one is not recorded as it came, since
//! a Valkey replica would pass over it.

/// Whether a score, weight or bound is hexadecimal, or is padded.
#[inline]
pub fn is_beyond_valkey(number: &[u8]) -> bool {
    let number = number.strip_prefix(b"(").unwrap_or(number);
    let is_hexadecimal =
        matches!(number, [b'0', b'x' | b'X', ..] | [b'+' | b'-', b'0', b'x' | b'X', ..]);
    is_hexadecimal || number.iter().any(|&byte| byte <= b' ')
}
