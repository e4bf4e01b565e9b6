//! The arena against a plain map of what each handle should hold.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::page::PAGE_BYTES_MAX;
use super::{Arena, FREE_MARK, Handle};

/// A record here is a zero, its length in three bytes, and a filler. Some fillers look like holes.
fn record(len: usize, filler: u8) -> Vec<u8> {
    let mut bytes = vec![filler; len];
    bytes[..4].copy_from_slice(&(len as u32).to_be_bytes());
    bytes
}

fn len_of(bytes: &[u8]) -> usize {
    u32::from_be_bytes(*bytes.first_chunk().unwrap()) as usize
}

#[derive(Default)]
struct Checked {
    arena: Arena,
    records: Vec<(Handle, Vec<u8>)>,
}

impl Checked {
    fn write(&mut self, handle: Handle, bytes: Vec<u8>) {
        self.arena.bytes_mut(handle)[..bytes.len()].copy_from_slice(&bytes);
        self.records.push((handle, bytes));
    }

    fn add(&mut self, bytes: Vec<u8>) {
        let handle = self.arena.allocate(bytes.len());
        self.write(handle, bytes);
    }

    fn free(&mut self, index: usize) {
        let (handle, bytes) = self.records.swap_remove(index);
        assert!(self.arena.bytes(handle).starts_with(&bytes));
        self.arena.free(handle, bytes.len());
    }

    fn resize(&mut self, index: usize, bytes: Vec<u8>) -> bool {
        let (handle, old) = &self.records[index];
        let resized = self.arena.resize(*handle, old.len(), bytes.len());
        if resized {
            let (handle, _) = self.records.swap_remove(index);
            self.write(handle, bytes);
        }
        resized
    }

    fn compact(&mut self) {
        let mut moves = std::collections::HashMap::new();
        self.arena.compact(len_of, |arena, old, new| {
            assert!(arena.bytes(new).starts_with(&arena.bytes(old)[..len_of(arena.bytes(old))]));
            moves.insert(old, new);
        });
        for (handle, _) in &mut self.records {
            *handle = moves.remove(handle).unwrap_or(*handle);
        }
        assert!(moves.is_empty());
    }

    fn validate(&self) {
        assert_eq!(self.arena.validate(len_of).len(), self.records.len());
        assert!(self.records.iter().all(|(at, bytes)| self.arena.bytes(*at).starts_with(bytes)));
        let live = self.records.iter().map(|(_, bytes)| Arena::padded(bytes.len()));
        assert_eq!(self.arena.live_bytes(), live.sum());
    }
}

fn random_record(rng: &mut SmallRng, len_max: usize) -> Vec<u8> {
    let len = match rng.random_range(0..100) {
        0 if len_max > PAGE_BYTES_MAX => rng.random_range(PAGE_BYTES_MAX - 8..PAGE_BYTES_MAX + 8),
        0..10 => rng.random_range(4..=len_max),
        _ => rng.random_range(4..=len_max.min(80)),
    };
    record(len, if rng.random() { FREE_MARK } else { rng.random() })
}

#[test]
fn records_keep_their_bytes_through_frees_resizes_and_compaction() {
    for (seed, len_max) in [16, 100, 700, 5000, 70_000, 600_000].into_iter().enumerate() {
        let (mut rng, mut checked) = (SmallRng::seed_from_u64(seed as u64), Checked::default());
        let mut resized = 0;
        for step in 0..9000 {
            let (bytes, count) = (random_record(&mut rng, len_max), checked.records.len());
            let adds = if step / 1500 % 2 == 0 { 55 } else { 15 };
            match rng.random_range(0..100) {
                roll if roll < adds || count == 0 => checked.add(bytes),
                ..75 => checked.free(rng.random_range(0..count)),
                75 => checked.compact(),
                _ => resized += usize::from(checked.resize(rng.random_range(0..count), bytes)),
            }
            if step % 150 == 0 {
                checked.validate();
            }
        }
        assert!(resized > 500);
        (0..checked.records.len()).rev().for_each(|index| checked.free(index));
        assert_eq!(checked.arena.heap_bytes(), 0);
    }
}

#[test]
fn a_freed_record_makes_room_for_the_next() {
    let mut checked = Checked::default();
    (0..1000).for_each(|_| checked.add(record(40, 1)));
    let full = checked.arena.heap_bytes();
    (0..1000).step_by(2).rev().for_each(|index| checked.free(index));
    assert!(checked.arena.hole_bytes() > 450 * 40);
    (0..500).for_each(|_| checked.add(record(40, 2)));
    assert!(checked.arena.heap_bytes() <= full + full / 20);
    assert_eq!(checked.arena.hole_bytes(), 0);
    checked.validate();
}

#[test]
fn compaction_ends_with_little_more_than_the_live_bytes() {
    let (mut rng, mut checked) = (SmallRng::seed_from_u64(1), Checked::default());
    (0..20_000).for_each(|_| checked.add(random_record(&mut rng, 2000)));
    (4000..20_000).rev().for_each(|count| checked.free(rng.random_range(0..=count)));
    assert!(checked.arena.heap_bytes() > 4 * checked.arena.live_bytes());
    while checked.arena.hole_bytes() > checked.arena.live_bytes() / 16 {
        let holes = checked.arena.hole_bytes();
        checked.compact();
        assert!(checked.arena.hole_bytes() < holes);
    }
    assert!(checked.arena.heap_bytes() < checked.arena.live_bytes() * 5 / 4);
    checked.validate();
}
