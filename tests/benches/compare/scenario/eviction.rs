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
    let resident =
        [(": peak RSS / maxmemory", Unit::TIMES), (": used / maxmemory", Unit::PERCENT_KEPT)];
    let survivors = |name: &str, (collection, bytes): (&'static str, u64), policy: &'static str| {
        Scenario::with_rows(format!("eviction/survivors-{name}"), resident, move |rig, product| {
            survivors_among_strings(rig, product, policy, collection, bytes)
        })
    };
    let sorted_sets = ("ZADD KEY 150*({i} member:{i})", 6000);
    let sets = ("SADD KEY 130*(member:{i})", 2500);
    let evicted = [(": keys evicted", Unit::PERCENT_LOST)];
    vec![
        shifting("allkeys-lru"),
        shifting("allkeys-random"),
        Scenario::with_rows("eviction/shifting-two-workers", resident, shifting_on_two_workers),
        survivors("zsets-noeviction", sorted_sets, "noeviction"),
        survivors("zsets-lru", sorted_sets, "allkeys-lru"),
        survivors("sets-noeviction", sets, "noeviction"),
        survivors("sets-lru", sets, "allkeys-lru"),
        Scenario::with_rows("eviction/hot-set", [(": kept", Unit::PERCENT_KEPT)], hot_set),
        Scenario::with_rows("eviction/one-third-value", evicted, one_third_value),
        Scenario::with_rows("eviction/stalled-reader", evicted, stalled_reader),
    ]
}

/// Each size replaces only part of the one before, which leaves an allocator's pages sparse.
fn shifting_sizes(rig: &Rig, product: Product, policy: &str) -> Result<[Figure; 2]> {
    const PHASES: [(u64, f64); 7] =
        [(100, 0.7), (400, 0.7), (1500, 0.7), (6000, 0.7), (200, 0.7), (3000, 0.7), (1024, 3.0)];
    let limit = rig.scaled_limit(MAXMEMORY);
    let server = rig.start_limited(product, limit, policy);
    let idle = server.resident_bytes();
    write_phases(rig, &server, limit, &PHASES)?;
    let peak = (server.peak_resident_bytes() - idle) as f64;
    let data = data_bytes(&mut server.client())?;
    Ok([(peak / limit as f64).into(), percent(data, limit)])
}

/// A phase is the bytes of a value, and how many times `limit` is written in such values.
fn write_phases(rig: &Rig, server: &Server, limit: u64, phases: &[(u64, f64)]) -> Result<()> {
    // Redis 8.8 refuses some of these writes under LRU, although it has keys to evict.
    let expect = if server.product() == Product::Redis { Expect::HitsOrOom } else { Expect::Hits };
    phases.iter().enumerate().try_for_each(|(phase, &(bytes, volume))| {
        let count = (limit as f64 * volume) as u64 / bytes;
        rig.fill_expecting(expect, server, &format!("SET {phase}:{{seq}} {{{bytes}R}}"), count)
    })
}

/// Tiny values lie in their keys' records and large ones outside, so neither reuses the other's room.
fn shifting_on_two_workers(rig: &Rig, product: Product) -> Result<[Figure; 2]> {
    let limit = rig.scaled_limit(300 << 20);
    let flags = ["--maxmemory", &limit.to_string(), "--maxmemory-policy", "allkeys-random"];
    let server = rig.launch_unpinned(product, 2).flags(&flags).start();
    let idle = server.resident_bytes();
    write_phases(rig, &server, limit, &[(7000, 1.0), (45, 0.4), (7000, 0.7), (45, 0.2)])?;
    Ok(peak_and_use(&server, idle, limit))
}

/// Collections just past their packed size, of about `bytes`, fill the cache. Three in four are
/// deleted, and strings fill it again.
fn survivors_among_strings(
    rig: &Rig,
    product: Product,
    policy: &str,
    collection: &str,
    bytes: u64,
) -> Result<[Figure; 2]> {
    let limit = rig.scaled_limit(64 << 20);
    let server = rig.start_limited(product, limit, policy);
    let (idle, fours) = (server.resident_bytes(), limit / bytes / 4);
    let four =
        ["a", "b", "c", "d"].map(|name| collection.replace("KEY", &format!("{name}:{{seq}}")));
    rig.fill_expecting(Expect::HitsOrOom, &server, &four.join("; "), fours)?;
    rig.fill_expecting(Expect::HitsOrMisses, &server, "DEL b:{seq} c:{seq} d:{seq}", fours)?;
    rig.fill_expecting(Expect::HitsOrOom, &server, "SET string:{seq} {1000R}", limit / 1000)?;
    Ok(peak_and_use(&server, idle, limit))
}

fn peak_and_use(server: &Server, idle: usize, limit: u64) -> [Figure; 2] {
    let peak = (server.peak_resident_bytes() - idle) as f64;
    [(peak / limit as f64).into(), percent(server.client().info_number("used_memory"), limit)]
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
    rig.fill(&server, "SET hot:{seq} {100R}", hot)?;
    let script = format!("GET hot:{{0..{:010}}}; SET cold:{{seq}} {{100R}}", hot - 1);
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
    rig.fill(&server, "SET key:{seq} {1000R}", rig.scaled_limit(MAXMEMORY) / 1100)?;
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
