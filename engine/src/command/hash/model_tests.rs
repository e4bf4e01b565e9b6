//! Random commands against a plain map, in each encoding and across the change between them.

use std::collections::BTreeMap;

use ebbcache_protocol::{Frame, Resp};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::testing::{START_MS, TestCache};

struct Trial {
    cache: TestCache,
    rng: SmallRng,
    now: u64,
    /// Each field's value and deadline.
    model: BTreeMap<String, (String, Option<u64>)>,
}

fn bulk(text: &str) -> Frame {
    Frame::Bulk(text.into())
}

impl Trial {
    fn step(&mut self, names: u32, value_bytes: usize) {
        let name = match self.rng.random_range(0..names) {
            number if number % 3 == 0 => (number * 977).to_string(),
            number => format!("field:{number}"),
        };
        let value = match self.rng.random_range(0..value_bytes) {
            len if len % 2 == 0 => (self.rng.random::<i64>() >> (len % 64)).to_string(),
            len => "v".repeat(len),
        };
        let deadline = self.now + self.rng.random_range(1..2000);
        let old = self.model.get(&name).cloned();
        let (line, expected) = match self.rng.random_range(0..9) {
            0 | 1 => {
                self.model.insert(name.clone(), (value.clone(), None));
                (format!("HSET h {name} {value}"), Frame::Integer(old.is_none().into()))
            }
            2 | 3 => {
                self.model.insert(name.clone(), (value.clone(), Some(deadline)));
                (format!("HSETEX h PXAT {deadline} FIELDS 1 {name} {value}"), Frame::Integer(1))
            }
            4 => {
                self.model.insert(name.clone(), (value.clone(), old.and_then(|old| old.1)));
                (format!("HSETEX h KEEPTTL FIELDS 1 {name} {value}"), Frame::Integer(1))
            }
            5 | 6 => {
                let deadline = Some(deadline).filter(|deadline| deadline % 4 != 0);
                self.model.entry(name.clone()).and_modify(|field| field.1 = deadline);
                let option = deadline.map_or("PERSIST".into(), |at| format!("PXAT {at}"));
                let value = old.map_or(Frame::Null, |old| bulk(&old.0));
                (format!("HGETEX h {option} FIELDS 1 {name}"), Frame::Array(vec![value]))
            }
            7 => {
                self.model.remove(&name);
                (format!("HDEL h {name}"), Frame::Integer(old.is_some().into()))
            }
            _ => {
                let at = old.map_or(-2, |old| old.1.map_or(-1, |at| at as i64));
                let at = if at == self.now as i64 { -2 } else { at };
                (format!("HPEXPIRETIME h FIELDS 1 {name}"), Frame::Array(vec![Frame::Integer(at)]))
            }
        };
        assert_eq!(self.cache.ask(&line), expected, "{line}");
    }

    fn advance_ms(&mut self, ms: u64) {
        self.cache.advance_ms(ms);
        self.now += ms;
        self.model.retain(|_, (_, deadline)| deadline.is_none_or(|at| at >= self.now));
        if self.rng.random() {
            self.cache.maintain();
        }
    }

    fn compare(&mut self) {
        let Frame::Map(fields) = self.cache.ask("HGETALL h") else { panic!("not a map") };
        assert_eq!(fields.len(), self.model.len());
        let mut names = BTreeMap::new();
        for (name, value) in fields {
            let Frame::Bulk(name) = name else { panic!("not a name") };
            names.insert(String::from_utf8(name).unwrap(), value);
        }
        assert_eq!(
            names,
            self.model.iter().map(|(name, it)| (name.clone(), bulk(&it.0))).collect()
        );
        self.cache.validate();
    }
}

#[test]
fn hashes_behave_as_a_map_with_deadlines() {
    // Tiny, oversized and around the size that gets an index, indexed, outgrowing a record, and large.
    let cases = [(3, 9, 512), (24, 60, 512), (400, 60, 512), (400, 600, 512), (300, 300, 0)];
    use crate::config::Compression::{On, Stress};
    let cases = [On, Stress].into_iter().flat_map(|mode| cases.map(|case| (case, mode)));
    for (seed, ((names, value_bytes, entries), compression)) in cases.enumerate() {
        let mut cache = TestCache::new(Resp::V3);
        cache.configure(|config| config.compression = compression);
        cache.configure(|config| config.packing.hash_entries = entries);
        cache.configure(|config| {
            config.packing.hash_value_bytes = if names < 99 { 50 } else { 999 }
        });
        let rng = SmallRng::seed_from_u64(seed as u64);
        let mut trial = Trial { cache, rng, now: START_MS, model: BTreeMap::new() };
        for round in 0..25 {
            (0..120).for_each(|_| trial.step(names, value_bytes));
            trial.advance_ms(if round % 8 == 7 { 1500 } else { 90 });
            trial.compare();
        }
    }
}

#[test]
fn thousands_of_fields_expire_in_order_while_the_hash_shrinks() {
    let mut cache = TestCache::new(Resp::V3);
    for field in 0..3000 {
        cache.check(&format!("HSETEX h PX {} FIELDS 1 {field} v", 1 + field * 7 % 3000), ":1\r\n");
    }
    cache.advance_ms(1);
    for left in (0..12).rev().map(|steps| steps * 250) {
        cache.advance_ms(250);
        assert_eq!(cache.integer("HLEN h"), left);
        cache.validate();
    }
}
