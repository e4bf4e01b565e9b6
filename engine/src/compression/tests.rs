use std::sync::Arc;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::format::CHUNK_BYTES;
use super::*;
use crate::testing::{Documents, noise};
use crate::value::{AnyView, Kind, View};

fn flat(bytes: &[u8]) -> Flat {
    let mut flat = Flat::default();
    assert!(flat.fill(AnyView { kind: Kind::String, body: View::Packed(bytes) }));
    flat
}

/// Compresses with the current dictionary, checks the way back, and gives the length.
fn round_trip(encoder: &mut Encoder, plain: &[u8], dictionary: Option<&Arc<Dictionary>>) -> usize {
    let bytes = encoder.compress(&flat(plain), dictionary);
    let compressed = Compressed { kind: Kind::String, bytes: &bytes, dictionary };
    assert_eq!(compressed.header().plain_len, plain.len());
    assert!(compressed.to_flat().bytes() == plain, "{} bytes", plain.len());
    bytes.len()
}

/// Compresses values as housekeeping would, and gives their ratio.
fn feed(library: &mut Library, documents: &mut Documents, count: usize) -> f64 {
    let (mut encoder, mut plain, mut compressed) = (Encoder::default(), 0, 0);
    for _ in 0..count {
        let value = documents.next(200);
        let len = encoder.compress(&flat(&value), library.current().as_ref()).len();
        library.observe(&value, len);
        library.conclude(true);
        (plain, compressed) = (plain + value.len(), compressed + len);
    }
    plain as f64 / compressed as f64
}

fn library() -> Library {
    let mut library = Library::default();
    library.memory = 8 << 20;
    library
}

#[test]
fn every_length_comes_back_with_and_without_a_dictionary() {
    let (mut library, mut documents, mut encoder) =
        (library(), Documents::new(1), Encoder::default());
    feed(&mut library, &mut documents, 1000);
    let dictionary = library.current().expect("one was trained");
    let around_chunks = (1..4).flat_map(|n| n * CHUNK_BYTES - 2..n * CHUNK_BYTES + 3);
    for len in (0..140).chain(around_chunks).chain([16_383, 16_384, 2 << 20]) {
        let half_and_half = [noise(len / 2), vec![0; len - len / 2]].concat();
        for plain in [documents.next(len), noise(len), half_and_half, vec![7; len]] {
            round_trip(&mut encoder, &plain, None);
            round_trip(&mut encoder, &plain, Some(&dictionary));
        }
    }
}

#[test]
fn a_small_value_shrinks_by_a_dictionary_that_follows_a_change_of_kind() {
    let mut library = library();
    for kind in [1, 2] {
        let mut documents = Documents::new(kind);
        let before = feed(&mut library, &mut documents, 300);
        feed(&mut library, &mut documents, 1500);
        let after = feed(&mut library, &mut documents, 300);
        assert!(before < 2.0 && after > 5.0, "{before} and then {after}");
    }
}

#[test]
fn a_kind_that_comes_back_gets_its_old_dictionary_if_values_still_hold_that() {
    let mut library = library();
    let mut current_after = |kind| {
        feed(&mut library, &mut Documents::new(kind), 2000);
        library.current().unwrap()
    };
    let [first, second, third] = [1, 2, 1].map(&mut current_after);
    assert!(!Arc::ptr_eq(&first, &second) && Arc::ptr_eq(&first, &third));
    drop(second);
    assert_eq!(library.dictionaries().count(), 1);
}

#[test]
fn random_bytes_are_told_from_text_and_from_base64() {
    const BASE64: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let (mut rng, mut documents) = (SmallRng::seed_from_u64(1), Documents::new(1));
    for len in (100..400).chain([5000, 100_000]) {
        let random: Vec<u8> = (0..len).map(|_| rng.random()).collect();
        let base64: Vec<u8> = random.iter().map(|&byte| BASE64[usize::from(byte % 64)]).collect();
        assert!(looks_random(&random), "{len}");
        assert!(!looks_random(&base64) && !looks_random(&documents.next(len)), "{len}");
    }
}
