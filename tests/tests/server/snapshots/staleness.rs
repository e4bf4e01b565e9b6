//! By default a restart is exact or empty: a snapshot that a write has passed is not loaded.

use std::os::unix::fs::PermissionsExt;

use ebbcache_tests::os;

use super::*;

fn keys_after_start(folder: &Folder, flags: &[&str]) -> i64 {
    folder.start(flags).1.integer("DBSIZE")
}

/// With three keys in its file, of which the server deleted one before it crashed.
fn crashed_past_its_file(flags: &[&str]) -> Folder {
    let folder = Folder::holding(3, false);
    let (server, mut client) = folder.start(flags);
    client.check("DEL key:0", ":1\r\n");
    crash(server);
    folder
}

#[test]
fn a_deleted_key_does_not_return_and_the_file_is_kept_for_whoever_wants_it() {
    let folder = Folder::new();
    let (server, mut client) = folder.start(&[]);
    client.check("SET login x", OK);
    client.check("BGSAVE", STARTED);
    await_save(&mut client);
    let saved = folder.read();
    client.check("DEL login", ":1\r\n");
    assert_eq!(folder.read(), saved);
    crash(server);

    let (server, mut client) = folder.start(&[]);
    client.check("GET login", NULL);
    let log = server.log();
    stop(server);
    let [_, kept] = &folder.names()[..] else { panic!("{:?}", folder.names()) };
    assert!(log.contains(kept) && log.contains("rename it back"), "{log}");
    fs::rename(folder.0.path().join(kept), folder.file()).unwrap();
    folder.start(&[]).1.check("GET login", "$1\r\nx\r\n");
}

#[test]
fn every_way_to_write_counts_and_reading_does_not() {
    let cases: [(&[&str], i64); 5] = [
        (&["GET key:0", "EVAL \"return redis.call('GET', 'key:0')\" 0", "PUBLISH a b"], 3),
        (&["EVAL \"redis.call('DEL', 'key:0')\" 0"], 0),
        (&["MULTI", "DEL key:0", "EXEC"], 0),
        (&["SWAPDB 0 1"], 0),
        (&["FLUSHDB"], 0),
    ];
    for (requests, keys) in cases {
        let folder = Folder::holding(3, false);
        folder.start(&[]).1.pipeline(requests.iter().copied());
        assert_eq!(keys_after_start(&folder, &[]), keys, "{requests:?}");
    }
}

#[test]
fn a_write_during_the_save_outdates_the_file_that_it_makes() {
    let folder = Folder::new();
    let (server, mut client) = folder.start(&[]);
    fill(&mut client, 20_000, "v");
    for _ in 0..3 {
        client.send_raw("BGSAVE\r\nSET key:0 later\r\n");
        client.expect([STARTED, OK].concat());
        await_save(&mut client);
    }
    assert_eq!(folder.names().len(), 3, "one marker: {:?}", folder.names());
    crash(server);
    assert_eq!(keys_after_start(&folder, &[]), 0);
}

#[test]
fn a_later_save_is_fresh_again() {
    let folder = Folder::holding(3, false);
    let (server, mut client) = folder.start(&[]);
    client.check("DEL key:0", ":1\r\n");
    client.check("SAVE", OK);
    assert_eq!(folder.names(), ["dump.rdb", "dump.rdb.lock"]);
    crash(server);
    assert_eq!(keys_after_start(&folder, &[]), 2);
}

#[test]
fn a_stop_whose_save_fails_does_not_bring_back_the_file_before() {
    let folder = Folder::holding(3, false);
    let (server, mut client) = folder.start(&[]);
    fill(&mut client, 5000, "new");
    os::limit_file_size(server.pid(), 10_000).unwrap();
    assert_eq!(terminate(server).status.code(), Some(1));
    assert_eq!(keys_after_start(&folder, &[]), 0);
}

#[test]
fn a_copy_that_the_user_puts_there_loads_once() {
    let ways: [fn(&Folder); 2] = [
        |folder| fs::write(folder.file(), folder.read()).unwrap(),
        |folder| {
            let copy = folder.0.path().join("copy");
            fs::copy(folder.file(), &copy).unwrap();
            let modified = fs::metadata(folder.file()).unwrap().modified().unwrap();
            fs::File::open(&copy).unwrap().set_modified(modified).unwrap();
            fs::rename(copy, folder.file()).unwrap();
        },
    ];
    for put_copy in ways {
        let folder = crashed_past_its_file(&[]);
        put_copy(&folder);
        folder.start(&[]).1.check("DEL key:0", ":1\r\n");
        assert_eq!(keys_after_start(&folder, &[]), 0);
    }
}

#[test]
fn a_new_mode_or_a_link_does_not_make_a_stale_file_fresh() {
    let folder = crashed_past_its_file(&[]);
    fs::set_permissions(folder.file(), fs::Permissions::from_mode(0o660)).unwrap();
    fs::hard_link(folder.file(), folder.0.path().join("backup")).unwrap();
    assert_eq!(keys_after_start(&folder, &[]), 0);
}

#[test]
fn save_points_and_no_saving_load_the_last_snapshot_after_a_crash() {
    for flags in [["--save", "3600 1"], ["--save", ""]] {
        assert_eq!(keys_after_start(&crashed_past_its_file(&flags), &flags), 3);
        assert_eq!(keys_after_start(&crashed_past_its_file(&[]), &flags), 3);
    }
}

#[test]
fn a_change_to_the_default_covers_the_writes_before_it() {
    for save in ["3600 1", ""] {
        let folder = Folder::holding(3, false);
        let (server, mut client) = folder.start(&["--save", save]);
        client.check("DEL key:0", ":1\r\n");
        client.check("CONFIG SET save on-stop", OK);
        crash(server);
        assert_eq!(keys_after_start(&folder, &[]), 0);
    }
}

#[test]
fn a_file_that_could_not_be_marked_is_loaded_only_on_request() {
    let folder = Folder::holding(3, false);
    let lock = folder.file().with_extension("rdb.lock");
    fs::remove_file(&lock).unwrap();
    fs::create_dir(lock).unwrap();
    assert_eq!(keys_after_start(&folder, &[]), 0);
    assert_eq!(keys_after_start(&folder, &["--save", ""]), 3);
}
