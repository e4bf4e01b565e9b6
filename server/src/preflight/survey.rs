//! Asks for the type and size of as many keys as there is time for, and reads none of them.
//!
//! A few huge keys may take most of the memory, and a small sample would miss them. So keys are
//! sorted into strata by type and size, and each stratum is sampled apart.

use std::collections::BTreeMap;
use std::io;
use std::time::{Duration, Instant};

use ebbcache_protocol::Frame;
use rand::RngExt;
use rand::rngs::SmallRng;

use super::report::{Progress, Report};
use super::source::{Requests, Source, strings};

const TIME: Duration = Duration::from_secs(5);
/// However slow the server is.
const KEYS_MIN: usize = 20_000;
/// The server does a batch in about a millisecond.
const BATCH_KEYS: &str = "500";
/// Of each stratum.
const KEPT_MAX: usize = 20_000;

pub struct Key {
    pub database: u64,
    pub name: Vec<u8>,
    /// As the server counts them.
    pub bytes: usize,
}

#[derive(Default)]
pub struct Stratum {
    pub seen: usize,
    /// Scaled up to the whole server.
    pub bytes: f64,
    /// A random choice of those seen.
    pub kept: Vec<Key>,
}

#[derive(Default)]
pub struct Survey {
    /// By type, and by the logarithm of the size.
    pub strata: BTreeMap<(String, u32), Stratum>,
}

impl Survey {
    /// `databases` has the number of keys in each.
    pub fn take(
        source: &mut Source,
        databases: &[(u64, usize)],
        rng: &mut SmallRng,
        report: &mut Report,
    ) -> io::Result<Self> {
        let (mut survey, progress) = (Self::default(), Progress::begin("Measuring keys"));
        let total: usize = databases.iter().map(|(_, keys)| keys).sum();
        for &(database, keys) in databases {
            if let Frame::Error(_) = source.ask(&format!("SELECT {database}"))?
                && database != 0
            {
                report.could_not_see(&format!("Database {database}"), "SELECT");
                continue;
            }
            let (share, started) = (keys as f64 / total as f64, Instant::now());
            let (mut walk, before) =
                (Walk { database, cursor: Some(b"0".into()), ..Walk::default() }, survey.seen());
            let may_stop = |walk: &Walk| {
                walk.listed as f64 >= KEYS_MIN as f64 * share
                    && started.elapsed() >= TIME.mul_f64(share)
            };
            let mut bytes = BTreeMap::<_, usize>::new();
            while !walk.is_over() && !may_stop(&walk) {
                for (kind, key) in walk.step(source, report)? {
                    let class = (kind, key.bytes.ilog2());
                    *bytes.entry(class.clone()).or_default() += key.bytes;
                    survey.strata.entry(class).or_default().offer(key, rng);
                }
                progress.show(before + walk.listed, total);
            }
            let scale = if walk.is_over() { 1.0 } else { keys as f64 / walk.listed as f64 };
            for (class, bytes) in bytes {
                survey.strata.entry(class).or_default().bytes += bytes as f64 * scale;
            }
        }
        Ok(survey)
    }

    pub fn seen(&self) -> usize {
        self.strata.values().map(|stratum| stratum.seen).sum()
    }

    pub fn bytes(&self) -> f64 {
        self.strata.values().map(|stratum| stratum.bytes).sum()
    }
}

impl Stratum {
    fn offer(&mut self, key: Key, rng: &mut SmallRng) {
        self.seen += 1;
        if self.kept.len() < KEPT_MAX {
            self.kept.push(key);
        } else if let Some(place) = self.kept.get_mut(rng.random_range(0..self.seen)) {
            *place = key;
        }
    }
}

/// Through one database. `SCAN` goes in order of hash, so any part of it is a random sample.
#[derive(Default)]
struct Walk {
    database: u64,
    /// `None` once the last names have come.
    cursor: Option<Vec<u8>>,
    /// To be asked about in the next step.
    names: Vec<Vec<u8>>,
    /// Those that have been asked about.
    listed: usize,
}

impl Walk {
    fn is_over(&self) -> bool {
        self.cursor.is_none() && self.names.is_empty()
    }

    /// Gives some keys, each with its type.
    fn step(&mut self, source: &mut Source, report: &mut Report) -> io::Result<Vec<(String, Key)>> {
        let (names, mut requests) = (std::mem::take(&mut self.names), Requests::default());
        for name in &names {
            requests.add(&[&b"TYPE"[..], name]);
            requests.add(&[&b"MEMORY"[..], b"USAGE", name]);
        }
        self.cursor
            .iter()
            .for_each(|it| requests.add(&[&b"SCAN"[..], it, b"COUNT", BATCH_KEYS.as_bytes()]));
        let (mut replies, mut keys) = (source.exchange(requests)?.into_iter(), Vec::new());
        self.listed += names.len();
        for name in names {
            match (replies.next(), replies.next()) {
                (Some(Frame::Simple(kind)), Some(Frame::Integer(bytes))) if kind != "none" => {
                    keys.push((
                        kind,
                        Key { database: self.database, name, bytes: bytes.max(1) as usize },
                    ));
                }
                (Some(Frame::Error(_)), _) | (_, Some(Frame::Error(_))) => {
                    report.could_not_see("Some or all of the keys", "TYPE or MEMORY USAGE");
                }
                // It has gone since it was listed.
                _ => {}
            }
        }
        if let Some(reply) = replies.next() {
            let mut words = strings(reply).into_iter();
            let cursor = words.next();
            if cursor.is_none() {
                report.could_not_see("The keys", "SCAN");
            }
            (self.cursor, self.names) = (cursor.filter(|it| it != b"0"), words.collect());
        }
        Ok(keys)
    }
}
