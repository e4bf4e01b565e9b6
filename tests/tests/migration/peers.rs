//! Trades with running servers, in their small and their large encodings.

use std::process::Command;

use ebbcache_tests::generate::items;
use ebbcache_tests::{bytes, install_tool, sorted_texts};

use super::*;

const STREAMS: &[&str] = &["keys.txt", "streams.txt", "groups.txt"];
const PEERS: [Product; 2] = [Product::Redis, Product::Valkey];
#[rustfmt::skip]
const SETTINGS: [&[&str]; 3] = [
    &[],
    &[
        "--hash-max-listpack-entries", "0", "--set-max-listpack-entries", "0",
        "--set-max-intset-entries", "0", "--zset-max-listpack-entries", "0",
        "--list-max-listpack-size", "1", "--rdbcompression", "no", "--rdbchecksum", "no",
        "--maxmemory-policy", "allkeys-lru",
    ],
    &[
        "--hash-max-listpack-entries", "9999", "--hash-max-listpack-value", "9999",
        "--set-max-listpack-entries", "9999", "--set-max-intset-entries", "9999",
        "--zset-max-listpack-entries", "9999", "--list-max-listpack-size", "-5",
        "--maxmemory-policy", "allkeys-lfu",
    ],
];

fn saved(server: &Server) -> Vec<u8> {
    server.client().check("SAVE", OK);
    fs::read(server.dir().join("dump.rdb")).unwrap()
}

fn assert_passes_check(peer: Product, file: &[u8]) {
    let folder = folder_with(file);
    let program = peer.binary().with_file_name(format!("{peer}-check-rdb"));
    let output = Command::new(program).arg(folder.path().join("dump.rdb")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}

/// The contents of a new server to which each key was copied with `DUMP` and `RESTORE`.
fn copied(source: &Server, product: Product) -> Contents {
    let target = Launch::new(product).start();
    let (mut from, mut to) = (source.client(), target.client());
    for database in DATABASES {
        [&mut from, &mut to].into_iter().for_each(|client| client.check(["SELECT", database], OK));
        for key in sorted_texts(from.call("KEYS *")) {
            let deadline = from.integer([b"PEXPIRETIME", &key[..]]).max(0).to_string();
            let payload = bytes(from.call([b"DUMP", &key[..]]));
            to.check([b"RESTORE", &key[..], deadline.as_bytes(), &payload, b"ABSTTL"], OK);
        }
    }
    contents(&target)
}

#[test]
fn files_and_payloads_of_the_peers_load_here() {
    for (peer, settings) in PEERS.into_iter().flat_map(|peer| SETTINGS.map(|it| (peer, it))) {
        let source = filled(peer, settings, KEYS_AND_FIELD_DEADLINES);
        let (expected, what) = (contents(&source), format!("{peer} with {settings:?}"));
        assert_same(&loaded(Product::Ebbcache, &[], &saved(&source)), &expected, &what);
        assert_same(&copied(&source, Product::Ebbcache), &expected, &what);
    }
}

#[test]
fn files_and_payloads_from_here_load_in_the_peers() {
    for settings in SETTINGS {
        for (scripts, header, peers) in [
            (KEYS, b"REDIS0009", &PEERS[..]),
            (KEYS_AND_FIELD_DEADLINES, b"REDIS0012", &[Product::Redis]),
        ] {
            let source = filled(Product::Ebbcache, settings, scripts);
            let (expected, file) = (contents(&source), saved(&source));
            assert!(file.starts_with(header));
            for &peer in peers {
                let what = format!("{peer} from {settings:?}");
                assert_passes_check(peer, &file);
                assert_same(&loaded(peer, &[], &file), &expected, &what);
                assert_same(&copied(&source, peer), &expected, &what);
            }
        }
    }
}

/// It lacks commands that `contents` uses, so what it has loaded is read from its own file.
#[test]
fn files_and_payloads_from_here_load_in_redis_6_2() {
    let source = filled(Product::Ebbcache, &[], KEYS);
    let folder = folder_with(&saved(&source));
    let program = install_tool("old-redis").join("bin/redis-server");
    let old = launch_in(&folder, Product::Redis, &[]).program(program).start();
    let (mut from, mut to) = (source.client(), old.client());
    wait_until("the load ends", || to.info_number("loading") == 0);
    assert_eq!(to.info_field("redis_version").as_deref(), Some("6.2.6"));
    to.check("SAVE", OK);
    let again = fs::read(folder.path().join("dump.rdb")).unwrap();
    assert_same(&loaded(Product::Ebbcache, &[], &again), &contents(&source), "Redis 6.2");
    for key in sorted_texts(from.call("KEYS *")) {
        let payload = bytes(from.call([b"DUMP", &key[..]]));
        to.check([b"RESTORE", &key[..], b"0", &payload, b"REPLACE"], OK);
    }
}

#[test]
fn the_export_for_valkey_keeps_the_deadlines_of_fields() {
    let source =
        filled(Product::Ebbcache, &["--rdb-field-ttls", "valkey"], KEYS_AND_FIELD_DEADLINES);
    let file = saved(&source);
    assert_passes_check(Product::Valkey, &file);
    assert_same(&loaded(Product::Valkey, &[], &file), &contents(&source), "Valkey");
}

fn assert_streams_travel(source: &Server, target: Product, header: Option<&str>) {
    let (expected, file) = (contents(source), saved(source));
    let what = format!("{} to {target}", source.product());
    if let Some(header) = header {
        assert!(file.starts_with(header.as_bytes()), "{what}");
        assert_passes_check(target, &file);
    }
    assert_same(&loaded(target, &[], &file), &expected, &what);
    assert_same(&copied(source, target), &expected, &what);
}

#[test]
fn streams_travel_both_ways_with_their_groups() {
    for peer in PEERS {
        assert_streams_travel(&filled(peer, &[], STREAMS), Product::Ebbcache, None);
        assert_streams_travel(&filled(Product::Ebbcache, &[], STREAMS), peer, Some("REDIS0011"));
    }
}

#[test]
fn producers_and_released_entries_travel_to_redis_and_become_plain_for_valkey() {
    let [theirs, ours] = [Product::Redis, Product::Ebbcache].map(|it| filled(it, &[], STREAMS));
    for (change, header) in [
        ("XADD stream IDMP producer once * a b", "REDIS0013"),
        ("XNACK jobs workers FATAL IDS 2 70-0 1-1", "REDIS0014"),
    ] {
        [&theirs, &ours].iter().for_each(|server| _ = server.client().call(change));
        assert_streams_travel(&theirs, Product::Ebbcache, None);
        assert_streams_travel(&ours, Product::Redis, Some(header));
    }
    ours.client().check("CONFIG SET rdb-field-ttls valkey", OK);
    let folder = folder_with(&saved(&ours));
    let valkey = launch_in(&folder, Product::Valkey, &[]).start();
    wait_until("the load ends", || valkey.client().info_number("loading") == 0);
    assert_eq!(items(&valkey.client().call("XPENDING jobs workers - + 9 released")).len(), 2);
}

#[test]
fn all_that_redis_has_and_ebbcache_lacks_can_be_stepped_over() {
    let source = filled(Product::Redis, &[], KEYS);
    let (expected, mut client) = (contents(&source), source.client());
    let replies = client.pipeline([
        "ARSET array 5 text 12 1.5 \"a longer text\"",
        "ARINSERT ring a b",
        "VADD vectors VALUES 2 0.5 1 member",
    ]);
    assert!(!replies.iter().any(|reply| matches!(reply, Frame::Error(_))), "{replies:?}");
    let found = loaded(Product::Ebbcache, &["--rdb-load-partial", "yes"], &saved(&source));
    assert_same(&found, &expected, "the rest");
}
