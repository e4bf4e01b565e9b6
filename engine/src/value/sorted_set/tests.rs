use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::Direction::{Ascending, Descending};
use super::score::PackedScore;
use super::*;
use crate::config::Packing;
use crate::value::{Large, Value};

type Model = Vec<(f64, Vec<u8>)>;

fn listed(members: Members) -> Model {
    members.map(|(member, score)| (score, member.text().to_vec())).collect()
}

fn random_ranks(rng: &mut SmallRng, len: usize, most: usize) -> Range<usize> {
    let start = rng.random_range(0..=len);
    start..rng.random_range(start..=len.min(start + most))
}

fn random_score(rng: &mut SmallRng) -> f64 {
    match rng.random_range(0..8) {
        0 => [f64::INFINITY, f64::NEG_INFINITY, 1e300][rng.random_range(0..3)],
        1 => rng.random(),
        2 => f64::from(rng.random_range(-90_000..90_000)) / 100.0,
        _ => rng.random_range(-3..12).into(),
    }
}

fn random_member(rng: &mut SmallRng, population: usize) -> Vec<u8> {
    let number = rng.random_range(0..population);
    format!("{}{number}", "m".repeat(number % 5 * 6)).into_bytes()
}

fn compare_reads(set: View<SortedSet>, model: &Model, rng: &mut SmallRng) {
    assert_eq!(set.len(), model.len());
    let ranks = random_ranks(rng, model.len(), 100);
    let mut expected = model[ranks.clone()].to_vec();
    assert_eq!(listed(set.range(ranks.clone(), Ascending)), expected);
    expected.reverse();
    assert_eq!(listed(set.range(ranks.clone(), Descending)), expected);
    for (rank, (score, member)) in ranks.clone().zip(&model[ranks]).take(5) {
        assert_eq!((set.rank(member), set.score(member)), (Some((rank, *score)), Some(*score)));
    }
    let bound = random_score(rng);
    let below = model.partition_point(|entry| entry.0 < bound);
    assert_eq!(set.count_scores(|score| score < bound), below);
}

/// Grows a set towards `population` members and empties it again, beside a sorted vector.
fn follow_model(seed: u64, packing: Packing, population: usize) {
    let (mut rng, mut model) = (SmallRng::seed_from_u64(seed), Model::new());
    let mut scores = std::collections::HashMap::new();
    Value::build::<SortedSet>(&packing, |set| {
        for step in 0..6 * population {
            let shrinking = step > 2 * population;
            if shrinking && rng.random_ratio(1, 100) {
                let ranks = random_ranks(&mut rng, model.len(), population / 30);
                model.drain(ranks.clone()).for_each(|(_, member)| _ = scores.remove(&member));
                set.remove_ranks(ranks);
            }
            let member = random_member(&mut rng, population);
            let place = |model: &Model, score: f64| {
                model.partition_point(|other| (other.0, &other.1) < (score, &member))
            };
            let old = scores.remove(&member).inspect(|&old| _ = model.remove(place(&model, old)));
            if rng.random_bool(if shrinking { 0.97 } else { 0.05 }) {
                assert_eq!(set.remove(&member), old.is_some());
            } else {
                let score = random_score(&mut rng);
                set.put(&member, |found| {
                    assert_eq!(found, old);
                    Some(score)
                });
                model.insert(place(&model, score), (score, member.clone()));
                scores.insert(member, score);
            }
            if step % population.div_ceil(100) == 0 {
                compare_reads(set.view(), &model, &mut rng);
            }
            if step % population.div_ceil(3) == 0 {
                assert_eq!(listed(set.view().iter()), model);
                set.large_mut().inspect(|large| large.validate());
            }
        }
    });
}

#[test]
fn a_packed_set_follows_the_model() {
    (0..4).for_each(|seed| follow_model(seed, Packing::default(), 100));
}

#[test]
fn a_set_follows_the_model_across_the_packing_limit() {
    let packing = Packing { zset_entries: 20, ..Packing::default() };
    (0..4).for_each(|seed| follow_model(seed, packing, 150));
}

#[test]
fn a_set_three_levels_deep_follows_the_model() {
    follow_model(1, Packing::default(), 6000);
}

#[test]
fn packing_stops_at_the_record_limit_whatever_the_settings() {
    let packing =
        Packing { zset_entries: usize::MAX, zset_value_bytes: usize::MAX, ..Packing::default() };
    let value = Value::build::<SortedSet>(&packing, |set| {
        (0..40).for_each(|byte| set.put(&[byte; 1000], |_| Some(1.0)));
    });
    assert_eq!(value.view().encoding(), "skiplist");
    assert_eq!(value.view().typed::<SortedSet>().unwrap().len(), 40);
}

#[test]
fn a_few_long_members_stay_packed_under_the_large_name() {
    let value = Value::build::<SortedSet>(&Packing::default(), |set| {
        (0..3).for_each(|byte| set.put(&[byte; 100], |_| Some(1.0)));
        assert!(set.remove(&[1; 100]));
    });
    assert_eq!((value.view().encoding(), value.bytes()), ("skiplist", 2 + 2 * 102));
    follow_model(5, Packing { zset_value_bytes: 8, zset_entries: 999, ..Packing::default() }, 400);
}

#[test]
fn a_17_byte_member_takes_under_55_bytes_in_any_order_of_arrival() {
    const COUNT: u32 = 20_000;
    let orders: [fn(u32) -> u32; 3] = [|n| n, |n| COUNT - n, |n| n.wrapping_mul(n ^ 0x9E37_79B9)];
    for order in orders {
        let value = Value::build::<SortedSet>(&Packing::default(), |set| {
            for n in 0..COUNT {
                set.put(format!("member:{n:010}").as_bytes(), |_| Some(order(n).into()));
            }
        });
        assert!(value.bytes() < 55 * COUNT as usize, "{} bytes", value.bytes());
    }
}

#[test]
fn a_set_that_loses_most_members_gives_their_memory_back() {
    let member = |n: u32| format!("member:{n:010}").into_bytes();
    let value = Value::build::<SortedSet>(&Packing::default(), |set| {
        (0..10_000).for_each(|n| set.put(&member(n), |_| Some((n % 100).into())));
        set.remove_ranks(1000..10_000);
        set.large_mut().unwrap().validate();
    });
    assert!(value.bytes() < 100 * 1000, "{} bytes", value.bytes());
}

#[test]
fn scores_pack_short_and_come_back_exactly() {
    let lengths = [
        (0.0, 1),
        (191.0, 1),
        (192.0, 3),
        (-1.0, 2),
        (1.5, 2),
        (-19.99, 3),
        (f64::INFINITY, 2),
        (f64::NEG_INFINITY, 2),
        (1_800_000_000.0, 5),
        (1_800_000_000_123.0, 7),
        (1_800_000_000.123_456, 8),
        (-9_007_199_254_740_992.0, 8),
        (0.1 + 0.2, 9),
        (f64::MAX, 9),
        (5e-324, 9),
    ];
    for (score, len) in lengths {
        let packed = PackedScore::new(score);
        assert_eq!((PackedScore::decode(&packed), packed.len()), (score, len));
        assert_eq!(PackedScore::decode(&[&*packed, &[0xAA; 8]].concat()), score);
    }
}
