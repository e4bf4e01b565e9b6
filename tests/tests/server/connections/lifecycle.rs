//! Starting, listening and stopping.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use ebbcache_tests::{Launch, Product, TIMEOUT};

use super::*;

fn launch() -> Launch {
    Launch::new(Product::Ebbcache)
}

/// What a server that must refuse to start says.
#[track_caller]
fn refusal(launch: Launch) -> String {
    let exit = launch.try_start().expect_err("the server started");
    assert_eq!(exit.status.code(), Some(1), "{}", exit.log);
    exit.log
}

/// All the replies to `requests`, which end with `QUIT`.
fn converse(path: &Path, requests: &str) -> String {
    let mut socket = UnixStream::connect(path).unwrap();
    socket.set_read_timeout(Some(TIMEOUT)).unwrap();
    socket.write_all(requests.as_bytes()).unwrap();
    let mut replies = String::new();
    socket.read_to_string(&mut replies).unwrap();
    replies
}

#[test]
fn the_last_value_of_a_setting_wins_and_flags_follow_the_file() {
    let file = "# A comment\nhz 20\nhz 30\ndatabases 2\n";
    let server =
        launch().config_file(file).flags(&["--databases", "5", "--databases", "3"]).start();
    let mut client = server.client();
    client.check("CONFIG GET hz", "*2\r\n$2\r\nhz\r\n$2\r\n30\r\n");
    client.check("SELECT 2", OK);
    client.check("SELECT 3", "-ERR DB index is out of range\r\n");
}

#[test]
fn a_bad_setting_stops_the_start_with_its_place_and_cause() {
    for (launch, parts) in [
        (launch().config_file("hz 20\n\nmaxmemory lots\n"), &["redis.conf", "3", "maxmemory"][..]),
        (launch().config_file("maxmemroy 1mb\n"), &["redis.conf", "1", "maxmemroy"]),
        (launch().flags(&["--threads", "0"]), &["command line", "threads"]),
        (launch().flags(&["--import-mode", "yes"]), &["command line", "import-mode"]),
    ] {
        let log = refusal(launch);
        assert!(log.lines().count() == 1 && parts.iter().all(|it| log.contains(it)), "{log}");
    }
}

#[test]
fn a_port_that_is_taken_stops_the_start() {
    let holder = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = holder.local_addr().unwrap();
    let log = refusal(launch().flags(&["--port", &address.port().to_string()]));
    assert!(log.contains(&format!("cannot listen on {address}")), "{log}");
}

#[test]
fn help_and_version_print_and_exit() {
    let version = format!("ebbcache {}\n", env!("CARGO_PKG_VERSION"));
    for (flag, expected) in [("--version", version.as_str()), ("--help", "maxmemory-policy")] {
        let output = Product::Ebbcache.command().arg(flag).output().unwrap();
        assert!(output.status.success());
        assert!(String::from_utf8(output.stdout).unwrap().contains(expected), "{flag}");
    }
}

#[test]
fn a_unix_socket_replaces_a_stale_one_serves_and_is_removed() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("cache.sock");
    drop(UnixListener::bind(&path).unwrap());
    let mut server = start(&["--unixsocket", path.to_str().unwrap(), "--unixsocketperm", "660"]);
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o660);
    let replies = converse(&path, "SET k v\r\nCLIENT INFO\r\nQUIT\r\n");
    assert!(replies.contains(&format!(" addr={}:0 ", path.display())), "{replies}");
    assert!(replies.contains(" flags=U "), "{replies}");
    server.client().check("GET k", "$1\r\nv\r\n");
    server.signal(libc::SIGTERM);
    assert!(server.wait().status.success() && !path.exists());
}

#[test]
fn a_unix_socket_takes_the_place_of_neither_a_file_nor_a_live_socket() {
    let dir = tempfile::tempdir().unwrap();
    let (file, live) = (dir.path().join("notes"), dir.path().join("live.sock"));
    std::fs::write(&file, "kept").unwrap();
    let _owner = start(&["--unixsocket", live.to_str().unwrap()]);
    for path in [&file, &live] {
        let mut second = Product::Ebbcache.command();
        second.args(["--port", "0", "--metrics-port", "0", "--unixsocket"]).arg(path);
        let output = second.output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(String::from_utf8_lossy(&output.stderr).contains("cannot listen on"));
    }
    assert_eq!(std::fs::read_to_string(file).unwrap(), "kept");
    assert_eq!(converse(&live, "QUIT\r\n"), OK);
}

#[test]
fn a_client_past_maxclients_is_told_so_and_a_freed_place_is_reused() {
    let server = start(&["--maxclients", "2"]);
    let (mut first, mut second) = (server.client(), server.client());
    second.check("PING", PONG);
    expect_last(&mut server.client(), "-ERR max number of clients reached\r\n");
    assert_eq!(first.info_number("rejected_connections"), 1);
    drop(second);
    wait_for_info(&mut first, "connected_clients", 1);
    server.client().check("PING", PONG);
}

#[test]
fn each_way_of_stopping_finishes_the_replies_under_way_and_exits_0() {
    let ways: [fn(&mut Server); 3] = [
        |server| server.signal(libc::SIGTERM),
        |server| server.signal(libc::SIGINT),
        |server| {
            let mut client = server.client();
            client.send_raw("PING\r\nSHUTDOWN NOSAVE\r\nPING\r\n");
            expect_last(&mut client, PONG);
        },
    ];
    for stop in ways {
        let mut server = start(&[]);
        let [mut reader, mut blocked, mut idle] = [(); 3].map(|()| server.client());
        blocked.send("BLPOP list 0");
        wait_for_info(&mut idle, "blocked_clients", 1);
        reader.send_raw("SETRANGE big 999999 x\r\n".to_owned() + &"GET big\r\n".repeat(30));
        wait_until("replies are held up", || idle.text("CLIENT LIST").contains("events=rw"));
        stop(&mut server);
        expect_last(&mut blocked, "");
        expect_last(&mut idle, "");
        assert!(TcpStream::connect(server.address()).is_err());
        assert_eq!(reader.read_until_closed().len(), ":1000000\r\n".len() + 30 * 1_000_012);
        assert_eq!(server.wait().status.code(), Some(0));
    }
}

#[test]
fn a_stop_does_not_wait_for_ever_for_a_client_that_does_not_read() {
    let mut server = start(&[]);
    let (mut deaf, mut viewer) = (server.client(), server.client());
    deaf.send_raw("SETRANGE big 40000000 x\r\nGET big\r\n");
    wait_until("replies are held up", || viewer.text("CLIENT LIST").contains("events=rw"));
    server.signal(libc::SIGTERM);
    assert_eq!(server.wait().status.code(), Some(0));
}

#[test]
fn a_refused_shutdown_leaves_the_server_running() {
    let server = start(&[]);
    let mut client = server.client();
    client.check("SHUTDOWN LATER", "-ERR syntax error\r\n");
    client.check("SHUTDOWN SAVE NOSAVE", "-ERR syntax error\r\n");
    client.check("SHUTDOWN ABORT", "-ERR No shutdown in progress.\r\n");
    client.check("MULTI", OK);
    client.check("SHUTDOWN", "-ERR Command not allowed inside a transaction\r\n");
    server.client().check("PING", PONG);
}
