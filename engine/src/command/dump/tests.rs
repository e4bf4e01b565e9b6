use ebbcache_protocol::quoting::quote;
use ebbcache_protocol::{Frame, Resp};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::config::{EventClasses, Policy, Ranking};
use crate::rdb::testing::{TIGHT, payload_of};
use crate::stats::Count;
use crate::testing::{START_MS, TestCache};

const OK: &str = "+OK\r\n";
const BAD_FORMAT: &str = "-ERR Bad data format\r\n";

fn payload(body: &[u8]) -> String {
    quote(&payload_of(body, 12))
}

fn dump(cache: &mut TestCache, key: &str) -> Vec<u8> {
    let Frame::Bulk(payload) = cache.ask(&format!("DUMP {key}")) else { panic!("{key} is absent") };
    payload
}

/// A string of `1 + 264 * steps` bytes, compressed as far as the format allows.
fn bomb(steps: u32, claimed_steps: u32) -> String {
    let lengths = [2 + 3 * steps, 1 + 264 * claimed_steps].map(u32::to_be_bytes);
    let data = b"\xE0\xFF\0".repeat(steps as usize);
    payload(&[b"\0\xC3\x80", &lengths[0][..], b"\x80", &lengths[1], b"\0a", &data].concat())
}

#[test]
fn dump_gives_version_9_unless_a_field_has_a_deadline() {
    let mut cache = TestCache::new(Resp::V3);
    cache.check("DUMP k", "_\r\n");
    cache.check("HSET k f 7", ":1\r\n");
    assert_eq!(dump(&mut cache, "k"), payload_of(b"\x04\x01\x01f\xC0\x07", 9));
    cache.check("HPEXPIRE k 5 FIELDS 1 f", "*1\r\n:1\r\n");
    let timed = [b"\x18", &(START_MS + 5).to_le_bytes()[..], b"\x01\x01\x01f\xC0\x07"].concat();
    assert_eq!(dump(&mut cache, "k"), payload_of(&timed, 12));
}

#[test]
fn dump_compresses_unless_that_is_turned_off() {
    let mut cache = TestCache::new(Resp::V2);
    cache.check("SETRANGE k 99 a", ":100\r\n");
    assert!(dump(&mut cache, "k").len() < 30);
    cache.configure(|config| config.rdb_compression = false);
    assert_eq!(dump(&mut cache, "k").len(), 113);
}

#[test]
fn restored_values_can_be_changed_and_their_fields_expire() {
    let mut cache = TestCache::new(Resp::V2);
    for count in [3, 40, 9000] {
        for (command, grow, size) in [
            ("RPUSH", "LPUSH copy new", "LLEN"),
            ("SADD", "SADD copy new", "SCARD"),
            ("ZADD", "ZADD copy 1.5 new", "ZCARD"),
            ("HSET", "HSET copy new v", "HLEN"),
        ] {
            let repeats = 1 + usize::from(matches!(command, "ZADD" | "HSET"));
            let words: String = (0..count).map(|n| format!(" {n}").repeat(repeats)).collect();
            cache.ask("DEL k");
            cache.ask(&format!("{command} k{words}"));
            cache.ask("HPEXPIRE k 10 FIELDS 2 1 2");
            let payload = dump(&mut cache, "k");
            assert_eq!(
                cache.run(&[&b"RESTORE"[..], b"copy", b"0", &payload, b"REPLACE"]),
                b"+OK\r\n"
            );
            assert_eq!(cache.ask("OBJECT ENCODING copy"), cache.ask("OBJECT ENCODING k"));
            cache.ask(grow);
            assert_eq!(cache.integer(&format!("{size} copy")), count + 1);
            cache.validate();
        }
        let expired = cache.count(Count::ExpiredFields);
        cache.advance_ms(100);
        cache.maintain();
        assert_eq!(cache.count(Count::ExpiredFields), expired + 4);
    }
}

#[test]
fn restore_refuses_in_the_order_that_redis_does_and_changes_nothing() {
    let mut cache = TestCache::new(Resp::V2);
    let (good, ending) = (payload(b"\0\x01w"), "ERR DUMP payload version or checksum are wrong");
    cache.check("SET k v", OK);
    for (arguments, error) in [
        ("-1 x nonsense", "ERR syntax error"),
        ("-1 x IDLETIME", "ERR syntax error"),
        ("-1 x IDLETIME 1 FREQ 1", "ERR syntax error"),
        ("-1 x FREQ 1 IDLETIME 1", "ERR syntax error"),
        ("-1 x IDLETIME -1", "ERR Invalid IDLETIME value, must be >= 0"),
        ("-1 x FREQ 256", "ERR Invalid FREQ value, must be >= 0 and <= 255"),
        ("-1 x", "BUSYKEY Target key name already exists."),
        ("x x REPLACE", "ERR value is not an integer or out of range"),
        ("-1 x REPLACE", "ERR Invalid TTL value, must be >= 0"),
        ("0 x REPLACE", ending),
        (&format!("0 {} REPLACE", good.replacen('w', "y", 1)), ending),
        (&format!("0 {} REPLACE", quote(&payload_of(b"\0\x01w", 16))), ending),
        (&format!("{} {good} REPLACE", i64::MAX), "ERR invalid expire time in 'restore' command"),
        (
            &format!("0 {} REPLACE", payload(b"\x1C")),
            "ERR Bad data format: it is an array, which ebbcache lacks",
        ),
    ] {
        cache.check(&format!("RESTORE k {arguments}"), &format!("-{error}\r\n"));
    }
    for body in [&b""[..], b"\x63", b"\0\x05ab", b"\x01\0", b"\x04\0", b"\x02\x02\x01a\x01a"] {
        cache.check(&format!("RESTORE k 0 {} REPLACE", payload(body)), BAD_FORMAT);
    }
    cache.check("GET k", "$1\r\nv\r\n");
}

#[test]
fn restore_sets_the_deadline_and_announces_what_it_replaced() {
    let mut cache = TestCache::new(Resp::V2);
    cache.configure(|config| config.events = EventClasses::all());
    let (string, list) = (payload(b"\0\x01v"), payload(b"\x01\x01\x01v"));
    cache.check(&format!("RESTORE k 500 {string}"), OK);
    assert_eq!(cache.integer("PTTL k"), 500);
    assert_eq!(cache.events(), ["new k", "restore k"]);
    cache.check(&format!("RESTORE k {} {list} absttl replace", START_MS + 9), OK);
    assert_eq!(cache.integer("PTTL k"), 9);
    assert_eq!(cache.events(), ["new k", "restore k", "overwritten k", "type_changed k"]);
    cache.check(&format!("RESTORE k 0 {list} REPLACE"), OK);
    assert_eq!(cache.integer("PTTL k"), -1);
}

#[test]
fn restoring_what_has_expired_deletes_the_key() {
    let mut cache = TestCache::new(Resp::V2);
    cache.configure(|config| config.events = EventClasses::GENERIC);
    let hash = payload(b"\x16\x01\x09\x01f\x01v");
    for arguments in [format!("{START_MS} {} ABSTTL", payload(b"\0\x01v")), format!("0 {hash}")] {
        cache.check("SET k v", OK);
        cache.check(&format!("RESTORE k {arguments} REPLACE"), OK);
        assert_eq!((cache.integer("DBSIZE"), cache.events()), (0, vec!["del k".to_owned()]));
    }
    assert_eq!(cache.count(Count::ExpiredKeys), 2);
}

#[test]
fn restore_sets_idle_time_or_frequency() {
    let (mut cache, string) = (TestCache::new(Resp::V2), payload(b"\0\x01v"));
    for (given, shown) in
        [(0, 0), (1799, 1799), (1800, 1800), (900_000, 900_000), (i64::MAX, 8_288_607)]
    {
        cache.check(&format!("RESTORE k 0 {string} REPLACE IDLETIME {given}"), OK);
        assert_eq!(cache.integer("OBJECT IDLETIME k"), shown);
    }
    for frequency in [0, 100, 255] {
        cache.check(&format!("RESTORE k 0 {string} REPLACE FREQ {frequency}"), OK);
        assert_eq!(cache.integer("OBJECT FREQ k"), frequency);
    }
}

#[test]
fn restore_makes_room_for_what_a_payload_really_expands_to() {
    let mut cache = TestCache::new(Resp::V2);
    cache.configure(|config| {
        (config.maxmemory, config.policy) = (1 << 20, Policy::AllKeys(Ranking::Random));
    });
    (0..700).for_each(|key| cache.check(&format!("SET {key} {}", "v".repeat(1000)), OK));
    cache.check(&format!("RESTORE k 0 {}", bomb(1, 2500)), BAD_FORMAT);
    let too_large = "-OOM command not allowed when used memory > 'maxmemory'.\r\n";
    cache.check(&format!("RESTORE k 0 {}", bomb(5000, 5000)), too_large);
    cache.configure(|config| config.max_string_bytes = 660_001);
    let too_long = "-ERR string exceeds maximum allowed size (proto-max-bulk-len)\r\n";
    cache.check(&format!("RESTORE k 0 {}", bomb(2501, 2501)), too_long);
    assert_eq!(cache.count(Count::EvictedKeys), 0);
    cache.check(&format!("RESTORE k 0 {}", bomb(2500, 2500)), OK);
    assert_eq!(cache.integer("STRLEN k"), 660_001);
    assert!(cache.count(Count::EvictedKeys) > 0 && cache.engine.keyspace.used_memory() <= 1 << 20);
    cache.validate();
}

#[test]
fn room_is_made_for_a_list_of_a_templates_names_however_short_they_are() {
    let mut cache = TestCache::new(Resp::V2);
    cache.configure(|config| config.maxmemory = 1 << 20);
    let count: u32 = 50_000;
    let empty_names_and_values = vec![0; 2 * count as usize];
    let body = [b"\x1F\x01\x80", &count.to_be_bytes()[..], &empty_names_and_values].concat();
    assert!(cache.run(&[&b"RESTORE"[..], b"k", b"0", &payload_of(&body, 15)]).starts_with(b"-OOM"));
}

#[test]
fn a_restored_list_serves_a_blocked_move() {
    let mut cache = TestCache::new(Resp::V2);
    let mut waiter = cache.connect();
    waiter.check("BLMOVE k elsewhere LEFT LEFT 0", "");
    cache.check(&format!("RESTORE k 0 {}", payload(b"\x01\x01\x01v")), OK);
    assert_eq!(waiter.served().as_deref(), Some("$1\r\nv\r\n"));
    cache.check("LLEN elsewhere", ":1\r\n");
}

#[test]
fn mutated_payloads_leave_the_keyspace_sound() {
    let (mut cache, rng) = (TestCache::new(Resp::V2), &mut SmallRng::seed_from_u64(1));
    let writes = ["RPUSH k a 1 bb", "SADD k 1 2 3", "ZADD k 1 a 2 b 2 c", "HSET k a 1 b 2 c 3"];
    let samples = writes.map(|write| {
        for line in ["DEL k", write, "HPEXPIRE k 50 FIELDS 2 a b"] {
            cache.ask(line);
        }
        dump(&mut cache, "k")
    });
    let mut accepted = 0;
    for round in 0..1500 {
        if round == 750 {
            cache.configure(|config| config.packing = TIGHT);
        }
        let sample = samples.choose(rng).expect("four");
        let mut body = sample[..sample.len() - 10].to_vec();
        let [at, other] = [(); 2].map(|()| rng.random_range(0..body.len()));
        body[at] = if rng.random() { rng.random() } else { body[other] };
        let reply = cache.ask(&format!("RESTORE k 0 {} REPLACE", payload(&body)));
        accepted += usize::from(!matches!(reply, Frame::Error(_)));
        writes.iter().for_each(|write| _ = cache.ask(write));
        cache.validate();
    }
    assert!((300..1200).contains(&accepted), "{accepted}");
}

#[test]
fn a_false_size_is_refused_although_it_is_small_enough_to_be_trusted() {
    let mut cache = TestCache::new(Resp::V2);
    for steps in [2, 100, 1000] {
        cache.check(&format!("RESTORE k 0 {} REPLACE", bomb(steps, steps)), OK);
        for claimed in [steps - 1, steps + 1] {
            cache.check(&format!("RESTORE k 0 {} REPLACE", bomb(steps, claimed)), BAD_FORMAT);
        }
        assert_eq!(cache.ask("GET k"), Frame::Bulk(vec![b'a'; 1 + 264 * steps as usize]));
    }
}

#[test]
fn stream_entries_of_any_width_come_back_with_the_values_that_they_share_and_their_own() {
    let mut cache = TestCache::new(Resp::V2);
    cache.configure(|config| config.packing.stream_node_bytes = 0);
    for width in [63, 64, 65, 300] {
        let value = |entry: usize, at: usize| "v".repeat(at % 40 + entry * (at % 3));
        let fields = |entry| (0..width).flat_map(move |at| [format!("f{at}"), value(entry, at)]);
        let mut expected = "*3\r\n".to_owned();
        for entry in 0..3 {
            let head = ["XADD", "k", &format!("{}-1", entry + 1)].map(String::from);
            cache.run(&head.into_iter().chain(fields(entry)).collect::<Vec<_>>());
            expected += &format!("*2\r\n$3\r\n{}-1\r\n*{}\r\n", entry + 1, 2 * width);
            expected.extend(fields(entry).map(|text| format!("${}\r\n{text}\r\n", text.len())));
        }
        let payload = quote(&dump(&mut cache, "k"));
        cache.check("DEL k", ":1\r\n");
        cache.check(&format!("RESTORE copy 0 {payload} REPLACE"), OK);
        cache.check("XRANGE copy - +", &expected);
    }
}
