//! What the log keeps for replicas: the backlog, and a feed for each of them.

use std::time::Instant;

use super::Primary;
use super::feed::Feed;
use crate::settings::Settings;

/// A replica that is further behind than this and the backlog is fed from the disk.
const IN_MEMORY_BYTES: u64 = 2 << 20;
/// If the disk cannot keep up, the log holds this fraction of the process's memory for it at most.
const STRAGGLING_DIVISOR: usize = 8;

impl Primary {
    /// Keeps the latest changes from now on, until `repl-backlog-ttl` finds them unused.
    pub fn keep_backlog(&self) {
        let mut used = self.backlog_used.lock();
        *used = Some(Instant::now());
        self.log().keep_backlog(Some(self.settings.get().replication.backlog_bytes));
        self.wake_tender();
    }

    pub fn has_backlog(&self) -> bool {
        self.backlog_used.lock().is_some()
    }

    /// A feed from the offset that a replica has reached, if the backlog reaches back that far.
    pub(super) fn resume(&self, id: &[u8], offset: u64) -> Option<Feed> {
        let (in_memory_max, lag_max) = self.lags();
        let history = self.lineage.history();
        let is_ours = history.is_shared && history.includes(id, offset);
        let reader = is_ours.then(|| self.log().reader_at(offset, lag_max))??;
        self.keep_backlog();
        Some(Feed::new(reader, in_memory_max))
    }

    /// A feed from now on, for a replica whose copy is yet to be taken.
    pub(super) fn start_feed(&self) -> Feed {
        let (in_memory_max, lag_max) = self.lags();
        self.keep_backlog();
        self.lineage.share();
        Feed::new(self.log().reader(lag_max), in_memory_max)
    }

    /// From where a feed spills, and from where it is given up because it has not.
    fn lags(&self) -> (u64, u64) {
        let in_memory = IN_MEMORY_BYTES.max(self.settings.get().replication.backlog_bytes as u64);
        let straggling = self.engine.keyspace.capacity() / STRAGGLING_DIVISOR;
        (in_memory, in_memory.saturating_add(straggling as u64))
    }

    /// Drops the backlog if it has long been of no use. Says whether there is one.
    pub(super) fn review_backlog(&self, settings: &Settings) -> bool {
        let mut backlog_used = self.backlog_used.lock();
        let Some(used) = &mut *backlog_used else { return false };
        let ttl = u64::from(settings.replication.backlog_ttl_seconds);
        if self.has_replicas() || self.lineage.is_replica() {
            *used = Instant::now();
        } else if ttl > 0 && used.elapsed().as_secs() >= ttl {
            // Changes go unrecorded from here on, so the offset no longer stands for the keys.
            self.lineage.forget();
            self.log().keep_backlog(None);
            *backlog_used = None;
            tracing::info!("dropped the backlog, since no replica has come for {ttl} seconds");
        }
        backlog_used.is_some()
    }
}
