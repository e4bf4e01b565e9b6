//! Saving and loading a few million keys, and what a background save costs everyone else.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{fs, thread};

use ebbcache_tests::{Client, Frame, Product, Server, wait_until};

use super::Scenario;
use super::watch::{settle, with_bystander, with_timed};
use crate::failure::{Result, command, ensure};
use crate::report::{Figure, Unit};
use crate::rig::Rig;

pub const THREADS: usize = 2;

/// A name, the script that writes the data, and how many times it runs.
pub type Data = (&'static str, &'static str, u64);

const STRINGS: Data = ("strings", "SET key:{seq} {any}{any}{any}{10..99}", 3_000_000);
const MIXED: Data = (
    "mixed",
    "SET text:{seq} {200B} EX 9000; HSET hash:{seq} 7*(field{i} {any}); \
     RPUSH list:{seq} 5*({any}); ZADD ranks:{100..199} {10000..99999} member:{seq}",
    500_000,
);
/// These are written twice.
pub const FEWER_STRINGS: Data = (STRINGS.0, STRINGS.1, 2_000_000);
const HUGE_SET: Data = ("huge-set", "SADD big 10*(member{i}{seq})", 200_000);
/// Each with a write to one of its 3M members.
const HUGE_VALUES: [(Data, &str); 3] = [
    (
        ("huge-sorted-set", "ZADD big 10*({10000..99999} m{i}{seq})", 300_000),
        "ZINCRBY big 1 m0{any}",
    ),
    (("huge-hash", "HSET big 10*(f{i}{seq} {100..999})", 300_000), "HINCRBY big f0{any} 1"),
    (("huge-list", "RPUSH big 10*(item{i}{seq})", 300_000), "LMOVE big big RIGHT LEFT"),
];

pub fn scenarios() -> Vec<Scenario> {
    let times = [STRINGS, MIXED].map(|data| {
        let rows = [(": save", Unit::SECONDS), (": load", Unit::SECONDS)];
        let measure = move |rig: &Rig, product| save_and_load(rig, product, data);
        Scenario::with_rows(format!("snapshot/time-{}", data.0), rows, measure)
    });
    let waits = [FEWER_STRINGS, HUGE_SET].map(|data| {
        let measure = move |rig: &Rig, product| longest_wait(rig, product, data);
        Scenario::new(format!("snapshot/bystander-{}", data.0), Unit::MILLISECONDS, measure)
    });
    let writers = HUGE_VALUES.map(|(data, write)| {
        let rows = [(": wait", Unit::MILLISECONDS), (": peak memory", Unit::TIMES)];
        let measure = move |rig: &Rig, product| writers_of(rig, product, data, write);
        Scenario::with_rows(format!("snapshot/writer-{}", data.0), rows, measure)
    });
    let memory = Scenario::new("snapshot/peak-memory", Unit::TIMES, peak_memory);
    times.into_iter().chain(waits).chain(writers).chain([memory]).collect()
}

pub fn filled(rig: &Rig, product: Product, (_, script, count): Data) -> Result<Server> {
    let server = rig.launch_unpinned(product, THREADS).start();
    rig.fill(&server, script, rig.scaled(count))?;
    settle(&server);
    Ok(server)
}

/// The load is timed from the start of the process, with the file in the page cache.
fn save_and_load(rig: &Rig, product: Product, data: Data) -> Result<[Figure; 2]> {
    let server = filled(rig, product, data)?;
    let mut client = server.client();
    let (keys, started) = (client.integer("DBSIZE"), Instant::now());
    command(&mut client, "SAVE")?;
    let saving = started.elapsed();

    let dir = server.dir().to_string_lossy();
    let started = Instant::now();
    let second = rig.launch_unpinned(product, THREADS).flags(&["--dir", &dir]).start();
    let mut client = second.client();
    wait_until("the load ends", || matches!(client.call("PING"), Frame::Simple(_)));
    let loading = started.elapsed();
    ensure(client.integer("DBSIZE") == keys, "keys were lost")?;
    Ok([saving, loading].map(|time| time.as_secs_f64().into()))
}

/// Runs `BGSAVE` while `data` is written again from end to end.
fn save_while_overwriting(rig: &Rig, server: &Server, (_, script, count): Data) -> Result<()> {
    let mut client = server.client();
    command(&mut client, "BGSAVE")?;
    rig.fill(server, script, rig.scaled(count))?;
    await_save(&mut client)
}

pub fn await_save(client: &mut Client) -> Result<()> {
    wait_until("the save ends", || {
        thread::sleep(Duration::from_millis(20));
        client.info_number("rdb_bgsave_in_progress") == 0
    });
    ensure(client.info_field("rdb_last_bgsave_status").is_some_and(|it| it == "ok"), "it failed")
}

fn longest_wait(rig: &Rig, product: Product, data: Data) -> Result<Figure> {
    let server = filled(rig, product, data)?;
    Ok(with_bystander(&server, || save_while_overwriting(rig, &server, data))?.1.longest_ms())
}

/// Runs `BGSAVE` twice while `write` is sent at full speed. The first time another client sends it
/// too, a millisecond after each reply, and the second time memory is sampled, which takes a core.
fn writers_of(rig: &Rig, product: Product, data: Data, write: &'static str) -> Result<[Figure; 2]> {
    let server = filled(rig, product, data)?;
    let save = || save_while_overwriting(rig, &server, (data.0, write, data.2));
    let timed = move |client: &mut Client, turn| {
        client.call(write.replace("{any}", &format!("{turn:010}")));
    };
    let ((), waits) = with_timed(&server, timed, save)?;
    Ok([waits.longest_ms(), peak_growth(&server, save)?])
}

fn peak_memory(rig: &Rig, product: Product) -> Result<Figure> {
    let server = filled(rig, product, FEWER_STRINGS)?;
    peak_growth(&server, || save_while_overwriting(rig, &server, FEWER_STRINGS))
}

/// The most memory that the server has during `work`, as a multiple of what it had before.
pub fn peak_growth(server: &Server, work: impl FnOnce() -> Result<()>) -> Result<Figure> {
    let (before, is_over) = (family_bytes(server.pid()), AtomicBool::new(false));
    let peak = thread::scope(|scope| {
        let sampler = scope.spawn(|| {
            let mut peak = 0;
            while !is_over.load(Relaxed) {
                peak = family_bytes(server.pid()).max(peak);
                thread::sleep(Duration::from_millis(5));
            }
            peak
        });
        let outcome = work();
        is_over.store(true, Relaxed);
        outcome.map(|()| sampler.join().expect("the sampler does not fail"))
    })?;
    Ok((peak as f64 / before as f64).into())
}

/// What a process and its forks have resident, counting shared pages once.
fn family_bytes(pid: u32) -> u64 {
    // A process may end at any moment.
    let number = |pid: u32, file: &str, label: &str| -> Option<u64> {
        let text = fs::read_to_string(format!("/proc/{pid}/{file}")).ok()?;
        text.lines()
            .find_map(|line| line.strip_prefix(label)?.split_whitespace().next()?.parse().ok())
    };
    let entries = fs::read_dir("/proc").expect("list the processes").flatten();
    let all = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let family = all.filter(|&it| it == pid || number(it, "status", "PPid:") == Some(pid.into()));
    family.filter_map(|member| number(member, "smaps_rollup", "Pss:")).sum::<u64>() * 1024
}
