use ebbcache_protocol::Resp;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::bits;
use crate::config::EventClasses;
use crate::testing::TestCache;

/// Long stretches of one filler, so that searches have something to skip.
fn patchy_bytes(rng: &mut SmallRng, len: usize) -> Vec<u8> {
    let filler = if rng.random() { 0 } else { 0xFF };
    (0..len).map(|_| if rng.random_ratio(1, 300) { rng.random() } else { filler }).collect()
}

#[test]
fn counts_and_searches_agree_with_reading_each_bit() {
    let mut rng = SmallRng::seed_from_u64(1);
    for len in (1..40).chain(700..760) {
        let bytes = if len < 20 { vec![rng.random(); len] } else { patchy_bytes(&mut rng, len) };
        for _ in 0..10 {
            let start = rng.random_range(0..len * 8);
            let range = start..rng.random_range(start..len * 8) + 1;
            let is = |wanted| {
                let bytes = &bytes;
                range.clone().filter(move |&bit| bits::get(bytes, bit) == wanted)
            };
            assert_eq!(bits::count(&bytes, range.clone()), is(true).count());
            for wanted in [false, true] {
                assert_eq!(bits::find(&bytes, range.clone(), wanted), is(wanted).next());
            }
        }
    }
}

#[test]
fn every_operator_agrees_with_its_definition_on_sources_of_unequal_length() {
    type Definition = fn(bool, usize) -> bool;
    let definitions: [(&str, Definition); 7] = [
        ("AND", |first, others| first && others == 2),
        ("OR", |first, others| first || others > 0),
        ("XOR", |first, others| first != (others == 1)),
        ("DIFF", |first, others| first && others == 0),
        ("DIFF1", |first, others| !first && others > 0),
        ("ANDOR", |first, others| first && others > 0),
        ("ONE", |first, others| usize::from(first) + others == 1),
    ];
    let (mut cache, mut rng) = (TestCache::new(Resp::V2), SmallRng::seed_from_u64(2));
    for lens in [[3, 0, 70], [9000, 4096, 5000], [100, 4200, 4100]] {
        let sources = lens.map(|len| (0..len).map(|_| rng.random()).collect::<Vec<u8>>());
        for (key, bytes) in [b"a", b"b", b"c"].into_iter().zip(&sources) {
            cache.run(&[&b"SET"[..], key, bytes]);
        }
        let len = lens.into_iter().max().unwrap();
        for (name, definition) in definitions {
            cache.check(&format!("BITOP {name} out a b c"), &format!(":{len}\r\n"));
            let reply = cache.run(&["GET", "out"]);
            let out = &reply[reply.len() - 2 - len..];
            for bit in (0..len * 8).step_by(3) {
                let others = sources[1..].iter().filter(|other| bits::get(other, bit)).count();
                assert_eq!(bits::get(out, bit), definition(bits::get(&sources[0], bit), others));
            }
        }
    }
    cache.check("SET a \"\\xbe\\xbd\"", "+OK\r\n");
    cache.check("BITOP NOT a a", ":2\r\n");
    cache.check("GET a", "$2\r\nAB\r\n");
    cache.check("BITOP OR a missing", ":0\r\n");
    cache.check("EXISTS a", ":0\r\n");
    cache.validate();
}

#[test]
fn ranges_count_from_either_end_in_bytes_or_bits() {
    let mut cache = TestCache::new(Resp::V2);
    cache.check("SET k \"\\xff\\x0f\\xff\"", "+OK\r\n");
    for (line, expected) in [
        ("BITCOUNT k", 20),
        ("BITCOUNT k 1 -2", 4),
        ("BITCOUNT k 6 13 BIT", 4),
        ("BITCOUNT k -9 -8", 8),
        ("BITCOUNT k -8 -9", 0),
        ("BITCOUNT k -9223372036854775808 9223372036854775807 BIT", 20),
        ("BITPOS k 0", 8),
        ("BITPOS k 1 9 -1 BIT", 12),
        ("BITPOS k 0 2", 24),
        ("BITPOS k 0 2 -1", -1),
        ("BITPOS k 0 3", -1),
        ("BITPOS missing 0", 0),
        ("BITPOS missing 1", -1),
    ] {
        assert_eq!(cache.integer(line), expected, "{line}");
    }
}

#[test]
fn a_field_of_any_width_and_alignment_leaves_its_neighbours_alone() {
    let mut cache = TestCache::new(Resp::V2);
    for (width, offset) in (1..=64).flat_map(|width| (0..9).map(move |offset| (width, offset))) {
        let set = |value| format!("BITFIELD k SET i{width} {offset} {value}");
        cache.check(&set(-1), "*1\r\n:0\r\n");
        assert_eq!(cache.integer("BITCOUNT k"), width);
        assert_eq!(cache.integer("BITPOS k 1"), offset);
        cache.check(&set(0), "*1\r\n:-1\r\n");
    }
}

#[test]
fn overflow_wraps_saturates_or_fails() {
    let mut cache = TestCache::new(Resp::V3);
    cache.check("BITFIELD k SET u8 #1 250 INCRBY u8 8 10", "*2\r\n:0\r\n:4\r\n");
    cache.check("BITFIELD k OVERFLOW SAT INCRBY u8 8 -5 SET u8 8 -1", "*2\r\n:0\r\n:0\r\n");
    cache.check("BITFIELD k OVERFLOW FAIL INCRBY u8 8 1 GET i8 8", "*2\r\n_\r\n:-1\r\n");
    let (min, max) = (i64::MIN, i64::MAX);
    cache.check(
        &format!("BITFIELD w SET i64 3 {max} INCRBY i64 3 1 OVERFLOW SAT INCRBY i64 3 {min}"),
        &format!("*3\r\n:0\r\n:{min}\r\n:{min}\r\n"),
    );
}

#[test]
fn a_write_is_announced_only_if_it_changes_or_lengthens_the_string() {
    let mut cache = TestCache::new(Resp::V2);
    cache.configure(|config| config.events = EventClasses::STRING);
    for (line, events) in [
        ("SETBIT k 1 0", 1),
        ("SETBIT k 1 0", 0),
        ("SETBIT k 1 1", 1),
        ("BITFIELD k SET u2 0 1", 0),
        ("BITFIELD k SET u2 8 0", 1),
        ("BITFIELD k OVERFLOW FAIL SET u2 16 9", 0),
    ] {
        cache.ask(line);
        assert_eq!(cache.events(), vec!["setbit k"; events], "{line}");
    }
    cache.check("STRLEN k", ":3\r\n");
}

#[test]
fn an_offset_past_the_limits_is_refused_before_anything_is_allocated() {
    let mut cache = TestCache::new(Resp::V2);
    cache.configure(|config| config.maxmemory = 8 << 20);
    let bad_offset = "-ERR bit offset is not an integer or out of range\r\n";
    cache.check("SETBIT k 4294967296 1", bad_offset);
    cache.check("BITFIELD k SET u8 #2305843009213693952 1", bad_offset);
    let full = "-OOM command not allowed when used memory > 'maxmemory'.\r\n";
    cache.check("SETBIT k 4294967295 1", full);
    cache.check("BITFIELD k SET u8 0 1 SET u8 #100000000 1", full);
    cache.check("EXISTS k", ":0\r\n");
    cache.check("SETBIT k 40000000 1", ":0\r\n");
    cache.check("SETBIT k 39999999 1", ":0\r\n");
    cache.validate();
}
