//! Whatever happens during a sweep, the snapshot is the keyspace as it was at the cut.

use std::collections::VecDeque;
use std::io::{Seek, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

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

/// For values that count as huge. `L`, `S`, `Z`, `H`, `B` and `X` are keys of one type each, `M` is
/// one of many members, and `W` is a member that lists have many times. A `;` ends a command.
const GROWING: &[&str] = &[
    "RPUSH L M W M",
    "LPUSH L W M",
    "SADD S M M M",
    "ZADD Z N M M M",
    "HSET H M V M M",
    "HSETEX H PX T FIELDS 1 M V",
    "HSETEX H EX 9000 FIELDS 1 M V",
    "APPEND B V",
    "XADD X * f V",
];
const CHANGING: &[&str] = &[
    "LPOP L N",
    "RPOP L N",
    "LSET L M V",
    "LSET L -1 V",
    "LINSERT L BEFORE W M",
    "LINSERT L AFTER M W",
    "LREM L N W",
    "LREM L -2 W",
    "LTRIM L N -9",
    "LMOVE L L RIGHT LEFT",
    "SREM S M M M",
    "SPOP S N",
    "SMOVE S S M",
    "ZINCRBY Z N M",
    "ZADD Z -1 M inf M",
    "ZREM Z M M",
    "ZPOPMIN Z N",
    "ZPOPMAX Z N",
    "ZREMRANGEBYSCORE Z N N",
    "HDEL H M M M",
    "HINCRBY H M 1000",
    "HPEXPIRE H T FIELDS 3 M M M",
    "HEXPIRE H 8000 FIELDS 3 M M M",
    "HPERSIST H FIELDS 2 M M",
    "HGETDEL H FIELDS 1 M",
    "SETRANGE B P V",
    "SETBIT B P 1",
    "BITFIELD B INCRBY i33 P M",
    "XTRIM X MAXLEN M",
    "MULTI; ZINCRBY Z 1 M; RPOP L; HDEL H M; SPOP S; APPEND B x; EXEC",
];
const DRASTIC: &[&str] = &[
    "SPOP S 60",
    "ZREMRANGEBYRANK Z N -20",
    "ZREMRANGEBYRANK Z 0 -1",
    "LTRIM L 50 60",
    "LTRIM L 0 0",
    "LREM L 0 W",
    "SET B V",
    "DEL A",
    "PEXPIRE A 1",
    "RENAME L L; RENAME S S; RENAME Z Z",
    "RENAME H H; RENAME B B; RENAME X X",
    "MOVE A 1; MOVE A 1; MOVE A 1",
    "COPY Z Z REPLACE",
    "SWAPDB 0 1",
    "FLUSHDB",
];
const TYPED_KEYS: [&str; 6] = ["L", "S", "Z", "H", "B", "X"];
const HUGE_BYTES: usize = 400;

fn options(field_ttls: FieldTtls) -> SaveOptions {
    let (aux, spare_file) = (Vec::new(), Box::new(tempfile::tempfile));
    SaveOptions {
        writes_back: true,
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
                b"+stream\r\n" => parts.push(cache.run(&["XRANGE", &key, "-", "+"])),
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
    /// If set, it works on values that count as huge, and this is the limit of the backlog.
    huge_backlog: Option<usize>,
    /// The commands that had to wait, and the spare files that were made.
    waits: usize,
    spare_files: Arc<AtomicUsize>,
}

impl Trial {
    fn new(seed: u64, keys: usize, huge_backlog: Option<usize>) -> Self {
        let (mut cache, rng) = (TestCache::new(Resp::V2), SmallRng::seed_from_u64(seed));
        cache.configure(|config| {
            config.policy = Policy::AllKeys(crate::config::Ranking::LeastRecentlyUsed);
            let packing = &mut config.packing;
            (packing.set_entries, packing.list_size) = (4, 4);
            if huge_backlog.is_some() {
                (packing.intset_entries, packing.hash_entries, packing.zset_entries) = (4, 4, 4);
                packing.stream_node_entries = 4;
            }
            if seed % 4 == 3 {
                config.compression = crate::config::Compression::Stress;
            }
        });
        Self { cache, rng, keys, huge_backlog, waits: 0, spare_files: Arc::default() }
    }

    fn request(&mut self, pattern: &str) -> Vec<String> {
        let rng = &mut self.rng;
        let fill = |word: &str| match word {
            "A" => format!("{}{}", TYPED_KEYS.choose(rng).unwrap(), rng.random_range(0..self.keys)),
            _ if TYPED_KEYS.contains(&word) => format!("{word}{}", rng.random_range(0..self.keys)),
            "M" => rng.random_range(0..150).to_string(),
            "W" => format!("w{}", rng.random_range(0..8)),
            "P" => rng.random_range(0..4000).to_string(),
            "K" => format!("k{}", rng.random_range(0..self.keys)),
            "D" => rng.random_range(0..DATABASES).to_string(),
            "N" => rng.random_range(0..8).to_string(),
            "T" => rng.random_range(1..400).to_string(),
            "V" if self.huge_backlog.is_none() && rng.random_ratio(1, 100) => "w".repeat(40_000),
            "V" => rng.random_range(0..1000).to_string().repeat(1 << rng.random_range(0..6)),
            word => word.into(),
        };
        pattern.split(' ').map(fill).collect()
    }

    /// A command that must wait for the snapshot is dropped.
    fn run_one_of(&mut self, patterns: &[&str]) {
        for pattern in patterns.choose(&mut self.rng).unwrap().split("; ") {
            let request = self.request(pattern);
            if self.cache.try_run(&request).is_none() {
                self.waits += 1;
                self.cache.try_run(&["DISCARD"]);
            }
        }
    }

    fn step(&mut self) {
        let patterns = match (self.huge_backlog, self.rng.random_range(0..150)) {
            (None, 0) => RARE,
            (None, _) => COMMON,
            (Some(_), ..4) => DRASTIC,
            (Some(_), ..50) => GROWING,
            (Some(_), _) => CHANGING,
        };
        self.run_one_of(patterns);
        match self.rng.random_range(0..60) {
            0..3 => self.cache.advance_ms(self.rng.random_range(0..60)),
            3 => self.cache.maintain(),
            4 if self.huge_backlog.is_none() || self.rng.random_ratio(1, 8) => {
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
        if let Some(backlog) = self.huge_backlog {
            keyspace.sweeper().scale_down(HUGE_BYTES, backlog);
        }
        let field_ttls = *[FieldTtls::Redis, FieldTtls::Valkey].choose(&mut self.rng).unwrap();
        let (file, mut options) = (tempfile::tempfile().unwrap(), options(field_ttls));
        let (progress, spare_files) = (SaveProgress::default(), Arc::clone(&self.spare_files));
        options.spare_file = Box::new(move || {
            spare_files.fetch_add(1, Relaxed);
            tempfile::tempfile()
        });
        let output = Output::begin(&cut, &options, &file, &progress).unwrap();
        let (mut in_hand, mut is_swept) = (VecDeque::<Saved>::new(), false);
        while !(is_swept && in_hand.is_empty()) {
            (0..self.rng.random_range(0..12)).for_each(|_| self.step());
            let mut saved = Vec::new();
            is_swept = keyspace.sweeper().sweep(&mut saved) == Sweep::Finished;
            in_hand.extend(saved);
            for saved in in_hand.drain(..self.rng.random_range(0..=in_hand.len())) {
                let commands = || (0..self.rng.random_range(0..5)).for_each(|_| self.step());
                output.write_in_steps(&saved, keyspace, &mut Vec::new(), commands).unwrap();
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
        let mut trial = Trial::new(seed, [6, 40, 200][seed as usize % 3], None);
        for abandons in [false, true, false, false] {
            (0..trial.keys * 5).for_each(|_| trial.step());
            trial.snapshot(abandons);
        }
    }
}

#[test]
fn huge_values_of_every_type_take_writes_while_they_are_saved_as_they_were() {
    let mut spare_files = 0;
    for seed in 0..6 {
        let backlog = [usize::MAX, 500, 4000][seed as usize % 3];
        let mut trial = Trial::new(seed, 2, Some(backlog));
        for abandons in [false, seed % 2 == 0, false] {
            (0..2).for_each(|n| _ = trial.cache.ask(&format!("SETRANGE B{n} 2100 x")));
            (0..500).for_each(|_| trial.run_one_of(GROWING));
            trial.snapshot(abandons);
        }
        assert!(trial.waits == 0 || backlog < usize::MAX);
        spare_files += trial.spare_files.load(Relaxed);
    }
    assert!(spare_files > 0);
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
    cache.check("DEL huge", ":1\r\n");
    let huge = next_step().unwrap();
    cache.check("SELECT 0", OK);
    let held = fill_backlog(&mut cache, 1000);

    write(huge);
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
fn a_flushed_huge_value_counts_until_it_is_written_whether_or_not_the_sweep_had_passed_it() {
    // Too little to be freed in the background.
    const LEN: usize = 1_200_000;
    for is_passed in [false, true] {
        let mut cache = TestCache::new(Resp::V2);
        cache.ask(&format!("SETRANGE huge {LEN} v"));
        let (engine, _cut, mut in_hand) = (cache.engine.clone(), cut(&cache), Vec::new());
        let mut sweep = || {
            let mut step = Vec::new();
            while engine.keyspace.sweeper().sweep(&mut step) != Sweep::Finished {
                in_hand.append(&mut step);
            }
        };
        is_passed.then(&mut sweep);
        cache.check("FLUSHDB", OK);
        sweep();
        let held = engine.keyspace.committed_memory();
        drop(in_hand);
        assert!(held > LEN && engine.keyspace.committed_memory() < held - LEN, "{is_passed}");
    }
}

#[test]
fn writes_to_a_huge_value_copy_only_what_they_change() {
    let (mut cache, value) = (TestCache::new(Resp::V2), "v".repeat(1000));
    for n in 0..1200 {
        let fills =
            ["HSET hash M x", "SADD set M", "ZADD zset 1 M", "RPUSH list M", "APPEND text M"];
        fills.iter().for_each(|it| _ = cache.ask(&it.replace('M', &format!("{n}{value}"))));
    }
    cache.check(&format!("HPEXPIRE hash 10 FIELDS 1 0{value}"), "*1\r\n:1\r\n");
    let (expected, cut, engine) = (contents(&cache), cut(&cache), cache.engine.clone());
    let before = engine.keyspace.committed_memory();
    cache.advance_ms(100);
    cache.check("HLEN hash", ":1199\r\n");
    cache.check("RENAME zset ranks", OK);
    cache.check("LTRIM list 600 -2", OK);
    for write in
        ["HSET hash a b", "SPOP set", "ZPOPMIN ranks", "SETBIT text 99999 1", "LSET list 9 a"]
    {
        assert!(!matches!(cache.ask(write), Frame::Error(_)));
    }
    assert!(engine.keyspace.committed_memory() < before + before / 50);
    assert!(contents(&finish(&cache, &cut, FieldTtls::Redis).unwrap()) == expected);
    assert_eq!(engine.keyspace.objects_awaiting_free(), 0);
}

#[test]
fn the_writers_of_a_huge_value_do_not_wait_for_another_to_be_written() {
    let (mut cache, value) = (TestCache::new(Resp::V2), "v".repeat(1000));
    cache.check("SETRANGE first 2000000 v", ":2000001\r\n");
    (0..1200).for_each(|n| cache.check(&format!("HSET second {n} {value}"), ":1\r\n"));
    let (engine, expected, cut) = (cache.engine.clone(), contents(&cache), cut(&cache));
    let (file, options) = (tempfile::tempfile().unwrap(), options(FieldTtls::Redis));
    let (keyspace, progress) = (&engine.keyspace, SaveProgress::default());
    let output = Output::begin(&cut, &options, &file, &progress).unwrap();
    cache.check("APPEND first v", ":2000002\r\n");
    let mut step = Vec::new();
    keyspace.sweeper().sweep(&mut step);
    let (mut done, mut waits, new) = (0, 0, "w".repeat(1000));
    let overwrite = || {
        while done < 1200 && cache.try_run(&["HSET", "second", &done.to_string(), &new]).is_some() {
            done += 1;
        }
        waits += usize::from(done < 1200);
        assert!(keyspace.sweeper().backlog_bytes() < 300 << 10);
    };
    output.write_in_steps(&step.remove(0), keyspace, &mut Vec::new(), overwrite).unwrap();
    assert!(done == 1200 && waits > 0);
    while keyspace.sweeper().sweep(&mut step) != Sweep::Finished {
        step.drain(..).for_each(|saved| output.write(&saved, keyspace, &mut Vec::new()).unwrap());
    }
    output.finish().unwrap();
    assert!(contents(&loaded(file, cut.at)) == expected);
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
