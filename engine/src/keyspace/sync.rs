//! What `lock` is built on. Its model test supplies these names from `shuttle`.

pub use std::hint::spin_loop;
use std::sync::LazyLock;
pub use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};
use std::time::Instant;

/// A microsecond or two: several ordinary commands.
pub const SPINS: usize = 64;

/// Real time in tenths of a millisecond, whatever clock the keys live by.
pub fn ticks() -> u32 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    (START.elapsed().as_micros() / 100) as u32
}
