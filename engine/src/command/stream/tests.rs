//! The stream commands on the wire. The differential test holds their options and errors to Redis.

use ebbcache_protocol::quoting::quote;
use ebbcache_protocol::{Frame, Resp};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::config::EventClasses;
use crate::rdb::testing::payload_of;
use crate::testing::{START_MS, TestCache};

/// A reply on one line, with brackets around aggregates.
fn show(frame: &Frame) -> String {
    match frame {
        Frame::Array(items) => {
            format!("[{}]", items.iter().map(show).collect::<Vec<_>>().join(" "))
        }
        Frame::Bulk(text) => text.escape_ascii().to_string(),
        Frame::Simple(text) | Frame::Error(text) => text.clone(),
        Frame::Integer(number) => number.to_string(),
        _ => "nil".to_owned(),
    }
}

/// Runs lines of `command => reply`; a line with no reply must only succeed.
#[track_caller]
fn run(cache: &mut TestCache, script: &str) {
    for line in script.lines().map(str::trim).filter(|line| !line.is_empty()) {
        match line.split_once(" => ") {
            Some((command, expected)) => {
                assert_eq!(show(&cache.ask(command)), expected, "{command}")
            }
            None => assert!(!matches!(cache.ask(line), Frame::Error(_)), "{line}"),
        }
    }
}

fn served(cache: &mut TestCache) -> Option<String> {
    cache.served().map(|reply| show(&Frame::parse(reply.as_bytes()).unwrap().unwrap().0))
}

/// A stream `s` with the entries 1-0 to `count`-0, and a group `g` that has read none.
fn with_entries(count: usize) -> TestCache {
    let mut cache = TestCache::new(Resp::V2);
    run(&mut cache, "XGROUP CREATE s g 0 MKSTREAM");
    (1..=count).for_each(|id| run(&mut cache, &format!("XADD s {id} n {id}")));
    cache
}

#[test]
fn ids_follow_the_clock_and_never_go_back() {
    let mut cache = TestCache::new(Resp::V2);
    run(&mut cache, &format!("XADD s * a 1 => {START_MS}-0 \n XADD s * a 2 => {START_MS}-1"));
    run(&mut cache, "
        XADD s 5 a 1 => ERR The ID specified in XADD is equal or smaller than the target stream top item
        XADD s 9000000000000-18446744073709551615 a 1
        XADD s 9000000000000-* a 1 => ERR The ID specified in XADD is equal or smaller than the target stream top item
        XADD s * a 1 => 9000000000001-0
        XADD t 0-* a 1 => 0-1
        XADD u NOMKSTREAM * a 1 => nil
        XADD u 1-x a 1 => ERR Invalid stream ID specified as stream command argument
        XDEL t 0-1 => 1
        TYPE t => stream
        EXISTS u => 0");
    cache.validate();
}

#[test]
fn a_read_is_a_map_in_resp3_and_pairs_in_resp2() {
    let entry = "*1\r\n*2\r\n$3\r\n1-0\r\n*2\r\n$1\r\na\r\n$1\r\n7\r\n";
    for (version, head, null) in
        [(Resp::V2, "*1\r\n*2\r\n", "*-1\r\n"), (Resp::V3, "%1\r\n", "_\r\n")]
    {
        let mut cache = TestCache::new(version);
        run(&mut cache, "XADD s 1 a 7");
        cache.check("XREAD STREAMS none s 0 0", &format!("{head}$1\r\ns\r\n{entry}"));
        cache.check("XREAD STREAMS s $", null);
    }
}

#[test]
fn an_approximate_trim_removes_whole_nodes_and_references_can_hold_entries_back() {
    let mut cache = with_entries(0);
    cache.configure(|config| config.packing.stream_node_entries = 3);
    (1..=12).for_each(|id| run(&mut cache, &format!("XADD s {id} n {id}")));
    run(
        &mut cache,
        "
        XTRIM s MAXLEN ~ 0 LIMIT 2 => 0
        XTRIM s MAXLEN ~ 8 => 3
        XREADGROUP GROUP g c COUNT 4 STREAMS s >
        XACK s g 5 6 => 2
        XTRIM s MAXLEN 0 ACKED => 2
        XRANGE s - + COUNT 2 => [[4-0 [n 4]] [7-0 [n 7]]]
        XTRIM s MINID 7 DELREF => 1
        XADD s MAXLEN 2 13 n 13
        XREADGROUP GROUP g c STREAMS s 0 => [[s [[7-0 nil]]]]
        XREVRANGE s + - => [[13-0 [n 13]] [12-0 [n 12]]]",
    );
    cache.validate();
}

#[test]
fn idle_and_released_entries_are_claimed_in_their_order() {
    let mut cache = with_entries(5);
    run(&mut cache, "XREADGROUP GROUP g ada COUNT 4 STREAMS s >");
    cache.advance_ms(100);
    run(&mut cache, &format!("
        XCLAIM s g bob 101 1 => []
        XCLAIM s g bob 100 1 JUSTID => [1-0]
        XNACK s g SILENT IDS 1 4 => 1
        XDEL s 3
        XPENDING s g - + 9 => [[1-0 bob 0 1] [2-0 ada 100 1] [3-0 ada 100 1] [4-0  -1 0]]
        XREADGROUP GROUP g cy CLAIM 50 STREAMS s > => [[s [[4-0 [n 4] {} 0] [2-0 [n 2] 100 1] [5-0 [n 5] 0 0]]]]
        XAUTOCLAIM s g dee 0 2 COUNT 2 => [4-0 [[2-0 [n 2]]] [3-0]]
        XACKDEL s g IDS 2 2 3 => [1 -1]
        XGROUP DELCONSUMER s g cy => 2
        XPENDING s g => [1 1-0 1-0 [[bob 1]]]", START_MS + 100));
    cache.validate();
}

#[test]
fn a_repeated_message_adds_nothing_until_it_is_forgotten() {
    let mut cache = with_entries(0);
    run(
        &mut cache,
        &format!(
            "
        XCFGSET s IDMP-MAXSIZE 2 IDMP-DURATION 5
        XADD s IDMP p one * a 1
        XADD s IDMP p one * a 2 => {START_MS}-0
        XADD s IDMPAUTO p * a 1 b 2
        XADD s IDMPAUTO p * b 2 a 1 => {START_MS}-1
        XADD s IDMP p two * a 1
        XADD s IDMP p one * a 1 => {START_MS}-3"
        ),
    );
    cache.advance_ms(5000);
    run(&mut cache, &format!("XADD s IDMP p one * a 1 => {}-0", START_MS + 5000));
    cache.validate();
}

#[test]
fn a_message_is_named_by_the_digest_that_redis_stores() {
    let mut cache = TestCache::new(Resp::V2);
    let digest = quote(b"\xD6\xD9\x08\x58\x9F\x09\x6A\x89\x47\x09\x6F\x2D\xDD\x9D\xC0\x9C");
    run(
        &mut cache,
        &format!("XADD s IDMPAUTO p * a b \n XADD s IDMP p {digest} * c d => {START_MS}-0"),
    );
}

#[test]
fn only_a_change_to_the_entries_spoils_a_watch() {
    let mut cache = with_entries(1);
    cache.configure(|config| config.events = EventClasses::STREAM);
    run(
        &mut cache,
        "WATCH s \n XREADGROUP GROUP g c STREAMS s > \n XACK s g 1 \n MULTI \n EXEC => []",
    );
    run(&mut cache, "WATCH s \n XADD s MAXLEN 1 2 a b \n MULTI \n EXEC => nil");
    assert_eq!(cache.events(), ["xgroup-createconsumer s", "xadd s", "xtrim s"]);
}

#[test]
fn a_reader_that_an_entry_does_not_serve_keeps_its_place() {
    let mut cache = with_entries(0);
    let [mut later, mut first, mut second, mut any] = [(); 4].map(|()| cache.connect());
    later.check("XREAD BLOCK 0 STREAMS s 1", "");
    first.check("XREADGROUP GROUP g first BLOCK 0 STREAMS s >", "");
    second.check("XREADGROUP GROUP g second BLOCK 0 STREAMS s >", "");
    any.check("XREAD BLOCK 0 STREAMS a b c d s $ $ $ $ $", "");
    let [one, two] = [1, 2].map(|id| Some(format!("[[s [[{id}-0 [a b]]]]]")));
    run(&mut cache, "XADD s 1 a b");
    let replies = [&mut later, &mut first, &mut second, &mut any].map(served);
    assert_eq!(replies, [None, one.clone(), None, one]);
    run(&mut cache, "XADD s 2 a b");
    assert_eq!([&mut later, &mut second].map(served), [two.clone(), two]);
}

#[test]
fn a_consumer_is_told_when_its_group_goes_and_a_plain_reader_waits_on() {
    for (removal, code) in [
        ("DEL s", "NOGROUP"),
        ("XGROUP DESTROY s g", "NOGROUP"),
        ("FLUSHALL", "NOGROUP"),
        ("SWAPDB 0 1", "NOGROUP"),
        ("RENAME s t", "NOGROUP"),
        ("PEXPIRE s 5", "NOGROUP"),
        ("SET s text", "WRONGTYPE"),
    ] {
        let mut cache = with_entries(0);
        let (mut consumer, mut reader) = (cache.connect(), cache.connect());
        consumer.check("XREADGROUP GROUP g c BLOCK 0 STREAMS s >", "");
        reader.check("XREAD BLOCK 0 STREAMS s $", "");
        run(&mut cache, removal);
        if removal.starts_with("PEXPIRE") {
            cache.advance_ms(100);
            cache.maintain();
        }
        assert!(served(&mut consumer).is_some_and(|reply| reply.starts_with(code)), "{removal}");
        assert_eq!(served(&mut reader), None);
    }
}

#[test]
fn a_blocked_claim_is_served_by_a_release_or_by_the_passing_of_time() {
    let mut cache = with_entries(2);
    let mut consumer = cache.connect();
    run(&mut cache, "XREADGROUP GROUP g slow STREAMS s >");
    consumer.check("XREADGROUP GROUP g c BLOCK 0 CLAIM 500 STREAMS s >", "");
    cache.advance_ms(1);
    run(&mut cache, "XNACK s g FAIL IDS 1 2");
    assert_eq!(served(&mut consumer), Some(format!("[[s [[2-0 [n 2] {} 1]]]]", START_MS + 1)));
    consumer.check("XREADGROUP GROUP g c BLOCK 0 CLAIM 500 STREAMS s >", "");
    for (ms, expected) in [(498, None), (1, Some("[[s [[1-0 [n 1] 500 1]]]]"))] {
        cache.advance_ms(ms);
        cache.maintain();
        assert_eq!(served(&mut consumer).as_deref(), expected);
    }
}

#[test]
fn a_queue_drains_when_memory_is_full_but_its_pending_list_is_bounded() {
    let mut cache = with_entries(4000);
    cache.configure(|config| config.maxmemory = 1);
    run(
        &mut cache,
        "
        XADD s * a b => OOM command not allowed when used memory > 'maxmemory'.
        XREADGROUP GROUP g c STREAMS s >
        XPENDING s g => [1000 1-0 1000-0 [[c 1000]]]
        XREADGROUP GROUP g c STREAMS s > => OOM command not allowed when used memory > 'maxmemory'.
        XACKDEL s g IDS 2 1 2 => [1 1]
        XREADGROUP GROUP g c COUNT 1 STREAMS s > => [[s [[1001-0 [n 1001]]]]]",
    );
}

#[test]
fn a_payload_has_the_lowest_version_that_holds_the_stream() {
    let mut cache = TestCache::new(Resp::V2);
    for (change, version) in [
        ("XADD s 1 a b", 9),
        ("XGROUP CREATE s g 0", 10),
        ("XGROUP CREATECONSUMER s g c", 11),
        ("XADD s IDMP p i * a b", 13),
        ("XNACK s g FAIL IDS 1 1 FORCE", 14),
    ] {
        run(&mut cache, change);
        let Frame::Bulk(payload) = cache.ask("DUMP s") else { panic!("no payload") };
        assert_eq!(payload[payload.len() - 10], version);
        run(&mut cache, &format!("RESTORE t 0 {} REPLACE", quote(&payload)));
        assert_eq!(cache.ask("XINFO STREAM t FULL"), cache.ask("XINFO STREAM s FULL"));
    }
}

#[test]
fn effects_are_exact_and_in_forms_that_valkey_knows() {
    let mut cache = with_entries(2);
    let effects = cache.effects_of(|cache| {
        run(
            cache,
            "
        XADD s MINID 2 3-* a b
        XREADGROUP GROUP g c STREAMS s >
        XACKDEL s g IDS 1 2",
        )
    });
    let effects: Vec<_> = effects.iter().filter(|line| line.starts_with('X')).collect();
    assert_eq!(
        effects,
        [
            "XADD s 3-0 a b",
            "XTRIM s MAXLEN 2",
            "XGROUP CREATECONSUMER s g c",
            &format!("XCLAIM s g c 0 2-0 3-0 TIME {START_MS} RETRYCOUNT 1 FORCE JUSTID"),
            "XGROUP SETID s g 3-0 ENTRIESREAD 3",
            "XACK s g 2-0",
            "XDEL s 2-0",
        ]
    );
    cache.replay();
    run(&mut cache, "XTRIM s MAXLEN = 0 LIMIT 1 => 1");
}

#[test]
fn a_primary_may_name_the_id_of_an_idempotent_entry() {
    let mut cache = TestCache::new(Resp::V2);
    cache.replay();
    for (id, expected) in [("-1", "-1"), ("-2", "-2"), ("", "-2")] {
        let id = if id.is_empty() { "*".into() } else { format!("{START_MS}{id}") };
        let reply = cache.ask(&format!("XADD s IDMP p m {id} a 1"));
        assert_eq!(reply, Frame::Bulk(format!("{START_MS}{expected}").into()));
    }
}

#[test]
fn an_element_that_just_fills_two_bytes_of_back_length_takes_no_third() {
    let mut cache = TestCache::new(Resp::V2);
    cache.configure(|config| config.rdb_compression = false);
    run(&mut cache, &format!("XADD s 1 a {}", "x".repeat(16_378)));
    let Frame::Bulk(payload) = cache.ask("DUMP s") else { panic!("no payload") };
    assert!(payload.windows(5).any(|bytes| bytes == b"x\x7F\xFF\x04\x01"));
}

#[test]
fn a_count_of_entries_read_is_recorded_as_it_was_stored() {
    let mut cache = with_entries(2);
    let effects = cache.effects_of(|cache| {
        run(
            cache,
            "XGROUP SETID s g $ ENTRIESREAD 9 \n XGROUP CREATE t g 0 MKSTREAM ENTRIESREAD 9",
        );
    });
    let effects: Vec<_> = effects.iter().filter(|line| line.starts_with('X')).collect();
    let (moved, made) = ("XGROUP SETID s g 2-0 ENTRIESREAD 2", "XGROUP CREATE t g 0-0 MKSTREAM");
    assert_eq!(effects, [moved, made, "XGROUP SETID t g 0-0 ENTRIESREAD 0"]);

    let most = i64::MAX;
    run(&mut cache, &format!("XSETID s 2 ENTRIESADDED {most} \n XADD s 3 a b"));
    run(&mut cache, &format!("XGROUP SETID s g 2 ENTRIESREAD {most}"));
    let effects = cache.effects_of(|cache| run(cache, "XREADGROUP GROUP g c STREAMS s >"));
    assert!(effects.contains(&format!("XGROUP SETID s g 3-0 ENTRIESREAD {most}")), "{effects:?}");
    cache.validate();
}

/// Each would take minutes if it went through all that it names.
#[test]
fn naming_a_stream_or_an_entry_countless_times_is_quick() {
    const TIMES: usize = 30_000;
    let mut cache = with_entries(0);
    let fields = format!(" name {}", "v".repeat(100)).repeat(10_000);
    run(&mut cache, &format!("XADD s 1{fields}"));
    cache.configure(|config| config.maxmemory = 8 << 20);
    let [keys, zeros, ones, nines, news] =
        [" s", " 0", " 1", " 9", " >"].map(|it| it.repeat(TIMES));
    let too_large = Frame::Error("OOM the reply would be larger than memory allows".into());
    for line in [
        format!("XREAD STREAMS{keys}{zeros}"),
        format!("XREADGROUP GROUP g c STREAMS{keys}{news}"),
        format!("XCLAIM s g c 0{ones} FORCE"),
    ] {
        assert!(cache.ask(&line) == too_large, "{line:.12}");
    }
    let mut reader = cache.connect();
    reader.check(&format!("XREAD BLOCK 0 STREAMS{keys}{nines}"), "");
    (2..=9).for_each(|id| run(&mut cache, &format!("XADD s {id} a b")));
    assert_eq!(served(&mut reader), None);
    run(&mut cache, "XPENDING s g => [0 nil nil nil]");
}

#[test]
fn entries_with_more_fields_than_a_listpack_counts_are_restored() {
    let mut cache = TestCache::without_replica(Resp::V2);
    cache.configure(|config| config.packing.stream_node_bytes = 0);
    run(&mut cache, &format!("XADD s 1{}", " a 1".repeat(33_000)));
    run(&mut cache, "XADD s 2 b 2 c three \n XADD s 3 b 2 \n XDEL s 3");
    for removed in [0, 1] {
        run(&mut cache, &format!("XDEL s {removed}"));
        let Frame::Bulk(payload) = cache.ask("DUMP s") else { panic!("no payload") };
        cache.run(&[&b"RESTORE"[..], b"t", b"0", &payload, b"REPLACE"]);
        assert!(cache.run(&["XRANGE", "t", "-", "+"]) == cache.run(&["XRANGE", "s", "-", "+"]));
    }
}

#[test]
fn a_mutated_payload_is_refused_or_gives_a_stream_that_every_command_can_use() {
    let (mut cache, mut rng) = (with_entries(4), SmallRng::seed_from_u64(1));
    cache.configure(|config| config.rdb_compression = false);
    let uses = [
        "XADD s IDMP p i * other names",
        "XREADGROUP GROUP g c COUNT 3 CLAIM 0 STREAMS s >",
        "XNACK s g FAIL IDS 1 1",
        "XDELEX s IDS 1 2",
        "XINFO STREAM s FULL",
        "XREVRANGE s + -",
        "XREADGROUP GROUP g c STREAMS s 0",
        "XAUTOCLAIM s g d 0 0",
        "XREADGROUP GROUP g c STREAMS s >",
        "XTRIM s MAXLEN 1 ACKED",
        "XGROUP DELCONSUMER s g d",
        "XTRIM s MAXLEN 0 DELREF",
        "XSETID s 3",
    ];
    uses[..4].iter().for_each(|line| run(&mut cache, line));
    let Frame::Bulk(sample) = cache.ask("DUMP s") else { panic!("no payload") };
    let mut accepted = 0;
    for _ in 0..600 {
        let mut body = sample[..sample.len() - 10].to_vec();
        let [at, other] = [(); 2].map(|()| rng.random_range(1..body.len()));
        body[at] = if rng.random() { rng.random() } else { body[other] };
        if cache.run(&[&b"RESTORE"[..], b"s", b"0", &payload_of(&body, 14), b"REPLACE"])
            == b"+OK\r\n"
        {
            accepted += 1;
            uses.iter().for_each(|line| _ = cache.ask(line));
            cache.validate();
        }
    }
    assert!((100..500).contains(&accepted), "{accepted}");
}
