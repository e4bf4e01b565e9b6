//! Layouts that only other servers write, spelled out. The black-box tests load their real files.

use super::*;

fn texts(texts: &[&str]) -> Vec<Vec<u8>> {
    texts.iter().map(|text| text.as_bytes().to_vec()).collect()
}

#[test]
fn a_ziplist_has_integers_of_every_width() {
    let entries: [&[u8]; 7] = [
        b"\x00\xF1",
        b"\x02\xFE\x80",
        b"\x03\xC0\x00\x80",
        b"\x04\xF0\xFF\xFF\x7F",
        b"\xFE\x05\x00\x00\x00\xD0\x00\x00\x00\x80",
        b"\x0A\xE0\xFF\xFF\xFF\xFF\xFF\xFF\xFF\x7F",
        b"\x0A\x40\x02ab",
    ];
    let ziplist = short(&[b"\x32\0\0\0\x2C\0\0\0\x07\0", &entries.concat()[..], b"\xFF"].concat());
    let expected = ["0", "-128", "-32768", "8388607", "-2147483648", "9223372036854775807", "ab"];
    assert_eq!(
        only(load_body(Version::Common, &[b"\x0A\x01k", &ziplist])),
        Contents::List(texts(&expected))
    );
}

#[test]
fn a_quicklist_may_have_nodes_of_one_element_and_empty_ones() {
    let many = listpack(&[b"\x7F", b"\xD0\x00", b"\xF1\xFF\x7F", b"\x8212"]);
    let body: [&[u8]; 4] = [b"\x12\x01k\x03\x01\x03one\x02", &listpack(&[]), b"\x02", &many];
    let expected = texts(&["one", "127", "-4096", "32767", "12"]);
    assert_eq!(only(load_body(Version::Common, &body)), Contents::List(expected));
}

#[test]
fn a_listpack_entry_that_just_fills_its_backward_length_reads_in_both_spellings() {
    let text = vec![b'x'; 16_383 - 5];
    for backwards in [&b"\x7F\xFF"[..], b"\x00\xFF\xFF"] {
        let entries = [b"\xF0\xFA\x3F\0\0", &text[..], backwards, b"\x01\x01\xFF"].concat();
        let len = entries.len() as u32 + 6;
        let head = [&b"\x14\x01k\x80"[..], &len.to_be_bytes(), &len.to_le_bytes(), b"\xFF\xFF"];
        let loaded = load_body(Version::Common, &[&head.concat(), &entries]);
        assert_eq!(only(loaded), Contents::Set(vec![b"1".to_vec(), text.clone()]));
    }
}

#[test]
fn scores_may_be_text() {
    let body = b"\x03\x01k\x03\x01a\xFE\x01b\x031.5\x01c\xFF";
    let expected = [(f64::NEG_INFINITY, b"c"), (1.5, b"b"), (f64::INFINITY, b"a")];
    let expected = expected.map(|(score, member)| (score, member.to_vec())).into();
    assert_eq!(only(load_body(Version::Common, &[body])), Contents::SortedSet(expected));
}

#[test]
fn every_layout_of_field_deadlines_gives_the_same_hash() {
    let (due, none) = ((NOW + 9).to_le_bytes(), [0xFF; 8]);
    let rows =
        listpack(&[b"\x81a", b"\x01", &[b"\xF4", &due[..]].concat(), b"\x81b", b"\x02", b"\0"]);
    let (a, b): (&[u8], &[u8]) = (b"\x01a\xC0\x01", b"\x01b\x012");
    let bodies: [(_, &[&[u8]]); 5] = [
        (Version::Redis, &[b"\x16\x01k\x02\x81", &(NOW + 9).to_be_bytes(), a, b"\0", b]),
        (Version::Redis, &[b"\x17\x01k", &rows]),
        (Version::Redis, &[b"\x18\x01k", &NOW.to_le_bytes(), b"\x02\x0A", a, b"\0", b]),
        (Version::Redis, &[b"\x19\x01k", &due, &rows]),
        (Version::Valkey, &[b"\x16\x01k\x02", a, &due, b, &none]),
    ];
    let fields = vec![(b"a".into(), b"1".into(), NOW + 9), (b"b".into(), b"2".into(), NEVER)];
    for (version, body) in bodies {
        assert_eq!(only(load_body(version, body)), Contents::Hash(fields.clone()));
    }
}

fn hash(fields: &[(&str, &str)]) -> Contents {
    Contents::Hash(fields.iter().map(|&(name, value)| (name.into(), value.into(), NEVER)).collect())
}

#[test]
fn a_zipmap_may_have_spare_bytes_long_lengths_and_no_count() {
    for count in [2, 254] {
        let zipmap = short(&[&[count], &b"\x01a\x01\x027__\xFE\x01\0\0\0b\0\0\xFF"[..]].concat());
        let loaded = load_body(Version::Common, &[b"\x09\x01k", &zipmap]);
        assert_eq!(only(loaded), hash(&[("a", "7"), ("b", "")]));
    }
}

#[test]
fn every_layout_of_a_template_gives_the_same_hash() {
    let (names, values): (&[u8], &[u8]) = (b"\x02\xC0\x07\x04name", b"\xC0\x01\x03Ada");
    let packed_names = listpack(&[b"\x07", b"\x84name"]);
    let packed_values = listpack(&[b"\x03", b"\x01", b"\x83Ada"]);
    let bodies: [&[&[u8]]; 6] = [
        &[b"\x1D\x01k\0", &packed_names, &packed_values],
        &[b"\x1D\x01k\x01", names, &packed_values],
        &[b"\x1F\x01k\0", &packed_names, values],
        &[b"\x1F\x01k\x01", names, values],
        &[b"\xF2\0\x01\x01x\xF2\x03", names, b"\x1E\x01k", &packed_values],
        &[b"\xF2\x03", names, b"\x20\x01k\x03", values],
    ];
    for body in bodies {
        let file = [b"REDIS0015", &body.concat()[..], b"\xFF", &[0; 8]].concat();
        assert_eq!(
            only(load(&file, Packing::default(), NOW)),
            hash(&[("7", "1"), ("name", "Ada")])
        );
    }
}

#[test]
fn slot_records_empty_collections_and_expired_keys_are_passed_over() {
    let body: [&[u8]; 5] = [
        b"\xF4\x40\x80\x01\x00\xF3\x03job\x02\x00\x05\x09\x0A",
        b"\x02\x05empty\x00",
        b"\xFD\x01\0\0\0\x00\x04gone\x01v",
        b"\xFD\x00\x28\x6B\xEE",
        b"\x00\xC1\x39\x30\xC2\xFF\xFF\xFF\xFF",
    ];
    let loaded = load_body(Version::Valkey, &body);
    assert_eq!(loaded.keys[0].key, b"12345");
    assert_eq!(loaded.keys[0].attributes.deadline, Some(4_000_000_000_000));
    assert_eq!(only(loaded), Contents::String(b"-1".into()));
}

#[test]
fn a_zero_checksum_is_not_checked_and_early_versions_have_none() {
    for file in [&b"REDIS0009\0\x01k\x01v\xFF\0\0\0\0\0\0\0\0"[..], b"REDIS0004\0\x01k\x01v\xFF"] {
        assert_eq!(only(load(file, Packing::default(), NOW)), Contents::String(b"v".into()));
    }
}

#[test]
fn what_ebbcache_lacks_is_stepped_over_and_named() {
    let module = b"\x81moduleid\x02\x02\x01\x05\x03abcd\x04abcdefgh\x05\x02ab\x00";
    let body: [&[u8]; 7] = [
        b"\xF5\x04code\xF7",
        module,
        b"\x07\x01m",
        module,
        b"\x1C\x01a\x02\x01\x01\x00\x03\x01x\x01\x01abcdefgh",
        b"\xF3\x01spec\x02\x07\x00\x00\x01t\x01v",
        b"\x00\x01k\x01v",
    ];
    let loaded = load_body(Version::Redis, &body);
    let expected = [
        "at offset 48, key \"m\": it has the module type bW9kdWxla",
        "at offset 83, key \"a\": it is an array",
        "at offset 103, key \"t\": it is a key with a module's metadata",
    ];
    let messages: Vec<_> = loaded.unsupported.iter().map(Error::to_string).collect();
    assert_eq!(messages, expected.map(|start| format!("{start}, which ebbcache lacks")));
    assert_eq!(only(loaded), Contents::String(b"v".into()));
}
