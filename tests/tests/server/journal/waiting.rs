//! Who waits for a slow disk, and what clients get from one that fails.

use std::time::Duration;

use ebbcache_tests::os;

use super::disk::Disk;
use super::*;

/// A reply that is wrongly sent may come later than this, but one that is held never comes.
const A_MOMENT: Duration = Duration::from_millis(50);
const REFUSAL: &str = "MISCONF Errors writing to the AOF file";

fn sent(server: &Server, request: &str) -> Client {
    let mut client = server.client();
    client.send(request);
    client
}

fn await_changes(client: &mut Client, count: u64) {
    wait_until("the writes have run", || {
        client.info_number("rdb_changes_since_last_save") >= count
    });
}

#[test]
fn a_slow_disk_holds_up_writers_and_whoever_has_seen_their_writes_and_nobody_else() {
    for (flags, switch) in [(ALWAYS, "slow-sync"), (&[], "slow-write")] {
        let (folder, disk) = (Folder::new(), Disk::new());
        let (server, mut client) = disk.start(&folder, flags);
        client.check("SET other 1", OK);
        let mut popper = sent(&server, "BLPOP jobs 0");
        wait_for(&mut client, "blocked_clients", "1");
        // It is answered after whatever the pop has waited for.
        client.check("SET other 1", OK);
        disk.set(switch, true);
        let [mut setter, mut pusher] = ["SET k v", "RPUSH jobs job"].map(|it| sent(&server, it));
        await_changes(&mut client, 5);
        let readers = ["GET k", "SETNX k w", "DBSIZE", "EVAL \"return redis.call('get', 'k')\" 0"];
        let mut readers = readers.map(|it| sent(&server, it));
        client.check("MGET other absent", "*2\r\n$1\r\n1\r\n$-1\r\n");
        client.check("PUBLISH channel message", ":0\r\n");
        for held in [&mut setter, &mut pusher, &mut popper].into_iter().chain(&mut readers) {
            assert!(held.is_silent_for(A_MOMENT));
        }
        disk.set(switch, false);
        setter.expect(OK);
        pusher.expect(":1\r\n");
        popper.expect("*2\r\n$4\r\njobs\r\n$3\r\njob\r\n");
        for (reader, reply) in readers.iter_mut().zip([&*bulk("v"), ":0\r\n", ":2\r\n", &bulk("v")])
        {
            reader.expect(reply);
        }
    }
}

#[test]
fn a_flush_that_is_not_on_the_disk_holds_up_every_reader() {
    let (folder, disk) = (Folder::new(), Disk::new());
    let (server, mut client) = disk.start(&folder, ALWAYS);
    client.check("SET k v", OK);
    disk.set("slow-sync", true);
    let _flusher = sent(&server, "FLUSHDB");
    wait_until("the flush has run", || client.info_field("db0").is_none());
    client.send("GET k");
    assert!(client.is_silent_for(A_MOMENT));
    disk.set("slow-sync", false);
    client.expect(NULL);
}

#[test]
fn one_sync_serves_all_who_wait() {
    let (folder, disk) = (Folder::new(), Disk::new());
    let (server, mut client) = disk.start(&folder, ALWAYS);
    disk.set("slow-sync", true);
    let writers: Vec<_> = (0..20).map(|n| sent(&server, &format!("SET k{n} v"))).collect();
    await_changes(&mut client, 20);
    disk.set("slow-sync", false);
    writers.into_iter().for_each(|mut writer| writer.expect(OK));
    assert!(client.info_number("aof_fsyncs") <= 2);
}

#[test]
fn under_everysec_writes_are_synced_unasked_and_none_is_answered_two_seconds_ahead_of_the_disk() {
    let (folder, disk) = (Folder::new(), Disk::new());
    let (_server, mut client) = disk.start(&folder, &[]);
    disk.set("slow-sync", true);
    client.check("SET first 1", OK);
    std::thread::sleep(Duration::from_secs(2));
    wait_for(&mut client, "aof_pending_bio_fsync", "1");
    client.send("SET second 1");
    assert!(client.is_silent_for(A_MOMENT));
    disk.set("slow-sync", false);
    client.expect(OK);
    assert!(client.info_number("aof_delayed_fsync") > 0);
}

#[test]
fn under_appendfsync_no_a_write_is_synced_when_waitaof_asks() {
    let (folder, disk) = (Folder::new(), Disk::new());
    let (_server, mut client) = disk.start(&folder, &["--appendfsync", "no"]);
    client.check("SET k v", OK);
    assert_eq!(client.info_number("aof_fsyncs"), 0);
    client.check("WAITAOF 1 0 0", "*2\r\n:1\r\n:0\r\n");
    assert_eq!(client.info_number("aof_fsyncs"), 1);
    run(&mut client, "CONFIG SET appendfsync always\nSET k w");
    assert_eq!(client.info_number("aof_fsyncs"), 2);
}

#[test]
fn no_appendfsync_on_rewrite_answers_without_a_sync_meanwhile() {
    let (folder, disk) = (Folder::new(), Disk::new());
    let flags = [ALWAYS, &["--no-appendfsync-on-rewrite", "yes"]].concat();
    let (_server, mut client) = disk.start(&folder, &flags);
    disk.set("slow-sync", true);
    client.call("BGREWRITEAOF");
    disk.await_stall();
    client.check("SET k v", OK);
    client.check("BGSAVE", "+Background saving scheduled\r\n");
    disk.set("slow-sync", false);
    wait_for(&mut client, "rdb_saves", "1");
}

#[test]
fn what_waits_for_a_stalled_disk_is_bounded() {
    let (folder, disk) = (Folder::new(), Disk::new());
    let (server, mut client) = disk.start(&folder, &[]);
    disk.set("slow-write", true);
    let _first = sent(&server, "SET first 1");
    disk.await_stall();
    let huge = ["SET", "huge", &"v".repeat(40 << 20)];
    let mut writers = [server.client(), server.client()];
    writers.iter_mut().for_each(|writer| writer.check("PING", "+PONG\r\n"));
    writers[0].send(huge);
    await_changes(&mut client, 2);
    wait_until("the file is known to be behind", || {
        client.info_number("aof_buffer_length") > 40 << 20
    });
    writers[1].send("SET next 1");
    assert!(writers[1].is_silent_for(A_MOMENT));
    client.check("EXISTS next", ":0\r\n");
    disk.set("slow-write", false);
    writers.iter_mut().for_each(|writer| writer.expect(OK));
}

#[test]
fn a_disk_that_is_nearly_full_refuses_writes_before_one_fails() {
    let (folder, disk) = (Folder::new(), Disk::new());
    let (_server, mut client) = disk.start(&folder, &[]);
    client.check("SET small 1", OK);
    disk.set("full", true);
    client.check(["SET", "large", &"v".repeat(3 << 19)], OK);
    for request in ["SET k v", "PING", "EVAL \"return redis.call('del', 'small')\" 0"] {
        assert_has(&error(client.call(request)), &[REFUSAL, "No space left"]);
    }
    client.check("EXISTS small large k", ":2\r\n");
    disk.set("full", false);
    wait_for(&mut client, "aof_last_write_status", "ok");
    client.check("SET k v", OK);
}

#[test]
fn a_write_that_fails_is_not_acknowledged_and_is_finished_once_there_is_room() {
    let folder = Folder::new();
    let (server, mut client) = folder.start(ALWAYS);
    client.check(["SET", "before", &"v".repeat(20_000)], OK);
    let unlimited = os::limit_file_size(server.pid(), 20_100).unwrap();
    assert_has(
        &error(client.call(["SET", "cut", &"v".repeat(500)])),
        &[REFUSAL, "a crash may undo it"],
    );
    assert_has(&error(client.call("SET refused 1")), &[REFUSAL]);
    client.check("EXISTS before cut refused", ":2\r\n");
    assert_eq!(client.info_field("aof_last_write_status").unwrap(), "err");
    assert_eq!(client.info_number("aof_last_write_failed"), 1);
    os::limit_file_size(server.pid(), unlimited).unwrap();
    wait_for(&mut client, "aof_last_write_status", "ok");
    client.check("SET after 1", OK);
    drop(server);
    folder.start(&[]).1.check("EXISTS before cut refused after", ":3\r\n");
}

#[test]
fn after_a_failed_sync_only_a_rewrite_ends_the_refusals() {
    let (folder, disk) = (Folder::new(), Disk::new());
    let (server, mut client) = disk.start(&folder, ALWAYS);
    disk.set("bad-sync", true);
    let mut pipeliner = server.client();
    pipeliner.send_raw("SET k v\r\nGET k\r\n");
    assert_has(&error(pipeliner.read()), &[REFUSAL]);
    wait_for(&mut client, "aof_last_bgrewrite_status", "err");
    disk.set("bad-sync", false);
    wait_for(&mut client, "aof_last_write_status", "ok");
    client.check("SET after 1", OK);
    drop(server);
    assert_has(&folder.read(MANIFEST), &["appendonly.aof.2.base.rdb"]);
    folder.start(&[]).1.check("EXISTS k after", ":2\r\n");
}

#[test]
fn a_blocked_write_whose_sync_fails_is_not_acknowledged() {
    let (folder, disk) = (Folder::new(), Disk::new());
    let (server, mut client) = disk.start(&folder, ALWAYS);
    let mut mover = sent(&server, "BLMOVE jobs work LEFT LEFT 0");
    let mut reader = sent(&server, "XREAD BLOCK 0 STREAMS events $");
    wait_for(&mut client, "blocked_clients", "2");
    client.check("SET other 1", OK);
    disk.set("bad-sync", true);
    client.send_raw("MULTI\r\nRPUSH jobs job\r\nXADD events * f v\r\nEXEC\r\n");
    assert!(matches!(reader.read(), Frame::Array(_)));
    assert_has(&error(mover.read()), &[REFUSAL, "a crash may undo it"]);
    mover.check("LLEN work", ":1\r\n");
}

#[test]
fn a_file_that_is_turned_off_and_on_while_the_disk_stalls_is_safe_once_info_says_so() {
    // The writer stalls either in the sync of a write, or in the one that closes the file.
    for (flags, rewrites) in [(ALWAYS, true), (&["--appendfsync", "no"], false)] {
        let (folder, disk) = (Folder::new(), Disk::new());
        let (server, mut client) = disk.start(&folder, flags);
        disk.set("slow-sync", true);
        let _writer = sent(&server, "SET old 1");
        await_changes(&mut client, 1);
        rewrites.then(|| disk.await_stall());
        let mut closer = sent(&server, "CONFIG SET appendonly no");
        wait_for(&mut client, "aof_enabled", "0");
        disk.await_stall();
        if rewrites {
            client.call("BGREWRITEAOF");
            // Time for a rewrite to find the file off, were one to begin.
            assert!(closer.is_silent_for(4 * A_MOMENT));
        }
        client.check("CONFIG SET appendonly yes", OK);
        assert_eq!(client.info_number("aof_rewrite_in_progress"), 1);
        disk.set("slow-sync", false);
        closer.expect(OK);
        wait_for(&mut client, "aof_rewrite_in_progress", "0");
        client.check("SET new 1", OK);
        drop(server);
        folder.start(&[]).1.check("EXISTS old new", ":2\r\n");
    }
}

#[test]
fn waitaof_times_out_while_a_sync_is_long_overdue() {
    let (folder, disk) = (Folder::new(), Disk::new());
    let (_server, mut client) = disk.start(&folder, &[]);
    disk.set("slow-sync", true);
    client.check("SET k v", OK);
    client.check("WAITAOF 1 0 2100", "*2\r\n:0\r\n:0\r\n");
}

#[test]
fn the_file_may_be_turned_off_while_a_start_writes_its_first_base() {
    let (folder, disk) = (Folder::new(), Disk::new());
    let (server, mut client) = folder.start(OFF);
    client.check("SET k v", OK);
    stop(server);
    disk.set("slow-sync", true);
    let server = disk.launch(&folder, &[]).start();
    disk.await_stall();
    server.client().check("CONFIG SET appendonly no", OK);
    disk.set("slow-sync", false);
    loaded(server).1.check("GET k", bulk("v"));
}

#[test]
fn turning_the_file_off_ends_a_wait_for_it() {
    let (folder, disk) = (Folder::new(), Disk::new());
    let (server, mut client) = disk.start(&folder, OFF);
    disk.set("slow-sync", true);
    run(&mut client, "CONFIG SET appendonly yes\nSET k v");
    client.send("WAITAOF 1 0 0");
    let mut closer = server.client();
    wait_for(&mut closer, "blocked_clients", "1");
    closer.check("CONFIG SET appendonly no", OK);
    assert_has(&error(client.read()), &["appendonly is disabled"]);
    disk.set("slow-sync", false);
}

#[test]
fn a_rewrite_that_fails_leaves_the_log_as_it_was() {
    let folder = Folder::new();
    let (server, mut client) = folder.start(&["--rdbcompression", "no"]);
    client.check("SETRANGE large 100000 v", ":100001\r\n");
    let names = folder.names("appendonlydir");
    os::limit_file_size(server.pid(), 50_000).unwrap();
    client.call("BGREWRITEAOF");
    wait_for(&mut client, "aof_last_bgrewrite_status", "err");
    assert_eq!(folder.names("appendonlydir"), names);
    client.check("SET k v", OK);
    drop(server);
    folder.start(&[]).1.check("EXISTS large k", ":2\r\n");
}
