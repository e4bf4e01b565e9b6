//! The stream's structures against plain models, with copies that must not notice changes.

use std::collections::{BTreeMap, BTreeSet};

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::memory::Mover;
use crate::value::{AnyView, Body};

type Model = BTreeMap<Id, Vec<Vec<u8>>>;

fn texts(entry: Entry) -> (Id, Vec<Vec<u8>>) {
    let fields =
        entry.fields().flat_map(|(name, value)| [name, value].map(|it| it.text().to_vec()));
    (entry.id, fields.collect())
}

#[test]
fn sorted_items_are_those_of_a_set_through_changes_at_any_place() {
    let (mut sorted, mut model) = (Sorted::<Id>::default(), BTreeSet::new());
    let (mut rng, mut copy) = (SmallRng::seed_from_u64(1), (sorted.clone(), model.clone()));
    for step in 0..3000 {
        let id = Id::from(rng.random_range(0..80));
        match rng.random_range(0..100) {
            0..3 => copy = (sorted.clone(), model.clone()),
            3 => {
                let count = rng.random_range(0..=model.len());
                sorted.remove_first(count).validate();
                (0..count).for_each(|_| _ = model.pop_first());
            }
            roll if roll < [30, 90][step / 300 % 2] => {
                assert_eq!(sorted.remove(&id), model.take(&id))
            }
            _ => assert_eq!(sorted.insert(id).is_none(), model.insert(id)),
        }
        sorted.validate();
        assert!(sorted.starting_at(&id).eq(model.range(id..)) && copy.0.iter().eq(&copy.1));
        assert!(sorted.back_from(&id).filter(|it| **it < id).eq(model.range(..id).rev()));
    }
}

#[test]
fn a_log_has_the_entries_of_a_map_whatever_is_added_and_deleted() {
    let packing = Packing { stream_node_entries: 5, stream_node_bytes: 400, ..Packing::default() };
    let long = "x".repeat(300);
    let words = ["a", "a", "a", "b", "", "7", "-70000", "007", &long].map(str::as_bytes);
    let (mut stream, mut model) = (Stream::new(&packing), Model::new());
    let (mut rng, mut copy) = (SmallRng::seed_from_u64(2), (stream.clone(), model.clone()));
    for _ in 0..1500 {
        let near = model.keys().nth(rng.random_range(0..=model.len())).copied().unwrap_or_default();
        match rng.random_range(0..40) {
            0 => copy = (stream.clone(), model.clone()),
            1 => {
                let (threshold, references) = (Threshold::Id(near), References::Keep);
                stream.trim(&Trim {
                    threshold,
                    is_approximate: false,
                    limit: usize::MAX,
                    references,
                });
                model = model.split_off(&near);
            }
            2..5 => stream.log.set_last_id(model.keys().last().copied().unwrap_or_default()),
            5..15 => assert_eq!(stream.log.delete(near), model.remove(&near).is_some()),
            _ => {
                let Id { ms, sequence } = stream.log.last_id();
                let id = match *[0, 0, 1, 62, 63, 1 << 40].choose(&mut rng).unwrap() {
                    0 => Id { ms, sequence: sequence + rng.random_range(1..3) },
                    step => Id { ms: ms + step, sequence: rng.random_range(0..2) << 50 },
                };
                let len = 2 * rng.random_range(1..3);
                let fields: Vec<_> = (0..len).map(|_| *words.choose(&mut rng).unwrap()).collect();
                stream.log.append(id, &fields, &packing);
                model.insert(id, fields.into_iter().map(Vec::from).collect());
            }
        }
        stream.validate();
        let owned = |(id, fields): (&Id, &Vec<Vec<u8>>)| (*id, fields.clone());
        assert!(stream.log.starting_at(near).map(texts).eq(model.range(near..).map(owned)));
        assert!(stream.log.back_from(near).map(texts).eq(model.range(..=near).rev().map(owned)));
        assert!(copy.0.log.starting_at(Id::ZERO).map(texts).eq(copy.1.iter().map(owned)));
    }
}

#[test]
fn a_copy_shares_nearly_everything_until_the_original_lets_go_of_it() {
    let packing = Packing::default();
    let mut stream = Stream::new(&packing);
    (1..20_000).for_each(|ms| stream.log.append(Id { ms, sequence: 0 }, &[b"a", b"b"], &packing));
    let copy = stream.clone();
    assert!(copy.unshared_bytes() < copy.heap_bytes() / 10);
    let (threshold, references) = (Threshold::Length(0), References::Keep);
    stream.trim(&Trim { threshold, is_approximate: false, limit: usize::MAX, references });
    assert_eq!(copy.unshared_bytes(), copy.heap_bytes());
}

#[test]
fn a_copy_for_another_key_leaves_both_free_to_move() {
    let packing = Packing::default();
    let mut stream = Stream::new(&packing);
    (1..2000).for_each(|ms| stream.log.append(Id { ms, sequence: 0 }, &[b"a", b"b"], &packing));
    let copy = AnyView { kind: Kind::Stream, body: View::Large(&stream) }.to_value();
    let Body::Large(mut copy) = copy.body else { panic!("a stream is never packed") };
    let bytes = Some(stream.heap_bytes());
    assert_eq!((Mover::move_whole(&mut stream), Mover::move_whole(&mut *copy)), (bytes, bytes));
}
