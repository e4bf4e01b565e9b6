//! `--check-health` and `--reload`, against running servers.

use std::fs;
use std::net::TcpListener;

use ebbcache_tests::{Launch, Port, Product, Server};

/// The exit status, and what was printed.
fn run(args: &[&str]) -> (i32, String) {
    let output = Product::Ebbcache.command().args(args).output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), printed)
}

fn failure(cause: &str) -> (i32, String) {
    (1, format!("ebbcache: {cause}\n"))
}

#[test]
fn a_health_check_needs_no_password_and_counts_as_no_error() {
    let server = Server::start(&["--requirepass", "secret"]);
    let mut client = server.client();
    client.check("AUTH secret", "+OK\r\n");
    let errors = client.info_number("total_error_replies");
    let port = server.port().to_string();
    assert_eq!(run(&["--check-health", "--port", &port, "--bind", "*"]), (0, String::new()));
    assert_eq!(client.info_number("total_error_replies"), errors);
}

#[test]
fn a_health_check_takes_the_tls_port_if_there_is_no_other() {
    let server = Launch::new(Product::Ebbcache).tls().start();
    let port = server.tls_address().port().to_string();
    assert_eq!(run(&["--port", "0", "--tls-port", &port, "--check-health"]), (0, String::new()));
}

#[test]
fn a_health_check_prefers_the_unix_socket() {
    let (server, unused) = (Server::start(&["--unixsocket", "socket"]), Port::reserve());
    let (dir, port) = (server.dir().to_str().unwrap(), unused.number().to_string());
    let args = ["--check-health", "--port", &port, "--dir", dir, "--unixsocket", "socket"];
    assert_eq!(run(&args), (0, String::new()));
}

#[test]
fn a_health_check_fails_if_nothing_listens_or_nothing_answers() {
    let port = Port::reserve();
    let check = || run(&["--check-health", "--port", &port.number().to_string()]);
    let refused = format!("cannot reach {}: Connection refused (os error 111)", port.address());
    assert_eq!(check(), failure(&refused));
    let _silent = TcpListener::bind(port.address()).unwrap();
    assert_eq!(check(), failure("the server did not answer: timed out"));
}

#[test]
fn reload_gives_the_server_one_setting_from_the_file() {
    let server = Launch::new(Product::Ebbcache).config_file("requirepass secret\n").start();
    let (path, port) = (server.dir().join("redis.conf"), server.port().to_string());
    let reload = |name| run(&[path.to_str().unwrap(), "--port", &port, "--reload", name]);
    fs::write(&path, "requirepass secret\nhz 20\ntimeout 99\nthreads 3\n").unwrap();
    assert_eq!(reload("HZ"), (0, "20\n".into()));
    let mut client = server.client();
    client.check("AUTH secret", "+OK\r\n");
    client.check("CONFIG GET hz", "*2\r\n$2\r\nhz\r\n$2\r\n20\r\n");
    client.check("CONFIG GET timeout", "*2\r\n$7\r\ntimeout\r\n$1\r\n0\r\n");

    assert_eq!(reload("h*"), failure("unknown setting \"h*\""));
    let (status, printed) = reload("threads");
    assert!(status == 1 && printed.contains("can't set immutable config"), "{printed}");
    fs::write(&path, "requirepass other\n").unwrap();
    let (status, printed) = reload("hz");
    assert!(status == 1 && printed.contains("answered -WRONGPASS"), "{printed}");
}

#[test]
fn a_malformed_request_for_either_starts_no_server() {
    let cause = "command line: expected one of --check-config, --check-health, \
            --preflight URL and --reload NAME";
    for args in [
        &["--reload"][..],
        &["--reload", "hz", "timeout"],
        &["--check-health", "yes"],
        &["--check-health", "--reload", "hz"],
    ] {
        assert_eq!(run(args), failure(cause), "{args:?}");
    }
}
