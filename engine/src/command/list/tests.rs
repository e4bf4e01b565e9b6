use std::collections::VecDeque;

use ebbcache_protocol::{Reply, Resp};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::command::common::index_range;
use crate::config::EventClasses;
use crate::stats::Count;
use crate::testing::TestCache;

fn array<T: AsRef<[u8]>>(elements: impl IntoIterator<Item = T>) -> String {
    let mut reply = Reply::new(Resp::V2);
    let array = reply.defer();
    let len = elements.into_iter().map(|element| reply.bulk(element)).count();
    reply.close_array(array, len);
    String::from_utf8(reply.as_bytes().to_vec()).unwrap()
}

/// A list in the cache, and a plain one that is given the same edits.
struct Model {
    cache: TestCache,
    plain: VecDeque<String>,
    rng: SmallRng,
    text_lens: &'static [usize],
}

impl Model {
    fn element(&mut self) -> String {
        let digit = self.rng.random_range(0..4_i64);
        match self.text_lens[self.rng.random_range(0..self.text_lens.len())] {
            1 => ((digit - 2) << (9 * self.rng.random_range(0..7))).to_string(),
            len => char::from(b'a' + digit as u8).to_string().repeat(len),
        }
    }

    fn check(&mut self, words: &[&str], expected: String) {
        assert_eq!(String::from_utf8(self.cache.run(words)).unwrap(), expected, "{words:?}");
    }

    fn push(&mut self, front: bool) {
        let elements: Vec<_> = (0..self.rng.random_range(1..30)).map(|_| self.element()).collect();
        let mut words = vec![if front { "LPUSH" } else { "RPUSH" }, "k"];
        for element in &elements {
            words.push(element);
            self.plain.insert(if front { 0 } else { self.plain.len() }, element.clone());
        }
        self.check(&words, format!(":{}\r\n", self.plain.len()));
    }

    fn pop(&mut self, front: bool) {
        let count = self.rng.random_range(1..40);
        let pop = |_| if front { self.plain.pop_front() } else { self.plain.pop_back() };
        let popped = array((0..count).map_while(pop));
        self.check(&[if front { "LPOP" } else { "RPOP" }, "k", &count.to_string()], popped);
    }

    fn matches(&self, element: &str, front: bool) -> Vec<usize> {
        let mut all: Vec<_> = (0..self.plain.len()).filter(|&i| self.plain[i] == element).collect();
        if !front {
            all.reverse();
        }
        all
    }

    fn remove(&mut self, front: bool) {
        let (element, most) = (self.element(), self.rng.random_range(1..20));
        let mut doomed = self.matches(&element, front);
        doomed.truncate(most);
        doomed.sort_unstable();
        doomed.iter().rev().for_each(|&index| _ = self.plain.remove(index));
        let count = format!("{}{most}", if front { "" } else { "-" });
        self.check(&["LREM", "k", &count, &element], format!(":{}\r\n", doomed.len()));
    }

    fn find(&mut self, front: bool) {
        let (element, len) = (self.element(), self.plain.len());
        let most = self.rng.random_range(1..=len);
        let mut found = self.matches(&element, front);
        found.retain(|&index| if front { index < most } else { index >= len - most });
        let indexes: String = found.iter().map(|index| format!(":{index}\r\n")).collect();
        let (rank, most) = (if front { "1" } else { "-1" }, most.to_string());
        let words = ["LPOS", "k", &element, "RANK", rank, "COUNT", "0", "MAXLEN", &most];
        self.check(&words, format!("*{}\r\n{indexes}", found.len()));
    }

    fn step(&mut self, growing: bool) {
        let (front, len, element) = (self.rng.random(), self.plain.len(), self.element());
        let index = self.rng.random_range(0..len.max(1));
        match self.rng.random_range(0..10) {
            _ if len == 0 => self.push(front),
            0 => self.push(front),
            1..=3 if growing => self.push(front),
            1..=4 => self.pop(front),
            5 => self.remove(front),
            6 => self.find(front),
            7 => {
                self.check(&["LSET", "k", &index.to_string(), &element], "+OK\r\n".into());
                self.plain[index] = element;
            }
            8 => {
                let pivot = self.plain[index].clone();
                let words =
                    ["LINSERT", "k", if front { "BEFORE" } else { "AFTER" }, &pivot, &element];
                self.check(&words, format!(":{}\r\n", len + 1));
                self.plain.insert(self.matches(&pivot, true)[0] + usize::from(!front), element);
            }
            _ => {
                let (start, stop) = (index as i64 % 3, -1 - index as i64 % 2);
                self.check(
                    &["LTRIM", "k", &start.to_string(), &stop.to_string()],
                    "+OK\r\n".into(),
                );
                self.plain = self.plain.drain(index_range(start, stop, len)).collect();
            }
        }
        let range = index_range(index as i64, index as i64 + 9, self.plain.len());
        let words = ["LRANGE", "k", &index.to_string(), &(index + 9).to_string()];
        self.check(&words, array(self.plain.range(range)));
    }
}

#[test]
fn random_edits_agree_with_a_plain_deque_in_every_encoding() {
    let shapes: [&[usize]; 3] =
        [&[0, 1, 1, 5, 17], &[1, 30, 215, 216, 256], &[1, 1, 2, 2, 9, 9, 900, 7935, 7936, 9000]];
    for (seed, list_size) in [-2, -1, 0, 5, 128].into_iter().enumerate() {
        for text_lens in shapes {
            let (cache, rng) = (TestCache::new(Resp::V2), SmallRng::seed_from_u64(seed as u64));
            let mut model = Model { cache, plain: VecDeque::new(), rng, text_lens };
            model.cache.configure(|config| config.packing.list_size = list_size);
            for step in 0..900 {
                model.step(step < 400);
                if step % 50 == 0 {
                    model.check(&["LRANGE", "k", "0", "-1"], array(&model.plain));
                    model.cache.validate();
                }
            }
        }
    }
}

#[test]
fn a_long_list_costs_little_more_than_a_byte_per_element() {
    for push in ["LPUSH", "RPUSH"] {
        let mut cache = TestCache::new(Resp::V2);
        cache.check("RPUSH k first", ":1\r\n");
        let before = cache.engine.keyspace.used_memory();
        let words = [&[push, "k"][..], &["seventeen-letters"; 1000]].concat();
        (0..60).for_each(|_| _ = cache.run(&words));
        let bytes_each = (cache.engine.keyspace.used_memory() - before) as f64 / 60_000.0;
        assert!((18.0..18.5).contains(&bytes_each), "{bytes_each}");
        cache.check("LTRIM k 0 9", "+OK\r\n");
        assert!(cache.engine.keyspace.used_memory() < before + 1024);
    }
}

#[test]
fn missing_keys_give_the_null_of_each_protocol() {
    for (version, null, null_array) in
        [(Resp::V2, "$-1\r\n", "*-1\r\n"), (Resp::V3, "_\r\n", "_\r\n")]
    {
        let mut cache = TestCache::new(version);
        for line in ["LPOP k", "LINDEX k x", "LPOS k a", "LMOVE k d LEFT LEFT", "RPOPLPUSH k d"] {
            cache.check(line, null);
        }
        cache.check("RPOP k 0", null_array);
        cache.check("LMPOP 2 k d LEFT", null_array);
        cache.check("LPOS k a COUNT 1", "*0\r\n");
        cache.check("LPUSHX k a", ":0\r\n");
        cache.check("LINSERT k AFTER a b", ":0\r\n");
        cache.check("LSET k x a", "-ERR no such key\r\n");
        cache.check("DBSIZE", ":0\r\n");
    }
}

#[test]
fn bad_arguments_are_refused_and_change_nothing() {
    let mut cache = TestCache::new(Resp::V2);
    cache.check("RPUSH k a b", ":2\r\n");
    for (line, error) in [
        ("LPOP k -1", "value is out of range, must be positive"),
        ("RPOP k 1 2", "wrong number of arguments for 'rpop' command"),
        ("LSET k -9223372036854775808 x", "index out of range"),
        ("LINDEX k x", "value is not an integer or out of range"),
        ("LINSERT k BESIDE a x", "syntax error"),
        ("LPOS k a COUNT -1", "COUNT can't be negative"),
        ("LPOS k a MAXLEN", "syntax error"),
        ("LMOVE k k UP LEFT", "syntax error"),
        ("LMPOP 0 k LEFT", "numkeys should be greater than 0"),
        ("LMPOP 1 k LEFT COUNT 0", "count should be greater than 0"),
        ("BLPOP k -1", "timeout is negative"),
        ("BLMOVE k k LEFT RIGHT soon", "timeout is not a float or out of range"),
    ] {
        cache.check(line, &format!("-ERR {error}\r\n"));
    }
    cache.check("LRANGE k -9223372036854775808 9223372036854775807", &array(["a", "b"]));
}

#[test]
fn a_move_is_one_change_and_announces_its_push_before_its_pop() {
    let mut cache = TestCache::new(Resp::V2);
    cache.check("RPUSH from a", ":1\r\n");
    cache.configure(|config| config.events = EventClasses::LIST | EventClasses::GENERIC);
    cache.check("LMOVE from to LEFT RIGHT", "$1\r\na\r\n");
    assert_eq!(cache.events(), ["rpush to", "lpop from", "del from"]);
    cache.check("RPOPLPUSH to to", "$1\r\na\r\n");
    assert_eq!(cache.events(), ["lpush to", "rpop to"]);
    assert_eq!(cache.count(Count::Changes), 3);
}

#[test]
fn of_the_edits_that_change_nothing_only_a_trim_is_announced() {
    for list_size in [-2, 1] {
        let mut cache = TestCache::new(Resp::V2);
        cache.configure(|config| config.packing.list_size = list_size);
        cache.check("RPUSH k a b", ":2\r\n");
        cache.configure(|config| config.events = EventClasses::LIST);
        cache.check("LPOP k 0", "*0\r\n");
        cache.check("LREM k 0 c", ":0\r\n");
        cache.check("LINSERT k BEFORE c d", ":-1\r\n");
        cache.check("LTRIM k 0 -1", "+OK\r\n");
        assert_eq!(cache.events(), ["ltrim k"]);
        cache.validate();
    }
}
