//! The increments that are being written: the current one and, during a rewrite, the next.
//!
//! From a rewrite's cut on, each change goes to both. So the manifest changes once, when the new
//! base is whole, nobody waits for that, and a rewrite that fails leaves nothing behind. Around
//! that change a crash may bring back either increment, and both are kept as durable as promised.
//!
//! With no current increment, the disk has an earlier state at most, and only a rewrite helps.

use std::io;
use std::time::Duration;

use super::tail::{Fault, Progress, Tail};

#[derive(Default)]
pub struct Files {
    pub current: Option<Tail>,
    /// Or why it was given up.
    pub next: Option<io::Result<Tail>>,
    /// Whether the manifest may name `next` already.
    pub is_next_listed: bool,
    /// From the first base until the file is turned off, no write is answered without it.
    pub is_promised: bool,
    /// Why the latest changes are not in the file.
    pub failure: Option<String>,
    /// Why further changes might not fit.
    pub shortage: Option<String>,
    /// Of the parts before the current one.
    pub earlier_bytes: u64,
}

impl Files {
    /// `unwritten_max` is how much may wait in memory for a disk that fails.
    pub fn flush(&mut self, end: u64, second: Option<u64>, unwritten_max: usize) {
        if let Some(Ok(next)) = &mut self.next {
            match next.flush(end, second) {
                Ok(()) => {}
                Err(Fault::Disk(error)) => self.give_up_next(error),
                Err(Fault::Gap) => self.give_up_next(io::Error::new(
                    io::ErrorKind::Interrupted,
                    "the changes since its snapshot are no longer kept",
                )),
            }
        }
        let Some(current) = &mut self.current else { return };
        match current.flush(end, second) {
            Ok(()) => {
                self.failure = None;
                self.shortage = current.reserve().err().map(|error| error.to_string());
            }
            Err(Fault::Disk(error)) => {
                self.failure = Some(error.to_string());
                self.current.take_if(|current| current.unwritten_bytes() > unwritten_max);
            }
            Err(Fault::Gap) => self.current = None,
        }
    }

    /// If the manifest may name it, the current one is of no more use either.
    pub fn give_up_next(&mut self, error: io::Error) {
        if std::mem::take(&mut self.is_next_listed) {
            self.current = None;
        }
        self.next = Some(Err(error));
    }

    /// Makes `tail` the current one, and gives back the one before.
    pub fn go_on_in(&mut self, tail: Tail, earlier_bytes: u64) -> Option<Tail> {
        let fresh =
            Self { current: Some(tail), is_promised: true, earlier_bytes, ..Self::default() };
        std::mem::replace(self, fresh).current
    }

    /// Those that a crash may bring back.
    fn listed(&mut self) -> impl Iterator<Item = &mut Tail> {
        let next = self.next.iter_mut().flatten().filter(|_| self.is_next_listed);
        self.current.iter_mut().chain(next)
    }

    /// For how long the oldest write has not been synced.
    pub fn unsynced_for(&mut self) -> Option<Duration> {
        self.listed().filter_map(|tail| tail.unsynced_since).min().map(|since| since.elapsed())
    }

    pub fn unsynced(&mut self) -> Vec<Progress> {
        self.listed().filter_map(|tail| tail.unsynced()).collect()
    }

    /// Tells the log how far the disk has it, whichever increment a crash brings back. Says whether
    /// that is news.
    pub fn report_synced(&mut self) -> bool {
        let offset = self.listed().map(|tail| tail.synced_offset).min();
        self.current.as_mut().zip(offset).is_some_and(|(tail, offset)| tail.report_synced(offset))
    }

    /// After a failure the system may have dropped the bytes, and a second sync would not say so.
    pub fn note_sync(&mut self, progress: &Progress, outcome: io::Result<()>) {
        let Some(tail) = self.listed().find(|tail| tail.has_made(progress)) else { return };
        let Err(error) = outcome else { return tail.note_synced(progress) };
        self.failure = Some(error.to_string());
        if self.current.take_if(|current| current.has_made(progress)).is_none() {
            self.give_up_next(error);
        }
    }
}

#[cfg(test)]
mod tests {
    use ebbcache_engine::clock::Clock;
    use ebbcache_engine::config::Config;
    use ebbcache_engine::keyspace::Keyspace;

    use super::*;

    #[test]
    fn a_write_is_not_reported_synced_until_each_increment_that_may_be_loaded_has_it() {
        let keyspace = Keyspace::new(1, 1, Config::default(), Clock::system());
        let log = keyspace.log();
        let [current, next] = [(); 2].map(|()| {
            let file = (tempfile::tempfile().unwrap(), 0);
            Tail::new(&keyspace, file, log.reader(u64::MAX), log.mark())
        });
        let (current, next) = (Some(current), Some(Ok(next)));
        let mut files = Files { current, next, is_next_listed: true, ..Files::default() };
        let end = log.announce(&["SET", "k", "v"]);
        files.flush(end, None, usize::MAX);
        let reports = files.unsynced().into_iter().map(|progress| {
            files.note_sync(&progress, Ok(()));
            files.report_synced();
            log.is_synced_to(end)
        });
        assert_eq!(Vec::from_iter(reports), [false, true]);
    }
}
