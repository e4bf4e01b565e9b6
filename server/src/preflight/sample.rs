//! Reads some keys of each stratum, and has the engine store them.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use ebbcache_engine::config::Config;
use ebbcache_engine::estimate::{Contents, Estimate, Estimator, SampledKey};
use ebbcache_protocol::Frame;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;

use super::excerpt;
use super::report::{Progress, Report};
use super::source::{Requests, Source};
use super::survey::{Key, Survey};

/// The sample mirrors the data set within these bounds, so that it trains the same dictionaries.
const KEYS_MAX: f64 = 20_000.0;
const BYTES_MAX: f64 = 32e6;
/// A stratum with few keys gets up to so many more, by its share of the memory.
const EXTRA_KEYS: f64 = 400.0;
const EXTRA_BYTES: f64 = 32e6;
/// `DUMP` of a larger value would hold up the server's clients.
const DUMPED_BYTES_MAX: usize = 2 << 20;
const BATCH_KEYS: usize = 200;
const BATCH_BYTES: usize = 256 << 10;

struct Choice {
    kind: String,
    key: Key,
    /// The keys that it stands for.
    weight: f64,
}

/// By database.
fn choose(survey: Survey, rng: &mut SmallRng) -> BTreeMap<u64, Vec<Choice>> {
    let (all_bytes, mut chosen) = (survey.bytes(), BTreeMap::<_, Vec<_>>::new());
    let read_bytes = |class: u32| DUMPED_BYTES_MAX.min(3 << class >> 1) as f64;
    let bytes: f64 =
        survey.strata.iter().map(|((_, class), it)| it.seen as f64 * read_bytes(*class)).sum();
    let rate = f64::min(KEYS_MAX / survey.seen() as f64, BYTES_MAX / bytes);
    for ((kind, class), mut stratum) in survey.strata {
        let extra = stratum.bytes / all_bytes * EXTRA_KEYS.min(EXTRA_BYTES / read_bytes(class));
        stratum.kept.shuffle(rng);
        stratum.kept.truncate((rate * stratum.seen as f64).max(extra).ceil() as usize);
        let weight = stratum.bytes / stratum.kept.iter().map(|key| key.bytes as f64).sum::<f64>();
        for key in stratum.kept {
            chosen.entry(key.database).or_default().push(Choice {
                kind: kind.clone(),
                key,
                weight,
            });
        }
    }
    chosen.values_mut().for_each(|keys| keys.shuffle(rng));
    chosen
}

/// Also gives the number of keys that were read. `None` if none could be.
pub fn estimate(
    source: &mut Source,
    survey: Survey,
    config: Config,
    rng: &mut SmallRng,
    report: &mut Report,
) -> io::Result<Option<(Estimate, usize)>> {
    let (all_bytes, chosen) = (survey.bytes(), choose(survey, rng));
    let (total, progress) =
        (chosen.values().map(Vec::len).sum(), Progress::begin("Reading a sample"));
    let (mut estimator, mut errors) = (Estimator::new(config), BTreeSet::new());
    let (mut count, mut represented_bytes) = (0, 0.0);
    for (database, mut choices) in chosen {
        source.ask(&format!("SELECT {database}"))?;
        while !choices.is_empty() {
            for (choice, contents, has_ttl) in read(source, next_batch(&mut choices), report)? {
                let Choice { key: Key { name, bytes, .. }, weight, .. } = choice;
                match estimator.add(SampledKey { name, contents, has_ttl, weight }) {
                    Ok(()) => {
                        (count, represented_bytes) =
                            (count + 1, represented_bytes + weight * bytes as f64)
                    }
                    Err(error) => _ = errors.insert(error),
                }
            }
            progress.show(count, total);
        }
    }
    report.blockers.extend(errors.into_iter().map(|error| {
        format!("ebbcache cannot load some keys ({error}). Delete them, or start it empty.")
    }));
    // The keys that were read also stand for those that have gone meanwhile.
    Ok((count > 0).then(|| (estimator.finish(all_bytes / represented_bytes), count)))
}

fn next_batch(choices: &mut Vec<Choice>) -> Vec<Choice> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    while batch.len() < BATCH_KEYS
        && bytes < BATCH_BYTES
        && let Some(choice) = choices.pop()
    {
        bytes += choice.key.bytes;
        batch.push(choice);
    }
    batch
}

/// Gives the contents of each key that is still there, and whether it has a TTL.
fn read(
    source: &mut Source,
    batch: Vec<Choice>,
    report: &mut Report,
) -> io::Result<Vec<(Choice, Contents, bool)>> {
    let (whole, large): (Vec<_>, Vec<_>) =
        batch.into_iter().partition(|it| it.key.bytes <= DUMPED_BYTES_MAX);
    let (mut requests, mut found) = (Requests::default(), Vec::new());
    for Choice { key, .. } in &whole {
        requests.add(&[&b"DUMP"[..], &key.name]);
        requests.add(&[&b"PTTL"[..], &key.name]);
    }
    let mut replies = source.exchange(requests)?.into_iter();
    for choice in whole {
        match (replies.next(), replies.next()) {
            (Some(Frame::Bulk(payload)), ttl) => {
                found.push((
                    choice,
                    Contents::Payload(payload),
                    matches!(ttl, Some(Frame::Integer(0..))),
                ));
            }
            (Some(Frame::Error(_)), _) => report.could_not_see("Some or all of the values", "DUMP"),
            _ => {}
        }
    }
    for choice in large {
        let contents = excerpt::read(source, &choice.kind, &choice.key, report)?;
        found.extend(contents.map(|contents| (choice, contents, false)));
    }
    Ok(found)
}
