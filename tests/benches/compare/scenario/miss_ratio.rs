//! Replays recorded cache traces: `GET`s in batches, and a `SET` after each miss.

use std::cell::LazyCell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::rc::Rc;

use ebbcache_tests::{Frame, Product, Request};

use super::Scenario;
use crate::failure::{Result, accepted};
use crate::report::Unit;
use crate::rig::Rig;

const REQUESTS_MAX: u64 = 400_000;
const BATCH: usize = 20;
/// Large, so that the policy decides the result rather than the bytes spent on each key.
const VALUE: &[u8] = &[b'x'; 4000];
const ROOM_PER_KEY: u64 = 4096;

pub fn scenarios(traces: &[PathBuf]) -> Vec<Scenario> {
    let for_trace = |path: &PathBuf| {
        let name = path.file_prefix().unwrap_or_default().display().to_string();
        let path = path.clone();
        let keys = Rc::new(LazyCell::new(move || read_trace(&path)));
        ["allkeys-lru", "allkeys-lfu"].map(|policy| {
            let keys = Rc::clone(&keys);
            let name = format!("miss-ratio/{name}/{policy}");
            Scenario::new(name, Unit::PERCENT_LOST, move |rig, product| {
                replay(rig, product, policy, &keys)
            })
        })
    };
    traces.iter().flat_map(for_trace).collect()
}

/// A `.xz` file holds big-endian 32-bit keys. A `.gz` file holds lines that start with a key.
fn read_trace(path: &Path) -> Vec<u64> {
    let is_binary = path.extension().is_some_and(|extension| extension == "xz");
    let mut unpack = Command::new(if is_binary { "xz" } else { "gzip" });
    unpack.args(["-dc", "--"]).arg(path).stderr(Stdio::inherit());
    let output = unpack.output().unwrap_or_else(|error| panic!("cannot run {unpack:?}: {error}"));
    assert!(output.status.success() && !output.stdout.is_empty(), "no trace in {}", path.display());
    if is_binary {
        output.stdout.as_chunks().0.iter().map(|&key| u32::from_be_bytes(key).into()).collect()
    } else {
        let key = |line: &str| line.split_whitespace().next()?.parse().ok();
        let text = String::from_utf8_lossy(&output.stdout);
        text.lines().map(|line| key(line).expect("a line starts with a number")).collect()
    }
}

fn replay(rig: &Rig, product: Product, policy: &str, keys: &[u64]) -> Result<f64> {
    let keys = &keys[..keys.len().min(rig.scaled(REQUESTS_MAX) as usize)];
    let distinct = keys.iter().collect::<HashSet<_>>().len() as u64;
    let server = rig.start_limited(product, (distinct / 10 * ROOM_PER_KEY).max(4 << 20), policy);
    let mut client = server.client();
    let (mut misses, mut missed, mut requests) = (0, Vec::<String>::new(), Vec::new());
    for batch in keys.chunks(BATCH) {
        // The writes for the last batch's misses travel with this batch's reads.
        let batch: Vec<_> = batch.iter().map(|key| format!("key:{key:010}")).collect();
        requests.clear();
        missed.iter().for_each(|key| [b"SET", key.as_bytes(), VALUE].encode(&mut requests));
        batch.iter().for_each(|key| ["GET", key].encode(&mut requests));
        client.send_raw(&requests);
        for _ in missed.drain(..) {
            accepted(client.read())?;
        }
        for key in batch {
            if accepted(client.read())? == Frame::Null {
                missed.push(key);
            }
        }
        misses += missed.len();
    }
    Ok(100.0 * misses as f64 / keys.len() as f64)
}
