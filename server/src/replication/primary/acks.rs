//! What depends on the replicas' acknowledgements: `WAIT`, `WAITAOF`, `min-replicas-to-write`, and a stop.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use ebbcache_engine::Waiter;
use ebbcache_engine::dispatch::{Args, Call, Context};
use ebbcache_engine::error::CommandError;
use ebbcache_protocol::Reply;
use parking_lot::Mutex;

use super::Primary;
use super::follower::{Follower, Stage};
use super::waits::{Goal, Tally, Wait};
use crate::client::{Client, ClientFlags};

const TOO_FEW_REPLICAS: CommandError =
    CommandError::new("NOREPLICAS Not enough good replicas to write.");
const CATCH_UP_PERIOD: Duration = Duration::from_millis(2);

impl Primary {
    /// Has the replicas say at once that they have applied all that has been logged.
    pub fn request_acks(&self) {
        if self.has_replicas() {
            self.asked_at.store(self.log().end().offset, Relaxed);
            self.log().announce(&["REPLCONF", "GETACK", "*"]);
        }
    }

    pub(super) fn note_ack(&self, follower: &Follower, offset: u64, synced: Option<u64>) {
        let mut progress = follower.progress();
        (progress.acked, progress.synced) = (Some(offset), synced);
        drop(progress);
        self.settle_waits();
        self.review_min_replicas();
        self.acked.notify_waiters();
    }

    fn tally(&self, offset: u64, goal: Goal) -> Tally {
        let has_it = |follower: &&Arc<Follower>| match goal {
            Goal::Applied { .. } => follower.has_applied(offset),
            Goal::Synced { .. } => {
                follower.progress().synced.is_some_and(|synced| synced >= offset)
            }
        };
        let has_own = matches!(goal, Goal::Synced { .. }) && self.log().is_synced_to(offset);
        Tally { goal, has_own, replicas: self.followers.read().iter().filter(has_it).count() }
    }

    /// A replica ends every `WAIT`, since the offsets may come to stand for another's writes.
    pub fn settle_waits(&self) -> Option<Instant> {
        self.waits.settle(self.lineage.is_replica(), |offset, goal| self.tally(offset, goal))
    }

    pub fn refuse_waits_for_own_file(&self, error: &CommandError) {
        self.waits.refuse_own(error);
    }

    /// Answers once the client's writes have reached `goal`, or after `timeout` unless that is zero.
    pub fn wait(
        &self,
        cx: &mut Context,
        args: &Args,
        (goal, timeout): (Goal, Duration),
        reply: &mut Reply,
    ) {
        // The log may have started afresh since the client wrote.
        let offset = cx.logged_to().min(self.log().end().offset);
        let tally = self.tally(offset, goal);
        match (!tally.is_enough()).then(|| cx.suspend(args, reply)).flatten() {
            Some(waiter) => {
                let deadline = Instant::now().checked_add(timeout).filter(|_| !timeout.is_zero());
                self.add_wait(Wait { waiter: Arc::downgrade(&waiter), offset, goal, deadline });
            }
            None => tally.write(reply),
        }
    }

    fn add_wait(&self, wait: Wait) {
        let (offset, has_deadline) = (wait.offset, wait.deadline.is_some());
        self.waits.add(wait);
        // An acknowledgement may have come since it counted.
        self.settle_waits();
        if self.asked_at.load(Relaxed) < offset.max(1) {
            self.request_acks();
        }
        if has_deadline {
            self.wake_tender();
        }
    }

    /// Ends a `WAIT` as if its time were up. False if the waiter is not in one.
    pub fn cut_wait_short(&self, waiter: &Arc<Waiter>) -> bool {
        let is_here = self.waits.cut_short(waiter);
        self.settle_waits();
        is_here
    }

    /// Those that have answered within `min-replicas-max-lag`.
    pub fn good_replicas(&self) -> usize {
        let lag_max = u64::from(self.settings.get().replication.min_replicas_lag_seconds);
        let is_good = |follower: &&Arc<Follower>| {
            let progress = follower.progress();
            progress.acked.is_some() && progress.heard.elapsed().as_secs() <= lag_max
        };
        self.followers.read().iter().filter(is_good).count()
    }

    pub(super) fn review_min_replicas(&self) {
        // Of two reviews at once, the one with the older count must not finish last.
        static REVIEWING: Mutex<()> = Mutex::new(());
        let _alone = REVIEWING.lock();
        let wanted = self.settings.get().replication.replicas_needed();
        let is_short = wanted > 0 && self.good_replicas() < wanted;
        self.clients.set_on_all(ClientFlags::TOO_FEW_REPLICAS, is_short);
    }

    /// For a client that is flagged `TOO_FEW_REPLICAS`.
    #[cold]
    pub fn refusal(&self, client: &Client, call: &Call) -> Option<CommandError> {
        (call.begins_writing(client) && !self.lineage.is_replica()).then_some(TOO_FEW_REPLICAS)
    }

    /// For a stop, once clients have gone: ends the log, and waits until the replicas have it all.
    /// They can then go on from the last snapshot without a full copy.
    pub async fn let_replicas_catch_up(&self) {
        if !self.has_replicas() || self.lineage.is_replica() {
            return;
        }
        self.keep_quiet(true);
        self.engine.keyspace.hold_removals(true);
        let (last_change, started) = (self.log().end().offset, Instant::now());
        self.request_acks();
        let is_behind = |follower: &Arc<Follower>| {
            let (stage, sent) = {
                let progress = follower.progress();
                (progress.stage, progress.sent)
            };
            let is_unconfirmed = follower.acknowledges && !follower.has_applied(last_change);
            stage == Stage::Online && (is_unconfirmed || sent < self.log().end().offset)
        };
        let patience = self.settings.get().replication.shutdown_timeout_seconds.into();
        while let Some(behind) = self.replicas().into_iter().find(is_behind) {
            if started.elapsed().as_secs() >= patience {
                return tracing::warn!(
                    "the replica {}:{} is still behind",
                    behind.host,
                    behind.port
                );
            }
            tokio::time::sleep(CATCH_UP_PERIOD).await;
        }
    }
}
