//! How long a client can be kept waiting by another's large job.

use std::time::Instant;

use ebbcache_tests::{Client, Product};

use super::Scenario;
use super::watch::{seconds_until, settle, with_bystander};
use crate::failure::{Result, command, ensure};
use crate::report::{Figure, Unit};
use crate::rig::Rig;

/// Gets rid of the key `big`.
type Removal = fn(&mut Client) -> Result<()>;

const REMOVALS: [(&str, Removal); 4] = [
    ("deleted", |client| command(client, "DEL big").map(drop)),
    ("overwritten", |client| command(client, "SET big small").map(drop)),
    ("expired", expire),
    ("evicted", halve_maxmemory),
];

pub fn scenarios() -> Vec<Scenario> {
    let rows = [(": growing", Unit::MILLISECONDS), (": FLUSHALL ASYNC", Unit::MILLISECONDS)];
    let mut scenarios = vec![
        Scenario::with_rows("pause/grow-and-flush", rows, grow_and_flush),
        Scenario::new("pause/maxmemory-halved", Unit::MILLISECONDS, maxmemory_halved),
    ];
    scenarios.extend(REMOVALS.map(|(name, removal)| {
        Scenario::new(format!("pause/huge-set-{name}"), Unit::MILLISECONDS, move |rig, product| {
            huge_set_removed(rig, product, removal)
        })
    }));
    scenarios
}

fn grow_and_flush(rig: &Rig, product: Product) -> Result<[Figure; 2]> {
    let server = rig.start(product, &[]);
    let grow = || rig.fill(&server, "SET key:{seq} {32B}", rig.scaled(6_000_000));
    let ((), growing) = with_bystander(&server, grow)?;
    let flush = || command(&mut server.client(), "FLUSHALL ASYNC").map(|_| settle(&server));
    let ((), flushing) = with_bystander(&server, flush)?;
    Ok([growing.longest_ms(), flushing.longest_ms()])
}

fn maxmemory_halved(rig: &Rig, product: Product) -> Result<Figure> {
    let server = rig.start(product, &[]);
    rig.fill(&server, "SET key:{seq} {32B}", rig.scaled(2_000_000))?;
    let halve = || halve_maxmemory(&mut server.client()).map(|()| settle(&server));
    Ok(with_bystander(&server, halve)?.1.longest_ms())
}

fn huge_set_removed(rig: &Rig, product: Product, removal: Removal) -> Result<Figure> {
    let server = rig.start(product, &[]);
    rig.fill(&server, "SADD big 10*(member{i}{seq})", rig.scaled(500_000))?;
    let mut client = server.client();
    let ((), waits) = with_bystander(&server, || removal(&mut client).map(|()| settle(&server)))?;
    ensure(client.text("TYPE big") != "set", "the set is still there")?;
    Ok(waits.longest_ms())
}

fn expire(client: &mut Client) -> Result<()> {
    command(client, "PEXPIRE big 20")?;
    seconds_until(Instant::now(), || client.integer("DBSIZE") == 0);
    Ok(())
}

/// Keeps writing until memory is down, since a server may evict only when it is written to.
fn halve_maxmemory(client: &mut Client) -> Result<()> {
    let limit = client.info_number("used_memory") / 2;
    command(client, format!("CONFIG SET maxmemory-policy allkeys-lru maxmemory {limit}"))?;
    seconds_until(Instant::now(), || {
        // This may be refused while memory is over the limit, which is no concern here.
        client.call("SET trickle 1");
        client.info_number("used_memory") <= limit + limit / 20
    });
    ensure(client.info_number("evicted_keys") > 0, "nothing was evicted")
}
