//! Tells which plain values should go first.
//!
//! A value that has not been used since it was written always goes. Those that have been used stay
//! until they fill most of the plain share, and then the ones that have been idle longest go.

/// The part of the plain bytes that used values may have. The fewer the others, the longer the
/// search for them.
const USED_SHARE_MAX: f32 = 0.67;
/// What is left of an observation's weight after the next one.
const FADING: f32 = 0.99;
/// The steps of the threshold, which balance when one value in eight lies above it.
const RAISE: f32 = 1.24;
const LOWER: f32 = 0.97;

#[derive(Default)]
pub struct Heat {
    recent_bytes: f32,
    recent_used_bytes: f32,
    threshold: Option<f32>,
}

impl Heat {
    /// Learns from a value that was met by chance. `age` is in any unit, and `None` if it is unused.
    pub fn is_cold(&mut self, bytes: usize, age: Option<u64>) -> bool {
        self.recent_bytes = self.recent_bytes * FADING + bytes as f32;
        self.recent_used_bytes = self.recent_used_bytes * FADING + age.map_or(0, |_| bytes) as f32;
        let Some(age) = age.map(|age| age as f32 + 1.0) else { return true };
        let threshold = self.threshold.get_or_insert(2.0 * age);
        let is_old = age >= *threshold;
        *threshold *= if is_old { RAISE } else { LOWER };
        is_old && self.recent_used_bytes > self.recent_bytes * USED_SHARE_MAX
    }
}
