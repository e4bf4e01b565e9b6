//! Matches a pattern without ever going back in the text.
//!
//! A *run* is what lies between two stars. Its leftmost match is always the best one, so the runs
//! are found one after another, and the last is compared with the end of the text.
//!
//! Cost: a literal run is found in linear time. One with `?` or a class is found with a bit for each
//! of its elements, which takes a step for every 64 of them at each byte of the text.

use super::element::{elements, literal, match_byte};

const WORD_BITS: usize = u64::BITS as usize;

#[derive(Clone, Copy)]
pub struct Run<'a> {
    pattern: &'a [u8],
    /// The number of its elements, and so of the bytes that it matches.
    pub len: usize,
    pub is_literal: bool,
}

/// The runs of a pattern. The first and the last are empty if a star stands at that end.
pub fn runs(pattern: &[u8]) -> impl Iterator<Item = Run<'_>> {
    let mut rest = Some(pattern);
    std::iter::from_fn(move || {
        let (pattern, mut end, mut len, mut is_literal) = (rest?, 0, 0, true);
        for element in elements(pattern).take_while(|&element| element != b"*") {
            (end, len) = (end + element.len(), len + 1);
            is_literal &= literal(element).is_some();
        }
        rest = pattern.get(end + 1..);
        Some(Run { pattern: &pattern[..end], len, is_literal })
    })
}

/// Whether `text` matches a star followed by `pattern`.
#[cold]
pub fn matches_after_star(pattern: &[u8], mut text: &[u8], fold: impl Fn(u8) -> u8 + Copy) -> bool {
    let mut runs = runs(pattern).peekable();
    while let Some(run) = runs.next() {
        let Some(spare) = text.len().checked_sub(run.len) else { return false };
        if runs.peek().is_none() {
            let mut pairs = elements(run.pattern).zip(&text[spare..]);
            return pairs.all(|(element, &byte)| match_byte(element, byte, fold).0);
        }
        let end = if run.is_literal { run.find_literal(text, fold) } else { run.find(text, fold) };
        let Some(end) = end else { return false };
        text = &text[end..];
    }
    unreachable!("a pattern has a last run")
}

impl Run<'_> {
    /// Where its first match ends, by the method of Knuth, Morris and Pratt.
    fn find_literal(self, text: &[u8], fold: impl Fn(u8) -> u8 + Copy) -> Option<usize> {
        let wanted: Vec<u8> = elements(self.pattern).filter_map(literal).map(fold).collect();
        // For each length matched, how much still matches once the start has moved on.
        let mut fallbacks = vec![0_u32; wanted.len() + 1];
        let advance = |fallbacks: &[u32], mut matched: usize, byte: u8| {
            while matched > 0 && wanted[matched] != byte {
                matched = fallbacks[matched] as usize;
            }
            matched + usize::from(wanted[matched] == byte)
        };
        for len in 1..wanted.len() {
            fallbacks[len + 1] = advance(&fallbacks, fallbacks[len] as usize, wanted[len]) as u32;
        }
        let (mut matched, mut end) = (0, 0);
        while matched < wanted.len() {
            (matched, end) = (advance(&fallbacks, matched, fold(*text.get(end)?)), end + 1);
        }
        Some(end)
    }

    /// Where its first match ends. It is not empty.
    fn find(self, text: &[u8], fold: impl Fn(u8) -> u8 + Copy) -> Option<usize> {
        let words = self.len.div_ceil(WORD_BITS);
        // For each byte that has been met, the elements that match it.
        let mut accepting = [const { Vec::new() }; 256];
        // Bit `n` is set while the first `n + 1` elements match the bytes just read.
        let mut matched = vec![0_u64; words];
        let last = text.iter().position(|&byte| {
            let accepting = &mut accepting[usize::from(byte)];
            if accepting.is_empty() {
                accepting.resize(words, 0_u64);
                for (at, element) in elements(self.pattern).enumerate() {
                    let accepts = u64::from(match_byte(element, byte, fold).0);
                    accepting[at / WORD_BITS] |= accepts << (at % WORD_BITS);
                }
            }
            let mut carry = 1;
            for (word, accepts) in matched.iter_mut().zip(accepting) {
                (*word, carry) = ((*word << 1 | carry) & *accepts, *word >> (WORD_BITS - 1));
            }
            matched[words - 1] >> ((self.len - 1) % WORD_BITS) == 1
        });
        last.map(|last| last + 1)
    }
}
