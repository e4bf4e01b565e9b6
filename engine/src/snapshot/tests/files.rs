//! The version that a file is saved with, and the memory that loading one may take.

use std::io::Write;

use super::*;
use crate::slots::{Holdings, slot_of};

#[test]
fn the_number_of_keys_that_a_file_announces_costs_no_memory_if_it_is_false() {
    const KEYS: usize = 12_000;
    let used_after = |announced| {
        let bytes = crate::rdb::testing::file_of(crate::rdb::Version::Common, |out| {
            crate::rdb::write_sizes(out, announced, 0);
            (0..KEYS).for_each(|n| out.extend(format!("\0\x06k{n:05}\x01v").bytes()));
        });
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&bytes).unwrap();
        let mut cache = loaded(file, START_MS);
        assert_eq!(cache.integer("DBSIZE"), KEYS as i64);
        cache.engine.keyspace.used_memory()
    };
    let unannounced = used_after(0);
    for announced in [KEYS, KEYS * 7, 1 << 40, usize::MAX] {
        assert!(used_after(announced) < unannounced * 11 / 10, "{announced}");
    }
}

#[test]
fn with_nothing_to_evict_a_file_loads_as_far_past_maxmemory_as_the_process_can_hold() {
    let small: Vec<_> = (0..4000).map(|n| format!("SET key:{n} {n:01000}")).collect();
    for requests in [small, vec!["SETRANGE huge 4000000 v".into()]] {
        let mut source = TestCache::new(Resp::V2);
        requests.iter().for_each(|request| _ = source.ask(request));
        let mut file = tempfile::tempfile().unwrap();
        let (options, progress) = (options(FieldTtls::Redis), SaveProgress::default());
        save(&source.engine.keyspace, &cut(&source), &options, &file, &progress).unwrap();
        let mut load_within = |capacity| {
            let mut cache = TestCache::without_replica(Resp::V2);
            cache.configure(|config| config.maxmemory = 1 << 20);
            cache.engine.keyspace.set_capacity(capacity);
            file.rewind().unwrap();
            let options = LoadOptions { threads: 2, checksum: true, partial: false };
            let source = Source::open(file.try_clone().unwrap(), options).unwrap();
            source.load(&cache.engine, &LoadProgress::default()).map(|_| cache.integer("DBSIZE"))
        };
        assert_eq!(load_within(16 << 20).unwrap(), requests.len() as i64);
        assert!(matches!(load_within(2 << 20), Err(LoadError::TooLarge)));
    }
}

#[test]
fn the_version_rises_only_for_field_ttls_and_no_export_lets_a_field_outlive_its_time() {
    let mut cache = TestCache::new(Resp::V2);
    cache.check("HSET hash kept v brief v", ":2\r\n");
    let export = |cache: &TestCache, field_ttls| {
        let (file, cut, mut header) = (tempfile::tempfile().unwrap(), cut(cache), [0; 9]);
        let progress = SaveProgress::default();
        save(&cache.engine.keyspace, &cut, &options(field_ttls), &file, &progress).unwrap();
        std::os::unix::fs::FileExt::read_exact_at(&file, &mut header, 0).unwrap();
        let mut copy = loaded(file, cut.at);
        copy.advance_ms(101);
        (header.escape_ascii().to_string(), copy.integer("HLEN hash"))
    };
    assert_eq!(export(&cache, FieldTtls::Valkey), ("REDIS0009".into(), 2));
    cache.check("HPEXPIRE hash 100 FIELDS 1 brief", "*1\r\n:1\r\n");
    assert_eq!(export(&cache, FieldTtls::Redis), ("REDIS0012".into(), 1));
    assert_eq!(export(&cache, FieldTtls::Valkey), ("VALKEY080".into(), 1));
    assert_eq!(export(&cache, FieldTtls::ExpireKey), ("REDIS0009".into(), 0));
}

#[test]
fn the_keys_of_a_lost_slot_are_not_saved_though_they_have_yet_to_be_dropped() {
    let mut cache = TestCache::serving_every_slot();
    cache.check("MSET {lost}1 v {lost}2 v", OK);
    cache.check("SETRANGE {lost}huge 3000000 v", ":3000001\r\n");
    cache.check("SET kept v", OK);
    let held = [slot_of(b"kept")].into_iter().collect();
    let ownership = cache.engine.keyspace.ownership().unwrap();
    ownership.set_holdings(Holdings { held, ..Holdings::default() });
    let mut outside = finish(&cache, &cut(&cache), FieldTtls::Redis).unwrap();
    assert_eq!(sorted(outside.ask("KEYS *")), ["kept"]);
}
