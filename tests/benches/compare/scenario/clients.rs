//! What idle connections cost, and what a client that sends very much costs the others.

use std::io::{Read, Write};
use std::time::Instant;
use std::{process, thread};

use ebbcache_tests::{Client, Product, os};

use super::Scenario;
use super::watch::{settle, with_bystander};
use crate::failure::{Result, ensure};
use crate::report::{Figure, Unit};
use crate::rig::Rig;

/// A request of 300 MB or more, as its start, a part, and how often the part follows.
type Oversized = fn() -> (&'static str, String, usize);

const OVERSIZED: [(&str, Oversized); 2] = [
    ("one-huge-value", || {
        ("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$400000000\r\n", "v".repeat(100_000), 4000)
    }),
    ("endless-request", || {
        let word = format!("$1000\r\n{}\r\n", "v".repeat(1000));
        ("*300002\r\n$5\r\nRPUSH\r\n$1\r\nk\r\n", word.repeat(100), 3000)
    }),
];

pub fn scenarios() -> Vec<Scenario> {
    let rows = [
        (": refused after", Unit::MILLISECONDS),
        (": bystander", Unit::MILLISECONDS),
        (": keys lost", Unit::PERCENT_LOST),
    ];
    let mut scenarios = vec![Scenario::new("clients/idle", Unit::BYTES, idle)];
    let huge = [(": bystander", Unit::MILLISECONDS), (": peak over its size", Unit::TIMES)];
    scenarios.extend([("400MB", 400_000_000), ("512MB", 512 << 20)].map(|(name, bytes)| {
        Scenario::with_rows(format!("clients/set-{name}"), huge, move |rig, product| {
            huge_set(rig, product, bytes)
        })
    }));
    scenarios.extend(OVERSIZED.map(|(name, request)| {
        Scenario::with_rows(format!("clients/{name}"), rows, move |rig, product| {
            oversized(rig, product, request)
        })
    }));
    scenarios
}

fn idle(rig: &Rig, product: Product) -> Result<f64> {
    let count = rig.scaled(10_000);
    os::limit_open_files(process::id(), count + 1000)?;
    let server = rig.start(product, &["--maxclients", &(count + 100).to_string()]);
    let connect = || {
        let mut client = server.client();
        client.check("SET k v", "+OK\r\n");
        client
    };
    let (_first, before) = (connect(), server.resident_bytes());
    let _idle: Vec<_> = (0..count).map(|_| connect()).collect();
    settle(&server);
    Ok((server.resident_bytes() as f64 - before as f64) / count as f64)
}

fn huge_set(rig: &Rig, product: Product, bytes: u64) -> Result<[Figure; 2]> {
    let (server, bytes) = (rig.start(product, &[]), rig.scaled(bytes) as usize);
    let (mut client, before, part) =
        (server.client(), server.resident_bytes(), vec![b'v'; 1 << 20]);
    let ((), waits) = with_bystander(&server, || {
        client.send_raw(format!("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n${bytes}\r\n"));
        for sent in (0..bytes).step_by(part.len()) {
            client.send_raw(&part[..part.len().min(bytes - sent)]);
        }
        client.send_raw("\r\n");
        ensure(client.read_raw() == b"+OK\r\n", "it was not stored")
    })?;
    let grown = server.peak_resident_bytes() - before;
    Ok([waits.longest_ms(), (grown as f64 / bytes as f64).into()])
}

fn oversized(rig: &Rig, product: Product, request: Oversized) -> Result<[Figure; 3]> {
    let server = rig.start(product, &["--maxmemory-clients", "8mb"]);
    let (mut viewer, keys) = (server.client(), rig.scaled(200_000));
    rig.fill(&server, "SET key:{seq} {100R}", keys)?;
    let limit = viewer.info_number("used_memory") + (16 << 20);
    viewer.check(format!("CONFIG SET maxmemory-policy allkeys-lru maxmemory {limit}"), "+OK\r\n");
    let client = server.client();
    let (refused_ms, waits) = with_bystander(&server, || ms_until_refused(&client, request))?;
    let lost = 1.0 - viewer.integer("DBSIZE") as f64 / keys as f64;
    Ok([refused_ms.into(), waits.longest_ms(), (100.0 * lost).into()])
}

/// From the first byte sent to an error or a hang-up.
fn ms_until_refused(client: &Client, request: Oversized) -> Result<f64> {
    let ((start, part, parts), mut socket) = (request(), client.socket());
    let started = Instant::now();
    thread::scope(|scope| {
        scope.spawn(move || {
            socket.write_all(start.as_bytes())?;
            (0..parts).try_for_each(|_| socket.write_all(part.as_bytes()))
        });
        let mut first = [b'-'];
        // A hang-up leaves the byte as it is.
        _ = socket.read(&mut first);
        let elapsed = started.elapsed();
        ensure(first == *b"-" && elapsed < ebbcache_tests::TIMEOUT, "it was not refused")?;
        Ok(elapsed.as_secs_f64() * 1e3)
    })
}
