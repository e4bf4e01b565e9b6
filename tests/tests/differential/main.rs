//! Sends the same random requests to ebbcache and to Redis, and compares the replies, the hit and
//! miss counts, the keyspace events and the final contents. In one run a second Redis follows
//! ebbcache as its replica, and must end with the same contents too.
//!
//! Requests are made from Redis's own `COMMAND DOCS`, so no command or option is left out.
//! `EBBCACHE_SEEDS=0..5000` runs more seeds, and one that fails alone, as `17..18`, prints its
//! requests.

mod episode;
mod pair;
mod replies;
mod streams;

use std::collections::BTreeSet;
use std::ops::Range;

use ebbcache_tests::generate::{Syntax, data_commands, items};
use ebbcache_tests::{Frame, Launch, Product, seeds_or, text};

use episode::Episode;
use pair::{Pair, expect_same};
use replies::sorted;

const DEFAULT_SEEDS: Range<u64> = 0..100;
const DIFFERENCES_SHOWN: usize = 30;
/// The first needs an LFU policy, and the second is Valkey's.
const REFUSED_BY_REDIS: [&str; 2] = ["object|freq", "delifeq"];

fn seeds() -> Range<u64> {
    seeds_or(DEFAULT_SEEDS)
}

/// Runs a seed again, slowly, to find the request at which the servers part.
fn pinpoint(pair: &mut Pair, commands: &[Syntax], seed: u64) -> Option<String> {
    let mut episode = Episode::new(pair, seed, true);
    let difference = episode.run(commands).err()?;
    if seeds().count() == 1 {
        episode.history.iter().for_each(|request| println!("{request}"));
    }
    Some(format!("after {}: {difference}", episode.history.last()?))
}

fn compare_random_requests(mut pair: Pair) {
    let resp3 = pair.ours.resp3;
    let listed = names(data_commands(&mut pair.ours.inspector));
    let mut commands = data_commands(&mut pair.theirs.inspector);
    commands.retain(|command| listed.contains(&command.name));
    let mut succeeded = BTreeSet::from(REFUSED_BY_REDIS.map(String::from));
    let differences = seeds().filter_map(|number| {
        let seed = 2 * number + u64::from(resp3);
        let mut episode = Episode::new(&mut pair, seed, false);
        let outcome = episode.run(&commands);
        succeeded.append(&mut episode.succeeded);
        let difference = outcome.err()?;
        Some(format!(
            "seed {number}, {}",
            pinpoint(&mut pair, &commands, seed).unwrap_or(difference)
        ))
    });
    let differences: Vec<_> = differences.take(DIFFERENCES_SHOWN).collect();
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    if seeds().count() >= DEFAULT_SEEDS.count() {
        let untried = &listed - &succeeded;
        assert!(untried.is_empty(), "never generated, or only ever refused: {untried:?}");
    }
}

fn names(commands: Vec<Syntax>) -> BTreeSet<String> {
    commands.into_iter().map(|command| command.name).collect()
}

#[test]
fn random_requests_have_the_outcome_that_they_have_on_redis_in_resp2() {
    compare_random_requests(Pair::start(false, &[]));
}

#[test]
fn random_requests_have_the_outcome_that_they_have_on_redis_in_resp3_and_reach_a_replica() {
    compare_random_requests(Pair::start(true, &[]).with_replica());
}

#[test]
fn random_requests_have_the_same_outcome_with_every_value_compressed() {
    compare_random_requests(Pair::start(true, &["--value-compression", "stress"]));
}

/// Arity, flags, first key, last key, step, ACL categories and tips.
fn declaration(info: &Frame) -> Vec<Vec<Frame>> {
    let parts = items(info).iter().skip(1).take(7);
    parts
        .map(|it| if let Frame::Set(flags) = it { sorted(flags, 1) } else { vec![it.clone()] })
        .collect()
}

#[test]
fn commands_are_declared_as_redis_declares_them() {
    let servers = [Product::Ebbcache, Product::Redis].map(|product| Launch::new(product).start());
    let [mut ours, mut theirs] = servers.each_ref().map(|server| server.client().resp3());
    let names = ours.call("COMMAND LIST");
    let (mut compared, mut differences) = (0, Vec::new());
    for name in items(&names).iter().map(text) {
        let [ours, theirs] = [&mut ours, &mut theirs]
            .map(|client| declaration(&items(&client.call(["COMMAND", "INFO", &name]))[0]));
        // Redis has nothing to say about the commands that ebbcache adds.
        if !theirs.is_empty() {
            compared += 1;
            differences.extend(expect_same(&name, ours, theirs).err());
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    assert!(compared > data_commands(&mut theirs).len());
}
