//! The latest refusal of each kind, with the circumstances in which it happened. By the time that
//! anyone looks, the memory may have been freed or the limit raised.

use crossbeam::atomic::AtomicCell;
use ebbcache_engine::error::CommandError;

/// A refusal is news for this long.
const RECENT_SECONDS: u64 = 15;
/// Coarse, so that a flood of refusals writes no shared memory.
const MEMORY_GRAIN: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Circumstances {
    uptime_seconds: u64,
    settings_version: u64,
    pub used_memory: usize,
}

impl Circumstances {
    pub fn new(uptime_seconds: u64, settings_version: u64, used_memory: usize) -> Self {
        let used_memory = used_memory - used_memory % MEMORY_GRAIN;
        Self { uptime_seconds, settings_version, used_memory }
    }
}

#[derive(Default)]
pub struct Latest(AtomicCell<Option<Circumstances>>);

impl Latest {
    pub fn note(&self, now: Circumstances) {
        if self.0.load() != Some(now) {
            self.0.store(Some(now));
        }
    }

    /// Unless it is old, or a setting has changed since. If that was no cure, another will come.
    pub fn recent(&self, now: Circumstances) -> Option<Circumstances> {
        self.0.load().filter(|then| {
            then.settings_version == now.settings_version
                && now.uptime_seconds <= then.uptime_seconds + RECENT_SECONDS
        })
    }
}

#[derive(Default)]
pub struct Refusals {
    /// A write that found no room under `maxmemory`.
    pub write: Latest,
    /// Any other `OOM`: a reply, a script or a request that is past a limit of its own.
    pub oversized: Latest,
    /// A connection past `maxclients`.
    pub connection: Latest,
}

impl Refusals {
    /// The kind that an error reply belongs to, if any. A script adds to the text of one.
    pub fn kind_of(&self, error: &CommandError) -> Option<&Latest> {
        let (text, no_room) = (error.as_bytes(), CommandError::OUT_OF_MEMORY);
        let kind = if text.starts_with(no_room.as_bytes()) { &self.write } else { &self.oversized };
        text.starts_with(b"OOM ").then_some(kind)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_is_news_until_it_is_old_or_a_setting_changes() {
        let (latest, at) =
            (Latest::default(), |second, version| Circumstances::new(second, version, 0));
        assert_eq!(latest.recent(at(0, 0)), None);
        latest.note(at(100, 1));
        let later = [at(100 + RECENT_SECONDS, 1), at(101 + RECENT_SECONDS, 1), at(100, 2)];
        assert_eq!(later.map(|now| latest.recent(now)), [Some(at(100, 1)), None, None]);
    }
}
