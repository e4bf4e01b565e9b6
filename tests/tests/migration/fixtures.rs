//! The files that are kept in the repository.

use ebbcache_tests::text;

use super::*;

/// A stream holds the times at which it was read, so only its length and entries are compared.
pub fn timeless(mut contents: Contents) -> Contents {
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

/// Loads a single file or a folder, writes, and does so again after a kill.
fn check_log(name: &str) {
    let (folder, path) = (TempDir::new().unwrap(), fixture_path(name));
    if let Ok(parts) = fs::read_dir(&path) {
        let copy = folder.path().join("appendonlydir");
        fs::create_dir(&copy).unwrap();
        parts.flatten().for_each(|it| _ = fs::copy(it.path(), copy.join(it.file_name())).unwrap());
    } else {
        fs::copy(path, folder.path().join("appendonly.aof")).unwrap();
    }
    let original = filled(Product::Ebbcache, &[], &["changes.txt", "streams.txt", "changes.txt"]);
    for _ in 0..2 {
        let server = launch_in(&folder, Product::Ebbcache, &["--appendonly", "yes"]).start();
        wait_until("the load ends", || server.client().info_number("loading") == 0);
        assert_eq!(timeless(contents(&server)), timeless(contents(&original)), "{name}");
        assert_eq!(
            server.client().integer("INCR starts"),
            original.client().integer("INCR starts")
        );
    }
}

#[test]
fn append_only_files_of_redis_and_valkey_load_and_go_on() {
    for name in ["redis-6.2.aof", "redis-6.2-commands.aof", "redis-8.8-log", "valkey-9.1-log"] {
        check_log(name);
    }
}
