//! The primary's own thread. It may wait for the disk, and goes on while a worker is in a long
//! command. With no replica, backlog or `WAIT` it sleeps until there is one.

use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use super::Primary;
use super::follower::{Follower, Stage};
use crate::settings::Settings;
use crate::snapshots::{Folder, nameless_file};

/// A few megabytes of the stream can come in either time.
const BUSY_PERIOD: Duration = Duration::from_millis(3);
const IDLE_PERIOD: Duration = Duration::from_millis(20);
const BACKLOG_PERIOD: Duration = Duration::from_secs(1);
/// `client-output-buffer-limit` counts only the lag beyond this multiple of the data set. Cutting
/// off a replica any sooner would cost a full copy, during which it would fall as far behind again.
const LAG_ALLOWED_FACTOR: u64 = 8;

impl Primary {
    /// Runs for ever.
    pub fn tend(&self, folder: &Folder) {
        self.tender.get_or_init(thread::current);
        let (mut pinged, mut last_end) = (Instant::now(), 0);
        loop {
            let (settings, end) = (self.settings.get(), self.log().end().offset);
            for follower in self.replicas() {
                self.spill(&follower, end, folder);
                self.check(&follower, end, &settings);
            }
            self.ping_if_due(&mut pinged, &settings);
            self.review_min_replicas();
            let period = match self.review_backlog(&settings) {
                _ if self.has_replicas() && end != last_end => Some(BUSY_PERIOD),
                _ if self.has_replicas() => Some(IDLE_PERIOD),
                is_kept => is_kept.then_some(BACKLOG_PERIOD),
            };
            last_end = end;
            let until_deadline =
                self.settle_waits().map(|at| at.saturating_duration_since(Instant::now()));
            period
                .into_iter()
                .chain(until_deadline)
                .min()
                .map_or_else(thread::park, thread::park_timeout);
        }
    }

    fn spill(&self, follower: &Follower, end: u64, folder: &Folder) {
        loop {
            let mut feed = follower.feed.lock();
            if !feed.is_due_to_spill(end) || follower.is_closed() {
                return;
            }
            // Closed before the feed is let go, so that nothing is sent from beyond a gap.
            if let Err(error) = feed.spill(|| nameless_file(folder.path())) {
                return follower.close(format_args!("it is too far behind: {error}"));
            }
        }
    }

    fn check(&self, follower: &Follower, end: u64, settings: &Settings) {
        let mut progress = follower.progress();
        let is_silent = follower.acknowledges
            && progress.stage == Stage::Online
            && progress.heard.elapsed().as_secs() >= settings.replication.timeout_seconds.into();
        let allowed = self.engine.keyspace.used_memory() as u64 * LAG_ALLOWED_FACTOR;
        let counted = end.saturating_sub(progress.sent + allowed) as usize;
        let limit = settings.client_output_buffer_limit.replica;
        let is_over_limit = limit.is_broken(counted, &mut progress.over_soft_limit);
        drop(progress);
        if is_silent {
            follower.close("it has been silent for repl-timeout");
        } else if is_over_limit && !follower.is_closed() {
            follower.client.server.output_limit_disconnections.fetch_add(1, Relaxed);
            follower.close("it is over client-output-buffer-limit");
        }
    }

    /// A replica's log takes no pings of its own, but passes on its primary's.
    fn ping_if_due(&self, pinged: &mut Instant, settings: &Settings) {
        if !self.has_replicas() || self.is_quiet.load(Relaxed) {
            *pinged = Instant::now();
        } else if pinged.elapsed().as_secs() >= settings.replication.ping_period_seconds.into() {
            *pinged = Instant::now();
            self.log().announce(&["PING"]);
        }
    }
}
