//! A replica of a primary that the test plays, and that misbehaves.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};

use ebbcache_protocol::encode_request;
use ebbcache_tests::TIMEOUT;

use super::*;

const ID: &str = "0123456789012345678901234567890123456789";
/// One key, `k`, with the value `copied`. A checksum of zeros is not checked.
const FILE: &[u8] = b"REDIS0009\xfe\x00\x00\x01k\x06copied\xff\0\0\0\0\0\0\0\0";

struct Link(BufReader<TcpStream>);

impl Link {
    /// Answers the handshake, and gives the words of `PSYNC`.
    fn accept(listener: &TcpListener) -> (Self, String) {
        let socket = listener.accept().unwrap().0;
        socket.set_read_timeout(Some(TIMEOUT)).unwrap();
        let mut link = Self(BufReader::new(socket));
        loop {
            match link.request() {
                request if request.starts_with("PSYNC") => return (link, request),
                _ => link.send("+OK\r\n"),
            }
        }
    }

    /// Has the replica at offset 100 with the key of `FILE`.
    fn copied(listener: &TcpListener) -> Self {
        let (mut link, _) = Self::accept(listener);
        link.send(format!("\n+FULLRESYNC {ID} 100\r\n\n\n$EOF:{ID}\r\n"));
        link.send([FILE, ID.as_bytes()].concat());
        assert_eq!(link.request(), "REPLCONF ACK 100");
        link
    }

    fn request(&mut self) -> String {
        let mut lines = (&mut self.0).lines().map(Result::unwrap).filter(|line| !line.is_empty());
        let count: usize = lines.next().unwrap()[1..].parse().unwrap();
        lines.take(2 * count).skip(1).step_by(2).collect::<Vec<_>>().join(" ")
    }

    fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
    }

    /// Gives the number of bytes.
    fn stream(&mut self, lines: &[&str]) -> u64 {
        let mut bytes = Vec::new();
        lines.iter().for_each(|it| encode_request(&mut bytes, &it.split(' ').collect::<Vec<_>>()));
        self.send(&bytes);
        bytes.len() as u64
    }
}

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
        (&["CONFIG SET maxmemory 1"], "config|set from the primary failed: ERR a primary may not"),
        (&["ACL DELUSER nobody"], "may not send"),
        (&["EVAL return 0"], "may not send"),
        (&["MULTI", "SHUTDOWN", "EXEC"], "may not send"),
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
