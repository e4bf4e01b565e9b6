//! Counting, finding and combining the bits of byte strings. Bit 0 is the top bit of byte 0.
//!
//! The loops are plain ones that the compiler vectorises, once for each instruction set named.

use std::ops::Range;

use multiversion::multiversion;

use crate::memory::{CACHE_LINE, prefetch};

/// Bytes combined at a time, so that the partial results stay in the first-level cache.
const BLOCK: usize = 4096;

pub fn mask(bit: usize) -> u8 {
    0x80 >> (bit % 8)
}

/// Bits past the end are zero.
pub fn get(bytes: &[u8], bit: usize) -> bool {
    bytes.get(bit / 8).is_some_and(|byte| byte & mask(bit) != 0)
}

/// The processor takes a while to notice a pass over memory, so its start is asked for at once.
pub fn expect_pass(bytes: &[u8]) {
    bytes.iter().take(BLOCK).step_by(CACHE_LINE).for_each(|byte| prefetch(byte));
}

/// The bytes that a range of bits touches, and the bits that it omits from the first and the last.
fn cover<'a>(bytes: &'a [u8], bits: &Range<usize>) -> (&'a [u8], u8, u8) {
    let last = bits.end - 1;
    (&bytes[bits.start / 8..=last / 8], !(0xFF >> (bits.start % 8)), mask(last) - 1)
}

#[multiversion(targets(
    "x86_64+avx512f+avx512vl+avx512vpopcntdq+popcnt",
    "x86_64+avx2+popcnt",
    "x86_64+popcnt"
))]
fn count_ones(bytes: &[u8]) -> usize {
    let (words, rest) = bytes.as_chunks();
    let in_words = words.iter().map(|&word| u64::from_ne_bytes(word).count_ones() as usize);
    in_words.sum::<usize>() + rest.iter().map(|byte| byte.count_ones() as usize).sum::<usize>()
}

/// The number of set bits in a range that is not empty.
pub fn count(bytes: &[u8], bits: Range<usize>) -> usize {
    let (bytes, before, after) = cover(bytes, &bits);
    expect_pass(bytes);
    let outside = (bytes[0] & before).count_ones() + (bytes[bytes.len() - 1] & after).count_ones();
    count_ones(bytes) - outside as usize
}

/// How many bytes at the start equal `filler`.
#[multiversion(targets("x86_64+avx2"))]
fn leading(bytes: &[u8], filler: u8) -> usize {
    #[inline(always)]
    fn whole<const N: usize>(bytes: &[u8], filler: u8) -> usize {
        let is_filler = |run: &&[u8; N]| run.iter().fold(0, |any, byte| any | (byte ^ filler)) == 0;
        N * bytes.as_chunks().0.iter().take_while(is_filler).count()
    }
    let mut skipped = whole::<256>(bytes, filler);
    skipped += whole::<16>(&bytes[skipped..], filler);
    skipped + whole::<1>(&bytes[skipped..], filler)
}

/// The first bit that is `wanted` in a range that is not empty.
pub fn find(bytes: &[u8], bits: Range<usize>, wanted: bool) -> Option<usize> {
    let (bytes, before, _) = cover(bytes, &bits);
    let filler = if wanted { 0 } else { 0xFF };
    let (at, hits) = match (bytes[0] ^ filler) & !before {
        0 => {
            let at = 1 + leading(&bytes[1..], filler);
            (at, bytes.get(at)? ^ filler)
        }
        hits => (0, hits),
    };
    Some((bits.start / 8 + at) * 8 + hits.leading_zeros() as usize).filter(|&bit| bit < bits.end)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    And,
    Or,
    Xor,
    Not,
    /// In the first source and in none of the others.
    Diff,
    /// In any of the others but not in the first.
    Diff1,
    /// In the first and in any of the others.
    AndOr,
    /// In exactly one source.
    One,
}

/// A source that is shorter than `out` goes on with zeros.
#[inline(always)]
fn apply(out: &mut [u8], source: &[u8], operation: impl Fn(u8, u8) -> u8) {
    let (both, rest) = out.split_at_mut(source.len());
    both.iter_mut().zip(source).for_each(|(out, &byte)| *out = operation(*out, byte));
    rest.iter_mut().for_each(|out| *out = operation(*out, 0));
}

/// Writes the result to `out`, which is zeroed and as long as the longest source.
#[multiversion(targets("x86_64+avx2"))]
pub fn combine(operator: Operator, first: &[u8], others: &[&[u8]], out: &mut [u8]) {
    for (start, out) in (0..).step_by(BLOCK).zip(out.chunks_mut(BLOCK)) {
        let block = |len: usize| start.min(len)..(start + BLOCK).min(len);
        let first = &first[block(first.len())];
        let others = others.iter().map(|other| &other[block(other.len())]);
        match operator {
            Operator::And => {
                out[..first.len()].copy_from_slice(first);
                others.for_each(|other| apply(out, other, |all, byte| all & byte));
                continue;
            }
            Operator::One => {
                let mut repeated = [0; BLOCK];
                for source in others.chain([first]) {
                    for ((once, repeated), byte) in out.iter_mut().zip(&mut repeated).zip(source) {
                        *repeated |= *once & byte;
                        *once = (*once | byte) & !*repeated;
                    }
                }
                continue;
            }
            Operator::Xor => others.for_each(|other| apply(out, other, |odd, byte| odd ^ byte)),
            _ => others.for_each(|other| apply(out, other, |any, byte| any | byte)),
        }
        match operator {
            Operator::Or => apply(out, first, |others, first| first | others),
            Operator::Xor => apply(out, first, |others, first| first ^ others),
            Operator::Not => apply(out, first, |_, first| !first),
            Operator::Diff => apply(out, first, |others, first| first & !others),
            Operator::Diff1 => apply(out, first, |others, first| !first & others),
            _ => apply(out, first, |others, first| first & others),
        }
    }
}

/// Stands for any number of the sources after the first, so that they need not all be in memory.
pub struct Folded {
    operator: Operator,
    combined: Option<Vec<u8>>,
    /// For `One`: the bits that were in more than one source.
    repeated: Option<Vec<u8>>,
}

impl Folded {
    pub fn new(operator: Operator) -> Self {
        Self { operator, combined: None, repeated: None }
    }

    /// `len` is that of the longest source.
    pub fn add(&mut self, source: &[u8], len: usize) {
        let Some(combined) = &mut self.combined else {
            self.combined.insert(source.to_vec()).resize(len, 0);
            return;
        };
        if self.operator == Operator::One {
            let repeated = self.repeated.get_or_insert_with(|| vec![0; len]).iter_mut();
            repeated
                .zip(combined.iter().zip(source))
                .for_each(|(out, (any, new))| *out |= any & new);
        }
        match self.operator {
            Operator::And => apply(combined, source, |all, byte| all & byte),
            Operator::Xor => apply(combined, source, |odd, byte| odd ^ byte),
            _ => apply(combined, source, |any, byte| any | byte),
        }
    }

    /// What to give `combine` in their place.
    pub fn sources(&self) -> impl Iterator<Item = &[u8]> {
        self.combined.iter().chain(&self.repeated).map(Vec::as_slice)
    }
}
