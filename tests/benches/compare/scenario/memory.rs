//! The growth of resident memory as an empty server is filled.

use ebbcache_tests::Product;

use super::Scenario;
use super::watch::settle;
use crate::failure::{Result, ensure};
use crate::report::Unit;
use crate::rig::Rig;

const KEY_BYTES: u64 = 14;

/// Value bytes and keys. The counts differ, since what a table costs depends on how full it is.
const STRINGS: [(u64, u64); 5] =
    [(20, 1_400_000), (32, 1_000_000), (75, 700_000), (160, 450_000), (300, 300_000)];

/// Name, how often the script runs, and the script.
#[rustfmt::skip]
const COLLECTIONS: [(&str, u64, &str); 12] = [
    ("hash-small", 200_000, "HSET key:{seq} 7*(field{i} {15B})"),
    ("hash-small-field-ttls", 200_000, "HSETEX key:{seq} EX 3600 FIELDS 7 7*(field{i} {15B})"),
    ("list-small", 200_000, "RPUSH key:{seq} 10*({17B})"),
    ("set-small", 200_000, "SADD key:{seq} 10*({16B}{i})"),
    ("set-small-integers", 200_000, "SADD key:{seq} 20*({100000..999999})"),
    ("zset-small", 200_000, "ZADD key:{seq} 10*({1000..9999} {16B}{i})"),
    ("hash-large", 1_000_000, "HSET big field:{seq} {15B}"),
    ("hash-large-field-ttls", 1_000_000, "HSETEX big EX {3600..7200} FIELDS 1 field:{seq} {15B}"),
    ("list-large", 1_000_000, "RPUSH big member:{seq}"),
    ("set-large", 1_000_000, "SADD big member:{seq}"),
    ("set-large-integers", 1_000_000, "SADD big 1{seq}"),
    ("zset-large", 1_000_000, "ZADD big {1000000..9999999} member:{seq}"),
];

pub fn strings() -> Vec<Scenario> {
    let scenario = |(value_bytes, count), (label, ttl)| {
        let script = format!("SET key:{{seq}} {{{value_bytes}B}} {ttl}");
        let name = format!("memory/strings/{label}-{value_bytes}b");
        Scenario::new(name, Unit::BYTES, move |rig, product| {
            Ok(growth_per_item(rig, product, &script, count)? - (KEY_BYTES + value_bytes) as f64)
        })
    };
    let kinds = [("plain", ""), ("ttl", "EX {3600..7200}")];
    kinds.into_iter().flat_map(|kind| STRINGS.map(|size| scenario(size, kind))).collect()
}

pub fn collections() -> Vec<Scenario> {
    let scenario = |(name, count, script)| {
        Scenario::new(format!("memory/collections/{name}"), Unit::BYTES, move |rig, product| {
            growth_per_item(rig, product, script, count)
        })
    };
    COLLECTIONS.map(scenario).into()
}

fn growth_per_item(rig: &Rig, product: Product, script: &str, count: u64) -> Result<f64> {
    let (server, count) = (rig.start(product, &[]), rig.scaled(count));
    let idle = server.resident_bytes();
    rig.fill(&server, script, count)?;
    settle(&server);
    let growth = server.resident_bytes() as f64 - idle as f64;
    let keys = if script.contains("key:") { count } else { 1 };
    ensure(server.client().integer("DBSIZE") as u64 == keys, "keys are missing")?;
    Ok(growth / count as f64)
}
