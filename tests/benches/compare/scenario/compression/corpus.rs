//! The values of the compression rows, and a writer that keeps to a steady rate.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, thread};

use ebbcache_tests::{Client, Request};

use crate::failure::{Result, accepted, ensure};

/// As `corpus.py` names them. It writes the last one last.
pub const SETS: [&str; 5] = ["summaries", "entries", "pickles", "html", "webhooks"];
pub const BYTES_PER_SECOND: f64 = 20e6;
const BATCH_BYTES: usize = 32 << 10;

pub struct Corpus {
    values: Vec<Vec<u8>>,
    /// Each value is then a field of a hash, as session stores keep them.
    pub in_hashes: bool,
}

impl Corpus {
    /// Makes the sets on first use.
    pub fn load(set: &str) -> Result<Self> {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("corpus");
        if !folder.join(SETS[SETS.len() - 1]).exists() {
            let mut python = Command::new("python3");
            let made = python.args(["-c", include_str!("corpus.py")]).arg(&folder).status()?;
            ensure(made.success(), "the values need Debian's apt, npm and Python")?;
        }
        let (file, mut values) = (fs::read(folder.join(set))?, Vec::new());
        let mut rest = &file[..];
        while let Some((len, after)) = rest.split_first_chunk() {
            let value;
            (value, rest) = after.split_at(u32::from_be_bytes(*len) as usize);
            values.push(value.to_vec());
        }
        Ok(Self { values, in_hashes: false })
    }

    /// As many bytes of each set, in a random order.
    pub fn mixed() -> Result<Self> {
        const BYTES_EACH: usize = 3 << 20;
        let mut placed = Vec::new();
        for set in SETS {
            let mut bytes = 0;
            for value in Self::load(set)?.values {
                bytes += value.len();
                placed.extend((bytes <= BYTES_EACH).then_some((bytes, value)));
            }
        }
        placed.sort();
        Ok(Self { values: placed.into_iter().map(|(_, value)| value).collect(), in_hashes: false })
    }

    pub fn value(&self, key: usize) -> &[u8] {
        &self.values[key % self.values.len()]
    }

    pub fn mean_len(&self) -> usize {
        self.values.iter().map(Vec::len).sum::<usize>() / self.values.len()
    }

    fn encode_write(&self, key: usize, out: &mut Vec<u8>) {
        let (name, value) = (name_of(key), self.value(key));
        match self.in_hashes {
            true => [b"HSET", name.as_bytes(), b"user", &name.as_bytes()[4..], b"data", value]
                .encode(out),
            false => [b"SET", name.as_bytes(), value].encode(out),
        }
    }

    /// Writes these keys at `BYTES_PER_SECOND`.
    pub fn write(&self, client: &mut Client, keys: impl Iterator<Item = usize>) -> Result<()> {
        let (mut keys, mut pace, mut requests) = (keys.peekable(), Pace::new(), Vec::new());
        while keys.peek().is_some() {
            let (mut count, mut bytes) = (0, 0);
            while bytes < BATCH_BYTES
                && let Some(key) = keys.next()
            {
                self.encode_write(key, &mut requests);
                (count, bytes) = (count + 1, bytes + self.value(key).len());
            }
            client.send_raw(&requests);
            requests.clear();
            (0..count).try_for_each(|_| accepted(client.read()).map(drop))?;
            pace.wait_for(bytes);
        }
        Ok(())
    }
}

pub fn name_of(key: usize) -> String {
    format!("key:{key:010}")
}

/// Keeps writes to `BYTES_PER_SECOND`, and does not hurry to make up for a long delay.
pub struct Pace(Instant);

impl Pace {
    pub fn new() -> Self {
        Self(Instant::now())
    }

    pub fn wait_for(&mut self, bytes: usize) {
        const LAG_MAX: Duration = Duration::from_millis(2);
        self.0 += Duration::from_secs_f64(bytes as f64 / BYTES_PER_SECOND);
        self.0 = self.0.max(Instant::now() - LAG_MAX);
        thread::sleep(self.0.saturating_duration_since(Instant::now()));
    }
}
