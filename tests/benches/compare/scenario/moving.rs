//! The tools of a move: the preflight check of a full server, and `MIGRATE`.

use std::time::Instant;

use ebbcache_tests::generate::items;
use ebbcache_tests::{Product, text};

use super::Scenario;
use crate::failure::{Result, accepted, ensure};
use crate::report::Unit;
use crate::rig::Rig;

pub fn scenarios() -> Vec<Scenario> {
    let migration = |keys| {
        let measure = move |rig: &Rig, product| migrate(rig, product, keys);
        Scenario::new(format!("migrate/{keys}-at-a-time"), Unit::MICROSECONDS, measure)
    };
    vec![
        Scenario::new("preflight/million-keys", Unit::SECONDS, preflight),
        migration(1),
        migration(100),
    ]
}

/// The time that ebbcache takes to check a server of this product.
fn preflight(rig: &Rig, product: Product) -> Result<f64> {
    let server = rig.launch_unpinned(product, 1).start();
    let script = "SET text:{seq} {200B} EX 9000; HSET hash:{seq} 7*(field{i} {any})";
    rig.fill(&server, script, rig.scaled(500_000))?;
    let (url, started) = (format!("redis://{}", server.address()), Instant::now());
    let output = Product::Ebbcache.command().args(["--preflight", &url]).output()?;
    let seconds = started.elapsed().as_secs_f64();
    let report = String::from_utf8_lossy(&output.stdout);
    ensure(output.status.success() && report.contains("needs about"), "there was no estimate")?;
    Ok(seconds)
}

/// The time for each key, moved to a second server of the same product.
fn migrate(rig: &Rig, product: Product, at_a_time: usize) -> Result<f64> {
    let [source, target] = [(); 2].map(|()| rig.launch_unpinned(product, 1).start());
    let count = rig.scaled(5000);
    rig.fill(&source, "SET key:{seq} {1000B}", count)?;
    let mut client = source.client();
    let names: Vec<_> = items(&client.call("KEYS *")).iter().map(text).collect();
    let (port, started) = (target.port().to_string(), Instant::now());
    for names in names.chunks(at_a_time) {
        let mut request = vec!["MIGRATE", "127.0.0.1", &port, "", "0", "60000", "KEYS"];
        request.extend(names.iter().map(String::as_str));
        accepted(client.call(request))?;
    }
    let micros = started.elapsed().as_secs_f64() * 1e6;
    ensure(target.client().integer("DBSIZE") as u64 == count, "keys are missing")?;
    Ok(micros / count as f64)
}
