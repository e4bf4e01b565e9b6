//! The sizes and times that users are told of in `docs/compression.md`.

/// Compression starts when no more than this fraction of the limit is free.
pub const HEADROOM_DIVISOR: usize = 8;
/// It leaves this fraction of the limit to plain values, for the hot ones.
pub const PLAIN_SHARE_DIVISOR: usize = 16;
/// And only this for a write or a load that has no room. The last few would take long to find.
pub const LEAST_PLAIN_SHARE_DIVISOR: usize = 512;
/// In less memory than this, zstd's own would take too much of what it saves.
pub const MEMORY_MIN: usize = 2 << 20;
/// A value must shrink by this fraction to be kept compressed.
pub const SAVING_MIN_DIVISOR: usize = 8;
/// With memory to spare, a value is compressed once it has been idle for this long.
pub const IDLE_MS: u64 = 10 * 60_000;
/// The longest that a write waits for compression before it is refused.
pub const WRITE_PATIENCE_MS: u64 = 250;
/// From this length on, one expansion takes as long as several commands.
pub const LARGE_VALUE_BYTES: usize = 64 << 10;
/// A hash is copied under its shard's lock, so it must be smaller than a string may be.
pub const HASH_BYTES_MAX: usize = 2 << 20;

/// The longest value that is compressed. Reading it takes that much memory beside the limit.
pub fn value_bytes_max(limit: usize) -> usize {
    (limit / 8).min(8 << 20)
}
