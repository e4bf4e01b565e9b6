//! What a server keeps, and how much memory it really takes, once `maxmemory` is reached.

use ebbcache_tests::{Client, Frame, Product, Server, text};

use super::Scenario;
use super::watch::settle;
use crate::failure::{Failure, Result, command};
use crate::load::Expect;
use crate::report::{Figure, Unit};
use crate::rig::Rig;

const MAXMEMORY: u64 = 96 << 20;

pub fn scenarios() -> Vec<Scenario> {
    let shifting = |policy: &'static str| {
        let rows =
            [(": peak RSS / maxmemory", Unit::TIMES), (": data / maxmemory", Unit::PERCENT_KEPT)];
        let name = format!("eviction/shifting-{}", policy.trim_start_matches("allkeys-"));
        Scenario::with_rows(name, rows, move |rig, product| shifting_sizes(rig, product, policy))
    };
    let evicted = [(": keys evicted", Unit::PERCENT_LOST)];
    vec![
        shifting("allkeys-lru"),
        shifting("allkeys-random"),
        Scenario::with_rows("eviction/hot-set", [(": kept", Unit::PERCENT_KEPT)], hot_set),
        Scenario::with_rows("eviction/one-third-value", evicted, one_third_value),
        Scenario::with_rows("eviction/stalled-reader", evicted, stalled_reader),
    ]
}

/// Each size replaces only part of the one before, which leaves an allocator's pages sparse.
fn shifting_sizes(rig: &Rig, product: Product, policy: &str) -> Result<[Figure; 2]> {
    /// Value bytes, and how many times `maxmemory` is written in values of that size.
    const PHASES: [(u64, f64); 7] =
        [(100, 0.7), (400, 0.7), (1500, 0.7), (6000, 0.7), (200, 0.7), (3000, 0.7), (1024, 3.0)];
    let limit = rig.scaled_limit(MAXMEMORY);
    let server = rig.start_limited(product, limit, policy);
    let idle = server.resident_bytes();
    // Redis 8.8 refuses some of these writes under LRU, although it has keys to evict.
    let expect = if product == Product::Redis { Expect::HitsOrOom } else { Expect::Hits };
    for (bytes, volume) in PHASES {
        let count = (limit as f64 * volume) as u64 / bytes;
        rig.fill_expecting(expect, &server, &format!("SET {bytes}:{{seq}} {{{bytes}B}}"), count)?;
    }
    let peak = (server.peak_resident_bytes() - idle) as f64;
    let data = data_bytes(&mut server.client())?;
    Ok([(peak / limit as f64).into(), percent(data, limit)])
}

/// The length of all keys and values.
fn data_bytes(client: &mut Client) -> Result<u64> {
    let Frame::Array(keys) = command(client, "KEYS *")? else {
        return Err(Failure::Broken("KEYS gave no array".to_owned()));
    };
    let keys: Vec<_> = keys.iter().map(text).collect();
    let values = sum(&client.pipeline(keys.iter().map(|key| ["STRLEN", key])));
    Ok(values + keys.iter().map(|key| key.len() as u64).sum::<u64>())
}

/// A small hot set is read, one key for each cold write, while the writes fill memory six times.
fn hot_set(rig: &Rig, product: Product) -> Result<[Figure; 1]> {
    const KEY_AND_VALUE_BYTES: u64 = 115;
    let limit = rig.scaled_limit(24 << 20);
    let capacity = limit / KEY_AND_VALUE_BYTES;
    let (server, hot) = (rig.start_limited(product, limit, "allkeys-lru"), capacity / 25);
    rig.fill(&server, "SET hot:{seq} {100B}", hot)?;
    let script = format!("GET hot:{{0..{:010}}}; SET cold:{{seq}} {{100B}}", hot - 1);
    rig.fill_expecting(Expect::HitsOrMisses, &server, &script, capacity * 6)?;
    let kept = sum(&server.client().pipeline((0..hot).map(|n| format!("EXISTS hot:{n:010}"))));
    Ok([percent(kept, hot)])
}

fn one_third_value(rig: &Rig, product: Product) -> Result<[Figure; 1]> {
    let (server, limit) = filled(rig, product, 1.0)?;
    percent_evicted_by(&server, || {
        command(&mut server.client(), [b"SET", b"big", &*vec![b'x'; limit as usize / 3]])
    })
}

/// The client asks for as many bytes as `maxmemory`, of which a tenth is free, and reads none.
fn stalled_reader(rig: &Rig, product: Product) -> Result<[Figure; 1]> {
    const VALUE_BYTES: usize = 10_000;
    let (server, limit) = filled(rig, product, 0.9)?;
    percent_evicted_by(&server, || {
        let mut reader = server.client();
        command(&mut reader, ["SET", "k", &"x".repeat(VALUE_BYTES)])?;
        // Inline requests are short enough to fit the socket's buffers if the server stops reading.
        reader.send_raw("GET k\r\n".repeat(limit as usize / VALUE_BYTES));
        Ok(reader)
    })
}

/// A server whose kilobyte values take `share` of its `maxmemory`, and that limit.
fn filled(rig: &Rig, product: Product, share: f64) -> Result<(Server, u64)> {
    let server = rig.start_limited(product, 0, "allkeys-lru");
    rig.fill(&server, "SET key:{seq} {1000B}", rig.scaled_limit(MAXMEMORY) / 1100)?;
    settle(&server);
    let mut client = server.client();
    let limit = (client.info_number("used_memory") as f64 / share) as u64;
    command(&mut client, format!("CONFIG SET maxmemory {limit}"))?;
    Ok((server, limit))
}

/// What `cause` returns is kept until the keys are counted.
fn percent_evicted_by<T>(
    server: &Server,
    cause: impl FnOnce() -> Result<T>,
) -> Result<[Figure; 1]> {
    let mut client = server.client();
    let keys = client.integer("DBSIZE") as u64;
    let _cause = cause()?;
    settle(server);
    // A server may put off evicting until the next write, and may then refuse that write.
    client.call("SET trickle 1");
    settle(server);
    Ok([percent(client.info_number("evicted_keys"), keys)])
}

fn sum(replies: &[Frame]) -> u64 {
    let integer = |reply: &Frame| match reply {
        Frame::Integer(value) => *value as u64,
        other => panic!("expected an integer, got {other:?}"),
    };
    replies.iter().map(integer).sum()
}

fn percent(part: u64, whole: u64) -> Figure {
    (100.0 * part as f64 / whole as f64).into()
}
