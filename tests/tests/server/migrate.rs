//! `MIGRATE`, to a second server and to a target that the test plays itself.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};

use ebbcache_tests::{Client, Frame, Port, Server, TIMEOUT, text, wait_until};

const OK: &str = "+OK\r\n";

fn migrate(port: u16, rest: &str) -> Vec<String> {
    let request = format!("MIGRATE 127.0.0.1 {port} {rest}");
    request.split(' ').map(|word| word.replace("''", "")).collect()
}

fn refusal(cause: &str) -> String {
    format!("-ERR Target instance replied with error: {cause}\r\n")
}

#[test]
fn keys_move_with_their_ttls_and_a_replica_deletes_them_too() {
    let (source, target) = (Server::start(&[]), Server::start(&["--requirepass", "keys"]));
    let replica = Server::start(&["--replicaof", "127.0.0.1", &source.port().to_string()]);
    let (mut here, mut there, port) = (source.client(), target.client(), target.port());
    here.pipeline(["SET a 1 EX 1000", "RPUSH b x y", "HSET c f v", "SET d 4"]);
    wait_until("the replica has them", || replica.client().call("DBSIZE") == Frame::Integer(4));
    there.pipeline(["AUTH keys", "SELECT 2", "SET c old"]);

    here.check(migrate(port, "none 2 60000 AUTH keys"), "+NOKEY\r\n");
    here.check(migrate(port, "a 2 60000"), refusal("NOAUTH Authentication required."));
    here.check(migrate(port, "a 99 60000 AUTH keys"), refusal("ERR DB index is out of range"));
    let busy = refusal("BUSYKEY Target key name already exists.");
    here.check(migrate(port, "'' 2 60000 AUTH keys KEYS a c b a none"), busy);
    assert_eq!((here.integer("EXISTS a b"), here.integer("EXISTS c")), (0, 1));
    assert!((1..=1000).contains(&there.integer("TTL a")));
    there.check("LRANGE b 0 -1", "*2\r\n$1\r\nx\r\n$1\r\ny\r\n");

    here.check(migrate(port, "c 2 60000 REPLACE AUTH2 default keys"), OK);
    here.check(migrate(port, "d 2 60000 COPY AUTH keys"), OK);
    assert_eq!((there.text("HGET c f"), there.text("GET d")), ("v".into(), "4".into()));
    here.check("KEYS *", "*1\r\n$1\r\nd\r\n");
    wait_until("the replica follows", || replica.client().call("DBSIZE") == Frame::Integer(1));
    there.check("SELECT 0", OK);
    there.check("DBSIZE", ":0\r\n");
}

#[test]
fn a_connection_is_prepared_once_and_replaced_if_the_target_has_closed_it() {
    let (source, target) = (Server::start(&["--threads", "1"]), Server::start(&[]));
    let (mut here, mut there, port) = (source.client(), target.client(), target.port());
    here.check("MSET a 1 b 2 c 3", OK);
    here.check(migrate(port, "a 2 60000"), OK);
    here.check(migrate(port, "b 2 60000"), OK);
    assert!(there.text("INFO commandstats").contains("cmdstat_select:calls=1,"));
    assert_eq!(there.integer("CLIENT KILL TYPE normal"), 1);
    here.check(migrate(port, "c 2 60000"), OK);
    there.check("SELECT 2", OK);
    there.check("DBSIZE", ":3\r\n");
}

#[test]
fn a_client_that_has_sent_its_last_byte_is_answered_and_so_is_one_that_ran_a_script() {
    let (source, target) = (Server::start(&[]), Server::start(&[]));
    let mut socket = TcpStream::connect(("127.0.0.1", source.port())).unwrap();
    socket.set_read_timeout(Some(TIMEOUT)).unwrap();
    let port = target.port();
    let requests = format!("SET k v\r\nEVAL return(1) 0\r\nMIGRATE 127.0.0.1 {port} k 0 60000\r\n");
    socket.write_all(requests.as_bytes()).unwrap();
    socket.shutdown(Shutdown::Write).unwrap();
    assert_eq!(std::io::read_to_string(socket).unwrap(), "+OK\r\n:1\r\n+OK\r\n");
    assert_eq!(target.client().text("GET k"), "v");
}

#[test]
fn a_request_that_cannot_be_carried_out_leaves_the_key_and_shows_no_password() {
    let (server, closed) = (Server::start(&["--slowlog-log-slower-than", "0"]), Port::reserve());
    let (mut client, port) = (server.client(), closed.number());
    client.check("SET k v", OK);
    for (rest, error) in [
        ("k 0 60000 AUTH2 me sesame", "IOERR error or timeout writing"),
        ("k 0 1 KEYS k", "ERR When using MIGRATE KEYS option"),
        ("k x 1", "ERR value is not an integer"),
        ("k 0 1 AUTH", "ERR syntax error"),
    ] {
        assert!(
            matches!(client.call(migrate(port, rest)), Frame::Error(it) if it.starts_with(error))
        );
    }
    let script = format!("return redis.call('MIGRATE', '127.0.0.1', {port}, 'k', 0, 1)");
    assert!(format!("{:?}", client.call(["EVAL", &script, "0"])).contains("not allowed in a"));
    assert_eq!(client.text("GET k"), "v");
    let log = format!("{:?}", client.call("SLOWLOG GET -1"));
    assert!(log.contains("AUTH2") && !log.contains("sesame"), "{log}");
    let getkeys =
        [vec!["COMMAND".into(), "GETKEYS".into()], migrate(port, "'' 0 1 AUTH keys KEYS a b")];
    let Frame::Array(keys) = client.call(getkeys.concat()) else { panic!("no keys") };
    assert_eq!(keys.iter().map(text).collect::<Vec<_>>(), ["a", "b"]);
}

/// Answers `SELECT` at once, and any other request when it is told to.
struct SlowTarget(TcpStream, Vec<u8>);

impl SlowTarget {
    fn called_by(client: &mut Client) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        client.send(migrate(listener.local_addr().unwrap().port(), "k 0 600000"));
        let (socket, _) = listener.accept().unwrap();
        socket.set_read_timeout(Some(TIMEOUT)).unwrap();
        Self(socket, Vec::new())
    }

    fn next_request(&mut self) -> String {
        loop {
            let Some((request, len)) = Frame::parse(&self.1).unwrap() else {
                let mut byte = [0];
                self.0.read_exact(&mut byte).unwrap();
                self.1.extend(byte);
                continue;
            };
            self.1.drain(..len);
            match format!("{request:?}") {
                request if request.contains("SELECT") => self.answer(),
                request => return request,
            }
        }
    }

    fn answer(&mut self) {
        self.0.write_all(OK.as_bytes()).unwrap();
    }
}

#[test]
fn a_key_that_changes_on_its_way_is_sent_again_and_never_lost() {
    let server = Server::start(&["--threads", "1"]);
    let (mut mover, mut writer) = (server.client(), server.client());
    for (changes, last_request, is_kept) in [
        (&["SET k second"][..], "second", false),
        (&["DEL k"], "DEL", false),
        (&["SET k a", "SET k b", "SET k third", "SET k newest"], "third", true),
    ] {
        writer.check("SET k first", OK);
        let mut target = SlowTarget::called_by(&mut mover);
        let mut request = target.next_request();
        assert!(request.contains("first") && !request.contains("REPLACE"), "{request}");
        for (round, change) in changes.iter().enumerate() {
            writer.call(*change);
            target.answer();
            if round < 3 {
                request = target.next_request();
            }
        }
        assert!(request.contains(last_request), "{request}");
        if is_kept {
            assert!(matches!(mover.read(), Frame::Error(it) if it.contains("still here")));
            assert_eq!(writer.text("GET k"), "newest");
        } else {
            target.answer();
            mover.expect(OK);
            assert_eq!(writer.integer("EXISTS k"), 0);
        }
    }
}

#[test]
fn a_target_that_stays_silent_times_out() {
    let (server, silent) = (Server::start(&[]), TcpListener::bind("127.0.0.1:0").unwrap());
    let mut client = server.client();
    client.check("SET k v", OK);
    let reply = client.call(migrate(silent.local_addr().unwrap().port(), "k 0 20"));
    assert!(matches!(reply, Frame::Error(it) if it.starts_with("IOERR")));
    assert_eq!(client.text("GET k"), "v");
}

#[test]
fn a_key_that_is_evicted_on_its_way_stays_on_the_target() {
    let source = Server::start(&["--maxmemory-policy", "allkeys-lru"]);
    let target = Server::start(&[]);
    let (mut mover, mut here, mut there) = (source.client(), source.client(), target.client());
    here.check("SET k v", OK);
    there.check("CLIENT PAUSE 60000 WRITE", OK);
    mover.send(migrate(target.port(), "k 0 60000"));
    wait_until("it is on its way", || there.info_number("blocked_clients") == 1);
    here.check("CONFIG SET maxmemory 1", OK);
    wait_until("it is evicted", || here.info_number("evicted_keys") == 1);
    there.check("CLIENT UNPAUSE", OK);
    mover.expect(OK);
    there.check("GET k", "$1\r\nv\r\n");
}

#[test]
fn a_transfer_outlasts_a_wait_for_the_disk_and_a_pause() {
    let (source, target) = (Server::start(&["--appendonly", "yes"]), Server::start(&[]));
    let (mut mover, mut here, mut there) = (source.client(), source.client(), target.client());
    let moves =
        |key| format!("SET {key} v\r\nMIGRATE 127.0.0.1 {} {key} 0 60000\r\n", target.port());
    mover.send_raw(moves("a") + &moves("b"));
    mover.expect(OK.repeat(4));

    there.check("CLIENT PAUSE 60000 WRITE", OK);
    mover.send_raw(moves("c"));
    wait_until("it is on its way", || there.info_number("blocked_clients") == 1);
    here.check("CLIENT PAUSE 300 WRITE", OK);
    there.check("CLIENT UNPAUSE", OK);
    mover.expect(OK.repeat(2));
    assert_eq!((here.integer("DBSIZE"), there.integer("DBSIZE")), (0, 3));
}
