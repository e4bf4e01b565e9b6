//! Whatever happens during a sweep, the snapshot is the keyspace as it was at the cut.

use std::collections::VecDeque;
use std::io::{Seek, Write};

use ebbcache_protocol::{Frame, Resp};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::save::Output;
use super::*;
use crate::Saved;
use crate::config::Policy;
use crate::dispatch::Worker;
use crate::keyspace::{Cut, Sweep, Ticket, Wanted};
use crate::testing::{START_MS, TestCache};

const OK: &str = "+OK\r\n";
const DATABASES: usize = 3;

/// `K` is a key, `D` a database, `N` a small number, `T` a time to live and `V` a value.
const COMMON: &[&str] = &[
    "SET K V",
    "SET K V PX T",
    "APPEND K V",
    "INCR K",
    "SETRANGE K N x",
    "GET K",
    "DEL K",
    "GETEX K PERSIST",
    "PEXPIRE K T",
    "RENAME K K",
    "MOVE K D",
    "COPY K K REPLACE",
    "SELECT D",
    "HSET K N V",
    "HSET K N V N V N V",
    "HDEL K N",
    "HPEXPIRE K T FIELDS 2 N N",
    "HGET K N",
    "HSETEX K PX T FIELDS 1 N V",
    "HPERSIST K FIELDS 1 N",
    "RPUSH K V V V",
    "LPOP K",
    "LSET K 0 V",
    "LMOVE K K LEFT RIGHT",
    "SADD K N V N",
    "SPOP K",
    "SUNIONSTORE K K K",
    "ZADD K N V N V",
    "ZINCRBY K 1 N",
    "ZPOPMIN K",
    "MULTI",
    "EXEC",
    "EXEC",
    "EXEC",
];
const RARE: &[&str] = &["FLUSHDB", "FLUSHALL", "SWAPDB D D", "SWAPDB D D", "SETRANGE K 1100000 x"];

fn options(field_ttls: FieldTtls) -> SaveOptions {
    let (aux, spare_file) = (Vec::new(), Box::new(tempfile::tempfile));
    SaveOptions {
        threads: 2,
        compression: true,
        checksum: true,
        field_ttls,
        aux,
        spare_file,
        keeps_expired: false,
    }
}

fn text(frame: &Frame) -> String {
    let Frame::Bulk(bytes) = frame else { panic!("{frame:?}") };
    String::from_utf8_lossy(bytes).into()
}

fn sorted(frame: Frame) -> Vec<String> {
    let Frame::Array(items) = frame else { panic!("{frame:?}") };
    let mut items: Vec<_> = items.iter().map(text).collect();
    items.sort();
    items
}

/// Every key, with its deadline and value as commands give them.
fn contents(cache: &TestCache) -> Vec<(usize, String, Vec<Vec<u8>>)> {
    let (mut cache, mut all) = (cache.connect(), Vec::new());
    for database in 0..DATABASES {
        cache.check(&format!("SELECT {database}"), OK);
        for key in sorted(cache.ask("KEYS *")) {
            let mut parts = vec![cache.run(&["PEXPIRETIME", &key])];
            match &cache.run(&["TYPE", &key])[..] {
                b"+none\r\n" => continue,
                b"+string\r\n" => parts.push(cache.run(&["GET", &key])),
                b"+list\r\n" => parts.push(cache.run(&["LRANGE", &key, "0", "-1"])),
                b"+zset\r\n" => parts.push(cache.run(&["ZRANGE", &key, "0", "-1", "WITHSCORES"])),
                b"+set\r\n" => parts.push(cache.run(&["SORT", &key, "ALPHA"])),
                _ => sorted(cache.ask(&format!("HKEYS {key}"))).into_iter().for_each(|field| {
                    parts.push(cache.run(&["HGET", &key, &field]));
                    parts.push(cache.run(&["HPEXPIRETIME", &key, "FIELDS", "1", &field]));
                    parts.push(field.into());
                }),
            }
            all.push((database, key, parts));
        }
    }
    all
}

/// A cache whose clock is at `at`, with the file's keys.
/// A load is not recorded in the log, so no replica could follow it.
fn loaded(mut file: std::fs::File, at: u64) -> TestCache {
    let cache = TestCache::without_replica(Resp::V2);
    cache.advance_ms(at - START_MS);
    file.rewind().unwrap();
    let options = LoadOptions { threads: 2, checksum: true, partial: false };
    let source = Source::open(file, options).unwrap();
    assert!(source.load(&cache.engine, &LoadProgress::default()).unwrap().is_empty());
    cache.validate();
    cache
}

/// Takes a cut with no thread of its own; the test sweeps it.
fn cut(cache: &TestCache) -> Cut {
    cache.engine.keyspace.sweeper().try_cut(false).unwrap()
}

fn finish(cache: &TestCache, cut: &Cut, field_ttls: FieldTtls) -> std::io::Result<TestCache> {
    let (file, progress) = (tempfile::tempfile()?, SaveProgress::default());
    save(&cache.engine.keyspace, cut, &options(field_ttls), &file, &progress)?;
    Ok(loaded(file, cut.at))
}

struct Trial {
    cache: TestCache,
    rng: SmallRng,
    keys: usize,
}

impl Trial {
    fn request(&mut self) -> Vec<String> {
        let rng = &mut self.rng;
        let pattern = if rng.random_ratio(1, 150) { RARE } else { COMMON }.choose(rng).unwrap();
        let fill = |word: &str| match word {
            "K" => format!("k{}", rng.random_range(0..self.keys)),
            "D" => rng.random_range(0..DATABASES).to_string(),
            "N" => rng.random_range(0..8).to_string(),
            "T" => rng.random_range(1..400).to_string(),
            "V" if rng.random_ratio(1, 100) => "w".repeat(40_000),
            "V" => rng.random_range(0..1000).to_string().repeat(1 << rng.random_range(0..6)),
            word => word.into(),
        };
        pattern.split(' ').map(fill).collect()
    }

    /// A command that must wait for the snapshot is dropped.
    fn step(&mut self) {
        let request = self.request();
        self.cache.try_run(&request);
        match self.rng.random_range(0..60) {
            0..3 => self.cache.advance_ms(self.rng.random_range(0..60)),
            3 => self.cache.maintain(),
            4 => {
                let share = self.cache.engine.keyspace.used_memory() * 97 / 100;
                self.cache.configure(|config| config.maxmemory = share);
                self.cache.maintain();
                self.cache.configure(|config| config.maxmemory = 0);
            }
            _ => {}
        }
    }

    /// Sweeps and writes in steps between commands, so that values stay lent for a while.
    fn snapshot(&mut self, abandons: bool) {
        let (engine, expected) = (self.cache.engine.clone(), contents(&self.cache));
        let (keyspace, cut) = (&engine.keyspace, cut(&self.cache));
        let (file, options) = (tempfile::tempfile().unwrap(), options(FieldTtls::Redis));
        let progress = SaveProgress::default();
        let output = Output::begin(&cut, &options, &file, &progress).unwrap();
        let (mut in_hand, mut is_swept) = (VecDeque::<Saved>::new(), false);
        while !(is_swept && in_hand.is_empty()) {
            (0..self.rng.random_range(0..12)).for_each(|_| self.step());
            let mut saved = Vec::new();
            is_swept = keyspace.sweeper().sweep(&mut saved) == Sweep::Finished;
            in_hand.extend(saved);
            for saved in in_hand.drain(..self.rng.random_range(0..=in_hand.len())) {
                output.write(&saved, keyspace, &mut Default::default()).unwrap();
            }
            if abandons && self.rng.random_ratio(1, 8) {
                keyspace.sweeper().abandon();
            }
            self.cache.validate();
        }
        let is_whole = !keyspace.sweeper().is_abandoned();
        keyspace.sweeper().end();
        assert_eq!((keyspace.sweeper().backlog_bytes(), is_whole || abandons), (0, true));
        if is_whole {
            output.finish().unwrap();
            assert!(contents(&loaded(file, cut.at)) == expected);
        }
    }
}

#[test]
fn a_snapshot_is_the_keyspace_at_its_cut_even_after_an_abandoned_one() {
    for seed in 0..12 {
        let (cache, rng) = (TestCache::new(Resp::V2), SmallRng::seed_from_u64(seed));
        let mut trial = Trial { cache, rng, keys: [6, 40, 200][seed as usize % 3] };
        trial.cache.configure(|config| {
            config.policy = Policy::AllKeys(crate::config::Ranking::LeastRecentlyUsed);
            (config.packing.set_entries, config.packing.list_size) = (4, 4);
            if seed % 4 == 3 {
                config.compression = crate::config::Compression::Stress;
            }
        });
        for abandons in [false, true, false, false] {
            (0..trial.keys * 5).for_each(|_| trial.step());
            trial.snapshot(abandons);
        }
    }
}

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
fn writers_wait_for_a_full_backlog_only_if_they_would_add_to_it() {
    let (mut cache, value) = (TestCache::new(Resp::V2), "v".repeat(1000));
    (0..1000).for_each(|n| cache.check(&format!("SET k{n} {value}"), OK));
    let cut = cut(&cache);
    let held = (0..1000).find(|n| cache.try_run(&["DEL", &format!("k{n}")]).is_none()).unwrap();
    assert!((200..300).contains(&held), "{held}");
    cache.check("SET k0 again", OK);
    cache.check("STRLEN k999", ":1000\r\n");
    cache.check("MULTI", OK);
    cache.check("DEL k999", "+QUEUED\r\n");
    assert_eq!(cache.try_run(&["EXEC"]), None);
    finish(&cache, &cut, FieldTtls::Redis).unwrap().check("DBSIZE", ":1000\r\n");
    cache.check("EXEC", "*1\r\n:1\r\n");
}

/// Deletes keys from `k0` on until the backlog is full. Gives the request that has to wait.
fn fill_backlog(cache: &mut TestCache, keys: usize) -> [String; 2] {
    let mut requests = (0..keys).map(|n| ["DEL".into(), format!("k{n}")]);
    requests.find(|request| cache.try_run(request).is_none()).unwrap()
}

#[test]
fn the_backlog_drains_while_a_huge_value_is_being_written() {
    let (mut cache, value) = (TestCache::new(Resp::V2), "v".repeat(1000));
    (0..1000).for_each(|n| cache.check(&format!("SET k{n} {value}"), OK));
    cache.check("SELECT 1", OK);
    cache.check("SETRANGE huge 2000000 v", ":2000001\r\n");
    let (engine, expected, cut) = (cache.engine.clone(), contents(&cache), cut(&cache));
    let (file, options) = (tempfile::tempfile().unwrap(), options(FieldTtls::Redis));
    let (keyspace, progress) = (&engine.keyspace, SaveProgress::default());
    let output = Output::begin(&cut, &options, &file, &progress).unwrap();
    let write = |step: Vec<Saved>| {
        step.iter().for_each(|saved| output.write(saved, keyspace, &mut Vec::new()).unwrap());
    };
    let next_step = || {
        let mut step = Vec::new();
        (keyspace.sweeper().sweep(&mut step) != Sweep::Finished).then_some(step)
    };
    assert_eq!(cache.try_run(&["DEL", "huge"]), None);
    let one_round = (0..keyspace.shard_count()).flat_map(|_| next_step().unwrap()).collect();
    cache.check("SELECT 0", OK);
    let held = fill_backlog(&mut cache, 1000);

    write(one_round);
    assert_eq!(cache.try_run(&held).unwrap(), b":1\r\n");
    std::iter::from_fn(next_step).for_each(write);
    output.finish().unwrap();
    assert!(contents(&loaded(file, cut.at)) == expected);
}

#[test]
fn the_copies_of_a_flushed_database_do_not_wait_for_the_end_of_the_sweep() {
    let (mut cache, value) = (TestCache::new(Resp::V2), "v".repeat(1000));
    for database in [1, 0] {
        cache.check(&format!("SELECT {database}"), OK);
        (0..1000).for_each(|n| cache.check(&format!("SET k{n} {value}"), OK));
    }
    cut(&cache);
    fill_backlog(&mut cache, 1000);
    cache.check("FLUSHDB", OK);
    cache.engine.keyspace.sweeper().sweep(&mut Vec::new());
    assert_eq!(cache.engine.keyspace.sweeper().backlog_bytes(), 0);
}

#[test]
fn only_the_writers_of_a_huge_value_wait_for_it() {
    let mut cache = TestCache::new(Resp::V2);
    cache.run(&["HSET", "huge", "kept", &"v".repeat(2 << 20), "brief", "v"]);
    cache.check("HPEXPIRE huge 10 FIELDS 1 brief", "*1\r\n:1\r\n");
    cache.check("SET small v", OK);
    let cut = cut(&cache);
    assert_eq!(cache.try_run(&["HSET", "huge", "new", "v"]), None);
    cache.check("HLEN huge", ":2\r\n");
    cache.check("DEL small", ":1\r\n");
    cache.advance_ms(100);
    cache.maintain();
    assert_eq!(cache.engine.keyspace.objects_awaiting_free(), 0, "it has not been copied");
    finish(&cache, &cut, FieldTtls::Redis).unwrap().check("HLEN huge", ":2\r\n");
    cache.check("HLEN huge", ":1\r\n");
}

#[test]
fn a_transaction_that_copies_far_too_much_costs_the_snapshot_and_not_the_next() {
    let (mut cache, value) = (TestCache::new(Resp::V2), "v".repeat(20_000));
    cache.configure(|config| config.maxmemory = 30 << 20);
    (0..600).for_each(|n| _ = cache.run(&["SET", &format!("k{n}"), &value]));
    let first = cut(&cache);
    cache.check("MULTI", OK);
    (0..600).for_each(|n| cache.check(&format!("SETRANGE k{n} 0 w"), "+QUEUED\r\n"));
    cache.ask("EXEC");
    assert!(cache.engine.keyspace.sweeper().backlog_bytes() < 10 << 20);
    assert!(finish(&cache, &first, FieldTtls::Redis).is_err());
    let copy = finish(&cache, &cut(&cache), FieldTtls::Redis).unwrap();
    assert!(contents(&copy) == contents(&cache));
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
    assert!(script.lock(token_alone, false, &mut Ticket::default()));
    assert!(cache.engine.keyspace.sweeper().try_cut(true).is_none());
    script.unlock();
    assert!(cache.engine.keyspace.sweeper().try_cut(true).is_some());
}

#[test]
fn the_number_of_keys_that_a_file_announces_costs_no_memory_if_it_is_false() {
    const KEYS: usize = 12_000;
    let used_after = |announced| {
        let bytes = crate::rdb::testing::file_of(crate::rdb::Version::Common, |out| {
            crate::rdb::write_sizes(out, announced, 0);
            (0..KEYS).for_each(|n| out.extend(format!("\0\x06k{n:05}\x01v").bytes()));
        });
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&bytes).unwrap();
        let mut cache = loaded(file, START_MS);
        assert_eq!(cache.integer("DBSIZE"), KEYS as i64);
        cache.engine.keyspace.used_memory()
    };
    let unannounced = used_after(0);
    for announced in [KEYS, KEYS * 7, 1 << 40, usize::MAX] {
        assert!(used_after(announced) < unannounced * 11 / 10, "{announced}");
    }
}

#[test]
fn with_nothing_to_evict_a_file_loads_as_far_past_maxmemory_as_the_process_can_hold() {
    let small: Vec<_> = (0..4000).map(|n| format!("SET key:{n} {n:01000}")).collect();
    for requests in [small, vec!["SETRANGE huge 4000000 v".into()]] {
        let mut source = TestCache::new(Resp::V2);
        requests.iter().for_each(|request| _ = source.ask(request));
        let mut file = tempfile::tempfile().unwrap();
        let (options, progress) = (options(FieldTtls::Redis), SaveProgress::default());
        save(&source.engine.keyspace, &cut(&source), &options, &file, &progress).unwrap();
        let mut load_within = |capacity| {
            let mut cache = TestCache::without_replica(Resp::V2);
            cache.configure(|config| config.maxmemory = 1 << 20);
            cache.engine.keyspace.set_capacity(capacity);
            file.rewind().unwrap();
            let options = LoadOptions { threads: 2, checksum: true, partial: false };
            let source = Source::open(file.try_clone().unwrap(), options).unwrap();
            source.load(&cache.engine, &LoadProgress::default()).map(|_| cache.integer("DBSIZE"))
        };
        assert_eq!(load_within(16 << 20).unwrap(), requests.len() as i64);
        assert!(matches!(load_within(2 << 20), Err(LoadError::TooLarge)));
    }
}

#[test]
fn the_version_rises_only_for_field_ttls_and_no_export_lets_a_field_outlive_its_time() {
    let mut cache = TestCache::new(Resp::V2);
    cache.check("HSET hash kept v brief v", ":2\r\n");
    let export = |cache: &TestCache, field_ttls| {
        let (file, cut, mut header) = (tempfile::tempfile().unwrap(), cut(cache), [0; 9]);
        let progress = SaveProgress::default();
        save(&cache.engine.keyspace, &cut, &options(field_ttls), &file, &progress).unwrap();
        std::os::unix::fs::FileExt::read_exact_at(&file, &mut header, 0).unwrap();
        let mut copy = loaded(file, cut.at);
        copy.advance_ms(101);
        (header.escape_ascii().to_string(), copy.integer("HLEN hash"))
    };
    assert_eq!(export(&cache, FieldTtls::Valkey), ("REDIS0009".into(), 2));
    cache.check("HPEXPIRE hash 100 FIELDS 1 brief", "*1\r\n:1\r\n");
    assert_eq!(export(&cache, FieldTtls::Redis), ("REDIS0012".into(), 1));
    assert_eq!(export(&cache, FieldTtls::Valkey), ("VALKEY080".into(), 1));
    assert_eq!(export(&cache, FieldTtls::ExpireKey), ("REDIS0009".into(), 0));
}
