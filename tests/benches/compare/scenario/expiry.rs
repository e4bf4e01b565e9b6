//! How soon keys that nobody reads are reclaimed. `DBSIZE` tells, without touching them.

use std::thread;
use std::time::{Duration, Instant, SystemTime};

use ebbcache_tests::{Product, Server};

use super::Scenario;
use super::watch::{seconds_until, settle, with_bystander};
use crate::failure::{Result, ensure};
use crate::report::{Figure, Unit};
use crate::rig::Rig;

pub fn scenarios() -> Vec<Scenario> {
    let together_rows =
        [(": all gone after", Unit::SECONDS), (": bystander's p99", Unit::MILLISECONDS)];
    vec![
        Scenario::with_rows(
            "expiry/short-lived",
            [(": all gone after", Unit::SECONDS)],
            short_lived,
        ),
        Scenario::with_rows("expiry/together", together_rows, together),
        Scenario::new("expiry/idle-cpu-with-16384-databases", Unit::PERCENT_LOST, many_databases),
        Scenario::new("expiry/idle-cpu-over-the-limit", Unit::PERCENT_LOST, over_the_limit),
    ]
}

/// 100,000 keys that live for half a second, among a million that live for an hour.
fn short_lived(rig: &Rig, product: Product) -> Result<[Figure; 1]> {
    const LIFE: Duration = Duration::from_millis(500);
    let (server, long_lived) = (rig.start(product, &[]), rig.scaled(1_000_000));
    let mut client = server.client();
    rig.fill(&server, "SET long:{seq} {32B} EX 3600", long_lived)?;
    let script = format!("SET short:{{seq}} {{32B}} PX {}", LIFE.as_millis());
    rig.fill(&server, &script, rig.scaled(100_000))?;
    let last_deadline = Instant::now() + LIFE;
    thread::sleep(LIFE);
    Ok([seconds_until(last_deadline, || client.integer("DBSIZE") as u64 == long_lived)])
}

/// Two million keys with one deadline.
fn together(rig: &Rig, product: Product) -> Result<[Figure; 2]> {
    let (server, count) = (rig.start(product, &[]), rig.scaled(2_000_000));
    let mut client = server.client();
    // Timing the load shows how far ahead the deadline must lie for every key to be given it.
    let started = Instant::now();
    rig.fill(&server, "SET key:{seq} {32B} EX 3600", count)?;
    let lead = started.elapsed().mul_f64(1.25) + Duration::from_millis(500);
    let deadline = Instant::now() + lead;
    let unix_ms = (SystemTime::UNIX_EPOCH.elapsed().expect("a time after 1970") + lead).as_millis();
    rig.fill(&server, &format!("PEXPIREAT key:{{seq}} {unix_ms}"), count)?;
    ensure(Instant::now() < deadline, "the deadline passed before every key had it")?;

    thread::sleep(deadline - Instant::now());
    let (gone, waits) =
        with_bystander(&server, || Ok(seconds_until(deadline, || client.integer("DBSIZE") == 0)))?;
    Ok([gone, waits.percentile_ms(99)])
}

/// With four timed keys in every database.
fn many_databases(rig: &Rig, product: Product) -> Result<f64> {
    let server = rig.launch_unpinned(product, 8).flags(&["--databases", "16384"]).start();
    let mut client = server.client();
    for first in (0..16384).step_by(256) {
        client.pipeline((first..first + 256).flat_map(|number| {
            let sets = (0..4).map(move |key| format!("SET key:{number}:{key} v EX 3600"));
            [format!("SELECT {number}")].into_iter().chain(sets)
        }));
    }
    Ok(idle_share_of_core(&server))
}

/// Over its limit, with no key that it may evict.
fn over_the_limit(rig: &Rig, product: Product) -> Result<f64> {
    let flags = ["--maxmemory-policy", "volatile-lru"];
    let server = rig.launch_unpinned(product, 8).flags(&flags).start();
    rig.fill(&server, "SET key:{seq} {16B}", 200_000)?;
    server.client().check("CONFIG SET maxmemory 4mb", "+OK\r\n");
    Ok(idle_share_of_core(&server))
}

fn idle_share_of_core(server: &Server) -> f64 {
    const WINDOW: Duration = Duration::from_secs(1);
    settle(server);
    let before = server.cpu_time();
    thread::sleep(WINDOW);
    100.0 * (server.cpu_time() - before).as_secs_f64() / WINDOW.as_secs_f64()
}
