//! One client's options for tracking.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};

use bitflags::bitflags;
use ebbcache_engine::dispatch::{Command, Session};
use ebbcache_engine::error::{CommandError, Result};
use parking_lot::Mutex;

use super::prefix_map::PrefixMap;

bitflags! {
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub struct TrackingMode: u8 {
        const BCAST = 1;
        const OPTIN = 1 << 1;
        const OPTOUT = 1 << 2;
        /// `CLIENT CACHING` has made an exception of the next command.
        const CACHING = 1 << 3;
        const NOLOOP = 1 << 4;
        const BROKEN_REDIRECT = 1 << 5;
    }
}

/// One client's options, while it is `ClientFlags::TRACKING`.
#[derive(Default)]
pub struct Tracker {
    pub(super) mode: AtomicU8,
    /// The id of the client that gets its invalidations, or 0.
    pub(super) redirect: AtomicU64,
    pub(super) prefixes: Mutex<PrefixMap<()>>,
}

impl Tracker {
    pub fn mode(&self) -> TrackingMode {
        TrackingMode::from_bits_retain(self.mode.load(Relaxed))
    }

    pub fn set(&self, mode: TrackingMode, on: bool) {
        if on {
            self.mode.fetch_or(mode.bits(), Relaxed);
        } else if self.mode().intersects(mode) {
            self.mode.fetch_and(!mode.bits(), Relaxed);
        }
    }

    /// `CLIENT CACHING` covers one command or transaction, not counting `CLIENT` subcommands.
    pub fn end_caching_exception(&self, after: Option<&Command>, session: &Session) {
        if session.queued().is_none() && !after.is_some_and(|it| it.name.starts_with("client|")) {
            self.set(TrackingMode::CACHING, false);
        }
    }

    pub fn prefixes(&self) -> Vec<Box<[u8]>> {
        self.prefixes.lock().0.keys().cloned().collect()
    }

    /// Refuses prefixes that would tell it of one key twice.
    pub fn check_prefixes(&self, added: &[&[u8]]) -> Result {
        let overlap = |first: &[u8], which: &str, second: &[u8]| {
            let end = b"'. Prefixes for a single client must not overlap.";
            let which = format!("' overlaps with {which} prefix '");
            Err(CommandError::text(
                [b"ERR Prefix '", first, which.as_bytes(), second, end].concat(),
            ))
        };
        let (existing, mut earlier) = (self.prefixes.lock(), PrefixMap::default());
        for &prefix in added {
            if let Some(other) = earlier.overlapping(prefix) {
                return overlap(other, "another provided", prefix);
            }
            if let Some(other) = existing.overlapping(prefix) {
                return overlap(prefix, "an existing", other);
            }
            earlier.0.insert(prefix.into(), ());
        }
        Ok(())
    }
}
