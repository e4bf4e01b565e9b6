//! What the host can rely on when it stops writes.

use std::cell::Cell;
use std::sync::Arc;

use ebbcache_protocol::{Reply, Resp};

use super::{MIB, fill, limited};
use crate::dispatch::{Admission, Batch, Call, Engine, Host, Session, Stop, Worker};
use crate::keyspace::Observer;
use crate::stats::Count;
use crate::testing::TestCache;

/// Admits one call, just as another thread would be pausing it.
struct Overtaken {
    engine: Arc<Engine>,
    is_paused: Cell<bool>,
}

impl Observer for Overtaken {}

impl Host for Overtaken {
    fn admit(&self, _: &Call) -> Admission {
        if self.is_paused.replace(true) {
            return Admission::Defer;
        }
        self.engine.keyspace.admit_again();
        Admission::Run
    }
}

#[test]
fn a_write_that_was_admitted_just_before_a_pause_does_not_run() {
    let mut cache = TestCache::new(Resp::V2);
    let engine = || Arc::clone(&cache.engine);
    let (mut worker, mut session) = (Worker::new(engine()), Session::new(engine()));
    let host = Overtaken { engine: engine(), is_paused: Cell::new(false) };
    let batch = Batch { words: &[b"set", b"k", b"v"], ends: &[3], reply_bytes_max: usize::MAX };
    for stop in [Stop::Retry, Stop::Deferred] {
        assert_eq!(worker.run(&mut session, &host, batch, &mut Reply::default()).stop, stop);
    }
    cache.check("EXISTS k", ":0\r\n");
}

#[test]
fn nothing_is_evicted_or_expires_unasked_while_the_keyspace_rests() {
    let mut cache = limited(0, "allkeys-lru");
    fill(&mut cache, "k", 0..1500, 1000, &[]);
    fill(&mut cache, "brief", 0..10, 10, &["PX", "10"]);
    cache.engine.keyspace.rest(true);
    cache.configure(|config| config.maxmemory = MIB);
    cache.advance_ms(100);
    cache.maintain();
    assert_eq!(cache.try_run(&["SET", "k", "v"]), None);
    cache.check("DBSIZE", ":1510\r\n");
    cache.engine.keyspace.rest(false);
    cache.maintain();
    assert!(cache.count(Count::EvictedKeys) > 400 && cache.count(Count::ExpiredKeys) == 10);
}
