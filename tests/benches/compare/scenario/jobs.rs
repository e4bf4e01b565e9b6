//! What a job queue costs the server, driven by the real BullMQ.

use std::process::Command;

use ebbcache_tests::{Product, install_tool};

use super::Scenario;
use crate::failure::{Result, ensure};
use crate::report::Unit;
use crate::rig::Rig;

const LOAD: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/clients/bullmq-load.js");

pub fn scenarios() -> Vec<Scenario> {
    let scenario = |(name, parallel)| {
        Scenario::new(format!("jobs/bullmq/{name}"), Unit::NANOSECONDS, move |rig, product| {
            nanoseconds_per_job(rig, product, parallel)
        })
    };
    [("one-at-a-time", 1), ("50-at-a-time", 50)].map(scenario).into()
}

fn nanoseconds_per_job(rig: &Rig, product: Product, parallel: u64) -> Result<f64> {
    let modules = install_tool("node").join("node_modules");
    let (server, jobs) = (rig.start(product, &[]), rig.scaled(5000));
    let mut load = Command::new("timeout");
    load.args(["120", "node", LOAD]).env("NODE_PATH", modules);
    load.args([server.port().into(), jobs, parallel].map(|number| number.to_string()));
    let before = server.cpu_time();
    ensure(load.status()?.success(), "BullMQ did not complete its jobs")?;
    Ok((server.cpu_time() - before).as_nanos() as f64 / jobs as f64)
}
