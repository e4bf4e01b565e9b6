//! `RESTORE` refuses a payload, or stores a sound value that `DUMP` and `RESTORE` then copy.
//!
//! The input is a type and a value. It is tried in both dialects and under two sets of limits,
//! with the checksum that it needs.
#![no_main]

use ebbcache_engine::config::Packing;
use ebbcache_engine::rdb::testing::{Contents, TIGHT, payload_of};
use ebbcache_engine::rdb::{Decoder, Payload, Version};
use ebbcache_engine::testing::{START_MS, TestCache};
use ebbcache_protocol::{Frame, Resp};

#[rustfmt::skip]
const EDITS: [&str; 14] = [
    "APPEND k a", "LPUSH k a", "SADD k a", "ZADD k 1 a", "HSET k a 1", "XINFO STREAM k FULL",
    "XREVRANGE k + -", "XADD k IDMP producer once * a 1", "XREADGROUP GROUP workers ada STREAMS k 0",
    "XREADGROUP GROUP workers bob CLAIM 0 STREAMS k >", "XAUTOCLAIM k workers ada 0 0",
    "XGROUP DELCONSUMER k workers bob", "XTRIM k MAXLEN 2 ACKED", "XTRIM k MAXLEN 0 DELREF",
];

fn contents(payload: &[u8], packing: Packing) -> Option<Contents> {
    let mut decoder = Decoder::new(packing);
    let value = Payload::open(payload).unwrap().decode(&mut decoder, START_MS).ok()??;
    Some(Contents::of(value.view()))
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    for (version, packing) in [(Version::Redis, Packing::default()), (Version::Valkey, TIGHT)] {
        let (mut cache, payload) = (TestCache::new(Resp::V2), payload_of(input, version as u16));
        cache.configure(|config| config.packing = packing);
        cache.run(&[&b"RESTORE"[..], b"k", b"0", &payload]);
        let stored = match cache.ask("DUMP k") {
            Frame::Bulk(dumped) => Some(contents(&dumped, TIGHT).expect("a dump decodes")),
            _ => None,
        };
        assert_eq!(stored, contents(&payload, packing));
        for edit in EDITS {
            cache.ask(edit);
        }
        cache.validate();
    }
});
