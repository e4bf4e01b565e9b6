//! Random commands against plain sets, in each encoding and across the changes between them.

use std::collections::{BTreeMap, BTreeSet};

use ebbcache_protocol::{Frame, Resp};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::testing::TestCache;

type Members = BTreeSet<String>;

/// Each key draws from this many members, of which every so many is not an integer.
const KEYS: [(i64, i64); 6] = [(4, 2), (30, 3), (120, 2), (300, 1000), (900, 5), (30, 1000)];

fn texts(frame: Frame) -> Vec<String> {
    match frame {
        Frame::Set(items) | Frame::Array(items) => items.into_iter().flat_map(texts).collect(),
        Frame::Bulk(text) => vec![String::from_utf8(text).unwrap()],
        other => panic!("{other:?} holds no members"),
    }
}

#[track_caller]
fn distinct(frame: Frame) -> Members {
    let all = texts(frame);
    let members: Members = all.iter().cloned().collect();
    assert_eq!(members.len(), all.len(), "a member was repeated");
    members
}

fn change(cache: &mut TestCache, rng: &mut SmallRng, key: usize, model: &mut Members) {
    let (range, every) = KEYS[key];
    let member = |number: i64| match number {
        _ if (number + 1) % every == 0 => format!("m{number}"),
        _ => (number.pow(5) * (1 - number % 2 * 2)).to_string(),
    };
    let count = rng.random_range(1..20);
    let members: Vec<_> = (0..count).map(|_| member(rng.random_range(0..range))).collect();
    let mut ask = |command: &str| cache.ask(&format!("{command} {key} {}", members.join(" ")));
    let number = |count: usize| Frame::Integer(count as i64);
    match rng.random_range(0..7) {
        0..3 => {
            let added = members.iter().filter(|&member| model.insert(member.clone()));
            assert_eq!(ask("SADD"), number(added.count()));
        }
        3 => assert_eq!(ask("SREM"), number(members.iter().filter(|&it| model.remove(it)).count())),
        4 => {
            let found = members.iter().map(|member| number(model.contains(member).into()));
            assert_eq!(ask("SMISMEMBER"), Frame::Array(found.collect()));
        }
        5 => {
            let popped = distinct(cache.ask(&format!("SPOP {key} {}", count / 2)));
            assert_eq!(popped.len(), model.len().min(count / 2));
            assert!(popped.iter().all(|member| model.remove(member)));
        }
        _ => {
            let picked = distinct(cache.ask(&format!("SRANDMEMBER {key} {}", count * 4)));
            assert_eq!(picked.len(), model.len().min(count * 4));
            assert!(picked.is_subset(model));
        }
    }
}

fn combine(cache: &mut TestCache, rng: &mut SmallRng, models: &[Members]) {
    let count = rng.random_range(1..5);
    let keys: Vec<_> = (0..count).map(|_| rng.random_range(0..KEYS.len())).collect();
    let names = keys.iter().map(usize::to_string).collect::<Vec<_>>().join(" ");
    let fold = |operation: fn(&Members, &Members) -> Members| {
        keys[1..].iter().fold(models[keys[0]].clone(), |all, &key| operation(&all, &models[key]))
    };
    let common = fold(|a, b| a & b);
    let limited = cache.integer(&format!("SINTERCARD {count} {names} LIMIT 20"));
    assert_eq!(limited as usize, common.len().min(20));
    for (command, expected) in
        [("SINTER", common), ("SUNION", fold(|a, b| a | b)), ("SDIFF", fold(|a, b| a - b))]
    {
        assert_eq!(distinct(cache.ask(&format!("{command} {names}"))), expected);
        assert_eq!(cache.integer(&format!("{command}STORE out {names}")) as usize, expected.len());
        assert_eq!(distinct(cache.ask("SMEMBERS out")), expected);
    }
}

fn scan(cache: &mut TestCache, key: usize) -> Members {
    let (mut cursor, mut members) = ("0".to_owned(), Members::new());
    loop {
        let mut reply = texts(cache.ask(&format!("SSCAN {key} {cursor} COUNT 50")));
        cursor = reply.remove(0);
        members.extend(reply);
        if cursor == "0" {
            return members;
        }
    }
}

#[test]
fn sets_behave_as_plain_sets() {
    let (mut cache, mut rng) = (TestCache::new(Resp::V3), SmallRng::seed_from_u64(1));
    let mut models = KEYS.map(|_| Members::new());
    for _ in 0..30 {
        for (key, model) in models.iter_mut().enumerate() {
            (0..6).for_each(|_| change(&mut cache, &mut rng, key, model));
            assert_eq!(scan(&mut cache, key), *model);
        }
        combine(&mut cache, &mut rng, &models);
        cache.validate();
    }
}

#[test]
fn random_picks_favour_no_member() {
    for (entries, count) in [(128, -30), (128, 5), (128, 20), (0, -30), (0, 5)] {
        let mut cache = TestCache::new(Resp::V2);
        cache.configure(|config| config.packing.set_entries = entries);
        (0..30).for_each(|member| cache.check(&format!("SADD s m{member}"), ":1\r\n"));
        let mut tally = BTreeMap::new();
        for _ in 0..6000 / i32::abs(count) {
            for member in texts(cache.ask(&format!("SRANDMEMBER s {count}"))) {
                *tally.entry(member).or_insert(0) += 1;
            }
        }
        assert_eq!(tally.len(), 30);
        assert!(tally.values().all(|times| (140..260).contains(times)), "{tally:?}");
    }
}
