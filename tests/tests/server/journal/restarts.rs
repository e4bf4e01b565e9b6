//! What comes back after a kill, and what is in the files.

use ebbcache_tests::{Contents, text};
use rand::prelude::*;

use super::*;

const DATABASES: [&str; 3] = ["0", "1", "15"];
const LIBRARY: &str = "#!lua name=lib\nredis.register_function('one', function() return 1 end)";

/// As in Redis, a consumer counts as seen when its commands are replayed.
fn forget_when_seen(fact: &mut Frame) {
    match fact {
        Frame::Array(items) => items.iter_mut().for_each(forget_when_seen),
        Frame::Map(fields) => {
            fields.retain(|(name, _)| !matches!(&*text(name), "seen-time" | "active-time"));
            fields.iter_mut().for_each(|(_, value)| forget_when_seen(value));
        }
        _ => {}
    }
}

fn contents(server: &Server) -> Contents {
    let mut contents = contents_of(server, &DATABASES);
    contents.values_mut().flatten().for_each(forget_when_seen);
    contents
}

fn differences(found: &Contents, expected: &Contents) -> Vec<String> {
    let keys = found.keys().chain(expected.keys()).filter(|it| found.get(it) != expected.get(it));
    keys.map(|(_, key)| key.escape_ascii().to_string()).collect()
}

#[test]
fn every_kind_of_change_survives_a_kill_before_and_after_a_rewrite_in_either_form() {
    let keys = include_str!("../../../fixtures/keys.txt");
    let more = [
        include_str!("../../../fixtures/field-deadlines.txt"),
        include_str!("../../../fixtures/groups.txt"),
    ];
    for (form, base) in [("yes", "appendonly.aof.2.base.rdb"), ("no", "appendonly.aof.2.base.aof")]
    {
        let (folder, flags) = (Folder::new(), ["--aof-use-rdb-preamble", form]);
        let (server, mut client) = folder.start(&flags);
        [keys, more[0], more[1]].into_iter().for_each(|script| run(&mut server.client(), script));
        client.check(["FUNCTION", "LOAD", LIBRARY], bulk("lib"));
        let before = contents(&server);
        drop(server);

        let (server, mut client) = folder.start(&flags);
        assert_eq!(differences(&contents(&server), &before), [""; 0]);
        rewrite(&mut client);
        let names = [base, "appendonly.aof.2.incr.aof", "appendonly.aof.manifest"];
        assert_eq!(folder.names("appendonlydir"), names);
        run(&mut client, "SELECT 1\nSADD later 1 2 3\nSPOP later\nSWAPDB 1 15");
        let before = contents(&server);
        drop(server);

        let (server, mut client) = folder.start(&flags);
        assert_eq!(differences(&contents(&server), &before), [""; 0]);
        client.check("FCALL one 0", ":1\r\n");
        assert_eq!(client.info_field("cmdstat_sadd"), None);
    }
}

#[test]
fn nothing_expires_while_the_log_is_replayed() {
    let folder = Folder::new();
    fs::write(
        folder.path("appendonly.aof"),
        super::damage::encode(&[
            "SET kept 1 PXAT 5",
            "INCR kept",
            "PERSIST kept",
            "SET gone 1 PXAT 5",
            "INCR gone",
        ]),
    )
    .unwrap();
    let (_server, mut client) = folder.start(&[]);
    client.check("MGET kept gone", "*2\r\n$1\r\n2\r\n$-1\r\n");
    wait_until("expiry goes on", || client.integer("DBSIZE") == 1);
}

#[test]
fn the_file_has_changes_and_timestamps_but_no_messages() {
    let folder = Folder::new();
    let (_server, mut client) = folder.start(&["--aof-timestamp-enabled", "yes"]);
    run(&mut client, "PUBLISH channel secret\nGET k\nDEL k");
    assert_eq!(folder.read(FIRST_INCREMENT).matches("secret").count(), 0);
    client.check("SET k v", OK);
    let file = folder.read(FIRST_INCREMENT);
    assert!(
        file.starts_with("#TS:1") && file.ends_with("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$1\r\nv\r\n"),
        "{file}"
    );
}

#[test]
fn it_is_turned_on_and_off_while_the_server_runs() {
    let folder = Folder::new();
    let (server, mut client) = folder.start(OFF);
    client.check("WAITAOF 0 0 0", "*2\r\n:0\r\n:0\r\n");
    run(&mut client, "SET before 1\nCONFIG SET appendonly yes\nSET during 1");
    client.check("WAITAOF 1 0 0", "*2\r\n:1\r\n:0\r\n");
    await_rewrite(&mut client);
    run(&mut client, "CONFIG SET appendonly no");
    run(&mut client, "SET between 1");
    assert!(!folder.read(FIRST_INCREMENT).contains("between"));
    run(&mut client, "CONFIG SET appendonly yes");
    await_rewrite(&mut client);
    run(&mut client, "SET after 1");
    drop(server);
    assert_eq!(folder.start(&[]).1.integer("EXISTS before during between after"), 4);
    assert_eq!(folder.names("appendonlydir").len(), 3);
}

#[test]
fn a_stop_just_after_it_was_turned_on_still_writes_it() {
    let folder = Folder::new();
    let (mut server, mut client) = folder.start(&["--appendonly", "no", "--save", ""]);
    client.send_raw("SET k v\r\nCONFIG SET appendonly yes\r\nSHUTDOWN\r\n");
    assert!(server.wait().status.success());
    folder.start(&[]).1.check("GET k", bulk("v"));
}

#[test]
fn it_is_rewritten_once_it_has_grown_and_a_save_meanwhile_waits_its_turn() {
    let folder = Folder::new();
    let (server, mut client) = folder.start(&["--auto-aof-rewrite-min-size", "100kb"]);
    let value = "v".repeat(10_000);
    (0..9).for_each(|_| client.check(["SET", "k", &value], OK));
    assert_eq!(client.info_number("aof_rewrites"), 1);
    (0..2).for_each(|_| client.check(["SET", "k", &value], OK));
    wait_for(&mut client, "aof_rewrites", "2");
    assert!(client.info_number("aof_current_size") < 30_000);
    run(&mut client, "BGREWRITEAOF\nSAVE");
    wait_for(&mut client, "aof_rewrites", "3");
    drop(server);
    folder.start(&[]).1.check("GET k", bulk(&value));
}

#[test]
fn evictions_are_replayed_and_the_load_makes_none() {
    let folder = Folder::new();
    let flags =
        ["--maxmemory", "1mb", "--maxmemory-policy", "allkeys-lru", "--value-compression", "no"];
    let (server, mut client) = folder.start(&flags);
    let value = "v".repeat(2000);
    client.pipeline((0..1000).map(|n| ["SET".to_owned(), format!("k{n}"), value.clone()]));
    assert!(client.info_number("evicted_keys") > 100);
    run(&mut client, "CONFIG SET maxmemory 0\nSET last 1");
    let keys = client.integer("DBSIZE");
    drop(server);
    let (_server, mut client) =
        folder.start(&["--maxmemory", "500kb", "--value-compression", "no"]);
    assert_eq!(client.integer("DBSIZE"), keys);
}

#[test]
fn two_servers_do_not_share_a_log() {
    let folder = Folder::new();
    let (_first, mut client) = folder.start(&[]);
    client.check("SET k v", OK);
    assert_has(&folder.refusal(&[]), &["another server is using it"]);
    folder
        .start(&["--appendfilename", "second log", "--dbfilename", "second.rdb"])
        .1
        .check("GET k", NULL);
    folder.start(OFF).1.check("GET k", NULL);
    assert!(folder.path(MANIFEST).exists());
}

/// Long runs of commands on one key each, with others between them that order the lanes.
fn mixed_log() -> Vec<String> {
    let mut random = StdRng::seed_from_u64(1);
    let command = |number: usize| {
        let [a, b] = [(); 2].map(|()| random.random_range(0..20));
        let database = DATABASES.choose(&mut random).unwrap();
        match random.random_range(0..3000) {
            0 => format!("SELECT {database}"),
            1 => format!("LMOVE list{a} list{b} RIGHT LEFT"),
            2 => format!("RENAME text{a} text{b}"),
            3 => format!("SWAPDB 0 {database}"),
            4..10 => format!("RPUSH text{a} misfit"),
            10..1500 => format!("RPUSH list{a} {number}"),
            _ => format!("APPEND text{a} {number}"),
        }
    };
    (0..30_000).map(command).collect()
}

#[test]
fn a_log_that_several_threads_replay_gives_what_its_commands_give_in_order() {
    let (commands, model) = (mixed_log(), Server::start(&[]));
    model.client().pipeline(commands.iter().map(String::as_str));
    let log = super::damage::encode(&commands.iter().map(String::as_str).collect::<Vec<_>>());
    for threads in ["2", "3"] {
        let folder = Folder::new();
        fs::write(folder.path("appendonly.aof"), &log).unwrap();
        let (server, _) = folder.start(&["--threads", threads]);
        assert_eq!(differences(&contents(&server), &contents(&model)), [""; 0]);
    }
}

#[test]
fn the_first_command_that_fails_is_named_whichever_thread_meets_it() {
    let sound = super::damage::encode(&["SET a 1"; 600]);
    let failing: Vec<_> = (0..20).map(|key| format!("INCRBY k{key} x")).collect();
    let failing = super::damage::encode(&failing.iter().map(String::as_str).collect::<Vec<_>>());
    let folder = Folder::new();
    fs::write(folder.path("appendonly.aof"), [&sound[..], &failing].concat()).unwrap();
    let log = folder.refusal(&["--threads", "4"]);
    assert!(
        log.contains(&format!("offset {}", sound.len())) && log.contains("INCRBY failed"),
        "{log}"
    );
}

#[test]
fn a_misfit_does_not_excuse_the_unknown_command_after_it() {
    let (folder, sound) = (Folder::new(), super::damage::encode(&["SET a 1", "LPUSH a x"]));
    let log = [&sound[..], &super::damage::encode(&["NOSUCH a", "SET b 1"])].concat();
    fs::write(folder.path("appendonly.aof"), log).unwrap();
    assert!(folder.refusal(&[]).contains("NOSUCH failed"));
}

#[test]
fn a_logged_command_keeps_its_order_when_another_has_taken_its_name() {
    let commands = (0..1000)
        .flat_map(|n| [format!("SET a{n} 1"), format!("RENAME a{n} b{n}"), format!("INCR b{n}")]);
    let (folder, commands) = (Folder::new(), commands.collect::<Vec<_>>());
    let log = super::damage::encode(&commands.iter().map(String::as_str).collect::<Vec<_>>());
    fs::write(folder.path("appendonly.aof"), log).unwrap();
    let renames = ["--rename-command", "RENAME", "x", "--rename-command", "APPEND", "RENAME"];
    let (_server, mut client) = folder.start(&renames);
    let values = client.pipeline((0..1000).map(|n| format!("GET b{n}")));
    assert!(values.iter().all(|value| text(value) == "2"));
}
