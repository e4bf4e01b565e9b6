//! What each way of ending leaves for the next start.

use std::os::unix::fs::PermissionsExt;
use std::thread;

use ebbcache_tests::{Frame, Port};

use super::*;

type End = fn(&mut Server);

#[test]
fn a_clean_stop_is_loaded_once_and_a_later_crash_starts_empty() {
    let ways: [End; 4] = [
        |server| server.signal(libc::SIGTERM),
        |server| server.signal(libc::SIGINT),
        |server| server.client().send("SHUTDOWN"),
        |server| server.client().send("SHUTDOWN SAVE NOW"),
    ];
    for end in ways {
        let folder = Folder::new();
        let (mut server, mut client) = folder.start(&[]);
        client.check("SET login ada", OK);
        end(&mut server);
        assert!(server.wait().status.success());
        assert_eq!(folder.names(), ["dump.rdb"]);
        assert_eq!(fs::metadata(folder.file()).unwrap().permissions().mode() & 0o777, 0o600);

        let (server, mut client) = folder.start(&[]);
        assert_eq!(folder.names(), ["dump.rdb.loaded", "dump.rdb.lock"]);
        client.check("GETDEL login", "$3\r\nada\r\n");
        crash(server);
        folder.start(&[]).1.check("GET login", NULL);
    }
}

#[test]
fn a_restart_keeps_databases_deadlines_and_usage_but_not_what_has_expired() {
    let folder = Folder::new();
    let (server, mut client) = folder.start(&["--lfu-log-factor", "0", "--lfu-decay-time", "0"]);
    client.check("SELECT 9", OK);
    client.check("SET timed v PXAT 4000000000123", OK);
    client.check("HSETEX hash PXAT 4000000000456 FIELDS 1 f v", ":1\r\n");
    let payload = client.call("DUMP timed");
    let Frame::Bulk(payload) = payload else { panic!("{payload:?}") };
    client.check([b"RESTORE", b"idle".as_slice(), b"0", &payload, b"IDLETIME", b"5000"], OK);
    client.pipeline(["GET timed"; 20]);
    client.check("CONFIG SET maxmemory-policy allkeys-lfu", OK);
    let frequency = client.integer("OBJECT FREQ timed");
    client.check("SET brief v PX 500", OK);
    stop(server);
    thread::sleep(std::time::Duration::from_millis(500));

    let (_server, mut client) = folder.start(&["--lfu-decay-time", "0"]);
    assert_eq!(client.info_number("rdb_last_load_keys_loaded"), 3);
    assert_eq!(client.info_number("rdb_changes_since_last_save"), 0);
    client.check("SELECT 9", OK);
    assert!((5000..5100).contains(&client.integer("OBJECT IDLETIME idle")));
    client.check("CONFIG SET maxmemory-policy allkeys-lfu", OK);
    assert!(frequency > 20 && client.integer("OBJECT FREQ timed") == frequency);
    client.check("PEXPIRETIME timed", ":4000000000123\r\n");
    client.check("HPEXPIRETIME hash FIELDS 1 f", "*1\r\n:4000000000456\r\n");
    client.check("DBSIZE", ":3\r\n");
}

#[test]
fn a_clean_stop_holds_every_write_that_was_acknowledged() {
    let folder = Folder::new();
    let (server, mut client) = folder.start(&[]);
    let writers = ["a", "b", "c"].map(|key| {
        let mut client = server.client();
        thread::spawn(move || {
            let (request, mut last) = (format!("INCR {key}\r\n"), 0);
            while std::io::Write::write_all(&mut client.socket(), request.as_bytes()).is_ok()
                && let Ok(Frame::Integer(count)) = client.try_read()
            {
                last = count;
            }
            (key, last)
        })
    });
    wait_until("all are writing", || client.integer("EXISTS a b c") == 3);
    stop(server);
    let (_server, mut client) = folder.start(&[]);
    for (key, last) in writers.map(|writer| writer.join().unwrap()) {
        assert!((last..=last + 1).contains(&client.integer(["INCRBY", key, "0"])));
    }
}

#[test]
fn with_save_points_a_clean_stop_is_loaded_every_time() {
    let (folder, flags) = (Folder::new(), ["--save", "3600 1"]);
    let (server, mut client) = folder.start(&flags);
    client.check("SET k v", OK);
    stop(server);
    for _ in 0..2 {
        folder.start(&flags).1.check("DBSIZE", ":1\r\n");
    }
}

#[test]
fn a_stop_that_is_told_not_to_save_leaves_nothing_to_load() {
    let ways: [(&[&str], End); 3] = [
        (&[], |server| server.client().send("SHUTDOWN NOSAVE")),
        (&["--save", ""], |server| server.signal(libc::SIGTERM)),
        (&["--shutdown-on-sigterm", "nosave"], |server| server.signal(libc::SIGTERM)),
    ];
    for (flags, end) in ways {
        let folder = Folder::holding(3, true);
        let (mut server, mut client) = folder.start(flags);
        client.check("DBSIZE", ":3\r\n");
        end(&mut server);
        assert!(server.wait().status.success());
        assert_eq!(folder.names(), ["dump.rdb.loaded"]);
    }
}

#[test]
fn the_client_of_shutdown_is_let_go_only_when_the_file_is_there() {
    let folder = Folder::new();
    let (_server, mut client) = folder.start(&["--save", "", "--dbfilename", "other.rdb"]);
    fill(&mut client, 20_000, "v");
    client.send("SHUTDOWN SAVE");
    assert_eq!(client.read_until_closed(), b"");
    assert_eq!(folder.names(), ["other.rdb"]);
}

#[test]
fn a_start_waits_for_the_last_snapshot_of_the_server_before() {
    let folder = Folder::new();
    let (mut old, mut client) = folder.start(&[]);
    fill(&mut client, 50_000, "v");
    old.signal(libc::SIGTERM);
    client.read_until_closed();
    folder.start(&[]).1.check("DBSIZE", ":50000\r\n");
}

#[test]
fn of_two_servers_in_one_folder_neither_gets_the_keys_of_the_other() {
    let (folder, port) = (Folder::new(), Port::reserve());
    let first = || loaded(folder.launch(&[]).on_port(&port).start());
    let ((one, mut client), (two, mut other)) = (first(), folder.start(&[]));
    client.check("SET owner first", OK);
    other.check("SET owner second", OK);
    other.check("SAVE", "-ERR\r\n");
    assert!(two.log().contains("another server is using it"));
    assert!(folder.refusal(&["--save", "60 1"]).contains("another server is using it"));
    stop(one);
    stop(two);
    let (two, mut other) = folder.start(&[]);
    other.check("GET owner", NULL);
    stop(two);
    first().1.check("GET owner", "$5\r\nfirst\r\n");
}

/// Takes the folder as another server would, whose lock file has `notes`.
fn hold_lock(folder: &Folder, notes: &str) -> fs::File {
    let path = folder.file().with_extension("rdb.lock");
    fs::write(&path, notes).unwrap();
    let lock = fs::File::open(path).unwrap();
    lock.lock().unwrap();
    lock
}

/// Lets go a moment after a server has found the folder taken.
fn release_once_noticed(lock: fs::File, notes: &str) {
    wait_until("it leaves a note", || lock.metadata().unwrap().len() > notes.len() as u64);
    thread::sleep(std::time::Duration::from_millis(50));
}

#[test]
fn a_neighbour_that_starts_at_the_same_moment_does_not_leave_the_file_to_grow_stale() {
    let folder = Folder::holding(3, true);
    let lock = hold_lock(&folder, "");
    let neighbour = thread::spawn(move || release_once_noticed(lock, ""));
    folder.start(&[]).1.check("DBSIZE", ":3\r\n");
    neighbour.join().unwrap();
    folder.start(&[]).1.check("DBSIZE", ":0\r\n");
}

#[test]
fn a_start_waits_too_for_a_stop_that_begins_while_it_starts() {
    // The users are read after the first look at the folder, and before it is claimed.
    let (folder, elsewhere) = (Folder::new(), Folder::new());
    let users = elsewhere.0.path().join("users.acl");
    assert!(std::process::Command::new("mkfifo").arg(&users).status().unwrap().success());
    thread::scope(|scope| {
        scope.spawn(|| {
            let pipe = fs::File::create(&users).unwrap();
            let lock = hold_lock(&folder, "stopping\n");
            drop(pipe);
            release_once_noticed(lock, "stopping\n");
        });
        stop(folder.start(&["--aclfile", users.to_str().unwrap()]).0);
    });
    assert_eq!(folder.names(), ["dump.rdb"]);
}

#[test]
fn a_hangup_is_ignored() {
    let folder = Folder::new();
    let (mut server, mut client) = folder.start(&[]);
    server.signal(libc::SIGHUP);
    client.check("SET k v", OK);
    stop(server);
    folder.start(&[]).1.check("DBSIZE", ":1\r\n");
}

#[test]
fn a_stop_kills_a_runaway_script_that_has_not_written_and_saves() {
    for script in ["while true do end", "redis.call('GET', 'key:' .. 1) while true do end"] {
        let folder = Folder::new();
        let (server, mut client) = folder.start(&["--busy-reply-threshold", "10"]);
        let mut other = server.client();
        fill(&mut client, 3, "v");
        client.send(["EVAL", script, "1", "key:0"]);
        wait_until("it is busy", || matches!(other.call("PING"), Frame::Error(_)));
        stop(server);
        folder.start(&[]).1.check("DBSIZE", ":3\r\n");
    }
}
