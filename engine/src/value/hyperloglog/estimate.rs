//! From an element to a register, and from the registers to a cardinality. Both follow Redis to
//! the bit, so that sketches can move between the two and be merged.

use super::{INDEX_BITS, REGISTERS};

/// The bits of the hash whose trailing zeros are counted.
const RANK_BITS: usize = 64 - INDEX_BITS;

/// How many registers hold each rank.
pub type Histogram = [u32; 64];

/// Appleby's MurmurHash64A, with Redis's seed.
#[inline]
fn hash(bytes: &[u8]) -> u64 {
    const SEED: u64 = 0xADC8_3B19;
    let scramble = |word: u64| word.wrapping_mul(0xC6A4_A793_5BD1_E995);
    let fold = |word: u64| word ^ word >> 47;
    let (words, rest) = bytes.as_chunks();
    let mut state = words.iter().fold(SEED ^ scramble(bytes.len() as u64), |state, &word| {
        scramble(state ^ scramble(fold(scramble(u64::from_le_bytes(word)))))
    });
    if !rest.is_empty() {
        state = scramble(state ^ rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)));
    }
    fold(scramble(fold(state)))
}

/// The element's register, and the rank that it raises it to.
#[inline]
pub fn place(element: &[u8]) -> (usize, u8) {
    let hash = hash(element);
    (hash as usize % REGISTERS, (hash >> INDEX_BITS | 1 << RANK_BITS).trailing_zeros() as u8 + 1)
}

/// Adds terms until they no longer change the sum.
fn converge(mut sum: f64, mut term: impl FnMut() -> f64) -> f64 {
    loop {
        let next = sum + term();
        if next == sum {
            return sum;
        }
        sum = next;
    }
}

/// The correction for the `share` of registers that are still zero.
fn sigma(share: f64) -> f64 {
    if share == 1.0 {
        return f64::INFINITY;
    }
    let (mut power, mut weight) = (share, 0.5);
    converge(share, || {
        (power, weight) = (power * power, weight * 2.0);
        power * weight
    })
}

/// The correction for saturated registers; `share` is of the others.
fn tau(share: f64) -> f64 {
    if share == 0.0 || share == 1.0 {
        return 0.0;
    }
    let (mut root, mut weight) = (share, 1.0);
    let sum = converge(1.0 - share, || {
        (root, weight) = (root.sqrt(), weight * 0.5);
        -(1.0 - root).powi(2) * weight
    });
    sum / 3.0
}

/// Ertl's improved raw estimator. Where only a forged sketch can take it, beyond 63 bits, the
/// result is the smallest integer, as in Redis.
pub fn cardinality(histogram: &Histogram) -> i64 {
    const ALPHA: f64 = 0.5 * std::f64::consts::LOG2_E;
    let registers = REGISTERS as f64;
    let share = |rank: usize| f64::from(histogram[rank]) / registers;
    let saturated = registers * tau(1.0 - share(RANK_BITS + 1));
    let halve = |sum: f64, &count: &u32| (sum + f64::from(count)) * 0.5;
    let sum = histogram[1..=RANK_BITS].iter().rfold(saturated, halve) + registers * sigma(share(0));
    let estimate = (ALPHA * registers * registers / sum).round();
    if estimate < i64::MAX as f64 { estimate as i64 } else { i64::MIN }
}
