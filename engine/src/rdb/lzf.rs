//! LZF, the format's compression. The `lzf` crate is deprecated, and allocates for every string.
//!
//! ```text
//! 000lllll                    l + 1 bytes follow
//! lllddddd dddddddd           repeat l + 2 bytes from d + 1 back
//! 111ddddd llllllll dddddddd  repeat l + 9 bytes from d + 1 back
//! ```

use super::error::{Cause, Result};
use crate::memory::Block;

const LITERALS_MAX: usize = 32;
const DISTANCE_MAX: usize = 1 << 13;
const MATCH_MIN: usize = 4;
const MATCH_MAX: usize = 264;
/// Copies move this many bytes at once where there is room, whatever they need.
const STRIDE: usize = 32;
/// Room for a longer string is made only once the data is known to fill it.
const TRUSTED_BYTES_MAX: usize = 64 << 10;
/// The search takes longer steps after each 2 to this power misses, so noise is crossed quickly.
const PATIENCE: u32 = 3;
const CORRUPT: Cause = Cause::Corrupt("a compressed string is malformed");

/// Appends `text` compressed, if that takes at most `bytes_max`, and says whether it did.
pub fn compress(text: &[u8], bytes_max: usize, out: &mut Vec<u8>) -> bool {
    let start = out.len();
    // Clearing the table must not outweigh the work on a short text.
    let rest = match text.len() {
        ..512 => write_matches::<256>(text, out),
        _ => write_matches::<4096>(text, out),
    };
    let fits = out.len() - start + rest.len() + rest.len().div_ceil(LITERALS_MAX) <= bytes_max;
    if fits {
        write_literals(rest, out);
    } else {
        out.truncate(start);
    }
    fits
}

/// Writes all up to the end of the last match, and returns the rest.
fn write_matches<'a, const SLOTS: usize>(text: &'a [u8], out: &mut Vec<u8>) -> &'a [u8] {
    // The low bits of the position where each hash was last seen.
    let mut seen = [0_u16; SLOTS];
    let (mut at, mut written, mut misses) = (0, 0, 0_usize);
    while let Some(&word) = text.get(at..).and_then(<[u8]>::first_chunk::<MATCH_MIN>) {
        let hash = u32::from_le_bytes(word).wrapping_mul(0x9E37_79B1) >> (32 - SLOTS.ilog2());
        let last = std::mem::replace(&mut seen[hash as usize], at as u16);
        let distance = usize::from((at as u16).wrapping_sub(last));
        if !(1..=DISTANCE_MAX).contains(&distance) || text[at - distance..][..MATCH_MIN] != word {
            at += 1 + (misses >> PATIENCE);
            misses += 1;
            continue;
        }
        let len = common_prefix(&text[at..text.len().min(at + MATCH_MAX)], &text[at - distance..]);
        write_literals(&text[written..at], out);
        let [high, low] = (distance as u16 - 1).to_be_bytes();
        match len {
            ..9 => out.extend_from_slice(&[((len - 2) << 5) as u8 | high, low]),
            _ => out.extend_from_slice(&[7 << 5 | high, (len - 9) as u8, low]),
        }
        (at, written, misses) = (at + len, at + len, 0);
    }
    &text[written..]
}

#[inline]
fn common_prefix(short: &[u8], long: &[u8]) -> usize {
    let mut len = 0;
    for (a, b) in short.as_chunks().0.iter().zip(long.as_chunks().0) {
        match u64::from_le_bytes(*a) ^ u64::from_le_bytes(*b) {
            0 => len += 8,
            difference => return len + difference.trailing_zeros() as usize / 8,
        }
    }
    len + short[len..].iter().zip(&long[len..]).take_while(|(a, b)| a == b).count()
}

#[inline]
fn write_literals(text: &[u8], out: &mut Vec<u8>) {
    for run in text.chunks(LITERALS_MAX) {
        out.push(run.len() as u8 - 1);
        out.extend_from_slice(run);
    }
}

enum Step<'a> {
    /// The bytes come first in the slice.
    Literals(&'a [u8]),
    Repeat {
        distance: usize,
    },
}

/// Calls `visit` with each step, its position and its length, all within the `len` that `data`
/// must expand to.
#[inline(always)]
fn walk(mut data: &[u8], len: usize, mut visit: impl FnMut(Step, usize, usize)) -> Result {
    let mut at = 0;
    let back = |first: u8, low: u8| usize::from(u16::from_be_bytes([first & 31, low])) + 1;
    while !data.is_empty() {
        let (step, step_len, rest) = match *data {
            [first @ ..32, ref rest @ ..] if rest.len() > first.into() => {
                (Step::Literals(rest), usize::from(first) + 1, &rest[usize::from(first) + 1..])
            }
            [first @ 32..224, low, ref rest @ ..] => {
                (Step::Repeat { distance: back(first, low) }, usize::from(first >> 5) + 2, rest)
            }
            [first @ 224..=255, more, low, ref rest @ ..] => {
                (Step::Repeat { distance: back(first, low) }, usize::from(more) + 9, rest)
            }
            _ => return Err(CORRUPT),
        };
        if step_len > len - at || matches!(step, Step::Repeat { distance } if distance > at) {
            return Err(CORRUPT);
        }
        visit(step, at, step_len);
        (at, data) = (at + step_len, rest);
    }
    if at == len { Ok(()) } else { Err(CORRUPT) }
}

/// Whether `data` expands to exactly `len` bytes.
pub fn check(data: &[u8], len: usize) -> Result {
    walk(data, len, |_, _, _| {})
}

/// The `len` bytes that `data` expands to, at the start of `buffer`.
pub fn expand<'b>(data: &[u8], len: usize, buffer: &'b mut Vec<u8>) -> Result<&'b [u8]> {
    if len.saturating_add(STRIDE) > buffer.len() {
        check_if_long(data, len)?;
        buffer.resize(len + STRIDE, 0);
    }
    expand_into(data, len, buffer)?;
    Ok(&buffer[..len])
}

/// As `expand`, at the start of a new block.
pub fn expand_to_block(data: &[u8], len: usize) -> Result<Block> {
    check_if_long(data, len)?;
    let mut block = Block::new(len);
    expand_into(data, len, &mut block).map(|()| block)
}

fn check_if_long(data: &[u8], len: usize) -> Result {
    if len > TRUSTED_BYTES_MAX { check(data, len) } else { Ok(()) }
}

/// It may write to `out` beyond `len`.
fn expand_into(data: &[u8], len: usize, out: &mut [u8]) -> Result {
    walk(data, len, |step, at, len| match step {
        Step::Literals(bytes) => match (bytes.first_chunk::<STRIDE>(), out[at..].first_chunk_mut())
        {
            (Some(stride), Some(out)) => *out = *stride,
            _ => out[at..at + len].copy_from_slice(&bytes[..len]),
        },
        Step::Repeat { distance }
            if len <= distance && at + len.next_multiple_of(STRIDE) <= out.len() =>
        {
            for at in (at..at + len).step_by(STRIDE) {
                out.copy_within(at - distance..at - distance + STRIDE, at);
            }
        }
        Step::Repeat { distance: 1 } => {
            let byte = out[at - 1];
            out[at..at + len].fill(byte);
        }
        Step::Repeat { distance } => {
            // Each copy doubles the stretch that has the pattern.
            let (from, mut done) = (at - distance, 0);
            while done < len {
                let more = (distance + done).min(len - done);
                out.copy_within(from..from + more, at + done);
                done += more;
            }
        }
    })
}
