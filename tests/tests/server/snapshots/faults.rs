//! Saves that fail: a kill, a full disk, a folder that cannot be written.

use ebbcache_tests::os;

use super::*;

/// No user can create a file there, not even root.
const UNWRITABLE: [&str; 2] = ["--dir", "/proc"];

#[test]
fn a_kill_in_the_middle_of_a_save_leaves_a_whole_snapshot_and_no_litter() {
    let (folder, flags) = (Folder::holding(3, false), ["--save", "3600 1"]);
    let (before, draft) = (folder.read(), folder.file().with_extension("rdb.tmp"));
    let (server, mut client) = folder.start(&flags);
    fill(&mut client, 50_000, "new");
    // The script keeps a shard from the sweep, unless that has been quicker.
    client.send_raw("BGSAVE\r\nEVAL \"while true do end\" 1 key:0\r\n");
    let has_begun = || fs::metadata(&draft).is_ok_and(|draft| draft.len() > 1000);
    wait_until("the save is under way", || has_begun() || folder.read() != before);
    crash(server);
    let keys = if folder.read() == before { 3 } else { 50_000 };
    assert_eq!(folder.start(&flags).1.integer("DBSIZE"), keys);
    assert_eq!(folder.names(), ["dump.rdb", "dump.rdb.lock"]);
}

#[test]
fn a_full_disk_is_loud_keeps_the_last_snapshot_and_spoils_no_later_one() {
    let folder = Folder::holding(3, false);
    let before = folder.read();
    let (server, mut client) = folder.start(&["--save", "3600 1"]);
    fill(&mut client, 50_000, "new");
    os::limit_file_size(server.pid(), 100_000).unwrap();
    client.check("SAVE", "-ERR\r\n");
    client.check("BGSAVE", STARTED);
    await_save(&mut client);
    assert_eq!(folder.read(), before);
    assert_eq!(folder.names(), ["dump.rdb", "dump.rdb.lock"]);
    assert_eq!(client.info_field("rdb_last_bgsave_status").unwrap(), "err");
    assert!(server.log().contains("dump.rdb: File too large"));
    let metric = |name: &str| server.http_get("/metrics").metric(name).unwrap();
    assert_eq!(metric("ebbcache_snapshot_failures_total"), 2.0);
    assert_eq!(metric("ebbcache_snapshot_last_failed"), 1.0);

    client.check("SET writes go-on", OK);
    os::limit_file_size(server.pid(), u64::MAX).unwrap();
    client.check("SAVE", OK);
    assert_eq!(metric("ebbcache_snapshot_last_failed"), 0.0);
    crash(server);
    folder.start(&[]).1.check("DBSIZE", ":50001\r\n");
}

#[test]
fn a_save_that_a_script_holds_up_is_given_up_and_the_next_is_complete() {
    let folder = Folder::new();
    let (server, mut client) = folder.start(&["--busy-reply-threshold", "10"]);
    fill(&mut client, 1000, "v");
    client.pipeline(["MULTI", "BGSAVE", "EVAL \"while true do end\" 1 key:0"]);
    client.send("EXEC");
    wait_until("it is given up", || server.log().contains("held it up for 10 seconds"));
    server.client().check("SCRIPT KILL", OK);
    client.read();
    await_save(&mut client);
    assert_eq!(client.info_number("rdb_saves_failed"), 1);
    client.check("SAVE", OK);
    crash(server);
    folder.start(&[]).1.check("DBSIZE", ":1000\r\n");
}

#[test]
fn a_stop_whose_save_fails_exits_1_unless_it_is_forced() {
    for (request, code) in [("SHUTDOWN", 1), ("SHUTDOWN FORCE", 0)] {
        let folder = Folder::new();
        let (mut server, mut client) = folder.start(&[]);
        fill(&mut client, 5000, "v");
        os::limit_file_size(server.pid(), 10_000).unwrap();
        client.send(request);
        let exit = server.wait();
        assert_eq!(exit.status.code(), Some(code));
        assert!(exit.log.contains("cannot save") && folder.names().is_empty(), "{}", exit.log);
    }
}

#[test]
fn on_request_a_failed_save_stops_writes_until_one_succeeds() {
    let folder = Folder::new();
    let (server, mut client) = folder.start(&["--stop-writes-on-bgsave-error", "yes"]);
    fill(&mut client, 5000, "v");
    os::limit_file_size(server.pid(), 10_000).unwrap();
    client.check("SAVE", "-ERR\r\n");
    for request in ["SET k v", "PING", "EVAL \"redis.call('DEL', KEYS[1])\" 1 key:0"] {
        server.client().send(request);
        client.send(request);
        assert!(client.read_raw().starts_with(b"-MISCONF Redis is configured"), "{request}");
    }
    client.check("GET key:0", "$1\r\nv\r\n");
    client.check("CONFIG SET stop-writes-on-bgsave-error no", OK);
    client.check("SET k v", OK);
    client.check("CONFIG SET stop-writes-on-bgsave-error yes", OK);
    os::limit_file_size(server.pid(), u64::MAX).unwrap();
    client.check("SAVE", OK);
    client.check("SET k v", OK);
}

#[test]
fn an_unwritable_folder_stops_save_points_but_only_warns_by_default() {
    let folder = Folder::new();
    let log = folder.refusal(&[&UNWRITABLE[..], &["--save", "60 1"]].concat());
    assert!(
        log.contains("save points are set, but the server cannot write /proc/dump.rdb"),
        "{log}"
    );
    let (server, mut client) = folder.start(&UNWRITABLE);
    assert!(server.log().contains("running without snapshots"));
    client.check("SET k v", OK);
    client.check("FLUSHALL", OK);
    client.check("SAVE", "-ERR\r\n");
    client.check("SHUTDOWN SAVE", "-ERR Errors trying to SHUTDOWN. Check logs.\r\n");
    stop(server);
}

#[test]
fn a_clean_stop_that_could_not_be_set_aside_is_never_loaded() {
    let folder = Folder::holding(3, true);
    let before = folder.read();
    fs::create_dir(folder.file().with_extension("rdb.lock")).unwrap();
    let (server, mut client) = folder.start(&[]);
    client.check("DBSIZE", ":0\r\n");
    stop(server);
    assert_eq!(folder.read(), before);
    fs::remove_dir(folder.file().with_extension("rdb.lock")).unwrap();
    let (server, mut client) = folder.start(&[]);
    client.check("DBSIZE", ":0\r\n");
    client.check("SET k v", OK);
    stop(server);
    let (_server, mut client) = folder.start(&[]);
    client.check("DBSIZE", ":1\r\n");
}

#[test]
fn what_flushall_removed_stays_away_even_if_no_empty_snapshot_can_be_written() {
    let folder = Folder::holding(3, false);
    let (server, mut client) = folder.start(&[]);
    let obstacle = folder.file().with_extension("rdb.empty.tmp");
    fs::create_dir(&obstacle).unwrap();
    client.check("FLUSHALL", OK);
    assert_eq!(client.info_number("rdb_saves_failed"), 1);
    crash(server);
    fs::remove_dir(obstacle).unwrap();
    folder.start(&[]).1.check("DBSIZE", ":0\r\n");
}
