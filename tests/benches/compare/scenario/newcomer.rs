//! What a newcomer tries first: `redis-benchmark` against default settings, with nothing pinned.

use std::process::Command;
use std::time::Instant;

use ebbcache_tests::Product;

use super::Scenario;
use crate::failure::{Result, ensure};
use crate::report::{Figure, Unit};
use crate::rig::Rig;

const RUNS: usize = 5;

pub fn scenarios() -> Vec<Scenario> {
    let scenario = |workers| {
        let rows = [(": requests a second", Unit::THOUSANDS_KEPT), (": CPU", Unit::NANOSECONDS)];
        let measure = move |rig: &Rig, product| rig.unpinned(|| try_out(rig, product, workers));
        Scenario::with_rows(format!("redis-benchmark/{workers}-workers"), rows, measure)
    };
    vec![scenario(2), scenario(8)]
}

/// The medians of several runs. The peers keep their one thread.
fn try_out(rig: &Rig, product: Product, workers: usize) -> Result<[Figure; 2]> {
    let threads = if product == Product::Ebbcache { workers } else { 1 };
    let (server, count) = (rig.launch_unpinned(product, threads).start(), rig.scaled(50_000));
    let mut tool = Command::new(Product::Redis.binary().with_file_name("redis-benchmark"));
    tool.args(format!("-p {} -t set,get -d 500 -n {count} -q", server.port()).split(' '));
    let (mut rates, mut costs, requests) = ([0.0; RUNS], [0.0; RUNS], 2.0 * count as f64);
    for (rate, cost) in rates.iter_mut().zip(&mut costs) {
        let (started, cpu_before) = (Instant::now(), server.cpu_time());
        ensure(tool.output()?.status.success(), "redis-benchmark failed")?;
        *rate = requests / started.elapsed().as_secs_f64() / 1000.0;
        *cost = (server.cpu_time() - cpu_before).as_nanos() as f64 / requests;
    }
    Ok([rates, costs]
        .map(|mut runs| (*runs.select_nth_unstable_by(RUNS / 2, f64::total_cmp).1).into()))
}
