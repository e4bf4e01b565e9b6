//! Sequences of commands from several clients, with clock moves, housekeeping and new settings in
//! between. Each command gets one well-formed reply, and the engine's totals stay right.
//!
//! With `EBBCACHE_TRACE` set, the steps are printed.
#![no_main]

mod generate;

use std::sync::LazyLock;

use ebbcache_engine::config::{Compression, Config, EventClasses, Packing, Policy};
use ebbcache_engine::testing::TestCache;
use ebbcache_protocol::quoting::quote;
use ebbcache_protocol::{Frame, Resp};

use generate::{Choices, Generator};

const STEPS_MAX: usize = 200;

static TRACING: LazyLock<bool> = LazyLock::new(|| std::env::var_os("EBBCACHE_TRACE").is_some());

fn trace(step: impl FnOnce() -> String) {
    if *TRACING {
        eprintln!("{}", step());
    }
}

fn configure(config: &mut Config, choices: &mut Choices) {
    config.maxmemory = choices.pick(&[8 << 20, 1 << 20, 256 << 10, 64 << 10, 16 << 10, 1]);
    config.policy = choices.pick(&Policy::NAMES).1;
    config.compression = choices.pick(&[Compression::On, Compression::Stress]);
    config.max_string_bytes = 1 << 20;
    config.hll_sparse_max_bytes = choices.pick(&[3000, 30, 0]);
    config.events = choices.pick(&[EventClasses::empty(), EventClasses::all()]);
    config.field_events = !config.events.is_empty();
    let (entries, bytes) = (choices.pick(&[4, 0, 128, 1 << 30]), choices.pick(&[8, 64, 1 << 30]));
    config.packing = Packing {
        hash_entries: entries,
        hash_value_bytes: bytes,
        list_size: choices.pick(&[3, 1, 0, -1, -2, -5, i32::MAX]),
        intset_entries: choices.pick(&[4, 0, 512]),
        set_entries: entries,
        set_value_bytes: bytes,
        zset_entries: entries,
        zset_value_bytes: bytes,
        stream_node_entries: entries,
        stream_node_bytes: 16 * bytes,
        stream_idmp_seconds: 1,
        stream_idmp_messages: 2,
    };
    trace(|| format!("{config:?}"));
}

fn run(client: &mut TestCache, request: &[Vec<u8>]) {
    trace(|| request.iter().map(|word| format!("{:.60} ", quote(word))).collect());
    client.time_out();
    let reply = client.run(request);
    client.events();
    // A command that blocks has no reply yet.
    if !reply.is_empty() {
        let (_, len) = Frame::parse(&reply).expect("valid RESP").expect("a whole reply");
        assert_eq!(len, reply.len(), "more than one reply");
    } else {
        assert!(request[0].starts_with(b"b") || request[0].starts_with(b"xread"), "no reply");
    }
}

/// Adds enough keys to split tables, fill pages and pass `maxmemory`.
fn fill(client: &mut TestCache, choices: &mut Choices) {
    let (first, count) = (choices.below(4) * 100, choices.pick(&[20, 100, 400]));
    let value = "v".repeat(choices.pick(&[1, 40, 500, 3000]));
    let spacing_ms = choices.pick(&[0, 1, 1000]);
    trace(|| format!("{count} keys from {first} of {} bytes, {spacing_ms} ms apart", value.len()));
    for number in first..first + count {
        let (key, ttl) = (format!("filler{number}"), (1 + number * spacing_ms).to_string());
        let request = ["SET", &key, &value, "PX", &ttl];
        client.run(if spacing_ms == 0 { &request[..3] } else { &request });
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut generator = Generator::new(input);
    let mut first = TestCache::new(generator.choices.pick(&[Resp::V2, Resp::V3]));
    first.configure(|config| configure(config, &mut generator.choices));
    let mut clients = [first.connect(), first.connect(), first];
    let mut current = 0;
    for _ in 0..STEPS_MAX {
        let (client, choices) = (&mut clients[current], &mut generator.choices);
        if choices.is_spent() {
            break;
        }
        match choices.below(64) {
            55 => fill(client, choices),
            56 => client.configure(|config| configure(config, choices)),
            57 => client.validate(),
            58 | 59 => {
                trace(|| "housekeeping".into());
                client.maintain();
            }
            60 | 61 => {
                let ms = 1 << choices.below(34);
                trace(|| format!("{ms} ms pass"));
                client.advance_ms(ms);
            }
            62 | 63 => {
                current = choices.below(clients.len());
                trace(|| format!("client {current}"));
            }
            _ => run(client, &generator.request()),
        }
    }
    clients[0].validate();
    clients[0].maintain();
    clients[0].validate();
});
