//! The files that are kept in the repository.

use ebbcache_tests::text;

use super::*;

/// A stream holds the times at which it was read, so only its length and entries are compared.
fn timeless(mut contents: Contents) -> Contents {
    for fact in contents.values_mut().flatten() {
        if let Frame::Map(fields) = fact {
            fields.retain(|(name, _)| matches!(&*text(name), "length" | "entries"));
        }
    }
    contents
}

fn check(names: &[&str], scripts: &[&str]) {
    let expected = timeless(contents(&filled(Product::Ebbcache, &[], scripts)));
    for name in names {
        assert_same(&timeless(loaded(Product::Ebbcache, &[], &fixture(name))), &expected, name);
    }
}

#[test]
fn the_file_of_the_first_release_loads() {
    check(&["ebbcache-0.1.rdb"], KEYS_AND_FIELD_DEADLINES);
}

#[test]
fn files_of_redis_and_valkey_load() {
    check(&["redis-5.0.rdb", "redis-7.0.rdb", "redis-7.2.rdb"], &[KEYS, &["streams.txt"]].concat());
    let timed = ["redis-7.4-rc1.rdb", "redis-8.8.rdb", "valkey-9.1.rdb"];
    check(&timed, &[KEYS_AND_FIELD_DEADLINES, &["streams.txt"]].concat());
}
