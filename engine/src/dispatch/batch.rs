//! Runs a pipeline of requests, with their cache misses overlapped.
//!
//! Misses decide what a pipelined command costs. So a first pass looks up each command and hashes
//! its keys, further passes start loading buckets and then records, and only then do the commands
//! run, in order, each under its own locks.

use ebbcache_protocol::Reply;
use smallvec::SmallVec;

use super::{Command, Context, Engine, Flags, Host, Locking, Progress, Session, Stop, Worker};
use crate::keyspace::{Driver, Keyspace, ShardSet};
use crate::shard::Key;
use crate::table::KeyHash;

/// The most requests that are prepared at a time.
const WINDOW: usize = 64;
/// The locks of the request this far ahead are prefetched.
const LOCKS_AHEAD: usize = 2;
/// No further request starts after this long, so that slow ones do not hold up other clients.
const BATCH_NANOS: u64 = 500_000;

/// Requests of at least one word each, borrowed from a read buffer.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    /// The words of all the requests.
    pub words: &'a [&'a [u8]],
    /// Where each request ends in `words`.
    pub ends: &'a [usize],
    /// No further request starts once the reply buffer is this long.
    pub reply_bytes_max: usize,
}

/// A request, looked up and routed.
pub(super) struct Prepared<'a> {
    pub request: &'a [&'a [u8]],
    pub command: Option<&'static Command>,
    pub shards: ShardSet,
    pub first_key: Option<Key<'a>>,
    has_more_keys: bool,
}

impl<'a> Prepared<'a> {
    #[inline(always)]
    pub fn new(
        keyspace: &Keyspace,
        command: Option<&'static Command>,
        request: &'a [&'a [u8]],
        mut each_key: impl FnMut(KeyHash),
    ) -> Self {
        let (mut shards, mut first_key, mut has_more_keys) = (ShardSet::default(), None, false);
        if let Some(command) = command {
            command.for_each_key(request, |key, _| {
                let key = Key::new(key);
                shards.insert(keyspace.shard_of(key.hash));
                has_more_keys = first_key.is_some();
                first_key.get_or_insert(key);
                each_key(key.hash);
            });
        }
        Self { request, command, shards, first_key, has_more_keys }
    }

    #[inline(always)]
    pub fn lone_key(&self) -> Option<Key<'a>> {
        self.first_key.filter(|_| !self.has_more_keys)
    }
}

impl Engine {
    /// With the shards dealt out to so many lanes: the one that has all that a logged request touches.
    #[inline]
    pub fn lane_of(&self, request: &[&[u8]], lanes: usize) -> Option<usize> {
        let command = self.registry.original().lookup(request);
        let command = command.filter(|it| matches!(it.locking, Locking::Keys));
        let shards = Prepared::new(&self.keyspace, command, request, |_| {}).shards;
        let lane = shards.iter().next()? % lanes;
        shards.all_pass(|shard| shard % lanes == lane).then_some(lane)
    }
}

impl Worker {
    /// Has the next batch also start loading the first key of `request`, which is to run soon after.
    pub fn expect(&mut self, session: &Session, request: &[&[u8]]) {
        let command = session.registry().lookup(request);
        let spec = command.and_then(|command| command.key_specs().first());
        if let Some(at) = spec.and_then(|spec| spec.keys.positions(request).next()) {
            let member = member_named(command, request);
            self.prefetch.add(session.database, KeyHash::of(request[at]), member);
        }
    }

    pub fn run(
        &mut self,
        session: &mut Session,
        host: &dyn Host,
        batch: Batch,
        reply: &mut Reply,
    ) -> Progress {
        let (keyspace, registry) = (&self.engine.keyspace, session.registry());
        let db = Driver::new(keyspace, &mut self.local, host);
        let mut cx = Context::new(db, session, host, registry);
        let (mut start, mut done) = (0, 0);
        while done < batch.ends.len() {
            let mut window = SmallVec::<[Prepared; WINDOW]>::new();
            for &end in batch.ends[done..].iter().take(WINDOW) {
                let request = &batch.words[std::mem::replace(&mut start, end)..end];
                let command =
                    registry.lookup(request).or_else(|| cx.session.peers_command(request));
                let member = member_named(command, request);
                let each_key = |hash| self.prefetch.add(cx.selected(), hash, member);
                window.push(Prepared::new(keyspace, command, request, each_key));
                if self.prefetch.has_enough() {
                    break;
                }
            }
            cx.db.prefetch(&mut self.prefetch);
            for (index, prepared) in window.iter().enumerate() {
                if keyspace.has_rivals()
                    && let Some(ahead) = window.get(index + LOCKS_AHEAD)
                {
                    cx.db.prefetch_locks(&ahead.shards);
                }
                let stop = cx.execute(prepared, reply);
                done += usize::from(!matches!(stop, Some(Stop::Retry | Stop::Deferred)));
                let is_late = cx.db.stopwatch().last() >= BATCH_NANOS;
                if stop.is_some() || is_late || reply.len() >= batch.reply_bytes_max {
                    return progress(&mut cx.db, done, stop.unwrap_or(Stop::Done));
                }
            }
        }
        progress(&mut cx.db, done, Stop::Done)
    }
}

fn progress(db: &mut Driver, done: usize, stop: Stop) -> Progress {
    db.compressor().after_batch();
    Progress { done, stop, nanos: db.stopwatch().last(), now_ms: db.stopwatch().now_ms() }
}

/// For the commands whose values are worth following: the member, or failing that any hash.
#[inline]
fn member_named(command: Option<&Command>, request: &[&[u8]]) -> Option<KeyHash> {
    if command?.is(Flags::VISITS_ENDS) {
        return Some(KeyHash::default());
    }
    let command = command.filter(|it| it.is(Flags::NAMES_MEMBER | Flags::ENDS_WITH_MEMBER))?;
    let member = if command.is(Flags::NAMES_MEMBER) { request.get(2) } else { request.last() };
    member.map(|member| KeyHash::of(member))
}
