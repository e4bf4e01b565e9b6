//! A cut holds every key from before it, and the last cut lets no write follow.

use super::*;
use crate::Saved;
use crate::dispatch::Worker;
use crate::keyspace::{Ticket, Wanted};

#[test]
fn compaction_hides_no_record_from_the_sweep() {
    let mut cache = TestCache::new(Resp::V2);
    (0..6000).for_each(|n| cache.check(&format!("SET k{n} {n:040}"), OK));
    (0..6000).filter(|n| n % 3 > 0).for_each(|n| cache.check(&format!("DEL k{n}"), ":1\r\n"));
    let (cut, mut saved) = (cut(&cache), Vec::new());
    (0..40).for_each(|_| {
        saved.extend({
            let mut step = Vec::new();
            cache.engine.keyspace.sweeper().sweep(&mut step);
            step
        })
    });
    cache.maintain();
    assert!(cache.count(crate::stats::Count::CompactedPages) > 0);
    let rest = finish(&cache, &cut, FieldTtls::Redis).unwrap().integer("DBSIZE");
    assert_eq!(saved.iter().flat_map(Saved::entries).count() + rest as usize, 2000);
}

#[test]
fn no_write_follows_the_last_cut() {
    let mut cache = TestCache::new(Resp::V2);
    let cut = cache.engine.keyspace.sweeper().try_cut(true).unwrap();
    finish(&cache, &cut, FieldTtls::Redis).unwrap();
    assert_eq!(cache.try_run(&["SET", "k", "v"]), None);
    cache.check("GET k", "$-1\r\n");
}

#[test]
fn the_last_cut_waits_for_a_script_that_has_yet_to_reach_a_key() {
    let cache = TestCache::new(Resp::V2);
    let mut worker = Worker::new(cache.engine.clone());
    let mut script = worker.driver(&load::Unobserved);
    let token_alone = Wanted::default().with_token_if(true);
    assert!(script.lock(&token_alone, false, &mut Ticket::default()));
    assert!(cache.engine.keyspace.sweeper().try_cut(true).is_none());
    script.unlock();
    assert!(cache.engine.keyspace.sweeper().try_cut(true).is_some());
}
