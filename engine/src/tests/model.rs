//! Random string, key, expiry and database commands, against plain maps.

use std::collections::BTreeMap;

use ebbcache_protocol::{Frame, Resp};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::testing::{START_MS, TestCache};

const DATABASES: usize = 3;

#[derive(Clone, Default)]
struct Stored {
    value: Vec<u8>,
    deadline: Option<u64>,
}

struct Trial {
    cache: TestCache,
    rng: SmallRng,
    keys: Vec<Vec<u8>>,
    databases: [BTreeMap<Vec<u8>, Stored>; DATABASES],
    selected: usize,
    now: u64,
}

fn ok() -> Frame {
    Frame::Simple("OK".into())
}

fn integer(value: impl TryInto<i64>) -> Frame {
    Frame::Integer(value.try_into().ok().unwrap())
}

fn value_of(stored: Option<&Stored>) -> Frame {
    stored.map_or(Frame::Null, |stored| Frame::Bulk(stored.value.clone()))
}

fn text(number: impl ToString) -> Vec<u8> {
    number.to_string().into_bytes()
}

impl Trial {
    fn new(seed: u64, key_count: usize) -> Self {
        let key = |n: usize| match n {
            0 => Vec::new(),
            // About where a record's header takes its long form.
            2..8 => vec![0xFF; 122 + n],
            _ => text(n),
        };
        Self {
            cache: TestCache::new(Resp::V2),
            rng: SmallRng::seed_from_u64(seed),
            keys: (0..key_count).map(key).collect(),
            databases: Default::default(),
            selected: 0,
            now: START_MS,
        }
    }

    fn model(&mut self) -> &mut BTreeMap<Vec<u8>, Stored> {
        &mut self.databases[self.selected]
    }

    fn ask(&mut self, words: &[&[u8]]) -> Frame {
        Frame::parse(&self.cache.run(words)).unwrap().unwrap().0
    }

    #[track_caller]
    fn expect(&mut self, words: &[&[u8]], expected: Frame) {
        let reply = self.ask(words);
        assert!(
            reply == expected,
            "{:.200} is not {:.200}",
            format!("{reply:?}"),
            format!("{expected:?}")
        );
    }

    fn key(&mut self) -> Vec<u8> {
        // Hashing the longest key is slow, so it comes seldom.
        let key = self.keys.choose(&mut self.rng).unwrap();
        if key.len() > 1000 && self.rng.random_ratio(9, 10) { Vec::new() } else { key.clone() }
    }

    /// Mostly short, or about one of the lengths at which a string is stored differently.
    fn len(&mut self) -> usize {
        match self.rng.random_range(0..200) {
            0 => self.rng.random_range(250_000..300_000),
            1..24 => {
                [512, 1536, 2048, 6 << 10][self.rng.random_range(0..4)]
                    + self.rng.random_range(0..8)
                    - 4
            }
            _ => self.rng.random_range(0..40),
        }
    }

    fn value(&mut self) -> Vec<u8> {
        let mut value = vec![self.rng.random(); self.len()];
        value.last_mut().into_iter().for_each(|last| *last = self.rng.random());
        value
    }

    /// From a millisecond to a few hours, each scale as likely as another.
    fn duration(&mut self) -> u64 {
        let scale = 1 << self.rng.random_range(0..24);
        self.rng.random_range(scale..2 * scale)
    }

    fn set(&mut self, key: Vec<u8>) {
        let (value, ms) = (self.value(), self.duration());
        let (options, deadline): (&[&[u8]], _) = match self.rng.random_range(0..3) {
            0 => (&[], None),
            1 => (&[b"KEEPTTL"], self.model().get(&key).and_then(|old| old.deadline)),
            _ => (&[b"PX", &text(ms)], Some(self.now + ms)),
        };
        self.expect(&[&[b"SET", &key[..], &value], options].concat(), ok());
        self.model().insert(key, Stored { value, deadline });
    }

    fn edit(&mut self, key: Vec<u8>) {
        let (bytes, offset) = ([self.value(), vec![7]].concat(), self.len());
        let appends = self.rng.random();
        let value = &mut self.model().entry(key.clone()).or_default().value;
        let start = if appends { value.len() } else { offset };
        let len = value.len().max(start + bytes.len());
        value.extend_from_slice(&vec![0; len - value.len()]);
        value[start..][..bytes.len()].copy_from_slice(&bytes);
        if appends {
            self.expect(&[b"APPEND", &key, &bytes], integer(len));
        } else {
            self.expect(&[b"SETRANGE", &key, &text(offset), &bytes], integer(len));
        }
    }

    fn count(&mut self, key: Vec<u8>) {
        let (start, by) = (self.rng.random_range(-20..20), self.duration() as i64);
        self.expect(&[b"SET", &key, &text(start), b"KEEPTTL"], ok());
        self.expect(&[b"INCRBY", &key, &text(by)], integer(start + by));
        self.model().entry(key).or_default().value = text(start + by);
    }

    fn change_deadline(&mut self, key: Vec<u8>) {
        let new = Some(self.now + self.duration()).filter(|_| self.rng.random_ratio(3, 4));
        let old = self.model().get_mut(&key).map(|it| std::mem::replace(&mut it.deadline, new));
        match new {
            Some(new) => self.expect(&[b"PEXPIREAT", &key, &text(new)], integer(old.is_some())),
            None => self.expect(&[b"PERSIST", &key], integer(old.flatten().is_some())),
        }
    }

    fn transfer(&mut self, key: Vec<u8>) {
        let (other, target) = (self.key(), self.rng.random_range(0..DATABASES));
        let Some(stored) = self.model().get(&key).cloned() else {
            return self.expect(&[b"RENAME", &key, &other], Frame::Error("ERR no such key".into()));
        };
        if target == self.selected {
            self.expect(&[b"RENAME", &key, &other], ok());
            self.model().remove(&key);
            self.model().insert(other, stored);
        } else if self.rng.random() {
            self.expect(&[b"COPY", &key, &other, b"DB", &text(target), b"REPLACE"], integer(1));
            self.databases[target].insert(other, stored);
        } else {
            let free = !self.databases[target].contains_key(&key);
            self.expect(&[b"MOVE", &key, &text(target)], integer(free));
            if free {
                self.model().remove(&key);
                self.databases[target].insert(key, stored);
            }
        }
    }

    fn read(&mut self, key: &[u8]) {
        let (now, stored) = (self.now, self.model().get(key));
        let left = stored.map_or(-2, |it| it.deadline.map_or(-1, |at| (at - now) as i64));
        let value = value_of(stored);
        self.expect(&[b"GET", key], value);
        self.expect(&[b"PTTL", key], integer(left));
    }

    fn select(&mut self, index: usize) {
        self.expect(&[b"SELECT", &text(index)], ok());
        self.selected = index;
    }

    fn advance(&mut self, ms: u64) {
        self.cache.advance_ms(ms);
        self.now += ms;
        for database in &mut self.databases {
            database.retain(|_, stored| stored.deadline.is_none_or(|at| at >= self.now));
        }
    }

    fn step(&mut self) {
        let (key, database) = (self.key(), self.rng.random_range(0..DATABASES));
        match self.rng.random_range(0..2000) {
            0..600 => self.set(key),
            600..850 => self.edit(key),
            850..900 => self.count(key),
            900..1200 => self.change_deadline(key),
            1200..1400 => self.transfer(key),
            1400..1700 => self.read(&key),
            1700..1900 => {
                let value = value_of(self.model().remove(&key).as_ref());
                self.expect(&[b"GETDEL", &key], value);
            }
            1900..1930 => self.select(database),
            1930..1970 => {
                let ms = self.duration() / 16;
                self.advance(ms);
            }
            1970..1995 => self.cache.maintain(),
            1995..1999 => {
                self.expect(&[b"SWAPDB", b"0", &text(database)], ok());
                self.databases.swap(0, database);
            }
            _ => {
                self.expect(&[b"FLUSHDB"], ok());
                self.model().clear();
            }
        }
    }

    /// At a tick of the wheel, the cycle alone must have removed every expired key.
    fn compare_everything(&mut self) {
        self.cache.validate();
        self.advance(16 - self.now % 16);
        self.cache.maintain();
        for index in 0..DATABASES {
            self.select(index);
            let keys: Vec<_> = self.model().keys().cloned().collect();
            self.expect(&[b"DBSIZE"], integer(keys.len()));
            let Frame::Array(listed) = self.ask(&[b"KEYS", b"*"]) else { panic!("not a list") };
            assert_eq!(listed.len(), keys.len());
            keys.iter().for_each(|key| self.read(key));
        }
        self.cache.validate();
    }
}

#[test]
fn random_commands_agree_with_plain_maps() {
    use crate::config::Compression::{On, Stress};
    for (seed, key_count, compression) in
        [(1, 12, On), (2, 150, On), (3, 2000, On), (4, 30, Stress)]
    {
        let mut trial = Trial::new(seed, key_count);
        trial.cache.configure(|config| config.compression = compression);
        let empty = trial.cache.engine.keyspace.used_memory();
        for round in 0..8 {
            // Each round of compression hashes every key, so there the longest comes only at the end.
            let is_long = compression != Stress || round == 7;
            trial.keys[1] = vec![b'k'; if is_long { 270_000 } else { 900 }];
            (0..1000).for_each(|_| trial.step());
            trial.compare_everything();
        }
        trial.expect(&[b"FLUSHALL"], ok());
        assert_eq!(trial.cache.engine.keyspace.used_memory(), empty);
    }
}
