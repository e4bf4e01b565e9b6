//! What `lock` is built on. Its model test supplies these names from `shuttle`.

pub use std::hint::spin_loop;
pub use std::sync::atomic::{AtomicBool, AtomicU64};

/// A microsecond or two: several ordinary commands.
pub const SPINS: usize = 64;
