//! Prints a score as Redis does, on the stack.

use super::grisu;

/// Whole numbers up to this size are printed in full.
const WHOLE_MAX: u64 = 1 << 62;

/// The text of a score, such as `3`, `0.25`, `1.5e+300` or `-inf`.
#[derive(Clone, Copy)]
pub struct DoubleText {
    bytes: [u8; 31],
    len: u8,
}

impl DoubleText {
    pub fn new(value: f64) -> Self {
        let mut text = Self { bytes: [0; 31], len: 0 };
        if value.is_nan() {
            text.push("nan");
            return text;
        }
        if value.is_sign_negative() {
            text.push("-");
        }
        let (magnitude, mut buffer) = (value.abs(), itoa::Buffer::new());
        let whole = magnitude as u64;
        if whole <= WHOLE_MAX && whole as f64 == magnitude {
            text.push(buffer.format(whole));
        } else if magnitude.is_infinite() {
            text.push("inf");
        } else {
            let (digits, power) = grisu::decimal(magnitude);
            text.push_decimal(buffer.format(digits), power);
        }
        text
    }

    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }

    /// Lays out digits × 10^power, choosing the notation where Redis does.
    fn push_decimal(&mut self, digits: &str, power: i32) {
        let zeros = |count: i32| &"0000000"[..count as usize];
        let whole_digits = digits.len() as i32 + power;
        let exponent = whole_digits - 1;
        let positional = (-6..8).contains(&power) || (power < 0 && exponent.abs() < 4);
        if !positional {
            let (first, rest) = digits.split_at(1);
            self.push_all([first, if rest.is_empty() { "" } else { "." }, rest]);
            self.push(if exponent < 0 { "e" } else { "e+" });
            self.push(itoa::Buffer::new().format(exponent));
        } else if power >= 0 {
            self.push_all([digits, zeros(power)]);
        } else if whole_digits > 0 {
            let (whole, fraction) = digits.split_at(whole_digits as usize);
            self.push_all([whole, ".", fraction]);
        } else {
            self.push_all(["0.", zeros(-whole_digits), digits]);
        }
    }

    #[inline]
    fn push_all<const N: usize>(&mut self, pieces: [&str; N]) {
        pieces.into_iter().for_each(|piece| self.push(piece));
    }

    #[inline]
    fn push(&mut self, piece: &str) {
        self.bytes[self.len.into()..][..piece.len()].copy_from_slice(piece.as_bytes());
        self.len += piece.len() as u8;
    }
}

impl AsRef<[u8]> for DoubleText {
    fn as_ref(&self) -> &[u8] {
        self.as_bytes()
    }
}
