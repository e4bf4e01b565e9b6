//! A bad file is refused with its cause, or gives sound values.

use rand::SeedableRng;

use super::*;

const TWICE: &str = "a member or field occurs twice";

#[test]
fn what_would_break_a_value_is_refused_with_the_offset_the_key_and_the_cause() {
    let nan = f64::NAN.to_le_bytes();
    let cases: [(u8, &[u8], &str); _] = [
        (2, b"\x02\x01a\x01a", TWICE),
        (2, b"\x02\x017\xC0\x07", TWICE),
        (2, b"\x04\x01a\x017\x01b\xC0\x07", TWICE),
        (4, b"\x03\x01a\x01v\x01b\x01v\x01a\x01w", TWICE),
        (3, b"\x03\x01a\x011\x01b\x012\x01a\x013", TWICE),
        (5, &[b"\x01\x01a", &nan[..]].concat(), "a score is not a number"),
        (17, &listpack(&[b"\x81a", b"\x83nan"]), "a score is not a number"),
        (11, &short(b"\x02\0\0\0\x02\0\0\0\x02\0\x01\0"), "an intset is malformed"),
        (11, &short(b"\x02\0\0\0\xFF\xFF\xFF\xFF\x01\0"), "an intset is malformed"),
        (9, &short(b"\x01\x01a\x01\x09v\xFF"), "a zipmap is malformed"),
        (9, &short(b"\x02\x01a\x01\0v\x01a\x01\0w\xFF"), TWICE),
        (30, &listpack(&[b"\x05", b"\x01"]), "a hash's template is missing"),
        (32, b"\x05\x01v", "a hash's template is missing"),
        (
            29,
            &[b"\x01\x01\x01a", &listpack(&[b"\0", b"\x01", b"\x02"])[..]].concat(),
            "a hash does not fit its template",
        ),
        (31, b"\x01\x02\x01a\x01a\x01v\x01w", TWICE),
        (16, &listpack(&[b"\x81a"]), "a listpack is malformed"),
        (20, &short(b"\x09\0\0\0\x00\0\x01\x01\xFF"), "a listpack is malformed"),
        (23, &listpack(&[b"\x01", b"\x01", b"\x81x"]), "a field's deadline is not a time"),
        (18, b"\x01\x03\x00", "a list has an unknown kind of node"),
        (0, b"\xC3\x02\x03\x20\x00", "a compressed string is malformed"),
        (0, b"\xC3\x02\x80\x70\0\0\0\x00a", "a compressed string is malformed"),
    ];
    for (code, value, cause) in cases {
        let file =
            file_of(Version::Redis, |out| out.extend([&[code], &b"\x02k\n"[..], value].concat()));
        for packing in [Packing::default(), TIGHT] {
            let expected = format!("at offset 9, key \"k\\n\": the data is corrupt: {cause}");
            assert_eq!(message(load(&file, packing, NOW)), expected, "{value:?}");
        }
    }
}

#[test]
fn claimed_lengths_and_counts_are_not_believed() {
    let huge = b"\x81\x7F\xFF\xFF\xFF\xFF\xFF\xFF\xFF";
    for code in [0, 1, 2, 3, 4, 5, 11, 14, 15, 16, 18, 22] {
        let file = [b"REDIS0012", &[code, 1, b'k'][..], huge, b"\x01"].concat();
        let loaded = load(&file, Packing::default(), NOW);
        assert_eq!(message(loaded), "at offset 9, key \"k\": the data ends too soon");
    }
    let bomb = load_body(Version::Common, &[b"\0\x01k\xC3\x02", huge, b"\0a"]);
    assert_eq!(message(bomb), "at offset 9, key \"k\": the value is too large");
    let mut buffer = Vec::new();
    assert!(lzf::expand(b"\0a\xE0\xFF\0", 1 << 30, &mut buffer).is_err());
    assert_eq!(buffer.capacity(), 0);
}

#[test]
fn a_file_that_is_foreign_newer_or_altered_says_so() {
    let refusal = |file: &[u8]| message(load(file, Packing::default(), NOW));
    assert_eq!(refusal(b"*3\r\n$3\r\nSET\r\n"), "at offset 0: it is not an RDB file");
    assert_eq!(refusal(b"REDIS0016\xFF"), "at offset 0: RDB version 16 is not supported");
    assert_eq!(refusal(b"VALKEY081\xFF"), "at offset 0: RDB version 81 is not supported");
    assert_eq!(refusal(b"REDIS0011\x63\x01k"), "at offset 9, key \"k\": type 99 is unknown");
    let mut file = file_of(Version::Common, |out| out.extend(b"\0\x01k\x01v"));
    file[13] = b'w';
    assert_eq!(refusal(&file), "at offset 14: the checksum is wrong");
}

#[test]
fn a_file_cut_anywhere_gives_the_keys_before_the_cut_and_then_an_error() {
    let (rng, mut ends) = (&mut SmallRng::seed_from_u64(5), Vec::new());
    let file = file_of(Version::Redis, |out| {
        for kind in Kind::ALL {
            write_entry(out, entry(b"k", &random_value(rng, kind, 1, &TIGHT)), OPTIONS);
            ends.push(out.len());
        }
    });
    for cut in 0..file.len() {
        let loaded = load(&file[..cut], TIGHT, NOW);
        assert_eq!(loaded.keys.len(), ends.iter().filter(|&&end| end <= cut).count());
        assert!(message(loaded).ends_with("the data ends too soon"));
    }
}

#[test]
fn mutated_entries_are_refused_or_give_sound_values() {
    let rng = &mut SmallRng::seed_from_u64(6);
    let rows = listpack(&[b"\x81a", b"\x01", b"\0", b"\xC1\x00", b"\x831.5", b"\0"]);
    let ziplist = short(b"\x17\0\0\0\x12\0\0\0\x04\0\0\x01a\x03\xF2\x02\xFE\x09\x03\xC0\0\x01\xFF");
    let intset = short(b"\x02\0\0\0\x04\0\0\0\x01\0\x02\0\x03\0\x04\0");
    let compact = [(16, &rows), (17, &rows), (20, &rows), (23, &rows), (11, &intset)];
    let compact = compact.into_iter().chain([10, 12, 13].map(|code| (code, &ziplist)));
    let mut samples: Vec<_> =
        compact.map(|(code, it)| [&[code, 1, b'k'], &it[..]].concat()).collect();
    samples.push([b"\x09\x01k", &short(b"\x02\x01a\x01\x01v_\x01b\x01\0w\xFF")[..]].concat());
    samples.push(
        [b"\xF2\0\x02\x01a\x01b\x1E\x01k", &listpack(&[b"\0", b"\x01", b"\x02"])[..]].concat(),
    );
    samples.push([b"\x1F\x01k\0", &listpack(&[b"\x81a", b"\x01"])[..], b"\x01v\x01w"].concat());
    for kind in Kind::ALL.repeat(4) {
        let mut sample = Vec::new();
        write_entry(&mut sample, entry(b"k", &random_value(rng, kind, 4, &TIGHT)), OPTIONS);
        samples.push(sample);
    }
    let (mut accepted, mut refused) = (0, 0);
    for _ in 0..4000 {
        let mut body = samples.choose(rng).expect("some samples").clone();
        for _ in 0..rng.random_range(1..3) {
            let [at, other] = [(); 2].map(|()| rng.random_range(0..body.len()));
            match rng.random_range(0..4) {
                0 => body[at] = rng.random(),
                1 => body[at] ^= 1 << rng.random_range(0..8),
                2 => body[at] = body[other],
                _ => body.insert(at, body[other]),
            }
        }
        let packing = if rng.random() { TIGHT } else { Packing::default() };
        let loaded = load(&file_of(Version::Redis, |out| out.extend(body)), packing, NOW);
        *if loaded.error.is_none() { &mut accepted } else { &mut refused } += 1;
    }
    assert!(accepted > 500 && refused > 500, "{accepted} and {refused}");
}
