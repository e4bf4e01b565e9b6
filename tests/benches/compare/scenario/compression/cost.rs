//! The processor time and latency that compression costs: against the peers where an application
//! gains by it, and against ebbcache with the setting off where there is nothing to gain.

use std::time::Duration;

use ebbcache_tests::{Product, Server};

use super::corpus::{BYTES_PER_SECOND, Corpus};
use super::zipf::Application;
use super::{LRU, MAXMEMORY, Scenario, ours_alone, start_full};
use crate::failure::{Result, command, ensure};
use crate::load::{Expect, Load, Plan, Script, Until};
use crate::report::{Figure, Unit};
use crate::rig::Rig;
use crate::turns::nanoseconds_per_command;

const HIT_RATIOS: [f64; 2] = [0.95, 0.8];
const READS_PER_SECOND: f64 = 150e3;
const SETTINGS: [&str; 2] = ["no", "yes"];

pub fn scenarios() -> Vec<Scenario> {
    let zipf = |set| {
        let rows = [
            (": 95% hits", Unit::NANOSECONDS),
            (": hits measured", Unit::PERCENT_KEPT),
            (": 80% hits", Unit::NANOSECONDS),
            (": hits measured", Unit::PERCENT_KEPT),
        ];
        Scenario::with_rows(format!("compression/zipf/{set}"), rows, move |rig, product| {
            zipf_cpu(rig, product, &[Corpus::load(set)?])
        })
    };
    let added = |name: &str, script: &'static str| {
        Scenario::new(
            format!("compression/cpu-added/{name}"),
            Unit::PERCENT_LOST,
            move |rig, product| ours_alone(product).and_then(|()| cpu_added(rig, script)),
        )
    };
    let mut scenarios = Vec::from(["summaries", "entries", "html", "webhooks"].map(zipf));
    scenarios.extend([
        added("get-hot", "GET key:{0000000000..0000000199}"),
        added("set-at-full-speed", "SET new:{seq} {blob}"),
        added("set-random-at-full-speed", "SET new:{seq} {1000R}"),
        Scenario::with_rows(
            "compression/latency",
            [(": p99.9, off", Unit::MICROSECONDS), (": p99.9", Unit::MICROSECONDS)],
            |rig, product| ours_alone(product).and_then(|()| latency(rig)),
        ),
    ]);
    scenarios
}

/// For each hit ratio: the server's CPU time for a read, fills and background work included.
fn zipf_cpu(rig: &Rig, product: Product, corpora: &[Corpus; 1]) -> Result<[Figure; 4]> {
    let server = start_full(rig, product, corpora)?;
    let held = server.client().integer("DBSIZE") as usize;
    let (reads, mut figures) =
        ((rig.options.round.as_secs_f64() * READS_PER_SECOND) as usize, Vec::new());
    for hit_ratio in HIT_RATIOS {
        let mut application = Application::start(&server, &corpora[0], held, hit_ratio)?;
        // Long enough for hot values to have become plain.
        application.read(4 * reads)?;
        let mut best = (f64::MAX, 0.0);
        for _ in 0..rig.options.rounds {
            let (before, misses) = (server.cpu_time(), application.read(reads)?);
            let nanos = (server.cpu_time() - before).as_nanos() as f64 / reads as f64;
            best = (best.0.min(nanos), 100.0 * (1.0 - misses));
        }
        figures.extend([best.0, best.1]);
    }
    Ok(std::array::from_fn(|index| figures[index].into()))
}

fn switch(server: &Server, setting: &str) -> Result<()> {
    command(&mut server.client(), ["CONFIG", "SET", "value-compression", setting]).map(drop)
}

/// Two servers, both full, take turns: one has the setting off.
fn cpu_added(rig: &Rig, script: &str) -> Result<f64> {
    let (corpus, limit) = (Corpus::load("entries")?, rig.scaled_limit(MAXMEMORY));
    let mut trials = Vec::new();
    for setting in SETTINGS {
        let server = rig.start_limited(Product::Ebbcache, limit, LRU);
        switch(&server, setting)?;
        let keys = limit as usize / corpus.mean_len();
        corpus.write(&mut server.client(), (0..keys).rev())?;
        let script = Script::with_blob(script, 1, corpus.value(0));
        let plan = Plan { connections: 50, depth: 16, spin: rig.is_pinned(), ..Plan::new(script) };
        let mut load = Load::connect(&server, &plan)?;
        load.run(Until::Elapsed(rig.options.round))?;
        trials.push((server, load, f64::MAX));
    }
    for _ in 0..2 * rig.options.rounds {
        for (server, load, best) in &mut trials {
            *best =
                best.min(nanoseconds_per_command(server, load, Until::Elapsed(rig.options.round))?);
        }
    }
    Ok(100.0 * (trials[1].2 / trials[0].2 - 1.0))
}

/// Unpipelined reads and writes at a fixed rate, from before the first training until after the
/// cache is full.
fn latency(rig: &Rig) -> Result<[Figure; 2]> {
    const CONNECTIONS: usize = 200;
    let (corpus, limit) = (Corpus::load("entries")?, rig.scaled_limit(MAXMEMORY));
    let keys = limit as usize * 3 / 4 / corpus.mean_len();
    let script = |n| match n % 2 {
        0 => Script::parse("GET key:{zipf}", keys as u64),
        _ => Script::with_blob("SET new:{seq} {blob}", 1, corpus.value(keys + n)),
    };
    let (others, expect, spin) =
        ((1..CONNECTIONS).map(script).collect(), Expect::HitsOrMisses, rig.is_pinned());
    let plan = Plan { others, expect, connections: CONNECTIONS, spin, ..Plan::new(script(0)) };
    let interval = Duration::from_secs_f64(corpus.mean_len() as f64 / BYTES_PER_SECOND / 2.0);
    let mut best = [Duration::MAX; 2];
    for _ in 0..rig.options.rounds {
        for (setting, best) in SETTINGS.into_iter().zip(&mut best) {
            let server = rig.start_limited(Product::Ebbcache, limit, LRU);
            switch(&server, setting)?;
            corpus.write(&mut server.client(), 0..keys)?;
            let length = Duration::from_secs_f64(1.5 * limit as f64 / BYTES_PER_SECOND);
            let waits = Load::connect(&server, &plan)?.run_paced(interval, length)?;
            *best = waits.percentile(99.9).min(*best);
            let has_trained = server.client().info_number("compression_trainings") > 0;
            ensure(has_trained == (setting == "yes"), "nothing was compressed")?;
        }
    }
    Ok(best.map(|wait| (wait.as_secs_f64() * 1e6).into()))
}
