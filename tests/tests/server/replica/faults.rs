//! A replica of a primary that the test plays, and that misbehaves.

use std::net::TcpListener;

use super::played::{FILE, ID, Link};
use super::*;

fn listen() -> (TcpListener, Server, Client, String) {
    let (listener, replica) = (TcpListener::bind("127.0.0.1:0").unwrap(), start(&[]));
    let follow = format!("REPLICAOF {}", address(listener.local_addr().unwrap().port()));
    let mut client = replica.client();
    client.check("SET k own", OK);
    client.check(follow.as_str(), OK);
    (listener, replica, client, follow)
}

#[test]
fn a_transfer_that_is_cut_short_or_damaged_loses_nothing() {
    let (listener, _replica, mut client, _) = listen();
    let damaged = [&FILE[..FILE.len() - 1], b"\x01"].concat();
    for file in [&FILE[..12], &damaged] {
        let (mut link, _) = Link::accept(&listener);
        client.check("GET k", "$3\r\nown\r\n");
        link.send(format!("+FULLRESYNC {ID} 100\r\n${}\r\n", FILE.len()));
        link.send(file);
    }
    let (mut link, _) = Link::accept(&listener);
    client.check("GET k", "$3\r\nown\r\n");
    link.send(format!("+FULLRESYNC {ID} 100\r\n${}\r\n", FILE.len()));
    link.send([FILE, b"*3\r\n$6\r\nAPPEND\r\n$1\r\nk\r\n$1\r\n!\r\n"].concat());
    wait_until("the copy is served", || reply_to(&mut client, "GET k") == "$7\r\ncopied!\r\n");
}

#[test]
fn a_transaction_that_is_cut_in_two_is_asked_for_again_from_its_start() {
    let (listener, _replica, mut client, _) = listen();
    let mut link = Link::copied(&listener);
    let offset = 100 + link.stream(&["SELECT 1", "SCRIPT FLUSH", "INCR n", "PING"]);
    wait_for(&mut client, "slave_repl_offset", &offset.to_string());
    link.stream(&["MULTI", "INCR n"]);
    drop(link);
    let (mut link, request) = Link::accept(&listener);
    assert_eq!(request, format!("PSYNC {ID} {}", offset + 1));
    link.send("+CONTINUE\r\n");
    let offset = offset + link.stream(&["MULTI", "INCR n", "INCR n", "EXEC", "REPLCONF GETACK *"]);
    while link.request() != format!("REPLCONF ACK {offset}") {}
    client.check("SELECT 1", OK);
    client.check("GET n", "$1\r\n3\r\n");
}

#[test]
fn an_expired_key_is_hidden_and_stays_for_the_primary() {
    let (listener, _replica, mut client, _) = listen();
    let mut link = Link::copied(&listener);
    link.stream(&["SET n 5 PXAT 1000"]);
    wait_until("the key is stored", || client.integer("DBSIZE") == 2);
    client.check("GET n", "$-1\r\n");
    link.stream(&["INCR n", "PERSIST n"]);
    wait_until("the key is back", || client.integer("EXISTS n") == 1);
    client.check("GET n", "$1\r\n6\r\n");
}

#[test]
fn a_command_that_is_unknown_forbidden_or_failing_stops_the_replica_until_it_is_told_again() {
    let (listener, _replica, mut client, follow) = listen();
    for (lines, cause) in [
        (&["NOSUCH secret"][..], "unknown command 'NOSUCH'"),
        (&["CONFIG SET maxmemory 1"], "config|set from the primary failed: ERR a log of changes"),
        (&["ACL DELUSER nobody"], "may not hold"),
        (&["EVAL return 0"], "may not hold"),
        (&["MULTI", "SHUTDOWN", "EXEC"], "may not hold"),
        (&["MULTI", "LPUSH k v", "EXEC"], "WRONGTYPE"),
        (&["BLPOP none 0"], "blocks"),
    ] {
        let mut link = Link::copied(&listener);
        link.stream(&[lines, &["SET later 1"]].concat());
        wait_for(&mut client, "slave_priority", "0");
        wait_until("it stops", || client.info_field("master_link_stopped_because").is_some());
        let refusal = reply_to(&mut client, "GET k");
        assert!(refusal.contains("MASTERDOWN") && refusal.contains(cause), "{refusal}");
        assert!(!refusal.contains("secret") && client.text("INFO keyspace").contains("keys=1,"));
        client.check(follow.as_str(), OK);
        assert!(reply_to(&mut client, "GET k").contains("waits for a new copy"));
    }
    assert_eq!(Link::accept(&listener).1, "PSYNC ? -1");
    assert_eq!(client.info_number("maxmemory"), start(&[]).client().info_number("maxmemory"));
}

#[test]
fn a_replica_that_has_stopped_serves_no_keys_after_a_restart_until_it_has_a_new_copy() {
    // After a crash it has a snapshot from before it stopped, with an offset to go on from.
    for is_clean in [true, false] {
        let (node, listener) = (Node::new(), TcpListener::bind("127.0.0.1:0").unwrap());
        let primary = address(listener.local_addr().unwrap().port());
        let start = || node.start(&["--replicaof", &primary, "--save", "3600 1"]);
        let mut replica = start();
        let (mut link, mut client) = (Link::copied(&listener), replica.client());
        client.check("SAVE", OK);
        link.stream(&["NOSUCH"]);
        wait_until("it stops", || client.info_field("master_link_stopped_because").is_some());
        replica.signal(if is_clean { libc::SIGTERM } else { libc::SIGKILL });
        replica.wait();

        let replica = start();
        let ((link, request), mut client) = (Link::accept(&listener), replica.client());
        assert_eq!((&*request, client.info_number("slave_priority")), ("PSYNC ? -1", 0));
        assert!(reply_to(&mut client, "GET k").contains("waits for a new copy"));
        drop(link);
        let _link = Link::copied(&listener);
        client.check("SAVE", OK);
        drop(replica);

        let replica = start();
        assert_eq!(Link::accept(&listener).1, format!("PSYNC {ID} 101"));
        replica.client().check("GET k", "$6\r\ncopied\r\n");
    }
}
