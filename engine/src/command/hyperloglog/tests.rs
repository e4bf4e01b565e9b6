use std::ops::Range;

use ebbcache_protocol::{Frame, Resp};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::config::EventClasses;
use crate::testing::TestCache;

const HEADER: &[u8] = b"HYLL\x01\0\0\0\0\0\0\0\0\0\0\x80";

fn add(cache: &mut TestCache, key: &str, serials: Range<usize>) {
    let elements = serials.map(|serial| format!("element:{serial}"));
    cache.run(&["PFADD".into(), key.into()].into_iter().chain(elements).collect::<Vec<String>>());
}

fn stored(cache: &mut TestCache, key: &str) -> Vec<u8> {
    let (len, reply) = (cache.integer(&format!("STRLEN {key}")) as usize, cache.run(&["GET", key]));
    reply[reply.len() - 2 - len..][..len].to_vec()
}

#[test]
fn counts_and_bytes_are_those_of_redis() {
    // Elements added, and then Redis 8.8's count, and its string's length and checksum.
    let observed: [(usize, i64, usize, u64); 7] = [
        (1, 1, 21, 0xc1fa1c6ac0deff0d),
        (10, 10, 48, 0x464ec8834d220f16),
        (100, 99, 285, 0x74688aea1d33580a),
        (1000, 997, 1897, 0xdb764cc360a17766),
        (1500, 1500, 2722, 0x81f174eef31c80e4),
        (2000, 2004, 12304, 0x60ba941188082883),
        (30000, 29738, 12304, 0x2bb7876f180e6bdc),
    ];
    let (mut cache, mut added) = (TestCache::new(Resp::V2), 0);
    for (elements, count, len, checksum) in observed {
        add(&mut cache, "k", std::mem::replace(&mut added, elements)..elements);
        assert_eq!(cache.integer("PFCOUNT k"), count);
        assert_eq!(cache.integer("PFCOUNT k missing"), count);
        let bytes = stored(&mut cache, "k");
        let mix = |sum: u64, &byte: &u8| sum.wrapping_mul(31).wrapping_add(byte.into());
        assert_eq!((bytes.len(), bytes.iter().fold(0, mix)), (len, checksum));
        cache.validate();
    }
}

#[test]
fn a_merge_has_the_registers_of_adding_everything_to_one_sketch() {
    for (len, sparse_max_bytes, encoding) in
        [(300, 3000, "sparse"), (1200, 3000, "dense"), (2000, 100_000, "sparse"), (50, 0, "dense")]
    {
        let mut cache = TestCache::new(Resp::V2);
        cache.configure(|config| config.hll_sparse_max_bytes = sparse_max_bytes);
        add(&mut cache, "a", 0..len);
        add(&mut cache, "b", len / 2..2 * len);
        add(&mut cache, "all", 0..2 * len);
        cache.check("PFMERGE a b missing", "+OK\r\n");
        cache.check("PFDEBUG ENCODING a", &format!("+{encoding}\r\n"));
        assert_eq!(cache.ask("PFDEBUG GETREG a"), cache.ask("PFDEBUG GETREG all"));
        cache.validate();
    }
}

#[test]
fn only_a_changed_register_is_announced_and_makes_the_count_stale() {
    let mut cache = TestCache::new(Resp::V2);
    cache.configure(|config| config.events = EventClasses::STRING);
    cache.check("PFADD k", ":1\r\n");
    assert_eq!(stored(&mut cache, "k"), [HEADER, b"\x7F\xFF"].concat());
    cache.check("PFADD k a b", ":1\r\n");
    cache.check("PFDEBUG DECODE k", "$32\r\nZ:12711 v:2,1 Z:3068 v:1,1 Z:603\r\n");
    assert_eq!(cache.events(), ["pfadd k"; 2]);
    for converted in [":1\r\n", ":0\r\n"] {
        cache.check("PFCOUNT k", ":2\r\n");
        cache.check("PFADD k a", ":0\r\n");
        assert_eq!(stored(&mut cache, "k")[8..16], 2_u64.to_le_bytes());
        cache.check("PFDEBUG TODENSE k", converted);
    }
    assert!(cache.events().is_empty());
}

#[test]
fn strings_that_are_not_sketches_are_refused() {
    let mut cache = TestCache::new(Resp::V2);
    let not_a_sketch = "-WRONGTYPE Key is not a valid HyperLogLog string value.\r\n";
    let corrupt = "-INVALIDOBJ Corrupted HLL object detected\r\n";
    for (bytes, error) in [
        (b"HYLL".to_vec(), not_a_sketch),
        ([b"HYLL\0", &HEADER[5..], &[0; 100]].concat(), not_a_sketch),
        ([HEADER, b"\x7F\xFE"].concat(), corrupt),
        ([HEADER, b"\x7F\xFF\x80"].concat(), corrupt),
        ([HEADER, &b"\x7F\xFF".repeat(140_000)].concat(), corrupt),
    ] {
        cache.run(&[&b"SET"[..], b"k", &bytes]);
        for line in ["PFCOUNT k", "PFCOUNT k k", "PFMERGE out k", "PFDEBUG TODENSE k"] {
            cache.check(line, error);
        }
        assert_eq!(stored(&mut cache, "k"), bytes);
        cache.check("EXISTS out", ":0\r\n");
    }
}

#[test]
fn a_damaged_sketch_gets_an_answer_or_an_error() {
    let (mut cache, mut rng) = (TestCache::new(Resp::V2), SmallRng::seed_from_u64(3));
    for len in [3, 400, 3000] {
        add(&mut cache, "sound", 0..len);
        let sound = stored(&mut cache, "sound");
        for _ in 0..40 {
            let mut bytes = sound.clone();
            bytes[rng.random_range(HEADER.len()..sound.len())] = rng.random();
            bytes.truncate(sound.len() - rng.random_range(0..2));
            cache.run(&[&b"SET"[..], b"k", &bytes]);
            let counts = matches!(cache.ask("PFCOUNT k"), Frame::Integer(_));
            assert_eq!(cache.run(&["PFMERGE", "k"]) == b"+OK\r\n", counts);
            add(&mut cache, "k", 5000..5020);
        }
    }
    cache.validate();
}

#[test]
fn the_self_test_passes_with_and_without_vectors() {
    let mut cache = TestCache::new(Resp::V2);
    for (switch, state) in [("OFF", "+disabled\r\n"), ("ON", "+enabled\r\n")] {
        cache.check(&format!("PFDEBUG SIMD {switch}"), state);
        cache.check("PFSELFTEST", "+OK\r\n");
    }
}
