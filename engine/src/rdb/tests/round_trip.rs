//! What is written reads back the same.

use rand::SeedableRng;

use super::*;
use crate::value::View;

const LOOSE: Packing = Packing {
    hash_entries: 20_000,
    hash_value_bytes: 20_000,
    list_size: -5,
    intset_entries: 20_000,
    set_entries: 20_000,
    set_value_bytes: 20_000,
    zset_entries: 200,
    zset_value_bytes: 20_000,
    stream_node_entries: 0,
    stream_node_bytes: 0,
    ..TIGHT
};

fn in_pieces(entry: EntryView, options: Options, piece_bytes: usize) -> Vec<Vec<u8>> {
    let (mut writer, mut pieces, mut whole) = (EntryWriter::default(), Vec::new(), false);
    while !whole {
        let mut piece = Vec::new();
        whole = writer.write(&mut piece, entry, options, piece_bytes);
        pieces.push(piece);
    }
    pieces
}

#[test]
fn values_of_every_type_and_size_come_back_under_any_limits() {
    let (rng, packings) = (&mut SmallRng::seed_from_u64(1), [Packing::default(), TIGHT, LOOSE]);
    for count in [1, 2, 3, 8, 16, 17, 24, 25, 128, 129, 256, 513] {
        for (kind, packing) in Kind::ALL.into_iter().flat_map(|it| packings.map(|p| (it, p))) {
            let value = random_value(rng, kind, count, &packing);
            // Valkey's layouts do not hold all of a stream.
            let version =
                if kind == Kind::Stream || rng.random() { Version::Redis } else { Version::Valkey };
            let options = Options { version, compression: rng.random(), now: NOW };
            let pieces =
                in_pieces(entry(&text(rng, 80), &value), options, rng.random_range(0..999));
            let file = file_of(version, |out| out.extend(pieces.concat()));
            let loaded = load(&file, *packings.choose(rng).expect("three"), NOW);
            assert_eq!(only(loaded), Contents::of(value.view()), "{kind:?} of {count}");
        }
    }
}

#[test]
fn a_small_value_is_packed_to_the_bytes_that_commands_make() {
    let (rng, packing) = (&mut SmallRng::seed_from_u64(2), Packing::default());
    let (mut decoder, mut compared) = (Decoder::new(packing), 0);
    for (kind, count) in Kind::ALL.into_iter().flat_map(|kind| (1..40).map(move |n| (kind, n))) {
        let (value, mut payload) = (random_value(rng, kind, count, &packing), Vec::new());
        write_payload(&mut payload, value.view(), true);
        let again = Payload::open(&payload).and_then(|it| it.decode(&mut decoder, NOW));
        let again = again.unwrap().expect("no field has expired");
        if let View::Packed(bytes) = value.view().body {
            assert!(
                matches!(again.view().body, View::Packed(it) if it == bytes),
                "{kind:?} {count}"
            );
            compared += 1;
        }
    }
    assert!(compared > 150);
}

#[test]
fn sets_too_long_to_pack_become_large_whatever_the_limits_allow() {
    for (count, first) in [(4095, i64::MIN), (4096, i64::MIN), (20_001, 0)] {
        let mut members: Vec<_> =
            (first..first + count).map(|it| it.to_string().into_bytes()).collect();
        let body: Vec<_> = members.iter().flat_map(|member| short(member)).collect();
        let head = [b"\x02\x01k\x80", &(count as u32).to_be_bytes()[..]].concat();
        let file = file_of(Version::Common, |out| out.extend([head, body].concat()));
        members.sort();
        assert_eq!(only(load(&file, LOOSE, NOW)), Contents::Set(members));
    }
}

#[test]
fn a_long_string_or_stream_is_written_in_pieces_of_about_the_size_asked_for() {
    let (rng, packing) = (&mut SmallRng::seed_from_u64(3), Packing::default());
    let string = Value::string(&vec![7; 3 << 20]).into_owned();
    for value in &[string, random_value(rng, Kind::Stream, 3000, &packing)] {
        let pieces = in_pieces(entry(b"k", value), OPTIONS, 1000);
        assert!(pieces.len() > 8 && pieces.iter().all(|piece| piece.len() < 24_000));
        let whole = file_of(OPTIONS.version, |out| write_entry(out, entry(b"k", value), OPTIONS));
        assert!(file_of(OPTIONS.version, |out| out.extend(pieces.concat())) == whole);
    }
}

#[test]
fn expired_fields_are_neither_written_nor_loaded_and_version_11_has_no_deadlines() {
    for packing in [Packing::default(), TIGHT] {
        let hash = Value::build::<Hash>(&packing, |hash| {
            for (name, deadline) in [(b"a", NOW - 1), (b"b", NOW), (b"c", NOW + 5)] {
                hash.insert(name, b"v", Some(deadline));
            }
        });
        let reload = |version, written, read| {
            let options = Options { version, now: written, ..OPTIONS };
            load(
                &file_of(version, |out| write_entry(out, entry(b"k", &hash), options)),
                packing,
                read,
            )
        };
        let field = |name: &[u8], deadline| (name.to_vec(), b"v".to_vec(), deadline);
        let timeless = Contents::Hash(vec![field(b"b", NEVER), field(b"c", NEVER)]);
        assert_eq!(only(reload(Version::Common, NOW, 0)), timeless);
        for version in [Version::Redis, Version::Valkey] {
            let timed = Contents::Hash(vec![field(b"b", NOW), field(b"c", NOW + 5)]);
            assert_eq!(only(reload(version, NOW, 0)), timed);
            assert_eq!(only(reload(version, 0, NOW)), timed);
            for loaded in [reload(version, NOW + 6, 0), reload(version, 0, NOW + 6)] {
                assert!(loaded.keys.is_empty() && loaded.error.is_none());
            }
        }
    }
}

#[test]
fn a_file_of_many_batches_keeps_its_databases_attributes_and_offsets() {
    let attributes = |n: u64| Attributes {
        deadline: n.is_multiple_of(2).then_some(NOW + n),
        idle_seconds: n.is_multiple_of(3).then_some(n * n * n),
        frequency: n.is_multiple_of(5).then_some(n as u8),
    };
    let text = |n: u64| vec![n as u8; if n == 1000 { 700_000 } else { 300 }];
    let (mut offsets, options) = (Vec::new(), Options { compression: false, ..OPTIONS });
    let file = file_of(options.version, |out| {
        write_aux(out, b"name", b"value");
        write_sizes(out, 3000, 1500);
        for n in 0..3000 {
            write_select(out, n as usize / 7);
            offsets.push(out.len() as u64);
            let (key, text) = (n.to_string(), text(n));
            let value = Value::string(&text);
            let entry = EntryView { attributes: attributes(n), ..entry(key.as_bytes(), &value) };
            write_entry(out, entry, options);
        }
    });
    let splitter = Splitter::new(&file[..], file.len() as u64).unwrap();
    let batches: Vec<_> = splitter.map(Result::unwrap).collect();
    assert!(batches.len() > 3 && batches[batches.len() - 1].offsets.end == file.len() as u64);
    assert_eq!(batches[0].aux, [(b"name".to_vec(), b"value".to_vec())]);
    assert_eq!(batches[0].sizes, [DatabaseSize { database: 0, keys: 3000, expiring: 1500 }]);
    let entries = || batches.iter().flat_map(Batch::entries);
    assert!(entries().map(|raw| raw.offset).eq(offsets));
    let mut decoder = Decoder::new(Packing::default());
    for (n, raw) in (0..).zip(entries()) {
        let entry = decoder.decode(raw, NOW).unwrap().expect("it has not expired");
        assert_eq!((raw.database, entry.key), (n / 7, n.to_string().as_bytes()));
        assert_eq!(entry.attributes, attributes(n));
        assert_eq!(Contents::of(entry.value.view()), Contents::String(text(n)));
    }
}

#[test]
fn compression_is_used_only_where_it_gains_and_loses_nothing() {
    let (rng, mut buffer) = (&mut SmallRng::seed_from_u64(4), Vec::new());
    for bytes_max in [40, 600, 9000].repeat(30).into_iter().chain([150_000; 3]) {
        let (text, mut data) =
            ([text(rng, bytes_max), text(rng, 99)].concat().repeat(2), Vec::new());
        assert!(lzf::compress(&text, usize::MAX, &mut data));
        assert_eq!(lzf::expand(&data, text.len(), &mut buffer).unwrap(), text);
    }
    let written = |text: &[u8], compression| {
        let mut payload = Vec::new();
        write_payload(&mut payload, Value::string(text).view(), compression);
        payload.len() - 13
    };
    let (noise, words): (Vec<u8>, _) =
        ((0..900).map(|_| rng.random()).collect(), b"ab ".repeat(300));
    assert_eq!((written(&noise, true), written(&words, false)), (900, 900));
    assert!(written(&words, true) < 30);
}

#[test]
fn the_checksum_has_the_published_check_value() {
    assert_eq!(Checksum::of(b"123456789"), 0xE9C6_D914_C4B8_D9CA);
}
