//! `CLIENT`, apart from pauses, and the `timeout` setting.

use std::collections::HashMap;
use std::time::Duration;

use super::*;

fn fields(line: &str) -> HashMap<&str, &str> {
    line.split_whitespace().map(|field| field.split_once('=').unwrap()).collect()
}

/// The named fields of a client's line, as another client sees them.
fn listed(viewer: &mut Client, id: i64, names: &str) -> String {
    let line = viewer.text(format!("CLIENT LIST ID {id}"));
    let fields = fields(&line);
    names.split(' ').map(|name| format!("{name}={}", fields[name])).collect::<Vec<_>>().join(" ")
}

fn listed_ids(viewer: &mut Client, request: &str) -> Vec<i64> {
    viewer.text(request).lines().map(|line| fields(line)["id"].parse().unwrap()).collect()
}

#[test]
fn a_name_is_one_printable_word_and_an_empty_one_removes_it() {
    let server = start(&[]);
    let mut client = server.client();
    client.check("CLIENT GETNAME", "$-1\r\n");
    client.check("CLIENT SETNAME web-1", OK);
    client.check(
        r#"CLIENT SETNAME "a\nid=7""#,
        "-ERR Client names cannot contain spaces, newlines or special characters.\r\n",
    );
    client.check("CLIENT GETNAME", "$5\r\nweb-1\r\n");
    client.check(r#"CLIENT SETNAME """#, OK);
    client.check("CLIENT GETNAME", "$-1\r\n");
}

#[test]
fn each_client_has_its_own_database_and_a_failed_select_leaves_it_there() {
    let server = start(&["--databases", "4"]);
    let (mut client, mut other) = (server.client(), server.client());
    client.check("SELECT 3", OK);
    client.check("SELECT 4", "-ERR DB index is out of range\r\n");
    client.check("SELECT x", "-ERR value is not an integer or out of range\r\n");
    client.check("CLIENT GETDB", ":3\r\n");
    other.check("CLIENT GETDB", ":0\r\n");

    client.check("SET k v", OK);
    other.check("EXISTS k", ":0\r\n");
    assert!(matches!(client.call("FLUSHDB IFDB 0"), Frame::Error(it) if it.starts_with("ERR ")));
    other.check("SWAPDB 0 3", OK);
    client.check("DBSIZE", ":0\r\n");
    other.check("MOVE k 3", ":1\r\n");
    client.check("FLUSHDB IFDB 3", OK);
    client.check("DBSIZE", ":0\r\n");
}

#[test]
fn the_list_shows_what_each_client_is_doing() {
    let server = start(&[]);
    let (mut viewer, mut client) = (server.client(), server.client());
    let id = client.integer("CLIENT ID");
    assert_eq!(
        listed(&mut viewer, id, "addr laddr name flags db multi cmd resp tot-net-in tot-cmds"),
        format!(
            "addr={} laddr={} name= flags=N db=0 multi=-1 cmd=client|id resp=2 tot-net-in=24 \
             tot-cmds=1",
            address_of(&client),
            server.address()
        )
    );
    client.pipeline([
        "HELLO 3 SETNAME worker",
        "CLIENT SETINFO LIB-NAME lib",
        "CLIENT SETINFO lib-ver 1.2",
        "CLIENT NO-EVICT on",
        "CLIENT NO-TOUCH on",
        "SELECT 5",
        "WATCH a b",
        "MULTI",
        "GET a",
    ]);
    assert_eq!(
        listed(&mut viewer, id, "name flags db multi watch cmd resp lib-name lib-ver"),
        "name=worker flags=xeT db=5 multi=1 watch=2 cmd=get resp=3 lib-name=lib lib-ver=1.2"
    );
    assert_eq!(viewer.info_number("watching_clients"), 1);
    client.check("RESET", "+RESET\r\n");
    client.send("BLPOP list 0");
    wait_for_blocked(&mut viewer, 1);
    assert_eq!(
        listed(&mut viewer, id, "name flags db multi watch cmd resp lib-name"),
        "name= flags=b db=0 multi=-1 watch=0 cmd=blpop resp=2 lib-name=lib"
    );
}

#[test]
fn a_client_sees_its_own_changes_within_one_pipeline() {
    let server = start(&[]);
    let replies = server.client().pipeline(["SELECT 2", "CLIENT INFO"]);
    let line = ebbcache_tests::text(&replies[1]);
    assert_eq!((fields(&line)["db"], fields(&line)["cmd"]), ("2", "client|info"));
}

#[test]
fn the_list_is_filtered_by_type_and_id() {
    let server = start(&[]);
    let (mut viewer, mut subscriber) = (server.client(), server.client());
    let ids = [viewer.integer("CLIENT ID"), subscriber.integer("CLIENT ID")];
    subscriber.call("SUBSCRIBE news");
    assert_eq!(listed_ids(&mut viewer, "CLIENT LIST"), ids);
    assert_eq!(listed_ids(&mut viewer, "CLIENT LIST TYPE normal"), [ids[0]]);
    assert_eq!(listed_ids(&mut viewer, "CLIENT LIST TYPE pubsub"), [ids[1]]);
    assert_eq!(listed_ids(&mut viewer, &format!("CLIENT LIST ID -1 {} 999", ids[1])), [ids[1]]);
    viewer.check("CLIENT LIST TYPE replica", "$0\r\n\r\n");
}

#[test]
fn a_list_too_large_for_memory_is_refused() {
    let server = start(&["--maxmemory", "8mb"]);
    let mut client = server.client();
    client.check(["CLIENT", "SETNAME", &"n".repeat(1 << 20)], OK);
    let ids = format!(" {}", client.integer("CLIENT ID")).repeat(100);
    let refusal = "-OOM the reply would be larger than memory allows\r\n";
    client.check(format!("CLIENT LIST ID{ids}"), refusal);
}

#[test]
fn kill_closes_those_who_pass_every_filter() {
    let server = start(&[]);
    let [mut operator, mut first, mut second, mut third] = [(); 4].map(|()| server.client());
    let id = first.integer("CLIENT ID");
    [&mut second, &mut third].into_iter().for_each(|client| client.check("PING", PONG));
    operator.check(format!("CLIENT KILL ID {id} ADDR {}", address_of(&second)), ":0\r\n");
    operator.check(format!("CLIENT KILL ID {id} MAXAGE 1000"), ":0\r\n");
    operator.check(format!("CLIENT KILL ID {id} TYPE normal USER default"), ":1\r\n");
    operator.check(format!("CLIENT KILL ID {id}"), ":0\r\n");
    operator.check(format!("CLIENT KILL {}", address_of(&second)), OK);
    operator.check(format!("CLIENT KILL {}", address_of(&second)), "-ERR No such client\r\n");
    operator.check(format!("CLIENT KILL LADDR {}", server.address()), ":1\r\n");
    assert_eq!(operator.info_number("connected_clients"), 1);
    for mut victim in [first, second, third] {
        assert_eq!(victim.read_until_closed(), b"");
    }
    operator.send_raw("CLIENT KILL SKIPME no\r\nPING\r\n");
    assert_eq!(operator.read_until_closed(), b":1\r\n");
}

#[test]
fn a_killed_client_is_given_no_element() {
    let server = start(&[]);
    let (mut operator, mut blocked) = (server.client(), server.client());
    let id = blocked.integer("CLIENT ID");
    blocked.send("BLPOP list 0");
    wait_for_blocked(&mut operator, 1);
    let replies = operator.pipeline([&format!("CLIENT KILL ID {id}"), "RPUSH list a", "LLEN list"]);
    assert_eq!(replies, [1, 1, 1].map(Frame::Integer));
    assert_eq!(blocked.read_until_closed(), b"");
}

#[test]
fn unblock_ends_a_wait_with_a_null_or_an_error() {
    let server = start(&[]);
    let (mut operator, mut blocked) = (server.client(), server.client());
    let id = blocked.integer("CLIENT ID");
    let error = "-UNBLOCKED client unblocked via CLIENT UNBLOCK\r\n";
    for (reason, reply) in [("", "*-1\r\n"), ("TIMEOUT", "*-1\r\n"), ("ERROR", error)] {
        blocked.send_raw("BLPOP list 0\r\nPING\r\n");
        wait_for_blocked(&mut operator, 1);
        operator.check(format!("CLIENT UNBLOCK {id} {reason}"), ":1\r\n");
        blocked.expect([reply, PONG].concat());
        operator.check(format!("CLIENT UNBLOCK {id} {reason}"), ":0\r\n");
    }
}

#[test]
fn replies_can_be_turned_off_or_skipped_for_blocking_commands_too() {
    let server = start(&[]);
    let mut client = server.client();
    client.send_raw("CLIENT REPLY OFF\r\nINCR n\r\nNOSUCH\r\nBLPOP list 0.001\r\n");
    client.send_raw("CLIENT REPLY SKIP\r\nINCR n\r\nINCR n\r\n");
    client.check("CLIENT REPLY ON", OK);
    client.send_raw("CLIENT REPLY SKIP\r\nBLPOP list 0.001\r\nCLIENT REPLY SKIP\r\nRESET\r\n");
    client.check("INCR n", ":4\r\n");
}

#[test]
fn no_touch_leaves_keys_unused() {
    let server = start(&["--lfu-log-factor", "0", "--lfu-decay-time", "0"]);
    let mut client = server.client();
    client.check("SET k v", OK);
    let frequency = client.integer("OBJECT FREQ k");
    client.pipeline(["CLIENT NO-TOUCH on", "GET k", "GET k"]);
    assert_eq!(client.integer("OBJECT FREQ k"), frequency);
    client.pipeline(["CLIENT NO-TOUCH off", "GET k"]);
    assert_eq!(client.integer("OBJECT FREQ k"), frequency + 1);
}

#[test]
fn bad_arguments_get_the_errors_of_redis() {
    let server = start(&[]);
    let mut client = server.client();
    for (request, error) in [
        ("KILL ID 0", "client-id should be greater than 0"),
        ("KILL ID 99 98", "syntax error"),
        ("KILL MAXAGE x", "maxage is not an integer or out of range"),
        ("KILL MAXAGE 0", "maxage should be greater than 0"),
        ("KILL TYPE x", "Unknown client type 'x'"),
        ("KILL USER x", "No such user 'x'"),
        ("KILL SKIPME x", "syntax error"),
        ("LIST ID x", "Invalid client ID"),
        ("LIST ID", "syntax error"),
        ("UNBLOCK x", "value is not an integer or out of range"),
        ("UNBLOCK x x", "CLIENT UNBLOCK reason should be TIMEOUT or ERROR"),
        ("SETINFO a b", "Unrecognized option 'a'"),
        ("SETINFO LIB-VER 'a b'", "LIB-VER cannot contain spaces, newlines or special characters."),
        ("PAUSE x", "timeout is not an integer or out of range"),
        ("PAUSE -1", "timeout is negative"),
        ("PAUSE 9223372036854775807", "timeout is out of range"),
        ("PAUSE x x", "CLIENT PAUSE mode must be WRITE or ALL"),
        (
            "PAUSE 1 ALL x",
            "unknown subcommand or wrong number of arguments for 'PAUSE'. Try CLIENT HELP.",
        ),
        ("REPLY x", "syntax error"),
        ("NO-TOUCH x", "syntax error"),
        ("MAINT_NOTIFICATIONS on", "unknown subcommand 'MAINT_NOTIFICATIONS'. Try CLIENT HELP."),
    ] {
        client.check(format!("CLIENT {request}"), format!("-ERR {error}\r\n"));
    }
}

#[test]
fn timeout_closes_the_idle_but_not_those_who_wait_or_are_still_sending() {
    let server = Server::start(&["--threads", "1", "--timeout", "1"]);
    let [mut blocked, mut subscriber, mut monitor, mut slow] = [(); 4].map(|()| server.client());
    blocked.send("BLPOP list 0");
    subscriber.call("SUBSCRIBE news");
    monitor.check("MONITOR", OK);
    slow.send_raw("EXISTS ");
    let mut idle = server.client();
    while idle.is_silent_for(Duration::from_millis(100)) {
        slow.send_raw("k");
    }
    assert_eq!(idle.read_until_closed(), b"");
    slow.send_raw("\r\n");
    slow.expect(":0\r\n");
    assert_eq!(slow.info_number("connected_clients"), 4);
}
