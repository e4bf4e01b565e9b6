//! The commands and settings that take snapshots.

use super::*;

#[test]
fn bgsave_holds_what_came_before_it_and_nothing_that_came_after() {
    let folder = Folder::new();
    let (server, mut client) = folder.start(&[]);
    fill(&mut client, 20_000, "old");
    client.check("SETRANGE huge 2000000 old", ":2000003\r\n");
    client.send_raw("BGSAVE\r\nAPPEND huge new\r\nSET later 1\r\nRENAME key:7 moved\r\n");
    client.expect(format!("{STARTED}:2000006\r\n{OK}{OK}"));
    fill(&mut client, 10_000, "new");
    client.check("FLUSHDB", OK);
    await_save(&mut client);
    assert_eq!(client.info_field("rdb_last_bgsave_status").unwrap(), "ok");
    assert!(client.info_number("rdb_changes_since_last_save") > 10_000);
    crash(server);

    let (_server, mut client) = folder.start(&["--save", ""]);
    client.check("DBSIZE", ":20001\r\n");
    client.check("STRLEN huge", ":2000003\r\n");
    let values = client.pipeline((0..20_000).map(|n| format!("GET key:{n}")));
    assert!(values.iter().all(|value| ebbcache_tests::text(value) == "old"));
}

#[test]
fn a_save_shows_in_lastsave_info_and_the_metrics() {
    let folder = Folder::new();
    let (server, mut client) = folder.start(&[]);
    client.check("SET k v", OK);
    assert_eq!(client.info_number("rdb_changes_since_last_save"), 1);
    client.check("SAVE", OK);
    assert_eq!(client.info_number("rdb_changes_since_last_save"), 0);
    assert_eq!(client.info_number("rdb_saves"), 1);
    assert_eq!(client.integer("LASTSAVE") as u64, client.info_number("rdb_last_save_time"));
    let page = server.http_get("/metrics");
    assert!(page.metric("ebbcache_snapshot_age_seconds").unwrap() < 30.0);
    assert!(page.metric("ebbcache_snapshot_duration_seconds").unwrap() > 0.0);
    for name in ["snapshot_failures_total", "snapshot_last_failed", "loading"] {
        assert_eq!(page.metric(&format!("ebbcache_{name}")), Some(0.0));
    }
}

#[test]
fn in_a_transaction_bgsave_waits_for_its_end_and_save_is_refused() {
    let folder = Folder::new();
    let (server, mut client) = folder.start(&[]);
    client.check("BGSAVE NOW", "-ERR syntax error\r\n");
    client.pipeline(["MULTI", "SET a 1", "BGSAVE SCHEDULE", "SET b 1"]);
    client.check("EXEC", "*3\r\n+OK\r\n+Background saving scheduled\r\n+OK\r\n");
    await_save(&mut client);
    client.check("MULTI", OK);
    client.check("SAVE", "-ERR Command not allowed inside a transaction\r\n");
    crash(server);
    folder.start(&[]).1.check("DBSIZE", ":2\r\n");
}

#[test]
fn a_save_point_needs_both_its_time_and_its_changes() {
    let folder = Folder::new();
    let (server, mut client) = folder.start(&["--save", "3600 1", "--save", "1 3"]);
    client.check("CONFIG GET save", "*2\r\n$4\r\nsave\r\n$10\r\n3600 1 1 3\r\n");
    fill(&mut client, 2, "v");
    wait_until("the time has passed", || client.info_number("rdb_last_save_age_sec") > 2);
    assert_eq!(client.info_number("rdb_saves"), 0);
    client.check("SET third v", OK);
    wait_until("it saves", || client.info_number("rdb_saves") == 1);
    crash(server);
    folder.start(&[]).1.check("DBSIZE", ":3\r\n");
}

#[test]
fn flushall_empties_the_file_unless_saving_is_off() {
    for (save, left) in [("on-stop", 0), ("3600 1", 0), ("", 5000)] {
        let folder = Folder::holding(5000, false);
        let (server, mut client) = folder.start(&["--save", save]);
        client.send_raw("BGSAVE\r\nFLUSHALL\r\n");
        client.expect(format!("{STARTED}{OK}"));
        await_save(&mut client);
        assert_eq!(client.info_number("rdb_saves_failed"), 0);
        crash(server);
        assert_eq!(folder.start(&[]).1.integer("DBSIZE"), left, "{save}");
    }
}

#[test]
fn the_default_reads_back_and_is_not_written_into_a_config_file() {
    let folder = Folder::new();
    let server = folder.launch(&[]).config_file("hz 11\n").start();
    let mut client = server.client();
    client.check("CONFIG GET save", "*2\r\n$4\r\nsave\r\n$7\r\non-stop\r\n");
    client.check("CONFIG SET save on-stop", OK);
    client.check("CONFIG REWRITE", OK);
    assert!(!fs::read_to_string(server.dir().join("redis.conf")).unwrap().contains("save"));
    let refusal = |name, why| {
        format!("-ERR CONFIG SET failed (possibly related to argument '{name}') - {why}\r\n")
    };
    for points in ["1", "a b", "0 1", "1 -1"] {
        client.check(["CONFIG", "SET", "save", points], refusal("save", "Invalid save parameters"));
    }
    for name in ["dir", "dbfilename"] {
        client.check(["CONFIG", "SET", name, "x"], refusal(name, "can't set protected config"));
    }
    assert!(folder.refusal(&["--dbfilename", "../x.rdb"]).contains("can't be a path"));
}

#[test]
fn compression_and_the_checksum_can_be_turned_off() {
    let file = |flags: &[&str]| {
        let folder = Folder::new();
        let (server, mut client) = folder.start(flags);
        client.check(["SET", "k", &"v".repeat(10_000)], OK);
        client.check("SAVE", OK);
        crash(server);
        folder.start(&[]).1.check("STRLEN k", ":10000\r\n");
        folder.read()
    };
    let (usual, plain) = (file(&[]), file(&["--rdbcompression", "no", "--rdbchecksum", "no"]));
    assert!(usual.len() < 1000 && !usual.ends_with(&[0; 8]));
    assert!(plain.len() > 10_000 && plain.ends_with(&[0; 8]));
}
