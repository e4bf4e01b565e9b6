//! Reads a recorded cache trace, and replays it: `GET`s in batches, and a `SET` after each miss.

use std::collections::HashMap;
use std::path::Path;
use std::process::{Command, Stdio};

use ebbcache_tests::{Client, Frame, Request, noise};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::failure::{Result, accepted};

const BATCH: usize = 20;
const SMALLEST: usize = 50;
const LARGEST: usize = 50_000;

#[derive(Clone, Copy)]
pub enum Values {
    /// So large that the policy decides the result, rather than the bytes spent on each key.
    Large,
    /// Spread evenly on a logarithmic scale, whatever a key's popularity.
    Mixed,
    /// As `Mixed`, within what an ordinary application stores.
    Kilobytes,
    Small,
}

impl Values {
    fn len_of(self, key: usize) -> usize {
        let between = |least: usize, most: usize| {
            let place: f64 = SmallRng::seed_from_u64(key as u64).random();
            (least as f64 * (most as f64 / least as f64).powf(place)) as usize
        };
        match self {
            Self::Large => 4000,
            Self::Small => SMALLEST,
            Self::Mixed => between(SMALLEST, LARGEST),
            Self::Kilobytes => between(300, 20_000),
        }
    }
}

pub struct Trace {
    /// Keys are numbered in order of appearance.
    requests: Vec<usize>,
    distinct: usize,
}

impl Trace {
    /// A `.xz` file holds big-endian 32-bit keys. A `.gz` file holds lines that start with a key.
    pub fn read(path: &Path, requests_max: usize) -> Self {
        let is_binary = path.extension().is_some_and(|extension| extension == "xz");
        let mut unpack = Command::new(if is_binary { "xz" } else { "gzip" });
        unpack.args(["-dc", "--"]).arg(path).stderr(Stdio::inherit());
        let output = unpack.output().unwrap_or_else(|why| panic!("cannot run {unpack:?}: {why}"));
        let trace = if is_binary {
            Self::of(output.stdout.chunks_exact(4).take(requests_max))
        } else {
            let lines = output.stdout.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
            let keys = lines.filter_map(|line| line.split(u8::is_ascii_whitespace).next());
            Self::of(keys.filter(|key| !key.is_empty()).take(requests_max))
        };
        assert!(output.status.success() && trace.distinct > 0, "no trace in {}", path.display());
        trace
    }

    fn of<'a>(keys: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut numbers = HashMap::new();
        let number = |key| {
            let next = numbers.len();
            *numbers.entry(key).or_insert(next)
        };
        Self { requests: keys.map(number).collect(), distinct: numbers.len() }
    }

    pub fn distinct(&self) -> usize {
        self.distinct
    }

    /// About what a server needs to hold every key.
    pub fn bytes(&self, values: Values) -> f64 {
        const BESIDE_VALUE: usize = 56;
        (0..self.distinct).map(|key| values.len_of(key) + BESIDE_VALUE).sum::<usize>() as f64
    }

    /// Gives the percentage of misses.
    pub fn replay(&self, client: &mut Client, values: Values) -> Result<f64> {
        let filler = noise(LARGEST);
        self.replay_with(client, |key| &filler[..values.len_of(key)])
    }

    /// As `replay`, with the caller's values.
    pub fn replay_with<'v>(
        &self,
        client: &mut Client,
        mut value_of: impl FnMut(usize) -> &'v [u8],
    ) -> Result<f64> {
        let name = |key: usize| format!("key:{key:010}");
        let (mut misses, mut missed, mut requests) = (0, Vec::new(), Vec::new());
        for batch in self.requests.chunks(BATCH) {
            // The writes for the last batch's misses travel with this batch's reads.
            requests.clear();
            for &key in &missed {
                [b"SET", name(key).as_bytes(), value_of(key)].encode(&mut requests);
            }
            batch.iter().for_each(|&key| ["GET", &name(key)].encode(&mut requests));
            client.send_raw(&requests);
            for _ in missed.drain(..) {
                accepted(client.read())?;
            }
            for &key in batch {
                if accepted(client.read())? == Frame::Null {
                    missed.push(key);
                }
            }
            misses += missed.len();
        }
        Ok(100.0 * misses as f64 / self.requests.len() as f64)
    }
}
