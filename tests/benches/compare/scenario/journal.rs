//! What the append-only file costs: writing it, starting from it, and rewriting it.

use std::thread;
use std::time::{Duration, Instant};

use ebbcache_tests::{Client, Frame, Product, Server, wait_until};

use super::Scenario;
use super::snapshots::{FEWER_STRINGS, THREADS, peak_growth};
use super::watch::{settle, with_bystander};
use crate::failure::{Result, command, ensure};
use crate::load::{Load, Plan, Script, Until};
use crate::report::{Figure, Unit};
use crate::rig::Rig;
use crate::turns::nanoseconds_per_command;

/// A rewrite that began by itself would land in one server's figure and not in another's.
const ON: [&str; 4] = ["--appendonly", "yes", "--auto-aof-rewrite-percentage", "0"];
const SET: &str = "SET key:{any} {32B}";
const CLIENTS: usize = 50;

pub fn scenarios() -> Vec<Scenario> {
    let rows = [(": peak memory", Unit::TIMES), (": bystander", Unit::MILLISECONDS)];
    vec![
        Scenario::new("journal/cpu-set", Unit::NANOSECONDS, cpu_for_set),
        Scenario::new("journal/always-writes-a-second", Unit::THOUSANDS_KEPT, writes_a_second),
        Scenario::new("journal/start", Unit::SECONDS, start),
        Scenario::with_rows("journal/rewrite", rows, rewrite),
    ]
}

fn connect(rig: &Rig, server: &Server, keys: u64, depth: usize) -> Result<Load> {
    let plan = Plan::new(Script::parse(SET, keys));
    Load::connect(server, &Plan { connections: CLIENTS, depth, spin: rig.is_pinned(), ..plan })
}

/// Long enough to take in the syncs of `everysec`.
fn cpu_for_set(rig: &Rig, product: Product) -> Result<f64> {
    let (server, keys) = (rig.start(product, &ON), rig.scaled(1_000_000));
    rig.fill(&server, "SET key:{seq} {32B}", keys)?;
    let mut load = connect(rig, &server, keys, 64)?;
    nanoseconds_per_command(&server, &mut load, Until::Elapsed(7 * rig.options.round))
}

fn writes_a_second(rig: &Rig, product: Product) -> Result<f64> {
    let server = rig.launch(product).flags(&ON).flags(&["--appendfsync", "always"]).start();
    let mut load = connect(rig, &server, 100_000, 1)?;
    load.run(Until::Elapsed(rig.options.round))?;
    let started = Instant::now();
    let writes = load.run(Until::Elapsed(5 * rig.options.round))?;
    Ok(writes as f64 / started.elapsed().as_secs_f64() / 1000.0)
}

/// After a kill, from the start of the process, with the file in the page cache.
fn start(rig: &Rig, product: Product) -> Result<f64> {
    const SCRIPT: &str = "SET text:{seq} {100B} EX 9000; HSET hash:{0..99999} field{0..9} {any}; \
                          INCR counter:{0..99999}; RPUSH jobs:{0..99} {seq}";
    let mut server = rig.launch_unpinned(product, THREADS).flags(&ON).start();
    rig.fill(&server, SCRIPT, rig.scaled(750_000))?;
    let mut client = server.client();
    command(&mut client, "SET last 1")?;
    command(&mut client, "WAITAOF 1 0 0")?;
    let keys = client.integer("DBSIZE");
    server.signal(libc::SIGKILL);
    server.wait();

    let (dir, started) = (server.dir().to_string_lossy(), Instant::now());
    let second = rig.launch_unpinned(product, THREADS).flags(&ON).flags(&["--dir", &dir]).start();
    let mut client = second.client();
    wait_until("the load ends", || matches!(client.call("PING"), Frame::Simple(_)));
    let loading = started.elapsed();
    ensure(client.integer("DBSIZE") == keys, "keys were lost").map(|()| loading.as_secs_f64())
}

/// Every key is written again meanwhile.
fn rewrite(rig: &Rig, product: Product) -> Result<[Figure; 2]> {
    let (_, script, count) = FEWER_STRINGS;
    let server = rig.launch_unpinned(product, THREADS).flags(&ON).start();
    rig.fill(&server, script, rig.scaled(count))?;
    settle(&server);
    let under_writes = || {
        let mut client = server.client();
        command(&mut client, "BGREWRITEAOF")?;
        rig.fill(&server, script, rig.scaled(count))?;
        await_rewrite(&mut client)
    };
    let (growth, waits) = with_bystander(&server, || peak_growth(&server, under_writes))?;
    Ok([growth, waits.longest_ms()])
}

fn await_rewrite(client: &mut Client) -> Result<()> {
    wait_until("the rewrite ends", || {
        thread::sleep(Duration::from_millis(20));
        client.info_number("aof_rewrite_in_progress") == 0
    });
    ensure(client.info_field("aof_last_bgrewrite_status").is_some_and(|it| it == "ok"), "it failed")
}
