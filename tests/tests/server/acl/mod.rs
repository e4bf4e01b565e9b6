//! Access control: rules, their enforcement, changes to users, files and secrets.

mod changes;
mod databases;
mod enforcement;
mod files;
mod rules;
mod secrets;

use ebbcache_tests::{Client, Frame, Server, text, wait_until};

const OK: &str = "+OK\r\n";
const NULL: &str = "$-1\r\n";
const QUEUED: &str = "+QUEUED\r\n";
const NO_KEY: &str = "-NOPERM No permissions to access a key\r\n";
const NO_CHANNEL: &str = "-NOPERM No permissions to access a channel\r\n";
const NO_AUTH: &str = "-NOAUTH Authentication required.\r\n";
const WRONG_PASS: &str = "-WRONGPASS invalid username-password pair or user is disabled.\r\n";
/// Of `sesame`.
const HASH: &str = "d0c04f4b1951e4aeaaec8223ed2039e542f3aae805a6fa7f6d794e5afff5d272";

fn no_command(name: &str) -> String {
    format!("-NOPERM User app has no permissions to run the '{name}' command\r\n")
}

fn log_in(server: &Server) -> Client {
    let mut client = server.client();
    client.check("AUTH app sesame", OK);
    client
}

/// A server, its default user, and on another worker the user `app` with these rules.
fn with_user(rules: &str) -> (Server, Client, Client) {
    let server = Server::start(&["--threads", "3"]);
    let mut admin = server.client();
    admin.check(format!("ACL SETUSER app on >sesame {rules}"), OK);
    let app = log_in(&server);
    (server, admin, app)
}

#[track_caller]
fn items(frame: Frame) -> Vec<Frame> {
    match frame {
        Frame::Array(items) => items,
        other => panic!("expected an array, got {other:?}"),
    }
}

#[track_caller]
fn texts(client: &mut Client, request: &str) -> Vec<String> {
    items(client.call(request)).iter().map(text).collect()
}

#[track_caller]
fn expect_closed(client: &mut Client) {
    assert_eq!(client.read_until_closed(), b"");
}
