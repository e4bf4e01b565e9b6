//! Whatever happens during a sweep, the snapshot is the keyspace as it was at the cut.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::Saved;
use crate::config::Policy;
use crate::keyspace::Sweep;
use crate::snapshot::save::Output;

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
