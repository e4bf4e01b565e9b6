//! Latency at a fixed arrival rate, while keys expire and are evicted.
//!
//! The loop is open: a batch's wait runs from when it was due, so a stall also counts against the
//! batches that could not be sent during it.

use std::time::Duration;

use ebbcache_tests::{Product, Server};

use crate::failure::{Failure, Result, attempt, ensure};
use crate::load::{Expect, Load, Plan, Script, Until, Waits};
use crate::report::{Report, Unit};
use crate::rig::Rig;
use crate::turns::nanoseconds_per_command;

const DEPTHS: [(&str, usize); 2] = [("latency/unpipelined", 1), ("latency/depth-16", 16)];
const PERCENTILES: [f64; 3] = [50.0, 99.0, 99.9];
const CONNECTIONS: usize = 200;
const MAXMEMORY: u64 = 96 << 20;
/// Long enough for the first short-lived keys to expire.
const WARM_UP: Duration = Duration::from_millis(600);
/// A tail needs more samples than a mean, so a round is this many times `--seconds`.
const ROUND_FACTOR: u32 = 5;

/// Each has a quarter of the connections.
const MIX: [&str; 4] = [
    "GET key:{zipf}",
    "GET key:{any}",
    "SET key:{any} {200R}",
    "SET short:{seq} {200R} PX {100..500}",
];

pub fn names() -> impl Iterator<Item = String> {
    DEPTHS.into_iter().map(|(name, _)| name.to_owned())
}

pub fn run(rig: &Rig, report: &mut Report) {
    report.open_table("Latency at half the better peer's peak rate");
    for (name, depth) in DEPTHS.into_iter().filter(|(name, _)| rig.options.selects(name)) {
        let rate = half_of_peak(rig, depth);
        let servers = rig.options.servers.iter();
        let rounds: Vec<_> =
            servers.map(|&product| attempt(|| paced(rig, product, depth, rate.clone()?))).collect();
        let thousands = rate.unwrap_or_default() / 1e3;
        for percent in PERCENTILES {
            let best = |rounds: &Result<Vec<Waits>>| {
                let waits = rounds.as_ref().map_err(Clone::clone)?.iter();
                let wait = waits.map(|waits| waits.percentile(percent)).min().unwrap_or_default();
                Ok((wait.as_secs_f64() * 1e6).into())
            };
            let cells: Vec<_> = rounds.iter().map(best).collect();
            let name = format!("{name} at {thousands:.0}k/s: p{percent}");
            report.row(&name, Unit::MICROSECONDS, &cells);
        }
    }
    report.close_table();
}

/// In commands a second. A run without peers goes by ebbcache's own peak.
fn half_of_peak(rig: &Rig, depth: usize) -> Result<f64> {
    let servers = &rig.options.servers;
    let peers = servers.iter().filter(|&&it| it != Product::Ebbcache || servers.len() == 1);
    let mut peaks = peers.map(|&product| attempt(|| peak(rig, product, depth)));
    peaks.try_fold(0.0, |best: f64, peak| Ok::<_, Failure>(best.max(peak? / 2.0)))
}

/// Goes by the server's CPU time, since the load may be the first to saturate.
fn peak(rig: &Rig, product: Product, depth: usize) -> Result<f64> {
    let (server, mut load) = start_full(rig, product, depth)?;
    load.run(Until::Elapsed(WARM_UP))?;
    Ok(1e9 / nanoseconds_per_command(&server, &mut load, Until::Elapsed(rig.options.round * 2))?)
}

fn paced(rig: &Rig, product: Product, depth: usize, rate: f64) -> Result<Vec<Waits>> {
    let (server, mut load) = start_full(rig, product, depth)?;
    let mut client = server.client();
    let mut removed = || ["expired_keys", "evicted_keys"].map(|name| client.info_number(name));
    let interval = Duration::from_secs_f64(depth as f64 / rate);
    load.run_paced(interval, WARM_UP)?;
    let before = removed();
    let rounds = (0..rig.options.rounds)
        .map(|_| load.run_paced(interval, rig.options.round * ROUND_FACTOR))
        .collect::<Result<_>>()?;
    let both_ran = removed().iter().zip(before).all(|(&after, before)| after > before);
    ensure(both_ran, "expiry or eviction had nothing to do").map(|()| rounds)
}

/// A server at its limit, which holds about a third of the keys that the load names.
fn start_full(rig: &Rig, product: Product, depth: usize) -> Result<(Server, Load)> {
    let maxmemory = rig.scaled_limit(MAXMEMORY);
    let server = rig.start_limited(product, maxmemory, "allkeys-lru");
    rig.fill(&server, "SET key:{seq} {200R}", maxmemory / 200)?;
    let [script, others @ ..] = MIX.map(|script| Script::parse(script, maxmemory / 80));
    let plan = Plan {
        others: others.into(),
        expect: Expect::HitsOrMisses,
        connections: CONNECTIONS,
        depth,
        spin: rig.is_pinned(),
        ..Plan::new(script)
    };
    Load::connect(&server, &plan).map(|load| (server, load))
}
