//! What the tests of snapshots share: taking a cut, saving and loading it, and comparing contents.

mod backlog;
mod cuts;
mod files;
mod random_writes;

use std::io::Seek;

use ebbcache_protocol::{Frame, Resp};

use super::*;
use crate::keyspace::Cut;
use crate::testing::{START_MS, TestCache};

const OK: &str = "+OK\r\n";
const DATABASES: usize = 3;

fn options(field_ttls: FieldTtls) -> SaveOptions {
    let (aux, spare_file) = (Vec::new(), Box::new(tempfile::tempfile));
    SaveOptions {
        writes_back: true,
        threads: 2,
        compression: true,
        checksum: true,
        field_ttls,
        aux,
        spare_file,
        keeps_expired: false,
    }
}

fn text(frame: &Frame) -> String {
    let Frame::Bulk(bytes) = frame else { panic!("{frame:?}") };
    String::from_utf8_lossy(bytes).into()
}

fn sorted(frame: Frame) -> Vec<String> {
    let Frame::Array(items) = frame else { panic!("{frame:?}") };
    let mut items: Vec<_> = items.iter().map(text).collect();
    items.sort();
    items
}

/// Every key, with its deadline and value as commands give them.
fn contents(cache: &TestCache) -> Vec<(usize, String, Vec<Vec<u8>>)> {
    let (mut cache, mut all) = (cache.connect(), Vec::new());
    for database in 0..DATABASES {
        cache.check(&format!("SELECT {database}"), OK);
        for key in sorted(cache.ask("KEYS *")) {
            let mut parts = vec![cache.run(&["PEXPIRETIME", &key])];
            match &cache.run(&["TYPE", &key])[..] {
                b"+none\r\n" => continue,
                b"+string\r\n" => parts.push(cache.run(&["GET", &key])),
                b"+list\r\n" => parts.push(cache.run(&["LRANGE", &key, "0", "-1"])),
                b"+zset\r\n" => parts.push(cache.run(&["ZRANGE", &key, "0", "-1", "WITHSCORES"])),
                b"+set\r\n" => parts.push(cache.run(&["SORT", &key, "ALPHA"])),
                b"+stream\r\n" => parts.push(cache.run(&["XRANGE", &key, "-", "+"])),
                _ => sorted(cache.ask(&format!("HKEYS {key}"))).into_iter().for_each(|field| {
                    parts.push(cache.run(&["HGET", &key, &field]));
                    parts.push(cache.run(&["HPEXPIRETIME", &key, "FIELDS", "1", &field]));
                    parts.push(field.into());
                }),
            }
            all.push((database, key, parts));
        }
    }
    all
}

/// A cache whose clock is at `at`, with the file's keys.
/// A load is not recorded in the log, so no replica could follow it.
fn loaded(mut file: std::fs::File, at: u64) -> TestCache {
    let cache = TestCache::without_replica(Resp::V2);
    cache.advance_ms(at - START_MS);
    file.rewind().unwrap();
    let options = LoadOptions { threads: 2, checksum: true, partial: false };
    let source = Source::open(file, options).unwrap();
    assert!(source.load(&cache.engine, &LoadProgress::default()).unwrap().is_empty());
    cache.validate();
    cache
}

/// Takes a cut with no thread of its own; the test sweeps it.
fn cut(cache: &TestCache) -> Cut {
    cache.engine.keyspace.sweeper().try_cut(false).unwrap()
}

fn finish(cache: &TestCache, cut: &Cut, field_ttls: FieldTtls) -> std::io::Result<TestCache> {
    let (file, progress) = (tempfile::tempfile()?, SaveProgress::default());
    save(&cache.engine.keyspace, cut, &options(field_ttls), &file, &progress)?;
    Ok(loaded(file, cut.at))
}
