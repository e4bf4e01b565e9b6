//! What compression gains and costs, on public values that `corpus.py` makes.

mod corpus;
mod cost;
mod zipf;

use std::fs;
use std::path::Path;

use ebbcache_tests::{Client, Product, Server, wait_until};

use super::Scenario;
use super::miss_ratio::{REQUESTS_MAX, Trace, title_of};
use crate::failure::{Failure, Result, command};
use crate::options::Options;
use crate::report::{Figure, Unit};
use crate::rig::Rig;
use corpus::{Corpus, Pace, SETS};
pub use cost::scenarios as costs;

const MAXMEMORY: u64 = 32 << 20;
const LRU: &str = "allkeys-lru";
const MISSES: [(&str, &str); 3] =
    [("entries", LRU), ("pickles", "allkeys-adaptive"), ("html", LRU)];

pub fn gains(options: &Options) -> Vec<Scenario> {
    let keys = |name: String, corpora: Box<dyn Fn() -> Result<Vec<Corpus>>>| {
        let rows = [(": held", Unit::THOUSANDS_KEPT)];
        Scenario::with_rows(name, rows, move |rig, product| {
            Ok([keys_held(rig, product, &corpora()?)?])
        })
    };
    let one = |set| {
        keys(format!("compression/keys/{set}"), Box::new(move || Ok(vec![Corpus::load(set)?])))
    };
    let mut scenarios = Vec::from(SETS.map(one));
    let changing = || Ok(vec![Corpus::load("summaries")?, Corpus::load("pickles")?]);
    let in_hashes = || {
        Corpus::load("html").map(|mut it| {
            it.in_hashes = true;
            vec![it]
        })
    };
    scenarios.extend([
        keys("compression/keys-mixed".into(), Box::new(|| Ok(vec![Corpus::mixed()?]))),
        keys("compression/keys-after-a-change".into(), Box::new(changing)),
        keys("compression/keys-hashes".into(), Box::new(in_hashes)),
        Scenario::with_rows(
            "compression/restart",
            [(": keys loaded", Unit::PERCENT_KEPT), (": peak RSS / maxmemory", Unit::TIMES)],
            restart,
        ),
    ]);
    for path in &options.traces {
        for (set, policy) in MISSES {
            let (name, path) =
                (format!("compression/misses/{}/{set}", title_of(path)), path.clone());
            let rows = [("", Unit::PERCENT_LOST), (": off, 2.5x memory", Unit::PERCENT_LOST)];
            let measure = move |rig: &Rig, product| misses(rig, product, &path, set, policy);
            scenarios.push(Scenario::with_rows(name, rows, measure));
        }
    }
    scenarios
}

fn ours_alone(product: Product) -> Result<()> {
    if product == Product::Ebbcache { Ok(()) } else { Err(Failure::Absent) }
}

/// Writes new keys from `first` on, until `is_done` likes the keys held and those evicted since.
/// Gives the next key.
fn write_until(
    client: &mut Client,
    corpus: &Corpus,
    first: usize,
    is_done: impl Fn(u64, u64) -> bool,
) -> Result<usize> {
    let (step, before, mut next) =
        ((1 << 20) / corpus.mean_len(), client.info_number("evicted_keys"), first);
    while !is_done(client.integer("DBSIZE") as u64, client.info_number("evicted_keys") - before) {
        corpus.write(client, next..next + step)?;
        next += step;
    }
    Ok(next)
}

/// A cache that has been full for a while. Each corpus but the first replaces most of the one before.
fn start_full(rig: &Rig, product: Product, corpora: &[Corpus]) -> Result<Server> {
    let server = rig.start_limited(product, rig.scaled_limit(MAXMEMORY), LRU);
    let (mut client, mut next) = (server.client(), 0);
    for corpus in corpora {
        let old = client.integer("DBSIZE") as u64;
        next = write_until(&mut client, corpus, next, |held, evicted| evicted > old + held / 4)?;
    }
    Ok(server)
}

fn keys_held(rig: &Rig, product: Product, corpora: &[Corpus]) -> Result<Figure> {
    Ok((start_full(rig, product, corpora)?.client().integer("DBSIZE") as f64 / 1e3).into())
}

/// Two kinds of values, written one after the other, are loaded in no order under the same limit.
fn restart(rig: &Rig, product: Product) -> Result<[Figure; 2]> {
    ours_alone(product)?;
    let limit = rig.scaled_limit(MAXMEMORY);
    let full = start_full(rig, product, &[Corpus::load("entries")?])?;
    let (mut client, html) = (full.client(), Corpus::load("html")?);
    write_until(&mut client, &html, 1 << 30, |held, evicted| evicted > held / 2)?;
    command(&mut client, "SAVE")?;
    let (keys, folder) = (client.integer("DBSIZE"), tempfile::tempdir()?);
    fs::copy(full.dir().join("dump.rdb"), folder.path().join("dump.rdb"))?;
    let idle = rig.start_limited(product, limit, LRU).resident_bytes();
    let (limit_text, path) = (limit.to_string(), folder.path().display().to_string());
    let again = rig
        .start(product, &["--maxmemory", &limit_text, "--maxmemory-policy", LRU, "--dir", &path]);
    let mut client = again.client();
    wait_until("the file is loaded", || client.info_number("loading") == 0);
    let peak = (again.peak_resident_bytes() - idle) as f64 / limit as f64;
    Ok([100.0 * client.integer("DBSIZE") as f64 / keys as f64, peak].map(Figure::from))
}

/// The memory is a tenth of what all the trace's values take, and at least 4 MiB.
fn misses(
    rig: &Rig,
    product: Product,
    path: &Path,
    set: &str,
    policy: &str,
) -> Result<[Figure; 2]> {
    ours_alone(product)?;
    let (trace, corpus) =
        (Trace::read(path, rig.scaled(REQUESTS_MAX) as usize), Corpus::load(set)?);
    let limit = (trace.distinct() * corpus.mean_len() / 10).max(4 << 20) as u64;
    let replay = |limit, setting| {
        let server = rig.start_limited(product, limit, policy);
        let (mut client, mut pace) = (server.client(), Pace::new());
        command(&mut client, ["CONFIG", "SET", "value-compression", setting])?;
        trace.replay_with(&mut client, |key| {
            if setting == "yes" {
                pace.wait_for(corpus.value(key).len());
            }
            corpus.value(key)
        })
    };
    Ok([replay(limit, "yes")?.into(), replay(limit * 5 / 2, "no")?.into()])
}
