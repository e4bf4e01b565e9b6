//! Every type, with deadlines, eviction and connection churn, on more workers than cores. Each
//! reply is checked, and resident memory must stay flat.
//!
//! It runs for a few seconds, or for `EBBCACHE_SOAK_SECONDS`.

mod load;
mod model;

use std::time::{Duration, Instant};
use std::{env, thread};

use ebbcache_tests::{Server, wait_until};

const CLIENTS: u64 = 8;
const MIB: usize = 1 << 20;
/// A shorter run has a small `maxmemory` so as to reach it, and is too short to show a trend.
const LONG_RUN: Duration = Duration::from_secs(300);
/// For each worker's stack, buffers and share of the allocator.
const WORKER_BYTES: usize = 3 * MIB;

fn duration() -> Duration {
    let seconds = env::var("EBBCACHE_SOAK_SECONDS").map_or(Ok(3), |seconds| seconds.parse());
    Duration::from_secs(seconds.expect("EBBCACHE_SOAK_SECONDS is a whole number"))
}

/// The greatest resident size in each tenth of the run.
fn watch_memory(server: &Server, duration: Duration) -> [usize; 10] {
    let started = Instant::now();
    std::array::from_fn(|tenth| {
        let mut peak = server.resident_bytes();
        while started.elapsed() < duration * (tenth as u32 + 1) / 10 {
            thread::sleep(Duration::from_millis(100));
            peak = peak.max(server.resident_bytes());
        }
        println!("{:>5} s: at most {} KiB resident", started.elapsed().as_secs(), peak >> 10);
        peak
    })
}

#[test]
fn replies_stay_right_and_memory_stays_flat() {
    soak("yes");
}

#[test]
fn replies_stay_right_and_memory_stays_flat_with_every_value_compressed() {
    soak("stress");
}

fn soak(compression: &str) {
    let duration = duration();
    let maxmemory = if duration < LONG_RUN { MIB } else { 32 * MIB };
    let workers = (2 * thread::available_parallelism().unwrap().get()).min(64);
    let flags =
        format!("--threads {workers} --maxmemory {maxmemory} --maxmemory-policy allkeys-lru");
    let flags = format!("{flags} --value-compression {compression}");
    let server = &Server::start(&flags.split(' ').collect::<Vec<_>>());
    let at_rest = server.resident_bytes();

    let (peaks, tallies) = thread::scope(|scope| {
        let start = |number| scope.spawn(move || load::run(server, number, duration));
        let loads: Vec<_> = (0..CLIENTS).map(start).collect();
        let peaks = watch_memory(server, duration);
        (peaks, loads.into_iter().map(|load| load.join().unwrap()).collect::<Vec<_>>())
    });

    let mut client = server.client();
    wait_until("the other connections are gone", || client.info_number("connected_clients") == 1);
    let [evicted, expired, fields, connections] =
        ["evicted_keys", "expired_keys", "expired_subkeys", "total_connections_received"]
            .map(|name| client.info_number(name));
    let replies: u64 = tallies.iter().map(|tally| tally.replies).sum();
    let lost: u64 = tallies.iter().map(|tally| tally.lost_keys).sum();
    println!("{replies} replies on {connections} connections, in {:?} of CPU", server.cpu_time());
    println!("{evicted} keys evicted, {expired} expired, {fields} fields expired; {lost} missed");

    assert!(evicted > 0 && expired > 0, "the load was too light");
    assert!(lost <= evicted + expired + fields, "keys vanished uncounted");
    let peak = |tenths: &[usize]| *tenths.iter().max().unwrap();
    let allowed = at_rest + maxmemory + maxmemory / 10 + workers * WORKER_BYTES;
    assert!(peak(&peaks) <= allowed, "over {} KiB were resident", allowed >> 10);
    if duration >= LONG_RUN {
        let (early, late) = (peak(&peaks[..4]), peak(&peaks[4..]));
        assert!(late <= early + early / 20, "resident memory grew from {early} to {late}");
    }
}
