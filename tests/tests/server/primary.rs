//! The server as a primary, seen by a replica that the test plays by hand.

use std::fs;
use std::time::Duration;

use ebbcache_tests::{Client, Frame, Launch, Product, Server, text, wait_until};
use tempfile::TempDir;

const OK: &str = "+OK\r\n";
const NO_PINGS: [&str; 2] = ["--repl-ping-replica-period", "3600"];

struct Replica {
    link: Client,
    id: String,
    offset: usize,
}

/// The next line that is not a keep-alive.
fn line(link: &mut Client) -> String {
    let mut line = Vec::new();
    while !line.ends_with(b"\r\n") {
        line.extend(link.read_exact(1));
    }
    String::from_utf8(line).unwrap().trim().into()
}

fn greet(server: &Server) -> Client {
    let mut link = server.client();
    link.check("REPLCONF listening-port 7000 capa eof capa psync2", OK);
    link
}

impl Replica {
    fn copy(server: &Server) -> (Self, Vec<u8>) {
        let mut replica = Self::begin_copy(greet(server));
        let file = replica.read_file();
        replica.ack();
        (replica, file)
    }

    fn begin_copy(mut link: Client) -> Self {
        link.send("PSYNC ? -1");
        let answer = line(&mut link);
        let ["+FULLRESYNC", id, offset] = answer.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{answer}")
        };
        Self { link, id: id.into(), offset: offset.parse().unwrap() }
    }

    fn read_file(&mut self) -> Vec<u8> {
        let len = line(&mut self.link)[1..].parse().unwrap();
        self.link.read_exact(len)
    }

    /// Connects anew. False if it would need a full copy.
    fn resume(&mut self, server: &Server) -> bool {
        self.link = greet(server);
        self.link.send(["PSYNC", &self.id, &(self.offset + 1).to_string()]);
        line(&mut self.link).strip_prefix("+CONTINUE ").map(|id| self.id = id.into()).is_some()
    }

    fn ack(&mut self) {
        self.link.send(["REPLCONF", "ACK", &self.offset.to_string()]);
    }

    fn next(&mut self) -> String {
        let Frame::Array(words) = self.link.read() else { panic!("not a command") };
        let words: Vec<_> = words.iter().map(text).collect();
        let framed = |len: usize| len.to_string().len() + 3;
        self.offset += framed(words.len());
        self.offset += words.iter().map(|word| framed(word.len()) + word.len() + 2).sum::<usize>();
        words.join(" ")
    }

    #[track_caller]
    fn expect(&mut self, commands: &[&str]) {
        commands.iter().for_each(|command| assert_eq!(self.next(), *command));
    }
}

fn started_in(folder: &TempDir) -> Server {
    let dir = ["--dir", folder.path().to_str().unwrap()];
    let server =
        Launch::new(Product::Ebbcache).default_saving().flags(&dir).flags(&NO_PINGS).start();
    wait_until("the load ends", || server.client().info_number("loading") == 0);
    server
}

fn loaded(file: &[u8]) -> (Client, Server, TempDir) {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("dump.rdb"), file).unwrap();
    let server = started_in(&folder);
    (server.client(), server, folder)
}

fn await_replicas(client: &mut Client, count: u64) {
    wait_until("the replicas are counted", || client.info_number("connected_slaves") == count);
}

#[test]
fn a_replica_gets_a_copy_and_then_every_change_and_message() {
    let server = Server::start(&NO_PINGS);
    let mut client = server.client();
    client.check("SET before 1", OK);
    let (mut replica, file) = Replica::copy(&server);
    client.pipeline(["SET after 2", "GET after", "PUBLISH news hi", "SELECT 3", "INCR n"]);
    replica.expect(&["SELECT 0", "SET after 2", "PUBLISH news hi", "SELECT 3", "INCR n"]);
    loaded(&file).0.check("KEYS *", "*1\r\n$6\r\nbefore\r\n");

    replica.ack();
    let described = format!("ip=127.0.0.1,port=7000,state=online,offset={},", replica.offset);
    wait_until("it is heard", || client.info_field("slave0").unwrap().starts_with(&described));
    assert_eq!(client.info_field("master_replid").unwrap(), replica.id);
    let (offset, len) = (replica.offset, replica.offset.to_string().len());
    let listed = format!("*1\r\n*3\r\n$9\r\n127.0.0.1\r\n$4\r\n7000\r\n${len}\r\n{offset}\r\n");
    client.check("ROLE", format!("*3\r\n$6\r\nmaster\r\n:{offset}\r\n{listed}"));
    assert!(client.text("CLIENT LIST TYPE replica").contains(" flags=S "));
    client.check("CLIENT KILL TYPE normal", ":0\r\n");
    client.check("CLIENT KILL TYPE slave", ":1\r\n");
    assert_eq!(replica.link.read_until_closed(), b"");
    await_replicas(&mut client, 0);
}

#[test]
fn a_replica_returns_without_a_copy_as_long_as_the_backlog_reaches() {
    let server = Server::start(&[&NO_PINGS[..], &["--repl-backlog-size", "100kb"]].concat());
    let (mut client, (mut replica, _)) = (server.client(), Replica::copy(&server));
    client.check("CLIENT KILL TYPE replica", ":1\r\n");
    client.check("SET missed 1", OK);
    assert!(replica.resume(&server));
    replica.expect(&["SELECT 0", "SET missed 1"]);

    client.check("CLIENT KILL TYPE replica", ":1\r\n");
    await_replicas(&mut client, 0);
    client.pipeline((0..400).map(|n| format!("SET k {n:01000}")));
    assert!(!replica.resume(&server));
    let counts = ["sync_full", "sync_partial_ok", "sync_partial_err"];
    assert_eq!(counts.map(|name| client.info_number(name)), [2, 1, 1]);
    replica.offset = 1 << 40;
    assert!(!replica.resume(&server));
}

#[test]
fn once_the_backlog_is_dropped_no_offset_is_trusted() {
    let server = Server::start(&[&NO_PINGS[..], &["--repl-backlog-ttl", "1"]].concat());
    let (mut client, (mut replica, _)) = (server.client(), Replica::copy(&server));
    client.check("CLIENT KILL TYPE replica", ":1\r\n");
    wait_until("it is dropped", || client.info_number("repl_backlog_active") == 0);
    client.check("SET unrecorded 1", OK);
    let _other = Replica::copy(&server);
    assert!(!replica.resume(&server));
}

#[test]
fn a_stop_waits_for_replicas_and_they_go_on_after_the_restart() {
    let folder = TempDir::new().unwrap();
    let mut server = started_in(&folder);
    let (mut client, (mut replica, _)) = (server.client(), Replica::copy(&server));
    client.check("SET kept 1", OK);
    client.check("SET brief 1 PX 1500", OK);
    client.send("SHUTDOWN");
    replica.expect(&["SELECT 0", "SET kept 1"]);
    assert!(replica.next().starts_with("SET brief 1"));
    replica.expect(&["REPLCONF GETACK *"]);
    assert!(replica.link.is_silent_for(Duration::from_millis(1500)));
    assert!(!folder.path().join("dump.rdb").exists());
    replica.ack();
    assert!(server.wait().status.success());

    let (server, old_id) = (started_in(&folder), replica.id.clone());
    assert!(replica.resume(&server) && replica.id != old_id);
    replica.expect(&["SELECT 0"]);
    assert!(matches!(&*replica.next(), "DEL brief" | "UNLINK brief"));
    server.client().check("INCR kept", ":2\r\n");
    replica.expect(&["INCR kept"]);
}

#[test]
fn a_stop_gives_up_on_a_replica_after_its_timeout_or_at_once() {
    for (seconds, request) in [("1", "SHUTDOWN"), ("3600", "SHUTDOWN NOW")] {
        let mut server = Server::start(&["--shutdown-timeout", seconds]);
        let (mut client, _replica) = (server.client(), Replica::copy(&server));
        client.check("SET k v", OK);
        client.send(request);
        assert!(server.wait().status.success());
    }
}

#[test]
fn a_replica_that_is_ahead_of_the_file_that_a_crash_left_gets_a_copy() {
    let server = Server::start(&NO_PINGS);
    let (mut client, (mut replica, _)) = (server.client(), Replica::copy(&server));
    client.check("SAVE", OK);
    client.check("SET lost 1", OK);
    replica.expect(&["SELECT 0", "SET lost 1"]);
    let (mut client, server, _folder) = loaded(&fs::read(server.dir().join("dump.rdb")).unwrap());
    client.check("SET another-key-in-its-place 1", OK);
    assert!(!replica.resume(&server));
}

#[test]
fn wait_covers_what_a_client_took_while_it_was_blocked() {
    let server = Server::start(&NO_PINGS);
    let (mut consumer, mut producer) = (server.client(), server.client());
    let (mut replica, _) = Replica::copy(&server);
    consumer.check("WAIT 1 0", ":1\r\n");
    consumer.send("BLMOVE jobs taken LEFT LEFT 0");
    wait_until("it blocks", || producer.info_number("blocked_clients") == 1);
    producer.check("RPUSH jobs a", ":1\r\n");
    consumer.expect("$1\r\na\r\n");
    consumer.check("WAIT 1 20", ":0\r\n");
    while replica.next() != "EXEC" {}
    // The replica never confirms this, and the consumer need not wait for it.
    producer.check("SET later 1", OK);
    replica.ack();
    consumer.check("WAIT 1 0", ":1\r\n");
    consumer.check("BLPOP jobs 0.001", "*-1\r\n");
    consumer.check("WAIT 1 0", ":1\r\n");
}

#[test]
fn wait_ends_when_the_server_becomes_a_replica() {
    let (server, successor) = (Server::start(&[]), Server::start(&[]));
    let (mut client, mut operator) = (server.client(), server.client());
    client.send("WAIT 1 0");
    wait_until("it blocks", || operator.info_number("blocked_clients") == 1);
    operator.check(["REPLICAOF", "127.0.0.1", &successor.port().to_string()], OK);
    client.expect(":0\r\n");
}

#[test]
fn wait_counts_only_replicas_that_have_applied_the_clients_writes() {
    let server = Server::start(&NO_PINGS);
    let (mut client, mut other) = (server.client(), server.client());
    client.check("SET k 0", OK);
    let mut replica = Replica::begin_copy(greet(&server));
    replica.read_file();
    client.check("WAIT 1 20", ":0\r\n");
    replica.expect(&["REPLCONF GETACK *"]);
    replica.ack();
    client.check("WAIT 1 0", ":1\r\n");

    client.check("SET k 1", OK);
    client.pipeline(["MULTI", "WAIT 1 0"]);
    client.check("EXEC", "*1\r\n:0\r\n");
    client.send("WAIT 1 0");
    while replica.next() != "SET k 1" {}
    replica.expect(&["REPLCONF GETACK *"]);
    assert!(client.is_silent_for(Duration::from_millis(50)));
    replica.ack();
    client.expect(":1\r\n");

    client.check("WAIT 2 20", ":1\r\n");
    let id = client.integer("CLIENT ID").to_string();
    client.send("WAIT 2 0");
    wait_until("it is unblocked", || other.integer(["CLIENT", "UNBLOCK", &id]) == 1);
    client.expect(":1\r\n");
}

#[test]
fn writes_are_refused_while_too_few_replicas_keep_up() {
    let server = Server::start(&["--min-replicas-to-write", "1"]);
    let (mut client, refusal) =
        (server.client(), "-NOREPLICAS Not enough good replicas to write.\r\n");
    client.check("SET k v", refusal);
    client.check("GET k", "$-1\r\n");
    let mut replica = Replica::copy(&server).0;
    wait_until("it takes writes", || matches!(client.call("SET k v"), Frame::Simple(_)));
    client.check("CONFIG SET min-replicas-max-lag 1", OK);
    wait_until("it lags", || matches!(client.call("SET k v"), Frame::Error(_)));
    assert_eq!(client.info_number("min_slaves_good_slaves"), 0);
    client.check("CONFIG SET min-replicas-max-lag 100", OK);
    replica.ack();
    client.check("SET k v", OK);
    drop(replica);
    wait_until("it is missed", || matches!(client.call("SET k v"), Frame::Error(_)));
}

#[test]
fn a_replica_is_pinged_and_is_dropped_if_it_stays_silent() {
    let server = Server::start(&["--repl-ping-replica-period", "1"]);
    let mut replica = Replica::copy(&server).0;
    replica.expect(&["PING"]);
    server.client().check("CONFIG SET repl-timeout 1", OK);
    replica.link.read_until_closed();
    assert!(server.log().contains("silent for repl-timeout"));
}

#[test]
fn what_stalled_replicas_are_owed_waits_on_the_disk_and_arrives_in_order() {
    const WRITES: usize = 400;
    let server = Server::start(&[&NO_PINGS[..], &["--rdbcompression", "no"]].concat());
    let (mut client, write) = (server.client(), |n| format!("SET k {n}{}", "v".repeat(100_000)));
    client.check("SETRANGE fills-the-socket 20000000 v", ":20000001\r\n");
    let (online, mut copying) = (Replica::copy(&server).0, Replica::begin_copy(greet(&server)));
    (0..WRITES).for_each(|n| client.check(&*write(n), OK));
    wait_until("it is spilled", || client.info_number("mem_total_replication_buffers") < 3 << 20);
    copying.read_file();
    for mut replica in [online, copying] {
        replica.expect(&["SELECT 0"]);
        (0..WRITES).for_each(|n| assert!(replica.next() == write(n), "{n}"));
    }
    assert_eq!(client.info_number("sync_full"), 2);
}

#[test]
fn a_replica_that_is_far_further_behind_than_the_data_set_is_large_is_dropped() {
    let server = Server::start(&["--client-output-buffer-limit", "replica 1mb 0 0"]);
    let (mut client, _replica) = (server.client(), Replica::copy(&server));
    let value = "v".repeat(100_000);
    wait_until("it is dropped", || {
        client.pipeline([["SET", "k", &value]; 20]);
        client.info_number("connected_slaves") == 0
    });
    assert!(server.log().contains("over client-output-buffer-limit"));
}

#[test]
fn valkey_gets_field_ttls_in_its_own_form_whatever_the_setting() {
    let server = Server::start(&["--rdb-field-ttls", "expire-key"]);
    server.client().check("HSETEX h EX 1000 FIELDS 1 f v", ":1\r\n");
    assert!(Replica::copy(&server).1.starts_with(b"REDIS0012"));
    let mut link = greet(&server);
    link.check("REPLCONF version 9.1.0", OK);
    assert!(Replica::begin_copy(link).read_file().starts_with(b"VALKEY080"));
}

#[test]
fn a_link_runs_no_commands_and_an_address_cannot_forge_a_line_of_info() {
    let server = Server::start(&NO_PINGS);
    let mut client = server.client();
    let refusal = "-ERR REPLCONF ip-address is not an address or a host name\r\n";
    client.check(["REPLCONF", "ip-address", "a\r\nrole:slave"], refusal);
    client.check("PSYNC ? x", "-ERR value is not an integer or out of range\r\n");
    let mut replica = Replica::copy(&server).0;
    replica.link.send("SET k v");
    replica.link.send_raw([b'x'; 5000]);
    await_replicas(&mut client, 0);
    client.check("DBSIZE", ":0\r\n");
}

#[test]
fn a_script_chooses_which_of_its_writes_replicas_get() {
    let server = Server::start(&NO_PINGS);
    let mut client = server.client();
    let (mut replica, _) = Replica::copy(&server);
    let script = "for _, flag in ipairs(ARGV) do
        redis.set_repl(redis['REPL_' .. flag])
        redis.call('INCR', flag)
        redis.call('SETEX', 'timed', 100, flag)
        redis.set_repl(redis.REPL_NONE)
        redis.call('PERSIST', 'timed')
    end";
    client.call(["EVAL", script, "0", "NONE"]);
    client.call(["EVAL", "redis.call('INCR', 'next')", "0"]);
    replica.expect(&["SELECT 0", "INCR next"]);
    client.check("EXISTS NONE timed", ":2\r\n");
    for flag in ["AOF", "REPLICA", "ALL"] {
        client.call(["EVAL", script, "0", "NONE", flag]);
        replica.expect(&["MULTI", &format!("INCR {flag}")]);
        assert!(replica.next().starts_with(&format!("SET timed {flag} PXAT ")));
        replica.expect(&["EXEC"]);
    }
}

#[test]
fn a_script_whose_effects_dwarf_the_data_runs_whole_and_its_replica_needs_a_copy() {
    let server = Server::start(&NO_PINGS);
    let (mut client, (mut replica, _)) = (server.client(), Replica::copy(&server));
    let script = "for i = 1, 110 do redis.call('SET', 'k', ARGV[1]) redis.call('INCR', 'n') end";
    client.check(["EVAL", script, "0", &"v".repeat(1 << 20)], "$-1\r\n");
    assert_eq!(replica.link.read_until_closed().len(), 0);
    assert!(!replica.resume(&server));
    client.check("WAIT 1 20", ":0\r\n");
    loaded(&Replica::copy(&server).1).0.check("GET n", "$3\r\n110\r\n");
}
