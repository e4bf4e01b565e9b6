//! What replication costs on either side. Each product is followed by one of its own kind.

use std::time::{Duration, Instant};

use ebbcache_tests::{Frame, Product, Server, wait_until};

use super::Scenario;
use super::snapshots::{FEWER_STRINGS, THREADS, filled, peak_growth};
use super::watch::{settle, with_bystander};
use crate::failure::{Result, command, ensure};
use crate::report::{Figure, Unit};
use crate::rig::Rig;

pub fn scenarios() -> Vec<Scenario> {
    let rows = [
        (": time", Unit::SECONDS),
        (": peak memory", Unit::TIMES),
        (": bystander", Unit::MILLISECONDS),
    ];
    vec![
        Scenario::new("primary/cpu-set", Unit::NANOSECONDS, |rig, product| {
            cpu_for_set(rig, product, false)
        }),
        Scenario::with_rows("primary/full-sync", rows, full_sync),
        Scenario::new("primary/stalled-replica", Unit::TIMES, beside_stalled_replica),
        Scenario::new("replica/cpu-set", Unit::NANOSECONDS, |rig, product| {
            cpu_for_set(rig, product, true)
        }),
        Scenario::new("replica/failover", Unit::MILLISECONDS, failover),
    ]
}

/// Returns at once. By default the peers would wait five seconds for more replicas to come.
fn follow(rig: &Rig, primary: &Server) -> Result<Server> {
    command(&mut primary.client(), "CONFIG SET repl-diskless-sync-delay 0")?;
    let replica = rig.launch_unpinned(primary.product(), THREADS).start();
    command(&mut replica.client(), &*format!("REPLICAOF 127.0.0.1 {}", primary.port()))?;
    Ok(replica)
}

/// Until the replica has applied a write that comes after all others.
fn await_caught_up(primary: &Server) -> Result<()> {
    let mut client = primary.client();
    command(&mut client, "SET last 1")?;
    wait_until("the replica catches up", || client.integer("WAIT 1 20") == 1);
    ensure(client.info_number("sync_full") == 1, "it needed another full copy")
}

fn cpu_for_set(rig: &Rig, product: Product, of_replica: bool) -> Result<f64> {
    let primary = rig.start(product, &[]);
    let replica = follow(rig, &primary)?;
    let measured = if of_replica { &replica } else { &primary };
    let (script, count) = ("SET key:{0..99999} {32B}", rig.scaled(2_000_000));
    rig.fill(&primary, script, count / 4)?;
    await_caught_up(&primary)?;
    let before = measured.cpu_time();
    rig.fill(&primary, script, count)?;
    await_caught_up(&primary)?;
    Ok((measured.cpu_time() - before).as_nanos() as f64 / count as f64)
}

/// Every key is written again meanwhile, and the replica must have those writes too.
fn full_sync(rig: &Rig, product: Product) -> Result<[Figure; 3]> {
    let (primary, (_, script, count)) = (filled(rig, product, FEWER_STRINGS)?, FEWER_STRINGS);
    let mut took = Duration::ZERO;
    let sync = || {
        let (_replica, started) = (follow(rig, &primary)?, Instant::now());
        rig.fill(&primary, script, rig.scaled(count))?;
        await_caught_up(&primary)?;
        took = started.elapsed();
        Ok(())
    };
    let (growth, waits) = with_bystander(&primary, || peak_growth(&primary, sync))?;
    Ok([took.as_secs_f64().into(), growth, waits.longest_ms()])
}

fn beside_stalled_replica(rig: &Rig, product: Product) -> Result<Figure> {
    let (primary, (_, script, count)) = (filled(rig, product, FEWER_STRINGS)?, FEWER_STRINGS);
    let mut replica = follow(rig, &primary)?;
    await_caught_up(&primary)?;
    settle(&primary);
    replica.signal(libc::SIGSTOP);
    let growth = peak_growth(&primary, || rig.fill(&primary, script, rig.scaled(count)))?;
    replica.signal(libc::SIGCONT);
    await_caught_up(&primary).map(|()| growth)
}

/// From the last write that the primary takes of a client which never rests, to the first that its
/// successor takes.
fn failover(rig: &Rig, product: Product) -> Result<f64> {
    const HEAD_START: Duration = Duration::from_millis(200);
    let primary = rig.start(product, &[]);
    let replica = follow(rig, &primary)?;
    await_caught_up(&primary)?;
    let (mut old, mut new, mut operator) = (primary.client(), replica.client(), primary.client());
    std::thread::scope(|scope| {
        let writes = scope.spawn(move || {
            let (mut count, mut last) = (0, Instant::now());
            while let Frame::Integer(acknowledged) = old.call("INCR n") {
                (count, last) = (acknowledged, Instant::now());
            }
            ensure(new.call("INCR n") == Frame::Integer(count + 1), "a write was lost")?;
            Ok(last.elapsed().as_secs_f64() * 1e3)
        });
        std::thread::sleep(HEAD_START);
        operator.check("FAILOVER", "+OK\r\n");
        writes.join().expect("the writer ends")
    })
}
