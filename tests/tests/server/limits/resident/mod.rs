//! `maxmemory` bounds resident memory, whatever types and sizes come and go: the peak above idle is
//! at most 1.1 times the limit, and a cache that evicts uses 95% of it.
//!
//! `EBBCACHE_RESIDENT_SEEDS=0..50` runs a longer search, which wants an optimised server.

mod pages;
mod trial;
mod values;

use std::ops::{Range, RangeInclusive};

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::MIB;
use trial::{Setup, Step, Trial};
use values::{Kind, Shape};

const POLICIES: [&str; 12] = [
    "noeviction",
    "allkeys-lru",
    "volatile-lru",
    "allkeys-random",
    "volatile-random",
    "allkeys-adaptive",
    "volatile-adaptive",
    "allkeys-lfu",
    "volatile-lfu",
    "allkeys-lrm",
    "volatile-lrm",
    "volatile-ttl",
];

const SORTED_SETS: Shape = Shape { kind: Kind::SortedSet, elements: 150, element_bytes: 10 };
const SETS: Shape = Shape { kind: Kind::Set, elements: 130, element_bytes: 10 };

fn long_search() -> Option<Range<u64>> {
    let seeds = std::env::var("EBBCACHE_RESIDENT_SEEDS").ok()?;
    let (start, end) = seeds.split_once("..").expect("a range, such as 0..50");
    Some(start.parse().expect("a seed")..end.parse().expect("a seed"))
}

fn setup(mebibytes: usize, policy: &'static str) -> Setup {
    Setup { maxmemory: mebibytes * MIB, policy, workers: 1, large_pages: false }
}

/// The steps must fill the cache, or the bound would say nothing.
#[track_caller]
fn check(setup: Setup, steps: &[Step]) {
    let mut trial = Trial::start(setup, 0, long_search().is_none());
    steps.iter().for_each(|&step| trial.run(step));
    assert!(trial.finish() > 0.9);
}

fn giving_way_to_strings(shape: Shape, by_expiry: bool) -> [Step; 3] {
    let strings = Step::write(Shape::string(1000), 110);
    [Step::write(shape, 100), Step::Thin { kept: 4, by_expiry }, strings]
}

#[test]
fn a_few_surviving_sorted_sets_keep_no_pages_from_strings() {
    check(setup(32, "noeviction"), &giving_way_to_strings(SORTED_SETS, false));
}

#[test]
fn a_few_surviving_sets_cost_an_evicting_cache_no_room() {
    check(setup(32, "allkeys-lru"), &giving_way_to_strings(SETS, true));
}

#[test]
fn a_few_surviving_streams_keep_no_pages_from_strings() {
    let streams = Shape { kind: Kind::Stream, elements: 8, element_bytes: 300 };
    check(setup(32, "volatile-lru"), &giving_way_to_strings(streams, false));
}

#[test]
fn survivors_keep_no_large_pages_from_strings() {
    let setup = Setup { large_pages: true, ..setup(64, "noeviction") };
    check(setup, &giving_way_to_strings(Shape::string(7000), false));
}

#[test]
fn collections_that_outgrow_their_packed_form_evict_for_it() {
    let packed = Shape { kind: Kind::Integers, elements: 512, element_bytes: 3 };
    check(
        setup(32, "allkeys-lru"),
        &[
            Step::write(packed, 5),
            Step::write(Shape::string(5000), 90),
            Step::write(packed, 5),
            Step::Grow(1),
        ],
    );
}

#[test]
fn strings_on_two_workers_shift_between_tiny_and_large() {
    let (mebibytes, tiny) = if long_search().is_some() { (300, 70) } else { (48, 5) };
    let sizes = [(7000, 100), (45, tiny), (7000, 70), (45, tiny), (2000, 70), (7000, 70)];
    let steps = sizes.map(|(bytes, percent)| Step::write(Shape::string(bytes), percent));
    check(Setup { workers: 2, ..setup(mebibytes, "allkeys-random") }, &steps);
}

/// Each doubling is as likely as any other.
fn of_any_scale(range: RangeInclusive<usize>, rng: &mut SmallRng) -> usize {
    let (least, most) = (*range.start() as f64, *range.end() as f64);
    rng.random_range(least.ln()..=most.ln()).exp() as usize
}

/// `sizes` bounds what a value takes.
fn random_step(sizes: RangeInclusive<usize>, rng: &mut SmallRng) -> Step {
    match rng.random_range(0..10) {
        0..2 => Step::Thin { kept: rng.random_range(2..10), by_expiry: rng.random() },
        2 => Step::Grow(rng.random_range(1..10)),
        3 => Step::Shrink,
        _ => random_write(sizes, rng.random_range(30..130), rng),
    }
}

fn random_write(sizes: RangeInclusive<usize>, percent: usize, rng: &mut SmallRng) -> Step {
    let (kind, bytes) = (*Kind::ALL.choose(rng).unwrap(), of_any_scale(sizes, rng));
    let element_bytes = match kind {
        _ if kind.is_whole() => bytes,
        Kind::Integers => 4,
        _ => of_any_scale(6..=(bytes / 16).max(6), rng),
    };
    let elements = (bytes / (element_bytes + Shape::ELEMENT_OVERHEAD)).max(1);
    Step::Write {
        shape: Shape { kind, elements, element_bytes },
        spread: *[0, 20, 90].choose(rng).unwrap(),
        percent,
        timed: rng.random_ratio(2, 3),
    }
}

#[test]
fn a_seeded_search_finds_no_sequence_that_breaks_the_bound() {
    let is_long = long_search().is_some();
    for seed in long_search().unwrap_or(0..3) {
        let mut rng = SmallRng::seed_from_u64(seed);
        let large_pages = seed % 3 == 2;
        let mebibytes = if is_long { *[32, 32, 48].choose(&mut rng).unwrap() } else { 32 };
        let setup = Setup {
            maxmemory: mebibytes * MIB * if large_pages { 2 } else { 1 },
            policy: POLICIES[(seed / 3 + seed % 3 * 4) as usize % POLICIES.len()],
            workers: rng.random_range(1..=2),
            large_pages,
        };
        // Tiny values take the longest to fill a cache with.
        let least = if is_long { *[45, 500, 500, 2000].choose(&mut rng).unwrap() } else { 8000 };
        let (sizes, steps) = (least..=setup.maxmemory / 100, if is_long { 8 } else { 3 });
        let mut trial = Trial::start(setup, seed, !is_long || rng.random_ratio(2, 3));
        trial.run(random_write(sizes.clone(), 110, &mut rng));
        (0..steps).for_each(|_| trial.run(random_step(sizes.clone(), &mut rng)));
        trial.finish();
    }
}
