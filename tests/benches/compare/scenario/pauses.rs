//! How long a client can be kept waiting by another's large job.

use std::thread;
use std::time::{Duration, Instant};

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
    let script_rows =
        [(": INFO", Unit::MILLISECONDS), (": median GET behind DBSIZE", Unit::MILLISECONDS)];
    let mut scenarios = vec![
        Scenario::with_rows("pause/grow-and-flush", rows, grow_and_flush),
        Scenario::new("pause/maxmemory-halved", Unit::MILLISECONDS, maxmemory_halved),
        Scenario::with_rows("pause/slow-script", script_rows, slow_script),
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

/// One of two threads runs a script on one key for some tenths of a second. The other is asked for
/// `DBSIZE`, which has to wait, and then for `INFO` and for other keys.
fn slow_script(rig: &Rig, product: Product) -> Result<[Figure; 2]> {
    const SCRIPT: &str = "for i = 1, ARGV[1] do end return redis.call('incr', KEYS[1])";
    const HEAD_START: Duration = Duration::from_millis(20);
    let server = rig.launch_unpinned(product, 2).start();
    // Connections go to the threads in turn.
    let mut pairs = [(); 9].map(|()| (server.client(), server.client()));
    let [(runner, counter), (_, exporter), readers @ ..] = &mut pairs;
    command(runner, ["EVAL", SCRIPT, "1", "held", "0"])?;
    runner.send(["EVAL", SCRIPT, "1", "held", "100000000"]);
    thread::sleep(HEAD_START);
    counter.send("DBSIZE");
    thread::sleep(HEAD_START);
    let wait_ms = |client: &mut Client, request: String| {
        let start = Instant::now();
        client.call(request);
        start.elapsed().as_secs_f64() * 1e3
    };
    let (info_ms, mut get_ms) = thread::scope(|scope| {
        let gets = readers.iter_mut().enumerate().map(|(number, (_, reader))| {
            scope.spawn(move || wait_ms(reader, format!("GET other:{number}")))
        });
        let gets: Vec<_> = gets.collect();
        thread::sleep(HEAD_START);
        let info_ms = wait_ms(exporter, "INFO".into());
        (info_ms, gets.into_iter().map(|get| get.join().expect("a reply")).collect::<Vec<_>>())
    });
    get_ms.sort_by(f64::total_cmp);
    Ok([info_ms.into(), get_ms[get_ms.len() / 2].into()])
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
