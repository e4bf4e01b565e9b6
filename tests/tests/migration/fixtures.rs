//! The files that are kept in the repository.

use super::*;

fn check(names: &[&str], flags: &[&str], scripts: &[&str]) {
    let expected = contents(&filled(Product::Ebbcache, &[], scripts));
    for name in names {
        assert_same(&loaded(Product::Ebbcache, flags, &fixture(name)), &expected, name);
    }
}

#[test]
fn the_file_of_the_first_release_loads() {
    check(&["ebbcache-0.1.rdb"], &[], KEYS_AND_FIELD_DEADLINES);
}

#[test]
fn files_of_redis_and_valkey_load_without_their_streams_if_asked_to() {
    let partial = &["--rdb-load-partial", "yes"];
    check(&["redis-5.0.rdb", "redis-7.0.rdb", "redis-7.2.rdb"], partial, KEYS);
    let timed = ["redis-7.4-rc1.rdb", "redis-8.8.rdb", "valkey-9.1.rdb"];
    check(&timed, partial, KEYS_AND_FIELD_DEADLINES);
}

#[test]
fn a_stream_stops_start_up_and_is_named() {
    let folder = folder_with(&fixture("redis-8.8.rdb"));
    let started = launch_in(&folder, Product::Ebbcache, &[]).try_start();
    let exit = started.map_or_else(|exit| exit, |mut server| server.wait());
    assert!(!exit.status.success() && exit.log.contains("a stream ("), "{}", exit.log);
}
